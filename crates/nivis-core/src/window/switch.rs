//! [`OnClockBack::SwitchWorker`](super::OnClockBack::SwitchWorker): answers a clock that stepped back
//! with other worker ids, which can carry the true time.
//!
//! The old ids are given back only once a new one is granted. Until then IDs go on rising on the old
//! ones, so a store that is down, or has no id free, costs true times and no availability.

use super::{Notice, Window};
use crate::time::Reading;

/// How long callers wait for a switch before they are served with whatever is granted.
const GRACE_MS: i64 = 250;

impl Window {
    /// Begins a switch if the clock calls for one. Returns how long callers should wait for it.
    pub(super) fn await_switch(&mut self, now: Reading) -> Option<i64> {
        self.drop_needless_switch(now);
        if !self.leaser.is_switching() && self.issuer.wants_switch(now.wall).is_some() {
            self.leaser.set_switching(true);
            self.switch_waits_until = Some(now.mono + GRACE_MS);
        }
        let left_ms = self.switch_waits_until? - now.mono;
        if left_ms <= 0 || !self.leaser.is_changing_workers() {
            self.switch_waits_until = None;
        }
        self.switch_waits_until.map(|_| left_ms)
    }

    /// Stops seeking other worker ids if the clock has been mended, or has caught up.
    pub(super) fn drop_needless_switch(&mut self, now: Reading) {
        if self.leaser.is_switching() && self.issuer.wants_switch(now.wall).is_none() {
            self.leaser.set_switching(false);
        }
    }

    /// Ends a switch, if one is under way, now that `claimed` is granted: gives up every other worker
    /// id and forgets the order.
    pub(super) fn switch_to(&mut self, claimed: u64, now: Reading) {
        self.drop_needless_switch(now);
        if self.leaser.is_switching()
            && let Some(behind_ms) = self.issuer.wants_switch(now.wall)
        {
            self.leaser.set_switching(false);
            self.leaser.note(Notice::Switching { behind_ms });
            self.retire(|worker| worker != claimed);
            self.issuer.start_over(now.mono);
        }
    }
}
