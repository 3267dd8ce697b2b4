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

use super::atomic::{AtomicU64, Ordering};

/// The longest run, which bounds the tickets that closing one skips.
pub(crate) const MAX_RUN: u64 = 1 << 20;

/// Keeps the contended counter off the cache lines that every caller only reads.
#[repr(align(128))]
struct Tickets(AtomicU64);

pub(crate) struct Dispenser<const N: usize> {
    tickets: Tickets,
    floor: AtomicU64,
    limit: AtomicU64,
    payload: [AtomicU64; N],
}

/// Values `index..index + count` of the run that `payload` describes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draw<const N: usize> {
    pub payload: [u64; N],
    pub index: u64,
    pub count: u64,
}

impl<const N: usize> Dispenser<N> {
    /// A dispenser with no open run.
    pub fn new() -> Self {
        Self {
            tickets: Tickets(AtomicU64::new(0)),
            floor: AtomicU64::new(0),
            limit: AtomicU64::new(0),
            payload: std::array::from_fn(|_| AtomicU64::new(0)),
        }
    }

    /// Takes one value, or none if the run is used up or closed.
    #[inline(always)]
    pub fn draw(&self) -> Option<Draw<N>> {
        let ticket = self.tickets.0.fetch_add(1, Ordering::Relaxed);
        self.judge(ticket, 1)
    }

    /// Takes between one and `wanted` values.
    #[inline]
    pub fn draw_up_to(&self, wanted: u64) -> Option<Draw<N>> {
        let count = wanted.min(self.remaining());
        if count == 0 {
            return None;
        }
        self.judge(self.tickets.0.fetch_add(count, Ordering::Relaxed), count)
    }

    #[inline(always)]
    fn judge(&self, ticket: u64, count: u64) -> Option<Draw<N>> {
        let limit = self.limit.load(Ordering::Acquire);
        let payload = std::array::from_fn(|word| self.payload[word].load(Ordering::Acquire));
        let floor = self.floor.load(Ordering::Relaxed);
        (floor <= ticket && ticket < limit).then(|| Draw {
            payload,
            index: ticket - floor,
            count: count.min(limit - ticket),
        })
    }

    /// How many values the run had left a moment ago.
    #[inline]
    pub fn remaining(&self) -> u64 {
        let limit = self.limit.load(Ordering::Relaxed);
        limit.saturating_sub(self.tickets.0.load(Ordering::Relaxed))
    }

    /// Ends the run and returns how many values at its end nobody has drawn or ever will.
    pub fn close(&self) -> u64 {
        let limit = self.limit.load(Ordering::Relaxed);
        limit.saturating_sub(self.tickets.0.fetch_max(limit, Ordering::Relaxed))
    }

    /// Starts a run of `count` values. The previous run must be closed or used up.
    pub fn open(&self, payload: [u64; N], count: u64) {
        let floor = self.tickets.0.load(Ordering::Relaxed);
        assert!(floor >= self.limit.load(Ordering::Relaxed), "the previous run is still open");
        assert!(count <= MAX_RUN, "a run of {count} is too long");
        self.floor.store(floor, Ordering::Relaxed);
        for (word, value) in self.payload.iter().zip(payload) {
            word.store(value, Ordering::Release);
        }
        self.limit.store(floor + count, Ordering::Release);
    }
}
