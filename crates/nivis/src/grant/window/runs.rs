//! The cached clock: when runs are opened and closed, and how their time is kept true.
//!
//! A *quiet* generator opens no run. Each caller takes the lock and reads the clock, and no thread
//! wakes for it. A *busy* one is visited by the ticker each millisecond, which closes the run and
//! opens the next, so that callers find one open.
//!
//! The ticker can be late, or frozen with the whole process. So each run has dates between which it
//! is good, and the callers whom the dispenser picks compare those with the clock.

use std::sync::TryLockError;
use std::sync::atomic::Ordering;

use nivis_core::Result;
use nivis_core::time::{MonoMs, Reading};
use nivis_core::window::{Span, Take};

use super::{Shared, State};
use crate::grant::dispenser::{Dates, Draw, MAX_RUN};
use crate::host::clock::{Clock, SystemClock};
use crate::host::ticker::{Seat, Tick};

/// This many calls within [`BUSY_MS`] make a generator busy.
const BUSY_CALLS: u64 = 32;
const BUSY_MS: i64 = 10;

/// It stays busy for this many ticks, and for as many again if it has kept up that rate.
const SPELL_TICKS: i64 = 100;
const SPELL_IDS: u64 = BUSY_CALLS * (SPELL_TICKS / BUSY_MS).unsigned_abs();

/// The beat is odd while the generator is busy, so a step that leaves it so is two.
const BEAT_STEP: u64 = 2;

pub(super) struct Runs {
    /// `None` under the precise clock, and once the generator is closed.
    seat: Option<Seat>,
    pace: Pace,
    /// How many IDs the open run had when they were last counted, and its dates.
    open: Option<(u64, Dates)>,
}

enum Pace {
    Quiet { since: MonoMs, calls: u64 },
    Busy { ticks: i64, ids: u64 },
}

impl Pace {
    const QUIET: Self = Self::Quiet { since: MonoMs(0), calls: 0 };
    const BUSY: Self = Self::Busy { ticks: 0, ids: 0 };
}

impl Runs {
    pub fn new(is_precise: bool) -> Result<Self> {
        let seat = (!is_precise).then(Seat::new).transpose()?;
        Ok(Self { seat, pace: Pace::QUIET, open: None })
    }

    /// Counts the IDs that were drawn from the open run, which now has `left`.
    fn count_drawn(&mut self, left: u64) {
        if let (Some((had, _)), Pace::Busy { ids, .. }) = (&mut self.open, &mut self.pace) {
            *ids += std::mem::replace(had, left) - left;
        }
    }

    /// Counts a visit of the ticker, and says whether the generator is still busy.
    fn count_tick(&mut self) -> bool {
        let Pace::Busy { ticks, ids } = &mut self.pace else { return false };
        *ticks += 1;
        if *ticks == SPELL_TICKS {
            self.pace = if *ids < SPELL_IDS { Pace::QUIET } else { Pace::BUSY };
        }
        self.seat.is_some() && matches!(self.pace, Pace::Busy { .. })
    }

    /// Opens no more runs.
    pub fn stop(&mut self) {
        self.seat = None;
    }
}

pub(super) enum Refill<const N: usize> {
    Drawn(Draw<N>),
    /// Milliseconds to wait, as in [`Take`].
    AwaitClock(i64),
    AwaitStore(i64),
}

impl<const N: usize> Shared<N> {
    /// Whether the IDs of a draw may be handed out. If not, the caller must [`refill`](Self::refill).
    #[inline]
    pub(super) fn is_fresh(&self, draw: &Draw<N>) -> bool {
        // After a pause this code is cold, so the system's clock is read without the indirection.
        let wall = || if self.clock_is_injected { self.clock.wall() } else { SystemClock.wall() };
        draw.check.is_none_or(|dates| dates.hold(wall().0))
    }

    /// Serves a caller that the dispenser could not.
    pub(super) fn refill(&self, state: &mut State<N>, wanted: u64) -> Result<Refill<N>> {
        let now = self.clock.read();
        // Someone may have opened a run while this caller waited for the lock.
        if state.runs.open.is_some_and(|(_, dates)| dates.hold(now.wall.0))
            && let Some(draw) = self.dispenser.draw_up_to(wanted)
        {
            return Ok(Refill::Drawn(draw));
        }
        self.close_run(state);
        let extra = if self.count_call(&mut state.runs, now.mono) { MAX_RUN } else { 0 };
        let taken = state.window.take(now, wanted.saturating_add(extra));
        self.nudge_leaser(state);
        let span = match taken? {
            Take::Span(span) => span,
            Take::AwaitClock(ms) => return Ok(Refill::AwaitClock(ms)),
            Take::AwaitStore(ms) => return Ok(Refill::AwaitStore(ms)),
        };
        let count = wanted.min(span.count);
        let draw = Draw { payload: (self.stamp)(span)?, index: 0, count, check: None };
        if span.count > count {
            let rest = Span { sequence: span.sequence + count, count: span.count - count, ..span };
            self.open_run(state, rest, now)?;
        }
        Ok(Refill::Drawn(draw))
    }

    /// Counts a call that took the lock, and says whether the generator is busy.
    fn count_call(&self, runs: &mut Runs, now: MonoMs) -> bool {
        let Some(seat) = &runs.seat else { return false };
        match &mut runs.pace {
            Pace::Busy { ids, .. } => *ids += 1,
            Pace::Quiet { since, calls } => {
                if now - *since >= BUSY_MS {
                    (*since, *calls) = (now, 0);
                }
                *calls += 1;
                if *calls < BUSY_CALLS {
                    return false;
                }
                runs.pace = Pace::BUSY;
                self.beat.fetch_add(1, Ordering::Release);
                seat.call_for(self.this.clone());
            }
        }
        true
    }

    /// Opens `span`, which the state machine gave at `now`. An error gives it back.
    fn open_run(&self, state: &mut State<N>, span: Span, now: Reading) -> Result<()> {
        let payload = (self.stamp)(span).inspect_err(|_| state.window.give_back(span.count))?;
        // The last date is the first millisecond after the tick, which is the ticker's leeway.
        let first = now.wall.0;
        let dates = Dates { first, last: first.saturating_add(state.window.tick_left_ms()) };
        self.dispenser.open(payload, span.count, dates);
        state.runs.open = Some((span.count, dates));
        Ok(())
    }

    fn close_run(&self, state: &mut State<N>) {
        if state.runs.open.is_some() {
            let unused = self.dispenser.close();
            state.window.give_back(unused);
            state.runs.count_drawn(unused);
            state.runs.open = None;
        }
    }

    /// Replaces the run with one for callers yet to come, unless the clock is still in its tick.
    fn refresh(&self, state: &mut State<N>, left: u64) {
        let now = self.clock.read();
        let is_current = |(_, dates): (u64, Dates)| (dates.first..dates.last).contains(&now.wall.0);
        if left > 0 && state.runs.open.is_some_and(is_current) {
            return;
        }
        self.close_run(state);
        state.window.observe(now);
        // Waking a lease can mean starting a thread, so that is left to the next caller.
        if !state.window.is_due()
            && let Some(span) = state.window.offer(now, MAX_RUN)
        {
            // The next caller meets the same error, and reports it.
            self.open_run(state, span, now).ok();
        }
    }

    /// Closes the run and withdraws the batches that threads keep.
    pub(super) fn expire(&self, state: &mut State<N>) {
        self.close_run(state);
        self.beat.fetch_add(BEAT_STEP, Ordering::Release);
    }

    /// The beat, if the generator is busy, so that the ticker will soon change it.
    pub(super) fn busy_beat(&self) -> Option<u64> {
        Some(self.beat.load(Ordering::Acquire)).filter(|beat| beat % BEAT_STEP == 1)
    }
}

impl<const N: usize> Tick for Shared<N> {
    fn tick(&self) -> bool {
        let state = &mut *match self.state.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(state)) => state.into_inner(),
            Err(TryLockError::WouldBlock) => {
                self.beat.fetch_add(BEAT_STEP, Ordering::Release);
                return true;
            }
        };
        let left = self.dispenser.remaining();
        state.runs.count_drawn(left);
        let is_busy = state.runs.count_tick();
        // The application's own clock might block or panic, so only its callers read that.
        if is_busy && !self.clock_is_injected {
            self.refresh(state, left);
        } else {
            self.close_run(state);
        }
        self.beat.fetch_add(if is_busy { BEAT_STEP } else { 1 }, Ordering::Release);
        is_busy
    }
}
