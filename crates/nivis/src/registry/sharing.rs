//! The ways in which some generators reach the numbers of others. A server that gives each client
//! its own generators must close them.

use crate::kinds::{Defined, SerialRecipe, Stems};
use crate::{Details, Nivis};

/// `is_own` says which names are one client's. Nothing here touches the store.
#[doc(hidden)]
impl Nivis {
    /// The spaces in which only generators of others are, or were, configured. The tag or the
    /// built-in generator of such a name takes from their grants.
    pub fn spaces_of_others(&self, is_own: impl Fn(&str) -> bool) -> Vec<String> {
        let registry = &self.registry;
        let configured = || self.configured.iter().map(|name| (name, &registry.defined[name]));
        let is_open =
            |space: &str| configured().any(|(name, it)| it.space == space && is_own(name));
        let all = configured().chain(&registry.written.removed);
        let foreign = all.filter(|(name, it)| !is_own(name) && !is_open(&it.space));
        foreign.map(|(_, it)| it.space.clone()).collect()
    }

    /// Each own serial, with each configured one of others that may share a counter with it.
    pub fn serials_of_others(&self, is_own: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        let own = self.registry.defined.keys().filter(|name| is_own(name));
        let mut pairs = Vec::new();
        for (name, ours) in own.filter_map(|name| Some((name, self.common_serial(name)?))) {
            let may_share = |other: &&String| {
                let theirs = self.common_serial(other);
                theirs.is_some_and(|it| ours.pattern.may_share_a_stem_with(&it.pattern))
            };
            let others = self.configured.iter().filter(|other| !is_own(other)).filter(may_share);
            pairs.extend(others.map(|other| (name.clone(), other.clone())));
        }
        pairs
    }

    /// Whether a call of the serial `name` with these details counts on a counter of `other`.
    pub fn leads_to(&self, name: &str, details: Details<'_>, other: &str) -> bool {
        let now = self.registry.context.host.clock.wall();
        self.is_counter_of(
            other,
            self.common_serial(name).and_then(|it| it.stems(now, details).ok()),
        )
    }

    /// Whether it is the key that [leads](Self::leads_to) there: it spells a part of the other's fixed
    /// text, so that an unlike key would not.
    pub fn key_leads_to(&self, name: &str, details: Details<'_>, other: &str) -> bool {
        let with_unlike_key = || {
            let (ours, now) = (self.common_serial(name)?, self.registry.context.host.clock.wall());
            let unlike = ours.pattern.key_unlike(ours.pattern.key(details.key).ok()?);
            let time = ours.stems(now, details).ok()?.time;
            ours.stems_of(time, ours.pattern.key(Some(&unlike)).ok()?).ok()
        };
        details.key.is_some()
            && self.leads_to(name, details, other)
            && !self.is_counter_of(other, with_unlike_key())
    }

    fn is_counter_of(&self, name: &str, stems: Option<Stems>) -> bool {
        let both = self.common_serial(name).zip(stems);
        both.is_some_and(|(serial, stems)| serial.pattern.has_stem(&stems.counter.to_string()))
    }

    /// The serial `name`, unless its counters are separate. That is up to the founder of its space.
    fn common_serial(&self, name: &str) -> Option<&SerialRecipe> {
        let all = &self.registry.defined;
        let (defined, serial) = all.get(name).and_then(|it| Some((it, it.serial()?)))?;
        let founder = all.get(&defined.space).and_then(Defined::serial).unwrap_or(serial);
        (!founder.is_separate).then_some(serial)
    }
}
