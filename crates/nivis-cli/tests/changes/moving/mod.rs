//! Moving a store, making a region of one that is in use, and changing the window store.

mod advice;
mod chain;
mod cuts;
mod leaf;
mod refusals;
mod regions;
mod shared;
mod windows;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use nivis::store::{self, Access, CounterKind};
use nivis_testkit::{Client, Installation, Node, eventually};

/// IDs, each with the name of its generator, since two generators may issue the same number.
pub type Issued = Vec<(&'static str, String)>;

/// The generators of [`config`], each with a key if it takes one.
const NAMES: [(&str, Option<&str>); 7] = [
    ("snowflake", None),
    ("ahead", None),
    ("gene", Some("7")),
    ("order", Some("7")),
    ("trend", None),
    ("strict", None),
    ("invoices", Some("UK")),
];

/// A generator of every kind that needs a store. `ahead` dates its IDs an hour ahead, so a store
/// that does not know its horizons repeats them at once.
pub fn config() -> String {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
    let above = (now + 3_600_000 - 1_288_834_974_657) << 22;
    format!(
        r#"
        [generators.ahead]
        kind = "snowflake"
        above = "{above}"
        sequence_start = "zero"
        window = "3s"
        [generators.trend]
        kind = "segment"
        step = 100
        max_step = 100
        [generators.strict]
        kind = "segment"
        ordering = "strict"
        [generators.invoices]
        kind = "serial"
        pattern = "INV-{{key}}-{{seq:8}}"
        "#
    )
}

/// Some IDs of every generator, from the command line.
pub fn issue(host: &Installation) -> Issued {
    let of = |(name, key): (&'static str, Option<&str>)| {
        let mut arguments = vec!["next", name, "-n", "300"];
        arguments.extend(key.into_iter().flat_map(|key| ["--key", key]));
        host.lines(&arguments).into_iter().map(move |id| (name, id))
    };
    NAMES.into_iter().flat_map(of).collect()
}

fn move_to(host: &Installation, url: &str) -> String {
    host.lines(&["store", "move", "--to", url]).join("\n")
}

/// Every counter and record that the generators of [`config`] leave in a store.
fn contents(url: &str) -> BTreeMap<String, String> {
    let store = store::open_for(url, Access::Look).unwrap();
    let mut all = BTreeMap::new();
    for kind in [CounterKind::Segment, CounterKind::Serial] {
        let rows = store.counters(kind).unwrap().into_iter();
        all.extend(
            rows.map(|row| (format!("{kind} {}", row.name), format!("{}+{}", row.next, row.step))),
        );
    }
    let workers = NAMES.map(|(name, _)| format!("workers/{name}"));
    for group in workers.iter().map(String::as_str).chain(["definitions", "orderings", "marks"]) {
        let records = store.list(group).unwrap().into_iter();
        all.extend(records.map(|(key, text)| (format!("{group}/{key}"), text)));
    }
    all
}

/// A node, and a caller that keeps asking it for IDs of every generator.
pub struct Busy {
    pub node: Node,
    ids: Arc<Mutex<Issued>>,
    stop: Arc<AtomicBool>,
    caller: JoinHandle<()>,
}

impl Busy {
    /// Returns once the node has issued from every generator.
    pub fn start(host: &Installation) -> Self {
        let (node, ids) = (host.serve(), Arc::new(Mutex::new(Issued::new())));
        let stop = Arc::new(AtomicBool::new(false));
        let (mut client, sink, stopped) =
            (Client::connect(node.http()).unwrap(), ids.clone(), stop.clone());
        let caller = std::thread::spawn(move || {
            for (name, key) in NAMES.into_iter().cycle() {
                let key = key.map_or(String::new(), |key| format!("&key={key}"));
                match client.get(&format!("/v1/ids/{name}?count=20{key}")) {
                    Ok(reply) if reply.status == 200 => {
                        sink.lock().unwrap().extend(reply.ids().into_iter().map(|id| (name, id)));
                    }
                    Ok(_) => {}
                    Err(_) => return,
                }
                if stopped.load(Ordering::SeqCst) {
                    return;
                }
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        eventually("IDs of every generator", || {
            let ids = ids.lock().unwrap();
            let lacks = |(name, _): &(&str, _)| !ids.iter().any(|(found, _)| found == name);
            NAMES.into_iter().find(lacks).map_or(Ok(()), |name| Err((name, node.log())))
        });
        Self { node, ids, stop, caller }
    }

    /// Kills the node, and returns all that it issued.
    pub fn finish(self) -> Issued {
        self.stop.store(true, Ordering::SeqCst);
        drop(self.node);
        self.caller.join().unwrap();
        std::mem::take(&mut self.ids.lock().unwrap())
    }
}
