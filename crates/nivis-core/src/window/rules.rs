//! What a time-based generator is told before it starts.

use std::ops::RangeInclusive;

use crate::time::UnixMs;

/// Which IDs there are. Time is cut into *ticks*, and each worker id has a sequence in each tick.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// The start of the first tick.
    pub epoch: UnixMs,
    /// The length of a tick.
    pub tick_ms: i64,
    /// The first instant that does not fit.
    pub end: UnixMs,
    /// How many worker ids there are.
    pub workers: u64,
    /// How many IDs one worker has in one tick.
    pub sequences: u64,
}

impl Geometry {
    /// The start of the tick that holds `time`.
    pub fn tick_of(&self, time: UnixMs) -> UnixMs {
        match self.tick_ms {
            1 => time,
            tick_ms => time - (time - self.epoch).rem_euclid(tick_ms),
        }
    }
}

/// What to do when the wall clock steps back below a time at which an ID was issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnClockBack {
    /// Go on from the last ID.
    Continue,
    /// Wait for the clock if it is within the tolerance, else refuse.
    Wait,
    /// Take other worker ids and use the true time, if the step is larger than `max_lead`.
    SwitchWorker,
    /// Refuse.
    Error,
}

/// The settings of one generator. Durations are in milliseconds.
#[derive(Clone, Debug)]
pub struct Rules {
    /// Which IDs there are.
    pub geometry: Geometry,
    /// The worker ids that may be claimed.
    pub workers: RangeInclusive<u64>,
    /// Whether `worker = N` chose those ids, so that they are wanted whoever held them last.
    pub pinned: bool,
    /// Whether to claim the highest free id rather than the lowest.
    pub descending: bool,
    /// How many worker ids to hold at once. Each is a *lane*.
    pub lanes: usize,
    /// The first tick that may be used.
    pub first_tick: UnixMs,
    /// How far ahead a grant reaches: at least six whole ticks.
    pub window_ms: i64,
    /// How far IDs may run ahead of the clock.
    pub max_lead_ms: i64,
    /// How far IDs may fall behind the clock.
    pub max_lag_ms: i64,
    /// The largest forward jump, or distance from the store's clock, that is taken on trust.
    pub max_skew_ms: i64,
    /// The policy for a clock that steps back.
    pub on_clock_back: OnClockBack,
    /// The longest step that [`OnClockBack::Wait`] waits out.
    pub clock_tolerance_ms: i64,
    /// Whether the sequence starts at random in a new tick, unless the last tick was filled.
    pub random_start: bool,
    /// The advice to give once the time field is used up.
    pub successor: String,
    /// Whether the writes go to a stand-in for the store, only to learn if a start would succeed.
    /// Nothing is then waited for, and a pinned id counts as free unless another host holds it.
    pub is_rehearsal: bool,
}

impl Rules {
    /// The defaults for `geometry`.
    pub fn new(geometry: Geometry) -> Self {
        let mut rules = Self {
            geometry,
            workers: 0..=geometry.workers - 1,
            pinned: false,
            descending: false,
            lanes: 1,
            first_tick: geometry.epoch,
            window_ms: 0,
            max_lead_ms: geometry.tick_ms.max(1000),
            max_lag_ms: 3_600_000,
            max_skew_ms: 60_000,
            on_clock_back: OnClockBack::Continue,
            clock_tolerance_ms: 2000,
            random_start: true,
            successor: String::new(),
            is_rehearsal: false,
        };
        rules.set_window(60_000);
        rules
    }

    /// Sets the window, rounded up to whole ticks and to at least six.
    pub fn set_window(&mut self, window_ms: i64) {
        let tick_ms = self.geometry.tick_ms;
        self.window_ms = ((window_ms + tick_ms - 1) / tick_ms).max(6) * tick_ms;
    }

    /// A sixth of the window in whole ticks. Renewals come this often, and the last sixth of a
    /// grant is kept for issuing through an outage.
    pub fn sixth_ms(&self) -> i64 {
        self.window_ms / self.geometry.tick_ms / 6 * self.geometry.tick_ms
    }

    /// How much of the end of a grant is kept for coasting.
    pub fn coast_ms(&self) -> i64 {
        if self.max_lag_ms == 0 { self.geometry.tick_ms } else { self.sixth_ms() }
    }

    /// How far ahead of the clock a healthy holder may leave its horizon when it releases.
    pub(super) fn reach_ms(&self) -> i64 {
        self.max_lead_ms + self.geometry.tick_ms
    }
}
