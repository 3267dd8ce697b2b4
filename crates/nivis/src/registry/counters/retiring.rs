//! Retiring a counter.
//!
//! 1. Its mark comes first. That stops every node at its next write, and outlives the counter, so the
//!    name is never made anew.
//! 2. The counter is then raised to the largest integer. That stops programs that read no marks, and a
//!    witness, a move and a recovery all keep it there, since they only raise.
//! 3. A notice makes running nodes drop the values that they hold.
//!
//! Each step can be done twice, so a retirement that is cut off can be run again.

use nivis_core::range::Mark;
use nivis_core::{Error, ErrorKind, Result, bail, error, record};

use super::{Counter, Target, not_found};
use crate::grant::range::ledger::TAKEN;
use crate::grant::range::{CounterKind, Plan, SUCCEED, marks};
use crate::kinds::{Defined, SerialRecipe, Space};
use crate::registry::Change;
use crate::state::groups::MARKS;
use crate::state::{Cutoff, Watch};
use crate::store::Store;
use crate::{Details, Nivis, UnixMs};

/// How often another program may move the counter before its last value is given up as unknown.
const MAX_TRIES: u32 = 32;

impl Nivis {
    /// Stops a counter for good. Its name is never used again, and it raises no alarm.
    ///
    /// `name` is a tag or a serial counter as [`counters`](Self::counters) lists it. It may also be a
    /// serial that never starts again, with the `key` of one of its counters. Running processes stop
    /// within seconds, and their calls then fail with [`NotFound`](crate::ErrorKind::NotFound).
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict), changing nothing, if a ledger has the counter. After
    /// an error of the store, call it again.
    pub fn retire_counter(&self, name: &str, key: Option<&str>) -> Result<Counter> {
        let stores = &self.registry.context.stores;
        let watch = stores.watch()?;
        let (store, (standing, _)) = (&watch.store, watch.refresh()?);
        self.check_single(name, key)?;
        let Target { kind, name, plan } = self.target(store, name, Details::new().key(key))?;
        if !store.keeps_records() {
            let store = store.describe();
            bail!(
                Store,
                "a retirement is kept in a table that {store} lacks; apply `nivis schema`"
            );
        }
        watch.demand_open(&standing)?;
        standing.mark(store).map_or(Ok(()), Err)?;
        let mark = marks::read(store, kind, &name)?;
        let next = store.counter(kind, &name)?.map(|row| row.next);
        if mark.is_none() && next.is_none() && plan.is_none() {
            return Err(not_found(&name));
        }
        if kind == CounterKind::Serial && !mark.is_some_and(Mark::is_retired) {
            Cutoff::demand_open(&standing.cutoffs, &name)?;
            self.check_counted(&name)?;
            self.check_no_ledger(&name, next)?;
        }
        stores.admit(false)?;
        // Otherwise values above the counter may be in use.
        let is_sound = match mark {
            Some(Mark::Raised { to }) => next.is_some_and(|next| next >= to),
            Some(_) => false,
            None => standing.unknown_margin(kind, UnixMs(i64::MIN)) == 0,
        };
        let (old, step) =
            (next.filter(|next| *next < i64::MAX), plan.unwrap_or(Plan::SEGMENT).step);
        let change = Change::of_counter("counter retire", kind, &name).was(old).becomes("retired");
        self.recorded(store, change, |_| retire(&watch, (kind, &name, mark), step, is_sound))?;
        Counter::read(store, kind, &name)?.ok_or_else(|| not_found(&name))
    }

    /// Refuses the name of a serial that stands for more counters than one.
    fn check_single(&self, name: &str, key: Option<&str>) -> Result<()> {
        let Some(serial) = self.registry.defined.get(name).and_then(Defined::serial) else {
            return Ok(());
        };
        let remedy = match &serial.pattern {
            pattern if !pattern.has_one_period() => "period; name one as `nivis counter list` does",
            pattern if pattern.has_key() && key.is_none() => "key; give the key of one",
            _ => return Ok(()),
        };
        bail!(
            InvalidInput,
            "the serial {name:?} has a counter for each {remedy}; to stop the whole serial, remove \
             it from the configuration, which leaves its counters as they are"
        )
    }

    fn check_no_ledger(&self, counter: &str, next: Option<i64>) -> Result<()> {
        let stem = Space::stem_in(counter).unwrap_or(counter);
        let is_its = |serial: &SerialRecipe| serial.has_ledger && serial.pattern.has_stem(stem);
        if next.is_some_and(|next| next >= TAKEN)
            || self.registry.defined.values().filter_map(Defined::serial).any(is_its)
        {
            bail!(
                Conflict,
                "counter {counter:?} belongs to a ledger, which must go on giving a retried request \
                 its number; to stop it, remove its key from `keys`, or the serial from the \
                 configuration"
            );
        }
        Ok(())
    }
}

/// `judged` is the mark by which the counter `is_sound`, or is not.
fn retire(
    watch: &Watch,
    (kind, name, judged): (CounterKind, &str, Option<Mark>),
    step: i64,
    is_sound: bool,
) -> Result<()> {
    let store = &watch.store;
    let change = |old: Option<&str>| {
        let is_retired = old.map(record::decode).transpose()?.is_some_and(Mark::is_retired);
        Ok((!is_retired).then(|| record::encode(&Mark::Retired { next: i64::MAX })))
    };
    let replaced = store.update(MARKS, &kind.key(name), change)?;
    // A node may have found it fallen since.
    let is_sound = is_sound && replaced.as_deref().map(record::decode).transpose()? == judged;
    let used_up = take_the_rest(store, kind, name).and_then(|next| {
        store.create_counter(kind, name, i64::MAX, step)?;
        store.raise_counter(kind, name, i64::MAX)?;
        let stopped = next.filter(|_| is_sound).map(|next| Mark::Retired { next });
        marks::update(store, kind, name, move |_| Ok(stopped))
    });
    used_up.and(watch.announce_retired(&kind.key(name))).map_err(|cause| {
        cause.context(format_args!("run this again, as counter {name:?} is only partly retired"))
    })
}

/// Advances a counter to its end, and returns where it stood. That advance overflows, and so changes
/// nothing, if another program has moved the counter meanwhile.
fn take_the_rest(store: &Store, kind: CounterKind, name: &str) -> Result<Option<i64>> {
    for _ in 0..MAX_TRIES {
        let next = store.counter(kind, name)?.map(|row| row.next);
        let Some(next) = next.filter(|next| (0..i64::MAX).contains(next)) else { break };
        match store.advance(kind, name, i64::MAX - next) {
            Ok(Some(rest)) => return Ok(Some(next).filter(|next| *next == rest.start)),
            Err(cause) if cause.kind() != ErrorKind::Exhausted => return Err(cause),
            _ => {}
        }
    }
    Ok(None)
}

/// Refuses to change a counter that has this mark, or to make it anew.
pub(super) fn check_unretired(name: &str, mark: Option<Mark>) -> Result<()> {
    if mark.is_some_and(Mark::is_retired) { Err(retired(name)) } else { Ok(()) }
}

pub(super) fn retired(name: &str) -> Error {
    error!(Conflict, "counter {name:?} is retired, and its name is not used again; {SUCCEED}")
}
