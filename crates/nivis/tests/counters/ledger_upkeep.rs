//! A ledger beside other serials, and under an operator who raises, recovers and prunes.

use std::time::Duration;

use nivis::{Details, ErrorKind, LedgerQuery, ManualClock, Margins};

use crate::Site;
use crate::ledgers::{DAY, NOON, ask, assert_refused, gaps, ledgered, listed, plain};

#[test]
fn a_ledger_continues_a_serial_in_use_and_shuts_out_nodes_without_it() {
    let site = Site::new();
    let old = site.node(plain("N{seq}")).serial("ids").unwrap();
    assert_eq!(crate::batch(&old, 3).unwrap(), ["N1", "N2", "N3"]);

    let node = site.node(ledgered("N{seq}"));
    assert_eq!(ask(&node, "a").unwrap(), "N4");
    assert_eq!(old.next_id(None).unwrap_err().kind(), ErrorKind::Exhausted);
    assert_refused(
        site.node(plain("N{seq}")).serial("ids"),
        ErrorKind::Conflict,
        "set ledger = true",
    );
    assert_eq!(gaps(&node), ["N1 unrecorded x3"]);
}

#[test]
fn a_ledger_shares_its_counter_only_within_its_space() {
    let site = Site::new();
    assert_eq!(ask(&site.node(ledgered("N{seq:2}")), "a").unwrap(), "N01");
    let other = |settings| site.builder().generator("other", settings).open()?.serial("other");
    for settings in [plain("N{seq:3}"), ledgered("N{seq:3}")] {
        assert_refused(other(settings), ErrorKind::Conflict, "space = \"ids\" and ledger = true");
    }
    let renamed = other(ledgered("N{seq:3}").set("space", "ids")).unwrap();
    assert_eq!(renamed.next_for(Details::new().request("a")).unwrap(), "N01");
    assert_eq!(renamed.next_id(None).unwrap(), "N002");

    let site = Site::new();
    let both =
        site.builder().generator("other", plain("N{seq:3}")).generator("ids", plain("N{seq:2}"));
    let both = both.open().unwrap();
    ["ids", "other"].into_iter().for_each(|name| drop(both.serial(name).unwrap()));
    assert_refused(
        ask(&site.node(ledgered("N{seq:2}")), "a"),
        ErrorKind::Conflict,
        "serves nothing else",
    );
    assert_eq!(both.serial("other").unwrap().next_id(None).unwrap(), "N001");
}

/// The first node loses its store after each call in turn, while a node without the ledger goes on.
#[test]
fn a_takeover_that_is_cut_off_anywhere_repeats_and_skips_nothing() {
    for calls in 0.. {
        let site = Site::new();
        let old = site.node(plain("N{seq}")).serial("ids").unwrap();
        let mut numbers = vec![old.next_id(None).unwrap()];
        let (builder, store) = site.disturbed();
        let first = builder.generator("ids", ledgered("N{seq}")).open().unwrap();
        let (serial, before) = (first.serial("ids").unwrap(), store.link().calls);
        store.link().down_after = Some(before + calls);
        let has_ended = std::thread::scope(|scope| {
            let call = scope.spawn(|| serial.next_for(Details::new().request("a")));
            crate::until("the cut", || call.is_finished() || store.link().calls > before + calls);
            first.close();
            call.join().unwrap().is_ok()
        });
        numbers.extend(old.next_id(None));
        let second = site.node(ledgered("N{seq}"));
        numbers.extend(["b", "a"].map(|id| ask(&second, id).unwrap()));
        let expected = Vec::from_iter((1..=numbers.len()).map(|n| format!("N{n}")));
        assert_eq!(crate::assert_distinct(numbers), expected, "after {calls} calls");
        if has_ended {
            return assert!(calls > 10);
        }
    }
}

#[test]
fn a_raise_is_listed_and_every_node_goes_on_after_it() {
    let site = Site::new();
    let [a, b] = [(); 2].map(|()| site.node(ledgered("N{seq}")));
    a.raise_counter("ids", None, 5).unwrap();
    assert_eq!([ask(&a, "a").unwrap(), ask(&b, "b").unwrap()], ["N5", "N6"]);
    assert_refused(a.raise_counter("ids", None, 6), ErrorKind::Conflict, "already at 7");
    assert_eq!(site.plain().raise_counter("N{}", None, 9).unwrap().next, 9);
    assert_eq!(a.raise_counter("ids", None, 1000).unwrap().next, 1000);
    assert_eq!([ask(&a, "c").unwrap(), ask(&b, "d").unwrap()], ["N1000", "N1001"]);
    assert_eq!(gaps(&a), ["N1 unrecorded x4", "N7 skipped x2", "N9 skipped x991"]);
    assert_eq!(Vec::from_iter(a.counters().unwrap().iter().map(|it| it.next)), [1002]);
}

#[test]
fn a_ledger_that_has_lost_its_end_stops_until_it_is_raised() {
    let site = Site::new();
    let node = site.node(ledgered("N{seq}"));
    ["a", "b", "c"].into_iter().for_each(|id| drop(ask(&node, id).unwrap()));
    site.execute("DELETE FROM nivis_records WHERE name IN ('N{}#2', 'N{}#3')");
    assert_refused(
        ask(&node, "d"),
        ErrorKind::Conflict,
        "to at least 4, with `nivis counter raise`",
    );
    assert!(node.serial("ids").unwrap().status().counter.unwrap().fallen);
    node.raise_counter("ids", None, 4).unwrap();
    // The bid of "c" still names number 3, which must not be made again.
    assert_eq!([ask(&node, "c").unwrap(), ask(&node, "d").unwrap()], ["N4", "N5"]);
    assert_eq!(gaps(&node), ["N2 skipped x2"]);
}

#[test]
fn a_recovery_skips_its_margin_in_each_ledger_and_in_those_that_were_lost_whole() {
    let site = Site::new();
    let next = |key| site.node(ledgered("{key}-{seq:2}")).serial("ids")?.next_id(Some(key));
    assert_eq!(next("UK").unwrap(), "UK-01");
    let margins = Margins { segments: 0, serials: 10, ahead: None, may_fill_serials: false };
    site.plain().recover(margins).unwrap();
    assert_eq!([next("UK").unwrap(), next("DE").unwrap()], ["UK-12", "DE-11"]);
    assert_eq!(
        gaps(&site.node(ledgered("{key}-{seq:2}"))),
        ["DE-01 unrecorded x10", "UK-02 skipped x10"]
    );
}

#[test]
fn pruned_numbers_are_never_issued_again_even_by_a_node_that_was_idle() {
    let (site, clock) = (Site::new(), ManualClock::new(NOON));
    let open = || site.builder().clock(clock.clone()).generator("ids", ledgered("N{seq}")).open();
    let (idle, busy) = (open().unwrap(), open().unwrap());
    ask(&idle, "first").unwrap();
    (2..=20).for_each(|n| drop(ask(&busy, &format!("old-{n}")).unwrap()));
    clock.advance(3 * DAY);
    assert_eq!(ask(&busy, "recent").unwrap(), "N21");

    let (ledger, day) = (busy.ledger("ids").unwrap(), DAY.as_millis() as i64);
    assert_refused(ledger.prune(NOON + 3 * day), ErrorKind::InvalidInput, "at least a day");
    assert_eq!([(); 2].map(|()| ledger.prune(NOON + day).unwrap()), [20, 0]);
    assert_eq!(listed(&ledger, &LedgerQuery::all()), ["N1 pruned x20", "N21 issued"]);
    let again = ["new", "recent", "first", "old-20"].map(|id| ask(&idle, id).unwrap());
    assert_eq!(again, ["N22", "N21", "N23", "N24"]);

    clock.advance(3 * DAY + Duration::from_secs(1));
    assert_eq!(ledger.prune(NOON + 5 * day).unwrap(), 4);
    assert_eq!([ask(&idle, "a").unwrap(), ask(&open().unwrap(), "b").unwrap()], ["N25", "N26"]);
    assert_eq!(gaps(&idle), [""; 0]);
}

#[test]
fn a_closed_period_takes_no_number_and_keeps_its_entries_until_they_are_pruned() {
    let (site, clock) = (Site::new(), ManualClock::new(NOON));
    let open =
        || site.builder().clock(clock.clone()).generator("ids", ledgered("{yyyy}-{seq}")).open();
    let (idle, operator) = (open().unwrap(), open().unwrap());
    let dated = Details::new().date("2026-12-31".parse::<nivis::Date>().unwrap());
    let next = |request: &str| idle.serial("ids")?.next_for(dated.request(request));
    assert_eq!(next("a").unwrap(), "2026-1");
    clock.advance(3 * DAY);
    let pruning = nivis::Pruning::before("2027-01-01".parse().unwrap()).writers_stopped(true);
    assert_eq!(operator.prune("ids", pruning).unwrap().counters, 1);
    assert_refused(next("b"), ErrorKind::InvalidInput, "closed for good");
    assert_eq!(next("a").unwrap(), "2026-1");

    let ledger = operator.ledger("ids").unwrap();
    assert_eq!(listed(&ledger, &LedgerQuery::all())[0], "2026-1 issued");
    clock.advance(3 * DAY);
    assert!(ledger.prune(NOON + 4 * DAY.as_millis() as i64).unwrap() > 0);
    assert_eq!(listed(&ledger, &LedgerQuery::all()), [""; 0]);
    assert_refused(next("a"), ErrorKind::InvalidInput, "closed for good");
    let fresh = open().unwrap().serial("ids").unwrap();
    assert_refused(fresh.next_for(dated), ErrorKind::InvalidInput, "closed for good");
    assert_eq!(ask(&idle, "a").unwrap(), "2027-1");
}

#[test]
fn a_witness_keeps_a_period_closed_when_the_store_goes_back_to_before_its_pruning() {
    let (site, witness, clock) = (Site::new(), Site::new(), ManualClock::new(NOON));
    let builder = || site.builder().witness(&witness.url()).clock(clock.clone());
    let open = || builder().generator("ids", ledgered("{yyyy}-{seq}")).open().unwrap();
    let dated = Details::new().date("2026-12-31".parse::<nivis::Date>().unwrap());
    let sql = |batch| {
        let connection = rusqlite::Connection::open(site.path()).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        connection.execute_batch(batch).unwrap();
    };
    let operator = open();
    assert_eq!(ask(&operator, "a").unwrap(), "2026-1");
    // The tally stays as it is, so that no beat notices the loss first.
    sql("CREATE TABLE backup AS SELECT * FROM nivis_records WHERE name <> 'tally'");
    assert_eq!(ask(&operator, "b").unwrap(), "2026-2");
    clock.advance(6 * DAY);
    let pruning = nivis::Pruning::before("2027-01-01".parse().unwrap()).writers_stopped(true);
    operator.prune("ids", pruning).unwrap();
    operator.ledger("ids").unwrap().prune(NOON + 4 * DAY.as_millis() as i64).unwrap();

    let node = open();
    node.serial("ids").unwrap();
    sql("REPLACE INTO nivis_records SELECT * FROM backup");
    assert_eq!(ask(&node, "c").unwrap(), "2027-1");
    let late = node.serial("ids").unwrap().next_for(dated.request("d"));
    assert_refused(late, ErrorKind::InvalidInput, "closed for good");
}

/// Holds a node's call just after it has made the entry for N3, while the store is changed by `meanwhile`.
fn interrupted(
    details: Details<'_>,
    meanwhile: impl FnOnce(&Site),
    replies_to_lose: usize,
) -> (Site, nivis::Result<String>) {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let node = builder.generator("ids", ledgered("N{seq}")).open().unwrap();
    let serial = node.serial("ids").unwrap();
    assert_eq!(crate::batch(&serial, 2).unwrap(), ["N1", "N2"]);
    store.link().held = Some("N");
    let outcome = std::thread::scope(|scope| {
        let call = scope.spawn(|| serial.next_for(details));
        crate::until("the write", || store.link().holding > 0);
        meanwhile(&site);
        store.link().replies_to_lose = replies_to_lose;
        store.release();
        call.join().unwrap()
    });
    (site, outcome)
}

#[test]
fn a_call_that_is_tried_again_makes_no_entry_in_a_ledger_that_has_fallen() {
    for details in [Details::new(), Details::new().request("a")] {
        let fall = |site: &Site| {
            site.execute("DELETE FROM nivis_records WHERE name IN ('N{}#2', 'N{}#3')")
        };
        assert_refused(interrupted(details, fall, 1).1, ErrorKind::Conflict, "has lost entries");
    }
}

#[test]
fn a_number_that_was_being_taken_at_a_loss_goes_to_no_retry() {
    let margins = Margins { segments: 0, serials: 10, ahead: None, may_fill_serials: false };
    let mark = r#"UPDATE nivis_records SET body = '{"format":1,"lost":1}' WHERE name = 'standing'"#;
    for is_recovered_at_once in [false, true] {
        let lose = |site: &Site| match is_recovered_at_once {
            true => _ = site.plain().recover(margins).unwrap(),
            false => site.execute(mark),
        };
        let (site, outcome) = interrupted(Details::new().request("a"), lose, 0);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Conflict);
        site.plain().recover(margins).unwrap();
        assert_refused(
            ask(&site.node(ledgered("N{seq}")), "a"),
            ErrorKind::Conflict,
            "N3, which was made void",
        );
    }
}

#[test]
fn a_node_that_missed_a_recovery_goes_on_above_its_margin() {
    let site = Site::new();
    let node = site.node(ledgered("N{seq}"));
    assert_eq!(ask(&node, "a").unwrap(), "N1");
    let margins = Margins { segments: 0, serials: 10, ahead: None, may_fill_serials: false };
    site.plain().recover(margins).unwrap();
    assert_eq!(ask(&node, "b").unwrap(), "N12");
    assert_eq!(gaps(&node), ["N2 skipped x10"]);
}
