//! A report for people.

use std::io::{self, Write};

use nivis::UnixMs;

use super::gaps::{Gaps, Run};
use super::report::{Dated, Group, Place, Report, WorkerSeen};
use crate::table::{self, counted, grouped};

/// Lists at most `show` groups and IDs.
pub fn print(out: &mut impl Write, report: &Report, show: usize) -> io::Result<()> {
    let verdict = match report.repeated {
        0 => "No duplicates".to_owned(),
        repeated => format!("{} repeated", counted(repeated, "ID")),
    };
    let (ids, files) = (counted(report.ids, "ID"), counted(report.files.len() as u64, "file"));
    writeln!(out, "{verdict} among {ids} in {files}.")?;
    if report.bad_lines > 0 {
        writeln!(
            out,
            "{} could not be read, and may hide more.",
            counted(report.bad_lines, "line")
        )?;
    }
    writeln!(out, "\n  distinct  {}", grouped(report.distinct))?;
    if let Some(layout) = &report.layout {
        writeln!(out, "  layout    {layout}{}", if report.assumed { " (assumed)" } else { "" })?;
    }
    for range in &report.ranges {
        writeln!(
            out,
            "  smallest  {}\n  largest   {}",
            dated(&range.smallest),
            dated(&range.largest)
        )?;
    }
    if !report.workers.is_empty() {
        writeln!(out, "  workers   {} ({} in all)", runs(&report.workers), report.workers.len())?;
    }
    report.warnings.iter().try_for_each(|warning| writeln!(out, "  warning   {warning}"))?;

    if report.groups.iter().any(|group| group.from.is_some()) && show > 0 {
        writeln!(out)?;
        let rows: Vec<_> = report.groups.iter().take(show).map(group_row).collect();
        table::print(out, ["WORKER", "FROM", "TO", "REPEATED", "FILES"], &rows)?;
        more(out, (report.groups.len() - rows.len()) as u64)?;
    }
    if !report.duplicates.is_empty() {
        writeln!(out)?;
        let rows = report.duplicates.iter().map(|duplicate| {
            let places: Vec<_> = duplicate.places.iter().map(place).collect();
            [duplicate.id.clone(), grouped(duplicate.count), places.join("; ")]
        });
        table::print(out, ["ID", "TIMES", "WHERE"], &rows.collect::<Vec<_>>())?;
        more(out, report.repeated - report.duplicates.len() as u64)?;
    }
    report.gaps.iter().try_for_each(|gaps| print_gaps(out, gaps, show))
}

fn print_gaps(out: &mut impl Write, report: &Gaps, show: usize) -> io::Result<()> {
    let series = format!("{} series", grouped(report.series));
    match report.missing {
        0 => writeln!(out, "\nNo number is missing from {series}.")?,
        missing => writeln!(out, "\n{} missing from {series}.", counted(missing, "number"))?,
    }
    print_runs(out, &report.gaps, show)?;
    if !report.unexpected.is_empty() {
        writeln!(out, "\nThe ledger does not have these as issued:")?;
    }
    print_runs(out, &report.unexpected, show)
}

fn print_runs(out: &mut impl Write, runs: &[Run], show: usize) -> io::Result<()> {
    let row = |run: &Run| {
        let cause = run.cause.as_deref().map_or_else(|| "-".to_owned(), table::harmless);
        [table::harmless(&run.series), run.from.to_string(), run.to.to_string(), cause]
    };
    let rows: Vec<_> = runs.iter().take(show).map(row).collect();
    if !rows.is_empty() {
        writeln!(out)?;
        table::print(out, ["SERIES", "FROM", "TO", "CAUSE"], &rows)?;
    }
    more(out, (runs.len() - rows.len()) as u64)
}

fn more(out: &mut impl Write, left: u64) -> io::Result<()> {
    if left > 0 {
        writeln!(out, "and {} more; --show lists them", grouped(left))?;
    }
    Ok(())
}

fn dated(Dated { id, time }: &Dated) -> String {
    time.map_or_else(|| id.clone(), |time| format!("{id}  {time}"))
}

/// `0-3, 7, 9-10`.
fn runs(workers: &[WorkerSeen]) -> String {
    let run = |run: &[WorkerSeen]| match run {
        [first, .., last] => format!("{}-{}", first.worker, last.worker),
        _ => run[0].worker.to_string(),
    };
    workers.chunk_by(|a, b| a.worker + 1 == b.worker).map(run).collect::<Vec<_>>().join(", ")
}

fn group_row(group: &Group) -> [String; 5] {
    let time = |time: Option<UnixMs>| time.map_or_else(|| "-".to_owned(), |time| time.to_string());
    [
        group.worker.map_or_else(|| "-".to_owned(), |worker| worker.to_string()),
        time(group.from),
        time(group.to),
        grouped(group.repeated),
        group.files.iter().map(String::as_str).collect::<Vec<_>>().join(", "),
    ]
}

fn place(Place { file, count, lines, .. }: &Place) -> String {
    let numbers = lines.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    match (lines.len() as u64, *count) {
        (0, 1) => file.clone(),
        (0, count) => format!("{file} ({} times)", grouped(count)),
        (1, 1) => format!("{file} line {numbers}"),
        (known, count) => {
            format!("{file} lines {numbers}{}", if known < count { ", …" } else { "" })
        }
    }
}
