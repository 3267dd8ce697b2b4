//! What every protocol shares: the generators, the access rules, the limits and the metrics.
//!
//! A protocol makes a [`Caller`] for each client and asks it for IDs, counters and workers. The
//! caller checks the client's role, applies the limits and counts each refusal. The generators and
//! the store are private to this module, so a protocol has no way round those checks.

mod access;
mod accounts;
mod activity;
mod admin;
mod allowance;
mod caller;
mod decoding;
mod health;
mod keys;
mod latest;
mod ledgers;
mod lending;
mod lists;
mod lookup;
mod metrics;
mod probes;
mod readiness;
mod refusal;
mod report;
mod search;
mod shutdown;
mod succession;
mod usage;

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;

use nivis::internal::{bail, error};
use nivis::{LeafModes, Nivis, Result};
use tokio::sync::Semaphore;
use tokio_util::sync::WaitForCancellationFutureOwned;

pub(crate) use self::access::{Need, Pass, Role, bearer};
use self::accounts::{Account, Records};
use self::activity::Use;
pub(crate) use self::caller::Caller;
pub(crate) use self::decoding::Reading;
use self::decoding::Turns;
pub(crate) use self::health::Health;
pub(crate) use self::keys::Counting;
use self::keys::Keys;
use self::latest::Latest;
pub(crate) use self::lending::{Lent, Receipt, Wish};
use self::lists::Lists;
pub(crate) use self::lists::Span;
pub(crate) use self::metrics::{Metrics, Protocol};
use self::probes::Probes;
pub(crate) use self::readiness::{NodeState, Readiness};
pub(crate) use self::refusal::{Class, Refusal};
pub(crate) use self::report::{CounterRow, GeneratorReport};
pub(crate) use self::search::{Found, Searched};
use self::shutdown::Shutdown;
use self::succession::Newest;
pub(crate) use self::usage::{Portion, Usage};
use crate::options::Options;

/// Requests that may be reading or changing the store's state at once, each on a thread.
const MAX_STORE_CALLS: usize = 8;

/// The server under one configuration.
pub(crate) struct Service {
    nivis: Nivis,
    options: Options,
    /// One for each client in the options.
    accounts: Vec<Account>,
    is_replaced: AtomicBool,
    shared: Arc<Shared>,
}

/// What a reload leaves as it is.
pub(crate) struct Shared {
    newest: Newest,
    records: Records,
    metrics: Arc<Metrics>,
    shutdown: Shutdown,
    /// The store's URL, without its password.
    store: String,
    probes: Probes,
    lists: Lists,
    activity: Latest<Vec<Use>>,
    store_calls: Arc<Semaphore>,
    decoding: Turns,
    connections: Usage,
    waiting: Usage,
    unsent_bytes: Usage,
    keys: Keys,
}

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Service {
    pub(crate) fn new(
        nivis: Nivis,
        options: Options,
        metrics: Arc<Metrics>,
        store: String,
    ) -> Self {
        let shared = Shared {
            newest: Newest::default(),
            records: Records::default(),
            metrics,
            shutdown: Shutdown::default(),
            store,
            probes: Probes::default(),
            lists: Lists::default(),
            activity: Latest::large(),
            store_calls: Arc::new(Semaphore::new(MAX_STORE_CALLS)),
            decoding: Turns::default(),
            connections: Usage::default(),
            waiting: Usage::default(),
            unsent_bytes: Usage::default(),
            keys: Keys::default(),
        };
        Self::on(Arc::new(shared), nivis, options)
    }

    /// For starting and reloading. A protocol asks a [`Caller`].
    pub(crate) fn nivis(&self) -> &Nivis {
        &self.nivis
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn shutdown(&self) -> &Shutdown {
        &self.shutdown
    }

    /// Which of Leaf's two modes the configuration leaves on.
    pub(crate) fn leaf_modes(&self) -> LeafModes {
        self.nivis.leaf_modes()
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.get()
    }

    /// The memory held by large replies that are being made or that their clients have not read.
    pub(crate) fn unsent_bytes(&self) -> &Usage {
        &self.unsent_bytes
    }

    /// Ends when the server is stopping and connections must finish their requests.
    pub(crate) fn draining(&self) -> WaitForCancellationFutureOwned {
        self.shutdown.draining.wait()
    }

    pub(crate) async fn readiness(&self) -> Readiness {
        if self.shutdown.unready.has_begun() {
            return Readiness::stopping();
        }
        // One that could not start would fail on every node, so it only degrades this one.
        let required = self.options.required(&self.nivis).filter_map(|it| self.nivis.started(it));
        let required: Vec<_> = required.collect();
        readiness::judge(self, &required).await
    }

    /// Counts a refusal in the metrics, and returns it.
    #[cold]
    fn refused(&self, protocol: Protocol, refusal: impl Into<Refusal>) -> Refusal {
        let refusal = refusal.into();
        self.metrics.count_refusal(protocol, &refusal);
        refusal
    }

    /// Takes one of the `max_connections` places, which is given back when it is dropped.
    pub(crate) fn admit_connection(&self, protocol: Protocol) -> Result<Portion, Refusal> {
        let limit = self.options.max_connections;
        self.connections.take_within(1, limit).ok_or_else(|| {
            let full = error!(
                Overloaded,
                "this node has its {limit} connections; close idle ones, or raise max_connections"
            );
            self.refused(protocol, full)
        })
    }

    /// Runs `work`. If it cannot finish at once, it takes one of the places for waiting callers.
    async fn queued<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if let Poll::Ready(outcome) = poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
            return outcome;
        }
        let limit = self.options.max_waiting;
        let Some(_place) = self.waiting.take_within(1, limit) else {
            bail!(Overloaded, "{limit} callers are waiting already; retry, or raise max_waiting");
        };
        work.await
    }

    /// Runs a call that may block on the store.
    async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Nivis) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(&self.store_calls, call).await
    }

    /// Runs a call on a thread, once it has one of `turns`.
    async fn in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        call: impl FnOnce(&Nivis) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queued(async {
            let turn = Arc::clone(turns).acquire_owned();
            let Ok(turn) = tokio::time::timeout(self.options.client_timeout, turn).await else {
                bail!(Timeout, "earlier requests are still waiting for the store; retry");
            };
            let nivis = self.nivis.clone();
            // The thread keeps the turn, because it runs on even if the client hangs up.
            on_thread(move || (call(&nivis), turn).0).await?
        })
        .await
    }
}

/// Runs a call that blocks, away from the threads that serve.
pub(crate) async fn on_thread<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(call).await;
    outcome.map_err(|cause| error!(Closed, "the call was cut short: {cause}"))
}
