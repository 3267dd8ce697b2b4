//! The process's one ticker: a thread that visits the busy generators at the start of each
//! millisecond. It sleeps while none is busy, and ends when the last of them is closed.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nivis_core::Result;

use super::contain;
use super::fork::{PerProcess, Process};
use super::wait::lock;

const PERIOD_NS: u32 = 1_000_000;

/// Something that the ticker visits.
pub(crate) trait Tick: Send + Sync {
    /// Says whether to come again. All generators wait for it, so it must not block, log, or run
    /// any of the application's code.
    fn tick(&self) -> bool;
}

#[derive(Default)]
struct Ticker {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    seats: usize,
    /// Those that the thread has yet to pick up. It has room for every seat.
    newly_busy: Vec<Weak<dyn Tick>>,
    has_thread: bool,
    is_asleep: bool,
}

/// The right to be visited. The thread lives as long as any seat does.
pub(crate) struct Seat {
    ticker: &'static Ticker,
    process: Process,
}

impl Seat {
    pub fn new() -> Result<Self> {
        static TICKER: PerProcess<Ticker> = PerProcess::new();
        let ticker = TICKER.get();
        let mut state = lock(&ticker.state);
        if !state.has_thread {
            super::spawn("nivis-ticker", || ticker.run())?;
            state.has_thread = true;
        }
        state.seats += 1;
        let seats = state.seats;
        state.newly_busy.reserve(seats);
        Ok(Self { ticker, process: Process::current() })
    }

    /// Has `busy` visited until it declines. This neither allocates nor fails.
    pub fn call_for(&self, busy: Weak<dyn Tick>) {
        let mut state = lock(&self.ticker.state);
        state.newly_busy.push(busy);
        self.ticker.wake(state);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if self.process.is_current() {
            let mut state = lock(&self.ticker.state);
            state.seats -= 1;
            self.ticker.wake(state);
        }
    }
}

impl Ticker {
    fn wake(&self, mut state: MutexGuard<'_, State>) {
        if std::mem::take(&mut state.is_asleep) {
            drop(state);
            self.changed.notify_one();
        }
    }

    fn run(&self) {
        let mut busy = Vec::new();
        loop {
            let mut state = lock(&self.state);
            while busy.is_empty() && state.newly_busy.is_empty() {
                if state.seats == 0 {
                    state.has_thread = false;
                    return;
                }
                state.is_asleep = true;
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
            busy.append(&mut state.newly_busy);
            drop(state);
            sleep_until_next_tick();
            busy.retain(|it| contain(|| it.upgrade().is_some_and(|it| it.tick())).unwrap_or(true));
        }
    }
}

/// Waking as the wall clock's millisecond changes makes a cached time the true one for most of it.
fn sleep_until_next_tick() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    std::thread::sleep(Duration::new(0, PERIOD_NS - now.subsec_nanos() % PERIOD_NS));
}
