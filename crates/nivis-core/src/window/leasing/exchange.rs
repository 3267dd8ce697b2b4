//! The conversation with the store: what to ask next, and what each reply means.

use super::lease::{Lease, Verdict};
use super::timekeeper::ASK_TIME_MS;
use super::{Leaser, Tenure, WorkerRecord};
use crate::time::{MonoMs, Reading, UnixMs};
use crate::window::{Demand, Grant, Notice};
use crate::{Error, Result, error};

const FIRST_RETRY_MS: i64 = 25;
const LONGEST_RETRY_MS: i64 = 1000;

/// A lost swap is normally a race that another process won, and is followed up at once. So many
/// losses on one worker id, or on all of them together, count as a failure of the store.
const MAX_LOST_ON_ONE: u32 = 8;
const MAX_LOST_ON_ALL: u32 = 64;

/// What the driver, which makes the calls to the store, should do next.
#[derive(Debug)]
pub enum Poll {
    /// Make this call, then pass the reply to [`Leaser::handle`].
    Ask(Request),
    /// Poll again at this time, or sooner if [`Leaser::is_due`].
    Sleep(MonoMs),
    /// Stop: it is closed, and every worker id has been given back.
    Done,
}

/// A call to the store.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Request {
    /// Tell the time.
    Time,
    /// List the generator's worker records.
    List,
    /// Read one record.
    Read { worker: u64 },
    /// Write `new` if the record is still `expected`.
    Swap { worker: u64, expected: Option<WorkerRecord>, new: Box<WorkerRecord> },
}

/// The store's answer to the [`Request`] of the same name.
#[derive(Clone, Debug)]
pub enum Reply {
    /// Its time, if it has a clock.
    Time(Option<UnixMs>),
    /// Every record, by worker id.
    List(Vec<(u64, WorkerRecord)>),
    /// The record, if there is one.
    Read(Option<WorkerRecord>),
    /// Whether the write was made, and is durable.
    Swap(bool),
}

/// What a reply means for whoever issues.
#[derive(Debug)]
pub enum Outcome {
    /// The store made a write. The request stays under way until [`Leaser::accept`] takes it.
    Written(Written),
    /// Another process may have been granted the same ticks of this worker id. Stop issuing on it.
    Revoked(u64),
}

/// A claim, renewal or release that the store has acknowledged. It grants nothing yet.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The worker id.
    pub worker: u64,
    /// The lease, as it was written.
    pub tenure: Tenure,
}

/// The request that is under way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Asked {
    at: MonoMs,
    worker: Option<u64>,
}

impl Leaser {
    /// The time to act on, given a new reading. It leaves out a jump forward that is in doubt.
    pub fn observe(&mut self, reading: Reading) -> Reading {
        self.timekeeper.observe(reading)
    }

    /// The next thing to do. Each [`Poll::Ask`] must be handled before the next poll.
    pub fn poll(&mut self, reading: Reading, demand: Demand) -> Poll {
        assert!(self.asked.is_none(), "polled with a request under way");
        let now = self.timekeeper.observe(reading);
        let poll = self.next_step(now, demand);
        if let Poll::Ask(request) = &poll {
            let worker = match request {
                Request::Read { worker } | Request::Swap { worker, .. } => Some(*worker),
                Request::Time | Request::List => None,
            };
            self.asked = Some(Asked { at: now.mono, worker });
        }
        poll
    }

    /// Whether a sleeping driver should be woken, as when a burst has run ahead of the clock.
    pub fn is_due(&self, demand: Demand) -> bool {
        let now = self.timekeeper.now();
        self.asked.is_none()
            && now.mono >= self.retry_at
            && (self.due_lease(now, demand).is_some()
                || self.must_ask_time(now.mono)
                || (self.is_switching && self.search.is_none()))
    }

    fn next_step(&mut self, now: Reading, demand: Demand) -> Poll {
        if self.closed && self.leases.is_empty() {
            return Poll::Done;
        }
        if now.mono < self.retry_at {
            return Poll::Sleep(self.retry_at);
        }
        if self.must_ask_time(now.mono) {
            self.timekeeper.ask_at = now.mono + ASK_TIME_MS;
            return Poll::Ask(Request::Time);
        }
        if !self.timekeeper.is_checked {
            return Poll::Sleep(self.timekeeper.ask_at);
        }
        // Claims take turns with renewals. On a slow store, a renewal may always be due.
        if std::mem::take(&mut self.has_renewed)
            && !self.closed
            && (!self.is_complete() || self.is_switching)
            && let poll @ Poll::Ask(_) = self.search(now, demand)
        {
            return poll;
        }
        if let Some(at) = self.due_lease(now, demand) {
            let (horizon, token) = (self.wanted_horizon(now.wall, demand), self.random.u64(..));
            return Poll::Ask(self.leases[at].request(horizon, token, now.mono));
        }
        let oldest = self.leases.iter().filter_map(|lease| lease.written_at).min();
        let mut wake = oldest.unwrap_or(now.mono) + self.renew_ms;
        if self.timekeeper.doubted_ms().is_some() {
            wake = wake.min(now.mono + ASK_TIME_MS);
        }
        if !self.wants_worker() {
            self.search = None;
            self.store_is_well();
            return Poll::Sleep(wake);
        }
        match self.search(now, demand) {
            Poll::Sleep(until) => Poll::Sleep(until.min(wake)),
            poll => poll,
        }
    }

    fn must_ask_time(&self, now: MonoMs) -> bool {
        !self.closed && self.timekeeper.must_ask(now)
    }

    fn wanted_horizon(&self, now: UnixMs, demand: Demand) -> UnixMs {
        self.rules.geometry.tick_of(now).max(demand.position) + self.rules.window_ms
    }

    /// The lease that has waited longest among those that need a write.
    fn due_lease(&self, now: Reading, demand: Demand) -> Option<usize> {
        let wanted = self.wanted_horizon(now.wall, demand);
        let is_due = |lease: &Lease| {
            lease.is_retired()
                || lease.written_at.is_none_or(|at| now.mono - at >= self.renew_ms)
                || lease.grant().is_none_or(|grant| wanted - grant.horizon >= self.renew_ms)
        };
        let due = self.leases.iter().enumerate().filter(|(_, lease)| is_due(lease));
        due.min_by_key(|(_, lease)| lease.written_at).map(|(at, _)| at)
    }

    /// Takes the reply to the last request. After an error, a write may or may not have been made.
    pub fn handle(
        &mut self,
        reply: Result<Reply>,
        reading: Reading,
        demand: Demand,
    ) -> Option<Outcome> {
        let asked = self.asked.take().expect("a reply follows a request");
        let now = self.timekeeper.observe(reading);
        let lease = self.leases.iter().position(|lease| Some(lease.worker) == asked.worker);
        match (reply, lease) {
            (Ok(Reply::Time(time)), _) => {
                if let Some(check) = self.timekeeper.told(time, asked.at, reading) {
                    self.obstacle = check.err();
                }
            }
            (Ok(Reply::List(records)), _) => self.listed(records, now, demand),
            (Ok(Reply::Read(found)), Some(at)) => return self.read(at, found),
            (Ok(Reply::Swap(true)), Some(at)) => {
                self.asked = Some(asked);
                return Some(Outcome::Written(self.leases[at].written()));
            }
            (Ok(Reply::Swap(false)), Some(at)) => {
                self.leases[at].written_at = None;
                *self.lost_swaps.entry(self.leases[at].worker).or_default() += 1;
                if let Some(cause) = self.keeps_losing() {
                    self.fail(cause, now.mono);
                }
            }
            (Ok(reply), None) => unreachable!("{reply:?} answers no request"),
            (Err(cause), lease) => {
                if let Some(at) = lease {
                    self.leases[at].written_at = None;
                }
                self.fail(cause, now.mono);
            }
        }
        None
    }

    fn keeps_losing(&self) -> Option<Error> {
        let (worker, &most) = self.lost_swaps.iter().max_by_key(|(_, lost)| **lost)?;
        let all = self.lost_swaps.values().fold(0, |all, &lost| lost.saturating_add(all));
        (most >= MAX_LOST_ON_ONE || all >= MAX_LOST_ON_ALL).then(|| {
            error!(
                Unavailable,
                "{all} writes of worker records, {most} of them to worker {worker}, were refused \
                 because the record was not as it had just been read; see that reads and writes \
                 reach the same server, and that only nivis changes these records"
            )
        })
    }

    /// Reports a failure, and pauses for longer each time.
    fn fail(&mut self, cause: Error, now: MonoMs) {
        if self.rules.is_rehearsal {
            self.obstacle = Some(cause);
        } else if self.failure.replace(cause.clone()).is_none() {
            self.note(Notice::StoreFailed(cause));
        }
        let longest_ms = LONGEST_RETRY_MS.min(self.renew_ms).max(FIRST_RETRY_MS);
        self.retry_ms = (self.retry_ms * 2).clamp(FIRST_RETRY_MS, longest_ms);
        self.retry_at = now + self.random.i64(self.retry_ms / 2..=self.retry_ms);
        if !self.timekeeper.is_checked {
            self.timekeeper.ask_at = now;
        }
    }

    /// Lets a write count. This is the only source of grants; a lease that is ending gives none.
    ///
    /// Whatever else must agree to a write is asked before this call. If it does not agree, pass an
    /// error to [`handle`](Self::handle) instead, and the write is treated like one whose reply
    /// was lost: it grants nothing, and is made again.
    pub fn accept(&mut self, written: Written) -> Option<Grant> {
        let at = self.leases.iter().position(|lease| lease.worker == written.worker);
        let at = at.filter(|&at| self.leases[at].written() == written);
        let at = self.asked.take().and(at).expect("the write is the one under way");
        let (worker, is_claim) = (written.worker, self.leases[at].grant().is_none());
        // One lane's renewal does not show that another's writes have begun to work.
        self.lost_swaps.retain(|&lost, _| !is_claim && lost != worker);
        if self.keeps_losing().is_none() {
            self.end_failure();
        }
        let lease = &mut self.leases[at];
        lease.acknowledge();
        if written.tenure.released {
            self.leases.remove(at);
            self.note(Notice::Released { worker });
            return None;
        }
        let grant = lease.grant().filter(|_| !lease.is_retired())?;
        if !is_claim {
            self.has_renewed = true;
            return Some(grant);
        }
        self.free_workers = self.free_workers.saturating_sub(1);
        self.note(match grant.start - self.timekeeper.now().wall {
            ahead_ms if ahead_ms <= self.rules.reach_ms() => Notice::Claimed { worker },
            ahead_ms => Notice::ClaimedAhead { worker, start: grant.start, ahead_ms },
        });
        if self.is_complete() {
            self.obstacle = None;
        }
        Some(grant)
    }

    /// Notes that no write is wanted, so that none is failing.
    pub(super) fn store_is_well(&mut self) {
        self.lost_swaps.clear();
        self.end_failure();
    }

    fn end_failure(&mut self) {
        self.retry_ms = 0;
        if self.failure.take().is_some() {
            self.note(Notice::StoreRecovered);
        }
    }

    fn read(&mut self, at: usize, found: Option<WorkerRecord>) -> Option<Outcome> {
        let worker = self.leases[at].worker;
        let mut outcome = None;
        match self.leases[at].judge(found) {
            Verdict::Intact => return None,
            Verdict::FellBack => {
                self.note(Notice::WritesLost { worker });
                return None;
            }
            Verdict::Over => {}
            Verdict::Taken { by, clear: true } => {
                self.note(Notice::Lapsed { worker, to: by.holder })
            }
            Verdict::Taken { by, clear: false } => {
                self.note(Notice::MayOverlap { worker, with: by.holder, from: by.start });
                outcome = Some(Outcome::Revoked(worker));
            }
        }
        self.leases.remove(at);
        if let Some(search) = &mut self.search {
            search.lost_race();
        }
        outcome
    }
}
