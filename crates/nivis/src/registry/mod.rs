//! The way in. [`Builder`] reads the configuration, and [`Nivis`] is what programs hold. Behind it,
//! the registry finds a generator by name, and starts each once however many callers ask together.

mod builder;
mod changes;
mod counters;
pub mod decoding;
mod doctor;
mod expiring;
mod generators;
mod handles;
mod info;
mod ledger;
mod moving;
mod name;
mod nivis;
mod probing;
mod pruning;
mod reconfiguring;
mod recovery;
mod running;
mod sharing;
mod syncing;

use std::collections::BTreeMap;
use std::sync::Arc;

use nivis_core::error::nearest;
use nivis_core::{Error, Result, bail, error};

pub use self::builder::Builder;
pub use self::changes::{Actor, Change, ChangeOutcome, ChangePage, ChangeQuery};
pub use self::counters::{Counter, NewCounter};
pub use self::doctor::{Check, Report, Verdict};
pub use self::info::{StoreInfo, WitnessInfo};
pub use self::ledger::{Ledger, LedgerEntry, LedgerPage, LedgerQuery, NumberState};
pub use self::moving::{Move, Moved, Stage};
pub use self::name::Name;
pub use self::nivis::Nivis;
pub use self::probing::{Part, Probe};
pub use self::pruning::{Pruned, Pruning};
use self::reconfiguring::Written;
pub use self::reconfiguring::needs_restart;
pub use self::recovery::Margins;
use self::running::Live;
pub use self::syncing::Syncing;
use crate::grant::range::{MAKE_TAG, Plan};
use crate::kinds::Context;
use crate::kinds::{Counted, Defined, KINDS};

struct Registry {
    pub context: Arc<Context>,
    /// Configured and built-in generators.
    pub defined: BTreeMap<String, Defined>,
    written: Written,
    live: Arc<Live>,
}

impl Registry {
    /// The settings behind a name: a generator's, else a tag's. May block on the store.
    pub fn define(&self, name: &str) -> Result<Defined> {
        if let Some(defined) = self.defined.get(name) {
            return Ok(defined.clone());
        }
        let ((tag, plan), context) = (self.checked_tag(name)?, &self.context);
        if plan.is_none() && !context.ranges.exists(&context.stores.main()?, tag)? {
            return Err(self.unknown(name));
        }
        Ok(Defined::tag(tag, matches!(Name::parse(name), Name::Tag(_)), plan))
    }

    /// The counters of the configured or built-in generator `name`.
    pub fn counted(&self, name: &str) -> Option<Counted<'_>> {
        self.defined.get(name)?.recipe.counted()
    }

    /// The tag that `name` means, with its plan if a segment generator counts on it. The name of
    /// such a generator means the tag of its space.
    fn tag<'a>(&'a self, name: &'a str) -> Result<(&'a str, Option<Plan>)> {
        if self.written.removed.contains_key(name) {
            bail!(
                NotFound,
                "generator {name:?} was removed from the configuration; put it back and reload, or \
                 use another"
            );
        }
        let name = Name::parse(name).checked_tag()?;
        let own = self.defined.get(name).into_iter();
        let mut generators = own.chain(self.members(name).map(|(_, defined)| defined));
        let planned = generators.find_map(|defined| match defined.recipe.counted()? {
            Counted::Segment(plan) => Some((defined.space.as_str(), Some(plan))),
            Counted::Serial(_) => None,
        });
        Ok(planned.unwrap_or((name, None)))
    }

    /// Like [`tag`](Self::tag), but refuses one that is reached only through a `space` that the store
    /// would refuse. A mistyped space thus makes no counter, by whatever name it is asked for.
    pub fn checked_tag<'a>(&'a self, name: &'a str) -> Result<(&'a str, Option<Plan>)> {
        let ((tag, plan), context) = (self.tag(name)?, &self.context);
        let asked = Name::parse(name).tag();
        if asked != tag {
            self.defined[asked].check_definition(asked, context)?;
        } else if let Some((joiner, defined)) = self.members(tag).find(|(_, d)| d.kind == "segment")
            && !self.defined.contains_key(tag)
            && !context.ranges.exists(&context.stores.main()?, tag)?
        {
            defined.check_definition(joiner, context)?;
        }
        Ok((tag, plan))
    }

    /// The configured and built-in generators of a space, by name.
    pub fn members<'a>(
        &'a self,
        space: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Defined)> {
        self.defined.iter().filter(move |(_, defined)| defined.space == space)
    }

    /// Refuses a bad name, and one that is known to mean nothing, before it costs a thread.
    fn screen(&self, name: &str) -> Result<()> {
        let (tag, plan) = self.tag(name)?;
        let defined = self.defined.contains_key(name) || plan.is_some();
        if !defined && self.context.ranges.is_unknown(tag) {
            return Err(self.unknown(name));
        }
        Ok(())
    }

    fn unknown(&self, name: &str) -> Error {
        if let Name::Tag(tag) = Name::parse(name) {
            return error!(NotFound, "there is no tag {tag:?}; {MAKE_TAG}");
        }
        let advice = match nearest(name, self.defined.keys().map(String::as_str)) {
            _ if KINDS.iter().any(|(kind, _)| *kind == name) => {
                format!("`builtins` is false, so name another, or add [generators.{name}]")
            }
            Some(near) => format!("did you mean {near:?}?"),
            None => format!("define it in the config, or {MAKE_TAG}"),
        };
        error!(NotFound, "there is no generator {name:?}; {advice}")
    }
}
