//! Finding counters, and the checks that come before one is made. Nothing here lowers one.

mod adding;
mod listing;
mod raising;
mod retiring;
mod tuning;

use nivis_core::range::{Mark, Ordering};
use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, bail, error};

pub use self::adding::NewCounter;
pub(super) use self::raising::check_not_past;
use self::raising::check_raise;
use self::retiring::check_unretired;
use super::Name;
use crate::grant::range::orderings::{self, Recorded};
use crate::grant::range::{CounterKind, Plan, Stride, Wish, marks};
use crate::kinds::{Counted, Space};
use crate::state::Cutoff;
use crate::store::{CounterRow, Store};
use crate::{Details, Nivis};

/// A counter as the store has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// What it is for.
    pub kind: CounterKind,
    /// Its name.
    pub name: String,
    /// The first value that no process has been granted: Leaf's `max_id`.
    pub next: i64,
    /// The step stored with it.
    pub step: i64,
    /// When it last changed, if the store knows.
    pub updated: Option<UnixMs>,
    /// A tag's ordering, once that is recorded. A serial's belongs to its generator.
    pub ordering: Option<Ordering>,
    /// A tag issues only the values that leave `offset` when divided by this. It is 1 for a tag
    /// that issues them all, or all of its region's. A serial's belongs to its generator.
    pub increment: u64,
    /// See [`increment`](Self::increment).
    pub offset: u64,
    /// Whether a node found it below values already granted. It then waits to be raised.
    pub fallen: bool,
    /// Whether it was in use, and is no longer in the store. It then counts as fallen too, and
    /// `next` is only a value that it is known to have reached.
    pub vanished: bool,
    /// Whether it was [retired](Nivis::retire_counter). `next` is then above all that it granted,
    /// and is `i64::MAX` unless the store knew where it stood.
    pub retired: bool,
}

impl Counter {
    fn new(
        kind: CounterKind,
        row: CounterRow,
        recorded: Option<Recorded>,
        mark: Option<Mark>,
    ) -> Self {
        let CounterRow { name, next, step, updated } = row;
        let next = if let Some(Mark::Retired { next }) = mark { next } else { next };
        let fallen = mark.is_some_and(Mark::is_fallen);
        let recorded = recorded.filter(|_| kind == CounterKind::Segment);
        let ordering = recorded.map(|recorded| recorded.ordering);
        let Stride { increment, offset } = recorded.map(|it| it.stride).unwrap_or_default();
        Self {
            kind,
            name,
            next,
            step,
            updated,
            ordering,
            increment,
            offset,
            fallen,
            vanished: false,
            retired: mark.is_some_and(Mark::is_retired),
        }
    }

    /// Takes on what is recorded for a tag.
    fn follow(&mut self, Recorded { ordering, stride, .. }: Recorded) {
        (self.ordering, self.increment, self.offset) =
            (Some(ordering), stride.increment, stride.offset);
    }

    fn read(store: &Store, kind: CounterKind, name: &str) -> Result<Option<Self>> {
        let Some(row) = store.counter(kind, name)? else { return Ok(None) };
        let ordering = orderings::read(store, kind, name)?;
        Ok(Some(Self::new(kind, row, ordering, marks::read(store, kind, name)?)))
    }
}

/// The counter that a name means, and the generator's plan if one defines it.
struct Target {
    kind: CounterKind,
    name: String,
    plan: Option<Plan>,
}

/// Counters. Calls that reach the store block.
impl Nivis {
    /// The counter that [`raise_counter`](Self::raise_counter) would raise, if it exists.
    pub fn counter(&self, name: &str, key: Option<&str>) -> Result<Option<Counter>> {
        let store = self.registry.context.stores.main()?;
        let target = self.target(&store, name, Details::new().key(key))?;
        let mut counter = Counter::read(&store, target.kind, &target.name)?;
        counter.iter_mut().try_for_each(|counter| self.count_by_ledger(counter))?;
        if counter.is_some() && target.kind == CounterKind::Segment {
            // Whoever is told that a tag exists must be able to use it, even if it was just missed.
            self.registry.context.ranges.added(&target.name);
        }
        Ok(counter)
    }

    /// Refuses to make a counter that the store may once have had, unless it is to start at a value
    /// that somebody has `chosen` and that can be above its IDs.
    fn check_absent(
        &self,
        kind: CounterKind,
        name: &str,
        chosen: Option<i64>,
        mark: Option<Mark>,
    ) -> Result<()> {
        check_unretired(name, mark)?;
        let watch = self.registry.context.stores.watch()?;
        let (standing, _) = watch.refresh()?;
        standing.mark(&watch.store).map_or(Ok(()), Err)?;
        if kind == CounterKind::Serial {
            Cutoff::demand_open(&standing.cutoffs, name)?;
        }
        if kind == CounterKind::Segment {
            self.registry.check_no_key(name)?;
        }
        let margin = standing.unknown_margin(kind, UnixMs(i64::MIN));
        match (mark, chosen) {
            // A counter has gone on from where it was raised to.
            (Some(mark), _) if chosen.is_none_or(|to| mark == Mark::Raised { to }) => bail!(
                Conflict,
                "counter {name:?} has been in use, at {} or more, and has vanished from the store; \
                 bring it back above the highest ID in use with `nivis counter raise`",
                mark.reached()
            ),
            (None, Some(start)) if kind == CounterKind::Segment && margin >= start.max(1) => bail!(
                Conflict,
                "the store was recovered with a margin of {margin}, so it may have lost a counter \
                 {name:?} that was past {start}; start at its highest ID, if it had any, plus more \
                 than {margin}"
            ),
            (_, Some(start)) => check_raise(name, start, mark),
            (_, None) => Ok(()),
        }
    }

    /// Comes before a counter is made, so that no node can find a tag and use it in another way.
    fn prepare_counter(
        &self,
        store: &Store,
        kind: CounterKind,
        name: &str,
        plan: Plan,
        wish: Wish,
    ) -> Result<()> {
        let (context, stride) = (&self.registry.context, wish.stride.or(plan.stride));
        if let Some(configured) = plan.stride.filter(|configured| stride != Some(*configured)) {
            bail!(Conflict, "{name:?} is configured with {configured}; give those, or neither");
        }
        if stride.is_some() {
            context.ranges.stride(kind, &Plan { stride, ..plan })?;
        }
        if kind == CounterKind::Serial {
            self.check_counted(name)?;
        }
        context.stores.admit(false)?;
        if kind == CounterKind::Segment && (stride.is_some() || wish.ordering.is_some()) {
            let ordering = Some(wish.ordering.unwrap_or(plan.rules.ordering));
            Wish { ordering, stride }.record(store, kind, name)?;
            // A key that is made from now on sees that record.
            self.registry.check_no_key(name)?;
        }
        Ok(())
    }

    /// Whether `name` has the shape of a serial's counter. This does not touch the store.
    #[doc(hidden)]
    pub fn is_serial_counter(&self, name: &str) -> bool {
        self.serial_counter(name).is_some()
    }

    fn tag_target(&self, name: &str) -> Result<Target> {
        let (tag, plan) = self.registry.checked_tag(name)?;
        Ok(Target { kind: CounterKind::Segment, name: tag.to_owned(), plan })
    }

    /// The serial counter that `name` spells, if it has that shape. It has a plan if a configured
    /// serial can print it.
    fn serial_counter(&self, name: &str) -> Option<Target> {
        let is_bare = matches!(Name::parse(name), Name::Bare(_));
        let stem = Space::stem_in(name)
            .filter(|_| is_bare && !self.registry.defined.contains_key(name))?;
        let plans = self.registry.defined.values().filter_map(|d| match d.recipe.counted()? {
            Counted::Serial(serial) if serial.pattern.has_stem(stem) => Some(serial.plan),
            _ => None,
        });
        let plan = plans.max_by_key(|plan| plan.rules.end);
        Some(Target { kind: CounterKind::Serial, name: name.to_owned(), plan })
    }

    fn target(&self, store: &Store, name: &str, details: Details<'_>) -> Result<Target> {
        let (context, kind) = (&self.registry.context, CounterKind::Serial);
        if let Some(Counted::Serial(serial)) = self.registry.counted(name) {
            let stem = serial.stems(context.host.clock.wall(), details)?.counter;
            let space = self.registry.defined[name].find_space(name, context)?;
            return Ok(Target { kind, name: space.serial_counter(&stem), plan: Some(serial.plan) });
        }
        if let Some(what) = details.key.map(|_| "key").or(details.date.map(|_| "date")) {
            bail!(
                InvalidInput,
                "{name:?} is not a serial generator, so it takes no {what}; drop it"
            );
        }
        // A tag may have braces too, and is meant if nothing speaks for a serial.
        match self.serial_counter(name) {
            Some(serial)
                if serial.plan.is_some()
                    || store.counter(kind, name)?.is_some()
                    || marks::read(store, kind, name)?.is_some() =>
            {
                Ok(serial)
            }
            _ => self.tag_target(name),
        }
    }
}

fn not_found(name: &str) -> Error {
    error!(NotFound, "there is no counter {name:?}; `nivis counter list` shows them all")
}

/// `value` as a counter stores it. `what` names it in the error.
pub(super) fn signed(what: &str, value: u64) -> Result<i64> {
    match i64::try_from(value) {
        Ok(value) => Ok(value),
        Err(_) => bail!(InvalidInput, "{what} {value} does not fit; use at most {}", i64::MAX),
    }
}
