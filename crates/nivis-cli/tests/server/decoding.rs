//! Decoding and bounds over HTTP.

use nivis::{Layout, Parts, UnixMs};
use nivis_testkit::{Client, Node, Proxy, Server, eventually};
use serde_json::{Value, json};

use crate::{Site, assert_problem};

const GENERATORS: &str = r#"
[generators]
web = { kind = "snowflake", epoch = "2020-01-01T00:00:00Z", datacenter = 17, worker = 5 }
orders = { kind = "order", timezone = "Asia/Shanghai" }
short = { kind = "snowflake", prefix = "E-", encoding = "base32", worker = 9 }
invoices = { kind = "serial", pattern = "INV-{yyyy}-{seq:6}" }
"#;

fn issue(node: &Node, name: &str, headers: &[&str]) -> String {
    node.request("GET", &format!("/v1/ids/{name}"), headers, "").ids().remove(0)
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A reply does not wait long for the store, which a busy machine may need.
fn decode(node: &Node, target: &str, headers: &[&str]) -> Value {
    eventually("the store to answer", || {
        let reply = node.request("GET", &format!("/v1/decode/{target}"), headers, "");
        assert_eq!(reply.status, 200, "{reply:?}");
        if reply.json()["holder"]["status"] == "unknown" {
            Err(reply.body)
        } else {
            Ok(reply.json())
        }
    })
}

#[test]
fn own_generators_give_the_true_time_and_the_holder_in_the_worker_table() {
    let site = Site::new(GENERATORS);
    let node = site.start();
    for name in ["web", "orders", "short", "snowflake"] {
        let before = now_ms();
        let id = issue(&node, name, &[]);
        let workers = node.get("/v1/workers").json()["workers"].take();
        let row = workers.as_array().unwrap().iter().find(|row| row["generator"] == name).unwrap();
        for query in ["own=true".to_owned(), format!("generator={name}")] {
            let read = decode(&node, &format!("{id}?{query}"), &[]);
            assert_eq!(
                (&read["generator"], &read["guess"]),
                (&json!(name), &json!(false)),
                "{read}"
            );
            assert!((read["unix_ms"].as_i64().unwrap() - before).abs() < 600_000, "{read}");
            assert_eq!(read["worker_id"], row["worker"]);
            assert_eq!(read["holder"]["host"], row["host"]);
            assert_eq!(read["holder"]["pid"], node.pid());
        }
    }
    let read = decode(&node, &format!("{}?own=true", issue(&node, "web", &[])), &[]);
    assert_eq!((&read["fields"]["worker"], &read["worker_id"]), (&json!(5), &json!(549)));
}

#[test]
fn a_reading_that_no_grant_bears_out_is_a_guess() {
    let site = Site::new(GENERATORS);
    let node = site.start();
    let own = |id: &str| decode(&node, &format!("{id}?own=true"), &[]);
    let discord = own("175928847299117063");
    assert_eq!((&discord["guess"], &discord["holder"]["status"]), (&json!(true), &json!("nobody")));
    let as_discord = json!({"layout": "discord", "time": "2016-04-30T11:18:25.796Z"});
    assert!(discord["alternatives"].as_array().unwrap().contains(&as_discord), "{discord}");

    let invoice = issue(&node, "invoices", &[]);
    for (id, generator, guess) in [
        (&*invoice, json!("invoices"), true),
        // By the epoch of `web`, this one is from the future.
        ("1785223470585921538", Value::Null, true),
        ("42", Value::Null, true),
        ("01ARZ3NDEKTSV4RRFFQ69G5FAV", Value::Null, false),
    ] {
        let read = own(id);
        assert_eq!((read.get("generator"), &read["guess"]), (Some(&generator), &json!(guess)));
    }
    let small = own("42");
    assert_eq!(small["remarks"], json!([{"code": "near_epoch", "text": small["warnings"][0]}]));
    assert_problem(&node.get("/v1/decode/1?own=yes"), 400, "invalid_input", "true or false");
    assert_problem(&node.get("/v1/decode/1?own=true&layout=leaf"), 400, "invalid_input", "`own`");
}

#[test]
fn one_bad_id_fails_no_other_and_too_many_are_refused() {
    let site = Site::new(GENERATORS);
    let node = site.start();
    let post = |ids: Value| {
        node.request("POST", "/v1/decode?own=true", &[], &json!({"ids": ids}).to_string())
    };
    let [web, order] = ["web", "orders"].map(|name| issue(&node, name, &[]));
    let as_number: u64 = web.parse().unwrap();
    let ids =
        post(json!([web, "1.78522E+18", order, null, as_number, 1.5e18])).json()["ids"].take();
    let ids = ids.as_array().unwrap();
    let generators: Vec<_> = ids.iter().map(|id| id["generator"].as_str()).collect();
    assert_eq!(generators, [Some("web"), None, Some("orders"), None, Some("web"), None]);
    assert_eq!(ids[1]["id"], "1.78522E+18");
    for rounded in [&ids[1], &ids[5]] {
        assert!(rounded["error"].as_str().unwrap().contains("scientific"), "{rounded}");
    }

    let uuid = "urn:uuid:017f22e2-79b0-7cc3-98c4-dc0c0c07398f";
    assert_eq!(post(json!(vec![uuid; 1000])).json()["ids"][999]["layout"], "uuid");
    assert_problem(&post(json!(vec![uuid; 1001])), 400, "invalid_input", "at most 1000");
    assert_eq!(post(json!([])).json(), json!({"ids": []}));
}

#[test]
fn a_client_learns_nothing_of_other_generators_nor_unscrambles() {
    let site = Site::new(
        r#"
        [generators]
        billing = { kind = "snowflake", worker = 3 }
        billing-tickets = { kind = "segment", prefix = "T", scramble = { key_file = "key", digits = 12 } }
        payroll = { kind = "snowflake", worker = 3 }
        payslips = { kind = "snowflake", prefix = "P-" }
        [clients.team]
        token_file = "team.token"
        generators = ["billing*", "payrol"]
        "#,
    );
    site.write("key", &"2b".repeat(16));
    site.write("team.token", "team-s3cret");
    let node = Node::start(site.serve().env("NIVIS_ADMIN_TOKEN", "root-s3cret"));
    let team = &["Authorization: Bearer team-s3cret"][..];
    let admin = &["Authorization: Bearer root-s3cret"][..];
    let [id, slip, ticket] =
        ["billing", "payslips", "billing-tickets"].map(|n| issue(&node, n, admin));

    for query in ["own=true", "generator=billing"] {
        let read = decode(&node, &format!("{id}?{query}"), admin);
        assert_eq!(read["guess"], true, "both generators hold worker id 3: {read}");
        assert_eq!(read["other_generators"][0]["generator"], "payroll");
        let read = decode(&node, &format!("{id}?{query}"), team);
        assert!(read["holder"]["pid"] == node.pid() && !read.to_string().contains("pay"), "{read}");
    }
    let body = json!({"ids": [slip, ticket]}).to_string();
    let post =
        |query: &str, token| node.request("POST", &format!("/v1/decode?{query}"), token, &body);
    let ids = post("own=true", admin).json()["ids"].take();
    assert_eq!(
        (&ids[0]["generator"], &ids[1]["fields"]["number"]),
        (&json!("payslips"), &json!("1"))
    );
    let ids = post("own=true", team).json()["ids"].take();
    assert!(ids[0]["error"].is_string() && ids[1]["error"].is_string(), "{ids}");
    assert!(!ids.to_string().contains("payslips"), "{ids}");
    assert_eq!(post("generator=billing-tickets", team).status, 403);
    assert_eq!(post("generator=payslips", team).status, 403);
    assert_eq!(node.request("GET", "/v1/bounds?generator=payroll", team, "").status, 403);
    let mistyped = post("generator=payrol", team);
    assert!(mistyped.status == 404 && !mistyped.body.contains("payroll"), "{mistyped:?}");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn many_ids_read_the_store_once_and_still_decode_without_it() {
    let redis = Server::redis("appendonly yes\nappendfsync always");
    let proxy = Proxy::to(redis.port());
    let site = Site::new(GENERATORS);
    let node = Node::start(site.serve().env("NIVIS_STORE", redis.url_through(&proxy)));
    let ids = node.get("/v1/ids/web?count=1000").ids();
    let post = || {
        let body = json!({"ids": ids}).to_string();
        node.request("POST", "/v1/decode?own=true", &[], &body).json()["ids"][999].take()
    };
    let held = eventually("a holder", || {
        let (before, read) = (proxy.requests(), post());
        assert!(proxy.requests() - before < 200, "{}", proxy.requests() - before);
        if read["holder"]["status"] == "held" { Ok(read) } else { Err(read.to_string()) }
    });
    for fault in [Proxy::stall, Proxy::cut] {
        fault(&proxy);
        let read = post();
        assert_eq!((&read["holder"]["status"], &read["guess"]), (&json!("unknown"), &json!(true)));
        assert_eq!((&read["generator"], &read["time"]), (&held["generator"], &held["time"]));
    }
}

#[test]
fn bounds_are_those_of_the_command() {
    let site = Site::new(GENERATORS);
    let node = site.start();
    let day = "/v1/bounds?from=2024-03-14&to=2024-03-14&tz=Asia/Shanghai";
    let assumed = node.get(day).json();
    assert_eq!(
        (&assumed["min"], &assumed["assumed"]),
        (&json!("1767943701918646272"), &json!(true))
    );
    let layout = Layout::default().with_epoch(UnixMs(1_577_836_800_000)).unwrap();
    let next_day = Parts { time: UnixMs(1_710_432_000_000), ..Parts::default() };
    let web = node.get(&format!("{day}&generator=web")).json();
    assert_eq!(web["max"], (layout.compose(next_day).unwrap() - 1).to_string());
    let times = ["--from", "2024-03-14", "--to", "2024-03-14", "--tz", "Asia/Shanghai"];
    let printed = site.nivis(&["bounds", "--json", "-g", "web"]).args(times).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&printed.stdout).unwrap(), web);

    assert_eq!(node.get("/v1/bounds?to=2024-03-14").json()["min"], "0");
    for (query, said) in [
        ("from=01/02/2024", "ambiguous"),
        ("from=2024-03-15&to=2024-03-14", "swap"),
        ("tz=Mars/Olympus", "Mars"),
        ("generator=short", "time column"),
    ] {
        assert_problem(&node.get(&format!("/v1/bounds?{query}")), 400, "invalid_input", said);
    }
}

#[test]
fn a_huge_content_length_is_answered_before_any_of_the_body_comes() {
    let site = Site::new("");
    let node = site.start();
    let document = node.get("/openapi.json").json();
    let documented = document["paths"].as_object().unwrap().keys().map(String::as_str);
    let others = ["/", "/api/snowflake/get/x", "/decodeSnowflakeId", "/nivis.v1.Ids/Next", "/none"];
    for path in documented.chain(others) {
        let path = path.replace(['{', '}'], "");
        for (method, length) in [("GET", 1u64 << 30), ("POST", 300_000), ("POST", 1 << 62)] {
            let mut client = Client::connect(node.http()).unwrap();
            let reply = client.request(method, &path, &[&format!("Content-Length: {length}")], "");
            assert_problem(&reply.unwrap(), 413, "too_large", &length.to_string());
        }
    }
}
