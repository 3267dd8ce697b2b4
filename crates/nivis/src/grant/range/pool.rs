//! The threads that make store calls for counters. They start on demand and end when idle.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use nivis_core::Result;
use nivis_core::time::MonoMs;

use super::now;
use crate::host::contain;
use crate::host::fork::Process;
use crate::host::wait::lock;

/// A counter has one call in flight, so it takes this many hung counters to hold up another.
const MAX_THREADS: usize = 64;
const IDLE_MS: i64 = 10_000;

/// Something with store calls to make.
pub(super) trait Job: Send + Sync {
    /// Does what was scheduled for `at`, and says when to run again.
    fn run(&self, at: MonoMs) -> Option<MonoMs>;
}

pub(super) struct Pool {
    shared: Arc<Shared>,
    process: Process,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By time, and then in the order in which they came.
    queue: BTreeMap<(MonoMs, u64), Weak<dyn Job>>,
    queued: u64,
    threads: usize,
    busy: usize,
    dropped: bool,
}

impl State {
    fn push(&mut self, job: Weak<dyn Job>, at: MonoMs) {
        self.queued += 1;
        self.queue.insert((at, self.queued), job);
    }
}

impl Pool {
    pub fn new() -> Self {
        Self { shared: Arc::default(), process: Process::current() }
    }

    /// Runs `job` at `at`, unless it has been dropped by then. It fails if there is no thread to.
    pub fn schedule(&self, job: Weak<dyn Job>, at: MonoMs) -> Result<()> {
        let mut state = lock(&self.shared.state);
        state.push(job, at);
        self.shared.staff(&mut state)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.process.is_current() {
            lock(&self.shared.state).dropped = true;
            self.shared.changed.notify_all();
        }
    }
}

impl Shared {
    /// Sees to it that a thread which is not busy looks at the queue. If none can be started, a busy
    /// one gets to it later, so that is an error only when there are none at all.
    fn staff(self: &Arc<Self>, state: &mut State) -> Result<()> {
        if state.busy < state.threads {
            self.changed.notify_one();
        } else if state.threads < MAX_THREADS {
            let shared = self.clone();
            match crate::host::spawn("nivis-refill", move || shared.work()) {
                Ok(()) => state.threads += 1,
                Err(cause) if state.threads == 0 => return Err(cause),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn work(self: Arc<Self>) {
        let mut state = lock(&self.state);
        let mut retire_at = now() + IDLE_MS;
        while !state.dropped {
            let time = now();
            if let Some(first) = state.queue.first_entry().filter(|first| first.key().0 <= time) {
                let ((at, _), job) = first.remove_entry();
                state.busy += 1;
                if !state.queue.is_empty() {
                    self.staff(&mut state).ok();
                }
                drop(state);
                let again = contain(|| job.upgrade()?.run(at)).unwrap_or(None);
                state = lock(&self.state);
                state.busy -= 1;
                if let Some(at) = again {
                    state.push(job, at);
                }
                retire_at = now() + IDLE_MS;
                continue;
            }
            let next = state.queue.first_key_value().map(|((at, _), _)| *at);
            if time >= retire_at && (next.is_none() || state.threads - state.busy > 1) {
                // Whoever stays may be asleep until after the next job is due.
                self.changed.notify_one();
                break;
            }
            let pause = Duration::from_millis(next.map_or(IDLE_MS, |at| at - time).unsigned_abs());
            let woken = self.changed.wait_timeout(state, pause);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.threads -= 1;
    }
}
