//! Changing a counter's step or its ordering. Neither can repeat an ID.

use nivis_core::range::{Ordering, Rules};
use nivis_core::{ErrorKind, Result, bail};

use super::retiring::check_unretired;
use super::{Counter, Target, not_found};
use crate::Nivis;
use crate::grant::range::{CounterKind, Plan, Wish, marks, orderings};
use crate::kinds::{Counted, Defined};
use crate::registry::Change;
use crate::store::MAX_STEP;

impl Nivis {
    /// Changes the step that is stored with a tag: the smallest range that a process takes. Running
    /// processes go by it from their next refill.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict), changing nothing, if this configuration gives the
    /// tag a `step` or a `max_step` that would overrule it.
    pub fn set_step(&self, name: &str, step: u64) -> Result<Counter> {
        let (watch, step) = (self.registry.context.stores.watch()?, checked_step(step)?);
        let store = &watch.store;
        let is_serial = matches!(self.registry.counted(name), Some(Counted::Serial(_)));
        let target = (!is_serial).then(|| self.target(store, name, crate::Details::new()));
        let Some(Target { kind: kind @ CounterKind::Segment, name: tag, plan }) =
            target.transpose()?
        else {
            bail!(
                InvalidInput,
                "{name:?} goes by the `step` of its serial; set that in the config"
            );
        };
        let overruling = match plan.unwrap_or(Plan::SEGMENT).rules {
            Rules { step: Some(own), .. } if own != step => Some(("step", own)),
            Rules { max_step: Some(most), .. } if most < step => Some(("max_step", most)),
            _ => None,
        };
        if let Some((key, value)) = overruling {
            bail!(
                Conflict,
                "{name:?} is configured with {key} = {value}, which nodes put before a stored step \
                 of {step}; change or remove that setting"
            );
        }
        check_unretired(&tag, marks::read(store, kind, &tag)?)?;
        let old = store.counter(kind, &tag)?.ok_or_else(|| not_found(&tag))?.step;
        let change = Change::of_counter("counter set-step", kind, &tag);
        self.recorded(store, change.was(Some(old)).becomes(step), |_| {
            if !store.set_step(kind, &tag, step)? {
                return Err(not_found(&tag));
            }
            match watch.announce() {
                // An account that may write only tags leaves nodes to find out within a minute.
                Err(cause) if cause.kind() == ErrorKind::Store => Ok(()),
                outcome => outcome,
            }
        })?;
        Counter::read(store, kind, &tag)?.ok_or_else(|| not_found(&tag))
    }

    /// Changes the recorded ordering of a tag or a serial generator. That cannot repeat an ID.
    ///
    /// Processes keep the ordering that they started with, so strict order holds only once all of
    /// them have restarted.
    pub fn set_ordering(&self, name: &str, ordering: Ordering) -> Result<()> {
        let store = self.registry.context.stores.main()?;
        let reorder = |kind, space: &str, plan: Option<Plan>| {
            let wish = Wish { ordering: Some(ordering), stride: plan.and_then(|plan| plan.stride) };
            let old = orderings::read(&store, kind, space)?.map(|recorded| recorded.ordering);
            let change = match kind {
                CounterKind::Segment => Change::of_counter("counter set-ordering", kind, space),
                CounterKind::Serial => Change::of_generator("counter set-ordering", name),
            };
            self.recorded(&store, change.was(old).becomes(ordering), |_| {
                wish.reorder(&store, kind, space)
            })
        };
        let is_serial = |defined: &Defined| defined.kind == "serial";
        if let Some(serial) = self.registry.defined.get(name).filter(|d| is_serial(d)) {
            let plan = serial.recipe.counted().map(|counted| counted.plan().1);
            return reorder(CounterKind::Serial, &serial.space, plan);
        }
        let Target { kind, name: tag, plan } = self.tag_target(name)?;
        let known = plan.is_some()
            || store.counter(kind, &tag)?.is_some()
            || orderings::read(&store, kind, &tag)?.is_some();
        match known {
            true => reorder(kind, &tag, plan),
            // The space of a renamed serial, which is what its errors name.
            false if self.registry.members(name).any(|(_, defined)| is_serial(defined)) => {
                reorder(CounterKind::Serial, name, None)
            }
            false => Err(not_found(&tag)),
        }
    }
}

/// `step` as a counter stores it.
pub(super) fn checked_step(step: u64) -> Result<i64> {
    if !(1..=MAX_STEP.unsigned_abs()).contains(&step) {
        bail!(InvalidInput, "step {step} does not fit; use 1 to {MAX_STEP}");
    }
    Ok(step.cast_signed())
}
