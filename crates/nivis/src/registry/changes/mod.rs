//! The change log: one record in the store for each act of an operator.
//!
//! No grant depends on it, and a program that knows nothing of it loses nothing.

mod actor;
mod listing;
mod recording;

use std::fmt;

use nivis_core::time::UnixMs;
use serde::{Deserialize, Serialize};

pub use self::actor::Actor;
pub use self::listing::{ChangePage, ChangeQuery};
use super::ledger::csv_line;
use crate::CounterKind;
use crate::state::is_zero;

/// One act of an operator, as [`Nivis::changes`](crate::Nivis::changes) lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Change {
    /// Tells it from every other. A later change has an id that sorts later.
    #[serde(skip)]
    pub id: String,
    /// When it began, by the store's clock if that has one.
    pub time: UnixMs,
    /// A client of a server, or else the user who ran the program.
    pub by: String,
    /// The way that it came: `cli`, `http`, `resp` or `library`.
    pub via: String,
    /// The client's address, or else the program's host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The command that does the same, such as `counter raise`.
    pub action: String,
    /// The kind of counter that [`name`](Self::name) names, unless that is a generator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<CounterKind>,
    /// The counter or generator that it changed, unless it concerns the whole store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What there was before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    /// What it was to become.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
    /// How it ended.
    pub outcome: ChangeOutcome,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Rises when it ends, which tells a witness whose record is the later.
    #[serde(skip_serializing_if = "is_zero")]
    revision: u64,
}

/// How a [`Change`] ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeOutcome {
    /// It is under way, or was cut off. Any part of it may have been applied.
    #[default]
    Unfinished,
    /// It was applied.
    Done,
    /// It ended in an error. Any part of it may have been applied.
    Failed,
}

impl fmt::Display for ChangeOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unfinished => "unfinished",
            Self::Done => "done",
            Self::Failed => "failed",
        })
    }
}

impl Change {
    pub(super) fn of_store(action: &str) -> Self {
        Self { action: action.to_owned(), ..Self::default() }
    }

    pub(super) fn of_generator(action: &str, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::of_store(action) }
    }

    pub(super) fn of_counter(action: &str, kind: CounterKind, name: &str) -> Self {
        Self { kind: Some(kind), ..Self::of_generator(action, name) }
    }

    pub(super) fn was(self, old: Option<impl ToString>) -> Self {
        Self { old: old.map(|old| old.to_string()), ..self }
    }

    pub(super) fn becomes(self, new: impl ToString) -> Self {
        Self { new: Some(new.to_string()), ..self }
    }
}

/// A change as the command line and the server both show it.
#[doc(hidden)]
impl Change {
    /// The names of its fields in JSON and CSV.
    pub const COLUMNS: [&str; 12] = [
        "time", "by", "via", "from", "action", "kind", "name", "old", "new", "outcome", "error",
        "id",
    ];

    /// Its value in each of the [columns](Self::COLUMNS).
    pub fn cells(&self) -> [Option<String>; 12] {
        let it = self.clone();
        [
            Some(it.time.to_string()),
            Some(it.by),
            Some(it.via),
            it.from,
            Some(it.action),
            it.kind.map(|kind| kind.to_string()),
            it.name,
            it.old,
            it.new,
            Some(it.outcome.to_string()),
            it.error,
            Some(it.id),
        ]
    }

    /// The first line of a CSV file.
    pub fn csv_header() -> String {
        Self::COLUMNS.join(",") + "\r\n"
    }

    /// Its line in a CSV file.
    pub fn csv_row(&self) -> String {
        csv_line(self.cells())
    }
}
