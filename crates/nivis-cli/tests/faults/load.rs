//! Three nodes under load, with every answer kept.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nivis::store::{self, CounterKind, Store};
use nivis_testkit::{Client, Node, eventually};

use crate::cluster::{EVENTS, Setup, WINDOW, event_id_at, worker_of};
use crate::history::{self, Answer, Process};

pub const NODES: [usize; 3] = [0, 1, 2];
const GENERATORS: [&str; 3] = ["events", "trend", "strict"];
/// Each node's callers. Two in strict order, so that they share writes.
const CALLERS: [&str; 4] = ["events", "trend", "strict", "strict"];
/// Two clocks may differ by more than a window, so a live node's worker id can look free.
const MAX_SKEW_MS: i64 = 700;
const COUNTERS: &str = r#"
    [generators.trend]
    kind = "segment"
    step = 200
    max_step = 200

    [generators.strict]
    kind = "segment"
    ordering = "strict"
"#;

type Refusal = (Timestamp, String);

#[derive(Default)]
struct Shared {
    /// Where each node listens, and which process that is.
    doors: Mutex<[Option<(SocketAddr, Process)>; 3]>,
    answers: Mutex<[Vec<Answer>; 3]>,
    /// Replies that are neither IDs nor "try again".
    surprises: Mutex<BTreeSet<String>>,
    /// When each generator of each node last gave no IDs, and why.
    refusals: Mutex<BTreeMap<(usize, &'static str), Refusal>>,
    stop: AtomicBool,
}

pub struct Load {
    pub random: fastrand::Rng,
    setup: Setup,
    urls: [String; 3],
    /// A way to the store that no fault of a node's link touches.
    store: Store,
    nodes: [Option<Node>; 3],
    /// The log of each process that has been killed.
    old_logs: Vec<(Process, String)>,
    skews_ms: [i64; 3],
    starts: u32,
    shared: Arc<Shared>,
    callers: Vec<JoinHandle<()>>,
}

impl Load {
    /// Starts a node on each of `urls`, which all lead to the store at `url`.
    pub fn start(url: &str, urls: [String; 3]) -> Self {
        let seed = crate::setting("NIVIS_FAULT_SEED", 1);
        println!("NIVIS_FAULT_SEED={seed}");
        let mut load = Self {
            random: fastrand::Rng::with_seed(seed),
            setup: Setup::new(&format!("timeout = \"1s\"\n{EVENTS}{COUNTERS}")),
            urls,
            store: eventually("the store", || store::open(url)),
            nodes: Default::default(),
            old_logs: Vec::new(),
            skews_ms: [0; 3],
            starts: 0,
            shared: Arc::default(),
            callers: Vec::new(),
        };
        for node in NODES {
            load.restart(node);
            for generator in CALLERS {
                let (shared, random) = (Arc::clone(&load.shared), load.random.fork());
                load.callers.push(std::thread::spawn(move || shared.call(node, generator, random)));
            }
        }
        load.await_grants(&NODES);
        load
    }

    pub fn node(&self, node: usize) -> &Node {
        self.nodes[node].as_ref().unwrap()
    }

    /// Kills a node as `kill -9` does, and starts it with its clock somewhere else.
    pub fn restart(&mut self, node: usize) {
        let door = self.shared.doors.lock().unwrap()[node].take();
        let killed = door.zip(self.nodes[node].take());
        self.old_logs.extend(killed.map(|((_, process), old)| (process, old.log())));
        self.skews_ms[node] = self.random.i64(-MAX_SKEW_MS..=MAX_SKEW_MS);
        self.starts += 1;
        let (process, skew_ms) = ((node, self.starts), self.skews_ms[node]);
        note(format_args!("starting process {process:?}, with its clock {skew_ms:+} ms off"));
        let started = self.setup.serve(&self.urls[node], skew_ms);
        self.shared.doors.lock().unwrap()[node] = Some((started.http(), process));
        self.nodes[node] = Some(started);
    }

    /// Waits until each of `nodes` issues, from every generator, an ID beyond what a grant from
    /// before the last window could hold.
    pub fn await_grants(&self, nodes: &[usize]) {
        self.await_beyond(nodes, |node| self.skews_ms[node]);
    }

    fn await_beyond(&self, nodes: &[usize], offset_ms: impl Fn(usize) -> i64) {
        let next = |name| {
            let row = eventually("a counter", || self.store.counter(CounterKind::Segment, name));
            row.map_or(0, |row| row.next as u64)
        };
        let times = NODES.map(|node| event_id_at(offset_ms(node)));
        let (trend, strict) = (next("trend"), next("strict"));
        for &node in nodes {
            let (_, process) = self.shared.doors.lock().unwrap()[node].unwrap();
            for (at, least) in [times[node], trend, strict].into_iter().enumerate() {
                eventually(&format!("{} to reach {least} on node {node}", GENERATORS[at]), || {
                    self.assert_no_surprise();
                    let answers = self.shared.answers.lock().unwrap();
                    let last = answers[at].iter().rev().find(|answer| answer.process == process);
                    let last = last.and_then(|answer| answer.ids.last().copied());
                    if last >= Some(least) { Ok(()) } else { Err(last) }
                });
            }
        }
    }

    fn assert_no_surprise(&self) {
        let surprises = self.shared.surprises.lock().unwrap().clone();
        assert!(surprises.is_empty(), "{surprises:#?}");
    }

    /// Waits until every node has a grant that is newer than the last fault, then checks the run.
    pub fn finish(mut self) {
        self.await_beyond(&NODES, |_| MAX_SKEW_MS + WINDOW.as_millis() as i64);
        self.shared.stop.store(true, Ordering::SeqCst);
        self.callers.drain(..).for_each(|caller| caller.join().unwrap());
        self.assert_no_surprise();
        let all = std::mem::take(&mut *self.shared.answers.lock().unwrap());
        for (generator, answers) in GENERATORS.iter().zip(&all) {
            let ids: usize = answers.iter().map(|answer| answer.ids.len()).sum();
            println!("{generator}: {ids} IDs in {} answers", answers.len());
            assert_eq!(history::unique(answers), Ok(()), "{generator}");
            assert_eq!(history::rising_per_process(answers), Ok(()), "{generator}");
        }
        let [events, _, strict] = &all;
        assert_eq!(history::rising_in_real_time(strict), Ok(()));
        let tenures = events.iter().map(|answer| (answer.process, worker_of(answer.ids[0])));
        println!("tenures: {:?}", tenures.collect::<BTreeSet<_>>());
    }
}

/// Prints a step of the run with the time, by which it can be found in the logs.
pub fn note(step: impl std::fmt::Display) {
    println!("{:.3} {step}", Timestamp::now());
}

impl Drop for Load {
    /// After a failure, prints all that could explain it, since the timing will not come again.
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::SeqCst);
        if !std::thread::panicking() {
            return;
        }
        let machine = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
        note(format_args!("failed, with the machine's load at {}", machine.trim()));
        for ((node, generator), (when, why)) in self.shared.refusals.lock().unwrap().iter() {
            println!("{when:.3} the last refusal of {generator} on node {node}: {why}");
        }
        for (process, log) in &self.old_logs {
            println!("--- process {process:?}, killed ---\n{log}");
        }
        for (at, node) in self.nodes.iter().enumerate() {
            println!("--- node {at} ---\n{}", node.as_ref().map_or("down".into(), Node::log));
        }
        println!("--- workers ---\n{:#?}", self.store.list("workers/events"));
        println!("--- counters ---\n{:#?}", self.store.counters(CounterKind::Segment));
    }
}

impl Shared {
    /// Asks one node for IDs until told to stop, connecting again whenever it must.
    fn call(&self, node: usize, generator: &'static str, mut random: fastrand::Rng) {
        let at = GENERATORS.iter().position(|name| *name == generator).unwrap();
        let refused = |why: String| {
            self.refusals.lock().unwrap().insert((node, generator), (Timestamp::now(), why));
        };
        let mut link = None;
        while !self.stop.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_micros(random.u64(..6000)));
            if link.is_none() {
                let door = self.doors.lock().unwrap()[node];
                link = door.and_then(|(at, process)| Some((Client::connect(at).ok()?, process)));
            }
            let Some((client, process)) = &mut link else { continue };
            let count = if random.bool() { 1 } else { random.usize(2..=50) };
            let asked = Instant::now();
            match client.get(&format!("/v1/ids/{generator}?count={count}")) {
                Ok(reply) if reply.status == 200 && reply.ids().len() == count => {
                    let returned = Instant::now();
                    let ids = reply.ids().iter().map(|id| id.parse().unwrap()).collect();
                    let answer = Answer { process: *process, asked, returned, ids };
                    self.answers.lock().unwrap()[at].push(answer);
                }
                Ok(reply) if reply.status == 503 => refused(reply.body),
                Ok(reply) => {
                    let surprise = format!("node {node}, {generator}: {}", reply.body);
                    self.surprises.lock().unwrap().insert(surprise);
                }
                Err(cause) => {
                    refused(cause.to_string());
                    link = None;
                }
            }
        }
    }
}
