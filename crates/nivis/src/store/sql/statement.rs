//! Statements, rows and failures, in a form that is the same for both drivers.

use std::io;

use nivis_core::{Error, ErrorKind, Result, bail, error};

use super::tables::{Shape, Table};
use super::tls;

/// An argument or a column.
#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Int(i64),
    Text(String),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Row(pub Vec<Value>);

impl Row {
    pub fn int(&self, column: usize) -> Result<i64> {
        match self.0.get(column) {
            Some(Value::Int(value)) => Ok(*value),
            // PostgreSQL sends every column as text.
            Some(Value::Text(text)) => text.parse().or_else(|_| self.unexpected("an integer")),
            _ => self.unexpected("an integer"),
        }
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        match self.0.get(column) {
            Some(Value::Text(text)) => Ok(text),
            _ => self.unexpected("text"),
        }
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        bail!(Store, "the row {:?} lacks {wanted}; compare its table with `nivis schema`", self.0)
    }
}

/// Names a row that a write locks.
pub(super) type RowKey = (String, String);

/// What a statement does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    Write,
    /// A write that gives back the counter's new value.
    Advance,
    /// A write that is left out unless the server holds its guards until the commit.
    Held,
    /// The server only checks that it could run the statement.
    #[cfg(feature = "mysql")]
    Rehearse,
}

/// SQL whose arguments are written `$1`, `$2` and so on.
pub(super) struct Statement {
    pub sql: String,
    pub arguments: Vec<Value>,
    pub effect: Effect,
    pub row: Option<RowKey>,
    /// Whether its texts meet only columns that compare bytes, whatever a literal's character set.
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub is_bytewise: bool,
}

impl Statement {
    pub fn read(sql: impl Into<String>, arguments: impl IntoIterator<Item = Value>) -> Self {
        let arguments = arguments.into_iter().collect();
        Self { sql: sql.into(), arguments, effect: Effect::Read, row: None, is_bytewise: false }
    }

    pub fn write(sql: impl Into<String>, arguments: impl IntoIterator<Item = Value>) -> Self {
        Self { effect: Effect::Write, ..Self::read(sql, arguments) }
    }

    /// The SQL, with what `write` makes of each argument where it is used.
    pub fn substitute<'a>(&'a self, mut write: impl FnMut(&'a Value) -> String) -> String {
        // Without arguments, the SQL may quote a column's comment, and that may hold a `$`.
        if self.arguments.is_empty() {
            return self.sql.clone();
        }
        let mut pieces = self.sql.split('$');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |sql, piece| {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            let number: usize = piece[..piece.len() - rest.len()].parse().expect("a placeholder");
            sql + &write(&self.arguments[number - 1]) + rest
        })
    }

    /// Says which table it works on.
    pub fn on(self, table: &Table) -> Self {
        Self { is_bytewise: matches!(table.shape, Shape::Records | Shape::Counters), ..self }
    }

    pub fn locking(self, group: &str, key: &str) -> Self {
        Self { row: Some((group.to_owned(), key.to_owned())), ..self }
    }
}

/// Why a statement failed. After any but the last three it is known to have changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// It waited too long for a lock, or lost a deadlock.
    Locked,
    /// The server is not the primary.
    ReadOnly,
    Duplicate,
    Overflow,
    /// A column's width or character set cannot hold an argument.
    Unfit,
    /// The table lacks a column, as it does once it is sealed.
    NoColumn,
    /// The table is missing, or closed to this account.
    NoAccess,
    /// The two sides cannot agree on TLS, or on doing without it.
    Tls,
    /// The server gives no sum for an advance. If the advance was applied, its values are skipped.
    NoSum,
    /// Someone must mend the account or the database.
    Refused,
    /// The connection broke, or the server is in trouble.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Fault {
    pub cause: Cause,
    pub error: Error,
}

impl Fault {
    /// Sorts a failure of the connection.
    pub fn from_io(error: &io::Error) -> Self {
        match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
            Some(cause) => tls::failure(cause),
            None if error.kind() == io::ErrorKind::UnexpectedEof => Self::closed(),
            None => Self::new(Cause::Unknown, &error.to_string()),
        }
    }

    pub fn closed() -> Self {
        Self::new(Cause::Unknown, "the server closed the connection")
    }

    pub fn caused_by(self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { error: self.error.caused_by(cause), ..self }
    }

    pub fn new(cause: Cause, message: &str) -> Self {
        let error = match cause {
            Cause::Locked => {
                error!(Unavailable, "another transaction keeps the row locked ({message})")
            }
            Cause::ReadOnly | Cause::Unknown => error!(Unavailable, "{message}"),
            Cause::NoAccess => error!(
                Store,
                "{message}; have the output of `nivis schema` applied, and grant this account \
                 SELECT, INSERT and UPDATE on its tables"
            ),
            Cause::Duplicate
            | Cause::Overflow
            | Cause::Unfit
            | Cause::NoColumn
            | Cause::Tls
            | Cause::NoSum
            | Cause::Refused => {
                error!(Store, "{message}")
            }
        };
        Self { cause, error }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let cause = if error.kind() == ErrorKind::Store { Cause::Refused } else { Cause::Unknown };
        Self { cause, error }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}
