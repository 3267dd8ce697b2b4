//! Records and counters of real stores, as the steps in `nivis_core::witness` use them.

use std::ops::Range;

use nivis_core::Result;
use nivis_core::range::DEFAULT_STEP;
use nivis_core::window::WorkerRecord;
use nivis_core::witness::{Alarm, Counter, Seen, Slot};

use super::{End, Intent, Pair};
use crate::host::log;
use crate::store::{CounterKind, CounterRow, Guard, Store};

/// The group of the witness's records of counters.
pub(super) const SEEN: &str = "seen";

pub(super) struct Place<'a> {
    pub store: &'a Store,
    pub group: &'a str,
    pub key: &'a str,
}

macro_rules! slot {
    ($record:ty) => {
        impl Slot<$record> for Place<'_> {
            async fn read(&mut self) -> Result<Option<$record>> {
                self.store.read(self.group, self.key)?.map(<$record>::from_text).transpose()
            }

            async fn swap(&mut self, expected: Option<&$record>, new: &$record) -> Result<bool> {
                let expected = expected.map(<$record>::to_text);
                self.store.swap(self.group, self.key, expected.as_deref(), &new.to_text())
            }
        }
    };
}
slot!(Seen);
slot!(WorkerRecord);

/// One counter in the store of a pair.
pub(super) struct Counted<'a> {
    pub pair: &'a Pair,
    pub kind: CounterKind,
    pub name: &'a str,
    /// What an advance adds, and what it depends on.
    pub advance: (i64, &'a [Guard]),
    /// The counter as it was last read, unless it has been restored since.
    pub row: Option<CounterRow>,
}

impl Counter for Counted<'_> {
    async fn advance(&mut self) -> Result<Option<Range<i64>>> {
        let (by, guards) = self.advance;
        self.pair.store.advance_if(self.kind, self.name, by, guards)
    }

    async fn next(&mut self) -> Result<Option<i64>> {
        self.row = self.pair.store.counter(self.kind, self.name)?;
        Ok(self.row.as_ref().map(|row| row.next))
    }

    async fn restore(&mut self, seen: &Seen) -> Result<()> {
        // What lacks a counter may be another store altogether.
        self.pair.agree(Intent::Serve)?;
        self.row = None;
        self.pair.store.load_counters(self.kind, &[row(self.name, seen.top(), seen.step)])
    }
}

/// A counter as a witness knows it.
pub(super) fn row(name: &str, next: i64, step: i64) -> CounterRow {
    let step = if step > 0 { step } else { DEFAULT_STEP };
    CounterRow { name: name.to_owned(), next, step, updated: None }
}

impl Alarm for &Pair {
    async fn raise(&mut self) {
        if self.sound_alarm(End::Store)
            && let Err(cause) = self.ask_for_levelling()
        {
            log!(warn, "run `nivis store sync`, as the loss could not be recorded: {cause}");
        }
    }
}
