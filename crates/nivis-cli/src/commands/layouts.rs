//! `nivis layouts`.

use std::io::{self, Write};
use std::process::ExitCode;

use nivis::internal::format_duration;
use nivis::{Field, Layout};
use serde_json::json;

use crate::failure::Outcome;
use crate::reading::{Timing, now};
use crate::{diagram, table};

#[derive(clap::Args)]
pub struct Args {
    /// A preset, or fields like time:41,worker:10,sequence:12 [default: list the presets]
    layout: Option<String>,
    #[command(flatten)]
    timing: Timing,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let chosen = args.timing.layout(args.layout.as_deref())?;
    let mut out = io::stdout().lock();
    match (chosen, args.json) {
        (Some(layout), true) => writeln!(out, "{}", object(&layout))?,
        (Some(layout), false) => describe(&mut out, &layout)?,
        (None, true) => Layout::presets().try_for_each(|l| writeln!(out, "{}", object(&l)))?,
        (None, false) => {
            let header = ["NAME", "FIELDS", "TICK", "WORKERS", "IDS/S EACH", "DIGITS", "ENDS", ""];
            table::print(&mut out, header, &Layout::presets().map(row).collect::<Vec<_>>())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// IDs a second for one worker.
fn rate(layout: &Layout) -> f64 {
    layout.sequence_count() as f64 * 1000.0 / layout.tick_ms() as f64
}

fn rate_text(layout: &Layout) -> String {
    match rate(layout) {
        _ if layout.field("sequence").is_none() => "-".to_owned(),
        slow @ ..10.0 => format!("{slow:.3}"),
        rate => table::grouped(rate as u64),
    }
}

fn digits(id: u64) -> u32 {
    id.checked_ilog10().unwrap_or(0) + 1
}

fn end_date(layout: &Layout) -> String {
    layout.end().to_string().split('T').take(1).collect()
}

fn row(layout: Layout) -> [String; 8] {
    let remark = match layout.check_issuable(now()) {
        Ok(()) => "",
        Err(_) if layout.can_issue() && layout.end() <= now() => "ran out",
        Err(_) => "decoding only",
    };
    [
        layout.name(),
        layout.to_string(),
        format_duration(layout.tick_ms()),
        table::grouped(layout.worker_count()),
        rate_text(&layout),
        digits(layout.max_id()).to_string(),
        end_date(&layout),
        remark.to_owned(),
    ]
}

fn object(layout: &Layout) -> serde_json::Value {
    let field = |f: &Field| json!({"name": f.name(), "bits": f.bits(), "shift": f.shift()});
    json!({
        "name": layout.name(),
        "fields": layout.fields().iter().map(field).collect::<Vec<_>>(),
        "epoch_ms": layout.epoch(),
        "tick_ms": layout.tick_ms(),
        "workers": layout.worker_count(),
        "ids_per_second": rate(layout),
        "max_id": layout.max_id().to_string(),
        "end": layout.end().to_string(),
        "can_issue": layout.check_issuable(now()).is_ok(),
    })
}

fn describe(out: &mut impl Write, layout: &Layout) -> io::Result<()> {
    let about = layout.about().map(|about| format!(": {about}")).unwrap_or_default();
    writeln!(out, "{}{about}\n", layout.name())?;
    diagram::write(out, layout, None)?;
    writeln!(out)?;
    let today = layout.bounds(now(), now()).map(|ids| format!("{} today, ", digits(*ids.end())));
    writeln!(out, "  fields   {layout}")?;
    writeln!(out, "  epoch    {} ({})", layout.epoch(), layout.epoch().0)?;
    writeln!(out, "  tick     {}", format_duration(layout.tick_ms()))?;
    writeln!(out, "  workers  {}", table::grouped(layout.worker_count()))?;
    writeln!(out, "  rate     {} IDs a second for each worker", rate_text(layout))?;
    writeln!(out, "  digits   {}{} at most", today.unwrap_or_default(), digits(layout.max_id()))?;
    writeln!(out, "  largest  {}", layout.max_id())?;
    writeln!(out, "  ends     {}", layout.end())?;
    let obstacle = layout.check_issuable(now()).err().map(|error| error.to_string());
    let notes = [obstacle, layout.end_warning(now()), layout.caveat().map(str::to_owned)];
    notes.into_iter().flatten().try_for_each(|note| writeln!(out, "  note     {note}"))
}
