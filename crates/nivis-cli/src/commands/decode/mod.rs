//! `nivis decode`.

mod prose;
mod sheet;

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::tz::TimeZone;
use nivis::Result;
use nivis::internal::{Explained, Trace, Tracer, error};
use serde::Serialize;

use self::prose::Prose;
use self::sheet::Sheet;
use crate::failure::Outcome;
use crate::global::Global;
use crate::input::{self, Doubts, Event, Input};
use crate::progress::{Progress, Unit};
use crate::reading::{Options, Reading};

#[derive(clap::Args)]
pub struct Args {
    /// The IDs [default: those on stdin]
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    ids: Vec<String>,
    /// Read IDs from a list, CSV or TSV file; - is stdin
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// The column of IDs, by name or number [default: the one that holds IDs]
    #[arg(long, short)]
    column: Option<String>,
    #[command(flatten)]
    reading: Options,
    /// Try every configured generator, and say which one fits
    #[arg(long, conflicts_with_all = ["generator", "layout", "epoch", "tick"])]
    own: bool,
    /// Find the IDs inside any text, such as log lines, JSON or SQL
    #[arg(long, conflicts_with = "column")]
    scan: bool,
    /// Print the rows of one file, with each ID's time, worker and holder added
    #[arg(long, conflicts_with_all = ["scan", "json"])]
    csv: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args, global: &Global) -> Outcome {
    let mut reading = Reading::new(&args.reading, global)?;
    let mut nivis = reading.generator.as_ref().map(|(nivis, _)| nivis.clone());
    if args.own {
        reading = reading.own(nivis.insert(global.nivis()?));
    }
    if args.ids == ["-"] || (args.ids.is_empty() && args.file.is_empty()) {
        args.ids.clear();
        args.file.push("-".into());
    }
    if args.scan || args.csv {
        let files = args.ids.extract_if(.., |text| args.csv || Path::new(text).is_file());
        args.file.extend(files.map(PathBuf::from));
    }
    if args.csv && args.file.len() > 1 {
        return Err(error!(Config, "--csv gives one file back; name one, or pipe it in").into());
    }
    let total = args.file.iter().map(|path| input::size(path)).sum();
    let zone = reading.zone.as_ref().map_or_else(TimeZone::system, |zone| zone.tz().clone());
    let mut printer = Printer {
        reading: &reading,
        out: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        progress: Progress::beside_output(Unit::Bytes, total),
        tracer: nivis.as_ref().map_or_else(Tracer::without_store, Tracer::following),
        prose: (!args.json).then(|| Prose { zone, on_terminal: io::stdout().is_terminal() }),
        printed: false,
        failed: false,
        has_lost_store: false,
    };
    if args.scan {
        printer.scan_arguments(&args.ids)?;
    } else {
        printer.arguments(&args.ids)?;
    }
    for path in &args.file {
        if input::is_typed(path) {
            printer.progress = Progress::hidden();
            let what = if args.scan { "any text" } else { "IDs, one a line" };
            printer.progress.say(format_args!("Paste {what}; Ctrl-D ends."));
        }
        if args.scan {
            printer.scan(path)?;
        } else if let Some(input) = printer.open(path, args.column.as_deref())? {
            let print = if args.csv { Printer::sheet } else { Printer::table };
            print(&mut printer, input, &input::name(path))?;
        }
    }
    if args.scan && !printer.printed {
        printer.note(Some(
            "found no IDs; --layout, --generator or --own finds those of other kinds",
        ))?;
    }
    if args.csv && nivis.is_none() {
        printer
            .note(Some("the holders are left empty; add --generator or --own to look them up"))?;
    }
    printer.out.flush()?;
    Ok(ExitCode::from(u8::from(printer.failed)))
}

/// Where a scan found an ID.
#[derive(Clone, Copy, Serialize)]
struct Place<'a> {
    file: &'a str,
    line: u64,
}

#[derive(Serialize)]
struct Placed<'a> {
    #[serde(flatten)]
    explained: &'a Explained,
    #[serde(flatten)]
    place: Option<Place<'a>>,
}

struct Printer<'a> {
    reading: &'a Reading,
    out: BufWriter<StdoutLock<'static>>,
    progress: Progress,
    tracer: Tracer,
    /// `None` for JSON.
    prose: Option<Prose>,
    printed: bool,
    failed: bool,
    has_lost_store: bool,
}

impl<'a> Printer<'a> {
    fn arguments(&mut self, ids: &[String]) -> io::Result<()> {
        for (number, text) in (1..).zip(ids) {
            match self.explain(Ok(text), &[])? {
                Ok(explained) => self.print(&explained, None)?,
                Err(_) if Path::new(text).is_file() => {
                    self.complain(format_args!("{text:?} is a file; read it with --file"))?;
                }
                Err(error) => self.complain(format_args!("argument {number}: {error}"))?,
            }
        }
        Ok(())
    }

    /// The arguments are one text, since the shell may have split it.
    fn scan_arguments(&mut self, words: &[String]) -> io::Result<()> {
        let (find, mut doubts, mut seen) =
            (self.reading.finder(), Doubts::default(), HashSet::new());
        let mut ids = doubts.sift(words.join(" ").lines().flat_map(find).collect());
        ids.retain(|id| seen.insert(id.clone()));
        self.arguments(&ids)?;
        self.note(doubts.note())
    }

    /// An ID that a line has several times is printed once.
    fn scan(&mut self, path: &Path) -> Outcome<()> {
        /// A line may have no end, so no more of its IDs than this are remembered.
        const MAX_SEEN: usize = 10_000;
        let (file, progress) = (&input::name(path), self.progress.clone());
        let (mut last_line, mut seen) = (0, HashSet::new());
        let note = input::scan(path, self.reading, &progress, |event| -> Outcome<()> {
            let Event::Row(line, text, _) = event else { return Ok(self.out.flush()?) };
            if std::mem::replace(&mut last_line, line) != line || seen.len() == MAX_SEEN {
                seen.clear();
            }
            if text.as_ref().is_ok_and(|text| !seen.insert((*text).to_owned())) {
                return Ok(());
            }
            match self.explain(text, &[])? {
                Ok(explained) => self.print(&explained, Some(Place { file, line }))?,
                Err(error) => self.complain(input::at_line(file, line, &error))?,
            }
            Ok(())
        })?;
        Ok(self.note(note)?)
    }

    fn open(&mut self, path: &Path, column: Option<&str>) -> io::Result<Option<Input<'a>>> {
        match Input::open(path, column, self.reading, &self.progress) {
            Ok(input) => self.note(input.note()).map(|()| Some(input)),
            Err(error) => self.complain(error).map(|()| None),
        }
    }

    fn table(&mut self, input: Input<'a>, name: &str) -> Outcome<()> {
        input.for_each(|event| {
            match event {
                Event::Row(line, text, cells) => match self.explain(text, cells)? {
                    Ok(explained) => self.print(&explained, None)?,
                    Err(error) => self.complain(input::at_line(name, line, &error))?,
                },
                Event::Header(_) | Event::Other(_) => {}
                Event::Waiting => self.out.flush()?,
            }
            Ok(())
        })
    }

    fn sheet(&mut self, input: Input<'a>, name: &str) -> Outcome<()> {
        let zone = self.reading.zone.as_ref().map(|zone| zone.tz().clone());
        let mut sheet = Sheet::new(BufWriter::new(io::stdout().lock()), input.form(), zone)?;
        input.for_each(|event| -> Outcome<()> {
            match event {
                Event::Row(line, text, cells) => {
                    let alone = [text.clone().unwrap_or_default().to_owned()];
                    let explained = self.explain(text, cells)?;
                    sheet.row(if cells.is_empty() { &alone } else { cells }, explained.as_ref())?;
                    if let Err(error) = explained {
                        self.complain(input::at_line(name, line, &error))?;
                    }
                }
                Event::Header(cells) => sheet.header(cells)?,
                Event::Other(cells) => sheet.other(cells)?,
                Event::Waiting => sheet.flush()?,
            }
            Ok(())
        })?;
        Ok(sheet.flush()?)
    }

    /// Explains `text`, which stands in a row of `cells`.
    fn explain(&mut self, text: Result<&str>, cells: &[String]) -> io::Result<Result<Explained>> {
        let whole = text.as_ref().ok().copied();
        let explained = match text.and_then(|text| self.reading.decoder.read(text)) {
            Ok(readings) => readings.explain(&mut self.tracer),
            Err(error) => return Ok(Err(self.reading.advise(error, whole, cells))),
        };
        if let Some(Trace::Unknown { error }) = &explained.holder
            && !std::mem::replace(&mut self.has_lost_store, true)
        {
            self.complain(format_args!("cannot tell who held the worker ids: {error}"))?;
        }
        Ok(Ok(explained))
    }

    fn note(&mut self, note: Option<impl Display>) -> io::Result<()> {
        self.out.flush()?;
        note.inspect(|note| self.progress.say(format_args!("note: {note}")));
        Ok(())
    }

    fn complain(&mut self, message: impl Display) -> io::Result<()> {
        self.failed = true;
        self.out.flush()?;
        self.progress.say(format_args!("error: {message}"));
        Ok(())
    }

    fn print(&mut self, explained: &Explained, place: Option<Place>) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.printed, true);
        let Some(prose) = &self.prose else {
            serde_json::to_writer(&mut self.out, &Placed { explained, place })?;
            return self.out.write_all(b"\n");
        };
        if !is_first {
            writeln!(self.out)?;
        }
        prose.write(&mut self.out, explained, place)
    }
}
