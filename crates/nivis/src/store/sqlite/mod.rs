//! The embedded store: one SQLite file that any number of processes on one host share.
//!
//! 1. Every write is one `BEGIN IMMEDIATE` transaction, flushed before it returns.
//! 2. A call is tried again only after `SQLITE_BUSY`, which has applied nothing.
//! 3. A write counts only if the path still leads to the files that took it.
//! 4. A seal is a trigger that refuses each kind of write, so it binds every program.

mod disk;
mod file;
mod log;
mod slot;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis_core::time::{UnixMs, format_duration};
use nivis_core::{Result, bail, error};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use self::file::{Fault, OpenFile};
use self::slot::Slot;
use super::counters::exhausted;
use super::kinds::{Driver, split_scheme};
use super::paths::split_sqlite;
use super::url::Options;
use super::{
    Access, Backend, CounterKind, CounterRow, Counters, FORMAT, Finding, Guard, Page, Record,
    Records, Severity, check_format, handle,
};

/// Longer than a network store's, since dozens of processes may queue for one disk.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PAUSE_MICROS: u64 = 8000;
/// How many rows a page has.
const PAGE: usize = 2000;

pub(super) const DRIVER: Driver = Driver {
    open: |url, access| Ok(Arc::new(open(url, access)?)),
    schema: Some(|_| Ok(file::schema())),
};

struct Sqlite {
    path: PathBuf,
    timeout: Duration,
    /// `None` in a store opened to look, which keeps no connection between calls.
    file: Option<Slot>,
}

fn open(url: &str, access: Access) -> Result<Sqlite> {
    let (path, query) = split_sqlite(split_scheme(url)?.1);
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
    let file = (access == Access::Write).then(Slot::new).transpose()?;
    let store = Sqlite { path, timeout, file };
    let opened =
        store.call(|db| if access == Access::Look { file::check_pages(db) } else { Ok(()) });
    opened.map_err(|error| handle::named(&store.describe(), &error))?;
    Ok(store)
}

impl Sqlite {
    /// Runs `work`, waiting out other processes. SQLite's own busy handler would wait while holding
    /// our lock, and is not consulted when the journal mode changes.
    fn call<T>(&self, work: impl Fn(&mut Connection) -> Result<T, Fault>) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        let mut pause_micros = 250;
        loop {
            let outcome = match &self.file {
                Some(file) => file.with(|slot| self.attempt(slot, &work)),
                None => file::look(&self.path, &work),
            };
            match outcome {
                Ok(value) => return Ok(value),
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Busy) if Instant::now() >= deadline => bail!(
                    Unavailable,
                    "another process has kept the file locked for {}; look for one that is \
                     stopped or has a transaction open",
                    format_duration(self.timeout.as_millis() as i64)
                ),
                Err(Fault::OpenWithoutLog) if Instant::now() >= deadline => bail!(
                    Unavailable,
                    "another process has kept the file locked for {} with no -wal or -shm file \
                     beside it; if those were deleted, only that process has the latest grants, so \
                     stop it with SIGTERM, never with SIGKILL",
                    format_duration(self.timeout.as_millis() as i64)
                ),
                Err(Fault::Busy | Fault::OpenWithoutLog) => {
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
        let mut file = match slot.take().filter(OpenFile::is_in_place) {
            Some(file) => file,
            None => OpenFile::open(&self.path)?,
        };
        let outcome = work(&mut file.connection);
        if !file.is_in_place() {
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

/// A page of rows in the order of their names. The last name is the cursor.
fn page_of<T>(
    rows: impl Iterator<Item = rusqlite::Result<T>>,
    name: impl Fn(&T) -> &String,
) -> Result<Page<T>, Fault> {
    let items = rows.take(PAGE).collect::<Result<Vec<_>, _>>()?;
    Ok(Page { next: items.get(PAGE - 1).map(|last| name(last).clone()), items })
}

fn all_hold(db: &Connection, guards: &[Guard]) -> Result<bool, Fault> {
    for guard in guards {
        if find_record(db, guard.group, &guard.key)? != guard.text {
            return Ok(false);
        }
    }
    Ok(true)
}

fn find_record(db: &Connection, group: &str, key: &str) -> Result<Option<String>, Fault> {
    let mut select =
        db.prepare_cached("SELECT body FROM nivis_records WHERE grp = ?1 AND name = ?2")?;
    Ok(select.query_row([group, key], |row| row.get(0)).optional()?)
}

fn insert_record(db: &Connection, group: &str, key: &str, text: &str) -> Result<usize, Fault> {
    let mut insert = db.prepare_cached(
        "INSERT INTO nivis_records (grp, name, body) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
    )?;
    Ok(insert.execute([group, key, text])?)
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
        let format = self.format()?;
        check_format(format)?;
        let message = if self.path.exists() {
            format!("the file has format {format}, and every write is flushed to disk")
        } else {
            "the file does not exist yet, and is made at its first use".to_owned()
        };
        let access = if self.file.is_some() { Access::Write } else { Access::Look };
        let mut findings = vec![Finding::new(Severity::Ok, message)];
        findings.extend(disk::findings(&self.path, access));
        Ok(findings)
    }

    fn format(&self) -> Result<i64> {
        self.call(|db| file::pragma(db, "user_version"))
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.write(|db| Ok(db.pragma_update(None, "user_version", format)?))
    }

    fn seal(&self) -> Result<()> {
        self.write(|db| {
            for table in ["nivis_records", "nivis_counters"] {
                for write in ["insert", "update", "delete"] {
                    db.execute_batch(&format!(
                        "CREATE TRIGGER IF NOT EXISTS {table}_sealed_{write} BEFORE {write} ON {table}
                         BEGIN SELECT RAISE(ABORT, 'sealed by nivis store move'); END"
                    ))?;
                }
            }
            // The first release would take a trigger's refusal for damage, and advise a restore.
            Ok(db.pragma_update(None, "user_version", FORMAT)?)
        })
    }

    fn settle(&self) {
        self.file.iter().for_each(Slot::close);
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
        Ok(self.call(|db| find_record(db, group, key))?.map(|text| Record::new(key, text)))
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        self.call(|db| {
            let mut select = db.prepare_cached(
                "SELECT name, body FROM nivis_records WHERE grp = ?1 AND name > ?2 ORDER BY name",
            )?;
            let record = |(key, text): (String, String)| Record::new(key, text);
            let after = cursor.unwrap_or_default();
            let rows = select.query_map([group, after], |row| row.try_into().map(record))?;
            page_of(rows, |record| &record.key)
        })
    }

    fn load(&self, group: &str, records: &[Record]) -> Result<()> {
        self.write(|db| {
            records
                .iter()
                .try_for_each(|new| insert_record(db, group, &new.key, &new.text).map(drop))
        })
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.write(|db| {
            let rows = match expected {
                None => insert_record(db, group, key, new)?,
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
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        self.write(|db| {
            if !all_hold(db, guards)? {
                return Ok(None);
            }
            let Some(row) = find_counter(db, kind, name)? else { return Ok(None) };
            let end = row.next.checked_add(by).ok_or_else(|| exhausted(name, by))?;
            set_counter(db, kind, name, end)?;
            Ok(Some(row.next..end))
        })
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        self.create_if(
            kind,
            &CounterRow { name: name.into(), next: start, step, updated: None },
            &[],
        )
    }

    fn has_guarded_create(&self) -> bool {
        true
    }

    fn create_if(&self, kind: CounterKind, row: &CounterRow, guards: &[Guard]) -> Result<bool> {
        self.write(|db| {
            let mut insert = db.prepare_cached(
                "INSERT INTO nivis_counters (space, name, next_value, step, updated_ms)
                 VALUES (?1, ?2, ?3, ?4, unixepoch() * 1000) ON CONFLICT DO NOTHING",
            )?;
            Ok(all_hold(db, guards)?
                && insert.execute(params![kind.as_str(), row.name, row.next, row.step])? == 1)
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

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        let sql = "UPDATE nivis_counters SET step = ?3 WHERE space = ?1 AND name = ?2";
        self.write(|db| {
            Ok(db.prepare_cached(sql)?.execute(params![kind.as_str(), name, step])? == 1)
        })
    }

    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        let sql = "DELETE FROM nivis_counters WHERE space = ?1 AND name = ?2 AND next_value = ?3";
        self.write(|db| {
            Ok(db.prepare_cached(sql)?.execute(params![kind.as_str(), name, expected])? == 1)
        })
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        self.call(|db| find_counter(db, kind, name))
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        self.call(|db| {
            let mut select = db.prepare_cached(
                "SELECT name, next_value, step, updated_ms FROM nivis_counters
                 WHERE space = ?1 AND name > ?2 ORDER BY name",
            )?;
            let rows =
                select.query_map([kind.as_str(), cursor.unwrap_or_default()], counter_row)?;
            page_of(rows, |row| &row.name)
        })
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        self.write(|db| {
            let mut insert = db.prepare_cached(
                "INSERT INTO nivis_counters (space, name, next_value, step, updated_ms)
                 VALUES (?1, ?2, ?3, ?4, unixepoch() * 1000)
                 ON CONFLICT DO UPDATE SET next_value = ?3, updated_ms = excluded.updated_ms
                 WHERE next_value < ?3",
            )?;
            for row in rows {
                insert.execute(params![kind.as_str(), row.name, row.next, row.step])?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use nivis_core::ErrorKind;

    use super::*;

    fn fresh() -> (tempfile::TempDir, Sqlite) {
        let folder = tempfile::tempdir().unwrap();
        let store =
            open(&format!("sqlite:{}/ids.db", folder.path().display()), Access::Write).unwrap();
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
