//! Lending: claiming, renewing and releasing a worker id on behalf of another process.
//!
//! The lender remembers nothing between two calls. The tenure in the store is all that there is, so
//! any lender can go on with a loan that another began.
//!
//! 1. Only an acknowledged write grants anything, and it changes only the caller's own tenure.
//! 2. A renewal never lowers a horizon, and raises it no further than a node could raise its own.
//! 3. A release is final, and leaves the horizon above the borrower's last ID.
//! 4. A client's worker ids are counted again after the write that takes one. Of several racing
//!    requests the last therefore sees all, and together they never exceed the limit.

use std::cell::Cell;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Holder, Leaser, Outcome, Poll, Reply, Request, Reserved, Tenure, WorkerRecord};
use crate::time::{Reading, UnixMs};
use crate::window::{Demand, Grant, Rules};
use crate::{Error, ErrorKind, Result, bail, error};

/// One worker id in so many is kept for nodes, so that they can always start.
const KEPT_ONE_IN: u64 = 8;

/// How many times a renewal or a release may find the record changed under it.
const MAX_SWAPS: usize = 8;

/// Names one loan. It is a secret of the borrower, so it prints only through `Display`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle {
    worker: u64,
    tenure: u64,
}

/// What a borrower shows in order to renew or release.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    /// Its loan.
    pub handle: Handle,
    /// Higher than in any request that it has sent before.
    pub turn: u64,
    /// The tick of its last ID.
    pub last: Option<UnixMs>,
}

/// A window that the store has granted to a borrower.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    /// What renews and releases it.
    pub handle: Handle,
    /// The ticks.
    pub grant: Grant,
    /// The tick from which the borrower goes on, which may be ahead of the clock.
    pub position: UnixMs,
}

/// Serves one request of one client.
pub struct Lender<'a> {
    /// The generator's own rules.
    pub rules: &'a Rules,
    /// The worker ids of another system.
    pub reserved: &'a Reserved,
    /// The client's name.
    pub client: &'a str,
    /// How many worker ids it may hold. `None` is half of those that can be lent.
    pub max_workers: Option<u64>,
    /// Random, and known to nobody else.
    pub seed: u64,
    /// Gives the time to act on.
    pub clock: &'a dyn Fn() -> Reading,
    /// Makes one call to the store.
    pub store: &'a dyn Fn(Request) -> Result<Reply>,
}

impl Lender<'_> {
    /// Claims a worker id for `holder`, above the tick `last`. A `nonce` serves only one claim.
    pub fn claim(&self, holder: Holder, nonce: &str, last: Option<UnixMs>) -> Result<Loan> {
        let rules = Rules { workers: self.lendable()?, lanes: 1, ..self.rules.clone() };
        let first = rules.first_tick;
        let first_unused = last.map_or(first, |last| first.max(last + rules.geometry.tick_ms));
        if first_unused > self.furthest() {
            bail!(Clock, "its last ID is ahead of this server's clock by more than max_lead");
        }
        let demand = Demand { position: first_unused, first_unused };
        let holder = holder.borrowing(self.client, nonce);
        let mut leaser = Leaser::new(rules, holder.clone(), self.seed, (self.clock)());
        leaser.reserve(self.reserved.clone());
        while let Poll::Ask(request) = leaser.poll((self.clock)(), demand) {
            let reply = (self.store)(request)?;
            if let Reply::List(records) = &reply {
                refuse_replay(records, &holder)?;
                self.check_share(records, 1)?;
            }
            let outcome = leaser.handle(Ok(reply), (self.clock)(), demand);
            if let Some(Outcome::Written(written)) = outcome {
                let handle = Handle { worker: written.worker, tenure: written.tenure.id };
                let grant = leaser.accept(written).expect("a claim was acknowledged");
                let counted = self.list().and_then(|records| self.check_share(&records, 0));
                counted.inspect_err(|_| self.take_back(handle, 0, grant.start))?;
                return Ok(Loan { handle, grant, position: grant.start });
            }
        }
        let cause = leaser.failure().or(leaser.obstacle());
        Err(match cause.filter(|cause| cause.kind() != ErrorKind::NoWorker) {
            Some(cause) => cause.clone(),
            None => error!(NoWorker, "none of the worker ids that can be lent is free"),
        })
    }

    /// Moves the horizon on. `None` means that the receipt is stale, and the loan over for its sender.
    pub fn renew(&self, receipt: Receipt) -> Result<Option<Loan>> {
        let Receipt { handle, turn, last } = receipt;
        let (rules, worker) = (self.rules, handle.worker);
        // The generator's share may have changed since the claim, as when its store became a region.
        let is_reserved = worker < self.reserved.near || self.reserved.taken.contains(&worker);
        if is_reserved || !rules.workers.contains(&worker) {
            return Ok(None);
        }
        let (now, furthest) = (self.tick_now(), self.furthest());
        let position = last.map_or(now, |last| last.max(now));
        let had_lapsed = Cell::new(false);
        let renewed = self.rewrite(handle, |record| {
            let Tenure { start, horizon, .. } = record.current;
            had_lapsed.set(horizon <= now);
            let horizon = horizon.max(position.min(furthest) + rules.window_ms);
            // A borrower that may not be followed any further is better off with batches.
            let is_stuck = position > furthest && position >= horizon - rules.coast_ms();
            let is_over = is_stuck || position.max(start) < rules.first_tick || record.turn >= turn;
            // A loan that has lapsed is free for anyone, so going on with it is judged like a claim.
            if is_over || (had_lapsed.get() && !self.may_hold(1)?) {
                return Ok(false);
            }
            (record.turn, record.current.horizon) = (turn, horizon);
            Ok(true)
        })?;
        if let Some(written) = &renewed
            && had_lapsed.get()
            && !self.may_hold(0)?
        {
            self.take_back(handle, turn, written.horizon);
            return Ok(None);
        }
        Ok(renewed.map(|Tenure { start, horizon, .. }| Loan {
            handle,
            grant: Grant { worker: handle.worker, start, horizon },
            position: last.map_or(start, |last| last.min(horizon).max(start)),
        }))
    }

    /// Gives the worker id back. False means that the receipt is stale, and nothing was changed.
    pub fn release(&self, Receipt { handle, turn, last }: Receipt) -> Result<bool> {
        let tick_ms = self.rules.geometry.tick_ms;
        // Nobody gains by a horizon in the past, so the borrower's word counts only for the future.
        let first_unused = last.into_iter().fold(self.tick_now(), Ord::max) + tick_ms;
        let rewritten = self.rewrite(handle, |record| {
            // An ID past the horizon shows a store that has gone back. A witness must keep its own.
            let is_inside = last.is_none_or(|last| last < record.current.horizon);
            let Tenure { start, horizon, released, .. } = &mut record.current;
            (*horizon, *released) = (first_unused.min(*horizon).max(*start), true);
            Ok(is_inside && record.turn < turn)
        })?;
        Ok(rewritten.is_some())
    }

    /// Swaps in the loan's record as `change` leaves it, unless that returns false or the loan is not
    /// this client's and current. Gives the tenure that was written.
    fn rewrite(
        &self,
        Handle { worker, tenure }: Handle,
        change: impl Fn(&mut WorkerRecord) -> Result<bool>,
    ) -> Result<Option<Tenure>> {
        let mut random = fastrand::Rng::with_seed(!self.seed);
        for _ in 0..MAX_SWAPS {
            let Reply::Read(Some(found)) = (self.store)(Request::Read { worker })? else {
                return Ok(None);
            };
            let mut new = found.next_write(random.u64(..));
            let is_ours = found.current.id == tenure && self.is_clients(&found);
            if !is_ours || found.current.released || !change(&mut new)? {
                return Ok(None);
            }
            let swap = Request::Swap { worker, expected: Some(found), new: Box::new(new.clone()) };
            if let Reply::Swap(true) = (self.store)(swap)? {
                return Ok(Some(new.current));
            }
        }
        bail!(
            Unavailable,
            "the record of worker {worker} changed {MAX_SWAPS} times over; try again"
        )
    }

    /// Ends a loan at `horizon`, unless a later request has been served. If that fails, the loan lapses.
    fn take_back(&self, handle: Handle, turn: u64, horizon: UnixMs) {
        _ = self.rewrite(handle, |record| {
            (record.current.horizon, record.current.released) = (horizon, true);
            Ok(record.turn <= turn)
        });
    }

    fn may_hold(&self, more: u64) -> Result<bool> {
        match self.list().and_then(|records| self.check_share(&records, more)) {
            Err(cause) if cause.kind() == ErrorKind::NoWorker => Ok(false),
            verdict => verdict.map(|()| true),
        }
    }

    /// The store refuses a listing for as long as no worker id may be claimed.
    fn list(&self) -> Result<Vec<(u64, WorkerRecord)>> {
        match (self.store)(Request::List)? {
            Reply::List(records) => Ok(records),
            reply => unreachable!("{reply:?} is no listing"),
        }
    }

    /// Refuses unless the client may hold `more` worker ids than it does.
    fn check_share(&self, records: &[(u64, WorkerRecord)], more: u64) -> Result<()> {
        let (low, high) = self.lendable()?.into_inner();
        let limit = self.max_workers.unwrap_or((high - low + 1).div_ceil(2));
        let (now, first) = ((self.clock)().wall, self.rules.first_tick);
        let demand = Demand { position: first, first_unused: first };
        let is_held = |record| self.is_clients(record) && !self.rules.is_free(record, now, demand);
        if records.iter().filter(|(_, record)| is_held(record)).count() as u64 + more > limit {
            bail!(NoWorker, "this client holds its {limit} worker ids; raise its max_workers");
        }
        Ok(())
    }

    fn is_clients(&self, record: &WorkerRecord) -> bool {
        record.current.holder.client() == Some(self.client)
    }

    /// The worker ids that are neither among the first that nodes claim, nor near another system's.
    fn lendable(&self) -> Result<RangeInclusive<u64>> {
        if self.rules.pinned {
            bail!(NoWorker, "its worker id is pinned; replace `worker` with a `worker_range`");
        }
        let (low, high) = self.rules.workers.clone().into_inner();
        let (low, end) = (low.max(self.reserved.near), high + 1);
        let kept = end.saturating_sub(low).div_ceil(KEPT_ONE_IN);
        let (first, end) =
            if self.rules.descending { (low, end - kept) } else { (low + kept, end) };
        if first >= end {
            bail!(NoWorker, "its worker ids are all kept for nodes; widen `worker_range`");
        }
        Ok(first..=end - 1)
    }

    fn tick_now(&self) -> UnixMs {
        self.rules.geometry.tick_of((self.clock)().wall)
    }

    /// The latest tick that a borrower is believed to have reached.
    fn furthest(&self) -> UnixMs {
        let from = self.tick_now().max(self.rules.first_tick);
        self.rules.geometry.tick_of(from + self.rules.reach_ms())
    }
}

fn refuse_replay(records: &[(u64, WorkerRecord)], holder: &Holder) -> Result<()> {
    let mut tenures = records.iter().flat_map(|(_, all)| all.earlier.iter().chain([&all.current]));
    if tenures.any(|tenure| tenure.holder == *holder) {
        bail!(Conflict, "this claim has been served already; send a new nonce with each attempt");
    }
    Ok(())
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:016x}", self.worker, self.tenure)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle({}, ..)", self.worker)
    }
}

impl FromStr for Handle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text.split_once('.').and_then(|(worker, tenure)| {
            Some(Self {
                worker: worker.parse().ok()?,
                tenure: u64::from_str_radix(tenure, 16).ok()?,
            })
        });
        parsed.ok_or_else(|| error!(InvalidInput, "this is no handle; send it as it was lent"))
    }
}
