//! Keys that expire, through the Redis protocol: on every store, and beside tags and regions.

use std::thread;

use nivis::store::{self, Access, FORMAT, PLAIN_FORMAT};
use nivis_testkit::{Installation, Node, eventually, fake_clock};

use crate::redis::Redis;
use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take};

pub const RESTART: &str = "timeout = '60s'\n[server]\nauto_create = true\nexpire = 'restart'\n";

pub fn number(redis: &mut Redis, line: &str) -> i64 {
    let reply = redis.ask(line);
    reply[1..].parse().unwrap_or_else(|_| panic!("{line}: {reply}"))
}

/// The keys that the store at `url` holds, alive or not.
pub fn stored(url: &str) -> Vec<String> {
    let records = store::open_for(url, Access::Look).unwrap().list("expiring").unwrap();
    records.into_iter().map(|(key, _)| key).collect()
}

/// Six clients count a new key together, and get each value once.
pub fn race_from_one(nodes: &[Node; 2], key: &str) {
    let mut values: Vec<_> = thread::scope(|scope| {
        let clients = [0, 1, 0, 1, 0, 1].map(|node| {
            let mut redis = Redis::connect(&nodes[node]);
            scope.spawn(move || [(); 10].map(|()| number(&mut redis, &format!("INCR {key}"))))
        });
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    values.sort_unstable();
    assert_eq!(values, Vec::from_iter(1..=60));
}

/// A node whose own clock is a day ahead, unless that is the clock of its store.
fn skewed(host: &Installation, site: &Site) -> Node {
    let mut command = host.command(&["serve", "--http", "127.0.0.1:0", "--resp", "127.0.0.1:0"]);
    if site.server().is_some() {
        fake_clock(&mut command).env("FAKETIME", "+1d");
    }
    Node::start(&mut command)
}

on_every_store!(keys_expire_by_the_stores_clock_and_move_with_it);
fn keys_expire_by_the_stores_clock_and_move_with_it(site: &Site) {
    let host = install(&site.url(), RESTART);
    let nodes = [host.serve(), skewed(&host, site)];
    let [mut a, mut b] = nodes.each_ref().map(Redis::connect);
    race_from_one(&nodes, "day");
    a.expect(&[("TTL day", ":-1"), ("PEXPIRE day 300", ":1"), ("SET gone 7 PX 1", "+OK")]);
    eventually("the expiry", || (b.ask("TTL day") == ":-2").then_some(()).ok_or("alive"));
    a.expect(&[("GET day", "$-1"), ("EXISTS day gone", ":0"), ("EXPIRE day 9", ":0")]);
    race_from_one(&nodes, "day");
    b.expect(&[("EXPIRE day 3600", ":1"), ("INCR day", ":61")]);
    assert!([&mut a, &mut b].iter_mut().all(|it| (3000..=3600).contains(&number(it, "TTL day"))));
    let deadline = a.ask("PEXPIRETIME day");
    eventually("the removal", || Some(stored(&site.url())).filter(|it| *it == ["day"]).ok_or(()));

    let target = Site::sqlite();
    host.lines(&["store", "move", "--to", &target.url()]);
    assert!(a.ask("INCR day").contains("has moved to"));
    assert_eq!(store::open(&target.url()).unwrap().format().unwrap(), FORMAT);
    let moved = install(&target.url(), RESTART).serve();
    Redis::connect(&moved).expect(&[("INCR day", ":62"), ("PEXPIRETIME day", &deadline)]);
}

#[test]
fn a_name_is_a_key_or_a_tag_and_only_a_key_expires() {
    let site = Site::sqlite();
    let host = install(&site.url(), RESTART);
    host.lines(&["counter", "add", "tag", "--ordering", "strict"]);
    let node = host.serve();
    let mut redis = Redis::connect(&node);
    redis.expect(&[("INCR tag", ":1"), ("EXPIRE tag 0", ":0"), ("EXPIRE snowflake 0", ":0")]);
    redis.expect(&[("TTL tag", ":-1"), ("TTL snowflake", ":-1"), ("INCR tag", ":2")]);
    assert_eq!(node.log().matches("to expire, but it will not").count(), 1);
    let format = || store::open(&site.url()).unwrap().format().unwrap();
    assert_eq!(format(), PLAIN_FORMAT);

    redis.expect(&[("INCR key", ":1"), ("NEXT key", "-ERR there is no generator")]);
    assert_eq!(format(), FORMAT);
    assert!(take(&node, "key", 1).is_err() && take(&node, "segment:key", 1).is_err());
    assert_eq!(host.json(&["counter", "list"]).len(), 1);
    assert!(refusal(&host, &["counter", "add", "key"]).contains("cannot be a tag too"));
    let configured = install(&site.url(), "generators.key.kind = 'segment'");
    assert!(refusal(&configured, &["next", "key"]).contains("cannot be a tag too"));
    let ignoring = install(&site.url(), "server.auto_create = true").serve();
    assert!(Redis::connect(&ignoring).ask("INCR key").contains("give every server that setting"));
    Redis::connect(&host.serve()).expect(&[("INCR key", ":2")]);

    // A tag that has vanished does not come back as a key.
    site.sqlite_connection().execute_batch("DELETE FROM nivis_counters").unwrap();
    assert!(Redis::connect(&host.serve()).ask("INCR tag").contains("vanished"));
}

#[test]
fn nodes_with_and_without_the_setting_never_both_make_a_name() {
    let site = Site::sqlite();
    let nodes = [RESTART, "server.auto_create = true"].map(|it| install(&site.url(), it).serve());
    let mut clients = nodes.each_ref().map(Redis::connect);
    for key in 0..40 {
        clients.iter_mut().for_each(|redis| redis.send(format!("INCR k{key}\r\n")));
        assert_ne!(clients.each_mut().map(Redis::reply), [":1", ":1"], "k{key}");
    }
}

#[test]
fn a_key_can_be_raised_but_not_lowered_while_it_lives() {
    let site = Site::sqlite();
    let node = install(&site.url(), RESTART).serve();
    let lower = "-ERR key \"k\" is at 21, and nothing lowers a live counter";
    let mut redis = Redis::connect(&node);
    redis.expect(&[("INCR k", ":1"), ("SET k 20", "+OK"), ("INCR k", ":21")]);
    redis.expect(&[("SET k 20", lower), ("GETSET k 0", lower), ("SETEX k 1 0", lower)]);
    redis.expect(&[("SETNX k 0", ":0"), ("DEL k", "-ERR 'DEL' is refused"), ("TTL k", ":-1")]);
    redis.expect(&[(&format!("SET k {} CONFIRM", i64::MAX - 1), "+OK")]);
    redis.send("INCR k\r\n".repeat(2));
    assert_eq!(redis.reply(), format!(":{}", i64::MAX));
    assert!(redis.reply().contains("has no room"));
    redis.expect(&[("EXPIREAT k -5", ":1"), ("SET k 0", "+OK"), ("INCR k", ":1")]);
}

#[test]
fn an_expired_key_makes_room_under_the_cap_and_the_gauge_and_doctor_warn_before_it() {
    let site = Site::sqlite();
    let host = install(&site.url(), &format!("{RESTART}max_auto_created = 5"));
    let node = host.serve();
    let mut redis = Redis::connect(&node);
    let warns = || {
        let is_it = |check: &serde_json::Value| check["topic"] == "keys";
        host.json(&["doctor"]).iter().any(|check| is_it(check) && check["verdict"] == "warning")
    };
    host.lines(&["counter", "add", "tag", "--ordering", "strict"]);
    redis.expect(&[("INCR a", ":1"), ("INCR b", ":1")]);
    assert!(!warns());
    redis.expect(&[("INCR c", ":1")]);
    assert!(warns());
    let series = "\nnivis_auto_created 4\n";
    eventually("the gauge", || node.get("/metrics").body.contains(series).then_some(()).ok_or(()));
    redis.expect(&[("INCR d", ":1"), ("INCR e", "-ERR \"e\" was not created"), ("INCR a", ":2")]);
    redis.expect(&[("EXISTS e", ":0"), ("EXPIRE a 0", ":1")]);
    eventually("room", || (redis.ask("INCR e") == ":1").then_some(()).ok_or("full"));
}

#[test]
fn a_named_client_reaches_only_its_own_keys() {
    let site = Site::sqlite();
    let client = "[clients.pay]\ntoken_file = 'token'\ngenerators = ['pay-*']\nmay = ['issue']";
    let host = install(&site.url(), &format!("{RESTART}{client}"));
    std::fs::write(host.folder().join("token"), "a-secret-of-the-payments-team").unwrap();
    let node = host.serve();
    let mut redis = Redis::connect(&node);
    redis.expect(&[("AUTH a-secret-of-the-payments-team", "+OK"), ("INCR pay-1", ":1")]);
    for line in ["INCR k", "INCRBY k 0", "SET k 1", "EXPIRE k 0", "TTL k", "MGET pay-1 k"] {
        redis.expect(&[(line, "-NOPERM")]);
    }
    assert_eq!(stored(&site.url()), ["pay-1"]);
}

#[test]
fn regions_share_out_the_values_of_a_key() {
    let values = [0, 1, 2].map(|index| {
        let (site, region) = (Site::sqlite(), format!("region = {{ index = {index}, count = 3 }}"));
        let node = install(&site.url(), &format!("{region}\n{RESTART}")).serve();
        let mut redis = Redis::connect(&node);
        redis.expect(&[("INCRBY k 2", "-ERR a key in this region"), ("EXISTS k", ":0")]);
        redis.send("INCR k\r\n".repeat(3));
        [redis.reply(), redis.reply(), redis.reply(), redis.ask("INCR k")]
    });
    assert_eq!(values[1], [":1", ":4", ":7", ":10"]);
    assert_distinct(values.concat());
}
