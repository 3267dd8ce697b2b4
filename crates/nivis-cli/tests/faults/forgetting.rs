//! A store that loses what it held while a node is running.

use nivis::store::{self, CounterKind};
use nivis_testkit::{Node, Server, eventually, run};

use crate::cluster::{EVENTS, Setup, event_id_at, take, worker_of};
use crate::site::Site;

crate::on_every_store!(a_deleted_worker_record_is_noticed);

fn a_deleted_worker_record_is_noticed(site: &Site) {
    let setup = Setup::new(EVENTS);
    let store = store::open(&site.url()).unwrap();
    let worker = |node: &Node| worker_of(eventually("an ID", || take(node, "events", 1))[0]);
    let await_alarm = |node: &Node, words: &str| {
        eventually("an alarm", || {
            let log = node.log();
            let is_raised = log.lines().any(|line| line.contains("ERROR") && line.contains(words));
            if is_raised { Ok(()) } else { Err(log) }
        });
    };
    let first = setup.serve(&site.url(), 0);
    assert_eq!(worker(&first), 0);

    site.delete_first_worker();
    await_alarm(&first, "lost acknowledged writes of worker 0");
    eventually("the record", || store.read("workers/events", "0").unwrap().ok_or("absent"));
    assert_eq!(worker(&first), 0);

    // This time a second node finds the worker id free before the first can renew it.
    // Stopping it while the store is frozen keeps it from holding SQLite's lock meanwhile.
    site.while_frozen(|| first.signal(libc::SIGSTOP));
    eventually("the record to go", || {
        site.delete_first_worker();
        store.read("workers/events", "0").unwrap().map_or(Ok(()), Err)
    });
    let second = setup.serve(&site.url(), 0);
    assert_eq!(worker(&second), 0);
    first.signal(libc::SIGCONT);
    await_alarm(&first, "now belongs to");
    let now = event_id_at(0);
    let moved = eventually("a true time", || match take(&first, "events", 1) {
        Ok(ids) if ids[0] >= now => Ok(ids[0]),
        other => Err(other),
    });
    assert_eq!((worker_of(moved), worker(&second)), (1, 0), "{}", first.log());
}

const SERIAL: &str = r#"
    [generators.invoices]
    kind = "serial"
    pattern = "{yyyy}{seq:8}"
"#;

/// Issues 5,000 serials from a Redis with these settings, lets `lose` lose some, and asks for more.
fn a_lost_serial_is_never_started_again(settings: &str, named: &str, lose: impl Fn(&Server)) {
    let server = Server::redis(settings);
    let refusal = run(Setup::new(SERIAL).command(server.url(), 0).args(["next", "invoices"]));
    assert!(refusal.as_ref().is_err_and(|text| text.contains(named)), "{refusal:?}");
    assert_eq!(server.redis_cli(&["DBSIZE"]).unwrap(), "0");

    let setup = Setup::new(&format!("allow_lossy_store = true\n{SERIAL}"));
    let node = setup.serve(server.url(), 0);
    eventually("serials", || take(&node, "invoices", 2000));
    if settings.contains("older.rdb") {
        server.redis_cli(&["SAVE"]).unwrap();
    }
    let last = eventually("serials", || take(&node, "invoices", 3000))[2999];
    lose(&server);

    let store = store::open(server.url()).unwrap();
    let rows = store.counters(CounterKind::Serial).unwrap();
    assert!(rows.iter().all(|row| row.next < 5000), "{rows:?}");
    // A snapshot from before the node's first pulse looks like an edit of this one counter.
    for _ in 0..3 {
        let body = eventually("a refusal", || match take(&node, "invoices", 1) {
            Ok(ids) => panic!("{ids:?} followed {last}"),
            Err((409, body)) => Ok(body),
            Err(other) => Err(other),
        });
        let remedies = ["nivis store recover", "nivis counter raise"];
        assert!(remedies.iter().any(|remedy| body.contains(remedy)), "{body}");
    }
    run(setup.command(server.url(), 0).args(["store", "recover", "--margin", "9000"])).unwrap();
    let resumed = eventually("a serial", || take(&node, "invoices", 1))[0];
    assert!(resumed % 100_000_000 >= 9000 && resumed > last, "{resumed}");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_restarts_empty() {
    a_lost_serial_is_never_started_again("appendonly no", "appendonly", Server::restart);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_restarts_from_an_older_snapshot() {
    let settings = "appendonly no\ndbfilename older.rdb";
    a_lost_serial_is_never_started_again(settings, "appendonly", Server::restart);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_evicts_the_key() {
    let evict = |server: &Server| {
        server.redis_cli(&["CONFIG", "SET", "maxmemory", "1"]).unwrap();
        eventually("the eviction", || match server.redis_cli(&["DBSIZE"]) {
            Ok(keys) if keys == "0" => Ok(()),
            other => Err(other),
        });
        server.redis_cli(&["CONFIG", "SET", "maxmemory", "0"]).unwrap();
    };
    let settings = "maxmemory-policy allkeys-lru\nmaxmemory 1gb";
    a_lost_serial_is_never_started_again(settings, "maxmemory-policy", evict);
}
