//! What `nivis store sync` does: levelling, adding, replacing and removing a witness.

use std::time::Duration;

use nivis_core::Result;

use crate::Nivis;
use crate::state::Standing;
use crate::state::witness::{End, Intent, Levelled};
use crate::store::Access;

/// How long an advance that began before a witness was named is given to end.
const UNDER_WAY: Duration = Duration::from_secs(1);

/// What a sync may change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Syncing {
    /// Whether the configured witness takes the place of any other.
    pub replaces: bool,
    /// The operator's word that no node of the first release runs.
    pub writers_stopped: bool,
}

impl Nivis {
    /// Brings the store and any window store level with the witness, adding it if they have none.
    /// Also says whether the store had another witness before, or none.
    #[doc(hidden)]
    pub fn sync_witness(&self, order: Syncing) -> Result<(Levelled, bool)> {
        let (context, Syncing { replaces, writers_stopped }) = (&self.registry.context, order);
        let stores = &context.stores;
        let named = || Ok::<_, crate::Error>(Standing::read(&stores.unwatched(Access::Look)?.0)?.0);
        let before = named()?.witness;
        let intent = if replaces { Intent::Replace } else { Intent::Add { writers_stopped } };
        let mut levelled = stores.sync(intent)?;
        let is_new = levelled.lost.is_none() && named()?.witness != before;
        if is_new {
            std::thread::sleep(UNDER_WAY);
            levelled += stores.sync(Intent::Serve)?;
            if context.leaf.shares_tags {
                tracing::warn!(
                    "the values that Leaf itself takes are not witnessed until the next sync"
                );
            }
        }
        Ok((levelled, is_new))
    }

    /// Lets the store grant without a witness. Says whether it had one.
    #[doc(hidden)]
    pub fn remove_witness(&self) -> Result<bool> {
        self.registry.context.stores.remove_witness()
    }

    /// How many losses of `end` this process has mended. This does not touch the store.
    #[doc(hidden)]
    pub fn losses_mended(&self, end: End) -> u64 {
        self.registry.context.stores.mended(end)
    }
}
