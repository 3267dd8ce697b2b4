//! Statements, rows and failures, in a form that is the same for both drivers.

use std::io;

use nivis_core::{Error, ErrorKind, Result, bail, error};
use sqlx::error::DatabaseError;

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
}

impl Statement {
    pub fn read(sql: impl Into<String>, arguments: impl IntoIterator<Item = Value>) -> Self {
        let arguments = arguments.into_iter().collect();
        Self { sql: sql.into(), arguments, effect: Effect::Read, row: None }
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

    pub fn locking(self, group: &str, key: &str) -> Self {
        Self { row: Some((group.to_owned(), key.to_owned())), ..self }
    }
}

/// Why a statement failed. After any but the last two it is known to have changed nothing.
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
    /// Someone must mend the account, the database or the certificates.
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
    /// Sorts a driver's error, with `sort` for those that the server sent.
    pub fn from_driver(error: sqlx::Error, sort: fn(&dyn DatabaseError) -> Cause) -> Self {
        let tls = |cause: &dyn std::fmt::Display| {
            let remedy = "check the options sslmode, ssl_ca, ssl_cert and ssl_key";
            Self::new(Cause::Refused, &format!("TLS failed: {cause}; {remedy}"))
        };
        let fault = match &error {
            sqlx::Error::Database(error) => Self::new(sort(&**error), error.message()),
            sqlx::Error::Tls(cause) => tls(&cause),
            sqlx::Error::Io(cause) if cause.get_ref().is_some_and(|e| e.is::<rustls::Error>()) => {
                tls(&cause)
            }
            sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Self::new(Cause::Unknown, "the server closed the connection")
            }
            sqlx::Error::Io(cause) => Self::new(Cause::Unknown, &cause.to_string()),
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::Configuration(_) => {
                Self::new(Cause::Refused, &error.to_string())
            }
            other => Self::new(Cause::Unknown, &other.to_string()),
        };
        Self { error: fault.error.caused_by(error), ..fault }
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
