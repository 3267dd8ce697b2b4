//! Comparing the records that two stores have of one worker id.

use super::{Tenure, WorkerRecord};

impl WorkerRecord {
    /// Whether this record may take the place of `other`: it frees no tick that may have been
    /// used, and grants none that another tenure was granted.
    pub fn covers(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.current, &other.current);
        if ours.is_same(theirs) {
            return ours.released || (!theirs.released && ours.horizon >= theirs.horizon);
        }
        // A release is its holder's last word, whichever store has kept it.
        let release = self.earlier.iter().find(|old| old.is_same(theirs) && old.released);
        ours.start >= release.unwrap_or(theirs).horizon
    }

    /// Whether both are the same write, so that a swap which expects one would accept the other.
    pub fn is_same_write(&self, other: &Self) -> bool {
        (self.version, self.token) == (other.version, other.token)
    }

    /// A record that covers two whose tenures overlap. Its own tenure, `id`, is nobody's, so that
    /// neither holder can renew, or lower the horizon by a release.
    pub(crate) fn above_both(&self, other: &Self, id: u64) -> Self {
        let horizon = self.current.horizon.max(other.current.horizon);
        let holder = other.current.holder.clone();
        let nobody = Tenure { id, holder, start: horizon, horizon, released: true };
        let both = Self::succeeding(Some(other), self.current.clone(), 0, false);
        let mut above = Self::succeeding(Some(&both), nobody, self.window_ms, self.pinned);
        (above.version, above.token) = (self.version.max(other.version).saturating_add(1), id);
        above
    }
}
