//! A seal stops a node of the last release, which knows nothing of seals.

use nivis::store::{self, CounterKind, Store};
use nivis_testkit::{Installation, Server, eventually, run};

const GENERATORS: &str = "
    timeout = '2s'
    [generators.tickets]
    kind = 'segment'
    ordering = 'strict'
    [generators.invoices]
    kind = 'serial'
    pattern = 'INV-{key}-{seq:6}'
    [generators.events]
    kind = 'snowflake'
    window = '3s'";

/// Every counter, and every worker record of the generators that the test uses.
fn contents(store: &Store) -> String {
    let counters = [CounterKind::Segment, CounterKind::Serial].map(|kind| store.counters(kind));
    let workers = ["events", "gene"].map(|name| store.list(&format!("workers/{name}")).unwrap());
    format!("{:?} {workers:?}", counters.map(Result::unwrap))
}

fn check(url: &str) {
    let old = Installation::baseline(&format!("store = '{url}'{GENERATORS}"));
    let node = old.serve();
    let granted = |path: &str| node.get(&format!("/v1/ids/{path}")).status == 200;
    for path in ["tickets", "invoices?key=UK", "events"] {
        eventually(path, || granted(path).then_some(()).ok_or_else(|| node.log()));
    }

    let store = store::open(&format!("{url}?timeout=60s")).unwrap();
    store.seal().unwrap();
    let at_seal = contents(&store);
    assert!(at_seal.contains("INV-UK") && at_seal.contains("horizon"), "{at_seal}");
    // These need a write to a counter, a new counter, and a first worker id.
    for path in ["tickets", "invoices?key=UK", "invoices?key=DE", "gene?key=7"] {
        assert!(!granted(path), "{path}");
    }
    // A node that cannot renew goes on within its window for a while, and keeps trying.
    eventually("a failed renewal", || {
        let log = node.log();
        log.lines()
            .any(|line| line.contains("events") && line.contains("WARN"))
            .then_some(())
            .ok_or(log)
    });
    let refusal = run(&mut old.command(&["next", "tickets"])).unwrap_err();
    assert!(refusal.contains("upgrade nivis"), "{refusal}");
    drop(node);
    assert_eq!(contents(&store), at_seal);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    check(&format!("sqlite:{}/ids.db", folder.path().display()));
}

#[test]
#[ignore = "needs Redis and the last release; run scripts/test"]
fn on_redis() {
    check(Server::redis("").url());
}

#[test]
#[ignore = "needs ZooKeeper and the last release; run scripts/test"]
fn on_zookeeper() {
    check(Server::zookeeper("").url());
}
