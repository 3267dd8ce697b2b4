//! The server's way to keys that expire, and the rule that a name is a key or a tag but never both.

use std::collections::HashSet;

use nivis_core::range::Ordering;
use nivis_core::{Result, bail};

use super::Registry;
use crate::Nivis;
use crate::grant::range::{CounterKind, marks, orderings};
use crate::kinds::Space;
use crate::state::Region;
use crate::state::expiring::{Act, Gate, Keys, Outcome};
use crate::store::{CounterRow, each_page};

const SEGMENT: CounterKind = CounterKind::Segment;

struct NewKey<'a, Admit> {
    registry: &'a Registry,
    name: &'a str,
    admit: Admit,
}

impl<Admit: FnMut() -> Result<()>> Gate for NewKey<'_, Admit> {
    /// A tag that has vanished keeps its name, since its values are in use. One that has only its
    /// ordering is being made.
    fn is_tag(&mut self) -> Result<bool> {
        let (context, name) = (&self.registry.context, self.name);
        let store = context.stores.main()?;
        let exists = store.counter(SEGMENT, name)?.is_some();
        if exists {
            context.ranges.added(name);
        }
        Ok(exists
            || marks::read(&store, SEGMENT, name)?.is_some()
            || orderings::read(&store, SEGMENT, name)?.is_some())
    }

    fn admit(&mut self) -> Result<()> {
        Space::check_new_tag(&self.registry.context.stores.main()?, SEGMENT, self.name)?;
        (self.admit)()
    }
}

impl Registry {
    fn with_keys<T>(&self, work: impl FnOnce(Keys) -> Result<T>) -> Result<T> {
        let (host, stores) = (&self.context.host, &self.context.stores);
        let (watch, region) = (&*stores.watch()?, stores.region());
        work(Keys { watch, clock: &*host.clock, region, timeout: host.timeout })
    }

    /// Refuses to make a tag under the name of a key that is alive.
    pub(super) fn check_no_key(&self, tag: &str) -> Result<()> {
        if self.context.stores.main()?.keeps_records()
            && self.with_keys(|keys| keys.is_alive(tag))?
        {
            bail!(
                Conflict,
                "{tag:?} is a key that a Redis client made under expire = \"restart\", so it cannot \
                 be a tag too; give every server that setting, or choose another name"
            );
        }
        Ok(())
    }

    /// The same for a configured segment, which makes its own counter.
    pub(super) fn check_no_key_under(&self, generator: &str) -> Result<()> {
        let (tag, Some(_)) = self.tag(generator)? else { return Ok(()) };
        let watch = self.context.stores.watch()?;
        if watch.known().0.has_expiring_keys && watch.store.counter(SEGMENT, tag)?.is_none() {
            self.check_no_key(tag)?;
        }
        Ok(())
    }
}

/// Keys that expire. Calls that reach the store block.
#[doc(hidden)]
impl Nivis {
    /// Does `acts` to the key `name`, in order, with one write for them all. `admit` may refuse to
    /// have the key made. Gives `None`, and does nothing, if the name is a generator's or a tag's.
    pub fn act_on_key(
        &self,
        name: &str,
        acts: &[Act],
        admit: impl FnMut() -> Result<()>,
    ) -> Result<Option<Vec<Result<Outcome>>>> {
        let (registry, stores) = (&*self.registry, &self.registry.context.stores);
        let (tag, plan) = registry.tag(name)?;
        if plan.is_some() || registry.defined.contains_key(name) || !stores.main()?.keeps_records()
        {
            return Ok(None);
        }
        if acts.iter().any(|act| *act != Act::Read) {
            stores.admit(false)?;
        }
        registry.with_keys(|keys| keys.act(tag, acts, &mut NewKey { registry, name: tag, admit }))
    }

    /// Removes the keys that have expired from the store and its witness.
    pub fn remove_expired_keys(&self) -> Result<()> {
        self.registry.with_keys(|keys| keys.sweep())
    }

    /// How many strict tags and live keys the store holds: all that clients may have made.
    pub fn count_strict_counters(&self) -> Result<usize> {
        let store = self.registry.context.stores.main()?;
        let mut unseen = HashSet::new();
        orderings::each_tag(&store, |tag, recorded| {
            unseen.extend((recorded.ordering == Ordering::Strict).then(|| tag.to_owned()));
        })?;
        // A record outlives a row that was deleted by hand.
        let strict = unseen.len();
        if strict > 0 {
            let strike = |rows: Vec<CounterRow>| {
                let unretired = rows.iter().filter(|row| row.next < i64::MAX);
                unretired.for_each(|row| _ = unseen.remove(&row.name));
                Ok(())
            };
            each_page(|cursor| store.counter_page(SEGMENT, cursor), strike)?;
        }
        let tags = strict - unseen.len();
        Ok(tags + self.registry.with_keys(|keys| keys.count())?)
    }

    /// The region that the configuration names.
    pub fn region(&self) -> Option<Region> {
        self.registry.context.stores.region()
    }
}
