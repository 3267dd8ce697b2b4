//! Leasing: finding worker ids in the store, then claiming, renewing and releasing them.
//!
//! It makes no IDs. All that it knows of them is the [`Demand`](super::Demand) that it is shown.

mod covering;
mod exchange;
mod lease;
mod lending;
mod patience;
mod record;
mod reserved;
mod search;
mod timekeeper;

pub use exchange::{Outcome, Poll, Reply, Request, Written};
pub use lending::{Handle, Lender, Loan, Receipt};
pub use record::{Holder, Tenure, WorkerRecord};
pub use reserved::Reserved;

use std::collections::BTreeMap;

use super::{Level, Notice, Rules, Stopped, Supply};
use crate::Error;
use crate::time::{MonoMs, Reading};
use exchange::Asked;
use lease::Lease;
use search::Search;
use timekeeper::Timekeeper;

/// Notices beyond this many, unread, are dropped.
const MAX_NOTICES: usize = 256;

/// Keeps as many worker ids leased as the rules ask for, and yields a grant for each write.
///
/// It gives no worker id back by itself, since it cannot know that issuing on it has stopped.
#[derive(Debug)]
pub struct Leaser {
    pub(super) rules: Rules,
    /// How often a lease is renewed.
    renew_ms: i64,
    holder: Holder,
    random: fastrand::Rng,
    pub(super) timekeeper: Timekeeper,
    closed: bool,

    leases: Vec<Lease>,
    search: Option<Search>,
    /// Whether it seeks a worker id that can carry a time below that of the last ID.
    is_switching: bool,
    /// Whether the latest write was a renewal.
    has_renewed: bool,
    reserved: Reserved,
    pub(super) free_workers: u64,
    obstacle: Option<Error>,

    asked: Option<Asked>,
    /// How many swaps of each worker id were lost since it last had one acknowledged.
    lost_swaps: BTreeMap<u64, u32>,
    failure: Option<Error>,
    retry_at: MonoMs,
    retry_ms: i64,

    pub(super) alarms: u64,
    notices: Vec<Notice>,
}

impl Leaser {
    /// A leaser that holds nothing yet. No two may share a `seed`.
    pub fn new(rules: Rules, holder: Holder, seed: u64, now: Reading) -> Self {
        Self {
            renew_ms: rules.sixth_ms(),
            holder,
            random: fastrand::Rng::with_seed(seed),
            timekeeper: Timekeeper::new(&rules, now),
            closed: false,
            leases: Vec::new(),
            search: None,
            is_switching: false,
            has_renewed: false,
            reserved: Reserved::default(),
            free_workers: 0,
            obstacle: None,
            asked: None,
            lost_swaps: BTreeMap::new(),
            failure: None,
            retry_at: now.mono,
            retry_ms: 0,
            alarms: 0,
            notices: Vec::new(),
            rules,
        }
    }

    /// Begins to give back the worker ids on which issuing has stopped.
    pub fn release(&mut self, stopped: Stopped<impl Fn(u64) -> bool>) {
        for lease in self.leases.iter_mut().filter(|lease| (stopped.workers)(lease.worker)) {
            lease.retire(stopped.first_unused);
        }
    }

    /// Claims nothing more. Once every worker id is released, polling gives [`Poll::Done`].
    pub fn close(&mut self) {
        self.closed = true;
        self.retry_at = MonoMs(i64::MIN);
    }

    /// The worker ids that have been granted and are not being given back.
    pub fn held(&self) -> impl Iterator<Item = u64> {
        self.leases.iter().filter(|lease| lease.is_held()).map(|lease| lease.worker)
    }

    /// Whether it holds all the worker ids that it wants.
    pub fn is_complete(&self) -> bool {
        self.held().count() >= self.rules.lanes
    }

    /// The rules that it keeps.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The worker ids that it keeps off.
    pub fn reserved(&self) -> &Reserved {
        &self.reserved
    }

    /// Why no worker id can be had, once waiting for one is no longer reasonable.
    pub fn obstacle(&self) -> Option<&Error> {
        self.obstacle.as_ref()
    }

    /// The store's latest error, until it works again.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(super) fn is_switching(&self) -> bool {
        self.is_switching
    }

    pub(super) fn set_switching(&mut self, is_switching: bool) {
        (self.is_switching, self.search) = (is_switching, None);
    }

    /// Whether the claim or the releases of a switch are under way, with nothing known to hinder them.
    pub(super) fn is_changing_workers(&self) -> bool {
        let is_claiming = self.is_switching && !self.search.as_ref().is_some_and(Search::was_vain);
        let is_releasing = self.leases.iter().any(Lease::is_retired);
        !self.closed && self.failure.is_none() && (is_claiming || is_releasing)
    }

    /// Whether more grants may be expected.
    pub fn supply(&self) -> Supply<'_> {
        match self.failure().or(self.obstacle()) {
            Some(cause) => Supply::Failing(cause),
            None if self.held().next().is_some() => Supply::Renewing,
            None => Supply::Seeking,
        }
    }

    /// What has happened since the last call. All the clock's faults make one notice, the last.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let mut notices = std::mem::take(&mut self.notices);
        notices.extend(self.timekeeper.take_notice());
        notices
    }

    pub(super) fn note(&mut self, notice: Notice) {
        self.alarms += u64::from(notice.level() == Level::Alarm);
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice);
        }
    }
}
