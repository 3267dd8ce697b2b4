//! `nivis workers`.

use std::io::{self, Write};
use std::process::ExitCode;

use nivis::Worker;
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::table;

#[derive(clap::Args)]
pub struct Args {
    /// A generator [default: all that use worker ids]
    name: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// First record this `window_store` as the one that all nodes must use, and carry the old one's
    /// horizons over. Every node must have stopped
    #[arg(long)]
    adopt_window_store: bool,
    /// The old window store, if the URL that was recorded for it lacks a password or has changed
    #[arg(long, value_name = "URL", requires = "adopt_window_store")]
    from: Option<String>,
    /// If the old window store is lost: how far ahead of the clock any ID was dated
    #[arg(long, value_name = "DURATION", requires = "adopt_window_store")]
    #[arg(value_parser = nivis::internal::parse_duration)]
    ahead: Option<std::time::Duration>,
}

pub fn run(args: Args, global: &Global) -> Outcome {
    let nivis = global.nivis()?;
    if args.adopt_window_store {
        let carried = nivis.adopt_window_store_from(args.from.as_deref(), args.ahead)?;
        writeln!(io::stderr(), "adopted the window store; horizons carried over: {carried}")?;
    }
    let names = match &args.name {
        Some(name) => vec![name.clone()],
        None => nivis.worker_spaces(|_| true),
    };
    let mut workers = Vec::new();
    for name in &names {
        workers.extend(nivis.workers(name)?.into_iter().map(|worker| (name, worker)));
    }
    let mut out = io::stdout().lock();
    if args.json {
        for (name, worker) in &workers {
            writeln!(out, "{}", object(name, worker))?;
        }
    } else if workers.is_empty() {
        writeln!(io::stderr(), "no worker id has been claimed yet")?;
    } else {
        let rows: Vec<_> = workers.iter().map(|(name, worker)| row(name, worker)).collect();
        let header = ["GENERATOR", "WORKER", "STATE", "HOLDER", "SINCE", "UNTIL"];
        table::print(&mut out, header, &rows)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn object(name: &str, worker: &Worker) -> serde_json::Value {
    let mut object = json!({
        "generator": name,
        "worker": worker.id,
        "state": worker.state.as_str(),
        "pinned": worker.pinned,
        "host": worker.current.holder.host,
        "pid": worker.current.holder.pid,
        "since": worker.current.start.to_string(),
        "until": worker.current.horizon.to_string(),
    });
    if let Some(client) = worker.current.holder.client() {
        object["client"] = client.into();
    }
    object
}

fn row(name: &str, worker: &Worker) -> [String; 6] {
    [
        name.to_owned(),
        worker.id.to_string(),
        format!("{}{}", worker.state.as_str(), if worker.pinned { ", pinned" } else { "" }),
        worker.current.holder.to_string(),
        worker.current.start.to_string(),
        worker.current.horizon.to_string(),
    ]
}
