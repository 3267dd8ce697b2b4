//! Taking a counter over for a ledger.
//!
//! The ledger takes all that is left of the counter as one range. Any other program that counts on it,
//! of whatever release, then finds it full. An advance that would pass `i64::MAX` changes nothing, so
//! that advance succeeds only if the counter still stands where the book says that the chain starts.

use nivis_core::ledger::{self, Book, Opener, Series, Shelves, Side};
use nivis_core::range::{Refusal, Reply, Request};
use nivis_core::{ErrorKind, Result, bail, error};

use crate::grant::range::{CounterKind, Stored};
use crate::host::wait::block_on;
use crate::state::witness::Ends;
use crate::state::{Cutoff, Watch};

/// A counter at or above this has been taken over. No ledger counts so far.
pub(crate) const TAKEN: i64 = 1 << 62;

/// How often a counter may move during a takeover before that gives up.
const MAX_TRIES: u32 = 32;

/// What it takes to open the book of one counter.
pub(crate) struct Opening {
    pub space: String,
    pub key: String,
    /// Gives the counter as a process that has never used it sees it.
    pub counter: Box<dyn Fn() -> Stored + Send + Sync>,
}

/// The stores of one step, which can also open a book.
pub(super) struct Step<'a> {
    pub ends: Ends<'a>,
    pub watch: &'a Watch,
    pub opening: &'a Opening,
}

impl Step<'_> {
    /// Settles the book as `change` makes it, unless it is open already or belongs to another ledger.
    fn draft(
        &self,
        name: &str,
        change: impl Fn(Option<Book>) -> Option<Book>,
    ) -> Result<Option<Book>> {
        block_on(ledger::update(&self.ends, name, |found: Option<Book>| match found {
            Some(Book { space, .. }) if space != self.opening.space => bail!(
                Conflict,
                "counter {name:?} belongs to the ledger of {space:?}; set space = {space:?}, or use \
                 a `pattern` that begins with other text"
            ),
            Some(book) if book.is_open => Ok(Some(book)),
            found => Ok(change(found)),
        }))
    }

    /// Opens the book of a counter that some node has advanced to its end, and may have died since.
    fn adopt(&self, stored: &Stored) -> Result<Book> {
        let name = &stored.name;
        let no_book = || error!(Exhausted, "counter {name:?} has no values left for a ledger");
        self.draft(name, |book| book)?.ok_or_else(no_book)?;
        // If the witness never saw that advance, the store may forget it and grant to others again.
        self.ends.close_counter(name, |top| {
            let first = if top < TAKEN { top } else { 0 };
            let raise = |book: Book| Book { first: book.first.max(first), ..book };
            self.draft(name, |book| book.map(raise)).map(drop)
        })?;
        stored.watch.store.raise_counter(stored.kind, name, i64::MAX)?;
        self.draft(name, |book| Some(Book { is_open: true, ..book? }))?.ok_or_else(no_book)
    }
}

impl Opener for Step<'_> {
    fn demand_open(&self, counter: &str) -> Result<()> {
        self.watch.demand_unpruned(counter)?;
        // A store that has gone back to before a pruning has the book again, and no cutoff.
        let kept = self.watch.pair().map(|pair| pair.cutoffs(CounterKind::Serial)).transpose()?;
        Cutoff::demand_open(&kept.unwrap_or_default(), counter)
    }

    async fn open(&self, Series { counter: name, form }: &Series) -> Result<Book> {
        if let Some(book) = self.draft(name, |book| book)?.filter(|book| book.is_open) {
            return Ok(book);
        }
        let (stored, Opening { space, key, .. }) = ((self.opening.counter)(), self.opening);
        for _ in 0..MAX_TRIES {
            let next = match stored.call(Request::Read)? {
                Reply::Stopped(cause) => return Err(cause),
                Reply::Read(Some(mark), row)
                    if mark.is_fallen()
                        || row.as_ref().is_none_or(|row| row.next < mark.reached()) =>
                {
                    return Err(stored.explain(Refusal::Fallen { seen: mark.reached() }));
                }
                Reply::Read(_, Some(row)) if row.next >= TAKEN => return self.adopt(&stored),
                Reply::Read(_, Some(row)) => row.next.max(0),
                _ => {
                    stored.call(Request::Create)?;
                    continue;
                }
            };
            let new = Book {
                space: space.clone(),
                key: key.clone(),
                form: form.clone(),
                start: stored.plan.start,
                first: next,
                is_open: false,
                kept_from: 0,
                skipped_to: 0,
            };
            let raise = |book: Book| Book { first: book.first.max(next), ..book };
            self.draft(name, |book| Some(book.map_or_else(|| new.clone(), raise)))?;
            match stored.call(Request::Advance(i64::MAX - next)) {
                Err(cause) if cause.kind() != ErrorKind::Exhausted => return Err(cause),
                _ => {}
            }
        }
        bail!(
            Unavailable,
            "a serial without a ledger keeps taking values of counter {name:?}; try again, or stop it"
        )
    }
}

impl Shelves for Step<'_> {
    fn has_witness(&self) -> bool {
        self.ends.has_witness()
    }

    async fn read(&self, side: Side, group: &str, key: &str) -> Result<Option<String>> {
        self.ends.read(side, group, key).await
    }

    async fn swap(
        &self,
        side: Side,
        at: (&str, &str),
        old: Option<&str>,
        new: &str,
    ) -> Result<bool> {
        self.ends.swap(side, at, old, new).await
    }

    async fn before_mending(&self) -> Result<()> {
        self.ends.before_mending().await
    }
}
