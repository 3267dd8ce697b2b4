//! Asking each store whether it answers and may grant, by a few small reads.

use nivis_core::time::UnixMs;
use nivis_core::{Error, ErrorKind, Result, error};

use super::WitnessInfo;
use crate::Nivis;
use crate::state::Standing;
use crate::state::witness::{End, Head, Role};
use crate::store::CounterKind;

/// One of the stores of a configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// `store`.
    Store,
    /// `window_store`.
    WindowStore,
    /// `witness`.
    Witness,
}

/// What a store that answers says of itself.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Its URL, without the password.
    pub at: String,
    /// When it was found to have lost writes, unless it has been recovered since.
    pub lost: Option<UnixMs>,
    /// Why it grants nothing to this process, or no counters.
    pub refusal: Option<Error>,
    /// Why this process's latest pulse was not written. With a witness, either may be at fault.
    pub unwritten: Option<Error>,
}

#[doc(hidden)]
impl Nivis {
    /// The stores that the configuration names.
    pub fn parts(&self) -> Vec<Part> {
        let stores = &self.registry.context.stores;
        let windows = stores.has_window_store().then_some(Part::WindowStore);
        let witness = stores.has_witness().then_some(Part::Witness);
        [Part::Store].into_iter().chain(windows).chain(witness).collect()
    }

    /// Reads `part` over the connections that grants use, and no other part. This blocks.
    pub fn probe(&self, part: Part) -> Result<Probe> {
        let stores = &self.registry.context.stores;
        let watch = if part == Part::WindowStore { stores.window_watch() } else { stores.watch() }?;
        if part == Part::Witness {
            let pair = watch.pair().ok_or_else(|| error!(Config, "no witness is configured"))?;
            let witness = pair.end(End::Witness);
            let head = Ok(Head::read(witness, Role::Main)?);
            let problem = WitnessInfo::of(&watch.known().0, Some(&head)).and_then(|it| it.problem);
            let refusal = problem.map(|problem| error!(Conflict, "{problem}"));
            return Ok(Probe { at: witness.describe(), lost: None, refusal, unwritten: None });
        }
        let store = watch.pair().map_or(&watch.store, |pair| pair.end(End::Store));
        // A store that keeps no records has no standing to read.
        if part == Part::Store
            && let Err(cause) = store.counter(CounterKind::Segment, "segment")
            // One that refuses only segments has still answered.
            && cause.kind() != ErrorKind::Config
        {
            return Err(cause);
        }
        let (standing, _) = Standing::read(store)?;
        Ok(Probe {
            at: store.describe(),
            lost: standing.lost,
            refusal: standing.mark(store).or_else(|| watch.demand_open(&standing).err()),
            unwritten: watch.failed_beat(),
        })
    }
}
