//! Asks Sentinels which server is the primary.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nivis_core::{Error, ErrorKind, Result, error};
use tokio::time::timeout;

use super::endpoint::{Dialer, explain};
use crate::store::runtime::no_answer;
use crate::store::url::Host;

/// The server to write to.
#[derive(Clone, Debug)]
pub struct Primary {
    pub host: Host,
    /// How many of its replicas Sentinel does not call down, or does not show.
    pub replicas: u32,
    /// How many of those have `replica-announced no`. Sentinel may promote them like any other, but
    /// leaves them out of its list, so nobody can tell whether they are down.
    pub unannounced: u32,
}

pub struct Sentinels {
    hosts: Vec<Host>,
    /// The name under which they watch the primary.
    service: String,
    dialer: Dialer,
    /// How long each may take to answer.
    patience: Duration,
    /// The one to ask first. It moves on before each question, so a cancelled search still counts.
    first: AtomicUsize,
}

impl Sentinels {
    pub fn new(hosts: Vec<Host>, service: String, dialer: Dialer, call_timeout: Duration) -> Self {
        let patience = call_timeout / (hosts.len() as u32 + 1);
        Self { hosts, service, dialer, patience, first: AtomicUsize::new(0) }
    }

    pub async fn find(&self) -> Result<Primary> {
        let first = self.first.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for at in (0..self.hosts.len()).map(|n| (first + n) % self.hosts.len()) {
            self.first.store(at + 1, Ordering::Relaxed);
            let host = &self.hosts[at];
            let answer = timeout(self.patience, self.ask(host)).await;
            match answer.unwrap_or_else(|_| Err(no_answer(self.patience))) {
                Ok(primary) => {
                    self.first.store(at, Ordering::Relaxed);
                    return Ok(primary);
                }
                Err(cause) => causes.push(cause.context(host)),
            }
        }
        let passing = causes.iter().any(|cause| cause.kind().is_retryable());
        let kind = if passing { ErrorKind::Unavailable } else { ErrorKind::Store };
        let causes: Vec<_> = causes.iter().map(Error::to_string).collect();
        Err(Error::new(kind, format!("no Sentinel named the primary ({})", causes.join("; "))))
    }

    /// Asks another Sentinel first next time: this one's primary did not work, and it may be cut off.
    pub fn doubt(&self) {
        self.first.fetch_add(1, Ordering::Relaxed);
    }

    async fn ask(&self, host: &Host) -> Result<Primary> {
        let service = &self.service;
        let question = |subject| redis::cmd("SENTINEL").arg(subject).arg(service).clone();
        let mut connection = self.dialer.dial(host).await?;
        let address: Option<(String, u16)> = question("GET-MASTER-ADDR-BY-NAME")
            .query_async(&mut connection)
            .await
            .map_err(|cause| self.dialer.explain(cause))?;
        let (name, port) = address.ok_or_else(|| {
            error!(Store, "it watches nothing named {service:?}; check the option `sentinel`")
        })?;
        // An account that was given only the other two questions still works, without this count.
        let about: HashMap<String, String> =
            match question("MASTER").query_async(&mut connection).await {
                Err(cause) if cause.code() == Some("NOPERM") => HashMap::new(),
                reply => reply.map_err(explain)?,
            };
        let known = about.get("num-slaves").and_then(|count| count.parse().ok()).unwrap_or(0u32);
        let replicas: Vec<HashMap<String, String>> =
            question("REPLICAS").query_async(&mut connection).await.map_err(explain)?;
        // A `disconnected` replica counts. A promotion cuts the Sentinels' links to the promoted
        // one, and leaving it out would let the deposed primary grant with its other replicas.
        let is_up = |flags: &&String| !flags.split(',').any(|flag| flag == "s_down");
        let up = replicas.iter().filter_map(|replica| replica.get("flags")).filter(is_up).count();
        let unannounced = known.saturating_sub(replicas.len() as u32);
        Ok(Primary { host: Host { name, port }, replicas: up as u32 + unannounced, unannounced })
    }
}
