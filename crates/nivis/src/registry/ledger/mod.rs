//! Reading and keeping the ledger of a serial.

mod columns;
mod listing;
mod upkeep;

use std::fmt;
use std::sync::Arc;

use nivis_core::ledger::{self, BOOKS, Book, Entry, Remark};
use nivis_core::text::excerpt;
use nivis_core::{Result, bail, record};

pub(super) use self::columns::csv_line;
pub use self::listing::{LedgerEntry, LedgerPage, LedgerQuery, NumberState};
pub(super) use self::upkeep::add_margin;
use crate::host::wait::block_on;
use crate::kinds::{SerialRecipe, check_note};
use crate::state::Watch;
use crate::state::witness::{End, Ends};
use crate::{Change, Details, Nivis};

/// The record of what became of each number of a serial with `ledger = true`. Its calls block on the store.
///
/// ```
/// use nivis::{Details, LedgerQuery, Nivis, Settings};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let url = format!("sqlite:{}/ids.db", folder.path().display());
/// let settings = Settings::kind("serial").set("pattern", "INV-{seq:4}").set("ledger", true);
/// let nivis = Nivis::builder().store(&url).generator("invoices", settings).open()?;
///
/// let order = Details::new().request("order-77");
/// assert_eq!(nivis.serial("invoices")?.next_for(order)?, "INV-0001");
/// assert_eq!(nivis.serial("invoices")?.next_for(order)?, "INV-0001");
///
/// let ledger = nivis.ledger("invoices")?;
/// ledger.void("INV-0001", "order cancelled", Details::new())?;
/// let gaps = ledger.page(&LedgerQuery::gaps())?.entries;
/// assert_eq!(gaps[0].reason.as_deref(), Some("order cancelled"));
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone)]
pub struct Ledger {
    nivis: Nivis,
    name: String,
    space: String,
    watch: Arc<Watch>,
}

impl Nivis {
    /// The ledger of the serial `name`. This opens the store, and takes no number.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) unless a serial of that name has `ledger = true`.
    pub fn ledger(&self, name: &str) -> Result<Ledger> {
        let defined = self.registry.defined.get(name);
        let Some(defined) = defined.filter(|it| it.serial().is_some_and(|it| it.has_ledger)) else {
            bail!(
                NotFound,
                "no serial named {} has a ledger; name one that is configured with ledger = true",
                excerpt(name)
            );
        };
        let (space, watch) = (defined.space.clone(), self.registry.context.stores.watch()?);
        Ok(Ledger { nivis: self.clone(), name: name.to_owned(), space, watch })
    }

    /// For a number of the serial `name`, the stem of its counter and its sequence. It is `None` for
    /// any other kind. This touches no store.
    #[doc(hidden)]
    pub fn place_of(&self, name: &str, number: &str) -> Option<Result<(String, u64)>> {
        Some(self.registry.defined.get(name)?.serial()?.place_of(number))
    }
}

impl Ledger {
    /// Says that a number must not be used, and why. It stays in the ledger, and is never issued again.
    ///
    /// `number` is the whole text. The sequence alone will do if only one period and key has it. Of
    /// `details`, the key narrows that search, and the caller is recorded. A number that is void already
    /// keeps its first reason.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if the ledger has no entry for it.
    pub fn void(&self, number: &str, reason: &str, details: Details<'_>) -> Result<LedgerEntry> {
        check_note("reason", reason)?;
        details.caller.map_or(Ok(()), |name| check_note("caller's name", name))?;
        let (counter, book, sequence) = self.find(number, details.key)?;
        let at = self.nivis.registry.context.host.clock.wall();
        let remark = Remark { reason: reason.to_owned(), by: details.caller.map(Into::into), at };
        let listed = |entry: Option<Entry>| {
            let entry = entry.ok_or_else(|| self.unknown(number))?;
            Result::<_>::Ok(LedgerEntry::new((&counter, &book), sequence, entry))
        };
        let before = listed(self.entry(&counter, sequence)?)?;
        let kept = before.reason.as_deref().filter(|_| before.state == NumberState::Void);
        let change = Change::of_generator("ledger void", &self.name)
            .was(Some(format!("{} {}", before.number, before.state)))
            .becomes(format!("{} void: {}", before.number, kept.unwrap_or(reason)));
        self.nivis.acting_for(details.caller).recorded(&self.watch.store, change, |_| {
            let (key, mut entry) = (Entry::key(&counter, sequence), None);
            let written = self.watch.granting(|| {
                entry = block_on(ledger::void(&self.ends(), &key, &remark))?;
                Ok(true)
            });
            written.map_err(|cause| self.watch.explain(cause))?;
            listed(entry)
        })
    }

    /// The counter, the book and the sequence of the entry that `text` means.
    fn find(&self, text: &str, key: Option<&str>) -> Result<(String, Book, i64)> {
        let mut books = self.books(key)?;
        let likeness = |book: &Book| {
            book.form.stem.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count()
        };
        books.sort_by_key(|(_, book)| std::cmp::Reverse(likeness(book)));
        let entry = |(counter, book): &(String, Book), number: Option<i64>| {
            let Some(number) = number.filter(|it| *it >= book.floor()) else { return Ok(None) };
            let entry = self.entry(counter, number)?.filter(|entry| entry.skip.is_none());
            Result::<_>::Ok(entry.map(|entry| (entry.id, (counter.clone(), book.clone(), number))))
        };
        for book in &books {
            if let Some((_, found)) =
                entry(book, book.1.form.number_in(text))?.filter(|it| it.0 == text)
            {
                return Ok(found);
            }
        }
        let sequence = text.parse().ok().filter(|_| text.bytes().all(|it| it.is_ascii_digit()));
        let mut bare = books.iter().filter_map(|book| entry(book, sequence).transpose());
        match (bare.next().transpose()?, bare.next().transpose()?) {
            (Some((_, found)), None) => Ok(found),
            (Some((one, _)), Some((other, _))) => {
                bail!(InvalidInput, "{text} could be {one} or {other}; give the whole number")
            }
            _ => Err(self.unknown(text)),
        }
    }

    fn unknown(&self, text: &str) -> nivis_core::Error {
        let (text, name) = (excerpt(text), &self.name);
        nivis_core::error!(
            NotFound,
            "the ledger of {name:?} has no entry for {text}; `nivis ledger list` shows those it has"
        )
    }

    fn recipe(&self) -> &SerialRecipe {
        self.nivis.registry.defined[&self.name].serial().expect("it was checked to be a serial")
    }

    fn ends(&self) -> Ends<'_> {
        Ends::new(&self.watch.store, self.watch.pair())
    }

    fn entry(&self, counter: &str, number: i64) -> Result<Option<Entry>> {
        block_on(ledger::peek(&self.ends(), &Entry::key(counter, number)))
    }

    /// Its open books, or those of one key, by the names of their counters.
    fn books(&self, key: Option<&str>) -> Result<Vec<(String, Book)>> {
        let key = key.map(|key| self.recipe().pattern.key(Some(key))).transpose()?;
        let mut books = std::collections::BTreeMap::<String, Book>::new();
        let witness = self.watch.pair().map(|pair| pair.end(End::Witness));
        for store in [&self.watch.store].into_iter().chain(witness) {
            for (counter, text) in store.list(BOOKS)? {
                let book: Book = record::decode(&text)?;
                let book =
                    books.remove(&counter).map_or(book.clone(), |it| ledger::Kept::join(it, book));
                books.insert(counter, book);
            }
        }
        books.retain(|_, book| book.is_open && book.space == self.space);
        Ok(books
            .into_iter()
            .filter(|(_, it)| key.is_none_or(|key| key.as_str() == it.key))
            .collect())
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ledger({:?})", self.name)
    }
}
