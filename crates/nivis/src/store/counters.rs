//! Counters: named numbers that only rise, by an atomic add.

use std::fmt;
use std::ops::Range;

use nivis_core::{Error, Result, bail, error};

use super::handle::check_key;
use super::{Call, CounterRow, Store};

/// The longest segment tag, in characters: the width of `leaf_alloc.biz_tag`.
pub const MAX_TAG_CHARS: usize = 128;
/// The largest step that a counter can store: the range of `leaf_alloc.step`.
pub const MAX_STEP: i64 = i32::MAX as i64;

/// What a counter is for. The two kinds have separate names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CounterKind {
    /// The counter of a segment. Its name is called a tag, as in Leaf.
    Segment,
    /// One period and key of a serial, named by its text with `{}` for the sequence.
    Serial,
}

impl CounterKind {
    pub(crate) const ALL: [Self; 2] = [Self::Segment, Self::Serial];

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
    fn advance(&self, kind: CounterKind, name: &str, by: i64) -> Result<Option<Range<i64>>>;

    /// Makes a counter whose first value is `start`. Returns false, changing nothing, if it exists.
    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool>;

    /// Atomically sets a counter's `next` to at least `next`. Returns false if there is none.
    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool>;

    /// One counter.
    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>>;

    /// Every counter of one kind, in any order.
    fn all(&self, kind: CounterKind) -> Result<Vec<CounterRow>>;
}

/// The calls of [`Counters`], checked. A counter that no store could hold is simply not found.
#[allow(missing_docs)]
impl Store {
    pub fn advance(&self, kind: CounterKind, name: &str, by: i64) -> Result<Option<Range<i64>>> {
        if by < 1 {
            bail!(InvalidInput, "counter {name:?} cannot advance by {by}; the least is 1");
        }
        self.on_counter(Call::Advance, name, |counters| match counters.advance(kind, name, by)? {
            Some(range) if range.start < 0 => bail!(
                Store,
                "counter {name:?} stood at {}, and IDs are never negative; raise it with \
                 `nivis counter raise`",
                range.start
            ),
            range => Ok(range),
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

    pub fn raise_counter(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        self.on_counter(Call::Admin, name, |counters| counters.raise(kind, name, next))
    }

    pub fn counter(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        self.on_counter(Call::Read, name, |counters| counters.get(kind, name))
    }

    pub fn counters(&self, kind: CounterKind) -> Result<Vec<CounterRow>> {
        self.call(Call::Read, |backend| backend.counters().all(kind))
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
    if !(1..=MAX_STEP).contains(&step) {
        bail!(InvalidInput, "step {step} is out of range; choose 1 to {MAX_STEP}");
    }
    Ok(())
}

/// The error for an advance that would pass `i64::MAX`.
pub(super) fn exhausted(name: &str, by: i64) -> Error {
    error!(
        Exhausted,
        "counter {name:?} has fewer than {by} values left below {}; use a new counter",
        i64::MAX
    )
}
