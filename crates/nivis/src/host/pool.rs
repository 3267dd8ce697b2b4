//! Threads that make store calls. They start on demand, up to a limit, and end when idle.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use nivis_core::Result;
use nivis_core::time::MonoMs;

use super::contain;
use super::fork::Process;
use super::wait::lock;

const IDLE_MS: i64 = 10_000;

/// How long a job waits for its turn, and after how long a running one counts as hung.
const PATIENCE_MS: i64 = 50;

/// Real time, whatever clock was injected: pauses between retries must end by themselves.
pub(crate) fn now() -> MonoMs {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    MonoMs(ORIGIN.elapsed().as_millis() as i64)
}

/// Something with store calls to make.
pub(crate) trait Job: Send + Sync {
    /// Does what was scheduled for `at`, and says when to run again.
    fn run(&self, at: MonoMs) -> Option<MonoMs>;
}

pub(crate) struct Pool {
    shared: Arc<Shared>,
    process: Process,
}

struct Shared {
    name: &'static str,
    /// How many jobs run at once without any having to wait.
    usual: usize,
    /// A job has one call in flight, so it takes this many hung calls to stop all the others.
    most: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By time, and then in the order in which they came.
    queue: BTreeMap<(MonoMs, u64), Weak<dyn Job>>,
    queued: u64,
    threads: usize,
    /// When each running job began, earliest first.
    running: Vec<MonoMs>,
    dropped: bool,
}

impl State {
    fn push(&mut self, job: Weak<dyn Job>, at: MonoMs) {
        self.queued += 1;
        self.queue.insert((at, self.queued), job);
    }

    /// When the next job may begin. If `usual` jobs are running, that is once fewer are that have
    /// not hung, or once it has waited its turn for each one that is running beyond that number.
    fn next_start(&self, usual: usize) -> Option<MonoMs> {
        let (&(due, _), _) = self.queue.first_key_value()?;
        let Some(beyond) = self.running.len().checked_sub(usual) else { return Some(due) };
        let hung_at = self.running[beyond] + PATIENCE_MS;
        Some(hung_at.clamp(due, due + (beyond as i64 + 1) * PATIENCE_MS))
    }
}

impl Pool {
    /// Callers may be waiting for a counter, so each call starts at once.
    pub fn for_counters() -> Self {
        Self::new("nivis-refill", 64, 64)
    }

    /// Renewals are made well ahead of need, so those that fall due together can take turns.
    pub fn for_leases() -> Self {
        Self::new("nivis-window", 2, 16)
    }

    /// The watch on another system's worker ids must not wait for a store, nor a lease for that system.
    pub fn for_lookouts() -> Self {
        Self::new("nivis-neighbour", 1, 16)
    }

    fn new(name: &'static str, usual: usize, most: usize) -> Self {
        let (state, changed) = Default::default();
        let shared = Arc::new(Shared { name, usual, most, state, changed });
        Self { shared, process: Process::current() }
    }

    /// Runs `job` at `at`, unless it has been dropped by then. It fails if there is no thread to.
    pub fn schedule(&self, job: Weak<dyn Job>, at: MonoMs) -> Result<()> {
        let mut state = lock(&self.shared.state);
        state.push(job, at);
        self.shared.staff(&mut state)
    }

    /// Whether it has all the threads that it may, and each is in a job.
    pub fn is_full(&self) -> bool {
        lock(&self.shared.state).running.len() == self.shared.most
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
        if state.running.len() < state.threads {
            self.changed.notify_one();
        } else if state.threads < self.most {
            let shared = self.clone();
            match super::spawn(self.name, move || shared.work()) {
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
            let next = state.next_start(self.usual);
            if next.is_some_and(|next| next <= time)
                && let Some(((at, _), job)) = state.queue.pop_first()
            {
                state.running.push(time);
                if !state.queue.is_empty() {
                    self.staff(&mut state).ok();
                }
                drop(state);
                let again = contain(|| job.upgrade()?.run(at)).unwrap_or(None);
                state = lock(&self.state);
                let own = state.running.partition_point(|began| *began < time);
                state.running.remove(own);
                if let Some(at) = again {
                    state.push(job, at);
                }
                retire_at = now() + IDLE_MS;
                continue;
            }
            if time >= retire_at && (next.is_none() || state.threads - state.running.len() > 1) {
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
