//! Serials that print the same text must take it from one counter, in one way.
//!
//! - One with another stride would issue the values that the other leaves to another system.
//! - One with another reset would count the same text on another counter.

use nivis_core::pattern::Pattern;
use nivis_core::zone::Zone;
use nivis_core::{Result, bail};

use super::SerialRecipe;
use crate::grant::range::{CounterKind, Wish, orderings};
use crate::kinds::Space;
use crate::kinds::definition::{Definition, SEPARATE, SPACE};
use crate::store::{FORMAT, Store};

/// A recorded serial.
pub(crate) struct Sharer {
    pub name: String,
    pub space: String,
    pub pattern: Pattern,
    pub zone: Zone,
}

impl Sharer {
    /// Every recorded serial whose counters are named as those of `space` are.
    pub fn all(store: &Store, space: &Space) -> Result<Vec<Self>> {
        let all = Definition::all(store)?;
        let is_separate =
            |space| all.iter().any(|(name, its)| name == space && its.get(SEPARATE).is_some());
        let serials = all.iter().filter(|(_, its)| its.get("kind") == Some("serial"));
        let sharers =
            serials.filter_map(|(name, its)| {
                let (theirs, pattern) = (its.get(SPACE).unwrap_or(name), its.pattern()?);
                // A zone that is unknown here is taken for the one whose days end last.
                let zone =
                    Zone::parse(its.get("timezone")?).or_else(|_| Zone::parse("-12:00")).ok()?;
                (theirs == space.name || !(space.is_separate || is_separate(theirs)))
                    .then(|| Self { name: name.clone(), space: theirs.to_owned(), pattern, zone })
            });
        Ok(sharers.collect())
    }

    /// Refuses a serial of `space` that could print what a recorded one does, from another counter.
    pub fn check_resets(ours: &Pattern, store: &Store, space: &Space) -> Result<()> {
        Self::all(store, space)?.iter().try_for_each(|it| check_reset(ours, &it.name, &it.pattern))
    }
}

impl SerialRecipe {
    /// Refuses a new serial that could print what a recorded one does, with another stride or reset.
    pub fn check_new(&self, store: &Store, space: &Space) -> Result<()> {
        let kind = CounterKind::Serial;
        let ours = Wish::from(self.plan).check(store, kind, &space.name)?.stride;
        self.check_ledgers_beside(store, space)?;
        for Sharer { name, space: theirs, pattern, .. } in Sharer::all(store, space)? {
            self.check_reset_beside(&name, &pattern)?;
            if !space.is_separate
                && pattern.may_share_a_stem_with(&self.pattern)
                && let Some(recorded) = orderings::read(store, kind, &theirs)?
                && recorded.stride != ours
            {
                bail!(
                    Conflict,
                    "it has {ours}, but can print the same text as the serial {name:?}, which has \
                     {}; give it those too, or a `pattern` that begins with other text",
                    recorded.stride
                );
            }
        }
        Ok(())
    }

    /// Comes at each start, once the definition is recorded. Of two serials that were recorded at the
    /// same moment, at least one then sees the other.
    pub(super) fn check_recorded(&self, store: &Store, space: &Space) -> Result<()> {
        // The first release knows of no reset, and would record a serial that prints the same text.
        if self.pattern.reset().is_some() && store.format()? < FORMAT {
            store.set_format(FORMAT)?;
        }
        Sharer::check_resets(&self.pattern, store, space)
    }

    /// Refuses to run beside the serial `name`, if each could print one text from its own counter.
    pub fn check_reset_beside(&self, name: &str, theirs: &Pattern) -> Result<()> {
        check_reset(&self.pattern, name, theirs)
    }
}

fn check_reset(ours: &Pattern, name: &str, theirs: &Pattern) -> Result<()> {
    if ours.may_count_a_stem_apart_from(theirs) {
        bail!(
            Conflict,
            "it can print the same text as the serial {name:?}, but their counts start again at \
             different times, so they would repeat each other's numbers; use a new generator \
             name, and a `pattern` that begins with text that no ID of {name:?} can begin with"
        );
    }
    Ok(())
}
