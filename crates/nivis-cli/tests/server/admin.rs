//! What admins do over HTTP, and what each of them sees of it afterwards.

use nivis_testkit::{Node, Reply};
use serde_json::{Value, json};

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

#[test]
fn a_limited_client_changes_and_lists_only_its_own() {
    let site = Site::new(
        "[generators.bills]\nkind = 'serial'\npattern = 'B{seq:5}'\n\
         [generators.theirs]\nkind = 'serial'\npattern = 'team-{seq:5}'\n\
         [clients.team]\ntoken_env = 'TEAM'\ngenerators = ['bills', 'team-*']\nmay = ['admin', 'status']",
    );
    let node =
        Node::start(site.serve().env("NIVIS_ADMIN_TOKEN", "root").env("TEAM", "team-s3cret"));
    let team = |method, path: &str, body: Value| -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        node.request(method, path, &["Authorization: Bearer team-s3cret"], &body)
    };
    for name in ["team-a", "other", "team-{}"] {
        assert_eq!(post(&node, "/v1/counters", json!({"name": name})).status, 201);
    }
    assert_eq!(team("POST", "/v1/counters/B%7B%7D/raise", json!({"to": 5})).status, 200);
    assert_eq!(team("POST", "/v1/counters/team-a/step", json!({"step": 5})).status, 200);
    for name in ["other", "segment:other", "absent", "theirs", "team-%7B%7D"] {
        for (act, body) in
            [("raise", json!({"to": 9})), ("step", json!({"step": 9})), ("retire", json!({}))]
        {
            assert_eq!(
                team("POST", &format!("/v1/counters/{name}/{act}"), body).status,
                403,
                "{name}"
            );
        }
    }
    assert_eq!(team("POST", "/v1/counters", json!({"name": "new"})).status, 403);
    assert!(site.nivis(&["store", "recover", "--margin", "1"]).output().unwrap().status.success());

    let (mut seen, mut query) = (Vec::new(), Some(String::new()));
    while let Some(after) = query {
        let page = team("GET", &format!("/v1/changes?limit=2{after}"), Value::Null).json();
        seen.extend(
            page["changes"].as_array().unwrap().iter().map(|it| json!([it["by"], it["name"]])),
        );
        query = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert_eq!(
        json!(seen),
        json!([["team", "team-a"], ["team", "B{}"], ["admin token", "team-a"]])
    );
    let [exists, absent] = ["other", "absent"]
        .map(|name| team("GET", &format!("/v1/changes?name={name}"), Value::Null).json());
    assert_eq!([exists, absent], [(); 2].map(|()| json!({"changes": [], "next": null})));
    let all = node.request("GET", "/v1/changes", &["Authorization: Bearer root"], "").json();
    assert_eq!(all["changes"].as_array().unwrap().len(), 6);
    for query in ["limit=0", "limit=1001", "after=eA", "after=%21"] {
        assert_eq!(
            team("GET", &format!("/v1/changes?{query}"), Value::Null).status,
            400,
            "{query}"
        );
    }
}

#[test]
fn no_key_takes_a_limited_admin_to_the_counter_of_another() {
    let site = Site::new(
        "[generators.mine]\nkind = 'serial'\npattern = '{key}-{seq:6}'\n\
         [generators.theirs]\nkind = 'serial'\npattern = 'INV-{seq:6}'\n\
         [clients.team]\ntoken_env = 'TEAM'\ngenerators = ['mine']\nmay = ['admin']",
    );
    let node = Node::start(site.serve().env("TEAM", "team-s3cret"));
    let status = |path: &str, body: Value| {
        let (path, token) = (format!("/v1/counters/{path}"), "Authorization: Bearer team-s3cret");
        node.request("POST", &path, &[token], &body.to_string()).status
    };
    assert_eq!(status("mine/raise", json!({"key": "INV", "to": 9})), 403);
    assert_eq!(status("mine/retire", json!({"key": "INV"})), 403);
    assert_eq!(status("INV-%7B%7D/raise", json!({"to": 9})), 403);
    assert_eq!(status("INV-%7B%7D/retire", json!({})), 403);
    assert_eq!(status("mine/raise", json!({"key": "UK", "to": 9})), 200);
    assert_eq!(status("UK-%7B%7D/retire", json!({})), 200);
    assert_eq!(site.nivis(&["next", "theirs"]).output().unwrap().stdout, b"INV-000001\n");
}

#[test]
fn a_counter_that_two_clients_share_is_changed_only_by_an_admin_of_all() {
    let site = Site::new(
        "[generators]\nmine = { kind = 'serial', pattern = 'INV-{seq:6}' }\n\
         theirs = { kind = 'serial', pattern = 'INV-{seq:6}' }\n\
         [clients.team]\ntoken_env = 'TEAM'\ngenerators = ['mine']\nmay = ['admin']",
    );
    let node = Node::start(site.serve().envs([("TEAM", "team"), ("NIVIS_ADMIN_TOKEN", "root")]));
    let post = |token: &str, path: &str, body: &str| {
        let header = format!("Authorization: Bearer {token}");
        node.request("POST", &format!("/v1/counters/{path}"), &[&header], body)
    };
    for (path, body) in [("mine/retire", ""), ("mine/raise", r#"{"to":9}"#)] {
        assert_problem(&post("team", path, body), 403, "forbidden", "an admin of all generators");
    }
    assert_eq!(site.nivis(&["next", "theirs"]).output().unwrap().stdout, b"INV-000001\n");
    assert_eq!(post("root", "mine/raise", r#"{"to":5000}"#).status, 200);
    assert_eq!(site.nivis(&["next", "theirs"]).output().unwrap().stdout, b"INV-005000\n");
}
