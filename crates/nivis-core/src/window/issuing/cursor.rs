//! Walks through the granted *places*: each is a tick, a worker id and a sequence number.
//!
//! 1. Every place handed out lies inside a grant.
//! 2. Places only rise, by tick, then worker, then sequence. With one lane a tick has one worker,
//!    so IDs rise even where the worker bits are below the sequence.

use crate::time::{MonoMs, Reading, UnixMs};
use crate::window::{Grant, Rules};

/// Consecutive sequence numbers of one worker in one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The start of the tick.
    pub tick: UnixMs,
    /// The worker id.
    pub worker: u64,
    /// The first sequence number.
    pub sequence: u64,
    /// How many there are.
    pub count: u64,
}

/// Where the next ID would go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub tick: UnixMs,
    pub worker: u64,
    /// `None` if the clock moved to this tick, so that the sequence may start anywhere.
    pub sequence: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Cursor {
    /// In order of worker id.
    grants: Vec<Grant>,
    /// The last span handed out.
    last: Option<Span>,
    /// No later ID is below this tick.
    floor: UnixMs,
    /// The logical clock, which never steps back. It stands in while the wall clock is behind it.
    logical: UnixMs,
    logical_at: MonoMs,
}

/// All that taking a span changes in a [`Cursor`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark(Option<Span>, UnixMs, MonoMs);

impl Cursor {
    pub fn new(rules: &Rules, now: MonoMs) -> Self {
        let (floor, logical) = (rules.first_tick, UnixMs(i64::MIN));
        Self { grants: Vec::new(), last: None, floor, logical, logical_at: now }
    }

    /// The latest tick that was used, or must be used next.
    pub fn position(&self) -> UnixMs {
        self.last.map_or(self.floor, |last| last.tick.max(self.floor))
    }

    /// The first tick above every ID so far.
    pub fn first_unused(&self, rules: &Rules) -> UnixMs {
        self.last.map_or(self.floor, |last| self.floor.max(last.tick + rules.geometry.tick_ms))
    }

    /// The furthest horizon among the grants.
    pub fn horizon(&self) -> Option<UnixMs> {
        self.grants.iter().map(|grant| grant.horizon).max()
    }

    /// Adds or extends a grant. No later ID, on any lane, is below its start.
    pub fn grant(&mut self, grant: Grant, rules: &Rules, now: Reading) {
        match self.grants.binary_search_by_key(&grant.worker, |known| known.worker) {
            Ok(at) => self.grants[at] = grant,
            Err(at) => self.grants.insert(at, grant),
        }
        self.floor = self.floor.max(grant.start);
        if grant.start > now.wall + rules.reach_ms() && grant.start > self.logical {
            (self.logical, self.logical_at) = (grant.start, now.mono);
        }
    }

    pub fn keep_grants(&mut self, keep: impl Fn(u64) -> bool) {
        self.grants.retain(|grant| keep(grant.worker));
    }

    /// The lowest granted place above the last ID and at or after the tick `target`.
    pub fn next_place(&self, target: UnixMs, rules: &Rules) -> Option<Place> {
        let target = target.max(self.floor);
        let Some(last) = self.last else { return self.first_place_from(target, None) };
        let next_sequence = last.sequence + last.count;
        let is_full = next_sequence == rules.geometry.sequences;
        let next_tick = last.tick + rules.geometry.tick_ms;
        if target > last.tick {
            return self.first_place_from(target, (is_full && target == next_tick).then_some(0));
        }
        let covering = self.grants.iter().filter(|g| (g.start..g.horizon).contains(&last.tick));
        for &Grant { worker, .. } in covering {
            if worker == last.worker && !is_full {
                return Some(Place { tick: last.tick, worker, sequence: Some(next_sequence) });
            }
            if worker > last.worker && rules.lanes > 1 {
                return Some(Place { tick: last.tick, worker, sequence: Some(0) });
            }
        }
        self.first_place_from(next_tick, Some(0))
    }

    fn first_place_from(&self, tick: UnixMs, sequence: Option<u64>) -> Option<Place> {
        let open = self.grants.iter().filter(|grant| tick.max(grant.start) < grant.horizon);
        let (tick, worker) = open.map(|grant| (tick.max(grant.start), grant.worker)).min()?;
        Some(Place { tick, worker, sequence })
    }

    /// The clock that the lead is measured from: the wall clock, or the logical one while that is
    /// ahead. The logical one moves no faster than real time, and no further than IDs need.
    pub fn pace(&mut self, now: Reading, rules: &Rules) -> UnixMs {
        if self.logical > now.wall {
            let needed = self.logical.max(self.position() + rules.geometry.tick_ms);
            self.logical = needed.min(self.logical + (now.mono - self.logical_at).max(0));
        }
        (self.logical, self.logical_at) = (self.logical.max(now.wall), now.mono);
        self.logical
    }

    pub fn advance(&mut self, span: Span) {
        self.last = Some(span);
    }

    pub fn mark(&self) -> Mark {
        Mark(self.last, self.logical, self.logical_at)
    }

    pub fn go_back_to(&mut self, mark: Mark) {
        Mark(self.last, self.logical, self.logical_at) = mark;
    }

    pub fn give_back(&mut self, unused: u64) {
        if let Some(last) = &mut self.last {
            last.count -= unused;
        }
    }
}
