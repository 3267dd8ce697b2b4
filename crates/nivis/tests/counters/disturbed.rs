//! A link to a real store that counts calls, and slows, holds or fails them on request.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use nivis::store::{
    Backend, CounterKind, CounterRow, Counters, Finding, Guard, Page, Record, Records, Store,
};
use nivis::{Error, ErrorKind, Result, UnixMs};

#[derive(Default)]
pub struct Link {
    /// Added to every call.
    pub delay: Duration,
    /// Every call fails.
    pub down: bool,
    /// The link goes down after this many calls in all.
    pub down_after: Option<usize>,
    /// So many advances, or entries of a ledger, are applied and then reported as failed.
    pub replies_to_lose: usize,
    /// Advances and entries of counters whose names start with this are applied, and their replies held.
    pub held: Option<&'static str>,
    /// Pretends to be a MySQL account that has only `leaf_alloc`.
    pub without_records: bool,
    pub calls: usize,
    pub advances: Vec<i64>,
    pub holding: usize,
    pub threads: HashSet<Option<String>>,
}

pub struct Disturbed {
    store: Store,
    link: Mutex<Link>,
    released: Condvar,
}

fn no_answer() -> Error {
    Error::new(ErrorKind::Unavailable, "the test store gave no answer")
}

impl Disturbed {
    pub fn new(store: Store) -> Self {
        Self { store, link: Mutex::default(), released: Condvar::new() }
    }

    pub fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap()
    }

    pub fn release(&self) {
        self.link().held = None;
        self.released.notify_all();
    }

    fn reach(&self) -> Result<&Store> {
        let mut link = self.link();
        link.calls += 1;
        link.threads.insert(std::thread::current().name().map(str::to_owned));
        let (delay, down) =
            (link.delay, link.down || link.down_after.is_some_and(|n| link.calls > n));
        drop(link);
        std::thread::sleep(delay);
        if down { Err(no_answer()) } else { Ok(&self.store) }
    }

    /// Holds or loses the reply to a write that has been applied.
    fn reply(&self, name: &str) -> Result<()> {
        let mut link = self.link();
        link.holding += 1;
        let is_held = |link: &mut Link| link.held.is_some_and(|start| name.starts_with(start));
        link = self.released.wait_while(link, is_held).unwrap();
        link.holding -= 1;
        if link.replies_to_lose > 0 {
            link.replies_to_lose -= 1;
            return Err(no_answer());
        }
        Ok(())
    }

    fn reach_records(&self) -> Result<&dyn Records> {
        if !self.keeps_records() {
            return Err(Error::new(ErrorKind::Store, "the test store keeps no records"));
        }
        Ok(self.reach()?.backend().records())
    }
}

impl Backend for Disturbed {
    fn describe(&self) -> String {
        "for tests".to_owned()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        self.reach()?.now()
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        self.reach()?.inspect()
    }

    fn format(&self) -> Result<i64> {
        self.store.format()
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.reach()?.set_format(format)
    }

    fn seal(&self) -> Result<()> {
        self.reach()?.seal()
    }

    fn keeps_records(&self) -> bool {
        !self.link().without_records
    }

    fn records(&self) -> &dyn Records {
        self
    }

    fn counters(&self) -> &dyn Counters {
        self
    }
}

impl Records for Disturbed {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        self.reach_records()?.read(group, key)
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        self.reach_records()?.page(group, cursor)
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        let is_written = self.reach_records()?.swap(group, key, expected, new)?;
        if group == "ledger-entries" && expected.is_none() {
            self.reply(key)?;
        }
        Ok(is_written)
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.reach_records()?.delete(group, key, expected)
    }
}

impl Counters for Disturbed {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        let grant = self.reach()?.advance_if(kind, name, by, guards)?;
        self.link().advances.push(by);
        self.reply(name).map(|()| grant)
    }

    fn create(&self, kind: CounterKind, name: &str, start: i64, step: i64) -> Result<bool> {
        self.reach()?.create_counter(kind, name, start, step)
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        self.reach()?.raise_counter(kind, name, next)
    }

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        self.reach()?.set_step(kind, name, step)
    }

    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        self.reach()?.delete_counter(kind, name, expected)
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        self.reach()?.counter(kind, name)
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        self.reach()?.load_counters(kind, rows)
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        self.reach()?.counter_page(kind, cursor)
    }
}
