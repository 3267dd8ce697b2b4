//! A generator whose settings change does as the refusal says, beside its old self.

use nivis::{NewCounter, Ordering};
use nivis_testkit::{Installation, run};

use super::{Fleet, assert_says, issue, table, told};
use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take};

const SNOWFLAKE: &str = "kind = 'snowflake'; sequence_start = 'zero'";

#[test]
fn without_a_space_a_new_name_repeats_the_old_one() {
    let fleet = Fleet::new();
    let (old, new) = (fleet.node("old", SNOWFLAKE), fleet.node("new", SNOWFLAKE));
    assert_eq!(issue(&old, "old", None, 10), issue(&new, "new", None, 10));
}

#[test]
fn the_same_bits_are_the_same_definition_whatever_their_fields_are_called() {
    let fleet = Fleet::new();
    let layouts = ["twitter", "leaf", "time:41,zone:2,rack:3,host:5,sequence:12"];
    let nodes =
        layouts.map(|layout| fleet.node("ids", &format!("{SNOWFLAKE}; layout = {layout:?}")));
    assert_distinct(nodes.iter().flat_map(|node| issue(node, "ids", None, 1000)));
    let recorded = nodes[1].store().unwrap().read("definitions", "ids").unwrap().unwrap();
    assert_says(&recorded, "time:41,datacenter:5,worker:5,sequence:12");
}

#[test]
fn a_change_that_can_share_the_space_is_told_to() {
    let order = |pattern| format!("kind = 'order'; sequence_start = 'zero'; pattern = {pattern:?}");
    let (segment, serial) = ("kind = 'segment'", "kind = 'serial'; pattern = 'N{yy}{seq:5}'");
    for (before, after, key) in [
        (SNOWFLAKE, "kind = 'gene'; sequence_start = 'zero'", Some("0")),
        (SNOWFLAKE, &format!("{SNOWFLAKE}; width = 19"), None),
        (segment, "kind = 'segment'; width = 2", None),
        (serial, "kind = 'serial'; pattern = 'N{yy}{seq}'", None),
        (serial, &format!("{serial}; timezone = 'Asia/Shanghai'"), None),
        (&format!("{serial}; separate = true"), serial, None),
        (
            &order("{yy}{DDD}{HH}{mm}{ss}{worker:2}{seq:4}"),
            &order("{yy}{DDD}{HH}{mm}{ss}{worker:2}0{seq:3}"),
            None,
        ),
    ] {
        let fleet = Fleet::new();
        let keys = |keys: &str| keys.replace("'segment'", "'segment'; ordering = 'strict'");
        let old = fleet.node("old", &keys(before));
        let mut ids = issue(&old, "old", None, 30);
        let said = fleet.refusal("old", &keys(after));
        assert!(said.ends_with("a new generator name with space = \"old\""), "{said}");
        let new = fleet.node("new", &format!("{}; {}", keys(after), told(&said, "space")));
        ids.extend(issue(&new, "new", key, 30));
        ids.extend(issue(&old, "old", None, 30));
        assert_distinct(ids);
    }
}

#[test]
fn a_segment_that_gains_a_width_continues_its_count() {
    let fleet = Fleet::new();
    let strict = "kind = 'segment'; ordering = 'strict'";
    let old = fleet.node("old", strict);
    assert_eq!(issue(&old, "old", None, 2), ["1", "2"]);
    let said = fleet.refusal("old", &format!("{strict}; width = 6"));
    let new = fleet.node("new", &format!("{strict}; width = 6; {}", told(&said, "space")));
    assert_eq!(issue(&new, "new", None, 1), ["000003"]);
    assert_eq!(issue(&old, "old", None, 1), ["4"]);

    // A second change is told the space, and not the name in between.
    let said = fleet.refusal("new", &format!("{strict}; width = 8; space = 'old'"));
    assert_eq!(told(&said, "space"), "space = \"old\"");
    let said = fleet.refusal("third", &format!("{strict}; width = 8; space = 'new'"));
    let third = fleet.node("third", &format!("{strict}; width = 8; {}", told(&said, "space")));
    assert_eq!(issue(&third, "third", None, 1), ["00000005"]);
}

#[test]
fn a_change_whose_texts_could_meet_is_told_to_begin_them_differently() {
    let (segment, serial) = ("kind = 'segment'", "kind = 'serial'; pattern = '{yy}{seq}'");
    let order = "kind = 'order'; sequence_start = 'zero'; pattern = '{yy}{DDD}{worker:2}{seq:4}'";
    for (before, after, shares) in [
        (segment, "kind = 'segment'; check_digit = 'luhn'", true),
        (segment, "kind = 'segment'; encoding = 'hex'; width = 3", true),
        (serial, "kind = 'serial'; pattern = '{yy}1{seq}'", true),
        (serial, &format!("{serial}; separate = true"), false),
        (segment, serial, false),
        (SNOWFLAKE, segment, false),
        (order, &format!("{order}; timezone = '+08:00'"), false),
    ] {
        let fleet = Fleet::new();
        let old = fleet.node("old", before);
        let mut ids = issue(&old, "old", None, 200);
        let said = fleet.refusal("old", after);
        assert_says(&said, "that no old ID can begin with");
        assert_eq!(said.contains("space = "), shares, "{said}");
        assert_says(&fleet.refusal("new", &format!("{after}; space = 'old'")), "space \"old\"");
        let mut keys = match said.contains("a `prefix`") {
            true => format!("{after}; prefix = 'V'"),
            false => after.replace("pattern = '", "pattern = 'V"),
        };
        if shares {
            keys = format!("{keys}; {}", told(&said, "space"));
        }
        ids.extend(issue(&fleet.node("new", &keys), "new", None, 200));
        ids.extend(issue(&old, "old", None, 200));
        assert_distinct(ids);
    }
}

#[test]
fn a_used_generator_cannot_enter_leave_or_change_its_space() {
    let (fleet, segment) = (Fleet::new(), "kind = 'segment'");
    let mut ids = issue(&fleet.node("a", segment), "a", None, 5);
    issue(&fleet.node("b", segment), "b", None, 5);
    ids.extend(issue(&fleet.node("c", "kind = 'segment'; space = 'a'"), "c", None, 5));
    for name in ["a", "c"] {
        let said = fleet.refusal(name, "kind = 'segment'; space = 'b'");
        assert_says(&said, "a new generator name and a `prefix`");
    }
    let moved = fleet.node("d", "kind = 'segment'; space = 'b'; prefix = 'D'");
    ids.extend(issue(&moved, "d", None, 5));
    assert_eq!(told(&fleet.refusal("c", segment), "space"), "space = \"a\"");
    assert_distinct(ids);

    let plain = fleet.open("").unwrap();
    let said = plain.add_counter("c", NewCounter::default()).unwrap_err().to_string();
    assert_says(&said, "counts on the tag \"a\"");
    plain.add_counter("users", NewCounter::default()).unwrap();
    let keys = "kind = 'segment'; space = 'a'";
    assert_says(&fleet.refusal("users", keys), "has a count of its own");
    assert!(fleet.node("users", keys).generator("segment:users").is_err());
}

#[test]
fn the_commands_follow_the_space() {
    let site = Site::sqlite();
    let old = install(&site.url(), &(table("a", SNOWFLAKE) + &table("n", "kind = 'segment'")));
    let (node, segment) = (old.serve(), "kind = 'segment'; space = 'n'");
    let id = take(&node, "a", 1).unwrap().remove(0);
    let generators = table("b", "kind = 'snowflake'; space = 'a'")
        + &table("c", "kind = 'gene'; space = 'a'")
        + &table("m", segment);
    let new = install(&site.url(), &generators);
    let workers = new.json(&["workers"]);
    assert_eq!((workers.len(), &workers[0]["pid"]), (1, &node.pid().into()));
    assert_eq!(new.json(&["workers", "c"])[0]["pid"], node.pid());
    let decoded = new.lines(&["decode", "--generator", "b", &id]).concat();
    assert_says(&decoded, &format!("(pid {})", node.pid()));

    let raised = new.lines(&["counter", "raise", "m", "--to", "5000000"]);
    assert_eq!(raised, ["raised n: the next value is 5000000"]);
    assert_eq!(new.lines(&["next", "segment:m"]), ["5000000"]);
    let names: Vec<_> = new.json(&["counter", "list"]).iter().map(|c| c["name"].clone()).collect();
    assert_eq!(names, ["n"]);
    new.lines(&["counter", "set-ordering", "m", "strict"]);
    assert_says(&refusal(&old, &["next", "n"]), "\"strict\" in the store");
}

#[test]
fn a_renamed_serial_keeps_its_ordering_and_its_separate_counters() {
    let (fleet, serial) = (Fleet::new(), "kind = 'serial'; pattern = 'N{seq}'");
    let old = fleet.node("old", &format!("{serial}; separate = true"));
    issue(&old, "old", None, 2);
    let trend = format!("{serial}; space = 'old'; ordering = 'trend'");
    assert_says(&fleet.refusal("new", &trend), "`nivis counter set-ordering old trend`");
    let new = fleet.node("new", &trend);
    new.set_ordering("old", Ordering::Trend).unwrap();
    assert_eq!(new.raise_counter("new", None, 7).unwrap().name, "[old] N{}");
    assert_eq!(issue(&new, "new", None, 1), ["N7"]);
    assert_eq!(new.serial("new").unwrap().status().counter.unwrap().name, "[old] N{}");
}

fn renamed_beside_the_last_release(site: &Site) {
    let kinds = [
        ("ids", SNOWFLAKE),
        ("numbers", "kind = 'segment'"),
        ("orders", "kind = 'order'"),
        ("invoices", "kind = 'serial'; pattern = 'INV{seq:6}'"),
    ];
    let config = |suffix: &str, with_space: bool| {
        let tables = kinds.iter().map(|(name, keys)| {
            let space = if with_space { format!("space = {name:?}") } else { String::new() };
            table(&format!("{name}{suffix}"), &format!("{keys}; {space}"))
        });
        format!("store = {:?}\n{}", site.url(), tables.collect::<String>())
    };
    let old_host = Installation::baseline(&config("", false));
    let old = old_host.serve();
    let new_host = Installation::new(env!("CARGO_BIN_EXE_nivis"), &config("2", true));
    let new = new_host.serve();
    let careless = Installation::baseline(&config("2", false));
    for (name, _) in kinds {
        let renamed = format!("{name}2");
        let mut ids: Vec<_> = std::thread::scope(|scope| {
            let load = |node, name| {
                scope.spawn(move || {
                    (0..30).flat_map(|_| take(node, name, 1000).unwrap()).collect::<Vec<_>>()
                })
            };
            let loads = [load(&old, name), load(&new, &renamed)];
            loads.into_iter().flat_map(|load| load.join().unwrap()).collect()
        });
        ids.extend(old_host.lines(&["next", name]));
        assert_distinct(ids);
        let said = run(&mut careless.command(&["next", &renamed])).unwrap_err();
        assert_says(&said, "space is unset here");
    }
    let holders = new_host.json(&["workers", "ids2"]);
    assert_eq!((&holders[0]["pid"], &holders[1]["pid"]), (&old.pid().into(), &new.pid().into()));
}
on_every_store!(renamed_beside_the_last_release);
