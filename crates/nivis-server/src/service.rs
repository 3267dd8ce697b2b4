//! What every protocol shares: the generators, the access rules, the limits and the metrics.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use nivis::{Generator, Nivis};
use nivis_core::decode::{self, Decoded};
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};
use tokio::sync::Semaphore;
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::access::{Role, Token};
use crate::gauge::{Gauge, Share};
use crate::metrics::{Metrics, Protocol};
use crate::readiness::{self, Readiness, StoreProbe};
use crate::refusal::Refusal;
use crate::resp::Census;
use crate::run::on_thread;
use crate::settings::Options;
use crate::shutdown::Shutdown;

/// Requests that may be reading or changing the store's state at once, each on a thread.
const MAX_STORE_CALLS: usize = 8;

pub(crate) struct Service {
    nivis: Nivis,
    settings: Options,
    metrics: Arc<Metrics>,
    shutdown: Shutdown,
    /// The store's URL, without its password.
    store: String,
    /// The generators that started with the server.
    required: Vec<Generator>,
    probe: StoreProbe,
    store_calls: Arc<Semaphore>,
    connections: Gauge,
    waiting: Gauge,
    unsent_bytes: Gauge,
    census: Census,
}

impl Service {
    pub(crate) fn new(
        nivis: Nivis,
        settings: Options,
        metrics: Arc<Metrics>,
        store: String,
        required: Vec<Generator>,
    ) -> Self {
        Self {
            nivis,
            settings,
            metrics,
            shutdown: Shutdown::default(),
            store,
            required,
            probe: StoreProbe::default(),
            store_calls: Arc::new(Semaphore::new(MAX_STORE_CALLS)),
            connections: Gauge::default(),
            waiting: Gauge::default(),
            unsent_bytes: Gauge::default(),
            census: Census::default(),
        }
    }

    pub(crate) fn nivis(&self) -> &Nivis {
        &self.nivis
    }

    pub(crate) fn settings(&self) -> &Options {
        &self.settings
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(crate) fn shutdown(&self) -> &Shutdown {
        &self.shutdown
    }

    pub(crate) fn census(&self) -> &Census {
        &self.census
    }

    pub(crate) fn store_name(&self) -> &str {
        &self.store
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.get()
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.get()
    }

    /// The memory held by large replies that are being made or that their clients have not read.
    pub(crate) fn unsent_bytes(&self) -> &Gauge {
        &self.unsent_bytes
    }

    /// Ends when connections must finish.
    pub(crate) fn draining(&self) -> WaitForCancellationFutureOwned {
        self.shutdown.draining.wait()
    }

    pub(crate) async fn readiness(&self) -> Readiness {
        if self.shutdown.unready.has_begun() {
            return Readiness::stopping();
        }
        readiness::judge(&self.nivis, &self.required, &self.probe).await
    }

    /// Whether callers need a token at all.
    pub(crate) fn has_token(&self) -> bool {
        self.settings.token.is_some()
    }

    pub(crate) fn role(&self, offered: Option<&[u8]>) -> Role {
        let is = |token: &Option<Token>| {
            token.as_ref().zip(offered).is_some_and(|(token, offered)| token.matches(offered))
        };
        match (is(&self.settings.admin_token), is(&self.settings.token)) {
            (true, _) => Role::Admin,
            (false, user) if user || !self.has_token() => Role::User,
            _ => Role::Stranger,
        }
    }

    /// Refuses, and counts, a caller whose `role` is less than `needed`.
    pub(crate) fn require(
        &self,
        role: Role,
        needed: Role,
        protocol: Protocol,
    ) -> Result<(), Refusal> {
        let refusal = match role {
            _ if role >= needed => return Ok(()),
            Role::Stranger => Refusal::Unauthenticated,
            _ if self.settings.admin_token.is_some() => {
                Refusal::Forbidden("this needs the admin token")
            }
            _ => Refusal::Forbidden(
                "this is closed, since the server has no admin token; set NIVIS_ADMIN_TOKEN on \
                 it, or use the command line",
            ),
        };
        Err(self.refused(protocol, refusal))
    }

    /// Counts a refusal on its way out.
    #[cold]
    pub(crate) fn refused(&self, protocol: Protocol, refusal: impl Into<Refusal>) -> Refusal {
        let refusal = refusal.into();
        self.metrics.count_refusal(protocol, &refusal);
        refusal
    }

    pub(crate) fn admit_connection(&self, protocol: Protocol) -> Result<Share, Refusal> {
        let limit = self.settings.max_connections;
        self.connections.take_within(1, limit).ok_or_else(|| {
            let full = error!(
                Overloaded,
                "this node has its {limit} connections; close idle ones, or raise max_connections"
            );
            self.refused(protocol, full)
        })
    }

    /// Runs `work`. If it cannot finish at once, it takes one of the places for waiting callers.
    pub(crate) async fn queued<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if let Poll::Ready(outcome) = poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
            return outcome;
        }
        let limit = self.settings.max_waiting;
        let Some(_place) = self.waiting.take_within(1, limit) else {
            bail!(Overloaded, "{limit} callers are waiting already; retry, or raise max_waiting");
        };
        work.await
    }

    /// Runs a call that may block on the store.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Nivis) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queued(async {
            let turn = Arc::clone(&self.store_calls).acquire_owned();
            let Ok(turn) = tokio::time::timeout(self.settings.client_timeout, turn).await else {
                bail!(Timeout, "earlier requests are still waiting for the store; retry");
            };
            let nivis = self.nivis.clone();
            // The turn goes with the thread, which a client that hangs up does not stop.
            on_thread(move || (call(&nivis), turn).0).await?
        })
        .await
    }

    /// Explains an ID by a layout, by a generator or, with neither, by its shape.
    pub(crate) async fn decode(
        &self,
        protocol: Protocol,
        role: Role,
        id: &str,
        layout: Option<&str>,
        generator: Option<&str>,
    ) -> Result<Decoded, Refusal> {
        let now = UnixMs(jiff::Timestamp::now().as_millisecond());
        let decoded = match (layout, generator) {
            (Some(_), Some(_)) => {
                Err(error!(InvalidInput, "give a layout or a generator, not both"))
            }
            (None, Some(name)) => {
                if self.nivis.is_scrambled(name) {
                    self.require(role, Role::Admin, protocol)?;
                }
                let (name, id) = (name.to_owned(), id.to_owned());
                self.blocking(move |nivis| nivis.decode(&name, &id)).await
            }
            // A layout that cannot be read is this caller's fault, not the configuration's.
            (layout, None) => layout
                .map(|text| Layout::parse(text).map_err(|cause| error!(InvalidInput, "{cause}")))
                .transpose()
                .and_then(|layout| decode::decode(id, layout.as_ref(), now)),
        };
        decoded.map_err(|error| self.refused(protocol, error))
    }
}
