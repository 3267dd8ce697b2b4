//! What a client can do to a key, with the meaning that Redis gives it. There is no I/O here.

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};
use serde::{Deserialize, Serialize};

use crate::state::Region;

/// What a key holds while it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// The latest value that it gave, or was set to.
    pub last: i64,
    /// When it expires, by the store's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<UnixMs>,
}

impl Count {
    pub(super) fn is_alive(&self, now: UnixMs) -> bool {
        self.deadline.is_none_or(|deadline| now < deadline)
    }
}

/// When a key is to expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// Whenever it would have.
    Keep,
    /// Not at all.
    Never,
    /// After so many milliseconds.
    After(i64),
    /// At this time.
    At(UnixMs),
}

/// The changes of a deadline that are wanted. To have no deadline counts as the latest one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeadlineTest {
    /// Whether the key must have one already, or must not.
    pub is_set: Option<bool>,
    /// How the new one must compare with the old.
    pub order: Option<std::cmp::Ordering>,
}

/// What a key must hold for a value to be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueTest {
    /// Anything, or nothing.
    Any,
    /// Nothing.
    Absent,
    /// Anything.
    Present,
    /// This value. A key that is absent counts as 0.
    Equal(i64),
}

impl ValueTest {
    /// Whether a key passes whose latest value is `last`.
    pub fn passes(self, last: Option<i64>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => last.is_none(),
            Self::Present => last.is_some(),
            Self::Equal(wanted) => last.unwrap_or(0) == wanted,
        }
    }
}

/// One act on a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    /// Changes nothing.
    Read,
    /// Takes so many values, which may be none. An absent key is made first, at 0.
    Take(u64),
    /// Makes the key, or raises it, with this as its latest value.
    Set(i64, ValueTest, Expiry),
    /// Changes its deadline.
    Expire(Expiry, DeadlineTest),
}

/// What an [`Act`] found, and did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// What the key held, if it was alive.
    pub before: Option<Count>,
    /// What it was changed to, unless the act did not apply.
    pub after: Option<Count>,
    /// The store's time.
    pub now: UnixMs,
}

impl Act {
    /// What becomes of the key `name`, or `None` if it stays as it is.
    pub(super) fn apply(
        self,
        name: &str,
        before: Option<Count>,
        now: UnixMs,
        region: Option<Region>,
    ) -> Result<Option<Count>> {
        let Count { last, deadline } = before.unwrap_or(Count { last: 0, deadline: None });
        let wanted = |expiry| match expiry {
            Expiry::Keep => deadline,
            Expiry::Never => None,
            Expiry::After(ms) => Some(now + ms),
            Expiry::At(time) => Some(time),
        };
        Ok(match self {
            Self::Read => None,
            Self::Take(count) => {
                let last = take(last, count, region).ok_or_else(|| {
                    error!(Exhausted, "key {name:?} is at {last}, and has no room for {count} more")
                })?;
                Some(Count { last, deadline })
            }
            Self::Set(_, test, _) if !test.passes(before.map(|count| count.last)) => None,
            Self::Set(value, ..) if value < last => bail!(
                Conflict,
                "key {name:?} is at {last}, and nothing lowers a live counter, since IDs would \
                 repeat; to give it a first value only while it is absent, use SETNX"
            ),
            Self::Set(last, _, expiry) => Some(Count { last, deadline: wanted(expiry) }),
            Self::Expire(expiry, DeadlineTest { is_set, order }) => {
                let end = |deadline: Option<UnixMs>| deadline.unwrap_or(UnixMs(i64::MAX));
                let passes = is_set.is_none_or(|is_set| is_set == deadline.is_some())
                    && order.is_none_or(|order| end(wanted(expiry)).cmp(&end(deadline)) == order);
                before.filter(|_| passes).map(|_| Count { last, deadline: wanted(expiry) })
            }
        })
    }
}

/// The last of the `count` values that follow `last` and belong to the region.
fn take(last: i64, count: u64, region: Option<Region>) -> Option<i64> {
    let Some(more) = count.checked_sub(1) else { return Some(last) };
    let (index, step) = region.map_or((0, 1), |region| (region.index, region.count));
    let (next, step) = (i128::from(last) + 1, i128::from(step));
    let first = next + (i128::from(index) - next).rem_euclid(step);
    (first + i128::from(more) * step).try_into().ok()
}
