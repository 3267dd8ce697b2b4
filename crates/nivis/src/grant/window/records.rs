//! One generator's worker records in one store: makes the calls that its lease asks for.

use std::sync::Arc;

use nivis_core::time::UnixMs;
use nivis_core::window::{Reply, Request, Rules, WorkerRecord};
use nivis_core::{Result, bail};

use super::workers::{group, list};
use crate::state::Watch;

pub(crate) struct Records {
    watch: Arc<Watch>,
    group: String,
    first_tick: UnixMs,
    /// How far past the time of its grant a window of this generator reaches.
    reach_ms: i64,
}

impl Records {
    pub fn new(watch: Arc<Watch>, space: &str, rules: &Rules) -> Self {
        let reach_ms = rules.window_ms + rules.max_lead_ms + rules.geometry.tick_ms;
        Self { watch, group: group(space), first_tick: rules.first_tick, reach_ms }
    }

    pub(super) fn ask(&self, request: Request, now: UnixMs) -> Result<Reply> {
        let Self { watch, group, .. } = self;
        let store = &watch.store;
        Ok(match request {
            Request::Time => Reply::Time(store.now()?),
            Request::List => {
                // In this order, no listing from after a loss gets past the check.
                let records = list(store, group)?;
                watch.check()?;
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
                Reply::Swap(store.swap(group, &key, expected.as_deref(), &new.to_text())?)
            }
        })
    }

    /// Refuses while a window that the store has lost may still be in use, since any worker id that
    /// looks free could be that one.
    pub fn check_claims(&self, now: UnixMs) -> Result<()> {
        let Some(lost) = self.watch.known().0.lost_windows_before() else { return Ok(()) };
        let ran_out = lost.max(self.first_tick) + self.reach_ms;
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
