//! From an ID to the process that was granted its worker id and time.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis_core::decode::Decoded;
use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, error};
use serde::Serialize;

use crate::kinds::Context;
use crate::{Nivis, Worker};

/// An ID may be newer than the records that were read. They are then read again, at most this often.
const FRESH: Duration = Duration::from_secs(1);
/// The pause after a failed read. It is long, since each try on a dead store costs a timeout.
const RETRY: Duration = Duration::from_secs(60);

/// Who was granted an ID's worker id at the ID's time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Trace {
    /// This process was.
    Held {
        /// Its host or pod.
        host: String,
        /// Its process id.
        pid: u32,
        /// The client that it borrowed as.
        #[serde(skip_serializing_if = "Option::is_none")]
        client: Option<String>,
        /// All three, for people.
        #[serde(skip)]
        described: String,
        /// The start of its tenure.
        since: String,
        /// The end of its tenure, so far.
        until: String,
    },
    /// No process was.
    Nobody,
    /// The ID is older than the worker id's history.
    Forgotten {
        /// Where that history starts.
        history_since: String,
    },
    /// The store could not be read.
    Unknown {
        /// Why not.
        error: String,
    },
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held { described, since, until, .. } => {
                write!(f, "{described}, granted {since} to {until}")
            }
            Self::Nobody => f.write_str(
                "nobody held this worker id then: the ID is from another generator or store, \
                 or is damaged",
            ),
            Self::Forgotten { history_since } => {
                write!(f, "unknown: this worker id's history reaches back only to {history_since}")
            }
            Self::Unknown { error } => write!(f, "unknown: {error}"),
        }
    }
}

/// The worker records of the spaces that IDs have needed. Reading them claims nothing.
pub struct Tracer {
    /// `None` if it reads no more.
    context: Option<Arc<Context>>,
    spaces: HashMap<String, (Instant, Result<Vec<Worker>>)>,
    /// The store's last failure to answer, which stands for every space that has not been read.
    outage: Option<(Instant, Error)>,
}

impl Tracer {
    /// Reads records when an ID needs them, which blocks, and again when they may be out of date.
    pub fn following(nivis: &Nivis) -> Self {
        Self { context: Some(nivis.registry.context.clone()), spaces: HashMap::new(), outage: None }
    }

    /// Reads the records of each of `spaces` now, which blocks, and never again.
    pub fn once(nivis: &Nivis, spaces: impl IntoIterator<Item = String>) -> Self {
        let mut tracer = Self::following(nivis);
        spaces.into_iter().for_each(|space| tracer.read(&space));
        Self { context: None, ..tracer }
    }

    /// Gives `error` as the reason why every holder is unknown.
    pub fn failed(error: Error) -> Self {
        Self { context: None, spaces: HashMap::new(), outage: Some((Instant::now(), error)) }
    }

    /// Knows no holder.
    pub fn without_store() -> Self {
        Self { context: None, spaces: HashMap::new(), outage: None }
    }

    /// `None` for an ID that holds no worker id.
    pub(super) fn trace(&mut self, space: &str, decoded: &Decoded) -> Option<Trace> {
        let (worker, time) = (decoded.worker?, decoded.time?);
        let trace = self.look_up(space, worker, time);
        let is_stale = match (&trace, self.spaces.get(space)) {
            (_, None) => true,
            (Trace::Nobody, Some((at, _))) => at.elapsed() > FRESH,
            (Trace::Unknown { .. }, Some((at, _))) => at.elapsed() > RETRY,
            _ => false,
        };
        if !is_stale || self.context.is_none() {
            return Some(trace);
        }
        self.read(space);
        Some(self.look_up(space, worker, time))
    }

    fn read(&mut self, space: &str) {
        let Some(context) = &self.context else { return };
        let read = match &self.outage {
            Some((at, error)) if at.elapsed() < RETRY => (*at, Err(error.clone())),
            _ => {
                let now = context.host.clock.wall();
                let workers = context.stores.windows().and_then(|it| Worker::all(&it, space, now));
                let outage = workers.as_ref().err().filter(|error| error.kind().is_retryable());
                self.outage = outage.map(|error| (Instant::now(), error.clone()));
                (Instant::now(), workers)
            }
        };
        self.spaces.insert(space.to_owned(), read);
    }

    fn look_up(&self, space: &str, id: u64, time: UnixMs) -> Trace {
        let unknown = |error: &Error| Trace::Unknown { error: error.to_string() };
        let workers = match (self.spaces.get(space), &self.outage) {
            (Some((_, Ok(workers))), _) => workers,
            (Some((_, Err(error))), _) | (None, Some((_, error))) => return unknown(error),
            (None, None) => return unknown(&error!(Unavailable, "the store was not read")),
        };
        let Ok(at) = workers.binary_search_by_key(&id, |worker| worker.id) else {
            return Trace::Nobody;
        };
        let worker = &workers[at];
        let oldest = worker.earlier.first().unwrap_or(&worker.current);
        match worker.tenure_at(time) {
            Some(tenure) => Trace::Held {
                host: tenure.holder.host.clone(),
                pid: tenure.holder.pid,
                client: tenure.holder.client().map(Into::into),
                described: tenure.holder.to_string(),
                since: tenure.start.to_string(),
                until: tenure.horizon.to_string(),
            },
            None if worker.forgotten > 0 && time < oldest.start => {
                Trace::Forgotten { history_since: oldest.start.to_string() }
            }
            None => Trace::Nobody,
        }
    }
}
