//! Sealing a store, by renaming the column that writes change in each table.
//!
//! The server first waits for the transactions that use the table. After that, every statement of
//! Leaf's and of the first release's names a column that is gone. The table keeps its name and its
//! grants, so no program takes it for missing and makes an empty one.

use nivis_core::{Error, Result, bail, error};

use super::pool::Traffic;
use super::statement::{Cause, Fault, Statement};
use super::tables::{Table, Tables};
use super::{Dialect, Sql};
use crate::store::sealed;

impl<D: Dialect> Sql<D> {
    pub(super) fn seal_tables(&self) -> Result<()> {
        self.settle_table()?;
        let catalog = self.survey()?;
        // Serials go first, so that a store where only the table of segments is sealed can be told
        // from one that is being moved. Records go last, since they say where the store has gone.
        let Tables { serials, segments, records, .. } = &self.tables;
        let mut tables = [serials, segments, records].into_iter().filter(|t| catalog.has(t));
        tables.try_for_each(|table| self.seal_table(table))
    }

    /// Alters a column that no table has. The server checks the account's rights before it looks.
    pub(super) fn check_tables_sealable(&self) -> Result<()> {
        let (Tables { serials, segments, records, .. }, catalog) = (&self.tables, self.survey()?);
        for table in [serials, segments, records].into_iter().filter(|table| catalog.has(table)) {
            let sql = format!("ALTER TABLE {table} ALTER COLUMN nivis_absent DROP DEFAULT");
            let outcome = self.pool.run(Traffic::Records, Statement::write(sql, []));
            if outcome.is_err_and(|fault| fault.cause == Cause::NoAccess) {
                return Err(may_not_seal(table));
            }
        }
        Ok(())
    }

    /// Renames one table's column, unless the last survey found that done.
    pub(super) fn seal_table(&self, table: &Table) -> Result<()> {
        if table.is_sealed() {
            return Ok(());
        }
        // Other statements queue behind the ALTER, which therefore gives way after each
        // `LOCK_WAIT`.
        let outcome = D::rename(self, table, table.shape.column(), &table.shape.sealed_column())
            .and_then(|sql| self.pool.run(Traffic::Records, Statement::write(sql, [])));
        self.survey()?;
        let name = &table.name;
        match outcome {
            // That the table now looks sealed does not show that a replica has the seal.
            Err(fault) if !table.is_sealed() || fault.cause == Cause::Unknown => {
                match fault.cause {
                    Cause::NoAccess => Err(may_not_seal(table)),
                    Cause::Locked => bail!(
                        Unavailable,
                        "table {name} cannot be sealed while a transaction that has used it stays \
                     open; end that transaction, and try again"
                    ),
                    _ => Err(fault.error.context(format_args!("cannot seal table {name}"))),
                }
            }
            _ => Ok(()),
        }
    }

    /// Fails if a fresh look finds that the segments have gone to another table, or a table sealed.
    pub(super) fn check_still_in_use(&self) -> Result<(), Fault> {
        self.is_table_recorded(&self.survey()?)?;
        if self.tables.is_sealed() { Err(sealed().into()) } else { Ok(()) }
    }
}

fn may_not_seal(table: &Table) -> Error {
    error!(
        Store,
        "this account cannot seal table {}; use one that has the right to ALTER it, which on \
         PostgreSQL is its owner",
        table.name
    )
}
