//! Adding a tag.

use nivis_core::range::{Mark, Ordering};
use nivis_core::{Result, bail};

use super::retiring::retired;
use super::tuning::checked_step;
use super::{Counter, Target, signed};
use crate::Nivis;
use crate::grant::range::{CounterKind, Plan, Stride, Wish, marks};
use crate::kinds::{Counted, Space};
use crate::registry::{Change, Name};
use crate::store::Store;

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

impl Nivis {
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
        let store = self.registry.context.stores.main()?;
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
        let (tag, is_planned, plan) =
            (counter.as_str(), plan.is_some(), plan.unwrap_or(Plan::SEGMENT));
        let start = new.start.map_or(Ok(plan.start), |start| signed("start", start))?;
        let step = checked_step(new.step.unwrap_or(plan.step.unsigned_abs()))?;
        let is_chosen = new.start.is_some() && !new.is_unattended;
        let is_absent = store.counter(kind, tag)?.is_none();
        let make = || {
            let made = is_absent && store.create_counter(kind, tag, start, step)?;
            if made && is_chosen {
                // Without a mark, it gets the margin of any recovery when it is first used.
                let first = Mark::Raised { to: start };
                marks::update(&store, kind, tag, move |mark| Ok(mark.is_none().then_some(first)))?;
            }
            self.added(&store, (kind, tag), made.then_some(start))
        };
        if !is_absent {
            return make();
        }
        Space::check_new_tag(&store, kind, tag)?;
        let mark = marks::read(&store, kind, tag)?;
        self.check_absent(kind, tag, is_chosen.then_some(start), mark)?;
        // A new name may start anywhere, since nothing depends on it yet.
        if is_planned || mark.is_some() {
            let reached = mark.map_or(plan.start, Mark::reached);
            self.check_confirmed(&format!("counter {tag:?}"), (reached, start), plan.rules.end)?;
        }
        self.prepare_counter(&store, kind, tag, plan, wish)?;
        // A client that merely uses a new name is no operator.
        if new.is_unattended && start == plan.start {
            return make();
        }
        let settings = [
            Some(format!("start {start}, step {step}")),
            wish.ordering.map(|ordering| ordering.to_string()),
            wish.stride.map(|stride| stride.to_string()),
        ];
        let settings = Vec::from_iter(settings.into_iter().flatten()).join(", ");
        let change = Change::of_counter("counter add", kind, tag).becomes(settings);
        self.recorded(&store, change, |_| make())
    }

    /// The warning that is due if a generator, here or on another node, hides the tag of its name.
    #[doc(hidden)]
    pub fn warning_of_namesake(&self, counter: &Counter) -> Option<String> {
        let tag = counter.name.as_str();
        let is_hidden = match self.registry.defined.get(tag) {
            _ if counter.kind != CounterKind::Segment => false,
            Some(defined) => defined.kind != "segment" || defined.space != tag,
            None => self.store().is_ok_and(|store| Space::is_other_kind(&store, tag)),
        };
        let name = Name::Tag(tag);
        is_hidden.then(|| format!("{tag} is also a generator, so ask for this tag as {name}"))
    }

    /// The outcome of adding a counter, which has a `start` if this call made it.
    fn added(
        &self,
        store: &Store,
        (kind, tag): (CounterKind, &str),
        start: Option<i64>,
    ) -> Result<Counter> {
        let listed = match kind {
            CounterKind::Segment => {
                self.registry.context.ranges.added(tag);
                Name::Tag(tag).to_string()
            }
            CounterKind::Serial => tag.to_owned(),
        };
        match (Counter::read(store, kind, tag)?, start) {
            // Nodes that saw the tag vanish are waiting for a raise.
            (Some(Counter { fallen: true, .. }), Some(start)) => {
                self.raise_counter(&listed, None, start.cast_unsigned())
            }
            (Some(Counter { retired: true, .. }), _) => Err(retired(tag)),
            (Some(counter), Some(_)) => Ok(counter),
            (Some(Counter { next, .. }), None) => bail!(
                Conflict,
                "counter {tag:?} exists, and its next value is {next}; to move it up, use \
                 `nivis counter raise`"
            ),
            (None, _) => bail!(
                Conflict,
                "{} takes {tag:?} for a tag that it already has; spell it as `nivis counter \
                 list` does or, for a new count, choose a name that differs by more than case or \
                 accents",
                store.describe()
            ),
        }
    }
}
