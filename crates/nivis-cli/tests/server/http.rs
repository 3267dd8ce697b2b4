use nivis_testkit::{Client, Node};
use serde_json::json;

use crate::{Site, assert_problem, direct_and_routed, refused};

#[test]
fn ids_are_rising_strings_or_lines_and_never_cached() {
    let site = Site::new("");
    let node = site.start();
    let mut ids = node.get("/v1/ids/snowflake").ids();
    let posted = node.request("POST", "/v1/ids/snowflake?count=5000&_=1", &[], "");
    assert_eq!(posted.header("cache-control"), Some("no-store"));
    ids.extend(posted.ids());
    let lines = node.request("GET", "/v1/ids/snowflake?count=3", &["Accept: text/plain"], "");
    assert_eq!(lines.header("content-type"), Some("text/plain; charset=utf-8"));
    ids.extend(lines.body.lines().map(str::to_owned));
    let ids: Vec<u64> = ids.iter().map(|id| id.parse().unwrap()).collect();
    assert_eq!(ids.len(), 5004);
    assert!(ids.is_sorted_by(|a, b| a < b));
}

#[test]
fn the_direct_path_and_the_router_answer_alike() {
    let site = Site::new("[generators.\"订单 a/b\"]\nkind = 'snowflake'");
    let node = site.start();
    let [_, mut routed] = direct_and_routed(&node);
    let long_name = "n".repeat(600);
    let long_key = format!("snowflake?key={}", "k".repeat(257));
    for (target, status, detail) in [
        ("snowflake?count=2", 200, ""),
        ("%E8%AE%A2%E5%8D%95%20a%2Fb", 200, ""),
        ("snowflak", 404, "snowflak"),
        ("snowflake?count=0", 400, "count 0 does not fit; ask for 1 to 100000"),
        ("snowflake?count=100001", 400, "count 100001 does not fit"),
        ("snowflake?count=-1", 400, "count \"-1\" is not a number from 1 to 100000"),
        ("snowflake?count=", 400, "is not a number"),
        ("snowflake?count=99999999999999999999", 400, "is not a number"),
        ("snowflake?count=1&count=2", 400, "count is given twice"),
        ("snowflake?key=%FF", 400, "not UTF-8"),
        ("%FF", 400, "not UTF-8"),
        ("a%0D%0Ab", 400, "control character"),
        (&long_name, 400, "600 bytes is too long"),
        (&long_key, 400, "a key of 257 bytes is over 256"),
    ] {
        let path = format!("/v1/ids/{target}");
        let mut replies = [node.get(&path), routed.get(&path).unwrap()];
        for reply in &mut replies {
            assert!(reply.header("date").is_some());
            reply.headers.retain(|(name, _)| name != "date");
            reply.headers.sort();
            match status {
                200 => assert!(!reply.ids().is_empty()),
                404 => assert_problem(reply, status, "not_found", detail),
                _ => assert_problem(reply, status, "invalid_input", detail),
            }
        }
        assert_eq!(replies[0].headers, replies[1].headers, "{target}");
    }
}

#[test]
fn pipelined_requests_are_answered_in_order_however_they_are_split() {
    let site = Site::new("");
    let node = site.start();
    let ids = |count: usize| format!("GET /v1/ids/snowflake?count={count} HTTP/1.1\r\n\r\n");
    let chunked = "POST /v1/ids/snowflake?count=3 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n\
                   2\r\n{}\r\n0\r\n\r\n";
    let sized = "POST /v1/ids/snowflake?count=2 HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}";
    let requests = [&ids(1), sized, sized, &ids(5), chunked, &ids(4)].concat();
    for piece in [1, 7, requests.len()] {
        let mut client = Client::connect(node.http()).unwrap();
        requests.as_bytes().chunks(piece).for_each(|bytes| client.send(bytes).unwrap());
        let counts: Vec<_> = (0..6).map(|_| client.reply().unwrap().ids().len()).collect();
        assert_eq!(counts, [1, 2, 2, 5, 3, 4]);
    }
}

#[test]
fn a_body_that_no_route_reads_is_never_taken_for_a_request() {
    let site = Site::new("");
    let node = site.start();
    let ids = |count: usize| format!("GET /v1/ids/snowflake?count={count} HTTP/1.1\r\n\r\n");
    for padding in [0, 12_000, 40_000] {
        let body = ids(7) + &"\r\n".repeat(padding / 2);
        let head = format!("GET /healthz HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len());
        let mut client = Client::connect(node.http()).unwrap();
        client.send([head, body, ids(2)].concat().as_bytes()).unwrap();
        assert_eq!(client.reply().unwrap().status, 200);
        // Rather than read a long body for nothing, the server may close.
        match client.reply() {
            Ok(reply) => assert_eq!(reply.ids().len(), 2),
            Err(cause) => assert!(padding > 0, "{cause}"),
        }
    }
}

#[test]
fn a_large_routed_reply_is_whole_before_the_next_begins() {
    let site = Site::new("[server]\nmax_count = 1000000");
    let node = site.start();
    let mut client = Client::connect(node.http()).unwrap();
    let large = "POST /v1/ids/snowflake?count=400000 HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}";
    client.send(format!("{large}GET /v1/ids/snowflake HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
    assert_eq!([(); 2].map(|()| client.reply().unwrap().ids().len()), [400_000, 1]);
}

#[test]
fn a_client_that_asks_to_close_is_answered_first() {
    let site = Site::new("");
    let node = site.start();
    let routed = "HTTP/1.1\r\nConnection: close\r\nContent-Length: 00\r\n\r\n";
    for ending in ["HTTP/1.1\r\nConnection: Close\r\n\r\n", routed, "HTTP/1.0\r\n\r\n"] {
        let mut client = Client::connect(node.http()).unwrap();
        client.send(format!("GET /v1/ids/snowflake {ending}").as_bytes()).unwrap();
        assert_eq!(client.reply().unwrap().ids().len(), 1);
        assert!(client.is_closed_by_server());
    }
}

#[test]
fn misplaced_requests_are_told_what_to_do() {
    let site = Site::new("");
    let node = site.start();
    assert_problem(&node.get("/v1/ids/"), 404, "no_route", "/v1/ids/NAME");
    let deleted = node.request("DELETE", "/v1/ids/snowflake", &[], "");
    assert_problem(&deleted, 405, "method_not_allowed", "DELETE");
    assert_eq!(deleted.header("allow"), Some("GET,HEAD,POST"));
    let with_body = node.request("POST", "/v1/ids/snowflake", &[], r#"{"count":5}"#);
    assert_problem(&with_body, 400, "invalid_input", "put its parameters in the query");
}

#[test]
fn decode_reads_by_layout_or_by_generator() {
    let site = Site::new("[generators.web]\nkind = 'snowflake'\ndatacenter = 3\nworker = 7");
    let node = site.start();
    assert_eq!(
        node.get("/v1/decode/175928847299117063?layout=discord").json(),
        json!({"id": "175928847299117063", "layout": "discord", "unix_ms": 1462015105796_i64,
            "time": "2016-04-30T11:18:25.796Z",
            "fields": {"worker": 1, "process": 0, "sequence": 7}, "warnings": [], "worker_id": 32,
            "bits": [{"name": "time", "bits": 42, "value": "41944705796"},
                {"name": "worker", "bits": 5, "value": "1"},
                {"name": "process", "bits": 5, "value": "0"},
                {"name": "sequence", "bits": 12, "value": "7"}]})
    );
    let id = node.get("/v1/ids/web").ids().remove(0);
    let fields = node.get(&format!("/v1/decode/{id}?generator=web")).json()["fields"].take();
    assert_eq!((&fields["datacenter"], &fields["worker"]), (&json!(3), &json!(7)));
    assert_problem(&node.get("/v1/decode/1?layout=discrod"), 400, "invalid_input", "discord");
    assert_problem(
        &node.get("/v1/decode/1?layout=leaf&generator=web"),
        400,
        "invalid_input",
        "both",
    );
    assert_problem(&node.get("/v1/decode/1.78522E+18"), 400, "invalid_input", "1.78522E+18");
}

#[test]
fn configured_generators_start_with_the_server_and_built_in_ones_on_first_use() {
    let site = Site::new("[generators.events]\nkind = 'snowflake'");
    let state = |node: &Node, name: &str| {
        let report = node.get("/v1/generators").json();
        let mut generators = report["generators"].as_array().unwrap().iter();
        generators.find(|generator| generator["name"] == name).unwrap()["state"].clone()
    };
    let node = site.start();
    assert_eq!([state(&node, "events"), state(&node, "snowflake")], ["ready", "idle"]);
    node.get("/v1/ids/snowflake").ids();
    assert_eq!(state(&node, "snowflake"), "ready");
    let preloaded = Node::start(site.serve().env("NIVIS_PRELOAD", "snowflake, events"));
    assert_eq!(state(&preloaded, "snowflake"), "ready");
}

#[test]
fn the_embedded_store_is_announced_as_being_for_one_host() {
    let site = Site::new("");
    let node = Node::start(site.bare().args(["serve", "--http", "127.0.0.1:0"]));
    assert!(node.log().contains("for one host only"), "{}", node.log());
    assert_eq!(node.get("/v1/ids/snowflake").ids().len(), 1);
}

#[test]
fn beyond_loopback_the_store_must_be_named() {
    let site = Site::new("");
    for flags in [["--http", "0.0.0.0:0"], ["--resp", "0.0.0.0:0"]] {
        let (code, log) =
            refused(site.bare().env("NIVIS_HTTP", "127.0.0.1:0").arg("serve").args(flags));
        assert_eq!(code, 2);
        assert!(log.contains("0.0.0.0:0 is beyond loopback and no store is named"), "{log}");
    }
    assert_eq!(std::fs::read_dir(site.0.path()).unwrap().count(), 1, "a store was made");
}

#[test]
fn bad_settings_name_their_place_and_the_remedy() {
    for (config, variable, message) in [
        (
            "[server]\nmax_cuont = 5",
            None,
            "line 2: server.max_cuont: unknown key; did you mean `max_count`",
        ),
        ("[server]\nmax_count = 0", None, "from 1 to 10000000"),
        ("[server]\nidle_timeout = '0s'", None, "use 1ms or more"),
        ("[server]\ntls_cert_file = 'nivis.toml'", None, "set both"),
        ("", Some(("NIVIS_HTTP", ":8080")), "NIVIS_HTTP: http: \":8080\" is not an address"),
        (
            "",
            Some(("NIVIS_DRAIN_DELAY", "5")),
            "NIVIS_DRAIN_DELAY: drain_delay: \"5\" is not a duration",
        ),
        ("", Some(("NIVIS_TOKEN", "")), "NIVIS_TOKEN is empty"),
    ] {
        let (code, log) = refused(Site::new(config).serve().envs(variable));
        assert_eq!(code, 2, "{log}");
        assert!(log.contains(message), "{log}");
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let site = Site::new("[server]\nmax_count = 5\nhttp = '127.0.0.1:1'");
    let mut serve = site.serve();
    serve
        .env("NIVIS_MAX_COUNT", "7")
        .env("NIVIS_HTTP", "127.0.0.1:2")
        .args(["--http", "localhost:0"]);
    let node = Node::start(&mut serve);
    assert!(node.http().port() > 2);
    assert_problem(&node.get("/v1/ids/snowflake?count=8"), 400, "invalid_input", "1 to 7 IDs");
}

#[test]
fn a_taken_port_or_a_changed_definition_stops_the_start() {
    let site = Site::new("[generators.events]\nkind = 'snowflake'");
    let node = site.start();
    let (code, log) = refused(site.serve().env("NIVIS_HTTP", node.http().to_string()));
    assert_eq!(code, 1);
    assert!(log.contains(&format!("cannot listen on {}", node.http())), "{log}");
    site.write("nivis.toml", "[generators.events]\nkind = 'snowflake'\nlayout = 'classic'");
    let (code, log) = refused(&mut site.serve());
    assert_ne!(code, 0);
    assert!(log.contains("definition has changed"), "{log}");
}
