//! What the server counts. Counting a served request is three atomic adds.

mod clients;
mod page;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use nivis::ErrorKind;
use nivis::store::Call;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::{MetricType, TypedMetric};

use super::Refusal;

/// A refusal that is the server's fault is logged at most this often for its protocol and code.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// The label of each kind of [`Call`] to a store, in the order of that type.
const OPERATIONS: [&str; 4] = ["read", "swap", "advance", "admin"];

/// The label under which a request is counted. No decision of the service depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Http,
    Leaf,
    Resp,
    Grpc,
}

impl Protocol {
    const ALL: [Self; 4] = [Self::Http, Self::Leaf, Self::Resp, Self::Grpc];

    fn label(self) -> &'static str {
        ["http", "leaf", "resp", "grpc"][self as usize]
    }
}

pub(crate) struct Metrics {
    started: Instant,
    requests: [Histogram; Protocol::ALL.len()],
    refusals: Mutex<BTreeMap<(Protocol, &'static str), Refusals>>,
    tallies: RwLock<HashMap<String, Arc<Tally>>>,
    store_calls: [Histogram; OPERATIONS.len()],
    store_errors: [AtomicU64; OPERATIONS.len()],
    /// Those that were refused, and those that were applied.
    reloads: [AtomicU64; 2],
    is_reload_failing: AtomicBool,
}

#[derive(Clone, Copy, Default)]
struct Refusals {
    count: u64,
    logged: Option<Instant>,
}

/// How many IDs one generator has issued through this server.
pub(crate) struct Tally {
    issued: AtomicU64,
    /// How many generators were seen before this one.
    rank: usize,
}

impl Tally {
    pub(crate) fn add(&self, count: usize) {
        self.issued.fetch_add(count as u64, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.issued.load(Relaxed)
    }
}

impl Default for Metrics {
    fn default() -> Self {
        // A series that starts at 0 lets Prometheus see its first rise.
        let faults = [
            ErrorKind::Conflict,
            ErrorKind::Exhausted,
            ErrorKind::NoWorker,
            ErrorKind::Clock,
            ErrorKind::Unavailable,
            ErrorKind::Store,
            ErrorKind::Timeout,
            ErrorKind::Overloaded,
        ];
        let series = Protocol::ALL
            .into_iter()
            .flat_map(|protocol| faults.map(|kind| ((protocol, kind.code()), Refusals::default())));
        Self {
            started: Instant::now(),
            requests: Default::default(),
            refusals: Mutex::new(series.collect()),
            tallies: RwLock::default(),
            store_calls: Default::default(),
            store_errors: Default::default(),
            reloads: Default::default(),
            is_reload_failing: AtomicBool::new(false),
        }
    }
}

impl Metrics {
    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// The tally of a generator that has started.
    pub(crate) fn tally(&self, name: &str) -> Arc<Tally> {
        if let Some(tally) = self.tallies.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return Arc::clone(tally);
        }
        let mut tallies = self.tallies.write().unwrap_or_else(PoisonError::into_inner);
        let fresh = Tally { issued: AtomicU64::new(0), rank: tallies.len() };
        Arc::clone(tallies.entry(name.to_owned()).or_insert(Arc::new(fresh)))
    }

    pub(crate) fn count_request(&self, protocol: Protocol, took: Duration) {
        self.requests[protocol as usize].observe(took);
    }

    pub(crate) fn count_store_call(&self, call: Call, took: Duration, failed: bool) {
        self.store_calls[call as usize].observe(took);
        self.store_errors[call as usize].fetch_add(failed.into(), Relaxed);
    }

    /// `is_config_refused` says whether the latest SIGHUP failed, be this reload what it may.
    pub(crate) fn count_reload(&self, is_applied: bool, is_config_refused: bool) {
        self.is_reload_failing.store(!is_applied || is_config_refused, Relaxed);
        self.reloads[usize::from(is_applied)].fetch_add(1, Relaxed);
    }

    pub(crate) fn count_refusal(&self, protocol: Protocol, refusal: &Refusal) {
        let code = refusal.code();
        let mut all = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        let Refusals { count, logged } = all.entry((protocol, code)).or_default();
        *count += 1;
        let callers_fault =
            matches!(refusal.kind(), None | Some(ErrorKind::InvalidInput | ErrorKind::NotFound));
        if !callers_fault && logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            let total = *count;
            drop(all);
            tracing::warn!(protocol = protocol.label(), code, total, "refused: {refusal}");
        }
    }
}

/// Upper bounds in microseconds: from an ID out of memory to a store that times out.
const BUCKETS_US: [u64; 12] =
    [10, 50, 250, 1000, 2500, 5000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 5_000_000];

/// A histogram of durations. Unlike `prometheus_client`'s it takes no lock, which every request
/// on every core would share. It is aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Histogram {
    sum_ns: AtomicU64,
    /// One for each bound, not cumulative, and one for the rest.
    counts: [AtomicU64; BUCKETS_US.len() + 1],
}

impl Histogram {
    fn observe(&self, took: Duration) {
        let ns = u64::try_from(took.as_nanos()).unwrap_or(u64::MAX);
        let bucket = BUCKETS_US.iter().take_while(|bound| ns > **bound * 1000).count();
        self.counts[bucket].fetch_add(1, Relaxed);
        self.sum_ns.fetch_add(ns, Relaxed);
    }
}

impl TypedMetric for &Histogram {
    const TYPE: MetricType = MetricType::Histogram;
}

impl EncodeMetric for &Histogram {
    fn encode(&self, mut out: MetricEncoder) -> fmt::Result {
        let bounds = BUCKETS_US.iter().map(|us| *us as f64 / 1e6).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(self.counts.iter().map(|n| n.load(Relaxed))).collect();
        let count = buckets.iter().map(|(_, count)| count).sum();
        let sum = self.sum_ns.load(Relaxed) as f64 / 1e9;
        out.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}
