//! Finds a generator by name, and starts each one once however many callers ask together.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use event_listener::Event;
use nivis_core::error::nearest;
use nivis_core::{Error, Result, bail, error};

use crate::Generator;
use crate::context::Context;
use crate::counter::{Plan, TAG_PREFIX};
use crate::kinds::{Counted, Defined};
use crate::wait::{Wait, lock};

/// Each start has a thread, which bounds how many different names may start together.
const MAX_STARTING: usize = 1024;

/// The width of Leaf's `biz_tag`.
const MAX_NAME_CHARS: usize = 128;

pub(crate) struct Registry {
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
        let tag = tag_of(name)?;
        let (plan, context) = (self.tag_plan(tag), &self.context);
        if plan.is_none() && !context.counters.exists(&context.store()?, tag)? {
            return Err(self.unknown(name));
        }
        Ok(Defined::tag(name.strip_prefix(TAG_PREFIX), plan))
    }

    /// The counters of the configured or built-in generator `name`.
    pub fn counted(&self, name: &str) -> Option<Counted<'_>> {
        self.defined.get(name)?.recipe.counted()
    }

    /// The plan of a tag that belongs to a segment generator.
    pub fn tag_plan(&self, tag: &str) -> Option<Plan> {
        match self.counted(tag)? {
            Counted::Segment(plan) => Some(plan),
            Counted::Serial(_) => None,
        }
    }

    /// Refuses a bad name, and one that is known to mean nothing, before it costs a thread.
    fn screen(&self, name: &str) -> Result<()> {
        let tag = tag_of(name)?;
        let defined = self.defined.contains_key(name) || self.tag_plan(tag).is_some();
        if !defined && self.context.counters.is_unknown(tag) {
            return Err(self.unknown(name));
        }
        Ok(())
    }

    fn unknown(&self, name: &str) -> Error {
        if let Some(tag) = name.strip_prefix(TAG_PREFIX) {
            return error!(NotFound, "there is no tag {tag:?}; make it with `nivis counter add`");
        }
        let advice = match nearest(name, self.defined.keys().map(String::as_str)) {
            Some(near) => format!("did you mean {near:?}?"),
            None => "define it in the config, or make a tag with `nivis counter add`".to_owned(),
        };
        error!(NotFound, "there is no generator {name:?}; {advice}")
    }

    fn find(&self, name: &str) -> Option<Generator> {
        self.running.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub fn running(&self) -> Vec<Generator> {
        if !self.context.process.is_current() {
            return Vec::new();
        }
        self.running.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// The running generator `name`, started first if need be. A start outlives the wait for it.
    pub async fn generator(self: &Arc<Self>, name: &str, mut wait: Wait) -> Result<Generator> {
        self.context.process.check()?;
        if let Some(generator) = self.find(name) {
            return Ok(generator);
        }
        self.screen(name)?;
        let start = self.join_start(name)?;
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
        crate::spawn("nivis-start", move || {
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
        let started = self.find(name).map_or_else(|| self.make(name), Ok);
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
        let source = defined
            .start(name, &self.context)
            .map_err(|cause| cause.context(format_args!("generator {name:?}")))?;
        Ok(Generator::new(name, defined.kind, source, self.context.timeout))
    }

    pub fn close(&self) {
        if self.context.process.is_current() {
            lock(&self.starting).take();
            self.running().iter().for_each(Generator::close);
        }
    }
}

pub(crate) fn closed() -> Error {
    error!(Closed, "nivis was closed; open it again")
}

/// The tag that `name` means if no generator has that name.
pub(crate) fn tag_of(name: &str) -> Result<&str> {
    let tag = name.strip_prefix(TAG_PREFIX).unwrap_or(name);
    check_name(tag).map(|()| tag)
}

/// Refuses a name that some store would treat differently from the others.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let length = name.chars().count();
    if !(1..=MAX_NAME_CHARS).contains(&length) {
        bail!(
            InvalidInput,
            "a name of {length} characters does not fit; use 1 to {MAX_NAME_CHARS}"
        );
    }
    if name.trim() != name || name.chars().any(char::is_control) {
        bail!(
            InvalidInput,
            "the name {name:?} has a control character or an outer blank; remove it"
        );
    }
    Ok(())
}
