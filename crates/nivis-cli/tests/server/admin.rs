//! What admins do over HTTP, and what each of them sees of it afterwards.

use serde_json::json;

use crate::counters::{post, start};
use crate::{Site, assert_problem};

#[test]
fn a_tag_takes_a_stride_and_a_new_step_and_is_retired() {
    let site = Site::new("[generators.fixed]\nkind = 'segment'\nstep = 5");
    let node = start(&site);
    let made = post(&node, "/v1/counters", json!({"name": "odd", "increment": 2, "offset": 1}));
    assert_eq!(
        json!([made.status, made.json()["offset"], made.json()["warning"]]),
        json!([201, 1, null])
    );
    assert_eq!(node.get("/v1/ids/odd?count=2").ids(), ["1", "3"]);
    let lone = post(&node, "/v1/counters", json!({"name": "x", "offset": 1}));
    assert_problem(&lone, 400, "invalid_input", "offset");
    let hidden = post(&node, "/v1/counters", json!({"name": "order"})).json();
    assert_eq!(
        hidden["warning"],
        "order is also a generator, so ask for this tag as segment:order"
    );
    assert_eq!(node.get("/v1/ids/segment:order").ids(), ["1"]);

    let step =
        |name, step| post(&node, &format!("/v1/counters/{name}/step"), json!({"step": step}));
    assert_eq!(step("odd", 30).json()["step"], 30);
    assert_problem(&step("odd", 0), 400, "invalid_input", "1 to 2147483647");
    assert_problem(&step("absent", 9), 404, "not_found", "absent");
    assert_problem(&step("fixed", 9), 409, "conflict", "step = 5");
    assert_problem(&step("serial", 9), 400, "invalid_input", "its serial");

    let raise = |body| post(&node, "/v1/counters/segment:order/raise", body);
    let to = "9223372036854775806";
    assert_problem(&raise(json!({"to": to})), 400, "invalid_input", "\"confirm\":true");
    assert_eq!(raise(json!({"to": to, "confirm": true})).json()["next"], to);

    assert_eq!(node.request("POST", "/v1/counters/odd/retire", &[], "").status, 403);
    let retired =
        node.request("POST", "/v1/counters/odd/retire", &["Authorization: Bearer root"], "");
    assert_eq!(json!([retired.json()["retired"], retired.json()["next"]]), json!([true, "1001"]));
    assert_problem(&node.get("/v1/ids/odd"), 404, "not_found", "is retired");

    let latest = node.get("/v1/changes").json()["changes"][0].take();
    assert_eq!(
        ["by", "via", "from", "action", "old", "outcome"].map(|field| latest[field].clone()),
        ["admin token", "http", "127.0.0.1", "counter retire", "1001", "done"]
    );
}
