//! The generators that have started. Each starts once, however many callers ask together.
//!
//! A [reconfigured](super::reconfiguring) registry shares these with the one before it.
//!
//! 1. Whichever registry is asked, a generator starts with the settings of the latest.
//! 2. `running` and `latest` change only while `starting` is locked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, Weak};
use std::time::Instant;

use event_listener::Event;
use nivis_core::{Error, Result, bail};

use super::Registry;
use crate::generator::{Details, Source};
use crate::grant::closed;
use crate::host::wait::{BoxFuture, Wait, lock};
use crate::host::{self, contain};
use crate::kinds::Context;
use crate::{Generator, Ids, Status};

/// Each start has a thread, which bounds how many different names may start together.
const MAX_STARTING: usize = 1024;

pub(super) struct Live {
    pub running: RwLock<HashMap<String, Generator>>,
    /// `None` once closed.
    pub starting: Mutex<Option<HashMap<String, Arc<Start>>>>,
    /// Empty until the first reconfiguration.
    pub latest: Mutex<Weak<Registry>>,
    /// Stand-ins for generators that should be running, and could not start.
    pub unstarted: Mutex<HashMap<String, Generator>>,
    /// Those that no name reaches any more, and when each is to be closed.
    pub leaving: Mutex<Vec<(Instant, Generator)>>,
}

#[derive(Default)]
pub(super) struct Start {
    outcome: OnceLock<Result<()>>,
    finished: Event,
}

impl Default for Live {
    fn default() -> Self {
        let (running, latest, unstarted, leaving) = Default::default();
        Self { running, starting: Mutex::new(Some(HashMap::new())), latest, unstarted, leaving }
    }
}

impl Registry {
    pub(super) fn find(&self, name: &str) -> Option<Generator> {
        self.live.running.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub(super) fn running(&self) -> Vec<Generator> {
        if !self.context.host.process.is_current() {
            return Vec::new();
        }
        let running = self.live.running.read().unwrap_or_else(PoisonError::into_inner);
        running.values().chain(lock(&self.live.unstarted).values()).cloned().collect()
    }

    /// Lists `name` among the running as unavailable, until it starts.
    pub(super) fn show_failure(self: &Arc<Self>, name: &str, cause: Error) {
        let kind = self.defined.get(name).map_or("segment", |defined| defined.kind);
        let stand_in = self.generator_of(name, kind, Arc::new(Unstarted(cause)));
        let starting = lock(&self.live.starting);
        if self.find(name).is_none() && Arc::ptr_eq(self, &self.latest()) {
            let earlier = lock(&self.live.unstarted).insert(name.to_owned(), stand_in);
            drop((starting, earlier));
        }
    }

    /// The running generator `name`, started first if need be. A start outlives the wait for it.
    pub(super) async fn generator(
        self: &Arc<Self>,
        name: &str,
        mut wait: Wait,
    ) -> Result<Generator> {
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
        let mut starting = lock(&self.live.starting);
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

    fn latest(self: &Arc<Self>) -> Arc<Self> {
        lock(&self.live.latest).upgrade().unwrap_or_else(|| Arc::clone(self))
    }

    fn start(self: &Arc<Self>, name: &str) -> Result<()> {
        loop {
            let registry = self.latest();
            let started = self.find(name).map_or_else(|| contain(|| registry.make(name))?, Ok);
            let mut starting = lock(&self.live.starting);
            let Some(names) = starting.as_mut() else {
                drop(starting);
                started?.close();
                return Err(closed());
            };
            // The name was given other settings meanwhile. Dropping what started closes it.
            let latest = self.latest();
            if !latest.agrees_on(name, &registry) {
                drop(starting);
                registry.forget_stale_tag(name, &latest);
                continue;
            }
            names.remove(name);
            let generator = started?;
            let mut running = self.live.running.write().unwrap_or_else(PoisonError::into_inner);
            running.insert(name.to_owned(), generator);
            let stand_in = lock(&self.live.unstarted).remove(name);
            drop((running, starting, stand_in));
            return Ok(());
        }
    }

    pub(super) fn make(&self, name: &str) -> Result<Generator> {
        let defined = self.define(name)?;
        if defined.kind == "segment" {
            self.check_no_key_under(name)?;
        }
        let source = defined
            .start(name, &self.context)
            .map_err(|cause| cause.context(format_args!("generator {name:?}")))?;
        Ok(self.generator_of(name, defined.kind, source))
    }

    fn generator_of(&self, name: &str, kind: &'static str, source: Arc<dyn Source>) -> Generator {
        let Context { host, stores, .. } = &*self.context;
        Generator::new(name, kind, source, host.timeout, stores.settling())
    }

    pub(super) fn close(&self) {
        if self.context.host.process.is_current() {
            lock(&self.live.starting).take();
            let leaving = std::mem::take(&mut *lock(&self.live.leaving));
            leaving.iter().for_each(|(_, generator)| generator.close());
            self.running().iter().for_each(Generator::close);
            drop(self.context.stores.settling());
        }
    }
}

/// Why a generator could not start.
struct Unstarted(Error);

impl Source for Unstarted {
    fn issue<'a>(
        &'a self,
        _count: usize,
        _details: Details<'a>,
        _out: &'a mut Ids,
        _wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(std::future::ready(Err(self.0.clone())))
    }

    fn status(&self) -> Status {
        Status::of(Err(self.0.clone()))
    }
}
