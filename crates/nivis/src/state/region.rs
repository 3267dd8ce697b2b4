//! Regions: stores that never talk to each other, and still issue no ID in common.

use std::fmt;
use std::str::FromStr;

use nivis_core::{Error, Result, error};
use serde::{Deserialize, Serialize};

/// Each region takes a share of the worker ids, and the default layout has this many.
const MAX_COUNT: u64 = 1024;

/// One of several stores that share out all worker ids and counter values. It is written
/// `INDEX/COUNT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Which one it is, counted from 0.
    pub index: u64,
    /// How many there are, or may be later.
    pub count: u64,
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Region {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok();
        let parts =
            text.split_once('/').and_then(|(index, count)| number(index).zip(number(count)));
        let fits = |&(index, count): &(u64, u64)| index < count && (2..=MAX_COUNT).contains(&count);
        parts.filter(fits).map(|(index, count)| Self { index, count }).ok_or_else(|| {
            error!(
                Config,
                "{text:?} is not a region; write INDEX/COUNT, such as 0/2, with a count from 2 to \
                 {MAX_COUNT} and an index below it"
            )
        })
    }
}
