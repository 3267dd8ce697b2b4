//! Runs the window protocol for one generator, whatever its IDs look like.
//!
//! A *run* is a stretch of IDs that lies open in the dispenser, where callers draw without a lock.
//! It is made of a span from the state machine: the IDs of one worker id in one tick. When none is
//! open, a caller takes the lock, reads the clock and asks for a span itself. [`runs`] says when
//! they are opened, and [`lease`] keeps the grants coming.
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
mod runs;
mod workers;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use event_listener::Event;
use nivis_core::time::format_duration;
use nivis_core::window::{Holder, Rules, Window};
use nivis_core::{Error, Result};

pub(crate) use config::WindowConfig;
pub use lending::Borrower;
pub(crate) use neighbour::Neighbour;
pub(crate) use nivis_core::window::{Geometry, Span};
pub use workers::{Worker, WorkerState};

use self::lease::Resting;
use self::lending::Refusals;
use self::records::Records;
use self::runs::{Refill, Runs};
use crate::Status;
use crate::grant::dispenser::{Dispenser, Draw, Ticket};
use crate::host::clock::Clock;
use crate::host::fork::Process;
use crate::host::pool::Pool;
use crate::host::wait::{Wait, block_on, lock};
use crate::host::{Environment, random};
use crate::state::Watch;

/// Works out what all IDs of a span are made from, such as its first Snowflake ID.
type Stamp<const N: usize> = Box<dyn Fn(Span) -> Result<[u64; N]> + Send + Sync>;

/// A running generator. Clones share it, and dropping the last gives its worker ids back.
#[derive(Clone)]
pub(crate) struct WindowDriver<const N: usize> {
    shared: Arc<Shared<N>>,
    owner: Arc<Owner<N>>,
}

/// Counts the handles apart from the lease, which keeps `Shared` alive too.
struct Owner<const N: usize>(Arc<Shared<N>>);

/// What a call reads comes first. What the ticker writes comes last, on other cache lines.
#[repr(C)]
struct Shared<const N: usize> {
    dispenser: Dispenser<N>,
    process: Process,
    /// An injected clock may move at any speed, so nobody can tell how long a wait for it will take.
    clock_is_injected: bool,
    clock: Arc<dyn Clock>,
    name: String,
    stamp: Stamp<N>,
    timeout: Duration,
    pool: Arc<Pool>,
    this: Weak<Self>,
    /// Fires after each reply of the store, and on closing.
    changed: Event,
    /// The lease owns them, so that the store closes when that ends.
    records: Weak<Records>,
    refusals: Mutex<Refusals>,
    /// Rises whenever IDs that a thread drew earlier, and kept, must no longer be handed out.
    beat: AtomicU64,
    state: Mutex<State<N>>,
}

struct State<const N: usize> {
    window: Window,
    runs: Runs,
    /// `None` while a thread of the pool works on the lease, and once that is over.
    lease: Option<Resting<N>>,
    closing: bool,
    /// The panic that keeps the lease from being renewed, for as long as it does.
    panic: Option<Error>,
    /// Whether the lease has ended, or waiting for it was given up.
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
        window.reserve(reserved);
        let runs = Runs::new(settings.precise.unwrap_or(host.clock_is_injected))?;
        let records = Arc::new(Records::new(watch, space, &settings.rules));
        let shared = Arc::new_cyclic(|this| Shared {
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
                runs,
                lease: None,
                closing: false,
                panic: None,
                release_is_over: false,
            }),
            pool: host.leases.clone(),
            this: this.clone(),
            changed: Event::new(),
            records: Arc::downgrade(&records),
            refusals: Mutex::default(),
        });
        let watch = |neighbour| neighbour::watch(&shared, neighbour, &host.lookouts);
        lease::start(&shared, records, settings.neighbour.clone().map(watch).transpose()?)?;
        let driver = Self { owner: Arc::new(Owner(shared.clone())), shared };
        driver.shared.await_first_grant()?;
        Ok(driver)
    }

    /// One ID from the open run, or a ticket for [`draw_slowly`](Self::draw_slowly).
    #[inline(always)]
    pub fn draw(&self) -> Result<Draw<N>, Ticket> {
        let draw = self.shared.dispenser.draw_unless_checked()?;
        if self.shared.process.is_current() { Ok(draw) } else { Err(Ticket::VOID) }
    }

    /// One ID, for a caller that [`draw`](Self::draw) did not serve. It blocks if need be.
    #[inline]
    pub fn draw_slowly(&self, ticket: Ticket) -> Result<Draw<N>> {
        let shared = &*self.shared;
        shared.process.check()?;
        match shared.dispenser.redeem(ticket).filter(|draw| shared.is_fresh(draw)) {
            Some(draw) => Ok(draw),
            None => block_on(self.draw_locking(1, &mut Wait::blocking(shared.timeout))),
        }
    }

    /// Between one and `wanted` IDs, waiting for the clock or the store if need be.
    pub async fn draw_waiting(&self, wanted: u64, wait: &mut Wait) -> Result<Draw<N>> {
        let shared = &*self.shared;
        shared.process.check()?;
        match shared.dispenser.draw_up_to(wanted).filter(|draw| shared.is_fresh(draw)) {
            Some(draw) => Ok(draw),
            None => self.draw_locking(wanted, wait).await,
        }
    }

    async fn draw_locking(&self, wanted: u64, wait: &mut Wait) -> Result<Draw<N>> {
        let shared = &*self.shared;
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
        self.shared.busy_beat()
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
        self.shared.nudge_leaser(&mut state);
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

impl<const N: usize> Shared<N> {
    fn label(&self) -> String {
        format!("generator {:?}", self.name)
    }
}
