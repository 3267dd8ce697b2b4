//! This node's state, from memory: what `/v1/generators`, `/metrics` and the dashboard show.

use std::collections::BTreeMap;
use std::fmt::Display;

use nivis::{CounterStatus, State, Status, WindowStatus};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::readiness::NodeState;
use super::{Caller, Need, Refusal, Service};

/// One node and its generators.
#[derive(Serialize, ToSchema)]
pub(crate) struct NodeReport {
    pub version: &'static str,
    /// The store's URL, without its password.
    pub store: String,
    pub state: NodeState,
    pub uptime_ms: u64,
    pub connections: usize,
    /// Configured and built-in generators, and the tags that this node has served.
    pub generators: Vec<GeneratorReport>,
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
}

#[derive(Serialize, ToSchema)]
pub(crate) struct GeneratorReport {
    pub name: String,
    pub kind: &'static str,
    pub state: GeneratorState,
    /// Why it is degraded or unavailable.
    pub problem: Option<String>,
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
    /// How many values it holds.
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub left: u64,
    /// Whether it has stopped because the store's counter went backwards.
    pub fallen: bool,
    /// For a serial, how full the fullest of its current periods is, from 0 to 1.
    pub period_used: Option<f64>,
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
    pub(crate) async fn report(&self) -> Result<NodeReport, Refusal> {
        self.require(Need::Status)?;
        Ok(NodeReport::of(self.service()).await)
    }
}

impl NodeReport {
    async fn of(service: &Service) -> Self {
        let state = service.readiness().await.status;
        let mut generators = BTreeMap::new();
        for (name, kind) in service.nivis.defined() {
            generators.insert(name.to_owned(), GeneratorReport::idle(name, kind, true));
        }
        for generator in service.nivis.running() {
            let name = generator.name();
            let tag = || GeneratorReport::idle(name, generator.kind(), false);
            let report = generators.entry(name.to_owned()).or_insert_with(tag);
            report.update(&generator.status(), service.metrics.tally(name).get());
        }
        Self {
            version: env!("CARGO_PKG_VERSION"),
            store: service.store.clone(),
            state,
            uptime_ms: service.metrics.uptime().as_millis() as u64,
            connections: service.connections(),
            generators: generators.into_values().collect(),
        }
    }
}

impl GeneratorReport {
    fn idle(name: &str, kind: &'static str, is_defined: bool) -> Self {
        let (name, state) = (name.to_owned(), GeneratorState::Idle);
        Self {
            name,
            kind,
            state,
            problem: None,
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
            _ => GeneratorState::Unavailable,
        };
        self.problem = status.problem.as_ref().map(ToString::to_string);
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
            left: counter.left,
            fallen: counter.fallen,
            period_used: is_serial.then_some(counter.fullness),
        }
    }
}
