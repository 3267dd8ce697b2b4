//! What the service keeps for each named client: its allowance, its counts, and the ways to others'
//! numbers that are closed to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use nivis::Nivis;
use nivis::internal::error;

use super::allowance::Allowance;
use super::{Refusal, Role, Service};
use crate::options::{Client, Rate};

/// One client under one configuration.
pub(super) struct Account {
    pub record: Arc<Record>,
    pub allowance: Option<Arc<Allowance>>,
    /// Names that its patterns fit, but that take from the grants of others' generators.
    pub barred: Vec<String>,
    /// Each serial of its own, with each of another's that may share a counter with it.
    pub overlaps: Vec<(String, String)>,
}

/// What is known of a client through all reloads.
#[derive(Default)]
pub(super) struct Record {
    pub name: String,
    pub issued: AtomicU64,
    /// By code.
    refusals: Mutex<BTreeMap<&'static str, u64>>,
    /// The latest that it has had.
    allowance: Mutex<Option<Arc<Allowance>>>,
}

/// Every client that the process has known, so that removing one and putting it back refills nothing.
#[derive(Default)]
pub(super) struct Records(Mutex<HashMap<String, Arc<Record>>>);

impl Records {
    pub fn open_account(&self, client: &Client, nivis: &Nivis) -> Account {
        let name = client.name();
        let new = || Arc::new(Record { name: name.to_owned(), ..Record::default() });
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let record = Arc::clone(all.entry(name.to_owned()).or_insert_with(new));

        let is_own = |name: &str| client.owns(name);
        let is_chosen = |it: &String| client.lists(it) || nivis.configured().contains(it);
        let (overlaps, by_accident): (Vec<_>, Vec<_>) =
            nivis.serials_of_others(is_own).into_iter().partition(|(own, _)| is_chosen(own));
        let mut barred = nivis.spaces_of_others(is_own);
        barred.extend(by_accident.into_iter().map(|(own, _)| own));
        barred.retain(|it| is_own(it) && !is_chosen(it));
        for (own, other) in &overlaps {
            tracing::warn!(
                "client {name} has the serial {own:?}, which may share a counter with {other:?} and \
                 so use up its numbers; if that is not meant, replace one by a serial that begins \
                 with text that no old ID can begin with"
            );
        }
        let allowance = client.rate.map(|rate| record.allowance_at(rate));
        Account { record, allowance, barred, overlaps }
    }
}

impl Record {
    fn allowance_at(&self, rate: Rate) -> Arc<Allowance> {
        let mut latest = self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        let same = latest.clone().filter(|it| it.rate == rate);
        let new = || Arc::new(Allowance::new(rate, latest.as_deref(), Instant::now()));
        let allowance = same.unwrap_or_else(new);
        Arc::clone(latest.insert(allowance))
    }

    pub fn count_refusal(&self, refusal: &Refusal) {
        let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        *refusals.entry(refusal.code()).or_default() += 1;
    }

    /// The two codes that are about the client start at 0, so that Prometheus sees their first rise.
    pub fn refusals(&self) -> BTreeMap<&'static str, u64> {
        let mut counts = BTreeMap::from([("forbidden", 0), ("rate_limited", 0)]);
        counts.extend(self.refusals.lock().unwrap_or_else(PoisonError::into_inner).iter());
        counts
    }
}

/// IDs that were taken from an allowance. A request that its client abandons keeps them, since it
/// may have used up numbers.
#[derive(Clone, Copy)]
pub(super) struct Spent<'a>(Option<&'a Allowance>, u64);

impl Spent<'_> {
    pub fn refund(self) {
        self.0.inspect(|allowance| allowance.refund(self.1));
    }
}

impl Service {
    #[inline]
    pub(super) fn account(&self, role: Role) -> Option<&Account> {
        if let Role::Client(at) = role { Some(&self.accounts[at]) } else { None }
    }

    #[inline]
    pub(super) fn allowance(&self, role: Role) -> Option<&Allowance> {
        self.account(role)?.allowance.as_deref()
    }

    /// Takes `count` IDs from the caller's allowance, if it has one. `now` may be a little old.
    #[inline]
    pub(super) fn spend(
        &self,
        role: Role,
        count: usize,
        now: Instant,
    ) -> Result<Spent<'_>, Refusal> {
        let (allowance, count) = (self.allowance(role), count as u64);
        if let Some(allowance) = allowance
            && (count > allowance.rate.count || !allowance.spend(count, now))
        {
            spend_or_refuse(self.name_of(role), allowance, count)?;
        }
        Ok(Spent(allowance, count))
    }

    #[inline]
    pub(super) fn count_issued(&self, role: Role, count: usize) {
        if let Some(account) = self.account(role) {
            account.record.issued.fetch_add(count as u64, Relaxed);
        }
    }
}

#[cold]
fn spend_or_refuse(client: &str, allowance: &Allowance, count: u64) -> Result<(), Refusal> {
    let (rate, now) = (allowance.rate, Instant::now());
    if count > rate.count {
        return Err(Refusal::Failed(error!(
            InvalidInput,
            "{count} IDs can never fit the rate of client {client}, which is {rate}; ask for at \
             most {}, or raise `rate` under [clients.{client}]",
            rate.count
        )));
    }
    // A request that began later may have spent first, and so made this one's time look too early.
    if allowance.spend(count, now) {
        return Ok(());
    }
    let (left, wait_s) = (allowance.left(now), allowance.wait_s(count, now));
    let detail = format!(
        "client {client} asked for {count} with {left} left of its rate of {rate} on this node; \
         retry in {wait_s}s, or raise `rate` under [clients.{client}]"
    );
    Err(Refusal::OverRate { detail: detail.into(), left: left as u32, wait_s: wait_s as u32 })
}
