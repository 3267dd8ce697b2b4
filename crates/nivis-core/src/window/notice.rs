//! What the window protocol has to tell the log, and the words for it.

use std::fmt;

use super::Holder;
use crate::Error;
use crate::time::{UnixMs, format_duration};

/// How much attention a [`Notice`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Routine.
    Info,
    /// Worth a look.
    Warning,
    /// A worker id was lost, or the store forgot a write.
    Alarm,
}

/// Something that happened. It prints as a line for the log, which also says what it means.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Notice {
    Claimed { worker: u64 },
    ClaimedAhead { worker: u64, start: UnixMs, ahead_ms: i64 },
    Released { worker: u64 },
    StoreFailed(Error),
    StoreRecovered,
    ClockMoved { steps_back: u64, jumps_forward: u64 },
    Waiting { none_free: String, at_most_ms: i64 },
    Switching { behind_ms: i64 },
    CannotSwitch,
    WritesLost { worker: u64 },
    Lapsed { worker: u64, to: Holder },
    MayOverlap { worker: u64, with: Holder, from: UnixMs },
    Crowded { worker: u64 },
}

impl Notice {
    /// How much attention it needs.
    pub fn level(&self) -> Level {
        use Notice::*;
        match self {
            Claimed { .. } | Released { .. } | StoreRecovered => Level::Info,
            ClaimedAhead { .. } | StoreFailed(_) | Waiting { .. } => Level::Warning,
            ClockMoved { .. } | Switching { .. } | CannotSwitch => Level::Warning,
            WritesLost { .. } | Lapsed { .. } | MayOverlap { .. } | Crowded { .. } => Level::Alarm,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claimed { worker } => write!(f, "claimed worker {worker}"),
            Self::ClaimedAhead { worker, start, ahead_ms } => write!(
                f,
                "claimed worker {worker} from {start}, so the time in IDs is {} ahead until the \
                 clock catches up",
                format_duration(*ahead_ms)
            ),
            Self::Released { worker } => write!(f, "released worker {worker}"),
            Self::StoreFailed(why) => write!(f, "the store failed, and is being retried: {why}"),
            Self::StoreRecovered => f.write_str("the store answers again"),
            Self::ClockMoved { steps_back, jumps_forward } => {
                write!(f, "the clock moved abruptly: {steps_back} back, {jumps_forward} forward")
            }
            Self::Switching { behind_ms } => {
                let behind = format_duration(*behind_ms);
                write!(f, "the clock stepped back by {behind}; switching to other worker ids")
            }
            Self::CannotSwitch => f.write_str(
                "the clock stepped back and no other worker id is free, so the time in IDs is ahead \
                 until one is, or the clock catches up",
            ),
            Self::Waiting { none_free, at_most_ms } => {
                write!(f, "waiting up to {}, since {none_free}", format_duration(*at_most_ms))
            }
            Self::WritesLost { worker } => write!(
                f,
                "the store lost acknowledged writes of worker {worker}; writing its horizon back"
            ),
            Self::Lapsed { worker, to } => {
                write!(f, "worker {worker} lapsed and now belongs to {to}")
            }
            Self::MayOverlap { worker, with, from } => write!(
                f,
                "worker {worker} now belongs to {with}, and the store no longer shows that its \
                 grant is clear of ours; audit this worker's IDs from {from}"
            ),
            Self::Crowded { worker } => {
                write!(f, "another system has reached or come near worker {worker}; moving away")
            }
        }
    }
}
