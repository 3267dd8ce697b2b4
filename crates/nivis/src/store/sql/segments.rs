//! Which table holds the segments. Two nodes that disagreed would count apart and repeat IDs.
//!
//! 1. Without the option `table`, the default table is used only if it holds a tag, or if no other
//!    table has Leaf's columns. Until then calls on segments fail, and all other calls work.
//! 2. A table that the option names is never made. It is recorded on first use, and from then on a
//!    node that would use another cannot open the store.
//! 3. That first use raises the format, which keeps out the first release. If nivis has used the
//!    database before, nodes may still be running on the default table, so that table is sealed
//!    first, and its tags are carried over. One that holds tags must be sealed by hand, or else a
//!    slip in one node's URL would stop all the others.

use std::sync::atomic::Ordering::Relaxed;

use nivis_core::{Error, ErrorKind, Result, bail, error};

use super::statement::{Cause, Statement};
use super::tables::{Catalog, Table};
use super::{Dialect, Sql};
use crate::store::{Finding, PLAIN_FORMAT, Records, Severity, each_page};

/// The record whose whole text is the table's name. It is about this database, so no move copies
/// it.
const GROUP: &str = "sql";
const KEY: &str = "table";

impl<D: Dialect> Sql<D> {
    /// Keeps the first rule. Its refusal has the kind `Config`.
    pub(super) fn settle_table(&self) -> Result<()> {
        if self.is_table_settled.load(Relaxed) {
            return Ok(());
        }
        let own = &self.tables.segments;
        if !self.has_rows(own)? {
            let others = self.other_leaf_tables()?;
            if let Some(first) = others.first() {
                bail!(
                    Config,
                    "table {own} is missing or empty, while Leaf's columns are in {}, so a tag \
                     could start again from 1; set the store URL's option `table` to the one that \
                     holds your tags, as in table={first}, or to table={own} if none does",
                    others.join(", ")
                );
            }
        }
        self.is_table_settled.store(true, Relaxed);
        Ok(())
    }

    /// What the first rule has against the store. It stops no node, since many use no segments.
    pub(super) fn inspect_choice(&self) -> Option<Finding> {
        let error = self.settle_table().err()?;
        Some(match error.kind() {
            ErrorKind::Config => Finding::new(Severity::Risky, error.to_string()),
            _ => Finding::new(Severity::Warning, format!("Leaf's table cannot be sought: {error}")),
        })
    }

    /// Refuses a table that this node must not use, changing nothing. Says whether this is the
    /// first use of a named table.
    pub(super) fn check_table(&self, catalog: &Catalog, formats: &[i64]) -> Result<bool> {
        let own = &self.tables.segments;
        // Asked before the record is read, so that what a node wrote after recording is not
        // counted.
        let displaced = self.displaced_in_use(catalog, formats)?;
        let is_recorded = self.is_table_recorded(catalog)?;
        if !is_recorded && !own.is_named() {
            return Ok(false);
        }
        let columns = [own.shape.key(), &own.column_now(), "step"];
        if !catalog.get(own).is_some_and(|entry| columns.iter().all(|column| entry.has(column))) {
            return Err(self.no_such_table()?);
        }
        match displaced {
            Some(old) if !is_recorded && !old.is_sealed() && self.has_rows(old)? => {
                let rename = D::rename(self, old, old.shape.column(), &old.shape.sealed_column())?;
                bail!(
                    Config,
                    "nivis has used this database without table={0}, and {old} holds tags that \
                     other nodes may still count in; remove the option, or stop every node and \
                     Leaf that uses {old} by running \"{rename}\", after which the next start \
                     carries its tags over to {0}",
                    own.name
                )
            }
            _ => Ok(!is_recorded),
        }
    }

    /// Whether a table is recorded. It is an error if that is not this node's.
    pub(super) fn is_table_recorded(&self, catalog: &Catalog) -> Result<bool> {
        if !catalog.has(&self.tables.records) {
            return Ok(false);
        }
        let own = &self.tables.segments.name;
        let record = match self.read_record(GROUP, KEY) {
            // `inspect` reports an account that can see the table but not read it.
            Err(fault) if fault.cause == Cause::NoAccess => None,
            record => record?,
        };
        match record {
            Some(recorded) if recorded.text != *own => bail!(
                Config,
                "its segment tags are in table {0}, and a node that counted in {own} would repeat \
                 their IDs; set table={0} in the store URL",
                recorded.text
            ),
            record => Ok(record.is_some()),
        }
    }

    /// Keeps the third rule, given the formats that the store had when it was opened. The record
    /// comes last, so that the next start finishes what was cut off.
    pub(super) fn record_table(&self, catalog: &Catalog, formats: &[i64]) -> Result<()> {
        let own = &self.tables.segments;
        let displaced = self.displaced_in_use(catalog, formats)?;
        if self.is_table_recorded(catalog)? {
            return Ok(());
        }
        if let Some(old) = displaced {
            self.seal_table(old).map_err(|error| {
                error.context(format_args!(
                    "running nodes could still count in the empty table {old}, so it must be \
                     dropped or sealed before table={} is used",
                    own.name
                ))
            })?;
            each_page(|cursor| self.counter_page(old, cursor), |rows| self.load_into(own, &rows))?;
        }
        self.write_format(self.tables.least_format())?;
        self.swap(GROUP, KEY, None, &own.name)?;
        self.is_table_recorded(catalog).map(drop)
    }

    /// The default table, if another is named and nivis may have counted in it. In a database that
    /// nivis has never used, it belongs to some Leaf and is left alone.
    fn displaced_in_use(&self, catalog: &Catalog, formats: &[i64]) -> Result<Option<&Table>> {
        let Some(old) = self.tables.displaced.as_ref().filter(|old| catalog.has(old)) else {
            return Ok(None);
        };
        let records = &self.tables.records;
        let is_used = catalog.has(records)
            && (formats.contains(&PLAIN_FORMAT) || old.is_sealed() || self.has_rows(records)?);
        Ok(is_used.then_some(old))
    }

    fn no_such_table(&self) -> Result<Error> {
        let others = self.other_leaf_tables()?;
        let remedy = if others.is_empty() {
            "check the name and the account's rights; only if no tag has ever been used, have the \
             output of `nivis schema` applied"
                .to_owned()
        } else {
            format!("set `table` in the store URL to the right one of {}", others.join(", "))
        };
        Ok(error!(
            Config,
            "table {} is missing, is hidden from this account, or lacks Leaf's columns biz_tag, \
             max_id and step; {remedy}",
            self.tables.segments.name
        ))
    }

    fn other_leaf_tables(&self) -> Result<Vec<String>> {
        let rows = self.query(D::LEAF_TABLES)?;
        let names = rows.iter().map(|row| row.text(0).map(str::to_owned));
        names.filter(|name| name.as_ref() != Ok(&self.tables.segments.name)).collect()
    }

    /// False also for a table that is missing, or closed to this account.
    fn has_rows(&self, table: &Table) -> Result<bool> {
        let sql = format!("SELECT {} FROM {table} LIMIT 1", D::integer("1"));
        match self.pool.run(table.traffic(), Statement::read(sql, [])) {
            Err(fault) if fault.cause == Cause::NoAccess => Ok(false),
            rows => Ok(!rows?.is_empty()),
        }
    }
}
