//! The window protocol, which grants time-based IDs, as a state machine.
//!
//! A *window* is the right to use one worker id up to a time, its *horizon*. A [`Leaser`] gets
//! windows from the store, and an [`Issuer`] makes IDs inside them. Neither knows the other, and
//! either can run alone. [`Window`] joins one of each for a process that does both, and a [`Lender`]
//! leases for an issuer in another process.
//!
//! 1. An ID is taken only from a grant that the store has acknowledged.
//! 2. A claim starts at or above the record's horizon, and every write is a compare-and-swap, so
//!    the grants of one worker id never overlap.
//! 3. A horizon falls only in a release, after issuing has stopped, and stays above the last ID.
//! 4. IDs rise, except across a switch of workers under [`OnClockBack::SwitchWorker`].
//!
//! None of these depends on a clock. Clocks decide only how true the time in an ID is.

mod grant;
mod issuing;
mod leasing;
mod notice;
mod rules;
mod status;
mod switch;

pub use grant::{Demand, Grant, Stopped, Supply};
pub use issuing::{Issuer, Span, Take};
pub use leasing::{
    Handle, Holder, Leaser, Lender, Loan, Outcome, Poll, Receipt, Reply, Request, Reserved, Tenure,
    WorkerRecord, Written,
};
pub use notice::{Level, Notice};
pub use rules::{Geometry, OnClockBack, Rules};
pub use status::{Health, WindowStatus};

use std::collections::BTreeSet;

use crate::Result;
use crate::time::{MonoMs, Reading};

/// One process's side of the protocol, for one generator.
#[derive(Debug)]
pub struct Window {
    leaser: Leaser,
    issuer: Issuer,
    /// Until when callers wait for the switch of workers that is under way.
    switch_waits_until: Option<MonoMs>,
}

impl Window {
    /// A machine that holds nothing yet. No two may share a `seed`.
    pub fn new(rules: Rules, holder: Holder, seed: u64, now: Reading) -> Self {
        let issuer = Issuer::new(rules.clone(), !seed, now.mono);
        Self { leaser: Leaser::new(rules, holder, seed, now), issuer, switch_waits_until: None }
    }

    /// Takes up to `wanted` IDs, as [`Issuer::take`] does, at the time that the leaser believes.
    pub fn take(&mut self, reading: Reading, wanted: u64) -> Result<Take> {
        let now = self.leaser.observe(reading);
        if let Some(left_ms) = self.await_switch(now) {
            return Ok(Take::AwaitStore(left_ms));
        }
        self.issuer.take(now, wanted, self.leaser.supply())
    }

    /// See [`Issuer::offer`]. A switch of workers is left for a caller to begin, and to wait for.
    pub fn offer(&mut self, reading: Reading, most: u64) -> Option<Span> {
        let now = self.leaser.observe(reading);
        if self.switch_waits_until.is_some() || self.issuer.wants_switch(now.wall).is_some() {
            return None;
        }
        self.issuer.offer(now, most, self.leaser.supply())
    }

    /// How much of the clock's tick was left at the latest reading.
    pub fn tick_left_ms(&self) -> i64 {
        let (now, geometry) = (self.leaser.timekeeper.now().wall, self.leaser.rules.geometry);
        geometry.tick_of(now) + geometry.tick_ms - now
    }

    /// See [`Issuer::give_back`].
    pub fn give_back(&mut self, unused: u64) {
        self.issuer.give_back(unused);
    }

    /// The next thing to do. Each [`Poll::Ask`] must be handled before the next poll.
    pub fn poll(&mut self, reading: Reading) -> Poll {
        let now = self.leaser.observe(reading);
        self.drop_needless_switch(now);
        self.leaser.poll(reading, self.issuer.demand())
    }

    /// See [`Leaser::observe`].
    pub fn observe(&mut self, reading: Reading) -> Reading {
        self.leaser.observe(reading)
    }

    /// See [`Leaser::is_due`].
    pub fn is_due(&self) -> bool {
        self.leaser.is_due(self.issuer.demand())
    }

    /// Takes the reply to the last request. After an error, a write may or may not have been made.
    pub fn handle(&mut self, reply: Result<Reply>, reading: Reading) {
        match self.leaser.handle(reply, reading, self.issuer.demand()) {
            Some(Outcome::Written(written)) => self.accept(written),
            Some(Outcome::Revoked(revoked)) => self.retire(|worker| worker == revoked),
            None => {}
        }
    }

    fn accept(&mut self, written: Written) {
        let is_claim = self.leaser.held().all(|worker| worker != written.worker);
        let Some(grant) = self.leaser.accept(written) else { return };
        let now = self.leaser.timekeeper.now();
        if is_claim {
            self.switch_to(grant.worker, now);
        }
        self.issuer.grant(grant, now);
        if self.leaser.is_complete() {
            // The rest of a lapsed lease's grant was used only until another replaced it.
            let held: BTreeSet<_> = self.leaser.held().collect();
            self.issuer.stop(|worker| !held.contains(&worker));
        }
        if let Some(surplus) = self.leaser.surplus() {
            self.retire(|worker| worker == surplus);
        }
    }

    /// Keeps off the worker ids of another system from now on.
    pub fn reserve(&mut self, reserved: Reserved) {
        self.leaser.reserve(reserved.clone());
        self.retire(|worker| reserved.taken.contains(&worker));
    }

    /// Stops issuing for good and begins to give every worker id back.
    pub fn close(&mut self) {
        self.issuer.close();
        self.leaser.close();
        self.retire(|_| true);
    }

    /// The only way in which a worker id is given back, so that rule 3 holds.
    fn retire(&mut self, chosen: impl Fn(u64) -> bool) {
        self.leaser.release(self.issuer.stop(chosen));
    }

    /// The leasing half, for asking how it fares.
    pub fn leaser(&self) -> &Leaser {
        &self.leaser
    }

    /// See [`Leaser::take_notices`].
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.leaser.take_notices()
    }
}
