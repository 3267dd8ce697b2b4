//! Drives one counter's machine: callers on one side, the store on the other.
//!
//! 1. The dispenser holds only what the machine has lent, and is emptied before the machine serves
//!    anyone else, so values leave in order whichever path they take.
//! 2. Store calls run on the pool, outside the lock. A caller that gives up leaves them running.
//!    Logging is outside the lock too, since a subscriber may block, panic or ask for an ID.
//! 3. A forked child is refused before it touches the dispenser or the lock.
//! 4. The machine and the dispenser count in the indexes of the counter's [`Stride`]. Everything
//!    that this file takes from its callers, or gives them, is in plain values.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use event_listener::Event;
use nivis_core::range::{Ask, Machine, Ordering, Refusal, Reply, Request, Ticket, Values};
use nivis_core::time::MonoMs;
use nivis_core::{Error, ErrorKind, Result, bail, error};

use super::seams::Seams;
use super::{CounterStatus, Series, Stored, Stride, now};
use crate::grant::closed;
use crate::grant::dispenser::{Dates, Dispenser, MAX_RUN};
use crate::host::fork::Process;
use crate::host::pool::{Job, Pool};
use crate::host::wait::{Wait, lock};
use crate::host::{contain, log};
use crate::state::Listener;
use crate::{State, Status};

/// A counter this full is warned of.
const NEARLY_FULL: f64 = 0.9;

/// Waking this many callers takes long enough that another thread should make the next call.
const CROWD: usize = 8;

pub(crate) struct RangeDriver {
    /// Its payload is the first index of the run.
    dispenser: Dispenser<1>,
    process: Process,
    stride: Stride,
    inner: Mutex<Inner>,
    stored: Stored,
    pool: Arc<Pool>,
    this: Weak<Self>,
}

struct Inner {
    machine: Machine<Arc<Slot>>,
    /// The end of the run in the dispenser.
    lent_end: i64,
    /// When to take that run back, so that the machine sees the next caller.
    recall_at: Option<MonoMs>,
    /// The earliest time at which the pool has been asked to make a store call.
    scheduled: Option<MonoMs>,
    closed: bool,
    warned_full: bool,
    seams: Seams,
    refills: u64,
    failures: u64,
}

/// Where one waiting caller finds its answer, so that a reply wakes only those whom it settles.
#[derive(Default)]
struct Slot {
    answer: OnceLock<Result<Values>>,
    filled: Event,
}

impl Slot {
    fn fill(&self, answer: Result<Values>) {
        self.answer.get_or_init(|| answer);
        self.filled.notify(1);
    }
}

/// Leaves the queue when dropped, as a cancelled future is.
struct Queued<'a> {
    driver: &'a RangeDriver,
    ticket: Ticket,
    slot: Arc<Slot>,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if self.slot.answer.get().is_none() && self.driver.process.is_current() {
            lock(&self.driver.inner).machine.cancel(self.ticket);
        }
    }
}

/// A line for the log.
enum News {
    Good(String),
    Warning(String),
    Alarm(String),
}

enum Admission<'a> {
    Served(Values),
    Queued(Queued<'a>),
}

impl RangeDriver {
    pub(super) fn new(stored: Stored, pool: Arc<Pool>) -> Arc<Self> {
        let driver = Arc::new_cyclic(|this| Self {
            dispenser: Dispenser::new(),
            process: Process::current(),
            stride: stored.stride,
            inner: Mutex::new(Inner {
                machine: Machine::new(stored.rules()),
                lent_end: 0,
                recall_at: None,
                scheduled: None,
                closed: false,
                warned_full: false,
                seams: Seams::default(),
                refills: 0,
                failures: 0,
            }),
            stored,
            pool,
            this: this.clone(),
        });
        driver.stored.watch.notify(driver.this.clone());
        driver
    }

    /// Like [`draw`](Self::draw), but only for a counter that issues every value. It is faster,
    /// because it needs no multiplication.
    #[inline(always)]
    pub fn draw_plain(&self) -> Option<u64> {
        if self.stride.is_plain() { self.draw_index() } else { None }
    }

    /// The hot path: one value, if the dispenser has it.
    #[inline(always)]
    pub fn draw(&self) -> Option<u64> {
        self.draw_index().map(|index| self.stride.value(index))
    }

    #[inline(always)]
    fn draw_index(&self) -> Option<u64> {
        let draw = self.dispenser.draw()?;
        self.process.is_current().then_some(draw.payload[0] + draw.index)
    }

    /// Indexes from the dispenser if it seems to have `count`. A race may leave them fewer.
    #[inline]
    fn draw_many(&self, count: u64) -> Range<u64> {
        let enough = self.process.is_current() && self.dispenser.remaining() >= count;
        enough.then(|| self.dispenser.draw_up_to(count)).flatten().map_or(0..0, |draw| {
            let start = draw.payload[0] + draw.index;
            start..start + draw.count
        })
    }

    /// The rules that its values are taken by.
    pub fn rules(&self) -> nivis_core::range::Rules {
        self.stored.rules()
    }

    /// Passes `count` values to `emit`, in rising order.
    pub async fn take(&self, count: usize, wait: Wait, mut emit: impl FnMut(Series)) -> Result<()> {
        let drawn = self.draw_many(count as u64);
        let owed = (count as u64 - (drawn.end - drawn.start)).cast_signed();
        let mut rest = Values::new();
        if owed > 0 {
            rest = self.ask(Ask { count: owed, consecutive: false }, wait).await?;
        }
        emit(self.stride.values(drawn));
        rest.into_iter().for_each(|indexes| emit(self.stride.values(unsigned(indexes))));
        Ok(())
    }

    /// Takes `count` consecutive values, which must be at least one and fit an `i64`.
    pub async fn block(&self, count: u64, wait: Wait) -> Result<Range<u64>> {
        if count > 1 && !self.stride.is_plain() {
            bail!(
                InvalidInput,
                "counter {:?} issues one value in {}, so it has no {count} consecutive ones; take \
                 them as a batch, with `fill` in Rust, or `NEXT name COUNT {count}` in place of \
                 INCRBY",
                self.stored.name,
                self.stride.increment
            );
        }
        let mut drawn = self.draw_many(count);
        if drawn.end - drawn.start != count {
            let ask = Ask { count: count.cast_signed(), consecutive: true };
            drawn = unsigned(self.ask(ask, wait).await?.remove(0));
        }
        Ok(self.plain(drawn))
    }

    /// From the first value of these indexes to just past the last. There must be at least one.
    fn plain(&self, indexes: Range<u64>) -> Range<u64> {
        self.stride.value(indexes.start)..self.stride.value(indexes.end - 1) + 1
    }

    async fn ask(&self, ask: Ask, mut wait: Wait) -> Result<Values> {
        let queued = match self.admit(ask)? {
            Admission::Served(share) => return Ok(share),
            Admission::Queued(queued) => queued,
        };
        loop {
            let filled = queued.slot.filled.listen();
            if queued.slot.answer.get().is_none() && !wait.until(filled, None).await {
                return Err(self.timed_out(&wait));
            }
            if let Some(answer) = queued.slot.answer.get() {
                return answer.clone();
            }
        }
    }

    fn admit(&self, ask: Ask) -> Result<Admission<'_>> {
        self.process.check()?;
        let mut inner = lock(&self.inner);
        if inner.closed {
            return Err(self.ended());
        }
        // Another caller may have opened a run while this one waited for the lock.
        if ask.count == 1
            && let Some(index) = self.draw_index()
        {
            let index = index.cast_signed();
            return Ok(Admission::Served(Values::from_iter(Some(index..index + 1))));
        }
        self.recall(&mut inner);
        if let Some(at) = inner.machine.measure(now()) {
            inner.recall_at = Some(at);
            // Without a thread the run is not recalled, which only delays the measurement.
            self.pool.schedule(self.this.clone(), at).ok();
        }
        let admission = match inner.machine.serve(ask) {
            Some(answer) => answer.map(Admission::Served),
            None => {
                let slot = Arc::new(Slot::default());
                let ticket = inner.machine.enqueue(ask, slot.clone());
                ticket.map(|ticket| Admission::Queued(Queued { driver: self, ticket, slot }))
            }
        };
        let run = unsigned(inner.machine.lend(MAX_RUN.cast_signed()));
        if !run.is_empty() {
            inner.lent_end = run.end.cast_signed();
            self.dispenser.open([run.start], run.end - run.start, Dates::ALWAYS);
        }
        let scheduled = self.schedule(&mut inner);
        drop(inner);
        match admission.map_err(|refusal| self.stored.explain(refusal))? {
            queued @ Admission::Queued(_) => scheduled.map(|()| queued),
            served => Ok(served),
        }
    }

    /// Closes the run in the dispenser, and gives the machine what is left of it.
    fn recall(&self, inner: &mut Inner) {
        let unused = inner.lent_end - self.dispenser.close().cast_signed()..inner.lent_end;
        inner.machine.give_back(unused);
    }

    fn timed_out(&self, wait: &Wait) -> Error {
        let name = &self.stored.name;
        match lock(&self.inner).machine.failure() {
            Some(cause) => cause.context(format_args!("counter {name:?} could not be refilled")),
            None => {
                let store = self.stored.watch.store.describe();
                wait.timed_out(format_args!("{store} to advance counter {name:?}"))
            }
        }
    }

    /// Has the pool make the next store call when it is due. After an error, the next caller tries.
    fn schedule(&self, inner: &mut Inner) -> Result<()> {
        let Some(at) = inner.reschedule() else { return Ok(()) };
        self.pool.schedule(self.this.clone(), at).inspect_err(|_| inner.scheduled = None)
    }

    /// Takes a reply, and adds to `news` each kind of trouble when it begins and when it ends.
    fn finish(
        &self,
        inner: &mut Inner,
        outcome: Result<Reply>,
        news: &mut Vec<News>,
    ) -> Vec<(Arc<Slot>, Result<Values>)> {
        let name = &self.stored.name;
        inner.failures += u64::from(outcome.is_err());
        if let Ok(Reply::Advanced(Some(grant))) = &outcome {
            inner.refills += 1;
            let lowest = self.held(inner).next().map(|range| range.start);
            inner.seams.note(grant.start, lowest);
        }
        let is_stopped = matches!(outcome, Ok(Reply::Stopped(..)));
        let had_failed = inner.machine.failure().map(Error::kind);
        let was_fallen = inner.machine.fallen().is_some();
        let answers = inner.machine.finish(outcome, now());
        match (had_failed, inner.machine.failure()) {
            // The watch on the store logs a mark, once for all counters.
            _ if is_stopped => drop(self.dispenser.close()),
            (None, Some(cause)) => news.push(News::Warning(format!("counter {name:?}: {cause}"))),
            (Some(kind), None) if kind != ErrorKind::Conflict => {
                news.push(News::Good(format!("counter {name:?}: the store answers again")));
            }
            _ => {}
        }
        match inner.machine.fallen() {
            Some(seen) if !was_fallen => {
                self.dispenser.close();
                news.push(News::Alarm(self.stored.explain(Refusal::Fallen { seen }).to_string()));
            }
            None if was_fallen => {
                news.push(News::Good(format!("counter {name:?} was raised, and issues again")));
            }
            _ => {}
        }
        if !inner.warned_full && self.fullness(inner) >= NEARLY_FULL {
            inner.warned_full = true;
            news.push(News::Warning(self.nearly_full().to_string()));
        }
        let explain = |answer: Result<_, _>| answer.map_err(|refusal| self.stored.explain(refusal));
        answers.into_iter().map(|(slot, answer)| (slot, explain(answer))).collect()
    }

    fn fullness(&self, inner: &Inner) -> f64 {
        (inner.machine.floor() as f64 / self.stored.rules().end as f64).clamp(0.0, 1.0)
    }

    fn nearly_full(&self) -> Error {
        let (name, last) = (&self.stored.name, self.stored.plan.rules.end - 1);
        let percent = NEARLY_FULL * 100.0;
        error!(Exhausted, "counter {name:?} is over {percent}% full; it ends at {last}")
    }

    /// While the counter is fallen, the least that it must be raised to.
    pub fn fallen(&self) -> Option<i64> {
        lock(&self.inner).machine.fallen().map(|seen| self.stride.past(seen))
    }

    /// Resumes after a raise made through this process, which needs no mark to be believed.
    pub fn raised(&self, to: i64) {
        lock(&self.inner).machine.raised(self.stride.index(to));
    }

    pub fn status(&self) -> Status {
        if let Err(problem) = self.process.check() {
            return Status::of(Err(problem));
        }
        let inner = lock(&self.inner);
        let (counter, machine) = (self.counter_status(&inner), &inner.machine);
        if self.stored.retirement().is_some() {
            let counter = CounterStatus {
                ranges: Vec::new(),
                left: 0,
                fullness: 0.0,
                fallen: false,
                ..counter
            };
            return Status { state: State::Retired, counter: Some(counter), ..Status::default() };
        }
        let health = if inner.closed {
            Err(closed())
        } else if let Some(seen) = machine.fallen() {
            Err(self.stored.explain(Refusal::Fallen { seen }))
        } else if counter.left == 0 && machine.floor() >= self.stored.rules().end {
            Err(self.stored.explain(Refusal::Full { asked: 1, left: 0 }))
        } else if let Some(cause) = machine.failure().cloned() {
            if counter.left > 0 { Ok(Some(cause)) } else { Err(cause) }
        } else {
            Ok((counter.fullness >= NEARLY_FULL).then(|| self.nearly_full()))
        };
        Status { counter: Some(counter), ..Status::of(health) }
    }

    /// What is left of the run in the dispenser, and then what the machine holds.
    fn held(&self, inner: &Inner) -> impl Iterator<Item = Range<i64>> {
        let lent = inner.lent_end - self.dispenser.remaining().cast_signed()..inner.lent_end;
        std::iter::once(lent).chain(inner.machine.held()).filter(|range| !range.is_empty())
    }

    fn counter_status(&self, inner: &Inner) -> CounterStatus {
        let ranges: Vec<_> = inner.seams.part(self.held(inner)).into_iter().map(unsigned).collect();
        let ordering = self.stored.plan.rules.ordering;
        let step = if ordering == Ordering::Trend { inner.machine.step() } else { 0 };
        CounterStatus {
            name: self.stored.name.clone(),
            ordering,
            step: self.stride.span(step).unsigned_abs(),
            left: ranges.iter().map(|range| range.end - range.start).sum(),
            ranges: ranges.into_iter().map(|indexes| self.plain(indexes)).collect(),
            fullness: self.fullness(inner),
            waiting: inner.machine.waiting(),
            refills: inner.refills,
            refill_failures: inner.failures,
            fallen: inner.machine.fallen().is_some(),
        }
    }

    /// Why it is closed.
    fn ended(&self) -> Error {
        self.stored.retirement().unwrap_or_else(closed)
    }

    pub fn close(&self) {
        let mut inner = lock(&self.inner);
        inner.closed = true;
        self.dispenser.close();
        let waiters = inner.machine.abandon();
        drop(inner);
        waiters.iter().for_each(|slot| slot.fill(Err(self.ended())));
        if self.process.is_current() {
            self.stored.follow_up();
        }
    }
}

impl Inner {
    /// When the pool should run this counter, unless it will by then anyway.
    fn reschedule(&mut self) -> Option<MonoMs> {
        let due = self.machine.due().filter(|_| !self.closed)?.max(now());
        if self.scheduled.is_some_and(|at| at <= due) {
            return None;
        }
        self.scheduled = Some(due);
        self.scheduled
    }
}

impl Listener for RangeDriver {
    fn store_has_lost_writes(&self, cause: &Error) {
        let mut inner = lock(&self.inner);
        self.dispenser.close();
        inner.machine.stop(cause.clone());
        self.schedule(&mut inner).ok();
    }

    fn counters_are_retired(&self, keys: &HashSet<String>) {
        if keys.contains(&self.stored.kind.key(&self.stored.name)) {
            self.stored.retire();
            self.close();
        }
    }
}

impl Job for RangeDriver {
    fn run(&self, at: MonoMs) -> Option<MonoMs> {
        let mut inner = lock(&self.inner);
        inner.scheduled.take_if(|scheduled| *scheduled == at);
        if inner.recall_at.take_if(|recall_at| *recall_at <= at).is_some() {
            self.recall(&mut inner);
        }
        let request = if inner.closed { None } else { inner.machine.start(now()) };
        let Some(request) = request else { return inner.reschedule() };
        drop(inner);
        let is_advance = matches!(request, Request::Advance(_));
        let outcome = contain(|| self.stored.call(request)).and_then(|outcome| outcome);
        if self.stored.retirement().is_some() {
            self.close();
            return None;
        }
        let (mut inner, mut news) = (lock(&self.inner), Vec::new());
        let answers = self.finish(&mut inner, outcome, &mut news);
        if answers.len() >= CROWD || !news.is_empty() {
            self.schedule(&mut inner).ok();
        }
        let again = inner.reschedule();
        drop(inner);
        // The log comes first, since a command may end as soon as it has its answer.
        for news in news {
            match news {
                News::Good(text) => log!(info, "{text}"),
                News::Warning(text) => log!(warn, "{text}"),
                News::Alarm(text) => log!(error, "{text}"),
            }
        }
        answers.into_iter().for_each(|(slot, answer)| slot.fill(answer));
        if is_advance {
            self.stored.follow_up();
        }
        again
    }
}

/// The machine hands out nothing below zero.
fn unsigned(range: Range<i64>) -> Range<u64> {
    range.start.cast_unsigned()..range.end.cast_unsigned()
}
