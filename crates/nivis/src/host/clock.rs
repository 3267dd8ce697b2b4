//! Where time comes from.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use nivis_core::time::{MonoMs, Reading, UnixMs};

/// A source of time. Uniqueness never depends on it; only the truth of the time inside an ID does.
pub trait Clock: Send + Sync + 'static {
    /// The wall clock, which may step either way.
    fn wall(&self) -> UnixMs;

    /// Time since an arbitrary origin, which never steps and goes on during a suspend.
    fn monotonic(&self) -> Duration {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Ok(time) = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into() {
            return time;
        }
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed()
    }
}

impl dyn Clock {
    pub(crate) fn read(&self) -> Reading {
        // In this order a pause between the two looks like one wild reading, which is ignored.
        let mono = MonoMs(self.monotonic().as_millis() as i64);
        Reading { wall: self.wall(), mono }
    }
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    #[inline(always)]
    fn wall(&self) -> UnixMs {
        match SystemTime::now().duration_since(UNIX_EPOCH) {
            Ok(since) => UnixMs(since.as_millis() as i64),
            Err(before) => UnixMs(-(before.duration().as_millis() as i64)),
        }
    }
}

/// A clock for tests, which moves only when told to. Clones share one time.
///
/// ```
/// use nivis::{Clock, ManualClock, UnixMs};
///
/// let clock = ManualClock::new(UnixMs(1_700_000_000_000));
/// clock.advance(std::time::Duration::from_millis(5));
/// assert_eq!(clock.wall(), UnixMs(1_700_000_000_005));
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock {
    wall_ms: Arc<AtomicI64>,
    monotonic_ms: Arc<AtomicI64>,
}

impl ManualClock {
    /// A clock that stands at `wall`.
    pub fn new(wall: UnixMs) -> Self {
        Self { wall_ms: Arc::new(wall.0.into()), monotonic_ms: Arc::default() }
    }

    /// Lets time pass on both the wall and the monotonic clock.
    pub fn advance(&self, by: Duration) {
        self.monotonic_ms.fetch_add(by.as_millis() as i64, Ordering::SeqCst);
        self.wall_ms.fetch_add(by.as_millis() as i64, Ordering::SeqCst);
    }

    /// Steps the wall clock alone, as an operator or NTP would.
    pub fn step_to(&self, wall: UnixMs) {
        self.wall_ms.store(wall.0, Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn wall(&self) -> UnixMs {
        UnixMs(self.wall_ms.load(Ordering::SeqCst))
    }

    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.monotonic_ms.load(Ordering::SeqCst) as u64)
    }
}
