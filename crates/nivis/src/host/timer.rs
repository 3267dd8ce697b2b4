//! Deadlines for async callers, on whatever runtime they use.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::fork::{PerProcess, Process};
use super::wait::lock;

/// How long the thread stays when nobody waits.
const IDLE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Timer {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By deadline, and then in the order in which they came.
    sleepers: BTreeMap<(Instant, u64), Waker>,
    arrivals: u64,
    /// When the thread will look again, or `None` if there is no thread.
    looks_at: Option<Instant>,
}

impl Timer {
    fn current() -> &'static Self {
        static TIMER: PerProcess<Timer> = PerProcess::new();
        TIMER.get()
    }

    fn run(&self) {
        let mut state = lock(&self.state);
        let mut was_idle = false;
        loop {
            let now = Instant::now();
            if let Some(due) = state.sleepers.first_entry().filter(|first| first.key().0 <= now) {
                let waker = due.remove();
                drop(state);
                super::contain(|| waker.wake()).ok();
                state = lock(&self.state);
                continue;
            }
            let next = state.sleepers.first_key_value().map(|((at, _), _)| *at);
            if std::mem::replace(&mut was_idle, next.is_none()) && next.is_none() {
                state.looks_at = None;
                return;
            }
            let pause = *state.looks_at.insert(next.unwrap_or(now + IDLE)) - now;
            let woken = self.changed.wait_timeout(state, pause);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// A future that is ready from a given instant.
pub(super) struct Sleep {
    until: Instant,
    place: Option<(Process, u64)>,
}

impl Sleep {
    pub fn until(until: Instant) -> Self {
        Self { until, place: None }
    }

    fn leave(&mut self) {
        if let Some((_, arrival)) = self.place.take().filter(|(process, _)| process.is_current()) {
            let waker = lock(&Timer::current().state).sleepers.remove(&(self.until, arrival));
            // Dropping a waker can drop its task, and with it another sleeper, so not under the lock.
            drop(waker);
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.leave();
        if Instant::now() >= self.until {
            return Poll::Ready(());
        }
        let (timer, waker) = (Timer::current(), context.waker().clone());
        let mut state = lock(&timer.state);
        match state.looks_at {
            Some(at) if at <= self.until => {}
            Some(_) => timer.changed.notify_one(),
            None if super::spawn("nivis-timer", || timer.run()).is_ok() => {
                state.looks_at = Some(self.until);
            }
            None => {
                // Without a thread, being polled again and again is the only way to keep the deadline.
                drop(state);
                waker.wake();
                return Poll::Pending;
            }
        }
        state.arrivals += 1;
        let arrival = state.arrivals;
        state.sleepers.insert((self.until, arrival), waker);
        self.place = Some((Process::current(), arrival));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.leave();
    }
}
