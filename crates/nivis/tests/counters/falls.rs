//! Counters that go down or vanish.

use nivis::{Error, ErrorKind, NewCounter, Segment, Settings, State};

use crate::{Site, batch, pinned, until};

/// Serves 50,000 IDs, sets the counter back to 20,000, and goes on until the node notices.
fn fall(site: &Site, ids: &Segment) -> Error {
    assert_eq!(ids.block(50_000), Ok(1..50_001));
    until("the prefetch", || ids.status().counter.unwrap().left == 1000);
    site.execute("UPDATE nivis_counters SET next_value = 20000");
    loop {
        match ids.next_id() {
            Ok(id) => assert!((50_001..=51_000).contains(&id), "{id} was issued"),
            Err(error) => return error,
        }
    }
}

#[test]
fn a_fallen_counter_stops_old_and_new_nodes_until_it_is_raised() {
    let site = Site::new();
    let ids = site.node(pinned(1000)).segment("ids").unwrap();
    let error = fall(&site, &ids);
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert!(error.to_string().ends_with("at least 51001, with `nivis counter raise`"), "{error}");
    assert_eq!(ids.status().state, State::Unavailable);
    assert_eq!(ids.next_id(), Err(error.clone()));

    let fresh = site.plain().segment("ids").unwrap();
    assert_eq!(fresh.next_id(), Err(error));
    let operator = site.plain();
    let counter = operator.counters().unwrap().remove(0);
    assert_eq!((counter.next, counter.fallen), (21_000, true), "nobody advanced it further");

    assert_eq!(
        operator.raise_counter("ids", None, 51_000).unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!(site.next_of("ids"), 21_000);
    assert!(!operator.raise_counter("ids", None, 100_000).unwrap().fallen);
    assert_eq!(fresh.next_id(), Ok(100_000));
    until("it recovers with no caller", || ids.status().state == State::Ready);
    assert_eq!(ids.next_id(), Ok(101_000));
}

#[test]
fn without_records_a_node_resumes_on_its_own_raise() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    store.link().without_records = true;
    let nivis = builder.generator("ids", pinned(1000)).open().unwrap();
    let ids = nivis.segment("ids").unwrap();
    assert!(fall(&site, &ids).to_string().ends_with("and restart this node"));

    site.execute("UPDATE nivis_counters SET next_value = 60000");
    assert_eq!(ids.next_id().unwrap_err().kind(), ErrorKind::Conflict);
    nivis.raise_counter("ids", None, 70_000).unwrap();
    assert_eq!(ids.next_id(), Ok(70_000));
}

#[test]
fn a_deleted_tag_comes_back_only_above_what_it_issued() {
    let site = Site::new();
    let nivis = site.plain();
    nivis.add_counter("tag", NewCounter::default().step(100)).unwrap();
    let ids = nivis.segment("tag").unwrap();
    assert_eq!(ids.next_id(), Ok(1));
    site.execute("DELETE FROM nivis_counters");
    assert_eq!(ids.block(500).unwrap_err().kind(), ErrorKind::Conflict);

    let operator = site.plain();
    let again = operator.add_counter("tag", NewCounter::default());
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(!operator.add_counter("tag", NewCounter::default().start(101)).unwrap().fallen);
    assert_eq!(ids.next_id(), Ok(101));
}

#[test]
fn a_lost_serial_counter_is_not_taken_for_a_new_period() {
    let site = Site::new();
    let settings = Settings::kind("serial").set("pattern", "N{seq:6}");
    let serial = site.node(settings.clone()).serial("ids").unwrap();
    assert_eq!(batch(&serial, 5000).unwrap()[4999], "N005000");
    site.execute("DELETE FROM nivis_counters");
    site.execute("DELETE FROM nivis_records WHERE grp NOT IN ('meta', 'pulses')");
    assert_eq!(serial.next_id(None).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(serial.status().state, State::Unavailable);

    let fresh = site.node(settings);
    assert_eq!(fresh.serial("ids").unwrap().next_id(None).unwrap_err().kind(), ErrorKind::Conflict);
    site.plain().raise_counter("N{}", None, 6000).unwrap();
    assert_eq!(serial.next_id(None).unwrap(), "N006000");
}
