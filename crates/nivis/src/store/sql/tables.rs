//! Finding, making and checking the tables. One that exists is never altered.

use std::collections::HashMap;

use nivis_core::Result;

use super::pool::Traffic;
use super::statement::{Cause, Fault, Statement};
use super::{Dialect, Sql};
use crate::store::{Finding, Severity, check_format};

const FORMAT_TABLE: &str = "nivis_format";
const RECORD_TABLES: [&str; 2] = ["nivis_records", "nivis_serials"];

pub(super) struct Table {
    pub name: &'static str,
    /// What is kept there, for people.
    pub holds: &'static str,
    /// The column that writes change, if any do.
    pub written: Option<&'static str>,
    pub create: &'static str,
}

/// The statements that make every table, for a database administrator to run.
pub(super) fn schema<D: Dialect>() -> String {
    let mut text = "-- The tables of nivis. Running this again changes nothing.\n\
                    -- Its account needs SELECT, INSERT and UPDATE on them.\n"
        .to_owned();
    for table in D::TABLES {
        text += &format!("\n-- Holds {}.\n{};\n", table.holds, table.create);
    }
    text + &format!("\n{};\n", D::WRITE_FORMAT)
}

/// The tables that this account can see, each with its kind of storage.
fn find<D: Dialect>(store: &Sql<D>) -> Result<HashMap<String, String>> {
    let rows = store.query(D::FIND_TABLES)?;
    rows.iter().map(|row| Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()))).collect()
}

/// Runs a write, and gives the refusal if the account may not.
fn try_write<D: Dialect>(store: &Sql<D>, sql: &str) -> Result<Option<Fault>> {
    match store.pool.run(Traffic::Records, Statement::write(sql, [])) {
        Err(fault) if fault.cause == Cause::NoAccess => Ok(Some(fault)),
        // Another node made the same table at the same moment.
        Err(fault) if fault.cause == Cause::Duplicate => Ok(None),
        outcome => Ok(outcome.map(|_| None)?),
    }
}

/// Makes what is missing, if the account may, and says whether records and serials can be kept.
pub(super) fn prepare<D: Dialect>(store: &Sql<D>) -> Result<bool> {
    let mut found = find(store)?;
    let mut format = None;
    if found.contains_key(FORMAT_TABLE) {
        let rows = store.query("SELECT MAX(version) FROM nivis_format")?;
        format = rows.first().and_then(|row| row.int(0).ok());
        format.map(check_format).transpose()?;
    }
    let mut refusal = None;
    for table in D::TABLES.iter().filter(|table| !found.contains_key(table.name)) {
        refusal = refusal.or(try_write(store, table.create)?);
    }
    if found.len() < D::TABLES.len() {
        found = find(store)?;
    }
    if let Some(refusal) = refusal.filter(|_| found.is_empty()) {
        return Err(refusal.error.context("it has no tables, and they cannot be made"));
    }
    if format.is_none() && found.contains_key(FORMAT_TABLE) {
        try_write(store, D::WRITE_FORMAT)?;
    }
    Ok(RECORD_TABLES.iter().all(|table| found.contains_key(*table)))
}

/// Judges each table's storage, and this account's rights to it, by writes that match no row.
pub(super) fn inspect<D: Dialect>(store: &Sql<D>) -> Result<Vec<Finding>> {
    let found = find(store)?;
    let mut findings = Vec::new();
    for Table { name, holds, written, .. } in D::TABLES {
        let Some(column) = written else { continue };
        let Some(storage) = found.get(name) else {
            let message = format!(
                "table {name} is missing or hidden from this account, so {holds} cannot be kept; \
                 if they are wanted, have the output of `nivis schema` applied"
            );
            findings.push(Finding::new(Severity::Warning, message));
            continue;
        };
        findings.extend(D::inspect_table(store, name, storage)?);
        let update = format!("UPDATE {name} SET {column} = {column} WHERE 1 = 0");
        let insert = format!("INSERT INTO {name} SELECT * FROM {name} WHERE 1 = 0");
        if let Some(refusal) = try_write(store, &update)? {
            findings.push(Finding::new(Severity::Failure, refusal.error.to_string()));
        } else if try_write(store, &insert)?.is_some() {
            let message = format!("this account lacks INSERT on {name}, so it cannot add {holds}");
            findings.push(Finding::new(Severity::Warning, message));
        }
    }
    Ok(findings)
}
