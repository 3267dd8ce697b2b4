//! The callers of one counter of a ledger, who are served one at a time, in order.
//!
//! 1. Store calls run on the pool, outside the lock. A caller that gives up leaves them running.
//! 2. An attempt that fails is tried again for as long as its caller waits. It takes no second number.
//! 3. A number is handed out only if the store's standing, read after the write, still allows it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use event_listener::Event;
use nivis_core::ledger::{self, Attempt, Tail, Taken};
use nivis_core::range::{MAX_WAITERS, Ordering};
use nivis_core::time::{MonoMs, UnixMs};
use nivis_core::{Error, Result, bail, error};

use super::opening::{Opening, Step};
use super::receipt::{Forfeits, Receipt};
use crate::Status;
use crate::grant::closed;
use crate::grant::range::{CounterStatus, now};
use crate::host::pool::Job;
use crate::host::wait::{Wait, block_on, lock};
use crate::host::{contain, log};
use crate::state::Standing;
use crate::state::witness::Ends;

/// The pause after a first failure, which doubles up to the longest.
const FIRST_PAUSE_MS: i64 = 10;
const LONGEST_PAUSE_MS: i64 = 250;
/// A counter this full is warned of.
const NEARLY_FULL: f64 = 0.9;

pub(crate) struct Desk {
    name: String,
    /// The first number that does not fit.
    end: i64,
    opening: Opening,
    forfeits: Arc<Forfeits>,
    inner: Mutex<Inner>,
    this: Weak<Self>,
}

#[derive(Default)]
struct Inner {
    waiting: VecDeque<(Attempt, Weak<Slot>)>,
    /// Whether the pool runs this desk, or is going to.
    is_scheduled: bool,
    is_closed: bool,
    tail: Tail,
    /// The store's latest recovery when `tail` was found.
    recovered_at: Option<UnixMs>,
    /// Why the last attempt failed, unless that was its caller's fault, and the pause after that.
    failure: Option<(Error, i64)>,
    grants: u64,
    failures: u64,
}

/// Where one caller finds its answer. The caller holds the only lasting reference.
#[derive(Default)]
struct Slot {
    answer: Mutex<Option<Result<Receipt>>>,
    filled: Event,
}

fn fill(slot: &Weak<Slot>, answer: Result<Receipt>) {
    if let Some(slot) = slot.upgrade() {
        *lock(&slot.answer) = Some(answer);
        slot.filled.notify(1);
    }
}

impl Desk {
    pub fn new(name: String, end: i64, opening: Opening, forfeits: Arc<Forfeits>) -> Arc<Self> {
        let inner = Mutex::default();
        Arc::new_cyclic(|this| Self { name, end, opening, forfeits, inner, this: this.clone() })
    }

    /// The number for an attempt.
    pub async fn take(&self, attempt: Attempt, wait: &mut Wait) -> Result<Receipt> {
        let slot = self.enqueue(attempt)?;
        loop {
            let filled = slot.filled.listen();
            if let Some(answer) = lock(&slot.answer).take() {
                return answer;
            }
            if !wait.until(filled, None).await {
                return Err(self.timed_out(wait));
            }
        }
    }

    fn enqueue(&self, attempt: Attempt) -> Result<Arc<Slot>> {
        let (slot, mut inner) = (Arc::<Slot>::default(), lock(&self.inner));
        if inner.is_closed {
            return Err(closed());
        }
        if inner.waiting.len() >= MAX_WAITERS {
            let name = &self.name;
            bail!(
                Overloaded,
                "{MAX_WAITERS} callers are already waiting for counter {name:?}; try again"
            );
        }
        if !inner.is_scheduled {
            self.forfeits.pool().schedule(self.this.clone(), now())?;
            inner.is_scheduled = true;
        }
        inner.waiting.push_back((attempt, Arc::downgrade(&slot)));
        Ok(slot)
    }

    fn timed_out(&self, wait: &Wait) -> Error {
        let (name, store) = (&self.name, self.forfeits.watch().store.describe());
        match &lock(&self.inner).failure {
            Some((cause, _)) if cause.kind().is_retryable() => {
                cause.context(format_args!("the ledger of {name:?} could not be written"))
            }
            _ => wait.timed_out(format_args!("{store} to write the ledger of {name:?}")),
        }
    }

    fn grant(&self, tail: &mut Tail, attempt: &mut Attempt) -> Result<Taken> {
        let watch = self.forfeits.watch();
        let mut before = watch.known().0;
        if before.lost.is_some() || watch.demand_open(&before).is_err() {
            before = watch.refresh()?.0;
        }
        self.check_no_loss(attempt, &before)?;
        let recovered_at = before.recovered_at();
        attempt.recovered_at = recovered_at;
        if std::mem::replace(&mut lock(&self.inner).recovered_at, recovered_at) != recovered_at {
            *tail = Tail::default();
        }
        let step =
            Step { ends: Ends::new(&watch.store, watch.pair()), watch, opening: &self.opening };
        let mut taken = None;
        let appended = watch.granting(|| {
            taken = Some(block_on(ledger::append(&step, tail, attempt))?);
            Ok(true)
        });
        if appended.is_err() && tail.is_fallen {
            // If more than this ledger has gone back, other nodes should learn that too.
            watch.check()?;
        }
        let after = watch.known().0;
        self.check_no_loss(attempt, &after)?;
        appended?;
        let taken = taken.filter(|_| after.recovered_at() == recovered_at).ok_or_else(|| {
            error!(Unavailable, "{} was recovered a moment ago; try again", watch.store.describe())
        })?;
        if !taken.is_replay {
            watch.demand_unpruned(&taken.counter)?;
        }
        block_on(ledger::check_kept(&step, tail, (attempt, &taken), after.prunings))?;
        step.ends.check_time().map(|()| taken)
    }

    /// Refuses a store that is marked. If it is, or has been recovered meanwhile, the entries that the
    /// attempt has made may repeat lost ones, and are made void before any retry can find them.
    fn check_no_loss(&self, attempt: &Attempt, standing: &Standing) -> Result<()> {
        let mark = standing.mark(&self.forfeits.watch().store);
        if let Some(forfeit) = attempt.forfeit()
            && (mark.is_some() || standing.recovered_at() != attempt.recovered_at)
        {
            self.forfeits.mark(&forfeit)?;
        }
        mark.map_or(Ok(()), Err)
    }

    /// Notes how an attempt went. Returns the pause before the next, and logs what has changed.
    fn finish(&self, tail: Tail, outcome: &Result<Taken>) -> i64 {
        let watch = self.forfeits.watch();
        let is_trouble = |cause: &&Error| {
            use nivis_core::ErrorKind::{Conflict, Exhausted, InvalidInput};
            !matches!(cause.kind(), Conflict | Exhausted | InvalidInput)
                || tail.is_fallen
                || watch.known().0.lost.is_some()
        };
        let trouble = outcome.as_ref().err().filter(is_trouble);
        let mut inner = lock(&self.inner);
        let earlier = inner.failure.take().map(|(_, pause)| pause);
        let pause = earlier.map_or(FIRST_PAUSE_MS, |pause| (2 * pause).min(LONGEST_PAUSE_MS));
        (inner.tail, inner.failure) = (tail, trouble.map(|cause| (cause.clone(), pause)));
        inner.grants += u64::from(outcome.is_ok());
        inner.failures += u64::from(trouble.is_some());
        drop(inner);
        match (earlier, trouble) {
            (None, Some(cause)) => log!(warn, "counter {:?}: {cause}", self.name),
            (Some(_), None) => log!(info, "counter {:?}: its ledger is written again", self.name),
            _ => {}
        }
        pause
    }

    fn receipt(&self, attempt: &Attempt, id: String) -> Receipt {
        Receipt { id, forfeit: attempt.forfeit(), forfeits: self.forfeits.clone() }
    }

    pub fn status(&self) -> Status {
        let (inner, name, last) = (lock(&self.inner), &self.name, self.end - 1);
        let next = inner.tail.next().unwrap_or(0);
        let fullness = (next as f64 / self.end as f64).clamp(0.0, 1.0);
        let health = match &inner.failure {
            _ if inner.is_closed => Err(closed()),
            Some((cause, _)) if inner.is_scheduled => Err(cause.clone()),
            // Only a caller can find out whether the store is back, so none must be kept away.
            Some((cause, _)) => Ok(Some(cause.clone())),
            None if next > last => Err(error!(Exhausted, "period full: {name} ends at {last}")),
            None => Ok((fullness >= NEARLY_FULL).then(|| {
                error!(
                    Exhausted,
                    "counter {name:?} is over {}% full; it ends at {last}",
                    NEARLY_FULL * 100.0
                )
            })),
        };
        let counter = CounterStatus {
            name: name.clone(),
            ordering: Ordering::Strict,
            step: 0,
            ranges: Vec::new(),
            left: 0,
            fullness,
            waiting: inner.waiting.len(),
            refills: inner.grants,
            refill_failures: inner.failures,
            fallen: inner.tail.is_fallen,
        };
        Status { counter: Some(counter), ..Status::of(health) }
    }

    pub fn close(&self) {
        let mut inner = lock(&self.inner);
        inner.is_closed = true;
        let waiting = std::mem::take(&mut inner.waiting);
        drop(inner);
        for (attempt, slot) in waiting {
            drop(self.receipt(&attempt, String::new()));
            fill(&slot, Err(closed()));
        }
    }
}

impl Job for Desk {
    fn run(&self, _at: MonoMs) -> Option<MonoMs> {
        let mut inner = lock(&self.inner);
        let (first, mut tail) = (inner.waiting.pop_front(), inner.tail.clone());
        drop(inner);
        let mut answer = None;
        if let Some((mut attempt, slot)) = first {
            let mut outcome = Err(closed());
            if slot.strong_count() > 0 {
                outcome = contain(|| self.grant(&mut tail, &mut attempt)).and_then(|it| it);
                outcome = outcome.map_err(|cause| self.forfeits.watch().explain(cause));
                let pause = self.finish(tail, &outcome);
                let mut inner = lock(&self.inner);
                if outcome.as_ref().is_err_and(|it| it.kind().is_retryable()) && !inner.is_closed {
                    inner.waiting.push_front((attempt, slot));
                    return Some(now() + fastrand::i64(pause / 2..=pause));
                }
            }
            let id = outcome.as_ref().map(|taken| taken.id.clone()).unwrap_or_default();
            let receipt = self.receipt(&attempt, id);
            answer = Some((slot, outcome.map(|_| receipt)));
        }
        let mut inner = lock(&self.inner);
        inner.is_scheduled = !inner.waiting.is_empty();
        let again = inner.is_scheduled.then(now);
        drop(inner);
        if let Some((slot, answer)) = answer {
            fill(&slot, answer);
        }
        again
    }
}
