//! Numbers that were taken and never handed out.
//!
//! A [`Receipt`] goes with each attempt until its number is handed out. If it is dropped before that,
//! for whatever reason, the entry is marked in the background, so that the ledger lists it as lost.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use nivis_core::Result;
use nivis_core::ledger::{self, Forfeit, Remark};
use nivis_core::time::MonoMs;

use crate::grant::range::now;
use crate::host::clock::{Clock, SystemClock};
use crate::host::fork::Process;
use crate::host::pool::{Job, Pool};
use crate::host::wait::{block_on, lock};
use crate::state::Watch;
use crate::state::witness::Ends;

/// How long a mark is tried for, and how often.
const PATIENCE_MS: i64 = 3_600_000;
const PAUSE_MS: i64 = 500;

/// The marks that one ledger has yet to write.
pub(crate) struct Forfeits {
    watch: Arc<Watch>,
    pool: Arc<Pool>,
    process: Process,
    inner: Mutex<Inner>,
    /// Held while marks are written, so that a process that closes waits for the one under way.
    writing: Mutex<()>,
    this: Weak<Self>,
}

#[derive(Default)]
struct Inner {
    /// Each with the time at which it is given up.
    waiting: VecDeque<(Forfeit, MonoMs)>,
    is_scheduled: bool,
}

impl Forfeits {
    pub(in crate::grant::range) fn new(watch: Arc<Watch>, pool: Arc<Pool>) -> Arc<Self> {
        let (process, inner, writing) = (Process::current(), Mutex::default(), Mutex::default());
        Arc::new_cyclic(|this| Self { watch, pool, process, inner, writing, this: this.clone() })
    }

    pub(super) fn watch(&self) -> &Arc<Watch> {
        &self.watch
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Writes one mark now. Says whether that is done.
    pub(super) fn mark(&self, forfeit: &Forfeit) -> Result<bool> {
        let (standing, _) = self.watch.refresh()?;
        let is_doubtful =
            standing.lost.is_some() || standing.recovered_at() != forfeit.recovered_at;
        let reason =
            "the store had lost writes when it was taken, so it may have been issued before";
        let doubt = is_doubtful.then(|| Remark {
            reason: reason.to_owned(),
            by: None,
            at: SystemClock.wall(),
        });
        let ends = Ends::new(&self.watch.store, self.watch.pair());
        block_on(ledger::forfeit(&ends, forfeit, doubt.as_ref(), standing.lost.is_none()))
    }

    /// Tries each mark once, on this thread, until the store fails.
    pub fn write(&self) {
        let _writing = lock(&self.writing);
        let count = lock(&self.inner).waiting.len();
        for _ in 0..count {
            let Some((forfeit, until)) = lock(&self.inner).waiting.pop_front() else { return };
            let outcome = self.mark(&forfeit);
            if outcome != Ok(true) && now() < until {
                lock(&self.inner).waiting.push_back((forfeit, until));
            }
            if outcome.is_err() {
                return;
            }
        }
    }
}

impl Job for Forfeits {
    fn run(&self, _at: MonoMs) -> Option<MonoMs> {
        self.write();
        let mut inner = lock(&self.inner);
        inner.is_scheduled = !inner.waiting.is_empty();
        inner.is_scheduled.then(|| now() + PAUSE_MS)
    }
}

pub(crate) struct Receipt {
    pub(super) id: String,
    pub(super) forfeit: Option<Forfeit>,
    pub(super) forfeits: Arc<Forfeits>,
}

impl Receipt {
    /// The number's text, which counts as handed out from now on.
    pub fn hand_out(mut self) -> String {
        self.forfeit = None;
        std::mem::take(&mut self.id)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let Forfeits { pool, process, inner, this, .. } = &*self.forfeits;
        let Some(forfeit) = self.forfeit.take().filter(|_| process.is_current()) else { return };
        let mut inner = lock(inner);
        inner.waiting.push_back((forfeit, now() + PATIENCE_MS));
        inner.is_scheduled = inner.is_scheduled || pool.schedule(this.clone(), now()).is_ok();
    }
}
