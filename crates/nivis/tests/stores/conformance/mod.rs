//! What every store must do. A store's tests call [`check`], and those of one with a server also
//! [`check_faults`]. [`check_moving`] has what only `doctor` and a move need.

mod faults;
mod moving;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Barrier;

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{
    self, Access, CounterRow, Guard, MAX_KEY_BYTES, MAX_STEP, MAX_TAG_CHARS, Severity, Store,
};

#[allow(unused_imports)]
pub use self::faults::check_faults;
pub use self::moving::check_moving;
use crate::{assert_refused, with_option};

macro_rules! run {
    ($subject:expr; $($case:ident),+ $(,)?) => {$(
        println!("{}", stringify!($case));
        $case($subject);
    )+};
}
pub(crate) use run;

/// Runs every case that needs only a URL, on a store that is empty and durable.
pub fn check(url: &str) {
    check_granting(url);
    run!(url;
        a_record_is_deleted_only_with_the_expected_text,
        a_counter_is_deleted_only_at_the_expected_value,
    );
}

/// Runs the cases for an account that lacks only `right`, the one to delete.
#[allow(dead_code)]
pub fn check_without_deleting(url: &str, right: &str) {
    check_granting(url);
    let store = open(url);
    let words = ["may not delete", right];
    store.swap("kept", "k", None, "one").unwrap();
    assert_refused(store.delete("kept", "k", "one"), ErrorKind::Store, &words);
    assert!(store.swap("kept", "k", Some("one"), "two").unwrap());
    for kind in [Segment, Serial] {
        store.create_counter(kind, "kept", 5, 1).unwrap();
        assert_refused(store.delete_counter(kind, "kept", 5), ErrorKind::Store, &words);
        assert_eq!(store.advance(kind, "kept", 1).unwrap(), Some(5..6));
    }
}

fn check_granting(url: &str) {
    run!(url;
        many_may_open_an_empty_store_at_once,
        a_durable_store_passes_inspection,
        a_record_changes_only_from_the_expected_text,
        one_of_many_racing_swaps_wins,
        a_counter_grants_half_open_ranges,
        racing_ranges_tile_exactly,
        a_counter_is_never_lowered,
        a_step_changes_and_nothing_else_does,
        a_counter_advances_only_while_its_guards_hold,
        a_counter_ends_at_the_largest_integer,
        names_compare_byte_for_byte,
        any_text_may_be_a_name,
        names_have_the_same_limits_everywhere,
        calls_work_inside_a_runtime,
        a_forked_child_leaves_its_parent_unharmed,
    );
}

/// Opens the store, with time to spare for an overloaded machine.
pub fn open(url: &str) -> Store {
    store::open(&with_option(url, "timeout=60s")).unwrap()
}

/// Runs `work` on `count` threads that start together.
pub fn race<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let barrier = Barrier::new(count);
    let runner = |index| {
        barrier.wait();
        work(index)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || runner(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Checks that the ranges cover `whole` with no gap and no overlap.
#[track_caller]
pub fn assert_tile(ranges: impl IntoIterator<Item = Range<i64>>, whole: Range<i64>) {
    let mut values: Vec<i64> = ranges.into_iter().flatten().collect();
    values.sort_unstable();
    assert_eq!(values, whole.collect::<Vec<_>>());
}

fn many_may_open_an_empty_store_at_once(url: &str) {
    let made = race(12, |_| open(url).create_counter(Segment, "first", 1, 10).unwrap());
    assert_eq!(made.iter().filter(|made| **made).count(), 1);
}

fn a_durable_store_passes_inspection(url: &str) {
    let store = open(url);
    let findings = store.inspect().unwrap();
    assert!(findings.iter().all(|finding| finding.severity < Severity::Lossy), "{findings:?}");
    assert!(store.keeps_records());
    if let Some(now) = store.now().unwrap() {
        let here = jiff::Timestamp::now().as_millisecond();
        assert!((now.0 - here).abs() < 120_000, "the store says {now}");
    }
}

fn a_record_changes_only_from_the_expected_text(url: &str) {
    let store = open(url);
    assert_eq!(store.read("cas", "k").unwrap(), None);
    assert_eq!(store.list("cas").unwrap(), []);
    assert!(!store.swap("cas", "k", Some("one"), "two").unwrap());
    assert!(store.swap("cas", "k", None, "one").unwrap());
    for stale in [None, Some(""), Some("ONE"), Some("one "), Some("óne")] {
        assert!(!store.swap("cas", "k", stale, "two").unwrap(), "{stale:?}");
    }
    assert!(store.swap("cas", "k", Some("one"), "one").unwrap());
    let large = "{\"雪\":\"\\n'\"}🧊".repeat(4000);
    assert!(store.swap("cas", "k", Some("one"), &large).unwrap());
    assert_eq!(open(url).read("cas", "k").unwrap().as_ref(), Some(&large));
    assert_eq!(store.list("cas").unwrap(), [("k".to_owned(), large)]);
}

fn one_of_many_racing_swaps_wins(url: &str) {
    let stores = [open(url), open(url), open(url)];
    let mut current = None;
    for round in 0..10 {
        let text = |racer| format!("{round} by {racer}");
        let won =
            race(6, |i| stores[i % 3].swap("race", "k", current.as_deref(), &text(i)).unwrap());
        let winners: Vec<_> = (0..6).filter(|i| won[*i]).map(text).collect();
        current = stores[0].read("race", "k").unwrap();
        assert_eq!(winners, [current.clone().unwrap()]);
    }
}

fn a_record_is_deleted_only_with_the_expected_text(url: &str) {
    let store = open(url);
    assert!(!store.delete("gone", "k", "one").unwrap());
    for key in ["k", "K"] {
        assert!(store.swap("gone", key, None, "one").unwrap());
    }
    for stale in ["", "ONE", "one "] {
        assert!(!store.delete("gone", "k", stale).unwrap(), "{stale:?}");
    }
    let deleted = race(6, |_| store.delete("gone", "k", "one").unwrap());
    assert_eq!(deleted.iter().filter(|deleted| **deleted).count(), 1);
    assert_eq!(open(url).list("gone").unwrap(), [("K".to_owned(), "one".to_owned())]);
    assert!(!store.swap("gone", "k", Some("one"), "two").unwrap());
    assert!(store.swap("gone", "k", None, "two").unwrap());
}

fn a_counter_is_deleted_only_at_the_expected_value(url: &str) {
    // Its neighbours are the same number to a store that computes in floating point.
    const NEXT: i64 = i64::MAX - 5;
    let store = open(url);
    for kind in [Segment, Serial] {
        store.create_counter(kind, "gone", NEXT, 9).unwrap();
    }
    for kind in [Segment, Serial] {
        for (name, stale) in [("gone", NEXT - 1), ("gone", NEXT + 1), ("GONE", NEXT), ("", NEXT)] {
            assert!(!store.delete_counter(kind, name, stale).unwrap(), "{name:?} at {stale}");
        }
        let deleted = race(6, |_| store.delete_counter(kind, "gone", NEXT).unwrap());
        assert_eq!(deleted.iter().filter(|deleted| **deleted).count(), 1);
        assert_eq!(store.advance(kind, "gone", 1).unwrap(), None);
        assert!(open(url).counters(kind).unwrap().iter().all(|row| row.name != "gone"));
        assert!(store.create_counter(kind, "gone", 1, 1).unwrap());
        assert_eq!(store.advance(kind, "gone", 1).unwrap(), Some(1..2));
    }
}

fn a_counter_grants_half_open_ranges(url: &str) {
    let store = open(url);
    for (kind, start) in [(Segment, 1), (Serial, 0)] {
        assert_eq!(store.advance(kind, "plain", 1).unwrap(), None);
        assert_eq!(store.counter(kind, "plain").unwrap(), None);
        assert!(store.create_counter(kind, "plain", start, 2000).unwrap());
        assert!(!store.create_counter(kind, "plain", 500, 7).unwrap());
        assert_eq!(store.advance(kind, "plain", 2000).unwrap(), Some(start..start + 2000));
        assert_eq!(store.advance(kind, "plain", 1).unwrap(), Some(start + 2000..start + 2001));
        let row = store.counter(kind, "plain").unwrap().unwrap();
        assert_eq!((row.name.as_str(), row.next, row.step), ("plain", start + 2001, 2000));
        assert!(store.counters(kind).unwrap().contains(&row));
        assert_refused(store.advance(kind, "plain", 0), ErrorKind::InvalidInput, &["least is 1"]);
    }
}

fn racing_ranges_tile_exactly(url: &str) {
    let stores = [open(url), open(url), open(url), open(url)];
    stores[0].create_counter(Segment, "tiles", 1, 1).unwrap();
    let ranges = race(8, |i| {
        let advance = |by| stores[i % 4].advance(Segment, "tiles", by).unwrap().unwrap();
        (1..=10).map(advance).collect::<Vec<_>>()
    });
    assert!(ranges.iter().all(|own| own.is_sorted_by_key(|range| range.start)));
    assert_tile(ranges.into_iter().flatten(), 1..1 + 8 * 55);
}

fn a_counter_is_never_lowered(url: &str) {
    let store = open(url);
    for kind in [Segment, Serial] {
        assert!(!store.raise_counter(kind, "raised", 5).unwrap());
        store.create_counter(kind, "raised", 100, 1).unwrap();
        for (to, next) in [(99, 100), (100, 100), (-5, 100), (1000, 1000), (999, 1000)] {
            assert!(store.raise_counter(kind, "raised", to).unwrap());
            assert_eq!(store.counter(kind, "raised").unwrap().unwrap().next, next);
        }
    }
}

fn a_step_changes_and_nothing_else_does(url: &str) {
    let store = open(url);
    for kind in [Segment, Serial] {
        assert!(!store.set_step(kind, "stepped", 5).unwrap());
        store.create_counter(kind, "stepped", 100, 1).unwrap();
        for step in [MAX_STEP, 7, 7] {
            assert!(store.set_step(kind, "stepped", step).unwrap());
            assert!(!store.set_step(kind, "STEPPED", 9).unwrap());
            let row = store.counter(kind, "stepped").unwrap().unwrap();
            assert_eq!((row.next, row.step), (100, step));
        }
        assert_refused(store.set_step(kind, "stepped", 0), ErrorKind::InvalidInput, &["step 0"]);
    }
}

fn a_counter_advances_only_while_its_guards_hold(url: &str) {
    let (store, other) = (open(url), open(url));
    let guard = |group, key: &str, text: Option<&str>| Guard {
        group,
        key: key.to_owned(),
        text: text.map(str::to_owned),
    };
    for kind in [Segment, Serial] {
        let key = format!("{kind}:雪/'?");
        store.create_counter(kind, "guarded", 0, 1).unwrap();
        let advance = |first, second| {
            let guards = [guard("guards", &key, first), guard("more guards", &key, second)];
            store.advance_if(kind, "guarded", 10, &guards).unwrap()
        };
        assert_eq!(advance(None, None), Some(0..10));
        assert_eq!(advance(Some(""), None), None);
        other.swap("guards", &key, None, "one").unwrap();
        for stale in [None, Some(""), Some("ONE"), Some("one "), Some("óne")] {
            assert_eq!(advance(stale, None), None, "{stale:?}");
        }
        assert_eq!(advance(Some("one"), None), Some(10..20));
        other.swap("more guards", &key, None, "two").unwrap();
        assert_eq!(advance(Some("one"), None), None);
        assert_eq!(advance(Some("two"), Some("one")), None);
        assert_eq!(advance(Some("one"), Some("two")), Some(20..30));
        other.swap("guards", &key, Some("one"), "").unwrap();
        assert_eq!(advance(Some("one"), Some("two")), None);
        assert_eq!(advance(None, Some("two")), None);
        assert_eq!(advance(Some(""), Some("two")), Some(30..40));

        let (holds, fails) = ([guard("guards", "none", None)], [guard("guards", &key, None)]);
        assert_eq!(store.advance_if(kind, "unguarded", 1, &holds).unwrap(), None);
        assert_eq!(store.advance_if(kind, "guarded", 1, &fails).unwrap(), None);
        assert_refused(
            store.advance_if(kind, "guarded", i64::MAX, &holds),
            ErrorKind::Exhausted,
            &[],
        );
        assert_eq!(store.advance_if(kind, "guarded", 1, &holds).unwrap(), Some(40..41));
    }
}

fn a_counter_ends_at_the_largest_integer(url: &str) {
    const MAX: i64 = i64::MAX;
    let store = open(url);
    for kind in [Segment, Serial] {
        // These neighbours are one number to a store that computes in floating point.
        store.create_counter(kind, "last", MAX - 11, MAX_STEP).unwrap();
        store.raise_counter(kind, "last", MAX - 10).unwrap();
        for by in [11, MAX] {
            assert_refused(store.advance(kind, "last", by), ErrorKind::Exhausted, &["last"]);
        }
        assert_eq!(store.advance(kind, "last", 10).unwrap(), Some(MAX - 10..MAX));
        assert_refused(store.advance(kind, "last", 1), ErrorKind::Exhausted, &["last"]);
        assert_eq!(store.counter(kind, "last").unwrap().unwrap().next, MAX);
    }
}

fn names_compare_byte_for_byte(url: &str) {
    let store = open(url);
    store.swap("order", "order", None, "text").unwrap();
    for kind in [Segment, Serial] {
        store.create_counter(kind, "order", 1, 1).unwrap();
        for twin in ["ORDER", "order ", "ORDER ", "ördér", "orde_", "orde%", "orde*", "ｏrder"] {
            assert_eq!(store.advance(kind, twin, 1).unwrap(), None, "{twin:?}");
            assert_eq!(store.counter(kind, twin).unwrap(), None, "{twin:?}");
            assert!(!store.raise_counter(kind, twin, 50).unwrap(), "{twin:?}");
            assert_eq!(store.read("order", twin).unwrap(), None, "{twin:?}");
            assert_eq!(store.list(twin).unwrap(), [], "{twin:?}");
        }
        assert!(store.create_counter(kind, "ORDER", 700, 1).unwrap());
        assert_eq!(store.advance(kind, "ORDER", 1).unwrap(), Some(700..701));
        assert_eq!(store.advance(kind, "order", 1).unwrap(), Some(1..2));
    }
}

fn any_text_may_be_a_name(url: &str) {
    let names = [
        "a",
        "a/b",
        "a:b",
        "a%2Fb",
        "/",
        ".",
        "..",
        "{a}",
        "a b",
        "a\nb",
        "a\\",
        "\"",
        "订单",
        "🧊",
        "🔥",
        "'; DROP TABLE leaf_alloc; --",
        "?",
        "$1",
        "\\'); --",
        "zookeeper",
    ];
    let store = open(url);
    for (start, name) in (0..).zip(names) {
        assert!(store.swap("odd", name, None, name).unwrap(), "{name:?}");
        assert!(store.swap(name, "b", None, name).unwrap(), "{name:?}");
        for kind in [Segment, Serial] {
            assert!(store.create_counter(kind, name, start, 1).unwrap(), "{name:?}");
            assert_eq!(store.advance(kind, name, 1).unwrap(), Some(start..start + 1));
        }
    }
    let listed: BTreeSet<_> = store.list("odd").unwrap().into_iter().collect();
    assert_eq!(listed, names.map(|name| (name.to_owned(), name.to_owned())).into());
    for name in names {
        assert_eq!(store.list(name).unwrap(), [("b".to_owned(), name.to_owned())]);
    }
    for kind in [Segment, Serial] {
        let rows = store.counters(kind).unwrap();
        assert!(names.iter().all(|name| rows.iter().any(|row| row.name == *name)), "{rows:?}");
    }
}

fn names_have_the_same_limits_everywhere(url: &str) {
    let store = open(url);
    let (tag, key) = ("🧊".repeat(MAX_TAG_CHARS), "k".repeat(MAX_KEY_BYTES));
    assert!(store.swap(&key, &key, None, "text").unwrap());
    for (kind, longest) in [(Segment, &tag), (Serial, &key)] {
        assert!(store.create_counter(kind, longest, 1, 1).unwrap());
        assert_eq!(store.advance(kind, longest, 1).unwrap(), Some(1..2));
        for name in [&format!("{longest}x"), "", "a\0b"] {
            assert_refused(store.create_counter(kind, name, 1, 1), ErrorKind::InvalidInput, &[]);
            assert_eq!(store.advance(kind, name, 1).unwrap(), None);
        }
    }
    for (name, start, step, word) in [
        ("padded ", 1, 1, "white space"),
        (&key[..=MAX_TAG_CHARS], 1, 1, "128"),
        ("x", -1, 1, "negative"),
        ("x", 1, 0, "step 0"),
        ("x", 1, MAX_STEP + 1, "2147483647"),
    ] {
        let outcome = store.create_counter(Segment, name, start, step);
        assert_refused(outcome, ErrorKind::InvalidInput, &[word]);
    }
}

fn calls_work_inside_a_runtime(url: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { assert!(open(url).swap("async", "k", None, "text").unwrap()) });
}

/// Runs `work` in a forked child, and says whether it returned true.
#[allow(unsafe_code)]
pub fn in_child(work: impl FnOnce() -> bool) -> bool {
    // SAFETY: the child runs `work` and leaves without returning into the test harness. The alarm
    // ends it if it meets a lock that another thread held at the fork.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::_exit(i32::from(!passed.unwrap_or(false)));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status == 0
    }
}

fn a_forked_child_leaves_its_parent_unharmed(url: &str) {
    let mut store = Some(open(url));
    store.as_ref().unwrap().create_counter(Segment, "forked", 1, 1).unwrap();
    assert!(in_child(|| {
        let inherited = store.take().unwrap();
        inherited.advance(Segment, "forked", 1).is_err_and(|e| e.kind() == ErrorKind::Closed)
    }));
    assert_eq!(store.unwrap().advance(Segment, "forked", 1).unwrap(), Some(1..2));
    assert_eq!(open(url).advance(Segment, "forked", 1).unwrap(), Some(2..3));
}

/// Opens the store without making or writing anything.
pub fn look(url: &str) -> Store {
    store::open_for(&with_option(url, "timeout=60s"), Access::Look).unwrap()
}

pub fn row(name: impl Into<String>, next: i64, step: i64) -> CounterRow {
    CounterRow { name: name.into(), next, step, updated: None }
}
