//! The mixed fault run: Java, Rust and Leaf's own transaction, while each is broken in turn.

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

use nivis_testkit::{Proxy, Server, eventually, run};

use super::fleet::{ALL, Fleet, RUST};
use super::{Start, generators, install, on_sql_stores};
use crate::cluster::WINDOW;
use crate::load::note;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillJava,
    FreezeJava,
    FreezeRust,
    StepClock,
    KillStore,
    FreezeStore,
    CutLink,
    StallLink,
    DropReplies,
}

on_sql_stores!(no_fault_repeats_an_id);

fn no_fault_repeats_an_id(start: Start) {
    use Fault::*;
    let server = start();
    let option = make_leafs_table(&server);
    let links = ALL.map(|_| Proxy::to(server.port()));
    let homes =
        ALL.map(|node| install(&(server.url_through(&links[node]) + option), &generators()));
    let mut fleet = Fleet::start(&format!("{}{option}", server.url()), homes);
    let leaf = Leaf::start(&server);
    #[rustfmt::skip]
    let mut faults = [
        KillJava, FreezeJava, FreezeRust, StepClock, KillStore, FreezeStore, CutLink, StallLink,
        DropReplies,
    ];
    for _ in 0..crate::rounds() {
        fleet.random.shuffle(&mut faults);
        for fault in faults {
            let java = fleet.random.usize(..RUST);
            note(format_args!("{fault:?}, with Java node {java}"));
            inflict(fault, &server, &mut fleet, java, &links[java]);
            fleet.await_grants(&ALL);
        }
    }
    let leafs = leaf.stop();
    assert!(!leafs.is_empty(), "Leaf took no range");
    fleet.finish(leafs);
}

fn inflict(fault: Fault, server: &Server, fleet: &mut Fleet, java: usize, link: &Proxy) {
    let outlast_a_window = || sleep(WINDOW * 3 / 2);
    // The victim's worker ids lapse, and a process in the other language may take them while the
    // victim still lives.
    let tempt = |fleet: &mut Fleet, rival: usize| {
        outlast_a_window();
        fleet.restart(rival);
        fleet.await_grants(&[rival]);
    };
    let mut freeze = |victim: usize, rival: usize| {
        fleet.node(victim).signal(libc::SIGSTOP);
        tempt(fleet, rival);
        fleet.node(victim).signal(libc::SIGCONT);
    };
    match fault {
        Fault::FreezeJava => freeze(java, RUST),
        Fault::FreezeRust => freeze(RUST, java),
        Fault::KillJava => fleet.restart(java),
        Fault::StepClock => {
            for by_ms in [-30_000, 3_600_000, -300] {
                fleet.with_clock_stepped(by_ms, || sleep(WINDOW / 2));
            }
        }
        Fault::KillStore => {
            server.kill();
            outlast_a_window();
            server.restart();
        }
        Fault::FreezeStore => {
            server.freeze();
            outlast_a_window();
            server.thaw();
        }
        Fault::CutLink | Fault::StallLink => {
            (if matches!(fault, Fault::CutLink) { Proxy::cut } else { Proxy::stall })(link);
            tempt(fleet, RUST);
            link.heal();
        }
        Fault::DropReplies => {
            for marker in ["horizon", "trend", "strict", "serial:"].repeat(2) {
                let before = link.dropped_replies();
                eventually(&format!("a write of {marker:?} whose reply could be dropped"), || {
                    // Again each time, since the node may give up on a slow reply before it comes.
                    link.drop_reply_to(marker);
                    (link.dropped_replies() > before).then_some(()).ok_or(before)
                });
            }
        }
    }
}

/// Makes the table as Leaf's users do, with the tag `trend`. Returns what store URLs need for it.
fn make_leafs_table(server: &Server) -> &'static str {
    server.sql(
        "CREATE TABLE leaf_alloc (biz_tag varchar(128) NOT NULL PRIMARY KEY, \
         max_id bigint NOT NULL DEFAULT 1, step int NOT NULL, description varchar(256), \
         update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP); \
         INSERT INTO leaf_alloc (biz_tag, step) VALUES ('trend', 200)",
    );
    if !server.url().starts_with("postgres") {
        return "";
    }
    server.sql("ALTER TABLE leaf_alloc OWNER TO ids");
    "&table=leaf_alloc"
}

/// Takes ranges of the tag `trend` by Leaf's transaction, for as long as it lives.
struct Leaf {
    running: mpsc::Sender<()>,
    values: JoinHandle<Vec<u64>>,
}

impl Leaf {
    const FETCH: &str = "BEGIN; UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'trend'; \
                         SELECT max_id - step, max_id FROM leaf_alloc WHERE biz_tag = 'trend'; COMMIT;";

    fn start(server: &Server) -> Self {
        let (running, stopped) = mpsc::channel();
        let mut fetch: Command = server.sql_client(&Self::FETCH.repeat(5));
        let values = thread::spawn(move || {
            let mut values = Vec::new();
            while stopped.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout)
            {
                // Like Leaf, it uses no range unless the commit was acknowledged.
                for range in run(&mut fetch).unwrap_or_default().lines() {
                    let (start, end) = range.split_once('\t').unwrap();
                    values.extend(start.parse::<u64>().unwrap()..end.parse().unwrap());
                }
            }
            values
        });
        Self { running, values }
    }

    fn stop(self) -> Vec<u64> {
        drop(self.running);
        self.values.join().unwrap()
    }
}

on_sql_stores!(a_witness_covers_a_restore_of_either_store);

fn a_witness_covers_a_restore_of_either_store(start: Start) {
    let (store, witness) = (start(), start());
    let config = format!("witness = '{}'\n{}", witness.url(), generators());
    let operator = install(store.url(), &config);
    // Java comes first, and so is the one to pair the two stores.
    let mut fleet = Fleet::start(store.url(), ALL.map(|_| install(store.url(), &config)));
    let segments =
        if store.url().starts_with("postgres") { "nivis_segments" } else { "leaf_alloc" };
    let in_turn = |server: &Server, statement: &str| {
        let each = [segments, "nivis_serials", "nivis_records"].map(|t| statement.replace('#', t));
        let all = format!("BEGIN; {} COMMIT;", each.concat());
        // The nodes go on writing, so this may lose a deadlock.
        eventually(statement, || run(&mut server.sql_client(&all)));
    };
    for server in [&store, &witness] {
        in_turn(server, "CREATE TABLE IF NOT EXISTS old_# AS SELECT * FROM #;");
    }
    // Who starts first after the loss, if it takes every node with it.
    let losses = [(&store, Some(0)), (&witness, None), (&store, Some(RUST)), (&store, None)];
    for (server, first) in losses.repeat(crate::rounds() as usize) {
        sleep(WINDOW);
        fleet.await_grants(&ALL);
        note(format_args!("restoring port {}, and starting {first:?} first", server.port()));
        first.iter().flat_map(|_| ALL).for_each(|node| fleet.kill(node));
        in_turn(server, "DELETE FROM #; INSERT INTO # SELECT * FROM old_#;");
        if let Some(first) = first {
            // Alone, it must find the loss and get over it with no help from the other language.
            fleet.restart(first);
            fleet.await_grants(&[first]);
            ALL.into_iter().filter(|node| *node != first).for_each(|node| fleet.restart(node));
        }
        fleet.await_grants(&ALL);
        // Only once the two are level may the other one forget.
        eventually("a sync", || run(&mut operator.command(&["store", "sync"])));
    }
    fleet.finish(Vec::new());
}
