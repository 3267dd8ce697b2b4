//! Measures the *steady rate* of a counter: the demand that has lasted, as opposed to a burst.
//!
//! Time is cut into intervals. Each ends at the first call that comes [`INTERVAL_MS`] or more after
//! it began, so a counter that is called seldom has long ones. The steady rate is that of the
//! slowest recent interval, which a burst cannot raise.

use crate::time::MonoMs;

const INTERVAL_MS: i64 = 2000;
/// How long demand must last to count as steady. With this figure, calls that come at any fixed
/// period of up to five seconds are measured within ten.
const STEADY_MS: i64 = 3 * INTERVAL_MS;

#[derive(Clone, Copy, Debug)]
struct Interval {
    values: i64,
    length_ms: i64,
}

#[derive(Debug, Default)]
pub(super) struct Meter {
    /// When the open interval began, and how many values had been handed out by then.
    began: Option<(MonoMs, i64)>,
    /// The intervals before it, latest first.
    ended: [Option<Interval>; 3],
}

impl Meter {
    /// Notes a call. If it begins an interval, returns the time from which a call will end that.
    pub(super) fn note(&mut self, handed_out: i64, now: MonoMs) -> Option<MonoMs> {
        if let Some((at, before)) = self.began {
            if now - at < INTERVAL_MS {
                return None;
            }
            self.ended.rotate_right(1);
            self.ended[0] = Some(Interval { values: handed_out - before, length_ms: now - at });
        }
        self.began = Some((now, handed_out));
        Some(now + INTERVAL_MS)
    }

    /// How many values the steady rate uses in `ms`. It is 0 until demand has lasted.
    pub(super) fn values_in(&self, ms: i64) -> i64 {
        let intervals: &[_] = match self.ended {
            [Some(a), Some(b), _] if a.length_ms + b.length_ms >= STEADY_MS => &[a, b],
            [Some(a), Some(b), Some(c)] => &[a, b, c],
            _ => &[],
        };
        intervals.iter().map(|it| it.values.saturating_mul(ms) / it.length_ms).min().unwrap_or(0)
    }
}
