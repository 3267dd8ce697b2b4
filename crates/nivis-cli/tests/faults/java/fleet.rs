//! Two Java processes and a Rust node under load, with every answer kept.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use nivis::store::{self, CounterKind, Store};
use nivis_testkit::{Client, Installation, Node, eventually};

use super::{GENERATORS, Program, path};
use crate::cluster::{WINDOW, event_id_at};
use crate::history::{self, Answer, Process};
use crate::load::note;

/// What runs as each node.
const PROGRAMS: [Program; 3] = [Program::Java17, Program::Java8, Program::Rust];
pub const ALL: [usize; 3] = [0, 1, RUST];
pub const RUST: usize = 2;
/// Two clocks may differ by more than a window, so a live node's worker id can look free.
const MAX_SKEW_MS: i64 = 700;

#[derive(Default)]
struct Shared {
    /// Where each node listens, and which process that is.
    doors: Mutex<[Option<(SocketAddr, Process)>; 3]>,
    answers: Mutex<BTreeMap<&'static str, Vec<Answer>>>,
    /// The last reason for which each generator of each node gave no IDs.
    refusals: Mutex<BTreeMap<(usize, &'static str), String>>,
    /// Replies that are neither IDs nor "try again".
    surprises: Mutex<BTreeSet<String>>,
    stop: AtomicBool,
}

pub struct Fleet {
    pub random: fastrand::Rng,
    homes: [Installation; 3],
    /// A way to the store that no fault of a node's link touches.
    store: Store,
    nodes: [Option<Node>; 3],
    old_logs: Vec<String>,
    skews_ms: [i64; 3],
    starts: u32,
    shared: Arc<Shared>,
    callers: Vec<JoinHandle<()>>,
}

impl Fleet {
    /// Starts a node in each of `homes`, which all lead to the store at `url`.
    pub fn start(url: &str, homes: [Installation; 3]) -> Self {
        let seed = crate::setting("NIVIS_FAULT_SEED", 1);
        println!("NIVIS_FAULT_SEED={seed}");
        let mut fleet = Self {
            random: fastrand::Rng::with_seed(seed),
            homes,
            store: eventually("the store", || store::open(url)),
            nodes: Default::default(),
            old_logs: Vec::new(),
            skews_ms: [0; 3],
            starts: 0,
            shared: Arc::default(),
            callers: Vec::new(),
        };
        for node in ALL {
            fleet.restart(node);
            for (name, _) in GENERATORS {
                let (shared, random) = (Arc::clone(&fleet.shared), fleet.random.fork());
                fleet.callers.push(std::thread::spawn(move || shared.call(node, name, random)));
            }
        }
        fleet.await_grants(&ALL);
        fleet
    }

    pub fn node(&self, node: usize) -> &Node {
        self.nodes[node].as_ref().unwrap()
    }

    /// Kills a node as `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.shared.doors.lock().unwrap()[node] = None;
        self.old_logs.extend(self.nodes[node].take().map(|old| old.log()));
    }

    /// Kills a node, and starts it with its clock somewhere else.
    pub fn restart(&mut self, node: usize) {
        self.kill(node);
        self.starts += 1;
        let skew_ms = self.random.i64(-MAX_SKEW_MS..=MAX_SKEW_MS);
        // A Java node that is given no clock takes its fastest path, so one of them goes without.
        let skew_ms = (PROGRAMS[node] != Program::Java8).then_some(skew_ms);
        let process = (node, self.starts);
        note(format_args!("starting {process:?} in {:?}, skewed by {skew_ms:?}", PROGRAMS[node]));
        let started = PROGRAMS[node].serve(&self.homes[node], skew_ms);
        self.shared.doors.lock().unwrap()[node] = Some((started.http(), process));
        (self.nodes[node], self.skews_ms[node]) = (Some(started), skew_ms.unwrap_or(0));
    }

    /// Runs `work` while the clock of the first Java node is `by_ms` further ahead.
    pub fn with_clock_stepped(&self, by_ms: i64, work: impl FnOnce()) {
        let set = |ms| assert_eq!(self.node(0).get(&format!("/clock?skew={ms}")).status, 200);
        set(self.skews_ms[0] + by_ms);
        work();
        set(self.skews_ms[0]);
    }

    /// Waits until each of `nodes` issues, from every generator, an ID beyond what a grant from
    /// before the last window could hold.
    pub fn await_grants(&self, nodes: &[usize]) {
        let trend = eventually("a counter", || self.store.counter(CounterKind::Segment, "trend"));
        let (began, now) = (Instant::now(), Timestamp::now());
        let event_ids = self.skews_ms.map(event_id_at);
        for (&node, (name, _)) in nodes.iter().flat_map(|node| GENERATORS.map(|it| (node, it))) {
            let own_time = now + SignedDuration::from_millis(self.skews_ms[node]);
            let least = match name {
                "events" | "genes" => event_ids[node],
                "orders" => own_time.strftime("%y%m%d%H%M%S%3f0000").to_string().parse().unwrap(),
                "trend" => trend.as_ref().map_or(0, |row| row.next as u64),
                // In strict order, every answer needs a grant of its own.
                _ => 0,
            };
            let (_, process) = self.shared.doors.lock().unwrap()[node].unwrap();
            let waiting = Instant::now();
            eventually(&format!("{name} to reach {least} on node {node}"), || {
                self.assert_no_surprise();
                let answers = self.shared.answers.lock().unwrap();
                let mut recent = answers.get(name).into_iter().flatten().rev();
                let last = recent.find(|answer| answer.process == process);
                let last = last.filter(|last| last.asked >= began).map(|last| last.ids[0]);
                if last >= Some(least) { Ok(()) } else { Err(last) }
            });
            if waiting.elapsed() > 3 * WINDOW {
                let why = self.shared.refusals.lock().unwrap().get(&(node, name)).cloned();
                note(format_args!("{name} on node {node} took {:?}: {why:?}", waiting.elapsed()));
            }
        }
    }

    fn assert_no_surprise(&self) {
        let surprises = self.shared.surprises.lock().unwrap().clone();
        assert!(surprises.is_empty(), "{surprises:#?}");
    }

    /// Checks the run. `leafs` are the values of `trend` that Leaf took meanwhile.
    pub fn finish(mut self, leafs: Vec<u64>) {
        self.await_grants(&ALL);
        self.shared.stop.store(true, Ordering::SeqCst);
        self.callers.drain(..).for_each(|caller| caller.join().unwrap());
        self.assert_no_surprise();
        let mut all = std::mem::take(&mut *self.shared.answers.lock().unwrap());
        let (asked, returned) = (Instant::now(), Instant::now());
        let leafs = Answer { process: (ALL.len(), 0), asked, returned, ids: leafs };
        all.entry("trend").or_default().push(leafs);
        for (name, answers) in &all {
            let mut counts = [0; 4];
            answers.iter().for_each(|answer| counts[answer.process.0] += answer.ids.len());
            println!("{name}: {counts:?} IDs from {PROGRAMS:?} and Leaf");
            assert_eq!(history::unique(answers), Ok(()), "{name}");
            // A serial starts again in a new year, which a clock that steps back can leave again.
            if *name != "invoices" {
                assert_eq!(history::rising_per_process(answers), Ok(()), "{name}");
            }
        }
        assert_eq!(history::rising_in_real_time(&all["strict"]), Ok(()));
        assert!(all["genes"].iter().flat_map(|answer| &answer.ids).all(|id| id % 10 == 7));
    }
}

impl Drop for Fleet {
    /// After a failure, prints all that could explain it, since the timing will not come again.
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::SeqCst);
        if std::thread::panicking() {
            println!("the last refusals: {:#?}", self.shared.refusals.lock().unwrap());
            self.old_logs.iter().for_each(|log| println!("--- a killed process ---\n{log}"));
            for (program, node) in PROGRAMS.iter().zip(&self.nodes) {
                println!("--- {program:?} ---\n{}", node.as_ref().map_or("down".into(), Node::log));
            }
        }
    }
}

impl Shared {
    /// Asks one node for IDs until told to stop, connecting again whenever it must.
    fn call(&self, node: usize, name: &'static str, mut random: fastrand::Rng) {
        let mut link = None;
        while !self.stop.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_micros(random.u64(..50_000)));
            if link.is_none() {
                let door = self.doors.lock().unwrap()[node];
                link = door.and_then(|(at, process)| Some((Client::connect(at).ok()?, process)));
            }
            let Some((client, process)) = &mut link else { continue };
            let count = if random.bool() { 1 } else { random.usize(2..=50) };
            let asked = Instant::now();
            match client.get(&path(name, count)) {
                Ok(reply) if reply.status == 200 && reply.ids().len() == count => {
                    let returned = Instant::now();
                    let ids = reply.ids().iter().map(|id| id.parse().unwrap()).collect();
                    let answer = Answer { process: *process, asked, returned, ids };
                    self.answers.lock().unwrap().entry(name).or_default().push(answer);
                }
                Ok(reply) if reply.status == 503 => {
                    self.refusals.lock().unwrap().insert((node, name), reply.body);
                }
                Ok(reply) => {
                    let surprise = format!("node {node}, {name}: {}", reply.body);
                    self.surprises.lock().unwrap().insert(surprise);
                }
                Err(_) => link = None,
            }
        }
    }
}
