//! What `nivis store sync` does: levelling, adding, replacing and removing a witness.

use std::time::Duration;

use nivis_core::Result;

use crate::state::Standing;
use crate::state::witness::{End, Intent, Levelled};
use crate::store::{Access, Store};
use crate::{Change, Nivis};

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
        let after = named()?.witness;
        let is_new = levelled.lost.is_none() && after != before;
        let [before, after] =
            [before, after].map(|pact| pact.map(|it| format!("witness {}", it.at)));
        let change = Change::of_store("store sync");
        if let Some(end) = levelled.lost {
            let lost = format!("the {end} had lost writes");
            self.record_made(stores.main(), change.was(Some(lost)).becomes("level"));
        } else if is_new {
            // The next levelling gives it to the witness.
            self.record_made(
                self.bare_store(),
                change.was(before).becomes(after.unwrap_or_default()),
            );
            std::thread::sleep(UNDER_WAY);
            // The old witness's nodes may have beaten meanwhile, which is no loss of the new one.
            levelled += stores.sync(if replaces { Intent::Replace } else { Intent::Serve })?;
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
        let stores = &self.registry.context.stores;
        let before = Standing::read(&stores.unwatched(Access::Look)?.0)?.0.witness;
        let had_one = stores.remove_witness()?;
        if had_one {
            let change = Change::of_store("store sync").becomes("no witness");
            self.record_made(
                self.bare_store(),
                change.was(before.map(|it| format!("witness {}", it.at))),
            );
        }
        Ok(had_one)
    }

    fn bare_store(&self) -> Result<Store> {
        Ok(self.registry.context.stores.unwatched(Access::Write)?.0)
    }

    /// How many losses of `end` this process has mended. This does not touch the store.
    #[doc(hidden)]
    pub fn losses_mended(&self, end: End) -> u64 {
        self.registry.context.stores.mended(end)
    }
}
