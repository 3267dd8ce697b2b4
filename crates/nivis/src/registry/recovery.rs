//! Making a store that has lost writes safe to use again.
//!
//! Every step only raises, and the mark is lifted last, so a recovery that is cut off can be run
//! again. That adds the margins a second time, which costs only a wider gap.

use std::time::Duration;

use nivis_core::range::{DEFAULT_STEP, Mark};
use nivis_core::{Result, record};

use super::counters::signed;
use crate::Nivis;
use crate::grant::range::marks;
use crate::host::clock::{Clock, SystemClock};
use crate::state::{Identity, Recovery, Standing, region};
use crate::store::{CounterKind, CounterRow, Record, Store, each_page};

/// How much a store may have lost, as its operator judges.
#[derive(Clone, Copy, Debug)]
pub struct Margins {
    /// The most values that any one segment counter was granted and has forgotten.
    pub segments: u64,
    /// The same for the counters of serials.
    pub serials: u64,
    /// How far ahead of the clock the time in IDs was, beyond `max_lead`.
    pub ahead: Duration,
}

impl Nivis {
    /// Raises every counter by its margin, keeps new worker ids clear of the windows that were
    /// lost, and lifts the store's mark. Returns how many counters it raised.
    #[doc(hidden)]
    pub fn recover(&self, margins: Margins) -> Result<u64> {
        let stores = &self.registry.context.stores;
        let (main, windows) = stores.for_recovery()?;
        let began = SystemClock.wall();
        let mut recovery = Recovery {
            at: began,
            windows_before: began,
            margin: signed("the margin", margins.segments)?,
            serial_margin: signed("the serial margin", margins.serials)?,
        };
        Standing::update(&main, move |standing| {
            standing.lost.get_or_insert(began);
            Ok(())
        })?;
        Identity::new(&main, stores.id())?.write(&main)?;
        if let Some(ours) = stores.region() {
            region::reclaim([&main].into_iter().chain(&windows), ours)?;
        }
        restore_known_values(&main)?;
        let mut raised = 0;
        for kind in CounterKind::ALL {
            raised += add_margin(&main, kind, recovery.margin_of(kind))?;
        }
        lift_counter_marks(&main)?;
        recovery.at = SystemClock.wall();
        let ahead_ms = i64::try_from(margins.ahead.as_millis()).unwrap_or(i64::MAX);
        for store in windows.iter().chain([&main]) {
            Standing::update(store, move |standing| {
                let windows_before = standing.lost.take().unwrap_or(began) + ahead_ms;
                // Nodes tell a new recovery from an old one by its time.
                let at =
                    standing.recoveries.iter().map(|old| old.at + 1).fold(recovery.at, Ord::max);
                standing.recoveries.push(Recovery { at, windows_before, ..recovery });
                Ok(())
            })?;
        }
        Ok(raised)
    }
}

/// Brings each counter up to the value that its mark remembers, making it again if it has vanished.
fn restore_known_values(store: &Store) -> Result<()> {
    marks::each_page(store, |page| {
        CounterKind::ALL.into_iter().try_for_each(|kind| {
            let rows = page.iter().filter(|marked| marked.kind == kind).map(|marked| CounterRow {
                name: marked.name.clone(),
                next: marked.mark.reached(),
                step: DEFAULT_STEP,
                updated: None,
            });
            store.load_counters(kind, &rows.collect::<Vec<_>>())
        })
    })
}

/// Also gives each counter a mark, by which nodes know that it has had its margin.
fn add_margin(store: &Store, kind: CounterKind, margin: i64) -> Result<u64> {
    let mut raised = 0;
    each_page(
        |cursor| store.counter_page(kind, cursor),
        |mut rows| {
            rows.iter_mut().for_each(|row| row.next = row.next.saturating_add(margin));
            store.load_counters(kind, &rows)?;
            raised += rows.len() as u64;
            let mark = |row: &CounterRow| {
                let text = record::encode(&Mark::Raised { to: row.next });
                Record::new(marks::key(kind, &row.name), text)
            };
            store.load_records(marks::GROUP, &rows.iter().map(mark).collect::<Vec<_>>())
        },
    )?;
    Ok(raised)
}

fn lift_counter_marks(store: &Store) -> Result<()> {
    marks::each_page(store, |page| {
        for fallen in page.iter().filter(|marked| marked.mark.is_fallen()) {
            let Some(CounterRow { next, .. }) = store.counter(fallen.kind, &fallen.name)? else {
                continue;
            };
            marks::update(store, fallen.kind, &fallen.name, move |mark| {
                let is_covered = mark.is_some_and(|mark| mark.reached() <= next);
                Ok(is_covered.then_some(Mark::Raised { to: next }))
            })?;
        }
        Ok(())
    })
}
