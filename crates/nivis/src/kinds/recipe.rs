//! What every kind provides.

use std::sync::Arc;

use nivis_core::Result;
use nivis_core::decode::Decoded;
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;

use super::snowflake::Packed;
use super::{Space, serial};
use crate::generator::Source;
use crate::grant::range::{CounterKind, Plan, Wish};
use crate::grant::window::WindowConfig;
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
    pub fn plan(&self) -> (CounterKind, Plan) {
        match self {
            Self::Segment(plan) => (CounterKind::Segment, *plan),
            Self::Serial(serial) => (CounterKind::Serial, serial.plan),
        }
    }

    /// Refuses an ordering or a stride that differs from the one recorded for `space`.
    pub fn check_ordering(&self, store: &Store, space: &str) -> Result<()> {
        let (kind, plan) = self.plan();
        Wish::from(plan).check(store, kind, space).map(drop)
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
    fn start(&self, name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>>;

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

    /// The settings of the numbers behind its IDs, if those have a bit layout.
    fn packed(&self) -> Option<&Packed> {
        None
    }

    /// How it holds worker ids, if it does.
    fn window(&self) -> Option<&WindowConfig> {
        self.packed().map(|packed| &packed.window)
    }

    /// Whether decoding one of its IDs reverses a scramble.
    fn is_scrambled(&self) -> bool {
        false
    }
}
