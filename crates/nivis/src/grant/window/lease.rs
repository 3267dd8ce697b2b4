//! The thread that carries the state machine's requests to the store, from first claim to release.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use nivis_core::Result;
use nivis_core::window::{Level, Notice, Poll, Reply};

use super::records::Records;
use super::{Shared, State};
use crate::host::wait::{Wait, block_on, lock};
use crate::host::{contain, log};

/// Failed calls after which a release is given up. The worker id then lapses by itself.
const RELEASE_ATTEMPTS: u32 = 3;

/// The longest sleep. It is limited because a sleep notices neither a suspend of the host nor the
/// moves of an injected clock.
const MAX_SLEEP_MS: i64 = 10_000;

/// The pause before a clock that has panicked is read again.
const PANIC_PAUSE_MS: i64 = 250;

pub(super) fn spawn<const N: usize>(shared: &Arc<Shared<N>>, records: Arc<Records>) -> Result<()> {
    let driven = shared.clone();
    let spawned = crate::host::spawn("nivis-window", move || {
        if let Err(panic) = contain(|| driven.drive(&records)) {
            lock(&driven.state).panic = Some(panic);
        }
        // Drop this handle first, so that whoever waits for the release closes the store.
        drop(records);
        lock(&driven.state).release_is_over = true;
        driven.changed.notify(usize::MAX);
    });
    spawned.inspect_err(|_| lock(&shared.state).release_is_over = true)
}

impl<const N: usize> Shared<N> {
    fn drive(&self, records: &Records) {
        let mut failed_releases = 0;
        let mut state = lock(&self.state);
        while failed_releases < RELEASE_ATTEMPTS {
            let reading = contain(|| self.clock.read());
            state.panic = reading.as_ref().err().cloned();
            let Ok(now) = reading else {
                failed_releases += u32::from(state.closing);
                self.changed.notify(usize::MAX);
                state = self.sleep(state, PANIC_PAUSE_MS);
                continue;
            };
            let had_obstacle = state.window.leaser().obstacle().is_some();
            let poll = state.window.poll(now);
            let mut has_news = !had_obstacle && state.window.leaser().obstacle().is_some();
            let sleep_until = match poll {
                Poll::Done => return,
                Poll::Sleep(until) => Some(until),
                Poll::Ask(request) => {
                    drop(state);
                    let reply = contain(|| records.ask(request, self.clock.wall()));
                    let reply = reply.and_then(|reply| reply);
                    state = lock(&self.state);
                    self.expire(&mut state);
                    let is_setback = matches!(reply, Err(_) | Ok(Reply::Swap(false)));
                    state.window.handle(reply, contain(|| self.clock.read()).unwrap_or(now));
                    if is_setback && state.closing && state.window.leaser().failure().is_some() {
                        failed_releases += 1;
                        state.window.close();
                    }
                    has_news = true;
                    None
                }
            };
            let notices = state.window.take_notices();
            if has_news || !notices.is_empty() {
                drop(state);
                self.changed.notify(usize::MAX);
                notices.into_iter().for_each(|notice| self.log(notice));
                // A wake-up may have come while the lock was free, so poll again before sleeping.
                state = lock(&self.state);
            } else if let Some(until) = sleep_until {
                state = self.sleep(state, until - now.mono);
            }
        }
    }

    fn sleep<'a>(&self, state: MutexGuard<'a, State>, ms: i64) -> MutexGuard<'a, State> {
        let pause = Duration::from_millis(ms.clamp(1, MAX_SLEEP_MS).unsigned_abs());
        self.wake_leaser.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0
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
    /// to give up. If the store keeps failing, the timeout does.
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
            match (block_on(wait.until(changed, None)), failure) {
                (false, Some(cause)) => return Err(cause),
                (_, None) => wait.progressed(),
                (true, Some(_)) => {}
            }
        }
    }

    pub(super) fn close(&self) {
        if !self.process.is_current() {
            return;
        }
        let mut state = lock(&self.state);
        state.closing = true;
        self.expire(&mut state);
        state.window.close();
        drop(state);
        self.wake_leaser.notify_one();
        self.wake_ticker.notify_one();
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
