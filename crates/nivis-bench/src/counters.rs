//! Segments and serials: the cost of an ID in trend order and in strict order, and memory.

use std::hint::black_box;

use nivis::store::{self, CounterKind};
use nivis::{NewCounter, Nivis, Segment, Settings};

use crate::measure::{
    BareCounter, alone, compare, ns_per_call, ns_per_call_on, on_sqlite, report, scaled,
};

fn start(settings: Settings) -> (Segment, tempfile::TempDir) {
    let (nivis, folder) = on_sqlite(Nivis::builder().generator("segment", settings));
    (nivis.segment("segment").unwrap(), folder)
}

pub fn trend() {
    // Each round spans ten ranges of the largest default step.
    let calls = scaled(10_000_000);
    let (ids, _store) = start(Settings::new());
    let (bare, mut batch) = (BareCounter::default(), [0; 1024]);
    let mut fill = || ids.fill(black_box(&mut batch)).unwrap();
    compare(
        "Trend segment IDs on SQLite with default steps, refills included, one thread",
        "ns",
        21,
        &mut [
            ("fetch_add", &mut || ns_per_call(calls, || bare.next())),
            ("nivis next_id", &mut || ns_per_call(calls, || ids.next_id().unwrap())),
            ("nivis fill, per ID", &mut || ns_per_call(calls / 1024, &mut fill) / 1024.0),
        ],
    )
    .ratio("nivis next_id", "fetch_add", "at most 1.5")
    .ratio("nivis fill, per ID", "fetch_add", "");
}

pub fn strict() {
    const CALLERS: u64 = 64;
    let writes = scaled(400);
    let (ids, folder) = start(Settings::new().set("ordering", "strict"));
    let store = store::open(&format!("sqlite:{}/ids.db", folder.path().display())).unwrap();
    store.create_counter(CounterKind::Segment, "bare", 1, 1).unwrap();
    let write = || store.advance(CounterKind::Segment, "bare", 1).unwrap();
    let next = || ids.next_id().unwrap();
    compare(
        "Strict segment IDs on SQLite, per ID",
        "us",
        11,
        &mut [
            ("one store write", &mut || ns_per_call(writes, write) / 1000.0),
            ("nivis, 1 caller", &mut || ns_per_call(writes, next) / 1000.0),
            ("nivis, 64 callers", &mut || ns_per_call_on(CALLERS, writes / 2, || next) / 1000.0),
        ],
    )
    .ratio("one store write", "nivis, 64 callers", "at least 10");
}

pub fn tags() {
    if !alone("tags") {
        return;
    }
    let (nivis, _store) = on_sqlite(Nivis::builder());
    let open = |n| {
        let name = format!("business-line-{n}");
        nivis.add_counter(&name, NewCounter::default()).unwrap();
        let ids = nivis.segment(&name).unwrap();
        // This uses enough of the first range that the tag fetches its second, and holds both.
        ids.fill(&mut [0; 200]).unwrap();
        ids
    };
    let active: Vec<_> = (0..scaled(10_000)).map(open).collect();
    assert!(active.iter().all(|ids| ids.next_id() == Ok(201)));
    let title = "Peak memory of the whole process, with segment tags in use";
    println!("\n{title}");
    report(title, &format!("{} tags", active.len()), "MiB", vec![peak_mib()], "under 50");
}

pub fn serial_keys() {
    if !alone("serial-keys") {
        return;
    }
    let settings = Settings::new().set("pattern", "FP{yyyy}{MM}{dd}-{key}-{seq:6}");
    let (nivis, _store) = on_sqlite(Nivis::builder().generator("serial", settings));
    let ids = nivis.serial("serial").unwrap();
    let title = "Peak memory of the whole process, as a serial meets new keys";
    println!("\n{title}");
    let (mut keys, stage) = (0.., scaled(15_000));
    for stages in 1..=3 {
        for key in keys.by_ref().take(stage as usize) {
            ids.next_id(Some(&format!("K{key}"))).unwrap();
        }
        report(title, &format!("{} keys", stages * stage), "MiB", vec![peak_mib()], "");
    }
}

fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is read from /proc");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
