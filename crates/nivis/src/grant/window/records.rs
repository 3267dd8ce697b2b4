//! One generator's worker records in one store: makes the calls that its lease asks for.

use std::sync::Arc;

use nivis_core::time::UnixMs;
use nivis_core::window::{Reply, Request, Rules, WorkerRecord};
use nivis_core::{Result, bail};

use super::workers::list;
use crate::state::{Watch, groups};

pub(crate) struct Records {
    watch: Arc<Watch>,
    group: String,
    first_tick: UnixMs,
    /// How far past the time of its grant a window of this generator reaches, on a fast clock.
    reach_ms: i64,
}

fn reach_ms(rules: &Rules) -> i64 {
    rules.window_ms + rules.max_lead_ms + rules.geometry.tick_ms
}

/// `rules`, with a first tick above the windows that were granted elsewhere before the floor.
pub(super) fn above_floor(mut rules: Rules, watch: &Watch) -> Rules {
    if let Some(floor) = watch.known().0.floor {
        let reached = floor.max(rules.first_tick) + reach_ms(&rules);
        rules.first_tick = rules.geometry.tick_of(reached) + rules.geometry.tick_ms;
    }
    rules
}

impl Records {
    pub fn new(watch: Arc<Watch>, space: &str, rules: &Rules) -> Self {
        let reach_ms = reach_ms(rules) + rules.max_skew_ms;
        Self { watch, group: groups::workers(space), first_tick: rules.first_tick, reach_ms }
    }

    pub(super) fn ask(&self, request: Request, now: UnixMs) -> Result<Reply> {
        self.call(request, now).map_err(|cause| self.watch.explain(cause))
    }

    fn call(&self, request: Request, now: UnixMs) -> Result<Reply> {
        let Self { watch, group, .. } = self;
        let store = &watch.store;
        Ok(match request {
            Request::Time => Reply::Time(store.now()?),
            Request::List => {
                // In this order, no listing from after a loss gets past the check.
                let records = list(store, group)?;
                watch.check()?;
                watch.demand_open(&watch.known().0)?;
                self.check_claims(now)?;
                Reply::List(records)
            }
            Request::Read { worker } => {
                let text = store.read(group, &worker.to_string())?;
                Reply::Read(text.map(WorkerRecord::from_text).transpose()?)
            }
            Request::Swap { worker, expected, new } => {
                let expected = expected.map(|record| record.to_text());
                let key = worker.to_string();
                let swap = || store.swap(group, &key, expected.as_deref(), &new.to_text());
                Reply::Swap(match new.current.released {
                    true => watch.known().0.closure(store).map_or_else(swap, Err)?,
                    false => watch.granting(swap)?,
                })
            }
        })
    }

    /// Refuses while a window that the store has lost may still be in use, since any worker id that
    /// looks free could be that one.
    pub fn check_claims(&self, now: UnixMs) -> Result<()> {
        let (standing, _) = self.watch.known();
        let Some(lost) = standing.lost_windows_before() else { return Ok(()) };
        // Until a recovery has said how far ahead IDs were, `above` is the only hint of that.
        let lost = if standing.lost.is_some() { lost.max(self.first_tick) } else { lost };
        let ran_out = lost + self.reach_ms;
        if now < ran_out {
            bail!(
                NoWorker,
                "{} has lost writes, and the windows that it had granted last until {ran_out}; \
                 start this generator after that",
                self.watch.store.describe()
            );
        }
        Ok(())
    }
}
