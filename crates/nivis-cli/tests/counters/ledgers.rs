//! `nivis ledger`, `audit --gaps`, and ledgers over HTTP and the Redis protocol.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use nivis_testkit::{Client, Installation, Node, eventually, run};
use serde_json::{Value, json};

const CONFIG: &str = r#"
    store = "sqlite:ids.db?timeout=60s"
    timeout = "60s"
    [generators.invoices]
    kind = "serial"
    pattern = "INV/{key}/{seq:3}/A1"
    ledger = true
"#;

fn install(config: &str) -> Installation {
    Installation::new(env!("CARGO_BIN_EXE_nivis"), config)
}

fn next(host: &Installation, key: &str, request: &str) -> String {
    host.lines(&["next", "invoices", "--key", key, "--request", request]).remove(0)
}

fn column(entries: &[Value], name: &str) -> Vec<Value> {
    entries.iter().map(|entry| entry[name].clone()).collect()
}

/// The exit status of an audit of these lines, and what it prints.
fn audit(host: &Installation, lines: &str, arguments: &[&str]) -> (Option<i32>, String) {
    std::fs::write(host.folder().join("export.csv"), lines).unwrap();
    let output = host.command(&["audit", "export.csv", "--gaps"]).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

fn runs(report: &str, list: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(report).unwrap();
    let run = |run: &Value| {
        ["series", "from", "to", "state"].map(|it| run[it].as_str().unwrap_or("-")).join(" ")
    };
    report[list].as_array().unwrap().iter().map(run).collect()
}

#[test]
fn the_commands_list_void_and_export_a_ledger() {
    let host = install(CONFIG);
    assert_eq!(host.lines(&["ledger", "list", "invoices", "--csv"]).len(), 1);
    let numbers = [("UK", "=2+2"), ("UK", "b"), ("DE", "-c"), ("UK", "b")]
        .map(|(key, id)| next(&host, key, id));
    assert_eq!(numbers, ["INV/UK/001/A1", "INV/UK/002/A1", "INV/DE/001/A1", "INV/UK/002/A1"]);
    let other_key = run(&mut host.command(&["next", "invoices", "--key", "DE", "--request", "b"]));
    assert!(other_key.unwrap_err().contains("first came with the key \"UK\""));

    let void =
        host.json(&["ledger", "void", "invoices", "1", "--key", "UK", "--reason", "@torn, twice"]);
    assert_eq!(
        (&void[0]["number"], &void[0]["voided_by"]),
        (&json!("INV/UK/001/A1"), &json!("cli"))
    );
    assert_eq!(host.json(&["ledger", "gaps", "invoices"]), void);
    assert_eq!(column(&host.json(&["ledger", "list", "invoices"]), "request"), ["-c", "=2+2", "b"]);
    let csv = host.lines(&["ledger", "list", "invoices", "--key", "UK", "--csv"]);
    assert!(csv.len() == 3 && csv[1].starts_with("INV/UK/001/A1,void,'=2+2,cli,20"), "{csv:?}");
    assert!(csv[1].contains(",\"'@torn, twice\",cli,"), "{csv:?}");
    assert!(host.lines(&["ledger", "gaps", "invoices"])[1].ends_with("  @torn, twice"));
    assert_eq!(column(&host.json(&["counter", "list"]), "next"), ["2", "3"]);
    assert_eq!(
        host.lines(&["ledger", "prune", "invoices", "--before", "2020-01-01"]),
        ["entries removed: 0"]
    );

    let (status, report) =
        audit(&host, &csv.join("\n"), &["-g", "invoices", "-c", "number", "--json"]);
    assert_eq!(
        (status, runs(&report, "unexpected")),
        (Some(1), vec!["INV/UK/{}/A1 1 1 void".to_owned()])
    );
}

#[test]
fn an_audit_gives_each_gap_in_an_export_the_cause_that_the_ledger_has() {
    let host = install(CONFIG);
    (1..=5).for_each(|n| drop(next(&host, "UK", &format!("r{n}"))));
    next(&host, "DE", "d");
    host.lines(&["ledger", "void", "invoices", "INV/UK/002/A1", "--reason", "torn"]);
    let export = "INV/UK/004/A1\nINV/UK/001/A1\n";

    let (status, report) = audit(&host, export, &["-g", "invoices", "--json"]);
    assert_eq!(status, Some(1));
    assert_eq!(runs(&report, "gaps"), ["INV/UK/{}/A1 2 2 void", "INV/UK/{}/A1 3 3 issued"]);
    let (_, whole) = audit(&host, export, &["-g", "invoices", "--json", "--whole-ledger"]);
    assert_eq!(runs(&whole, "gaps").len(), 4);
    let (_, words) = audit(&host, export, &["-g", "invoices"]);
    assert!(
        words.contains("2 numbers missing from 1 series")
            && words.contains("void: torn; request r2"),
        "{words}"
    );

    let (_, ahead) = audit(
        &host,
        "INV/UK/005/A1\nINV/UK/008/A1\nINV/FR/001/A1\n",
        &["-g", "invoices", "--json"],
    );
    assert_eq!(runs(&ahead, "gaps"), ["INV/UK/{}/A1 6 7 -"]);
    assert_eq!(runs(&ahead, "unexpected"), ["INV/FR/{}/A1 1 1 -", "INV/UK/{}/A1 8 8 -"]);
    assert_eq!(audit(&host, "INV/UK/003/A1\nINV/UK/004/A1\n", &["-g", "invoices"]).0, Some(0));
}

#[test]
fn an_audit_finds_gaps_without_a_ledger_and_without_a_generator() {
    let host = install(
        "[generators.monthly]\nkind = 'serial'\npattern = 'M{yy}{MM}{seq:2}'\nreset = 'year'",
    );
    let (status, report) =
        audit(&host, "M261101\nM261202\nM261104\nM270101\n", &["-g", "monthly", "--json"]);
    assert_eq!((status, runs(&report, "gaps")), (Some(1), vec!["M2601{} 3 3 -".to_owned()]));
    let (_, report) =
        audit(&host, "invoice\nA-2026-09\nA-2026-12\nB-2026-01\n", &["-c", "invoice", "--json"]);
    assert_eq!(runs(&report, "gaps"), ["A-2026-{} 10 11 -"]);
    assert_eq!(runs(&audit(&host, "7\n3\n4\n", &["--json"]).1, "gaps"), ["{} 5 6 -"]);
    assert!(!host.folder().join("nivis.db").exists());
}

fn serve() -> (Installation, Node) {
    let clients = r#"
        [clients.billing]
        token_file = "billing.token"
        generators = ["invoices"]
        may = ["issue"]
        [clients.finance]
        token_file = "finance.token"
        may = ["status", "admin"]
    "#;
    let host = install(&format!("{CONFIG}{clients}"));
    for client in ["billing", "finance"] {
        std::fs::write(
            host.folder().join(format!("{client}.token")),
            format!("{client}-0123456789abcdef"),
        )
        .unwrap();
    }
    let node = host.serve();
    (host, node)
}

const BILLING: &str = "Authorization: Bearer billing-0123456789abcdef";
const FINANCE: &str = "Authorization: Bearer finance-0123456789abcdef";

#[test]
fn every_protocol_finds_the_same_number_for_a_request() {
    let (host, node) = serve();
    let post = |query: &str, header, body| {
        node.request("POST", &format!("/v1/ids/invoices?key=UK{query}"), &[BILLING, header], body)
    };
    // A body takes a request off the direct path.
    for body in ["", "{}"] {
        assert_eq!(post("&request=a%20b", "Accept: */*", body).ids(), ["INV/UK/001/A1"]);
        assert_eq!(post("", "Idempotency-Key: a b", body).ids(), ["INV/UK/001/A1"]);
        assert_eq!(post("&request=a+b", "idempotency-key: \"a b\"", body).ids(), ["INV/UK/001/A1"]);
        assert_eq!(post("&request=c", "Idempotency-Key: d", body).status, 400);
        assert_eq!(post("", "Idempotency-Key: c\r\nIdempotency-Key: d", body).status, 400);
        assert_eq!(post("&count=2", "Idempotency-Key: c", body).status, 400);
    }
    let other_key = node.request("GET", "/v1/ids/invoices?key=DE&request=a+b", &[BILLING], "");
    assert_eq!((other_key.status, &other_key.json()["code"]), (409, &json!("conflict")));

    let mut resp = TcpStream::connect(node.resp()).unwrap();
    let commands = "AUTH billing-0123456789abcdef\r\nNEXT invoices KEY UK REQUEST \"a b\"\r\n\
                    NEXT invoices request e KEY UK\r\n";
    resp.write_all(commands.as_bytes()).unwrap();
    let lines = Vec::from_iter(BufReader::new(resp).lines().take(5).map(Result::unwrap));
    assert_eq!([&lines[2], &lines[4]], ["INV/UK/001/A1", "INV/UK/002/A1"]);
    assert_eq!(next(&host, "UK", "e"), "INV/UK/002/A1");
    assert_eq!(column(&host.json(&["ledger", "list", "invoices"]), "caller"), ["billing"; 2]);
}

#[test]
fn a_generator_without_a_ledger_ignores_the_header_and_refuses_the_parameter() {
    let host = install(CONFIG);
    let node = host.serve();
    let ask = || node.request("POST", "/v1/ids/segment", &["Idempotency-Key: a"], "").ids();
    assert_ne!(ask(), ask());
    assert_eq!(node.get("/v1/ids/segment?request=a").status, 400);
}

#[test]
fn a_ledger_is_paged_and_voided_over_http() {
    let (host, node) = serve();
    ["a", "b", "=c"].into_iter().for_each(|request| drop(next(&host, "UK", request)));
    let get = |path: &str| node.request("GET", &format!("/v1/ledgers/{path}"), &[FINANCE], "");
    let body = r#"{"number": "INV/UK/002/A1", "reason": "torn"}"#;
    let void =
        |token, body: &str| node.request("POST", "/v1/ledgers/invoices/void", &[token], body);
    assert_eq!(void(BILLING, body).status, 403);
    assert_eq!(node.request("GET", "/v1/ledgers/invoices", &[BILLING], "").status, 403);
    assert_eq!(void(FINANCE, &body.replace("002", "009")).status, 404);
    assert_eq!(void(FINANCE, body).json()["voided_by"], "finance");

    let first = get("invoices?limit=2").json();
    let rest = get(&format!("invoices?limit=2&cursor={}", first["next"].as_str().unwrap())).json();
    let entries = [&first, &rest].map(|page| page["entries"].as_array().unwrap().clone()).concat();
    assert_eq!(
        (entries, &rest["next"]),
        (host.json(&["ledger", "list", "invoices"]), &Value::Null)
    );
    assert_eq!(
        get("invoices/gaps").json()["entries"],
        json!(host.json(&["ledger", "gaps", "invoices"]))
    );
    assert_eq!(get("invoices?key=DE").json()["entries"], json!([]));
    for (path, status) in [
        ("invoices?limit=0", 400),
        ("invoices?limit=x", 400),
        ("invoices?cursor=x", 400),
        ("serial", 404),
    ] {
        assert_eq!(get(path).status, status, "{path}");
    }
    let csv =
        node.request("GET", "/v1/ledgers/invoices?limit=2", &[FINANCE, "Accept: text/csv"], "");
    assert_eq!(
        Vec::from_iter(csv.body.lines()),
        host.lines(&["ledger", "list", "invoices", "--csv"])[..3]
    );
    assert!(csv.header("link").unwrap().contains(first["next"].as_str().unwrap()));
}

#[test]
fn a_caller_that_hangs_up_while_the_store_is_slow_leaves_no_number_unexplained() {
    let host = install(CONFIG);
    let node = host.serve();
    assert_eq!(node.get("/v1/ids/invoices?key=UK").ids(), ["INV/UK/001/A1"]);
    let holder = rusqlite::Connection::open(host.folder().join("ids.db")).unwrap();
    holder.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut client = Client::connect(node.http()).unwrap();
    client.send(b"GET /v1/ids/invoices?key=UK&request=gone HTTP/1.1\r\n\r\n").unwrap();
    drop(client);
    eventually("the node to notice", || {
        let metrics = node.get("/metrics").body;
        metrics
            .lines()
            .any(|line| line.contains("code=\"timeout\"") && line.ends_with(" 1"))
            .then_some(())
            .ok_or(metrics)
    });
    drop(holder);
    eventually("the mark", || {
        let gaps = host.json(&["ledger", "gaps", "invoices"]);
        (column(&gaps, "state") == ["lost"] && gaps[0]["request"] == "gone")
            .then_some(())
            .ok_or(gaps)
    });
}
