//! The thread that carries the state machine's requests to the store, from first claim to release.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use nivis_core::Result;
use nivis_core::window::{Level, Notice, Poll};

use super::Shared;
use super::records::Records;
use crate::host::wait::{Wait, block_on, lock};

/// Failed calls after which a release is given up. The worker id then lapses by itself.
const RELEASE_ATTEMPTS: u32 = 3;

/// The longest sleep. It is limited because a sleep notices neither a suspend of the host nor the
/// moves of an injected clock.
const MAX_SLEEP_MS: i64 = 10_000;

pub(super) fn spawn<const N: usize>(shared: &Arc<Shared<N>>, records: Records) -> Result<()> {
    let driven = shared.clone();
    let spawned = crate::host::spawn("nivis-window", move || {
        driven.drive(&records);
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
            let now = self.clock.read();
            let had_obstacle = state.window.leaser().obstacle().is_some();
            let poll = state.window.poll(now);
            if !had_obstacle && state.window.leaser().obstacle().is_some() {
                self.changed.notify(usize::MAX);
            }
            match poll {
                Poll::Done => return,
                Poll::Sleep(until) => {
                    let pause =
                        Duration::from_millis((until - now.mono).clamp(1, MAX_SLEEP_MS) as u64);
                    let woken = self.wake_leaser.wait_timeout(state, pause);
                    state = woken.unwrap_or_else(PoisonError::into_inner).0;
                }
                Poll::Ask(request) => {
                    drop(state);
                    let reply = records.ask(request, self.clock.wall());
                    state = lock(&self.state);
                    self.expire(&mut state);
                    let has_failed = reply.is_err();
                    state.window.handle(reply, self.clock.read());
                    if has_failed && state.closing {
                        failed_releases += 1;
                        state.window.close();
                    }
                    let notices = state.window.take_notices();
                    drop(state);
                    self.changed.notify(usize::MAX);
                    notices.into_iter().for_each(|notice| self.log(notice));
                    state = lock(&self.state);
                }
            }
        }
    }

    fn log(&self, notice: Notice) {
        let generator = &self.name;
        match notice.level() {
            Level::Info => tracing::info!(generator, "{notice}"),
            Level::Warning => tracing::warn!(generator, "{notice}"),
            Level::Alarm => tracing::error!(generator, "{notice}"),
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
            if let Some(cause) = state.window.leaser().obstacle().or(lasting) {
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
                return tracing::warn!(generator = &self.name, "{text}");
            }
        }
    }
}
