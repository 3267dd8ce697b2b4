//! Serials that print the same text share a counter, so they must agree on its stride. One that did
//! not would issue the values that the other leaves to another system.

use nivis_core::pattern::{Pattern, Purpose};
use nivis_core::{Result, bail};

use super::SerialRecipe;
use crate::grant::range::{CounterKind, Wish, orderings};
use crate::kinds::Space;
use crate::kinds::definition::{Definition, SEPARATE, SPACE};
use crate::store::Store;

impl SerialRecipe {
    /// Refuses a new serial that could share a counter with a recorded one of another stride.
    pub fn check_strides(&self, store: &Store, space: &Space) -> Result<()> {
        if space.is_separate {
            return Ok(());
        }
        let kind = CounterKind::Serial;
        let ours = Wish::from(self.plan).check(store, kind, &space.name)?.stride;
        let all = Definition::all(store)?;
        let is_separate =
            |space| all.iter().any(|(name, its)| name == space && its.get(SEPARATE).is_some());
        for (other, theirs) in all.iter().filter(|(_, its)| its.get("kind") == Some("serial")) {
            let its_space = theirs.get(SPACE).unwrap_or(other);
            if let Some(Ok(pattern)) =
                theirs.get("pattern").map(|p| Pattern::parse(p, Purpose::Serial))
                && pattern.may_share_a_stem_with(&self.pattern)
                && !is_separate(its_space)
                && let Some(recorded) = orderings::read(store, kind, its_space)?
                && recorded.stride != ours
            {
                bail!(
                    Conflict,
                    "it has {ours}, but can print the same text as the serial {other:?}, which has \
                     {}; give it those too, or a `pattern` that begins with other text",
                    recorded.stride
                );
            }
        }
        Ok(())
    }
}
