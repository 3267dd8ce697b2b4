//! Redis and Valkey, alone or under Sentinel.
//!
//! | Key | Holds |
//! |---|---|
//! | `nivis:records:GROUP` | a hash of each record's key to its text |
//! | `nivis:segment`, `nivis:serial` | a hash with `next:NAME`, `step:NAME` and `updated:NAME` |
//! | `nivis:barrier` | nothing; it is written so that `WAIT` has a write to cover |
//! | `nivis:format` | absent in format 1 |

mod durability;
mod endpoint;
mod pool;
mod scripts;
mod sentinel;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};
use redis::{Cmd, FromRedisValue, cmd};

use self::durability::Durability;
use self::endpoint::Dialer;
use self::pool::{Confirmation, Link, Pool, Route};
use self::sentinel::Sentinels;
use super::counters::exhausted;
use super::kinds::Driver;
use super::pem::PemFiles;
use super::url::{Options, StoreUrl};
use super::{
    Backend, CounterKind, CounterRow, Counters, Finding, Record, Records, handle, runtime,
};

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
/// How many fields to ask for at once, so that a long list never holds the server up.
const PAGE: usize = 3000;

pub(super) const DRIVER: Driver = Driver { open, schema: None };

struct Redis {
    description: String,
    pool: Arc<Pool>,
}

fn open(text: &str, _: super::Access) -> Result<Arc<dyn Backend>> {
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
    let pool = Arc::new(Pool::new(route, dialer, wait, prefix, url.timeout));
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
        runtime::call(pool.timeout, async move { pool.with(work).await })
    }

    /// Runs one command, and answers only when what it wrote or saw is durable.
    fn confirmed<T: FromRedisValue + Send + 'static>(&self, command: &Cmd) -> Result<T> {
        let command = command.clone();
        self.call(|mut link| async move {
            let reply = link.query(&command).await?;
            link.confirm().await?;
            Ok(reply)
        })
    }

    fn records_key(&self, group: &str) -> String {
        format!("{}:records:{group}", self.pool.prefix)
    }

    fn counters_key(&self, kind: CounterKind) -> String {
        format!("{}:{}", self.pool.prefix, kind.as_str())
    }

    fn counter_script(&self, script: &str, kind: CounterKind, name: &str) -> Cmd {
        cmd("EVAL").arg(script).arg(1).arg(self.counters_key(kind)).arg(name).clone()
    }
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
        let sentinel = matches!(self.pool.route, Route::Sentinel(_));
        let wait_aof = self.pool.wait.aof;
        self.call(move |mut link| async move {
            let wait_replicas = link.replicas;
            let mut found =
                Durability { values: HashMap::new(), sentinel, wait_replicas, wait_aof };
            let info: Option<String> = link.query_if_allowed(&cmd("INFO")).await?;
            found.add_info(&info.unwrap_or_default());
            for name in durability::NAMES {
                let values: Option<HashMap<String, String>> =
                    link.query_if_allowed(cmd("CONFIG").arg("GET").arg(name)).await?;
                found.values.extend(values.unwrap_or_default());
            }
            Ok(found.findings())
        })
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
        let text: Option<String> =
            self.confirmed(cmd("HGET").arg(self.records_key(group)).arg(key))?;
        Ok(text.map(|text| Record::new(key, text)))
    }

    fn list(&self, group: &str) -> Result<Vec<Record>> {
        let fields: Vec<(String, String)> =
            self.confirmed(cmd("HGETALL").arg(self.records_key(group)))?;
        Ok(fields.into_iter().map(|(key, text)| Record::new(key, text)).collect())
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        let mut script = cmd("EVAL");
        script.arg(scripts::SWAP).arg(1).arg(self.records_key(group));
        self.confirmed(script.arg(key).arg(new).arg(expected))
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        let mut script = cmd("EVAL");
        self.confirmed(
            script.arg(scripts::DELETE).arg(1).arg(self.records_key(group)).arg(key).arg(expected),
        )
    }
}

impl Counters for Redis {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        _: &[super::Guard],
    ) -> Result<Option<Range<i64>>> {
        let reply: Option<(String, bool)> =
            self.confirmed(self.counter_script(scripts::ADVANCE, kind, name).arg(by))?;
        let Some((start, moved)) = reply else { return Ok(None) };
        let start = number(name, "next", Some(start))?;
        match start.checked_add(by) {
            Some(end) if moved => Ok(Some(start..end)),
            _ => Err(exhausted(name, by)),
        }
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        self.confirmed(self.counter_script(scripts::CREATE, kind, name).arg(start).arg(step))
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        match self.confirmed(self.counter_script(scripts::RAISE, kind, name).arg(next))? {
            None => Ok(false),
            old => number(name, "next", old).map(|_| true),
        }
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        let (key, names) = (self.counters_key(kind), [name.to_owned()]);
        self.call(|mut link| async move {
            let row = rows(&mut link, &key, &names).await?.pop();
            link.confirm().await?;
            Ok(row)
        })
    }

    fn all(&self, kind: CounterKind) -> Result<Vec<CounterRow>> {
        // A scan may return a field twice. Each page is a call, so no number of counters times out.
        let mut all = BTreeMap::new();
        let mut cursor = 0;
        loop {
            let key = self.counters_key(kind);
            let (next, page) = self.call(move |mut link| async move {
                let mut scan = cmd("HSCAN");
                scan.arg(&key).arg(cursor).arg("MATCH").arg("next:*").arg("COUNT").arg(PAGE);
                let (next, fields): (u64, Vec<(String, String)>) = link.query(&scan).await?;
                let names = fields.iter().filter_map(|(field, _)| field.strip_prefix("next:"));
                let names: Vec<_> = names.map(str::to_owned).collect();
                Ok((next, rows(&mut link, &key, &names).await?))
            })?;
            all.extend(page.into_iter().map(|row| (row.name.clone(), row)));
            if next == 0 {
                return Ok(all.into_values().collect());
            }
            cursor = next;
        }
    }
}

/// The counters among `names` that exist.
async fn rows(link: &mut Link, key: &str, names: &[String]) -> Result<Vec<CounterRow>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let fields = names.iter().flat_map(|n| ["next", "step", "updated"].map(|f| format!("{f}:{n}")));
    let command = cmd("HMGET").arg(key).arg(fields.collect::<Vec<_>>()).clone();
    let values: Vec<(Option<String>, Option<String>, Option<String>)> =
        link.query(&command).await?;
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
             integer; mend it with HSET"
        )
    })
}
