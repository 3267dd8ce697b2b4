//! Keeps off the worker ids of another system, such as a Leaf cluster that shares the layout.

use std::collections::BTreeSet;

use super::Leaser;
use crate::error;
use crate::window::Notice;

/// Worker ids that another system hands out from 0 upward.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reserved {
    /// The ids that it has handed out. They are never claimed, and are dropped at once if held.
    pub taken: BTreeSet<u64>,
    /// It may soon reach the ids below this one, so they are left as soon as a higher one is free.
    pub near: u64,
}

impl Leaser {
    /// Avoids these ids from now on. The caller must [release](Self::release) the taken ones.
    pub fn reserve(&mut self, reserved: Reserved) {
        let is_newly_near = |worker: &u64| (self.reserved.near..reserved.near).contains(worker);
        let crowded: Vec<_> =
            self.held().filter(|w| is_newly_near(w) || reserved.taken.contains(w)).collect();
        crowded.into_iter().for_each(|worker| self.note(Notice::Crowded { worker }));
        if self.rules.pinned
            && let Some(worker) = reserved.taken.range(self.rules.workers.clone()).next()
        {
            let problem =
                "is reserved by another system; pin one that no other store or system uses";
            self.obstacle = Some(error!(NoWorker, "worker {worker} {problem}"));
        }
        self.reserved = reserved;
    }

    /// Whether it wants another worker id, to fill a lane, to replace an id that is near, or to switch.
    pub(super) fn wants_worker(&self) -> bool {
        let near = if self.rules.pinned { 0 } else { self.reserved.near };
        let is_short = self.held().filter(|&worker| worker >= near).count() < self.rules.lanes;
        !self.closed && (is_short || self.is_switching)
    }

    /// The worker id to [release](Self::release) because a higher one has replaced it.
    pub fn surplus(&self) -> Option<u64> {
        self.held().min().filter(|_| self.held().count() > self.rules.lanes)
    }
}
