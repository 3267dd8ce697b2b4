//! `nivis bounds`.

use std::io::{self, Write};
use std::process::ExitCode;

use nivis::internal::{Wide, bail, error};
use nivis::{Result, UnixMs};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::reading::{Options, Reading, now};
use crate::when;

#[derive(clap::Args)]
pub struct Args {
    /// A date, a date and time, RFC 3339, Unix seconds or milliseconds, or `now`; UTC unless --tz
    #[arg(long, value_name = "TIME")]
    from: String,
    /// The same, and included whole: a date reaches to the end of that day
    #[arg(long, value_name = "TIME")]
    to: String,
    #[command(flatten)]
    reading: Options,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, global: &Global) -> Outcome {
    let reading = Reading::new(&args.reading, global)?;
    let (zone, now) = (reading.zone().tz(), now());
    let from = *when::parse(&args.from, zone, now).map_err(|e| e.context("--from"))?.start();
    let to = *when::parse(&args.to, zone, now).map_err(|e| e.context("--to"))?.end();
    if from > to {
        return Err(error!(Config, "--from {from} is after --to {to}; swap the two").into());
    }
    let (layout, [min, max]) = bounds(&reading, from, to)?;
    let (from, to) = (from.to_string(), to.to_string());
    if args.json {
        let object = json!({"min": min, "max": max, "layout": layout, "from": from, "to": to});
        writeln!(io::stdout(), "{object}")?;
    } else {
        let assumed = reading.layout.is_none() && !reading.has_generator();
        let guess = if assumed { " (assumed)" } else { "" };
        writeln!(io::stderr(), "IDs of {layout}{guess} from {from} to {to}, both included:")?;
        writeln!(io::stdout(), "{min}\n{max}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What the IDs are, and the smallest and largest of them.
fn bounds(reading: &Reading, from: UnixMs, to: UnixMs) -> Result<(String, [String; 2])> {
    let by_layout = || {
        let layout = reading.layout.clone().unwrap_or_default();
        let (min, max) = layout.bounds(from, to)?.into_inner();
        Ok((layout.name(), [min, max].map(|id| id.to_string())))
    };
    let Some((nivis, name)) = &reading.generator else { return by_layout() };
    let kind = nivis.defined().find(|(known, _)| known == name).map_or("segment", |(_, kind)| kind);
    if let Some(ids) = wide_bounds(kind, from, to) {
        return Ok((kind.to_owned(), ids.map(|id| id.to_string())));
    }
    if reading.layout.is_some() {
        let (layout, ids) = by_layout()?;
        // A generator with a text form reads these digits as something else, or not at all.
        let bits = |id: &String| Some(reading.decode(id).ok()?.bits?.0.to_string());
        if ids.iter().all(|id| bits(id).as_ref() == Some(id)) {
            return Ok((layout, ids));
        }
    }
    bail!(
        InvalidInput,
        "the IDs of generator {name:?} (kind {kind}) are not integers, ObjectIds, UUIDs or ULIDs \
         that begin with their time; filter on a time column instead"
    )
}

fn wide_bounds(kind: &str, from: UnixMs, to: UnixMs) -> Option<[Wide; 2]> {
    let ms = |time: UnixMs| u128::from(time.0.max(0).unsigned_abs());
    let seconds = |time| (ms(time) / 1000).min(u32::MAX.into());
    let ones = |bits: u32| (1u128 << bits) - 1;
    let (first, last) = (ms(from) << 80, ms(to) << 80);
    let version_7 = (7 << 76) | (2 << 62);
    match kind {
        "objectid" => {
            Some([seconds(from) << 64, (seconds(to) << 64) | ones(64)].map(Wide::ObjectId))
        }
        "ulid" => Some([first, last | ones(80)].map(Wide::Ulid)),
        "uuid7" => Some(
            [first | version_7, last | version_7 | (ones(12) << 64) | ones(62)].map(Wide::Uuid),
        ),
        _ => None,
    }
}
