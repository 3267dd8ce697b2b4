//! `nivis doctor`: what would stop a node, found without changing anything.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use nivis::{Builder, Check, Report, Verdict};
use serde_json::json;

use crate::failure::Outcome;
use crate::global::Global;
use crate::logging;
use crate::server::Options;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, global: &Global) -> Outcome {
    // The generators only rehearse, so their log would tell of things that did not happen.
    let logged = logging::collect_warnings();
    let config = global.config()?;
    let server = Options::read(&config, None, None)?;
    let examined = Builder::from(config).examine(server.preload())?;

    let mut report = Report::default();
    match server.check_exposure(examined.store_is_named) {
        Ok(None) => report.add(Verdict::Ok, "config", "every setting is known and in range"),
        Ok(Some(warning)) => report.add(Verdict::Warning, "config", warning),
        Err(problem) => report.add(Verdict::Failure, "config", problem),
    }
    match server.check_certificates() {
        Ok(None) => {}
        Ok(Some(warning)) => report.add(Verdict::Warning, "tls", warning),
        Err(problem) => report.add(Verdict::Failure, "tls", problem),
    }
    report.checks.extend(examined.checks);
    if let Some(warning) = examined.strict_counters.and_then(|count| server.check_room(count)) {
        report.add(Verdict::Warning, "keys", warning);
    }
    for warning in logged.try_iter() {
        if !report.checks.iter().any(|check| check.message.contains(&warning.message)) {
            let generator = warning.generator.map(|name| name + ": ").unwrap_or_default();
            report.add(Verdict::Warning, "start", generator + &warning.message);
        }
    }

    print(&report.checks, args.json)?;
    let count = |verdict| report.checks.iter().filter(|check| check.verdict == verdict).count();
    let (failures, warnings) = (count(Verdict::Failure), count(Verdict::Warning));
    let _ = writeln!(io::stderr(), "failures: {failures}, warnings: {warnings}");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A reader that has gone, such as `head`, must not turn a failure into a success.
fn print(checks: &[Check], json: bool) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    let printed = checks.iter().try_for_each(|Check { verdict, topic, message }| {
        let (word, colour) = match verdict {
            Verdict::Ok => ("ok", AnsiColor::Green),
            Verdict::Warning => ("warning", AnsiColor::Yellow),
            Verdict::Failure => ("failure", AnsiColor::Red),
        };
        let style = colour.on_default().bold();
        match json {
            true => {
                writeln!(out, "{}", json!({ "verdict": word, "topic": topic, "message": message }))
            }
            false => writeln!(out, "{style}{word:<8}{style:#} {topic:<11} {message}"),
        }
    });
    match printed {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed,
    }
}
