//! Three nodes under load on a store and, if it has one, its witness.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nivis_testkit::{Forgetful, Installation, Loss, Node, eventually, fake_clock, run};

use super::callers::{Callers, Pace, generators};
use crate::cluster::WINDOW;
use crate::load::{NODES, note};

/// How soon every kind must issue again, once both stores answer. Only a long run insists on it,
/// since other tests may be keeping the machine busy.
const PROMISED: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Store,
    Witness,
}

/// What becomes of the nodes at a loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nodes {
    /// All are killed, and start again with their clocks back in the time that was lost.
    Killed,
    Running,
}

pub struct Fleet {
    pub callers: Callers,
    nodes: [Option<Node>; 3],
    old_logs: Vec<String>,
    /// The logs of nodes that gave up at their start, since the latest loss.
    failed_starts: Mutex<String>,
    host: Installation,
    store: Forgetful,
    witness: Option<Forgetful>,
    /// How far the nodes' clocks are behind.
    pub behind: Duration,
    /// How long the nodes first took to issue, which shows how slow this machine is.
    start_up: Duration,
    /// Tags that were used just before a loss, and are then left alone until the end.
    idle_tags: Vec<String>,
}

impl Fleet {
    pub fn start(store: Forgetful, witness: Option<Forgetful>, pace: Pace) -> Self {
        let install = |more: &str| {
            let config = format!("store = '{}'\n{more}\n{}", store.url(), generators());
            Installation::new(env!("CARGO_BIN_EXE_nivis"), &config)
        };
        let mut host = install("");
        if let Some(witness) = &witness {
            let witness = format!("witness = '{}'", witness.url());
            host = install(&witness);
            host.lines(&["next", "strict"]);
            let id = &host.json(&["store", "info"])[0]["id"];
            host = install(&format!("{witness}\nstore_id = {id}"));
        }
        let mut fleet = Self {
            callers: Callers::start(pace),
            nodes: Default::default(),
            old_logs: Vec::new(),
            failed_starts: Mutex::default(),
            host,
            store,
            witness,
            behind: Duration::ZERO,
            start_up: Duration::ZERO,
            idle_tags: Vec::new(),
        };
        let began = Instant::now();
        fleet.start_nodes();
        fleet.callers.await_ids();
        fleet.start_up = began.elapsed();
        fleet
    }

    pub fn end(&mut self, end: End) -> &mut Forgetful {
        match end {
            End::Store => &mut self.store,
            End::Witness => self.witness.as_mut().unwrap(),
        }
    }

    pub fn node(&self, node: usize) -> &Node {
        self.nodes[node].as_ref().unwrap()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.callers.direct(node, None);
        self.old_logs.extend(self.nodes[node].take().map(|node| node.log()));
    }

    /// Starts each node that is down, again and again if the machine is too busy for its timeouts.
    pub fn start_nodes(&mut self) {
        let (host, callers, failed_starts) = (&self.host, &self.callers, &self.failed_starts);
        let offset = format!("-{:.3}", self.behind.as_secs_f64());
        let start = |at, node: &mut Option<Node>| {
            let mut serve = host.command(&["serve", "--http", "127.0.0.1:0"]);
            fake_clock(&mut serve).env("FAKETIME", &offset);
            let keep_log = |(_, log): &(_, String)| failed_starts.lock().unwrap().push_str(log);
            let started =
                eventually("a node", || Node::try_start(&mut serve).inspect_err(keep_log));
            callers.direct(at, Some(node.insert(started).http()));
        };
        std::thread::scope(|scope| {
            for (at, node) in self.nodes.iter_mut().enumerate().filter(|(_, node)| node.is_none()) {
                scope.spawn(move || start(at, node));
            }
        });
    }

    /// Makes one end lose some seconds of writes, and waits until every kind issues again. With a
    /// witness, the loss must be announced and mended.
    pub fn lose(&mut self, end: End, loss: Loss, nodes: Nodes) {
        note(format_args!("{loss:?} of the {end:?}, nodes {nodes:?}"));
        let tag = format!("idle-{}", self.idle_tags.len());
        self.host.lines(&["counter", "add", &tag]);
        self.end(end).plan(loss);
        let unknown_from = Instant::now() + WINDOW;
        self.draw(&tag);
        self.idle_tags.push(tag);
        // The nodes' beats, two seconds apart, must have moved on for the loss to be noticed.
        sleep(WINDOW * 3 + self.start_up.min(WINDOW * 3));
        self.callers.await_ids();

        let mut before = NODES.map(|node| (self.alarms(node), self.mended(node, end)));
        if nodes == Nodes::Killed {
            NODES.into_iter().for_each(|node| self.kill(node));
            before = Default::default();
        }
        self.failed_starts.lock().unwrap().clear();
        self.end(end).lose();
        let answered = Instant::now();
        if nodes == Nodes::Killed {
            self.behind += unknown_from.elapsed();
            self.start_nodes();
        }
        self.callers.await_ids();
        if self.witness.is_none() {
            return;
        }
        let took = answered.elapsed();
        note(format_args!("every kind issued again after {took:.1?}"));
        assert!(took < PROMISED || crate::setting("NIVIS_LONG", 0) == 0, "it took {took:?}");
        eventually("an alarm, and the loss to be mended", || {
            let now = NODES.map(|node| (self.alarms(node), self.mended(node, end)));
            let is_alarmed = NODES.iter().any(|&node| now[node].0 > before[node].0);
            let is_mended = NODES.iter().any(|&node| now[node].1 > before[node].1);
            let failed = self.failed_starts.lock().unwrap();
            let is_alarmed = is_alarmed || failed.lines().any(is_alarm);
            let is_mended = is_mended || failed.contains("are level again");
            (is_alarmed && is_mended).then_some(()).ok_or((before, now))
        });
        self.assert_sound();
    }

    pub fn alarms(&self, node: usize) -> usize {
        self.node(node).log().lines().filter(|line| is_alarm(line)).count()
    }

    fn mended(&self, node: usize, end: End) -> u64 {
        let metric = format!("nivis_losses_mended_total{{end=\"{end:?}\"}} ").to_lowercase();
        let page = self.node(node).get("/metrics").body;
        page.lines().find_map(|line| line.strip_prefix(&metric)).map_or(0, |n| n.parse().unwrap())
    }

    fn draw(&self, tag: &str) {
        let ids = self.host.lines(&["next", tag, "-n", "5"]);
        // Each tag counts from 1, so its number keeps its IDs apart from those of the others.
        let number: u128 = tag["idle-".len()..].parse().unwrap();
        let ids = ids.iter().map(|id| number << 64 | id.parse::<u128>().unwrap());
        self.callers.results().issued.entry("idle").or_default().add(&ids.collect::<Vec<_>>());
    }

    pub fn repeats(&self, name: &str) -> u64 {
        self.callers.results().issued[name].repeats
    }

    pub fn count(&self) -> u64 {
        self.callers.results().issued.values().map(|issued| issued.count).sum()
    }

    /// No ID has repeated, and the strict counter has kept its order.
    pub fn assert_sound(&self) {
        let results = self.callers.results();
        let repeated = results.issued.iter().map(|(name, issued)| (*name, issued.first_repeat));
        let repeated: Vec<_> = repeated.filter(|(_, first)| first.is_some()).collect();
        let descents = results.descents;
        drop(results);
        assert_eq!((repeated, descents), (Vec::new(), 0));
    }

    /// Sees that grants still flow, stops the callers, and uses the idle tags again.
    pub fn finish(&mut self) {
        sleep(WINDOW * 3 / 2);
        self.callers.await_ids();
        self.callers.stop();
        for tag in &self.idle_tags {
            if self.witness.is_none() {
                // The tag may have gone with the store's contents, and an operator would add it again.
                run(&mut self.host.command(&["counter", "add", tag])).ok();
            }
            self.draw(tag);
        }
        let results = self.callers.results();
        for (name, issued) in &results.issued {
            let stretches = issued.stretches().len();
            println!(
                "{name}: {} IDs in {stretches} stretches, {} repeated",
                issued.count, issued.repeats
            );
        }
        println!("{} strict answers were out of order", results.descents);
    }
}

fn is_alarm(line: &str) -> bool {
    line.contains("ERROR") && line.contains("has lost writes")
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            NODES.into_iter().for_each(|node| self.kill(node));
            let latest = &self.old_logs[self.old_logs.len().saturating_sub(6)..];
            println!("--- failed starts ---\n{}", self.failed_starts.lock().unwrap());
            latest.iter().for_each(|log| println!("--- a node ---\n{log}"));
        }
    }
}
