//! Snowflake IDs without a pause: one thread, two, batches and the sustained rate.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ferroid::generator::{
    AtomicSnowflakeGenerator, BasicSnowflakeGenerator, LockSnowflakeGenerator,
};
use ferroid::time::{MonotonicClock, TWITTER_EPOCH};
use nivis::{Nivis, Settings, Snowflake};

use crate::measure::{
    BareCounter, compare, ns_per_call, ns_per_call_on, on_sqlite, report, scaled,
};

const ROUNDS: u64 = 41;
const PER_LANE_PER_SECOND: f64 = 4_096_000.0;

// ferroid waits when a millisecond's sequence numbers run out, so it gets more than it can use.
ferroid::define_snowflake_id!(Wide, u64, reserved: 1, timestamp: 41, machine_id: 1, sequence: 21);

pub fn ferroid_clock() -> MonotonicClock {
    MonotonicClock::with_epoch(TWITTER_EPOCH)
}

pub fn spin(_: u64) {
    std::hint::spin_loop();
}

fn start(settings: Settings) -> (Snowflake, tempfile::TempDir) {
    let (nivis, folder) = on_sqlite(Nivis::builder().generator("snowflake", settings));
    (nivis.snowflake("snowflake").unwrap(), folder)
}

/// Lets IDs run a day ahead of the clock, so that a burst never waits for it. The layout is the
/// standard one, so the cost of moving to the next millisecond every 4,096 IDs is still counted.
pub fn uncapped() -> Settings {
    Settings::new().set("max_lead", "1d").set("window", "1h")
}

pub fn flat_out() {
    let calls = scaled(2_000_000);
    let (ids, _store) = start(uncapped());
    let (precise, _store) = start(uncapped().set("clock", "precise"));
    let (bare, mut local, mut batch) = (BareCounter::default(), ids.local(), [0; 1024]);
    let atomic = AtomicSnowflakeGenerator::<Wide, _>::new(0, ferroid_clock());
    let basic = BasicSnowflakeGenerator::<Wide, _>::new(0, ferroid_clock());
    let snowflaked = snowflaked::sync::Generator::new(0);
    // The layout of snowflaked cannot be widened, so its bursts are kept below 4,096 IDs.
    let mut snowflaked_burst = || {
        std::thread::sleep(Duration::from_millis(2));
        ns_per_call(2000, || snowflaked.generate::<u64>())
    };
    let mut fill = || ids.fill(black_box(&mut batch)).unwrap();
    compare(
        "Snowflake IDs without a pause, one thread, max_lead = 1d and window = 1h",
        "ns",
        ROUNDS,
        &mut [
            ("fetch_add", &mut || ns_per_call(calls, || bare.next())),
            ("nivis next_id", &mut || ns_per_call(calls, || ids.next_id().unwrap())),
            ("ferroid atomic", &mut || ns_per_call(calls, || atomic.next_id(spin))),
            ("snowflaked", &mut snowflaked_burst),
            ("nivis precise clock", &mut || ns_per_call(calls / 20, || precise.next_id().unwrap())),
            ("nivis local", &mut || ns_per_call(calls, || local.next_id().unwrap())),
            ("ferroid single-thread", &mut || ns_per_call(calls, || basic.next_id(spin))),
            ("nivis fill", &mut || ns_per_call(calls / 1024, &mut fill) / 1024.0),
        ],
    )
    .ratio("nivis next_id", "fetch_add", "<= 1.25")
    .ratio("ferroid atomic", "nivis next_id", ">= 1.3")
    .ratio("snowflaked", "nivis next_id", ">= 1.3")
    .ratio("ferroid single-thread", "nivis local", "> 1")
    .ratio("nivis fill", "fetch_add", "<= 0.35");
}

pub fn threads() {
    let calls = scaled(1_000_000);
    let (ids, _store) = start(uncapped());
    let bare = BareCounter::default();
    let atomic = AtomicSnowflakeGenerator::<Wide, _>::new(0, ferroid_clock());
    let locked = LockSnowflakeGenerator::<Wide, _>::new(0, ferroid_clock());
    let clock = ferroid_clock();
    let local = |threads| {
        ns_per_call_on(threads, calls * 10, || {
            let mut local = ids.local();
            move || local.next_id().unwrap()
        })
    };
    // Threads that share nothing show how much a second core can give on this machine.
    let unshared = |threads| {
        ns_per_call_on(threads, calls * 10, || {
            let own = BasicSnowflakeGenerator::<Wide, _>::new(0, clock.clone());
            move || own.next_id(spin)
        })
    };
    compare(
        "Snowflake IDs without a pause, two threads, max_lead = 1d and window = 1h",
        "ns",
        ROUNDS,
        &mut [
            ("fetch_add", &mut || ns_per_call_on(2, calls, || || bare.next())),
            ("nivis next_id", &mut || ns_per_call_on(2, calls, || || ids.next_id().unwrap())),
            ("ferroid atomic", &mut || ns_per_call_on(2, calls, || || atomic.next_id(spin))),
            ("ferroid mutex", &mut || {
                ns_per_call_on(2, calls, || || locked.try_next_id(spin).unwrap())
            }),
            ("nivis local", &mut || local(2)),
            ("nivis local, one thread", &mut || local(1)),
            ("unshared", &mut || unshared(2)),
            ("unshared, one thread", &mut || unshared(1)),
        ],
    )
    .ratio("fetch_add", "nivis next_id", ">= 0.9")
    .ratio("nivis local, one thread", "nivis local", ">= 1.8")
    .ratio("unshared, one thread", "unshared", "");
}

pub fn batches() {
    let (ids, _store) = start(uncapped());
    let of = |size: u64| {
        let (ids, mut batch) = (&ids, vec![0; size as usize]);
        let calls = scaled(2_000_000).div_ceil(size);
        move || ns_per_call(calls, || ids.fill(black_box(&mut batch)).unwrap()) / size as f64
    };
    compare(
        "Snowflake fill by batch size, per ID, max_lead = 1d and window = 1h",
        "ns",
        ROUNDS,
        &mut [
            ("10", &mut of(10)),
            ("100", &mut of(100)),
            ("1,000", &mut of(1000)),
            ("10,000", &mut of(10_000)),
            ("100,000", &mut of(100_000)),
        ],
    );
}

pub fn sustained() {
    let title = "Sustained with fill, standard layout, after the lead is used up";
    println!("\n{title}");
    for (lanes, target) in [(1, ">= 98"), (16, ">= 98"), (64, ">= 95")] {
        let (ids, _store) = start(Settings::new().set("lanes", lanes));
        let mut batch = vec![0; 4096];
        let mut rate_over = |length: Duration| {
            let (start, mut count) = (Instant::now(), 0.0);
            while start.elapsed() < length {
                ids.fill(black_box(&mut batch)).unwrap();
                count += batch.len() as f64;
            }
            count / start.elapsed().as_secs_f64()
        };
        // The first run uses up the time by which IDs may be ahead of the clock. The five that
        // count last long enough to include a renewal of the lease.
        rate_over(Duration::from_millis(scaled(3000)));
        let ceiling = PER_LANE_PER_SECOND * f64::from(lanes);
        let shares =
            (0..5).map(|_| 100.0 * rate_over(Duration::from_millis(scaled(2000))) / ceiling);
        report(title, &format!("{lanes} x 4,096,000 a second"), "%", shares.collect(), target);
    }
}
