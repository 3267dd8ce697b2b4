//! Connections to the primary.
//!
//! 1. A connection serves one call at a time, because `WAIT` covers only its own connection.
//! 2. It returns to the pool only after a call that succeeded. A cancelled call drops it.
//! 3. Only `PING` is ever tried again.
//! 4. Once durability is demanded, a new connection's server is inspected before its first write.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nivis_core::{Result, bail};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, ToRedisArgs, Value, cmd};
use tokio::sync::Semaphore;

use super::durability::Durability;
use super::endpoint::{Dialer, explain};
use super::keys::Keys;
use super::sentinel::{Primary, Sentinels};
use crate::host::wait::lock;
use crate::store::url::Host;
use crate::store::{Access, Finding, Severity, check_format};

const MAX_CONNECTIONS: usize = 16;
/// A connection that has rested longer is tested first, so that no write is lost on a dead one.
const TRUSTED_REST: Duration = Duration::from_millis(100);
/// How long a Sentinel's answer is used before asking again.
const SENTINEL_REFRESH: Duration = Duration::from_secs(1);

pub enum Route {
    Direct(Host),
    Sentinel(Box<Sentinels>),
}

/// What a call does. Reads go on while a server is lossy, so that operators can still look.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    Write,
}

/// What a write waits for before it counts as durable.
#[derive(Clone, Copy)]
pub struct Confirmation {
    /// `None`: no replica, or under Sentinel every one that is up, and at least one.
    pub replicas: Option<u32>,
    /// Whether the primary and those replicas must also have flushed it.
    pub aof: bool,
}

pub struct Pool {
    pub route: Route,
    pub wait: Confirmation,
    pub keys: Keys,
    pub access: Access,
    pub timeout: Duration,
    dialer: Dialer,
    slots: Semaphore,
    state: Mutex<State>,
    demands_durable: AtomicBool,
    /// Whether the latest inspection found no complete append-only file.
    had_no_log: AtomicBool,
}

/// A connection, and whether it may be written through without an inspection first.
struct Connection {
    inner: MultiplexedConnection,
    is_trusted: bool,
}

#[derive(Default)]
struct State {
    idle: Vec<(Connection, Host, Instant)>,
    found: Option<(Primary, Instant)>,
}

impl Pool {
    pub fn new(
        route: Route,
        dialer: Dialer,
        wait: Confirmation,
        keys: Keys,
        access: Access,
        timeout: Duration,
    ) -> Self {
        let slots = Semaphore::new(MAX_CONNECTIONS);
        let (state, demands_durable, had_no_log) = Default::default();
        Self {
            route,
            wait,
            keys,
            access,
            timeout,
            dialer,
            slots,
            state,
            demands_durable,
            had_no_log,
        }
    }

    pub fn demand_durable(&self) {
        self.demands_durable.store(true, Relaxed);
    }

    /// Judges the settings of the server behind `link`.
    pub async fn inspect(&self, link: &mut Link) -> Result<Vec<Finding>> {
        let sentinel = matches!(self.route, Route::Sentinel(_));
        let found = Durability::read(link, sentinel, self.had_no_log.load(Relaxed)).await?;
        self.had_no_log.store(found.has_no_log(), Relaxed);
        Ok(found.findings(self.access))
    }

    async fn refuse_if_lossy(&self, link: &mut Link) -> Result<()> {
        let findings = self.inspect(link).await?;
        if let Some(lossy) = findings.iter().find(|finding| finding.severity == Severity::Lossy) {
            bail!(
                Store,
                "the server has changed and may now forget what it acknowledges, so nothing is \
                 written until it is mended: {}",
                lossy.message
            );
        }
        Ok(())
    }

    /// Runs `work` on a connection of its own.
    pub async fn with<T, Work>(
        &self,
        purpose: Purpose,
        work: impl FnOnce(Link) -> Work,
    ) -> Result<T>
    where
        Work: Future<Output = Result<T>>,
    {
        let _slot = self.slots.acquire().await;
        let mut doubt = Doubt(Some(self));
        let primary = self.primary().await?;
        let mut connection = match self.reuse(&primary.host).await {
            Some(connection) => connection,
            None => self.connect(&primary.host).await.map_err(|cause| match self.route {
                Route::Direct(_) => cause,
                Route::Sentinel(_) => cause.context(format_args!("primary {}", primary.host)),
            })?,
        };
        let mut link = Link {
            connection: connection.inner.clone(),
            replicas: self.wait.replicas.unwrap_or(match self.route {
                Route::Direct(_) => 0,
                Route::Sentinel(_) => primary.replicas.max(1),
            }),
            unannounced: primary.unannounced,
            aof: self.wait.aof,
            patience: self.timeout / 2,
            keys: self.keys.clone(),
            access: self.access,
        };
        if purpose == Purpose::Write && !connection.is_trusted {
            self.refuse_if_lossy(&mut link).await?;
            connection.is_trusted = true;
        }
        let value = work(link).await?;
        doubt.0 = None;
        lock(&self.state).idle.push((connection, primary.host, Instant::now()));
        Ok(value)
    }

    async fn primary(&self) -> Result<Primary> {
        let sentinels = match &self.route {
            Route::Direct(host) => {
                return Ok(Primary { host: host.clone(), replicas: 0, unannounced: 0 });
            }
            Route::Sentinel(sentinels) => sentinels,
        };
        let known = match &mut lock(&self.state).found {
            Some((primary, asked)) if asked.elapsed() < SENTINEL_REFRESH => {
                return Ok(primary.clone());
            }
            // One call asks again, and the others carry on meanwhile.
            Some((primary, asked)) => {
                *asked = Instant::now();
                Some(primary.clone())
            }
            None => None,
        };
        // A primary that has not failed us outlives its Sentinels.
        let primary = sentinels.find().await.or_else(|cause| known.ok_or(cause))?;
        lock(&self.state).found = Some((primary.clone(), Instant::now()));
        Ok(primary)
    }

    async fn reuse(&self, host: &Host) -> Option<Connection> {
        let (mut connection, _, since) = {
            let mut state = lock(&self.state);
            state.idle.retain(|(_, to, _)| to == host);
            state.idle.pop()?
        };
        if since.elapsed() > TRUSTED_REST {
            let ping = cmd("PING");
            let answer =
                tokio::time::timeout(self.timeout / 4, ping.exec_async(&mut connection.inner));
            if !matches!(answer.await, Ok(Ok(()))) {
                lock(&self.state).idle.clear();
                return None;
            }
        }
        Some(connection)
    }

    async fn connect(&self, host: &Host) -> Result<Connection> {
        let mut connection = self.dialer.dial(host).await?;
        // Unlike ROLE and INFO, HELLO is open to every account. Redis 5 lacks it, and still refuses
        // writes on a replica.
        match cmd("HELLO").arg(2).query_async::<Vec<Value>>(&mut connection).await {
            Ok(fields) => check_greeting(&fields)?,
            Err(cause) if cause.code() == Some("ERR") => {}
            Err(cause) => return Err(explain(cause)),
        }
        let key = self.keys.format();
        let format: Option<i64> =
            cmd("GET").arg(key).query_async(&mut connection).await.map_err(explain)?;
        format.map_or(Ok(()), check_format)?;
        Ok(Connection { inner: connection, is_trusted: !self.demands_durable.load(Relaxed) })
    }
}

fn check_greeting(fields: &[Value]) -> Result<()> {
    let says = |name: &str, value: &str| {
        let pair = [name, value].map(|text| Value::BulkString(text.into()));
        fields.chunks(2).any(|field| field == pair)
    };
    if says("mode", "sentinel") {
        bail!(
            Config,
            "it is a Sentinel; add ?sentinel=NAME, with the name of the primary it watches"
        );
    }
    if says("mode", "cluster") {
        bail!(Store, "{}", super::durability::CLUSTER);
    }
    if says("role", "replica") {
        bail!(Unavailable, "it is a replica; name the primary, or the Sentinels that watch it");
    }
    Ok(())
}

/// Unless disarmed, forgets the primary and its connections: a call failed, or ran out of time.
struct Doubt<'a>(Option<&'a Pool>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        let Some(pool) = self.0 else { return };
        let was_found = std::mem::take(&mut *lock(&pool.state)).found.is_some();
        if let (Route::Sentinel(sentinels), true) = (&pool.route, was_found) {
            sentinels.doubt();
        }
    }
}

/// One call's connection.
pub struct Link {
    connection: MultiplexedConnection,
    /// How many replicas [`confirm`](Self::confirm) waits for.
    pub replicas: u32,
    /// See [`Primary::unannounced`].
    unannounced: u32,
    /// Whether it waits for `WAITAOF`.
    pub aof: bool,
    patience: Duration,
    keys: Keys,
    access: Access,
}

impl Link {
    pub async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.query_async(&mut self.connection).await.map_err(explain)
    }

    /// Runs the command `verb` on `hash`, or on where a seal has put it.
    pub async fn read<T: FromRedisValue>(
        &mut self,
        verb: &str,
        hash: &str,
        arguments: impl ToRedisArgs + Sync,
    ) -> Result<T> {
        let on = |hash: &str| cmd(verb).arg(hash).arg(&arguments).clone();
        match on(hash).query_async(&mut self.connection).await {
            Err(cause) if cause.code() == Some("WRONGTYPE") => {
                match self.query::<Option<String>>(cmd("GET").arg(self.keys.seal())).await? {
                    Some(_) => self.query(&on(&self.keys.retired(hash))).await,
                    None => Err(explain(cause)),
                }
            }
            reply => reply.map_err(explain),
        }
    }

    /// Like [`query`](Self::query), with `None` where the server refuses the command.
    pub async fn query_if_allowed<T: FromRedisValue>(
        &mut self,
        command: &Cmd,
    ) -> Result<Option<T>> {
        match command.query_async(&mut self.connection).await {
            Err(cause) if matches!(cause.code(), Some("ERR" | "NOPERM")) => Ok(None),
            reply => reply.map(Some).map_err(explain),
        }
    }

    /// Whether `WAITAOF` counts a write to the barrier as flushed without waiting. `None` if the server
    /// lacks that command, or either is not allowed.
    pub async fn is_flushed_at_once(&mut self) -> Option<bool> {
        if self.access == Access::Look {
            return None;
        }
        let ask = cmd("WAITAOF").arg(0).arg(0).arg(1).clone();
        self.query::<(u32, u32)>(&ask).await.ok()?;
        self.query::<()>(cmd("SET").arg(self.keys.barrier()).arg(1)).await.ok()?;
        let (flushed, _): (u32, u32) = self.query(&ask).await.ok()?;
        Some(flushed > 0)
    }

    /// Waits until all that this connection has written or read is as durable as the URL asks.
    ///
    /// Reads need it too: a node that finds a definition recorded relies on its staying so. `WAIT`
    /// covers only writes, so one is made for it to cover. A store opened to look makes none.
    pub async fn confirm(&mut self) -> Result<()> {
        let wanted = self.replicas;
        if (wanted == 0 && !self.aof) || self.access == Access::Look {
            return Ok(());
        }
        self.query::<()>(cmd("SET").arg(self.keys.barrier()).arg(1)).await?;
        // Redis takes 0 to mean for ever.
        let ms = (self.patience.as_millis() as u64).max(1);
        let (flushed, replicas): (u32, u32) = if self.aof {
            self.query(cmd("WAITAOF").arg(1).arg(wanted).arg(ms)).await.map_err(|cause| {
                cause.context("wait_aof, which needs Redis 7.2 or Valkey, with appendonly yes")
            })?
        } else {
            (1, self.query(cmd("WAIT").arg(wanted).arg(ms)).await?)
        };
        if flushed == 0 {
            bail!(Unavailable, "the primary did not flush a write within {ms}ms (wait_aof)");
        }
        if replicas < wanted {
            let hidden = match self.unannounced {
                0 => String::new(),
                count => format!(
                    "; {count} with `replica-announced no` are waited for even while down, so if \
                     one is gone for good, run `SENTINEL RESET` with the primary's name on each \
                     Sentinel"
                ),
            };
            bail!(
                Unavailable,
                "{replicas} of {wanted} replica(s) acknowledged a write within {ms}ms; bring them \
                 back, or lower wait_replicas{hidden}"
            );
        }
        Ok(())
    }
}
