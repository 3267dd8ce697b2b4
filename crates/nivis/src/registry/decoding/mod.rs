//! Explains IDs for the command line and the server alike, in two steps.
//!
//! A [`Decoder`] finds the ways to read a text, and never touches the store. A [`Tracer`] then asks
//! the worker records which of those readings was granted, and to whom.

mod bounds;
mod explained;
mod scanning;
mod trace;

use std::sync::Arc;

use nivis_core::decode::{
    Decoded, clean, decode_in, doubt_time, is_scientific, parse_integer, ungroup,
};
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;
use nivis_core::zone::Zone;
use nivis_core::{Result, bail};

pub use self::bounds::Bounds;
pub use self::explained::{Explained, Readings, Rival};
pub use self::trace::{Trace, Tracer};
use crate::host::clock::SystemClock;
use crate::kinds::{Defined, Needs};
use crate::{Clock, Nivis};

/// A way to read IDs: by their shape, by one generator, or by whichever generator fits best.
pub struct Decoder {
    /// For integers that no generator reads.
    layout: Option<Layout>,
    /// For order numbers and serials that no generator reads.
    zone: Zone,
    mode: Mode,
    /// The generators that are tried without having been named, the preferred ones first.
    others: Vec<Arc<Candidate>>,
}

enum Mode {
    Shape,
    Named(Arc<Candidate>),
    Own,
}

/// A generator that may have made an ID.
struct Candidate {
    name: String,
    defined: Defined,
    is_configured: bool,
}

impl Candidate {
    fn new(nivis: &Nivis, name: &str) -> Result<Arc<Self>> {
        let is_configured = nivis.configured().iter().any(|known| known == name);
        let defined = nivis.registry.define(name)?;
        Ok(Arc::new(Self { name: name.to_owned(), defined, is_configured }))
    }

    /// The configured generators that `is_allowed`, then the built-in ones, `snowflake` first.
    fn all(nivis: &Nivis, is_allowed: impl Fn(&str) -> bool) -> Vec<Arc<Self>> {
        let allowed = nivis.defined().filter(|(name, _)| is_allowed(name));
        let mut all: Vec<_> = allowed.filter_map(|(name, _)| Self::new(nivis, name).ok()).collect();
        all.sort_by_key(|it| (!it.is_configured, it.defined.kind != "snowflake"));
        all
    }

    fn has_workers(&self) -> bool {
        self.defined.recipe.needs() == Needs::Windows
    }

    /// Whether its reading an ID says more than the ID's shape does. A plain counter reads any
    /// integer, and an ObjectId, a UUID, a ULID or a built-in serial is known by its shape.
    fn is_telling(&self) -> bool {
        self.has_workers() || self.is_configured && self.defined.recipe.needs() == Needs::Counters
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        let (recipe, cleaned) = (&self.defined.recipe, clean(text)?);
        let mut decoded = recipe.decode(&cleaned).or_else(|error| match ungroup(&cleaned) {
            Some(digits) if digits != cleaned => recipe.decode(&digits),
            None if is_scientific(&cleaned) => parse_integer(&cleaned).and(Err(error)),
            // What cleaning removes, such as full-width brackets, may be part of a prefix or pattern.
            _ if cleaned != text.trim() => recipe.decode(text.trim()).or(Err(error)),
            _ => Err(error),
        })?;
        if let Some(packed) = recipe.packed() {
            doubt_time(&mut decoded, &packed.layout, now());
        }
        Ok(decoded)
    }
}

fn now() -> UnixMs {
    SystemClock.wall()
}

impl Decoder {
    /// Reads IDs by their shape, and integers by `layout`.
    pub fn by_shape(layout: Option<Layout>, zone: Zone) -> Self {
        Self { layout, zone, mode: Mode::Shape, others: Vec::new() }
    }

    /// Reads IDs as those of the generator `name`, and notices if one that `is_allowed` could have
    /// made them too. For a tag it blocks on the store.
    pub fn named(nivis: &Nivis, name: &str, is_allowed: impl Fn(&str) -> bool) -> Result<Self> {
        let named = Candidate::new(nivis, name)?;
        let mut others = Candidate::all(nivis, is_allowed);
        others.retain(|other| {
            named.has_workers() && other.has_workers() && other.defined.space != named.defined.space
        });
        let layout = named.defined.recipe.layout().cloned();
        Ok(Self { layout, zone: Zone::UTC, mode: Mode::Named(named), others })
    }

    /// Tries each generator that `is_allowed`, and then the ID's shape.
    pub fn own(nivis: &Nivis, zone: Zone, is_allowed: impl Fn(&str) -> bool) -> Self {
        let mut others = Candidate::all(nivis, is_allowed);
        others.retain(|it| it.is_telling());
        Self { layout: None, zone, mode: Mode::Own, others }
    }

    /// The likeliest reading of `text` that can be found without the store.
    pub fn decode(&self, text: &str) -> Result<Decoded> {
        match &self.mode {
            Mode::Shape => self.shape(text),
            Mode::Named(named) => named.decode(text),
            Mode::Own => Ok(self.read(text)?.explain(&mut Tracer::without_store()).decoded),
        }
    }

    /// Every reading of `text`. It fails if there is none.
    pub fn read(&self, text: &str) -> Result<Readings> {
        let others = || -> Vec<_> {
            self.others.iter().filter_map(|it| Some((it.clone(), it.decode(text).ok()?))).collect()
        };
        Ok(match &self.mode {
            Mode::Shape => Readings::shape(self.shape(text)?),
            Mode::Named(named) => Readings::named((named.clone(), named.decode(text)?), others()),
            Mode::Own => match (self.shape(text), others()) {
                (Err(error), others) if others.is_empty() => return Err(error),
                (shape, others) => Readings::own(shape.ok(), others),
            },
        })
    }

    fn shape(&self, text: &str) -> Result<Decoded> {
        decode_in(text, self.layout.as_ref(), &self.zone, now())
    }

    /// The lowest and the highest ID from `from` to `to`, both included.
    pub fn bounds(&self, from: UnixMs, to: UnixMs) -> Result<Bounds> {
        match (&self.mode, &self.layout) {
            (_, Some(layout)) => Bounds::of_layout(layout, from, to),
            (Mode::Named(named), None) => {
                let (name, kind) = (&named.name, named.defined.kind);
                let Some(bounds) = Bounds::of_kind(kind, from, to) else {
                    bail!(
                        InvalidInput,
                        "the IDs of generator {name:?} (kind {kind}) are not integers, ObjectIds, \
                         UUIDs or ULIDs that begin with their time; filter on a time column instead"
                    );
                };
                Ok(bounds)
            }
            _ => Ok(Bounds { assumed: true, ..Bounds::of_layout(&Layout::default(), from, to)? }),
        }
    }
}
