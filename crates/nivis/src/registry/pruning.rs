//! Closing a serial's old periods for good, and removing their counters.
//!
//! The [`Cutoff`] is written first, and removal only frees space. So a pruning that is cut off, or
//! that some of what it removed outlives, can be run again.

use nivis_core::{Date, Result, bail};

use crate::kinds::{SerialRecipe, Sharer, Space};
use crate::state::groups::MARKS;
use crate::state::{Cutoff, Standing, Watch};
use crate::store::{CounterKind, FORMAT, Store, each_page};
use crate::{Change, Nivis};

/// Which periods [`Nivis::prune`] closes, and how.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Pruning {
    before: Date,
    writers_stopped: bool,
    is_dry_run: bool,
}

impl Pruning {
    /// Closes the periods that ended before `date`. The period of that day stays open.
    pub fn before(date: Date) -> Self {
        Self { before: date, writers_stopped: false, is_dry_run: false }
    }

    /// Confirms that no node of nivis 0.1.0 still runs on the store. Its first pruning needs this.
    pub fn writers_stopped(self, writers_stopped: bool) -> Self {
        Self { writers_stopped, ..self }
    }

    /// Only counts what would be removed, and closes nothing.
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }
}

/// What [`Nivis::prune`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// The first day that is still open.
    pub open_from: Date,
    /// How many counters were removed.
    pub counters: u64,
    /// The other serials that print the same text, and whose periods were closed too.
    pub others: Vec<String>,
}

impl Nivis {
    /// Closes old periods of the serial `name` for good, for every key and on every node, and removes
    /// their counters from the store. This blocks, for about two writes a counter.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the date is after today, or the serial's
    /// periods never end. [`Conflict`](crate::ErrorKind::Conflict) if another serial may still need
    /// those counters, or the [confirmation](Pruning::writers_stopped) is missing. Nothing is closed
    /// then. After an error of the store, call it again.
    pub fn prune(&self, name: &str, pruning: Pruning) -> Result<Pruned> {
        let (context, defined) = (&self.registry.context, self.registry.defined.get(name));
        let Some((defined, serial)) = defined.and_then(|it| Some((it, it.serial()?))) else {
            bail!(InvalidInput, "{name:?} is no serial of this configuration; name one that is");
        };
        let watch = context.stores.watch()?;
        let (store, (mut standing, _)) = (&watch.store, watch.refresh()?);
        watch.demand_open(&standing)?;
        standing.mark(store).map_or(Ok(()), Err)?;
        defined.check(name, context)?;
        let now = context.host.clock.wall();
        let now = store.now()?.map_or(now, |theirs| theirs.min(now));
        let space = defined.find_space(name, context)?;
        let others = others(store, name, serial, &space)?;
        // Where a serial with the same counters has another zone, its day may not have ended yet.
        let today = others.iter().try_fold(serial.date_at(now)?, |today, other| {
            Date::at(now, &other.zone).map(|theirs| theirs.min(today))
        })?;
        let cutoff = cutoff(serial, &space, pruning.before, today)?;
        let others = others.into_iter().map(|other| other.name).collect();
        let is_first = standing.cutoffs.is_empty();
        let joined = cutoff.join(&mut standing.cutoffs);
        let pruned = |counters| Pruned { open_from: joined.before, counters, others };
        if pruning.is_dry_run {
            return remove_covered(store, &joined, true).map(pruned);
        }
        if is_first && !pruning.writers_stopped {
            bail!(
                Conflict,
                "a running node of nivis 0.1.0 would start a pruned period again from 1; upgrade \
                 or stop every such node on {}, and add `--writers-stopped`",
                store.describe()
            );
        }
        let aim = format!("the periods before {} are closed", joined.before);
        let change = Change::of_generator("counter prune", name).becomes(&aim);
        self.recorded(store, change, |change| {
            close(&watch, &cutoff)?;
            let removed = remove_covered(store, &joined, false)
                .map_err(|cause| cause.context(format_args!("{aim}, but not all removed")))?;
            change.new = Some(format!("{aim}; removed {removed}"));
            Ok(pruned(removed))
        })
    }
}

fn close(watch: &Watch, cutoff: &Cutoff) -> Result<()> {
    let (store, new) = (&watch.store, cutoff.clone());
    // The format comes again, since a move or a witness's removal may have just lowered it.
    store.set_format(FORMAT)?;
    Standing::update(store, move |standing| {
        new.join(&mut standing.cutoffs);
        Ok(())
    })?;
    store.set_format(FORMAT)?;
    watch.pair().map_or(Ok(()), |pair| pair.keep_cutoff(cutoff))?;
    watch.refresh().map(drop)
}

fn cutoff(serial: &SerialRecipe, space: &Space, before: Date, today: Date) -> Result<Cutoff> {
    let pattern = &serial.pattern;
    if !pattern.has_dated_periods() {
        bail!(
            InvalidInput,
            "the periods of {pattern} come round again or never end, so none can be closed; only \
             a serial that prints its year and starts again can be pruned"
        );
    }
    before.demand_this_century()?;
    if before > today {
        bail!(InvalidInput, "{before} is after today; give a date up to {today}");
    }
    Ok(Cutoff::new(space.serial_prefix(), pattern, pattern.first_day(before)))
}

/// The other serials that have the same counters. Refuses if one reads another period from them.
fn others(store: &Store, name: &str, serial: &SerialRecipe, space: &Space) -> Result<Vec<Sharer>> {
    let mut all = Sharer::all(store, space)?;
    all.retain(|other| other.name != name && other.pattern.may_share_a_stem_with(&serial.pattern));
    if let Some(other) = all.iter().find(|it| it.pattern.may_date_a_stem_unlike(&serial.pattern)) {
        bail!(
            Conflict,
            "the serial {:?} can print the same text on other days, with {}, and may still need \
             those counters; they cannot be pruned",
            other.name,
            other.pattern
        );
    }
    Ok(all)
}

/// Removes what the store keeps of the periods that `cutoff` has closed. Counts the counters.
fn remove_covered(store: &Store, cutoff: &Cutoff, is_dry_run: bool) -> Result<u64> {
    let (kind, mut removed) = (CounterKind::Serial, 0);
    each_page(
        |cursor| store.counter_page(kind, cursor),
        |rows| {
            for row in rows.iter().filter(|row| cutoff.covers(&row.name)) {
                removed +=
                    u64::from(is_dry_run || store.delete_counter(kind, &row.name, row.next)?);
            }
            Ok(())
        },
    )?;
    if !is_dry_run {
        let prefix = kind.key("");
        let is_covered = |key: &str| key.strip_prefix(&prefix).is_some_and(|it| cutoff.covers(it));
        each_page(
            |cursor| store.record_page(MARKS, cursor),
            |marks| {
                let mut covered = marks.iter().filter(|mark| is_covered(&mark.key));
                covered.try_for_each(|mark| store.delete(MARKS, &mark.key, &mark.text).map(drop))
            },
        )?;
    }
    Ok(removed)
}
