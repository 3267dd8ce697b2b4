//! Making the tables that are missing, and judging those that exist.

use nivis_core::{ErrorKind, Result};

use super::pool::Traffic;
use super::statement::{Cause, Fault, Statement};
use super::tables::{Catalog, Shape, Table, Tables};
use super::{Dialect, Sql, format};
use crate::store::url::option_of;
use crate::store::{Access, Finding, Severity, check_format, sealed};

const NO_TABLES: &str = "it has no tables, and they cannot be made";

/// The statements that make every table, for a database administrator to run.
pub(super) fn schema<D: Dialect>(url: &str) -> Result<String> {
    let tables = Tables::new::<D>(option_of(url, "table")?.as_deref())?;
    let mut text = "-- The tables of nivis. Running this again changes nothing.\n\
                    -- Its account needs SELECT, INSERT and UPDATE on them.\n"
        .to_owned();
    for table in tables.all() {
        text += &format!("\n-- Holds {}.\n{};\n", table.holds, table.create::<D>());
    }
    Ok(text + &format!("\n{};\n", format::first_row(tables.least_format())))
}

impl<D: Dialect> Sql<D> {
    /// Checks the store and makes what is missing, as far as the account and the access allow.
    pub(super) fn prepare(&mut self) -> Result<()> {
        let mut catalog = self.survey()?;
        let formats = if catalog.has(&self.tables.format) { self.formats()? } else { Vec::new() };
        formats.last().copied().map(check_format).transpose()?;
        if let Some(entry) = catalog.get(&self.tables.segments) {
            self.tables.segments.has_time = entry.has("update_time");
        }
        let is_first_use = self.check_table(&catalog, &formats)?;
        let may_write = self.access == Access::Write && !self.tables.is_sealed();
        if may_write {
            catalog = self.make_missing(catalog)?;
        }
        let Tables { records, serials, format, .. } = &self.tables;
        self.keeps_records = (catalog.has(records) && catalog.has(serials))
            || (self.access == Access::Look
                && !catalog.has(format)
                && D::may_create(self, records)?);
        if may_write && is_first_use && catalog.has(records) {
            self.record_table(&catalog, &formats)?;
        } else if may_write && formats.is_empty() && catalog.has(format) {
            self.try_write(&format::first_row(self.tables.least_format()))?;
        }
        Ok(())
    }

    fn make_missing(&self, catalog: Catalog) -> Result<Catalog> {
        if self.tables.all().iter().all(|table| catalog.has(table)) {
            return Ok(catalog);
        }
        let mut refusal = None;
        let is_wanted = |table: &&Table| !catalog.has(table) && !self.was_made(table, &catalog);
        for table in self.tables.all().into_iter().filter(is_wanted) {
            // An empty table of segments is never put beside one that may be the real one.
            let is_segments = table.name == self.tables.segments.name;
            match if is_segments { self.settle_table() } else { Ok(()) } {
                Ok(()) => {
                    let denied = self.try_write(&table.create::<D>())?;
                    refusal = refusal.or(denied.map(|fault| fault.error.context(NO_TABLES)));
                }
                Err(doubt) if doubt.kind() == ErrorKind::Config => refusal = Some(doubt),
                Err(error) => return Err(error),
            }
        }
        match (self.survey()?, refusal) {
            (catalog, Some(refusal)) if catalog.is_empty() => Err(refusal),
            (catalog, _) => Ok(catalog),
        }
    }

    /// Whether `table` has existed, since the table of the format is made after it. An empty one in
    /// its place would grant everything again. Segments may have moved to a table of another name.
    fn was_made(&self, table: &Table, catalog: &Catalog) -> bool {
        catalog.has(&self.tables.format) && table.name != self.tables.segments.name
    }

    /// Runs a write, and gives the refusal if the account may not.
    fn try_write(&self, sql: &str) -> Result<Option<Fault>> {
        match self.pool.run(Traffic::Records, Statement::write(sql, [])) {
            Err(fault) if fault.cause == Cause::NoAccess => Ok(Some(fault)),
            // Another node made the same table or row at the same moment.
            Err(fault) if fault.cause == Cause::Duplicate => Ok(None),
            outcome => Ok(outcome.map(|_| None)?),
        }
    }

    /// Whether `table` is only looked at and has not been made yet. MySQL hides a table from an
    /// account without rights to it, and such a table must not pass for an empty one.
    pub(super) fn reads_as_empty(&self, table: &Table) -> Result<bool> {
        if self.access == Access::Write {
            return Ok(false);
        }
        let catalog = self.survey()?;
        Ok(!catalog.has(table) && (catalog.is_empty() || D::may_create(self, table)?))
    }

    pub(super) fn inspect_tables(&self) -> Result<Vec<Finding>> {
        let catalog = self.survey()?;
        let mut findings = Vec::from_iter(self.inspect_choice());
        let is_in_doubt = !findings.is_empty();
        if self.tables.is_sealed() {
            findings.push(Finding::new(Severity::Risky, sealed().to_string()));
            return Ok(findings);
        }
        for table in self.tables.data() {
            match catalog.get(table) {
                Some(entry) => {
                    findings.push(D::inspect_storage(table, &entry.storage));
                    findings.extend(self.inspect_key(table)?);
                    findings.extend(self.inspect_rights(table)?);
                }
                None if is_in_doubt && table.name == self.tables.segments.name => {}
                None => findings.push(self.inspect_missing(table, &catalog)?),
            }
        }
        Ok(findings)
    }

    fn inspect_missing(&self, table: &Table, catalog: &Catalog) -> Result<Finding> {
        let Table { name, holds, .. } = table;
        if self.was_made(table, catalog) && D::may_create(self, table)? {
            let message = format!(
                "table {name} was dropped, and the {holds} in it are lost; have the output of \
                 `nivis schema` applied and then, before any node starts, run `nivis store recover`"
            );
            return Ok(Finding::new(Severity::Failure, message));
        }
        if self.access == Access::Look && D::may_create(self, table)? {
            let message = format!("table {name} is missing, and would be made on first use");
            return Ok(Finding::new(Severity::Ok, message));
        }
        let message = format!(
            "table {name} is missing or hidden from this account, so {holds} cannot be kept; if \
             they are wanted, have the output of `nivis schema` applied and, if the table was \
             dropped, then run `nivis store recover`"
        );
        Ok(if catalog.is_empty() {
            Finding::new(Severity::Failure, format!("{NO_TABLES}: {message}"))
        } else {
            Finding::new(Severity::Warning, message)
        })
    }

    fn inspect_key(&self, table: &Table) -> Result<Option<Finding>> {
        if table.shape != Shape::Leaf || !self.query(D::unique_key(table))?.is_empty() {
            return Ok(None);
        }
        let name = &table.name;
        let message = format!("{name}.biz_tag is not a unique key, so a tag could be added twice");
        Ok(Some(Finding::new(Severity::Warning, message)))
    }

    /// Inserts no row, and gives the refusal if the account may not.
    pub(super) fn try_insert(&self, table: &Table) -> Result<Option<Fault>> {
        let columns = match table.shape {
            Shape::Records => "grp, name, body".to_owned(),
            shape => format!("{}, {}, step", shape.key(), shape.column()),
        };
        let insert =
            format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM {table} WHERE 1 = 0");
        self.try_write(&insert)
    }

    /// Judges this account's rights to a table, by writes that match no row.
    fn inspect_rights(&self, table: &Table) -> Result<Option<Finding>> {
        let (Table { name, holds, .. }, column) = (table, table.shape.column());
        let update = format!("UPDATE {table} SET {column} = {column} WHERE 1 = 0");
        if let Some(refusal) = self.try_write(&update)? {
            return Ok(Some(Finding::new(Severity::Failure, refusal.error.to_string())));
        }
        let message = format!("this account lacks INSERT on {name}, so it cannot add {holds}");
        let is_denied = match self.try_insert(table) {
            // The table has a further column that needs a value.
            Err(error) if error.kind() == ErrorKind::Store => {
                let message = format!("{holds} cannot be added to {name}: {error}");
                return Ok(Some(Finding::new(Severity::Warning, message)));
            }
            refusal => refusal?.is_some(),
        };
        Ok(is_denied.then(|| Finding::new(Severity::Warning, message)))
    }
}
