//! `nivis changes`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use nivis::internal::when;
use nivis::{Change, ChangeOutcome, ChangePage, ChangeQuery, Nivis};
use serde_json::{Map, Value};

use crate::failure::Outcome;
use crate::global::Global;
use crate::reading::now;
use crate::table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what operators have done, the latest first
    List(ListArgs),
    /// Remove old changes from the log
    Prune {
        /// Keep those made from this date or time on, which is UTC unless it names a zone
        #[arg(long, value_name = "TIME")]
        before: String,
    },
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Keep to one counter, or to one generator and its counters
    name: Option<String>,
    /// Show at most this many
    #[arg(long, value_name = "N", default_value = "100", allow_negative_numbers = true)]
    limit: NonZeroUsize,
    /// Show them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Go on after the change with this id
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(command: Command, global: &Global) -> Outcome {
    let nivis = global.nivis()?;
    match command {
        Command::List(args) => list(&nivis, &args)?,
        Command::Prune { before } => {
            let before = *when::parse(&before, &jiff::tz::TimeZone::UTC, now())?.start();
            let removed = nivis.prune_changes(before)?;
            writeln!(io::stdout(), "changes removed: {}", table::grouped(removed))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(nivis: &Nivis, args: &ListArgs) -> Outcome<()> {
    let limit = if args.all { usize::MAX } else { args.limit.get() };
    let query = ChangeQuery::default().name(args.name.as_deref()).after(args.after.as_deref());
    let ChangePage { changes, next, .. } = nivis.changes(&query.limit(limit))?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    if args.json {
        changes.iter().try_for_each(|change| writeln!(out, "{}", object(change)))?;
    } else if args.csv {
        let mut lines =
            [Change::csv_header()].into_iter().chain(changes.iter().map(Change::csv_row));
        lines.try_for_each(|line| out.write_all(line.as_bytes()))?;
    } else if changes.is_empty() {
        writeln!(io::stderr(), "no change is recorded")?;
    } else {
        let header = ["TIME", "BY", "VIA", "FROM", "ACTION", "NAME", "OLD", "NEW", ""];
        table::print(&mut out, header, &Vec::from_iter(changes.iter().map(row)))?;
    }
    out.flush()?;
    if let Some(next) = next {
        let next = table::harmless(&next);
        writeln!(io::stderr(), "there are earlier changes; add `--after {next}`, or `--all`")?;
    }
    Ok(())
}

fn object(change: &Change) -> Value {
    let names = Change::COLUMNS.map(str::to_owned);
    names.into_iter().zip(change.cells().map(Value::from)).collect::<Map<_, _>>().into()
}

fn row(change: &Change) -> [String; 9] {
    let Change { time, by, via, from, action, name, old, new, outcome, error, .. } = change;
    let cell = |text: &Option<String>| text.as_deref().map_or("-".to_owned(), table::harmless);
    let remark = match (outcome, error) {
        (ChangeOutcome::Done, _) => String::new(),
        (_, Some(error)) => format!("FAILED: {}", table::harmless(error)),
        (_, None) => outcome.to_string().to_uppercase(),
    };
    let [by, via, action] = [by, via, action].map(|text| table::harmless(text));
    [time.to_string(), by, via, cell(from), action, cell(name), cell(old), cell(new), remark]
}
