//! Who owns a worker id.

use std::sync::Barrier;

use nivis::{ErrorKind, Snowflake, WorkerState};

use crate::rig::*;

/// Ends a generator as `kill -9` would: the store hears nothing more from it.
fn crash((ids, link): (Snowflake, std::sync::Arc<Link>)) {
    link.set(Fault::Down);
    drop(ids);
}

#[test]
fn asking_twice_shares_one_generator_and_a_second_instance_gets_another_worker() {
    let rig = Rig::new();
    let nivis = rig.builder(from_zero()).open().unwrap();
    let (first, again) = (nivis.snowflake("ids").unwrap(), nivis.snowflake("ids").unwrap());
    let sequences =
        [&first, &again, &first.clone()].map(|ids| parts(ids.next_id().unwrap()).sequence);
    assert_eq!(sequences, [0, 1, 2]);
    assert_eq!(held(&rig.start(settings()).unwrap()), [1]);
}

#[test]
fn the_worker_is_released_when_the_last_handle_goes_or_on_close() {
    let rig = Rig::new();
    let nivis = rig.builder(settings()).open().unwrap();
    let ids = nivis.snowflake("ids").unwrap();
    drop(nivis);
    ids.next_id().unwrap();
    assert_eq!(rig.workers()[0].state, WorkerState::Held);
    drop(ids);
    assert_eq!(rig.workers()[0].state, WorkerState::Released);

    let nivis = rig.builder(settings()).open().unwrap();
    let ids = nivis.snowflake("ids").unwrap();
    nivis.close();
    assert_eq!(rig.workers()[0].state, WorkerState::Released);
    assert_refused(ids.next_id(), ErrorKind::Closed, &["closed"]);
    assert_refused(nivis.snowflake("snowflake"), ErrorKind::Closed, &["closed"]);
}

#[test]
fn a_generator_built_for_every_call_still_rises() {
    let rig = Rig::new();
    let (link, pinned) = (rig.link(), settings().set("worker", 7));
    let rounds = if std::env::var_os("NIVIS_LONG").is_some() { 10_000 } else { 1200 };
    let build_and_take = |_| {
        let nivis = rig.builder(pinned.clone().set("max_lead", "10ms")).with_store(link.clone());
        let ids = nivis.open().unwrap().snowflake("ids").unwrap();
        rig.clock.advance(ms(i64::from(ids.status().window.unwrap().lead_ms > 5)));
        ids.next_id().unwrap()
    };
    let issued: Vec<_> = (0..rounds).map(build_and_take).collect();
    assert_rising(&issued);
    assert_eq!(rig.workers().len(), 1);
    assert_eq!(rig.workers()[0].forgotten, rounds - 17);
}

#[test]
fn crashed_workers_come_back() {
    let rig = Rig::new();
    let small = || settings().set("layout", "time:41,worker:3,sequence:12");
    let mut issued = Vec::new();
    for _ in 0..50 {
        let process = rig.start_linked(small());
        issued.extend(take(&process.0, 10_000));
        crash(process);
        rig.clock.advance(ms(8000));
    }
    assert_unique(issued);
    assert_eq!(rig.workers().len(), 8);
}

#[test]
fn a_fifth_on_four_workers_waits_a_window_then_names_the_holders() {
    let rig = Rig::new();
    let four =
        || rig.live(settings().set("worker_range", [4, 7]).set("window", "3s")).open().unwrap();
    let mut holders: Vec<_> = (0..4).map(|_| four().snowflake("ids").unwrap()).collect();
    let us = format!("(pid {})", std::process::id());
    assert_refused(four().snowflake("ids"), ErrorKind::NoWorker, &["4 to 7", "7 is held by", &us]);
    let fifth = four();
    let waiting = std::thread::spawn(move || fifth.snowflake("ids"));
    holders.remove(2);
    assert_eq!(held(&waiting.join().unwrap().unwrap()), [6]);
}

#[test]
fn claims_that_race_have_one_winner_each() {
    let rig = Rig::new();
    let barrier = Barrier::new(32);
    let start = || {
        barrier.wait();
        rig.start(settings().set("datacenter", 2)).unwrap()
    };
    let all: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..32).map(|_| scope.spawn(start)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mut workers: Vec<_> = all.iter().flat_map(held).collect();
    workers.sort_unstable();
    assert_eq!(workers, (64..96).collect::<Vec<_>>());
}

#[test]
fn a_pinned_worker_in_use_is_refused_and_an_abandoned_one_is_taken_over_above_its_horizon() {
    let rig = Rig::new();
    let pinned = || settings().set("worker", 7);
    let holder = rig.start_linked(pinned());
    let before = holder.0.next_id().unwrap();
    std::thread::scope(|scope| {
        let second = scope.spawn(|| rig.start(pinned()));
        rig.run_until("a refusal", || {
            // Keeps the holder's renewals in step with the racing clock.
            nivis_testkit::eventually("a renewal", || {
                let left_ms = holder.0.status().window.unwrap().left_ms;
                (left_ms > 4000).then_some(()).ok_or(left_ms)
            });
            second.is_finished()
        });
        assert_refused(second.join().unwrap(), ErrorKind::NoWorker, &["worker 7 is in use by"]);
    });

    crash(holder);
    let horizon = rig.workers()[0].current.horizon;
    rig.clock.step_to(T - 8 * HOUR);
    let successor = std::thread::scope(|scope| {
        let successor = scope.spawn(|| rig.start(pinned()));
        rig.run_until("the takeover", || successor.is_finished());
        successor.join().unwrap().unwrap()
    });
    let after = take(&successor, 10_000);
    assert!(after[0] > before && parts(after[0]).time == horizon && parts(after[0]).worker == 7);
}

#[test]
fn runs_in_turn_keep_rising_when_a_lower_worker_comes_free() {
    let rig = Rig::new();
    crash(rig.start_linked(settings()));
    rig.clock.advance(ms(59_999));
    let first = take(&rig.start(settings()).unwrap(), 100_000)[99_999];
    rig.clock.advance(ms(1));
    let second = rig.start(settings()).unwrap().next_id().unwrap();
    assert_eq!((parts(first).worker, parts(second).worker), (1, 0));
    assert!(second > first);
}

#[test]
fn workers_that_are_used_up_for_a_long_tick_are_reported_at_once() {
    let rig = Rig::new();
    let daily = nivis::Settings::kind("order").set("pattern", "{yyyy}{MM}{dd}{worker:1}{seq:4}");
    let run =
        |settings| rig.builder(settings).timeout(ms(2000)).open()?.generator("ids")?.next_id(None);
    (0..10).for_each(|_| assert!(run(daily.clone()).is_ok()));
    assert_refused(run(daily.clone()), ErrorKind::NoWorker, &["0 was used by", "T00:00:00.000Z"]);
    assert_refused(run(daily.set("worker", 1)), ErrorKind::Timeout, &["may take 9.8h more"]);
}

#[test]
fn a_released_pinned_worker_is_claimed_last() {
    let rig = Rig::new();
    drop(rig.start(settings().set("worker", 0)).unwrap());
    let two = || rig.start(settings().set("worker_range", [0, 1])).unwrap();
    let (first, second) = (two(), two());
    assert_eq!((held(&first), held(&second)), (vec![1], vec![0]));
}

#[test]
fn a_restart_on_an_earlier_clock_starts_above_what_was_granted() {
    let rig = Rig::new();
    let only = || settings().set("worker_range", [5, 5]).set("window", "6s");
    let process = rig.start_linked(only());
    rig.clock.advance(ms(2000));
    let before = take(&process.0, 100_000);
    crash(process);
    rig.clock.step_to(T + 1900);
    let horizon = rig.workers()[0].current.horizon;
    let successor = std::thread::scope(|scope| {
        let successor = scope.spawn(|| rig.start(only()));
        rig.run_until("the lapse", || successor.is_finished());
        successor.join().unwrap().unwrap()
    });
    let after = successor.next_id().unwrap();
    assert!(after > before[99_999] && parts(after).time >= horizon);
}

#[test]
fn above_is_obeyed_even_ahead_of_the_clock_and_burns_no_workers() {
    let rig = Rig::new();
    let parts_ahead = nivis::Parts { time: T + HOUR, worker: 1023, sequence: 4095, gene: 0 };
    let above = nivis::Layout::default().compose(parts_ahead).unwrap();
    let mut issued = vec![above];
    for _ in 0..3 {
        let ids = rig.start(settings().set("above", above.to_string())).unwrap();
        issued.push(take(&ids, 3_000_000)[2_999_999]);
    }
    assert_rising(&issued);
    assert_eq!(rig.workers().len(), 1);
}

#[test]
fn lanes_walk_their_workers_in_each_tick() {
    let rig = Rig::new();
    let _first = rig.start(settings().set("worker", 1)).unwrap();
    let ids = rig.start(from_zero().set("lanes", 3)).unwrap();
    let batch = take(&ids, 4 * 4096);
    assert_rising(&batch);
    let starts: Vec<_> = batch.iter().step_by(4096).map(|id| parts(*id)).collect();
    let starts: Vec<_> = starts.iter().map(|p| (p.time - T, p.worker, p.sequence)).collect();
    assert_eq!(starts, [(0, 0, 0), (0, 2, 0), (0, 3, 0), (1, 0, 0)]);
}

#[test]
fn a_record_that_falls_back_or_vanishes_is_reported_and_written_back() {
    let rig = Rig::new();
    let mut predecessor = rig.start(settings()).ok();
    let store = nivis::store::open(&rig.url()).unwrap();
    let read = || store.read("workers/ids", "0").unwrap().unwrap();
    let before_our_claim = read();
    predecessor.take();
    let ids = rig.start(settings()).unwrap();
    let our_claim = read();
    let file = rusqlite::Connection::open(rig.folder.path().join("ids.db")).unwrap();
    for (alarms, old) in [(1, Some(before_our_claim)), (2, Some(our_claim)), (3, None)] {
        let current = read();
        match old {
            Some(old) => {
                let set_back = store.swap("workers/ids", "0", Some(&current), &old);
                assert!(set_back.unwrap());
            }
            None => assert_eq!(
                file.execute("DELETE FROM nivis_records WHERE body = ?", [current]),
                Ok(1)
            ),
        }
        rig.clock.advance(ms(10_000));
        let granted = nivis::Clock::wall(&rig.clock) + 60_000;
        nivis_testkit::eventually("the horizon to be written back", || {
            let seen = (
                ids.status().window.unwrap().alarms,
                rig.workers().pop().map(|w| w.current.horizon),
            );
            (seen == (alarms, Some(granted))).then_some(()).ok_or(seen)
        });
        assert_eq!(held(&ids), [0]);
    }
}

#[test]
fn a_holder_whose_record_was_lost_and_claimed_again_stops_using_it() {
    let rig = Rig::new();
    let first = rig.start(settings()).unwrap();
    let file = rusqlite::Connection::open(rig.folder.path().join("ids.db")).unwrap();
    assert_eq!(file.execute("DELETE FROM nivis_records WHERE body LIKE '%horizon%'", []), Ok(1));
    let second = rig.start(settings()).unwrap();
    assert_eq!(held(&second), [0]);
    rig.run_until("the move", || held(&first) == [1]);
    assert_eq!(parts(first.next_id().unwrap()).worker, 1);
    assert_eq!(first.status().window.unwrap().alarms, 1);
}

#[test]
fn a_record_under_another_spelling_of_its_number_is_named_and_works_once_renamed() {
    let rig = Rig::new();
    let pinned = || settings().set("worker", 0);
    let mut issued = take(&rig.start(pinned()).unwrap(), 1);
    let store = nivis::store::open(&rig.url()).unwrap();
    let rename = |from, to| {
        let text = store.read("workers/ids", from).unwrap().unwrap();
        assert!(store.delete("workers/ids", from, &text).unwrap());
        assert!(store.swap("workers/ids", to, None, &text).unwrap());
    };
    for key in ["00", "+0"] {
        rename("0", key);
        let words = [&*format!("workers/ids/{key:?}"), "rename it to \"0\""];
        assert_refused(rig.start(pinned()), ErrorKind::Store, &words);
        rename(key, "0");
        issued.extend(take(&rig.start(pinned()).unwrap(), 1));
    }
    assert_rising(&issued);
}

#[test]
fn a_start_whose_swaps_are_all_lost_fails_with_that_cause() {
    let rig = Rig::new();
    for settings in [settings(), settings().set("worker", 0)] {
        let link = rig.link();
        link.set(Fault::RefuseSwaps);
        let nivis = rig.live(settings).with_store(link).timeout(ms(200)).open().unwrap();
        assert_refused(nivis.snowflake("ids"), ErrorKind::Unavailable, &["were refused because"]);
    }
}
