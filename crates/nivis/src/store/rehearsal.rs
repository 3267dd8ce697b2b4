//! A stand-in for a store: it reads the real one, and keeps its own writes in memory.
//!
//! `nivis doctor` starts generators on it, to learn what they would do. It grants nothing, so no ID
//! that is made on it may be handed out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use nivis_core::Result;
use nivis_core::time::UnixMs;

use super::counters::exhausted;
use super::{
    Backend, CounterKind, CounterRow, Counters, Finding, Guard, Page, Record, Records, Store,
};
use crate::host::wait::lock;

struct Rehearsal {
    real: Store,
    /// By group and key. `None` is a record that was deleted.
    records: Mutex<BTreeMap<(String, String), Option<String>>>,
    /// Likewise, by kind and name.
    counters: Mutex<BTreeMap<(CounterKind, String), Option<CounterRow>>>,
}

impl Store {
    /// A stand-in for this store, which never writes to it.
    pub(crate) fn rehearsed(self) -> Self {
        let (records, counters) = Default::default();
        Self::new(Arc::new(Rehearsal { real: self, records, counters }))
    }
}

impl Rehearsal {
    fn replace(
        &self,
        group: &str,
        key: &str,
        expected: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool> {
        let real = self.read(group, key)?.map(|record| record.text);
        if expected.is_none() {
            self.real.backend().check_addable(None)?;
        }
        let (mut records, place) = (lock(&self.records), (group.to_owned(), key.to_owned()));
        let is_expected = records.get(&place).unwrap_or(&real).as_deref() == expected;
        if is_expected {
            records.insert(place, new.map(str::to_owned));
        }
        Ok(is_expected)
    }

    fn change<T>(
        &self,
        kind: CounterKind,
        name: &str,
        change: impl FnOnce(&mut CounterRow) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(row) = self.get(kind, name)? else { return Ok(None) };
        let mut counters = lock(&self.counters);
        counters
            .entry((kind, name.to_owned()))
            .or_insert(Some(row))
            .as_mut()
            .map(change)
            .transpose()
    }
}

impl Backend for Rehearsal {
    fn describe(&self) -> String {
        self.real.describe()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        self.real.backend().now()
    }

    /// The real store's findings are reported once, by whoever opened it.
    fn inspect(&self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    fn records(&self) -> &dyn Records {
        self
    }

    fn counters(&self) -> &dyn Counters {
        self
    }

    fn format(&self) -> Result<i64> {
        self.real.backend().format()
    }

    fn set_format(&self, _format: i64) -> Result<()> {
        Ok(())
    }

    fn check_addable(&self, kind: Option<CounterKind>) -> Result<()> {
        self.real.backend().check_addable(kind)
    }

    fn seal(&self) -> Result<()> {
        Ok(())
    }

    fn keeps_records(&self) -> bool {
        self.real.keeps_records()
    }

    fn is_embedded(&self) -> bool {
        self.real.is_embedded()
    }
}

impl Records for Rehearsal {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        let written = lock(&self.records).get(&(group.to_owned(), key.to_owned())).cloned();
        match written {
            Some(text) => Ok(text.map(|text| Record::new(key, text))),
            None => self.real.backend().records().read(group, key),
        }
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        let mut page = self.real.backend().records().page(group, cursor)?;
        let records = lock(&self.records);
        let written = records.iter().filter(|((its, _), _)| its == group);
        let written: BTreeMap<_, _> = written.map(|((_, key), text)| (key, text)).collect();
        page.items.retain(|record| !written.contains_key(&record.key));
        if page.next.is_none() {
            let record = |(key, text): (_, &Option<_>)| Some(Record::new(key, text.clone()?));
            page.items.extend(written.into_iter().filter_map(record));
        }
        Ok(page)
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.replace(group, key, expected, Some(new))
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.replace(group, key, Some(expected), None)
    }
}

impl Counters for Rehearsal {
    /// The guards were read a moment ago, so they are taken to hold.
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        _guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        self.change(kind, name, |row| {
            let end = row.next.checked_add(by).ok_or_else(|| exhausted(name, by))?;
            Ok(std::mem::replace(&mut row.next, end)..end)
        })
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        let is_new = self.get(kind, name)?.is_none();
        if is_new {
            self.real.backend().check_addable(Some(kind))?;
            let row = CounterRow { name: name.to_owned(), next: start, step, updated: None };
            lock(&self.counters).entry((kind, name.to_owned())).or_default().get_or_insert(row);
        }
        Ok(is_new)
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        let raise = |row: &mut CounterRow| {
            row.next = row.next.max(next);
            Ok(())
        };
        Ok(self.change(kind, name, raise)?.is_some())
    }

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        let set = |row: &mut CounterRow| {
            row.step = step;
            Ok(())
        };
        Ok(self.change(kind, name, set)?.is_some())
    }

    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        let real = self.get(kind, name)?;
        let mut counters = lock(&self.counters);
        let row = counters.entry((kind, name.to_owned())).or_insert(real);
        Ok(row.take_if(|row| row.next == expected).is_some())
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        rows.iter().try_for_each(|CounterRow { name, next, step, .. }| {
            self.create(kind, name, *next, *step)?;
            self.raise(kind, name, *next).map(drop)
        })
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        let written = lock(&self.counters).get(&(kind, name.to_owned())).cloned();
        written.map_or_else(|| self.real.backend().counters().get(kind, name), Ok)
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        let mut page = self.real.backend().counters().page(kind, cursor)?;
        let counters = lock(&self.counters);
        let written = counters.iter().filter(|((its, _), _)| *its == kind);
        let written: BTreeMap<_, _> = written.map(|((_, name), row)| (name, row)).collect();
        page.items.retain(|row| !written.contains_key(&row.name));
        if page.next.is_none() {
            page.items.extend(written.into_values().flatten().cloned());
        }
        Ok(page)
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use crate::store::CounterKind::Serial;

    #[test]
    fn a_deletion_shows_only_in_the_rehearsal() {
        let folder = tempfile::tempdir().unwrap();
        let real = crate::store::open(&format!("sqlite:{}/ids.db", folder.path().display()));
        let real = real.unwrap();
        real.create_counter(Serial, "old", 7, 1).unwrap();
        let rehearsal = real.clone().rehearsed();
        assert!(!rehearsal.delete_counter(Serial, "old", 6).unwrap());
        assert!(rehearsal.delete_counter(Serial, "old", 7).unwrap());
        assert_eq!(rehearsal.advance(Serial, "old", 1).unwrap(), None);
        assert_eq!(rehearsal.counters(Serial).unwrap(), []);
        assert!(rehearsal.create_counter(Serial, "old", 1, 1).unwrap());
        assert_eq!(rehearsal.advance(Serial, "old", 1).unwrap(), Some(1..2));
        assert_eq!(real.counter(Serial, "old").unwrap().unwrap().next, 7);
    }
}
