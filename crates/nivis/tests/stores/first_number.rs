//! The first number of a period or key: what it costs, and what its one guarded write refuses.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nivis::store::CounterKind::Serial;
use nivis::store::{self, CounterRow, Guard};
use nivis::{Builder, ErrorKind, Nivis, Settings};
use nivis_testkit::{Proxy, Server};

fn builder(url: &str) -> Builder {
    let serial = Settings::kind("serial").set("pattern", "雪'{key}-{seq:3}");
    Nivis::builder().store(url).timeout(Duration::from_secs(60)).generator("ids", serial)
}

/// The least that `count` rises by over a first number, since the pulse adds to some.
fn cost(nivis: &Nivis, first_key: u32, count: impl Fn() -> usize) -> usize {
    let ids = nivis.serial("ids").unwrap();
    let costs = (first_key..first_key + 8).map(|key| {
        let before = count();
        assert_eq!(ids.next_id(Some(&key.to_string())).unwrap(), format!("雪'{key}-001"));
        count() - before
    });
    costs.min().unwrap()
}

fn check(url: &str) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let observer = move |_, _, _| _ = counted.fetch_add(1, SeqCst);
    let nivis = builder(url).observe_stores(observer).open().unwrap();
    assert_eq!(cost(&nivis, 0, || calls.load(SeqCst)), 2);
    assert_eq!(nivis.serial("ids").unwrap().next_id(Some("0")).unwrap(), "雪'0-002");
    a_counter_is_made_only_while_its_guards_hold(url);
    a_counter_that_has_vanished_is_not_made_again(url);
    nodes_that_race_for_new_keys_leave_no_gap(url);
}

fn a_counter_is_made_only_while_its_guards_hold(url: &str) {
    let store = store::open(url).unwrap();
    store.swap("guards", "a\\'", None, "one").unwrap();
    let create = |next, texts: [Option<&str>; 2]| {
        let guards = [("a\\'", texts[0]), ("b", texts[1])].map(|(key, text)| Guard {
            group: "guards",
            key: key.to_owned(),
            text: text.map(str::to_owned),
        });
        let row = CounterRow { name: "guarded".to_owned(), next, step: 1, updated: None };
        store.create_counter_if(Serial, &row, &guards).unwrap()
    };
    for stale in [[None, None], [Some("ONE"), None], [Some("one "), None], [Some("one"), Some("")]]
    {
        assert!(!create(5, stale), "{stale:?}");
    }
    assert!(create(7, [Some("one"), None]) && !create(9, [Some("one"), None]));
    assert_eq!(store.counter(Serial, "guarded").unwrap().unwrap().next, 7);
}

fn a_counter_that_has_vanished_is_not_made_again(url: &str) {
    let store = store::open(url).unwrap();
    assert!(store.delete_counter(Serial, "雪'1-{}", 2).unwrap());
    let refusal = builder(url).open().unwrap().serial("ids").unwrap().next_id(Some("1"));
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(store.counter(Serial, "雪'1-{}").unwrap(), None);
}

fn nodes_that_race_for_new_keys_leave_no_gap(url: &str) {
    let keys = || (100..120).map(|key: u32| key.to_string());
    let nodes = [(); 4].map(|()| builder(url).open().unwrap());
    let issued: BTreeSet<_> = std::thread::scope(|scope| {
        let threads = nodes.each_ref().map(|node| {
            let ids = node.serial("ids").unwrap();
            scope.spawn(move || Vec::from_iter(keys().map(|key| ids.next_id(Some(&key)).unwrap())))
        });
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let wanted = keys().flat_map(|key| (1..=4).map(move |n| format!("雪'{key}-00{n}")));
    assert_eq!(issued, wanted.collect());
}

fn check_server(server: &Server) -> usize {
    check(&crate::with_option(server.url(), "timeout=60s"));
    let proxy = Proxy::to(server.port());
    cost(&builder(&server.url_through(&proxy)).open().unwrap(), 10, || proxy.requests())
}

#[test]
fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    check(&format!("sqlite:{}/ids.db?timeout=60s", folder.path().display()));
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn mariadb() {
    assert_eq!(check_server(&Server::mariadb(&["--log-bin=log", "--sync-binlog=1"])), 2);
}

#[test]
#[ignore = "needs MySQL; run scripts/test"]
fn mysql_itself() {
    assert_eq!(check_server(&Server::mysql(&[])), 2);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn postgres() {
    assert_eq!(check_server(&Server::postgres(&[])), 2);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis() {
    assert_eq!(check_server(&Server::redis("")), 2);
}
