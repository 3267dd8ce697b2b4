//! How much a process holds under steady traffic and under bursts, driven as the library drives it.

use std::ops::Range;

use nivis_core::range::{Ask, DEFAULT_MAX_STEP, Machine, Ordering, Request, Rules};
use nivis_core::time::MonoMs;

use crate::fake::FakeStore;

const TREND: Rules =
    Rules { ordering: Ordering::Trend, step: None, max_step: None, end: i64::MAX, create: false };
const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;

struct Node {
    machine: Machine<()>,
    store: FakeStore,
    now: MonoMs,
    lent: Range<i64>,
    recall_at: Option<MonoMs>,
    advances: Vec<i64>,
}

impl Node {
    fn new(rules: Rules, step: i64) -> Self {
        let (machine, store) = (Machine::new(rules), FakeStore::new(1, step));
        Self { machine, store, now: MonoMs(0), lent: 0..0, recall_at: None, advances: Vec::new() }
    }

    fn take(&mut self, count: i64) {
        let is_recalled = self.recall_at.take_if(|at| *at <= self.now).is_some();
        if !is_recalled && self.lent.end - self.lent.start >= count {
            self.lent.start += count;
            return;
        }
        self.machine.give_back(self.lent.clone());
        self.recall_at = self.machine.measure(self.now).or(self.recall_at);
        let ask = Ask { count, consecutive: false };
        if self.machine.serve(ask).is_none() {
            self.machine.enqueue(ask, ()).unwrap();
        }
        self.lent = self.machine.lend(1 << 20);
        while let Some(request) = self.machine.start(self.now) {
            if let Request::Advance(by) = request {
                self.advances.push(by);
            }
            self.machine.finish(self.store.apply(request), self.now);
        }
    }

    /// Takes `count` values now, and again every `period_ms` until `for_ms` have passed.
    fn serve(&mut self, count: i64, period_ms: i64, for_ms: i64) {
        for _ in 0..=for_ms / period_ms {
            self.take(count);
            self.now = self.now + period_ms;
        }
    }

    fn held(&self) -> i64 {
        self.machine.held().chain([self.lent.clone()]).map(|range| range.end - range.start).sum()
    }
}

#[test]
fn ten_seconds_of_a_steady_rate_leave_ten_minutes_of_it_held_from_then_on() {
    for step in [1, 10, 1000] {
        for (count, period_ms) in
            [(1, 1), (1, 7), (1, 200), (1, 1999), (1, 3400), (1, 5000), (500, 1000), (30, 20)]
        {
            let (mut node, ten_minutes) = (Node::new(TREND, step), count * 10 * MINUTE / period_ms);
            node.serve(count, period_ms, 10 * SECOND);
            assert!(node.held() <= 2 * ten_minutes + 2 * step, "{count} each {period_ms} ms");
            while node.now < MonoMs(45 * MINUTE) {
                let held = node.held();
                assert!(held >= ten_minutes, "{count} each {period_ms} ms: {held} {:?}", node.now);
                node.serve(count, period_ms, SECOND);
            }
        }
    }
}

#[test]
fn calls_that_come_at_random_count_as_steady() {
    for seed in 0..200 {
        let (mut rng, mut node) = (fastrand::Rng::with_seed(seed), Node::new(TREND, 10));
        // Fifty a second, on average.
        while node.now < MonoMs(10 * SECOND) {
            node.take(1);
            node.now = node.now + (-20.0 * (1.0 - rng.f64()).ln()).round() as i64;
        }
        assert!(node.held() >= 50 * 600, "seed {seed} holds {}", node.held());
    }
}

#[test]
fn a_rate_that_rises_or_follows_a_burst_or_a_pause_is_covered_within_ten_seconds() {
    for (count, period_ms, for_ms, pause_ms) in
        [(1, 100, 5 * MINUTE, 0), (20, 1, 100, 0), (1, 100, MINUTE, 90 * MINUTE + 700)]
    {
        let mut node = Node::new(TREND, 1000);
        node.serve(count, period_ms, for_ms);
        node.now = node.now + pause_ms;
        node.serve(1, 5, 10 * SECOND);
        assert!(node.held() >= 200 * 600, "after {count} each {period_ms} ms: {}", node.held());
    }
}

#[test]
fn max_step_caps_what_is_held() {
    for (max_step, cap) in [(Some(5000), 5000), (None, DEFAULT_MAX_STEP)] {
        let mut node = Node::new(Rules { max_step, ..TREND }, 100);
        node.serve(100, 10, 10 * SECOND);
        for _ in 0..50_000 {
            node.serve(100, 10, 0);
            assert!((cap * 85 / 100..2 * cap).contains(&node.held()), "{} of {cap}", node.held());
        }
        assert_eq!(node.advances.iter().max(), Some(&cap));
    }
}

#[test]
fn a_pinned_step_refills_at_a_tenth_whatever_the_rate() {
    let mut node = Node::new(Rules { step: Some(2000), max_step: Some(2000), ..TREND }, 1);
    node.serve(1, 10, 21_990);
    assert_eq!(node.advances, [2000, 2000], "2,200 values are used");
    node.take(1);
    assert_eq!(node.advances, [2000, 2000, 2000]);
}

#[test]
fn a_short_life_or_one_burst_takes_little_more_than_it_uses() {
    for (count, period_ms, for_ms) in [(1, 1, 0), (50_000, 1, 0), (1, 1, 3000), (1, 10, 5900)] {
        let mut node = Node::new(TREND, 1000);
        node.serve(count, period_ms, for_ms);
        let limit = 2000 + 10 * (1 + for_ms / period_ms);
        assert!(node.held() <= limit, "{count} each {period_ms} ms: {:?}", node.advances);
    }
    // A burst amid a trickle does not raise the steady rate, which is one a second.
    let mut node = Node::new(TREND, 1000);
    node.serve(1, SECOND, 10 * SECOND);
    node.serve(1, 1, 3000);
    let after_burst = node.store.next();
    node.serve(1, SECOND, MINUTE);
    assert_eq!(node.store.next(), after_burst);
    assert!(after_burst < 40_000, "{:?}", node.advances);
}
