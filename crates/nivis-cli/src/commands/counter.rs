//! `nivis counter`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use nivis::store::MAX_STEP;
use nivis::{Counter, CounterKind, Date, Details, NewCounter, Nivis, Ordering, Pruned, Pruning};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show every segment tag and serial counter
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Make a segment tag, which every node can use at once
    Add {
        /// The tag, or a serial counter as listed
        name: String,
        /// Its first ID [default: 1]
        #[arg(long, value_name = "N", value_parser = value(), allow_negative_numbers = true)]
        start: Option<u64>,
        /// The smallest range that a node takes [default: 1000]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        #[arg(value_parser = value_parser!(u64).range(1..=MAX_STEP.unsigned_abs()))]
        step: Option<u64>,
        /// Whether IDs rise on each node, or across all nodes [default: trend]
        #[arg(long, value_parser = ordering())]
        ordering: Option<Ordering>,
        /// Issue only one value in N, and leave the others to other systems [default: 1]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        #[arg(value_parser = value_parser!(u64).range(1..=MAX_STEP.unsigned_abs()))]
        increment: Option<u64>,
        /// The remainder of each ID after dividing by the increment [default: 0]
        #[arg(long, value_name = "N", value_parser = value(), allow_negative_numbers = true)]
        #[arg(requires = "increment")]
        offset: Option<u64>,
        /// Go on although that skips over nine tenths of the values that the counter has left
        #[arg(long)]
        confirm: bool,
    },
    /// Move a counter up, and let nodes resume that stopped because it fell
    Raise {
        /// A tag, a serial generator (its current period), or a serial counter as listed
        name: String,
        /// The next value to issue: at least one more than the highest in use
        #[arg(long, value_name = "N", value_parser = value(), allow_negative_numbers = true)]
        to: u64,
        /// The key, for a serial that has one
        #[arg(long, allow_negative_numbers = true)]
        key: Option<String>,
        /// Any day of the period, if that is not the current one. It need not have begun
        #[arg(long, value_name = "YYYY-MM-DD")]
        date: Option<Date>,
        /// Go on although that skips over nine tenths of the values that the counter has left
        #[arg(long)]
        confirm: bool,
    },
    /// Stop a counter for good, on every node. Its name is never used again
    Retire {
        /// A tag, a serial counter as listed, or a serial generator that never starts again
        name: String,
        /// The key, for a serial that has one
        #[arg(long, allow_negative_numbers = true)]
        key: Option<String>,
    },
    /// Change the smallest range that a node takes of a tag. Running nodes follow
    SetStep {
        /// A tag
        name: String,
        /// The new step
        #[arg(allow_negative_numbers = true)]
        #[arg(value_parser = value_parser!(u64).range(1..=MAX_STEP.unsigned_abs()))]
        step: u64,
    },
    /// Close a serial's old periods for good, and remove their counters
    Prune {
        /// A serial generator
        name: String,
        /// Close the periods that ended before this day. Its own period stays open
        #[arg(long, value_name = "YYYY-MM-DD")]
        before: Date,
        /// Only count what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Confirm that no node of nivis 0.1.0 still runs on the store. Needed the first time
        #[arg(long)]
        writers_stopped: bool,
    },
    /// Change the recorded ordering of a tag or a serial generator
    SetOrdering {
        /// A tag or a serial generator
        name: String,
        /// The new ordering
        #[arg(value_parser = ordering())]
        ordering: Ordering,
    },
}

fn value() -> impl TypedValueParser<Value = u64> {
    value_parser!(u64).range(..i64::MAX.unsigned_abs())
}

fn ordering() -> impl TypedValueParser<Value = Ordering> {
    PossibleValuesParser::new(["trend", "strict"]).try_map(|word| word.parse::<Ordering>())
}

pub fn run(command: Command, global: &Global) -> Outcome {
    let nivis = global.nivis_confirmed(matches!(
        command,
        Command::Add { confirm: true, .. } | Command::Raise { confirm: true, .. }
    ))?;
    match command {
        Command::List { json } => list(&nivis.counters()?, json)?,
        Command::Add { name, start, step, ordering, increment, offset, .. } => {
            let new = start.into_iter().fold(NewCounter::default(), NewCounter::start);
            let new = step.into_iter().fold(new, NewCounter::step);
            let new = increment.into_iter().fold(new, NewCounter::increment);
            let new = offset.into_iter().fold(new, NewCounter::offset);
            add(&nivis, &name, ordering.into_iter().fold(new, NewCounter::ordering))?;
        }
        Command::Raise { name, to, key, date, .. } => {
            let details = Details::new().key(key.as_deref()).date(date);
            let caller = super::ledger::caller();
            let details = details.caller(caller.as_str());
            let Counter { name, next, .. } = nivis.raise_counter_for(&name, details, to)?;
            writeln!(io::stdout(), "raised {name}: the next value is {next}")?;
        }
        Command::Retire { name, key } => retire(&nivis, &name, key.as_deref())?,
        Command::SetStep { name, step } => {
            let Counter { name, step, .. } = nivis.set_step(&name, step)?;
            writeln!(io::stdout(), "the step of {name} is now {step}")?;
        }
        Command::Prune { name, before, dry_run, writers_stopped } => {
            let pruning = Pruning::before(before).dry_run(dry_run).writers_stopped(writers_stopped);
            let Pruned { open_from, counters, others, .. } = nivis.prune(&name, pruning)?;
            let names = [vec![name], others].concat().join(", ");
            let (close, remove) =
                if dry_run { ("would close", "remove") } else { ("closed", "removed") };
            let unit = if counters == 1 { "counter" } else { "counters" };
            writeln!(
                io::stdout(),
                "{close} the periods of {names} before {open_from}, and {remove} {counters} {unit}"
            )?;
        }
        Command::SetOrdering { name, ordering } => {
            nivis.set_ordering(&name, ordering)?;
            writeln!(io::stdout(), "{name} is now in {ordering} order")?;
            writeln!(
                io::stderr(),
                "running nodes keep their ordering until they restart; where {name} is \
                 configured, set ordering = \"{ordering}\" first"
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn add(nivis: &Nivis, name: &str, new: NewCounter) -> Outcome<()> {
    let counter = nivis.add_counter(name, new)?;
    let Counter { name: tag, next, step, .. } = &counter;
    writeln!(io::stdout(), "added {tag}: the next value is {next}, and the step is {step}")?;
    if let Some(warning) = nivis.warning_of_namesake(&counter) {
        writeln!(io::stderr(), "{warning}")?;
    }
    Ok(())
}

fn retire(nivis: &Nivis, name: &str, key: Option<&str>) -> Outcome<()> {
    let Counter { name, next, increment, offset, .. } = nivis.retire_counter(name, key)?;
    let bound = (next < i64::MAX).then(|| format!(": all its values are below {next}"));
    writeln!(io::stdout(), "retired {name}{}", bound.as_deref().unwrap_or_default())?;
    let cautions = [
        bound.is_none().then(|| {
            "the store does not know how far it had come, so start any successor well above the \
             highest ID in use"
                .to_owned()
        }),
        (increment > 1)
            .then(|| format!("give any successor `--increment {increment} --offset {offset}` too")),
        nivis.region().map(|_| {
            "retire it in every region, and start any successor at the highest value that they \
             print, or well above the highest ID in use if one prints none"
                .to_owned()
        }),
    ];
    Ok(cautions.iter().flatten().try_for_each(|caution| writeln!(io::stderr(), "{caution}"))?)
}

fn list(counters: &[Counter], json: bool) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if json {
        counters.iter().try_for_each(|counter| writeln!(out, "{}", object(counter)))?;
    } else if counters.is_empty() {
        writeln!(io::stderr(), "there is no counter yet; make a tag with `nivis counter add`")?;
    } else {
        let header = ["KIND", "NAME", "NEXT", "STEP", "ORDERING", "UPDATED", ""];
        table::stream(&mut out, header, counters.iter().map(row))?;
    }
    out.flush()
}

fn object(counter: &Counter) -> serde_json::Value {
    let mut object = json!({
        "kind": counter.kind.to_string(),
        "name": counter.name,
        "next": counter.next.to_string(),
        "step": counter.step,
        "ordering": counter.ordering,
        "updated": counter.updated.map(|time| time.to_string()),
        "fallen": counter.fallen,
    });
    if counter.vanished {
        object["vanished"] = true.into();
    }
    if counter.retired {
        object["retired"] = true.into();
    }
    if counter.increment > 1 {
        object["increment"] = counter.increment.into();
        object["offset"] = counter.offset.into();
    }
    object
}

fn row(counter: &Counter) -> [String; 7] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    [
        counter.kind.to_string(),
        table::harmless(&counter.name),
        counter.next.to_string(),
        or_dash((counter.kind == CounterKind::Segment).then(|| counter.step.to_string())),
        or_dash(counter.ordering.map(|ordering| ordering.to_string())),
        or_dash(counter.updated.map(|time| time.to_string())),
        match (counter.vanished, counter.fallen) {
            _ if counter.retired => "retired".to_owned(),
            (true, _) => "VANISHED: raise it".to_owned(),
            (_, true) => "FALLEN: raise it".to_owned(),
            _ if counter.increment > 1 => {
                format!("increment {}, offset {}", counter.increment, counter.offset)
            }
            _ => String::new(),
        },
    ]
}
