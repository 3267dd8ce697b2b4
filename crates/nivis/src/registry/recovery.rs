//! Making a store that has lost writes safe to use again.
//!
//! Every step only raises, and the mark is lifted last, so a recovery that is cut off can be run
//! again. That adds the margins a second time.

use std::time::Duration;

use nivis_core::range::Mark;
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, record};

use super::counters::signed;
use super::{Change, ledger};
use crate::Nivis;
use crate::grant::range::marks;
use crate::host::clock::{Clock, SystemClock};
use crate::kinds::SerialRecipe;
use crate::state::groups::MARKS;
use crate::state::witness::Intent;
use crate::state::{Identity, Recovery, Standing, region};
use crate::store::{CounterKind, CounterRow, FORMAT, Record, Store, each_page};

/// How much a store may have lost, as its operator judges.
#[derive(Clone, Copy, Debug)]
pub struct Margins {
    /// The most values that any one segment counter was granted and has forgotten.
    pub segments: u64,
    /// The same for the counters of serials.
    pub serials: u64,
    /// How far ahead of the clock the time in IDs was, beyond `max_lead`.
    pub ahead: Option<Duration>,
    /// Whether to go on although the margin leaves some serial no number.
    pub may_fill_serials: bool,
}

impl Nivis {
    /// Raises every counter by its margin, keeps new worker ids clear of the windows that were
    /// lost, and lifts the store's mark. Returns how many counters it raised.
    #[doc(hidden)]
    pub fn recover(&self, margins: Margins) -> Result<u64> {
        let stores = &self.registry.context.stores;
        // The margins come on top of all that a witness still knows.
        if stores.ready_head()?.is_some() {
            stores.sync(Intent::Serve)?;
        }
        let (main, windows) = stores.for_recovery()?;
        let began = now(&main)?;
        let recovery = Recovery {
            at: began,
            windows_before: began,
            margin: signed("the margin", margins.segments)?,
            serial_margin: signed("the serial margin", margins.serials)?,
            postdate_ms: self.serials().map(|(_, serial)| serial.postdate_ms()).max().unwrap_or(0),
        };
        if !margins.may_fill_serials {
            self.check_serials(&main, recovery.serial_margin)?;
        }
        self.check_confirmed("every tag", (0, recovery.margin), i64::MAX)?;
        let lost = Standing::read(&main)?.0.lost.map(|at| format!("lost writes, found at {at}"));
        let aim = format!("margin {}, serial margin {}", recovery.margin, recovery.serial_margin);
        let change = Change::of_store("store recover").was(lost).becomes(aim);
        let raised = self.recorded(&main, change, |_| {
            self.apply((&main, windows.as_ref()), recovery, margins.ahead)
        })?;
        if stores.has_witness() {
            stores.sync(Intent::Add { writers_stopped: false })?;
        }
        Ok(raised)
    }

    fn apply(
        &self,
        (main, windows): (&Store, Option<&Store>),
        mut recovery: Recovery,
        ahead: Option<Duration>,
    ) -> Result<u64> {
        let (stores, began) = (&self.registry.context.stores, recovery.at);
        if let Some(main) = main.with_records() {
            Standing::update(main, move |standing| {
                standing.lost.get_or_insert(began);
                Ok(())
            })?;
            // The first release would overlook the margin of counters that the store does not know.
            main.set_format(FORMAT)?;
            Identity::new(main, stores.id())?.write(main)?;
        }
        if let Some(ours) = stores.region() {
            region::reclaim([main].into_iter().chain(windows), ours)?;
        }
        restore_known_values(main)?;
        ledger::add_margin(main, recovery)?;
        let mut raised = 0;
        for kind in CounterKind::ALL {
            raised += add_margin(main, kind, recovery.margin_of(kind))?;
        }
        lift_counter_marks(main)?;
        raise_retired(main, recovery)?;
        recovery.at = now(main)?;
        let ahead_ms = ahead.map(|by| i64::try_from(by.as_millis()).unwrap_or(i64::MAX));
        for store in windows.into_iter().chain(main.with_records()) {
            Standing::update(store, move |standing| {
                // The node that wrote the mark may have had a wrong clock.
                let lost = standing.lost.take().map_or(began, |lost| lost.min(began));
                let windows_before = lost + ahead_ms.unwrap_or(0);
                // A stated bound replaces the earlier ones, so that a mistyped one can be corrected.
                for old in standing.recoveries.iter_mut().filter(|_| ahead_ms.is_some()) {
                    old.windows_before = old.windows_before.min(windows_before);
                }
                // Nodes tell a new recovery from an old one by its time.
                let at =
                    standing.recovered_at().map_or(recovery.at, |old| recovery.at.max(old + 1));
                standing.recoveries.push(Recovery { at, windows_before, ..recovery });
                Ok(())
            })?;
        }
        Ok(raised)
    }

    fn serials(&self) -> impl Iterator<Item = (&String, &SerialRecipe)> {
        self.registry.defined.iter().filter_map(|(name, its)| Some((name, its.serial()?)))
    }

    /// Refuses a margin that leaves a serial no number, since nothing can take it back.
    fn check_serials(&self, store: &Store, margin: i64) -> Result<()> {
        let (standing, _) = Standing::read(store)?;
        for (name, serial) in self.serials() {
            let (since, last) =
                (serial.first_printed(SystemClock.wall()), serial.plan.rules.end - 1);
            let skipped =
                standing.unknown_margin(CounterKind::Serial, since).saturating_add(margin);
            if skipped > last - serial.plan.start {
                bail!(
                    InvalidInput,
                    "the serial {name:?} ends at {last}, so skipping {skipped} values would fill its \
                     present period for every key, and every period if it prints no year; nothing \
                     was changed; give a smaller --serial-margin, or --may-fill-serials"
                );
            }
        }
        Ok(())
    }
}

fn now(store: &Store) -> Result<UnixMs> {
    Ok(store.now()?.unwrap_or_else(|| SystemClock.wall()))
}

/// Brings each fallen counter up to the value that its mark remembers. One that has vanished stays
/// so, since its mark may hold no more than its first value.
fn restore_known_values(store: &Store) -> Result<()> {
    marks::each_page(store, |page| {
        page.iter().filter(|marked| marked.mark.is_fallen()).try_for_each(|fallen| {
            store.raise_counter(fallen.kind, &fallen.name, fallen.mark.reached()).map(drop)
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
                Record::new(kind.key(&row.name), text)
            };
            let marks: Vec<_> = rows.iter().map(mark).collect();
            store.with_records().map_or(Ok(()), |store| store.load_records(MARKS, &marks))
        },
    )?;
    Ok(raised)
}

/// A counter may have been retired after the loss, and its successor starts at what the mark says.
fn raise_retired(store: &Store, recovery: Recovery) -> Result<()> {
    marks::each_page(store, |page| {
        page.iter().filter(|marked| marked.mark.is_retired()).try_for_each(|retired| {
            let margin = recovery.margin_of(retired.kind);
            marks::update(store, retired.kind, &retired.name, move |mark| match mark {
                Some(Mark::Retired { next }) => {
                    Ok(Some(Mark::Retired { next: next.saturating_add(margin) }))
                }
                _ => Ok(None),
            })
        })
    })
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
