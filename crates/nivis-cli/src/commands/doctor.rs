//! `nivis doctor`: what would stop a node, found without using an ID or claiming a worker.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anstyle::AnsiColor;
use nivis::internal::format_duration;
use nivis::store::{Severity, Store};
use nivis::{Builder, ErrorKind, Nivis, UnixMs, WorkerState};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::server::Options;

/// An offset that makes IDs of different hosts sort visibly out of order.
const NOTABLE_OFFSET_MS: i64 = 1000;
/// The default `max_skew`, past which time-based generators do not start.
const FATAL_OFFSET_MS: i64 = 60_000;
/// A rolling restart needs one spare worker id, and a crashed node keeps another for a window.
const SPARE_WORKERS: u64 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Ok,
    Warning,
    Failure,
}

#[derive(Default)]
struct Findings(Vec<(Verdict, &'static str, String)>);

impl Findings {
    fn add(&mut self, verdict: Verdict, topic: &'static str, message: impl ToString) {
        self.0.push((verdict, topic, message.to_string()));
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.0.iter().filter(|finding| finding.0 == verdict).count()
    }
}

pub fn run(args: Args, global: &Global) -> Outcome {
    let config = global.config()?;
    let server = Options::read(&config, None, None)?;
    let allow_lossy = config.root().boolean("allow_lossy_store")?.unwrap_or(false);
    // A store that may lose writes is reported below. Refusing it here would hide other findings.
    let nivis = Builder::from(config.set("allow_lossy_store", true)).open_lazily()?;

    let mut findings = Findings::default();
    match server.check_exposure(nivis.store_is_named()) {
        Ok(None) => findings.add(Verdict::Ok, "config", "every setting is known and in range"),
        Ok(Some(warning)) => findings.add(Verdict::Warning, "config", warning),
        Err(problem) => findings.add(Verdict::Failure, "config", problem),
    }
    let mut connected = true;
    for store in nivis.connect_stores() {
        if let Err(problem) = store.and_then(|s| check_store(&s, allow_lossy, &mut findings)) {
            if problem.kind() == ErrorKind::Config {
                return Err(problem.into());
            }
            findings.add(Verdict::Failure, "connection", problem);
            connected = false;
        }
    }
    if connected {
        check_definitions(&nivis, &mut findings);
    }
    check_layouts(&nivis, connected, &mut findings);
    print(&findings, args.json)?;
    Ok(if findings.count(Verdict::Failure) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn now() -> UnixMs {
    UnixMs(jiff::Timestamp::now().as_millisecond())
}

fn check_store(store: &Store, allow_lossy: bool, findings: &mut Findings) -> nivis::Result<()> {
    let inspection = store.inspect()?;
    findings.add(Verdict::Ok, "connection", format!("{} answers", store.describe()));
    for finding in inspection {
        let (verdict, note) = match finding.severity {
            Severity::Ok => (Verdict::Ok, ""),
            Severity::Warning => (Verdict::Warning, ""),
            Severity::Risky | Severity::Lossy if allow_lossy => {
                (Verdict::Warning, " (allow_lossy_store accepts it)")
            }
            Severity::Risky | Severity::Lossy | Severity::Failure => (Verdict::Failure, ""),
        };
        findings.add(verdict, "store", finding.message + note);
    }
    let asked = Instant::now();
    let Some(theirs) = store.now()? else {
        findings.add(Verdict::Ok, "clock", "this store has no clock of its own to compare with");
        return Ok(());
    };
    // The store read its clock at some point of the round trip, so half of that is the error.
    let doubt = asked.elapsed().as_millis() as i64 / 2 + 1;
    let offset = now() - doubt - theirs;
    let side = if offset > 0 { "ahead of" } else { "behind" };
    let seen = format!("this host is {} (±{doubt}ms) {side} the store", format_duration(offset));
    let (verdict, remedy) = match offset.abs() - doubt {
        ..=NOTABLE_OFFSET_MS => (Verdict::Ok, ""),
        least if least <= FATAL_OFFSET_MS => (Verdict::Warning, "; run NTP on both"),
        _ => (Verdict::Failure, ", more than the default max_skew; run NTP on both"),
    };
    findings.add(verdict, "clock", seen + remedy);
    Ok(())
}

fn check_definitions(nivis: &Nivis, findings: &mut Findings) {
    let mut sound = Vec::new();
    for (name, _) in nivis.defined() {
        match nivis.check(name) {
            Ok(()) => sound.push(name),
            Err(problem) => {
                // A built-in generator stops nothing until somebody asks for it.
                let configured = nivis.configured().iter().any(|known| known == name);
                let verdict = if configured { Verdict::Failure } else { Verdict::Warning };
                findings.add(verdict, "definition", format!("{name}: {problem}"));
            }
        }
    }
    if !sound.is_empty() {
        let message = format!("no conflict with the store: {}", sound.join(", "));
        findings.add(Verdict::Ok, "definition", message);
    }
}

fn check_layouts(nivis: &Nivis, connected: bool, findings: &mut Findings) {
    for name in nivis.with_workers() {
        let Ok(Some(layout)) = nivis.layout(name) else { continue };
        let (verdict, message) = match (layout.check_issuable(now()), layout.end_warning(now())) {
            (Err(problem), _) => (Verdict::Failure, problem.to_string()),
            (Ok(()), Some(warning)) => (Verdict::Warning, warning),
            (Ok(()), None) => (Verdict::Ok, format!("its layout lasts until {}", layout.end())),
        };
        findings.add(verdict, "end date", format!("{name}: {message}"));

        let workers = connected.then(|| nivis.workers(name).ok()).flatten().unwrap_or_default();
        let held = workers.iter().filter(|w| w.state == WorkerState::Held).count() as u64;
        let seen = format!("{name}: {held} of {} worker ids are held", layout.worker_count());
        match held {
            0 => {}
            _ if held + SPARE_WORKERS <= layout.worker_count() => {
                findings.add(Verdict::Ok, "workers", seen);
            }
            _ => {
                let remedy = "; a new node may have to wait, so use fewer nodes or lanes";
                findings.add(Verdict::Warning, "workers", seen + remedy);
            }
        }
    }
}

fn print(findings: &Findings, json: bool) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    for (verdict, topic, message) in &findings.0 {
        let (word, colour) = match verdict {
            Verdict::Ok => ("ok", AnsiColor::Green),
            Verdict::Warning => ("warning", AnsiColor::Yellow),
            Verdict::Failure => ("failure", AnsiColor::Red),
        };
        if json {
            writeln!(out, "{}", json!({ "verdict": word, "topic": topic, "message": message }))?;
        } else {
            let style = colour.on_default().bold();
            writeln!(out, "{style}{word:<8}{style:#} {topic:<11} {message}")?;
        }
    }
    let (failures, warnings) = (findings.count(Verdict::Failure), findings.count(Verdict::Warning));
    writeln!(io::stderr(), "failures: {failures}, warnings: {warnings}")
}
