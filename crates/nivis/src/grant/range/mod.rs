//! Drives `nivis_core::range`: takes ranges from counters, for segments and serials.
//!
//! Each counter in use has a [`RangeDriver`]. One pool of threads makes the store calls of them all.

mod driver;
pub(crate) mod ledger;
pub(crate) mod marks;
pub(crate) mod orderings;
mod recent;
mod seams;
mod stored;
mod stride;
mod tags;

use std::ops::Range;

use nivis_core::Result;
use nivis_core::range::{Ordering, Rules};

pub(crate) use self::driver::RangeDriver;
pub(crate) use self::orderings::Wish;
pub(crate) use self::recent::Recent;
pub(crate) use self::stored::{OnMade, Stored};
pub use self::stride::Series;
pub(crate) use self::stride::Stride;
pub(crate) use self::tags::Ranges;
use crate::config::Section;
use crate::host::pool::now;
pub use crate::store::CounterKind;
use crate::store::MAX_STEP;

/// The remedy for a tag that the store does not know. Another system may have counted under its name.
pub(crate) const MAKE_TAG: &str =
    "make a tag with `nivis counter add`, with --start above any value that is already in use";

/// The remedy for a counter that is retired.
pub(crate) const SUCCEED: &str = "a successor must start above every value in use, with the same \
    increment and offset, or begin with text that no old ID can begin with";

/// What this process holds of one counter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CounterStatus {
    /// The counter's name in the store.
    pub name: String,
    /// Its ordering.
    pub ordering: Ordering,
    /// The current size of a refill; 0 before the first, and in strict order.
    pub step: u64,
    /// The values held and not yet issued, lowest first: the range in use, and then any that was
    /// fetched ahead, even if the two touch. With an `increment`, or in a region, only
    /// some of the values in each range are the counter's.
    pub ranges: Vec<Range<u64>>,
    /// How many those are.
    pub left: u64,
    /// How much of all that the counter can hold is known to be used, from 0 to 1.
    pub fullness: f64,
    /// How many callers are waiting for the store.
    pub waiting: usize,
    /// How many ranges the store has granted.
    pub refills: u64,
    /// How many calls to the store have failed.
    pub refill_failures: u64,
    /// Whether it was found below values already granted, and waits to be raised.
    pub fallen: bool,
}

/// The settings that segments and serials share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plan {
    pub rules: Rules,
    /// The first value and the stored step of the counter, if it has to be made.
    pub start: i64,
    pub step: i64,
    /// `None` follows the stride that is recorded.
    pub stride: Option<Stride>,
}

impl Plan {
    /// Reads `ordering`, `start`, `step`, `max_step`, `increment` and `offset` over these defaults.
    pub fn read(self, section: &mut Section<'_>) -> Result<Self> {
        let rules = self.rules;
        let choices = [("trend", Ordering::Trend), ("strict", Ordering::Strict)];
        let ordering = section.choice("ordering", &choices)?.unwrap_or(rules.ordering);
        let mut integer = |key, low, high: i64| {
            Ok(section.integer(key, low..=high.unsigned_abs())?.map(u64::cast_signed))
        };
        let start: Result<_> = integer("start", 0, rules.end - 1);
        let (start, step) = (start?, integer("step", 1, MAX_STEP)?);
        let max_step = integer("max_step", 1, MAX_STEP)?;
        if let (Some(step), Some(max_step)) = (step, max_step)
            && max_step < step
        {
            let problem = format!("{max_step} is below step, {step}; use {step} or more");
            return Err(section.error("max_step", problem));
        }
        let increment = section.integer("increment", 1..=MAX_STEP.unsigned_abs())?;
        let stride =
            Stride::new(increment, section.integer("offset", 0..=MAX_STEP.unsigned_abs())?)
                .map_err(|problem| section.error("offset", problem))?;
        let default_max = rules.max_step.map(|max| max.max(step.unwrap_or(0)));
        Ok(Self {
            rules: Rules {
                ordering,
                step: step.or(rules.step),
                max_step: max_step.or(default_max),
                ..rules
            },
            start: start.unwrap_or(self.start),
            step: step.unwrap_or(self.step.min(max_step.unwrap_or(MAX_STEP))),
            stride,
        })
    }
}
