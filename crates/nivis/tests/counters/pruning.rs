//! Closing old periods, and removing their counters.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nivis::{ErrorKind, NewCounter, Nivis, Pruned, Pruning, Result, Settings, State};

use crate::periods::{next, node, on, serial};
use crate::{Site, assert_distinct, together, until};

const TODAY: &str = "2026-12-26";

fn monthly() -> Settings {
    serial("A{yyyy}{MM}-{seq:6}")
}

fn before(date: &str) -> Pruning {
    Pruning::before(date.parse().unwrap()).writers_stopped(true)
}

fn names(nivis: &Nivis) -> Vec<String> {
    nivis.counters().unwrap().into_iter().map(|counter| counter.name).collect()
}

#[track_caller]
fn assert_closed<T: std::fmt::Debug>(outcome: Result<T>) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(error.to_string().contains("closed for good; use a date from 2026-11-01"), "{error}");
}

#[test]
fn a_pruned_period_is_closed_to_every_node_and_command() {
    let site = Site::new();
    let [operator, running, idle] = [(); 3].map(|()| node(&site, monthly(), TODAY).0);
    idle.serial("ids").unwrap();
    for date in ["2026-09-30", "2026-10-31", "2026-11-01", TODAY] {
        next(&running, on(date)).unwrap();
    }
    let rehearsed = operator.prune("ids", before("2026-11-20").dry_run(true)).unwrap();
    assert_eq!(next(&running, on("2026-10-01")).unwrap(), "A202610-000002");
    let pruned = operator.prune("ids", before("2026-11-20")).unwrap();
    assert_eq!((pruned.open_from.to_string(), pruned.counters), ("2026-11-01".into(), 2));
    assert_eq!(pruned, rehearsed);

    for nivis in [&running, &idle, &operator, &node(&site, monthly(), TODAY).0] {
        assert_closed(next(nivis, on("2026-10-31")));
        assert_closed(next(nivis, on("2026-02-01")));
        assert_eq!(nivis.serial("ids").unwrap().status().state, State::Ready);
    }
    assert_closed(node(&site, monthly(), "2026-10-05").0.serial("ids").unwrap().next_id(None));
    assert_closed(operator.raise_counter_for("ids", on("2026-10-31"), 500));
    assert_closed(operator.add_counter("A202610-{}", NewCounter::default().start(500)));
    assert_eq!(next(&running, on("2026-11-01")).unwrap(), "A202611-000002");
    assert_eq!(names(&operator), ["A202611-{}", "A202612-{}"]);
    assert_eq!(nivis::store::open(&site.url()).unwrap().list("marks").unwrap().len(), 2);

    // An earlier date opens nothing again, and needs no second confirmation.
    let again = operator.prune("ids", before("2026-01-01").writers_stopped(false)).unwrap();
    assert_eq!((again.open_from, again.counters), (pruned.open_from, 0));
    assert_closed(next(&idle, on("2026-10-31")));
}

#[test]
fn a_range_that_is_held_is_not_served_once_its_period_is_known_to_be_closed() {
    let site = Site::new();
    let (nivis, _) = node(&site, monthly().set("ordering", "trend"), TODAY);
    next(&nivis, on("2026-10-31")).unwrap();
    nivis.prune("ids", before("2026-11-01")).unwrap();
    assert_closed(next(&nivis, on("2026-10-31")));
}

#[test]
fn callers_that_race_with_a_pruning_get_new_numbers_or_none() {
    let (site, served) = (Site::new(), AtomicUsize::new(0));
    let keyed = || serial("A{yyyy}{MM}-{key:2}-{seq:6}");
    let issued = together(4, |n| {
        let (nivis, _) = node(&site, keyed(), TODAY);
        let mut issued = Vec::new();
        if n == 0 {
            until("numbers are issued", || served.load(Relaxed) >= 60);
            nivis.prune("ids", before("2026-11-01")).unwrap();
            return issued;
        }
        for key in (0..20).cycle().map(|key| key.to_string()) {
            match next(&nivis, on("2026-10-31").key(key.as_str())) {
                Ok(number) => issued.push(number),
                refusal => {
                    assert_closed(refusal);
                    break;
                }
            }
            served.fetch_add(1, Relaxed);
        }
        issued
    });
    assert_distinct(issued.concat());
    let (nivis, _) = node(&site, keyed(), TODAY);
    nivis.prune("ids", before("2026-11-01")).unwrap();
    assert_eq!(names(&nivis), [""; 0]);
}

#[test]
fn a_pruning_that_was_cut_off_raises_no_alarm_and_is_finished_by_the_next() {
    let site = Site::new();
    let (nivis, _) = node(&site, monthly(), TODAY);
    next(&nivis, on("2026-10-31")).unwrap();
    let connection = rusqlite::Connection::open(site.path()).unwrap();
    let stop =
        "CREATE TRIGGER stop BEFORE DELETE ON nivis_records BEGIN SELECT RAISE(FAIL, 'no'); END";
    connection.execute(stop, []).unwrap();
    let error = node(&site, monthly(), TODAY).0.prune("ids", before("2026-11-01")).unwrap_err();
    assert!(error.to_string().contains("are closed, but not all removed"), "{error}");
    assert_closed(next(&nivis, on("2026-10-31")));
    assert_eq!(names(&nivis), [""; 0]);
    connection.execute("DROP TRIGGER stop", []).unwrap();
    nivis.prune("ids", before("2026-11-01")).unwrap();
    assert_eq!(nivis::store::open(&site.url()).unwrap().list("marks").unwrap(), []);
}

#[test]
fn only_the_counters_of_the_serial_and_of_its_like_are_pruned() {
    let site = Site::new();
    let all = [
        ("ids", monthly()),
        ("wider", serial("A{yyyy}{MM}-{seq:8}")),
        ("apart", monthly().set("separate", true)),
        ("other", serial("B{yyyy}{MM}-{seq:6}")),
    ];
    let builder = all.iter().cloned().fold(site.builder(), |it, (name, settings)| {
        it.generator(name, settings.set("max_backdate", "18000d"))
    });
    let nivis = builder.open().unwrap();
    for (name, _) in all {
        nivis.serial(name).unwrap().next_for(on("2020-01-01")).unwrap();
    }
    let Pruned { counters, others, .. } = nivis.prune("ids", before("2021-01-01")).unwrap();
    assert_eq!((counters, others), (1, vec!["wider".to_owned()]));
    assert_eq!(names(&nivis), ["B202001-{}", "[apart] A202001-{}"]);
    nivis.prune("apart", before("2021-01-01")).unwrap();
    assert_eq!(names(&nivis), ["B202001-{}"]);
}

#[test]
fn a_day_that_has_not_ended_for_a_serial_in_another_zone_is_not_closed() {
    let (site, daily) = (Site::new(), |zone| serial("A{yyyy}{DDD}-{seq:3}").set("timezone", zone));
    site.builder().generator("west", daily("UTC")).open().unwrap().serial("west").unwrap();
    let (east, _) = node(&site, daily("+13:00"), TODAY);
    let error = east.prune("ids", before("2026-12-27")).unwrap_err();
    assert!(error.to_string().contains("a date up to 2026-12-26"), "{error}");
}

#[test]
fn what_may_still_be_needed_is_not_closed() {
    let lookalike = serial("A{key:6}-{seq:6}");
    for (settings, pruning, words) in [
        (monthly(), before("2026-12-27"), "after today"),
        (monthly(), before("1000-01-01"), "in the years 2001 to 2098"),
        (monthly(), before(TODAY).writers_stopped(false), "--writers-stopped"),
        (monthly(), before(TODAY), "\"branches\" can print the same text on other days"),
        (serial("B{MM}{dd}-{seq}"), before(TODAY), "come round again"),
        (serial("B{yyyy}-{seq}").set("reset", "never"), before(TODAY), "never end"),
        (Settings::kind("segment"), before(TODAY), "is no serial"),
    ] {
        let site = Site::new();
        if words.contains("branches") {
            site.builder()
                .generator("branches", lookalike.clone())
                .open()
                .unwrap()
                .serial("branches")
                .unwrap();
        }
        let error = node(&site, settings, TODAY).0.prune("ids", pruning).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        let store = nivis::store::open(&site.url()).unwrap();
        assert_eq!(store.read("meta", "standing").unwrap().unwrap(), r#"{"format":1}"#);
        assert_eq!(store.format().unwrap(), 1);
    }
}
