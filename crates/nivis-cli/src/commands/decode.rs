//! `nivis decode`.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::tz::TimeZone;
use nivis::Role;
use nivis::internal::{Explained, Readings, Trace, Tracer, format_duration, when};

use crate::diagram;
use crate::failure::Outcome;
use crate::global::Global;
use crate::input::{self, Input};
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
    let total = args.file.iter().map(|path| input::size(path)).sum();
    let mut printer = Printer {
        out: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        progress: Progress::beside_output(Unit::Bytes, total),
        tracer: nivis.as_ref().map_or_else(Tracer::without_store, Tracer::following),
        zone: reading.zone.as_ref().map_or_else(TimeZone::system, |zone| zone.tz().clone()),
        json: args.json,
        on_terminal: io::stdout().is_terminal(),
        printed: false,
        failed: false,
    };
    for (number, text) in (1..).zip(&args.ids) {
        match reading.decoder.read(text) {
            Ok(readings) => printer.print(readings)?,
            Err(_) if Path::new(text).is_file() => {
                printer.complain(format_args!("{text:?} is a file; read it with --file"))?;
            }
            Err(error) => printer.complain(format_args!("argument {number}: {error}"))?,
        }
    }
    for path in &args.file {
        print_file(path, args.column.as_deref(), &reading, &mut printer)?;
    }
    printer.out.flush()?;
    Ok(ExitCode::from(u8::from(printer.failed)))
}

fn print_file(
    path: &Path,
    column: Option<&str>,
    reading: &Reading,
    printer: &mut Printer,
) -> Outcome<()> {
    let (name, knows) = (input::name(path), |text: &str| reading.knows(text));
    if input::is_typed(path) {
        printer.progress = Progress::hidden();
        printer.progress.say(format_args!("Paste IDs, one a line; Ctrl-D ends."));
    }
    let input = match Input::open(path, column, &knows, &printer.progress) {
        Ok(input) => input,
        Err(error) => return Ok(printer.complain(error)?),
    };
    if let Some(note) = input.note() {
        printer.progress.say(format_args!("note: {note}"));
    }
    input.for_each(|event| {
        match event {
            input::Event::Row(line, text) => match text.and_then(|text| reading.decoder.read(text))
            {
                Ok(readings) => printer.print(readings)?,
                Err(error) => printer.complain(input::at_line(&name, line, &error))?,
            },
            input::Event::Waiting => printer.out.flush()?,
        }
        Ok(())
    })
}

struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    progress: Progress,
    tracer: Tracer,
    zone: TimeZone,
    json: bool,
    on_terminal: bool,
    printed: bool,
    failed: bool,
}

impl Printer {
    fn complain(&mut self, message: impl Display) -> io::Result<()> {
        self.failed = true;
        self.out.flush()?;
        self.progress.say(format_args!("error: {message}"));
        Ok(())
    }

    fn print(&mut self, readings: Readings) -> io::Result<()> {
        let explained = readings.explain(&mut self.tracer);
        if let (Some(Trace::Unknown { error }), false) = (&explained.holder, self.failed) {
            self.complain(format_args!("cannot tell who held the worker ids: {error}"))?;
        }
        if self.json {
            serde_json::to_writer(&mut self.out, &explained)?;
            return self.out.write_all(b"\n");
        }
        if std::mem::replace(&mut self.printed, true) {
            writeln!(self.out)?;
        }
        self.explain(&explained)
    }

    fn explain(&mut self, explained: &Explained) -> io::Result<()> {
        let Explained { decoded, generator, guess, holder, rivals } = explained;
        writeln!(self.out, "{}", decoded.id)?;
        let width = decoded.fields.iter().map(|(name, _)| name.len()).fold(10, Ord::max);
        let mut row =
            |name: &str, value: &dyn Display| writeln!(self.out, "  {name:width$}  {value}");
        if let Some(name) = generator {
            let doubt = if *guess == Some(true) { " (a guess)" } else { "" };
            row("generator", &format_args!("{name}{doubt}"))?;
        }
        let guess = if decoded.assumed { " (assumed; --layout names another)" } else { "" };
        row("layout", &format_args!("{}{guess}", decoded.layout))?;
        match decoded.time {
            None => row("time", &"none in this kind of ID")?,
            Some(time) => {
                let span = Some(decoded.span_ms).filter(|ms| *ms > 1).map(format_duration);
                let span = span.map(|span| format!(", or up to {span} later")).unwrap_or_default();
                row("time", &format_args!("{time}{span}"))?;
                when::local(time, &self.zone).map_or(Ok(()), |local| row("local time", &local))?;
            }
        }
        for (name, value) in &decoded.fields {
            row(name, value)?;
        }
        if let (Some(worker), Some((_, layout))) = (decoded.worker, &decoded.bits) {
            let parts = layout.fields().iter().filter(|f| f.role() == Role::Worker);
            if parts.count() > 1 {
                row("worker id", &worker)?;
            }
        }
        if let Some(holder) = holder {
            // An ID of an unknown generator may have the same worker id and time.
            let doubt = match (holder, decoded.looks_rounded) {
                (Trace::Held { .. }, true) => " (if that generator made the ID, and it is intact)",
                (Trace::Held { .. }, false) => " (if that generator made the ID)",
                (_, true) => " (if the ID is intact)",
                (_, false) => "",
            };
            row("held by", &format_args!("{holder}{doubt}"))?;
        }
        decoded.warnings.iter().try_for_each(|warning| row("warning", warning))?;
        decoded.notes.iter().try_for_each(|note| row("note", note))?;
        let rivals = rivals.iter().map(|rival| {
            let time = rival.time.as_ref().map(|time| format!("{time} ")).unwrap_or_default();
            let holder = match &rival.holder {
                Some(Trace::Held { described, .. }) => format!(", held by {described}"),
                _ => String::new(),
            };
            format!("{time}from generator {}{holder}", rival.generator)
        });
        let presets = decoded.alternatives.iter().map(|it| format!("{} as {}", it.time, it.layout));
        for (index, other) in rivals.chain(presets).enumerate() {
            row(if index == 0 { "or else" } else { "" }, &other)?;
        }
        match &decoded.bits {
            Some((id, layout)) if self.on_terminal => {
                diagram::write(&mut self.out, layout, Some(*id))
            }
            _ => Ok(()),
        }
    }
}
