//! Every ID that any process was given, and the checks on them.

use std::collections::HashMap;
use std::ops::Range;

use nivis_core::time::UnixMs;
use nivis_core::window::{Rules, Span};

#[derive(Default)]
pub struct Ledger {
    issued: HashMap<(u64, UnixMs), Vec<Range<u64>>>,
}

impl Ledger {
    /// Returns whether the span repeats an ID.
    pub fn record(&mut self, span: Span, rules: &Rules) -> bool {
        let sequences = span.sequence..span.sequence + span.count;
        assert!(span.count > 0 && sequences.end <= rules.geometry.sequences, "{span:?} spills");
        assert!(rules.workers.contains(&span.worker), "{span:?} is on a forbidden worker");
        assert!(span.tick >= rules.first_tick, "{span:?} is not above `above`");
        assert_eq!(span.tick, rules.geometry.tick_of(span.tick), "not a whole tick");
        let earlier = self.issued.entry((span.worker, span.tick)).or_default();
        let overlaps = |old: &Range<u64>| old.start < sequences.end && sequences.start < old.end;
        let repeats = earlier.iter().any(overlaps);
        earlier.push(sequences);
        repeats
    }
}

/// Checks the order for a worker field above the sequence and, with one lane, below it too.
pub fn assert_rises(last: Span, next: Span, rules: &Rules) {
    let end = last.sequence + last.count;
    let mut rises = (next.tick, next.worker, next.sequence) >= (last.tick, last.worker, end);
    if rules.lanes == 1 {
        rises &= (next.tick, next.sequence) >= (last.tick, end);
    }
    assert!(rises, "descent: {next:?} after {last:?}");
}
