//! What MySQL and PostgreSQL permits. Each gives a [`Dialect`]: its statements and its driver.
//!
//! Every write is one autocommit statement. There is no transaction that a timeout could leave
//! open, and no result depends on the isolation level.

#[cfg(feature = "mysql")]
pub(super) mod mysql;
mod pool;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
mod statement;
mod tables;
mod url;

use std::ops::Range;
use std::sync::Arc;

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};

use self::pool::{Pool, Traffic};
use self::statement::{Cause, Effect, Fault, Row, Statement, Value};
use self::tables::Table;
use self::url::SqlUrl;
use super::counters::exhausted;
use super::kinds::Driver;
use super::url::Host;
use super::{
    Backend, CounterKind, CounterRow, Counters, Finding, Record, Records, Severity, handle,
};

/// The statements on one table of counters. `$1` is the counter's name, and a write gives a row for
/// each row that it matched.
struct CounterSql {
    /// Adds `$2`, and gives the sum.
    advance: &'static str,
    /// Inserts with next value `$2` and step `$3`.
    create: &'static str,
    /// Raises to at least `$2`.
    raise: &'static str,
    /// Gives name, next value, step and the Unix ms of the last change.
    one: &'static str,
    all: &'static str,
}

/// One kind of SQL server.
trait Dialect: Sized + Send + Sync + 'static {
    type Connection: sqlx::Connection;

    const DEFAULT_PORT: u16;
    /// In the order in which they are made.
    const TABLES: [Table; 4];
    /// Gives the name of each of our tables that this account can see, and its kind of storage.
    const FIND_TABLES: &str;
    const WRITE_FORMAT: &str;
    /// Gives Unix ms.
    const NOW: &str;
    const SEGMENTS: CounterSql;
    const SERIALS: CounterSql;
    /// Inserts group `$1`, key `$2` and text `$3`.
    const INSERT_RECORD: &str;
    /// Sets that text where it was `$4`.
    const UPDATE_RECORD: &str;
    /// Deletes that record where its text is `$3`.
    const DELETE_RECORD: &str;

    /// Opens a session.
    fn connect(
        settings: &SqlUrl,
        host: &Host,
    ) -> impl Future<Output = Result<Self::Connection, Fault>> + Send;

    /// Whether the server takes writes.
    fn is_primary(
        connection: &mut Self::Connection,
    ) -> impl Future<Output = Result<bool, Fault>> + Send;

    /// Runs one statement, to the end of its commit. It waits [`pool::LOCK_WAIT`] for a lock.
    fn run(
        connection: &mut Self::Connection,
        statement: &Statement,
    ) -> impl Future<Output = Result<Vec<Row>, Fault>> + Send;

    /// Judges the server's durability settings.
    fn inspect_server(store: &Sql<Self>) -> Result<Vec<Finding>>;

    /// Judges a table, given its kind of storage.
    fn inspect_table(store: &Sql<Self>, table: &str, storage: &str) -> Result<Vec<Finding>>;
}

struct Sql<D: Dialect> {
    description: String,
    pool: Pool<D>,
    keeps_records: bool,
}

const fn driver<D: Dialect>() -> Driver {
    Driver { open: open::<D>, schema: Some(tables::schema::<D>) }
}

fn open<D: Dialect>(url: &str, _: super::Access) -> Result<Arc<dyn Backend>> {
    let settings = SqlUrl::parse(url, D::DEFAULT_PORT)?;
    let description = settings.url.to_string();
    let mut store = Sql::<D> { description, pool: Pool::new(settings), keeps_records: false };
    store.keeps_records =
        tables::prepare(&store).map_err(|error| handle::named(&store.description, &error))?;
    Ok(Arc::new(store))
}

impl<D: Dialect> Sql<D> {
    /// Runs a query that takes no arguments and waits for no row lock.
    fn query(&self, sql: impl Into<String>) -> Result<Vec<Row>, Fault> {
        self.pool.run(Traffic::Records, Statement::read(sql, []))
    }

    /// Runs a statement on the counter `name`. One that the table could not hold matches no row.
    fn on_counter(&self, name: &str, statement: Statement) -> Result<Option<Row>, Fault> {
        match self.pool.run(Traffic::Counters, statement) {
            Ok(rows) if rows.len() > 1 => Err(error!(
                Store,
                "counter {name:?} has several rows; keep the highest, and make the name a unique key"
            )
            .into()),
            Ok(mut rows) => Ok(rows.pop()),
            Err(fault) if fault.cause == Cause::Charset => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    fn counter_sql(kind: CounterKind) -> CounterSql {
        match kind {
            CounterKind::Segment => D::SEGMENTS,
            CounterKind::Serial => D::SERIALS,
        }
    }
}

fn counter_write<const N: usize>(
    sql: &str,
    kind: CounterKind,
    name: &str,
    n: [i64; N],
) -> Statement {
    let arguments = std::iter::once(name.into()).chain(n.map(Value::Int));
    Statement::write(sql, arguments).locking(kind.as_str(), name)
}

fn counter_row(row: &Row) -> Result<CounterRow> {
    let updated = row.int(3).ok().filter(|ms| *ms > 0).map(UnixMs);
    Ok(CounterRow { name: row.text(0)?.to_owned(), next: row.int(1)?, step: row.int(2)?, updated })
}

impl<D: Dialect> Backend for Sql<D> {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        self.query(D::NOW)?.first().map(|row| row.int(0).map(UnixMs)).transpose()
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        let mut findings = [D::inspect_server(self)?, tables::inspect(self)?].concat();
        let primaries = self.pool.primaries()?;
        if primaries.len() > 1 {
            let message = format!(
                "{} all take writes; unless they lead to one server or a synchronous cluster, IDs \
                 will repeat, so make all but one read-only",
                primaries.join(", ")
            );
            findings.push(Finding::new(Severity::Warning, message));
        }
        Ok(findings)
    }

    fn keeps_records(&self) -> bool {
        self.keeps_records
    }

    fn records(&self) -> &dyn Records {
        self
    }

    fn counters(&self) -> &dyn Counters {
        self
    }
}

impl<D: Dialect> Records for Sql<D> {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        let sql = "SELECT body FROM nivis_records WHERE grp = $1 AND name = $2";
        let rows =
            self.pool.run(Traffic::Records, Statement::read(sql, [group.into(), key.into()]))?;
        rows.first().map(|row| Ok(Record::new(key, row.text(0)?))).transpose()
    }

    fn list(&self, group: &str) -> Result<Vec<Record>> {
        let sql = "SELECT name, body FROM nivis_records WHERE grp = $1";
        let rows = self.pool.run(Traffic::Records, Statement::read(sql, [group.into()]))?;
        rows.iter().map(|row| Ok(Record::new(row.text(0)?, row.text(1)?))).collect()
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        let sql = if expected.is_some() { D::UPDATE_RECORD } else { D::INSERT_RECORD };
        let arguments = [group, key, new].into_iter().chain(expected).map(Value::from);
        match self.pool.run(Traffic::Records, Statement::write(sql, arguments).locking(group, key))
        {
            Err(fault) if fault.cause == Cause::Duplicate => Ok(false),
            outcome => Ok(outcome?.len() == 1),
        }
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        let statement = Statement::write(D::DELETE_RECORD, [group, key, expected].map(Value::from));
        Ok(self.pool.run(Traffic::Records, statement.locking(group, key))?.len() == 1)
    }
}

impl<D: Dialect> Counters for Sql<D> {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        _: &[super::Guard],
    ) -> Result<Option<Range<i64>>> {
        let statement = counter_write(Self::counter_sql(kind).advance, kind, name, [by]);
        let statement = Statement { effect: Effect::Advance, ..statement };
        match self.on_counter(name, statement) {
            Err(fault) if fault.cause == Cause::Overflow => Err(exhausted(name, by)),
            outcome => {
                let end = outcome?.map(|row| row.int(0)).transpose()?;
                Ok(end.map(|end| end.saturating_sub(by)..end))
            }
        }
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        let statement = counter_write(Self::counter_sql(kind).create, kind, name, [start, step]);
        match self.pool.run(Traffic::Counters, statement) {
            Err(fault) if fault.cause == Cause::Duplicate => match self.get(kind, name)? {
                Some(_) => Ok(false),
                None => bail!(
                    Conflict,
                    "the table's collation takes {name:?} for a tag that exists and differs only \
                     in case, accents or spaces; choose another name"
                ),
            },
            Err(fault) if fault.cause == Cause::Charset => bail!(
                InvalidInput,
                "the table's character set cannot hold {name:?}; choose another name"
            ),
            outcome => Ok(outcome?.len() == 1),
        }
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        let statement = counter_write(Self::counter_sql(kind).raise, kind, name, [next]);
        Ok(self.on_counter(name, statement)?.is_some())
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        if kind == CounterKind::Serial && !self.keeps_records {
            return Ok(None);
        }
        let statement = Statement::read(Self::counter_sql(kind).one, [name.into()]);
        self.on_counter(name, statement)?.as_ref().map(counter_row).transpose()
    }

    fn all(&self, kind: CounterKind) -> Result<Vec<CounterRow>> {
        if kind == CounterKind::Serial && !self.keeps_records {
            return Ok(Vec::new());
        }
        let statement = Statement::read(Self::counter_sql(kind).all, []);
        self.pool.run(Traffic::Counters, statement)?.iter().map(counter_row).collect()
    }
}
