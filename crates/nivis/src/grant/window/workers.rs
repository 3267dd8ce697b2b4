//! Who holds, and who held, each worker id.

use nivis_core::time::UnixMs;
use nivis_core::window::{Tenure, WorkerRecord};
use nivis_core::{Result, bail, error};

use crate::state::groups;
use crate::store::Store;

/// A worker id that has been claimed at least once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Worker {
    /// The worker id: all worker fields together.
    pub id: u64,
    /// Whether it is in use, by this host's clock.
    pub state: WorkerState,
    /// Whether its latest holder asked for this very id.
    pub pinned: bool,
    /// Its latest tenure.
    pub current: Tenure,
    /// The tenures before that, oldest first.
    pub earlier: Vec<Tenure>,
    /// How many still older tenures the store no longer keeps.
    pub forgotten: u64,
}

/// Whether a worker id is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WorkerState {
    /// Its horizon is still ahead.
    Held,
    /// Its holder gave it back.
    Released,
    /// Its holder stopped renewing, and the horizon has passed.
    Lapsed,
}

impl WorkerState {
    /// Its name in JSON and tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Released => "released",
            Self::Lapsed => "lapsed",
        }
    }
}

impl Worker {
    /// Every worker id of `space` that `store` knows, in order.
    pub(crate) fn all(store: &Store, space: &str, now: UnixMs) -> Result<Vec<Self>> {
        let mut records = list(store, &groups::workers(space))?;
        records.sort_by_key(|(id, _)| *id);
        Ok(records.into_iter().map(|(id, record)| Self::new(id, record, now)).collect())
    }

    fn new(id: u64, record: WorkerRecord, now: UnixMs) -> Self {
        let state = match &record.current {
            tenure if tenure.released => WorkerState::Released,
            tenure if tenure.horizon > now => WorkerState::Held,
            _ => WorkerState::Lapsed,
        };
        let WorkerRecord { pinned, current, earlier, forgotten, .. } = record;
        Self { id, state, pinned, current, earlier, forgotten }
    }

    /// The tenure that was granted `time`, the time inside an ID.
    pub fn tenure_at(&self, time: UnixMs) -> Option<&Tenure> {
        let mut tenures = self.earlier.iter().chain([&self.current]);
        tenures.find(|tenure| (tenure.start..tenure.horizon).contains(&time))
    }
}

pub(super) fn list(store: &Store, group: &str) -> Result<Vec<(u64, WorkerRecord)>> {
    let read = |(key, text): (String, String)| {
        let foreign = |_| {
            error!(
                Store,
                "the record {group}/{key:?} is no worker id; if it was one, give it its number \
                 back, and otherwise remove it"
            )
        };
        let id: u64 = key.parse().map_err(foreign)?;
        // It would be listed as that worker's record, and never be found by a write to it.
        if key != id.to_string() {
            bail!(
                Store,
                "the record {group}/{key:?} is that of worker {id} under another key; rename it to \
                 \"{id}\", or if that exists too, keep the one with the later horizon"
            );
        }
        let record = WorkerRecord::from_text(text);
        Ok((id, record.map_err(|cause| cause.context(format_args!("worker {id}")))?))
    };
    store.list(group)?.into_iter().map(read).collect()
}
