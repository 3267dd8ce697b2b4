//! `/v1/health` says what is wrong, and when each thing was last confirmed.

use nivis::CounterKind::Segment;
use nivis_testkit::{Node, Proxy, Server, eventually, run};
use serde_json::{Value, json};

use crate::lists::{fill, store_of};
use crate::{Site, wait_for};

const DURABLE: &str = "appendonly yes\nappendfsync always";
const COUNTER: &str = "[generators.ids]\nkind = 'segment'";

/// The first answer in which each of `wanted`, a JSON pointer, has its value.
#[track_caller]
fn health_with(node: &Node, wanted: &[(&str, Value)]) -> Value {
    eventually(&format!("{wanted:?}"), || {
        let health = node.get("/v1/health?fresh=true").json();
        let holds = wanted.iter().all(|(at, value)| health.pointer(at) == Some(value));
        if holds { Ok(health) } else { Err(health.to_string()) }
    })
}

#[test]
fn a_counter_that_fell_or_vanished_shows_on_a_node_that_never_used_it() {
    let site = Site::new("");
    let store = store_of(&site);
    fill(&store, 3);
    let (user, bystander) = (site.start(), site.start());
    health_with(&bystander, &[("/status", json!("ready")), ("/counters/total", json!(3))]);
    for tag in ["tag-0000", "tag-0001"] {
        user.get(&format!("/v1/ids/{tag}")).ids();
        let next = store.counter(Segment, tag).unwrap().unwrap().next;
        assert!(store.delete_counter(Segment, tag, next).unwrap());
    }
    store.create_counter(Segment, "tag-0000", 1, 100).unwrap();
    wait_for("the fall to be found", || user.get("/v1/ids/tag-0000?count=100").status == 409);

    let health = health_with(&bystander, &[("/counters/fallen", json!(2))]);
    let named = &health["counters"]["named"];
    assert_eq!([&named[0]["name"], &named[1]["name"]], ["tag-0000", "tag-0001"]);
    assert_eq!([&named[0]["vanished"], &named[1]["vanished"]], [false, true]);
    assert_eq!([&health["status"], &health["stores"][0]["state"]], ["degraded", "ok"]);
    assert_eq!(bystander.get("/readyz").json()["status"], "ready");
    health_with(&user, &[("/generators/named/0/code", json!("conflict"))]);

    for tag in ["tag-0000", "tag-0001"] {
        run(&mut site.nivis(&["counter", "raise", tag, "--to", "5000"])).unwrap();
    }
    health_with(&bystander, &[("/status", json!("ready"))]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_node_with_only_counters_is_degraded_in_an_outage_and_stays_in_the_balancer() {
    let (store, witness) = (Server::redis(DURABLE), Server::redis(DURABLE));
    let proxies = [&store, &witness].map(|it| Proxy::to(it.port()));
    let site = Site::new(&format!("witness = '{}'\n{COUNTER}", witness.url_through(&proxies[1])));
    let node = Node::start(site.serve().env("NIVIS_STORE", store.url_through(&proxies[0])));
    node.get("/v1/ids/ids").ids();
    for (at, fail) in [(0, Proxy::cut as fn(&Proxy)), (1, Proxy::stall)] {
        health_with(&node, &[("/status", json!("ready"))]);
        fail(&proxies[at]);
        let (down, up) = (format!("/stores/{at}/state"), format!("/stores/{}/state", 1 - at));
        let health = health_with(&node, &[(&down, json!("down")), (&up, json!("ok"))]);
        assert_eq!(
            [&health["status"], &health["stores"][at]["part"]],
            ["degraded", ["store", "witness"][at]]
        );
        let age = |health: &Value| health["stores"][at]["age_ms"].as_u64().unwrap();
        wait_for("it to age", || age(&node.get("/v1/health").json()) > age(&health));

        let readiness = node.get("/readyz");
        assert_eq!((readiness.status, &readiness.json()["status"]), (200, &json!("degraded")));
        assert_eq!(node.get("/v1/ids/ids").ids().len(), 1);
        proxies[at].heal();
    }
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_store_that_refuses_writes_or_has_lost_them_is_not_called_well() {
    let (redis, site) = (Server::redis(DURABLE), Site::new(COUNTER));
    let node = Node::start(site.serve().env("NIVIS_STORE", redis.url()));
    let tell = |command: &str| {
        let mut client = std::process::Command::new("redis-cli");
        run(client.args(["-p", &redis.port().to_string()]).args(command.split(' '))).unwrap();
    };
    node.get("/v1/ids/ids").ids();
    tell("CONFIG SET min-replicas-to-write 1");
    health_with(&node, &[("/stores/0/state", json!("unwritable")), ("/status", json!("degraded"))]);
    tell("CONFIG SET min-replicas-to-write 0");
    health_with(&node, &[("/status", json!("ready"))]);
    tell("FLUSHALL");
    let health = health_with(&node, &[("/stores/0/state", json!("lost_writes"))]);
    assert!(health["stores"][0]["problem"].as_str().unwrap().contains("nivis store recover"));
    assert!(health["stores"][0]["lost"].is_string() && health["status"] != "ready");
}
