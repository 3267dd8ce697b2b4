//! Whether this node should be sent requests.
//!
//! A fault that every node shares, such as one used-up counter or a store outage, must not take
//! all of them out of the balancer while they can still issue something. So a node is unready only
//! if another might do better (no worker id, a bad clock), or if it can issue nothing.

use futures_util::future::join_all;
use nivis::{ErrorKind, Generator, Part, State, Status};
use serde::Serialize;
use utoipa::ToSchema;

use super::probes::{GLANCE, PROBE_TIMEOUT};
use super::{Service, report};

/// Whether a node can issue.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeState {
    Ready,
    /// It can issue, but a store is down, or some generator is coasting or failing.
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

pub(crate) async fn judge(service: &Service, required: &[Generator]) -> Readiness {
    let nivis = &service.nivis;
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
    let is_failed = failures.iter().any(is_local) || all_lasting;
    let needs_store = !is_failed && !statuses.iter().any(report::holds_grant);
    // A counter learns of an outage only when it next needs a range, so the stores are always asked.
    // Generators that use the window store renew there all the time.
    let parts = nivis.parts().into_iter().filter(|part| *part != Part::WindowStore);
    let patience = if needs_store { PROBE_TIMEOUT } else { GLANCE };
    let probes = join_all(parts.map(|part| service.probe(part, patience))).await;
    let ready = !(is_failed || (needs_store && probes[0].failure.is_some()));
    causes.extend(probes.iter().filter_map(|probe| Some(probe.failure.as_ref()?.kind().code())));
    causes.sort_unstable();
    causes.dedup();
    let is_well = causes.is_empty();
    let status = match (ready, is_well) {
        (false, _) => NodeState::Unready,
        (true, false) => NodeState::Degraded,
        (true, true) => NodeState::Ready,
    };
    Readiness { status, causes }
}
