//! A store and its witness, seen as one store. Whatever grants a value, or decides what one means,
//! is written to both, so no caller can leave the witness out.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nivis_core::time::UnixMs;
use nivis_core::window::WorkerRecord;
use nivis_core::witness::{self, Seen};
use nivis_core::{Result, bail, record};

use super::cutoffs::Unpruned;
use super::mirror::MIRRORED;
use super::slots::{Counted, Place, SEEN};
use super::{Intent, Pair};
use crate::host::clock::{Clock, SystemClock};
use crate::host::random;
use crate::host::wait::block_on;
use crate::state::groups::{META, WINDOWS, is_workers};
use crate::state::{Identity, Standing};
use crate::store::{
    Backend, CounterKind, CounterRow, Counters, Finding, Guard, Page, Record, Records, Store,
};

/// A grant that takes longer than this is dropped. Otherwise a frozen process could begin one before
/// the store forgets and end it after the witness has, and neither would refuse it.
pub(super) const LONGEST_GRANT: Duration = Duration::from_secs(30);

fn in_time<T>(clock: &impl Clock, grant: impl Future<Output = Result<T>>) -> Result<T> {
    let began = clock.monotonic();
    let granted = block_on(grant)?;
    if clock.monotonic() - began > LONGEST_GRANT {
        bail!(Unavailable, "the store and its witness took over {LONGEST_GRANT:?} for one grant");
    }
    Ok(granted)
}

impl Pair {
    /// The two as one store.
    pub fn layered(self: &Arc<Self>) -> Store {
        Store::layer(self.clone())
    }

    fn counted<'a>(&'a self, kind: CounterKind, name: &'a str) -> Counted<'a> {
        Counted { pair: self, kind, name, advance: (0, &[]), row: None }
    }

    fn seen_at<'a>(&'a self, key: &'a str) -> Place<'a> {
        Place { store: &self.witness, group: SEEN, key }
    }

    /// Makes the witness refuse every value of a counter below `next`. Says whether any was open.
    pub fn close(&self, kind: CounterKind, name: &str, next: i64, step: i64) -> Result<bool> {
        if self.cutoffs(kind)?.iter().any(|cutoff| cutoff.covers(name)) {
            return Ok(false);
        }
        block_on(witness::close(&mut self.seen_at(&kind.key(name)), next, step))
    }
}

impl Records for Pair {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        let text = match group {
            _ if MIRRORED.contains(&group) => self.read_both(group, key)?,
            // An emptied store must get its old identity back before anyone gives it a new one.
            META if key == Identity::KEY => match self.store.read(group, key)? {
                None => self.agree(Intent::Serve).and_then(|_| self.store.read(group, key))?,
                found => found,
            },
            _ => self.store.read(group, key)?,
        };
        Ok(text.map(|text| Record::new(key, text)))
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        self.store.record_page(group, cursor)
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        if is_workers(group) {
            let parse = |text: &str| WorkerRecord::from_text(text.to_owned());
            let (expected, new) = (expected.map(parse).transpose()?, parse(new)?);
            let [mut ours, mut theirs] =
                [&self.store, &self.witness].map(|store| Place { store, group, key });
            let change = (expected.as_ref(), &new);
            return in_time(
                &SystemClock,
                witness::write(&mut ours, &mut theirs, change, random()?, &mut &*self),
            );
        }
        match (self.store.swap(group, key, expected, new)?, group, key) {
            (true, ..) if MIRRORED.contains(&group) => {
                Ok(self.read_both(group, key)?.as_deref() == Some(new))
            }
            (true, META, Identity::KEY | WINDOWS) => self.copy_facts().map(|()| true),
            (is_written, ..) => Ok(is_written),
        }
    }

    /// The witness's copy goes too, or it would be put back. A worker id's horizon is never forgotten.
    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        let holds = |found: Option<String>| found.as_deref() == Some(expected);
        if !holds(self.read(group, key)?.map(|record| record.text)) {
            return Ok(false);
        }
        let has_copy = !is_workers(group) && holds(self.witness.read(group, key)?);
        if has_copy && !self.witness.delete(group, key, expected)? {
            return Ok(false);
        }
        let outcome = self.store.delete(group, key, expected);
        if has_copy && outcome.is_err() {
            self.witness.swap(group, key, None, expected)?;
        }
        outcome
    }
}

impl Counters for Pair {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        let mut guards = guards.to_vec();
        let standing = match guards.iter().find_map(Standing::of_guard) {
            Some(standing) => standing?,
            None => Standing::read(&self.store).map(|(standing, guard)| {
                guards.push(guard);
                standing
            })?,
        };
        let named = standing.witness.as_ref();
        if !self.has_agreed(named) && named != Some(&self.agree(Intent::Serve)?) {
            return Ok(None);
        }
        let mut counted = Counted { advance: (by, &guards), ..self.counted(kind, name) };
        let key = kind.key(name);
        let mut seen = Unpruned { pair: self, kind, name, place: self.seen_at(&key) };
        in_time(&SystemClock, witness::take(&mut counted, &mut seen, &mut &*self))
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        let is_made = self.get(kind, name)?.is_none()
            && self.store.create_counter(kind, name, start, step)?;
        if is_made {
            self.close(kind, name, start, step)?;
        }
        Ok(is_made)
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        let Some(row) = self.get(kind, name)? else { return Ok(false) };
        let exists = self.store.raise_counter(kind, name, next)?;
        if exists {
            self.close(kind, name, next, row.step)?;
        }
        Ok(exists)
    }

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        if self.get(kind, name)?.is_none() || !self.store.set_step(kind, name, step)? {
            return Ok(false);
        }
        let change = move |old: Option<&str>| {
            let mut seen: Option<Seen> = old.map(record::decode).transpose()?;
            seen.iter_mut().for_each(|seen| seen.step = step);
            Ok(seen.as_ref().map(record::encode))
        };
        self.witness.update(SEEN, &kind.key(name), change).map(|_| true)
    }

    /// The witness forgets first, since a counter that only it knows is taken for a lost one.
    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        let Some(row) = self.get(kind, name)?.filter(|row| row.next == expected) else {
            return Ok(false);
        };
        let key = kind.key(name);
        if let Some(text) = self.witness.read(SEEN, &key)? {
            let has_moved = Seen::from_text(text.clone())?.top() > expected;
            if has_moved || !self.witness.delete(SEEN, &key, &text)? {
                return Ok(false);
            }
        }
        let outcome = self.store.delete_counter(kind, name, expected);
        if outcome != Ok(true) && self.store.counter(kind, name)?.is_some() {
            self.close(kind, name, expected, row.step)?;
        }
        outcome
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        let mut counted = self.counted(kind, name);
        if block_on(witness::mend(&mut counted, &mut self.seen_at(&kind.key(name))))? {
            block_on(witness::Alarm::raise(&mut &*self));
        }
        counted.row.map_or_else(|| self.store.counter(kind, name), |row| Ok(Some(row)))
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        self.store.counter_page(kind, cursor)
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        self.store.load_counters(kind, rows)?;
        rows.iter().try_for_each(|row| self.close(kind, &row.name, row.next, row.step).map(drop))
    }
}

impl Backend for Pair {
    fn describe(&self) -> String {
        self.store.describe()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        self.store.now()
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        self.store.inspect()
    }

    fn records(&self) -> &dyn Records {
        self
    }

    fn counters(&self) -> &dyn Counters {
        self
    }

    fn format(&self) -> Result<i64> {
        self.store.format()
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.store.set_format(format)
    }

    fn check_addable(&self, kind: Option<CounterKind>) -> Result<()> {
        self.store.backend().check_addable(kind)
    }

    fn seal(&self) -> Result<()> {
        self.store.seal()
    }

    fn settle(&self) {
        self.store.backend().settle();
        self.witness.backend().settle();
    }

    fn is_embedded(&self) -> bool {
        self.store.is_embedded()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ManualClock;

    #[test]
    #[cfg(feature = "sqlite")]
    fn what_is_deleted_leaves_both_ends_and_is_not_mended() {
        use super::super::{End, Role};
        use crate::state::groups::{KEYS, MARKS};
        use crate::store::CounterKind::Serial;

        let folder = tempfile::tempdir().unwrap();
        let open = |name| crate::store::open(&format!("sqlite:{}/{name}", folder.path().display()));
        let pair = Arc::new(Pair::new(open("a").unwrap(), open("b").unwrap(), Role::Main, None));
        pair.agree(Intent::Serve).unwrap();
        let (store, text) = (pair.layered(), r#"{"format":1}"#);
        store.create_counter(Serial, "old", 1, 1).unwrap();
        assert_eq!(store.advance(Serial, "old", 5).unwrap(), Some(1..6));
        for group in [MARKS, KEYS] {
            assert!(store.swap(group, "k", None, text).unwrap());
        }
        pair.sync(Intent::Serve).unwrap();
        let held = |end| {
            let lists = [SEEN, MARKS, KEYS].map(|group| pair.end(end).list(group).unwrap().len());
            (pair.end(end).counters(Serial).unwrap().len(), lists)
        };
        assert!(!store.delete_counter(Serial, "old", 5).unwrap());
        assert!(!store.delete(MARKS, "k", "another").unwrap());
        assert_eq!([End::Store, End::Witness].map(held), [(1, [0, 1, 1]), (0, [1, 1, 1])]);

        assert!(store.delete_counter(Serial, "old", 6).unwrap());
        assert!([MARKS, KEYS].iter().all(|group| store.delete(group, "k", text).unwrap()));
        assert_eq!(pair.sync(Intent::Serve).unwrap().lost, None);
        assert_eq!([End::Store, End::Witness].map(held), [(0, [0; 3]); 2]);
    }

    #[test]
    fn a_grant_that_a_pause_has_stretched_is_dropped() {
        let clock = ManualClock::new(UnixMs(0));
        let after = |seconds| {
            in_time(&clock, async {
                clock.advance(Duration::from_secs(seconds));
                Ok(1..9)
            })
        };
        assert_eq!(after(30), Ok(1..9));
        assert!(after(31).is_err_and(|refusal| refusal.kind().is_retryable()));
    }
}
