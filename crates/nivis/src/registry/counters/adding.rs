//! Adding a tag.

use nivis_core::range::{Mark, Ordering};
use nivis_core::{Result, bail};

use super::{Counter, Target, signed};
use crate::Nivis;
use crate::grant::range::{CounterKind, Plan, Stride, Wish, marks};
use crate::kinds::{Counted, Space};
use crate::registry::Name;
use crate::store::MAX_STEP;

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
}
