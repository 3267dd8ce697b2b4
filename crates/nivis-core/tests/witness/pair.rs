//! One process's view of the two stores, in the terms that the witness's steps ask for.

use std::ops::Range;
use std::rc::Rc;

use nivis_core::window::WorkerRecord;
use nivis_core::witness::{Alarm, Counter, Seen, Slot};
use nivis_core::{Result, bail};

use crate::stores::{Link, MAIN, Shared};

/// A rule that is broken on purpose, to show that it is needed and that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    NoWitness,
    /// A grant is judged by what the witness held before the main store was written.
    JudgesBeforehand,
    /// The witness drops intervals without closing the values in them.
    ForgetsOldIntervals,
    /// The witness records every grant, and refuses none.
    NeverJudges,
    /// A release is written to the witness whoever holds the worker id there.
    ReleasesBlindly,
    /// The witness keeps a single high-water mark for a counter.
    KeepsOnlyTheTop,
    /// A node goes by a record of the witness that it once knew, and reads it only after a lost swap.
    SkipsTheFirstRead,
    /// A new witness is filled before nodes that lack it are shut out.
    SeedsFirst,
    /// One store forgets before the other's loss has been levelled.
    BothForget,
    /// A call is under way from before the main store is level again until the witness forgets.
    OneCallSpansBothLosses,
    /// The main store goes back to before a change of witness, while nodes with the old
    /// configuration still run.
    UndoesFence,
}

#[derive(Clone)]
pub struct Pair {
    pub network: Shared,
    /// The witness in this process's configuration.
    pub witness: Option<usize>,
    pub flaw: Flaw,
}

impl Pair {
    pub fn link(&self, store: usize) -> Link {
        Link { network: Rc::clone(&self.network), store }
    }

    /// Fails unless the main store names this process's witness.
    pub async fn agree(&self) -> Result<()> {
        if self.link(MAIN).read(|main| main.witness).await? != self.witness {
            self.network.borrow_mut().events.note("fenced out", true);
            bail!(Unavailable, "the store names another witness");
        }
        Ok(())
    }

    /// The counter in the main store. An advance takes `by` values.
    pub fn counter(&self, by: i64) -> MainCounter {
        MainCounter { link: self.link(MAIN), witness: self.witness, by }
    }

    pub fn seen(&self) -> Option<SeenSlot> {
        Some(SeenSlot { link: self.link(self.witness?), flaw: self.flaw, recalls: false })
    }

    /// The record of a worker id in the main store, and in the witness.
    pub fn worker(&self, worker: u64) -> (WorkerSlot, Option<WorkerSlot>) {
        let slot = |store, flaw| WorkerSlot { link: self.link(store), at: worker as usize, flaw };
        (slot(MAIN, Flaw::None), self.witness.map(|witness| slot(witness, self.flaw)))
    }
}

impl Alarm for Pair {
    async fn raise(&mut self) {
        let network = &mut *self.network.borrow_mut();
        assert!(network.has_main_forgotten || self.flaw != Flaw::None, "a false alarm");
        network.events.note("alarm", true);
    }
}

pub struct MainCounter {
    link: Link,
    witness: Option<usize>,
    by: i64,
}

impl Counter for MainCounter {
    async fn advance(&mut self) -> Result<Option<Range<i64>>> {
        let (witness, by) = (self.witness, self.by);
        let write = self.link.write(move |main| {
            let start = main.next.filter(|_| main.witness == witness)?;
            Some(start..*main.next.insert(start + by))
        });
        write.await
    }

    async fn next(&mut self) -> Result<Option<i64>> {
        self.link.read(|main| main.next).await
    }

    async fn restore(&mut self, seen: &Seen) -> Result<()> {
        let top = Some(seen.top());
        self.link.write(move |main| main.next = main.next.max(top)).await
    }
}

pub struct SeenSlot {
    link: Link,
    flaw: Flaw,
    /// Whether the next read gives what the witness held a few writes ago.
    pub recalls: bool,
}

impl Slot<Seen> for SeenSlot {
    async fn read(&mut self) -> Result<Option<Seen>> {
        if std::mem::take(&mut self.recalls) {
            let backups = &self.link.network.borrow().stores[self.link.store].backups;
            return Ok(backups.iter().rev().nth(5).and_then(|old| old.seen.as_deref().cloned()));
        }
        let found = self.link.read(|witness| witness.seen.as_deref().cloned()).await?;
        Ok(found.filter(|_| self.flaw != Flaw::NeverJudges))
    }

    async fn swap(&mut self, expected: Option<&Seen>, new: &Seen) -> Result<bool> {
        let (expected, mut new, flaw) = (expected.cloned(), new.clone(), self.flaw);
        let write = self.link.write(move |witness| {
            match (flaw, witness.seen.as_deref()) {
                (Flaw::JudgesBeforehand | Flaw::NeverJudges, Some(found)) => {
                    new = found.closed_below(new.top());
                }
                (_, found) if found != expected.as_ref() => return false,
                (Flaw::KeepsOnlyTheTop, _) => new = new.closed_below(new.top()),
                (Flaw::ForgetsOldIntervals, _) => {
                    new.granted.drain(..new.granted.len().saturating_sub(1));
                }
                _ => {}
            }
            witness.seen = Some(Rc::new(new));
            true
        });
        write.await
    }
}

pub struct WorkerSlot {
    link: Link,
    at: usize,
    pub flaw: Flaw,
}

impl Slot<WorkerRecord> for WorkerSlot {
    async fn read(&mut self) -> Result<Option<WorkerRecord>> {
        let found = self.link.read(|store| store.workers[self.at].as_deref().cloned()).await?;
        Ok(found.filter(|_| self.flaw != Flaw::NeverJudges))
    }

    async fn swap(&mut self, expected: Option<&WorkerRecord>, new: &WorkerRecord) -> Result<bool> {
        let (at, expected, new) = (self.at, expected.cloned(), Rc::new(new.clone()));
        let is_blind = matches!(self.flaw, Flaw::JudgesBeforehand | Flaw::NeverJudges);
        let write = self.link.write(move |store| {
            let is_made = match (&store.workers[at], &expected) {
                _ if is_blind => true,
                (Some(found), Some(expected)) => found.is_same_write(expected),
                (found, expected) => found.is_none() && expected.is_none(),
            };
            if is_made {
                store.workers[at] = Some(new);
            }
            is_made
        });
        write.await
    }
}
