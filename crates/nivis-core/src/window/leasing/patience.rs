//! How long to wait when every worker id is taken, and what to say about it.

use super::search::Listing;
use super::{Leaser, Tenure, WorkerRecord};
use crate::time::UnixMs;
use crate::window::Demand;
use crate::{Error, error};

/// The longest wait for a worker id, however long the window. With long ticks, a window lasts days.
const MAX_PATIENCE_MS: i64 = 120_000;

/// How many holders an error names.
const NAMED_HOLDERS: usize = 8;

impl Leaser {
    /// How much longer to wait for worker ids, having waited `waited_ms`. `None` means not at all,
    /// because the time is up or too few of them can lapse within it. `still_ms` says for how long a
    /// pinned id's record has been seen unchanged.
    pub(super) fn patience_ms(
        &self,
        listing: &Listing,
        waited_ms: i64,
        still_ms: impl Fn(u64) -> i64,
        now: UnixMs,
        demand: Demand,
    ) -> Option<i64> {
        let rules = &self.rules;
        let whole_ms = match rules.pinned {
            true => MAX_PATIENCE_MS,
            false => MAX_PATIENCE_MS.min(rules.window_ms + rules.reach_ms()),
        };
        let left_ms = Some(whole_ms - waited_ms).filter(|&ms| ms > 0 && !rules.is_rehearsal)?;
        let may_come = |&(&worker, record): &(&u64, &WorkerRecord)| {
            let Tenure { horizon, released, .. } = record.current;
            if self.reserved.taken.contains(&worker) || self.held().any(|held| held == worker) {
                return false;
            }
            if rules.pinned {
                return record.window_ms - still_ms(worker) <= left_ms
                    || horizon + rules.max_skew_ms <= now + left_ms;
            }
            // A running holder keeps its horizon a window ahead of its own clock, and may be stopping.
            let usual_ms = record.window_ms + rules.reach_ms() + rules.max_skew_ms;
            self.rules.is_free(record, now + left_ms, demand)
                || (!released && record.window_ms <= whole_ms && horizon <= now + usual_ms)
        };
        let missing = rules.lanes - self.held().count();
        (listing.iter().filter(may_come).count() >= missing).then_some(left_ms)
    }

    /// Names those who have the worker ids.
    pub(super) fn none_free(&self, listing: &Listing, now: UnixMs, demand: Demand) -> String {
        let is_busy = |record: &WorkerRecord| match self.rules.pinned {
            true => !record.current.released,
            false => !self.rules.is_free(record, now, demand),
        };
        let mut busy: Vec<_> = listing.iter().filter(|(_, record)| is_busy(record)).collect();
        let more = busy.len().saturating_sub(NAMED_HOLDERS);
        if more > 0 {
            busy.sort_by_key(|(_, record)| record.current.horizon);
        }
        let name = |(worker, WorkerRecord { current, .. }): (&u64, &WorkerRecord)| {
            let verb = if current.released { "was used" } else { "is held" };
            format!("{worker} {verb} by {} until {}", current.holder, current.horizon)
        };
        let mut holders: Vec<_> = busy.into_iter().take(NAMED_HOLDERS).map(name).collect();
        if more > 0 {
            holders.push(format!("and {more} more that end no sooner"));
        }
        if !self.reserved.taken.is_empty() {
            holders.push(format!("{} are reserved by another system", self.reserved.taken.len()));
        }
        let (low, high) = (self.rules.workers.start(), self.rules.workers.end());
        format!("no worker id from {low} to {high} is free: {}", holders.join(", "))
    }

    pub(super) fn give_up(&self, none_free: &str) -> Error {
        let other = if self.rules.pinned { "pin another id" } else { "allow more ids" };
        error!(
            NoWorker,
            "{none_free}; stop a holder, or {other} that no other store or system uses"
        )
    }
}
