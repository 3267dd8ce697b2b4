//! A layout, a year field, a width, a period or a counter is used up, and its error is obeyed.

use std::time::Duration;

use nivis::{Layout, Nivis, UnixMs};

use super::{Fleet, NOW, assert_says, issue, told};
use crate::assert_distinct;

const SNOWFLAKE: &str = "kind = 'snowflake'; sequence_start = 'zero'";

/// Issues until the generator is used up, and returns what it says then.
fn use_up(
    node: &Nivis,
    key: Option<&str>,
    ids: &mut Vec<String>,
    mut between: impl FnMut(),
) -> String {
    let generator = node.generator("old").unwrap();
    for _ in 0..100_000 {
        match generator.next_id(key) {
            Ok(id) => ids.push(id),
            Err(error) => {
                assert_eq!(error.kind(), nivis::ErrorKind::Exhausted, "{error}");
                return error.to_string();
            }
        }
        between();
    }
    panic!("it was never used up")
}

#[test]
fn a_used_up_layout_is_followed_by_one_that_issues_above_it() {
    for layout in ["time:10,worker:3,sequence:4", "worker:3,time:10,sequence:4"] {
        let fleet = Fleet::new();
        let tick = || fleet.clock.advance(Duration::from_millis(1));
        let small = format!("{SNOWFLAKE}; layout = {layout:?}; epoch = {}", NOW.0);
        let old = fleet.node("old", &small);
        let mut ids = issue(&old, "old", None, 5);
        let warning = old.layout("old").unwrap().unwrap().end_warning(NOW).unwrap();
        let keys = match warning.contains("`space`") {
            true => {
                ["layout", "epoch", "tick"].map(|key| told(&warning, key)).join(";")
                    + "; space = 'old'"
            }
            false => ["layout", "above"].map(|key| told(&warning, key)).join(";"),
        };
        // The successor starts at the warning, and runs beside the old one to its end and beyond.
        let (new, mut later) = (fleet.node("new", &format!("{SNOWFLAKE}; {keys}")), Vec::new());
        let said = use_up(&old, None, &mut ids, || {
            later.extend(issue(&new, "new", None, 1));
            tick();
        });
        let (_, advice) = warning.split_once("; ").unwrap();
        assert_says(&said, advice);
        assert_says(&fleet.refusal("old", &small), advice);
        for _ in 0..1000 {
            later.extend(issue(&new, "new", None, 1));
            tick();
        }
        assert!(later.last().unwrap().parse::<u64>().unwrap() >= 1 << 17);
        assert_distinct(ids.into_iter().chain(later));
    }
}

#[test]
fn no_layout_follows_one_of_63_bits() {
    let fleet = Fleet::new();
    let old = fleet.node("old", SNOWFLAKE);
    let mut ids = issue(&old, "old", None, 100);
    let end = Layout::default().end();
    fleet.clock.step_to(end);
    let said = fleet.refusal("old", SNOWFLAKE);
    assert_says(&said, "no layout can follow it");
    assert_says(&said, "a new generator name with a `prefix`");
    // With this epoch its numbers are the very ones of the old generator.
    let epoch = end.0 - (NOW - Layout::default().epoch());
    let new = fleet.node("new", &format!("{SNOWFLAKE}; epoch = {epoch}; prefix = 'V'"));
    ids.extend(issue(&new, "new", None, 100));
    assert_eq!(ids[100], format!("V{}", ids[0]));
    assert_distinct(ids);
}

#[test]
fn another_epoch_is_told_to_stay_above_the_old_ids() {
    let fleet = Fleet::new();
    let old = fleet.node("old", SNOWFLAKE);
    let (mut ids, later) = (Vec::new(), format!("{SNOWFLAKE}; epoch = 1288834974757"));
    let mut run = |node: &Nivis, name| {
        for _ in 0..100 {
            ids.extend(issue(node, name, None, 10));
            fleet.clock.advance(Duration::from_millis(1));
        }
        ids.last().unwrap().clone()
    };
    let largest = run(&old, "old");
    let said = fleet.refusal("old", &later);
    assert_says(&said, "stop it on every node and give the new ones a new generator name");
    assert_says(&said, "`above` set for good to the largest number");
    old.close();
    run(&fleet.node("new", &format!("{later}; above = {largest:?}")), "new");
    assert_distinct(ids);
}

#[test]
fn a_short_year_is_followed_by_a_long_one() {
    let fleet = Fleet::new();
    let short = "kind = 'order'; sequence_start = 'zero'; \
                 pattern = '{yy}{MM}{dd}{HH}{mm}{ss}{worker:2}{seq:4}'";
    let year_2100 = UnixMs(4_102_444_800_000);
    fleet.clock.step_to(year_2100 - 3000);
    let (old, mut ids) = (fleet.node("old", short), Vec::new());
    let said = use_up(&old, None, &mut ids, || fleet.clock.advance(Duration::from_millis(100)));
    for said in [said, fleet.refusal("old", short)] {
        assert_says(&said, "a new generator name with {yyyy} for {yy}, and add `space`");
    }
    let new = fleet.node("new", &(short.replace("{yy}", "{yyyy}") + "; space = 'old'"));
    ids.extend(issue(&new, "new", None, 100));
    assert_distinct(ids);
}

#[test]
fn a_full_width_is_followed_by_a_larger_one_that_counts_on() {
    let fleet = Fleet::new();
    let (old, mut ids) = (fleet.node("old", "kind = 'segment'; width = 2"), Vec::new());
    assert_says(&use_up(&old, None, &mut ids, || {}), "a larger `width`, and add `space`");
    ids.extend(issue(
        &fleet.node("new", "kind = 'segment'; width = 5; space = 'old'"),
        "new",
        None,
        200,
    ));
    assert_distinct(ids.iter().map(|id| id.parse::<u64>().unwrap()));
}

#[test]
fn full_scrambled_digits_are_followed_by_more() {
    let fleet = Fleet::new();
    let key = fleet.folder.path().join("key");
    std::fs::write(&key, "a1".repeat(16)).unwrap();
    let keys = |digits: u32| {
        format!(
            "kind = 'segment'; start = 999900; scramble = {{ key_file = {key:?}, digits = {digits} }}"
        )
    };
    let (old, mut ids) = (fleet.node("old", &keys(6)), Vec::new());
    assert_says(&use_up(&old, None, &mut ids, || {}), "more digits, and add `space`");
    ids.extend(issue(&fleet.node("new", &(keys(7) + "; space = 'old'")), "new", None, 200));
    assert_distinct(ids);
}

#[test]
fn a_width_that_a_layout_has_outgrown_is_followed_by_the_one_named() {
    let fleet = Fleet::new();
    let layout = format!("{SNOWFLAKE}; layout = 'time:20,worker:3,sequence:4'; epoch = {}", NOW.0);
    let (old, mut ids) = (fleet.node("old", &format!("{layout}; width = 4")), Vec::new());
    use_up(&old, None, &mut ids, || fleet.clock.advance(Duration::from_millis(1)));
    let said = fleet.refusal("old", &format!("{layout}; width = 4"));
    assert_says(&said, "set it to 9,");
    assert_says(&said, "a new generator name, and add `space`");
    ids.extend(issue(
        &fleet.node("new", &format!("{layout}; width = 9; space = 'old'")),
        "new",
        None,
        100,
    ));
    assert_distinct(ids.iter().map(|id| id.parse::<u64>().unwrap()));
}

#[test]
fn a_full_period_is_followed_by_a_wider_sequence() {
    // In the second, key A0 with 01 would read as key A with 001.
    for (pattern, is_ambiguous) in [("N-{key}-{seq:2}", false), ("N{key}{seq:2}", true)] {
        let (fleet, narrow) = (Fleet::new(), format!("kind = 'serial'; pattern = {pattern:?}"));
        let (old, mut ids) = (fleet.node("old", &narrow), Vec::new());
        assert_says(&use_up(&old, Some("A0"), &mut ids, || {}), "a wider {seq}");
        let mut wider = narrow.replace("seq:2", "seq:3");
        let said = fleet.refusal("old", &wider);
        assert_eq!(said.contains("a `pattern` that begins with"), is_ambiguous, "{said}");
        if is_ambiguous {
            wider = wider.replace("\"N", "\"W");
        }
        let new = fleet.node("new", &format!("{wider}; {}", told(&said, "space")));
        ids.extend(["A", "A0"].iter().flat_map(|key| issue(&new, "new", Some(key), 50)));
        ids.extend(issue(&old, "old", Some("A"), 20));
        assert_distinct(ids);
    }
}

#[test]
fn a_counter_at_the_end_of_the_integers_is_followed_by_text() {
    let (fleet, keys) = (Fleet::new(), "kind = 'segment'; ordering = 'strict'");
    let old = fleet.node("old", keys);
    let mut ids = issue(&old, "old", None, 10);
    old.raise_counter("old", None, i64::MAX.unsigned_abs() - 5).unwrap();
    assert_says(&use_up(&old, None, &mut ids, || {}), "a new generator name with a `prefix`");
    ids.extend(issue(&fleet.node("new", &format!("{keys}; prefix = 'V'")), "new", None, 10));
    assert_distinct(ids);
}
