//! From an ID to the process that was granted its worker id and time.

use std::fmt;
use std::time::{Duration, Instant};

use nivis::{Decoded, Nivis, Result, UnixMs, Worker};
use serde::Serialize;

/// An ID may be newer than the records that were read. They are then read again, at most this often.
const FRESH: Duration = Duration::from_secs(1);
/// The pause after a failed read. It is long, since each try on a dead store costs a timeout.
const RETRY: Duration = Duration::from_secs(60);

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Trace {
    Held {
        host: String,
        pid: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        client: Option<String>,
        /// All three, for people.
        #[serde(skip)]
        described: String,
        since: String,
        until: String,
    },
    Nobody,
    Forgotten {
        history_since: String,
    },
    Unknown {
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

/// Reads the worker records of one generator when an ID needs them. It claims nothing.
pub struct Tracer<'a> {
    nivis: &'a Nivis,
    generator: &'a str,
    read: Option<(Instant, Result<Vec<Worker>>)>,
}

impl<'a> Tracer<'a> {
    pub fn new(nivis: &'a Nivis, generator: &'a str) -> Self {
        Self { nivis, generator, read: None }
    }

    /// `None` for an ID that holds no worker id.
    pub fn trace(&mut self, decoded: &Decoded) -> Option<Trace> {
        let (worker, time) = (decoded.worker?, decoded.time?);
        if let Some((at, workers)) = &self.read {
            let trace = look_up(workers, worker, time);
            match trace {
                Trace::Nobody if at.elapsed() > FRESH => {}
                Trace::Unknown { .. } if at.elapsed() > RETRY => {}
                _ => return Some(trace),
            }
        }
        let workers = self.nivis.workers(self.generator);
        let (_, workers) = self.read.insert((Instant::now(), workers));
        Some(look_up(workers, worker, time))
    }
}

fn look_up(workers: &Result<Vec<Worker>>, id: u64, time: UnixMs) -> Trace {
    let worker = match workers {
        Ok(workers) => workers.iter().find(|worker| worker.id == id),
        Err(error) => return Trace::Unknown { error: error.to_string() },
    };
    let Some(worker) = worker else { return Trace::Nobody };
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
