//! Adding, listing, raising and retiring, and the record of those.

use nivis::{
    ChangeOutcome, ChangeQuery, CounterKind, ErrorKind, NewCounter, Ordering, Settings, State,
};

use crate::{Site, segment, together};

#[test]
fn one_of_many_adders_wins_and_the_rest_change_nothing() {
    let site = Site::new();
    let nivis = site.plain();
    let add = |n| nivis.add_counter("tag", NewCounter::default().start(n as u64));
    let (made, refused): (Vec<_>, Vec<_>) = together(8, add).into_iter().partition(Result::is_ok);
    assert_eq!(made.len(), 1);
    assert!(refused.into_iter().all(|lost| lost.unwrap_err().kind() == ErrorKind::Conflict));
    assert_eq!(site.next_of("tag"), made[0].as_ref().unwrap().next);

    let strict = NewCounter::default().ordering(Ordering::Strict);
    assert_eq!(nivis.add_counter("tag", strict).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(nivis.counter("tag", None).unwrap().unwrap().ordering, None);
}

#[test]
fn bad_arguments_make_no_counter() {
    let site = Site::new();
    let (nivis, new) = (site.plain(), NewCounter::default());
    for (name, new) in [
        ("tag", new.step(0)),
        ("tag", new.step(1 << 31)),
        ("tag", new.start(1 << 63)),
        ("tag ", new),
        ("a\nb", new),
        ("serial", new),
    ] {
        assert_eq!(nivis.add_counter(name, new).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(nivis.raise_counter("tag", None, 5).unwrap_err().kind(), ErrorKind::NotFound);
    let keyed = nivis.raise_counter("segment", Some("SH"), 5);
    assert_eq!(keyed.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(nivis.counters(), Ok(Vec::new()));
}

#[test]
fn a_raise_never_lowers() {
    let site = Site::new();
    let nivis = site.node(segment().set("step", 10));
    assert_eq!(nivis.raise_counter("ids", None, 500).unwrap().step, 10, "made from its config");
    assert_eq!(nivis.raise_counter("segment:ids", None, 500).unwrap().next, 500);
    assert_eq!(nivis.segment("ids").unwrap().next_id(), Ok(500));
    assert_eq!(
        nivis.raise_counter("ids", None, 505).unwrap_err().to_string(),
        "counter \"ids\" is already at 510, and nothing lowers a counter; 505 would repeat IDs"
    );
    assert_eq!(site.next_of("ids"), 510);
}

#[test]
fn the_list_has_tags_and_then_serials() {
    let site = Site::new();
    let nivis = site.node(Settings::kind("serial").set("pattern", "{key}-{seq:3}"));
    nivis.serial("ids").unwrap().next_id(Some("A")).unwrap();
    nivis.add_counter("zeta", NewCounter::default().ordering(Ordering::Strict)).unwrap();
    nivis.add_counter("beta", NewCounter::default().start(7)).unwrap();
    let counters = nivis.counters().unwrap();
    assert_eq!(
        counters.iter().map(|c| (c.kind, &*c.name, c.next, c.ordering)).collect::<Vec<_>>(),
        [
            (CounterKind::Segment, "beta", 7, None),
            (CounterKind::Segment, "zeta", 1, Some(Ordering::Strict)),
            (CounterKind::Serial, "A-{}", 2, None),
        ]
    );
}

#[test]
fn an_outage_at_any_moment_leaves_no_raise_unrecorded() {
    let mut outcomes = Vec::new();
    for calls in 0.. {
        let site = Site::new();
        let (builder, store) = site.disturbed();
        let nivis = builder.open().unwrap();
        nivis.add_counter("tag", NewCounter::default()).unwrap();
        let so_far = store.link().calls;
        store.link().down_after = Some(so_far + calls);
        let raised = nivis.acting_as("importer").raise_counter("tag", None, 50);
        let mut changes = site.plain().changes(&ChangeQuery::default()).unwrap().changes;
        changes.retain(|change| change.by == "importer");
        assert!(site.next_of("tag") == 1 || changes.len() == 1, "after {calls} calls");
        outcomes.push(changes.first().map(|change| change.outcome));
        if raised.is_ok() {
            break;
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes, [None, Some(ChangeOutcome::Unfinished), Some(ChangeOutcome::Done)]);
}

#[test]
fn a_retirement_that_is_cut_off_at_any_moment_can_be_run_again() {
    for calls in 0.. {
        let site = Site::new();
        let (builder, store) = site.disturbed();
        let nivis = builder.open().unwrap();
        let ids = site.node(segment().set("ordering", "strict")).segment("ids").unwrap();
        let mut last = ids.next_id().unwrap();
        let so_far = store.link().calls;
        store.link().down_after = Some(so_far + calls);
        let is_done = nivis.retire_counter("ids", None).is_ok();
        last = ids.next_id().unwrap_or(last);
        let retired = site.plain().retire_counter("ids", None).unwrap();
        assert!(last < 3 && retired.retired && retired.next > last as i64, "{calls}: {retired:?}");
        assert_eq!(ids.next_id().unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(ids.status().state, State::Retired);
        if is_done {
            assert_eq!(retired.next, 2);
            break;
        }
    }
}

#[test]
fn a_change_that_fails_halfway_says_why() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let nivis = builder.open().unwrap();
    nivis.add_counter("tag", NewCounter::default()).unwrap();
    store.link().replies_to_lose = 1;
    let error = nivis.retire_counter("tag", None).unwrap_err().to_string();
    assert!(error.starts_with("run this again"), "{error}");
    let latest = nivis.changes(&ChangeQuery::default()).unwrap().changes.remove(0);
    assert_eq!((latest.outcome, latest.error), (ChangeOutcome::Failed, Some(error)));
    assert!(nivis.retire_counter("tag", None).unwrap().retired);
}
