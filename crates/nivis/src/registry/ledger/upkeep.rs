//! What an operator does to ledgers: raising their counters, recovering them, and pruning them.

use std::collections::HashMap;

use nivis_core::ledger::{self, BOOKS, Bid, Book, Entry, Place, REACH};
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, record};

use super::Ledger;
use crate::grant::range::ledger::TAKEN;
use crate::host::random;
use crate::host::wait::block_on;
use crate::registry::counters::check_not_past;
use crate::state::witness::Ends;
use crate::state::{Recovery, Standing};
use crate::store::Store;
use crate::{Change, Counter, CounterKind, Nivis};

/// An entry is kept at least this long, since a retry of its request would take another number.
const KEPT_MS: i64 = 86_400_000;

impl Nivis {
    fn open_book(&self, counter: &str) -> Result<Option<Book>> {
        let watch = self.registry.context.stores.watch()?;
        let Some(store) = watch.store.with_records() else { return Ok(None) };
        let book: Option<Book> = block_on(ledger::peek(&Ends::new(store, watch.pair()), counter))?;
        Ok(book.filter(|book| book.is_open))
    }

    /// The next number of a counter, if it belongs to a ledger.
    pub(in crate::registry) fn next_in_ledger(&self, counter: &str) -> Result<Option<i64>> {
        let Some(book) = self.open_book(counter)? else { return Ok(None) };
        let watch = self.registry.context.stores.watch()?;
        let (ends, start) = (Ends::new(&watch.store, watch.pair()), Place::start_of(&book));
        Ok(Some(block_on(ledger::seek(&ends, counter, start))?.next))
    }

    /// Gives a counter that a ledger has taken over the next number of that ledger.
    pub(in crate::registry) fn count_by_ledger(&self, counter: &mut Counter) -> Result<()> {
        if counter.kind == CounterKind::Serial
            && counter.next >= TAKEN
            && let Some(next) = self.next_in_ledger(&counter.name)?
        {
            (counter.next, counter.updated) = (next, None);
        }
        Ok(())
    }

    /// Makes `to` the next number of a counter that belongs to a ledger.
    pub(in crate::registry) fn raise_ledger(
        &self,
        counter: &str,
        to: i64,
        by: Option<&str>,
    ) -> Result<()> {
        let Some(book) = self.open_book(counter)? else {
            bail!(Unavailable, "the ledger of counter {counter:?} has just gone; try again");
        };
        let (context, watch) = (&self.registry.context, self.registry.context.stores.watch()?);
        watch.refresh()?.0.mark(&watch.store).map_or(Ok(()), Err)?;
        let (at, caller) = (context.host.clock.wall(), by.map(Into::into));
        let entry = Entry { caller, at, token: random()?, ..Entry::default() };
        watch
            .granting(|| {
                let (ends, why) = (Ends::new(&watch.store, watch.pair()), "the counter was raised");
                let next = block_on(ledger::skip(&ends, (counter, &book), (&entry, why), |_| to))?;
                check_not_past(counter, next, to).map(|()| true)
            })
            .map(drop)
    }
}

/// Makes every ledger in `store` pass over the numbers that it may have issued and forgotten.
pub(in crate::registry) fn add_margin(store: &Store, recovery: Recovery) -> Result<()> {
    let raise = |next: i64| next.saturating_add(recovery.serial_margin).min(TAKEN);
    let why = "the store had lost writes and was recovered, so these may have been issued";
    let (ends, books) = (Ends::new(store, None), store.with_records().map(|it| it.list(BOOKS)));
    for (counter, text) in books.transpose()?.unwrap_or_default() {
        let book: Book = record::decode(&text)?;
        if book.is_open {
            let entry = Entry { at: recovery.at, token: random()?, ..Entry::default() };
            block_on(ledger::skip(&ends, (&counter, &book), (&entry, why), raise))?;
        } else {
            let raise = |book: Book| Book { first: raise(book.first), ..book };
            block_on(ledger::update(&ends, &counter, |book| Ok(book.map(raise))))?;
        }
    }
    Ok(())
}

impl Ledger {
    /// Removes the entries that were made `before` a time, and forgets their request ids. Their numbers
    /// are never issued again. Returns how many it removed.
    ///
    /// It can be cut off, and run again.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless that time is at least a day ago.
    pub fn prune(&self, before: UnixMs) -> Result<u64> {
        let latest = self.nivis.registry.context.host.clock.wall() - KEPT_MS;
        if before > latest {
            bail!(
                InvalidInput,
                "a retry whose entry was pruned takes a second number, so entries are kept for at \
                 least a day; {before} is too late, and the latest is {latest}"
            );
        }
        let aim = format!("no entry before {before}");
        let change = Change::of_generator("ledger prune", &self.name).becomes(&aim);
        self.nivis.recorded(&self.watch.store, change, |change| {
            let removed = self.remove_before(before)?;
            change.new = Some(format!("{aim}; removed {removed}"));
            Ok(removed)
        })
    }

    fn remove_before(&self, before: UnixMs) -> Result<u64> {
        let mut floors = HashMap::new();
        self.watch.refresh()?;
        self.watch.granting(|| {
            for (counter, book) in self.books(None)? {
                let floor = self.raise_floor(&counter, book.floor(), before)?;
                // A closed period that has no entry left needs no book either.
                let is_over = self.watch.demand_unpruned(&counter).is_err()
                    && self.entry(&counter, floor)?.is_none();
                floors.insert(counter, if is_over { i64::MAX } else { floor });
            }
            Standing::update(&self.watch.store, |standing| {
                standing.prunings += 1;
                Ok(())
            })
            .map(|()| true)
        })?;
        let is_below = |counter: &str, end: i64| floors.get(counter).is_some_and(|it| end <= *it);
        self.ends().remove::<Bid>(|key, text| {
            let Bid { series, from, .. } = record::decode(text)?;
            let mut is_old = is_below(&series.counter, from + REACH);
            for number in (from..from + REACH).filter(|it| is_below(&series.counter, it + 1)) {
                if !is_old {
                    let request = self.entry(&series.counter, number)?.and_then(|it| it.request);
                    is_old = request.is_some_and(|id| Bid::key(&self.space, &id) == key);
                }
            }
            Ok(is_old)
        })?;
        let removed = self.ends().remove::<Entry>(|key, _| {
            Ok(Entry::parse_key(key).is_some_and(|(counter, number)| is_below(counter, number + 1)))
        })?;
        self.ends().remove::<Book>(|counter, _| Ok(is_below(counter, i64::MAX))).map(|_| removed)
    }

    /// Moves a book's floor up to its first entry that was not made `before` that time, and returns it.
    fn raise_floor(&self, counter: &str, floor: i64, before: UnixMs) -> Result<i64> {
        let (mut last, mut next) = (None, floor);
        while let Some(entry) = self.entry(counter, next)?.filter(|entry| entry.at < before) {
            (last, next) = (Some(next), entry.next(next));
        }
        let Some(last) = last else { return Ok(floor) };
        // The floor must be a number that the chain has reached in both stores.
        let place = block_on(Place::after_settling(&self.ends(), counter, last))?;
        let next = place.map_or(last, |place| place.next);
        let raise = |book: Book| Book { kept_from: book.kept_from.max(next), ..book };
        block_on(ledger::update(&self.ends(), counter, |book| Ok(book.map(raise)))).map(|_| next)
    }
}
