//! Listing, adding and raising counters. Nothing here lowers one.

use std::collections::HashMap;

use nivis_core::range::{Mark, Ordering};
use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, bail, error};

use super::Name;
use crate::grant::range::orderings::{self, Recorded};
use crate::grant::range::{CounterKind, CounterStatus, Plan, Stride, Wish, marks};
use crate::kinds::{Counted, Defined, SerialRecipe, Space};
use crate::state::{Cutoff, Standing};
use crate::store::{CounterRow, MAX_STEP, Store};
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
}

impl Counter {
    fn new(
        kind: CounterKind,
        row: CounterRow,
        recorded: Option<Recorded>,
        mark: Option<Mark>,
    ) -> Self {
        let CounterRow { name, next, step, updated } = row;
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
        }
    }

    fn read(store: &Store, kind: CounterKind, name: &str) -> Result<Option<Self>> {
        let Some(row) = store.counter(kind, name)? else { return Ok(None) };
        let ordering = orderings::read(store, kind, name)?;
        Ok(Some(Self::new(kind, row, ordering, marks::read(store, kind, name)?)))
    }
}

/// How [`Nivis::add_counter`] makes a tag. What is left unset follows the generator of that name,
/// if one is configured.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct NewCounter {
    start: Option<u64>,
    step: Option<u64>,
    ordering: Option<Ordering>,
    increment: Option<u64>,
    offset: Option<u64>,
    is_unattended: bool,
}

impl NewCounter {
    /// Says that nobody chose the start with the IDs in use in mind. A tag that has vanished is then
    /// refused, and one that the store may have lost whole skips the margin of its recovery.
    #[doc(hidden)]
    pub fn unattended(self) -> Self {
        Self { is_unattended: true, ..self }
    }

    /// Sets its first value. The default is 1.
    pub fn start(self, start: u64) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Sets the smallest range that a process takes. The default is 1,000.
    pub fn step(self, step: u64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// Records its ordering. Otherwise its first user does, and the default is trend.
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering: Some(ordering), ..self }
    }

    /// Makes it issue only one value in `increment`, for good. The default is 1.
    pub fn increment(self, increment: u64) -> Self {
        Self { increment: Some(increment), ..self }
    }

    /// Sets the remainder of each of its values after dividing by the increment. The default is 0.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset: Some(offset), ..self }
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
    /// Every tag and then every serial counter in the store, by name.
    pub fn counters(&self) -> Result<Vec<Counter>> {
        let store = self.registry.context.stores.main()?;
        let (orderings, mut marked) = (orderings::all(&store)?, HashMap::new());
        // Marks first, since a counter that is made meanwhile must not look as if it had vanished.
        marks::each_page(&store, |page| {
            marked.extend(page.into_iter().map(|found| ((found.kind, found.name), found.mark)));
            Ok(())
        })?;
        let ordering = |kind: CounterKind, name: &str| orderings.get(&kind.key(name)).copied();
        let mut counters = Vec::new();
        for kind in CounterKind::ALL {
            for row in store.counters(kind)? {
                let (ordering, mark) =
                    (ordering(kind, &row.name), marked.remove(&(kind, row.name.clone())));
                counters.push(Counter::new(kind, row, ordering, mark));
            }
        }
        let cutoffs = Standing::read(&store)?.0.cutoffs;
        marked.retain(|(kind, name), _| {
            *kind != CounterKind::Serial || Cutoff::demand_open(&cutoffs, name).is_ok()
        });
        counters.extend(marked.into_iter().map(|((kind, name), mark)| {
            let ordering = ordering(kind, &name);
            let row = CounterRow { name, next: mark.reached(), step: 0, updated: None };
            Counter { fallen: true, vanished: true, ..Counter::new(kind, row, ordering, None) }
        }));
        counters.iter_mut().try_for_each(|counter| self.count_by_ledger(counter))?;
        counters.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        Ok(counters)
    }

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

    /// What this process holds of each tag that it has used, by name. This does not touch the store.
    pub fn counter_statuses(&self) -> Vec<CounterStatus> {
        let context = &self.registry.context;
        let tags =
            if context.host.process.is_current() { context.ranges.tags() } else { Vec::new() };
        let mut statuses: Vec<_> = tags.iter().filter_map(|tag| tag.status().counter).collect();
        statuses.sort_by(|a, b| a.name.cmp(&b.name));
        statuses
    }

    /// Makes a segment tag, which every node can use at once.
    ///
    /// A name with `{}` in it, as [`counters`](Self::counters) lists those of serials, makes that
    /// serial counter instead. `segment:NAME` always makes a tag.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
    /// nivis.add_counter("users", nivis::NewCounter::default().start(5000))?;
    /// assert_eq!(nivis.segment("users")?.next_id()?, 5000);
    /// # Ok::<(), nivis::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict), changing nothing, if the tag exists, or is known
    /// to have been past its start before it was deleted.
    pub fn add_counter(&self, name: &str, new: NewCounter) -> Result<Counter> {
        if let Some(Counted::Serial(_)) = self.registry.counted(name) {
            bail!(
                InvalidInput,
                "{name:?} is a serial, which makes its own counters; to continue from an older \
                 system, use `nivis counter raise`"
            );
        }
        let (context, store) = (&self.registry.context, self.registry.context.stores.main()?);
        let wish = Wish { ordering: new.ordering, stride: Stride::new(new.increment, new.offset)? };
        let Target { kind, name: counter, plan } = match self.serial_counter(name) {
            Some(_) if wish.ordering.is_some() || wish.stride.is_some() => bail!(
                InvalidInput,
                "{name:?} is the counter of a serial, whose generator has the ordering and the \
                 increment; leave them out"
            ),
            Some(target) => target,
            None => self.tag_target(name)?,
        };
        let (tag, plan) = (counter.as_str(), plan.unwrap_or(Plan::SEGMENT));
        let start = new.start.map_or(Ok(plan.start), |start| signed("start", start))?;
        let step = new.step.unwrap_or(plan.step.unsigned_abs());
        if !(1..=MAX_STEP.unsigned_abs()).contains(&step) {
            bail!(InvalidInput, "step {step} does not fit; use 1 to {MAX_STEP}");
        }
        let mut made = store.counter(kind, tag)?.is_none();
        if made {
            Space::check_new_tag(&store, kind, tag)?;
            let mark = marks::read(&store, kind, tag)?;
            let is_chosen = new.start.is_some() && !new.is_unattended;
            self.check_absent(kind, tag, is_chosen.then_some(start), mark)?;
            self.prepare_counter(&store, kind, tag, plan, wish)?;
            made = store.create_counter(kind, tag, start, step.cast_signed())?;
            // Without a mark, it gets the margin of any recovery when it is first used.
            let first = Mark::Raised { to: start };
            marks::update(&store, kind, tag, move |mark| {
                Ok((made && is_chosen && mark.is_none()).then_some(first))
            })?;
        }
        let listed = match kind {
            CounterKind::Segment => {
                context.ranges.added(tag);
                Name::Tag(tag).to_string()
            }
            CounterKind::Serial => tag.to_owned(),
        };
        match Counter::read(&store, kind, tag)? {
            // Nodes that saw the tag vanish are waiting for a raise.
            Some(Counter { fallen: true, .. }) if made => {
                self.raise_counter(&listed, None, start.cast_unsigned())
            }
            Some(counter) if made => Ok(counter),
            Some(Counter { next, .. }) => bail!(
                Conflict,
                "counter {tag:?} exists, and its next value is {next}; to move it up, use \
                 `nivis counter raise`"
            ),
            None => bail!(
                Conflict,
                "{} takes {tag:?} for a tag that it already has; spell it as `nivis counter \
                 list` does or, for a new count, choose a name that differs by more than case or \
                 accents",
                store.describe()
            ),
        }
    }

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
        if kind == CounterKind::Serial && self.raise_ledger(&counter, to, details.caller)? {
            let row = CounterRow { name: counter, next: to, ..CounterRow::default() };
            return Ok(Counter::new(kind, row, None, None));
        }
        let running = match kind {
            CounterKind::Segment => context.ranges.tag(&counter),
            CounterKind::Serial => None,
        };
        let fallen_here = running.as_ref().and_then(|driver| driver.fallen());
        let mark = marks::read(&store, kind, &counter)?;
        let row = store.counter(kind, &counter)?;
        if let Some(CounterRow { next, .. }) = row.as_ref().filter(|row| row.next > to) {
            bail!(
                Conflict,
                "counter {counter:?} is already at {next}, and nothing lowers a counter; {to} would \
                 repeat IDs"
            );
        }
        check_raise(&counter, to, mark)?;
        check_raise(&counter, to, fallen_here.map(|seen| Mark::Fallen { seen }))?;
        match row {
            Some(_) => {}
            None if plan.is_some() || mark.is_some() || running.is_some() => {
                self.check_absent(kind, &counter, Some(to), mark)?;
                if mark.is_none() {
                    self.check_first_number(name, details, &counter)?;
                }
                let plan = plan.unwrap_or(Plan::SEGMENT);
                self.prepare_counter(&store, kind, &counter, plan, Wish::default())?;
                store.create_counter(kind, &counter, to, plan.step)?;
            }
            None => return Err(not_found(&counter)),
        }
        if !store.raise_counter(kind, &counter, to)? {
            return Err(not_found(&counter));
        }
        let name = counter.clone();
        marks::update(&store, kind, &counter, move |mark| match mark {
            Some(Mark::Raised { to: higher }) if higher >= to => Ok(None),
            _ => check_raise(&name, to, mark).map(|()| Some(Mark::Raised { to })),
        })?;
        running.inspect(|driver| driver.raised(to));
        Counter::read(&store, kind, &counter)?.ok_or_else(|| not_found(&counter))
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

    /// Changes the recorded ordering of a tag or a serial generator. That cannot repeat an ID.
    ///
    /// Processes keep the ordering that they started with, so strict order holds only once all of
    /// them have restarted.
    pub fn set_ordering(&self, name: &str, ordering: Ordering) -> Result<()> {
        let store = self.registry.context.stores.main()?;
        let wish = |plan: Option<Plan>| Wish {
            ordering: Some(ordering),
            stride: plan.and_then(|plan| plan.stride),
        };
        let is_serial = |defined: &Defined| defined.kind == "serial";
        if let Some(serial) = self.registry.defined.get(name).filter(|d| is_serial(d)) {
            let plan = serial.recipe.counted().map(|counted| counted.plan().1);
            return wish(plan).reorder(&store, CounterKind::Serial, &serial.space);
        }
        let Target { kind, name: tag, plan } = self.tag_target(name)?;
        let known = plan.is_some()
            || store.counter(kind, &tag)?.is_some()
            || orderings::read(&store, kind, &tag)?.is_some();
        match known {
            true => wish(plan).reorder(&store, kind, &tag),
            // The space of a renamed serial, which is what its errors name.
            false if self.registry.members(name).any(|(_, defined)| is_serial(defined)) => {
                wish(None).reorder(&store, CounterKind::Serial, name)
            }
            false => Err(not_found(&tag)),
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
    fn check_counted(&self, counter: &str) -> Result<()> {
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

fn check_raise(name: &str, to: i64, mark: Option<Mark>) -> Result<()> {
    match mark {
        Some(Mark::Fallen { seen: reached } | Mark::Raised { to: reached }) if to < reached => {
            bail!(
                Conflict,
                "counter {name:?} has been at {reached}, and nothing lowers a counter; raise it \
                 above the highest ID in use, and to at least {reached}"
            )
        }
        _ => Ok(()),
    }
}

/// `value` as a counter stores it. `what` names it in the error.
pub(super) fn signed(what: &str, value: u64) -> Result<i64> {
    match i64::try_from(value) {
        Ok(value) => Ok(value),
        Err(_) => bail!(InvalidInput, "{what} {value} does not fit; use at most {}", i64::MAX),
    }
}
