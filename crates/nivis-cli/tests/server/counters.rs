use nivis_testkit::{Node, Reply};
use serde_json::{Value, json};

use crate::{Site, assert_problem};

pub fn start(site: &Site) -> Node {
    Node::start(site.serve().env("NIVIS_ADMIN_TOKEN", "root"))
}

pub fn post(node: &Node, path: &str, body: Value) -> Reply {
    node.request("POST", path, &["Authorization: Bearer root"], &body.to_string())
}

#[test]
fn a_counter_is_made_listed_and_raised_but_never_lowered() {
    let site = Site::new("");
    let node = start(&site);
    let made = post(
        &node,
        "/v1/counters",
        json!({"name": "订单/a", "start": "9007199254740993", "ordering": "strict"}),
    );
    assert_eq!((made.status, &made.json()["next"]), (201, &json!("9007199254740993")));
    let name = "%E8%AE%A2%E5%8D%95%2Fa";
    assert_eq!(node.get(&format!("/v1/ids/{name}")).ids(), ["9007199254740993"]);
    assert_problem(
        &post(&node, "/v1/counters", json!({"name": "订单/a"})),
        409,
        "conflict",
        "exists",
    );

    let raise = |to: Value| post(&node, &format!("/v1/counters/{name}/raise"), json!({"to": to}));
    assert_problem(&raise(json!(5)), 409, "conflict", "nothing lowers a counter");
    assert_eq!(raise(json!(9_007_199_254_750_001_u64)).status, 200);
    let listed = node.get("/v1/counters").json()["counters"][0].take();
    assert_eq!([&listed["name"], &listed["next"]], ["订单/a", "9007199254750001"]);
}

#[test]
fn a_bad_body_changes_nothing() {
    let site = Site::new("");
    let node = start(&site);
    for (body, detail) in [
        (json!({}), "missing field `name`"),
        (json!({"name": "a", "stpe": 5}), "unknown field `stpe`"),
        (json!({"name": "a", "step": 0}), "step 0 does not fit"),
        (json!({"name": "a", "start": -1}), "a whole number"),
        (json!({"name": "a", "start": 1.5e18}), "a whole number"),
        (json!({"name": "a", "start": "9223372036854775808"}), "9223372036854775808"),
        (json!({"name": "a\n"}), "control character"),
        (json!(["a"]), "a JSON object"),
    ] {
        assert_problem(&post(&node, "/v1/counters", body), 400, "invalid_input", detail);
    }
    assert_problem(
        &post(&node, "/v1/counters/a/raise", json!({"to": 5})),
        404,
        "not_found",
        "\"a\"",
    );
    assert_eq!(node.get("/v1/counters").json(), json!({"counters": [], "next": null}));
}

#[test]
fn a_full_period_is_a_conflict_that_leaves_the_node_ready() {
    let site = Site::new(
        "[generators.snowflake]\n[generators.bills]\nkind = 'serial'\npattern = 'B\"{key}-{seq:1}'",
    );
    let node = site.start();
    assert_eq!(node.get("/v1/ids/bills?key=SH&count=9").ids()[8], "B\"SH-9");
    let full = node.get("/v1/ids/bills?key=SH");
    assert_problem(&full, 409, "exhausted", "");
    assert_eq!(full.header("retry-after"), None);
    assert_eq!(node.get("/readyz").status, 200);
    assert_eq!(crate::metric(&node, "nivis_period_used_ratio{generator=\"bills\"}"), 1.0);
}
