//! A client's `rate`, on every protocol. Most rates here are by the day, so that none refills.

use nivis_testkit::Node;

use crate::calling::{Redis, get, metric, post};
use crate::{Site, assert_problem, wait_for};

fn config(server: &str, rate: &str) -> String {
    format!(
        "[server]\nresp = '127.0.0.1:0'\nadmin_token_file = 'root'\n{server}\n\
         [clients.shop]\ntoken_file = 'shop'\nmay = ['issue', 'borrow']\n{rate}\n\
         [clients.billing]\ntoken_file = 'billing'\n\
         [generators.invoices]\nkind = 'serial'\npattern = 'INV-{{key}}-{{seq:1}}'\nledger = true\n"
    )
}

fn start(server: &str, rate: &str) -> (Site, Node) {
    let site = Site::new(&config(server, rate));
    for name in ["root", "shop", "billing"] {
        site.write(name, name);
    }
    let node = site.start();
    (site, node)
}

fn left(node: &Node) -> f64 {
    metric(node, "root", r#"nivis_client_rate_left{client="shop"}"#)
}

fn borrow(node: &Node, kind: &str) -> nivis_testkit::Reply {
    let nonce = fastrand::u64(..);
    let wish = format!(r#"{{"kind":"{kind}","host":"web","pid":1,"nonce":"{nonce}"}}"#);
    post(node, "shop", &format!("/v1/grants/{kind}"), &wish)
}

#[test]
fn one_allowance_covers_every_protocol_and_no_other_client() {
    let (_site, node) = start("auto_create = true", "rate = '20/d'");
    let mut redis = Redis::connect(&node, "shop");
    assert_eq!(get(&node, "shop", "/v1/ids/segment?count=3").ids().len(), 3);
    assert_eq!(post(&node, "shop", "/v1/ids/snowflake?count=2", "{}").ids().len(), 2);
    assert_eq!(get(&node, "shop", "/api/segment/get/segment").body, "4");
    assert_eq!(post(&node, "shop", "/api/snowflake/get/x", "a=b").status, 200);
    assert_eq!(redis.ask("INCRBY segment 4"), ":8");
    assert_eq!(redis.ask("NEXT segment COUNT 2"), "9 10");
    assert_eq!(redis.ask("INCR made"), ":1");
    assert_eq!(left(&node), 6.0);

    let refused = get(&node, "shop", "/v1/ids/segment?count=8");
    assert_problem(&refused, 429, "rate_limited", "6 left of its rate of 20/d");
    let wait: u32 = refused.header("retry-after").unwrap().parse().unwrap();
    assert!((8000..=2 * 4320).contains(&wait), "two IDs come back in 8640 s, not {wait}");
    // Commands in a pipeline stand alone, so those that fit are served.
    let replies = redis.pipeline("INCR segment", 30);
    assert_eq!(replies[..6], [":11", ":12", ":13", ":14", ":15", ":16"]);
    assert!(replies[6..].iter().all(|reply| reply.starts_with("-TRYAGAIN client shop")));

    for reply in [
        get(&node, "shop", "/v1/ids/uuid4"),
        post(&node, "shop", "/v1/ids/segment", "{}"),
        get(&node, "shop", "/api/segment/get/segment"),
        post(&node, "shop", "/api/snowflake/get/x", "a=b"),
        borrow(&node, "segment"),
        borrow(&node, "snowflake"),
    ] {
        assert!(reply.status == 429 && reply.header("retry-after").is_some(), "{reply:?}");
    }
    for command in ["INCRBY segment 2", "NEXT ulid", "INCR unmade"] {
        assert!(redis.ask(command).starts_with("-TRYAGAIN"), "{command}");
    }
    assert_eq!(redis.ask("GET unmade"), "$-1");
    assert_eq!(get(&node, "billing", "/v1/ids/segment?count=100").ids()[0], "17");

    let counted = |series: &str| metric(&node, "root", &format!("nivis_client_{series}"));
    assert_eq!(counted(r#"ids_total{client="shop"}"#), 20.0);
    assert_eq!(counted(r#"ids_total{client="billing"}"#), 100.0);
    assert!(counted(r#"errors_total{client="shop",code="rate_limited"}"#) >= 10.0);
    assert_eq!(counted(r#"errors_total{client="billing",code="rate_limited"}"#), 0.0);
}

#[test]
fn a_request_that_fails_spends_nothing_and_a_ledger_names_the_client() {
    let (_site, node) = start("", "rate = '20/d'");
    let never = get(&node, "shop", "/v1/ids/segment?count=100000");
    assert_problem(&never, 400, "invalid_input", "can never fit the rate of client shop");
    for path in ["absent", "invoices", "invoices?key=UK&count=10", "segment?date=2026-01-01"] {
        assert!(get(&node, "shop", &format!("/v1/ids/{path}")).status >= 400, "{path}");
    }
    assert!(Redis::connect(&node, "shop").ask("INCRBY segment 21").starts_with("-ERR 21 IDs"));
    assert_eq!(left(&node), 20.0);
    assert_eq!(get(&node, "shop", "/v1/ids/invoices?key=DE").ids(), ["INV-DE-1"]);
    assert_eq!(
        get(&node, "root", "/v1/ledgers/invoices?key=DE").json()["entries"][0]["caller"],
        "shop"
    );
}

#[test]
fn keys_that_expire_count_and_so_does_setting_one_higher() {
    let (_site, node) = start("auto_create = true\nexpire = 'restart'", "rate = '20/d'");
    let mut redis = Redis::connect(&node, "shop");
    assert_eq!(redis.ask("SET day 1000 NX"), "+OK");
    assert_eq!(redis.ask("INCRBY day 5"), ":1005");
    assert_eq!(redis.ask("SET day 1015"), "+OK");
    assert!(redis.ask("SET day 5000").starts_with("-ERR 3985 IDs can never fit"));
    assert!(redis.ask("SET day 1021").starts_with("-TRYAGAIN"));
    assert_eq!(redis.ask("SET day 1019 NX"), "$-1");
    let replies = redis.pipeline("INCR day", 6);
    assert!(replies[4] == ":1020" && replies[5].starts_with("-TRYAGAIN"), "{replies:?}");
    assert_eq!(redis.ask("GET day"), "1020");
}

#[test]
fn a_client_with_a_rate_borrows_counted_values_and_no_window() {
    let (site, node) = start("", "");
    let window = borrow(&node, "snowflake").json();
    assert_eq!(window["type"], "window");
    site.write("nivis.toml", &config("", "rate = '100/d'"));
    crate::reload::reload(&node, "root").unwrap();
    let holding = format!(r#"{{"handle":{},"turn":1}}"#, window["handle"]);
    let renewed = post(&node, "shop", "/v1/grants/snowflake/renew", &holding);
    assert_problem(&renewed, 409, "stale_grant", "");
    assert_eq!(post(&node, "shop", "/v1/grants/snowflake/release", &holding).status, 204);

    let lent = |kind: &str| {
        let reply = borrow(&node, kind);
        let runs =
            (reply.status == 200).then(|| reply.json()["runs"].as_array().unwrap().clone())?;
        Some(runs.iter().map(|run| run["count"].as_u64().unwrap()).sum::<u64>())
    };
    assert_eq!(lent("snowflake"), Some(1));
    let portions: Vec<_> = std::iter::from_fn(|| lent("segment")).take(20).collect();
    assert_eq!(portions, [49, 25, 12, 6, 3, 2, 1, 1]);
}

#[test]
fn a_reload_refills_nothing() {
    let (site, node) = start("", "rate = '20/d'");
    get(&node, "shop", "/v1/ids/segment?count=15").ids();
    for (rate, expected) in
        [("20/d", 5.0), ("30/d", 15.0), ("", 15.0), ("30/d", 15.0), ("9/d", 0.0)]
    {
        let line = if rate.is_empty() { String::new() } else { format!("rate = '{rate}'") };
        site.write("nivis.toml", &config("", &line));
        crate::reload::reload(&node, "root").unwrap();
        assert!(rate.is_empty() || left(&node) == expected, "{rate}: {}", left(&node));
    }
    assert_eq!(get(&node, "shop", "/v1/ids/segment").status, 429);
}

#[test]
fn an_allowance_comes_back() {
    let (_site, node) = start("", "rate = '50/s'");
    let take = || get(&node, "shop", "/v1/ids/segment?count=50").status;
    wait_for("a refusal", || take() == 429);
    wait_for("it to be served again", || take() == 200);
}
