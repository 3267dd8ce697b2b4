//! The private runtime on which the network stores run, so that callers need none of their own.

use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use nivis_core::time::format_duration;
use nivis_core::{Error, Result, error};
use tokio::runtime::{Builder, Handle, Runtime};

/// The runtime of one process, and a place for that of a child forked from it. A lock here could
/// be held at the moment of a fork, and the child would wait on it for ever.
struct Started {
    pid: u32,
    runtime: Runtime,
    child: OnceLock<Box<Started>>,
}

/// This process's runtime, started on first use. A forked child gets its own.
pub(super) fn handle() -> Result<&'static Handle> {
    static FIRST: OnceLock<Box<Started>> = OnceLock::new();
    let pid = std::process::id();
    let mut place = &FIRST;
    loop {
        match place.get() {
            Some(started) if started.pid == pid => return Ok(started.runtime.handle()),
            Some(ancestor) => place = &ancestor.child,
            None => {
                let started = Started { pid, runtime: start()?, child: OnceLock::new() };
                if let Err(late) = place.set(Box::new(started)) {
                    late.runtime.shutdown_background();
                }
            }
        }
    }
}

fn start() -> Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("nivis-store")
        .enable_all()
        .build()
        .map_err(|cause| {
            error!(Unavailable, "cannot start the store's threads: {cause}").caused_by(cause)
        })
}

/// Installs a process-wide provider of cryptography, unless the application has.
///
/// That choice is the application's, so call this only where a driver leaves no other way:
/// ZooKeeper's for any TLS, and MySQL's for `verify-ca`. They would panic without one.
pub(super) fn ensure_process_wide_tls() {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Runs `work` and blocks until it ends. After `timeout` it is dropped wherever it stands, so a
/// connection that it was using must be dropped with it and never used again.
pub(super) fn call<T: Send + 'static>(
    timeout: Duration,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    handle()?.spawn(async move {
        let outcome = tokio::time::timeout(timeout, work).await;
        let _ = sender.send(outcome.unwrap_or_else(|_| Err(no_answer(timeout))));
    });
    // The second deadline matters only if the runtime itself is stuck.
    receiver.recv_timeout(timeout * 2).unwrap_or_else(|cause| match cause {
        mpsc::RecvTimeoutError::Timeout => Err(no_answer(timeout)),
        mpsc::RecvTimeoutError::Disconnected => {
            Err(error!(Unavailable, "the driver failed on an answer that it did not expect"))
        }
    })
}

/// The error for a call that ran out of time.
pub(super) fn no_answer(timeout: Duration) -> Error {
    error!(Unavailable, "no answer within {}", format_duration(timeout.as_millis() as i64))
}
