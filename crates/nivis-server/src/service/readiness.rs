//! Whether this node should be sent requests.
//!
//! A fault that every node shares, such as one used-up counter or a store outage, must not take
//! all of them out of the balancer while they can still issue something. So a node is unready only
//! if another might do better (no worker id, a bad clock), or if it can issue nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis::internal::error;
use nivis::{CounterKind, ErrorKind, Generator, Nivis, Result, State, Status};
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::{on_thread, report};

/// Anyone may ask for readiness, so the store is asked at most this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Short, so that a balancer gets an answer before its own check gives up.
const PROBE_TIMEOUT: Duration = Duration::from_millis(1500);

/// Whether a node can issue.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeState {
    Ready,
    /// It can issue, but some generator is coasting or failing.
    Degraded,
    Unready,
    Stopping,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Readiness {
    pub status: NodeState,
    /// The codes of what is wrong. `/v1/generators` has the names and the messages.
    pub causes: Vec<&'static str>,
}

impl Readiness {
    pub(crate) fn stopping() -> Self {
        Self { status: NodeState::Stopping, causes: Vec::new() }
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.status, NodeState::Ready | NodeState::Degraded)
    }
}

pub(crate) async fn judge(nivis: &Nivis, required: &[Generator], probe: &StoreProbe) -> Readiness {
    let failure = |generator: &Generator| {
        let Status { state, problem, .. } = generator.status();
        problem.filter(|_| state == State::Unavailable).map(|problem| problem.kind())
    };
    let failures: Vec<_> = required.iter().filter_map(failure).collect();
    let is_local = |kind: &ErrorKind| matches!(kind, ErrorKind::NoWorker | ErrorKind::Clock);
    // A failure that may pass, such as a store outage, does not count here. Counters retry the
    // store on their own, and meanwhile the node is judged by its grants and by the probe below.
    let all_lasting = !required.is_empty()
        && failures.len() == required.len()
        && !failures.iter().any(|kind| kind.is_retryable());

    let statuses: Vec<_> = nivis.running().iter().map(Generator::status).collect();
    let mut causes: Vec<_> =
        statuses.iter().filter_map(|status| Some(status.problem.as_ref()?.kind().code())).collect();
    let mark = nivis.store_mark();
    causes.extend(mark.as_ref().map(|mark| mark.kind().code()));
    let ready = if failures.iter().any(is_local) || all_lasting {
        false
    } else if statuses.iter().any(report::holds_grant) {
        true
    } else {
        probe.check(nivis).await.inspect_err(|error| causes.push(error.kind().code())).is_ok()
    };
    causes.sort_unstable();
    causes.dedup();
    let is_well = mark.is_none() && statuses.iter().all(|status| status.state == State::Ready);
    let status = match (ready, is_well) {
        (false, _) => NodeState::Unready,
        (true, false) => NodeState::Degraded,
        (true, true) => NodeState::Ready,
    };
    Readiness { status, causes }
}

/// Whether the store answers, for a node that holds no grant. One read is in flight at a time.
#[derive(Default)]
pub(crate) struct StoreProbe(Arc<Mutex<Option<Answer>>>);

type Answer = (Instant, Result<()>);

impl StoreProbe {
    async fn check(&self, nivis: &Nivis) -> Result<()> {
        let ask = async {
            let mut last = Arc::clone(&self.0).lock_owned().await;
            if let Some((_, outcome)) = last.as_ref().filter(|l| l.0.elapsed() < PROBE_INTERVAL) {
                return outcome.clone();
            }
            let nivis = nivis.clone();
            on_thread(move || {
                let read = nivis.store().and_then(|store| {
                    match store.counter(CounterKind::Segment, "segment") {
                        // A store that refuses only segments has still answered.
                        Err(error) if error.kind() == ErrorKind::Config => Ok(()),
                        read => read.map(drop),
                    }
                });
                last.insert((Instant::now(), read)).1.clone()
            })
            .await?
        };
        let outcome = tokio::time::timeout(PROBE_TIMEOUT, ask).await;
        outcome.unwrap_or_else(|_| Err(error!(Unavailable, "the store did not answer")))
    }
}
