//! What a witness keeps about one counter.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Result, record};

/// With more intervals than this, the oldest hole between them is closed.
const MAX_INTERVALS: usize = 64;

/// The values of a counter that a witness refuses.
///
/// Nodes take ranges from the main store in one order, and reach the witness in another. The *hole*
/// that a late range will fill therefore stays open for a while.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// Every value below this is refused, whether or not it was granted.
    pub closed: i64,
    /// The start and end of what it granted from there on, in order. No two of them touch.
    pub granted: Vec<(i64, i64)>,
    /// The counter's step, for making it again. It is 0 if that is not known.
    pub step: i64,
    /// The text that it was read from, which a swap must present unchanged.
    #[serde(skip)]
    text: Option<String>,
}

impl Seen {
    /// Reads a record from a store.
    pub fn from_text(text: String) -> Result<Self> {
        let seen: Self = record::decode(&text)?;
        Ok(Self { text: Some(text), ..seen })
    }

    /// The text that a store holds, or is to hold.
    pub fn to_text(&self) -> String {
        self.text.clone().unwrap_or_else(|| record::encode(self))
    }

    /// The end of all that it refuses. The main store's counter has been there.
    pub fn top(&self) -> i64 {
        self.granted.last().map_or(self.closed, |&(_, end)| end)
    }

    /// The first value that it would grant.
    pub fn first_open(&self) -> i64 {
        match self.granted.first() {
            Some(&(start, end)) if start <= self.closed => end,
            _ => self.closed,
        }
    }

    /// Whether it has granted any of `range`.
    pub fn overlaps(&self, range: &Range<i64>) -> bool {
        self.granted.iter().any(|&(start, end)| start < range.end && range.start < end)
    }

    /// Itself with `range` granted, or `None` if it refuses any of that.
    pub fn with(&self, range: &Range<i64>) -> Option<Self> {
        if range.start < self.closed || self.overlaps(range) {
            return None;
        }
        let mut granted = self.granted.clone();
        let at = granted.partition_point(|&(start, _)| start < range.start);
        granted.insert(at, (range.start, range.end));
        granted.dedup_by(|later, earlier| {
            let touches = earlier.1 == later.0;
            if touches {
                earlier.1 = later.1;
            }
            touches
        });
        let closed = if granted.len() > MAX_INTERVALS { granted.remove(0).1 } else { self.closed };
        Some(Self { closed, granted, step: self.step, text: None })
    }

    /// Itself, refusing every value below `to` as well.
    pub fn closed_below(&self, to: i64) -> Self {
        let closed = self.closed.max(to);
        let above = self.granted.iter().filter(|&&(_, end)| end > closed);
        let granted = above.map(|&(start, end)| (start.max(closed), end)).collect();
        Self { closed, granted, step: self.step, text: None }
    }

    /// The record of a counter that has granted nothing from `next` on.
    pub fn below(next: i64, step: i64) -> Self {
        Self { closed: next, step, ..Self::default() }
    }
}
