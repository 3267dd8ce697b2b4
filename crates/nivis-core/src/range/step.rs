//! Chooses the *step*, which is the size of the next range. It grows and shrinks with demand.

use super::Rules;
use super::rate::Meter;
use crate::time::MonoMs;

/// The step of a counter made without one.
pub const DEFAULT_STEP: i64 = 1000;
/// How far the step may grow unless told otherwise.
pub const DEFAULT_MAX_STEP: i64 = 1_000_000;

/// How long a range should last, and so how long callers can be served while the store is down.
/// Leaf uses the same figure.
const LIFETIME_MS: i64 = 15 * 60 * 1000;
/// A process that holds less than this much of its steady rate refills early. The manual promises
/// ten minutes; the rest allows for the slowest interval being slower than the average.
const RESERVE_MS: i64 = 12 * 60 * 1000;
/// A range used up faster than this is a burst: doubling would take too many refills to catch up.
const BURST_MS: i64 = 1000;
const BURST_GROWTH: i64 = 4;

#[derive(Debug, Default)]
pub(super) struct StepSizer {
    size: i64,
    min: i64,
    max: i64,
    /// How many ranges have been granted, and when the last was.
    grants: u64,
    granted_at: MonoMs,
    pub(super) meter: Meter,
}

impl StepSizer {
    pub(super) fn size(&self) -> i64 {
        self.size
    }

    /// Sets the bounds from the rules and the step stored with the counter, which may be anything.
    pub(super) fn bound(&mut self, rules: &Rules, stored: i64) {
        let min = rules.step.unwrap_or(stored).max(1);
        self.max = rules.max_step.unwrap_or(min.max(DEFAULT_MAX_STEP)).max(1);
        self.min = min.min(self.max);
        self.size = self.size.clamp(self.min, self.max);
    }

    /// The step for a range asked for now, while callers wait for `waiting` values.
    pub(super) fn next(&self, waiting: i64, now: MonoMs) -> i64 {
        let burst = self.size.saturating_mul(BURST_GROWTH);
        let size = match (self.grants, now - self.granted_at) {
            (0, _) => self.size,
            (_, ..BURST_MS) if waiting > 0 => burst.max(waiting),
            // Only a tenth of the first range was used before this, which says little of the rate.
            (1, _) => self.size,
            (_, ..BURST_MS) => burst,
            (_, ..LIFETIME_MS) => self.size.saturating_mul(2),
            (_, lasted) => self.size / (lasted / LIFETIME_MS),
        };
        size.max(self.meter.values_in(LIFETIME_MS)).clamp(self.min, self.max)
    }

    /// How many values should be held at the steady rate. A pinned step asks for no reserve.
    pub(super) fn reserve(&self) -> i64 {
        if self.min == self.max { 0 } else { self.meter.values_in(RESERVE_MS).min(self.max) }
    }

    /// Adopts a step only once its range is granted, so that failed attempts do not make it grow.
    pub(super) fn granted(&mut self, size: i64, now: MonoMs) {
        self.size = size;
        self.grants += 1;
        self.granted_at = now;
    }
}
