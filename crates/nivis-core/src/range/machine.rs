//! What one process does with one counter: when it asks for a range, and who gets the values.
//!
//! 1. Every value handed out lies in a range that the store acknowledged, and is handed out once.
//!    A range whose reply was lost is never used.
//! 2. One request is outstanding at a time, and values are handed out in rising order.
//! 3. In strict order a caller is served only by a write that began after it arrived, and no
//!    values are kept for later callers.
//! 4. A range that starts below the highest value seen means that the counter has *fallen*. That
//!    range and all others held are dropped, since the store may grant their values again. The
//!    counter is not advanced again until an operator raises it.

use std::collections::VecDeque;
use std::ops::Range;

use super::held::Held;
use super::step::StepSizer;
use super::{Ask, CounterRow, Mark, Ordering, Refusal, Reply, Request, Rules, Values};
use crate::time::MonoMs;
use crate::{Error, ErrorKind, Result, error};

/// How many callers may wait on one counter.
pub const MAX_WAITERS: usize = 65_536;

/// After this long, a refill first reads the counter again, to notice a changed step or a mark.
const REREAD_MS: i64 = 60_000;
/// The pause after a first failure, which doubles with each further one.
const FIRST_PAUSE_MS: i64 = 20;
/// The longest pause while callers wait, and while none does.
const BUSY_PAUSE_MS: i64 = 250;
const IDLE_PAUSE_MS: i64 = 5000;
/// A write that finds the counter other than it was just read is normally a race. So many of them
/// in a row count as a failure of the store.
const MAX_LOST_WRITES: u32 = 4;

/// A waiting caller's place in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Debug)]
struct Waiter<C> {
    ticket: Ticket,
    ask: Ask,
    caller: C,
}

/// A call to the store that is planned or under way.
#[derive(Clone, Copy, Debug)]
struct Flight {
    request: Request,
    /// Callers with lower tickets were waiting when it began.
    began: Ticket,
    step: i64,
    /// Whether the machine was stopped after the call began, so that its range must not be used.
    is_void: bool,
}

type Answers<C> = Vec<(C, Result<Values, Refusal>)>;

/// Decides the store calls for one counter, and answers its callers. `C` identifies a caller.
///
/// For each caller, a driver calls [`measure`](Self::measure), [`serve`](Self::serve) and if need be
/// [`enqueue`](Self::enqueue). When [`due`](Self::due), it makes the call that
/// [`start`](Self::start) names and passes the outcome to [`finish`](Self::finish).
#[derive(Debug)]
pub struct Machine<C> {
    rules: Rules,
    sizer: StepSizer,
    held: Held,
    /// The next range is fetched once this value has been served.
    prefetch_at: Option<i64>,
    /// The end of the highest range known to have been granted, or 0.
    seen: i64,
    /// The stored counter is at least this, so there is no use asking for more than lies above it.
    floor: i64,
    fallen: bool,
    /// The raise that the mark last showed. It came before any later fall, so cannot end one.
    old_raise: Option<i64>,
    waiters: VecDeque<Waiter<C>>,
    next_ticket: Ticket,
    flight: Option<Flight>,
    /// A call that the last read made necessary, which goes first. It answers the same callers.
    follow_up: Option<Flight>,
    read_at: Option<MonoMs>,
    /// Whether the last advance found too few values left.
    overran: bool,
    /// How many writes in a row the store has answered without an error, and without effect.
    lost_writes: u32,
    /// How many attempts in a row have brought no range.
    setbacks: u32,
    /// When the last of them ended.
    setback_at: MonoMs,
    failure: Option<Error>,
}

impl<C> Machine<C> {
    /// A machine that holds nothing, and asks for nothing until a caller comes.
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            sizer: StepSizer::default(),
            held: Held::default(),
            prefetch_at: None,
            seen: 0,
            floor: 0,
            fallen: false,
            old_raise: None,
            waiters: VecDeque::new(),
            next_ticket: Ticket::default(),
            flight: None,
            follow_up: None,
            read_at: None,
            overran: false,
            lost_writes: 0,
            setbacks: 0,
            setback_at: MonoMs::default(),
            failure: None,
        }
    }

    /// Notes that a caller has come, and plans a refill if steady demand has outgrown what is held.
    /// Any lent run must have been given back.
    ///
    /// Callers that draw from a lent run are not seen here. So when this returns a time, the driver
    /// takes back the run that is lent at that time, which brings the next caller here.
    pub fn measure(&mut self, now: MonoMs) -> Option<MonoMs> {
        if self.rules.ordering == Ordering::Strict {
            return None;
        }
        let recall_at = self.sizer.meter.note(self.held.handed_count(), now);
        if self.held.len() < self.sizer.reserve() {
            self.prefetch_at = Some(i64::MIN);
        }
        recall_at
    }

    /// Answers from the ranges held. `None` means that the caller must wait for the store.
    pub fn serve(&mut self, ask: Ask) -> Option<Result<Values, Refusal>> {
        self.held.take(ask).map(Ok).or_else(|| self.refuse_if_full(ask).map(Err))
    }

    /// Queues a caller that [`serve`](Self::serve) could not answer.
    pub fn enqueue(&mut self, ask: Ask, caller: C) -> Result<Ticket, Refusal> {
        if self.waiters.len() >= MAX_WAITERS {
            return Err(Refusal::Crowded);
        }
        let ticket = self.next_ticket;
        self.next_ticket.0 += 1;
        self.waiters.push_back(Waiter { ticket, ask, caller });
        Ok(ticket)
    }

    /// Forgets a caller that gave up. `None` means that it has been answered.
    pub fn cancel(&mut self, ticket: Ticket) -> Option<C> {
        let index = self.waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()?;
        self.waiters.remove(index).map(|waiter| waiter.caller)
    }

    /// Lends a *run* of at most `longest` values, to be served without a lock. The run ends before
    /// the value at which the next range is fetched, so that its caller comes to
    /// [`serve`](Self::serve), which notices.
    ///
    /// What is left of the run must be [given back](Self::give_back) before the next `serve`, and
    /// dropped if the counter falls. Nothing is lent while callers wait.
    pub fn lend(&mut self, longest: i64) -> Range<i64> {
        let Some(first) = self.held().next().filter(|_| self.waiters.is_empty()) else {
            return 0..0;
        };
        let ahead = self.prefetch_at.filter(|&point| !self.held.has_passed(point));
        self.held.take_below(first.start.saturating_add(longest).min(ahead.unwrap_or(i64::MAX)))
    }

    /// Takes back the unused end of the run that was lent.
    pub fn give_back(&mut self, unused: Range<i64>) {
        self.held.give_back(unused);
    }

    /// When [`start`](Self::start) will have a request, unless something changes first.
    pub fn due(&self) -> Option<MonoMs> {
        let busy = !self.waiters.is_empty();
        // After a fall or a failure, the store is asked even when no caller waits. Otherwise a node
        // that was taken out of service for it would never report that it has recovered.
        let troubled = self.fallen || self.failure.is_some();
        if self.flight.is_some() || !(self.wants_range() || troubled) {
            return None;
        }
        if self.setbacks == 0 || self.follow_up.is_some() {
            return Some(MonoMs(i64::MIN));
        }
        let pause = FIRST_PAUSE_MS << (self.setbacks - 1).min(16);
        Some(self.setback_at + pause.min(if busy { BUSY_PAUSE_MS } else { IDLE_PAUSE_MS }))
    }

    /// The call to make now, if any.
    pub fn start(&mut self, now: MonoMs) -> Option<Request> {
        self.due().filter(|&due| due <= now)?;
        let flight = self.follow_up.take().unwrap_or_else(|| self.plan(now));
        Some(self.flight.insert(flight).request)
    }

    fn plan(&self, now: MonoMs) -> Flight {
        let began = self.next_ticket;
        let stale = self.read_at.is_none_or(|at| now - at >= REREAD_MS);
        if self.fallen || stale || self.room() == 0 || !self.wants_range() {
            return Flight { request: Request::Read, began, step: 0, is_void: false };
        }
        let counts = self.waiters.iter().map(|waiter| waiter.ask.count);
        let waiting = counts.fold(0, i64::saturating_add);
        let step = match self.rules.ordering {
            Ordering::Trend => self.sizer.next(waiting, now),
            Ordering::Strict => 0,
        };
        let request = Request::Advance(step.max(waiting).min(self.room()));
        Flight { request, began, step, is_void: false }
    }

    /// Takes the outcome of the outstanding call, and returns the callers that it settles.
    ///
    /// # Panics
    /// If no call is outstanding.
    pub fn finish(&mut self, outcome: Result<Reply>, now: MonoMs) -> Answers<C> {
        let flight = self.flight.take().expect("a reply follows a request");
        self.failure = outcome.as_ref().err().cloned();
        let refusal = match outcome {
            Ok(Reply::Read(mark, row)) => self.on_read(mark, row, flight, now),
            Ok(Reply::Advanced(grant)) => self.on_advance(grant, flight, now),
            Ok(Reply::Outdated) => self.on_lost_write(now),
            Ok(Reply::Stopped(cause)) => {
                self.stop(cause.clone());
                self.set_back(Refusal::Failed(cause), now)
            }
            Ok(Reply::Written) => self.on_written(flight, now),
            Err(error) => self.on_error(error, flight, now),
        };
        let strict = self.rules.ordering == Ordering::Strict;
        let mut answers = Answers::new();
        for _ in 0..self.waiters.len() {
            let Some(waiter) = self.waiters.pop_front() else { break };
            let early = waiter.ticket < flight.began;
            let answer = match &refusal {
                Some(refusal) if early => Some(Err(refusal.clone())),
                _ if early || !strict => self.held.take(waiter.ask).map(Ok),
                _ => None,
            };
            match answer {
                Some(answer) => answers.push((waiter.caller, answer)),
                None => self.waiters.push_back(waiter),
            }
        }
        if strict {
            self.held.clear();
        }
        self.refuse_waiters_if_full(&mut answers);
        if self.fallen || !self.wants_range() {
            self.lost_writes = 0;
        } else if self.lost_writes >= MAX_LOST_WRITES {
            self.failure.get_or_insert(error!(
                Unavailable,
                "{} writes in a row had no effect, because the counter or its mark was not as it \
                 had just been read; see that reads and writes reach the same server, and that no \
                 trigger or policy holds the writes back",
                self.lost_writes
            ));
        }
        answers
    }

    /// Notes that an operator raised the counter through this process.
    pub fn raised(&mut self, to: i64) {
        if self.fallen && to >= self.seen {
            self.resume();
        }
    }

    /// Drops everything held, since the store has lost writes and may have granted it to others too.
    pub fn stop(&mut self, cause: Error) {
        self.held.clear();
        self.flight.iter_mut().for_each(|flight| flight.is_void = true);
        // A fall is explained by the loss. If the recovery does not mend it, it is found again.
        (self.fallen, self.follow_up) = (false, None);
        (self.read_at, self.prefetch_at, self.failure) = (None, None, Some(cause));
    }

    /// Drops everything held, and returns the callers that were waiting.
    pub fn abandon(&mut self) -> Vec<C> {
        self.held.clear();
        self.waiters.drain(..).map(|waiter| waiter.caller).collect()
    }

    fn on_read(
        &mut self,
        mark: Option<Mark>,
        row: Option<CounterRow>,
        flight: Flight,
        now: MonoMs,
    ) -> Option<Refusal> {
        match mark {
            Some(Mark::Fallen { seen }) => {
                (self.seen, self.old_raise) = (self.seen.max(seen), None);
                self.fall();
            }
            Some(Mark::Raised { to }) => {
                let is_enough = self.old_raise != Some(to) && to >= self.seen;
                if self.fallen && is_enough && row.as_ref().is_some_and(|row| row.next >= to) {
                    self.resume();
                }
                self.seen = self.seen.max(to);
                if !self.fallen {
                    self.old_raise = Some(to);
                }
            }
            Some(Mark::Retired { .. }) => self.seen = i64::MAX,
            None => {}
        }
        if row.is_none() && self.seen > 0 {
            self.fall();
        }
        if self.fallen {
            let seen = self.seen;
            if mark == Some(Mark::Fallen { seen }) {
                return self.set_back(Refusal::Fallen { seen }, now);
            }
            self.follow_up =
                Some(Flight { request: Request::Report { seen, replacing: mark }, ..flight });
        } else if let Some(row) = row {
            self.sizer.bound(&self.rules, row.step);
            self.floor = row.next.max(self.seen);
            self.read_at = Some(now);
        } else if self.rules.create {
            self.follow_up = Some(Flight { request: Request::Create, ..flight });
        } else {
            self.read_at = None;
            return self.set_back(Refusal::Missing, now);
        }
        None
    }

    fn on_advance(
        &mut self,
        grant: Option<Range<i64>>,
        flight: Flight,
        now: MonoMs,
    ) -> Option<Refusal> {
        self.overran = false;
        if grant.is_none() && self.seen == 0 {
            return self.on_lost_write(now);
        }
        (self.setbacks, self.lost_writes) = (0, 0);
        match grant {
            Some(grant) if grant.start >= self.seen => {
                (self.seen, self.floor) = (grant.end, grant.end);
                if flight.is_void {
                    return None;
                }
                if self.rules.ordering == Ordering::Trend {
                    self.sizer.granted(flight.step, now);
                    self.prefetch_at = Some(grant.start + (grant.end - grant.start) / 10);
                }
                self.held.push(grant.start..grant.end.min(self.rules.end));
            }
            _ => self.fall(),
        }
        None
    }

    fn on_written(&mut self, flight: Flight, now: MonoMs) -> Option<Refusal> {
        match flight.request {
            Request::Report { seen, .. } if self.fallen => {
                // The mark has been replaced, so any raise that it shows from now on is a new one.
                self.old_raise = None;
                self.set_back(Refusal::Fallen { seen }, now)
            }
            // If it was made, the next advance shows that. Until then it may not have been.
            _ => self.on_lost_write(now),
        }
    }

    /// Reads the counter again: at once the first time, and then after growing pauses.
    fn on_lost_write(&mut self, now: MonoMs) -> Option<Refusal> {
        (self.read_at, self.lost_writes) = (None, self.lost_writes.saturating_add(1));
        (self.setbacks, self.setback_at) = (self.lost_writes - 1, now);
        None
    }

    fn on_error(&mut self, error: Error, flight: Flight, now: MonoMs) -> Option<Refusal> {
        let advancing = matches!(flight.request, Request::Advance(_));
        if advancing && error.kind() == ErrorKind::Exhausted && !self.overran {
            // Others have used some of the last values: read how many are left.
            (self.overran, self.read_at) = (true, None);
            return None;
        }
        self.overran = false;
        if self.fallen {
            return self.set_back(Refusal::Fallen { seen: self.seen }, now);
        }
        let lasting = !error.kind().is_retryable();
        self.set_back(Refusal::Failed(error), now).filter(|_| lasting)
    }

    fn set_back(&mut self, refusal: Refusal, now: MonoMs) -> Option<Refusal> {
        self.setbacks = self.setbacks.saturating_add(1);
        self.setback_at = now;
        Some(refusal)
    }

    fn fall(&mut self) {
        (self.fallen, self.prefetch_at) = (true, None);
        self.held.clear();
    }

    fn resume(&mut self) {
        (self.fallen, self.follow_up, self.read_at, self.setbacks) = (false, None, None, 0);
    }

    fn wants_range(&self) -> bool {
        let prefetch = self.prefetch_at.is_some_and(|point| self.held.has_passed(point));
        !self.waiters.is_empty() || (prefetch && self.room() > 0)
    }

    /// How many more values the store can grant, at most.
    fn room(&self) -> i64 {
        self.rules.end.saturating_sub(self.floor.max(0)).max(0)
    }

    /// Refuses a caller that wants more values than remain. Trying the write would use them up.
    fn refuse_if_full(&self, ask: Ask) -> Option<Refusal> {
        let usable = |held: &Range<i64>| !ask.consecutive || held.end == self.floor;
        let held: i64 = self.held.ranges().filter(usable).map(|held| held.end - held.start).sum();
        let left = self.room().saturating_add(held);
        (!self.fallen && ask.count > left).then_some(Refusal::Full { asked: ask.count, left })
    }

    fn refuse_waiters_if_full(&mut self, answers: &mut Answers<C>) {
        for _ in 0..self.waiters.len() {
            let Some(waiter) = self.waiters.pop_front() else { break };
            match self.refuse_if_full(waiter.ask) {
                Some(refusal) => answers.push((waiter.caller, Err(refusal))),
                None => self.waiters.push_back(waiter),
            }
        }
    }

    /// The ranges held, lowest first, without the run that is lent.
    pub fn held(&self) -> impl Iterator<Item = Range<i64>> {
        self.held.ranges()
    }

    /// The current step, or 0 before the counter has been read.
    pub fn step(&self) -> i64 {
        self.sizer.size()
    }

    /// A value that the stored counter has reached.
    pub fn floor(&self) -> i64 {
        self.floor
    }

    /// How many callers are waiting.
    pub fn waiting(&self) -> usize {
        self.waiters.len()
    }

    /// While the counter is fallen, the least that it must be raised to.
    pub fn fallen(&self) -> Option<i64> {
        self.fallen.then_some(self.seen)
    }

    /// The store's error if the last call failed, or the reason why writes keep having no effect.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }
}
