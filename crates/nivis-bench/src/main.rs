//! Measures the nivis library beside its peers: `nivis-bench [SUBJECT…]`.
//!
//! A subject is one group of measurements; with none named, all are run. Build with `--release`,
//! since a debug build does only enough work to show that it runs. The subjects `random` and
//! `forks` need `--features random`, and `witness-servers` and `ledger-servers` need
//! `--features servers`.

mod business;
mod counters;
mod ledger;
mod lines;
mod measure;
#[cfg(feature = "random")]
mod random;
mod snowflake;
mod traffic;
mod witness;

use std::process::ExitCode;

const SUBJECTS: &[(&str, fn())] = &[
    ("bursts", traffic::bursts),
    ("two-threads", traffic::two_threads),
    ("rests", traffic::rests),
    ("upkeep", traffic::upkeep),
    ("flat-out", snowflake::flat_out),
    ("threads", snowflake::threads),
    ("batches", snowflake::batches),
    ("sustained", snowflake::sustained),
    ("trend", counters::trend),
    ("strict", counters::strict),
    ("witness", witness::on_files),
    #[cfg(feature = "servers")]
    ("witness-servers", witness::on_servers),
    ("ledger", ledger::on_files),
    #[cfg(feature = "servers")]
    ("ledger-servers", ledger::on_servers),
    ("tags", counters::tags),
    ("serial-keys", counters::serial_keys),
    ("order", business::order),
    #[cfg(feature = "random")]
    ("random", random::bursts),
    #[cfg(feature = "random")]
    ("forks", random::forks),
    ("forms", business::forms),
    ("pipe", lines::pipe),
];

fn main() -> ExitCode {
    let names: Vec<_> = SUBJECTS.iter().map(|(name, _)| *name).collect();
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("error: unknown subject {unknown:?}; use any of {}", names.join(", "));
        return ExitCode::from(2);
    }
    for (name, run) in SUBJECTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
    ExitCode::SUCCESS
}
