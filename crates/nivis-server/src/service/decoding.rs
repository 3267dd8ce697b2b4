//! Explaining IDs, by the generators that a caller may know of.

use std::collections::BTreeSet;
use std::time::Duration;

use nivis::internal::{Bounds, Decoder, Explained, Tracer, Zone, bail, error, excerpt, when};
use nivis::{Decoded, ErrorKind, Layout, Result, UnixMs};

use super::{Caller, Need, Refusal, on_thread};

/// The most IDs in one request.
const MAX_DECODED: usize = 1000;
/// How long a reply waits for the worker records before it says that the holders are unknown.
const STORE_PATIENCE: Duration = Duration::from_secs(3);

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
            let read = move || ids.iter().map(|id| decoder.read(id)).collect::<Vec<_>>();
            let readings = on_thread(read).await?;
            let spaces = readings.iter().flatten().flat_map(|readings| readings.spaces());
            let spaces: BTreeSet<_> = spaces.map(str::to_owned).collect();
            let mut tracer = self.tracer(spaces).await;
            let explain = readings.into_iter().map(move |it| it.map(|it| it.explain(&mut tracer)));
            on_thread(|| explain.collect()).await
        };
        explained.await.map_err(|error| self.refused(error))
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
        match service.blocking(move |nivis| Decoder::named(nivis, &name, |_| false)).await {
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
        let read = self.service().blocking(|nivis| Ok(Tracer::once(nivis, spaces)));
        let read = tokio::time::timeout(STORE_PATIENCE, read).await.unwrap_or_else(|_| {
            bail!(Timeout, "the store did not answer in {STORE_PATIENCE:?}; ask again later")
        });
        read.unwrap_or_else(Tracer::failed)
    }
}
