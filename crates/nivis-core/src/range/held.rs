//! Values that were granted and not yet handed out.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Ask, Values};

/// Non-empty ranges in rising order. Values are taken from the low end only, so they rise.
#[derive(Debug, Default)]
pub(super) struct Held {
    ranges: VecDeque<Range<i64>>,
    /// One more than the last value that was handed out. No higher value has been.
    handed: Option<i64>,
    /// How many values have been handed out, and not given back.
    handed_count: i64,
}

impl Held {
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<i64>> {
        self.ranges.iter().cloned()
    }

    pub(super) fn len(&self) -> i64 {
        self.ranges().map(|range| range.end - range.start).sum()
    }

    pub(super) fn handed_count(&self) -> i64 {
        self.handed_count
    }

    /// Whether `value`, or a higher one, has been handed out.
    pub(super) fn has_passed(&self, value: i64) -> bool {
        self.handed.is_some_and(|handed| handed > value)
    }

    /// Adds a grant, joined to the last if they touch, so that one block can span both.
    pub(super) fn push(&mut self, grant: Range<i64>) {
        match self.ranges.back_mut() {
            _ if grant.is_empty() => {}
            Some(last) if last.end == grant.start => last.end = grant.end,
            _ => self.ranges.push_back(grant),
        }
    }

    /// Takes all that is asked for, or nothing. A block needs one range that is long enough, and
    /// the shorter ones before it are dropped, so that values still rise.
    pub(super) fn take(&mut self, ask: Ask) -> Option<Values> {
        if ask.consecutive {
            let short = self.ranges().position(|range| range.end - range.start >= ask.count)?;
            self.ranges.drain(..short);
        } else if self.len() < ask.count {
            return None;
        }
        let (mut values, mut owed) = (Values::with_capacity(1), ask.count);
        while owed > 0 {
            let part = self.take_below(self.ranges[0].start.saturating_add(owed));
            owed -= part.end - part.start;
            values.push(part);
        }
        Some(values)
    }

    /// Takes what the first range has below `limit`, which may be nothing.
    pub(super) fn take_below(&mut self, limit: i64) -> Range<i64> {
        let Some(first) = self.ranges.front_mut().filter(|first| first.start < limit) else {
            return 0..0;
        };
        let part = first.start..first.end.min(limit);
        first.start = part.end;
        if first.is_empty() {
            self.ranges.pop_front();
        }
        self.handed = Some(part.end);
        self.handed_count = self.handed_count.saturating_add(part.end - part.start);
        part
    }

    /// Takes unused values back, unless higher ones have been handed out since.
    pub(super) fn give_back(&mut self, unused: Range<i64>) {
        if unused.is_empty() || self.handed != Some(unused.end) {
            return;
        }
        self.handed = Some(unused.start);
        self.handed_count -= unused.end - unused.start;
        match self.ranges.front_mut() {
            Some(first) if first.start == unused.end => first.start = unused.start,
            _ => self.ranges.push_front(unused),
        }
    }

    /// Drops every range. Values that were handed out earlier can no longer be given back.
    pub(super) fn clear(&mut self) {
        self.ranges.clear();
        self.handed = None;
    }
}
