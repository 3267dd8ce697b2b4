//! Picks the seeds of a simulation, runs them, and says how to replay one that fails.
//!
//! A run has three parts: the seeds that once found a fault, a fixed set, and a fresh set that
//! starts at a random base. `NIVIS_SIM_SEEDS=N` sets the size of the fresh set. `NIVIS_SIM_SEED=S`
//! runs only the seed S or, with `NIVIS_SIM_SEEDS`, only the N seeds from S on.

use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{RefUnwindSafe, catch_unwind};

const FIXED_SEEDS: u64 = 1000;
const FRESH_SEEDS: u64 = 1000;

/// How often each interesting thing happened, so that a run which exercised nothing cannot pass.
#[derive(Debug, Default)]
pub struct Seen(BTreeMap<&'static str, u64>);

impl Seen {
    pub fn note(&mut self, event: &'static str, happened: bool) {
        if happened {
            *self.0.entry(event).or_default() += 1;
        }
    }
}

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// Whether a single seed is being replayed.
pub fn is_replay() -> bool {
    variable("NIVIS_SIM_SEED").is_some() && variable("NIVIS_SIM_SEEDS").is_none()
}

/// Runs `simulate`, which panics at a broken rule. Only the fixed set must reach each of
/// `must_see`, so that no run fails by chance.
pub fn run(kept: &[u64], must_see: &[&str], simulate: impl Fn(u64) -> Seen + RefUnwindSafe) {
    let test = env!("CARGO_CRATE_NAME");
    let run_all = |seeds: &mut dyn Iterator<Item = u64>| {
        let mut total = BTreeMap::<_, u64>::new();
        for seed in seeds {
            let Ok(Seen(seen)) = catch_unwind(|| simulate(seed)) else {
                panic!(
                    "replay with: NIVIS_SIM_SEED={seed} cargo test -p nivis-core --test {test} \
                     under_faults -- --nocapture"
                );
            };
            seen.into_iter().for_each(|(event, count)| *total.entry(event).or_default() += count);
        }
        println!("{total:#?}");
        total
    };
    let base = variable("NIVIS_SIM_SEED").unwrap_or_else(|| {
        let seen = run_all(&mut kept.iter().copied().chain(0..FIXED_SEEDS));
        for event in must_see {
            assert!(seen.contains_key(event), "no seed reached this: {event}");
        }
        fastrand::u64(..)
    });
    let count = variable("NIVIS_SIM_SEEDS").unwrap_or(if is_replay() { 1 } else { FRESH_SEEDS });
    // Unlike `eprintln!`, this shows when the test passes or hangs too.
    #[allow(clippy::explicit_write)]
    writeln!(std::io::stderr(), "{test}: NIVIS_SIM_SEED={base} NIVIS_SIM_SEEDS={count}").unwrap();
    run_all(&mut (0..count).map(|n| base.wrapping_add(n)));
}
