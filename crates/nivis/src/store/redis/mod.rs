//! Redis and Valkey, alone or under Sentinel.
//!
//! | Key | Holds |
//! |---|---|
//! | `nivis:records:GROUP` | a hash of each record's key to its text |
//! | `nivis:segment`, `nivis:serial` | a hash with `next:NAME`, `step:NAME` and `updated:NAME` |
//! | `nivis:barrier` | nothing; it is written so that `WAIT` has a write to cover |
//! | `nivis:format` | the format, or absent in format 1 |
//! | `nivis:sealed`, `nivis:sealed:…` | in a sealed store, a note, and the hashes above |

mod durability;
mod endpoint;
mod keys;
mod pool;
mod scripts;
mod seal;
mod sentinel;

use std::ops::Range;
use std::sync::Arc;

use nivis_core::time::UnixMs;
use nivis_core::{ErrorKind, Result, bail, error};
use redis::{Cmd, FromRedisValue, cmd};

use self::endpoint::Dialer;
use self::keys::Keys;
use self::pool::{Confirmation, Link, Pool, Purpose, Route};
use self::sentinel::Sentinels;
use super::counters::{SAFE_VALUE, exhausted};
use super::kinds::Driver;
use super::pem::PemFiles;
use super::url::{Options, StoreUrl};
use super::{
    Access, Backend, CounterKind, CounterRow, Counters, Finding, Guard, PLAIN_FORMAT, Page, Record,
    Records, handle, may_not_delete, runtime,
};

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
/// How many fields to ask for at once, so that a long list never holds the server up.
const PAGE: usize = 3000;
/// How many records or counters one script loads, for the same reason.
const BATCH: usize = 1000;

pub(super) const DRIVER: Driver = Driver { open, schema: None };

struct Redis {
    description: String,
    pool: Arc<Pool>,
}

fn open(text: &str, access: Access) -> Result<Arc<dyn Backend>> {
    let under_sentinel = StoreUrl::parse(text, PORT)?.options.take("sentinel").is_some();
    let mut url = StoreUrl::parse(text, if under_sentinel { SENTINEL_PORT } else { PORT })?;
    let description = url.to_string();
    let options = &mut url.options;
    let service = options.take("sentinel");
    let sentinel_user = options.take("sentinel_user");
    let sentinel_password = options.take_secret([
        "sentinel_password",
        "sentinel_password_env",
        "sentinel_password_file",
    ])?;
    let prefix = options.take("prefix").unwrap_or_else(|| "nivis".to_owned());
    let wait = take_wait(options)?;
    let files = PemFiles::take(options)?;
    options.finish()?;

    let tls = (url.scheme == "rediss").then(|| endpoint::tls(&files)).transpose()?;
    if tls.is_none() && !files.is_empty() {
        bail!(Config, "the store URL names TLS files, but redis:// is plain text; write rediss://");
    }
    let database = if url.path.is_empty() { Ok(0) } else { url.path.parse() };
    let database = database.map_err(|_| {
        error!(Config, "the store URL's path is not a database number; write redis://host:6379/0")
    })?;
    let route = match (service, url.hosts.as_slice()) {
        (Some(service), _) => {
            let dialer =
                Dialer::new(sentinel_user.as_deref(), sentinel_password.as_deref(), 0, tls.clone())
                    .logging_in_with("sentinel_user and sentinel_password");
            Route::Sentinel(Box::new(Sentinels::new(url.hosts, service, dialer, url.timeout)))
        }
        (None, [host]) if sentinel_user.is_none() && sentinel_password.is_none() => {
            Route::Direct(host.clone())
        }
        (None, _) => bail!(
            Config,
            "the store URL has several hosts or a Sentinel's account, but no ?sentinel=NAME; add \
             the name of the primary that the Sentinels watch"
        ),
    };
    let dialer = Dialer::new(url.user.as_deref(), url.password.as_deref(), database, tls);
    let pool = Arc::new(Pool::new(route, dialer, wait, Keys(prefix), access, url.timeout));
    let store = Redis { description, pool };
    store.call(|_| async { Ok(()) }).map_err(|cause| handle::named(&store.description, &cause))?;
    Ok(Arc::new(store))
}

fn take_wait(options: &mut Options) -> Result<Confirmation> {
    let replicas = options.take("wait_replicas").map(|text| {
        text.parse().map_err(|_| {
            error!(Config, "the store URL's wait_replicas {text:?} is not a count; write 0 or more")
        })
    });
    let aof = match options.take("wait_aof").as_deref() {
        None | Some("false") => false,
        Some("true") => true,
        Some(text) => bail!(Config, "the store URL's wait_aof is {text:?}; write true or false"),
    };
    Ok(Confirmation { replicas: replicas.transpose()?, aof })
}

impl Redis {
    fn call<T, Work>(&self, work: impl FnOnce(Link) -> Work + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send,
    {
        let pool = Arc::clone(&self.pool);
        runtime::call(pool.timeout, async move { pool.with(Purpose::Read, work).await })
    }

    /// Runs one command that writes, and answers only when what it wrote or saw is durable.
    fn confirmed<T: FromRedisValue + Send + 'static>(&self, command: &Cmd) -> Result<T> {
        let (pool, command) = (Arc::clone(&self.pool), command.clone());
        let write = |mut link: Link| async move {
            let reply = link.query(&command).await?;
            link.confirm().await?;
            Ok(reply)
        };
        runtime::call(pool.timeout, async move { pool.with(Purpose::Write, write).await })
    }

    /// Runs a script that deletes, and says whether it did.
    fn deleted(&self, script: &Cmd) -> Result<bool> {
        self.confirmed::<Option<bool>>(script)?.ok_or_else(|| may_not_delete("+hdel"))
    }

    /// Why a write would be refused, if it would. Nothing is written.
    fn try_writing(&self) -> Option<Finding> {
        let mut script = cmd("EVAL");
        script.arg(scripts::MAY_WRITE).arg(1).arg(self.pool.keys.counters(CounterKind::Segment));
        let cause = self.call(|mut link| async move { link.query::<()>(&script).await }).err()?;
        let remedy = match cause.kind() {
            ErrorKind::Store => "; the account needs +eval, +hset and +hincrby",
            _ => "",
        };
        let message = format!("a trial write failed: {cause}{remedy}");
        Some(Finding::new(self.pool.access.when_blocked(), message))
    }

    /// A write script on `hash`, without its arguments.
    fn script(&self, script: &str, hash: String, guards: &[Guard]) -> Cmd {
        let keys = &self.pool.keys;
        let guarded: Vec<_> = guards.iter().map(|guard| keys.records(guard.group)).collect();
        let mut command = cmd("EVAL");
        command.arg(script).arg(2 + guards.len()).arg(hash).arg(keys.seal()).arg(guarded);
        command
    }

    fn record_script(&self, script: &str, group: &str) -> Cmd {
        self.script(script, self.pool.keys.records(group), &[])
    }

    fn counter_script(&self, script: &str, kind: CounterKind) -> Cmd {
        self.script(script, self.pool.keys.counters(kind), &[])
    }
}

/// Each guard's key and text, as the scripts take them.
fn guard_arguments(guards: &[Guard]) -> Vec<String> {
    let text = |guard: &Guard| guard.text.as_ref().map_or_else(String::new, |it| format!("={it}"));
    guards.iter().flat_map(|guard| [guard.key.clone(), text(guard)]).collect()
}

/// One step of a scan over the fields of `hash` that match `pattern`.
async fn scan(
    link: &mut Link,
    hash: &str,
    cursor: Option<String>,
    pattern: &str,
) -> Result<Page<(String, String)>> {
    let arguments = (cursor.as_deref().unwrap_or("0"), "MATCH", pattern, "COUNT", PAGE);
    let (next, items): (String, _) = link.read("HSCAN", hash, arguments).await?;
    Ok(Page { items, next: (next != "0").then_some(next) })
}

impl Backend for Redis {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        let (seconds, micros): (i64, i64) =
            self.call(|mut link| async move { link.query(&cmd("TIME")).await })?;
        Ok(Some(UnixMs(seconds.saturating_mul(1000)) + micros / 1000))
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        let (pool, access) = (Arc::clone(&self.pool), self.pool.access);
        let mut findings = self.call(|mut link| async move { pool.inspect(&mut link).await })?;
        // A node learns this from its first write.
        if access == Access::Look {
            findings.extend(self.try_writing());
        }
        Ok(findings)
    }

    fn demand_durable(&self) {
        self.pool.demand_durable();
    }

    fn format(&self) -> Result<i64> {
        let key = self.pool.keys.format();
        self.call(|mut link| async move {
            let format: Option<i64> = link.query(cmd("GET").arg(key)).await?;
            link.confirm().await?;
            Ok(format.unwrap_or(PLAIN_FORMAT))
        })
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.confirmed(cmd("SET").arg(self.pool.keys.format()).arg(format))
    }

    fn check_sealable(&self) -> Result<()> {
        self.check_rights_to_seal()
    }

    fn seal(&self) -> Result<()> {
        self.seal_all()
    }

    fn records(&self) -> &dyn Records {
        self
    }

    fn counters(&self) -> &dyn Counters {
        self
    }
}

impl Records for Redis {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        let (hash, key) = (self.pool.keys.records(group), key.to_owned());
        self.call(|mut link| async move {
            let text: Option<String> = link.read("HGET", &hash, &key).await?;
            link.confirm().await?;
            Ok(text.map(|text| Record::new(key, text)))
        })
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        let (hash, cursor) = (self.pool.keys.records(group), cursor.map(str::to_owned));
        self.call(|mut link| async move {
            let Page { items, next } = scan(&mut link, &hash, cursor, "*").await?;
            link.confirm().await?;
            let items = items.into_iter().map(|(key, text)| Record::new(key, text)).collect();
            Ok(Page { items, next })
        })
    }

    fn load(&self, group: &str, records: &[Record]) -> Result<()> {
        records.chunks(BATCH).try_for_each(|batch| {
            let fields: Vec<_> = batch.iter().map(|record| (&record.key, &record.text)).collect();
            self.confirmed(self.record_script(scripts::LOAD_RECORDS, group).arg(fields))
        })
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.confirmed(self.record_script(scripts::SWAP, group).arg(key).arg(new).arg(expected))
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.deleted(self.record_script(scripts::DELETE, group).arg(key).arg(expected))
    }
}

impl Counters for Redis {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        let mut script = self.script(scripts::ADVANCE, self.pool.keys.counters(kind), guards);
        script.arg(name).arg(by).arg(guard_arguments(guards));
        let reply: Option<(String, bool)> = self.confirmed(&script)?;
        let Some((start, moved)) = reply else { return Ok(None) };
        let start = number(name, "next", Some(start))?;
        match start.checked_add(by) {
            Some(end) if moved => Ok(Some(start..end)),
            _ => Err(exhausted(name, by)),
        }
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        self.confirmed(self.counter_script(scripts::CREATE, kind).arg(name).arg(start).arg(step))
    }

    fn has_guarded_create(&self) -> bool {
        true
    }

    fn create_if(&self, kind: CounterKind, row: &CounterRow, guards: &[Guard]) -> Result<bool> {
        let mut script = self.script(scripts::CREATE, self.pool.keys.counters(kind), guards);
        self.confirmed(
            script.arg(&row.name).arg(row.next).arg(row.step).arg(guard_arguments(guards)),
        )
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        match self.confirmed(self.counter_script(scripts::RAISE, kind).arg(name).arg(next))? {
            None => Ok(false),
            old => number(name, "next", old).map(|_| true),
        }
    }

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        self.confirmed(self.counter_script(scripts::SET_STEP, kind).arg(name).arg(step))
    }

    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        self.deleted(self.counter_script(scripts::DELETE_COUNTER, kind).arg(name).arg(expected))
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        let (key, names) = (self.pool.keys.counters(kind), [name.to_owned()]);
        self.call(|mut link| async move {
            let row = rows(&mut link, &key, &names).await?.pop();
            link.confirm().await?;
            Ok(row)
        })
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        let (hash, cursor) = (self.pool.keys.counters(kind), cursor.map(str::to_owned));
        self.call(|mut link| async move {
            let Page { items, next } = scan(&mut link, &hash, cursor, "next:*").await?;
            let names = items.iter().filter_map(|(field, _)| field.strip_prefix("next:"));
            let names: Vec<_> = names.map(str::to_owned).collect();
            Ok(Page { items: rows(&mut link, &hash, &names).await?, next })
        })
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        rows.chunks(BATCH).try_for_each(|batch| {
            let fields: Vec<_> = batch.iter().map(|row| (&row.name, row.next, row.step)).collect();
            let damaged: Option<(String, String)> =
                self.confirmed(self.counter_script(scripts::LOAD_COUNTERS, kind).arg(fields))?;
            damaged.map_or(Ok(()), |(name, text)| number(&name, "next", Some(text)).map(drop))
        })
    }
}

/// The counters among `names` that exist.
async fn rows(link: &mut Link, key: &str, names: &[String]) -> Result<Vec<CounterRow>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let fields = names.iter().flat_map(|n| ["next", "step", "updated"].map(|f| format!("{f}:{n}")));
    let fields: Vec<_> = fields.collect();
    let values: Vec<(Option<String>, Option<String>, Option<String>)> =
        link.read("HMGET", key, fields).await?;
    let present = names.iter().zip(values).filter(|(_, (next, ..))| next.is_some());
    present
        .map(|(name, (next, step, updated))| {
            Ok(CounterRow {
                name: name.clone(),
                next: number(name, "next", next)?,
                step: number(name, "step", step)?,
                updated: updated.and_then(|ms| ms.parse().ok()).map(UnixMs),
            })
        })
        .collect()
}

/// Reads a field as strictly as `HINCRBY` does: no sign, padding or leading zero.
fn number(name: &str, field: &str, text: Option<String>) -> Result<i64> {
    let text = text.unwrap_or_default();
    text.parse().ok().filter(|number: &i64| number.to_string() == text).ok_or_else(|| {
        error!(
            Store,
            "counter {name:?} has {text:?} in its field \"{field}:…\", which is not a 64-bit \
             integer; mend it with HSET, putting \"next:…\" above {SAFE_VALUE}"
        )
    })
}
