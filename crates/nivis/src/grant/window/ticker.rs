//! The cached clock: a thread that ends the open run every millisecond, and parks when idle.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use nivis_core::Result;

use super::{BUSY_CALLS, Shared, State};
use crate::host::wait::lock;

/// How stale the time in an ID may be, as long as the ticker thread gets to run.
const PERIOD: Duration = Duration::from_millis(1);

pub(super) struct Ticker {
    enabled: bool,
    parked: bool,
    /// Whether anything has been handed out that the next tick must expire.
    armed: bool,
    /// IDs drawn from runs in this period, counting the open run as drawn.
    drawn: u64,
    busy: bool,
}

impl Ticker {
    pub fn new(enabled: bool) -> Self {
        Self { enabled, parked: false, armed: false, drawn: 0, busy: false }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Whether the last period drew enough to open the next run straight away.
    pub fn was_busy(&self) -> bool {
        self.busy
    }

    pub fn opened(&mut self, count: u64) {
        self.drawn += count;
    }

    pub fn closed(&mut self, unused: u64) {
        self.drawn -= unused;
    }
}

impl<const N: usize> Shared<N> {
    /// Makes sure that a tick comes soon. Returns false under the precise clock.
    pub(super) fn keep_ticking(&self, state: &mut State) -> bool {
        state.ticker.armed = true;
        if std::mem::take(&mut state.ticker.parked) {
            self.wake_ticker.notify_one();
        }
        state.ticker.enabled
    }
}

pub(super) fn spawn<const N: usize>(shared: &Arc<Shared<N>>) -> Result<()> {
    let shared = shared.clone();
    crate::host::spawn("nivis-ticker", move || {
        let mut state = lock(&shared.state);
        while !state.closing {
            if state.ticker.armed || state.ticker.busy {
                drop(state);
                std::thread::sleep(PERIOD);
                state = lock(&shared.state);
                shared.expire(&mut state);
                let ticker = &mut state.ticker;
                ticker.busy = std::mem::take(&mut ticker.drawn) >= BUSY_CALLS.into();
                ticker.armed = false;
            } else {
                state.ticker.parked = true;
                state = shared.wake_ticker.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    })
}
