//! `nivis ledger`.

use std::io::{self, Write};
use std::process::ExitCode;

use nivis::internal::when;
use nivis::{Details, LedgerEntry, LedgerQuery};
use serde_json::{Map, Value};

use crate::failure::Outcome;
use crate::global::Global;
use crate::reading::now;
use crate::table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show every number, with its request id, caller and time
    List(Subject),
    /// Show the numbers that are void, lost, skipped or unrecorded, with their causes
    Gaps(Subject),
    /// Say that a number must not be used, and why
    Void {
        #[command(flatten)]
        subject: Subject,
        /// The whole number, or its sequence if only one period and key has that
        #[arg(allow_hyphen_values = true)]
        number: String,
        /// Why, for whoever reads the ledger
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: String,
    },
    /// Remove old entries, and forget their request ids. Their numbers are never issued again
    Prune {
        /// A serial with ledger = true
        name: String,
        /// Keep the entries made from this date or time on, which is UTC unless it names a zone
        #[arg(long, value_name = "TIME")]
        before: String,
    },
}

#[derive(clap::Args)]
pub struct Subject {
    /// A serial with ledger = true
    name: String,
    /// Keep to one key
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

/// Who runs this command, as a ledger records it.
pub fn caller() -> String {
    let is_plain = |name: &String| {
        (1..=64).contains(&name.len())
            && !name.contains(|c: char| c.is_control() || c.is_whitespace())
    };
    let user = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    user.filter(is_plain).map_or_else(|| "cli".to_owned(), |user| format!("cli:{user}"))
}

pub fn run(command: Command, global: &Global) -> Outcome {
    let nivis = global.nivis()?;
    let list = |subject: Subject, query: LedgerQuery, nothing: &str| {
        let (ledger, mut printer) = (nivis.ledger(&subject.name)?, Printer::new(&subject));
        ledger.each(&query.key(subject.key.as_deref()), |page| printer.print(&page))?;
        printer.finish(nothing)
    };
    match command {
        Command::List(subject) => {
            list(subject, LedgerQuery::all(), "the ledger has no number yet")?
        }
        Command::Gaps(subject) => list(subject, LedgerQuery::gaps(), "the ledger knows of no gap")?,
        Command::Void { subject, number, reason } => {
            let caller = caller();
            let details = Details::new().key(subject.key.as_deref()).caller(caller.as_str());
            let entry = nivis.ledger(&subject.name)?.void(&number, &reason, details)?;
            if entry.reason != Some(reason) {
                writeln!(io::stderr(), "note: it was void already, and keeps its first reason")?;
            }
            Printer::new(&subject).print(&[entry])?;
        }
        Command::Prune { name, before } => {
            let before = *when::parse(&before, &jiff::tz::TimeZone::UTC, now())?.start();
            let removed = nivis.ledger(&name)?.prune(before)?;
            writeln!(io::stdout(), "entries removed: {}", table::grouped(removed))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints each page as it comes, since a ledger may have millions of entries.
struct Printer {
    is_json: bool,
    is_csv: bool,
    has_begun: bool,
}

impl Printer {
    fn new(subject: &Subject) -> Self {
        Self { is_json: subject.json, is_csv: subject.csv, has_begun: false }
    }

    fn print(&mut self, entries: &[LedgerEntry]) -> Outcome<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        if self.is_json {
            entries.iter().try_for_each(|entry| writeln!(out, "{}", object(entry)))?;
        } else if self.is_csv {
            let header =
                (!std::mem::replace(&mut self.has_begun, true)).then(LedgerEntry::csv_header);
            let mut lines = header.into_iter().chain(entries.iter().map(LedgerEntry::csv_row));
            lines.try_for_each(|line| out.write_all(line.as_bytes()))?;
        } else if !entries.is_empty() {
            self.has_begun = true;
            let rows: Vec<_> = entries.iter().map(row).collect();
            table::print(
                &mut out,
                ["NUMBER", "STATE", "REQUEST", "CALLER", "TIME", "REASON"],
                &rows,
            )?;
        }
        Ok(out.flush()?)
    }

    fn finish(self, nothing: &str) -> Outcome<()> {
        if !self.has_begun && !self.is_json {
            writeln!(io::stderr(), "{nothing}")?;
        }
        Ok(())
    }
}

fn object(entry: &LedgerEntry) -> Value {
    let names = LedgerEntry::COLUMNS.map(str::to_owned);
    names.into_iter().zip(entry.cells().map(Value::from)).collect::<Map<_, _>>().into()
}

fn row(entry: &LedgerEntry) -> [String; 6] {
    let cell = |text: Option<&str>| text.map_or_else(|| "-".to_owned(), table::harmless);
    let more = (entry.count > 1).then(|| format!(" and {} more", table::grouped(entry.count - 1)));
    [
        table::harmless(&entry.number) + &more.unwrap_or_default(),
        entry.state.to_string(),
        cell(entry.request.as_deref()),
        cell(entry.caller.as_deref()),
        cell(entry.time.map(|time| time.to_string()).as_deref()),
        entry.reason.as_deref().map(table::harmless).unwrap_or_default(),
    ]
}
