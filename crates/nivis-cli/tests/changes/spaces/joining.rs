//! Who may join a space.

use std::sync::Barrier;

use nivis::{NewCounter, Nivis, Settings};

use super::{Fleet, assert_says, issue, table};
use crate::site::Site;
use crate::{assert_distinct, on_every_store};

#[test]
fn a_space_that_nobody_knows_is_refused_and_makes_nothing() {
    let fleet = Fleet::new();
    let mut ids = issue(&fleet.node("orders", "kind = 'segment'"), "orders", None, 5);
    let mistyped = "kind = 'segment'; space = 'ordres'";
    assert_says(&fleet.refusal("new", mistyped), "did you mean \"orders\"?");
    let node = fleet.node("new", mistyped);
    for name in ["new", "segment:new", "ordres", "segment:ordres"] {
        assert!(node.generator(name).is_err(), "{name}");
        assert!(node.raise_counter(name, None, 9).is_err(), "{name}");
    }
    assert_eq!(node.counters().unwrap().len(), 1);
    ids.extend(issue(&fleet.node("new", "kind = 'segment'; space = 'orders'"), "new", None, 5));
    assert_distinct(ids);
}

#[test]
fn a_space_may_begin_with_a_joiner_and_then_has_a_definition() {
    let joiner = |name| table(name, "kind = 'snowflake'; sequence_start = 'zero'; space = 'all'");
    for other in [table("all", "kind = 'gene'"), joiner("b")] {
        let fleet = Fleet::new();
        let first = fleet.open(&(joiner("a") + &other)).unwrap();
        let mut ids = issue(&first, "a", None, 100);
        ids.extend(issue(&fleet.open(&joiner("c")).unwrap(), "c", None, 100));
        assert_distinct(ids);
        fleet.refusal("all", "kind = 'snowflake'; layout = 'js53'");
    }
}

#[test]
fn time_based_generators_must_agree_on_what_a_window_means() {
    let fleet = Fleet::new();
    issue(&fleet.node("old", "kind = 'snowflake'"), "old", None, 1);
    for (keys, words) in [
        ("kind = 'snowflake'; epoch = 1420041600000", "epoch is"),
        ("kind = 'snowflake'; tick = '10ms'", "tick is"),
        ("kind = 'snowflake'; layout = 'time:41,worker:9,sequence:13'", "layout is"),
        ("kind = 'snowflake'; layout = 'time:41,sequence:12,worker:10'", "layout is"),
        ("kind = 'snowflake'; check_digit = 'damm'", "the same text"),
        ("kind = 'order'", "kind is"),
        ("kind = 'segment'", "kind is"),
    ] {
        assert_says(&fleet.refusal("new", &format!("{keys}; space = 'old'")), words);
    }
    issue(&fleet.node("new", "kind = 'gene'; space = 'old'"), "new", Some("1"), 1);
    assert_says(
        &fleet.open(&table("u", "kind = 'ulid'; space = 'old'")).unwrap_err().to_string(),
        "unknown key",
    );
}

#[test]
fn a_joiner_is_compared_with_generators_that_no_configuration_names() {
    let (fleet, segment) = (Fleet::new(), "kind = 'segment'; prefix =");
    issue(&fleet.node("a", &format!("{segment} 'A'")), "a", None, 1);
    issue(&fleet.node("b", &format!("{segment} 'B'; space = 'a'")), "b", None, 1);
    assert_says(&fleet.refusal("c", &format!("{segment} 'B1'; space = 'a'")), "same text as \"b\"");
}

#[test]
fn a_tag_without_a_definition_counts_as_plain_numbers() {
    let fleet = Fleet::new();
    let plain = fleet.open("").unwrap();
    plain.add_counter("users", NewCounter::default().start(500)).unwrap();
    let checked = "kind = 'segment'; space = 'users'; check_digit = 'luhn'";
    assert_says(&fleet.refusal("new", checked), "the same text");
    let shared = fleet.open(&(table("a", checked) + &table("b", checked))).unwrap();
    assert!(shared.generator("a").is_err());
    let new = fleet.node("new", "kind = 'segment'; space = 'users'; prefix = 'U'");
    assert_eq!(issue(&new, "new", None, 1), ["U500"]);
    assert_eq!(issue(&plain, "users", None, 1), ["1500"]);
}

#[test]
fn two_scramble_keys_cannot_share_a_space_unless_their_texts_differ() {
    let fleet = Fleet::new();
    let scrambled = |key: &str, digits: u32| {
        let path = fleet.folder.path().join(key);
        std::fs::write(&path, key.repeat(16)).unwrap();
        format!("kind = 'segment'; scramble = {{ key_file = {path:?}, digits = {digits} }}")
    };
    let mut ids = issue(&fleet.node("old", &scrambled("a1", 6)), "old", None, 3000);
    let joining = |keys: String| format!("{keys}; space = 'old'");
    assert_says(&fleet.refusal("new", &joining(scrambled("b2", 6))), "the same text");
    for (name, keys) in [
        ("same", scrambled("a1", 6)),
        ("longer", scrambled("b2", 7)),
        ("rotated", scrambled("b2", 6) + "; prefix = 'K'"),
    ] {
        ids.extend(issue(&fleet.node(name, &joining(keys)), name, None, 3000));
    }
    assert_distinct(ids);
}

#[test]
fn segments_of_one_space_and_one_configuration_count_in_one_way() {
    let config =
        table("a", "kind = 'segment'") + &table("b", "kind = 'segment'; space = 'a'; step = 5");
    assert_says(&Fleet::new().open(&config).unwrap_err().to_string(), "the same settings");
}

fn of_joiners_that_clash_and_come_at_once_one_gets_in(site: &Site) {
    const PREFIXES: [&str; 4] = ["B", "B1", "B11", "B111"];
    for round in 0..5 {
        let (space, barrier) = (format!("space{round}"), Barrier::new(PREFIXES.len()));
        let open = |name: &str, prefix: &str| {
            let keys = Settings::kind("segment").set("prefix", prefix).set("space", &*space);
            Nivis::builder().store(&site.url()).generator(name, keys).open().unwrap()
        };
        open(&space, "A").generator(&space).unwrap();
        let name = |prefix| format!("{prefix}-{round}");
        let nodes = PREFIXES.map(|prefix| (name(prefix), open(&name(prefix), prefix)));
        let outcomes = std::thread::scope(|scope| {
            let joining = nodes.each_ref().map(|(name, node)| {
                scope.spawn(|| (barrier.wait(), node.generator(name).map(drop)).1)
            });
            joining.map(|thread| thread.join().unwrap())
        });
        assert_eq!(outcomes.iter().flatten().count(), 1, "{outcomes:?}");
        for ((name, node), outcome) in nodes.iter().zip(outcomes) {
            let recorded = node.store().unwrap().read("definitions", name).unwrap();
            assert_eq!(recorded.is_some(), outcome.is_ok(), "{name}: {outcome:?}");
        }
    }
}
on_every_store!(of_joiners_that_clash_and_come_at_once_one_gets_in);

#[test]
fn a_joiner_that_died_after_its_admission_still_counts() {
    let fleet = Fleet::new();
    let first = fleet.node("a", "kind = 'segment'; prefix = 'A'");
    issue(&first, "a", None, 1);
    let left = r#"{"format":1,"token":1,"joiner":["b",{"definition":
        {"encoding":"decimal","kind":"segment","prefix":"B","space":"a"}}]}"#;
    assert!(first.store().unwrap().swap("meta", "admission", None, left).unwrap());
    let late = fleet.node("c", "kind = 'segment'; prefix = 'B1'; space = 'a'");
    assert_says(&late.generator("c").unwrap_err().to_string(), "same text as \"b\"");
    issue(&fleet.node("b", "kind = 'segment'; prefix = 'B'; space = 'a'"), "b", None, 1);
}

#[test]
fn a_check_finds_joiners_of_one_configuration_that_clash_before_either_has_started() {
    let segment =
        |name: &str| table(name, &format!("kind = 'segment'; prefix = {name:?}; space = 'A'"));
    let node = Fleet::new().open(&["A", "B", "B1", "C"].map(segment).concat()).unwrap();
    assert_eq!(
        ["A", "B", "B1", "C"].map(|name| node.check(name).is_ok()),
        [true, false, false, true]
    );
}

#[test]
fn a_space_is_recorded_in_the_window_store_too() {
    let (fleet, windows) = (Fleet::new(), Fleet::new());
    let node = |name, keys| {
        let keys = format!("kind = 'snowflake'; sequence_start = 'zero'; {keys}");
        fleet.open(&format!("window_store = {:?}\n{}", windows.url(), table(name, &keys))).unwrap()
    };
    let (old, new) = (node("old", ""), node("new", "space = 'old'"));
    assert_distinct([issue(&old, "old", None, 100), issue(&new, "new", None, 100)].concat());
    let store = windows.open("").unwrap().store().unwrap();
    assert_eq!(
        store.list("definitions").unwrap(),
        new.store().unwrap().list("definitions").unwrap()
    );
    assert_eq!(store.list("workers/old").unwrap().len(), 2);
}

#[test]
fn the_built_in_segment_can_be_renamed() {
    let fleet = Fleet::new();
    let node = fleet.node("ids", "kind = 'segment'; space = 'segment'; start = 70");
    let ids = ["segment", "ids", "segment:ids"].map(|name| issue(&node, name, None, 1).remove(0));
    assert_eq!(ids, ["70", "71", "72"]);
}
