//! A store's standing: whether it has lost writes, what was done about that, whether it is one
//! end of a move, and which witness it has.
//!
//! Every advance of a counter is guarded by the text of this record. A change to it therefore stops
//! each node at its next write, until that node has read the record again.

use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, error, record};
use serde::{Deserialize, Serialize};

use super::groups::{DEFINITIONS, META};
use super::witness::Pact;
use super::{Cutoff, Region, is_zero};
use crate::store::{CounterKind, FORMAT, Guard, PLAIN_FORMAT, Store};

const KEY: &str = "standing";

/// The part of a definition that says when a serial starts again. The first release must not meet it.
pub(crate) const RESET: &str = "reset";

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
    /// The periods of serials that were pruned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cutoffs: Vec<Cutoff>,
    /// Until this time, another store granted windows that this one knows nothing of. New windows
    /// start above all that those can have reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<UnixMs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrival: Option<Arrival>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Pact>,
    /// Rises whenever a witness is added, begun afresh or removed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub generation: u64,
    /// Whether this store is itself the witness of another.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub is_witness: bool,
    /// Whether it has ever held a key that can expire.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub has_expiring_keys: bool,
    /// Rises before entries of a ledger are removed, which makes nodes read its book again.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub prunings: u64,
    /// Rises when a counter is retired or its step changes, which makes nodes read theirs again.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub notices: u64,
}

/// Says that a store has been moved, or is being moved. It is never changed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The same as that of the target's [`Arrival`].
    pub(crate) id: u64,
    /// The target's URL, with every option that is not a secret.
    pub to: String,
    /// The target's id, as `store_id` names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) store_id: Option<String>,
    /// When the store was sealed.
    pub at: UnixMs,
}

impl Seal {
    /// The error that the sealed `store` gives.
    pub(crate) fn refusal(&self, store: &Store) -> Error {
        let Self { to, at, store_id, .. } = self;
        let tie = store_id.as_ref().map_or_else(String::new, |id| {
            format!(" set store_id = \"{id}\" if it is the main store,")
        });
        error!(
            Store,
            "{} was sealed at {at}, and has moved to {to}; write that URL in its place in the \
             configuration, with any password,{tie} and restart",
            store.describe()
        )
    }
}

/// Says that a store is filled from another, by a move or an import.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// A random number that tells this move from every other.
    pub(crate) id: u64,
    /// The URL of the old store, without the password.
    pub from: String,
    /// The old store's identity, unless it could keep none.
    pub(crate) token: Option<String>,
    /// The region that this store is to be.
    pub(crate) region: Option<Region>,
    /// Whether it is filled from an exported file.
    pub is_import: bool,
    /// Whether everything has arrived. Until then the store grants nothing.
    pub is_open: bool,
}

impl Arrival {
    /// The command that finishes it.
    pub fn command(&self) -> &'static str {
        if self.is_import { "nivis store import" } else { "nivis store move" }
    }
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
    /// How long before its period a serial may have used a counter, for a document dated ahead.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub postdate_ms: i64,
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

    /// The standing that `guard` holds to, if it is a guard of one.
    pub fn of_guard(guard: &Guard) -> Option<Result<Self>> {
        let decode = || guard.text.as_deref().map_or(Ok(Self::default()), record::decode);
        (guard.group == META && guard.key == KEY).then(decode)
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

    /// Why the store grants nothing, if it has been moved, is still being filled, or is a witness.
    pub fn closure(&self, store: &Store) -> Option<Error> {
        if let Some(seal) = &self.seal {
            return Some(seal.refusal(store));
        }
        if self.is_witness {
            return Some(error!(
                Conflict,
                "{} is the witness of another store, and has no counters of its own; name it as \
                 `witness`, and that store as `store`",
                store.describe()
            ));
        }
        let arrival = self.arrival.as_ref().filter(|arrival| !arrival.is_open)?;
        Some(error!(
            Unavailable,
            "{} is being filled from {}, and grants nothing until that is done; wait for `{}` to \
             end, or run it again if it was cut off",
            store.describe(),
            arrival.from,
            arrival.command()
        ))
    }

    /// Why a node that has no witness is refused, if the store has one.
    pub fn lack_of_witness(&self, store: &Store) -> Option<Error> {
        Some(error!(
            Conflict,
            "{} has the witness {}, which must grant every ID too; give this node the same \
             `witness` as the others, and restart it",
            store.describe(),
            self.witness.as_ref()?.at
        ))
    }

    /// The format that the store needs, to keep the first release out of whatever it would overlook.
    pub fn due_format(store: &Store, region: Option<Region>) -> Result<i64> {
        let Self { seal, recoveries, witness, cutoffs, has_expiring_keys, .. } =
            Self::read(store)?.0;
        let is_plain = region.is_none()
            && seal.is_none()
            && recoveries.is_empty()
            && witness.is_none()
            && !has_expiring_keys;
        Ok(if is_plain && cutoffs.is_empty() && !has_reset(store)? { PLAIN_FORMAT } else { FORMAT })
    }

    /// Refuses a store that has a [`closure`](Self::closure).
    pub fn demand_open(store: &Store) -> Result<()> {
        Self::read(store)?.0.closure(store).map_or(Ok(()), Err)
    }

    /// Takes over what `old` knows of lost writes, pruned periods and keys that expire. Doing so twice
    /// changes nothing more.
    pub fn inherit(&mut self, old: &Self) {
        (self.lost, self.floor) = (self.lost.max(old.lost), self.floor.max(old.floor));
        self.has_expiring_keys |= old.has_expiring_keys;
        self.recoveries.retain(|recovery| !old.recoveries.contains(recovery));
        self.recoveries.extend(&old.recoveries);
        self.recoveries.sort_by_key(|recovery| recovery.at);
        old.cutoffs.iter().for_each(|cutoff| drop(cutoff.join(&mut self.cutoffs)));
    }

    /// The `floor` that a store needs if it takes over this one's windows and nothing else.
    pub fn floor_for_heir(&self) -> Option<UnixMs> {
        self.floor.max(self.lost_windows_before())
    }

    /// Raises a store's `floor`.
    pub fn raise_floor(store: &Store, floor: Option<UnixMs>) -> Result<()> {
        Self::update(store, move |standing| {
            standing.floor = standing.floor.max(floor);
            Ok(())
        })
    }

    /// When the latest recovery ended.
    pub fn recovered_at(&self) -> Option<UnixMs> {
        self.recoveries.last().map(|recovery| recovery.at)
    }

    /// A time before which every window that the store has lost was granted.
    pub fn lost_windows_before(&self) -> Option<UnixMs> {
        self.recoveries.iter().map(|recovery| recovery.windows_before).chain(self.lost).max()
    }

    /// What to add to a counter that no recovery knew of, since the store may have lost it whole.
    /// No node whose clock was right had a use for the counter before `since`.
    pub fn unknown_margin(&self, kind: CounterKind, since: UnixMs) -> i64 {
        let reach = |r: &Recovery| r.at.max(r.windows_before) + SKEW_MS + r.postdate_ms;
        let later = self.recoveries.iter().filter(|recovery| since <= reach(recovery));
        later.map(|recovery| recovery.margin_of(kind)).fold(0, i64::saturating_add)
    }
}

/// Whether some serial has a recorded reset. That raises the format, but stops no running node.
pub(super) fn has_reset(store: &Store) -> Result<bool> {
    let mut found = false;
    for (_, text) in store.list(DEFINITIONS)? {
        found |= !record::decode::<serde_json::Value>(&text)?["definition"][RESET].is_null();
    }
    Ok(found)
}
