//! Writes that a server acknowledges, though a crash or a failover could undo them.

use nivis::store::CounterKind::Segment;
use nivis::store::{Record, Store};
use nivis::{ErrorKind, Result};
use nivis_testkit::{Proxy, Server, eventually};

use super::{either, with_tag};
use crate::assert_refused;
use crate::conformance::{open, row};

pub type Write = fn(&Store) -> Result<()>;

/// Every kind of write. Run in this order on a store with the tag `tag`, each changes a row.
pub const WRITES: [Write; 10] = [
    |store| store.advance(Segment, "tag", 3).map(drop),
    |store| store.raise_counter(Segment, "tag", 500).map(drop),
    |store| store.create_counter(Segment, "new", 1, 1).map(drop),
    |store| store.delete_counter(Segment, "new", 1).map(drop),
    |store| store.load_counters(Segment, &[row("loaded", 7, 1)]),
    |store| store.swap("group", "key", None, "one").map(drop),
    |store| store.swap("group", "key", Some("one"), "two").map(drop),
    |store| store.delete("group", "key", "two").map(drop),
    |store| store.load_records("group", &[Record::new("loaded", "text")]),
    |store| store.seal(),
];

/// The sessions whose commits wait for a replica.
pub fn waiting(server: &Server) -> Vec<String> {
    let sql = either(
        server,
        "SELECT id FROM information_schema.processlist WHERE state LIKE '%semi-sync ACK%'",
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
    );
    server.sql(sql).lines().map(str::to_owned).collect()
}

/// Runs `write`, and `interrupt` once it waits for a replica, with `{}` replaced by its session.
pub fn interrupted<T: Send>(
    server: &Server,
    interrupt: &str,
    write: impl FnOnce() -> T + Send,
) -> T {
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        eventually("the write to end", || {
            for session in waiting(server) {
                server.sql(&interrupt.replace("{}", &session));
            }
            writer.is_finished().then_some(()).ok_or(())
        });
        writer.join().unwrap()
    })
}

/// `changes` holds the SQL that makes the server lossy, the words that name the flaw, and the SQL
/// that mends it. `apply` runs such SQL, and returns once it has taken effect.
pub fn a_server_that_comes_back_lossy_takes_no_writes(
    server: &Server,
    changes: &[[&str; 3]],
    apply: impl Fn(&str),
) {
    let proxy = Proxy::to(server.port());
    let careful = with_tag(&server.url_through(&proxy), "tag");
    careful.demand_durable();
    for (round, [spoil, words, mend]) in (0..).zip(changes) {
        apply(spoil);
        proxy.cut();
        proxy.heal();
        // The read finds the old connection broken, and leaves a new one for the first write.
        assert_eq!(careful.counter(Segment, "tag").unwrap().unwrap().next, 2 * round + 1);
        for write in WRITES {
            assert_refused(write(&careful), ErrorKind::Store, &[words, "allow_lossy_store"]);
        }
        let careless = open(server.url()).advance(Segment, "tag", 1).unwrap();
        assert_eq!(careless, Some(2 * round + 1..2 * round + 2));
        apply(mend);
        assert_eq!(careful.advance(Segment, "tag", 1).unwrap(), Some(2 * round + 2..2 * round + 3));
    }
}
