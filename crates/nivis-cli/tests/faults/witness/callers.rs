//! Callers of every kind of generator on three nodes, and all that they were given.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nivis_testkit::{Client, eventually};

use super::issued::Issued;
use crate::load::NODES;

pub const TIMED: [&str; 3] = ["events", "genes", "orders"];
pub const COUNTED: [&str; 3] = ["trend", "strict", "invoices"];

/// Sequences start at zero, so that two holders of a worker id collide in any millisecond that they
/// share. With `max_lag` at 0 and small steps, no generator lasts long without new grants.
pub fn generators() -> String {
    let clocks = "window = '1s'\nsequence_start = 'zero'\nmax_skew = '1h'\nmax_lag = 0";
    format!(
        r#"
        [generators.events]
        kind = "snowflake"
        {clocks}
        [generators.genes]
        kind = "gene"
        layout = "time:41,worker:8,sequence:10,gene:4"
        {clocks}
        [generators.orders]
        kind = "order"
        {clocks}
        [generators.trend]
        kind = "segment"
        step = 200
        max_step = 200
        [generators.strict]
        kind = "segment"
        ordering = "strict"
        [generators.invoices]
        kind = "serial"
        pattern = "77{{seq:12}}"
        step = 200
        max_step = 200
        "#
    )
}

/// Each generator of each node.
fn each() -> impl Iterator<Item = (usize, &'static str)> {
    TIMED.into_iter().chain(COUNTED).flat_map(|name| NODES.map(|node| (node, name)))
}

#[derive(Default)]
pub struct Results {
    pub issued: BTreeMap<&'static str, Issued>,
    /// How many strict answers began below an ID that was returned before they were asked for.
    pub descents: u64,
    /// Replies that are neither IDs nor "try again".
    pub surprises: BTreeSet<String>,
    /// For each node and generator, when its latest IDs were asked for.
    served: BTreeMap<(usize, &'static str), Instant>,
    /// And why it last gave none.
    pub refusals: BTreeMap<(usize, &'static str), String>,
}

#[derive(Default)]
struct Shared {
    addresses: Mutex<[Option<SocketAddr>; 3]>,
    results: Mutex<Results>,
    is_stopped: AtomicBool,
}

/// How hard the callers press.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The most IDs in one request.
    pub batch: usize,
    /// The longest pause between two requests for a counter, each of which may cost a grant.
    pub counted_pause_ms: u64,
    /// The same for the other kinds.
    pub timed_pause_ms: u64,
}

pub struct Callers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Callers {
    pub fn start(pace: Pace) -> Self {
        let shared = Arc::<Shared>::default();
        let start = |(node, name)| {
            let shared = Arc::clone(&shared);
            std::thread::spawn(move || shared.call(node, name, pace))
        };
        Self { threads: each().map(start).collect(), shared }
    }

    pub fn direct(&self, node: usize, to: Option<SocketAddr>) {
        self.shared.addresses.lock().unwrap()[node] = to;
    }

    pub fn results(&self) -> MutexGuard<'_, Results> {
        self.shared.results.lock().unwrap()
    }

    /// Waits until every generator on every node has answered a request that is made from now on.
    pub fn await_ids(&self) {
        let now = Instant::now();
        for (node, name) in each() {
            eventually(&format!("{name} on node {node}"), || {
                let Results { served, refusals, surprises, .. } = &*self.results();
                let is_served = served.get(&(node, name)).is_some_and(|asked| *asked > now);
                match is_served || !surprises.is_empty() {
                    true => Ok(()),
                    false => Err(refusals.get(&(node, name)).cloned()),
                }
            });
        }
        let surprises = self.results().surprises.clone();
        assert!(surprises.is_empty(), "{surprises:#?}");
    }

    /// Lets each finish the request that it has made.
    pub fn stop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
    }
}

impl Drop for Callers {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    fn call(&self, node: usize, name: &'static str, pace: Pace) {
        // All genes are 0, so that without those bits the IDs of one tick are consecutive.
        let (key, gene_bits) = if name == "genes" { ("&key=0", 4) } else { ("", 0) };
        let pause_ms =
            if TIMED.contains(&name) { pace.timed_pause_ms } else { pace.counted_pause_ms };
        let mut link = None;
        while !self.is_stopped.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_micros(fastrand::u64(..pause_ms * 1000)));
            let address = self.addresses.lock().unwrap()[node];
            link = link.or_else(|| Client::connect(address?).ok());
            let Some(client) = &mut link else { continue };
            let count = if fastrand::bool() { 1 } else { fastrand::usize(2..=pace.batch) };
            let highest = self.results.lock().unwrap().issued.entry(name).or_default().highest();
            let (asked, path) = (Instant::now(), format!("/v1/ids/{name}?count={count}{key}"));
            let reply = client.request("GET", &path, &["Accept: text/plain"], "");
            let lines =
                reply.iter().filter(|reply| reply.status == 200).flat_map(|it| it.body.lines());
            let ids: Vec<_> = lines.map(|id| id.parse::<u128>().unwrap() >> gene_bits).collect();

            let results = &mut *self.results.lock().unwrap();
            match reply {
                Ok(_) if ids.len() == count => {
                    results.descents += u64::from(name == "strict" && Some(ids[0]) < highest);
                    results.issued.entry(name).or_default().add(&ids);
                    results.served.insert((node, name), asked);
                }
                Ok(reply) if reply.status == 503 => {
                    drop(results.refusals.insert((node, name), reply.body))
                }
                Ok(reply) => drop(results.surprises.insert(format!("{name}: {}", reply.body))),
                Err(cause) => {
                    results.refusals.insert((node, name), cause.to_string());
                    link = None;
                }
            }
        }
    }
}
