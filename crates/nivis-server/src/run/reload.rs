//! Reloading: all of the configuration on SIGHUP, and tokens and certificates when their files change.
//!
//! A changed file is read with the configuration that is in force, so an edit of that which is
//! unfinished or wrong never holds up the withdrawal of a token.

use std::sync::Arc;
use std::time::Duration;

use nivis::{Config, Nivis, Result};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{process, starting};
use crate::options::Files;
use crate::service::{Service, on_thread};

/// How often the files are looked at. One is read when it has stayed the same for this long.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Reads the configuration again from where it came.
pub(super) type Reread = Arc<dyn Fn() -> Result<Config> + Send + Sync>;

pub(super) struct Reloader {
    pub config: Config,
    pub reread: Reread,
    pub hangups: watch::Receiver<u32>,
}

impl Reloader {
    /// Replaces `service` again and again. It never ends.
    pub async fn run(mut self, mut service: Arc<Service>) {
        // A configuration that was refused stays so, however many files are read meanwhile.
        let mut is_config_refused = false;
        loop {
            let _starting = starting::keep_starting(service.nivis(), service.options());
            let mut tried = service.options().files.clone();
            service = loop {
                let is_hangup = tokio::select! {
                    Ok(()) = self.hangups.changed() => true,
                    settled = change_of(&tried) => {
                        tried = settled;
                        false
                    }
                };
                let (old, config) = (Arc::clone(&service), self.config.clone());
                let reread = is_hangup.then(|| Arc::clone(&self.reread));
                let outcome = on_thread(move || match reread {
                    Some(reread) => reload_all(&old, reread()?).map(Some),
                    None => reload_files(&old, config),
                });
                let Some(outcome) = outcome.await.flatten().transpose() else { continue };
                if is_hangup {
                    is_config_refused = outcome.is_err();
                }
                service.metrics().count_reload(outcome.is_ok(), is_config_refused);
                match outcome {
                    Ok((next, config)) => {
                        self.config = config;
                        log_success(service.nivis(), next.nivis(), is_hangup);
                        break next;
                    }
                    Err(cause) => tracing::error!("not reloaded, so nothing has changed: {cause}"),
                }
            };
            tokio::spawn(close_leaving(service.nivis().clone()));
        }
    }
}

/// Ends when the files differ from `known`, and have come to rest.
async fn change_of(known: &Files) -> Files {
    if known.is_empty() {
        return std::future::pending().await;
    }
    let mut seen = known.clone();
    loop {
        sleep(LOOK_EVERY).await;
        let files = known.clone();
        let Ok(now) = on_thread(move || files.now()).await else { continue };
        if now == seen && now != *known {
            return now;
        }
        seen = now;
    }
}

fn reload_all(old: &Service, config: Config) -> Result<(Arc<Service>, Config)> {
    let mut options = old.options().reread(&config)?;
    let nivis = old.nivis().reconfigure(&config)?;
    process::fit_connections_to_files(&mut options);
    Ok((old.replace(nivis, options), config))
}

/// Gives `None` if a file changed while it was being read.
fn reload_files(old: &Service, config: Config) -> Result<Option<(Arc<Service>, Config)>> {
    let mut options = old.options().reread(&config)?;
    if options.files.now() != options.files {
        return Ok(None);
    }
    options.check_whole_since(old.options())?;
    options.max_connections = old.options().max_connections;
    Ok(Some((old.replace(old.nivis().clone(), options), config)))
}

fn log_success(old: &Nivis, new: &Nivis, is_hangup: bool) {
    if !is_hangup {
        return tracing::info!("reloaded tokens and certificates");
    }
    let (before, after) = (old.configured(), new.configured());
    let added = Vec::from_iter(after.iter().filter(|it| !before.contains(it)));
    let removed = Vec::from_iter(before.iter().filter(|it| !after.contains(it)));
    let kept = after.iter().filter(|it| before.contains(it));
    let changed = Vec::from_iter(kept.filter(|it| !old.agrees_on(it, new)));
    tracing::info!(?added, ?changed, ?removed, "reloaded the configuration");
}

async fn close_leaving(nivis: Nivis) {
    loop {
        let nivis = nivis.clone();
        let Ok(Some(pause)) = on_thread(move || nivis.close_leaving()).await else { return };
        sleep(pause).await;
    }
}
