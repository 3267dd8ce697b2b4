//! `nivis audit`.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nivis::Result;

use crate::audit::{self, Gaps, Key, Place, Report, Source, Tally};
use crate::failure::Outcome;
use crate::global::Global;
use crate::input::{self, Event, Input};
use crate::progress::{Progress, Unit};
use crate::reading::{Options, Reading};

/// How many line numbers are given for one ID in one file.
const MAX_LINES: u64 = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Lists, CSV or TSV files; - is stdin
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// The column of IDs, by name or number [default: the one that holds IDs]
    #[arg(long, short)]
    column: Option<String>,
    #[command(flatten)]
    reading: Options,
    /// Find the IDs inside any text, such as log lines, JSON or SQL
    #[arg(long, conflicts_with = "column")]
    scan: bool,
    /// Also find the numbers that are missing from each series. A generator's ledger gives their causes
    #[arg(long)]
    gaps: bool,
    /// With --gaps, expect every number in the ledger, and not only those from the first to the last
    #[arg(long, requires_all = ["gaps", "generator"])]
    whole_ledger: bool,
    /// How many repeated IDs, and how many gaps, to list
    #[arg(long, default_value_t = 20, value_name = "COUNT")]
    show: usize,
    /// The most memory for IDs, in MiB. The rest go to temporary files
    #[arg(long, default_value_t = 512, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    memory: u32,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, global: &Global) -> Outcome {
    let reading = Reading::new(&args.reading, global)?;
    let total = args.files.iter().map(|path| input::size(path)).sum();
    let progress = match args.files.iter().any(|path| input::is_typed(path)) {
        true => Progress::hidden(),
        false => Progress::new(Unit::Bytes, total),
    };
    let mut tally = Tally::new((args.memory as usize).saturating_mul(1 << 20));
    let (mut sources, mut bad_lines) = (Vec::new(), 0);
    for path in &args.files {
        let mut source = Source { name: input::name(path), ids: 0 };
        let note = read(path, &args, &reading, &progress, |line, key| match key {
            Ok(key) => {
                source.ids += 1;
                tally.add(key)
            }
            Err(error) => {
                progress.say(format_args!("error: {}", input::at_line(&source.name, line, &error)));
                bad_lines += 1;
                Ok(())
            }
        })?;
        note.inspect(|note| progress.say(format_args!("note: {note}")));
        progress.step("(sorting)");
        tally.end_file();
        progress.step("");
        sources.push(source);
    }
    progress.step("(comparing)");
    let mut report = Report { bad_lines, ..Report::new(&mut tally, sources, &reading, args.show)? };
    if args.gaps {
        progress.step("(finding the gaps)");
        report.gaps = Some(Gaps::find(&mut tally, &reading, args.whole_ledger)?);
    }
    drop(tally);
    progress.step("(finding the lines)");
    find_lines(&mut report, &args, &reading)?;
    drop(progress);

    let mut out = BufWriter::new(io::stdout().lock());
    let written = match args.json {
        true => serde_json::to_writer(&mut out, &report)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out)),
        false => audit::print(&mut out, &report, args.show),
    };
    // The exit status gives the verdict even if the reader closes the pipe early.
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => {
            let gaps = report.gaps.as_ref().map_or(0, Gaps::faults);
            Ok(ExitCode::from(u8::from(report.repeated + report.bad_lines > 0 || gaps > 0)))
        }
    }
}

/// Calls `visit` with each row's line and ID. Returns what was guessed about the file's form.
fn read(
    path: &Path,
    args: &Args,
    reading: &Reading,
    progress: &Progress,
    mut visit: impl FnMut(u64, Result<Key>) -> Result<()>,
) -> Result<Option<String>> {
    let mut take = |event: Event, holds_codes| {
        let Event::Row(line, text, cells) = event else { return Ok(()) };
        let whole = text.as_ref().ok().copied();
        let key = text.and_then(|text| Key::new(text, holds_codes, reading));
        visit(line, key.map_err(|error| reading.advise(error, whole, cells)))
    };
    if args.scan {
        return input::scan(path, reading, progress, |event| take(event, false));
    }
    let input = Input::open(path, args.column.as_deref(), reading, progress)?;
    let (note, holds_codes) = (input.note(), input.holds_codes());
    input.for_each(|event| take(event, holds_codes))?;
    Ok(note)
}

/// Reads files a second time for the lines of the listed IDs, which saves keeping every ID's line.
fn find_lines(report: &mut Report, args: &Args, reading: &Reading) -> Result<()> {
    let mut wanted: Vec<HashMap<&Key, &mut Place>> =
        args.files.iter().map(|_| HashMap::new()).collect();
    for duplicate in &mut report.duplicates {
        for place in &mut duplicate.places {
            wanted[place.index].insert(&duplicate.key, place);
        }
    }
    for (path, mut wanted) in args.files.iter().zip(wanted) {
        if wanted.is_empty() || input::size(path).is_none() {
            continue;
        }
        // The listed IDs are the smallest repeats, so this comparison spares most lookups.
        let largest = wanted.keys().copied().max().cloned();
        read(path, args, reading, &Progress::hidden(), |line, key| {
            let key = key.ok().filter(|key| Some(key) <= largest.as_ref());
            if let Some(place) = key.and_then(|key| wanted.get_mut(&key))
                && (place.lines.len() as u64) < MAX_LINES
            {
                place.lines.push(line);
            }
            Ok(())
        })?;
    }
    Ok(())
}
