//! What every store must do. A store's tests call [`check`], and those of one with a server also
//! [`check_faults`]. [`check_moving`] has what only `doctor` and a move need.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{
    self, Access, CounterRow, FORMAT, Guard, MAX_KEY_BYTES, MAX_STEP, MAX_TAG_CHARS, PLAIN_FORMAT,
    Page, Record, Severity, Store,
};
use nivis_testkit::{Proxy, Server, eventually};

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
        a_counter_advances_only_while_its_guards_hold,
        a_counter_ends_at_the_largest_integer,
        names_compare_byte_for_byte,
        any_text_may_be_a_name,
        names_have_the_same_limits_everywhere,
        calls_work_inside_a_runtime,
        a_forked_child_leaves_its_parent_unharmed,
    );
}

/// Runs the cases of looking, loading and sealing, on a store that has never been opened. It ends up
/// sealed. `contents` describes whatever the server holds, so that a change shows.
pub fn check_moving(url: &str, contents: impl Fn() -> String) {
    looking_makes_and_changes_nothing(url, contents);
    run!(url;
        the_format_goes_up_and_down,
        loading_makes_and_raises_but_never_lowers,
        thousands_are_loaded_and_come_back_in_pages,
        nothing_is_granted_once_a_seal_returns,
    );
}

/// Runs the cases that break the network and the server. The URL must not use TLS.
#[allow(dead_code)]
pub fn check_faults(server: &Server) {
    run!(server;
        a_write_whose_reply_is_lost_is_applied_once,
        a_late_reply_is_not_taken_for_the_next,
        calls_end_while_the_server_is_frozen,
        what_was_acknowledged_survives_a_kill,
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

fn looking_makes_and_changes_nothing(url: &str, contents: impl Fn() -> String) {
    let read_everything = |next: Option<i64>, text: Option<&str>| {
        let (before, store) = (contents(), look(url));
        let findings = store.inspect().unwrap();
        assert!(findings.iter().all(|finding| finding.severity < Severity::Lossy), "{findings:?}");
        store.now().unwrap();
        assert_eq!(store.format().unwrap(), PLAIN_FORMAT);
        assert_eq!(store.read("seen", "k").unwrap().as_deref(), text);
        assert_eq!(store.list("seen").unwrap().len(), text.iter().len());
        for kind in [Segment, Serial] {
            assert_eq!(store.counter(kind, "seen").unwrap().map(|row| row.next), next);
            assert_eq!(store.counters(kind).unwrap().len(), next.iter().len());
        }
        assert_refused(
            store.create_counter(Segment, "new", 1, 1),
            ErrorKind::Store,
            &["only to be read"],
        );
        drop(store);
        assert_eq!(contents(), before);
    };
    read_everything(None, None);
    let (empty, store) = (contents(), open(url));
    store.swap("seen", "k", None, "text").unwrap();
    for kind in [Segment, Serial] {
        store.create_counter(kind, "seen", 7, 1).unwrap();
    }
    assert_ne!(contents(), empty);
    read_everything(Some(7), Some("text"));
    drop(store);
    read_everything(Some(7), Some("text"));
}

fn the_format_goes_up_and_down(url: &str) {
    let store = open(url);
    assert_eq!(store.format().unwrap(), PLAIN_FORMAT);
    store.create_counter(Segment, "formats", 0, 1).unwrap();
    for (next, format) in (0..).zip([FORMAT, FORMAT, PLAIN_FORMAT, PLAIN_FORMAT]) {
        store.set_format(format).unwrap();
        let reopened = open(url);
        assert_eq!([&store, &reopened, &look(url)].map(|s| s.format().unwrap()), [format; 3]);
        assert_eq!(reopened.advance(Segment, "formats", 1).unwrap(), Some(next..next + 1));
    }
}

pub fn row(name: impl Into<String>, next: i64, step: i64) -> CounterRow {
    CounterRow { name: name.into(), next, step, updated: None }
}

fn loading_makes_and_raises_but_never_lowers(url: &str) {
    const MAX: i64 = i64::MAX;
    let store = open(url);
    for kind in [Segment, Serial] {
        store.load_counters(kind, &[]).unwrap();
        for (name, next) in [("low", 999), ("high", 1000), ("near", MAX - 1)] {
            store.create_counter(kind, name, next, 5).unwrap();
        }
        let rows =
            [row("low", 1000, 9), row("high", 999, 9), row("near", MAX, 9), row("新/'?", 0, 9)];
        // Pages may overlap, so a name may come twice.
        let twice = [row("twice", 20, 9), row("twice", 30, 9), row("twice", 10, 9)];
        for rows in [&rows[..], &twice, &rows] {
            store.load_counters(kind, rows).unwrap();
        }
        let loaded = ["low", "high", "near", "新/'?", "twice"].map(|name| {
            store.counter(kind, name).unwrap().map(|row| (row.next, row.step)).unwrap()
        });
        assert_eq!(loaded, [(1000, 5), (1000, 5), (MAX, 5), (0, 9), (30, 9)]);
        assert_eq!(store.advance(kind, "新/'?", 1).unwrap(), Some(0..1));
    }
    store.load_records("loaded", &[]).unwrap();
    store.swap("loaded", "old", None, "kept").unwrap();
    let offered = ["old", "新/'?", "新/'?"].map(|key| Record::new(key, "offered"));
    store.load_records("loaded", &offered).unwrap();
    let expected = [("old", "kept"), ("新/'?", "offered")];
    assert_eq!(store.list("loaded").unwrap(), expected.map(|(k, t)| (k.to_owned(), t.to_owned())));
}

/// Every item of a listing that is too long for one page. `meanwhile` runs between the pages.
fn paged<T>(page: impl Fn(Option<&str>) -> Page<T>, mut meanwhile: impl FnMut()) -> Vec<T> {
    let (mut all, mut cursor) = (Vec::new(), None);
    loop {
        let Page { items, next } = page(cursor.as_deref());
        assert!(items.len() <= 5000, "a page of {}", items.len());
        all.extend(items);
        let Some(next) = next else { return all };
        cursor = Some(next);
        meanwhile();
    }
}

fn thousands_are_loaded_and_come_back_in_pages(url: &str) {
    let (store, other) = (open(url), open(url));
    let name = |n: i64| format!("{}many {n}", ["", "Z", "_", "é", "雪"][n as usize % 5]);
    let expected: BTreeMap<_, _> = (0..6000).map(|n| (name(n), n)).collect();
    let mut added = (0..).map(|n| format!("!added {n}"));
    let is_ours = |(name, _): &(String, i64)| name.contains("many");

    for kind in [Segment, Serial] {
        for rise in [-1, 0] {
            let rows: Vec<_> = (0..6000).map(|n| row(name(n), (n + rise).max(0), 1)).collect();
            store.load_counters(kind, &rows).unwrap();
        }
        let add = || assert!(other.create_counter(kind, &added.next().unwrap(), 1, 1).unwrap());
        let rows = paged(|cursor| store.counter_page(kind, cursor).unwrap(), add);
        let found = rows.into_iter().map(|row| (row.name, row.next));
        assert!(found.filter(is_ours).collect::<BTreeMap<_, _>>() == expected);
    }

    let records: Vec<_> = (0..6000).map(|n| Record::new(name(n), n.to_string())).collect();
    store.load_records("many", &records).unwrap();
    // A cursor serves any handle.
    let turn = AtomicUsize::new(0);
    let handle = || [&store, &store, &other][turn.fetch_add(1, Ordering::Relaxed) % 3];
    let add = || assert!(other.swap("many", &added.next().unwrap(), None, "0").unwrap());
    let records = paged(|cursor| handle().record_page("many", cursor).unwrap(), add);
    let found = records.into_iter().map(|record| (record.key, record.text.parse().unwrap()));
    assert!(found.filter(is_ours).collect::<BTreeMap<_, _>>() == expected);
}

fn nothing_is_granted_once_a_seal_returns(url: &str) {
    let (sealer, early) = (open(url), open(url));
    for kind in [Segment, Serial] {
        sealer.create_counter(kind, "sealed", 0, 1).unwrap();
    }
    sealer.swap("workers/sealed", "0", None, "0").unwrap();
    // How many writes of each racer the store holds.
    let held = |store: &Store| {
        let next = |kind| store.counter(kind, "sealed").unwrap().unwrap().next;
        let made = store.counters(Serial).unwrap();
        [
            next(Segment),
            next(Serial),
            store.read("workers/sealed", "0").unwrap().unwrap().parse().unwrap(),
            made.iter().filter(|row| row.name.starts_with("racing")).count() as i64,
            store.list("racing").unwrap().len() as i64,
        ]
    };
    let write = |store: &Store, racer: usize, n: i64| match racer {
        0 | 1 => store.advance([Segment, Serial][racer], "sealed", 1).map(|range| range.is_some()),
        2 => store.swap("workers/sealed", "0", Some(&n.to_string()), &(n + 1).to_string()),
        3 => store.create_counter(Serial, &format!("racing {n}"), 1, 1),
        _ => store.swap("racing", &n.to_string(), None, "text"),
    };

    let (started, at_seal) = (AtomicUsize::new(0), std::sync::OnceLock::new());
    let acknowledged = race(6, |racer| {
        if racer == 5 {
            eventually("the writers", || {
                (started.load(Ordering::SeqCst) == 5).then_some(()).ok_or(())
            });
            sealer.seal().unwrap();
            at_seal.set(held(&sealer)).unwrap();
            return 0;
        }
        let (store, mut count) = (open(url), 0);
        loop {
            let was_sealed = at_seal.get().is_some();
            let Ok(written) = write(&store, racer, count) else { return count };
            assert!(written && !was_sealed, "racer {racer} after {count} writes");
            count += 1;
            started.fetch_add(usize::from(count == 3), Ordering::SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    });
    let at_seal = *at_seal.get().unwrap();
    let covers = |(held, acknowledged): (&i64, &i64)| (0..=1).contains(&(held - acknowledged));
    assert!(at_seal.iter().zip(&acknowledged).all(covers), "{at_seal:?} for {acknowledged:?}");

    for store in [&early, &sealer, &open(url)] {
        let refused = |outcome| {
            assert_refused::<()>(outcome, ErrorKind::Store, &["sealed", "`nivis store move`"])
        };
        for (racer, count) in at_seal.into_iter().enumerate() {
            refused(write(store, racer, count).map(drop));
        }
        refused(store.create_counter(Segment, "too late", 1, 1).map(drop));
        refused(store.raise_counter(Segment, "sealed", i64::MAX).map(drop));
        refused(store.swap("a new group", "k", None, "text").map(drop));
        refused(store.delete("racing", "0", "text").map(drop));
        refused(store.delete_counter(Segment, "sealed", at_seal[0]).map(drop));
        refused(store.delete_counter(Serial, "sealed", at_seal[1]).map(drop));
        refused(store.load_counters(Segment, &[row("too late", 1, 1)]));
        refused(store.load_records("racing", &[Record::new("too late", "text")]));
        assert_eq!(held(store), at_seal);
        assert_eq!(store.list("a new group").unwrap(), []);
    }
    open(url).seal().unwrap();
    assert_eq!(held(&look(url)), at_seal);
    assert!(look(url).list("many").unwrap().len() >= 6000);
    early.set_format(FORMAT).unwrap();
    assert_eq!(open(url).format().unwrap(), FORMAT);
}

/// A store that gives up quickly, with a counter `name` that starts at 1.
fn impatient(url: &str, name: &str) -> Store {
    let store = eventually("the store", || store::open(&with_option(url, "timeout=1s")));
    eventually("a counter", || store.create_counter(Segment, name, 1, 1));
    store
}

fn a_write_whose_reply_is_lost_is_applied_once(server: &Server) {
    let proxy = Proxy::to(server.port());
    let store = open(&server.url_through(&proxy));
    store.create_counter(Segment, "lost-reply", 1, 1).unwrap();
    store.advance(Segment, "lost-reply", 10).unwrap();
    store.swap("lost", "k", None, "old").unwrap();

    // The name may also travel in a read that comes before the write, so either may be the one cut.
    proxy.drop_reply_to("lost-reply");
    let outcome = store.advance(Segment, "lost-reply", 10);
    assert_eq!(proxy.dropped_replies(), 1);
    let next = eventually("a read", || store.counter(Segment, "lost-reply")).unwrap().next;
    match outcome {
        Ok(range) => assert_eq!((range, next), (Some(11..21), 21)),
        Err(error) => assert!(error.kind().is_retryable() && [11, 21].contains(&next), "{next}"),
    }

    // A store that sent this again would find its own text, and wrongly answer false.
    proxy.drop_reply_to("the-new-text");
    let outcome = store.swap("lost", "k", Some("old"), "the-new-text");
    assert_refused(outcome, ErrorKind::Unavailable, &["127.0.0.1"]);
    assert_eq!(eventually("a read", || store.read("lost", "k")).unwrap(), "the-new-text");
}

fn a_late_reply_is_not_taken_for_the_next(server: &Server) {
    let proxy = Proxy::to(server.port());
    let store = impatient(&server.url_through(&proxy), "late");
    eventually("a counter", || store.create_counter(Segment, "other", 1_000_000, 1));
    eventually("a range", || store.advance(Segment, "late", 1));
    proxy.stall();
    assert_refused(store.advance(Segment, "late", 1), ErrorKind::Unavailable, &[]);
    proxy.heal();
    let range = eventually("a range", || store.advance(Segment, "other", 5)).unwrap();
    assert!(range.start >= 1_000_000 && range.end - range.start == 5, "{range:?}");
}

fn calls_end_while_the_server_is_frozen(server: &Server) {
    let store = impatient(server.url(), "frozen");
    let before = eventually("a range", || store.advance(Segment, "frozen", 1)).unwrap();
    server.freeze();
    for outcome in race(20, |_| store.advance(Segment, "frozen", 1)) {
        assert_refused(outcome, ErrorKind::Unavailable, &["127.0.0.1"]);
    }
    server.thaw();
    let after = eventually("a range", || store.advance(Segment, "frozen", 1)).unwrap();
    assert!(after.start >= before.end);
}

fn what_was_acknowledged_survives_a_kill(server: &Server) {
    let store = impatient(server.url(), "killed");
    eventually("a record", || store.swap("killed", "k", None, "kept"));
    let before = eventually("a range", || store.advance(Segment, "killed", 1000)).unwrap();
    server.kill();
    assert_refused(store.advance(Segment, "killed", 1), ErrorKind::Unavailable, &["127.0.0.1"]);
    server.restart();
    let after = eventually("a range", || store.advance(Segment, "killed", 1)).unwrap();
    assert!(after.start >= before.end, "{before:?} then {after:?}");
    assert_eq!(eventually("a read", || store.read("killed", "k")).unwrap(), "kept");
}
