//! What MySQL and PostgreSQL have in common. Each gives a [`Dialect`]: its SQL and its driver.
//!
//! Every write is one autocommit statement. There is no transaction that a timeout could leave
//! open, and no result depends on the isolation level.

mod counters;
mod durability;
mod format;
#[cfg(feature = "mysql")]
pub(super) mod mysql;
mod pool;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
mod records;
mod seal;
mod segments;
mod setup;
mod statement;
mod tables;
mod tls;
mod url;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use nivis_core::Result;
use nivis_core::time::UnixMs;

use self::durability::Values;
use self::pool::{Pool, Traffic};
use self::statement::{Cause, Fault, Row, Statement, Value};
use self::tables::{Shape, Table, Tables};
use self::tls::SslMode;
use self::url::SqlUrl;
use super::kinds::Driver;
use super::url::Host;
use super::{
    Access, Backend, CounterKind, Counters, Finding, Page, Records, Severity, handle,
    may_not_delete,
};

/// The most rows in one page, and in one statement of a load.
const BATCH_ROWS: usize = 2000;
/// The most bytes of rows in one statement of a load, if the server allows as many.
const BATCH_BYTES: usize = 1 << 20;

/// One kind of SQL server.
trait Dialect: Sized + Send + Sync + 'static {
    type Connection: Send + 'static;
    /// The settings that only this kind of server takes.
    type Options: Send + Sync;

    /// What goes on either side of a table's name.
    const QUOTE: char;
    /// The name and shape of the table of segments, unless the option `table` names another.
    const SEGMENTS: (&str, Shape);
    /// Gives Unix ms.
    const NOW: &str;
    /// Gives the size in bytes of the longest statement that the server takes.
    const PACKET_BYTES: &str;
    /// Gives the name of each table with Leaf's columns that this account can see.
    const LEAF_TABLES: &str;
    /// Gives the Unix ms of a counter's last change, as a column of a query.
    const UPDATED: &str;
    /// Ends an `UPDATE` or a `DELETE`, so that it gives a row for each row that it matched.
    const CHANGED: &str;
    /// Ends an `INSERT`, so that it gives a row if it made one. Otherwise it gives none, or fails
    /// as a `Duplicate`.
    const INSERTED: &str;
    /// Ends a subquery of an `INSERT`, so that the row that it found stays so until the commit.
    const HELD: &str;
    /// Ends an `INSERT` of many records, so that it passes over those that exist.
    const KEEP_RECORDS: &str;
    /// Queries for the names and values that [`judge_server`](Self::judge_server) needs.
    const SETTINGS: &[&str];

    /// Reads a store's URL.
    fn parse(url: &str) -> Result<SqlUrl<Self::Options>>;

    /// What follows a table's name in `CREATE TABLE`.
    fn definition(shape: Shape) -> &'static str;

    /// A query for those of the tables `names` that this account can see. A row holds a table's
    /// name, the name of one of its columns, and its kind of storage. One of the last two may be
    /// empty.
    fn catalog(names: &[&str]) -> String;

    /// The number `expression` as a signed 64-bit integer.
    fn integer(expression: &str) -> String;

    /// The text `expression` in a form that compares byte for byte.
    fn bytes(expression: &str) -> String;

    /// Adds `$2` to the counters that meet `condition`, and gives each sum.
    fn advance(table: &Table, condition: &str) -> String;

    /// Raises the counters that meet `condition` to at least `$2`, and gives a row for each.
    fn raise(table: &Table, condition: &str) -> String;

    /// Ends an `INSERT` of many counters, so that it raises those that exist under the same bytes.
    fn or_raise(table: &Table) -> String;

    /// The placeholder `key`, as a guard's subquery in an advance on `table` should use it.
    fn guard_key(table: &Table, key: &str) -> String;

    /// Selects `columns` from `table`, following its primary key whatever the statistics say.
    fn in_key_order(columns: &str, table: &Table, rest: &str) -> String;

    /// Gives a row if a unique key keeps a tag from being in `table` twice.
    fn unique_key(table: &Table) -> String;

    /// The statement that renames a column of `table`, and changes nothing else.
    fn rename(store: &Sql<Self>, table: &Table, from: &str, to: &str) -> Result<String, Fault>;

    /// Whether this account could make `table`. Nothing is made.
    fn may_create(store: &Sql<Self>, table: &Table) -> Result<bool>;

    /// Tries once to open a session. `mode` is never `Allow`, which stands for two tries.
    fn connect(
        settings: &SqlUrl<Self::Options>,
        host: &Host,
        mode: SslMode,
    ) -> impl Future<Output = Result<Self::Connection, Fault>> + Send;

    /// Ends a session in good order.
    fn close(connection: Self::Connection) -> impl Future<Output = ()> + Send;

    /// Whether the server takes writes.
    fn is_primary(
        connection: &mut Self::Connection,
    ) -> impl Future<Output = Result<bool, Fault>> + Send;

    /// Runs one statement, to the end of its commit. It waits [`pool::LOCK_WAIT`] for a lock.
    fn run(
        connection: &mut Self::Connection,
        statement: &Statement,
    ) -> impl Future<Output = Result<Vec<Row>, Fault>> + Send;

    /// Judges whether a crash of the server can undo a commit.
    fn judge_server(settings: &Values) -> Vec<Finding>;

    /// Judges whether a failover can undo a commit.
    fn inspect_replication(store: &Sql<Self>) -> Result<Finding>;

    /// Judges a table by its kind of storage.
    fn inspect_storage(table: &Table, storage: &str) -> Finding;
}

struct Sql<D: Dialect> {
    description: String,
    pool: Pool<D>,
    access: Access,
    tables: Tables,
    keeps_records: bool,
    /// Whether the table of segments is known to be the right one. See `segments.rs`.
    is_table_settled: AtomicBool,
}

const fn driver<D: Dialect>() -> Driver {
    Driver { open: open::<D>, schema: Some(setup::schema::<D>) }
}

fn open<D: Dialect>(url: &str, access: Access) -> Result<Arc<dyn Backend>> {
    let settings = D::parse(url)?;
    let mut store = Sql::<D> {
        description: settings.url.to_string(),
        access,
        tables: Tables::new::<D>(settings.table.as_deref())?,
        keeps_records: false,
        is_table_settled: AtomicBool::new(settings.table.is_some()),
        pool: Pool::new(settings),
    };
    store.prepare().map_err(|error| handle::named(&store.description, &error))?;
    Ok(Arc::new(store))
}

impl<D: Dialect> Sql<D> {
    /// Runs a query that takes no arguments and waits for no row lock.
    fn query(&self, sql: impl Into<String>) -> Result<Vec<Row>, Fault> {
        self.pool.run(Traffic::Records, Statement::read(sql, []))
    }

    /// Runs a query on `table`. `query` is given the present name of the column that sealing
    /// renames.
    fn select(&self, table: &Table, query: impl Fn(&str) -> Statement) -> Result<Vec<Row>, Fault> {
        let run = || self.pool.run(table.traffic(), query(&table.column_now()).on(table));
        match run() {
            Err(fault) if fault.cause == Cause::NoColumn => self.survey().and_then(|_| run()),
            Err(fault) if fault.cause == Cause::NoAccess && self.reads_as_empty(table)? => {
                Ok(Vec::new())
            }
            outcome => outcome,
        }
    }

    /// Runs a write on `table`, unless the store is sealed.
    fn write(&self, table: &Table, statement: Statement) -> Result<Vec<Row>, Fault> {
        if self.tables.is_sealed() {
            self.check_still_in_use()?;
        }
        match self.pool.run(table.traffic(), statement.on(table)) {
            Err(fault) if matches!(fault.cause, Cause::NoColumn | Cause::NoAccess) => {
                self.check_still_in_use().and(Err(fault))
            }
            outcome => outcome,
        }
    }

    /// Like [`write`](Self::write), for the one kind of statement that needs the right to delete.
    fn delete_from(&self, table: &Table, statement: Statement) -> Result<Vec<Row>, Fault> {
        self.write(table, statement).map_err(|fault| match fault.cause {
            Cause::NoAccess => may_not_delete(&format!("DELETE on table {}", table.name)).into(),
            _ => fault,
        })
    }

    /// The rows of `table` that follow the name `cursor`, within `group` if they are records. A row
    /// begins with its name, and goes on with what `columns` makes of the column that sealing
    /// renames.
    fn page_of(
        &self,
        table: &Table,
        group: Option<&str>,
        cursor: Option<&str>,
        columns: impl Fn(&str) -> String,
    ) -> Result<Page<Row>> {
        // The server both compares and sorts, so the two agree under any collation. A table without
        // a unique key may hold other names that it takes for the cursor, so those are included.
        let key = format!("{table}.{}", table.shape.key());
        let conditions = [group.map(|_| "grp = $1".into()), cursor.map(|_| format!("{key} >= $2"))];
        let conditions = Vec::from_iter(conditions.into_iter().flatten()).join(" AND ");
        let filter = if conditions.is_empty() { conditions } else { format!("WHERE {conditions}") };
        let rest = format!("{filter} ORDER BY {key} LIMIT {BATCH_ROWS}");
        let mut items = self.select(table, |column| {
            let arguments = [group, cursor].map(|text| text.unwrap_or_default().into());
            Statement::read(D::in_key_order(&columns(column), table, &rest), arguments)
        })?;
        let last = items.get(BATCH_ROWS - 1).map(|row| row.text(0)).transpose()?;
        let next = last.filter(|last| Some(*last) != cursor).map(str::to_owned);
        items.retain(|row| row.text(0).ok() != cursor);
        Ok(Page { items, next })
    }

    /// Hands `items` to `load` in batches that each fit one statement.
    fn in_batches<T>(
        &self,
        mut items: &[T],
        bytes: impl Fn(&T) -> usize,
        load: impl Fn(&[T]) -> Result<()>,
    ) -> Result<()> {
        /// More than a row's numbers, placeholders and framing take.
        const ROW_BYTES: usize = 48;
        let packet = self.query(D::PACKET_BYTES)?.first().map_or(Ok(0), |row| row.int(0))?;
        let room = BATCH_BYTES.min(packet as usize / 2);
        while !items.is_empty() {
            let mut used = 0;
            let fits = |item: &&T| {
                used += bytes(item) + ROW_BYTES;
                used <= room
            };
            let count = items.iter().take(BATCH_ROWS).take_while(fits).count();
            let (batch, rest) = items.split_at(count.max(1));
            load(batch)?;
            items = rest;
        }
        Ok(())
    }
}

/// The statement `start VALUES (…), (…) end`, which inserts `rows`.
fn insert_many(start: &str, rows: impl Iterator<Item = [Value; 3]>, end: &str) -> Statement {
    let arguments: Vec<_> = rows.flatten().collect();
    let row = |first: usize| format!("(${first}, ${}, ${})", first + 1, first + 2);
    let rows = Vec::from_iter((1..=arguments.len()).step_by(3).map(row)).join(", ");
    Statement::write(format!("{start} VALUES {rows} {end}"), arguments)
}

impl<D: Dialect> Backend for Sql<D> {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        self.query(D::NOW)?.first().map(|row| row.int(0).map(UnixMs)).transpose()
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        let mut findings = D::judge_server(&self.values(D::SETTINGS)?);
        findings.push(D::inspect_replication(self).unwrap_or_else(|error| {
            Finding::new(Severity::Warning, format!("replication cannot be checked: {error}"))
        }));
        findings.extend(self.inspect_tables()?);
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

    fn demand_durable(&self) {
        self.pool.demand_durable();
    }

    fn check_addable(&self, kind: Option<CounterKind>) -> Result<()> {
        let table = kind.map_or(Ok(&self.tables.records), |kind| self.table(kind))?;
        if self.reads_as_empty(table)? {
            return Ok(());
        }
        self.try_insert(table)?.map_or(Ok(()), |refusal| Err(refusal.error))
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

    fn format(&self) -> Result<i64> {
        Ok(self.formats()?.last().copied().unwrap_or(super::PLAIN_FORMAT))
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.write_format(format.max(self.tables.least_format()))
    }

    fn check_sealable(&self) -> Result<()> {
        self.check_tables_sealable()
    }

    fn seal(&self) -> Result<()> {
        self.seal_tables()
    }
}
