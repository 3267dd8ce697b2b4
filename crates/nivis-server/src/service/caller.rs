//! One client of the service: its role, and the IDs that it takes.
//!
//! A caller that lasts as long as its connection remembers the generators that it has used, so a
//! request for one of them takes no lock.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use futures_util::TryFutureExt;
use nivis::internal::{bail, error};
use nivis::lending::Borrower;
use nivis::{Details, Generator, Ids, Nivis, Result};

use super::metrics::Tally;
use super::{Need, Portion, Protocol, Refusal, Role, Service, ledgers};

/// The longest generator name: 128 characters of UTF-8, and a prefix.
const MAX_NAME_BYTES: usize = 520;
const MAX_KEY_BYTES: usize = 256;
/// More than one, because a proxy's connection carries requests for many generators.
const MAX_REMEMBERED: usize = 8;
/// A batch above this size counts towards the memory of unsent replies.
const SMALL_BATCH: usize = 1000;
/// The largest batch whose buffer is kept for the next request.
const KEPT_BATCH: usize = 128;
/// About what one ID takes up in a reply.
const BYTES_PER_ID: usize = 32;
/// While unsent replies hold this much, only small batches are served.
pub(super) const MAX_UNSENT_BYTES: usize = 64 << 20;

pub(crate) struct Caller {
    service: Arc<Service>,
    protocol: Protocol,
    role: Role,
    peer: Option<IpAddr>,
    /// The token that gave it its role, where that lasts for more than a request.
    token: Option<Box<[u8]>>,
    remembered: Vec<Remembered>,
    ids: Ids,
    ids_are_large: bool,
}

struct Remembered {
    name: Box<str>,
    generator: Generator,
    tally: Arc<Tally>,
}

impl Caller {
    pub(crate) fn new(service: &Arc<Service>, protocol: Protocol, role: Role) -> Self {
        let (service, ids) = (Arc::clone(service), Ids::new());
        Self {
            service,
            protocol,
            role,
            peer: None,
            token: None,
            remembered: Vec::new(),
            ids,
            ids_are_large: false,
        }
    }

    /// Notes the address that it has connected from.
    pub(crate) fn at(self, peer: Option<IpAddr>) -> Self {
        Self { peer, ..self }
    }

    pub(crate) fn peer(&self) -> Option<IpAddr> {
        self.peer
    }

    pub(crate) fn service(&self) -> &Arc<Service> {
        &self.service
    }

    pub(super) fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    /// The client that it is, to the store.
    pub(super) fn borrower(&self) -> &Borrower {
        self.service.borrower(self.role)
    }

    /// Takes on the role of `token`, for a protocol in which each request carries its own.
    pub(crate) fn present(&mut self, token: Option<&[u8]>) {
        self.follow();
        self.role = self.service.role(token);
    }

    /// Keeps the token that gave it its role, to be judged again after a reload.
    pub(crate) fn keep(&mut self, token: Option<&[u8]>) {
        self.token = token.map(Into::into);
    }

    /// Goes over to the latest service. A caller that outlasts a request calls it before each.
    #[inline]
    pub(crate) fn follow(&mut self) {
        if self.service.is_replaced() {
            self.catch_up();
        }
    }

    #[cold]
    fn catch_up(&mut self) {
        self.service = self.service.latest();
        self.role = self.service.role(self.token.as_deref());
        self.remembered.clear();
    }

    /// The most IDs that one of its requests can ever get.
    pub(crate) fn max_count(&self) -> usize {
        let rate = self.service.allowance(self.role).map(|it| it.rate.count as usize);
        self.service.options().max_count.min(rate.unwrap_or(usize::MAX))
    }

    /// Takes on the role of `token`. A wrong token is refused, and the role stays as it was.
    pub(crate) fn log_in(&mut self, token: &[u8]) -> Result<(), Refusal> {
        let role = self.service.role(Some(token));
        self.service.permit(role, Need::Token).map_err(|refusal| self.refused(refusal))?;
        self.role = role;
        self.keep(Some(token));
        Ok(())
    }

    /// Refuses a caller that is not allowed `needed`. Each operation checks this for itself; a
    /// protocol calls it too in order to refuse before it reads the rest of a request.
    pub(crate) fn require(&self, needed: Need<'_>) -> Result<(), Refusal> {
        self.service.permit(self.role, needed).map_err(|refusal| self.refused(refusal))
    }

    /// Counts a refusal and returns it. One that a method of `Caller` returns is counted already.
    pub(crate) fn refused(&self, reason: impl Into<Refusal>) -> Refusal {
        let refusal = match reason.into() {
            Refusal::Failed(error) => self.discreet(error).into(),
            refusal => refusal,
        };
        self.service.account(self.role).inspect(|it| it.record.count_refusal(&refusal));
        self.service.refused(self.protocol, refusal)
    }

    /// Makes a call that may block on the store, if the caller is allowed `needed`.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        needed: Need<'_>,
        call: impl FnOnce(&Nivis) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.require(needed)?;
        self.service.blocking(call).await.map_err(|error| self.refused(error))
    }

    /// The generator `name`, started if need be. A failure is not counted.
    pub(super) async fn generator(&mut self, name: &str) -> Result<&Generator> {
        let at = self.find(name).await?;
        Ok(&self.remembered[at].generator)
    }

    /// `count` new IDs.
    pub(crate) async fn issue(
        &mut self,
        name: &str,
        count: usize,
        details: Details<'_>,
    ) -> Result<&Ids, Refusal> {
        self.issue_unless(name, count, details, std::future::pending).await
    }

    /// Like [`issue`](Self::issue). A call to a ledger ends once its client `has_gone`, so that the
    /// ledger learns that nobody has the number.
    pub(crate) async fn issue_unless<F: Future<Output = ()>>(
        &mut self,
        name: &str,
        count: usize,
        details: Details<'_>,
        has_gone: impl FnOnce() -> F,
    ) -> Result<&Ids, Refusal> {
        self.require(Need::Issue(name))?;
        let started = Instant::now();
        let issued = async {
            self.check(count, details.key)?;
            self.check_series(name, details)?;
            let at = self.find(name).await?;
            let _room = self.make_room(count)?;
            let spent = self.service.spend(self.role, count, started)?;
            let (generator, caller) =
                (&self.remembered[at].generator, self.service.name_of(self.role));
            let issue = generator.issue_for_async(count, details.caller(caller), &mut self.ids);
            let issue = self.service.queued(issue).inspect_err(|_| spent.refund());
            match generator.has_ledger() {
                true => Box::pin(ledgers::unless(has_gone(), issue)).await?,
                false => issue.await?,
            }
            Ok((at, ()))
        };
        let issued = issued.await;
        self.record(started, count, issued).map(|()| &self.ids)
    }

    /// Refuses what can be seen to be wrong with a request for IDs, and issues none.
    pub(crate) async fn rehearse(&mut self, name: &str, count: usize) -> Result<(), Refusal> {
        self.require(Need::Issue(name))?;
        self.check(count, None).map_err(|error| self.refused(error))?;
        self.find(name).await.map(drop).map_err(|error| self.refused(error))
    }

    /// The last of `count` consecutive values of a counter.
    pub(crate) async fn issue_block(&mut self, name: &str, count: usize) -> Result<u64, Refusal> {
        self.require(Need::Issue(name))?;
        let started = Instant::now();
        let issued = async {
            self.check(count, None)?;
            let at = self.find(name).await?;
            let Ok(counter) = self.remembered[at].generator.segment() else {
                return Err(Refusal::Failed(error!(
                    InvalidInput,
                    "{name:?} is not a counter; take several IDs with NEXT and COUNT"
                )));
            };
            let spent = self.service.spend(self.role, count, started)?;
            let block = self.service.queued(counter.block_async(count as u64)).await;
            Ok((at, block.inspect_err(|_| spent.refund())?.end - 1))
        };
        let issued = issued.await;
        self.record(started, count, issued)
    }

    /// Frees the buffer of a large batch. Call it once that has been copied out.
    pub(crate) fn rest(&mut self) {
        if std::mem::take(&mut self.ids_are_large) {
            self.ids = Ids::new();
        }
    }

    /// Hands over the latest batch, buffer and all.
    pub(crate) fn take_ids(&mut self) -> Ids {
        std::mem::take(&mut self.ids)
    }

    pub(super) fn check(&self, count: usize, key: Option<&str>) -> Result<()> {
        let limit = self.service.options().max_count;
        if !(1..=limit).contains(&count) {
            bail!(InvalidInput, "count {count} does not fit; ask for 1 to {limit} IDs at a time");
        }
        match key.map_or(0, str::len) {
            ..=MAX_KEY_BYTES => Ok(()),
            length => {
                bail!(InvalidInput, "a key of {length} bytes is over {MAX_KEY_BYTES}; shorten it")
            }
        }
    }

    fn make_room(&mut self, count: usize) -> Result<Option<Portion>> {
        self.rest();
        self.ids_are_large = count > KEPT_BATCH;
        if count <= SMALL_BATCH {
            return Ok(None);
        }
        let unsent = self.service.unsent_bytes();
        if unsent.get() >= MAX_UNSENT_BYTES {
            bail!(
                Overloaded,
                "unsent replies hold {} MiB; retry, or ask for at most {SMALL_BATCH} IDs",
                MAX_UNSENT_BYTES >> 20
            );
        }
        Ok(Some(unsent.take(count * BYTES_PER_ID)))
    }

    pub(super) async fn find(&mut self, name: &str) -> Result<usize> {
        if let Some(at) = self.remembered.iter().position(|known| *known.name == *name) {
            return Ok(at);
        }
        if name.len() > MAX_NAME_BYTES {
            bail!(
                InvalidInput,
                "a name of {} bytes is too long; use 1 to 128 characters",
                name.len()
            );
        }
        let start = Box::pin(self.service.nivis.generator_async(name));
        let generator = self.service.queued(start).await?;
        let tally = self.service.metrics.tally(generator.name());
        if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.remove(0);
        }
        self.remembered.push(Remembered { name: name.into(), generator, tally });
        Ok(self.remembered.len() - 1)
    }

    pub(super) fn record<T>(
        &self,
        started: Instant,
        count: usize,
        issued: Result<(usize, T), Refusal>,
    ) -> Result<T, Refusal> {
        self.service.metrics.count_request(self.protocol, started.elapsed());
        let (at, value) = issued.map_err(|error| self.refused(error))?;
        self.remembered[at].tally.add(count);
        self.service.count_issued(self.role, count);
        Ok(value)
    }
}
