//! How the user wants IDs read: by shape, by a layout or by a generator.

use std::time::SystemTime;

use nivis::Name;
use nivis::internal::{
    Decoder, Found, Zone, bail, clean, error, nearest, parse_duration, parse_epoch,
};
use nivis::{Decoded, Error, Layout, Nivis, Result, UnixMs};

use crate::global::Global;

/// Changes to a layout's clock.
#[derive(clap::Args)]
pub struct Timing {
    /// The layout's epoch: Unix milliseconds, or RFC 3339 with an offset
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    epoch: Option<String>,
    /// The unit of the layout's time field, like 10ms or 1s
    #[arg(long, value_name = "DURATION")]
    tick: Option<String>,
}

impl Timing {
    /// The layout that the options describe, if they describe one.
    pub fn layout(&self, name: Option<&str>) -> Result<Option<Layout>> {
        let mut layout = name.map(Layout::parse).transpose()?;
        if let Some(epoch) = &self.epoch {
            layout = Some(layout.unwrap_or_default().with_epoch(parse_epoch(epoch)?)?);
        }
        if let Some(tick) = &self.tick {
            layout = Some(layout.unwrap_or_default().with_tick(parse_duration(tick)?)?);
        }
        Ok(layout)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A preset (see `nivis layouts`), or fields like time:41,worker:10,sequence:12
    #[arg(long, short)]
    layout: Option<String>,
    /// The generator that made the IDs, by its name in the configuration
    #[arg(long, short, value_name = "NAME", conflicts_with_all = ["layout", "epoch", "tick"])]
    generator: Option<String>,
    #[command(flatten)]
    timing: Timing,
    /// The zone of local times, like Asia/Shanghai or +08:00
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,
}

pub struct Reading {
    pub generator: Option<(Nivis, String)>,
    pub zone: Option<Zone>,
    pub decoder: Decoder,
}

pub fn now() -> UnixMs {
    UnixMs(jiff::Timestamp::try_from(SystemTime::now()).map_or(0, |now| now.as_millisecond()))
}

impl Reading {
    /// Only `--generator` reads the configuration, so a broken file does not stop other uses.
    pub fn new(options: &Options, global: &Global) -> Result<Self> {
        let zone = options.tz.as_deref().map(Zone::parse).transpose()?;
        let Some(name) = &options.generator else {
            let layout = options.timing.layout(options.layout.as_deref())?;
            let decoder = Decoder::by_shape(layout, zone.clone().unwrap_or(Zone::UTC));
            return Ok(Self { generator: None, zone, decoder });
        };
        let nivis = global.nivis()?;
        let known = || nivis.defined().map(|(name, _)| name);
        // The library takes an unknown name for a tag, so a typo would decode as "holds no time".
        if matches!(Name::parse(name), Name::Bare(_)) && !known().any(|known| known == name) {
            let hint = nearest(name, known()).map(|near| format!(" (did you mean {near:?}?)"));
            bail!(
                Config,
                "no generator is named {name:?}{}; name its file with --config, or write \
                 {:?} for a segment tag",
                hint.unwrap_or_default(),
                Name::Tag(name).to_string()
            );
        }
        let decoder = Decoder::named(&nivis, name, |_| true)?;
        Ok(Self { generator: Some((nivis, name.clone())), zone, decoder })
    }

    /// The same, but trying the generators of `nivis` before the ID's shape.
    pub fn own(self, nivis: &Nivis) -> Self {
        Self { decoder: Decoder::own(nivis, self.zone().clone(), |_| true), ..self }
    }

    /// The zone for a typed time that has no offset. It is UTC unless named, so that hosts agree.
    pub fn zone(&self) -> &Zone {
        static UTC: Zone = Zone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }

    pub fn has_generator(&self) -> bool {
        self.generator.is_some()
    }

    pub fn decode(&self, text: &str) -> Result<Decoded> {
        self.decoder.decode(text)
    }

    /// A function that finds the IDs in a line of text.
    pub fn finder(&self) -> impl Fn(&str) -> Vec<Found> {
        let scanner = self.decoder.scanner();
        move |line| scanner.find(line, now())
    }

    /// Whether one of `texts` holds an ID among other things.
    pub fn has_id_inside<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        let find = self.finder();
        texts.into_iter().any(|text| {
            let whole = clean(text).unwrap_or_default();
            find(text).iter().any(|found| found.text != whole)
        })
    }

    /// The reason why `text`, in a row of `cells`, is no ID. It names `--scan` if that finds one.
    #[cold]
    pub fn advise(&self, error: Error, text: Option<&str>, cells: &[String]) -> Error {
        if !self.has_id_inside(cells.iter().map(String::as_str).chain(text)) {
            return error;
        }
        error!(InvalidInput, "{error}; to find the IDs inside text, add --scan")
    }

    /// Whether a text that is not a plain number is an ID. A word, which may be a header, is not.
    pub fn knows(&self, text: &str) -> bool {
        text.contains(|c: char| c.is_ascii_digit())
            && self.decode(text).is_ok_and(|decoded| !decoded.implausible)
    }
}
