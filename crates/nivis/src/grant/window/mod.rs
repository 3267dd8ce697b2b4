//! Runs the window protocol for one generator, whatever its IDs look like.
//!
//! A *run* is a stretch of IDs that lies open in the dispenser, where callers draw without a lock.
//! When none is open, a caller takes the lock, reads the clock and asks the state machine for a
//! span: the IDs of one worker id in one tick. If the generator is busy, the rest of that span is
//! left open as the next run. A ticker thread closes each run after a millisecond, so that the time
//! in its IDs stays fresh; that is all that `clock = "cached"` means. A quiet generator opens no
//! run, so its times are exact and its ticker sleeps.
//!
//! 1. The state machine counts an open run as issued, until closing it gives the rest back.
//! 2. The run is closed before the state machine gives a span, gets a reply or is closed.

mod config;
pub(crate) mod home;
pub(crate) mod horizons;
mod lease;
mod lending;
mod neighbour;
mod records;
mod ticker;
mod workers;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;
use nivis_core::time::{MonoMs, format_duration};
use nivis_core::window::{Holder, Rules, Take, Window};
use nivis_core::{Error, Result};

pub(crate) use config::WindowConfig;
pub use lending::Borrower;
pub(crate) use neighbour::Neighbour;
pub(crate) use nivis_core::window::{Geometry, Span};
pub use workers::{Worker, WorkerState};

use self::records::Records;
use crate::Status;
use crate::grant::dispenser::{Dispenser, Draw, MAX_RUN};
use crate::host::clock::Clock;
use crate::host::fork::Process;
use crate::host::wait::{Wait, lock};
use crate::host::{Environment, random};
use crate::state::Watch;

/// Calls in one millisecond from which opening a run saves more than waking the ticker costs.
const BUSY_CALLS: u32 = 32;

/// Works out what all IDs of a span are made from, such as its first Snowflake ID.
type Stamp<const N: usize> = Box<dyn Fn(Span) -> Result<[u64; N]> + Send + Sync>;

/// A running generator. Clones share it, and dropping the last gives its worker ids back.
#[derive(Clone)]
pub(crate) struct WindowDriver<const N: usize> {
    shared: Arc<Shared<N>>,
    owner: Arc<Owner<N>>,
}

/// Counts the handles apart from the background threads, which keep `Shared` alive too.
struct Owner<const N: usize>(Arc<Shared<N>>);

struct Shared<const N: usize> {
    dispenser: Dispenser<N>,
    process: Process,
    /// Rises whenever IDs that a thread drew earlier, and kept, must no longer be handed out.
    beat: AtomicU64,
    name: String,
    stamp: Stamp<N>,
    clock: Arc<dyn Clock>,
    /// An injected clock may move at any speed, so nobody can tell how long a wait for it will take.
    clock_is_injected: bool,
    timeout: Duration,
    state: Mutex<State>,
    wake_leaser: Condvar,
    wake_ticker: Condvar,
    /// Fires after each reply of the store, and on closing.
    changed: Event,
    /// The lease thread owns them, so that the store closes when that ends.
    records: Weak<Records>,
    /// The clients that could not be lent a worker id, each with the time of its last try.
    refused_borrowers: Mutex<HashMap<String, Instant>>,
}

struct State {
    window: Window,
    ticker: ticker::Ticker,
    /// The millisecond in which a caller last took the lock, and how many did so in it.
    calls: (MonoMs, u32),
    closing: bool,
    /// The panic that keeps the lease thread from its work, for as long as it does.
    panic: Option<Error>,
    /// Whether the lease thread has ended, or waiting for it was given up.
    release_is_over: bool,
}

impl<const N: usize> WindowDriver<N> {
    /// Claims worker ids of `space`, blocking until it has them all or cannot.
    pub fn start(
        name: &str,
        space: &str,
        watch: Arc<Watch>,
        host: &Environment,
        settings: &WindowConfig,
        stamp: impl Fn(Span) -> Result<[u64; N]> + Send + Sync + 'static,
    ) -> Result<Self> {
        let host_name = gethostname::gethostname().to_string_lossy().into_owned();
        let holder = Holder::new(host_name, std::process::id());
        let reserved =
            settings.neighbour.as_ref().map(|ask| ask()).transpose()?.unwrap_or_default();
        let rules = Rules { is_rehearsal: host.is_rehearsal, ..settings.rules.clone() };
        let rules = records::above_floor(rules, &watch);
        let mut window = Window::new(rules, holder, random()?, host.clock.read());
        window.reserve(reserved.clone());
        let is_precise = settings.precise.unwrap_or(host.clock_is_injected);
        let records = Arc::new(Records::new(watch, space, &settings.rules));
        let shared = Arc::new(Shared {
            dispenser: Dispenser::new(),
            process: host.process,
            beat: AtomicU64::new(0),
            name: name.to_owned(),
            stamp: Box::new(stamp),
            clock: host.clock.clone(),
            clock_is_injected: host.clock_is_injected,
            timeout: host.timeout,
            state: Mutex::new(State {
                window,
                ticker: ticker::Ticker::new(!is_precise),
                calls: (MonoMs(0), 0),
                closing: false,
                panic: None,
                release_is_over: false,
            }),
            wake_leaser: Condvar::new(),
            wake_ticker: Condvar::new(),
            changed: Event::new(),
            records: Arc::downgrade(&records),
            refused_borrowers: Mutex::default(),
        });
        let driver = Self { owner: Arc::new(Owner(shared.clone())), shared };
        lease::spawn(&driver.shared, records)?;
        if !is_precise {
            ticker::spawn(&driver.shared)?;
        }
        if let Some(neighbour) = &settings.neighbour {
            neighbour::spawn(&driver.shared, neighbour.clone(), reserved)?;
        }
        driver.shared.await_first_grant()?;
        Ok(driver)
    }

    /// One ID from the open run. On `None`, call [`draw_waiting`](Self::draw_waiting).
    #[inline(always)]
    pub fn draw(&self) -> Option<Draw<N>> {
        self.shared.dispenser.draw().filter(|_| self.shared.process.is_current())
    }

    /// Between one and `wanted` IDs, waiting for the clock or the store if need be.
    pub async fn draw_waiting(&self, wanted: u64, wait: &mut Wait) -> Result<Draw<N>> {
        let shared = &*self.shared;
        shared.process.check()?;
        if let Some(draw) = shared.dispenser.draw_up_to(wanted) {
            return Ok(draw);
        }
        let in_context = |cause: Error| cause.context(shared.label());
        loop {
            let (changed, pause_ms, what) = {
                let mut state = lock(&shared.state);
                match shared.refill(&mut state, wanted).map_err(in_context)? {
                    Refill::Drawn(draw) => {
                        wait.progressed();
                        return Ok(draw);
                    }
                    Refill::AwaitClock(ms) => {
                        let what = "the clock to catch up";
                        if !shared.clock_is_injected {
                            wait.check_feasible(what, ms).map_err(in_context)?;
                        }
                        (shared.changed.listen(), ms, what)
                    }
                    Refill::AwaitStore(ms) => {
                        (shared.changed.listen(), ms, "a grant from the store")
                    }
                }
            };
            if !wait.until(changed, Some(Duration::from_millis(pause_ms as u64))).await {
                if let Some(panic) = lock(&shared.state).panic.clone() {
                    return Err(in_context(panic));
                }
                let rest = format!("{what}, which may take {} more", format_duration(pause_ms));
                let what = if pause_ms > 1000 { &rest } else { what };
                return Err(in_context(wait.timed_out(what)));
            }
        }
    }

    /// Changes when IDs that were drawn and kept have gone stale, or must not be used.
    #[inline(always)]
    pub fn beat(&self) -> Option<u64> {
        self.shared.process.is_current().then(|| self.shared.beat.load(Ordering::Relaxed))
    }

    /// The current beat, if the ticker is running and so will change it soon.
    pub fn ticking_beat(&self) -> Option<u64> {
        self.shared.process.check().ok()?;
        let mut state = lock(&self.shared.state);
        (!state.closing && self.shared.keep_ticking(&mut state)).then(|| self.beat())?
    }

    /// The longest that a call waits without progress.
    pub fn timeout(&self) -> Duration {
        self.shared.timeout
    }

    pub fn status(&self) -> Status {
        if let Err(forked) = self.shared.process.check() {
            return Status::of(Err(forked));
        }
        let mut state = lock(&self.shared.state);
        let (health, window) = state.window.status(self.shared.clock.read());
        self.shared.nudge_leaser(&state);
        let health = match state.panic.clone() {
            Some(panic) => health.map(|_| Some(panic.clone())).map_err(|_| panic),
            None => health,
        };
        Status { window: Some(window), ..Status::of(health) }
    }

    /// Stops issuing and waits, within the timeout, until the worker ids are given back.
    pub fn close(&self) {
        self.owner.0.close();
    }
}

impl<const N: usize> Drop for Owner<N> {
    fn drop(&mut self) {
        self.0.close();
    }
}

enum Refill<const N: usize> {
    Drawn(Draw<N>),
    /// Milliseconds to wait, as in [`Take`].
    AwaitClock(i64),
    AwaitStore(i64),
}

impl<const N: usize> Shared<N> {
    fn label(&self) -> String {
        format!("generator {:?}", self.name)
    }

    fn refill(&self, state: &mut State, wanted: u64) -> Result<Refill<N>> {
        // Another caller may have opened a run while this one waited for the lock.
        if let Some(draw) = self.dispenser.draw_up_to(wanted) {
            return Ok(Refill::Drawn(draw));
        }
        self.close_run(state);
        let now = self.clock.read();
        let calls = if state.calls.0 == now.mono { state.calls.1.saturating_add(1) } else { 1 };
        state.calls = (now.mono, calls);
        let is_busy = calls >= BUSY_CALLS || state.ticker.was_busy();
        let extra = if is_busy && state.ticker.is_enabled() { MAX_RUN } else { 0 };
        let taken = state.window.take(now, wanted.saturating_add(extra));
        self.nudge_leaser(state);
        let span = match taken? {
            Take::Span(span) => span,
            Take::AwaitClock(ms) => return Ok(Refill::AwaitClock(ms)),
            Take::AwaitStore(ms) => return Ok(Refill::AwaitStore(ms)),
        };
        let count = wanted.min(span.count);
        let draw = Draw { payload: (self.stamp)(span)?, index: 0, count };
        if span.count > count {
            let rest = Span { sequence: span.sequence + count, count: span.count - count, ..span };
            self.dispenser.open((self.stamp)(rest)?, rest.count);
            state.ticker.opened(rest.count);
            self.keep_ticking(state);
        }
        Ok(Refill::Drawn(draw))
    }

    fn close_run(&self, state: &mut State) {
        let unused = self.dispenser.close();
        state.window.give_back(unused);
        state.ticker.closed(unused);
    }

    /// Closes the run and withdraws the batches that threads keep.
    fn expire(&self, state: &mut State) {
        self.close_run(state);
        self.beat.fetch_add(1, Ordering::Relaxed);
    }

    fn nudge_leaser(&self, state: &State) {
        if state.window.is_due() {
            self.wake_leaser.notify_one();
        }
    }
}
