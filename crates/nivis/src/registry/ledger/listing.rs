//! A ledger's numbers in order, a page at a time.

use std::fmt;

use nivis_core::ledger::{self, Book, Entry, Place};
use nivis_core::text::excerpt;
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Ledger;
use crate::host::wait::block_on;

/// The most entries that one page reads, whether or not it shows them.
const MAX_READ: usize = 2000;

/// What became of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NumberState {
    /// A node has given it to its caller, or was about to. Only the caller knows whether it arrived.
    Issued,
    /// Somebody has said that it must not be used.
    Void,
    /// It was taken for a call that ended first. A retry with its request id makes it issued.
    Lost,
    /// A raise of the counter, or a recovery of the store, passed over it.
    Skipped,
    /// The ledger has no entry for it, as for the numbers that came before the ledger.
    Unrecorded,
    /// Its entry was removed for its age.
    Pruned,
}

impl NumberState {
    /// Its name in JSON and CSV.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Issued => "issued",
            Self::Void => "void",
            Self::Lost => "lost",
            Self::Skipped => "skipped",
            Self::Unrecorded => "unrecorded",
            Self::Pruned => "pruned",
        }
    }
}

impl fmt::Display for NumberState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One number of a ledger, or a run of numbers that were not issued singly.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LedgerEntry {
    /// The number as it is printed. For a run, that is its first.
    pub number: String,
    /// The counter of its period and key.
    pub counter: String,
    /// The serial's key, if it has one.
    pub key: Option<String>,
    /// Its place in the counter.
    pub sequence: u64,
    /// How many numbers it stands for.
    pub count: u64,
    /// What became of it.
    pub state: NumberState,
    /// The request id that it was taken for.
    pub request: Option<String>,
    /// Who asked for it.
    pub caller: Option<String>,
    /// The document's date, if the caller gave one.
    pub date: Option<String>,
    /// When it was asked for.
    pub time: Option<UnixMs>,
    /// Why it is not issued.
    pub reason: Option<String>,
    /// Who made it void.
    pub voided_by: Option<String>,
    /// When that was.
    pub voided_at: Option<UnixMs>,
}

impl LedgerEntry {
    fn run(
        at: (&str, &Book),
        numbers: std::ops::Range<i64>,
        state: NumberState,
        why: &str,
    ) -> Self {
        let (counter, book) = at;
        Self {
            number: book.form.render(numbers.start),
            counter: counter.to_owned(),
            key: Some(book.key.clone()).filter(|key| !key.is_empty()),
            sequence: numbers.start.unsigned_abs(),
            count: numbers.end.abs_diff(numbers.start),
            state,
            request: None,
            caller: None,
            date: None,
            time: None,
            reason: Some(why.to_owned()).filter(|why| !why.is_empty()),
            voided_by: None,
            voided_at: None,
        }
    }

    pub(super) fn new(at: (&str, &Book), number: i64, entry: Entry) -> Self {
        let (state, why) = match (&entry.skip, &entry.void) {
            (Some(skip), _) => (NumberState::Skipped, skip.cause.as_str()),
            (_, Some(void)) => (NumberState::Void, void.reason.as_str()),
            _ if entry.is_lost() => (NumberState::Lost, "its call ended before it was handed out"),
            _ => (NumberState::Issued, ""),
        };
        let run = Self::run(at, number..entry.next(number), state, why);
        let Entry { id, request, caller, date, at, void, .. } = entry;
        Self {
            number: if id.is_empty() { run.number } else { id },
            request,
            caller,
            date,
            time: Some(at),
            voided_at: void.as_ref().map(|void| void.at),
            voided_by: void.and_then(|void| void.by),
            ..run
        }
    }
}

/// Which entries a [page](Ledger::page) shows.
#[derive(Clone, Debug)]
#[must_use]
pub struct LedgerQuery {
    only_gaps: bool,
    key: Option<String>,
    from: Option<String>,
    limit: usize,
}

impl LedgerQuery {
    /// The most entries in a page, and the default.
    pub const MAX_LIMIT: usize = 1000;

    /// Every number.
    pub fn all() -> Self {
        Self { only_gaps: false, key: None, from: None, limit: Self::MAX_LIMIT }
    }

    /// The numbers that are void, lost, skipped or unrecorded.
    pub fn gaps() -> Self {
        Self { only_gaps: true, ..Self::all() }
    }

    /// Keeps to one key, or with `None` shows all.
    pub fn key(self, key: Option<&str>) -> Self {
        Self { key: key.map(Into::into), ..self }
    }

    /// Goes on from an earlier page's [`next`](LedgerPage::next), or with `None` starts at the beginning.
    pub fn cursor(self, cursor: Option<&str>) -> Self {
        Self { from: cursor.map(Into::into), ..self }
    }

    /// Sets the most entries in a page.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

/// Part of a ledger.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LedgerPage {
    /// By counter, and then by sequence. There may be none even before the last page.
    pub entries: Vec<LedgerEntry>,
    /// The [cursor](LedgerQuery::cursor) for the next page, or `None` after the last.
    pub next: Option<String>,
}

/// A place in a ledger, in letters, digits and `_`, so that it can stand in a URL or a shell as it is.
fn cursor(counter: &str, number: i64) -> String {
    utf8_percent_encode(&Entry::key(counter, number), NON_ALPHANUMERIC)
        .to_string()
        .replace('%', "_")
}

fn read_cursor(cursor: &str) -> Option<(String, i64)> {
    let encoded = cursor.replace('_', "%");
    let key = percent_decode_str(&encoded).decode_utf8().ok()?;
    Entry::parse_key(&key).map(|(counter, number)| (counter.to_owned(), number))
}

impl Ledger {
    /// One page of its entries.
    pub fn page(&self, query: &LedgerQuery) -> Result<LedgerPage> {
        let (limit, most) = (query.limit, LedgerQuery::MAX_LIMIT);
        if !(1..=most).contains(&limit) {
            bail!(InvalidInput, "limit {limit} does not fit; ask for 1 to {most} entries");
        }
        let from = query.from.as_deref().map_or(Ok((String::new(), 0)), |cursor| {
            read_cursor(cursor).ok_or_else(|| {
                error!(
                    InvalidInput,
                    "{} is no cursor; use the one that a page gave",
                    excerpt(cursor)
                )
            })
        })?;
        let (mut entries, mut read) = (Vec::new(), 0);
        for (counter, book) in self.books(query.key.as_deref())?.iter().filter(|it| it.0 >= from.0)
        {
            let end = block_on(ledger::seek(&self.ends(), counter, Place::start_of(book)))?.next;
            let mut number =
                book.start.min(book.first).max(if *counter == from.0 { from.1 } else { 0 });
            while number < end {
                if entries.len() == limit || read == MAX_READ {
                    return Ok(LedgerPage { entries, next: Some(cursor(counter, number)) });
                }
                let entry = self.describe((counter, book), number)?;
                (number, read) = (number + entry.count.cast_signed(), read + 1);
                let is_gap = !matches!(entry.state, NumberState::Issued | NumberState::Pruned);
                entries.extend((is_gap || !query.only_gaps).then_some(entry));
            }
        }
        Ok(LedgerPage { entries, next: None })
    }

    /// Hands `take` the entries of every page in turn.
    pub fn each<E: From<crate::Error>>(
        &self,
        query: &LedgerQuery,
        mut take: impl FnMut(Vec<LedgerEntry>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut query = query.clone();
        loop {
            let LedgerPage { entries, next } = self.page(&query)?;
            take(entries)?;
            let Some(next) = next else { return Ok(()) };
            query.from = Some(next);
        }
    }

    fn describe(&self, at: (&str, &Book), number: i64) -> Result<LedgerEntry> {
        let ((counter, book), run) =
            (at, |end, state, why| LedgerEntry::run(at, number..end, state, why));
        Ok(match number {
            _ if number < book.first => run(
                book.first,
                NumberState::Unrecorded,
                "the counter had passed it when the ledger took over",
            ),
            _ if number < book.kept_from => {
                run(book.kept_from, NumberState::Pruned, "its entry was pruned")
            }
            _ => match self.entry(counter, number)? {
                Some(entry) => LedgerEntry::new(at, number, entry),
                None => {
                    run(number + 1, NumberState::Unrecorded, "its entry is missing from the store")
                }
            },
        })
    }
}
