//! Whether all is well, and when each part of that answer was last confirmed.
//!
//! Readiness says only whether a node should get requests. This also covers what all nodes share.

use std::sync::Arc;

use futures_util::future::join_all;
use nivis::{Counter, Error, Part, Probe};
use serde::Serialize;
use utoipa::ToSchema;

use super::latest::Known;
use super::probes::PROBE_TIMEOUT;
use super::readiness::NodeState;
use super::report::{CounterRow, GeneratorReport};
use super::{Caller, Need, Refusal};

/// How many fallen counters, and how many troubled generators, are named.
const MAX_NAMED: usize = 20;

/// A node, its stores, and the generators and counters that the caller may see.
#[derive(Serialize, ToSchema)]
pub(crate) struct Health {
    /// As at `/readyz`, but `degraded` too if anything below is wrong.
    status: NodeState,
    version: &'static str,
    uptime_ms: u64,
    connections: usize,
    /// IDs issued by this node since it started.
    issued: String,
    /// IDs a second since the sample before, if there was one.
    rate: Option<f64>,
    /// The store, and any window store and witness.
    stores: Vec<StoreHealth>,
    counters: CounterHealth,
    generators: GeneratorHealth,
}

#[derive(Serialize, ToSchema)]
struct StoreHealth {
    /// `store`, `window_store` or `witness`.
    part: &'static str,
    /// Its URL without the password, once it has answered.
    at: Option<String>,
    state: StoreState,
    #[serde(flatten)]
    confirmed: Confirmed,
    /// When it was found to have lost writes, unless it has been recovered since.
    lost: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum StoreState {
    Ok,
    /// It does not answer, or answers with an error.
    Down,
    /// It carries the mark of a store that has lost writes.
    LostWrites,
    /// It has moved, is being filled, or disagrees with this node about the witness.
    Closed,
    /// It can be read, but this node's latest write of its pulse failed.
    Unwritable,
}

/// When something was last read, and what is wrong now.
#[derive(Serialize, ToSchema)]
pub(super) struct Confirmed {
    /// How long ago it was last read. Null if it has not been yet.
    age_ms: Option<u64>,
    /// The code of `problem`.
    code: Option<&'static str>,
    problem: Option<String>,
}

impl Confirmed {
    pub(super) fn of<T>(known: &Known<T>, problem: Option<&Error>) -> Self {
        Self {
            age_ms: known.age_ms(),
            code: problem.map(|cause| cause.kind().code()),
            problem: problem.map(ToString::to_string),
        }
    }
}

/// The counters in the store, whichever node uses them.
#[derive(Serialize, ToSchema)]
struct CounterHealth {
    #[serde(flatten)]
    confirmed: Confirmed,
    total: usize,
    /// How many have fallen or vanished.
    fallen: usize,
    /// The first 20 of those.
    named: Vec<CounterRow>,
}

/// The generators and tags that this node has served.
#[derive(Serialize, ToSchema)]
struct GeneratorHealth {
    total: usize,
    /// How many are degraded or unavailable.
    troubled: usize,
    /// The first 20 of those.
    named: Vec<GeneratorReport>,
}

impl StoreHealth {
    /// A pulse needs every store, so its failure says something new only if `all_answer`.
    fn of(part: Part, known: &Known<Probe>, all_answer: bool) -> Self {
        let (state, problem) = match (&known.failure, known.value()) {
            (None, Some(Probe { refusal: Some(cause), lost, .. })) => {
                (lost.map_or(StoreState::Closed, |_| StoreState::LostWrites), Some(cause))
            }
            (None, Some(Probe { unwritten: Some(cause), .. })) if all_answer => {
                (StoreState::Unwritable, Some(cause))
            }
            (None, Some(_)) => (StoreState::Ok, None),
            (failure, _) => (StoreState::Down, failure.as_ref()),
        };
        Self {
            part: match part {
                Part::Store => "store",
                Part::WindowStore => "window_store",
                Part::Witness => "witness",
            },
            at: known.value().map(|probe| probe.at.clone()),
            state,
            confirmed: Confirmed::of(known, problem),
            lost: known.value().and_then(|probe| probe.lost).map(|time| time.to_string()),
        }
    }
}

impl Caller {
    /// With `must_be_new`, the store's counters are read again, however lately they were.
    pub(crate) async fn health(self: &Arc<Self>, must_be_new: bool) -> Result<Health, Refusal> {
        self.require(Need::Status)?;
        let (service, parts) = (self.service(), self.service().nivis.parts());
        let (probes, listed, activity) = tokio::join!(
            join_all(parts.iter().map(|part| service.probe(*part, PROBE_TIMEOUT))),
            service.polled_counters(must_be_new),
            service.activity(),
        );
        let activity = activity.map_err(|error| self.refused(error))?;
        let all_answer = probes.iter().all(|known| known.failure.is_none());
        let stores = parts.iter().zip(&probes);
        let stores: Vec<_> =
            stores.map(|(part, it)| StoreHealth::of(*part, it, all_answer)).collect();
        let readiness = service.readiness().await.status;

        self.sift(move |caller| {
            let service = caller.service();
            let counters = caller.counter_health(&listed);
            let used = || activity.iter().filter(|it| caller.sees(&it.name));
            let troubled = || used().filter(|it| it.is_troubled);
            let generators = GeneratorHealth {
                total: used().count(),
                troubled: troubled().count(),
                named: troubled().take(MAX_NAMED).map(|it| it.report(service)).collect(),
            };
            let is_well = stores.iter().all(|store| store.state == StoreState::Ok)
                && listed.failure.is_none()
                && counters.fallen + generators.troubled == 0;
            Ok(Health {
                status: match readiness {
                    NodeState::Ready if !is_well => NodeState::Degraded,
                    // The trouble is another client's.
                    NodeState::Degraded if is_well && !caller.sees_all() => NodeState::Ready,
                    same => same,
                },
                version: env!("CARGO_PKG_VERSION"),
                uptime_ms: service.metrics.uptime().as_millis() as u64,
                connections: service.connections(),
                issued: used().map(|it| it.issued).sum::<u64>().to_string(),
                rate: used().filter_map(|it| it.rate).reduce(|sum, rate| sum + rate),
                stores,
                counters,
                generators,
            })
        })
        .await
    }

    fn counter_health(&self, listed: &Known<Vec<Counter>>) -> CounterHealth {
        let confirmed = Confirmed::of(listed, listed.failure.as_ref());
        let mut health = CounterHealth { confirmed, total: 0, fallen: 0, named: Vec::new() };
        let all = listed.value().into_iter().flatten();
        for counter in all.filter(|it| self.sees_counter(it.kind, &it.name)) {
            health.total += 1;
            health.fallen += usize::from(counter.fallen);
            if counter.fallen && health.fallen <= MAX_NAMED {
                health.named.push(counter.into());
            }
        }
        health
    }
}
