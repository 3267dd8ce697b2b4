//! How many IDs a client with a `rate` may take now.
//!
//! An allowance holds one period's IDs, and fills again evenly over a period. Its whole state is the
//! time at which it will be full, so spending is one compare-and-swap.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::options::Rate;

const SECOND_NS: u64 = 1_000_000_000;

pub(super) struct Allowance {
    pub rate: Rate,
    /// The time in which one ID comes back.
    cost_ns: u64,
    origin: Instant,
    /// Counted from `origin`.
    full_at_ns: AtomicU64,
}

impl Allowance {
    /// What was spent of an `earlier` one stays spent.
    pub fn new(rate: Rate, earlier: Option<&Self>, now: Instant) -> Self {
        let cost_ns = (rate.seconds * SECOND_NS).div_ceil(rate.count);
        let spent = earlier.map_or(0, |it| it.rate.count - it.left(now)).min(rate.count);
        Self { rate, cost_ns, origin: now, full_at_ns: AtomicU64::new(spent * cost_ns) }
    }

    /// Spends `count` IDs, which are at most a period's, unless fewer are left.
    #[inline]
    pub fn spend(&self, count: u64, now: Instant) -> bool {
        let now = self.time(now);
        let latest = now + self.rate.count * self.cost_ns;
        let later = |at: u64| Some(at.max(now) + count * self.cost_ns).filter(|at| *at <= latest);
        self.full_at_ns.fetch_update(Relaxed, Relaxed, later).is_ok()
    }

    /// Undoes a `spend`.
    pub fn refund(&self, count: u64) {
        self.full_at_ns.fetch_sub(count * self.cost_ns, Relaxed);
    }

    pub fn left(&self, now: Instant) -> u64 {
        self.rate.count.saturating_sub(self.until_full_ns(now).div_ceil(self.cost_ns))
    }

    /// The seconds until `count` are left, and at least one.
    pub fn wait_s(&self, count: u64, now: Instant) -> u64 {
        let spare_ns = (self.rate.count - count) * self.cost_ns;
        self.until_full_ns(now).saturating_sub(spare_ns).div_ceil(SECOND_NS).max(1)
    }

    fn until_full_ns(&self, now: Instant) -> u64 {
        self.full_at_ns.load(Relaxed).saturating_sub(self.time(now))
    }

    fn time(&self, now: Instant) -> u64 {
        now.saturating_duration_since(self.origin).as_nanos() as u64
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn allowance(rate: &str, earlier: Option<&Allowance>, now: Instant) -> Allowance {
        Allowance::new(Rate::parse(rate).unwrap(), earlier, now)
    }

    #[test]
    fn it_holds_a_period_and_fills_evenly() {
        let start = Instant::now();
        let (it, after) = (allowance("60/m", None, start), |s| start + Duration::from_secs(s));
        assert!(it.spend(59, start) && !it.spend(2, start) && it.spend(1, start));
        assert_eq!((it.left(start), it.wait_s(10, start)), (0, 10));
        assert!(!it.spend(10, after(9)) && it.spend(10, after(10)));
        it.refund(4);
        assert_eq!([10, 11, 1000].map(|s| it.left(after(s))), [4, 5, 60]);
    }

    #[test]
    fn threads_together_get_exactly_a_period() {
        let now = Instant::now();
        for rate in ["7001/s", "7001/d"] {
            let it = allowance(rate, None, now);
            let take = || (0..5000).filter(|_| it.spend(1, now)).count();
            let taken: usize = std::thread::scope(|scope| {
                [(); 3].map(|()| scope.spawn(take)).into_iter().map(|it| it.join().unwrap()).sum()
            });
            assert_eq!(taken, 7001);
        }
    }

    #[test]
    fn a_new_rate_keeps_what_was_spent() {
        let now = Instant::now();
        let old = allowance("100/h", None, now);
        assert!(old.spend(80, now));
        let rates = ["90/s", "50/h", "1000000000/d"];
        assert_eq!(rates.map(|it| allowance(it, Some(&old), now).left(now)), [10, 0, 999_999_920]);
    }
}
