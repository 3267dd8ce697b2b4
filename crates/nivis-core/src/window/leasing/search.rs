//! Finds a worker id to claim.

use std::collections::{BTreeMap, BTreeSet};

use super::lease::Lease;
use super::{Leaser, Poll, Request, Tenure, WorkerRecord};
use crate::error;
use crate::time::{MonoMs, Reading, UnixMs};
use crate::window::{Demand, Notice, Rules};

/// How often to look again while every worker id is taken.
const LOOK_AGAIN_MS: i64 = 200;

/// The longest wait for the end of a tick that a released worker id was last used in.
const MAX_TICK_WAIT_MS: i64 = 1000;

/// The records of the allowed worker ids.
pub(super) type Listing = BTreeMap<u64, WorkerRecord>;

#[derive(Debug)]
pub(super) struct Search {
    since: MonoMs,
    /// Whether it only seeks a better id than one that is held, and so can take its time.
    is_leisurely: bool,
    /// The store's records, until they prove stale. A stale one only makes a swap fail.
    listing: Option<Listing>,
    list_at: MonoMs,
    lost_races: u32,
    /// Whether a listing has shown no id to take.
    was_vain: bool,
    /// For each pinned id, the token of the write last seen, and when it was first seen.
    watched: BTreeMap<u64, (u64, MonoMs)>,
}

impl Search {
    pub fn lost_race(&mut self) {
        self.listing = None;
        self.lost_races = self.lost_races.saturating_add(1);
    }

    pub fn was_vain(&self) -> bool {
        self.was_vain
    }

    /// For how long a pinned id's record has been seen unchanged.
    fn still_ms(&self, worker: u64, now: MonoMs) -> i64 {
        self.watched.get(&worker).map_or(0, |seen| now - seen.1)
    }
}

impl Leaser {
    pub(super) fn listed(
        &mut self,
        records: Vec<(u64, WorkerRecord)>,
        now: Reading,
        demand: Demand,
    ) {
        let demand = self.demand_on_claims(demand);
        let listing: Listing =
            records.into_iter().filter(|(worker, _)| self.rules.workers.contains(worker)).collect();
        let busy =
            listing.iter().filter(|(_, record)| !self.rules.is_free(record, now.wall, demand));
        let reserved = self.reserved.taken.range(self.rules.workers.clone());
        let unavailable: BTreeSet<_> = busy.map(|(worker, _)| worker).chain(reserved).collect();
        let allowed = self.rules.workers.end() - self.rules.workers.start() + 1;
        self.free_workers = allowed - unavailable.len() as u64;
        let Some(search) = &mut self.search else { return };
        for (&worker, record) in listing.iter().filter(|_| self.rules.pinned) {
            let seen = search.watched.entry(worker).or_insert((record.token, now.mono));
            if seen.0 != record.token {
                *seen = (record.token, now.mono);
                if !record.current.released && !self.leases.iter().any(|l| l.worker == worker) {
                    self.obstacle = Some(error!(
                        NoWorker,
                        "worker {worker} is in use by {}; stop that process, pin another worker, \
                         or replace `worker` with a `worker_range`, taking only ids that no other \
                         store or system uses",
                        record.current.holder
                    ));
                }
            }
        }
        search.listing = Some(listing);
    }

    /// The next step of the search, which begins here if need be.
    pub(super) fn search(&mut self, now: Reading, demand: Demand) -> Poll {
        let is_leisurely = self.is_complete();
        let ongoing = self.search.take().filter(|search| search.is_leisurely == is_leisurely);
        let mut search = ongoing.unwrap_or_else(|| Search {
            is_leisurely,
            since: now.mono,
            listing: None,
            list_at: now.mono,
            lost_races: 0,
            was_vain: false,
            watched: BTreeMap::new(),
        });
        let poll = self.search_step(&mut search, now, self.demand_on_claims(demand));
        self.search = Some(search);
        poll
    }

    /// A worker id that is claimed for a switch need not lie above the IDs made so far.
    fn demand_on_claims(&self, demand: Demand) -> Demand {
        let first = self.rules.first_tick;
        if self.is_switching { Demand { position: first, first_unused: first } } else { demand }
    }

    fn search_step(&mut self, search: &mut Search, now: Reading, demand: Demand) -> Poll {
        let Some(mut listing) = search.listing.take() else {
            return if now.mono < search.list_at {
                Poll::Sleep(search.list_at)
            } else {
                Poll::Ask(Request::List)
            };
        };
        if let Some(worker) = self.choose(search, &listing, now, demand) {
            // Start above the horizon of every free id. Processes that run one after another then
            // give rising IDs, even when a lower worker id has come free in between.
            let free =
                listing.values().filter(|record| self.rules.is_free(record, now.wall, demand));
            let ended = free.map(|record| record.current.horizon).fold(now.wall, Ord::max);
            let start = self.rules.geometry.tick_of(ended).max(demand.first_unused);
            let found = listing.remove(&worker);
            search.listing = Some(listing);
            return Poll::Ask(self.claim(worker, found, start, now.mono));
        }
        let is_short = !self.is_complete();
        let is_news = !std::mem::replace(&mut search.was_vain, true);
        if is_short {
            let (waited_ms, still_ms) = (now.mono - search.since, |w| search.still_ms(w, now.mono));
            let none_free = || self.none_free(&listing, now.wall, demand);
            match self.patience_ms(&listing, waited_ms, still_ms, now.wall, demand) {
                Some(at_most_ms) if is_news => {
                    self.note(Notice::Waiting { none_free: none_free(), at_most_ms })
                }
                Some(_) => {}
                None => self.obstacle = Some(self.give_up(&none_free())),
            }
        } else if is_news && self.is_switching {
            self.note(Notice::CannotSwitch);
        }
        self.store_is_well();
        search.list_at = now.mono + if is_short { LOOK_AGAIN_MS } else { self.renew_ms };
        Poll::Sleep(search.list_at)
    }

    fn choose(
        &mut self,
        search: &Search,
        listing: &Listing,
        now: Reading,
        demand: Demand,
    ) -> Option<u64> {
        // Nodes that start together spread out, so that a race costs each few writes.
        let skip = self.random.usize(..1 << search.lost_races.saturating_sub(1).min(10));
        let is_replacing = self.is_complete();
        let (low, high) = (*self.rules.workers.start(), *self.rules.workers.end());
        let low = if is_replacing { low.max(self.reserved.near) } else { low };
        let in_order =
            (low..=high).map(|n| if self.rules.descending { high - (n - low) } else { n });
        let mut allowed = in_order.filter(|worker| {
            !self.reserved.taken.contains(worker)
                && !self.leases.iter().any(|l| l.worker == *worker)
        });
        if self.rules.pinned {
            let is_abandoned = |worker: &u64, record: &WorkerRecord| {
                let still_ms = search.still_ms(*worker, now.mono);
                let Tenure { holder, horizon, .. } = &record.current;
                let is_neighbour = holder.host == self.holder.host && *holder != self.holder;
                record.current.released
                    || (self.rules.is_rehearsal && (is_neighbour || *horizon <= now.wall))
                    || still_ms >= record.window_ms
                    || record.current.horizon + self.rules.max_skew_ms <= now.wall
            };
            return allowed.find(|w| listing.get(w).is_none_or(|record| is_abandoned(w, record)));
        }
        let mut free = allowed
            .filter(|w| listing.get(w).is_none_or(|r| self.rules.is_free(r, now.wall, demand)));
        let unpinned = free.clone().filter(|w| listing.get(w).is_none_or(|record| !record.pinned));
        unpinned.take(skip + 1).last().or_else(|| free.next())
    }

    fn claim(
        &mut self,
        worker: u64,
        found: Option<WorkerRecord>,
        mut start: UnixMs,
        now: MonoMs,
    ) -> Request {
        let geometry = &self.rules.geometry;
        if let Some(found) = &found {
            start = start.max(geometry.tick_of(found.current.horizon + (geometry.tick_ms - 1)));
        }
        let horizon = start + self.rules.window_ms;
        let (id, holder) = (self.random.u64(..), self.holder.clone());
        let tenure = Tenure { id, holder, start, horizon, released: false };
        let (window_ms, pinned) = (self.rules.window_ms, self.rules.pinned);
        let ours = WorkerRecord::succeeding(found.as_ref(), tenure, window_ms, pinned);
        let mut lease = Lease::new(worker, found, ours);
        let request = lease.request(horizon, self.random.u64(..), now);
        self.leases.push(lease);
        request
    }
}

impl Rules {
    /// Whether a record's id can be had without waiting and without putting our IDs far ahead.
    pub(super) fn is_free(&self, record: &WorkerRecord, now: UnixMs, demand: Demand) -> bool {
        // The `above` setting can put a generator ahead of the clock. It must then accept horizons
        // that are ahead too, or it would pass over the ids that it released itself, at each start.
        let ahead_ms = (demand.position - now - self.reach_ms()).max(0);
        // Waiting out a short tick keeps IDs rising across a restart. A long one is not worth it.
        let wait_ms = self.geometry.tick_ms.min(MAX_TICK_WAIT_MS);
        let reach_ms = self.max_lead_ms + wait_ms + ahead_ms.saturating_mul(2);
        let limit = if record.current.released { now + reach_ms } else { now };
        record.current.horizon <= limit
    }
}
