//! The `nivis` command.

mod audit;
mod commands;
mod diagram;
mod failure;
mod global;
mod input;
mod logging;
mod progress;
mod reading;
#[cfg(not(feature = "server"))]
#[path = "no_server.rs"]
mod server;
mod table;

use std::process::ExitCode;

use clap::Parser;
#[cfg(feature = "server")]
use nivis_server as server;

/// Unique IDs that cannot repeat: issue them, serve them, explain them.
#[derive(Parser)]
#[command(name = "nivis", version)]
struct Cli {
    #[command(flatten)]
    global: global::Global,
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    if let Some(level) = command.log_level() {
        logging::start(global.log_level.unwrap_or(level), global.log_format);
    }
    command.run(&global).unwrap_or_else(failure::Failure::report)
}
