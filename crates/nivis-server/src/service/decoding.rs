//! Explaining IDs, by the generators that a caller may know of.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use nivis::internal::{
    Bounds, Decoder, Explained, Trace, Tracer, Zone, bail, error, excerpt, when,
};
use nivis::{Decoded, ErrorKind, Layout, Nivis, Result, UnixMs};
use tokio::sync::Semaphore;

use super::caller::MAX_UNSENT_BYTES;
use super::{Caller, Need, Refusal};

/// The most IDs in one request.
const MAX_DECODED: usize = 1000;
/// How long a reply waits for the worker records before it says that the holders are unknown.
const STORE_PATIENCE: Duration = Duration::from_secs(3);

/// About what one ID takes up while it is explained.
const BYTES_PER_ID: usize = 2048;
/// Threads that may decode at once, and as many that may read the store for them.
const TURNS: usize = 2;

/// Decoding has turns of its own, so that it never holds up a grant.
pub(super) struct Turns {
    work: Arc<Semaphore>,
    store: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { work: Arc::new(Semaphore::new(TURNS)), store: Arc::new(Semaphore::new(TURNS)) }
    }
}

/// How a caller wants IDs read. With nothing set, they are read by their shape.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading<'a> {
    pub layout: Option<&'a str>,
    pub generator: Option<&'a str>,
    /// Whether to try the caller's generators first.
    pub own: bool,
    /// The zone of times that name none, unless a generator has its own.
    pub zone: Option<&'a str>,
}

/// What a request got wrong is the caller's fault, where a file's would be the configuration's.
fn asked<T>(parsed: Result<T>) -> Result<T> {
    parsed.map_err(|cause| error!(InvalidInput, "{cause}"))
}

impl Reading<'_> {
    fn zone(&self) -> Result<Zone> {
        asked(self.zone.map_or(Ok(Zone::UTC), Zone::parse))
    }
}

impl Caller {
    /// What an ID holds, without its holder.
    pub(crate) async fn decode(&self, id: &str, reading: Reading<'_>) -> Result<Decoded, Refusal> {
        self.decoder(reading).await?.decode(id).map_err(|error| self.refused(error))
    }

    /// Explains each ID, or says why it cannot. The worker records are read once for all of them.
    pub(crate) async fn explain(
        &self,
        ids: Vec<String>,
        reading: Reading<'_>,
    ) -> Result<Vec<Result<Explained>>, Refusal> {
        let decoder = self.decoder(reading).await?;
        let explained = async {
            if ids.len() > MAX_DECODED {
                let count = ids.len();
                bail!(
                    InvalidInput,
                    "{count} IDs are too many; send at most {MAX_DECODED} at a time"
                );
            }
            let (service, bytes) = (self.service(), ids.len() * BYTES_PER_ID);
            let limit = if ids.len() > 1 { MAX_UNSENT_BYTES } else { usize::MAX };
            let Some(_room) = service.unsent_bytes().take_within(bytes, limit) else {
                bail!(Overloaded, "unsent replies hold {} MiB; retry, or send one ID", limit >> 20);
            };
            // An ID may have a reading for each generator, so they are made twice and never kept.
            let find_spaces = move |_: &Nivis| {
                let mut spaces = BTreeSet::new();
                for readings in ids.iter().filter_map(|id| decoder.read(id).ok()) {
                    spaces.extend(readings.spaces().map(str::to_owned));
                }
                Ok((spaces, ids, decoder))
            };
            let (spaces, ids, decoder) =
                service.in_turn(&service.decoding.work, find_spaces).await?;
            let mut tracer = self.tracer(spaces).await;
            let explain = move |_: &Nivis| {
                let explain = |id: &String| decoder.read(id).map(|it| it.explain(&mut tracer));
                Ok(ids.iter().map(explain).collect::<Vec<_>>())
            };
            let mut all = service.in_turn(&service.decoding.work, explain).await?;
            if !self.may(Need::Status) {
                all.iter_mut().flatten().for_each(|it| self.hide_other_clients(it));
            }
            Ok(all)
        };
        explained.await.map_err(|error| self.refused(error))
    }

    /// Which other clients borrow is part of the server's status.
    fn hide_other_clients(&self, explained: &mut Explained) {
        let rivals = explained.rivals.iter_mut().map(|rival| &mut rival.holder);
        for holder in rivals.chain([&mut explained.holder]) {
            if let Some(Trace::Held { client, .. }) = holder {
                client.take_if(|client| client.as_str() != self.name());
            }
        }
    }

    /// The lowest and the highest ID between two times, as people write them.
    pub(crate) async fn bounds(
        &self,
        [from, to]: [&str; 2],
        reading: Reading<'_>,
    ) -> Result<Bounds, Refusal> {
        let decoder = self.decoder(reading).await?;
        let bounds = || {
            let (zone, now) = (reading.zone()?, UnixMs(jiff::Timestamp::now().as_millisecond()));
            let from = *when::parse(from, zone.tz(), now).map_err(|e| e.context("from"))?.start();
            let to = *when::parse(to, zone.tz(), now).map_err(|e| e.context("to"))?.end();
            if from > to {
                bail!(InvalidInput, "from, {from}, is after to, {to}; swap the two");
            }
            decoder.bounds(from, to)
        };
        asked(bounds()).map_err(|error| self.refused(error))
    }

    async fn decoder(&self, reading: Reading<'_>) -> Result<Decoder, Refusal> {
        self.require(Need::Decode(reading.generator))?;
        let nivis = &self.service().nivis;
        if reading.generator.is_some_and(|name| nivis.is_scrambled(name)) {
            self.require(Need::Admin)?;
        }
        let is_admin = self.may(Need::Admin);
        let is_allowed = |name: &str| self.sees(name) && (is_admin || !nivis.is_scrambled(name));
        let decoder = async {
            let zone = reading.zone()?;
            match (reading.layout, reading.generator, reading.own) {
                (layout, None, false) => {
                    Ok(Decoder::by_shape(asked(layout.map(Layout::parse).transpose())?, zone))
                }
                (None, None, true) => Ok(Decoder::own(nivis, zone, is_allowed)),
                (None, Some(name), false) if nivis.defined().any(|(known, _)| known == name) => {
                    Decoder::named(nivis, name, is_allowed)
                }
                (None, Some(tag), false) => self.tag_decoder(tag).await,
                (Some(_), Some(_), _) => {
                    bail!(InvalidInput, "give a layout or a generator, not both")
                }
                _ => {
                    bail!(InvalidInput, "`own` chooses the generator; give no layout or generator")
                }
            }
        };
        decoder.await.map_err(|error| self.refused(error))
    }

    /// Only the store knows whether a tag exists.
    async fn tag_decoder(&self, tag: &str) -> Result<Decoder> {
        let (service, name) = (self.service(), tag.to_owned());
        let find = move |nivis: &Nivis| Decoder::named(nivis, &name, |_| false);
        match service.in_turn(&service.decoding.store, find).await {
            // The library's message may suggest the name of somebody else's generator.
            Err(error) if error.kind() == ErrorKind::NotFound && !self.sees_all() => {
                bail!(NotFound, "there is no generator {}; check its name", excerpt(tag))
            }
            found => found,
        }
    }

    async fn tracer(&self, spaces: BTreeSet<String>) -> Tracer {
        if spaces.is_empty() {
            return Tracer::without_store();
        }
        let service = self.service();
        let read =
            service.in_turn(&service.decoding.store, move |nivis| Ok(Tracer::once(nivis, spaces)));
        let read = tokio::time::timeout(STORE_PATIENCE, read).await.unwrap_or_else(|_| {
            bail!(Timeout, "the store did not answer in {STORE_PATIENCE:?}; ask again later")
        });
        read.unwrap_or_else(Tracer::failed)
    }
}
