//! Keys that expire, as in Redis: counters that clients make, and that start again once their time
//! is up.
//!
//! They repeat values on purpose, so they are kept apart from tags. Each is one record, which holds
//! both its value and its deadline. One swap therefore decides whether an act belongs to the life
//! that is ending or to the next, and nothing about a key stays in a process's memory.

mod act;
mod cell;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, record};

pub use self::act::{Act, Count, DeadlineTest, Expiry, Outcome, ValueTest};
use self::cell::{Cell, Life};
use super::groups::EXPIRING;
use super::witness::End;
use super::{Region, Standing, Watch};
use crate::host::clock::Clock;
use crate::store::{FORMAT, Store};

/// How long a key stays in the store after its expiry. A node reads the store and its witness one
/// after the other, and must not miss both an expiry and a removal in between.
const LINGER_MS: i64 = 2000;
/// The store holds at most so many records for each key that the cap allows.
const RECORDS_PER_KEY: usize = 10;
/// The longest pause after a lost race for a key.
const MAX_PAUSE_MS: u64 = 32;

/// Decides whether a key that is absent may be made.
pub(crate) trait Gate {
    /// Whether its name belongs to a tag instead.
    fn is_tag(&mut self) -> Result<bool>;

    /// Refuses to have it made.
    fn admit(&mut self) -> Result<()>;
}

/// The keys of one store.
pub(crate) struct Keys<'a> {
    pub watch: &'a Watch,
    /// This host's, for a store that has no clock of its own.
    pub clock: &'a dyn Clock,
    pub region: Option<Region>,
    /// How long a call may go on losing races.
    pub timeout: Duration,
}

impl Keys<'_> {
    fn ends(&self) -> (&Store, Option<&Store>) {
        match self.watch.pair() {
            Some(pair) => (pair.end(End::Store), Some(pair.end(End::Witness))),
            None => (&self.watch.store, None),
        }
    }

    fn cell<'a>(&'a self, name: &'a str) -> Result<Cell<'a>> {
        let (store, witness) = self.ends();
        Cell::read(store, witness, name)
    }

    fn now(&self) -> Result<UnixMs> {
        Ok(self.watch.store.now()?.unwrap_or_else(|| self.clock.wall()))
    }

    pub fn is_alive(&self, name: &str) -> Result<bool> {
        let cell = self.cell(name)?;
        Ok(cell.life.is_some() && cell.count(self.now()?).is_some())
    }

    /// Does `acts` in order, with one write for them all. Gives `None` if the name is a tag's.
    pub fn act(
        &self,
        name: &str,
        acts: &[Act],
        gate: &mut impl Gate,
    ) -> Result<Option<Vec<Result<Outcome>>>> {
        let (began, mut pause_ms, mut admission) = (Instant::now(), 1, None);
        loop {
            let (standing, now) = (self.standing()?, self.now()?);
            let cell = self.cell(name)?;
            let found = cell.count(now);
            if found.is_none() && gate.is_tag()? {
                return Ok(None);
            }
            let mut count = found.map(|count| {
                let since = cell.life.as_ref().and_then(|life| life.recovered);
                Count { last: count.last.saturating_add(margin(&standing, since)), ..count }
            });
            let mut born = None;
            let apply = |act: &Act| {
                let before = count.filter(|count| count.is_alive(now));
                let after = act.apply(name, before, now, self.region)?;
                if before.is_none() && after.is_some() {
                    if found.is_none() {
                        admission.get_or_insert_with(|| gate.admit()).clone()?;
                    }
                    born = Some(now);
                }
                count = after.or(count);
                Ok(Outcome { before, after, now })
            };
            let outcomes = acts.iter().map(apply).collect();
            let Some(mut count) = count.filter(|&count| born.is_some() || Some(count) != found)
            else {
                return Ok(Some(outcomes));
            };
            // A deadline in the past is now, so that the record lingers like any other.
            count.deadline = count.deadline.map(|deadline| deadline.max(now));
            self.shut_out_older_nodes(&standing)?;
            let write = || cell.write(count, born, standing.recovered_at());
            if self.watch.granting(write).map_err(|cause| self.watch.explain(cause))?
                && self.standing()?.recovered_at() == standing.recovered_at()
            {
                // Whoever makes a tag writes and then looks for a key, so one of us sees the other.
                if found.is_none() && gate.is_tag()? {
                    let over = Count { deadline: Some(now), ..count };
                    self.cell(name)?.write(over, None, standing.recovered_at())?;
                    return Ok(None);
                }
                return Ok(Some(outcomes));
            }
            // Taking values twice only leaves a gap. Other acts would find their own work.
            if cell.has_landed.get()
                && !acts.iter().all(|act| matches!(act, Act::Take(_) | Act::Read))
            {
                bail!(
                    Unavailable,
                    "a change to the key {name:?} may not have been kept; try again"
                );
            }
            if began.elapsed() >= self.timeout {
                bail!(Unavailable, "other nodes keep changing the key {name:?}; try again");
            }
            pause_ms = MAX_PAUSE_MS.min(pause_ms * 2);
            std::thread::sleep(Duration::from_millis(fastrand::u64(..pause_ms)));
        }
    }

    /// The standing as last read, unless it stops every counter.
    fn standing(&self) -> Result<Standing> {
        let check = |standing: Standing| {
            self.watch.demand_open(&standing)?;
            standing.mark(&self.watch.store).map_or(Ok(standing), Err)
        };
        check(self.watch.known().0).or_else(|_| check(self.watch.refresh()?.0))
    }

    /// The first release would make a tag under a key's name, and count from 1 beside it.
    fn shut_out_older_nodes(&self, standing: &Standing) -> Result<()> {
        if standing.has_expiring_keys {
            return Ok(());
        }
        note_keys_in(&self.watch.store)
    }

    /// How many keys count toward the cap: those that are alive, unless many wait to be removed.
    pub fn count(&self) -> Result<usize> {
        let (now, all) = (self.now()?, counts(&self.watch.store)?);
        Ok(all
            .iter()
            .filter(|(_, count)| count.is_alive(now))
            .count()
            .max(all.len() / RECORDS_PER_KEY))
    }

    /// Removes the keys that have expired.
    pub fn sweep(&self) -> Result<()> {
        self.standing()?;
        let (cutoff, (store, witness)) = (self.now()? - LINGER_MS, self.ends());
        for end in [store].into_iter().chain(witness) {
            for (name, _) in counts(end)?.iter().filter(|(_, count)| !count.is_alive(cutoff)) {
                let cell = self.cell(name)?;
                if cell.count(cutoff).is_none() {
                    cell.remove()?;
                }
            }
        }
        Ok(())
    }
}

fn note_keys_in(store: &Store) -> Result<()> {
    store.set_format(FORMAT)?;
    Standing::update(store, |standing| {
        standing.has_expiring_keys = true;
        Ok(())
    })
}

/// What the recoveries after `since` add to a counter.
fn margin(standing: &Standing, since: Option<UnixMs>) -> i64 {
    let later = standing.recoveries.iter().filter(|recovery| Some(recovery.at) > since);
    later.map(|recovery| recovery.margin).fold(0, i64::saturating_add)
}

/// Every key in `store`, alive or not.
fn counts(store: &Store) -> Result<Vec<(String, Count)>> {
    let all = store.with_records().map_or(Ok(Vec::new()), |store| store.list(EXPIRING))?;
    all.into_iter().map(|(name, text)| Ok((name, record::decode::<Life>(&text)?.count))).collect()
}

/// Gives a store and its witness all that either knows of each key.
pub(super) fn level(store: &Store, witness: &Store) -> Result<()> {
    let list = |end: &Store| end.list(EXPIRING).map(HashMap::<_, _>::from_iter);
    let (theirs, ours) = (list(witness)?, list(store)?);
    if !theirs.is_empty() && !Standing::read(store)?.0.has_expiring_keys {
        note_keys_in(store)?;
    }
    let names =
        ours.keys().chain(theirs.keys()).filter(|name| ours.get(*name) != theirs.get(*name));
    let names = BTreeSet::from_iter(names);
    names.into_iter().try_for_each(|name| Cell::read(store, Some(witness), name)?.level().map(drop))
}
