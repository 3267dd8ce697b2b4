//! Named clients: each reaches its own generators and actions, on every protocol.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use nivis_testkit::Node;

use crate::calling::{Redis, bearer, get, post};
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
        (format!("{table}\nrate = '0/s'"), "is not a rate"),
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

#[test]
fn no_other_name_reaches_the_numbers_of_another_clients_generator() {
    let config = CLIENTS.replace(r#"["snowflake", "billing-*"]"#, r#"["billing-*", "s*"]"#)
        + "[generators.billing-any]\nkind = 'serial'\npattern = '{key}-{seq:1}'\n\
           [generators.orders]\nkind = 'segment'\nspace = 'billing-old'\n\
           [generators.invoices]\nkind = 'serial'\npattern = 'INV{key}-{seq:1}'\n\
           [generators.receipts]\nkind = 'serial'\n[generators.billin-x]\nkind = 'ulid'\n";
    let site = Site::new("");
    nivis_testkit::run(&mut site.nivis(&["counter", "add", "billing-old"])).unwrap();
    site.write("nivis.toml", &config);
    site.write("billing.token", "old-s3cret");
    let node = Node::start(site.serve().env("MONITOR_TOKEN", "watch-s3cret"));
    let ask = |path: &str| get(&node, "old-s3cret", path);
    for name in
        ["billing-old", "segment:billing-old", "segment:orders", "serial", "billing-any?key=INVUK"]
    {
        assert_problem(&ask(&format!("/v1/ids/{name}")), 403, "forbidden", "client billing");
    }
    assert_eq!(ask("/api/segment/get/billing-old").status, 403);
    let mut redis = Redis::connect(&node, "old-s3cret");
    for command in ["INCR", "NEXT", "GET", "TYPE", "EXISTS", "MGET"] {
        for name in ["billing-old", "segment:billing-old", "orders", "absent", "uuid4"] {
            assert!(
                redis.ask(&format!("{command} {name}")).starts_with("-NOPERM"),
                "{command} {name}"
            );
        }
    }
    assert_eq!(ask("/v1/ids/billing-any?key=UK").ids(), ["UK-1"]);
    assert!(node.log().contains(r#""billing-any", which may share a counter with "invoices""#));
    // The nearest name is another's.
    let missing = ask("/v1/ids/billing-x");
    assert!(missing.status == 404 && !missing.body.contains("billin-x"), "{missing:?}");
}

#[test]
fn no_kind_of_key_spells_the_fixed_text_of_another_clients_serial() {
    let serials = "[generators]\n\
        billing-number = { kind = 'serial', pattern = 'N{key:3}-{seq:1}' }\n\
        billing-listed = { kind = 'serial', pattern = 'L{key}-{seq:1}', keys = ['X', 'Y'] }\n\
        full = { kind = 'serial', pattern = 'N199-{seq:1}' }\n\
        padded = { kind = 'serial', pattern = 'N007-{seq:1}' }\n\
        listed = { kind = 'serial', pattern = 'LX-{seq:1}' }\n\
        [clients.billing]\ntoken_file = 'billing.token'\ngenerators = ['billing-*']";
    let (_site, node) = start(serials, "old-s3cret");
    let ask = |path: &str| get(&node, "old-s3cret", &format!("/v1/ids/billing-{path}"));
    for path in ["number?key=199", "number?key=7", "number?key=007", "listed?key=X"] {
        assert_problem(&ask(path), 403, "forbidden", "use another key");
    }
    assert_eq!([ask("number?key=8").ids(), ask("listed?key=Y").ids()], [["N008-1"], ["LY-1"]]);
}

#[test]
fn on_no_route_does_a_client_see_or_change_what_is_anothers() {
    let mut config = "[server]\nadmin_token_file = 'root'\n[clients.rival]\ntoken_file = 'rival'\n\
                      [clients.shop]\ntoken_file = 'shop'\ngenerators = ['shop-*']\n\
                      may = ['issue', 'decode', 'borrow', 'status', 'admin']\n"
        .to_owned();
    for team in ["shop", "rival"] {
        config += &format!(
            "[generators.{team}-ids]\nkind = 'snowflake'\n[generators.{team}-bills]\n\
             kind = 'serial'\npattern = '{team}{{seq}}'\nledger = true\n"
        );
    }
    let site = Site::new(&config);
    ["root", "shop", "rival"].into_iter().for_each(|name| site.write(name, name));
    let node = site.start();
    let names = ["shop-ids", "shop-bills", "shop-tag", "rival-ids", "rival-bills", "rival-tag"];
    for name in names {
        if name.ends_with("tag") {
            assert_eq!(
                post(&node, "root", "/v1/counters", &format!(r#"{{"name":"{name}"}}"#)).status,
                201
            );
        }
        get(&node, "root", &format!("/v1/ids/{name}")).ids();
    }
    let id = get(&node, "rival", "/v1/ids/rival-ids").ids().remove(0);
    let counters = get(&node, "root", "/v1/counters").body;

    let document = get(&node, "shop", "/openapi.json").json();
    let documented = document["paths"].as_object().unwrap().iter();
    let routes = documented.flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.as_str()))
    });
    let leaf = ["/cache", "/db", "/api/segment/get/{name}"].map(|path| ("GET".to_owned(), path));
    let mut lists_with_its_own = 0;
    for (method, path) in routes.chain(leaf) {
        let body = match path.rsplit('/').next().unwrap() {
            _ if method == "GET" => String::new(),
            "raise" => r#"{"to":5000}"#.to_owned(),
            "step" => r#"{"step":5}"#.to_owned(),
            "void" => r#"{"number":"1","reason":"none"}"#.to_owned(),
            "counters" => r#"{"name":"rival-new"}"#.to_owned(),
            "decode" => format!(r#"{{"ids":["{id}"]}}"#),
            _ => "{}".to_owned(),
        };
        let ask = |path: &str| node.request(&method, path, &[&bearer("shop")], &body);
        if path.contains("{name}") {
            // Each pair has a name that exists, and one that does not.
            for pair in [["rival-bills", "rival-nills"], ["rival-tag", "rival-nag"]] {
                let [real, made_up] = pair.map(|name| {
                    let reply = ask(&path.replace("{name}", name));
                    assert_eq!(reply.status, 403, "{method} {path}: {reply:?}");
                    reply.header("nivis-error").unwrap_or(&reply.body).replace(name, "")
                });
                assert_eq!(real, made_up);
            }
            let near = ask(&path.replace("{name}", "shop-rival-ids"));
            assert!(!near.body.contains("did you mean"), "{near:?}");
        } else {
            let query = if path.starts_with("/v1/decode") { "?own=true" } else { "" };
            let reply = ask(&(path.replace("{id}", &id) + query));
            let expected = if body.contains("rival-new") { 403 } else { 200 };
            assert_eq!(reply.status, expected, "{method} {path}: {reply:?}");
            assert!(
                !reply.body.replace("rival-new", "").contains("rival"),
                "{path}: {}",
                reply.body
            );
            lists_with_its_own += usize::from(reply.body.contains("shop-"));
        }
    }
    assert!(lists_with_its_own >= 7, "{lists_with_its_own}");
    assert_eq!(get(&node, "root", "/v1/counters").body, counters);
    assert_eq!(post(&node, "shop", "/v1/counters/shop-tag/raise", r#"{"to":5000}"#).status, 200);
    assert_eq!(get(&node, "shop", "/v1/ledgers/shop-bills").status, 200);
}
