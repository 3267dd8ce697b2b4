//! What every kind provides, and the steps from its settings to a running generator.

use std::sync::Arc;

use nivis_core::Result;
use nivis_core::decode::Decoded;
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;

use super::serial;
use crate::generator::Source;
use crate::grant::range::{CounterKind, Plan, check_ordering};
use crate::kinds::Context;
use crate::kinds::definition::Definition;
use crate::store::Store;

/// What a generator keeps in a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    Windows,
    Counters,
    /// A counter that means what it means to Leaf, and so works where no definition can be recorded.
    PlainCounter,
}

/// The counters behind a generator.
pub(crate) enum Counted<'a> {
    Segment(Plan),
    Serial(&'a serial::SerialRecipe),
}

impl Counted<'_> {
    /// Refuses an ordering that differs from the one recorded for the generator `name`.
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

    /// What is recorded, apart from the kind.
    fn definition(&self) -> Result<Definition>;

    /// Refuses what cannot work at this time, before anything is recorded.
    fn check(&self, _now: UnixMs) -> Result<()> {
        Ok(())
    }

    /// Starts issuing, once the definition is recorded. May block on the store.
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

    /// Whether decoding one of its IDs reverses a scramble.
    fn is_scrambled(&self) -> bool {
        false
    }
}

/// A recipe and the name of its kind.
#[derive(Clone)]
pub(crate) struct Defined {
    pub kind: &'static str,
    pub recipe: Arc<dyn Recipe>,
}

impl Defined {
    fn definition(&self) -> Result<Definition> {
        Ok(self.recipe.definition()?.with("kind", self.kind))
    }

    /// The stores that keep its definition. Every kind that can uses the main one, so that a name
    /// cannot be one kind there and another in the window store.
    fn recorded_in(&self, context: &Context) -> Result<Vec<Store>> {
        let needs = self.recipe.needs();
        if needs == Needs::Nothing {
            return Ok(Vec::new());
        }
        let main = context.stores.main()?;
        let elsewhere = needs == Needs::Windows && context.stores.has_window_store();
        let can_do_without = elsewhere || needs == Needs::PlainCounter;
        let main = (main.keeps_records() || !can_do_without).then_some(main);
        Ok(main
            .into_iter()
            .chain(elsewhere.then(|| context.stores.windows()).transpose()?)
            .collect())
    }

    /// Refuses what [`start`](Self::start) would, without writing anything.
    pub fn check(&self, name: &str, context: &Context) -> Result<()> {
        self.recipe.check(context.host.clock.wall())?;
        for store in self.recorded_in(context)? {
            if let Some(counted) = self.recipe.counted() {
                counted.check_ordering(&store, name)?;
            }
            if let Some(recorded) = Definition::read(&store, name)? {
                self.definition()?.agree_with(&recorded)?;
            }
        }
        Ok(())
    }

    /// Checks the settings, records the definition, and starts issuing.
    pub fn start(&self, name: &str, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        self.recipe.check(context.host.clock.wall())?;
        if self.recipe.needs() == Needs::Windows {
            crate::grant::window::home::record(&context.stores)?;
        }
        for store in self.recorded_in(context)? {
            self.definition()?.record(&store, name)?;
        }
        self.recipe.start(name, context)
    }
}
