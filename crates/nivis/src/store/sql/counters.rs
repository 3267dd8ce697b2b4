//! Counters, as rows of one table for segments and another for serials. In each statement on one
//! counter, `$1` is its name.
//!
//! An advance is one statement, whose answer holds the sum. MySQL leaves the sum out if the table
//! has a trigger, and so may a proxy. A second statement must not ask the session for it, because a
//! proxy can run that statement in another session, which holds another caller's sum. Such a table
//! is advanced by compare-and-swap, which relies only on the number of rows that a write matched.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};

use super::statement::{Cause, Effect, Fault, Row, Statement, Value};
use super::tables::{Shape, Table};
use super::{Dialect, Sql, insert_many};
use crate::store::counters::exhausted;
use crate::store::{CounterKind, CounterRow, Counters, Guard, Page};

/// The longest pause after a lost race for a counter.
const MAX_PAUSE_MS: u64 = 32;

impl<D: Dialect> Counters for Sql<D> {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        let table = self.table(kind)?;
        let mut arguments = vec![name.into(), Value::Int(by)];
        let condition =
            matches::<D>(table) + &guarded(guards, &mut arguments, |key| D::guard_key(table, key));
        let mut outcome = Err(Fault::new(Cause::NoSum, "the table gives no sums"));
        if !table.hides_sums.load(Relaxed) {
            let write = Statement::write(D::advance(table, &condition), arguments.clone());
            let write = Statement { effect: Effect::Advance, ..write.locking(&table.name, name) };
            outcome = one_row(name, self.write(table, write));
        }
        if outcome.as_ref().is_err_and(|fault| fault.cause == Cause::NoSum) {
            table.hides_sums.store(true, Relaxed);
            outcome = self.advance_by_swap(table, name, &condition, &arguments);
        }
        match outcome {
            Err(fault) if fault.cause == Cause::Overflow => Err(exhausted(name, by)),
            outcome => {
                let end = outcome?.map(|row| row.int(0)).transpose()?;
                Ok(end.map(|end| end.saturating_sub(by)..end))
            }
        }
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        self.create_in(self.table(kind)?, name, start, step)
    }

    fn has_guarded_create(&self) -> bool {
        true
    }

    fn create_if(&self, kind: CounterKind, row: &CounterRow, guards: &[Guard]) -> Result<bool> {
        let table = self.table(kind)?;
        let mut arguments =
            vec![row.name.as_str().into(), Value::Int(row.next), Value::Int(row.step)];
        let condition = guarded(guards, &mut arguments, |key| format!("{key} {}", D::HELD));
        let sql = format!(
            "{} SELECT $1, $2, $3 FROM (SELECT 1) one WHERE TRUE {condition} {}",
            insert(table),
            D::INSERTED
        );
        let insert = Statement::write(sql, arguments).locking(&table.name, &row.name);
        match self.write(table, Statement { effect: Effect::Held, ..insert }) {
            Err(fault) if fault.cause == Cause::Duplicate => Ok(false),
            outcome => Ok(!outcome?.is_empty()),
        }
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        self.raise_in(self.table(kind)?, name, next)
    }

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        let table = self.table(kind)?;
        // A seal renames that column, so naming it makes this fail as every other write does.
        let condition = format!("{} AND {} IS NOT NULL", matches::<D>(table), table.shape.column());
        let sql = format!("UPDATE {table} SET step = $2 WHERE {condition} {}", D::CHANGED);
        let statement = Statement::write(sql, [name.into(), Value::Int(step)]);
        Ok(one_row(name, self.write(table, statement.locking(&table.name, name)))?.is_some())
    }

    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        let table = self.table(kind)?;
        let condition = format!("{} AND {} = $2", matches::<D>(table), table.shape.column());
        let sql = format!("DELETE FROM {table} WHERE {condition} {}", D::CHANGED);
        let statement = Statement::write(sql, [name.into(), Value::Int(expected)]);
        Ok(one_row(name, self.delete_from(table, statement.locking(&table.name, name)))?.is_some())
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        if kind == CounterKind::Serial && !self.keeps_records {
            return Ok(None);
        }
        self.get_in(self.table(kind)?, name)
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        if kind == CounterKind::Serial && !self.keeps_records {
            return Ok(Page { items: Vec::new(), next: None });
        }
        self.counter_page(self.table(kind)?, cursor)
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        self.load_into(self.table(kind)?, rows)
    }
}

impl<D: Dialect> Sql<D> {
    pub(super) fn table(&self, kind: CounterKind) -> Result<&Table> {
        match kind {
            CounterKind::Segment => self.settle_table().map(|()| &self.tables.segments),
            CounterKind::Serial => Ok(&self.tables.serials),
        }
    }

    /// Does what [`Dialect::advance`] does, by reading the sum and writing it unless the counter
    /// has changed meanwhile.
    fn advance_by_swap(
        &self,
        table: &Table,
        name: &str,
        condition: &str,
        arguments: &[Value],
    ) -> Result<Option<Row>, Fault> {
        let (next, sum) = (table.shape.column(), arguments.len() + 1);
        let read = format!("SELECT {} + $2 FROM {table} WHERE {condition}", D::integer(next));
        let write = format!(
            "UPDATE {table} SET {next} = ${sum} WHERE {condition} AND {next} = ${sum} - $2 {}",
            D::CHANGED
        );
        let (deadline, mut pause_ms) = (Instant::now() + self.pool.timeout(), 1);
        while Instant::now() < deadline {
            // The read fails on a sealed table as a write does, so it takes the same way.
            let found = self.write(table, Statement::read(&read, arguments.to_vec()));
            let Some(row) = one_row(name, found)? else { return Ok(None) };
            let arguments = arguments.iter().cloned().chain([Value::Int(row.int(0)?)]);
            let swap = Statement::write(&write, arguments).locking(&table.name, name);
            if one_row(name, self.write(table, swap))?.is_some() {
                return Ok(Some(row));
            }
            pause_ms = MAX_PAUSE_MS.min(pause_ms * 2);
            std::thread::sleep(Duration::from_millis(fastrand::u64(..pause_ms)));
        }
        Err(error!(Unavailable, "counter {name:?} keeps changing; try again").into())
    }

    fn create_in(&self, table: &Table, name: &str, start: i64, step: i64) -> Result<bool> {
        let row = [name.into(), Value::Int(start), Value::Int(step)];
        let statement = insert_many(&insert(table), [row].into_iter(), D::INSERTED);
        match self.write(table, statement.locking(&table.name, name)) {
            Ok(rows) if !rows.is_empty() => return Ok(true),
            Err(fault) if fault.cause == Cause::Unfit => bail!(
                InvalidInput,
                "the width or character set of table {} cannot hold {name:?}; choose another name",
                table.name
            ),
            Err(fault) if fault.cause != Cause::Duplicate => return Err(fault.into()),
            _ => {}
        }
        if table.shape == Shape::Leaf && self.get_in(table, name)?.is_none() {
            bail!(
                Conflict,
                "the table's collation takes {name:?} for a tag that exists and differs only in \
                 case, accents or spaces; spell it as `nivis counter list` does or, if it has never \
                 issued an ID, choose another name"
            );
        }
        Ok(false)
    }

    fn raise_in(&self, table: &Table, name: &str, next: i64) -> Result<bool> {
        let sql = D::raise(table, &matches::<D>(table));
        let statement = Statement::write(sql, [name.into(), Value::Int(next)]);
        Ok(one_row(name, self.write(table, statement.locking(&table.name, name)))?.is_some())
    }

    fn get_in(&self, table: &Table, name: &str) -> Result<Option<CounterRow>> {
        let rows = self.select(table, |next| {
            let (columns, condition) = (columns::<D>(table, next), matches::<D>(table));
            Statement::read(
                format!("SELECT {columns} FROM {table} WHERE {condition}"),
                [name.into()],
            )
        });
        one_row(name, rows)?.as_ref().map(counter_row).transpose()
    }

    pub(super) fn counter_page(
        &self,
        table: &Table,
        cursor: Option<&str>,
    ) -> Result<Page<CounterRow>> {
        let Page { items, next } = self.page_of(table, None, cursor, |n| columns::<D>(table, n))?;
        Ok(Page { items: items.iter().map(counter_row).collect::<Result<_>>()?, next })
    }

    pub(super) fn load_into(&self, table: &Table, rows: &[CounterRow]) -> Result<()> {
        self.in_batches(
            rows,
            |row| row.name.len(),
            |batch| {
                // Taken singly, the row that the table objects to gives an error with its name.
                self.load_batch(table, batch)?.into_iter().try_for_each(|row| {
                    let CounterRow { name, next, step, .. } = row;
                    self.create_in(table, name, *next, *step)
                        .and_then(|is_new| Ok(is_new || self.raise_in(table, name, *next)?))
                        .map(drop)
                        .map_err(|error| error.context(format_args!("counter {name:?}")))
                })
            },
        )
    }

    /// Loads `batch` by one statement, and gives the rows that did not arrive.
    fn load_batch<'a>(
        &self,
        table: &Table,
        batch: &'a [CounterRow],
    ) -> Result<Vec<&'a CounterRow>> {
        let values =
            |r: &CounterRow| [r.name.as_str().into(), Value::Int(r.next), Value::Int(r.step)];
        let statement = insert_many(&insert(table), batch.iter().map(values), &D::or_raise(table));
        match self.write(table, statement) {
            Err(Fault { cause: Cause::Duplicate | Cause::Overflow | Cause::Unfit, .. }) => {
                return Ok(batch.iter().collect());
            }
            outcome => outcome?,
        };
        if table.shape != Shape::Leaf {
            return Ok(Vec::new());
        }
        // A row that the collation took for another has changed nothing, so look for each name.
        let list = Vec::from_iter((1..=batch.len()).map(|at| format!("${at}"))).join(", ");
        let sql = format!("SELECT biz_tag FROM {table} WHERE biz_tag IN ({list})");
        let names = batch.iter().map(|row| row.name.as_str().into());
        let found = self.pool.run(table.traffic(), Statement::read(sql, names))?;
        let found = found.iter().map(|row| row.text(0)).collect::<Result<HashSet<_>>>()?;
        Ok(batch.iter().filter(|row| !found.contains(row.name.as_str())).collect())
    }
}

/// What `guards` add to a condition, and to its `arguments`. `lookup` ends a subquery from the
/// placeholder of its key.
fn guarded(
    guards: &[Guard],
    arguments: &mut Vec<Value>,
    lookup: impl Fn(&str) -> String,
) -> String {
    let mut bind = |text: &str| {
        arguments.push(text.into());
        format!("${}", arguments.len())
    };
    let each = guards.iter().map(|guard| {
        let (group, key) = (bind(guard.group), lookup(&bind(&guard.key)));
        let test = guard.text.as_ref().map_or("IS NULL".into(), |t| format!("= {}", bind(t)));
        format!(
            " AND (SELECT g.body FROM nivis_records g WHERE g.grp = {group} AND g.name = {key}) {test}"
        )
    });
    each.collect()
}

/// The condition that a row is the counter `$1`.
fn matches<D: Dialect>(table: &Table) -> String {
    match table.shape {
        // The first comparison uses the index. The second undoes its collation, under which
        // "ORDER " may equal "order".
        Shape::Leaf => format!("biz_tag = $1 AND {} = $1", D::bytes("biz_tag")),
        _ => "name = $1".to_owned(),
    }
}

/// The start of a statement that inserts names, next values and steps.
fn insert(table: &Table) -> String {
    format!("INSERT INTO {table} ({}, {}, step)", table.shape.key(), table.shape.column())
}

/// The columns that [`counter_row`] reads, where `next` is the one with the next value.
fn columns<D: Dialect>(table: &Table, next: &str) -> String {
    let updated = D::integer(if table.has_time { D::UPDATED } else { "0" });
    format!("{}, {}, {}, {updated}", table.shape.key(), D::integer(next), D::integer("step"))
}

fn counter_row(row: &Row) -> Result<CounterRow> {
    let updated = row.int(3).ok().filter(|ms| *ms > 0).map(UnixMs);
    Ok(CounterRow { name: row.text(0)?.to_owned(), next: row.int(1)?, step: row.int(2)?, updated })
}

/// The row that a statement on the counter `name` matched. A name that the table could not hold
/// matches none.
fn one_row(name: &str, outcome: Result<Vec<Row>, Fault>) -> Result<Option<Row>, Fault> {
    match outcome {
        Ok(rows) if rows.len() > 1 => Err(error!(
            Store,
            "counter {name:?} has several rows; keep the highest, and make the name a unique key"
        )
        .into()),
        Ok(mut rows) => Ok(rows.pop()),
        Err(fault) if fault.cause == Cause::Unfit => Ok(None),
        Err(fault) => Err(fault),
    }
}
