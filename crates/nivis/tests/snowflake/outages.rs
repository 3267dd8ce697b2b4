//! A store that fails, hangs or loses replies.

use nivis::{Clock, ErrorKind, State};

use crate::rig::*;

#[test]
fn there_is_no_start_without_a_grant() {
    let rig = Rig::new();
    let link = rig.link();
    let nivis = rig.builder(settings()).with_store(link.clone()).timeout(ms(100)).open().unwrap();
    link.set(Fault::Down);
    rig.clock.step_to(T - 60_000);
    assert_refused(nivis.snowflake("ids"), ErrorKind::Unavailable, &["the link is cut"]);
    link.set(Fault::None);
    nivis.snowflake("ids").unwrap();
}

#[test]
fn an_outage_follows_the_clock_then_coasts_then_refuses_then_recovers() {
    for fault in [Fault::Down, Fault::LoseReplies] {
        let rig = Rig::new();
        let (ids, link) = rig.start_linked(from_zero());
        link.set(fault);
        rig.clock.advance(ms(49_000));
        let mut issued = vec![ids.next_id().unwrap()];
        assert_eq!(parts(issued[0]).time, T + 49_000);

        rig.clock.advance(ms(551_000));
        issued.extend(take(&ids, 5000));
        assert_eq!((parts(issued[1]).time, parts(issued[5000]).time), (T + 50_000, T + 50_001));
        let status = ids.status();
        assert_eq!((status.state, status.window.unwrap().lag_ms), (State::Degraded, 549_999));

        rig.clock.advance(ms(HOUR));
        assert_refused(ids.next_id(), ErrorKind::Unavailable, &["max_lag (1h)", "the link is cut"]);
        assert_eq!(ids.status().state, State::Unavailable);

        link.set(Fault::None);
        rig.run_until("recovery", || ids.status().state == State::Ready);
        issued.push(ids.next_id().unwrap());
        assert_eq!(parts(issued[5001]).time, rig.clock.wall());
        assert_rising(&issued);
        assert_eq!(held(&ids), [0]);
    }
}

#[test]
fn coasting_ends_exactly_at_the_horizon() {
    let rig = Rig::new();
    let (ids, link) = rig.start_linked(from_zero().set("window", "600ms"));
    link.set(Fault::Down);
    rig.clock.advance(ms(5000));
    assert_eq!(parts(take(&ids, 100 * 4096)[100 * 4096 - 1]).time, T + 599);
    assert_refused(ids.next_id(), ErrorKind::Unavailable, &["no granted ID is left"]);
}

#[test]
fn max_lag_zero_refuses_instead_of_coasting() {
    let rig = Rig::new();
    let (ids, link) = rig.start_linked(settings().set("max_lag", 0));
    link.set(Fault::Down);
    rig.clock.advance(ms(59_999));
    assert_eq!(parts(ids.next_id().unwrap()).time, T + 59_999);
    rig.clock.advance(ms(2));
    assert_refused(ids.next_id(), ErrorKind::Unavailable, &["the link is cut"]);
}

#[test]
fn a_holder_cut_off_and_replaced_stays_inside_its_window_and_later_gets_another() {
    let rig = Rig::new();
    let one = || settings().set("worker_range", [0, 0]).set("window", "3s");
    let (first, link) = rig.start_linked(one());
    link.set(Fault::Down);
    rig.clock.advance(ms(10_000));
    let second = rig.start(one()).unwrap();
    let mut issued = take(&second, 50_000);
    link.set(Fault::None);
    rig.run_until("the loss to be noticed", || held(&first).is_empty());
    issued.extend(take(&first, 50_000));
    assert!(parts(issued[99_999]).time < T + 3000);
    drop(second);
    rig.run_until("a new window", || held(&first) == [0]);
    issued.extend(take(&first, 50_000));
    assert_rising(&issued[50_000..]);
    assert_unique(issued);
}

#[test]
fn a_store_too_slow_to_renew_every_lane_in_time_still_lets_them_all_be_claimed() {
    let rig = Rig::new();
    let link = rig.link();
    link.set(Fault::Slow);
    let many = settings().set("lanes", 16).set("window", "600ms");
    let ids = rig.live(many).with_store(link).open().unwrap().snowflake("ids").unwrap();
    assert_eq!(held(&ids).len(), 16);
    assert_rising(&take(&ids, 200_000));
}

#[tokio::test(flavor = "current_thread")]
async fn an_async_caller_that_waits_leaves_its_runtime_free() {
    let rig = Rig::new();
    let (ids, link) = rig.start_linked(settings().set("max_lag", 0));
    link.set(Fault::Hang);
    rig.clock.advance(ms(HOUR));
    // Only this task can end the hang, and it shares its one thread with the callers.
    let heal = async {
        tokio::time::sleep(ms(50)).await;
        link.set(Fault::None);
    };
    let mut batch = [0; 10];
    let (id, filled, ()) = tokio::join!(ids.next_id_async(), ids.fill_async(&mut batch), heal);
    filled.unwrap();
    assert_eq!(parts(id.unwrap()).time, T + HOUR);
    assert_rising(&batch);

    let nivis = rig.builder(settings()).with_store(link.clone()).open().unwrap();
    link.set(Fault::Hang);
    let heal = async { link.set(Fault::None) };
    let (started, ()) = tokio::join!(biased; nivis.generator_async("ids"), heal);
    assert_eq!(started.unwrap().kind(), "snowflake");
}

#[test]
fn store_calls_that_hang_hold_up_no_other_generator() {
    let (rig, stuck) = (Rig::new(), ["stuck-1", "stuck-2", "stuck-3", "stuck-4"]);
    let link = rig.link();
    let builder = rig.builder(from_zero().set("clock", "cached")).with_store(link.clone());
    let builder = stuck.iter().fold(builder, |builder, name| builder.generator(name, settings()));
    let nivis = builder.open().unwrap();
    let stuck = stuck.map(|name| nivis.snowflake(name).unwrap());
    let ids = nivis.snowflake("ids").unwrap();
    link.set(Fault::HangIn("workers/stuck"));
    let is_current = |ids: &nivis::Snowflake| ids.status().window.unwrap().left_ms == 60_000;
    for _ in 0..3 {
        rig.clock.advance(ms(20_000));
        assert!(!stuck.iter().any(is_current));
        nivis_testkit::eventually("a renewal", || is_current(&ids).then_some(()).ok_or("none"));
        assert_catches_up(&ids, &rig.clock);
    }
    link.set(Fault::None);
    rig.run_until("the renewals", || {
        stuck.iter().all(|it| it.status().state == nivis::State::Ready)
    });
}

#[test]
fn a_start_times_out_while_every_thread_hangs_in_the_store() {
    let (rig, names) = (Rig::new(), (0..16).map(|n| format!("stuck-{n}")).collect::<Vec<_>>());
    let link = rig.link();
    let builder = rig.builder(settings()).with_store(link.clone()).timeout(ms(500));
    let builder = names.iter().fold(builder, |builder, name| builder.generator(name, settings()));
    let nivis = builder.open().unwrap();
    let stuck: Vec<_> = names.iter().map(|name| nivis.snowflake(name).unwrap()).collect();
    link.set(Fault::HangIn("workers/stuck"));
    rig.clock.advance(ms(20_000));
    nivis_testkit::eventually("every renewal to hang", || {
        stuck.iter().for_each(|ids| _ = ids.status());
        (link.hanging() == 16).then_some(()).ok_or(link.hanging())
    });
    assert_refused(nivis.snowflake("ids"), ErrorKind::Timeout, &["a thread"]);
    link.set(Fault::None);
    nivis_testkit::eventually("a start", || nivis.snowflake("ids"));
}
