//! Records: short texts, each with a key in a group, that change only by compare-and-swap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};

use super::handle::check_key;
use super::{Call, Page, Store, each_page};

/// How many races for one record an update may lose before it gives up.
pub(crate) const MAX_SWAPS: u32 = 16;

/// One record as a backend holds it.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its key within its group.
    pub key: String,
    /// What it holds.
    pub text: String,
    /// When it was last written, if the backend knows.
    pub written: Option<UnixMs>,
}

impl Record {
    /// A record whose time of writing is not known.
    pub fn new(key: impl Into<String>, text: impl Into<String>) -> Self {
        Self { key: key.into(), text: text.into(), written: None }
    }
}

/// A record as it was last read. A write that carries it is made only while it is still so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    /// The record's group.
    pub group: &'static str,
    /// Its key.
    pub key: String,
    /// Its text, or `None` if there was no such record.
    pub text: Option<String>,
}

/// Makes a record's new text from its old one, or gives `None` to leave it as it is. It is called
/// again after each lost race.
pub type Change = Arc<dyn Fn(Option<&str>) -> Result<Option<String>> + Send + Sync>;

/// Makes a record's new text from its key, the text that it has and the text that is offered, or gives
/// `None` to leave it as it is.
pub type Merge = fn(&str, &str, &str) -> Result<Option<String>>;

/// The records of one backend.
pub trait Records: Send + Sync {
    /// The record `key` in `group`.
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>>;

    /// Some of the records in `group`, in any order. `cursor` is `None` for the first page.
    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>>;

    /// Writes those of `records` that do not exist, in few round trips. It need not be atomic.
    fn load(&self, group: &str, records: &[Record]) -> Result<()> {
        self.merge(group, records, |_, _, _| Ok(None))
    }

    /// Like [`load`](Self::load), and applies `merge` to each record that does exist.
    fn merge(&self, group: &str, records: &[Record], merge: Merge) -> Result<()> {
        merge_singly(self, group, records, merge)
    }

    /// Writes `new` if the record's text is exactly `expected` (`None`: if there is no record).
    ///
    /// Comparing the whole text, which carries a version and a token, cannot mistake a record that
    /// was lost and made again for the one that was read.
    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool>;

    /// Deletes the record if its text is exactly `expected`.
    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool>;

    /// Applies `change` atomically, and returns the text that it was applied to. It gives `None`
    /// unless the `guards` hold, as [`Counters::advance`](super::Counters::advance) does. A backend
    /// overrides this only if it can save round trips.
    fn update(
        &self,
        group: &str,
        key: &str,
        guards: &[Guard],
        change: Change,
    ) -> Result<Option<String>> {
        for guard in guards {
            if self.read(guard.group, &guard.key)?.map(|record| record.text) != guard.text {
                return Ok(None);
            }
        }
        for lost in 1..=MAX_SWAPS {
            let old = self.read(group, key)?.map(|record| record.text);
            match change(old.as_deref())? {
                Some(new) if !self.swap(group, key, old.as_deref(), &new)? => {}
                _ => return Ok(old),
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(..1 << lost.min(6))));
        }
        bail!(Unavailable, "the record {group}/{key} keeps changing; try again")
    }
}

/// [`Records::merge`], one record at a time.
pub(super) fn merge_singly(
    backend: &(impl Records + ?Sized),
    group: &str,
    records: &[Record],
    merge: Merge,
) -> Result<()> {
    records.iter().try_for_each(|record| {
        let Record { key, text, .. } = record.clone();
        let change = move |old: Option<&str>| match old {
            Some(old) => merge(&key, old, &text),
            None => Ok(Some(text.clone())),
        };
        backend.update(group, &record.key, &[], Arc::new(change)).map(drop)
    })
}

/// The calls of [`Records`], checked.
#[allow(missing_docs)]
impl Store {
    pub fn read(&self, group: &str, key: &str) -> Result<Option<String>> {
        let record = self.on_record(Call::Read, group, key, |records| records.read(group, key))?;
        Ok(record.map(|record| record.text))
    }

    /// Every key and text in `group`, by key.
    pub fn list(&self, group: &str) -> Result<Vec<(String, String)>> {
        let mut all = BTreeMap::new();
        each_page(
            |cursor| self.record_page(group, cursor),
            |records| {
                all.extend(records.into_iter().map(|record| (record.key, record.text)));
                Ok(())
            },
        )?;
        Ok(all.into_iter().collect())
    }

    pub fn record_page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        check_key("record group", group)?;
        self.call(Call::Read, |backend| backend.records().page(group, cursor))
    }

    pub fn load_records(&self, group: &str, records: &[Record]) -> Result<()> {
        check_key("record group", group)?;
        records.iter().try_for_each(|record| check_key("record key", &record.key))?;
        self.call(Call::Admin, |backend| backend.records().load(group, records))
    }

    pub fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.on_record(Call::Swap, group, key, |records| records.swap(group, key, expected, new))
    }

    pub fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.on_record(Call::Swap, group, key, |records| records.delete(group, key, expected))
    }

    pub(crate) fn update(
        &self,
        group: &str,
        key: &str,
        change: impl Fn(Option<&str>) -> Result<Option<String>> + Send + Sync + 'static,
    ) -> Result<Option<String>> {
        let change = Arc::new(change);
        self.on_record(Call::Swap, group, key, |records| records.update(group, key, &[], change))
    }

    /// The record's text, which is `text` unless somebody wrote the record first.
    pub(crate) fn write_once(&self, group: &str, key: &str, text: &str) -> Result<String> {
        if let Some(existing) = self.read(group, key)? {
            return Ok(existing);
        }
        if self.swap(group, key, None, text)? {
            return Ok(text.to_owned());
        }
        self.read(group, key)?.ok_or_else(|| {
            error!(Unavailable, "{} lost the record {group}/{key}; try again", self.describe())
        })
    }

    /// This store, unless it cannot keep records. For records that nivis can do without.
    pub(crate) fn with_records(&self) -> Option<&Self> {
        self.keeps_records().then_some(self)
    }

    fn on_record<T>(
        &self,
        call: Call,
        group: &str,
        key: &str,
        work: impl FnOnce(&dyn Records) -> Result<T>,
    ) -> Result<T> {
        check_key("record group", group)?;
        check_key("record key", key)?;
        self.call(call, |backend| work(backend.records()))
    }
}
