//! The commands, a file each.

mod audit;
mod bounds;
mod changes;
mod completions;
mod counter;
mod decode;
mod doctor;
mod layouts;
mod ledger;
mod man;
mod next;
mod schema;
mod serve;
mod store;
mod workers;

use tracing::level_filters::LevelFilter;

use crate::failure::Outcome;
use crate::global::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print new IDs, one a line
    Next(next::Args),
    /// Serve IDs over HTTP, gRPC and the Redis protocol
    Serve(serve::Args),
    /// Explain IDs: when, and by which worker and host, they were made
    Decode(decode::Args),
    /// Print the smallest and largest ID of a time range
    Bounds(bounds::Args),
    /// Find IDs that occur twice, within and across files
    Audit(audit::Args),
    /// List the preset layouts, or describe one
    Layouts(layouts::Args),
    /// List, add, raise and retire the counters behind segments and serials
    #[command(subcommand)]
    Counter(counter::Command),
    /// Show what became of each number of a serial, or make one void
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Describe the store as a whole, move it, or recover it after it has lost writes
    #[command(subcommand)]
    Store(store::Command),
    /// Show who changed what in the store, and when
    #[command(subcommand)]
    Changes(changes::Command),
    /// Show who holds which worker id, and until when
    Workers(workers::Args),
    /// Find what would fail a request or repeat an ID, changing nothing
    Doctor(doctor::Args),
    /// Print the SQL that makes the store's tables, for an account that may not make them itself
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man(man::Args),
}

impl Command {
    pub fn run(self, global: &Global) -> Outcome {
        match self {
            Self::Next(args) => next::run(args, global),
            Self::Serve(args) => serve::run(args, global),
            Self::Doctor(args) => doctor::run(args, global),
            Self::Decode(args) => decode::run(args, global),
            Self::Bounds(args) => bounds::run(args, global),
            Self::Audit(args) => audit::run(args, global),
            Self::Layouts(args) => layouts::run(args),
            Self::Counter(command) => counter::run(command, global),
            Self::Ledger(command) => ledger::run(command, global),
            Self::Store(command) => store::run(command, global),
            Self::Changes(command) => changes::run(command, global),
            Self::Workers(args) => workers::run(args, global),
            Self::Schema(args) => schema::run(args, global),
            Self::Completions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
        }
    }

    /// How much is logged unless the user says. `doctor` has no log: it reports warnings itself.
    pub fn log_level(&self) -> Option<LevelFilter> {
        match self {
            Self::Serve(_) => Some(LevelFilter::INFO),
            Self::Doctor(_) => None,
            _ => Some(LevelFilter::WARN),
        }
    }
}
