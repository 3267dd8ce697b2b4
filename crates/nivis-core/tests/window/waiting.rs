//! What a process says, and how long it waits, when it cannot have a worker id.

use nivis_core::time::{MonoMs, Reading, UnixMs};
use nivis_core::window::{
    Geometry, Holder, Notice, OnClockBack, Poll, Reply, Request, Reserved, Rules, Take, Window,
};

use crate::store::Store;

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;
const START: i64 = 100 * HOUR;

fn rules(workers: u64, window_ms: i64) -> Rules {
    let (epoch, end) = (UnixMs(0), UnixMs(i64::MAX / 2));
    let mut rules = Rules::new(Geometry { epoch, tick_ms: 1, end, workers, sequences: 4096 });
    rules.set_window(window_ms);
    rules
}

struct Process {
    window: Window,
    now: Reading,
    swaps: u32,
}

impl Process {
    fn new(rules: Rules, wall_ms: i64) -> Self {
        let now = Reading { wall: UnixMs(wall_ms), mono: MonoMs(0) };
        Self {
            window: Window::new(rules, Holder::default(), fastrand::u64(..), now),
            now,
            swaps: 0,
        }
    }

    /// Makes the calls that come due within `ms`, and stops early at an obstacle. The store refuses
    /// the swaps of the workers that are `refused`.
    fn run(&mut self, store: &mut Store, ms: i64, refused: Refused) -> &mut Self {
        let end = self.now.mono + ms;
        loop {
            match self.window.poll(self.now) {
                Poll::Ask(request) => {
                    self.swaps += u32::from(matches!(request, Request::Swap { .. }));
                    assert!(self.swaps < 10_000, "it spins");
                    let reply = match request {
                        Request::Swap { worker, .. } if refused(worker) => Reply::Swap(false),
                        _ => store.apply(&request, None),
                    };
                    self.window.handle(Ok(reply), self.now);
                }
                Poll::Sleep(until) if until <= end && self.window.leaser().obstacle().is_none() => {
                    self.now =
                        Reading { wall: self.now.wall + (until - self.now.mono), mono: until };
                }
                _ => return self,
            }
        }
    }

    fn held(&self) -> Vec<u64> {
        self.window.leaser().held().collect()
    }

    fn take(&mut self) -> Take {
        self.window.take(self.now, 1).unwrap()
    }
}

/// Chooses worker ids.
type Refused = fn(u64) -> bool;

const NONE: Refused = |_| false;

/// A store whose every worker id belongs to a process that crashed at `wall_ms`.
fn abandoned(rules: &Rules, wall_ms: i64) -> Store {
    let mut store = Store::default();
    let lanes = rules.workers.clone().count();
    Process::new(Rules { lanes, ..rules.clone() }, wall_ms).run(&mut store, 0, NONE);
    store
}

#[test]
fn a_wait_for_a_worker_id_is_announced_as_it_begins_and_only_once() {
    let pinned = Rules { pinned: true, ..rules(1, 5 * SECOND) };
    for (rules, words) in [
        (rules(100, 60 * SECOND), "and 92 more"),
        (pinned, "no worker id from 0 to 0 is free: 0 is held by"),
    ] {
        let (mut store, mut process) = (abandoned(&rules, START), Process::new(rules, START + 1));
        let notices = process.run(&mut store, 0, NONE).window.take_notices();
        let [notice] = &notices[..] else { panic!("{notices:?}") };
        let text = notice.to_string();
        assert!(text.starts_with("waiting up to ") && text.contains(words), "{text}");
        let notices = process.run(&mut store, 61 * SECOND, NONE).window.take_notices();
        assert_eq!(notices, [Notice::Claimed { worker: 0 }]);
    }
}

#[test]
fn a_start_that_no_lapse_could_save_fails_at_once() {
    let usual = rules(4, 60 * SECOND);
    let pinned = Rules { pinned: true, ..rules(1, HOUR) };
    let two_lanes = Rules { lanes: 2, ..usual.clone() };
    let mut one_left = Store::default();
    Process::new(Rules { lanes: 3, ..rules(4, HOUR) }, START).run(&mut one_left, 0, NONE);
    for (case, rules, mut store, reserved) in [
        ("long windows", rules(1024, HOUR), abandoned(&rules(1024, HOUR), START), 0),
        ("a little too long", rules(4, 130 * SECOND), abandoned(&rules(4, 130 * SECOND), START), 0),
        ("a clock that was ahead", usual.clone(), abandoned(&usual, START + HOUR), 0),
        ("pinned", pinned.clone(), abandoned(&pinned, START), 0),
        ("one id for two lanes", two_lanes, one_left, 0),
        ("free but reserved", usual.clone(), abandoned(&usual, START - HOUR), 4),
    ] {
        let mut process = Process::new(rules, START);
        process.window.reserve(Reserved { taken: (0..reserved).collect(), near: 0 });
        let obstacle = process.run(&mut store, 0, NONE).window.leaser().obstacle().cloned();
        assert!(obstacle.is_some_and(|it| it.to_string().contains("no worker id from")), "{case}");
    }
}

#[test]
fn a_holder_whose_clock_is_a_little_ahead_is_waited_for_since_it_may_be_stopping() {
    let usual = rules(1, 60 * SECOND);
    let (mut store, mut process) =
        (abandoned(&usual, START + 30 * SECOND), Process::new(usual, START));
    process.run(&mut store, HOUR, NONE);
    assert!(process.window.leaser().obstacle().is_some());
    assert_eq!(process.now.mono, MonoMs(61_200));
}

#[test]
fn swaps_that_are_lost_again_and_again_back_off_and_become_a_failure() {
    let pinned = |lanes| Rules { pinned: true, lanes, ..rules(lanes as u64, 5 * SECOND) };
    let cases: [(_, Refused, _); 4] = [
        (pinned(1), |_| true, false),
        (pinned(1), |_| true, true),
        (pinned(2), |worker| worker == 1, false),
        (rules(1024, 60 * SECOND), |_| true, false),
    ];
    for (rules, refused, has_started) in cases {
        let (mut store, mut process) = (Store::default(), Process::new(rules, START));
        if has_started {
            process.run(&mut store, 0, NONE);
        }
        process.run(&mut store, 10 * SECOND, refused);
        assert!(process.swaps < 100, "{} swaps", process.swaps);
        let notices = process.window.take_notices();
        assert!(!notices.contains(&Notice::StoreRecovered), "{notices:?}");
        let failure = process.window.leaser().failure().unwrap().to_string();
        assert!(failure.contains("were refused"), "{failure}");
        let leaser = process.run(&mut store, 2 * SECOND, NONE).window.leaser();
        assert!(leaser.is_complete() && leaser.failure().is_none());
    }
}

#[test]
fn a_switch_waits_a_moment_for_the_store_and_needs_a_free_worker_id() {
    let switching = Rules { on_clock_back: OnClockBack::SwitchWorker, ..rules(2, 60 * SECOND) };
    let mut store = Store::default();
    let [mut ours, mut other] = [(); 2].map(|()| Process::new(switching.clone(), START));
    ours.run(&mut store, 0, NONE).take();
    other.run(&mut store, 0, NONE);
    let place = |take| match take {
        Take::Span(span) => (span.worker, span.tick - UnixMs(START)),
        wait => panic!("{wait:?}"),
    };

    ours.now.wall = UnixMs(START - 30 * SECOND);
    assert_eq!(ours.take(), Take::AwaitStore(250));
    assert!(ours.window.is_due());
    ours.now.mono = MonoMs(250);
    assert_eq!(place(ours.take()), (0, 0), "the store is slow");
    assert!(ours.run(&mut store, 0, NONE).window.take_notices().contains(&Notice::CannotSwitch));
    assert_eq!(place(ours.take()), (0, 0), "no id is free");

    store.lose(1);
    assert_eq!(ours.run(&mut store, 10 * SECOND, NONE).held(), [1]);
    assert_eq!(place(ours.take()), (1, -20 * SECOND));
}
