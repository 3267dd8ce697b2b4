//! Which counters a serial uses: `separate`, `keys`, and counters that are named by hand.

use nivis::{CounterKind, ErrorKind, NewCounter, Nivis, Settings};
use nivis_testkit::Installation;

use super::{Fleet, assert_says, issue, table};
use crate::install;
use crate::site::Site;

const INVOICES: &str = "kind = 'serial'; pattern = 'INV-{key}-2026-{seq:6}'";

/// What a command that succeeds writes to its log.
fn log(host: &Installation, arguments: &[&str]) -> String {
    let output = host.command(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn serials_share_a_count_unless_they_are_separate() {
    let (fleet, separate) = (Fleet::new(), format!("{INVOICES}; separate = true"));
    let tables = [("a", INVOICES), ("b", INVOICES), ("c", &separate), ("d", &separate)];
    let node = fleet.open(&tables.map(|(name, keys)| table(name, keys)).concat()).unwrap();
    let last_digit = |name| issue(&node, name, Some("UK"), 1)[0].pop().unwrap();
    assert_eq!(String::from_iter(["a", "b", "c", "d", "c"].map(last_digit)), "12112");
    let names: Vec<_> = node.counters().unwrap().into_iter().map(|counter| counter.name).collect();
    assert_eq!(names, ["INV-UK-2026-{}", "[c] INV-UK-2026-{}", "[d] INV-UK-2026-{}"]);
    node.raise_counter(&names[1], None, 9).unwrap();
    assert_eq!(last_digit("c"), '9');
    assert_says(&fleet.refusal("e", &format!("{separate}; space = 'a'")), "remove `separate`");
}

#[test]
fn serials_that_could_print_one_text_are_warned_of_unless_they_name_a_space() {
    let site = Site::sqlite();
    let serial = |name, pattern, more| {
        table(name, &format!("kind = 'serial'; pattern = '{pattern}'; {more}"))
    };
    let config = serial("a", "N1{seq:5}", "")
        + &serial("b", "N{seq:6}", "")
        + &serial("c", "M{seq:6}", "")
        + &serial("d", "N{seq:6}", "separate = true")
        + &serial("e", "N{seq:6}", "space = 'a'");
    let host = install(&site.url(), &config);
    let warned =
        ["a", "b", "c", "d"].map(|name| log(&host, &["next", name]).contains("the same text"));
    assert_eq!(warned, [false, true, false, false]);
    assert_says(&crate::refusal(&host, &["next", "e"]), "the same text as \"a\"");
}

#[test]
fn only_listed_keys_are_served() {
    let fleet = Fleet::new();
    let keys =
        Settings::kind("serial").set("pattern", "{key}-{seq:1}").set("keys", vec!["UK", "DE"]);
    let node = Nivis::builder().store(&fleet.url()).generator("ids", keys).open().unwrap();
    assert_eq!(issue(&node, "ids", Some("UK"), 1), ["UK-1"]);
    let error = node.serial("ids").unwrap().next_id(Some("uk")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_says(&error.to_string(), "not one of DE, UK");
    assert!(node.raise_counter("ids", Some("uk"), 5).is_err());
    let more = fleet.node("ids", "kind = 'serial'; pattern = '{key}-{seq:1}'; keys = ['UK', 'FR']");
    assert_eq!(
        [issue(&more, "ids", Some("FR"), 1), issue(&more, "ids", Some("UK"), 1)],
        [["FR-1"], ["UK-2"]]
    );
    let numbers = fleet.node("n", "kind = 'serial'; pattern = '{key:3}/{seq}'; keys = [7, '08']");
    assert_eq!(
        [issue(&numbers, "n", Some("007"), 1), issue(&numbers, "n", Some("8"), 1)],
        [["007/1"], ["008/1"]]
    );

    for (keys, words) in [
        (format!("{INVOICES}; keys = []"), "one key or more"),
        (format!("{INVOICES}; keys = 'UK'"), "write a list"),
        (format!("{INVOICES}; keys = ['U K']"), "a key is made of"),
        (format!("{INVOICES}; keys = ['UK']; default_key = 'DE'"), "default_key"),
        ("kind = 'serial'; keys = ['UK']".to_owned(), "has no {key}"),
    ] {
        assert_says(&fleet.open(&table("bad", &keys)).unwrap_err().to_string(), words);
    }
}

#[test]
fn a_key_that_the_store_knows_in_another_case_is_warned_of() {
    let site = Site::sqlite();
    let host = install(&site.url(), &table("ids", INVOICES));
    // As a counter is that an earlier release made: nothing records its key.
    host.lines(&["counter", "add", "INV-BJ-2026-{}"]);
    let is_warned = |key| log(&host, &["next", "ids", "--key", key]).contains("only in case");
    assert_eq!(
        ["Sh", "Sh", "sH", "UK", "bj", "BJ"].map(is_warned),
        [false, false, true, false, true, false]
    );
    let listed = install(&site.url(), &table("ids", &format!("{INVOICES}; keys = ['SZ', 'sz']")));
    assert_says(&log(&listed, &["next", "ids", "--key", "SZ"]), "only in case");
}

#[test]
fn a_serial_counter_added_by_its_listed_name_is_that_counter() {
    let (fleet, name) = (Fleet::new(), "INV-UK-2026-{}");
    let added = fleet.open("").unwrap().add_counter(name, NewCounter::default().start(3)).unwrap();
    assert_eq!(added.kind, CounterKind::Serial);
    let node = fleet.node("ids", INVOICES);
    assert_eq!(issue(&node, "ids", Some("UK"), 1), ["INV-UK-2026-000003"]);
    assert_eq!(
        node.add_counter(name, NewCounter::default()).unwrap_err().kind(),
        ErrorKind::Conflict
    );
    let ordered = NewCounter::default().ordering(nivis::Ordering::Trend);
    assert_eq!(
        node.add_counter("INV-DE-2026-{}", ordered).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(node.counters().unwrap().len(), 1);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn tags_with_braces_that_the_last_release_made_still_work() {
    let site = Site::sqlite();
    let old = Installation::baseline(&format!("store = {:?}", site.url()));
    for name in ["hits{}", "INV-UK-2026-{}"] {
        old.lines(&["counter", "add", name, "--start", "3"]);
    }
    let host = install(&site.url(), &table("ids", INVOICES));
    for name in ["hits{}", "INV-UK-2026-{}"] {
        host.lines(&["counter", "raise", name, "--to", "50"]);
    }
    assert_eq!(host.lines(&["next", "hits{}"]), ["50"]);
    assert_eq!(host.lines(&["next", "ids", "--key", "UK"]), ["INV-UK-2026-000050"]);
    assert_eq!(host.lines(&["next", "INV-UK-2026-{}"]), ["3"]);
}
