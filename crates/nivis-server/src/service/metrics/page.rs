//! `/metrics`, in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use super::{BUCKETS_US, Histogram, OPERATIONS, Protocol};
use crate::service::readiness::NodeState;
use crate::service::report::{GeneratorReport, GeneratorState, NodeReport};
use crate::service::{Caller, Refusal, Service};

/// Tags can be made at run time, so only this many of them get a label of their own.
const MAX_LABELLED: usize = 200;
/// Where the IDs of the others are counted. No name starts with a blank.
const UNLABELLED: &str = " other";

type Reading = fn(&GeneratorReport) -> Option<f64>;

/// The name, help and value of each series that a generator may have.
const PER_GENERATOR: [(&str, &str, Reading); 12] = [
    ("generator_up", "Whether the generator can issue.", |g| {
        Some((g.state != GeneratorState::Unavailable).into())
    }),
    ("window_seconds", "The length of a window.", |g| Some(seconds(g.window.as_ref()?.window_ms))),
    ("window_left_seconds", "How far the granted horizon is ahead.", |g| {
        Some(seconds(g.window.as_ref()?.left_ms))
    }),
    ("lead_seconds", "How far the time in IDs is ahead of the clock.", |g| {
        Some(seconds(g.window.as_ref()?.lead_ms))
    }),
    ("lag_seconds", "How far the time in IDs is behind the clock.", |g| {
        Some(seconds(g.window.as_ref()?.lag_ms))
    }),
    ("clock_steps_back_total", "Steps of the wall clock backwards.", |g| {
        Some(g.window.as_ref()?.steps_back as f64)
    }),
    ("clock_jumps_forward_total", "Jumps of the wall clock by more than max_skew.", |g| {
        Some(g.window.as_ref()?.jumps_forward as f64)
    }),
    ("worker_alarms_total", "Times that a worker's record was taken, gone or set back.", |g| {
        Some(g.window.as_ref()?.alarms as f64)
    }),
    ("free_workers", "Worker ids that were free when the node last looked.", |g| {
        Some(g.window.as_ref()?.free_workers as f64)
    }),
    ("layout_left_seconds", "Time until the layout runs out.", |g| {
        Some(seconds(g.window.as_ref()?.until_end_ms))
    }),
    ("range_left", "Counter values that the node holds.", |g| {
        Some(g.counter.as_ref()?.left as f64)
    }),
    ("period_used_ratio", "How full the fullest of a serial's current periods is.", |g| {
        g.counter.as_ref()?.period_used
    }),
];

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}

impl Caller {
    /// The metrics, in version 0.0.4 of Prometheus's text format.
    pub(crate) async fn metrics(&self) -> Result<String, Refusal> {
        let (service, node) = (self.service(), self.report().await?);
        let mut page = Page::default();
        node_series(&mut page, service, &node);
        call_series(&mut page, service);
        generator_series(&mut page, service, &node.generators);
        Ok(page.text)
    }
}

fn node_series(page: &mut Page, service: &Service, node: &NodeReport) {
    page.family("build_info", "gauge", "The version of nivis.");
    page.sample("", &[("version", node.version)], 1);
    let fallen = node.generators.iter().filter(|g| g.counter.as_ref().is_some_and(|c| c.fallen));
    let ready = matches!(node.state, NodeState::Ready | NodeState::Degraded);
    for (name, help, value) in [
        ("ready", "Whether /readyz passes.", usize::from(ready)),
        ("degraded", "Whether it passes although something is wrong.", {
            (node.state == NodeState::Degraded).into()
        }),
        ("uptime_seconds", "Time since the start.", (node.uptime_ms / 1000) as usize),
        ("connections", "Open connections.", node.connections),
        ("max_connections", "The cap on connections.", service.options().max_connections),
        ("waiting_callers", "Callers waiting for the store or the clock.", service.waiting.get()),
        ("unsent_bytes", "Memory held by large replies.", service.unsent_bytes().get()),
        ("fallen_counters", "Counters stopped because the store went backwards.", fallen.count()),
    ] {
        page.family(name, "gauge", help);
        page.sample("", &[], value);
    }
}

fn call_series(page: &mut Page, service: &Service) {
    let metrics = &service.metrics;
    page.family("request_duration_seconds", "histogram", "Time taken to issue or refuse IDs.");
    for (protocol, histogram) in Protocol::ALL.iter().zip(&metrics.requests) {
        page.histogram(("protocol", protocol.label()), histogram);
    }
    page.family("errors_total", "counter", "Refused requests and connections.");
    let refusals = metrics.refusals.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for ((protocol, code), refusals) in refusals {
        page.sample("", &[("protocol", protocol.label()), ("code", code)], refusals.count);
    }
    page.family("store_call_duration_seconds", "histogram", "Time taken by calls to the store.");
    for (operation, histogram) in OPERATIONS.iter().zip(&metrics.store_calls) {
        page.histogram(("operation", *operation), histogram);
    }
    page.family("store_errors_total", "counter", "Calls to the store that failed.");
    for (operation, errors) in OPERATIONS.iter().zip(&metrics.store_errors) {
        page.sample("", &[("operation", *operation)], errors.load(Relaxed));
    }
}

fn generator_series(page: &mut Page, service: &Service, generators: &[GeneratorReport]) {
    let running = generators.iter().filter(|generator| generator.state != GeneratorState::Idle);
    let (labelled, others): (Vec<_>, Vec<_>) = running.partition(|generator| {
        generator.is_defined || service.metrics.tally(&generator.name).rank < MAX_LABELLED
    });
    page.family("ids_total", "counter", "IDs issued.");
    for generator in &labelled {
        page.sample("", &[("generator", &generator.name)], generator.issued);
    }
    if !others.is_empty() {
        let issued: u64 = others.iter().map(|generator| generator.issued).sum();
        page.sample("", &[("generator", UNLABELLED)], issued);
    }
    for (name, help, read) in PER_GENERATOR {
        page.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        for generator in &labelled {
            if let Some(value) = read(generator) {
                page.sample("", &[("generator", &generator.name)], value);
            }
        }
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP nivis_{name} {help}\n# TYPE nivis_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "nivis_{}{suffix}{labels} {value}", self.family);
    }

    fn histogram(&mut self, label: (&str, &str), histogram: &Histogram) {
        let bounds = BUCKETS_US.iter().map(|us| (*us as f64 / 1e6).to_string());
        let mut total = 0;
        for (bound, count) in bounds.chain(["+Inf".to_owned()]).zip(&histogram.counts) {
            total += count.load(Relaxed);
            self.sample("_bucket", &[label, ("le", &bound)], total);
        }
        self.sample("_sum", &[label], histogram.sum_ns.load(Relaxed) as f64 / 1e9);
        self.sample("_count", &[label], total);
    }
}
