//! Clocks, epochs and the sequence.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nivis::{Clock, ErrorKind, ManualClock, State, UnixMs};

use crate::rig::*;

#[test]
fn classic_is_exactly_the_well_known_formula() {
    let rig = Rig::new();
    let classic = from_zero().set("layout", "classic").set("datacenter", 3).set("worker", 7);
    let ids = rig.start(classic).unwrap();
    for step in [0, 1, 999] {
        rig.clock.advance(ms(step));
        let now = rig.clock.wall().0 as u64;
        for sequence in 0..3 {
            let expected = ((now - 1420041600000) << 22) | (3 << 17) | (7 << 12) | sequence;
            assert_eq!(ids.next_id().unwrap(), expected);
        }
    }
}

#[test]
fn a_full_sequence_moves_to_a_later_tick() {
    let rig = Rig::new();
    let ids = rig.start(from_zero()).unwrap();
    let batch: Vec<_> = (0..4097).map(|_| parts(ids.next_id().unwrap())).collect();
    assert_eq!((batch[4095].time, batch[4095].sequence), (T, 4095));
    assert_eq!((batch[4096].time, batch[4096].sequence), (T + 1, 0));
    rig.clock.advance(ms(1));
    let next = parts(ids.next_id().unwrap());
    assert_eq!((next.time, next.sequence), (T + 1, 1));
}

#[test]
fn callers_wait_at_the_lead_and_a_refusal_uses_nothing_up() {
    let rig = Rig::new();
    let short = from_zero().set("max_lead", "2ms");
    rig.start(short.clone()).unwrap();
    let nivis = rig.builder(short).timeout(ms(30)).open().unwrap();
    let ids = nivis.snowflake("ids").unwrap();
    assert_eq!(parts(take(&ids, 3 * 4096)[3 * 4096 - 1]).time, T + 2);
    for _ in 0..3 {
        assert_refused(ids.next_id(), ErrorKind::Timeout, &["30ms", "clock"]);
    }
    rig.clock.advance(ms(1));
    let next = parts(ids.next_id().unwrap());
    assert_eq!((next.time, next.sequence), (T + 3, 0));
}

#[test]
fn a_flapping_clock_never_repeats_or_descends() {
    for policy in ["continue", "error"] {
        let rig = Rig::new();
        let ids = rig.start(settings().set("on_clock_back", policy)).unwrap();
        let mut random = fastrand::Rng::with_seed(15);
        let issued: Vec<_> = (0..1_000_000)
            .filter_map(|_| {
                rig.clock.step_to(T - 100 * random.i64(0..=1));
                ids.next_id().ok()
            })
            .collect();
        assert_rising(&issued);
        let expected = if policy == "continue" { 1_000_000..=1_000_000 } else { 490_000..=510_000 };
        assert!(expected.contains(&issued.len()), "{policy}: {}", issued.len());
    }
}

#[test]
fn by_default_a_step_back_is_served_at_the_full_rate_until_the_clock_catches_up() {
    for step in [1500, 2000, 8 * HOUR] {
        let rig = Rig::new();
        let ids = rig.start(settings()).unwrap();
        let mut issued = take(&ids, 10);
        rig.clock.step_to(T - step);
        issued.extend(take(&ids, 10_000));
        // Two seconds at the layout's whole rate, which is more than the lead could cover.
        let mut batch = vec![0; 409_600];
        for _ in 0..20 {
            rig.clock.advance(ms(100));
            ids.fill(&mut batch).unwrap();
            issued.extend([batch[0], batch[409_599]]);
        }
        assert_eq!(ids.status().window.unwrap().steps_back, 1);
        rig.clock.advance(ms(step + 5000));
        issued.push(ids.next_id().unwrap());
        assert_rising(&issued);
        assert_eq!(parts(*issued.last().unwrap()).time, rig.clock.wall());
    }
}

#[test]
fn wait_and_error_refuse_with_a_typed_error_while_other_generators_answer() {
    for (policy, step, kind, word) in [
        ("error", 1500, ErrorKind::Clock, "1500ms"),
        ("error", 8 * HOUR, ErrorKind::Clock, "8h"),
        ("wait", 8 * HOUR, ErrorKind::Clock, "clock_tolerance allows 2s"),
        ("wait", 1500, ErrorKind::Timeout, "clock"),
    ] {
        let rig = Rig::new();
        let builder = rig.builder(settings().set("on_clock_back", policy));
        let nivis = builder.timeout(ms(200)).open().unwrap();
        let ids = nivis.snowflake("ids").unwrap();
        let before = ids.next_id().unwrap();
        rig.clock.step_to(T - step);
        assert_refused(ids.fill(&mut [0; 10_000]), kind, &[word]);
        nivis.snowflake("snowflake").unwrap().next_id().unwrap();
        rig.clock.advance(ms(step));
        assert!(ids.next_id().unwrap() > before);
    }
}

#[test]
fn wait_rides_out_a_step_within_the_tolerance() {
    let rig = Rig::new();
    let ids = rig.start(settings().set("on_clock_back", "wait")).unwrap();
    let before = ids.next_id().unwrap();
    rig.clock.step_to(T - 100);
    let caller = std::thread::spawn(move || ids.next_id());
    std::thread::sleep(ms(150));
    assert!(!caller.is_finished());
    rig.clock.step_to(T + 1);
    let after = caller.join().unwrap().unwrap();
    assert!(after > before && parts(after).time == T + 1);
}

#[test]
fn switch_worker_keeps_times_true_on_another_worker() {
    let rig = Rig::new();
    let ids = rig.start(settings().set("on_clock_back", "switch-worker")).unwrap();
    assert_eq!(parts(ids.next_id().unwrap()).worker, 0);
    rig.clock.step_to(T - 8 * HOUR);
    let after = parts(ids.next_id().unwrap());
    assert_eq!((after.worker, after.time), (1, T - 8 * HOUR));
    let old = &rig.workers()[0].current;
    assert_eq!((old.released, old.horizon), (true, T + 1));
}

#[test]
fn switch_worker_goes_on_with_its_grant_until_the_store_gives_another() {
    for (fault, is_mended) in [(Fault::Down, true), (Fault::Down, false), (Fault::ReadOnly, false)]
    {
        let rig = Rig::new();
        let (ids, link) = rig.start_linked(settings().set("on_clock_back", "switch-worker"));
        let mut issued = take(&ids, 10);
        link.set(fault);
        rig.clock.step_to(T - if is_mended { 5000 } else { HOUR });
        issued.extend(take(&ids, 10_000));
        assert_eq!((ids.status().state, held(&ids)), (State::Degraded, vec![0]));
        if is_mended {
            rig.clock.step_to(T + 50);
            issued.extend(take(&ids, 1));
            assert_eq!(parts(issued[10_010]).time, T + 50);
        }
        assert_rising(&issued);

        link.set(Fault::None);
        rig.run_until("recovery", || ids.status().state == State::Ready);
        let after = parts(ids.next_id().unwrap());
        assert_eq!(after.time, rig.clock.wall());
        assert_eq!(after.worker == 0, is_mended);
    }
}

#[test]
fn a_wait_for_the_systems_clock_that_would_outlast_the_timeout_is_refused_at_once() {
    let rig = Rig::new();
    // Two ticks of a day are within the lead, and the third is a day or so away.
    let daily = nivis::Settings::kind("order").set("pattern", "{yyyy}{MM}{dd}{worker:1}{seq:1}");
    let ids = rig.live(daily).timeout(ms(1000)).open().unwrap().generator("ids").unwrap();
    let refusal = (0..100).find_map(|_| ids.next_id(None).err()).unwrap();
    assert_refused::<()>(Err(refusal), ErrorKind::Timeout, &["would take", "`timeout` is 1s"]);
}

#[test]
fn one_wild_reading_reaches_neither_an_id_nor_the_store() {
    for wild in [50 * 24 * HOUR, -50 * 24 * HOUR] {
        let rig = Rig::new();
        let ids = rig.start(settings()).unwrap();
        ids.next_id().unwrap();
        rig.clock.step_to(T + wild);
        assert_eq!(parts(ids.next_id().unwrap()).time, T);
        rig.clock.step_to(T + 5);
        assert_eq!(parts(ids.next_id().unwrap()).time, T + 5);
        assert_eq!(rig.workers()[0].current.horizon, T + 60_000);
        drop(ids);
        let restarted = parts(rig.start(settings()).unwrap().next_id().unwrap());
        assert_eq!((restarted.worker, restarted.time), (0, T + 6));
    }
}

#[test]
fn a_jump_is_followed_once_it_has_lasted_a_window() {
    let rig = Rig::new();
    let ids = rig.start(settings()).unwrap();
    rig.clock.step_to(T + HOUR);
    assert_eq!(parts(ids.next_id().unwrap()).time, T);
    assert_eq!(ids.status().state, State::Degraded);
    rig.clock.advance(ms(59_000));
    assert_eq!(parts(ids.next_id().unwrap()).time, T + 59_000);
    rig.clock.advance(ms(1000));
    assert_eq!(parts(ids.next_id().unwrap()).time, T + HOUR + 60_000);
    assert_eq!(ids.status().window.unwrap().jumps_forward, 1);
}

#[test]
fn a_store_with_a_clock_judges_the_start_and_each_jump() {
    let (rig, store_clock) = (Rig::new(), ManualClock::new(T + 61_000));
    let link = rig.link();
    link.tell_time_by(store_clock.clone());
    let nivis = rig.builder(settings()).with_store(link).open().unwrap();
    assert_refused(nivis.snowflake("ids"), ErrorKind::Clock, &["61s", "max_skew"]);
    assert!(rig.workers().is_empty());

    store_clock.step_to(T);
    let ids = nivis.snowflake("ids").unwrap();
    rig.clock.step_to(T + HOUR);
    for _ in 0..4 {
        assert_eq!(parts(ids.next_id().unwrap()).time, store_clock.wall());
        rig.clock.advance(ms(30_000));
        store_clock.advance(ms(30_000));
    }
    store_clock.step_to(rig.clock.wall());
    rig.run_until("the jump to be followed", || parts(ids.next_id().unwrap()).time > T + HOUR);
}

#[test]
fn a_fast_monotonic_clock_moves_no_id() {
    let rig = Rig::new();
    let ids = rig.start(settings().set("window", "1h")).unwrap();
    let mut last = 0;
    for minute in 1..=24 * 60 {
        rig.clock.step_to(T + (minute - 1) * 60_000 - 600);
        rig.clock.advance(ms(60_600));
        last = ids.next_id().unwrap();
        assert_eq!(parts(last).time, T + minute * 60_000);
    }
    assert_eq!(ids.status().window.unwrap().lead_ms, 0);
    drop(ids);
    assert!(rig.start(settings()).unwrap().next_id().unwrap() > last);
}

/// The system's clock, on which one reading is held back for 50 ms after it was taken.
struct Pausing(Arc<AtomicBool>);

impl Clock for Pausing {
    fn wall(&self) -> UnixMs {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap();
        if self.0.swap(false, Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(50));
        }
        UnixMs(now.as_millis() as i64)
    }
}

#[test]
fn contention_is_never_mistaken_for_a_step_back() {
    let (rig, pause) = (Rig::new(), Arc::new(AtomicBool::new(false)));
    let strict = settings().set("on_clock_back", "wait").set("clock_tolerance", 0);
    let ids =
        rig.live(strict).clock(Pausing(pause.clone())).open().unwrap().snowflake("ids").unwrap();
    std::thread::scope(|scope| {
        for thread in 0..64 {
            let (ids, pause) = (&ids, &pause);
            scope.spawn(move || {
                pause.fetch_or(thread % 16 == 8, Ordering::SeqCst);
                (0..2000).for_each(|_| assert!(ids.next_id().unwrap() > 0));
            });
        }
    });
    assert_eq!(ids.status().window.unwrap().steps_back, 0);
}

#[test]
fn a_layout_that_has_run_out_refuses_at_the_start_and_while_serving() {
    let rig = Rig::new();
    let expired = rig.start(settings().set("layout", "baidu"));
    assert_refused(expired, ErrorKind::Exhausted, &["2024-11-20T13:24:16"]);

    let end = UnixMs(1_288_834_974_657 + (1 << 41));
    rig.clock.step_to(end - 2);
    let ids = rig.start(from_zero()).unwrap();
    assert_eq!(ids.status().window.unwrap().end, end);
    let last = take(&ids, 2 * 4096)[2 * 4096 - 1];
    assert!(last <= i64::MAX as u64 && parts(last).time == end - 1);
    assert_refused(ids.next_id(), ErrorKind::Exhausted, &["ran out"]);
    rig.clock.advance(ms(10));
    assert_refused(ids.next_id(), ErrorKind::Exhausted, &["ran out"]);
}

#[test]
fn time_in_ids_stays_within_the_lead_after_idling_and_bursting() {
    let rig = Rig::new();
    let ids = rig.start(settings()).unwrap();
    rig.clock.advance(ms(3 * HOUR));
    assert_eq!(parts(ids.next_id().unwrap()).time, rig.clock.wall());
    let mut last = 0;
    for _ in 0..100 {
        rig.clock.advance(ms(1));
        last = take(&ids, 40_960)[40_959];
    }
    assert!((890..=1000).contains(&(parts(last).time - rig.clock.wall())));
    drop(ids);
    let next = rig.start(settings()).unwrap().next_id().unwrap();
    assert!(next > last && parts(next).worker == 0);
}

#[test]
fn low_traffic_spreads_evenly_over_shards() {
    let rig = Rig::new();
    let ids = rig.start(settings().set("window", "1h")).unwrap();
    let next = |_| {
        rig.clock.advance(ms(5));
        ids.next_id().unwrap()
    };
    let issued: Vec<_> = (0..1_000_000).map(next).collect();
    for shards in [2, 16, 100, 256, 1024] {
        let mut counts = vec![0u64; shards as usize];
        issued.iter().for_each(|id| counts[(id % shards) as usize] += 1);
        let mean = 1_000_000 / shards;
        assert!(
            counts.iter().all(|count| count.abs_diff(mean) * 5 <= mean),
            "{shards}: {counts:?}"
        );
    }
}

#[test]
fn a_lender_whose_clock_is_far_from_the_stores_says_once_why_it_lends_no_window() {
    use nivis::lending::Borrower;
    use nivis_core::window::Holder;

    let (rig, (heard, lines)) = (Rig::new(), std::sync::mpsc::channel());
    crate::panics::on_log("\"skewed-client\"", move |line| drop(heard.send(line.to_owned())));
    let link = rig.link();
    let nivis = rig.builder(settings()).with_store(link.clone()).open().unwrap();
    let stock = nivis.generator("ids").unwrap().stock().unwrap();
    let borrower = Borrower { client: "skewed-client".into(), max_workers: None };
    let claim = |nonce| stock.claim(&borrower, Holder::new("web".into(), 1), nonce, None).unwrap();
    link.tell_time_by(nivis::ManualClock::new(T + HOUR));
    assert!(["a", "b", "c"].map(claim).iter().all(Option::is_none));
    let lines: Vec<_> = lines.try_iter().collect();
    assert!(matches!(&lines[..], [line] if line.contains("past max_skew")), "{lines:?}");
    link.tell_time_by(rig.clock.clone());
    assert!(claim("d").is_some());
}
