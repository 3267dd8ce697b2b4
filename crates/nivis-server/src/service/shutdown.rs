//! The phases of a stop, which every listener and connection follows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// A phase begins once and never ends. Asking whether it has begun takes no lock.
#[derive(Default)]
pub(crate) struct Phase {
    begun: AtomicBool,
    waiters: CancellationToken,
}

impl Phase {
    pub(crate) fn begin(&self) {
        self.begun.store(true, Relaxed);
        self.waiters.cancel();
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    pub(crate) fn wait(&self) -> WaitForCancellationFutureOwned {
        self.waiters.clone().cancelled_owned()
    }
}

/// The phases, in the order in which they begin.
#[derive(Default)]
pub(crate) struct Shutdown {
    /// Readiness fails and HTTP answers ask the client to reconnect. Everything is still served.
    pub(crate) unready: Phase,
    /// The listeners close.
    pub(crate) closing: Phase,
    /// Connections finish the request in hand and close.
    pub(crate) draining: Phase,
}
