//! The kinds of generator: a file each, and the table that names them.

mod form;
mod gene;
mod order;
mod random;
#[cfg_attr(not(feature = "scramble"), path = "no_scramble.rs")]
mod scramble;
pub(crate) mod segment;
pub(crate) mod serial;
pub(crate) mod snowflake;

use std::sync::Arc;

use nivis_core::Result;
use nivis_core::decode::Decoded;
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;

use crate::config::Section;
use crate::context::Context;
use crate::counter::{CounterKind, Plan, check_ordering};
use crate::definition::Definition;
use crate::generator::Source;
use crate::store::Store;

type Reader = fn(&mut Section<'_>) -> Result<Box<dyn Recipe>>;

/// Every kind, with the function that reads its settings. Each is also a built-in generator of the
/// same name, read from an empty table.
pub(crate) const KINDS: &[(&str, Reader)] = &[
    // One row a kind.
    ("snowflake", |section| form::wrap(snowflake::read(section)?, section)),
    ("gene", |section| form::wrap(gene::read(section)?, section)),
    ("order", order::read),
    ("serial", serial::read),
    ("segment", |section| form::wrap(segment::read(section)?, section)),
    ("objectid", random::objectid),
    ("uuid4", random::uuid4),
    ("uuid7", random::uuid7),
    ("ulid", random::ulid),
];

/// What a generator keeps in a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    Windows,
    Counters,
    /// A counter that means what it means to Leaf, and so works where no definition can be pinned.
    PlainCounter,
}

/// The counters behind a generator.
pub(crate) enum Counted<'a> {
    Segment(Plan),
    Serial(&'a serial::SerialRecipe),
}

impl Counted<'_> {
    /// Refuses an ordering that differs from the one pinned for the generator `name`.
    pub fn check_ordering(&self, store: &Store, name: &str) -> Result<()> {
        let (kind, plan) = match self {
            Self::Segment(plan) => (CounterKind::Segment, plan),
            Self::Serial(serial) => (CounterKind::Serial, &serial.plan),
        };
        check_ordering(store, kind, name, plan.rules.ordering)
    }
}

/// A generator's checked settings. Holding one costs nothing and claims nothing.
pub(crate) trait Recipe: Send + Sync {
    fn needs(&self) -> Needs;

    /// What is pinned, apart from the kind.
    fn definition(&self) -> Result<Definition>;

    /// Refuses what cannot work at this time, before anything is pinned.
    fn check(&self, _now: UnixMs) -> Result<()> {
        Ok(())
    }

    /// Starts issuing, once the definition is pinned. May block on the store.
    fn start(&self, name: &str, context: &Arc<Context>) -> Result<Arc<dyn Source>>;

    /// Explains an ID of this generator.
    fn decode(&self, text: &str) -> Result<Decoded>;

    /// Its counters, if it is configured to have any.
    fn counted(&self) -> Option<Counted<'_>> {
        None
    }

    /// The bit layout, if its IDs have one.
    fn layout(&self) -> Option<&Layout> {
        None
    }
}

/// A recipe and the name of its kind.
#[derive(Clone)]
pub(crate) struct Defined {
    pub kind: &'static str,
    pub recipe: Arc<dyn Recipe>,
}

impl Defined {
    /// Reads the table of the generator `name`. A built-in name implies its kind.
    pub fn read(name: &str, section: &mut Section<'_>) -> Result<Self> {
        let rows: Vec<_> = KINDS.iter().map(|row| (row.0, *row)).collect();
        let implied = KINDS.iter().find(|(kind, _)| *kind == name).copied();
        let Some((kind, reader)) = section.choice("kind", &rows)?.or(implied) else {
            let kinds: Vec<_> = KINDS.iter().map(|(kind, _)| *kind).collect();
            return Err(section.error("kind", format!("missing; use one of {}", kinds.join(", "))));
        };
        let recipe = reader(section)?;
        section.finish()?;
        Ok(Self { kind, recipe: recipe.into() })
    }

    pub fn definition(&self) -> Result<Definition> {
        Ok(self.recipe.definition()?.with("kind", self.kind))
    }

    /// The stores that keep its definition. Every kind that can uses the main one, so that a name
    /// cannot be one kind there and another in the window store.
    pub fn pinned_in(&self, context: &Context) -> Result<Vec<Store>> {
        let needs = self.recipe.needs();
        if needs == Needs::Nothing {
            return Ok(Vec::new());
        }
        let main = context.store()?;
        let elsewhere = needs == Needs::Windows && context.windows.is_some();
        let can_do_without = elsewhere || needs == Needs::PlainCounter;
        let main = (main.keeps_records() || !can_do_without).then_some(main);
        Ok(main.into_iter().chain(elsewhere.then(|| context.window_store()).transpose()?).collect())
    }

    /// Checks, pins and starts.
    pub fn start(&self, name: &str, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        self.recipe.check(context.clock.wall())?;
        if self.recipe.needs() == Needs::Windows {
            crate::window_home::pin(context)?;
        }
        for store in self.pinned_in(context)? {
            self.definition()?.pin(&store, name)?;
        }
        self.recipe.start(name, context)
    }
}
