//! Counters: the decisions behind segments and serials.
//!
//! A *counter* is a number in the store. Adding to it atomically, an *advance*, grants the process
//! the *range* of values from the old number up to, but not including, the new one. [`Machine`]
//! decides when to advance and by how much, and who gets which values. [`Lookups`] decides when an
//! unknown name is worth a question to the store.

mod held;
mod leap;
mod lookups;
mod machine;
mod mark;
mod rate;
mod step;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use leap::check_leap;
pub use lookups::{Lookups, Verdict};
pub use machine::{MAX_WAITERS, Machine, Ticket};
pub use mark::Mark;
pub use step::{DEFAULT_MAX_STEP, DEFAULT_STEP};

use crate::time::UnixMs;
use crate::{Error, Result, bail};

/// How far the order of a counter's values can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ordering {
    /// Values rise within each process, which serves them from ranges that it holds in memory.
    Trend,
    /// Each value is greater than every one returned, by any process, before it was asked for.
    Strict,
}

impl fmt::Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Trend => "trend",
            Self::Strict => "strict",
        })
    }
}

impl FromStr for Ordering {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "trend" => Ok(Self::Trend),
            "strict" => Ok(Self::Strict),
            _ => bail!(Config, "{text:?} is not an ordering; write \"trend\" or \"strict\""),
        }
    }
}

/// What a [`Machine`] is told about its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// Whether ranges are kept for later callers.
    pub ordering: Ordering,
    /// The smallest range to ask for. `None` follows the step stored with the counter.
    pub step: Option<i64>,
    /// The largest range to keep for later callers. `None` is [`DEFAULT_MAX_STEP`].
    pub max_step: Option<i64>,
    /// The first value too large to issue.
    pub end: i64,
    /// Whether to make the counter if it has never existed.
    pub create: bool,
}

/// What a caller wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    /// How many values, at least 1.
    pub count: i64,
    /// Whether they must follow one another without a gap.
    pub consecutive: bool,
}

/// The values that answer an [`Ask`], in rising order.
pub type Values = Vec<Range<i64>>;

/// A call to make on the store. A machine has at most one outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Read the mark and then the counter. In the other order, a raise between the two reads would
    /// look like another fall.
    Read,
    /// Make the counter unless it exists.
    Create,
    /// Advance the counter by this much.
    Advance(i64),
    /// Write [`Mark::Fallen`], unless the mark has changed since it was read.
    Report {
        /// What the new mark says.
        seen: i64,
        /// The mark that was read.
        replacing: Option<Mark>,
    },
}

/// A counter as a store holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CounterRow {
    /// Its name.
    pub name: String,
    /// The first value not yet granted: Leaf's `max_id`.
    pub next: i64,
    /// The smallest range that a node should ask for.
    pub step: i64,
    /// When it last changed, if the store knows.
    pub updated: Option<UnixMs>,
}

/// The store's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// To [`Request::Read`].
    Read(Option<Mark>, Option<CounterRow>),
    /// To [`Request::Advance`]: the grant, or `None` if there is no such counter.
    Advanced(Option<Range<i64>>),
    /// To [`Request::Advance`]: refused, as a mark has changed since the last read.
    Outdated,
    /// To [`Request::Read`]: why the whole store is marked.
    Stopped(Error),
    /// To [`Request::Create`] and [`Request::Report`].
    Written,
}

/// Why a caller gets no values. The driver words it, since it knows the counter's name and use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The counter is, or was, below values that had been granted.
    Fallen {
        /// The first value not known to have been granted.
        seen: i64,
    },
    /// Too few values remain below [`Rules::end`].
    Full {
        /// How many were asked for.
        asked: i64,
        /// How many remain at most.
        left: i64,
    },
    /// The counter does not exist.
    Missing,
    /// [`MAX_WAITERS`] callers are already waiting.
    Crowded,
    /// The store failed in a way that trying again will not mend.
    Failed(Error),
}
