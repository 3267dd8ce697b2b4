//! The ways in which some generators reach the numbers of others. A server that gives each client
//! its own generators must close them.

use crate::kinds::{Defined, SerialRecipe};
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

    /// Whether it is the key in `details` that takes the serial `name` to a counter of `other`: the
    /// key spells a part of that one's fixed text.
    pub fn key_leads_to(&self, name: &str, details: Details<'_>, other: &str) -> bool {
        let serials = self.common_serial(name).zip(self.common_serial(other));
        let Some(((ours, theirs), key)) = serials.zip(details.key) else { return false };
        let now = self.registry.context.host.clock.wall();
        let leads_there = |key: &str| {
            let stems = ours.stems(now, details.key(Some(key))).ok()?;
            Some(theirs.pattern.has_stem(&stems.counter.to_string()))
        };
        let unlike: String = key.chars().map(|c| if c == 'Z' { 'Q' } else { 'Z' }).collect();
        leads_there(key) == Some(true) && leads_there(&unlike) == Some(false)
    }

    /// The serial `name`, unless its counters are separate. That is up to the founder of its space.
    fn common_serial(&self, name: &str) -> Option<&SerialRecipe> {
        let all = &self.registry.defined;
        let (defined, serial) = all.get(name).and_then(|it| Some((it, it.serial()?)))?;
        let founder = all.get(&defined.space).and_then(Defined::serial).unwrap_or(serial);
        (!founder.is_separate).then_some(serial)
    }
}
