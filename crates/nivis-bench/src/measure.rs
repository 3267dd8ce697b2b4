//! Runs contestants in turn, round after round, and reports medians and ratios with their spread.
//!
//! A ratio is taken within each round, so a slow spell of the machine weighs on both sides. If
//! `NIVIS_BENCH_JSON` names a file, every figure is appended to it as a line of JSON.

use std::hint::black_box;
use std::io::Write;
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use nivis::{Builder, Nivis};
use rustix::time::{ClockId, clock_gettime};

/// Set in the process that a subject starts for itself.
const ALONE: &str = "NIVIS_BENCH_ALONE";

/// A name, and a function that runs one round and returns its figure.
pub type Contestant<'a> = (&'a str, &'a mut dyn FnMut() -> f64);

/// An amount of work: `full` in a release build, and a small part of it in a debug build.
pub fn scaled(full: u64) -> u64 {
    if cfg!(debug_assertions) { full.div_ceil(200) } else { full }
}

/// Nanoseconds per call of `work`.
pub fn ns_per_call<T>(calls: u64, mut work: impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    for _ in 0..calls {
        black_box(work());
    }
    start.elapsed().as_nanos() as f64 / calls as f64
}

/// Like [`ns_per_call`], but counts only the time that this process spends on a processor, in its
/// own code or in the kernel. Waiting is left out, and so is most of the effect of other programs.
pub fn cpu_ns_per_call<T>(calls: u64, work: impl FnMut() -> T) -> f64 {
    let start = ns_on(ClockId::ProcessCPUTime);
    ns_per_call(calls, work);
    (ns_on(ClockId::ProcessCPUTime) - start) / calls as f64
}

/// The time that this thread has spent on a processor.
pub fn thread_cpu_ns() -> f64 {
    ns_on(ClockId::ThreadCPUTime)
}

fn ns_on(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Elapsed nanoseconds per call when each of `threads` gets a function from `make` and calls it
/// `calls` times.
pub fn ns_per_call_on<T, F: FnMut() -> T>(
    threads: u64,
    calls: u64,
    make: impl Fn() -> F + Sync,
) -> f64 {
    let barrier = Barrier::new(threads as usize);
    let run = || {
        let work = make();
        barrier.wait();
        let start = Instant::now();
        ns_per_call(calls, work);
        (start, Instant::now())
    };
    let spans: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let (start, end) = spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap();
    (end - start).as_nanos() as f64 / (threads * calls) as f64
}

/// One atomic add on a cache line of its own: the least that an ID shared between threads can cost.
#[derive(Default)]
#[repr(align(128))]
pub struct BareCounter(AtomicU64);

impl BareCounter {
    #[inline]
    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

/// Opens `builder` on a new SQLite file. Dropping the returned folder deletes the file.
pub fn on_sqlite(builder: Builder) -> (Nivis, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/ids.db", folder.path().display());
    (builder.store(&url).open().unwrap(), folder)
}

/// Gives `subject` a process of its own, so that no other subject adds to its figures. Returns
/// true in that process, and false in the parent once the child has finished.
pub fn alone(subject: &str) -> bool {
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    assert!(command.arg(subject).env(ALONE, "1").status().unwrap().success());
    false
}

/// The figures of one comparison, by contestant and round.
pub struct Results {
    title: String,
    rounds: Vec<(String, Vec<f64>)>,
}

/// Runs a round to warm up and then `rounds` more, and prints each contestant's figure in `unit`.
pub fn compare(title: &str, unit: &str, rounds: u64, contestants: &mut [Contestant]) -> Results {
    let rounds = if cfg!(debug_assertions) { 1 } else { rounds };
    let mut figures = vec![Vec::new(); contestants.len()];
    for round in 0..=rounds {
        for ((_, run), figures) in contestants.iter_mut().zip(&mut figures) {
            figures.extend(Some(run()).filter(|_| round > 0));
        }
    }
    println!("\n{title}");
    let names = contestants.iter().map(|(name, _)| (*name).to_owned());
    let results = Results { title: title.to_owned(), rounds: names.zip(figures).collect() };
    for (name, figures) in &results.rounds {
        report(title, name, unit, figures.clone(), "");
    }
    results
}

impl Results {
    /// Prints `over` divided by `under`, beside the target if there is one.
    pub fn ratio(&self, over: &str, under: &str, target: &str) -> &Self {
        let of = |name| &self.rounds.iter().find(|(known, _)| known == name).expect(name).1;
        let ratios = of(over).iter().zip(of(under)).map(|(a, b)| a / b).collect();
        report(&self.title, &format!("{over} / {under}"), "x", ratios, target);
        self
    }
}

/// Prints the median of `figures` and their quartiles.
pub fn report(title: &str, name: &str, unit: &str, mut figures: Vec<f64>, target: &str) {
    figures.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| figures[(figures.len() - 1) * quarter / 4]);
    let goal = if target.is_empty() { String::new() } else { format!("  target {target}") };
    println!("  {name:<52}{median:>10.3} {unit:<6} ({low:.3} to {high:.3}){goal}");
    if let Some(path) = std::env::var_os("NIVIS_BENCH_JSON") {
        let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
        let line = serde_json::json!({
            "title": title, "name": name, "unit": unit, "median": median, "low": low, "high": high,
        });
        writeln!(file, "{line}").unwrap();
    }
}
