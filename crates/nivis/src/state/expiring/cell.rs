//! The record of one key, in a store and in its witness if it has one.
//!
//! 1. A write is swapped into the store, and then into the witness. It counts once the witness holds
//!    it, or holds a write that was built on it.
//! 2. The witness only moves from a write to one that was built on it. So the writes that count form
//!    one line whichever end forgets, and no value repeats within a life.
//! 3. A write names the latest few that it was built on. Where that does not decide, it does not
//!    count, and its values are skipped.

use nivis_core::time::UnixMs;
use nivis_core::{Result, record};
use serde::{Deserialize, Serialize};

use super::Count;
use crate::state::groups::EXPIRING;
use crate::store::Store;

/// How many writes may overtake one on its way to the witness before it leaves a gap.
const TRAIL: usize = 32;

/// A key from its making to its expiry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Life {
    /// When it began. Each life of a key begins after the one before it.
    pub born: UnixMs,
    #[serde(flatten)]
    pub count: Count,
    /// The store's latest recovery when it was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered: Option<UnixMs>,
    /// How often the record has been written.
    revision: u64,
    /// A random number for this write, and then those of the writes that it was built on.
    trail: Vec<u32>,
}

impl Life {
    fn includes(&self, other: &Self) -> bool {
        other.trail.first().is_some_and(|write| self.trail.contains(write))
    }

    /// What two ends know together.
    fn merge(ours: Self, theirs: Self) -> Self {
        if ours.includes(&theirs) {
            return ours;
        }
        if theirs.includes(&ours) {
            return theirs;
        }
        let is_later = (ours.born, ours.revision) > (theirs.born, theirs.revision);
        let (mut later, earlier) = if is_later { (ours, theirs) } else { (theirs, ours) };
        if earlier.count.is_alive(later.born) {
            later.count.last = later.count.last.max(earlier.count.last);
        }
        // Writes on the two sides may have taken the same values.
        later.trail.clear();
        later
    }
}

/// A key's record as it was read.
pub(super) struct Cell<'a> {
    store: &'a Store,
    witness: Option<&'a Store>,
    name: &'a str,
    ours: Option<String>,
    theirs: Option<String>,
    /// The key's latest life, which may be over.
    pub life: Option<Life>,
    /// Whether a write has reached the store, whether or not it counts.
    pub has_landed: std::cell::Cell<bool>,
}

fn decode(text: Option<&str>) -> Result<Option<Life>> {
    text.map(record::decode).transpose()
}

impl<'a> Cell<'a> {
    /// Reads the witness first, so that the store is behind it only after a loss.
    pub fn read(store: &'a Store, witness: Option<&'a Store>, name: &'a str) -> Result<Self> {
        let theirs = witness.map_or(Ok(None), |witness| witness.read(EXPIRING, name))?;
        let ours = store.read(EXPIRING, name)?;
        let lives = [decode(ours.as_deref())?, decode(theirs.as_deref())?];
        let life = lives.into_iter().flatten().reduce(Life::merge);
        Ok(Self { store, witness, name, ours, theirs, life, has_landed: false.into() })
    }

    /// What the key holds at `now`.
    pub fn count(&self, now: UnixMs) -> Option<Count> {
        self.life.as_ref().map(|life| life.count).filter(|count| count.is_alive(now))
    }

    /// Writes `count`, as a new life if `born` is given. Says whether the write counts.
    pub fn write(
        &self,
        count: Count,
        born: Option<UnixMs>,
        recovered: Option<UnixMs>,
    ) -> Result<bool> {
        let old = self.life.as_ref();
        let earlier = old.filter(|_| self.witness.is_some()).map_or(&[][..], |old| &old.trail);
        let trail = [crate::host::random()? as u32].into_iter().chain(earlier.iter().copied());
        let earliest = old.map(|old| old.born + i64::from(born.is_some()));
        let new = Life {
            born: born.max(earliest).unwrap_or_default(),
            count,
            recovered,
            revision: old.map_or(1, |old| old.revision + 1),
            trail: trail.take(TRAIL).collect(),
        };
        let text = record::encode(&new);
        if !self.store.swap(EXPIRING, self.name, self.ours.as_deref(), &text)? {
            return Ok(false);
        }
        self.has_landed.set(true);
        let Some(witness) = self.witness else { return Ok(true) };
        let mut theirs = self.theirs.clone();
        // Each lost race brings the witness one write nearer to this one.
        for _ in 0..=TRAIL {
            if witness.swap(EXPIRING, self.name, theirs.as_deref(), &text)? {
                return Ok(true);
            }
            theirs = witness.read(EXPIRING, self.name)?;
            match decode(theirs.as_deref())? {
                Some(found) if found.includes(&new) => return Ok(true),
                Some(found) if new.includes(&found) => {}
                // The life before this one was removed meanwhile.
                None if born.is_some() => {}
                _ => break,
            }
        }
        Ok(false)
    }

    /// Gives both ends all that either knows. If that loses a race, the winner does it.
    pub fn level(&self) -> Result<bool> {
        match &self.life {
            Some(life) if self.witness.is_some() && self.ours != self.theirs => {
                self.write(life.count, None, life.recovered)
            }
            _ => Ok(true),
        }
    }

    /// Removes the record, unless it has changed. It does nothing while the two ends differ, since
    /// the one that is behind may not know that the key has expired.
    pub fn remove(&self) -> Result<()> {
        if self.ours.is_some() && self.theirs.is_some() && self.ours != self.theirs {
            return self.level().map(drop);
        }
        let ends = [(self.witness, &self.theirs), (Some(self.store), &self.ours)];
        ends.into_iter().try_for_each(|(end, text)| {
            let Some((end, text)) = end.zip(text.as_ref()) else { return Ok(()) };
            end.delete(EXPIRING, self.name, text).map(drop)
        })
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;

    const NOW: UnixMs = UnixMs(1000);

    struct Ends(Store, Store, #[allow(dead_code)] tempfile::TempDir);

    impl Ends {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let url = |name| format!("sqlite:{}/{name}", folder.path().display());
            let open = |name| crate::store::open(&url(name)).unwrap();
            Self(open("store"), open("witness"), folder)
        }

        fn read(&self) -> Cell<'_> {
            Cell::read(&self.0, Some(&self.1), "k").unwrap()
        }
    }

    /// The next value, if the write counts.
    fn incr(cell: &Cell) -> Option<i64> {
        let found = cell.count(NOW);
        let count = Count { last: found.map_or(1, |count| count.last + 1), deadline: None };
        cell.write(count, found.is_none().then_some(NOW), None).unwrap().then_some(count.last)
    }

    fn put_back(store: &Store, text: Option<&str>) {
        if let Some(found) = store.read(EXPIRING, "k").unwrap() {
            assert!(store.delete(EXPIRING, "k", &found).unwrap());
        }
        text.inspect(|text| assert!(store.swap(EXPIRING, "k", None, text).unwrap()));
    }

    /// Nodes read and write in any order, while one end keeps going back to any earlier text.
    #[test]
    fn no_value_repeats_whatever_one_end_forgets() {
        for seed in 0..8 {
            let (ends, mut random) = (Ends::new(), fastrand::Rng::with_seed(seed));
            let forgetful = if seed % 2 == 0 { &ends.0 } else { &ends.1 };
            let (mut nodes, mut backups) = ([(); 3].map(|()| None), vec![None]);
            let mut values = Vec::new();
            for _ in 0..150 {
                let node = &mut nodes[random.usize(..3)];
                match node.take() {
                    None => *node = Some(ends.read()),
                    Some(cell) => values.extend(incr(&cell)),
                }
                if random.u8(..4) == 0 {
                    backups.push(forgetful.read(EXPIRING, "k").unwrap());
                    let age = random.usize(..4).min(backups.len() - 1);
                    put_back(forgetful, backups[backups.len() - 1 - age].as_deref());
                }
            }
            let is_sound = values.len() > 10 && values.is_sorted_by(|a, b| a < b);
            assert!(is_sound, "seed {seed}: {values:?}");
        }
    }

    #[test]
    fn a_removal_that_comes_late_spares_the_next_life() {
        let ends = Ends::new();
        let over = Count { last: 7, deadline: Some(NOW) };
        assert!(ends.read().write(over, Some(NOW - 5), None).unwrap());
        let (late, early, maker) = (ends.read(), ends.read(), ends.read());
        assert_eq!(incr(&maker), Some(1));
        late.remove().unwrap();
        assert_eq!(incr(&early), None);
        assert_eq!(incr(&ends.read()), Some(2));
    }

    #[test]
    fn an_end_that_missed_an_expiry_does_not_undo_it() {
        for forgetful in 0..2 {
            let ends = Ends::new();
            let forgetful = [&ends.0, &ends.1][forgetful];
            assert_eq!(incr(&ends.read()), Some(1));
            let backup = forgetful.read(EXPIRING, "k").unwrap();
            assert!(ends.read().write(Count { last: 9, deadline: Some(NOW) }, None, None).unwrap());
            put_back(forgetful, backup.as_deref());
            ends.read().remove().unwrap();
            assert_eq!(incr(&ends.read()), Some(1));
        }
    }
}
