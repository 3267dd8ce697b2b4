//! Named clients: each reaches its own generators and actions, on every protocol.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use nivis_testkit::Node;

use crate::{Site, assert_problem, refused};

const CLIENTS: &str = r#"
[server]
resp = "127.0.0.1:0"
auto_create = true

[clients.billing]
token_file = "billing.token"
generators = ["snowflake", "billing-*"]

[clients.monitor]
token_env = "MONITOR_TOKEN"
may = ["status"]
"#;
const BILLING: &str = "Authorization: Bearer old-s3cret";
const MONITOR: &str = "Authorization: Bearer watch-s3cret";

fn start(config: &str, tokens: &str) -> (Site, Node) {
    let site = Site::new(config);
    site.write("billing.token", tokens);
    let node = Node::start(site.serve().env("MONITOR_TOKEN", "watch-s3cret"));
    (site, node)
}

#[test]
fn a_client_reaches_only_its_own_generators_and_actions() {
    let (_site, node) = start(CLIENTS, "old-s3cret\n");
    let get = |path: &str, token: &str| node.request("GET", path, &[token], "");
    let id = get("/v1/ids/snowflake", BILLING).ids().remove(0);
    assert_eq!(get(&format!("/v1/decode/{id}?generator=snowflake"), BILLING).status, 200);
    assert_eq!(get("/api/snowflake/get/x", BILLING).status, 200);
    assert_eq!(node.get("/v1/ids/snowflake").status, 401);

    let foreign = format!("/v1/decode/{id}?generator=gene");
    for path in ["/v1/ids/segment", "/v1/ids/segment:segment", "/v1/ids/absent", &foreign] {
        assert_problem(
            &get(path, BILLING),
            403,
            "forbidden",
            "`generators` under [clients.billing]",
        );
    }
    for path in ["/v1/generators", "/v1/layouts", "/v1/workers", "/v1/counters", "/metrics"] {
        assert_problem(&get(path, BILLING), 403, "forbidden", "\"status\"");
        assert_eq!(get(path, MONITOR).status, 200, "{path}");
    }
    for path in ["/api/segment/get/segment", "/cache", "/db"] {
        assert_eq!(get(path, BILLING).status, 403, "{path}");
    }
    assert_problem(&get("/v1/ids/snowflake", MONITOR), 403, "forbidden", "\"issue\"");
    assert_eq!(get("/decodeSnowflakeId?snowflakeId=1", MONITOR).status, 403);
    assert_eq!(
        get("/v1/generators/snowflake", BILLING).body,
        r#"{"kind":"snowflake","text":false}"#
    );
    assert_eq!(get("/v1/generators/order", MONITOR).body, r#"{"kind":"order","text":true}"#);
    assert_eq!(get("/v1/generators/order", BILLING).status, 403);
    let added = node.request("POST", "/v1/counters", &[BILLING], r#"{"name":"billing-a"}"#);
    assert_problem(&added, 403, "forbidden", "\"admin\"");

    let mut redis = TcpStream::connect(node.resp()).unwrap();
    let commands =
        "INCR billing-a\r\nAUTH old-s3cret\r\nINCR billing-a\r\nINCR other\r\nGET other\r\n";
    redis.write_all(commands.as_bytes()).unwrap();
    redis.shutdown(Shutdown::Write).unwrap();
    let mut replies = String::new();
    redis.read_to_string(&mut replies).unwrap();
    let words: Vec<_> = replies.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(words, ["-NOAUTH", "+OK", ":1", "-NOPERM", "-NOPERM"]);
    assert!(!get("/v1/counters", MONITOR).body.contains("other"));
}

#[test]
fn every_line_of_a_token_file_is_a_token_however_it_was_saved() {
    for tokens in ["old-s3cret\nnew-s3cret", "\u{feff}old-s3cret \r\n\r\nnew-s3cret\r\n"] {
        let (_site, node) = start(CLIENTS, tokens);
        for token in [BILLING, "Authorization: Bearer new-s3cret"] {
            assert_eq!(node.request("GET", "/v1/ids/snowflake", &[token], "").status, 200);
        }
    }
}

#[test]
fn a_client_that_is_written_wrongly_stops_the_start() {
    let table = "[clients.billing]\ntoken_file = 'billing.token'";
    for (config, said) in [
        ("[clients.billing]".to_owned(), "a client needs a token"),
        ("[clients.'a b']".to_owned(), "ASCII letters"),
        ("[clients.shared]".to_owned(), "not \"shared\""),
        ("[clients]\nbilling = 1".to_owned(), "write a table"),
        (format!("{table}\nmay = ['lend']"), "use some of issue, decode, borrow"),
        (format!("{table}\nmay = ['status']\ngenerators = ['a']"), "reaches every generator"),
        (format!("{table}\ngenerators = ['*-a']"), "use one, at the end"),
        (format!("{table}\ngenerators = ['segment:*']"), "has a prefix"),
        (format!("{table}\nmax_workers = 0"), "0 does not fit"),
        (format!("{table}\ngenerator = ['a']"), "did you mean `generators`"),
        (format!("{table}\n[server]\ntoken_file = 'billing.token'"), "has the server's token"),
        (format!("{table}\n[clients.b]\ntoken_file = 'billing.token'"), "token of client billing"),
    ] {
        let site = Site::new(&config);
        site.write("billing.token", "old-s3cret");
        let (code, log) = refused(&mut site.serve());
        assert!(code == 2 && log.contains(said) && !log.contains("s3cret"), "{config}: {log}");
    }
}
