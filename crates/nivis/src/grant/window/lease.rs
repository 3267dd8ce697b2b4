//! Carries the state machine's requests to the store, from first claim to release.
//!
//! The work is done on a pool that the generators share, one store call at a time. A thread takes
//! the lease out of the state to work on it, so no two ever work on the same one.

use std::sync::{Arc, MutexGuard};

use nivis_core::Result;
use nivis_core::time::MonoMs;
use nivis_core::window::{Level, Notice, Poll, Reply};

use super::records::Records;
use super::{Shared, State};
use crate::host::pool::{Job, now};
use crate::host::wait::{Wait, block_on, lock};
use crate::host::{contain, log};

/// Failed calls after which a release is given up. The worker id then lapses by itself.
const RELEASE_ATTEMPTS: u32 = 3;

/// The longest sleep. It is limited because a sleep notices neither a suspend of the host nor the
/// moves of an injected clock.
const MAX_SLEEP_MS: i64 = 10_000;

/// The pause before a clock that has panicked is read again.
const PANIC_PAUSE_MS: i64 = 250;

/// What a generator keeps until its worker ids are given back.
struct Lease<const N: usize> {
    /// The pool holds its jobs weakly, and a release must outlive the last handle.
    _shared: Arc<Shared<N>>,
    _lookout: Option<Arc<dyn Job>>,
    records: Arc<Records>,
    failed_releases: u32,
}

/// A lease, and the time at which the pool will work on it.
pub(super) struct Resting<const N: usize> {
    lease: Lease<N>,
    until: MonoMs,
}

pub(super) fn start<const N: usize>(
    shared: &Arc<Shared<N>>,
    records: Arc<Records>,
    lookout: Option<Arc<dyn Job>>,
) -> Result<()> {
    let mut state = lock(&shared.state);
    let until = now();
    shared.pool.schedule(shared.this.clone(), until)?;
    let lease = Lease { _shared: shared.clone(), _lookout: lookout, records, failed_releases: 0 };
    state.lease = Some(Resting { lease, until });
    Ok(())
}

impl<const N: usize> Job for Shared<N> {
    fn run(&self, at: MonoMs) -> Option<MonoMs> {
        // A lease that was woken early has left its former time in the pool's queue.
        let mut lease = lock(&self.state).lease.take_if(|resting| resting.until == at)?.lease;
        match contain(|| self.step(&mut lease)) {
            Ok(Some((mut state, pause_ms))) => {
                let until = now() + pause_ms;
                state.lease = Some(Resting { lease, until });
                return Some(until);
            }
            Ok(None) => {}
            Err(panic) => lock(&self.state).panic = Some(panic),
        }
        // Drop the records first, so that whoever waits for the release closes the store.
        contain(|| drop(lease)).ok();
        lock(&self.state).release_is_over = true;
        self.changed.notify(usize::MAX);
        None
    }
}

impl<const N: usize> Shared<N> {
    /// Makes the next store call, if one is due, and gives the pause after it. `None` ends the lease.
    ///
    /// A lease that is being worked on cannot be woken. So a pause comes with the lock under which
    /// it was decided, or is zero.
    fn step(&self, lease: &mut Lease<N>) -> Option<(MutexGuard<'_, State<N>>, i64)> {
        let mut state = lock(&self.state);
        let reading = contain(|| self.clock.read());
        state.panic = reading.as_ref().err().cloned();
        let Ok(now) = reading else {
            lease.failed_releases += u32::from(state.closing);
            self.changed.notify(usize::MAX);
            return (lease.failed_releases < RELEASE_ATTEMPTS).then_some((state, PANIC_PAUSE_MS));
        };
        let had_obstacle = state.window.leaser().obstacle().is_some();
        let poll = state.window.poll(now);
        let is_newly_stuck = !had_obstacle && state.window.leaser().obstacle().is_some();
        let pause_ms = match poll {
            Poll::Done => return None,
            Poll::Sleep(until) => Some((until - now.mono).clamp(1, MAX_SLEEP_MS)),
            Poll::Ask(request) => {
                drop(state);
                let reply = contain(|| lease.records.ask(request, self.clock.wall()));
                let reply = reply.and_then(|reply| reply);
                state = lock(&self.state);
                self.expire(&mut state);
                let is_setback = matches!(reply, Err(_) | Ok(Reply::Swap(false)));
                state.window.handle(reply, contain(|| self.clock.read()).unwrap_or(now));
                if is_setback && state.closing && state.window.leaser().failure().is_some() {
                    lease.failed_releases += 1;
                    state.window.close();
                }
                None
            }
        };
        let notices = state.window.take_notices();
        if let Some(pause_ms) = pause_ms.filter(|_| !is_newly_stuck && notices.is_empty()) {
            return Some((state, pause_ms));
        }
        drop(state);
        self.changed.notify(usize::MAX);
        notices.into_iter().for_each(|notice| self.log(notice));
        (lease.failed_releases < RELEASE_ATTEMPTS).then(|| (lock(&self.state), 0))
    }

    /// Wakes the lease if it is due, as when a burst has run ahead of the clock.
    pub(super) fn nudge_leaser(&self, state: &mut State<N>) {
        if state.window.is_due() {
            self.wake_leaser(state);
        }
    }

    pub(super) fn wake_leaser(&self, state: &mut State<N>) {
        let now = now();
        if let Some(resting) = state.lease.as_mut().filter(|resting| resting.until > now) {
            resting.until = now;
            // This cannot fail, since the pool keeps a thread for the time that it had.
            self.pool.schedule(self.this.clone(), now).ok();
        }
    }

    fn log(&self, notice: Notice) {
        let generator = &self.name;
        match notice.level() {
            Level::Info => log!(info, generator, "{notice}"),
            Level::Warning => log!(warn, generator, "{notice}"),
            Level::Alarm => log!(error, generator, "{notice}"),
        }
    }

    /// Waits until every lane has a worker id. If all ids are taken, the state machine decides when
    /// to give up. If the store keeps failing, or no thread comes free, the timeout does.
    pub(super) fn await_first_grant(&self) -> Result<()> {
        let mut wait = Wait::blocking(self.timeout);
        loop {
            let changed = self.changed.listen();
            let state = lock(&self.state);
            if state.window.leaser().is_complete() {
                return Ok(());
            }
            let failure = state.window.leaser().failure().cloned();
            let lasting = failure.as_ref().filter(|cause| !cause.kind().is_retryable());
            if let Some(cause) =
                state.window.leaser().obstacle().or(lasting).or(state.panic.as_ref())
            {
                return Err(cause.clone());
            }
            drop(state);
            let is_in_time = block_on(wait.until(changed, None));
            match failure {
                None if !self.is_starved() => wait.progressed(),
                _ if is_in_time => {}
                Some(cause) => return Err(cause),
                None => return Err(wait.timed_out("a thread, since all hang in other store calls")),
            }
        }
    }

    fn is_starved(&self) -> bool {
        let is_overdue = lock(&self.state).lease.as_ref().is_some_and(|it| it.until < now());
        is_overdue && self.pool.is_full()
    }

    pub(super) fn close(&self) {
        if !self.process.is_current() {
            return;
        }
        let mut state = lock(&self.state);
        state.closing = true;
        self.expire(&mut state);
        state.window.close();
        state.runs.stop();
        self.wake_leaser(&mut state);
        drop(state);
        self.changed.notify(usize::MAX);
        let mut wait = Wait::blocking(self.timeout);
        loop {
            let changed = self.changed.listen();
            if lock(&self.state).release_is_over {
                return;
            }
            if !block_on(wait.until(changed, None)) {
                lock(&self.state).release_is_over = true;
                let text =
                    "the store did not confirm the release; the worker id will lapse instead";
                return log!(warn, generator = &self.name, "{text}");
            }
        }
    }
}
