//! Segments, serials and their administration, on a real SQLite store whose calls can be disturbed.
#![cfg(feature = "sqlite")]

mod admin;
mod disturbed;
mod expiring;
mod falls;
mod ledger_upkeep;
mod ledgers;
mod periods;
mod pruning;
mod segments;
mod serials;
mod strict;
mod tags;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nivis::{Builder, Nivis, Serial, Settings};
use tempfile::TempDir;

use crate::disturbed::Disturbed;

/// One database file, and the nodes on it.
struct Site {
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("ids.db")
    }

    fn url(&self) -> String {
        format!("sqlite:{}?timeout=60s", self.path().display())
    }

    fn builder(&self) -> Builder {
        Nivis::builder().store(&self.url()).timeout(Duration::from_secs(60))
    }

    /// A node with no configuration.
    fn plain(&self) -> Nivis {
        self.builder().open().unwrap()
    }

    /// A node that defines the generator `ids`.
    fn node(&self, ids: Settings) -> Nivis {
        self.builder().generator("ids", ids).open().unwrap()
    }

    /// The makings of a node whose link to the store can be disturbed.
    fn disturbed(&self) -> (Builder, Arc<Disturbed>) {
        let link = Arc::new(Disturbed::new(nivis::store::open(&self.url()).unwrap()));
        (self.builder().with_store(link.clone()), link)
    }

    fn next_of(&self, name: &str) -> i64 {
        self.plain().counter(name, None).unwrap().unwrap().next
    }

    /// Edits the database behind the nodes' backs.
    fn execute(&self, sql: &str) {
        let connection = rusqlite::Connection::open(self.path()).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        assert!(connection.execute(sql, []).unwrap() > 0, "{sql} changed nothing");
    }
}

fn segment() -> Settings {
    Settings::kind("segment")
}

/// A segment whose step cannot grow.
fn pinned(step: u64) -> Settings {
    segment().set("step", step).set("max_step", step)
}

fn batch(serial: &Serial, count: usize) -> nivis::Result<Vec<String>> {
    let mut numbers = vec![String::new(); count];
    serial.fill(None, &mut numbers).map(|()| numbers)
}

fn until(what: &str, condition: impl Fn() -> bool) {
    nivis_testkit::eventually(what, || condition().then_some(()).ok_or("not yet"));
}

/// Runs `work` on so many threads at once.
fn together<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let running: Vec<_> = (0..threads).map(|n| scope.spawn(move || work(n))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn assert_distinct<T: Ord + std::fmt::Debug>(ids: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut ids: Vec<_> = ids.into_iter().collect();
    ids.sort();
    assert_eq!(ids.windows(2).find(|pair| pair[0] == pair[1]), None, "a duplicate");
    ids
}

/// A runtime with one thread, on which any blocking call would stop every task.
fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}
