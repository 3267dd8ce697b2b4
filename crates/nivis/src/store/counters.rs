//! Counters: named numbers that only rise, by an atomic add.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use nivis_core::{Error, Result, bail, error};
use serde::{Deserialize, Serialize};

use super::handle::check_key;
use super::{Call, CounterRow, Guard, Page, Store, each_page};

/// The longest segment tag, in characters: the width of `leaf_alloc.biz_tag`.
pub const MAX_TAG_CHARS: usize = 128;
/// The largest step that a counter can store: the range of `leaf_alloc.step`.
pub const MAX_STEP: i64 = i32::MAX as i64;

/// What a counter is for. The two kinds have separate names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CounterKind {
    /// The counter of a segment. Its name is called a tag, as in Leaf.
    Segment,
    /// One period and key of a serial, named by its text with `{}` for the sequence.
    Serial,
}

impl CounterKind {
    pub(crate) const ALL: [Self; 2] = [Self::Segment, Self::Serial];

    /// The key of a record about the counter `name`.
    pub(crate) fn key(self, name: &str) -> String {
        format!("{self}:{name}")
    }

    /// The word for it in messages, tables and keys.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Serial => "serial",
        }
    }
}

impl fmt::Display for CounterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The counters of one backend. One that has no counters of its own gets them from `OverRecords`.
pub trait Counters: Send + Sync {
    /// Atomically adds `by` (at least 1) to a counter and returns the values passed over, or
    /// `None` if there is no such counter. Passing `i64::MAX` is `Exhausted` and changes nothing.
    ///
    /// It also gives `None`, changing nothing, unless each of the `guards` (two at most) still holds.
    /// That costs no round trip. A change to a guard that was acknowledged before the call began is
    /// always seen; one made during the call may be missed. A store that learns of a recent change
    /// only as it writes may skip the values.
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>>;

    /// Makes a counter whose first value is `start`. Returns false, changing nothing, if it exists.
    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool>;

    /// Whether [`create_if`](Self::create_if) can ever make a counter.
    fn has_guarded_create(&self) -> bool {
        false
    }

    /// Like [`create`](Self::create), but it also returns false, changing nothing, unless the
    /// `guards` hold. They are tested in the same atomic write.
    fn create_if(&self, _kind: CounterKind, _row: &CounterRow, _guards: &[Guard]) -> Result<bool> {
        Ok(false)
    }

    /// Atomically sets a counter's `next` to at least `next`. Returns false if there is none.
    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool>;

    /// Sets the step that is stored with a counter. Returns false if there is none.
    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool>;

    /// Deletes a counter if its `next` is exactly `expected`. Its values could then be granted
    /// again, so the caller must first have made sure that nobody makes it anew.
    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool>;

    /// One counter.
    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>>;

    /// Some of the counters of one kind, in any order. `cursor` is `None` for the first page.
    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>>;

    /// Makes each of `rows` that does not exist, and raises each that is lower, in few round trips.
    /// It need not be atomic. A name that the store would take for another is a `Conflict`.
    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()>;
}

/// The calls of [`Counters`], checked. A counter that no store could hold is simply not found.
#[allow(missing_docs)]
impl Store {
    pub fn advance(&self, kind: CounterKind, name: &str, by: i64) -> Result<Option<Range<i64>>> {
        self.advance_if(kind, name, by, &[])
    }

    pub fn advance_if(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        if by < 1 {
            bail!(InvalidInput, "counter {name:?} cannot advance by {by}; the least is 1");
        }
        self.on_counter(Call::Advance, name, |counters| {
            match counters.advance(kind, name, by, guards)? {
                Some(range) if range.start < 0 => bail!(
                    Store,
                    "counter {name:?} stood at {}, and IDs are never negative; raise it with \
                 `nivis counter raise`",
                    range.start
                ),
                range => Ok(range),
            }
        })
    }

    pub fn create_counter(
        &self,
        kind: CounterKind,
        name: &str,
        start: i64,
        step: i64,
    ) -> Result<bool> {
        check_new(kind, name, start, step)?;
        self.on_counter(Call::Admin, name, |counters| counters.create(kind, name, start, step))
    }

    pub fn has_guarded_create(&self) -> bool {
        self.backend().counters().has_guarded_create()
    }

    /// It counts as an advance, since its maker is granted the values that the counter starts above.
    pub fn create_counter_if(
        &self,
        kind: CounterKind,
        row: &CounterRow,
        guards: &[Guard],
    ) -> Result<bool> {
        check_new(kind, &row.name, row.next, row.step)?;
        self.on_counter(Call::Advance, &row.name, |counters| counters.create_if(kind, row, guards))
    }

    pub fn raise_counter(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        self.on_counter(Call::Admin, name, |counters| counters.raise(kind, name, next))
    }

    pub fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        check_step(step)?;
        self.on_counter(Call::Admin, name, |counters| counters.set_step(kind, name, step))
    }

    pub fn delete_counter(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        self.on_counter(Call::Admin, name, |counters| counters.delete(kind, name, expected))
    }

    pub fn counter(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        self.on_counter(Call::Read, name, |counters| counters.get(kind, name))
    }

    /// Every counter of one kind, by name.
    pub fn counters(&self, kind: CounterKind) -> Result<Vec<CounterRow>> {
        let mut all = BTreeMap::new();
        each_page(
            |cursor| self.counter_page(kind, cursor),
            |rows| {
                all.extend(rows.into_iter().map(|row| (row.name.clone(), row)));
                Ok(())
            },
        )?;
        Ok(all.into_values().collect())
    }

    pub fn counter_page(
        &self,
        kind: CounterKind,
        cursor: Option<&str>,
    ) -> Result<Page<CounterRow>> {
        self.call(Call::Read, |backend| backend.counters().page(kind, cursor))
    }

    /// Rows are taken as another store had them, so their values and steps are not judged.
    pub fn load_counters(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        rows.iter().try_for_each(|row| check_key("counter name", &row.name))?;
        self.call(Call::Admin, |backend| backend.counters().load(kind, rows))
    }

    fn on_counter<T: Default>(
        &self,
        call: Call,
        name: &str,
        work: impl FnOnce(&dyn Counters) -> Result<T>,
    ) -> Result<T> {
        match check_key("counter name", name) {
            Ok(()) => self.call(call, |backend| work(backend.counters())),
            Err(_) => Ok(T::default()),
        }
    }
}

fn check_new(kind: CounterKind, name: &str, start: i64, step: i64) -> Result<()> {
    check_key("counter name", name)?;
    if kind == CounterKind::Segment {
        let length = name.chars().count();
        if length > MAX_TAG_CHARS {
            bail!(
                InvalidInput,
                "tag {name:?} has {length} characters, and the limit is {MAX_TAG_CHARS}; shorten it"
            );
        }
        // MySQL would take "order " for "order".
        if name.trim() != name {
            bail!(InvalidInput, "tag {name:?} begins or ends with white space; remove it");
        }
    }
    if start < 0 {
        bail!(InvalidInput, "start {start} is negative; a counter starts at 0 or more");
    }
    check_step(step)
}

fn check_step(step: i64) -> Result<()> {
    if !(1..=MAX_STEP).contains(&step) {
        bail!(InvalidInput, "step {step} is out of range; choose 1 to {MAX_STEP}");
    }
    Ok(())
}

/// What a counter whose value is lost must be set to. Nodes hold up to two ranges that are not in use.
pub(super) const SAFE_VALUE: &str = "the highest ID in use, plus twice its max_step for each node";

/// The error for an advance that would pass `i64::MAX`.
pub(super) fn exhausted(name: &str, by: i64) -> Error {
    error!(
        Exhausted,
        "counter {name:?} has fewer than {by} values left below {}; no integer is left, so use a \
         new generator name with a `prefix`",
        i64::MAX
    )
}
