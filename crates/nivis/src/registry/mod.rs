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
mod recovery;
mod syncing;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use event_listener::Event;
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
pub use self::recovery::Margins;
pub use self::syncing::Syncing;
use crate::Generator;
use crate::grant::closed;
use crate::grant::range::{MAKE_TAG, Plan};
use crate::host::wait::{Wait, lock};
use crate::host::{self, contain};
use crate::kinds::Context;
use crate::kinds::{Counted, Defined, KINDS};

/// Each start has a thread, which bounds how many different names may start together.
const MAX_STARTING: usize = 1024;

struct Registry {
    pub context: Arc<Context>,
    /// Configured and built-in generators.
    pub defined: BTreeMap<String, Defined>,
    running: RwLock<HashMap<String, Generator>>,
    /// `None` once closed.
    starting: Mutex<Option<HashMap<String, Arc<Start>>>>,
}

#[derive(Default)]
struct Start {
    outcome: OnceLock<Result<()>>,
    finished: Event,
}

impl Registry {
    pub fn new(context: Context, defined: BTreeMap<String, Defined>) -> Self {
        let starting = Mutex::new(Some(HashMap::new()));
        Self { context: Arc::new(context), defined, running: RwLock::default(), starting }
    }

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

    fn find(&self, name: &str) -> Option<Generator> {
        self.running.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub fn running(&self) -> Vec<Generator> {
        if !self.context.host.process.is_current() {
            return Vec::new();
        }
        self.running.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// The running generator `name`, started first if need be. A start outlives the wait for it.
    pub async fn generator(self: &Arc<Self>, name: &str, mut wait: Wait) -> Result<Generator> {
        self.context.host.process.check()?;
        if let Some(generator) = self.find(name) {
            return Ok(generator);
        }
        self.screen(name)?;
        let start = self.join_start(name)?;
        if host::is_background_thread() {
            bail!(
                Unavailable,
                "generator {name:?} is still starting, and a log subscriber or a `Clock` cannot \
                 wait for that; try again"
            );
        }
        loop {
            let finished = start.finished.listen();
            if let Some(outcome) = start.outcome.get() {
                return outcome.clone().and_then(|()| self.find(name).ok_or_else(closed));
            }
            if !wait.until(finished, None).await {
                return Err(wait.timed_out(format_args!("generator {name:?} to start")));
            }
        }
    }

    fn join_start(self: &Arc<Self>, name: &str) -> Result<Arc<Start>> {
        let mut starting = lock(&self.starting);
        let Some(starting) = starting.as_mut() else { return Err(closed()) };
        if let Some(start) = starting.get(name) {
            return Ok(start.clone());
        }
        if starting.len() >= MAX_STARTING {
            bail!(Overloaded, "{MAX_STARTING} generators are starting at once; try again");
        }
        let start = Arc::new(Start::default());
        let (registry, shared, owned_name) = (self.clone(), start.clone(), name.to_owned());
        host::spawn("nivis-start", move || {
            let outcome = registry.start(&owned_name);
            // The caller's drop must be the last one, so that it releases before the process ends.
            drop(registry);
            shared.outcome.get_or_init(|| outcome);
            shared.finished.notify(usize::MAX);
        })?;
        starting.insert(name.to_owned(), start.clone());
        Ok(start)
    }

    fn start(&self, name: &str) -> Result<()> {
        let started = self.find(name).map_or_else(|| contain(|| self.make(name))?, Ok);
        let mut starting = lock(&self.starting);
        let Some(names) = starting.as_mut() else {
            drop(starting);
            started?.close();
            return Err(closed());
        };
        names.remove(name);
        let generator = started?;
        let mut running = self.running.write().unwrap_or_else(PoisonError::into_inner);
        running.insert(name.to_owned(), generator);
        Ok(())
    }

    fn make(&self, name: &str) -> Result<Generator> {
        let defined = self.define(name)?;
        if defined.kind == "segment" {
            self.check_no_key_under(name)?;
        }
        let source = defined
            .start(name, &self.context)
            .map_err(|cause| cause.context(format_args!("generator {name:?}")))?;
        let Context { host, stores, .. } = &*self.context;
        Ok(Generator::new(name, defined.kind, source, host.timeout, stores.settling()))
    }

    pub fn close(&self) {
        if self.context.host.process.is_current() {
            lock(&self.starting).take();
            self.running().iter().for_each(Generator::close);
            drop(self.context.stores.settling());
        }
    }
}
