//! Whether each store answers. Anyone may ask for readiness, so each is read at most once a second.

use std::time::Duration;

use nivis::internal::error;
use nivis::{Part, Probe};

use super::Service;
use super::latest::{Age, Known, Latest};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Short, so that a balancer gets an answer before its own check gives up.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_millis(1500);
/// The patience of an answer that is given whatever the probe finds.
pub(super) const GLANCE: Duration = Duration::from_millis(100);

/// One for each [`Part`].
pub(super) struct Probes([Latest<Probe>; 3]);

impl Default for Probes {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Latest::small()))
    }
}

impl Service {
    /// What is known of `part` after at most `patience`. A read that hangs counts as failed.
    pub(super) async fn probe(&self, part: Part, patience: Duration) -> Known<Probe> {
        let (nivis, latest) = (self.nivis.clone(), &self.probes.0[part as usize]);
        let mut known =
            latest.poll(Age::Within(PROBE_INTERVAL), patience, move |_| nivis.probe(part)).await;
        if known.running.is_some_and(|began| began.elapsed() >= PROBE_TIMEOUT) {
            let name = if part == Part::Witness { "witness" } else { "store" };
            known.failure.get_or_insert_with(|| error!(Unavailable, "the {name} did not answer"));
        }
        known
    }
}
