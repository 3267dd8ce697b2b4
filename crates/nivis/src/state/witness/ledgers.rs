//! The records of ledgers, on a store that may have a witness.
//!
//! `nivis_core::ledger` writes to each end by itself, so these records do not pass through the layer.

use std::hash::{BuildHasher, RandomState};

use nivis_core::ledger::{self, Bid, Book, Entry, Kept, Shelves, Side};
use nivis_core::witness::{Alarm, Seen, Slot};
use nivis_core::{Result, bail};

use super::layer::LONGEST_GRANT;
use super::levelling::BATCH;
use super::slots::{Place, SEEN};
use super::{End, Intent, Pair};
use crate::host::clock::{Clock, SystemClock};
use crate::host::wait::block_on;
use crate::store::{CounterKind, MAX_SWAPS, Record, Store, each_page};

/// A levelling sums each end's records in this many buckets, and looks closer only where the sums differ.
const BUCKETS: usize = 1 << 16;

/// A store and its witness, for the length of one step of a ledger.
pub(crate) struct Ends<'a> {
    store: &'a Store,
    pair: Option<&'a Pair>,
    began: std::time::Duration,
}

impl<'a> Ends<'a> {
    pub fn new(store: &'a Store, pair: Option<&'a Pair>) -> Self {
        let store = pair.map_or(store, |pair| &pair.store);
        Self { store, pair, began: SystemClock.monotonic() }
    }

    fn side(&self, side: Side) -> &Store {
        self.pair.filter(|_| side == Side::Witness).map_or(self.store, |pair| &pair.witness)
    }

    /// Refuses to go on with a step so old that it could span a loss of each end.
    pub fn check_time(&self) -> Result<()> {
        if self.pair.is_some() && SystemClock.monotonic() - self.began > LONGEST_GRANT {
            bail!(
                Unavailable,
                "the store and its witness took over {LONGEST_GRANT:?} for one grant"
            );
        }
        Ok(())
    }

    /// Removes those records of `T` that are `is_old`, from the witness first. Returns how many the store had.
    pub fn remove<T: Kept>(&self, is_old: impl Fn(&str, &str) -> Result<bool>) -> Result<u64> {
        let mut removed = 0;
        for store in self.pair.map(|pair| &pair.witness).into_iter().chain([self.store]) {
            removed = 0;
            each_page(
                |cursor| store.record_page(T::GROUP, cursor),
                |page| {
                    for Record { key, text, .. } in page {
                        removed +=
                            u64::from(is_old(&key, &text)? && store.delete(T::GROUP, &key, &text)?);
                    }
                    Ok(())
                },
            )?;
        }
        Ok(removed)
    }

    /// Makes the witness refuse all of a serial's counter. `note` is first told the end of what it has
    /// granted, which is still so when the witness closes.
    pub fn close_counter(&self, name: &str, note: impl Fn(i64) -> Result<()>) -> Result<()> {
        let Some(Pair { witness, .. }) = self.pair else { return Ok(()) };
        let key = CounterKind::Serial.key(name);
        let mut place = Place { store: witness, group: SEEN, key: &key };
        for _ in 0..MAX_SWAPS {
            let found = block_on(Slot::<Seen>::read(&mut place))?;
            note(found.as_ref().map_or(0, Seen::top))?;
            let closed = Seen::below(i64::MAX, found.as_ref().map_or(0, |seen| seen.step));
            if block_on(place.swap(found.as_ref(), &closed))? {
                return Ok(());
            }
        }
        bail!(Unavailable, "other nodes keep taking values of counter {name:?}; try again")
    }
}

impl Shelves for Ends<'_> {
    fn has_witness(&self) -> bool {
        self.pair.is_some()
    }

    async fn read(&self, side: Side, group: &str, key: &str) -> Result<Option<String>> {
        self.side(side).read(group, key)
    }

    async fn swap(
        &self,
        side: Side,
        (group, key): (&str, &str),
        old: Option<&str>,
        new: &str,
    ) -> Result<bool> {
        self.check_time()?;
        self.side(side).swap(group, key, old, new)
    }

    async fn before_mending(&self) -> Result<()> {
        let Some(mut pair) = self.pair else { return Ok(()) };
        // What lacks a record may be another store altogether.
        pair.agree(Intent::Serve)?;
        pair.raise().await;
        Ok(())
    }
}

/// The two ends during a levelling, which has agreed already and raises its own alarm.
struct Levelling<'a>(Ends<'a>);

impl Shelves for Levelling<'_> {
    fn has_witness(&self) -> bool {
        true
    }

    async fn read(&self, side: Side, group: &str, key: &str) -> Result<Option<String>> {
        self.0.read(side, group, key).await
    }

    async fn swap(
        &self,
        side: Side,
        at: (&str, &str),
        old: Option<&str>,
        new: &str,
    ) -> Result<bool> {
        self.0.swap(side, at, old, new).await
    }

    async fn before_mending(&self) -> Result<()> {
        Ok(())
    }
}

impl Pair {
    /// Gives both ends the same books, bids and entries.
    pub(super) fn level_ledgers(&self) -> Result<()> {
        self.level_kept::<Book>()?;
        self.level_kept::<Bid>()?;
        self.level_kept::<Entry>()
    }

    /// Copies in bulk what an end lacks, and then settles singly what still differs.
    fn level_kept<T: Kept>(&self) -> Result<()> {
        self.each_doubted(T::GROUP, |from, page| {
            let to = self.end(if from == End::Store { End::Witness } else { End::Store });
            page.chunks(BATCH).try_for_each(|batch| to.load_records(T::GROUP, batch))
        })?;
        self.each_doubted(T::GROUP, |_, page| {
            page.iter().try_for_each(|record| {
                let ends = Levelling(Ends::new(&self.store, Some(self)));
                block_on(ledger::settle::<T>(&ends, &record.key)).map(drop)
            })
        })
    }

    /// Hands `take` the records of each end that the other may not have with the same text. A ledger may
    /// have millions, so none is kept in memory.
    fn each_doubted(&self, group: &str, take: impl Fn(End, &[Record]) -> Result<()>) -> Result<()> {
        let (hasher, mut sums) = (RandomState::new(), vec![0_u64; BUCKETS]);
        let bucket = |record: &Record| hasher.hash_one(&record.key) as usize % BUCKETS;
        let pages = |end| move |cursor: Option<&str>| self.end(end).record_page(group, cursor);
        for (end, sign) in [(End::Witness, 1), (End::Store, u64::MAX)] {
            each_page(pages(end), |page| {
                for record in &page {
                    let digest = hasher.hash_one((&record.key, &record.text)).wrapping_mul(sign);
                    sums[bucket(record)] = sums[bucket(record)].wrapping_add(digest);
                }
                Ok(())
            })?;
        }
        for end in [End::Witness, End::Store].into_iter().filter(|_| sums.iter().any(|it| *it != 0))
        {
            each_page(pages(end), |mut page| {
                page.retain(|record| sums[bucket(record)] != 0);
                take(end, &page)
            })?;
        }
        Ok(())
    }
}
