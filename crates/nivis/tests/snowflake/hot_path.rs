//! The cached clock and the lock-free path, on the system's clock.

use std::collections::HashSet;
use std::thread::sleep;

use nivis::{Clock, ErrorKind, Layout, Settings, Snowflake};

use crate::rig::*;

#[test]
fn threads_mixing_single_batch_and_local_calls_never_repeat() {
    for (layout, lanes) in [("twitter", 1), ("twitter", 16), ("time:41,sequence:14,machine:8", 1)] {
        let rig = Rig::new();
        let nivis = rig.live(settings().set("layout", layout).set("lanes", lanes)).open().unwrap();
        let ids = nivis.snowflake("ids").unwrap();
        let each = if layout == "twitter" && lanes == 1 { 1_000_000 } else { 100_000 };
        let work = |thread: u64| {
            let (mut random, mut local) = (fastrand::Rng::with_seed(thread), ids.local());
            let mut mine = Vec::new();
            while mine.len() < each {
                match random.u8(..100) {
                    _ if thread < 2 => mine.push(local.next_id().unwrap()),
                    0 => mine.extend(take(&ids, random.usize(..1000))),
                    _ => mine.push(ids.next_id().unwrap()),
                }
            }
            assert_rising(&mine);
            mine
        };
        let all: Vec<u64> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        let (layout, workers) = (Layout::parse(layout).unwrap(), held(&ids));
        let is_ours = |id: &u64| workers.contains(&layout.decompose(*id).unwrap().worker);
        assert!(all.iter().step_by(101).all(is_ours));
        let highest = layout.decompose(*all.iter().max().unwrap()).unwrap().time;
        nivis.close();
        assert!(
            nivis.workers("ids").unwrap().iter().all(|worker| worker.current.horizon > highest)
        );
        let mut all = all;
        all.sort();
        assert_rising(&all);
    }
}

#[test]
fn the_cached_clock_and_local_blocks_catch_up_by_themselves() {
    let rig = Rig::new();
    let ids = rig.start(from_zero().set("clock", "cached")).unwrap();
    let mut local = ids.local();
    for round in 1..4 {
        (0..300).for_each(|_| assert_ne!(ids.next_id().unwrap(), local.next_id().unwrap()));
        rig.clock.advance(ms(100));
        // Far fewer calls than would use up the open run or the block.
        nivis_testkit::eventually("the ticker", || {
            let times = [ids.next_id(), local.next_id()].map(|id| parts(id.unwrap()).time);
            (times == [T + round * 100; 2]).then_some(()).ok_or(times)
        });
    }
}

#[test]
fn a_run_that_the_ticker_has_not_replaced_gives_at_most_255_stale_ids() {
    let rig = Rig::new();
    let ids = rig.start(from_zero().set("clock", "cached").set("window", "1h")).unwrap();
    let singly = |ids: &Snowflake| (0..256).map(|_| ids.next_id().unwrap()).collect::<Vec<_>>();
    let in_batches = |ids: &Snowflake| (0..32).flat_map(|_| take(ids, 8)).collect();
    for call in [singly, in_batches].repeat(10) {
        (0..40).for_each(|_| _ = ids.next_id().unwrap());
        rig.clock.advance(ms(2));
        let taken = call(&ids);
        assert_rising(&taken);
        assert_eq!(parts(taken[255]).time, rig.clock.wall());
    }
}

#[test]
fn a_step_back_is_refused_within_256_calls_of_a_busy_generator() {
    let rig = Rig::new();
    let ids = rig.start(from_zero().set("clock", "cached").set("on_clock_back", "error")).unwrap();
    (0..40).for_each(|_| _ = ids.next_id().unwrap());
    rig.clock.step_to(T - 1);
    let refusal = (0..256).map(|_| ids.next_id()).find(Result::is_err).expect("no refusal");
    assert_refused(refusal, ErrorKind::Clock, &["stepped back"]);
}

/// Enough calls to keep a generator busy, with pauses in which the ticker opens runs.
fn in_bursts<T>(bursts: usize, mut call: impl FnMut() -> T) -> Vec<Vec<T>> {
    let burst = |_| {
        sleep(ms(2));
        (0..40).map(|_| call()).collect()
    };
    (0..bursts).map(burst).collect()
}

#[test]
fn runs_that_are_opened_ahead_start_at_random_and_use_up_no_time() {
    let rig = Rig::new();
    let nivis = rig.live(settings()).open().unwrap();
    let ids = nivis.snowflake("ids").unwrap();
    let bursts = in_bursts(150, || ids.next_id().unwrap());
    let shards: HashSet<_> = bursts.iter().map(|burst| burst[0] % 4).collect();
    assert_eq!(shards.len(), 4);
    let all = bursts.concat();
    assert_rising(&all);
    sleep(ms(20));
    nivis.close();
    let last = parts(*all.last().unwrap()).time;
    assert_eq!(nivis.workers("ids").unwrap()[0].current.horizon, last + 1);
}

#[test]
fn runs_that_are_opened_ahead_leave_no_gap_in_a_long_tick() {
    let rig = Rig::new();
    let daily = Settings::kind("order").set("pattern", "{yyyy}{MM}{dd}{worker:2}{seq:6}");
    let orders = rig.live(daily).open().unwrap().order("ids").unwrap();
    let numbers = in_bursts(50, || orders.next_id(None).unwrap().parse::<u64>().unwrap()).concat();
    let follows = |pair: &[u64]| pair[1] == pair[0] + 1 || pair[1].is_multiple_of(1_000_000);
    assert_eq!(numbers.windows(2).find(|pair| !follows(pair)), None);
}

#[test]
fn closing_stops_open_runs_and_local_blocks() {
    let rig = Rig::new();
    let nivis = rig.live(settings()).open().unwrap();
    let ids = nivis.snowflake("ids").unwrap();
    let mut local = ids.local();
    (0..1000).for_each(|_| assert_ne!(ids.next_id().unwrap(), local.next_id().unwrap()));
    nivis.close();
    assert_refused(ids.next_id(), ErrorKind::Closed, &[]);
    assert_refused(local.next_id(), ErrorKind::Closed, &[]);
}
