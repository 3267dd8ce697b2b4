//! Raising a counter.

use nivis_core::range::Mark;
use nivis_core::{Result, bail};

use super::{Counter, Target, check_unretired, not_found, signed};
use crate::grant::range::ledger::TAKEN;
use crate::grant::range::{CounterKind, Plan, Wish, marks};
use crate::kinds::{Defined, SerialRecipe, Space};
use crate::state::{Cutoff, Standing};
use crate::store::{CounterRow, Store};
use crate::{Change, Details, Nivis};

impl Nivis {
    /// Makes `to` a counter's next value, and lets nodes resume that stopped because it fell.
    ///
    /// `name` is a tag, a serial generator (meaning its counter for `key` in the current period)
    /// or a serial counter as [`counters`](Self::counters) lists it. Ranges that processes already
    /// hold are still used up first.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict), changing nothing, if the counter is or is known
    /// to have been past `to`.
    pub fn raise_counter(&self, name: &str, key: Option<&str>, to: u64) -> Result<Counter> {
        self.raise_counter_for(name, Details::new().key(key), to)
    }

    /// Like [`raise_counter`](Self::raise_counter). A date chooses the period of a serial, however
    /// far off it is, so this can set the first number of a period that has not begun.
    pub fn raise_counter_for(&self, name: &str, details: Details<'_>, to: u64) -> Result<Counter> {
        let (context, to) = (&self.registry.context, signed("the value", to)?);
        let store = context.stores.main()?;
        let Target { kind, name: counter, plan } = self.target(&store, name, details)?;
        if let Some(last) = plan.map(|plan| plan.rules.end - 1).filter(|&last| to > last) {
            bail!(InvalidInput, "{to} does not fit counter {counter:?}; use at most {last}");
        }
        if kind == CounterKind::Serial {
            Cutoff::demand_open(&Standing::read(&store)?.0.cutoffs, &counter)?;
        }
        let (what, acting) = (format!("counter {counter:?}"), self.acting_for(details.caller));
        let change = Change::of_counter("counter raise", kind, &counter).becomes(to);
        let Plan { start, step, rules, .. } = plan.unwrap_or(Plan::SEGMENT);
        if kind == CounterKind::Serial
            && let Some(next) = self.next_in_ledger(&counter)?
        {
            check_not_past(&counter, next, to)?;
            self.check_confirmed(&what, (next, to), rules.end)?;
            let raise = |_: &mut _| self.raise_ledger(&counter, to, details.caller);
            acting.recorded(&store, change.was(Some(next)), raise)?;
            let row = CounterRow { name: counter, next: to, ..CounterRow::default() };
            return Ok(Counter::new(kind, row, None, None));
        }
        let running = match kind {
            CounterKind::Segment => context.ranges.tag(&counter),
            CounterKind::Serial => None,
        };
        let fallen_here = running.as_ref().and_then(|driver| driver.fallen());
        let mark = marks::read(&store, kind, &counter)?;
        let next = store.counter(kind, &counter)?.map(|row| row.next);
        check_unretired(&counter, mark)?;
        next.map_or(Ok(()), |next| check_not_past(&counter, next, to))?;
        check_raise(&counter, to, mark)?;
        check_raise(&counter, to, fallen_here.map(|seen| Mark::Fallen { seen }))?;
        if next.is_none() && plan.is_none() && mark.is_none() && running.is_none() {
            return Err(not_found(&counter));
        }
        let reached = next.max(mark.map(Mark::reached)).max(fallen_here).unwrap_or(start);
        self.check_confirmed(&what, (reached, to), rules.end)?;
        if next.is_none() {
            self.check_absent(kind, &counter, Some(to), mark)?;
            if mark.is_none() {
                self.check_first_number(name, details, &counter)?;
            }
            let plan = plan.unwrap_or(Plan::SEGMENT);
            self.prepare_counter(&store, kind, &counter, plan, Wish::default())?;
        }
        acting.recorded(&store, change.was(next), |_| {
            if next.is_none() {
                store.create_counter(kind, &counter, to, step)?;
            }
            raise(&store, kind, &counter, to)
        })?;
        running.inspect(|driver| driver.raised(to));
        Counter::read(&store, kind, &counter)?.ok_or_else(|| not_found(&counter))
    }

    /// Refuses to set the first number of a dated period that a recovered store may have lost. The
    /// same command may well have been run before the loss.
    fn check_first_number(&self, name: &str, details: Details<'_>, counter: &str) -> Result<()> {
        let (context, defined) = (&self.registry.context, self.registry.defined.get(name));
        let Some(serial) = defined.and_then(Defined::serial).filter(|_| details.date.is_some())
        else {
            return Ok(());
        };
        let since = serial.first_printed(serial.stems(context.host.clock.wall(), details)?.time);
        let margin = context.stores.watch()?.known().0.unknown_margin(CounterKind::Serial, since);
        if margin > 0 {
            bail!(
                Conflict,
                "the store was recovered with a margin of {margin}, so it may have lost numbers of \
                 this period; raise {counter:?} by that name, to its first number plus {margin}"
            );
        }
        Ok(())
    }

    /// Refuses the printed text of a serial with a reset, under which no counter would ever be used.
    pub(super) fn check_counted(&self, counter: &str) -> Result<()> {
        let Some(stem) = Space::stem_in(counter) else { return Ok(()) };
        let serials = || self.registry.defined.values().filter_map(Defined::serial);
        let is_plain =
            |it: &SerialRecipe| it.pattern.reset().is_none() && it.pattern.has_stem(stem);
        let behind: Vec<_> =
            serials().filter_map(|it| Some(it.pattern.counter_behind(stem)?.to_string())).collect();
        match behind.first() {
            Some(other) if !behind.iter().any(|it| it == stem) && !serials().any(is_plain) => {
                bail!(
                    InvalidInput,
                    "the numbers {stem} come from the counter {other}, which is named after the start \
                 of their period; name that, or the generator with --date"
                )
            }
            _ => Ok(()),
        }
    }
}

/// Raises a counter that exists, and then its mark.
fn raise(store: &Store, kind: CounterKind, counter: &str, to: i64) -> Result<()> {
    if !store.raise_counter(kind, counter, to)? {
        return Err(not_found(counter));
    }
    if kind == CounterKind::Serial
        && store
            .counter(kind, counter)?
            .is_some_and(|row| row.next >= TAKEN.max(to.saturating_add(1)))
    {
        bail!(Unavailable, "a ledger has just taken counter {counter:?} over; raise it again");
    }
    let name = counter.to_owned();
    marks::update(store, kind, counter, move |mark| match mark {
        Some(Mark::Raised { to: higher }) if higher >= to => Ok(None),
        _ => check_raise(&name, to, mark).map(|()| Some(Mark::Raised { to })),
    })
}

/// Refuses to raise a counter `to` a value below its `next`.
pub(in crate::registry) fn check_not_past(counter: &str, next: i64, to: i64) -> Result<()> {
    if next > to {
        bail!(
            Conflict,
            "counter {counter:?} is already at {next}, and nothing lowers a counter; {to} would \
             repeat IDs"
        );
    }
    Ok(())
}

pub(super) fn check_raise(name: &str, to: i64, mark: Option<Mark>) -> Result<()> {
    match mark {
        Some(Mark::Fallen { seen: reached } | Mark::Raised { to: reached }) if to < reached => {
            bail!(
                Conflict,
                "counter {name:?} has been at {reached}, and nothing lowers a counter; raise it \
                 above the highest ID in use, and to at least {reached}"
            )
        }
        _ => check_unretired(name, mark),
    }
}
