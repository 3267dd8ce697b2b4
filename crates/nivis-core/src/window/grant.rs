//! All that passes between leasing and issuing.

use crate::Error;
use crate::time::UnixMs;

/// The ticks of one worker id that the store has durably set aside for one issuer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The worker id.
    pub worker: u64,
    /// The first tick that may be used.
    pub start: UnixMs,
    /// The first tick that may not.
    pub horizon: UnixMs,
}

/// Whether an issuer may expect more grants. That decides whether its callers wait or fail.
#[derive(Clone, Copy, Debug)]
pub enum Supply<'a> {
    /// A worker id is held, and its renewals work.
    Renewing,
    /// No worker id is held, and one is being looked for.
    Seeking,
    /// No grant can be had at present, for this reason.
    Failing(&'a Error),
}

/// How far an issuer has come. It can be ahead of the clock, and grants must then be too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// The latest tick that was used, or must be used next. A renewal reaches a window past it.
    pub position: UnixMs,
    /// The first tick above every ID so far. A claim starts no lower.
    pub first_unused: UnixMs,
}

/// An issuer's word that it makes no more IDs on some worker ids. A release needs it.
#[derive(Debug)]
pub struct Stopped<F: Fn(u64) -> bool> {
    /// Says whether a worker id is one of them.
    pub workers: F,
    /// The first tick above every ID that was made on them.
    pub first_unused: UnixMs,
}
