//! What each thread keeps to itself: a random generator and its last reading of the clock.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use chacha20::ChaCha12Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use nivis_core::time::UnixMs;

use crate::host::clock::{Clock, SystemClock};
use crate::host::fork::Process;

/// The first IDs in one tick of the kernel's coarse clock (1 to 10 ms) each read the wall clock.
/// A thread that makes more than this many is in a burst, and its IDs share readings.
const CALM_CALLS: u32 = 32;
/// How many further IDs of a burst use each reading.
const BURST_CALLS: u32 = 255;

thread_local! {
    // `ManuallyDrop` leaves this variable without a destructor. That makes it cheaper to reach, and
    // lets the destructors of other thread-local variables still make IDs.
    static LOCAL: RefCell<Option<ManuallyDrop<Local>>> = const { RefCell::new(None) };
}

pub(super) struct Local {
    process: Process,
    generator: ChaCha12Rng,
    /// The kernel's coarse clock at the last reading, in seconds and nanoseconds.
    kernel_tick: (i64, i64),
    /// How often the clock was read in that tick.
    readings: u32,
    /// How many more IDs may use the last reading.
    shares: u32,
    wall: UnixMs,
    /// Random bits drawn with the last reading.
    pub reading_bits: u64,
}

impl Local {
    #[inline(always)]
    pub fn with<T>(make: impl FnOnce(&mut Self) -> T) -> T {
        LOCAL.with_borrow_mut(|slot| {
            let local = match slot {
                Some(local) if local.process.is_current() => local,
                _ => Self::seed(slot),
            };
            make(local)
        })
    }

    #[cold]
    #[inline(never)]
    fn seed(slot: &mut Option<ManuallyDrop<Self>>) -> &mut ManuallyDrop<Self> {
        let process = Process::current();
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the system gives random bits");
        let generator = ChaCha12Rng::from_seed(seed);
        let local = Self {
            process,
            generator,
            kernel_tick: (0, 0),
            readings: 0,
            shares: 0,
            wall: UnixMs(0),
            reading_bits: 0,
        };
        slot.insert(ManuallyDrop::new(local))
    }

    #[inline(always)]
    pub fn random(&mut self) -> u64 {
        self.generator.next_u64()
    }

    #[inline(always)]
    pub fn forks(&self) -> u32 {
        self.process.forks()
    }

    /// The wall time, at most one tick of the kernel's coarse clock old.
    ///
    /// Reading the wall clock costs more than all the rest of an ID, so the IDs of a burst reuse a
    /// reading. The coarse clock is cheap to read, and a reading is dropped as soon as it ticks.
    #[inline(always)]
    pub fn now(&mut self) -> UnixMs {
        match kernel_tick() {
            Some(tick) if tick == self.kernel_tick && self.shares > 0 => self.shares -= 1,
            tick => self.read_clock(tick.unwrap_or_default()),
        }
        self.wall
    }

    #[cold]
    #[inline(never)]
    fn read_clock(&mut self, tick: (i64, i64)) {
        self.readings = if tick == self.kernel_tick { self.readings.saturating_add(1) } else { 1 };
        self.shares = if self.readings > CALM_CALLS { BURST_CALLS } else { 0 };
        (self.kernel_tick, self.wall) = (tick, SystemClock.wall());
        self.reading_bits = self.random();
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
#[inline(always)]
#[allow(clippy::useless_conversion, reason = "nanoseconds are 32 bits on some targets")]
fn kernel_tick() -> Option<(i64, i64)> {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    Some((time.tv_sec, time.tv_nsec.into()))
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn kernel_tick() -> Option<(i64, i64)> {
    None
}
