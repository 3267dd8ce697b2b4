//! A store file, a clock, and links to the store that a test can break.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nivis::store::{Backend, Counters, Finding, Page, Record, Records, Store};
use nivis::{
    Builder, Clock, Error, ErrorKind, Layout, ManualClock, Nivis, Parts, Result, Settings,
    Snowflake, UnixMs,
};
use nivis_testkit::eventually;

pub const T: UnixMs = UnixMs(1_790_000_000_000);
pub const HOUR: i64 = 3_600_000;

pub fn settings() -> Settings {
    Settings::kind("snowflake")
}

pub fn from_zero() -> Settings {
    settings().set("sequence_start", "zero")
}

pub fn parts(id: u64) -> Parts {
    Layout::default().decompose(id).unwrap()
}

pub fn ms(ms: i64) -> Duration {
    Duration::from_millis(ms as u64)
}

pub fn take(ids: &Snowflake, count: usize) -> Vec<u64> {
    let mut batch = vec![0; count];
    ids.fill(&mut batch).unwrap();
    batch
}

pub fn assert_rising(ids: &[u64]) {
    assert_eq!(ids.windows(2).find(|pair| pair[0] >= pair[1]), None);
}

pub fn assert_unique(mut ids: Vec<u64>) {
    ids.sort_unstable();
    assert_rising(&ids);
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}

pub struct Rig {
    pub folder: tempfile::TempDir,
    pub clock: ManualClock,
}

impl Rig {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), clock: ManualClock::new(T) }
    }

    pub fn url(&self) -> String {
        format!("sqlite:{}/ids.db", self.folder.path().display())
    }

    /// The generator "ids" on the system's clock.
    pub fn live(&self, settings: Settings) -> Builder {
        Nivis::builder().store(&self.url()).timeout(ms(60_000)).generator("ids", settings)
    }

    /// The generator "ids" on the manual clock.
    pub fn builder(&self, settings: Settings) -> Builder {
        self.live(settings).clock(self.clock.clone())
    }

    pub fn start(&self, settings: Settings) -> Result<Snowflake> {
        self.builder(settings).open()?.snowflake("ids")
    }

    pub fn link(&self) -> Arc<Link> {
        let store = nivis::store::open(&self.url()).unwrap();
        let (clock, hanging) = Default::default();
        Arc::new(Link { store, fault: Mutex::new(Fault::None), clock, hanging })
    }

    pub fn start_linked(&self, settings: Settings) -> (Snowflake, Arc<Link>) {
        let link = self.link();
        let nivis = self.builder(settings).with_store(link.clone()).open().unwrap();
        (nivis.snowflake("ids").unwrap(), link)
    }

    pub fn workers(&self) -> Vec<nivis::Worker> {
        self.builder(settings()).open().unwrap().workers("ids").unwrap()
    }

    /// Lets the clock run until `probe` holds, so that retries and renewals come due.
    pub fn run_until(&self, what: &str, mut probe: impl FnMut() -> bool) {
        eventually(what, || {
            self.clock.advance(ms(500));
            probe().then_some(()).ok_or("not yet")
        });
    }
}

/// Makes a generator on the cached clock busy, moves the clock, and waits for the ticker to end the
/// run. It makes too few calls for any of them to have to check the time.
pub fn assert_catches_up(ids: &Snowflake, clock: &ManualClock) {
    (0..40).for_each(|_| _ = ids.next_id().unwrap());
    clock.advance(ms(5));
    let is_current = |_| {
        std::thread::sleep(ms(100));
        parts(ids.next_id().unwrap()).time == clock.wall()
    };
    assert!((0..200).any(is_current), "the ticker never came");
}

pub fn held(ids: &Snowflake) -> Vec<u64> {
    ids.status().window.unwrap().workers
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    Down,
    /// Writes are applied, and their replies lost.
    LoseReplies,
    /// Reads work, and writes fail.
    ReadOnly,
    /// Every swap is answered as if the record had changed.
    RefuseSwaps,
    /// Calls are held until the fault changes.
    Hang,
    /// So are the swaps of each group that starts with this, and all else works.
    HangIn(&'static str),
    /// Each call takes 20 ms.
    Slow,
}

pub struct Link {
    store: Store,
    fault: Mutex<Fault>,
    clock: Mutex<Option<ManualClock>>,
    hanging: AtomicUsize,
}

impl Link {
    pub fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    /// How many swaps [`Fault::HangIn`] holds.
    pub fn hanging(&self) -> usize {
        self.hanging.load(Ordering::SeqCst)
    }

    /// Gives the store a clock of its own.
    pub fn tell_time_by(&self, clock: ManualClock) {
        *self.clock.lock().unwrap() = Some(clock);
    }

    fn reach(&self) -> Result<&dyn Records> {
        loop {
            let fault = *self.fault.lock().unwrap();
            match fault {
                Fault::Hang => std::thread::sleep(ms(2)),
                Fault::Slow => {
                    std::thread::sleep(ms(20));
                    return Ok(self.store.backend().records());
                }
                Fault::Down => return Err(cut()),
                _ => return Ok(self.store.backend().records()),
            }
        }
    }
}

fn cut() -> Error {
    Error::new(ErrorKind::Unavailable, "the link is cut")
}

impl Backend for Link {
    fn describe(&self) -> String {
        self.store.describe()
    }
    fn now(&self) -> Result<Option<UnixMs>> {
        self.reach().map(|_| self.clock.lock().unwrap().as_ref().map(Clock::wall))
    }
    fn inspect(&self) -> Result<Vec<Finding>> {
        self.store.inspect()
    }
    fn format(&self) -> Result<i64> {
        self.store.format()
    }
    fn set_format(&self, format: i64) -> Result<()> {
        self.store.set_format(format)
    }
    fn seal(&self) -> Result<()> {
        self.store.seal()
    }
    fn records(&self) -> &dyn Records {
        self
    }
    fn counters(&self) -> &dyn Counters {
        self.store.backend().counters()
    }
}

impl Records for Link {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        self.reach()?.read(group, key)
    }
    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        self.reach()?.page(group, cursor)
    }
    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        let hangs =
            || matches!(*self.fault.lock().unwrap(), Fault::HangIn(it) if group.starts_with(it));
        if hangs() {
            self.hanging.fetch_add(1, Ordering::SeqCst);
            while hangs() {
                std::thread::sleep(ms(10));
            }
            self.hanging.fetch_sub(1, Ordering::SeqCst);
        }
        match *self.fault.lock().unwrap() {
            Fault::ReadOnly => return Err(cut()),
            Fault::RefuseSwaps if group.starts_with("workers/") => return Ok(false),
            _ => {}
        }
        let swapped = self.reach()?.swap(group, key, expected, new);
        if *self.fault.lock().unwrap() == Fault::LoseReplies { Err(cut()) } else { swapped }
    }
    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.reach()?.delete(group, key, expected)
    }
}
