//! The record that goes with each counter in use.

use serde::{Deserialize, Serialize};

/// A record kept beside a counter, so that one node that finds it set back can stop the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Text", into = "Text")]
pub enum Mark {
    /// The counter was found below values that had been granted.
    Fallen {
        /// The first value not known to have been granted.
        seen: i64,
    },
    /// An operator raised the counter, or a node found it in use without a mark.
    Raised {
        /// Its next value after that.
        to: i64,
    },
    /// An operator stopped the counter for good. It counts as raised to the largest integer.
    Retired {
        /// A value above all that it granted, which is `i64::MAX` if no lower one is known.
        next: i64,
    },
}

impl Mark {
    /// A value that the counter is known to have reached.
    pub fn reached(self) -> i64 {
        match self {
            Self::Fallen { seen: reached } | Self::Raised { to: reached } => reached,
            Self::Retired { .. } => i64::MAX,
        }
    }

    /// Whether the counter waits to be raised.
    pub fn is_fallen(self) -> bool {
        matches!(self, Self::Fallen { .. })
    }

    /// Whether the counter has stopped for good.
    pub fn is_retired(self) -> bool {
        matches!(self, Self::Retired { .. })
    }
}

/// A mark as it is written. To a program that knows nothing of retiring, a retired counter is full.
#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Text {
    Fallen {
        seen: i64,
    },
    Raised {
        to: i64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retired: Option<i64>,
        /// Makes a witness's copy count over that of a store which has gone back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        revision: Option<u64>,
    },
}

impl From<Text> for Mark {
    fn from(text: Text) -> Self {
        match text {
            Text::Raised { retired: Some(next), .. } => Self::Retired { next },
            // Such a program writes this over the mark if it finds the counter deleted.
            Text::Fallen { seen: i64::MAX } => Self::Retired { next: i64::MAX },
            Text::Fallen { seen } => Self::Fallen { seen },
            Text::Raised { to, .. } => Self::Raised { to },
        }
    }
}

impl From<Mark> for Text {
    fn from(mark: Mark) -> Self {
        match mark {
            Mark::Fallen { seen } => Self::Fallen { seen },
            Mark::Raised { to } => Self::Raised { to, retired: None, revision: None },
            Mark::Retired { next } => {
                Self::Raised { to: i64::MAX, retired: Some(next), revision: Some(1) }
            }
        }
    }
}
