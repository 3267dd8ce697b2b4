//! `nivis bounds`.

use std::io::{self, Write};
use std::process::ExitCode;

use nivis::internal::{Bounds, error, when};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::reading::{Options, Reading, now};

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
    let bounds = reading.decoder.bounds(from, to)?;
    if args.json {
        writeln!(io::stdout(), "{}", json!(bounds))?;
    } else {
        let Bounds { min, max, layout, from, to, assumed } = bounds;
        let guess = if assumed { " (assumed)" } else { "" };
        writeln!(io::stderr(), "IDs of {layout}{guess} from {from} to {to}, both included:")?;
        writeln!(io::stdout(), "{min}\n{max}")?;
    }
    Ok(ExitCode::SUCCESS)
}
