//! `nivis store`.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use nivis::{Levelled, Margins, Move, Moved, Region, Stage, StoreInfo, Syncing};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::progress::{Progress, Unit};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the store's id, format, region and witness, and whatever stops it from granting
    Info {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Bring the store and its witness level. The first sync adds the witness
    Sync {
        /// Make the configured witness take the place of the store's present one
        #[arg(long)]
        replace: bool,
        /// Let the store grant without a witness. If that is dead, leave `witness` out first
        #[arg(long, conflicts_with_all = ["replace", "writers_stopped"])]
        remove: bool,
        /// Confirm that no node of nivis 0.1.0 still runs on the store
        #[arg(long, conflicts_with = "replace")]
        writers_stopped: bool,
    },
    /// Seal this store, and continue it in another of any kind. If it is cut off, run it again
    Move(MoveArgs),
    /// Raise a new region above all that another region's store granted before it became one
    Import {
        /// What `nivis store move --export` wrote
        file: PathBuf,
    },
    /// After the store has lost writes: skip every ID that it may have granted, and lift its mark
    Recover {
        /// Add this to every counter: the most values that any one of them can have lost
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        margin: u64,
        /// Add this to the counters of serials instead, as they have few digits [default: --margin]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        serial_margin: Option<u64>,
        /// How far ahead of the true time any node's IDs were dated, beyond max_lead. It replaces
        /// what an earlier recovery was told [default: 0]
        #[arg(long, value_name = "DURATION")]
        #[arg(value_parser = nivis::internal::parse_duration)]
        ahead: Option<Duration>,
        /// Go on although the margin leaves some serial no number
        #[arg(long)]
        may_fill_serials: bool,
        /// Go on although the margin skips over nine tenths of all integers
        #[arg(long)]
        confirm: bool,
    },
}

#[derive(clap::Args)]
pub struct MoveArgs {
    /// The new store, which must be unused
    #[arg(long, value_name = "URL")]
    to: String,
    /// Confirm that Leaf, and every program that the seal cannot stop, has stopped for good
    #[arg(long)]
    writers_stopped: bool,
    /// Make the new store this region, such as 0/2
    #[arg(long, value_name = "INDEX/COUNT", requires = "export")]
    region: Option<Region>,
    /// Write what the other regions must import into this file
    #[arg(long, value_name = "FILE", requires = "region")]
    export: Option<PathBuf>,
}

pub fn run(command: Command, global: &Global) -> Outcome {
    let nivis =
        global.nivis_confirmed(matches!(command, Command::Recover { confirm: true, .. }))?;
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
        Command::Sync { remove: true, .. } => {
            let had = if nivis.remove_witness()? { "no longer has a" } else { "has no" };
            writeln!(out, "the store {had} witness")?;
            writeln!(out, "next: remove `witness` from every node, and restart it")?;
        }
        Command::Sync { replace, writers_stopped, .. } => {
            let (levelled, is_new) =
                nivis.sync_witness(Syncing { replaces: replace, writers_stopped })?;
            let Levelled { in_store, in_witness, lost } = levelled;
            lost.map(|end| writeln!(out, "the {end} had lost writes")).transpose()?;
            if is_new {
                let id = json!(nivis.store_info()?[0].id);
                writeln!(out, "the witness is filled, and nodes without it are refused")?;
                writeln!(
                    out,
                    "next: give every node this `witness` and the line below, and restart it"
                )?;
                writeln!(out, "store_id = {id}")?;
            } else {
                writeln!(
                    out,
                    "both are level, after {in_store} changes to the store and {in_witness} to the \
                     witness"
                )?;
            }
        }
        Command::Move(args) => {
            let region = args.region.zip(args.export.as_deref());
            let order = Move { to: &args.to, region, writers_stopped: args.writers_stopped };
            let moved = nivis.move_store(order, &progress())?;
            let Moved { store, id, .. } = &moved;
            match moved.copied {
                Some(count) => writeln!(out, "moved {count} counters and records to {store}")?,
                None => writeln!(out, "the move to {store} was already complete")?,
            }
            writeln!(out, "id: {id}")?;
            writeln!(
                out,
                "next: give every node these two lines, add any password, and restart it"
            )?;
            writeln!(out, "store = {}\nstore_id = {}", json!(store), json!(id))?;
            if moved.had_window_store {
                writeln!(out, "next: remove `window_store`, as the new store has the windows too")?;
            }
            if let Some((Region { index, count }, file)) = region {
                writeln!(
                    out,
                    "next: set region = {{ index = {index}, count = {count} }} there too"
                )?;
                writeln!(out, "next: run `nivis store import {}` in each peer", file.display())?;
            } else if args.writers_stopped {
                writeln!(out, "{LEAF}")?;
            }
            say_if_marked(&mut out, &moved)?;
        }
        Command::Import { file } => {
            let decoder = DecodeReaderBytesBuilder::new().strip_bom(true).clone();
            let open = || File::open(&file).map(|file| decoder.build(file));
            let moved = nivis.import_store(&file.to_string_lossy(), open, &progress())?;
            let store = &moved.store;
            match moved.copied {
                Some(count) => writeln!(out, "imported {count} counters and records into {store}")?,
                None => writeln!(out, "the import into {store} was already complete")?,
            }
            say_if_marked(&mut out, &moved)?;
        }
        Command::Recover { margin, serial_margin, ahead, may_fill_serials, .. } => {
            let serials = serial_margin.unwrap_or(margin);
            let raised =
                nivis.recover(Margins { segments: margin, serials, ahead, may_fill_serials })?;
            writeln!(
                out,
                "raised {raised} counters: segments by {margin}, and serials by {serials}"
            )?;
            writeln!(
                io::stderr(),
                "a counter that the store does not know gets the same margin when it is first \
                 used; one that `nivis counter list` shows as VANISHED must still be raised; no \
                 worker id is claimed until the lost windows have run out"
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

const LEAF: &str = "Leaf must never use the old table again; if the new store is MySQL, point \
                    leaf.jdbc.url at it";

/// Names each stage on a line of stderr and, on a terminal, counts its entries.
fn progress() -> impl Fn(Stage, usize) {
    let progress = Progress::new(Unit::Entries, None);
    move |stage, count| {
        if count == 0 {
            progress.restart();
            progress.say(format_args!("{}", doing(stage)));
        }
        progress.advance(count as u64);
    }
}

fn doing(stage: Stage) -> &'static str {
    match stage {
        Stage::Rehearsing => "copying the tags as a trial, while the old store still works",
        Stage::Sealing => "sealing the old store",
        Stage::Copying => "copying",
        Stage::Checking => "checking that nothing is missing",
        Stage::Exporting => "writing the export",
    }
}

fn say_if_marked(out: &mut impl Write, moved: &Moved) -> io::Result<()> {
    if moved.is_marked {
        writeln!(out, "next: run `nivis store recover` on it, as the old store had lost writes")?;
    }
    Ok(())
}

fn object(info: &StoreInfo) -> serde_json::Value {
    json!({
        "store": info.store,
        "id": info.id,
        "format": info.format,
        "region": info.region,
        "witness": info.witness.as_ref().map(|witness| json!({
            "at": witness.at,
            "generation": witness.generation,
            "problem": witness.problem,
            "last_loss": witness.last_loss.map(|it| json!({ "at": it.at.to_string(), "end": it.end })),
        })),
        "seal": info.seal.as_ref().map(|seal| json!({ "to": seal.to, "at": seal.at.to_string() })),
        "arrival": info.arrival.as_ref().map(|it| json!({ "from": it.from, "by": it.command() })),
        "marks": {
            "lost_writes": info.lost.map(|time| time.to_string()),
            "fallen": info.fallen,
        },
        "recovered": info.recovered.map(|time| time.to_string()),
    })
}

fn lines(info: &StoreInfo) -> Vec<(&'static str, String)> {
    let lost = info.lost.map(|at| format!("found at {at}; run `nivis store recover`"));
    let seal = info.seal.as_ref().map(|seal| format!("at {}, and moved to {}", seal.at, seal.to));
    let arrival = info.arrival.as_ref().map(|arrival| {
        format!("from {}; it grants nothing until `{}` has ended", arrival.from, arrival.command())
    });
    let witness = info.witness.as_ref();
    let last_loss = witness.and_then(|witness| witness.last_loss);
    let no_id = match info.is_witness {
        true => "none, as this store is the witness of another",
        false => "none, as this account keeps no records or the store has been emptied",
    };
    let lines = [
        ("id", Some(info.id.clone().unwrap_or(no_id.into()))),
        ("format", Some(info.format.to_string())),
        ("region", Some(info.region.map_or("none".into(), |region| region.to_string()))),
        ("witness", witness.map(|witness| witness.at.clone())),
        ("witness not in use", witness.and_then(|witness| witness.problem.clone())),
        ("last loss mended", last_loss.map(|it| format!("at {}, in the {}", it.at, it.end))),
        ("sealed", seal),
        ("being filled", arrival),
        ("lost writes", Some(lost.unwrap_or("none known".into()))),
        ("last recovered", info.recovered.map(|at| at.to_string())),
        ("fallen counters", (!info.fallen.is_empty()).then(|| format!("{:?}", info.fallen))),
    ];
    lines.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}
