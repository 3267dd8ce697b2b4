//! Serials with a ledger: request ids, and what becomes of each number.

use std::time::Duration;

use nivis::{
    Date, Details, ErrorKind, Ledger, LedgerQuery, ManualClock, Nivis, NumberState, Result,
    Settings, UnixMs,
};

use crate::{Site, batch, together, until};

/// 2026-12-31T12:00:00Z.
pub const NOON: UnixMs = UnixMs(1_798_718_400_000);
pub const DAY: Duration = Duration::from_secs(86_400);

pub fn plain(pattern: &str) -> Settings {
    Settings::kind("serial").set("pattern", pattern)
}

pub fn ledgered(pattern: &str) -> Settings {
    plain(pattern).set("ledger", true)
}

pub fn ask(node: &Nivis, request: &str) -> Result<String> {
    node.serial("ids")?.next_for(Details::new().request(request))
}

/// Each entry as its number, its state and, for a run, its length.
pub fn listed(ledger: &Ledger, query: &LedgerQuery) -> Vec<String> {
    let mut lines = Vec::new();
    let line = |entry: nivis::LedgerEntry| match entry.count {
        1 => format!("{} {}", entry.number, entry.state),
        count => format!("{} {} x{count}", entry.number, entry.state),
    };
    ledger
        .each(query, |page| {
            lines.extend(page.into_iter().map(line));
            Result::<()>::Ok(())
        })
        .unwrap();
    lines
}

pub fn gaps(node: &Nivis) -> Vec<String> {
    listed(&node.ledger("ids").unwrap(), &LedgerQuery::gaps())
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let refusal = outcome.unwrap_err();
    assert!(refusal.kind() == kind && refusal.to_string().contains(words), "{refusal:?}");
}

#[test]
fn requests_that_race_on_three_nodes_get_one_number_each_and_leave_no_gap() {
    let site = Site::new();
    let nodes = [(); 3].map(|()| site.node(ledgered("N{seq:3}")));
    let answers = together(6, |thread| {
        // Two threads on different nodes ask for the same ones.
        let requests = (0..20).map(|n| format!("{}-{n}", thread / 2));
        requests.map(|id| ask(&nodes[thread % 3], &id).unwrap()).collect::<Vec<_>>()
    });
    assert!(answers.chunks(2).all(|pair| pair[0] == pair[1]));
    let numbers = crate::assert_distinct(answers.into_iter().step_by(2).flatten());
    assert_eq!(numbers, Vec::from_iter((1..=60).map(|n| format!("N{n:03}"))));
    assert_eq!(site.node(ledgered("N{seq:3}")).counter("ids", None).unwrap().unwrap().next, 61);
}

#[test]
fn a_request_keeps_its_number_past_the_end_of_its_period_and_must_come_as_it_first_did() {
    let (site, clock) = (Site::new(), ManualClock::new(NOON));
    let settings =
        ledgered("{key}-{yyyy}-{seq:2}").set("default_key", "UK").set("max_backdate", "2d");
    let open = || site.builder().clock(clock.clone()).generator("ids", settings.clone()).open();
    let (date, a, b) = (
        "2026-12-30".parse::<Date>().unwrap(),
        Details::new().request("a"),
        Details::new().request("b"),
    );
    let first = open().unwrap().serial("ids").unwrap();
    assert_eq!(first.next_for(a.caller("billing")).unwrap(), "UK-2026-01");
    assert_eq!(first.next_for(b.date(date)).unwrap(), "UK-2026-02");

    clock.advance(30 * DAY);
    let node = open().unwrap();
    let later = node.serial("ids").unwrap();
    assert_eq!(later.next_for(a.key("UK")).unwrap(), "UK-2026-01");
    assert_eq!(later.next_for(b.date(date)).unwrap(), "UK-2026-02");
    assert_refused(
        later.next_for(a.key("DE")),
        ErrorKind::Conflict,
        "first came with the key \"UK\"",
    );
    assert_refused(later.next_for(a.date(date)), ErrorKind::Conflict, "first came with no date");
    assert_refused(later.next_for(b), ErrorKind::Conflict, "first came with the date 2026-12-30");
    assert_refused(
        later.next_for(b.request("c").date(date)),
        ErrorKind::InvalidInput,
        "2026-12-30",
    );
    assert_eq!(later.next_for(b.request("c")).unwrap(), "UK-2027-01");

    let entries = node.ledger("ids").unwrap().page(&LedgerQuery::all()).unwrap().entries;
    let facts =
        entries.iter().map(|it| (it.request.as_deref(), it.caller.as_deref(), it.date.as_deref()));
    let expected = [
        (Some("a"), Some("billing"), None),
        (Some("b"), None, Some("2026-12-30")),
        (Some("c"), None, None),
    ];
    assert_eq!(facts.collect::<Vec<_>>(), expected);
    assert_eq!(entries[0].time, Some(NOON));
}

#[test]
fn a_lost_reply_takes_no_second_number_with_a_request_id_or_without() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let node = builder.generator("ids", ledgered("N{seq}")).open().unwrap();
    assert_eq!(ask(&node, "a").unwrap(), "N1");
    store.link().replies_to_lose = 1;
    assert_eq!(ask(&node, "b").unwrap(), "N2");
    store.link().replies_to_lose = 1;
    assert_eq!(batch(&node.serial("ids").unwrap(), 2).unwrap(), ["N3", "N4"]);
    assert_eq!(store.link().replies_to_lose, 0);
    assert_eq!(gaps(&node), [""; 0]);
}

#[test]
fn the_number_of_a_caller_that_gave_up_is_lost_until_it_comes_back() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let node = builder.generator("ids", ledgered("N{seq}")).open().unwrap();
    assert_eq!(ask(&node, "a").unwrap(), "N1");
    let (serial, runtime) = (node.serial("ids").unwrap(), crate::runtime());
    for details in [Details::new().request("b"), Details::new()] {
        store.link().held = Some("N");
        let mut call = Box::pin(serial.next_for_async(details));
        while store.link().holding == 0 {
            let short = async { tokio::time::timeout(Duration::from_millis(5), &mut call).await };
            assert!(runtime.block_on(short).is_err());
        }
        drop(call);
        store.release();
        until("the reply", || store.link().holding == 0);
    }
    until("the marks", || gaps(&node) == ["N2 lost", "N3 lost"]);
    assert_eq!(ask(&site.node(ledgered("N{seq}")), "b").unwrap(), "N2");
    assert_eq!(gaps(&node), ["N3 lost"]);
}

#[test]
fn a_batch_that_does_not_fit_loses_its_numbers_in_the_open() {
    let site = Site::new();
    let node = site.node(ledgered("N{seq:1}").set("start", 7));
    assert_eq!(ask(&node, "a").unwrap(), "N7");
    assert_refused(batch(&node.serial("ids").unwrap(), 3), ErrorKind::Exhausted, "period full");
    until("the marks", || gaps(&node) == ["N8 lost", "N9 lost"]);
    assert_eq!(ask(&node, "a").unwrap(), "N7");
    assert_refused(ask(&node, "b"), ErrorKind::Exhausted, "ends at 9");
}

#[test]
fn a_void_number_keeps_its_first_reason_and_is_not_handed_out_again() {
    let site = Site::new();
    let node = site.node(ledgered("{key}-{seq:2}"));
    let (serial, ledger) = (node.serial("ids").unwrap(), node.ledger("ids").unwrap());
    let (uk, anyone) = (Details::new().key("UK"), Details::new());
    for details in [uk.request("a"), uk, anyone.key("DE")] {
        serial.next_for(details).unwrap();
    }
    assert_refused(
        ledger.void("1", "torn", anyone),
        ErrorKind::InvalidInput,
        "give the whole number",
    );
    for absent in ["UK-03", "UK-1", "FR-01", "", "é"] {
        assert_refused(ledger.void(absent, "torn", anyone), ErrorKind::NotFound, "no entry");
    }
    assert_refused(ledger.void("UK-01", " ", anyone), ErrorKind::InvalidInput, "reason is empty");
    let void = ledger.void("1", "torn", uk.caller("clerk")).unwrap();
    assert_eq!((void.state, void.voided_by.as_deref()), (NumberState::Void, Some("clerk")));
    assert_eq!(ledger.void("UK-01", "burnt", anyone).unwrap(), void);
    assert_refused(
        serial.next_for(uk.request("a")),
        ErrorKind::Conflict,
        "UK-01, which was made void",
    );
    assert_eq!(serial.next_for(uk.request("a2")).unwrap(), "UK-03");

    let all = ["DE-01 issued", "UK-01 void", "UK-02 issued", "UK-03 issued"];
    (1..=5).for_each(|limit| assert_eq!(listed(&ledger, &LedgerQuery::all().limit(limit)), all));
    assert_eq!(listed(&ledger, &LedgerQuery::all().key(Some("DE"))), all[..1]);
    assert_refused(
        ledger.page(&LedgerQuery::all().cursor(Some("x"))),
        ErrorKind::InvalidInput,
        "cursor",
    );
}

#[test]
fn months_that_share_a_counter_keep_their_own_texts() {
    let (site, clock) = (Site::new(), ManualClock::new(NOON - 40 * 86_400_000));
    let settings = ledgered("{yy}{MM}-{seq:2}").set("reset", "year").set("separate", true);
    let node = site.builder().clock(clock.clone()).generator("ids", settings).open().unwrap();
    assert_eq!(ask(&node, "a").unwrap(), "2611-01");
    clock.advance(40 * DAY);
    assert_eq!([ask(&node, "b").unwrap(), ask(&node, "a").unwrap()], ["2612-02", "2611-01"]);
    node.ledger("ids").unwrap().void("2612-02", "torn", Details::new()).unwrap();
    assert_eq!(gaps(&node), ["2612-02 void"]);
}

#[test]
fn what_a_ledger_cannot_honour_is_refused_and_takes_no_number() {
    let site = Site::new();
    let node = site.node(ledgered("N{seq}"));
    for (id, words) in
        [("", "empty"), ("a\nb", "control"), ("a ", "white space"), (&"x".repeat(256), "256 bytes")]
    {
        assert_refused(ask(&node, id), ErrorKind::InvalidInput, words);
    }
    let (request, mut ids) = (Details::new().request("a"), nivis::Ids::new());
    let issue = |name, count, ids: &mut _| node.generator(name)?.issue_for(count, request, ids);
    assert_refused(issue("ids", 2, &mut ids), ErrorKind::InvalidInput, "one number");
    assert_refused(issue("serial", 1, &mut ids), ErrorKind::InvalidInput, "has no ledger");
    assert_refused(node.ledger("serial"), ErrorKind::NotFound, "ledger = true");
    assert_eq!(ask(&node, &"é/ %".repeat(51)).unwrap(), "N1");

    let open = |settings| site.builder().generator("new", settings).open();
    assert_refused(open(ledgered("M{seq}").set("ordering", "trend")), ErrorKind::Config, "strict");
    assert_refused(open(ledgered("M{seq}").set("increment", 2)), ErrorKind::Config, "increment");
    let in_region = Site::new().builder().region(0, 2).generator("new", ledgered("M{seq}")).open();
    assert_refused(in_region, ErrorKind::Config, "region");
    assert_refused(node.set_ordering("ids", nivis::Ordering::Trend), ErrorKind::Conflict, "strict");
}
