//! Keys that expire, when a store or its witness goes back.

use nivis_testkit::{Installation, eventually};

use super::Backup;
use crate::expiry::{RESTART, race_from_one, stored};
use crate::redis::Redis;
use crate::site::Site;
use crate::{install, refusal};

#[test]
fn either_end_may_go_back_and_neither_a_value_nor_an_expiry_is_undone() {
    let ends = [Site::sqlite(), Site::sqlite()];
    let host = install(&ends[0].url(), &format!("witness = {:?}\n{RESTART}", ends[1].url()));
    let nodes = [host.serve(), host.serve()];
    let mut redis = Redis::connect(&nodes[0]);
    race_from_one(&nodes, "busy");
    redis.expect(&[("INCR over", ":1"), ("EXPIRE over 3600", ":1")]);
    for (round, end) in (1..).zip(&ends) {
        let backup = Backup::of(end);
        redis.expect(&[("INCR busy", &format!(":{}", 59 + 2 * round)), ("INCR over", ":2")]);
        redis.expect(&[("INCR idle", &format!(":{round}")), ("EXPIRE over 0", ":1")]);
        backup.restore(end);
        Redis::connect(&nodes[1])
            .expect(&[("INCR busy", &format!(":{}", 60 + 2 * round)), ("INCR over", ":1")]);
        // Only this brings the idle key back, before the other end forgets it.
        host.lines(&["store", "sync"]);
    }
    redis.expect(&[("INCR idle", ":3"), ("EXPIRE busy 0", ":1"), ("EXPIRE over 0", ":1")]);
    for end in &ends {
        eventually("the removal", || {
            Some(stored(&end.url())).filter(|it| *it == ["idle"]).ok_or(())
        });
    }
}

#[test]
fn a_store_that_goes_back_to_before_the_first_key_makes_no_tag_of_it() {
    let (store, witness) = (Site::sqlite(), Site::sqlite());
    let host = install(&store.url(), &format!("witness = {:?}\n{RESTART}", witness.url()));
    let mut node = host.serve();
    let backup = Backup::of(&store);
    Redis::connect(&node).expect(&[("INCR k", ":1")]);
    node.stop();
    backup.put_in_place_of(&store);
    assert!(refusal(&host, &["counter", "add", "k"]).contains("cannot be a tag too"));
    host.lines(&["store", "sync", "--remove"]);
    let format = nivis::store::open(&store.url()).unwrap().format().unwrap();
    assert_eq!(format, nivis::store::FORMAT);
}

#[test]
fn without_a_witness_a_key_skips_the_margin_of_a_recovery_once() {
    let site = Site::sqlite();
    let host = install(&site.url(), RESTART);
    let mut node = host.serve();
    Redis::connect(&node).expect(&[("INCR k", ":1")]);
    let backup = Backup::of(&site);
    Redis::connect(&node).expect(&[("INCRBY k 50", ":51")]);
    node.stop();
    backup.put_in_place_of(&site);
    host.lines(&["store", "recover", "--margin", "100"]);
    Redis::connect(&host.serve()).expect(&[
        ("INCR k", ":102"),
        ("INCR k", ":103"),
        ("INCR new", ":1"),
    ]);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_key_keeps_the_last_release_from_starting_while_a_witness_comes_and_goes() {
    let (store, witness) = (Site::sqlite(), Site::sqlite());
    let old = Installation::baseline(&format!("store = {:?}", store.url()));
    old.lines(&["next", "segment"]);
    let node = install(&store.url(), RESTART).serve();
    Redis::connect(&node).expect(&[("GET k", "$-1")]);
    old.lines(&["next", "segment"]);
    Redis::connect(&node).expect(&[("INCR k", ":1")]);
    assert!(refusal(&old, &["next", "segment"]).contains("upgrade nivis"));

    // One that is running would not have noticed.
    let witnessed = install(&store.url(), &format!("witness = {:?}", witness.url()));
    assert!(refusal(&witnessed, &["store", "sync"]).contains("add `--writers-stopped`"));
    witnessed.lines(&["store", "sync", "--writers-stopped"]);
    assert_eq!(stored(&witness.url()), ["k"]);
    assert!(Redis::connect(&node).ask("INCR k").contains("has the witness"));
    witnessed.lines(&["store", "sync", "--remove"]);
    assert!(refusal(&old, &["next", "segment"]).contains("upgrade nivis"));
}
