//! The traffic that services have, at default settings: short bursts, a steady rate and lone calls.
//!
//! Only the calls are timed, with one reading of the clock before a burst and one after it. Every
//! contestant's figure includes those two readings.

use std::hint::{black_box, spin_loop};
use std::thread::sleep;
use std::time::{Duration, Instant};

use ferroid::generator::AtomicSnowflakeGenerator;
use ferroid::id::SnowflakeTwitterId;
use nivis::{Gene, Nivis, Order, Settings};

use crate::measure::{
    BareCounter, Contestant, alone, compare, cpu_ns_per_call, ns_per_call, on_sqlite, report,
    scaled, thread_cpu_ns,
};
use crate::snowflake::{ferroid_clock, spin};

const MILLISECOND: Duration = Duration::from_millis(1);

/// The first bursts of a turn are not timed. They stand for the traffic that went before.
const UNTIMED: u32 = 4;
const TIMED: u32 = 16;

/// The default layout of `gene` has no more IDs than this in a millisecond.
const GENES_PER_MS: u64 = 32;
/// By default a tick's sequence starts at random, so a burst often runs out of it.
const GENE_FROM_ZERO: &str = "nivis gene, sequence_start = zero";

/// Makes that many calls, and returns the nanoseconds for each.
type Burst<'a> = &'a (dyn Fn(u64) -> f64 + Sync);

/// A table: each round, every contestant has a `turn`, in which it makes bursts of `calls`.
struct Table<'a> {
    title: &'a str,
    calls: u64,
    rounds: u64,
    target: &'a str,
    turn: fn(Burst, u64, u32) -> f64,
}

impl Table<'_> {
    fn run(&self) {
        let from_zero = Settings::new().set("kind", "gene").set("sequence_start", "zero");
        let (nivis, _store) = on_sqlite(Nivis::builder().generator("zero", from_zero));
        let snowflake = nivis.snowflake("snowflake").unwrap();
        let [gene, zero] = ["gene", "zero"].map(|name| nivis.gene(name).unwrap());
        let genes = |of: &Gene, calls| ns_per_call(calls, || of.next_id(black_box(42)).unwrap());
        let (order, segment) = (nivis.order("order").unwrap(), nivis.segment("segment").unwrap());
        // A counter fetches its first range only when it is asked.
        segment.next_id().unwrap();
        let bare = BareCounter::default();
        let ferroid = AtomicSnowflakeGenerator::<SnowflakeTwitterId, _>::new(0, ferroid_clock());
        let ferroid_printed = |calls| {
            let mut digits = itoa::Buffer::new();
            ns_per_call(calls, || _ = black_box(digits.format(ferroid.next_id(spin).to_raw())))
        };
        let orders = |calls| {
            let mut buffer = [0; Order::MAX_LEN];
            ns_per_call(calls, || _ = black_box(order.next_into(Some(42), &mut buffer).unwrap()))
        };
        let all: [(&str, Burst); 8] = [
            ("fetch_add", &|calls| ns_per_call(calls, || bare.next())),
            ("ferroid", &|calls| ns_per_call(calls, || ferroid.next_id(spin))),
            ("nivis snowflake", &|calls| ns_per_call(calls, || snowflake.next_id().unwrap())),
            ("nivis segment", &|calls| ns_per_call(calls, || segment.next_id().unwrap())),
            ("ferroid printed", &ferroid_printed),
            ("nivis order", &orders),
            ("nivis gene", &|calls| genes(&gene, calls)),
            (GENE_FROM_ZERO, &|calls| genes(&zero, calls)),
        ];
        let has_gene = self.calls <= GENES_PER_MS;
        let all = &all[..all.len() - if has_gene { 0 } else { 2 }];
        let turn_of =
            |&(name, burst)| (name, move || (self.turn)(burst, self.calls, all.len() as u32));
        let mut turns: Vec<_> = all.iter().map(turn_of).collect();
        let mut contestants: Vec<Contestant> =
            turns.iter_mut().map(|(name, turn)| (*name, turn as _)).collect();
        let title = format!("{}, default settings", self.title);
        let results = compare(&title, "ns", self.rounds, &mut contestants);
        results.ratio("nivis snowflake", "ferroid", self.target);
        results.ratio("nivis segment", "ferroid", self.target);
        results.ratio("nivis order", "ferroid printed", self.target);
        if has_gene {
            results.ratio("nivis gene", "ferroid", self.target);
            results.ratio(GENE_FROM_ZERO, "ferroid", "");
        }
    }
}

/// The mean, so that the bursts which take a slow path count in full.
fn mean_of(untimed: u32, timed: u32, burst: impl FnMut(u32) -> f64) -> f64 {
    let figures: Vec<f64> = (0..untimed + timed).map(burst).collect();
    figures[untimed as usize..].iter().sum::<f64>() / f64::from(timed)
}

fn spin_until(time: Instant) {
    while Instant::now() < time {
        spin_loop();
    }
}

fn after_pauses(burst: Burst, calls: u64, _contestants: u32) -> f64 {
    mean_of(UNTIMED, TIMED, |_| {
        sleep(MILLISECOND);
        burst(calls)
    })
}

/// A call for each microsecond, on a thread that never sleeps.
fn steadily(burst: Burst, calls: u64, _contestants: u32) -> f64 {
    mean_of(UNTIMED * 5, TIMED * 5, |_| {
        let next = Instant::now() + Duration::from_micros(calls);
        let figure = burst(calls);
        spin_until(next);
        figure
    })
}

/// Both threads wake a little early, so that their bursts begin together.
fn on_two_threads(burst: Burst, calls: u64, _contestants: u32) -> f64 {
    let (began, early) = (Instant::now(), MILLISECOND / 5);
    let work = || {
        mean_of(UNTIMED, TIMED, |nth| {
            let due = began + (MILLISECOND + early) * (nth + 1);
            // A thread that is late must not catch up, which would run into the layout's ceiling.
            sleep((due - early).saturating_duration_since(Instant::now()).max(MILLISECOND / 2));
            spin_until(due);
            burst(calls)
        })
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(work);
        work().midpoint(other.join().unwrap())
    })
}

/// The contestants share the pause, so each is called once a second.
fn after_a_rest(burst: Burst, calls: u64, contestants: u32) -> f64 {
    sleep(Duration::from_millis(scaled(1000)) / contestants);
    // So that the first reading of the clock, which is slow after a rest, is not counted.
    black_box(Instant::now());
    burst(calls)
}

pub fn bursts() {
    for (title, calls, target) in [
        ("20 calls after a pause of 1 ms", 20, "<= 2"),
        ("200 calls after a pause of 1 ms", 200, "<= 1.25"),
        ("2,000 calls after a pause of 1 ms", 2000, "<= 1.15"),
    ] {
        Table { title, calls, rounds: 41, target, turn: after_pauses }.run();
    }
    let title = "A steady million a second";
    Table { title, calls: 100, rounds: 41, target: "<= 1.15", turn: steadily }.run();
}

pub fn two_threads() {
    for (title, calls) in [
        ("Two threads, 10 calls each after a pause of 1 ms", 10),
        ("Two threads, 100 calls each after a pause of 1 ms", 100),
        ("Two threads, 1,000 calls each after a pause of 1 ms", 1000),
    ] {
        Table { title, calls, rounds: 21, target: "", turn: on_two_threads }.run();
    }
}

pub fn rests() {
    for (title, calls) in [("One call a second", 1), ("200 calls once a second", 200)] {
        Table { title, calls, rounds: 11, target: "", turn: after_a_rest }.run();
    }
}

/// It has a process of its own, since ferroid's clock thread never rests.
pub fn upkeep() {
    if !alone("upkeep") {
        return;
    }
    let (nivis, _store) = on_sqlite(Nivis::builder());
    let ids = nivis.snowflake("snowflake").unwrap();
    let title = "CPU of the process outside the calling thread, default settings";
    println!("\n{title}");
    for (name, calls) in [("20 calls after each pause of 1 ms", 20), ("idle after that", 0)] {
        let share = || {
            let (began, own) = (Instant::now(), thread_cpu_ns());
            let all = cpu_ns_per_call(1, || {
                while began.elapsed() < Duration::from_millis(scaled(500)) {
                    sleep(MILLISECOND);
                    ns_per_call(calls, || ids.next_id().unwrap());
                }
            });
            let others = all - (thread_cpu_ns() - own);
            100.0 * others.max(0.0) / began.elapsed().as_nanos() as f64
        };
        report(title, name, "%", (0..5).map(|_| share()).collect(), "");
    }
}
