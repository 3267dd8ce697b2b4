//! Connections to the primary, shared so that a locked row holds up only its own writers.
//!
//! 1. A connection goes back to the pool only after a whole answer. A call that times out drops it.
//! 2. A write is sent again only when the server has said that it changed nothing.
//! 3. Writes to one row queue here and not on the server, so they occupy one connection.
//! 4. Records have connections of their own, and so have rows that were lately found locked.
//! 5. Once durability is demanded, a new connection carries no write until its server is judged.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nivis_core::{Result, error};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::statement::{Cause, Effect, Fault, Row, RowKey, Statement};
use super::tls::SslMode;
use super::url::SqlUrl;
use super::{Dialect, durability};
use crate::host::wait::lock;
use crate::store::runtime;
use crate::store::url::Host;

/// How long the server lets a statement wait for a lock: MySQL's least. Behind another waiter,
/// PostgreSQL takes two locks for one row, and allows this long for each.
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(1);
/// A connection that has been idle for longer is tested before it is trusted with a write.
const TRUSTED_IDLE: Duration = Duration::from_millis(500);
/// One that has been idle for longer is closed.
const MAX_IDLE: Duration = Duration::from_secs(60);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);
/// How long `prefer` does without TLS after it has failed. MySQL blocks a client after 100 failed
/// handshakes with no login between them, which a wrong password would soon bring about.
const TLS_PAUSE: Duration = Duration::from_secs(600);
/// How many rows are remembered as locked between calls.
const MAX_LOCKED_ROWS: usize = 1024;

/// What a statement is about. Each kind of traffic has its own connections.
#[derive(Clone, Copy)]
pub(super) enum Traffic {
    Records,
    Counters,
}

struct Permits {
    free_rows: Semaphore,
    locked_rows: Semaphore,
}

#[derive(Default)]
struct RowQueue {
    turn: tokio::sync::Mutex<()>,
    was_locked: AtomicBool,
}

struct Link<D: Dialect> {
    connection: D::Connection,
    /// Whether it was made after durability was demanded, and its server is yet to be judged.
    is_doubted: bool,
}

pub(super) struct Pool<D: Dialect>(Arc<Shared<D>>);

struct Shared<D: Dialect> {
    settings: SqlUrl<D::Options>,
    demands_durable: AtomicBool,
    /// The hosts with which TLS has failed, and when.
    without_tls: Mutex<HashMap<String, Instant>>,
    /// The host to try first.
    primary: AtomicUsize,
    /// Oldest first.
    idle: Mutex<Vec<(Link<D>, Instant)>>,
    rows: Mutex<HashMap<RowKey, Arc<RowQueue>>>,
    records: Permits,
    counters: Permits,
}

impl<D: Dialect> Pool<D> {
    pub fn new(settings: SqlUrl<D::Options>) -> Self {
        let permits = |free, locked| Permits {
            free_rows: Semaphore::new(free),
            locked_rows: Semaphore::new(locked),
        };
        Self(Arc::new(Shared {
            settings,
            demands_durable: AtomicBool::new(false),
            without_tls: Mutex::default(),
            primary: AtomicUsize::new(0),
            idle: Mutex::default(),
            rows: Mutex::default(),
            records: permits(3, 1),
            counters: permits(6, 2),
        }))
    }

    /// The longest that one statement may take.
    pub fn timeout(&self) -> Duration {
        self.0.settings.url.timeout
    }

    /// The connections that exist lead to the server that has just been inspected, so only later
    /// ones are judged.
    pub fn demand_durable(&self) {
        self.0.demands_durable.store(true, Relaxed);
    }

    /// Runs a statement on the primary, within the timeout.
    pub fn run(&self, traffic: Traffic, statement: Statement) -> Result<Vec<Row>, Fault> {
        let key = statement.row.clone();
        let queue = key.as_ref().map_or_else(Arc::default, |key| {
            Arc::clone(lock(&self.0.rows).entry(key.clone()).or_default())
        });
        let (shared, own_queue) = (Arc::clone(&self.0), Arc::clone(&queue));
        let limit = self.timeout();
        let deadline = Instant::now() + limit;
        let outcome = runtime::call(limit, async move {
            Ok(shared.run(traffic, &statement, &own_queue, deadline).await)
        });
        let was_locked = queue.was_locked.load(Relaxed);
        if let Some(key) = key {
            let mut rows = lock(&self.0.rows);
            let is_remembered = was_locked && rows.len() <= MAX_LOCKED_ROWS;
            drop(queue);
            if !is_remembered && rows.get(&key).is_some_and(|queue| Arc::strong_count(queue) == 1) {
                rows.remove(&key);
            }
        }
        // Time can end in a queue or in mid-statement, before the server has named the lock to this
        // caller. The cause stays unknown, since such a statement may yet be applied.
        match outcome {
            Err(late) if was_locked => {
                Err(Fault::new(Cause::Locked, "as of the last try").error.context(late).into())
            }
            outcome => outcome?,
        }
    }

    /// Where there are several hosts, each one that takes writes.
    pub fn primaries(&self) -> Result<Vec<String>> {
        let shared = Arc::clone(&self.0);
        runtime::call(self.timeout(), async move {
            let hosts = &shared.settings.url.hosts;
            let mut primaries = Vec::new();
            for host in hosts.iter().filter(|_| hosts.len() > 1) {
                if let Ok(connection) = shared.connect_in_turn(host).await {
                    close_later::<D>(connection);
                    primaries.push(host.to_string());
                }
            }
            Ok(primaries)
        })
    }
}

impl<D: Dialect> Drop for Pool<D> {
    /// Says goodbye, since MySQL logs a warning for each client that does not.
    fn drop(&mut self) {
        let idle = std::mem::take(&mut *lock(&self.0.idle));
        let _ = runtime::call(CLOSE_TIMEOUT, async move {
            for (link, _) in idle {
                D::close(link.connection).await;
            }
            Ok(())
        });
    }
}

impl<D: Dialect> Shared<D> {
    async fn run(
        &self,
        traffic: Traffic,
        statement: &Statement,
        queue: &RowQueue,
        deadline: Instant,
    ) -> Result<Vec<Row>, Fault> {
        let permits = match traffic {
            Traffic::Records => &self.records,
            Traffic::Counters => &self.counters,
        };
        let _turn = queue.turn.lock().await;
        let mut may_reconnect = true;
        loop {
            let was_locked = queue.was_locked.load(Relaxed);
            let permit = if was_locked { &permits.locked_rows } else { &permits.free_rows };
            let permit = permit.acquire().await;
            let outcome = self.attempt(self.connection().await?, statement).await;
            drop(permit);
            let cause = outcome.as_ref().err().map(|fault| fault.cause);
            queue.was_locked.store(cause == Some(Cause::Locked), Relaxed);
            match cause {
                Some(Cause::Locked) if Instant::now() + LOCK_WAIT < deadline => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(1..10))).await;
                }
                Some(Cause::ReadOnly) if may_reconnect => may_reconnect = false,
                Some(Cause::Unknown) if may_reconnect && statement.effect == Effect::Read => {
                    may_reconnect = false;
                }
                _ => return outcome,
            }
        }
    }

    async fn attempt(&self, mut link: Link<D>, statement: &Statement) -> Result<Vec<Row>, Fault> {
        if link.is_doubted && statement.effect != Effect::Read {
            let table = self.settings.table.as_deref();
            if let Err(refusal) = durability::demand::<D>(&mut link.connection, table).await {
                // The next write looks for the primary again, and judges what it finds.
                close_later::<D>(link.connection);
                return Err(refusal);
            }
            link.is_doubted = false;
        }
        let outcome = D::run(&mut link.connection, statement).await;
        match outcome.as_ref().map_err(|fault| fault.cause) {
            // The others lead to the same server.
            Err(Cause::ReadOnly | Cause::Unknown) => lock(&self.idle).clear(),
            Err(Cause::Refused | Cause::Tls) => {}
            _ => lock(&self.idle).push((link, Instant::now())),
        }
        outcome
    }

    async fn connection(&self) -> Result<Link<D>, Fault> {
        let newest = {
            let mut idle = lock(&self.idle);
            for (link, _) in idle.extract_if(.., |(_, since)| since.elapsed() > MAX_IDLE) {
                close_later::<D>(link.connection);
            }
            idle.pop()
        };
        if let Some((mut link, since)) = newest {
            // A firewall may have forgotten the connection, and then no answer ever comes.
            let patience = self.settings.url.timeout / 3;
            if since.elapsed() < TRUSTED_IDLE
                || matches!(
                    timeout(patience, D::is_primary(&mut link.connection)).await,
                    Ok(Ok(true))
                )
            {
                return Ok(link);
            }
            lock(&self.idle).clear();
        }
        let connection = self.find_primary().await?;
        Ok(Link { connection, is_doubted: self.demands_durable.load(Relaxed) })
    }

    /// Tries the hosts in turn. Racing them would abandon handshakes, for which MySQL blocks a
    /// client.
    async fn find_primary(&self) -> Result<D::Connection, Fault> {
        let hosts = &self.settings.url.hosts;
        if let [only] = &hosts[..] {
            return self.connect(only).await;
        }
        let first = self.primary.load(Relaxed);
        let (mut reports, mut refusals) = (Vec::new(), 0);
        for (index, host) in hosts.iter().enumerate().cycle().skip(first).take(hosts.len()) {
            match self.connect_in_turn(host).await {
                Ok(connection) => {
                    if self.primary.swap(index, Relaxed) != index {
                        tracing::info!("store {}: the primary is {host}", self.settings.url);
                    }
                    return Ok(connection);
                }
                Err(fault) => {
                    refusals += usize::from(!fault.error.kind().is_retryable());
                    reports.push(format!("{host}: {}", fault.error));
                }
            }
        }
        let cause = if refusals == hosts.len() { Cause::Refused } else { Cause::Unknown };
        Err(Fault::new(cause, &format!("no host takes writes ({})", reports.join("; "))))
    }

    /// Gives one of several hosts its part of the timeout, leaving a part for the statement.
    async fn connect_in_turn(&self, host: &Host) -> Result<D::Connection, Fault> {
        let url = &self.settings.url;
        let patience = url.timeout / (url.hosts.len() as u32 + 1);
        let outcome = timeout(patience, self.connect(host)).await;
        outcome.unwrap_or_else(|_| Err(runtime::no_answer(patience).into()))
    }

    async fn connect(&self, host: &Host) -> Result<D::Connection, Fault> {
        let connected = self.negotiate(host).await;
        let mut connection = connected.map_err(|fault| fault.error.context("cannot connect"))?;
        if D::is_primary(&mut connection).await? {
            return Ok(connection);
        }
        D::close(connection).await;
        Err(error!(Unavailable, "the server is read-only; name the primary, or list every host")
            .into())
    }

    /// Under `prefer` and `allow`, tries the other way if the sides cannot agree on TLS.
    async fn negotiate(&self, host: &Host) -> Result<D::Connection, Fault> {
        let failed_at = lock(&self.without_tls).get(&host.to_string()).copied();
        let (first, second) = match failed_at {
            Some(at) if at.elapsed() < TLS_PAUSE => SslMode::Allow.tries(),
            _ => self.settings.ssl_mode.unwrap_or(SslMode::Prefer).tries(),
        };
        let (refusal, second) = match (D::connect(&self.settings, host, first).await, second) {
            (Err(fault), Some(second)) if fault.cause == Cause::Tls => (fault.error, second),
            (outcome, _) => return outcome,
        };
        let outcome = D::connect(&self.settings, host, second).await;
        let cause = outcome.as_ref().err().map(|fault| fault.cause);
        if second == SslMode::Disable && matches!(cause, None | Some(Cause::Refused)) {
            let known = lock(&self.without_tls).insert(host.to_string(), Instant::now());
            if known.is_none() && cause.is_none() {
                let url = &self.settings.url;
                tracing::warn!("store {url}: the connection is not encrypted: {refusal}");
            }
        }
        outcome.map_err(|fault| match fault.error == refusal {
            true => fault,
            false => {
                let way = if second == SslMode::Disable { "without" } else { "with" };
                let error = fault.error.context(format_args!("{refusal}; and {way} TLS"));
                Fault { error, ..fault }
            }
        })
    }
}

fn close_later<D: Dialect>(connection: D::Connection) {
    tokio::spawn(timeout(CLOSE_TIMEOUT, D::close(connection)));
}
