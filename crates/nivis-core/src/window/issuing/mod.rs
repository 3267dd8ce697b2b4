//! Issuing: handing out the IDs that lie inside grants, wherever the grants came from.
//!
//! The time in an ID follows the clock, with two exceptions. A burst that fills a tick goes on in
//! the next, and so *leads* the clock, by at most `max_lead`. When a grant nears its end and is not
//! renewed, the issuer *coasts*: the time stands still and only the sequence moves, so IDs *lag*
//! the clock, by at most `max_lag`.

mod cursor;

pub use cursor::Span;

use super::{Demand, Grant, OnClockBack, Rules, Stopped, Supply};
use crate::time::{MonoMs, Reading, UnixMs, format_duration};
use crate::{Error, Result, bail, error};
use cursor::{Cursor, Mark, Place};

/// How long callers wait for an overdue renewal, as after a suspend, before they coast.
const RENEWAL_GRACE_MS: i64 = 250;

/// Earlier than any reading of the clock.
const NEVER: UnixMs = UnixMs(i64::MIN);

/// The answer to a request for IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    /// These may be used.
    Span(Span),
    /// The clock must move this many milliseconds first.
    AwaitClock(i64),
    /// The store must answer first. Ask again after its reply, or after this many milliseconds.
    AwaitStore(i64),
}

/// Hands out rising IDs from the grants that it is given, and none outside them.
#[derive(Debug)]
pub struct Issuer {
    rules: Rules,
    /// How much of the end of a grant is kept for coasting.
    coast_ms: i64,
    random: fastrand::Rng,
    cursor: Cursor,
    /// The latest tick of the clock at which an ID was taken.
    followed: UnixMs,
    /// Since when callers have waited for a renewal rather than coast.
    overdue_since: Option<MonoMs>,
    /// Set while the latest span is an offer.
    offer: Option<Offer>,
    closed: bool,
}

/// A span that no caller has asked for, and the state from before it.
#[derive(Clone, Copy, Debug)]
struct Offer {
    count: u64,
    cursor: Mark,
    followed: UnixMs,
}

impl Issuer {
    /// An issuer that has no grant yet. The seed picks where sequences start.
    pub fn new(rules: Rules, seed: u64, now: MonoMs) -> Self {
        let (random, cursor) = (fastrand::Rng::with_seed(seed), Cursor::new(&rules, now));
        let coast_ms = rules.coast_ms();
        Self {
            rules,
            coast_ms,
            random,
            cursor,
            followed: NEVER,
            overdue_since: None,
            offer: None,
            closed: false,
        }
    }

    /// Adds a grant, in place of any earlier one for the same worker id.
    pub fn grant(&mut self, grant: Grant, now: Reading) {
        self.cursor.grant(grant, &self.rules, now);
        (self.overdue_since, self.offer) = (None, None);
    }

    /// What the next grants must cover.
    pub fn demand(&self) -> Demand {
        let first_unused = self.cursor.first_unused(&self.rules);
        Demand { position: self.cursor.position(), first_unused }
    }

    /// Drops the grants of some worker ids, which may then be released.
    pub fn stop<F: Fn(u64) -> bool>(&mut self, workers: F) -> Stopped<F> {
        self.cursor.keep_grants(|worker| !workers(worker));
        Stopped { workers, first_unused: self.cursor.first_unused(&self.rules) }
    }

    /// Refuses every later call for IDs.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// How far the clock has stepped back, if the policy is to answer that with other worker ids.
    pub fn wants_switch(&self, now: UnixMs) -> Option<i64> {
        let may_switch = self.rules.on_clock_back == OnClockBack::SwitchWorker;
        Some(self.behind_ms(now)).filter(|&ms| may_switch && ms > self.rules.max_lead_ms)
    }

    /// Forgets every grant and the last ID, so that new worker ids can carry an earlier time.
    pub fn start_over(&mut self, now: MonoMs) {
        (self.cursor, self.followed) = (Cursor::new(&self.rules, now), NEVER);
        self.offer = None;
    }

    /// Takes up to `wanted` IDs, at least one. An error or a wait uses none up.
    pub fn take(&mut self, now: Reading, wanted: u64, supply: Supply<'_>) -> Result<Take> {
        self.offer = None;
        let behind_ms = self.behind_ms(now.wall);
        if self.rules.on_clock_back == OnClockBack::Wait
            && (1..=self.rules.clock_tolerance_ms).contains(&behind_ms)
        {
            return Ok(Take::AwaitClock(behind_ms));
        }
        let Some(place) = self.place(now.wall, supply)? else {
            return Ok(Take::AwaitStore(RENEWAL_GRACE_MS));
        };
        if place.tick < self.rules.geometry.tick_of(now.wall) && matches!(supply, Supply::Renewing)
        {
            let waited_ms = now.mono - *self.overdue_since.get_or_insert(now.mono);
            let grace_ms = RENEWAL_GRACE_MS.min(self.rules.sixth_ms());
            if waited_ms < grace_ms {
                return Ok(Take::AwaitStore(grace_ms - waited_ms));
            }
        }
        let early_ms = place.tick - (self.cursor.pace(now, &self.rules) + self.rules.max_lead_ms);
        if early_ms > 0 {
            return Ok(Take::AwaitClock(early_ms));
        }
        let sequences = self.rules.geometry.sequences;
        let sequence = match place.sequence {
            Some(sequence) => sequence,
            None if self.rules.random_start => self.random.u64(..sequences),
            None => 0,
        };
        let count = wanted.clamp(1, sequences - sequence);
        let span = Span { tick: place.tick, worker: place.worker, sequence, count };
        self.cursor.advance(span);
        self.followed = self.followed.max(self.rules.geometry.tick_of(now.wall));
        Ok(Take::Span(span))
    }

    /// Takes up to `most` IDs for callers that may yet come, unless a caller would wait or fail.
    ///
    /// If all of them are given back, it is as if they had never been taken. No tick is used up, the
    /// next sequence still starts at random, and no step of the clock is judged by them.
    pub fn offer(&mut self, now: Reading, most: u64, supply: Supply<'_>) -> Option<Span> {
        let (cursor, followed, overdue) = (self.cursor.mark(), self.followed, self.overdue_since);
        let taken = self.take(now, most, supply);
        self.overdue_since = overdue;
        let Ok(Take::Span(span)) = taken else {
            self.cursor.go_back_to(cursor);
            return None;
        };
        self.offer = Some(Offer { count: span.count, cursor, followed });
        Some(span)
    }

    /// Takes back the last `unused` IDs of the latest span. Nobody must have seen them.
    pub fn give_back(&mut self, unused: u64) {
        match self.offer.take().filter(|offer| offer.count == unused) {
            Some(offer) => {
                self.cursor.go_back_to(offer.cursor);
                self.followed = offer.followed;
            }
            None => self.cursor.give_back(unused),
        }
    }

    /// How far the furthest horizon is ahead of the clock or, if later, of the last ID.
    pub fn left_ms(&self, now: UnixMs) -> i64 {
        let from = self.rules.geometry.tick_of(now).max(self.cursor.position());
        self.cursor.horizon().map_or(0, |horizon| (horizon - from).max(0))
    }

    /// How far the next ID would be behind the clock.
    pub fn lag_ms(&self, now: UnixMs) -> i64 {
        let clock = self.rules.geometry.tick_of(now);
        self.next_place(clock).map_or(0, |place| (clock - place.tick).max(0))
    }

    /// Whether it has a granted ID to give, or the error that a caller would get.
    pub fn is_ready(&self, now: UnixMs, supply: Supply<'_>) -> Result<bool> {
        self.place(now, supply).map(|place| place.is_some())
    }

    /// Where the next ID goes. `None` means that a grant may yet provide a place.
    fn place(&self, now: UnixMs, supply: Supply<'_>) -> Result<Option<Place>> {
        if self.closed {
            bail!(Closed, "this generator was closed; open nivis again");
        }
        self.check_clock(now)?;
        let clock = self.rules.geometry.tick_of(now);
        let end = self.rules.geometry.end;
        let place = self.next_place(clock);
        if place.map_or(clock, |place| place.tick.max(clock)) >= end {
            bail!(Exhausted, "its time field ran out at {end}; {}", self.rules.successor);
        }
        match (place, supply) {
            (Some(place), _) if clock - place.tick <= self.rules.max_lag_ms => Ok(Some(place)),
            (_, Supply::Renewing | Supply::Seeking) => Ok(None),
            (None, Supply::Failing(cause)) => Err(cause.context("no granted ID is left")),
            (Some(place), Supply::Failing(cause)) => Err(self.lagging(clock - place.tick, cause)),
        }
    }

    /// Follows the clock up to the part of the grant that is kept for coasting.
    fn next_place(&self, clock: UnixMs) -> Option<Place> {
        self.cursor.next_place(clock.min(self.cursor.horizon()? - self.coast_ms), &self.rules)
    }

    fn lagging(&self, lag_ms: i64, cause: &Error) -> Error {
        let (lag, limit) = (format_duration(lag_ms), format_duration(self.rules.max_lag_ms));
        cause.context(format_args!("IDs would be {lag} behind the clock, past max_lag ({limit})"))
    }

    fn behind_ms(&self, now: UnixMs) -> i64 {
        self.followed - now
    }

    fn check_clock(&self, now: UnixMs) -> Result<()> {
        let (limit_ms, limit) = match self.rules.on_clock_back {
            OnClockBack::Error => (0, "on_clock_back = \"error\""),
            OnClockBack::Wait => (self.rules.clock_tolerance_ms, "clock_tolerance"),
            OnClockBack::Continue | OnClockBack::SwitchWorker => return Ok(()),
        };
        match self.behind_ms(now) {
            behind_ms if behind_ms > limit_ms => Err(error!(
                Clock,
                "the clock has stepped back by {}, and {limit} allows {}; try again after {}, or \
                 set on_clock_back = \"continue\"",
                format_duration(behind_ms),
                format_duration(limit_ms),
                self.followed
            )),
            _ => Ok(()),
        }
    }
}
