//! ObjectId, UUID and ULID: the IDs that are unique by chance and so need no store.
//!
//! 1. Random bits come from the ChaCha12 generator. The operating system seeds it for each thread,
//!    and again in the child after a fork.
//! 2. The time in these IDs never goes back within a process. If the clock steps back, that time
//!    stands still until the clock catches up.
//! 3. A UUIDv7 or ULID has a counter right after its time, so each is greater than every earlier
//!    one from the same process.
//! 4. An ObjectId's counter wraps round after 16.7 million IDs. If it does so within one second,
//!    the five random bytes change, because the IDs would otherwise repeat.
//!
//! The uuid, ulid and bson crates are not used because they do not keep all these rules. Above all,
//! a forked child repeats its parent's IDs. `nivis-bench forks random` compares them with nivis.

mod recipe;
mod thread;
mod types;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub(super) use self::recipe::{objectid, ulid, uuid4, uuid7};
use self::thread::Local;
pub use self::types::{ObjectId, Ulid, Uuid};
use crate::host::clock::Clock;

/// The width of the counter in a UUIDv7 or ULID. It shares a `u64` with 44 bits of milliseconds,
/// which last until the year 2527.
const COUNTER_BITS: u32 = 20;
/// Later times are read as this one, which leaves room for the counter to carry into the time.
const MAX_MS: i64 = (1 << (64 - COUNTER_BITS)) - (1 << 32);

const OBJECT_COUNTER_BITS: u32 = 24;
const OBJECT_RANDOM_BITS: u32 = 40;

/// Makes all IDs that use the system's clock, so that they are in order across the process.
pub(crate) static SYSTEM: Maker = Maker::new(None);

pub(crate) struct Maker {
    /// An injected clock, or `None` for the system's.
    clock: Option<Arc<dyn Clock>>,
    /// The millisecond and the counter of the next UUIDv7 or ULID.
    rising: AtomicU64,
    /// How many ObjectIds have been made.
    objects: AtomicU64,
    /// The high 32 bits are the second of the next ObjectId. The low 32 bits are those of `objects`
    /// when that second began, which shows how often the counter has wrapped round since.
    second: AtomicU64,
    /// The five random bytes of an ObjectId.
    object_random: PerProcess,
    /// The random value at which an ObjectId's counter starts.
    object_start: PerProcess,
}

impl Maker {
    pub const fn new(clock: Option<Arc<dyn Clock>>) -> Self {
        Self {
            clock,
            rising: AtomicU64::new(0),
            objects: AtomicU64::new(0),
            second: AtomicU64::new(0),
            object_random: PerProcess(AtomicU64::new(0)),
            object_start: PerProcess(AtomicU64::new(0)),
        }
    }

    #[inline]
    pub fn uuid4(&self) -> Uuid {
        Local::with(|local| Uuid::from_bits(4, local.random(), local.random()))
    }

    #[inline]
    pub fn uuid7(&self) -> Uuid {
        Local::with(|local| {
            let word = self.rise(local);
            // The UUID's variant bits split the counter: 12 bits go before them and 8 after.
            let high = (word >> COUNTER_BITS) << 16 | (word >> 8) & 0xfff;
            Uuid::from_bits(7, high, (word & 0xff) << 54 | local.random() >> 10)
        })
    }

    #[inline]
    pub fn ulid(&self) -> Ulid {
        Local::with(|local| {
            let word = self.rise(local);
            // ULIDs that share a reading of the clock also share their random bits and differ only
            // in the counter, as in the specification's monotonic mode.
            let random = if self.clock.is_none() { local.reading_bits } else { local.random() };
            Ulid(u128::from(word) << 60 | u128::from(random >> 4))
        })
    }

    #[inline]
    pub fn object_id(&self) -> ObjectId {
        Local::with(|local| {
            let now = self.now_ms(local) / 1000;
            let mut second = self.second.load(Acquire);
            if second >> 32 < now.min(u32::MAX.into()) {
                second = self.start_second(now);
            }
            let count = self.objects.fetch_add(1, Relaxed);
            // Each time the counter wraps round within this second is a lap.
            let lap = (count as u32).wrapping_sub(second as u32) >> OBJECT_COUNTER_BITS;
            if lap >= 128 {
                // The clock has stood still for two billion IDs. Only 256 laps can be told apart,
                // so move on to the next second well before they run out.
                self.start_second((second >> 32) + 1);
            }
            let random =
                low_bits(self.object_random.get(local) + u64::from(lap), OBJECT_RANDOM_BITS);
            let counter = low_bits(self.object_start.get(local) + count, OBJECT_COUNTER_BITS);
            ObjectId(
                u128::from(second >> 32) << 64
                    | u128::from(random << OBJECT_COUNTER_BITS | counter),
            )
        })
    }

    #[cold]
    fn start_second(&self, second: u64) -> u64 {
        let word = second.min(u32::MAX.into()) << 32 | low_bits(self.objects.load(Relaxed), 32);
        let later = |old: u64| (old >> 32 < word >> 32).then_some(word);
        self.second.fetch_update(AcqRel, Acquire, later).map_or_else(|current| current, |_| word)
    }

    /// The next millisecond and counter, together greater than any returned before. The counter
    /// starts each millisecond at a random value in its lower half. When it is full, it carries
    /// into the time.
    #[inline(always)]
    fn rise(&self, local: &mut Local) -> u64 {
        let floor = self.now_ms(local) << COUNTER_BITS;
        match self.rising.fetch_add(1, Relaxed) {
            word if word >= floor => word,
            _ => self.start_millisecond(floor | local.random() >> (65 - COUNTER_BITS)),
        }
    }

    #[cold]
    fn start_millisecond(&self, word: u64) -> u64 {
        self.rising.fetch_max(word, Relaxed);
        self.rising.fetch_add(1, Relaxed)
    }

    #[inline(always)]
    fn now_ms(&self, local: &mut Local) -> u64 {
        let now = match &self.clock {
            None => local.now(),
            Some(clock) => clock.wall(),
        };
        now.0.clamp(0, MAX_MS).unsigned_abs()
    }
}

/// 40 random bits that all threads of a process share. The bits above them tell how many forks deep
/// the process that drew them was, so that a child notices inherited bits and draws its own.
struct PerProcess(AtomicU64);

impl PerProcess {
    #[inline(always)]
    fn get(&self, local: &mut Local) -> u64 {
        let mark = low_bits(u64::from(local.forks()) + 1, 64 - OBJECT_RANDOM_BITS);
        match self.0.load(Relaxed) {
            word if word >> OBJECT_RANDOM_BITS == mark => low_bits(word, OBJECT_RANDOM_BITS),
            inherited => self.draw(inherited, mark, local),
        }
    }

    #[cold]
    fn draw(&self, inherited: u64, mark: u64, local: &mut Local) -> u64 {
        let word = mark << OBJECT_RANDOM_BITS | low_bits(local.random(), OBJECT_RANDOM_BITS);
        let winner = self.0.compare_exchange(inherited, word, Relaxed, Relaxed).err();
        low_bits(winner.unwrap_or(word), OBJECT_RANDOM_BITS)
    }
}

#[inline(always)]
fn low_bits(word: u64, bits: u32) -> u64 {
    word & ((1 << bits) - 1)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{ManualClock, UnixMs};

    const START: UnixMs = UnixMs(1_800_000_000_000);

    fn frozen() -> (Maker, ManualClock) {
        let clock = ManualClock::new(START);
        (Maker::new(Some(Arc::new(clock.clone()))), clock)
    }

    #[test]
    fn an_object_counter_that_comes_full_circle_does_not_repeat() {
        let (maker, clock) = frozen();
        let first = maker.object_id().to_bytes();
        maker.objects.fetch_add((1 << OBJECT_COUNTER_BITS) - 2, Relaxed);
        let [last, lapped] = [(); 2].map(|()| maker.object_id().to_bytes());
        assert_eq!(last[..9], first[..9]);
        assert_eq!((&lapped[..4], &lapped[9..]), (&first[..4], &first[9..]));
        assert_ne!(lapped[4..9], first[4..9]);

        clock.advance(Duration::from_secs(1));
        assert_eq!(maker.object_id().to_bytes()[4..9], first[4..9]);
    }

    #[test]
    fn object_ids_move_to_the_next_second_before_laps_run_out() {
        let (maker, _) = frozen();
        maker.object_id();
        maker.objects.fetch_add(1 << 31, Relaxed);
        assert_eq!([(); 2].map(|()| maker.object_id().time()), [START, START + 1000]);
    }

    #[test]
    fn a_full_counter_carries_into_the_time() {
        let (maker, _) = frozen();
        maker.ulid();
        maker.rising.fetch_or((1 << COUNTER_BITS) - 1, Relaxed);
        let [last, carried] = [(); 2].map(|()| maker.uuid7());
        assert!(last < carried);
        assert_eq!([last.time(), carried.time()], [Some(START), Some(START + 1)]);
    }

    #[test]
    fn a_clock_outside_the_format_neither_panics_nor_wraps() {
        let (maker, clock) = frozen();
        let ids = [i64::MIN, 0, i64::MAX, i64::MAX].map(|ms| {
            clock.step_to(UnixMs(ms));
            (maker.ulid(), maker.object_id().time())
        });
        assert!(ids.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1), "{ids:?}");
    }
}
