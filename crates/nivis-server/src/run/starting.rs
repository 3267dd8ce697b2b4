//! Starting the generators that are configured or preloaded, and going on without those that cannot.

use std::sync::Arc;
use std::time::Duration;

use nivis::internal::error;
use nivis::{Error, ErrorKind, Nivis, Result};
use tokio::task::JoinSet;

use crate::options::Options;

/// The pause before a generator that could not start is tried again.
const RETRY: Duration = Duration::from_secs(5);

/// Starts them all at once. One whose own settings are at fault is left out, if another can start.
/// Any other failure may be this host's alone, or pass, so it stops the start.
pub(super) async fn start_all(nivis: &Nivis, options: &Options) -> Result<()> {
    let mut starts = JoinSet::new();
    for name in options.required(nivis) {
        let (nivis, name) = (nivis.clone(), name.clone());
        starts.spawn_blocking(move || {
            let started = nivis.generator(&name).map_err(|cause| blame(&nivis, &name, cause));
            (name, started)
        });
    }
    let (mut any_started, mut first_fault) = (false, None);
    while let Some(ended) = starts.join_next().await {
        match ended.map_err(|cause| error!(Closed, "a start was cut short: {cause}"))? {
            (_, Ok(_)) => any_started = true,
            (name, Err(cause))
                if matches!(cause.kind(), ErrorKind::Config | ErrorKind::Exhausted)
                    && !options.must_start_all =>
            {
                first_fault.get_or_insert_with(|| cause.clone());
                nivis.show_failure(&name, cause);
            }
            (_, Err(cause)) => return Err(cause),
        }
    }
    first_fault.filter(|_| !any_started).map_or(Ok(()), Err)
}

/// Settings that differ from those in the store are a bad configuration, which no restart mends.
fn blame(nivis: &Nivis, name: &str, cause: Error) -> Error {
    match cause.kind() == ErrorKind::Conflict && nivis.is_misconfigured(name) {
        true => error!(Config, "{cause}"),
        false => cause,
    }
}

/// Starts in the background those that are not running, and tries until the result is dropped.
pub(super) fn keep_starting(nivis: &Nivis, options: &Options) -> JoinSet<()> {
    let nivis = Arc::new(nivis.clone());
    let missing = options.required(&nivis).filter(|name| nivis.started(name).is_none());
    missing.map(|name| persist(Arc::clone(&nivis), name.clone())).collect()
}

async fn persist(nivis: Arc<Nivis>, name: String) {
    let mut said = None;
    while let Err(cause) = nivis.generator_async(&name).await {
        if said.replace(cause.kind()) != Some(cause.kind()) {
            tracing::error!(generator = name, "unavailable, and tried every {RETRY:?}: {cause}");
        }
        nivis.show_failure(&name, cause);
        tokio::time::sleep(RETRY).await;
    }
    tracing::info!(generator = name, "started");
}
