//! How layouts relate: which are the same, which may share worker ids, and which may follow one
//! that is used up.

use super::{Layout, Role};

/// The most bits of an ID that is not negative as an `i64`.
const MAX_BITS: u32 = 63;

#[doc(hidden)]
impl Layout {
    /// The bits of an ID that belong to `role`.
    pub fn mask(&self, role: Role) -> u64 {
        self.with_role(role).fold(0, |mask, field| mask | field.max() << field.shift())
    }

    /// Whether both give each bit the same role, whatever their fields are called.
    pub fn has_same_bits(&self, other: &Self) -> bool {
        let roles = [Role::Time, Role::Worker, Role::Sequence, Role::Gene];
        roles.into_iter().all(|role| self.mask(role) == other.mask(role))
    }

    /// Whether an ID that both can make holds the same tick and worker id in both. Their IDs then
    /// differ as long as they never hold one worker id at one time.
    pub fn can_share_workers(&self, other: &Self) -> bool {
        let places = |layout: &Self| {
            // A highest field may be of any width, since the bits above it are 0.
            let width = (!layout.sorts_by_time()).then(|| layout.time.bits());
            (layout.epoch, layout.tick_ms, layout.time.shift(), width, layout.mask(Role::Worker))
        };
        places(self) == places(other)
    }

    /// Advice on what can follow this layout without repeating its IDs.
    pub fn successor(&self) -> String {
        let last = self.max_id();
        let advice = if self.bits() >= MAX_BITS {
            format!(
                "no layout can follow it, since no ID is above {last}; for the same table, use a \
                 new generator name with a `prefix`, which makes its IDs text, and then any epoch"
            )
        } else if self.sorts_by_time() {
            // One more bit lasts as long again. Eight outlast a short layout that ended long ago.
            let bits = self.time.bits() + (MAX_BITS - self.bits()).min(8);
            let rest = self.fields[1..].iter().map(|f| format!(",{}:{}", f.name(), f.bits()));
            format!(
                "copy its settings to a new generator name, add `space` with the old name unless \
                 it has one, and set layout = \"time:{bits}{}\", epoch = {}, tick = \"{}ms\"",
                rest.collect::<String>(),
                self.epoch.0,
                self.tick_ms
            )
        } else {
            format!(
                "use a new generator name with layout = \"twitter\", above = \"{last}\", and keep \
                 `above` for good"
            )
        };
        format!("a later epoch repeats its IDs, and suits only a new table; {advice}")
    }
}
