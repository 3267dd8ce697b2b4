//! Which series `/metrics` has. The encoder adds `nivis_` to each name, and `_total` to a counter's.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};

use nivis::End;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelSet, EncodeMetric, prometheus_text,
};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::Registry;

use super::clients::ClientSeries;
use super::{OPERATIONS, Protocol};
use crate::service::readiness::NodeState;
use crate::service::report::{GeneratorReport, GeneratorState, NodeFacts};
use crate::service::{Caller, Refusal, Service};

/// Tags can be made at run time, so only this many of them get a label of their own.
const MAX_LABELLED: usize = 200;
/// The label under which the IDs of the others are counted. No name starts with a blank.
const UNLABELLED: &str = " other";

impl Caller {
    /// The metrics, in version 0.0.4 of Prometheus's text format.
    pub(crate) async fn metrics(&self) -> Result<String, Refusal> {
        let (node, service) = (self.node().await?, Arc::clone(self.service()));
        let page = Page { service, node, running: self.running() };
        let (mut registry, mut text) = (Registry::with_prefix("nivis"), String::new());
        registry.register_collector(Box::new(page));
        registry.register_collector(Box::new(ClientSeries::seen_by(self)));
        prometheus_text::encode(&mut text, &registry).expect("numbers and text, into memory");
        // The encoder writes these two bounds with an exponent. Prometheus 2 compares labels as
        // text, so it would take them for other series than those that it has recorded.
        Ok(text
            .replace(r#"le="1e-05""#, r#"le="0.00001""#)
            .replace(r#"le="5e-05""#, r#"le="0.00005""#))
    }
}

struct Page {
    service: Arc<Service>,
    node: NodeFacts,
    running: Vec<GeneratorReport>,
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Page")
    }
}

impl Collector for Page {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.node_series(&mut out)?;
        self.call_series(&mut out)?;
        self.generator_series(&mut out)
    }
}

impl Page {
    fn node_series(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let Self { service, node, running } = self;
        let version = [([("version", node.version)], ConstGauge::new(1))];
        family(out, "build_info", "The version of nivis.", version)?;
        let fallen = running.iter().filter(|g| g.counter.as_ref().is_some_and(|c| c.fallen));
        let degraded = node.state == NodeState::Degraded;
        for (name, help, value) in [
            (
                "ready",
                "Whether /readyz passes.",
                (degraded || node.state == NodeState::Ready).into(),
            ),
            ("degraded", "Whether it passes although something is wrong.", degraded.into()),
            ("uptime_seconds", "Time since the start.", (node.uptime_ms / 1000) as usize),
            ("connections", "Open connections.", node.connections),
            ("max_connections", "The cap on connections.", service.options.max_connections),
            (
                "waiting_callers",
                "Callers waiting for the store or the clock.",
                service.waiting.get(),
            ),
            ("unsent_bytes", "Memory held by large replies.", service.unsent_bytes.get()),
            (
                "auto_created",
                "Strict tags and live keys, if clients may make them.",
                service.keys.census.count(),
            ),
            ("max_auto_created", "The cap on those.", service.options.max_auto_created),
            (
                "fallen_counters",
                "Counters stopped because the store went backwards.",
                fallen.count(),
            ),
            (
                "reload_failing",
                "Whether the files hold a change that was refused.",
                service.metrics.is_reload_failing.load(Relaxed).into(),
            ),
            (
                "store_lost_writes",
                "Whether the store has lost writes, and waits to be recovered.",
                service.nivis.store_mark().is_some().into(),
            ),
        ] {
            out.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        let reloads = service.metrics.reloads.iter().map(|n| ConstCounter::new(n.load(Relaxed)));
        let outcomes = ["refused", "applied"].map(|outcome| [("outcome", outcome)]);
        family(out, "reloads", "Reloads.", outcomes.into_iter().zip(reloads))?;
        let losses = [End::Store, End::Witness].map(|end| {
            ([("end", end.as_str())], ConstCounter::new(service.nivis.losses_mended(end)))
        });
        family(out, "losses_mended", "Times that the store or its witness had lost writes.", losses)
    }

    fn call_series(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let metrics = &self.service.metrics;
        let protocols = Protocol::ALL.map(|protocol| [("protocol", protocol.label())]);
        let requests = protocols.into_iter().zip(&metrics.requests);
        family(out, "request_duration_seconds", "Time taken to issue or refuse IDs.", requests)?;

        let refusals = metrics.refusals.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let refusals = refusals.into_iter().map(|((protocol, code), refusals)| {
            ([("protocol", protocol.label()), ("code", code)], ConstCounter::new(refusals.count))
        });
        family(out, "errors", "Refused requests and connections.", refusals)?;

        let operations = OPERATIONS.map(|operation| [("operation", operation)]);
        let calls = operations.into_iter().zip(&metrics.store_calls);
        family(out, "store_call_duration_seconds", "Time taken by calls to the store.", calls)?;
        let errors = metrics.store_errors.iter().map(|n| ConstCounter::new(n.load(Relaxed)));
        let errors = operations.into_iter().zip(errors);
        family(out, "store_errors", "Calls to the store that failed.", errors)
    }

    fn generator_series(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let running = self.running.iter();
        let (labelled, others): (Vec<_>, Vec<_>) = running
            .partition(|g| g.is_defined || self.service.metrics.tally(&g.name).rank < MAX_LABELLED);
        let rest = others.iter().map(|g| g.issued).reduce(|sum, issued| sum + issued);
        let issued = labelled.iter().map(|g| (g.name.as_str(), g.issued));
        let issued = issued.chain(rest.map(|sum| (UNLABELLED, sum)));
        let issued = issued.map(|(name, sum)| ([("generator", name)], ConstCounter::new(sum)));
        family(out, "ids", "IDs issued.", issued)?;

        let seconds = |ms: i64| ConstGauge::new(ms as f64 / 1000.0);
        let mut each = PerGenerator { out, labelled };
        each.add("generator_up", "Whether the generator can issue.", |g| {
            Some(ConstGauge::new(u64::from(g.state != GeneratorState::Unavailable)))
        })?;
        each.add("window_seconds", "The length of a window.", |g| {
            Some(seconds(g.window.as_ref()?.window_ms))
        })?;
        each.add("window_left_seconds", "How far the granted horizon is ahead.", |g| {
            Some(seconds(g.window.as_ref()?.left_ms))
        })?;
        each.add("lead_seconds", "How far the time in IDs is ahead of the clock.", |g| {
            Some(seconds(g.window.as_ref()?.lead_ms))
        })?;
        each.add("lag_seconds", "How far the time in IDs is behind the clock.", |g| {
            Some(seconds(g.window.as_ref()?.lag_ms))
        })?;
        each.add("clock_steps_back", "Steps of the wall clock backwards.", |g| {
            Some(ConstCounter::new(g.window.as_ref()?.steps_back))
        })?;
        each.add("clock_jumps_forward", "Jumps of the wall clock by more than max_skew.", |g| {
            Some(ConstCounter::new(g.window.as_ref()?.jumps_forward))
        })?;
        each.add(
            "worker_alarms",
            "Times that a worker's record was taken, gone or set back.",
            |g| Some(ConstCounter::new(g.window.as_ref()?.alarms)),
        )?;
        each.add("free_workers", "Worker ids that were free when the node last looked.", |g| {
            Some(ConstGauge::new(g.window.as_ref()?.free_workers))
        })?;
        each.add("layout_left_seconds", "Time until the layout runs out.", |g| {
            Some(seconds(g.window.as_ref()?.until_end_ms))
        })?;
        each.add("range_left", "Counter values that the node holds.", |g| {
            Some(ConstGauge::new(g.counter.as_ref()?.left))
        })?;
        each.add(
            "period_used_ratio",
            "How full the fullest of a serial's current periods is.",
            |g| g.counter.as_ref()?.period_used.map(ConstGauge::new),
        )
    }
}

/// Writes metrics that have a series for each generator to which they apply.
struct PerGenerator<'a, 'b> {
    out: &'a mut DescriptorEncoder<'b>,
    labelled: Vec<&'a GeneratorReport>,
}

impl PerGenerator<'_, '_> {
    fn add<M: EncodeMetric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn(&GeneratorReport) -> Option<M>,
    ) -> fmt::Result {
        let series =
            self.labelled.iter().filter_map(|g| Some(([("generator", &g.name)], read(g)?)));
        family(self.out, name, help, series)
    }
}

/// Writes one metric, with a series for each set of labels.
pub(super) fn family<M: EncodeMetric + TypedMetric>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (impl EncodeLabelSet, M)>,
) -> fmt::Result {
    let mut out = out.encode_descriptor(name, help, None, M::TYPE)?;
    series.into_iter().try_for_each(|(labels, metric)| metric.encode(out.encode_family(&labels)?))
}
