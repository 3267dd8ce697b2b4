//! Waiting with a deadline, written once for blocking and async callers.
//!
//! Slow paths are `async fn`s that wait only through a [`Wait`]. A blocking `Wait` parks the
//! thread in place, so its future is never pending and [`block_on`] needs no executor.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use event_listener::{EventListener, Listener};
use nivis_core::time::format_duration;
use nivis_core::{Error, error};

use super::timer::Sleep;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// One call's patience. The deadline starts at its first wait, so a fast call reads no clock.
pub(crate) struct Wait {
    blocking: bool,
    timeout: Duration,
    deadline: Option<Instant>,
}

impl Wait {
    pub fn blocking(timeout: Duration) -> Self {
        Self { blocking: true, timeout, deadline: None }
    }

    pub fn yielding(timeout: Duration) -> Self {
        Self { blocking: false, timeout, deadline: None }
    }

    /// Starts the deadline afresh, for a batch that has made progress.
    pub fn progressed(&mut self) {
        self.deadline = None;
    }

    /// Waits until `listener` fires, `at_most` passes or the deadline comes.
    ///
    /// Returns false, without waiting, once the deadline has passed. Make the listener before the
    /// last look at the state that it announces.
    pub async fn until(&mut self, mut listener: EventListener, at_most: Option<Duration>) -> bool {
        let now = Instant::now();
        let left = self.deadline.get_or_insert(now + self.timeout).saturating_duration_since(now);
        if left.is_zero() {
            return false;
        }
        let pause = at_most.map_or(left, |at_most| at_most.min(left));
        if self.blocking {
            listener.wait_timeout(pause);
        } else {
            let mut timer = Sleep::until(now + pause);
            poll_fn(|context| match Pin::new(&mut listener).poll(context) {
                Poll::Pending => Pin::new(&mut timer).poll(context),
                ready => ready,
            })
            .await;
        }
        true
    }

    /// Refuses a wait for `what` that is known to take `ms`, if that is longer than the timeout.
    pub fn check_feasible(&self, what: &str, ms: i64) -> Result<(), Error> {
        let timeout_ms = self.timeout.as_millis() as i64;
        if ms <= timeout_ms {
            return Ok(());
        }
        let (needed, timeout) = (format_duration(ms), format_duration(timeout_ms));
        Err(error!(
            Timeout,
            "waiting for {what} would take {needed}, and `timeout` is {timeout}; try again then"
        ))
    }

    /// The error for a deadline that passed while waiting for `what`.
    pub fn timed_out(&self, what: impl std::fmt::Display) -> Error {
        let timeout = format_duration(self.timeout.as_millis() as i64);
        error!(Timeout, "waited {timeout} for {what}; try again, or raise `timeout`")
    }
}

/// Runs a future that waits only through a blocking [`Wait`].
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a blocking wait never yields"),
    }
}

/// Locks a mutex, poisoned or not: what can panic under ours does so before any state changes.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
