//! Finding where the chain of a counter's entries ends, and passing over numbers.

use super::settle::{MAX_RACES, crowded, make};
use super::{Book, ENTRIES, Entry, Series, Shelves, Side, Skip, peek, settle, update};
use crate::{Result, bail};

/// A number that the chain has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The number.
    pub next: i64,
    /// The entry that leads to it, unless the book names it.
    pub last: Option<i64>,
}

impl Place {
    /// The furthest number that a book's chain is known to have reached.
    pub fn start_of(book: &Book) -> Self {
        Self { next: book.floor().max(book.skipped_to), last: None }
    }

    /// Where the chain goes on from an entry that has just been read or made.
    ///
    /// A slow raise can make its skip where a pruning has removed an entry. The chain never took
    /// that skip, so one below the floor leads only to the floor.
    pub(super) async fn after(
        shelves: &impl Shelves,
        (counter, number): (&str, i64),
        entry: &Entry,
    ) -> Result<Self> {
        if entry.skip.is_some()
            && let Some(book) = peek::<Book>(shelves, counter).await?
            && number < book.floor()
        {
            return Ok(Self { next: book.floor(), last: None });
        }
        Ok(Self { next: entry.next(number), last: Some(number) })
    }

    /// Settles the entry of a number, if there is one, and gives where the chain goes on from it.
    pub async fn after_settling(
        shelves: &impl Shelves,
        counter: &str,
        number: i64,
    ) -> Result<Option<Self>> {
        let Some(entry) = settle(shelves, &Entry::key(counter, number)).await? else {
            return Ok(None);
        };
        Self::after(shelves, (counter, number), &entry).await.map(Some)
    }
}

/// Gives the book of a series, settled and open. It takes the counter over if need be.
pub trait Opener: Shelves {
    /// That book.
    async fn open(&self, series: &Series) -> Result<Book>;

    /// Refuses a counter whose period is known to be closed, and so takes no new entry.
    fn demand_open(&self, counter: &str) -> Result<()>;
}

/// What a process remembers of one counter.
#[derive(Clone, Debug, Default)]
pub struct Tail {
    /// The furthest place whose entry before it was seen settled.
    pub(super) place: Option<Place>,
    /// The book's floor, and how many prunings the store had had before that was read.
    pub(super) floor: Option<(i64, u64)>,
    /// Whether the chain was last found to end before `place`.
    pub is_fallen: bool,
}

impl Tail {
    /// The first number that this process does not know to be taken.
    pub fn next(&self) -> Option<i64> {
        self.place.map(|place| place.next)
    }

    pub(super) fn reach(&mut self, place: Place) {
        if self.next().is_none_or(|next| next < place.next) {
            self.place = Some(place);
        }
    }

    /// A place at or before the end of the chain. While nothing is amiss, that costs one read.
    pub(super) async fn recall(&mut self, shelves: &impl Opener, series: &Series) -> Result<i64> {
        if let Some(Place { next, last: Some(last) }) = self.place
            && shelves
                .read(Side::Store, ENTRIES, &Entry::key(&series.counter, last))
                .await?
                .is_some()
        {
            return Ok(next);
        }
        self.renew(shelves, series).await
    }

    /// The end of the chain, found afresh.
    pub(super) async fn renew(&mut self, shelves: &impl Opener, series: &Series) -> Result<i64> {
        let (counter, book) = (&series.counter, shelves.open(series).await?);
        let end = settled_end(shelves, counter, Place::start_of(&book)).await?;
        if let Some(seen) = self.next().filter(|&seen| end.next < seen) {
            // A pruning may have overtaken the search.
            if shelves.open(series).await?.floor() > book.floor() {
                return Err(crowded());
            }
            self.is_fallen = true;
            bail!(
                Conflict,
                "the ledger of {counter:?} has lost entries: it ends at {}, but numbers below {seen} \
                 were granted, and would be repeated; raise it well above the highest number in use, \
                 and to at least {seen}, with `nivis counter raise`",
                end.next
            );
        }
        (self.place, self.is_fallen) = (Some(end), false);
        Ok(end.next)
    }
}

/// The end of the chain that has reached `place`. It writes nothing, and reads a number of entries that
/// grows with the logarithm of the distance.
pub async fn seek(shelves: &impl Shelves, counter: &str, mut place: Place) -> Result<Place> {
    let entry = async |number| peek::<Entry>(shelves, &Entry::key(counter, number)).await;
    while let Some(first) = entry(place.next).await? {
        let (mut taken, mut found, mut stride) = (place.next, first, 1_i64);
        let mut free = loop {
            let probe = taken.saturating_add(stride).min(i64::MAX - 1);
            match entry(probe).await?.filter(|_| probe > taken) {
                Some(next) => (taken, found, stride) = (probe, next, stride.saturating_mul(2)),
                None => break probe,
            }
        };
        while free - taken > 1 {
            let middle = taken.midpoint(free);
            match entry(middle).await? {
                Some(next) => (taken, found) = (middle, next),
                None => free = middle,
            }
        }
        // What follows is either the end, or numbers that this entry skips.
        place = Place::after(shelves, (counter, taken), &found).await?;
        if found.skip.is_none() {
            break;
        }
    }
    Ok(place)
}

/// Like [`seek`], and settles the last entry, so that another may follow it.
pub(super) async fn settled_end(
    shelves: &impl Shelves,
    counter: &str,
    from: Place,
) -> Result<Place> {
    let end = seek(shelves, counter, from).await?;
    let Some(last) = end.last.filter(|_| end != from) else { return Ok(end) };
    Place::after_settling(shelves, counter, last).await?.ok_or_else(crowded)
}

/// Ends the chain with `entry`, as a skip to where `target` says, given the chain's next number.
/// Returns the next number after that, which is unchanged if the target is not above it.
pub async fn skip(
    shelves: &impl Shelves,
    (counter, book): (&str, &Book),
    (entry, cause): (&Entry, &str),
    target: impl Fn(i64) -> i64,
) -> Result<i64> {
    let mut place = Place::start_of(book);
    for _ in 0..MAX_RACES {
        place = settled_end(shelves, counter, place).await?;
        let to = target(place.next);
        if to <= place.next {
            return Ok(place.next);
        }
        let skip = Entry { skip: Some(Skip { to, cause: cause.to_owned() }), ..entry.clone() };
        let key = Entry::key(counter, place.next);
        if !make(shelves, &key, &skip).await?
            && settle(shelves, &key).await?.as_ref() != Some(&skip)
        {
            continue;
        }
        place = Place::after(shelves, (counter, place.next), &skip).await?;
        if place.next >= to {
            let note = |book: Book| Book { skipped_to: book.skipped_to.max(to), ..book };
            return update(shelves, counter, |book| Ok(book.map(note))).await.map(|_| to);
        }
    }
    Err(crowded())
}
