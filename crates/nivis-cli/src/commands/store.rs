//! `nivis store`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use nivis::{Margins, StoreInfo};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the store's id, format and region, and whatever stops it from granting
    Info {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// After the store has lost writes: skip every ID that it may have granted, and lift its mark
    Recover {
        /// Add this to every counter: the most values that any one of them can have lost
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        margin: u64,
        /// Add this to the counters of serials instead, as they have few digits [default: --margin]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        serial_margin: Option<u64>,
        /// How far ahead of the true time any node's IDs were dated, beyond max_lead
        #[arg(long, value_name = "DURATION", default_value = "0")]
        #[arg(value_parser = nivis::internal::parse_duration)]
        ahead: Duration,
    },
}

pub fn run(command: Command, global: &Global) -> Outcome {
    let nivis = global.nivis()?;
    let mut out = io::stdout().lock();
    match command {
        Command::Info { json: true } => {
            let stores = nivis.store_info()?;
            let mut main = object(&stores[0]);
            main["window_store"] = stores.get(1).map(object).into();
            writeln!(out, "{main}")?;
        }
        Command::Info { json: false } => {
            for (info, role) in nivis.store_info()?.iter().zip(["store", "\nwindow store"]) {
                writeln!(out, "{role}: {}", info.store)?;
                lines(info).iter().try_for_each(|(name, text)| writeln!(out, "{name}: {text}"))?;
            }
        }
        Command::Recover { margin, serial_margin, ahead } => {
            let serials = serial_margin.unwrap_or(margin);
            let raised = nivis.recover(Margins { segments: margin, serials, ahead })?;
            writeln!(
                out,
                "raised {raised} counters: segments by {margin}, and serials by {serials}"
            )?;
            writeln!(
                io::stderr(),
                "a counter that the store does not know gets the same margin when it is first \
                 used; no worker id is claimed until the lost windows have run out"
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn object(info: &StoreInfo) -> serde_json::Value {
    json!({
        "store": info.store,
        "id": info.id,
        "format": info.format,
        "region": info.region,
        "marks": {
            "lost_writes": info.lost.map(|time| time.to_string()),
            "fallen": info.fallen,
        },
        "recovered": info.recovered.map(|time| time.to_string()),
    })
}

fn lines(info: &StoreInfo) -> Vec<(&'static str, String)> {
    let lost = info.lost.map(|at| format!("found at {at}; run `nivis store recover`"));
    let lines = [
        ("id", Some(info.id.clone().unwrap_or("none, as this account keeps no records".into()))),
        ("format", Some(info.format.to_string())),
        ("region", Some(info.region.map_or("none".into(), |region| region.to_string()))),
        ("lost writes", Some(lost.unwrap_or("none known".into()))),
        ("last recovered", info.recovered.map(|at| at.to_string())),
        ("fallen counters", (!info.fallen.is_empty()).then(|| format!("{:?}", info.fallen))),
    ];
    lines.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}
