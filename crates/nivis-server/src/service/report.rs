//! This node's state, from memory: what `/v1/generators`, `/metrics` and the dashboard show.

use std::collections::BTreeMap;
use std::fmt::Display;

use nivis::{Counter, CounterStatus, Generator, State, Status, WindowStatus};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::readiness::NodeState;
use super::{Caller, Need, Refusal, Service};

/// One node.
#[derive(Serialize)]
pub(crate) struct NodeFacts {
    pub version: &'static str,
    /// The store's URL, without its password.
    pub store: String,
    pub state: NodeState,
    pub uptime_ms: u64,
    pub connections: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum GeneratorState {
    /// It starts on first use.
    Idle,
    Ready,
    /// It issues from what it was granted, but something needs attention.
    Degraded,
    Unavailable,
    /// Its counter has stopped for good, and nothing is wrong.
    Retired,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct GeneratorReport {
    pub name: String,
    pub kind: &'static str,
    pub state: GeneratorState,
    /// Why it is degraded or unavailable.
    pub problem: Option<String>,
    /// The code of `problem`.
    pub code: Option<&'static str>,
    /// IDs issued by this node since it started.
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub issued: u64,
    pub window: Option<WindowReport>,
    pub counter: Option<CounterReport>,
    /// Whether it is configured or built in, as opposed to a tag.
    #[serde(skip)]
    pub is_defined: bool,
}

/// The grant and the clock of a time-based generator.
#[derive(Serialize, ToSchema)]
pub(crate) struct WindowReport {
    /// The worker ids that this node holds.
    pub workers: Vec<u64>,
    pub window_ms: i64,
    /// How far the granted horizon is ahead.
    pub left_ms: i64,
    /// How far the time in its IDs is ahead of the clock.
    pub lead_ms: i64,
    /// How far the time in its IDs is behind the clock.
    pub lag_ms: i64,
    pub steps_back: u64,
    pub jumps_forward: u64,
    /// How often a worker's record was found taken, gone or set back.
    pub alarms: u64,
    pub free_workers: u64,
    /// The first instant that its IDs cannot hold.
    pub end: String,
    #[serde(skip)]
    pub until_end_ms: i64,
}

/// What this node holds of a segment's or a serial's counters.
#[derive(Serialize, ToSchema)]
pub(crate) struct CounterReport {
    /// `trend` or `strict`.
    pub ordering: String,
    /// The size of the next range.
    pub step: u64,
    /// The first value that the node holds.
    pub next: Option<String>,
    /// The range in use, and then any that was fetched ahead.
    pub ranges: Vec<RangeReport>,
    /// How many values it holds.
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub left: u64,
    /// Whether it has stopped because the store's counter went backwards.
    pub fallen: bool,
    /// For a serial, how full the fullest of its current periods is, from 0 to 1.
    pub period_used: Option<f64>,
    /// Its name in the store.
    #[serde(skip)]
    pub name: String,
}

/// Values that a node holds. With an `increment`, or in a region, it issues only some of them.
#[derive(Serialize, ToSchema)]
pub(crate) struct RangeReport {
    first: String,
    last: String,
}

/// A counter as the store has it.
#[derive(Serialize, ToSchema)]
pub(crate) struct CounterRow {
    name: String,
    /// `segment` or `serial`.
    kind: String,
    /// The first value that no node has been granted.
    next: String,
    step: i64,
    /// A tag's ordering, once it is recorded in the store.
    ordering: Option<String>,
    /// Whether a node found it below values already granted, so that it waits to be raised.
    fallen: bool,
    /// Whether it was in use and is no longer in the store. It then counts as fallen too.
    vanished: bool,
    /// Whether it has stopped for good. `next` is then above all that it granted.
    retired: bool,
    /// A tag issues only the values that leave `offset` when divided by this.
    increment: u64,
    offset: u64,
}

impl From<&Counter> for CounterRow {
    fn from(counter: &Counter) -> Self {
        Self {
            name: counter.name.clone(),
            kind: counter.kind.to_string(),
            next: counter.next.to_string(),
            step: counter.step,
            ordering: counter.ordering.map(|ordering| ordering.to_string()),
            fallen: counter.fallen,
            vanished: counter.vanished,
            retired: counter.retired,
            increment: counter.increment,
            offset: counter.offset,
        }
    }
}

/// Writes a number as a string, since JavaScript would round a large one.
fn as_text<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// Whether a generator could issue without the store.
pub(crate) fn holds_grant(status: &Status) -> bool {
    status.state != State::Unavailable
        && (status.window.is_some() || status.counter.as_ref().is_some_and(|c| c.left > 0))
}

impl Caller {
    pub(crate) async fn node(&self) -> Result<NodeFacts, Refusal> {
        self.require(Need::Status)?;
        let service = self.service();
        Ok(NodeFacts {
            version: env!("CARGO_PKG_VERSION"),
            store: service.store.clone(),
            state: service.readiness().await.status,
            uptime_ms: service.metrics.uptime().as_millis() as u64,
            connections: service.connections(),
        })
    }

    /// Each generator that is running and that the caller sees, by name.
    pub(super) fn running(&self) -> Vec<GeneratorReport> {
        let (service, defined) = (self.service(), self.service().defined_kinds());
        let mut running = service.nivis.running();
        running.retain(|it| self.sees(it.name()));
        running.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        let report = |it: &Generator| {
            GeneratorReport::of(service, it.name(), defined.get(it.name()), Some(it))
        };
        running.iter().map(report).collect()
    }

    /// The names of the configured and built-in generators that it sees.
    pub(crate) fn own_generators(&self) -> Vec<String> {
        self.service().defined_kinds().into_keys().filter(|name| self.sees(name)).collect()
    }
}

impl Service {
    /// The kind of each configured and built-in generator.
    pub(super) fn defined_kinds(&self) -> BTreeMap<String, &'static str> {
        self.nivis.defined().map(|(name, kind)| (name.to_owned(), kind)).collect()
    }
}

impl GeneratorReport {
    /// `kind` is that of a configured or built-in generator.
    pub(super) fn of(
        service: &Service,
        name: &str,
        kind: Option<&&'static str>,
        running: Option<&Generator>,
    ) -> Self {
        let its_kind = running.map(Generator::kind).or(kind.copied()).unwrap_or("segment");
        let mut report = Self::idle(name, its_kind, kind.is_some());
        if let Some(generator) = running {
            report.update(&generator.status(), service.metrics.tally(generator.name()).get());
        }
        report
    }

    fn idle(name: &str, kind: &'static str, is_defined: bool) -> Self {
        let (name, state) = (name.to_owned(), GeneratorState::Idle);
        Self {
            name,
            kind,
            state,
            problem: None,
            code: None,
            issued: 0,
            window: None,
            counter: None,
            is_defined,
        }
    }

    fn update(&mut self, status: &Status, issued: u64) {
        self.state = match status.state {
            State::Ready => GeneratorState::Ready,
            State::Degraded => GeneratorState::Degraded,
            State::Retired => GeneratorState::Retired,
            _ => GeneratorState::Unavailable,
        };
        self.problem = status.problem.as_ref().map(ToString::to_string);
        self.code = status.problem.as_ref().map(|cause| cause.kind().code());
        self.issued = issued;
        self.window = status.window.as_ref().map(WindowReport::of);
        self.counter = status.counter.as_ref().map(|c| CounterReport::of(c, self.kind == "serial"));
    }
}

impl WindowReport {
    fn of(window: &WindowStatus) -> Self {
        Self {
            workers: window.workers.clone(),
            window_ms: window.window_ms,
            left_ms: window.left_ms,
            lead_ms: window.lead_ms,
            lag_ms: window.lag_ms,
            steps_back: window.steps_back,
            jumps_forward: window.jumps_forward,
            alarms: window.alarms,
            free_workers: window.free_workers,
            end: window.end.to_string(),
            until_end_ms: window.end.0.saturating_sub(jiff::Timestamp::now().as_millisecond()),
        }
    }
}

impl CounterReport {
    fn of(counter: &CounterStatus, is_serial: bool) -> Self {
        Self {
            ordering: counter.ordering.to_string(),
            step: counter.step,
            next: counter.ranges.first().map(|range| range.start.to_string()),
            ranges: Vec::from_iter(counter.ranges.iter().map(|range| RangeReport {
                first: range.start.to_string(),
                last: (range.end - 1).to_string(),
            })),
            name: counter.name.clone(),
            left: counter.left,
            fallen: counter.fallen,
            period_used: is_serial.then_some(counter.fullness),
        }
    }
}
