//! The witness's part in pruning. It forgets which values of a pruned period it granted, so it must
//! refuse them all, even to a store that has gone back to before the pruning.

use nivis_core::witness::{Seen, Slot};
use nivis_core::{Result, bail};

use super::slots::Place;
use super::{Head, Pair};
use crate::state::Cutoff;
use crate::store::CounterKind;

impl Pair {
    /// Writes `cutoff` into the witness's head.
    pub fn keep_cutoff(&self, cutoff: &Cutoff) -> Result<()> {
        let new = cutoff.clone();
        Head::update(&self.witness, self.role, move |head| drop(new.join(&mut head.cutoffs)))?;
        let kept = self.cutoffs(CounterKind::Serial)?;
        let mut wanted = kept.clone();
        cutoff.join(&mut wanted);
        if wanted != kept {
            bail!(Unavailable, "the witness is being changed, or has lost writes; try again");
        }
        Ok(())
    }

    /// The witness's cutoffs for counters of this kind.
    pub fn cutoffs(&self, kind: CounterKind) -> Result<Vec<Cutoff>> {
        if kind != CounterKind::Serial {
            return Ok(Vec::new());
        }
        Ok(Head::read(&self.witness, self.role)?.map(|head| head.cutoffs).unwrap_or_default())
    }
}

/// The witness's record of a counter, which grants nothing once its period is pruned. That the record
/// exists proves nothing, since a levelling may have put an old state of it back.
pub(super) struct Unpruned<'a> {
    pub pair: &'a Pair,
    pub kind: CounterKind,
    pub name: &'a str,
    pub place: Place<'a>,
}

impl Slot<Seen> for Unpruned<'_> {
    async fn read(&mut self) -> Result<Option<Seen>> {
        Slot::<Seen>::read(&mut self.place).await
    }

    async fn swap(&mut self, expected: Option<&Seen>, new: &Seen) -> Result<bool> {
        Cutoff::demand_open(&self.pair.cutoffs(self.kind)?, self.name)?;
        self.place.swap(expected, new).await
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use std::sync::Arc;

    use nivis_core::pattern::{Pattern, Purpose};

    use super::super::{Intent, Role};
    use super::*;
    use crate::state::Standing;
    use crate::store::CounterKind::Serial;

    #[test]
    fn a_witness_refuses_a_pruned_period_to_a_store_that_has_forgotten_the_pruning() {
        let folder = tempfile::tempdir().unwrap();
        let open = |name| crate::store::open(&format!("sqlite:{}/{name}", folder.path().display()));
        let pair = Arc::new(Pair::new(open("a").unwrap(), open("b").unwrap(), Role::Main, None));
        pair.agree(Intent::Serve).unwrap();
        let pattern = Pattern::parse("{yyyy}-{seq}", Purpose::Serial).unwrap();
        let cutoff = Cutoff::new(String::new(), &pattern, "2026-01-01".parse().unwrap());
        pair.keep_cutoff(&cutoff).unwrap();
        let store = pair.layered();
        for name in ["2025-{}", "2026-{}"] {
            assert!(store.create_counter(Serial, name, 1, 1).unwrap());
        }
        let refusal = store.advance(Serial, "2025-{}", 1).unwrap_err();
        assert!(refusal.to_string().contains("was pruned"), "{refusal}");
        assert_eq!(store.advance(Serial, "2026-{}", 1), Ok(Some(1..2)));
        pair.sync(Intent::Serve).unwrap();
        assert_eq!(Standing::read(&store).unwrap().0.cutoffs, [cutoff]);
        let stale = Seen::below(1, 1).to_text();
        assert!(pair.witness.swap("seen", &Serial.key("2025-{}"), None, &stale).unwrap());
        assert!(store.advance(Serial, "2025-{}", 1).is_err());
    }
}
