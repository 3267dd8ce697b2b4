//! Decides which wall clock readings to believe.
//!
//! A step back is believed at once, since it can spoil nothing. A jump forward would be written
//! into a horizon that is never lowered. So it is doubted, and time goes on by the monotonic clock,
//! until the store's clock agrees with the jump or, if the store has none, the jump has lasted a
//! window. For the same reason, nothing is claimed before the two clocks have been compared once.

use crate::time::{MonoMs, Reading, UnixMs, format_duration};
use crate::window::{Notice, Rules};
use crate::{Result, error};

/// How often to ask the store's clock about a doubted time.
pub(super) const ASK_TIME_MS: i64 = 1000;

#[derive(Debug)]
pub(in crate::window) struct Timekeeper {
    max_skew_ms: i64,
    window_ms: i64,
    /// The time to act on, as of the latest reading.
    now: Reading,
    /// The latest time believed. Coming back up to it, after a step back, is no jump.
    highest: UnixMs,
    doubt: Option<Doubt>,
    store_has_clock: bool,
    /// Whether the first comparison with the store's clock has passed.
    pub is_checked: bool,
    /// The earliest time to ask the store's clock again.
    pub ask_at: MonoMs,
    pub steps_back: u64,
    pub jumps_forward: u64,
    /// Both counts as of the last notice.
    reported: (u64, u64),
}

#[derive(Clone, Copy, Debug)]
struct Doubt {
    since: MonoMs,
    by_ms: i64,
}

impl Timekeeper {
    pub fn new(rules: &Rules, first: Reading) -> Self {
        Self {
            max_skew_ms: rules.max_skew_ms,
            window_ms: rules.window_ms,
            now: first,
            highest: UnixMs(i64::MIN),
            doubt: None,
            store_has_clock: true,
            is_checked: false,
            ask_at: first.mono,
            steps_back: 0,
            jumps_forward: 0,
            reported: (0, 0),
        }
    }

    /// The time to act on, given a new reading.
    pub fn observe(&mut self, reading: Reading) -> Reading {
        let expected = self.now.wall + (reading.mono - self.now.mono);
        if reading.wall > expected.max(self.highest) + self.max_skew_ms {
            let by_ms = reading.wall - expected;
            let same = self.doubt.filter(|doubt| (doubt.by_ms - by_ms).abs() <= self.max_skew_ms);
            self.jumps_forward += u64::from(same.is_none());
            let doubt = *self.doubt.insert(same.unwrap_or(Doubt { since: reading.mono, by_ms }));
            if self.store_has_clock || reading.mono - doubt.since < self.window_ms {
                self.now = Reading { wall: expected, mono: reading.mono };
                return self.now;
            }
        }
        self.steps_back += u64::from(reading.wall < self.now.wall);
        self.believe(reading);
        reading
    }

    /// The time believed at the latest reading.
    pub fn now(&self) -> Reading {
        self.now
    }

    /// Whether it is time to ask the store's clock.
    pub fn must_ask(&self, now: MonoMs) -> bool {
        (!self.is_checked || (self.store_has_clock && self.doubt.is_some())) && now >= self.ask_at
    }

    /// Takes the store's time. Returns the result of the first comparison, until that has passed.
    pub fn told(
        &mut self,
        time: Option<UnixMs>,
        asked: MonoMs,
        reading: Reading,
    ) -> Option<Result<()>> {
        self.store_has_clock = time.is_some();
        let believed = self.now;
        let differing = time.filter(|&time| !self.confirm(reading, asked, time));
        if self.is_checked {
            return None;
        }
        let Some(time) = differing.filter(|&time| !self.confirm(believed, asked, time)) else {
            self.is_checked = true;
            return Some(Ok(()));
        };
        Some(Err(error!(
            Clock,
            "this host's clock ({}) is {} away from the store's ({time}), past max_skew ({}); \
             set the wrong one right",
            believed.wall,
            format_duration(believed.wall - time),
            format_duration(self.max_skew_ms)
        )))
    }

    /// Believes `reading` if the store, asked at `asked`, told a time close to it.
    fn confirm(&mut self, reading: Reading, asked: MonoMs, store_time: UnixMs) -> bool {
        let earliest = reading.wall - (reading.mono - asked) - self.max_skew_ms;
        let agrees = (earliest..=reading.wall + self.max_skew_ms).contains(&store_time);
        if agrees {
            self.believe(reading);
        }
        agrees
    }

    /// The size of the forward jump that is not believed yet.
    pub fn doubted_ms(&self) -> Option<i64> {
        self.doubt.map(|doubt| doubt.by_ms)
    }

    /// A notice of the steps and jumps since the last one, if there were any.
    pub fn take_notice(&mut self) -> Option<Notice> {
        let before = std::mem::replace(&mut self.reported, (self.steps_back, self.jumps_forward));
        let (steps_back, jumps_forward) =
            (self.steps_back - before.0, self.jumps_forward - before.1);
        (before != self.reported).then_some(Notice::ClockMoved { steps_back, jumps_forward })
    }

    fn believe(&mut self, reading: Reading) {
        self.now = reading;
        self.highest = self.highest.max(reading.wall);
        self.doubt = None;
    }
}
