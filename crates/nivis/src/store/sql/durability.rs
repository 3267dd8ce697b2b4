//! Reading a server's settings, at the start and again on each later connection.

use std::collections::HashMap;

use nivis_core::Result;

use super::statement::{Cause, Fault, Row, Statement};
use super::tables::{Catalog, Tables};
use super::{Dialect, Sql};
use crate::store::Severity;

/// A server's settings by name.
pub(super) type Values = HashMap<String, String>;

/// Reads rows of a name and a value. A query that this account may not run gives none.
pub(super) fn values(answer: Result<Vec<Row>, Fault>) -> Result<Values, Fault> {
    let pair = |row: &Row| Ok((row.text(0)?.to_owned(), row.text(1).unwrap_or("").to_owned()));
    match answer {
        Err(fault) if fault.cause == Cause::NoAccess => Ok(Values::new()),
        rows => rows?.iter().map(pair).collect(),
    }
}

impl<D: Dialect> Sql<D> {
    /// The names and values that `queries` give.
    pub(super) fn values(&self, queries: &[&str]) -> Result<Values> {
        let mut all = Values::new();
        for sql in queries {
            all.extend(values(self.query(*sql))?);
        }
        Ok(all)
    }
}

/// Fails if the server behind `connection` is lossy, by its settings or by how it stores a table. A
/// replica may differ from its primary in both. `table` is the URL's option of that name.
pub(super) async fn demand<D: Dialect>(
    connection: &mut D::Connection,
    table: Option<&str>,
) -> Result<(), Fault> {
    let mut settings = Values::new();
    for sql in D::SETTINGS {
        settings.extend(values(D::run(connection, &Statement::read(*sql, [])).await)?);
    }
    let tables = Tables::new::<D>(table)?;
    let query = Statement::read(D::catalog(&tables.data().map(|table| table.name.as_str())), []);
    let catalog = Catalog::from_rows(&D::run(connection, &query).await?)?;
    let storage = |table| Some(D::inspect_storage(table, &catalog.get(table)?.storage));
    let mut findings = D::judge_server(&settings);
    findings.extend(tables.data().into_iter().filter_map(storage));
    if let Some(lossy) = findings.iter().find(|finding| finding.severity == Severity::Lossy) {
        let message = format!(
            "the server has changed and may now forget what it acknowledges, so nothing is written \
             until it is mended: {} (`allow_lossy_store = true` accepts the risk)",
            lossy.message
        );
        return Err(Fault::new(Cause::Refused, &message));
    }
    Ok(())
}
