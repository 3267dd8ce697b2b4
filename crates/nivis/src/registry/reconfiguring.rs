//! Going over to another configuration while generators run, which is how a server reloads.
//!
//! 1. It happens wholly or not at all: whatever can fail comes before anything changes.
//! 2. A name that means what it meant keeps its generator, with its grants.
//! 3. The name of a removed generator means nothing, until it is configured again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use nivis_core::{Error, ErrorKind, Result, bail, error};

use super::{Name, Registry, generators};
use crate::config::Section;
use crate::grant::closed;
use crate::grant::range::Plan;
use crate::host::contain;
use crate::host::wait::lock;
use crate::kinds::Defined;
use crate::{Builder, Config, Generator, Nivis, Settings};

/// The top-level keys that may change.
const CHANGEABLE: [&str; 3] = ["generators", "server", "clients"];

/// What a configuration said, for comparing it with the next.
pub(super) struct Written {
    root: Settings,
    /// The settings of each configured and built-in generator.
    pub generators: BTreeMap<String, Settings>,
    /// Generators that an earlier configuration of this process had, and this one lacks.
    pub removed: BTreeMap<String, Defined>,
}

impl Written {
    pub fn new(root: &Section<'_>, removed: BTreeMap<String, Defined>) -> Self {
        Self { root: root.plain(), generators: BTreeMap::new(), removed }
    }
}

impl Registry {
    /// Whether `name` means to `other` what it means here.
    pub(super) fn agrees_on(&self, name: &str, other: &Self) -> bool {
        let is_counter = self.defined.get(name).is_none_or(|defined| defined.kind == "segment");
        self.written.generators.get(name) == other.written.generators.get(name)
            && (!is_counter || self.tag(name).ok() == other.tag(name).ok())
    }

    fn plan_of(&self, tag: &str) -> Option<Plan> {
        self.tag(&Name::Tag(tag).to_string()).ok()?.1
    }

    /// Refuses to give these settings to `name`, which is running under `old`. It writes nothing.
    fn check_change(&self, name: &str, old: &Self) -> Result<()> {
        let defined = self.define(name)?;
        let has_ledger = |it: &Defined| it.serial().is_some_and(|serial| serial.has_ledger);
        let obstacle = if defined.recipe.window().is_some_and(|window| window.rules.pinned) {
            "its pinned worker id cannot be held twice"
        } else if has_ledger(&defined) != old.defined.get(name).is_some_and(has_ledger) {
            // Beginning a ledger cannot be undone if the reload then fails.
            "a reload neither begins nor ends a ledger"
        } else {
            let checked = defined.check(name, &self.context);
            return checked.map_err(|cause| cause.context(format_args!("generator {name:?}")));
        };
        bail!(
            Config,
            "generator {name:?} has changed, and {obstacle}; restart the node, or restore its \
             settings"
        )
    }

    /// Drops the driver that a start of `name` may have made with a plan that `latest` has replaced.
    pub(super) fn forget_stale_tag(&self, name: &str, latest: &Self) {
        if let Ok((tag, plan)) = self.tag(name)
            && plan != latest.plan_of(tag)
        {
            self.context.ranges.forget(tag);
        }
    }

    /// Makes `next` the latest registry. `ready` has the replacements that have started.
    fn hand_over(&self, next: &Arc<Self>, mut ready: BTreeMap<String, Generator>) -> Result<()> {
        let (live, now) = (&self.live, Instant::now());
        let starting = lock(&live.starting);
        if starting.is_none() {
            return Err(closed());
        }
        let mut running = live.running.write().unwrap_or_else(PoisonError::into_inner);
        let mut leaving = lock(&live.leaving);
        for (name, generator) in running.extract_if(|name, _| !self.agrees_on(name, next)) {
            // Calls that have begun on a replaced generator get the time to finish.
            let is_removed = next.written.removed.contains_key(&name);
            let grace = if is_removed { Duration::ZERO } else { self.context.host.timeout };
            leaving.push((now + grace, generator));
        }
        running.extend(std::mem::take(&mut ready));
        let all = self.defined.values().chain(next.defined.values());
        let tags: BTreeSet<_> = all.filter(|it| it.kind == "segment").map(|it| &it.space).collect();
        let replanned = tags.into_iter().filter(|tag| self.plan_of(tag) != next.plan_of(tag));
        let drivers: Vec<_> = replanned.map(|tag| self.context.ranges.forget(tag)).collect();
        let stand_ins = std::mem::take(&mut *lock(&live.unstarted));
        *lock(&live.latest) = Arc::downgrade(next);
        drop((leaving, running, starting, drivers, stand_ins));
        Ok(())
    }
}

/// What a server needs in order to reload, and to go on without a generator.
#[doc(hidden)]
impl Nivis {
    /// A `Nivis` with the generators of `config`, which takes over from this one. After an error
    /// nothing has changed. It blocks on the store if a running generator has changed.
    pub fn reconfigure(&self, config: &Config) -> Result<Self> {
        let (old, mut root) = (&*self.registry, config.root());
        let mut fixed = old.written.root.keys_unlike(&root.plain());
        fixed.retain(|key| !CHANGEABLE.contains(&key.as_str()));
        if !fixed.is_empty() {
            // A key that is misspelt should be called that.
            Builder::from(config.clone()).open_lazily()?;
            return Err(needs_restart(&fixed));
        }
        let mut earlier = old.written.removed.clone();
        earlier.extend(self.configured.iter().map(|it| (it.clone(), old.defined[it].clone())));
        let mut written = Written::new(&root, earlier);
        let (defined, configured) = generators::read_all(&mut root, &old.context, &mut written)?;
        let (context, live) = (Arc::clone(&old.context), Arc::clone(&old.live));
        let next = Arc::new(Registry { context, defined, written, live });

        let running = old.running();
        let mut changed: Vec<_> = running.iter().map(Generator::name).collect();
        changed.retain(|name| {
            !old.agrees_on(name, &next)
                && !next.written.removed.contains_key(*name)
                && old.find(name).is_some()
        });
        changed.iter().try_for_each(|name| next.check_change(name, old))?;
        // A segment starts on its next use, since a process has only one driver for its tag.
        changed.retain(|name| next.defined.get(*name).is_some_and(|it| it.kind != "segment"));
        let start =
            |name: &str| -> Result<_> { Ok((name.to_owned(), contain(|| next.make(name))??)) };
        let ready = changed.into_iter().map(start).collect::<Result<_>>()?;
        old.hand_over(&next, ready)?;
        let mut nivis = self.clone();
        (nivis.registry, nivis.configured) = (next, configured);
        Ok(nivis)
    }

    /// Whether the generator `name` has the same settings in `other`.
    pub fn agrees_on(&self, name: &str, other: &Self) -> bool {
        self.registry.agrees_on(name, &other.registry)
    }

    /// Whether `name` is that of a generator which a reconfiguration has removed.
    pub fn is_removed(&self, name: &str) -> bool {
        self.registry.written.removed.contains_key(name)
    }

    /// Closes the removed and replaced generators whose time has come, and returns the time until
    /// that of the next. It blocks on the store.
    pub fn close_leaving(&self) -> Option<Duration> {
        let (leaving, now) = (&self.registry.live.leaving, Instant::now());
        let mut due = lock(leaving).clone();
        due.retain(|(at, _)| *at <= now);
        // A segment's driver may serve other names. It ends when it is dropped.
        due.iter().filter(|(_, it)| it.kind() != "segment").for_each(|(_, it)| it.close());
        let mut leaving = lock(leaving);
        leaving.retain(|(at, _)| *at > now);
        leaving.iter().map(|(at, _)| *at - now).min()
    }

    /// The generator `name`, if it has started.
    pub fn started(&self, name: &str) -> Option<Generator> {
        self.registry.find(name)
    }

    /// Has [`running`](Self::running) list `name` as unavailable for this cause, until it starts.
    pub fn show_failure(&self, name: &str, cause: Error) {
        self.registry.show_failure(name, cause);
    }

    /// Whether the settings of `name` cannot be used, or differ from those that the store has
    /// recorded. It blocks on the store.
    pub fn is_misconfigured(&self, name: &str) -> bool {
        let check = |defined: &Defined| defined.check_definition(name, &self.registry.context);
        let fault = self.registry.defined.get(name).and_then(|defined| check(defined).err());
        fault.is_some_and(|it| matches!(it.kind(), ErrorKind::Config | ErrorKind::Conflict))
    }
}

/// The refusal of a reload that changes these keys.
pub fn needs_restart(keys: &[String]) -> Error {
    let keys = keys.join(", ");
    error!(Config, "only a restart can change {keys}; restart the node, or undo that change")
}
