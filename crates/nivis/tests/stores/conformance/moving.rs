//! What `doctor` and a move need of a store: looking, loading and sealing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{FORMAT, PLAIN_FORMAT, Page, Record, Severity, Store};
use nivis_testkit::eventually;

use super::{look, open, race, row, run};
use crate::assert_refused;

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
        refused(store.set_step(Segment, "sealed", 7).map(drop));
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
