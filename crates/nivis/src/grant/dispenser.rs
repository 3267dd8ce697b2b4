//! The hot path: hands out a run of consecutive values with one atomic add each.
//!
//! Callers draw tickets from a counter that only rises. A run owns the tickets `[floor, limit)`
//! and a payload that says what they mean.
//!
//! 1. Runs never share a ticket: each floor is at or above the limit before it.
//! 2. A run is written floor, payload, limit and read in the opposite order. A reader that sees
//!    any part of a newer run also sees its floor, which by (1) is above every ticket that the
//!    older limit admits. So a ticket is only ever judged by, and combined with, one whole run.
//! 3. Refused callers use up tickets, never values, and 64 bits of tickets outlast the process.
//! 4. One thread at a time opens and closes, under its owner's lock.
//! 5. A run that can go stale has dates, which belong to its payload. Whoever draws its first value,
//!    or any [`CHECK_EVERY`]th after that, is given them to check.

use super::atomic::{AtomicI64, AtomicU64, Ordering};

/// The longest run, which bounds the tickets that closing one skips.
pub(crate) const MAX_RUN: u64 = 1 << 20;

/// Every floor is a multiple of this, so a ticket alone tells whether its value is to be checked.
pub(crate) const CHECK_EVERY: u64 = 256;

/// Keeps the contended counter off the cache lines that every caller only reads.
#[repr(align(128))]
struct Tickets(AtomicU64);

#[repr(C)]
pub(crate) struct Dispenser<const N: usize> {
    tickets: Tickets,
    floor: AtomicU64,
    limit: AtomicU64,
    dates: [AtomicI64; 2],
    payload: [AtomicU64; N],
}

/// The first and the last reading of a clock at which a run is good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dates {
    pub first: i64,
    pub last: i64,
}

impl Dates {
    pub const ALWAYS: Self = Self { first: i64::MIN, last: i64::MAX };

    #[inline(always)]
    pub fn hold(self, now: i64) -> bool {
        (self.first..=self.last).contains(&now)
    }
}

/// Values `index..index + count` of the run that `payload` describes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draw<const N: usize> {
    pub payload: [u64; N],
    pub index: u64,
    pub count: u64,
    /// The run's dates, if it falls to this caller to check them.
    pub check: Option<Dates>,
}

/// A ticket that has yielded no value yet.
#[derive(Debug)]
pub(crate) struct Ticket(u64);

impl Ticket {
    /// Below every floor.
    pub const VOID: Self = Self(0);
}

impl<const N: usize> Dispenser<N> {
    /// A dispenser with no open run.
    pub fn new() -> Self {
        Self {
            tickets: Tickets(AtomicU64::new(0)),
            floor: AtomicU64::new(0),
            limit: AtomicU64::new(0),
            dates: std::array::from_fn(|_| AtomicI64::new(0)),
            payload: std::array::from_fn(|_| AtomicU64::new(0)),
        }
    }

    /// Takes one value of a run that cannot go stale, or none if the run is used up or closed.
    #[inline(always)]
    pub fn draw(&self) -> Option<Draw<N>> {
        self.judge(self.tickets.0.fetch_add(1, Ordering::Acquire), 1, false)
    }

    /// Takes one value that needs no check. Failing that, it leaves a ticket to
    /// [`redeem`](Self::redeem), so that the caller's fast path has no other case.
    #[inline(always)]
    pub fn draw_unless_checked(&self) -> Result<Draw<N>, Ticket> {
        let ticket = self.tickets.0.fetch_add(1, Ordering::Acquire);
        if ticket.is_multiple_of(CHECK_EVERY) {
            return Err(Ticket(ticket));
        }
        self.judge(ticket, 1, false).ok_or(Ticket(ticket))
    }

    /// The value of `ticket`, if it has one.
    #[inline]
    pub fn redeem(&self, Ticket(ticket): Ticket) -> Option<Draw<N>> {
        self.judge(ticket, 1, ticket.is_multiple_of(CHECK_EVERY))
    }

    /// Takes between one and `wanted` values.
    #[inline]
    pub fn draw_up_to(&self, wanted: u64) -> Option<Draw<N>> {
        let count = wanted.min(self.remaining());
        if count == 0 {
            return None;
        }
        let ticket = self.tickets.0.fetch_add(count, Ordering::Acquire);
        self.judge(ticket, count, ticket.next_multiple_of(CHECK_EVERY) < ticket + count)
    }

    #[inline(always)]
    fn judge(&self, ticket: u64, count: u64, is_checked: bool) -> Option<Draw<N>> {
        let limit = self.limit.load(Ordering::Acquire);
        let payload = std::array::from_fn(|word| self.payload[word].load(Ordering::Acquire));
        let date = |word: usize| self.dates[word].load(Ordering::Acquire);
        let check = is_checked.then(|| Dates { first: date(0), last: date(1) });
        let floor = self.floor.load(Ordering::Relaxed);
        (floor <= ticket && ticket < limit).then(|| Draw {
            payload,
            index: ticket - floor,
            count: count.min(limit - ticket),
            check,
        })
    }

    /// How many values the run had left a moment ago. One that is still being opened has none.
    #[inline]
    pub fn remaining(&self) -> u64 {
        let limit = self.limit.load(Ordering::Acquire);
        let next = self.tickets.0.load(Ordering::Relaxed);
        if next < self.floor.load(Ordering::Relaxed) { 0 } else { limit.saturating_sub(next) }
    }

    /// Ends the run and returns how many values at its end nobody has drawn or ever will.
    pub fn close(&self) -> u64 {
        let limit = self.limit.load(Ordering::Relaxed);
        limit.saturating_sub(self.tickets.0.fetch_max(limit, Ordering::Relaxed))
    }

    /// Starts a run of `count` values. The previous run must be closed or used up.
    pub fn open(&self, payload: [u64; N], count: u64, dates: Dates) {
        let next = self.tickets.0.load(Ordering::Relaxed);
        assert!(next >= self.limit.load(Ordering::Relaxed), "the previous run is still open");
        assert!(count <= MAX_RUN, "a run of {count} is too long");
        // The tickets go up to the floor only once the run is whole. Until then, callers that are
        // refused draw below it, and so leave no gap among the run's values.
        let floor = (next + CHECK_EVERY).next_multiple_of(CHECK_EVERY);
        self.floor.store(floor, Ordering::Relaxed);
        for (word, value) in self.payload.iter().zip(payload) {
            word.store(value, Ordering::Release);
        }
        for (word, value) in self.dates.iter().zip([dates.first, dates.last]) {
            word.store(value, Ordering::Release);
        }
        self.limit.store(floor + count, Ordering::Release);
        self.tickets.0.fetch_max(floor, Ordering::Release);
    }
}
