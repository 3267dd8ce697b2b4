//! The store's format, which is the highest number in the table `nivis_format`.
//!
//! That table normally has one row. It gets a second if two programs write their first at once.

use nivis_core::{Result, bail};

use super::pool::Traffic;
use super::statement::{Cause, Statement};
use super::{Dialect, Sql};

/// Writes `format`, unless the store already has that or a later one.
pub(super) fn first_row(format: i64) -> String {
    format!(
        "INSERT INTO nivis_format (version) SELECT {format} FROM (SELECT 1) AS one\n\
         WHERE NOT EXISTS (SELECT 1 FROM nivis_format WHERE version >= {format})"
    )
}

impl<D: Dialect> Sql<D> {
    /// The table's rows, lowest first.
    pub(super) fn formats(&self) -> Result<Vec<i64>> {
        match self.query("SELECT version FROM nivis_format ORDER BY version") {
            Err(fault)
                if fault.cause == Cause::NoAccess && !self.survey()?.has(&self.tables.format) =>
            {
                Ok(Vec::new())
            }
            rows => rows?.iter().map(|row| row.int(0)).collect(),
        }
    }

    /// Changes the highest row until it is `format`. This needs no right to delete.
    pub(super) fn write_format(&self, format: i64) -> Result<()> {
        loop {
            let formats = self.formats()?;
            let sql = match formats.last() {
                None => first_row(format),
                Some(highest) if *highest == format => return Ok(()),
                Some(highest) => {
                    let new = if formats.contains(&format) { formats[0] - 1 } else { format };
                    format!("UPDATE nivis_format SET version = {new} WHERE version = {highest}")
                }
            };
            match self.pool.run(Traffic::Records, Statement::write(sql, [])) {
                Err(fault) if fault.cause != Cause::Duplicate => return Err(fault.into()),
                // Another program may have been at the same work, so look again.
                _ if self.formats()? != formats => {}
                _ => bail!(
                    Unavailable,
                    "table nivis_format did not take the format {format}; try again"
                ),
            }
        }
    }
}
