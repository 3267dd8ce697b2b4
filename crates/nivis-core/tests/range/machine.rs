//! One machine at a time, with the clock and the store's replies in the test's hands.
//!
//! These machines are not told when callers come, so they know no steady rate. `steady.rs` has that.

use nivis_core::error;
use nivis_core::range::{
    Ask, MAX_WAITERS, Machine, Mark, Ordering, Refusal, Reply, Request, Rules, Values,
};
use nivis_core::time::MonoMs;

use crate::fake::FakeStore;

const TREND: Rules =
    Rules { ordering: Ordering::Trend, step: None, max_step: None, end: i64::MAX, create: false };
const STRICT: Rules = Rules { ordering: Ordering::Strict, ..TREND };
const MINUTE: i64 = 60_000;

type Answers = Vec<(u32, Result<Values, Refusal>)>;

fn any(count: i64) -> Ask {
    Ask { count, consecutive: false }
}

struct Rig {
    machine: Machine<u32>,
    store: FakeStore,
    now: MonoMs,
    advances: Vec<i64>,
}

impl Rig {
    fn new(rules: Rules, next: i64, step: i64) -> Self {
        let store = FakeStore::new(next, step);
        Self { machine: Machine::new(rules), store, now: MonoMs(0), advances: Vec::new() }
    }

    fn restart(&mut self, rules: Rules) {
        self.machine = Machine::new(rules);
    }

    fn complete(&mut self, request: Request) -> Answers {
        if let Request::Advance(by) = request {
            self.advances.push(by);
        }
        self.machine.finish(self.store.apply(request), self.now)
    }

    /// Makes every call that is due.
    fn drain(&mut self) -> Answers {
        let mut answers = Answers::new();
        while let Some(request) = self.machine.start(self.now) {
            answers.extend(self.complete(request));
        }
        answers
    }

    fn ask(&mut self, ask: Ask) -> Result<Vec<i64>, Refusal> {
        let answer = self.machine.serve(ask).unwrap_or_else(|| {
            self.machine.enqueue(ask, 0)?;
            self.now = self.now.max(self.machine.due().unwrap());
            self.drain().remove(0).1
        });
        self.drain();
        answer.map(|values| values.into_iter().flatten().collect())
    }

    fn next(&mut self) -> Result<i64, Refusal> {
        self.ask(any(1)).map(|values| values[0])
    }

    /// Takes values, one every `pause_ms`, until there have been `refills` more advances.
    fn pace(&mut self, pause_ms: i64, refills: usize) -> Vec<i64> {
        self.advances.clear();
        while self.advances.len() < refills {
            self.now = self.now + pause_ms;
            self.next().unwrap();
        }
        self.advances.clone()
    }
}

fn firsts(answers: Answers) -> Vec<(u32, i64)> {
    answers.into_iter().map(|(caller, values)| (caller, values.unwrap()[0].start)).collect()
}

#[test]
fn the_next_range_is_fetched_once_a_tenth_is_used() {
    let mut rig = Rig::new(TREND, 1, 2000);
    assert_eq!(rig.drain(), [], "an unused counter makes no call");
    for expected in 1..=200 {
        assert_eq!(rig.next(), Ok(expected));
    }
    assert_eq!(rig.store.next(), 2001);
    assert_eq!(rig.next(), Ok(201));
    assert_eq!(rig.store.next(), 4001);
}

#[test]
fn a_lent_run_ends_at_the_prefetch_point() {
    let mut rig = Rig::new(TREND, 1, 2000);
    rig.next().unwrap();
    assert_eq!(rig.machine.lend(i64::MAX), 2..201);
    assert_eq!(rig.machine.due(), None);
    rig.machine.give_back(150..201);
    assert_eq!(rig.machine.lend(10), 150..160);
    assert_eq!(rig.machine.lend(i64::MAX), 160..201);
    assert_eq!(rig.next(), Ok(201));
    assert_eq!(rig.machine.lend(i64::MAX), 202..2201);
}

#[test]
fn the_step_follows_demand_between_its_bounds() {
    let mut rig = Rig::new(Rules { max_step: Some(1000), ..TREND }, 1, 10);
    assert_eq!(rig.pace(1000, 5), [10, 10, 20, 40, 80], "steady use doubles it");
    assert_eq!(rig.pace(0, 3), [320, 1000, 1000], "a burst quadruples it");
    assert_eq!(rig.pace(1200, 1), [1000], "a range that lasts 20 minutes keeps it");
    assert_eq!(rig.pace(2000, 1), [500], "one that lasts over 30 halves it");
    assert_eq!(rig.pace(60 * MINUTE, 2), [10, 10], "a trickle brings it straight down");
}

#[test]
fn one_refill_covers_everyone_who_is_waiting() {
    let mut rig = Rig::new(TREND, 1, 10);
    rig.machine.enqueue(any(1), 0).unwrap();
    let read = rig.machine.start(rig.now).unwrap();
    rig.complete(read);
    let first = rig.machine.start(rig.now).unwrap();
    for caller in 1..1000 {
        rig.machine.enqueue(any(1), caller).unwrap();
        assert_eq!(rig.machine.start(rig.now), None, "one refill at a time");
    }
    let mut answers = rig.complete(first);
    answers.extend(rig.drain());
    assert_eq!(firsts(answers), (0..1000).zip(1..).collect::<Vec<_>>());
    assert_eq!(rig.advances[..2], [10, 990]);
    assert!(rig.machine.step() >= 990);
}

#[test]
fn failed_refills_back_off_and_do_not_grow_the_step() {
    let mut rig = Rig::new(TREND, 1, 100);
    rig.pace(1000, 2);
    rig.machine.serve(any(100)).unwrap().unwrap();
    let mut pauses = Vec::new();
    for _ in 0..10 {
        if rig.machine.start(rig.now) == Some(Request::Read) {
            rig.complete(Request::Read);
            rig.machine.start(rig.now).unwrap();
        }
        rig.machine.finish(Err(error!(Unavailable, "down")), rig.now);
        let due = rig.machine.due().unwrap();
        pauses.push(due - rig.now);
        rig.now = due;
    }
    assert_eq!(pauses, [20, 40, 80, 160, 320, 640, 1280, 2560, 5000, 5000]);
    rig.drain();
    assert_eq!(rig.advances, [100, 100, 200]);
    assert_eq!(rig.machine.failure(), None);
}

#[test]
fn a_lasting_error_reaches_the_waiters_and_is_probed_until_it_clears() {
    let mut rig = Rig::new(STRICT, 1, 1);
    rig.machine.enqueue(any(1), 7).unwrap();
    rig.machine.start(rig.now).unwrap();
    let denied = error!(Store, "access denied");
    assert_eq!(
        rig.machine.finish(Err(denied.clone()), rig.now),
        [(7, Err(Refusal::Failed(denied)))]
    );
    rig.now = rig.machine.due().unwrap();
    rig.drain();
    assert_eq!((rig.machine.failure(), rig.store.next()), (None, 1));
}

#[test]
fn a_batch_spans_ranges_and_a_block_does_not() {
    for (consecutive, expected) in [(false, [9, 10, 101, 102]), (true, [101, 102, 103, 104])] {
        let mut rig = Rig::new(Rules { max_step: Some(10), ..TREND }, 1, 10);
        rig.next().unwrap();
        rig.store.set(101);
        rig.ask(any(7)).unwrap();
        assert_eq!(rig.ask(Ask { count: 4, consecutive }).unwrap(), expected);
    }
}

#[test]
fn a_large_batch_that_must_wait_holds_up_nobody() {
    let mut rig = Rig::new(TREND, 1, 100);
    rig.next().unwrap();
    assert_eq!(rig.machine.serve(any(500)), None);
    rig.machine.enqueue(any(500), 1).unwrap();
    assert_eq!(rig.machine.serve(any(1)).unwrap().unwrap()[0], 2..3);
    assert_eq!(firsts(rig.drain()), [(1, 3)]);
}

#[test]
fn strict_callers_share_a_write_but_never_one_that_began_before_them() {
    let mut rig = Rig::new(STRICT, 1, 1000);
    rig.next().unwrap();
    rig.machine.enqueue(any(1), 1).unwrap();
    let quitter = rig.machine.enqueue(any(5), 2).unwrap();
    rig.machine.enqueue(any(2), 3).unwrap();
    let write = rig.machine.start(rig.now).unwrap();
    assert_eq!(rig.machine.cancel(quitter), Some(2));
    rig.machine.enqueue(any(1), 4).unwrap();
    assert_eq!(firsts(rig.complete(write)), [(1, 2), (3, 3)]);
    assert_eq!(rig.machine.held().count(), 0, "what the quitter left is not kept");
    assert_eq!(firsts(rig.drain()), [(4, 10)]);
    assert_eq!(rig.advances, [1, 8, 1]);
}

#[test]
fn a_fall_stops_this_node_and_new_ones_until_a_raise() {
    let capped = Rules { max_step: Some(1000), ..TREND };
    let mut rig = Rig::new(capped, 1, 1000);
    rig.ask(any(49_000)).unwrap();
    assert_eq!(rig.store.next(), 50_001);
    rig.store.set(20_000);
    rig.ask(any(200)).unwrap();
    let fallen = Err(Refusal::Fallen { seen: 50_001 });
    assert_eq!(rig.next(), fallen, "what it held may be granted again, so it is dropped");
    assert_eq!(rig.store.mark, Some(Mark::Fallen { seen: 50_001 }));
    assert_eq!(rig.store.next(), 21_000, "it advances no further");

    rig.store.set(90_000);
    assert_eq!(rig.next(), fallen, "another writer passing the old value is no raise");
    rig.restart(capped);
    assert_eq!(rig.next(), fallen);
    rig.store.raise(100_000);
    assert_eq!(rig.next(), Ok(100_000));
}

#[test]
fn a_raise_from_before_a_fall_does_not_end_it() {
    let mut rig = Rig::new(TREND, 1, 1000);
    rig.store.raise(5000);
    rig.machine.enqueue(any(1), 0).unwrap();
    let read = rig.machine.start(rig.now).unwrap();
    rig.complete(read);
    // The node's own advance then carries the counter past the old raise again.
    rig.store.set(4500);
    assert_eq!(rig.drain(), [(0, Err(Refusal::Fallen { seen: 5000 }))]);
    assert_eq!(rig.store.mark, Some(Mark::Fallen { seen: 5000 }));
    rig.store.raise(5000);
    assert_eq!(rig.next(), Ok(5500), "a new raise ends it, even to the same value");
}

#[test]
fn a_vanished_counter_is_not_made_again() {
    let mut rig = Rig::new(Rules { create: true, ..STRICT }, 1, 1);
    rig.store.row = None;
    assert_eq!(rig.ask(any(3)), Ok(vec![1, 2, 3]));
    rig.store.row = None;
    assert_eq!(rig.next(), Err(Refusal::Fallen { seen: 4 }));
    assert_eq!(rig.store.row, None);
}

#[test]
fn the_last_values_are_issued_and_then_it_is_full() {
    for rules in [TREND, STRICT] {
        let mut rig = Rig::new(rules, i64::MAX - 3, 1000);
        assert_eq!(rig.ask(any(4)), Err(Refusal::Full { asked: 4, left: 3 }));
        assert_eq!(rig.ask(any(3)), Ok(vec![i64::MAX - 3, i64::MAX - 2, i64::MAX - 1]));
        assert_eq!(rig.next(), Err(Refusal::Full { asked: 1, left: 0 }));
    }
}

#[test]
fn values_that_another_node_left_near_the_end_are_found() {
    let mut rig = Rig::new(TREND, 1, 10);
    rig.next().unwrap();
    rig.store.set(i64::MAX - 2);
    assert_eq!(rig.ask(any(11)).unwrap()[8..], [10, i64::MAX - 2, i64::MAX - 1]);
}

#[test]
fn a_stored_step_may_be_anything() {
    for (stored, used) in [(0, 1), (-5, 1), (5_000_000, 5_000_000)] {
        let mut rig = Rig::new(TREND, 1, stored);
        assert_eq!(rig.next(), Ok(1));
        assert_eq!(rig.advances[0], used);
    }
}

#[test]
fn the_queue_has_a_cap() {
    let mut machine = Machine::new(STRICT);
    let tickets: Vec<_> = (0..MAX_WAITERS).map(|_| machine.enqueue(any(1), ()).unwrap()).collect();
    assert_eq!(machine.enqueue(any(1), ()), Err(Refusal::Crowded));
    machine.cancel(tickets[5]).unwrap();
    assert!(machine.enqueue(any(1), ()).is_ok());
}

#[test]
fn a_refused_advance_is_followed_by_a_read_and_is_no_fall() {
    let mut rig = Rig::new(STRICT, 1, 1);
    assert_eq!(rig.next(), Ok(1));
    rig.machine.enqueue(any(1), 7).unwrap();
    assert_eq!(rig.machine.start(rig.now), Some(Request::Advance(1)));
    assert_eq!(rig.machine.finish(Ok(Reply::Outdated), rig.now), []);
    assert_eq!(rig.machine.start(rig.now), Some(Request::Read));
    assert_eq!(rig.complete(Request::Read), []);
    assert_eq!(firsts(rig.drain()), [(7, 2)]);
}

#[test]
fn a_marked_store_voids_what_is_held_and_the_range_that_is_on_its_way() {
    let mut rig = Rig::new(TREND, 1, 100);
    assert_eq!(rig.next(), Ok(1));
    rig.machine.serve(any(50)).unwrap().unwrap();
    let prefetch = rig.machine.start(rig.now).unwrap();
    let marked = error!(Conflict, "the store has lost writes");
    rig.machine.stop(marked.clone());
    rig.complete(prefetch);
    assert_eq!(rig.machine.serve(any(1)), None);

    rig.machine.enqueue(any(1), 7).unwrap();
    assert_eq!(rig.machine.start(rig.now), Some(Request::Read));
    let answers = rig.machine.finish(Ok(Reply::Stopped(marked.clone())), rig.now);
    assert_eq!(answers, [(7, Err(Refusal::Failed(marked)))]);

    rig.store.raise(500);
    assert_eq!(rig.next(), Ok(500));
}

#[test]
fn writes_that_keep_having_no_effect_back_off_and_become_a_failure() {
    let missing = Rules { create: true, ..STRICT };
    for (rules, reply) in
        [(STRICT, Reply::Outdated), (TREND, Reply::Advanced(None)), (missing, Reply::Written)]
    {
        let mut rig = Rig::new(rules, 1, 100);
        rig.store.row.take_if(|_| rules.create);
        rig.machine.enqueue(any(1), 7).unwrap();
        let mut times = Vec::new();
        while times.len() < 8 {
            rig.now = rig.now.max(rig.machine.due().unwrap());
            if rig.machine.start(rig.now) == Some(Request::Read) {
                rig.complete(Request::Read);
            } else {
                rig.machine.finish(Ok(reply.clone()), rig.now);
                times.push(rig.now.0);
            }
            let failure = rig.machine.failure().map(ToString::to_string);
            assert_eq!(failure.is_some_and(|it| it.contains("no effect")), times.len() >= 4);
        }
        assert_eq!(times, [0, 0, 20, 60, 140, 300, 550, 800]);
        let mut answers = Answers::new();
        while answers.is_empty() {
            rig.now = rig.now.max(rig.machine.due().unwrap());
            answers = rig.drain();
        }
        assert_eq!(firsts(answers), [(7, 1)]);
        assert_eq!(rig.machine.failure(), None);
    }
}
