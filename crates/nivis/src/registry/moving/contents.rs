//! What a store holds that its successor needs, in batches of bounded size.
//!
//! That is every counter, and the records in [`GROUPS`] and in the groups of worker ids. Pulses,
//! and the records that describe one database, stay behind.

use std::hash::{DefaultHasher, Hash, Hasher};

use nivis_core::ledger::{BIDS, BOOKS, ENTRIES};
use nivis_core::{Result, bail};

use crate::grant::window::horizons;
use crate::state::groups::{CHANGES, DEFINITIONS, EXPIRING, KEYS, MARKS, ORDERINGS, is_workers};
use crate::store::{CounterKind, CounterRow, Record, Store, each_page};

const GROUPS: [&str; 9] =
    [DEFINITIONS, ORDERINGS, MARKS, KEYS, EXPIRING, BOOKS, BIDS, ENTRIES, CHANGES];

/// A check sums the entries of a part in this many buckets, and reads single entries only where
/// the two stores' sums differ.
const BUCKETS: usize = 1 << 14;

/// One listing of a store.
pub(super) enum Part {
    Counters(CounterKind),
    Records(String),
}

/// Some of the entries of one part.
pub(super) enum Batch {
    Counters(CounterKind, Vec<CounterRow>),
    Records(String, Vec<Record>),
}

impl Part {
    /// Every part of `store`.
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        if !store.keeps_records() {
            return Ok(vec![Self::Counters(CounterKind::Segment)]);
        }
        let groups = GROUPS.map(String::from).into_iter().chain(horizons::groups(store)?);
        let counters = CounterKind::ALL.map(Self::Counters);
        Ok(counters.into_iter().chain(groups.map(Self::Records)).collect())
    }

    /// The parts that a window store has as such. Any counters in it belong to somebody else.
    pub fn of_windows(store: &Store) -> Result<Vec<Self>> {
        let groups = [DEFINITIONS.to_owned()].into_iter().chain(horizons::groups(store)?);
        Ok(groups.map(Self::Records).collect())
    }

    /// Whether a group of records is one that is carried over.
    pub fn is_group(name: &str) -> bool {
        GROUPS.contains(&name) || is_workers(name)
    }

    /// Hands the entries to `take`, in batches that are not empty. One may come twice.
    pub fn each_batch(
        &self,
        store: &Store,
        mut take: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mut take = |batch: Batch| if batch.len() == 0 { Ok(()) } else { take(batch) };
        match self {
            Self::Counters(kind) => each_page(
                |cursor| store.counter_page(*kind, cursor),
                |rows| take(Batch::Counters(*kind, rows)),
            ),
            Self::Records(group) => each_page(
                |cursor| store.record_page(group, cursor),
                |records| take(Batch::Records(group.clone(), records)),
            ),
        }
    }

    /// Fails unless `target` has every entry that `source` has, and none of them lower. `progress`
    /// is told the size of each batch that is read from the source.
    pub fn check(&self, source: &Store, target: &Store, progress: &dyn Fn(usize)) -> Result<()> {
        let mut differences = vec![0_u64; BUCKETS];
        let mut sum = |batch: Batch, add: fn(u64, u64) -> u64| {
            for (bucket, digest) in batch.digests() {
                differences[bucket] = add(differences[bucket], digest);
            }
            Ok(())
        };
        self.each_batch(source, |batch| {
            progress(batch.len());
            sum(batch, u64::wrapping_add)
        })?;
        self.each_batch(target, |batch| sum(batch, u64::wrapping_sub))?;
        if differences.iter().all(|&difference| difference == 0) {
            return Ok(());
        }
        self.each_batch(source, |batch| {
            match batch.first_lacking(target, |name| differences[bucket(name)] != 0)? {
                Some(entry) => bail!(
                    Conflict,
                    "{entry} is missing or lower in {} after it was copied, so a program still \
                     writes to {}, or the new store has lost it; stop any such program, and run \
                     this again",
                    target.describe(),
                    source.describe()
                ),
                None => Ok(()),
            }
        })
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        match self {
            Self::Counters(_, rows) => rows.len(),
            Self::Records(_, records) => records.len(),
        }
    }

    /// Makes what `store` lacks, and raises the counters and horizons that are lower there.
    pub fn load(&self, store: &Store) -> Result<()> {
        match self {
            Self::Counters(kind, rows) => store.load_counters(*kind, rows),
            Self::Records(group, records) if is_workers(group) => {
                horizons::raise(store, group, records)
            }
            Self::Records(group, records) => store.load_records(group, records),
        }
    }

    /// Each entry's bucket, and a hash of its name and value.
    fn digests(&self) -> Vec<(usize, u64)> {
        match self {
            Self::Counters(_, rows) => {
                rows.iter().map(|row| (bucket(&row.name), hash((&row.name, row.next)))).collect()
            }
            Self::Records(_, records) => {
                records.iter().map(|r| (bucket(&r.key), hash((&r.key, &r.text)))).collect()
            }
        }
    }

    /// Names the first of the doubted entries that `store` lacks, or has lower.
    fn first_lacking(
        &self,
        store: &Store,
        is_doubted: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        match self {
            Self::Counters(kind, rows) => {
                for CounterRow { name, next, .. } in rows.iter().filter(|r| is_doubted(&r.name)) {
                    if store.counter(*kind, name)?.is_none_or(|found| found.next < *next) {
                        return Ok(Some(format!("counter {name:?}")));
                    }
                }
            }
            Self::Records(group, records) => {
                let horizon = |text| is_workers(group).then(|| horizons::horizon(text));
                for Record { key, text, .. } in records.iter().filter(|r| is_doubted(&r.key)) {
                    let is_covered = match (store.read(group, key)?, horizon(text)) {
                        (Some(found), Some(wanted)) => horizons::horizon(&found)? >= wanted?,
                        (found, _) => found.is_some(),
                    };
                    if !is_covered {
                        return Ok(Some(format!("the record {group}/{key}")));
                    }
                }
            }
        }
        Ok(None)
    }
}

fn bucket(name: &str) -> usize {
    hash(name) as usize % BUCKETS
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
