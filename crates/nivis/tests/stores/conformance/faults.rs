//! What a store with a server must do while the network or the server fails.

use nivis::ErrorKind;
use nivis::store::CounterKind::Segment;
use nivis::store::{self, Store};
use nivis_testkit::{Proxy, Server, eventually};

use super::{open, race, run};
use crate::{assert_refused, with_option};

/// Runs the cases that break the network and the server. The URL must not use TLS.
#[allow(dead_code)]
pub fn check_faults(server: &Server) {
    run!(server;
        a_write_whose_reply_is_lost_is_applied_once,
        a_late_reply_is_not_taken_for_the_next,
        calls_end_while_the_server_is_frozen,
        what_was_acknowledged_survives_a_kill,
    );
}

/// A store that gives up quickly, with a counter `name` that starts at 1.
fn impatient(url: &str, name: &str) -> Store {
    let store = eventually("the store", || store::open(&with_option(url, "timeout=1s")));
    eventually("a counter", || store.create_counter(Segment, name, 1, 1));
    store
}

fn a_write_whose_reply_is_lost_is_applied_once(server: &Server) {
    let proxy = Proxy::to(server.port());
    let store = open(&server.url_through(&proxy));
    store.create_counter(Segment, "lost-reply", 1, 1).unwrap();
    store.advance(Segment, "lost-reply", 10).unwrap();
    store.swap("lost", "k", None, "old").unwrap();

    // The name may also travel in a read that comes before the write, so either may be the one cut.
    proxy.drop_reply_to("lost-reply");
    let outcome = store.advance(Segment, "lost-reply", 10);
    assert_eq!(proxy.dropped_replies(), 1);
    let next = eventually("a read", || store.counter(Segment, "lost-reply")).unwrap().next;
    match outcome {
        Ok(range) => assert_eq!((range, next), (Some(11..21), 21)),
        Err(error) => assert!(error.kind().is_retryable() && [11, 21].contains(&next), "{next}"),
    }

    // A store that sent this again would find its own text, and wrongly answer false.
    proxy.drop_reply_to("the-new-text");
    let outcome = store.swap("lost", "k", Some("old"), "the-new-text");
    assert_refused(outcome, ErrorKind::Unavailable, &["127.0.0.1"]);
    assert_eq!(eventually("a read", || store.read("lost", "k")).unwrap(), "the-new-text");
}

fn a_late_reply_is_not_taken_for_the_next(server: &Server) {
    let proxy = Proxy::to(server.port());
    let store = impatient(&server.url_through(&proxy), "late");
    eventually("a counter", || store.create_counter(Segment, "other", 1_000_000, 1));
    eventually("a range", || store.advance(Segment, "late", 1));
    proxy.stall();
    assert_refused(store.advance(Segment, "late", 1), ErrorKind::Unavailable, &[]);
    proxy.heal();
    let range = eventually("a range", || store.advance(Segment, "other", 5)).unwrap();
    assert!(range.start >= 1_000_000 && range.end - range.start == 5, "{range:?}");
}

fn calls_end_while_the_server_is_frozen(server: &Server) {
    let store = impatient(server.url(), "frozen");
    let before = eventually("a range", || store.advance(Segment, "frozen", 1)).unwrap();
    server.freeze();
    for outcome in race(20, |_| store.advance(Segment, "frozen", 1)) {
        assert_refused(outcome, ErrorKind::Unavailable, &["127.0.0.1"]);
    }
    server.thaw();
    let after = eventually("a range", || store.advance(Segment, "frozen", 1)).unwrap();
    assert!(after.start >= before.end);
}

fn what_was_acknowledged_survives_a_kill(server: &Server) {
    let store = impatient(server.url(), "killed");
    eventually("a record", || store.swap("killed", "k", None, "kept"));
    let before = eventually("a range", || store.advance(Segment, "killed", 1000)).unwrap();
    server.kill();
    assert_refused(store.advance(Segment, "killed", 1), ErrorKind::Unavailable, &["127.0.0.1"]);
    server.restart();
    let after = eventually("a range", || store.advance(Segment, "killed", 1)).unwrap();
    assert!(after.start >= before.end, "{before:?} then {after:?}");
    assert_eq!(eventually("a read", || store.read("killed", "k")).unwrap(), "kept");
}
