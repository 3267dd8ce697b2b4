//! One counter in one store: makes the calls that a machine asks for, and words its refusals.
//!
//! The machine counts in the indexes of a [`Stride`], and the store in plain values.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Mutex};

use nivis_core::range::{MAX_WAITERS, Mark, Refusal, Reply, Request, Rules};
use nivis_core::time::UnixMs;
use nivis_core::{Error, ErrorKind, Result, error};

use super::{CounterKind, MAKE_TAG, Plan, SUCCEED, Stride, Wish, marks};
use crate::host::contain;
use crate::host::wait::lock;
use crate::state::{Cutoff, Standing, Watch};
use crate::store::{CounterRow, Guard};

pub(crate) type OnMade = Box<dyn Fn() + Send + Sync>;

pub(crate) struct Stored {
    pub watch: Arc<Watch>,
    pub kind: CounterKind,
    pub name: String,
    pub plan: Plan,
    /// The plan's stride, narrowed to the region.
    pub stride: Stride,
    /// No node had a use for this counter before this time.
    since: UnixMs,
    /// The store's standing and the counter's mark as last read. Each advance depends on them.
    guards: Mutex<Vec<Guard>>,
    /// The end of the latest range, and the store's latest recovery when that was granted.
    granted: Mutex<Option<(i64, Option<UnixMs>)>>,
    /// The step that was last stored with the counter.
    step: AtomicI64,
    /// Whether it has vanished before this process was granted any of it. Its mark then says nothing
    /// of how far it had come.
    is_gone_unseen: AtomicBool,
    is_retired: AtomicBool,
    /// Is called once its callers have their answers, if this process was the one to make it.
    on_made: Mutex<Option<OnMade>>,
    is_made: AtomicBool,
    guess: Mutex<Guess>,
}

/// A counter that is likely to be new is not read first. It is made and advanced in one write, which
/// is guarded by what the reads would have had to find.
enum Guess {
    /// It has been read, or will be before it is advanced.
    None,
    /// The next read is to be answered from this guess.
    IsNew,
    /// The next advance is to make it, if the standing is still this one and it has no mark.
    Untried(Guard),
    /// Nothing is known of it, so it must be read before it is advanced.
    Wrong,
}

impl Stored {
    pub fn new(
        watch: Arc<Watch>,
        kind: CounterKind,
        name: String,
        plan: Plan,
        stride: Stride,
    ) -> Self {
        let (since, guards) = (UnixMs(i64::MIN), Mutex::default());
        Self {
            watch,
            kind,
            name,
            plan,
            stride,
            since,
            guards,
            granted: Mutex::default(),
            step: plan.step.into(),
            is_gone_unseen: false.into(),
            is_retired: false.into(),
            on_made: Mutex::default(),
            is_made: false.into(),
            guess: Mutex::new(Guess::None),
        }
    }

    /// For the counter of a period that began at `since`.
    pub fn since(self, since: UnixMs) -> Self {
        Self { since, ..self }
    }

    pub fn on_made(self, on_made: Option<OnMade>) -> Self {
        Self { on_made: Mutex::new(on_made), ..self }
    }

    /// Saves calls if the counter does not exist yet, at the price of one if it does.
    pub fn likely_new(self, is_likely: bool) -> Self {
        Self { guess: Mutex::new(if is_likely { Guess::IsNew } else { Guess::None }), ..self }
    }

    /// Does what can wait until callers have been answered, or waits for whoever is doing it.
    pub(super) fn follow_up(&self) {
        if self.is_made.load(Relaxed) {
            let mut on_made = lock(&self.on_made);
            on_made.take().inspect(|tell| drop(contain(tell)));
        }
    }

    /// What its callers are told, once it is known to be retired.
    pub(super) fn retirement(&self) -> Option<Error> {
        self.is_retired.load(Relaxed).then(|| self.retire())
    }

    /// Notes that it is retired, and gives what its callers are told.
    pub(super) fn retire(&self) -> Error {
        self.is_retired.store(true, Relaxed);
        error!(NotFound, "counter {:?} is retired, and issues nothing more; {SUCCEED}", self.name)
    }

    /// The rules for its machine.
    pub(super) fn rules(&self) -> Rules {
        self.stride.rules(self.plan.rules)
    }

    pub(super) fn call(&self, request: Request) -> Result<Reply> {
        self.ask(request).map_err(|cause| self.watch.explain(cause))
    }

    fn ask(&self, request: Request) -> Result<Reply> {
        let (store, kind, name) = (&self.watch.store, self.kind, &self.name);
        let guess = std::mem::replace(&mut *lock(&self.guess), Guess::None);
        match (guess, request) {
            (Guess::IsNew, Request::Read) => self.guess_new().map_or_else(|| self.read(), Ok),
            (Guess::Untried(standing), Request::Advance(by)) => {
                *lock(&self.guess) = Guess::Wrong;
                self.begin(by, standing)
            }
            (Guess::Wrong, Request::Advance(_)) => {
                *lock(&self.guess) = Guess::Wrong;
                Ok(Reply::Outdated)
            }
            (Guess::None, Request::Read) => self.read(),
            (_, Request::Read) => self.read().inspect_err(|_| *lock(&self.guess) = Guess::Wrong),
            (_, Request::Create) => {
                if store.create_counter(kind, name, self.plan.start, self.plan.step)? {
                    self.is_made.store(true, Relaxed);
                }
                Ok(Reply::Written)
            }
            (_, Request::Advance(by)) => self.advance(by),
            (_, Request::Report { seen, replacing }) => {
                // If more than this counter fell, other nodes should learn that first.
                self.watch.check()?;
                if self.watch.known().0.lost.is_some() || self.is_gone_unseen.load(Relaxed) {
                    return Ok(Reply::Written);
                }
                let stride = self.stride;
                marks::update(store, kind, name, move |mark| {
                    let seen = stride.past(seen).max(mark.map_or(0, Mark::reached));
                    let is_unchanged = mark.map(|mark| stride.mark(mark)) == replacing;
                    Ok(is_unchanged.then_some(Mark::Fallen { seen }))
                })?;
                Ok(Reply::Written)
            }
        }
    }

    /// What reading a counter that was just made would give, if the standing has no objection to one.
    fn guess_new(&self) -> Option<Reply> {
        let (store, (standing, guard)) = (&self.watch.store, self.watch.known());
        let is_plain = store.has_guarded_create()
            && guard.text.is_some()
            && standing.lost.is_none()
            && standing.unknown_margin(self.kind, self.since) == 0
            && self.watch.demand_open(&standing).and(self.demand_unpruned(&standing)).is_ok();
        is_plain.then(|| {
            *lock(&self.guess) = Guess::Untried(guard);
            let (next, step) =
                (self.stride.index(self.plan.start), self.stride.step(self.plan.step));
            Reply::Read(
                None,
                Some(CounterRow { name: self.name.clone(), next, step, updated: None }),
            )
        })
    }

    /// Makes the counter above its first range, and then marks it as used.
    fn begin(&self, by: i64, standing: Guard) -> Result<Reply> {
        let (store, kind, Plan { start, step, .. }) = (&self.watch.store, self.kind, self.plan);
        let Some(next) = start.checked_add(self.stride.span(by)) else {
            return Ok(Reply::Outdated);
        };
        let row = CounterRow { name: self.name.clone(), next, step, updated: None };
        let mut guards = vec![standing, marks::guard(kind, &self.name, None)];
        if !store.create_counter_if(kind, &row, &guards)? {
            return Ok(Reply::Outdated);
        }
        self.is_made.store(true, Relaxed);
        // The range is granted whatever comes of this. A counter without a mark gets one when it is read.
        if let Ok(Some(marked)) = marks::write_first(store, kind, &self.name, start) {
            guards[1] = marked;
            *lock(&self.guards) = guards;
            *lock(&self.guess) = Guess::None;
        }
        Ok(self.granted(Some(start..next)))
    }

    fn read(&self) -> Result<Reply> {
        let (store, kind, name) = (&self.watch.store, self.kind, &self.name);
        let stride = self.stride;
        self.demand_unpruned(&self.watch.known().0)?;
        let (mut mark, mut mark_guard) = marks::read_guarded(store, kind, name)?;
        if mark.is_some_and(Mark::is_retired) {
            return Ok(Reply::Stopped(self.retire()));
        }
        let mut row = store.counter(kind, name)?;
        let granted = *lock(&self.granted);
        let is_behind =
            granted.is_some_and(|(end, _)| row.as_ref().is_none_or(|row| row.next < end));
        if is_behind && !mark.is_some_and(Mark::is_fallen) {
            self.watch.check()?;
        }
        let is_gone = row.is_none() && mark.is_some_and(|mark| !mark.is_fallen());
        self.is_gone_unseen.store(is_gone && granted.is_none(), Relaxed);
        row.iter().for_each(|row| self.step.store(row.step, Relaxed));
        // The guard makes it safe to go by an old standing, except for a counter without a mark.
        let (mut standing, mut standing_guard) = self.watch.known();
        let is_unmarked =
            mark.is_none() && (row.is_some() || granted.is_some()) && store.keeps_records();
        // A counter that is missing may have been pruned.
        let is_missed = row.is_none() && kind == CounterKind::Serial;
        if is_unmarked
            || is_missed
            || standing.lost.is_some()
            || self.watch.demand_open(&standing).is_err()
        {
            (standing, standing_guard) = self.watch.refresh()?;
        }
        self.watch.demand_open(&standing)?;
        self.demand_unpruned(&standing)?;
        if let Some((end, recovered_at)) = granted {
            let was_lost = match &row {
                Some(row) => standing.lost.is_some() && row.next < end,
                None => {
                    is_unmarked
                        && (standing.lost.is_some() || standing.recovered_at() > recovered_at)
                }
            };
            if was_lost {
                row = self.write_back(end)?;
            }
        }
        if let Some(cause) = standing.mark(store) {
            return Ok(Reply::Stopped(cause));
        }
        if let Some(row) = row.as_mut().filter(|_| is_unmarked) {
            self.mark_as_used(row, standing.unknown_margin(kind, self.since))?;
            (mark, mark_guard) = marks::read_guarded(store, kind, name)?;
        }
        if store.keeps_records() {
            *lock(&self.guards) = vec![standing_guard, mark_guard];
        }
        mark = mark.map(|mark| stride.mark(mark));
        if let Some(row) = &mut row {
            (row.next, row.step) = (stride.index(row.next), stride.step(row.step));
        }
        // A counter that started at 0 has vanished all the same.
        if row.is_none() && mark == Some(Mark::Raised { to: 0 }) {
            mark = Some(Mark::Raised { to: 1 });
        }
        Ok(Reply::Read(mark, row))
    }

    fn demand_unpruned(&self, standing: &Standing) -> Result<()> {
        match self.kind {
            CounterKind::Serial => Cutoff::demand_open(&standing.cutoffs, &self.name),
            CounterKind::Segment => Ok(()),
        }
    }

    /// Brings a counter that the store has lost up to the `end` of our latest range. The margin of
    /// the recovery comes on top.
    fn write_back(&self, end: i64) -> Result<Option<CounterRow>> {
        let (store, kind, name) = (&self.watch.store, self.kind, &self.name);
        // A tag must not come back without its ordering and its stride.
        if kind == CounterKind::Segment {
            Wish::from(self.plan).restore(store, kind, name)?;
        }
        let row = CounterRow {
            name: name.clone(),
            next: end,
            step: self.step.load(Relaxed),
            updated: None,
        };
        store.load_counters(kind, &[row])?;
        store.counter(kind, name)
    }

    /// Gives a counter its first mark, after the margin that a recovery left for it.
    fn mark_as_used(&self, row: &mut CounterRow, margin: i64) -> Result<()> {
        let (store, kind, name) = (&self.watch.store, self.kind, &self.name);
        if margin > 0 {
            row.next = row.next.saturating_add(margin);
            store.raise_counter(kind, name, row.next)?;
        } else if let Some(pair) = self.watch.pair().filter(|_| row.next == self.plan.start) {
            // Its maker may have died before it told the witness, which then could not bring it back.
            pair.close(kind, name, row.next, row.step)?;
        }
        // After a loss the counter comes back only as far as a witness has seen it, and below its mark
        // it would look fallen. The ranges before `next` may not all have reached the witness.
        let is_known = margin > 0 || self.watch.pair().is_none();
        let first = Mark::Raised { to: if is_known { row.next } else { 0 } };
        match marks::update(store, kind, name, move |mark| Ok(mark.is_none().then_some(first))) {
            // An account that may not insert rows can still serve the tags that exist.
            Err(cause) if cause.kind() == ErrorKind::Store && margin == 0 => Ok(()),
            outcome => outcome,
        }
    }

    fn advance(&self, by: i64) -> Result<Reply> {
        let (store, kind, name) = (&self.watch.store, self.kind, &self.name);
        let guards = lock(&self.guards).clone();
        let grant = store.advance_if(kind, name, self.stride.span(by), &guards)?;
        if grant.is_none() && !guards.is_empty() {
            let found = [self.watch.refresh()?.1, marks::read_guarded(store, kind, name)?.1];
            // With a witness, whatever was missing may have been put back since.
            if guards != found || self.watch.pair().is_some() {
                return Ok(Reply::Outdated);
            }
        }
        Ok(self.granted(grant))
    }

    fn granted(&self, grant: Option<Range<i64>>) -> Reply {
        if let Some(grant) = &grant {
            let mut granted = lock(&self.granted);
            let end = granted.map_or(grant.end, |(end, _)| end.max(grant.end));
            *granted = Some((end, self.watch.recovered_at()));
        }
        let indexes =
            |grant: Range<i64>| self.stride.index(grant.start)..self.stride.index(grant.end);
        Reply::Advanced(grant.map(indexes))
    }

    pub(super) fn explain(&self, refusal: Refusal) -> Error {
        let (name, last) = (&self.name, self.plan.rules.end - 1);
        if let (Refusal::Fallen { .. } | Refusal::Failed(_), Some(marked)) =
            (&refusal, self.watch.known().0.mark(&self.watch.store))
        {
            return marked;
        }
        match refusal {
            Refusal::Fallen { .. } if self.is_gone_unseen.load(Relaxed) => error!(
                Conflict,
                "counter {name:?} has been in use and has vanished from {}, which does not know how \
                 far it had come; raise it well above the highest ID in use with `nivis counter \
                 raise`",
                self.watch.store.describe()
            ),
            Refusal::Fallen { seen } => {
                let seen = self.stride.past(seen);
                let how = if self.watch.store.keeps_records() {
                    "`nivis counter raise`"
                } else {
                    "`nivis counter raise`, and restart this node"
                };
                error!(
                    Conflict,
                    "counter {name:?} fell or vanished in {} after values below {seen} were \
                     granted, and would repeat them; other nodes may have gone higher, so raise \
                     it well above the highest ID in use, and to at least {seen}, with {how}",
                    self.watch.store.describe()
                )
            }
            Refusal::Full { asked, left } if self.kind == CounterKind::Serial => error!(
                Exhausted,
                "period full: {name} ends at {last} and has room for {left} more, not {asked}; \
                 wait for the next period, or use a pattern with a wider {{seq}}"
            ),
            Refusal::Full { asked, left } => error!(
                Exhausted,
                "counter {name:?} ends at {last} and has room for {left} more, not {asked}; \
                 no integer is left, so use a new generator name with a `prefix`"
            ),
            Refusal::Missing => {
                error!(NotFound, "counter {name:?} is not in the store; {MAKE_TAG}")
            }
            Refusal::Crowded => error!(
                Overloaded,
                "{MAX_WAITERS} callers are already waiting for counter {name:?}; try again"
            ),
            Refusal::Failed(cause) => cause.context(format_args!("counter {name:?}")),
        }
    }
}
