//! The stores themselves: their settings, their standing and their clocks.

use std::time::Instant;

use nivis_core::time::format_duration;
use nivis_core::{ErrorKind, Result};

use super::{Report, Verdict};
use crate::Nivis;
use crate::state::is_unused;
use crate::state::witness::End;
use crate::store::{Access, Finding, Severity, Store};

/// An offset that makes IDs of different hosts sort visibly out of order.
const NOTABLE_OFFSET_MS: i64 = 1000;

/// How far this host's clock is ahead of a store's, give or take `doubt_ms`.
pub(super) struct Offset {
    ahead_ms: i64,
    doubt_ms: i64,
}

/// Gives the offset of each store that has a clock, or `None` if some store cannot be used at all.
pub(super) fn examine(nivis: &Nivis, report: &mut Report) -> Result<Option<Vec<Option<Offset>>>> {
    let stores = &nivis.registry.context.stores;
    if !stores.is_named() {
        let message = "no store is named, so only this user's processes on this host share one; \
                       another user, host or container would issue the same IDs from a file of its \
                       own; to share one, continue this store in it with `nivis store move`";
        report.add(Verdict::Warning, "store", message);
    }
    let inspected = |store: Result<Store>| store.and_then(|it| Ok((it.inspect()?, it)));
    let all: Vec<_> = stores.connect().into_iter().map(inspected).collect();
    let witness = stores.connect_witness(Access::Look).map(inspected);
    let is_durable = |inspected: &Result<(Vec<Finding>, Store)>| {
        inspected.as_ref().is_ok_and(|it| it.0.iter().all(|it| it.severity != Severity::Lossy))
    };
    let excuse = |is_covered: bool, by: &'static str| match stores.allows_lossy() {
        _ if is_covered => Some(by),
        true => Some(" (allow_lossy_store accepts it)"),
        false => None,
    };
    let of_stores = excuse(witness.as_ref().is_some_and(is_durable), " (the witness covers it)");
    let of_witness = excuse(all.iter().all(is_durable), " (the store covers it)");
    let mut clocks = Vec::new();
    for inspected in all {
        let offset = inspected.and_then(|(findings, store)| {
            report_findings(&store, "store", findings, of_stores, report);
            inspect(nivis, &store, report)
        });
        match offset {
            Ok(offset) => clocks.push(Some(offset)),
            Err(cause) if cause.kind() == ErrorKind::Config => return Err(cause),
            Err(cause) => {
                report.add(Verdict::Failure, "connection", cause);
                clocks.push(None);
            }
        }
    }
    match witness {
        Some(Ok((findings, it))) => report_findings(&it, "witness", findings, of_witness, report),
        Some(Err(cause)) if cause.kind() == ErrorKind::Config => return Err(cause),
        Some(Err(cause)) => {
            report.add(Verdict::Failure, "connection", cause);
            return Ok(None);
        }
        None => {}
    }
    let Some(clocks) = clocks.into_iter().collect() else { return Ok(None) };
    match stores.admit(true).and_then(|()| stores.watch()) {
        Ok(main) => main.known().0.mark(&main.store).map(|mark| report.add_shared("store", mark)),
        Err(cause) => {
            report.add(Verdict::Failure, "store", cause);
            return Ok(None);
        }
    };
    for end in [End::Store, End::Witness].into_iter().filter(|&end| stores.mended(end) > 0) {
        let message = format!(
            "the {end} has lost writes, and the other must lose none until both are level; start a \
             node, or run `nivis store sync`"
        );
        report.add(Verdict::Warning, "witness", message);
    }
    Ok(Some(clocks))
}

/// `excuse` says why a setting that may lose writes is accepted, if it is.
fn report_findings(
    store: &Store,
    topic: &'static str,
    findings: Vec<Finding>,
    excuse: Option<&str>,
    report: &mut Report,
) {
    report.add(Verdict::Ok, "connection", format!("{} answers", store.describe()));
    for finding in findings {
        let (verdict, note) = match (finding.severity, excuse) {
            (Severity::Ok, _) => (Verdict::Ok, ""),
            (Severity::Warning, _) => (Verdict::Warning, ""),
            (Severity::Failure, _) | (_, None) => (Verdict::Failure, ""),
            (_, Some(excuse)) => (Verdict::Warning, excuse),
        };
        report.add(verdict, topic, finding.message + note);
    }
}

fn inspect(nivis: &Nivis, store: &Store, report: &mut Report) -> Result<Option<Offset>> {
    let context = &nivis.registry.context;
    if is_unused(store) == Ok(true) {
        let message = format!(
            "{} is empty; if IDs have been issued before, it is the wrong store and would repeat \
             them, so check its URL",
            store.describe()
        );
        report.add(Verdict::Warning, "store", message);
    }
    let asked = Instant::now();
    Ok(store.now()?.map(|theirs| {
        // The store read its clock at some point of the round trip, so half of that is the error.
        let doubt_ms = asked.elapsed().as_millis() as i64 / 2 + 1;
        Offset { ahead_ms: context.host.clock.wall() - doubt_ms - theirs, doubt_ms }
    }))
}

/// `is_refused` says that a generator in use did not start for its `max_skew`. Generators compare
/// their clock with the window store's, which comes last.
pub(super) fn report_clocks(clocks: &[Option<Offset>], is_refused: bool, report: &mut Report) {
    for (at, offset) in clocks.iter().enumerate() {
        let Some(Offset { ahead_ms, doubt_ms }) = *offset else {
            report.add(Verdict::Ok, "clock", "this store has no clock of its own to compare with");
            continue;
        };
        let (verdict, remedy) = match ahead_ms.abs() - doubt_ms {
            _ if is_refused && at + 1 == clocks.len() => {
                (Verdict::Failure, ", more than max_skew; run NTP on both")
            }
            ..=NOTABLE_OFFSET_MS => (Verdict::Ok, ""),
            _ => (Verdict::Warning, "; run NTP on both"),
        };
        let (by, side) =
            (format_duration(ahead_ms), if ahead_ms > 0 { "ahead of" } else { "behind" });
        let store = if at == 0 { "store" } else { "window store" };
        report.add(
            verdict,
            "clock",
            format!("this host is {by} (±{doubt_ms}ms) {side} the {store}{remedy}"),
        );
    }
}
