//! The three records of a ledger, and how the two copies of each are joined.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::time::UnixMs;

/// The group of [`Book`]s.
pub const BOOKS: &str = "ledgers";
/// The group of [`Entry`]s.
pub const ENTRIES: &str = "ledger-entries";
/// The group of [`Bid`]s.
pub const BIDS: &str = "ledger-requests";

/// How many numbers a [`Bid`] names. It is part of the stored format.
pub const REACH: i64 = 8;

/// A record that a store and its witness both keep.
pub trait Kept: Clone + PartialEq + Serialize + DeserializeOwned {
    /// Its group.
    const GROUP: &str;

    /// What both should hold, given that the store has `self`.
    #[must_use]
    fn join(self, witness: Self) -> Self;
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How a number is printed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Form {
    /// The text, with `{}` in place of the sequence.
    pub stem: String,
    /// The digits of the sequence, or 0 if it has as many as it needs.
    pub width: u32,
}

impl Form {
    /// The first number that does not fit. Others may use a counter from 2^62 on.
    pub fn end(&self) -> i64 {
        10_i64.pow(if self.width == 0 { 18 } else { self.width.min(18) })
    }

    /// The text of `number`.
    pub fn render(&self, number: i64) -> String {
        self.stem.replacen("{}", &format!("{number:0width$}", width = self.width as usize), 1)
    }

    /// The number that `text` has where this form has its sequence. The rest is not compared.
    pub fn number_in(&self, text: &str) -> Option<i64> {
        let (before, after) = self.stem.split_once("{}")?;
        let digits = text.get(before.len()..text.len().checked_sub(after.len())?)?;
        digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
    }
}

/// A counter, and how one call prints its numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    /// The counter's name.
    pub counter: String,
    /// With `reset`, several forms share a counter.
    #[serde(flatten)]
    pub form: Form,
}

/// Says that a counter belongs to a ledger. Its key is the counter's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Book {
    /// The ledger's space.
    pub space: String,
    /// The serial's key, or nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// How the call that made it printed numbers.
    #[serde(flatten)]
    pub form: Form,
    /// Where the serial's counters start. Numbers from here to `first` were taken without the ledger.
    pub start: i64,
    /// Where the chain starts. It can rise until the book is open.
    pub first: i64,
    /// Whether the counter has been taken over.
    pub is_open: bool,
    /// The entries below this number have been pruned, or are about to be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_from: i64,
    /// Where the latest skip ends. No entry is made below it, even if the store has lost some there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped_to: i64,
}

impl Book {
    /// The first number of the chain that is still kept.
    pub fn floor(&self) -> i64 {
        self.first.max(self.kept_from)
    }
}

impl Kept for Book {
    const GROUP: &str = BOOKS;

    fn join(self, witness: Self) -> Self {
        if self.space != witness.space {
            return witness;
        }
        let first = match (self.is_open, witness.is_open) {
            (_, true) => witness.first,
            (true, false) => self.first,
            (false, false) => self.first.max(witness.first),
        };
        let kept_from = self.kept_from.max(witness.kept_from);
        let skipped_to = self.skipped_to.max(witness.skipped_to);
        Self { first, is_open: self.is_open || witness.is_open, kept_from, skipped_to, ..witness }
    }
}

/// Why, by whom and when something was done to a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    /// In the words of whoever did it.
    pub reason: String,
    /// Who that was, if known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
    /// When.
    pub at: UnixMs,
}

/// Numbers that the chain passes over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    /// Where the chain goes on.
    pub to: i64,
    /// Why.
    pub cause: String,
}

/// One number, or a run of numbers that were skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The number as it is printed. A skip has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    /// The request that owns it. Without one, `token` is the owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<String>,
    /// Who asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller: Option<String>,
    /// The document's date, if the caller gave one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub date: Option<String>,
    /// When it was asked for.
    pub at: UnixMs,
    /// The random number of the attempt that made it.
    pub token: u64,
    /// Rises with each write that would otherwise change nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: u64,
    /// Whether the attempt that made it has ended without handing it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_forfeit: bool,
    /// Whether another attempt may have handed it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_replayed: bool,
    /// Says that the number must not be used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub void: Option<Remark>,
    /// Says that it stands for skipped numbers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: Option<Skip>,
}

impl Entry {
    /// The key of a counter's entry for `number`.
    pub fn key(counter: &str, number: i64) -> String {
        format!("{counter}#{number}")
    }

    /// The counter and the number in a [key](Self::key).
    pub fn parse_key(key: &str) -> Option<(&str, i64)> {
        let (counter, number) = key.rsplit_once('#')?;
        Some((counter, number.parse().ok()?))
    }

    /// Where the chain goes on, if this is the entry for `number`.
    pub fn next(&self, number: i64) -> i64 {
        self.skip.as_ref().map_or(0, |skip| skip.to).max(number + 1)
    }

    /// Whether it is certain that nobody was given the number.
    pub fn is_lost(&self) -> bool {
        self.is_forfeit && !self.is_replayed
    }

    pub(super) fn has_owner_of(&self, other: &Self) -> bool {
        self.request == other.request && (self.request.is_some() || self.token == other.token)
    }
}

impl Kept for Entry {
    const GROUP: &str = ENTRIES;

    fn join(self, witness: Self) -> Self {
        if !self.has_owner_of(&witness) {
            return witness;
        }
        Self {
            version: self.version.max(witness.version),
            is_forfeit: self.is_forfeit || witness.is_forfeit,
            is_replayed: self.is_replayed || witness.is_replayed || self.token != witness.token,
            void: witness.void.or(self.void),
            ..witness
        }
    }
}

/// What must be the same whenever a request id comes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The serial's key, or nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// The document's date, if the caller gave one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub date: Option<String>,
}

/// The numbers among which a request has its own, if it has one yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bid {
    /// What was asked for.
    #[serde(flatten)]
    pub request: Request,
    /// Where the numbers are.
    #[serde(flatten)]
    pub series: Series,
    /// The first of [`REACH`] numbers.
    pub from: i64,
    /// How many bids the request has lost before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u64,
}

impl Bid {
    /// The key of the bid for a request id in a space.
    pub fn key(space: &str, request: &str) -> String {
        format!("{}/{request}", space.replace('%', "%25").replace('/', "%2F"))
    }
}

impl Kept for Bid {
    const GROUP: &str = BIDS;

    fn join(self, witness: Self) -> Self {
        if self.round > witness.round { self } else { witness }
    }
}
