//! What the server takes from its process: threads, signals and file descriptors.

use std::io;

use tokio::runtime::{self, Runtime};
use tokio::sync::watch;

use crate::listener::MAX_TURNED_AWAY;
use crate::options::Options;

/// Descriptors kept back from clients, so that a flood of them cannot cut off the store.
const RESERVED_FILES: usize = 128 + 2 * MAX_TURNED_AWAY;

/// On one core, a scheduler that shares work between threads would only add wake-ups.
pub(super) fn runtime() -> io::Result<Runtime> {
    let mut builder = match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => runtime::Builder::new_current_thread(),
        _ => runtime::Builder::new_multi_thread(),
    };
    builder.thread_name("nivis-serve").enable_all().build()
}

/// How often SIGTERM or Ctrl-C has come.
pub(super) fn count_stop_signals(runtime: &Runtime) -> io::Result<watch::Receiver<u32>> {
    let _inside = runtime.enter();
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];
    let (counter, count) = watch::channel(0);
    for mut signal in signals {
        let counter = counter.clone();
        runtime.spawn(async move {
            while signal.recv().await.is_some() {
                counter.send_modify(|count| *count += 1);
            }
        });
    }
    Ok(count)
}

/// How often SIGHUP has come.
#[cfg(unix)]
pub(super) fn count_hangups(runtime: &Runtime) -> io::Result<watch::Receiver<u32>> {
    use tokio::signal::unix::{SignalKind, signal};
    let _inside = runtime.enter();
    let (mut hangups, (counter, count)) = (signal(SignalKind::hangup())?, watch::channel(0));
    runtime.spawn(async move {
        while hangups.recv().await.is_some() {
            counter.send_modify(|count| *count += 1);
        }
    });
    Ok(count)
}

#[cfg(not(unix))]
pub(super) fn count_hangups(_: &Runtime) -> io::Result<watch::Receiver<u32>> {
    Ok(watch::channel(0).1)
}

/// Raises the limit on open files as far as needed and allowed, and keeps the cap below it.
pub(super) fn fit_connections_to_files(options: &mut Options) {
    let wanted = (options.max_connections + RESERVED_FILES) as u64;
    if let Ok(files) = rlimit::increase_nofile_limit(wanted)
        && files < wanted
    {
        let files = files as usize;
        options.max_connections = files.saturating_sub(RESERVED_FILES).max(files / 4);
        tracing::info!(
            "serving at most {} connections, since this process may open {files} files; raise \
             `ulimit -n` for more",
            options.max_connections
        );
    }
}
