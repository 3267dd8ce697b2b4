//! A store of worker records that can forget, and knows which grants it forgot.

use std::collections::BTreeMap;
use std::ops::Range;

use nivis_core::time::UnixMs;
use nivis_core::window::{Reply, Request, WorkerRecord};

#[derive(Default)]
pub struct Store {
    /// For each worker id, every write that it still knows, oldest first.
    writes: BTreeMap<u64, Vec<Write>>,
    /// The worker id of each of those writes, oldest first.
    order: Vec<u64>,
    /// For each write that it forgot, the worker id and the ticks that the write added.
    forgotten: Vec<(u64, Range<UnixMs>)>,
}

struct Write {
    text: String,
    /// What `text` reads as.
    record: WorkerRecord,
}

impl Store {
    fn latest(&self, worker: u64) -> Option<&Write> {
        self.writes.get(&worker)?.last()
    }

    pub fn read(&self, worker: u64) -> Option<&WorkerRecord> {
        self.latest(worker).map(|write| &write.record)
    }

    /// Answers as a real store does: a swap compares the whole text.
    pub fn apply(&mut self, request: &Request, time: Option<UnixMs>) -> Reply {
        match request {
            Request::Time => Reply::Time(time),
            Request::List => {
                let entry = |&worker: &u64| Some((worker, self.read(worker)?.clone()));
                Reply::List(self.writes.keys().filter_map(entry).collect())
            }
            Request::Read { worker } => Reply::Read(self.read(*worker).cloned()),
            Request::Swap { worker, expected, new } => {
                let expected = expected.as_ref().map(WorkerRecord::to_text);
                let matches = self.latest(*worker).map(|write| &write.text) == expected.as_ref();
                if matches {
                    let text = new.to_text();
                    let record = WorkerRecord::from_text(text.clone()).unwrap();
                    self.writes.entry(*worker).or_default().push(Write { text, record });
                    self.order.push(*worker);
                }
                Reply::Swap(matches)
            }
        }
    }

    /// Goes back to how it was some writes ago, as after a restore. Returns whether it changed.
    pub fn roll_back(&mut self, writes: usize) -> bool {
        let undone = self.order.split_off(self.order.len().saturating_sub(writes));
        undone.iter().for_each(|&worker| self.undo(worker));
        !undone.is_empty()
    }

    /// Loses one record altogether. Returns whether there was one.
    pub fn lose(&mut self, worker: u64) -> bool {
        let writes = self.order.extract_if(.., |written| *written == worker).count();
        (0..writes).for_each(|_| self.undo(worker));
        writes > 0
    }

    fn undo(&mut self, worker: u64) {
        let lost = self.writes.get_mut(&worker).and_then(Vec::pop).unwrap().record.current;
        let before = self.read(worker).map(|record| &record.current);
        let renewed = before.filter(|old| old.is_same(&lost) && !old.released);
        let from = renewed.map_or(lost.start, |old| old.horizon);
        self.forgotten.push((worker, from..lost.horizon));
    }

    pub fn has_forgotten(&self, worker: u64) -> bool {
        self.forgotten.iter().any(|(forgotten, _)| *forgotten == worker)
    }

    /// Whether it forgot a write that granted this tick. Nothing else excuses a duplicate.
    pub fn forgot_grant(&self, worker: u64, tick: UnixMs) -> bool {
        self.forgotten.iter().any(|(of, ticks)| *of == worker && ticks.contains(&tick))
    }
}
