//! What nivis takes from the machine that it runs on: clocks, threads, random bits and waiting.

pub(crate) mod clock;
pub(crate) mod fork;
pub(crate) mod pool;
pub(crate) mod ticker;
mod timer;
pub(crate) mod wait;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use nivis_core::{Result, error};

/// The clock, the limits and the threads that the generators of one `Nivis` run under.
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
    /// Makes the store calls of every time-based generator.
    pub leases: Arc<pool::Pool>,
    /// Asks other systems which worker ids they hold.
    pub lookouts: Arc<pool::Pool>,
}

/// 64 bits from the operating system.
pub(crate) fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| {
        error!(Unavailable, "the system gave no random bits: {cause}").caused_by(cause)
    })
}

thread_local! {
    static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Whether [`spawn`] started this thread. The application's code runs there only as a `Clock` or a
/// log subscriber, and must not wait for what that very thread has to do.
pub(crate) fn is_background_thread() -> bool {
    IS_BACKGROUND.get()
}

/// Runs `work`, and turns a panic into an error, so that whoever waits for it gets an answer.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        error!(
            Unavailable,
            "a background thread panicked ({text}); if that was in this program's `Clock` or log \
             subscriber, mend it, and otherwise report it as a bug in nivis"
        )
    })
}

/// Logs as `tracing`'s macro of that level does, and goes on even if the subscriber panics. Call it
/// outside any lock that a caller takes, since a subscriber may block, or ask for an ID.
macro_rules! log {
    ($level:ident, $($event:tt)+) => {
        drop($crate::host::contain(|| tracing::$level!($($event)+)))
    };
}
pub(crate) use log;

/// Starts a named background thread.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.to_owned()).spawn(|| {
        IS_BACKGROUND.set(true);
        work();
    });
    started.map(drop).map_err(|cause| {
        error!(Overloaded, "cannot start a thread: {cause}; raise the process's limits")
            .caused_by(cause)
    })
}
