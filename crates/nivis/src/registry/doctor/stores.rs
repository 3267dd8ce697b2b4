//! The stores themselves: their settings, their standing and their clocks.

use std::time::Instant;

use nivis_core::time::format_duration;
use nivis_core::{ErrorKind, Result};

use super::{Report, Verdict};
use crate::Nivis;
use crate::state::is_unused;
use crate::store::{Severity, Store};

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
    let mut clocks = Vec::new();
    for store in stores.connect() {
        match store.and_then(|store| inspect(nivis, &store, report)) {
            Ok(offset) => clocks.push(Some(offset)),
            Err(cause) if cause.kind() == ErrorKind::Config => return Err(cause),
            Err(cause) => {
                report.add(Verdict::Failure, "connection", cause);
                clocks.push(None);
            }
        }
    }
    let Some(clocks) = clocks.into_iter().collect() else { return Ok(None) };
    match stores.admit(true).and_then(|()| stores.watch()) {
        Ok(main) => main.known().0.mark(&main.store).map(|mark| report.add_shared("store", mark)),
        Err(cause) => {
            report.add(Verdict::Failure, "store", cause);
            return Ok(None);
        }
    };
    Ok(Some(clocks))
}

fn inspect(nivis: &Nivis, store: &Store, report: &mut Report) -> Result<Option<Offset>> {
    let (context, findings) = (&nivis.registry.context, store.inspect()?);
    report.add(Verdict::Ok, "connection", format!("{} answers", store.describe()));
    for finding in findings {
        let (verdict, note) = match finding.severity {
            Severity::Ok => (Verdict::Ok, ""),
            Severity::Warning => (Verdict::Warning, ""),
            Severity::Failure => (Verdict::Failure, ""),
            _ if context.stores.allows_lossy() => {
                (Verdict::Warning, " (allow_lossy_store accepts it)")
            }
            _ => (Verdict::Failure, ""),
        };
        report.add(verdict, "store", finding.message + note);
    }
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
