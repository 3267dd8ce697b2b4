//! A store's standing: whether it has lost writes, and what was done about that.
//!
//! Every advance of a counter is guarded by the text of this record. A change to it therefore stops
//! each node at its next write, until that node has read the record again.

use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, error, record};
use serde::{Deserialize, Serialize};

use super::META;
use crate::store::{CounterKind, Guard, Store};

const KEY: &str = "standing";

/// How far apart the clocks of nodes are taken to be: the default `max_skew`.
const SKEW_MS: i64 = 60_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// The store-wide mark: when the store was last found to have lost writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<UnixMs>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recoveries: Vec<Recovery>,
}

/// One run of `nivis store recover`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recovery {
    /// When it ended.
    pub at: UnixMs,
    /// The lost windows were granted before this time, by the fastest clock.
    pub windows_before: UnixMs,
    /// What was added to each segment counter, and to each serial counter.
    pub margin: i64,
    pub serial_margin: i64,
}

impl Recovery {
    pub fn margin_of(&self, kind: CounterKind) -> i64 {
        match kind {
            CounterKind::Segment => self.margin,
            CounterKind::Serial => self.serial_margin,
        }
    }
}

impl Standing {
    /// The standing, and a guard that holds until it changes.
    pub fn read(store: &Store) -> Result<(Self, Guard)> {
        let text = store.with_records().map_or(Ok(None), |store| store.read(META, KEY))?;
        let standing = text.as_deref().map(record::decode).transpose()?.unwrap_or_default();
        Ok((standing, Guard { group: META, key: KEY.to_owned(), text }))
    }

    /// Applies `change` atomically, and makes the record if there is none.
    pub fn update(
        store: &Store,
        change: impl Fn(&mut Self) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let change = move |old: Option<&str>| {
            let mut standing: Self = old.map(record::decode).transpose()?.unwrap_or_default();
            change(&mut standing)?;
            Ok(Some(record::encode(&standing)).filter(|new| Some(new.as_str()) != old))
        };
        store.update(META, KEY, change).map(drop)
    }

    /// Why no counter may be used, if the store is marked.
    pub fn mark(&self, store: &Store) -> Option<Error> {
        let (at, name) = (self.lost?, store.describe());
        Some(error!(
            Conflict,
            "{name} was found at {at} to have lost writes, as after a restore, a failover or a \
             flush, so its counters would repeat IDs; run `nivis store recover`"
        ))
    }

    /// A time before which every window that the store has lost was granted.
    pub fn lost_windows_before(&self) -> Option<UnixMs> {
        self.recoveries.iter().map(|recovery| recovery.windows_before).chain(self.lost).max()
    }

    /// What to add to a counter that no recovery knew of, since the store may have lost it whole.
    /// No node whose clock was right had a use for the counter before `since`.
    pub fn unknown_margin(&self, kind: CounterKind, since: UnixMs) -> i64 {
        let later =
            self.recoveries.iter().filter(|r| since <= r.at.max(r.windows_before) + SKEW_MS);
        later.map(|recovery| recovery.margin_of(kind)).fold(0, i64::saturating_add)
    }
}
