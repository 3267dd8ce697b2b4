//! What nivis takes from the machine that it runs on: clocks, threads, random bits and waiting.

pub(crate) mod clock;
pub(crate) mod fork;
pub(crate) mod wait;

use std::sync::Arc;
use std::time::Duration;

use nivis_core::{Result, error};

/// The clock and the limits that the generators of one `Nivis` run under.
pub(crate) struct Environment {
    pub clock: Arc<dyn clock::Clock>,
    /// Whether the application supplied the clock.
    pub clock_is_injected: bool,
    /// How long a call may wait without progress.
    pub timeout: Duration,
    /// Whether generators are started only to learn if they can be.
    pub is_rehearsal: bool,
    /// The process that opened the `Nivis`.
    pub process: fork::Process,
}

/// 64 bits from the operating system.
pub(crate) fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| {
        error!(Unavailable, "the system gave no random bits: {cause}").caused_by(cause)
    })
}

/// Starts a named background thread.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.to_owned()).spawn(work);
    started.map(drop).map_err(|cause| {
        error!(Overloaded, "cannot start a thread: {cause}; raise the process's limits")
            .caused_by(cause)
    })
}
