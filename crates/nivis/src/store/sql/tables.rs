//! The four tables of a store, and what the server's catalog says of them.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nivis_core::{Result, bail};

use super::pool::Traffic;
use super::statement::{Fault, Row};
use super::{Dialect, Sql};
use crate::store::{FORMAT, PLAIN_FORMAT};

/// What [`Dialect::catalog`] lists as a column of a table whose advances give no sum.
pub(super) const HIDES_SUMS: &str = "(hides sums)";

/// Which columns a table has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// Counters under Leaf's column names. The table may be of somebody else's making, so its
    /// collation may take one name for another.
    Leaf,
    Counters,
    Records,
    Format,
}

impl Shape {
    /// The column that names a row.
    pub fn key(self) -> &'static str {
        match self {
            Self::Leaf => "biz_tag",
            Self::Counters | Self::Records => "name",
            Self::Format => "version",
        }
    }

    /// The column that writes change.
    pub fn column(self) -> &'static str {
        match self {
            Self::Leaf => "max_id",
            Self::Counters => "next_value",
            Self::Records => "body",
            Self::Format => "version",
        }
    }

    /// The name of that column in a sealed table.
    pub fn sealed_column(self) -> String {
        format!("{}_moved", self.column())
    }
}

/// A table. It prints as its name in SQL.
pub(super) struct Table {
    /// As the catalog spells it.
    pub name: String,
    /// The name in quotes, if the option `table` gave it.
    quoted: Option<String>,
    pub shape: Shape,
    /// What is kept there, for people.
    pub holds: &'static str,
    /// Whether it has the column `update_time`, which some copies of Leaf's table lack.
    pub has_time: bool,
    /// Whether an advance on it is known to give no sum. See `counters.rs`.
    pub hides_sums: AtomicBool,
    /// As of the last [`survey`](Sql::survey).
    is_sealed: AtomicBool,
}

impl Table {
    fn new(name: &str, shape: Shape, holds: &'static str) -> Self {
        let (name, is_sealed) = (name.to_owned(), AtomicBool::new(false));
        Self {
            name,
            quoted: None,
            shape,
            holds,
            has_time: true,
            hides_sums: AtomicBool::new(false),
            is_sealed,
        }
    }

    /// Whether the option `table` chose it in place of the default.
    pub fn is_named(&self) -> bool {
        self.quoted.is_some()
    }

    pub fn is_sealed(&self) -> bool {
        self.is_sealed.load(Relaxed)
    }

    /// The present name of the column that writes change.
    pub fn column_now(&self) -> String {
        if self.is_sealed() { self.shape.sealed_column() } else { self.shape.column().to_owned() }
    }

    pub fn traffic(&self) -> Traffic {
        match self.shape {
            Shape::Leaf | Shape::Counters => Traffic::Counters,
            Shape::Records | Shape::Format => Traffic::Records,
        }
    }

    pub fn create<D: Dialect>(&self) -> String {
        format!("CREATE TABLE IF NOT EXISTS {self} {}", D::definition(self.shape))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.quoted.as_ref().unwrap_or(&self.name))
    }
}

pub(super) struct Tables {
    pub segments: Table,
    pub records: Table,
    pub serials: Table,
    pub format: Table,
    /// The default table of segments, if the option `table` names another.
    pub displaced: Option<Table>,
}

impl Tables {
    /// `table` is the URL's option of that name.
    pub fn new<D: Dialect>(table: Option<&str>) -> Result<Self> {
        let default = Table::new(D::SEGMENTS.0, D::SEGMENTS.1, "segment tags");
        let (segments, displaced) = match table.filter(|name| *name != default.name) {
            None => (default, None),
            Some(name) => {
                let quoted = Some(quote::<D>(name)?);
                (Table { quoted, ..Table::new(name, Shape::Leaf, default.holds) }, Some(default))
            }
        };
        let records = "worker windows and generator definitions";
        Ok(Self {
            segments,
            records: Table::new("nivis_records", Shape::Records, records),
            serials: Table::new("nivis_serials", Shape::Counters, "serial counters"),
            format: Table::new("nivis_format", Shape::Format, "the version of these tables"),
            displaced,
        })
    }

    /// In the order in which they are made.
    pub fn all(&self) -> [&Table; 4] {
        [&self.segments, &self.records, &self.serials, &self.format]
    }

    /// Those that hold grants.
    pub fn data(&self) -> [&Table; 3] {
        [&self.segments, &self.records, &self.serials]
    }

    /// Whether sealing had at least begun, as of the last [`survey`](Sql::survey).
    pub fn is_sealed(&self) -> bool {
        self.data().iter().any(|table| table.is_sealed())
    }

    /// The first release knows only the default table, and would count in it beside a named one.
    pub fn least_format(&self) -> i64 {
        if self.segments.is_named() { FORMAT } else { PLAIN_FORMAT }
    }
}

/// Checks a name from the URL, which is then safe inside the quotes of both names and strings.
fn quote<D: Dialect>(name: &str) -> Result<String> {
    let is_word = |part: &str| {
        (1..=64).contains(&part.chars().count())
            && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    if name.split('.').count() > 2 || !name.split('.').all(is_word) {
        bail!(
            Config,
            "the store URL's table {name:?} is not a table's name; write 1 to 64 letters, digits, \
             \"_\" or \"-\", without quotes"
        );
    }
    Ok(Vec::from_iter(name.split('.').map(|part| format!("{0}{part}{0}", D::QUOTE))).join("."))
}

/// A table as the catalog has it.
#[derive(Default)]
pub(super) struct Entry {
    /// MySQL's engine, or PostgreSQL's persistence.
    pub storage: String,
    columns: Vec<String>,
}

impl Entry {
    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
    }
}

/// Those of our tables that this account can see.
#[derive(Default)]
pub(super) struct Catalog(HashMap<String, Entry>);

impl Catalog {
    /// Reads the answer to [`Dialect::catalog`].
    pub fn from_rows(rows: &[Row]) -> Result<Self> {
        let mut catalog = Self::default();
        for row in rows {
            let entry = catalog.0.entry(row.text(0)?.to_owned()).or_default();
            entry.columns.push(row.text(1)?.to_owned());
            if entry.storage.is_empty() {
                row.text(2)?.clone_into(&mut entry.storage);
            }
        }
        Ok(catalog)
    }

    pub fn get(&self, table: &Table) -> Option<&Entry> {
        self.0.get(&table.name)
    }

    pub fn has(&self, table: &Table) -> bool {
        self.get(table).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<D: Dialect> Sql<D> {
    /// Reads the catalog, and notes which tables are sealed.
    pub(super) fn survey(&self) -> Result<Catalog, Fault> {
        let tables = Vec::from_iter(self.tables.all().into_iter().chain(&self.tables.displaced));
        let names = Vec::from_iter(tables.iter().map(|table| table.name.as_str()));
        let catalog = Catalog::from_rows(&self.query(D::catalog(&names))?)?;
        for table in tables {
            let has = |column: &str| catalog.get(table).is_some_and(|entry| entry.has(column));
            let is_sealed = has(&table.shape.sealed_column()) && !has(table.shape.column());
            table.is_sealed.store(is_sealed, Relaxed);
            table.hides_sums.fetch_or(has(HIDES_SUMS), Relaxed);
        }
        Ok(catalog)
    }
}
