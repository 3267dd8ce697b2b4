//! The embedded store: one SQLite file that any number of processes on one host share.
//!
//! 1. Every write is one `BEGIN IMMEDIATE` transaction, flushed before it returns.
//! 2. A call is tried again only after `SQLITE_BUSY`, which has applied nothing.
//! 3. A write counts only if the path still leads to the file that took it.

mod file;
mod fork;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis_core::time::{UnixMs, format_duration};
use nivis_core::{Result, bail, error};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use self::file::{Fault, OpenFile};
use super::counters::exhausted;
use super::kinds::{Driver, split_scheme};
use super::url::Options;
use super::{
    Backend, CounterKind, CounterRow, Counters, Finding, Record, Records, Severity, check_format,
    handle,
};

/// Longer than a network store's, since dozens of processes may queue for one disk.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PAUSE_MICROS: u64 = 8000;

pub(super) const DRIVER: Driver =
    Driver { open: |url, _| Ok(Arc::new(open(url)?)), schema: Some(|_| Ok(file::schema())) };

struct Sqlite {
    path: PathBuf,
    timeout: Duration,
    file: fork::Slot,
}

fn open(url: &str) -> Result<Sqlite> {
    let (_, rest) = split_scheme(url)?;
    let rest = rest.strip_prefix("//").unwrap_or(rest);
    let is_query = |query: &str| query.contains('=') && !query.contains('/');
    let (path, query) = rest.rsplit_once('?').filter(|(_, q)| is_query(q)).unwrap_or((rest, ""));
    let mut options = Options::parse(query)?;
    let timeout = options.take_timeout(DEFAULT_TIMEOUT)?;
    options.finish()?;
    if matches!(path, "" | ":memory:") {
        bail!(
            Config,
            "store {url:?} names no file, and a store in memory would forget its grants; write it \
             like \"sqlite:ids.db\""
        );
    }
    let path = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    };
    // Absolute, so that the store stays put if the process changes directory.
    let path = std::path::absolute(path)
        .map_err(|cause| error!(Config, "store {url:?}: {cause}").caused_by(cause))?;
    let store = Sqlite { path, timeout, file: fork::Slot::new() };
    store.call(|_| Ok(())).map_err(|error| handle::named(&store.describe(), &error))?;
    Ok(store)
}

impl Sqlite {
    /// Runs `work`, waiting out other processes. SQLite's own busy handler would wait while holding
    /// our lock, and is not consulted when the journal mode changes.
    fn call<T>(&self, work: impl Fn(&mut Connection) -> Result<T, Fault>) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        let mut pause_micros = 250;
        loop {
            match self.file.with(|slot| self.attempt(slot, &work)) {
                Ok(value) => return Ok(value),
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Busy) if Instant::now() >= deadline => bail!(
                    Unavailable,
                    "another process has kept the file locked for {}; look for one that is \
                     stopped or has a transaction open",
                    format_duration(self.timeout.as_millis() as i64)
                ),
                Err(Fault::Busy) => {
                    std::thread::sleep(Duration::from_micros(fastrand::u64(50..pause_micros)));
                    pause_micros = MAX_PAUSE_MICROS.min(pause_micros * 2);
                }
            }
        }
    }

    fn attempt<T>(
        &self,
        slot: &mut Option<OpenFile>,
        work: impl Fn(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut file = match slot.take().filter(|file| file.is_at(&self.path)) {
            Some(file) => file,
            None => OpenFile::open(&self.path)?,
        };
        let outcome = work(&mut file.connection);
        if !file.is_at(&self.path) {
            return Err(error!(Unavailable, "the file was deleted or replaced while in use").into());
        }
        *slot = Some(file);
        outcome
    }

    fn write<T>(&self, work: impl Fn(&Connection) -> Result<T, Fault>) -> Result<T> {
        self.call(|connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // A newer program may have upgraded the file since it was opened.
            check_format(file::pragma(&transaction, "user_version")?)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        })
    }
}

fn counter_row(row: &Row) -> rusqlite::Result<CounterRow> {
    let updated = row.get::<_, Option<i64>>(3)?.map(UnixMs);
    Ok(CounterRow { name: row.get(0)?, next: row.get(1)?, step: row.get(2)?, updated })
}

fn find_counter(
    db: &Connection,
    kind: CounterKind,
    name: &str,
) -> Result<Option<CounterRow>, Fault> {
    let mut select = db.prepare_cached(
        "SELECT name, next_value, step, updated_ms FROM nivis_counters
         WHERE space = ?1 AND name = ?2",
    )?;
    Ok(select.query_row([kind.as_str(), name], counter_row).optional()?)
}

fn set_counter(db: &Connection, kind: CounterKind, name: &str, next: i64) -> Result<(), Fault> {
    db.prepare_cached(
        "UPDATE nivis_counters SET next_value = ?3, updated_ms = unixepoch() * 1000
         WHERE space = ?1 AND name = ?2",
    )?
    .execute(params![kind.as_str(), name, next])?;
    Ok(())
}

impl Backend for Sqlite {
    fn describe(&self) -> String {
        format!("sqlite:{}", self.path.display())
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        Ok(None)
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        let format = self.call(|db| file::pragma(db, "user_version"))?;
        check_format(format)?;
        let message = format!("the file has format {format}, and every write is flushed to disk");
        Ok(vec![Finding::new(Severity::Ok, message)])
    }

    fn records(&self) -> &dyn Records {
        self
    }

    fn counters(&self) -> &dyn Counters {
        self
    }

    fn is_embedded(&self) -> bool {
        true
    }
}

impl Records for Sqlite {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        self.call(|db| {
            let mut select =
                db.prepare_cached("SELECT body FROM nivis_records WHERE grp = ?1 AND name = ?2")?;
            let text: Option<String> =
                select.query_row([group, key], |row| row.get(0)).optional()?;
            Ok(text.map(|text| Record::new(key, text)))
        })
    }

    fn list(&self, group: &str) -> Result<Vec<Record>> {
        self.call(|db| {
            let mut select =
                db.prepare_cached("SELECT name, body FROM nivis_records WHERE grp = ?1")?;
            let record = |(key, text): (String, String)| Record::new(key, text);
            let rows = select.query_map([group], |row| row.try_into().map(record))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.write(|db| {
            let rows = match expected {
                None => db
                    .prepare_cached(
                        "INSERT INTO nivis_records (grp, name, body) VALUES (?1, ?2, ?3)
                         ON CONFLICT DO NOTHING",
                    )?
                    .execute([group, key, new])?,
                Some(expected) => db
                    .prepare_cached(
                        "UPDATE nivis_records SET body = ?3
                         WHERE grp = ?1 AND name = ?2 AND body = ?4",
                    )?
                    .execute([group, key, new, expected])?,
            };
            Ok(rows == 1)
        })
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        let sql = "DELETE FROM nivis_records WHERE grp = ?1 AND name = ?2 AND body = ?3";
        self.write(|db| Ok(db.prepare_cached(sql)?.execute([group, key, expected])? == 1))
    }
}

impl Counters for Sqlite {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        _: &[super::Guard],
    ) -> Result<Option<Range<i64>>> {
        self.write(|db| {
            let Some(row) = find_counter(db, kind, name)? else { return Ok(None) };
            let end = row.next.checked_add(by).ok_or_else(|| exhausted(name, by))?;
            set_counter(db, kind, name, end)?;
            Ok(Some(row.next..end))
        })
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        self.write(|db| {
            let mut insert = db.prepare_cached(
                "INSERT INTO nivis_counters (space, name, next_value, step, updated_ms)
                 VALUES (?1, ?2, ?3, ?4, unixepoch() * 1000) ON CONFLICT DO NOTHING",
            )?;
            Ok(insert.execute(params![kind.as_str(), name, start, step])? == 1)
        })
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        self.write(|db| {
            let Some(row) = find_counter(db, kind, name)? else { return Ok(false) };
            if row.next < next {
                set_counter(db, kind, name, next)?;
            }
            Ok(true)
        })
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        self.call(|db| find_counter(db, kind, name))
    }

    fn all(&self, kind: CounterKind) -> Result<Vec<CounterRow>> {
        self.call(|db| {
            let mut select = db.prepare_cached(
                "SELECT name, next_value, step, updated_ms FROM nivis_counters WHERE space = ?1",
            )?;
            let rows = select.query_map([kind.as_str()], counter_row)?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }
}

#[cfg(test)]
mod tests {
    use nivis_core::ErrorKind;

    use super::*;

    fn fresh() -> (tempfile::TempDir, Sqlite) {
        let folder = tempfile::tempdir().unwrap();
        let store = open(&format!("sqlite:{}/ids.db", folder.path().display())).unwrap();
        (folder, store)
    }

    #[test]
    fn commits_are_flushed() {
        const FULL: i64 = 2;
        let (_folder, store) = fresh();
        assert!(store.call(|db| file::pragma(db, "synchronous")).unwrap() >= FULL);
    }

    #[test]
    fn a_write_that_finds_no_room_changes_nothing() {
        let (_folder, store) = fresh();
        store.swap("g", "k", None, "old").unwrap();
        // One call, since a fork by another test would close the connection and lift its limit.
        let write_within = |pages: i64| {
            store.write(|db| {
                db.pragma_update(None, "max_page_count", pages)?;
                Ok(db.execute("UPDATE nivis_records SET body = ?1", ["x".repeat(100_000)])?)
            })
        };
        let error = write_within(1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Store);
        assert!(error.to_string().contains("the disk is full"), "{error}");
        assert_eq!(store.read("g", "k").unwrap().unwrap().text, "old");
        assert_eq!(write_within(1000), Ok(1));
    }
}
