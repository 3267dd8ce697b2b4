//! Reloading a running node, and serving without a generator that cannot start.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use nivis_testkit::{Certificates, Client, Node, run};
use serde_json::Value;

use crate::calling::{Redis, bearer, get, metric};
use crate::{Site, assert_problem, refused, wait_for};

const SERVER: &str = "[server]\nresp = '127.0.0.1:0'\nadmin_token_file = 'root'\n";
const SHOP: &str = "[clients.shop]\ntoken_file = 'shop'\n";
const EVENTS: &str = "[generators.events]\nkind = 'snowflake'\n";
const INVOICES: &str = "[generators.invoices]\nkind = 'serial'\npattern = 'INV-{key}-{seq:6}'\n";

fn start(tables: &str) -> (Site, Node) {
    let site = Site::new(&format!("{SERVER}{tables}"));
    site.write("root", "root");
    site.write("shop", "old-s3cret\n");
    let node = site.start();
    (site, node)
}

/// Does `act`, and waits for the reload that follows. Gives the log's line if that is refused.
fn after(node: &Node, act: impl FnOnce()) -> Result<(), String> {
    let seen = node.log().len();
    act();
    let outcome =
        || node.log()[seen..].lines().find(|it| it.contains("reloaded")).map(str::to_owned);
    wait_for("a reload", || outcome().is_some());
    outcome().filter(|line| line.contains("not reloaded")).map_or(Ok(()), Err)
}

/// Sends SIGHUP. `token` may read the metrics, which must agree with the log.
pub fn reload(node: &Node, token: &str) -> Result<(), String> {
    let outcome = after(node, || node.signal(libc::SIGHUP));
    assert_eq!(metric(node, token, "nivis_reload_failing") == 1.0, outcome.is_err());
    outcome
}

fn reload_with(site: &Site, node: &Node, tables: &str) -> Result<(), String> {
    site.write("nivis.toml", &format!("{SERVER}{tables}"));
    reload(node, "root")
}

/// Replaces a file as the manual advises.
fn replace(site: &Site, name: &str, text: &str) {
    site.write("draft", text);
    std::fs::rename(site.0.path().join("draft"), site.0.path().join(name)).unwrap();
}

fn generator(node: &Node, name: &str) -> Value {
    let all = get(node, "root", "/v1/generators").json();
    let found = all["generators"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.cloned().unwrap_or_default()
}

fn held_workers(site: &Site, name: &str) -> Vec<u64> {
    let lines = run(&mut site.nivis(&["workers", name, "--json"])).unwrap();
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.filter(|row| row["state"] == "held").map(|row| row["worker"].as_u64().unwrap()).collect()
}

/// Runs `work` while each of `callers` is called again and again. Each gives an ID, which must be
/// new. `work` gets a function that waits until all of them have been served some more.
fn under_load(callers: Vec<Box<dyn FnMut() -> String + Send + '_>>, work: impl FnOnce(&dyn Fn())) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (finished, ids) = (AtomicBool::new(false), Mutex::new(HashSet::new()));
    let counts = Vec::from_iter(callers.iter().map(|_| AtomicUsize::new(0)));
    std::thread::scope(|scope| {
        let _finish = Finish(&finished);
        for (mut call, count) in callers.into_iter().zip(&counts) {
            let (finished, ids) = (&finished, &ids);
            scope.spawn(move || {
                while !finished.load(Relaxed) {
                    let id = call();
                    assert!(ids.lock().unwrap().insert(id.clone()), "{id} came twice");
                    count.fetch_add(1, Relaxed);
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
            });
        }
        work(&|| {
            for count in &counts {
                let before = count.load(Relaxed);
                wait_for("a caller to be served", || count.load(Relaxed) > before + 5);
            }
        });
    });
}

#[test]
fn rotating_a_token_as_the_manual_says_fails_no_request_on_any_node() {
    let (site, first) = start(SHOP);
    let nodes = [first, site.start()];
    let (token, mut callers) =
        (Mutex::new("old-s3cret"), Vec::<Box<dyn FnMut() -> String + Send>>::new());
    for node in &nodes {
        let (token, mut http) = (&token, Client::connect(node.http()).unwrap());
        callers.push(Box::new(move || {
            let header = bearer(*token.lock().unwrap());
            http.request("GET", "/v1/ids/snowflake", &[&header], "").unwrap().ids().remove(0)
        }));
        let (mut redis, mut used) = (Redis::connect(node, "old-s3cret"), "old-s3cret");
        callers.push(Box::new(move || {
            let wanted = *token.lock().unwrap();
            if std::mem::replace(&mut used, wanted) != wanted {
                assert_eq!(redis.ask(&format!("AUTH {wanted}")), "+OK");
            }
            redis.ask("INCR snowflake").strip_prefix(':').expect("an ID").to_owned()
        }));
    }
    let mut lagging =
        (Client::connect(nodes[0].http()).unwrap(), Redis::connect(&nodes[0], "old-s3cret"));
    let mut lag = || {
        let reply = lagging.0.request("GET", "/v1/ids/ulid", &[&bearer("old-s3cret")], "");
        (reply.unwrap().status, lagging.1.ask("NEXT ulid").starts_with("-NOAUTH"))
    };
    let all_answer = |token: &str, status: u16| {
        let answers = |node: &Node| get(node, token, "/v1/generators/snowflake").status == status;
        wait_for("every node to read the file", || nodes.iter().all(answers));
    };
    under_load(callers, |carry_on| {
        carry_on();
        replace(&site, "shop", "old-s3cret\nnew-s3cret\n");
        all_answer("new-s3cret", 200);
        *token.lock().unwrap() = "new-s3cret";
        carry_on();
        assert_eq!(lag(), (200, false));
        replace(&site, "shop", "new-s3cret\n");
        all_answer("old-s3cret", 401);
        assert_eq!(lag(), (401, true));
        carry_on();
    });
    assert!(nodes.iter().all(|node| !node.log().contains("s3cret")));
}

#[test]
fn a_secret_that_is_swapped_by_its_link_is_read_and_a_half_written_one_is_not() {
    let site = Site::new("[server]\ntoken_file = 'token'\nadmin_token_file = 'root'");
    let folder = site.0.path();
    let publish = |version: &str, text: &str| {
        std::fs::create_dir(folder.join(version)).unwrap();
        site.write(&format!("{version}/token"), text);
        symlink(version, folder.join("..draft")).unwrap();
        std::fs::rename(folder.join("..draft"), folder.join("..data")).unwrap();
    };
    publish("1", "first-s3cret\nother-s3cret");
    symlink("..data/token", folder.join("token")).unwrap();
    site.write("root", "root\nroot2");
    let node = site.start();
    let status = |token| get(&node, token, "/v1/ids/ulid").status;
    assert_eq!(["first-s3cret", "other-s3cret", "root2"].map(status), [200; 3]);

    // The configuration that is in force counts, whatever its file holds meanwhile.
    site.write("nivis.toml", "[server");
    after(&node, || publish("2", "second-s3cret")).unwrap();
    assert_eq!(["first-s3cret", "second-s3cret"].map(status), [401, 200]);
    for (text, said) in [("", "is empty"), ("second-s", "looks half written")] {
        let line = after(&node, || site.write("2/token", text)).unwrap_err();
        assert!(line.contains(said), "{line}");
        assert_eq!(["second-s3cret", "second-s"].map(status), [200, 401]);
        assert_eq!(metric(&node, "root", "nivis_reload_failing"), 1.0);
    }
    after(&node, || site.write("2/token", "third-s3cret")).unwrap();
    assert_eq!(metric(&node, "root", "nivis_reload_failing"), 0.0);
    assert_eq!(metric(&node, "root", r#"nivis_reloads_total{outcome="refused"}"#), 2.0);
}

#[test]
#[ignore = "needs libfaketime; run scripts/test"]
fn a_new_certificate_is_served_once_its_key_is_there_too() {
    let (site, old, new) = (Site::new(""), Site::new(""), Site::new(""));
    let [old, new] = [&old, &new].map(|it| Certificates::new(it.0.path()));
    let install =
        |from: String, name: &str| replace(&site, name, &std::fs::read_to_string(from).unwrap());
    install(old.cert(), "cert");
    install(old.key(), "key");
    let node = Node::start(
        site.serve().envs([("NIVIS_TLS_CERT_FILE", "cert"), ("NIVIS_TLS_KEY_FILE", "key")]),
    );
    let is_trusted_by = |authority: &Certificates| {
        let url = format!("https://{}/healthz", node.http());
        run(Command::new("curl").args(["-sS", "--noproxy", "*", "--cacert", &authority.ca(), &url]))
            .is_ok()
    };
    site.write(
        "both",
        &[old.ca(), new.ca()].map(|it| std::fs::read_to_string(it).unwrap()).concat(),
    );
    let caller = Box::new(|| {
        let url = format!("https://{}/v1/ids/snowflake", node.http());
        let options = ["-fsS", "--noproxy", "*", "--cacert", "both", &url];
        run(Command::new("curl").current_dir(site.0.path()).args(options)).unwrap()
    });
    under_load(vec![caller], |carry_on| {
        carry_on();
        let line = after(&node, || install(new.cert(), "cert")).unwrap_err();
        assert!(line.contains("the key belongs to the first certificate"), "{line}");
        assert_eq!([&old, &new].map(is_trusted_by), [true, false]);
        after(&node, || install(new.key(), "key")).unwrap();
        assert_eq!([&old, &new].map(is_trusted_by), [false, true]);
        carry_on();
        new.reissue_self_signed(false, 3);
        let line = after(&node, || install(new.cert(), "cert")).unwrap_err();
        assert!(line.contains("expired at"), "{line}");
        carry_on();
    });
}

#[test]
fn generators_come_go_and_change_under_load() {
    const ORDERS: &str = "[generators.orders]\nkind = 'segment'\n";
    const SPARE: &str = "[generators.spare]\nkind = 'snowflake'\n";
    let (site, node) = start(&format!("{EVENTS}{INVOICES}keys = ['UK']\n{ORDERS}{SPARE}"));
    let mut callers = Vec::<Box<dyn FnMut() -> String + Send>>::new();
    for name in ["events", "invoices?key=UK", "orders", "spare"] {
        let (mut http, path) = (Client::connect(node.http()).unwrap(), format!("/v1/ids/{name}"));
        callers.push(Box::new(move || format!("{name} {}", http.get(&path).unwrap().ids()[0])));
    }
    let mut redis = Redis::connect(&node, "root");
    callers.push(Box::new(move || {
        format!("orders {}", redis.ask("INCR segment:orders").strip_prefix(':').unwrap())
    }));
    let kept = generator(&node, "events")["window"]["workers"].clone();
    under_load(callers, |carry_on| {
        for round in 1..=4 {
            carry_on();
            let tables = format!(
                "[generators.new{round}]\nkind = 'gene'\n{EVENTS}{INVOICES}keys = ['UK', 'K{round}']\n\
                 {ORDERS}step = {round}00\nmax_step = {round}00\n{SPARE}window = '{round}0s'\n"
            );
            reload_with(&site, &node, &tables).unwrap();
            assert_eq!(node.get(&format!("/v1/ids/new{round}?key=7")).ids().len(), 1);
            assert_eq!(node.get(&format!("/v1/ids/new{}?key=7", round - 1)).status, 404);
            let added = node.get(&format!("/v1/ids/invoices?key=K{round}"));
            assert_eq!(added.ids(), [format!("INV-K{round}-000001")]);
            carry_on();
            assert_eq!(generator(&node, "spare")["window"]["window_ms"], round * 10_000);
            assert_eq!(generator(&node, "orders")["counter"]["step"], round * 100);
        }
    });
    assert_eq!(generator(&node, "events")["window"]["workers"], kept);
    wait_for("the replaced to release", || held_workers(&site, "spare").len() == 1);
}

#[test]
fn a_removed_generator_releases_and_its_name_means_nothing() {
    let tables = "auto_create = true\n[generators.snowflake]\nworker_range = [512, 1023]\n\
                  [generators.orders]\nkind = 'segment'\n[generators.ticket]\nkind = 'uuid4'\n";
    let (site, node) = start(tables);
    let (mut http, mut redis) =
        (Client::connect(node.http()).unwrap(), Redis::connect(&node, "root"));
    let names = ["snowflake", "orders", "ticket"];
    let first = names.map(|name| http.get(&format!("/v1/ids/{name}")).unwrap().ids().remove(0));
    assert_eq!(redis.ask("INCR orders"), ":2");

    reload_with(&site, &node, "auto_create = true\n").unwrap();
    for name in names {
        assert_problem(
            &http.get(&format!("/v1/ids/{name}")).unwrap(),
            404,
            "not_found",
            "was removed",
        );
        assert!(redis.ask(&format!("INCR {name}")).contains("was removed"), "{name}");
        assert_eq!(generator(&node, name), Value::Null);
    }
    assert_eq!(node.get("/api/snowflake/get/x").status, 500);
    assert!(!node.get("/v1/counters").body.contains("ticket"));
    wait_for("its worker id to be released", || held_workers(&site, "snowflake").is_empty());
    // The built-in gene keeps to the worker ids that `snowflake` was given.
    node.get("/v1/ids/gene?key=1").ids();
    let fenced = generator(&node, "gene")["window"]["workers"][0].as_u64().unwrap();
    assert!(fenced >= 512, "{fenced}");

    reload_with(&site, &node, tables).unwrap();
    for (name, first) in names.iter().zip(first).take(2) {
        let next = http.get(&format!("/v1/ids/{name}")).unwrap().ids().remove(0);
        assert!(next.parse::<u64>().unwrap() > first.parse::<u64>().unwrap() + 1, "{name}");
    }
}

#[test]
fn a_reload_that_is_refused_says_why_and_changes_nothing() {
    let pinned = "[generators.pinned]\nkind = 'snowflake'\nworker = 7\n";
    let good = format!("{SERVER}{SHOP}{EVENTS}{pinned}{INVOICES}");
    let (site, node) = start(&good[SERVER.len()..]);
    site.write("other", "other-s3cret");
    let additions = "[generators.new]\nkind = 'ulid'\n[clients.other]\ntoken_file = 'other'\n";
    let edited = |from: &str, to: &str| good.replace(from, to) + additions;
    for (config, said) in [
        (edited("[server]", "[server"), "not valid TOML"),
        (edited("[server]", "[sever]\n[server]"), "did you mean `server`"),
        (
            edited("[server]", "timeout = '9s'\nbuiltins = false\n[server]"),
            "change builtins, timeout",
        ),
        (
            edited("127.0.0.1:0'", "127.0.0.1:9'\nauto_create = true"),
            "server.resp, server.auto_create",
        ),
        (edited("'shop'", "'absent'"), "cannot read"),
        (edited("'shop'", "'shop'\nrate = '9/w'"), "is not a rate"),
        (edited("'serial'", "'serial'\nledger = true"), "neither begins nor ends a ledger"),
        (edited("INV-", "FAC-"), "generator \"invoices\": its definition has changed"),
        (edited("worker = 7", "worker = 7\nwindow = '9s'"), "generator \"pinned\" has changed"),
        (format!("{SERVER}{EVENTS}"), "would open the server"),
    ] {
        // This change could be made by itself.
        site.write("nivis.toml", &config.replace(EVENTS, &format!("{EVENTS}window = '9s'\n")));
        let line = reload(&node, "root").unwrap_err();
        assert!(line.contains(said), "{said}: {line}");
        assert_eq!(get(&node, "other-s3cret", "/v1/ids/ulid").status, 401);
        assert_eq!(get(&node, "old-s3cret", "/v1/ids/new").status, 404);
        assert!(get(&node, "old-s3cret", "/v1/ids/invoices?key=UK").ids()[0].starts_with("INV-"));
        assert_eq!(generator(&node, "events")["window"]["window_ms"], 60_000);
    }
    std::fs::remove_file(site.0.path().join("nivis.toml")).unwrap();
    assert!(reload(&node, "root").unwrap_err().contains("cannot read nivis.toml"));
    site.write("nivis.toml", &(good + additions));
    reload(&node, "root").unwrap();
    assert_eq!(get(&node, "other-s3cret", "/v1/ids/new").status, 200);
    wait_for("all that was prepared to be released", || held_workers(&site, "events").len() == 1);
}

#[test]
fn a_generator_that_cannot_start_is_shown_and_tried_again_while_the_others_serve() {
    let (site, mut node) = start(INVOICES);
    node.stop();
    let changed = INVOICES.replace("INV-", "FAC-");
    let tickets =
        "[generators.tickets]\nkind = 'segment'\nscramble = { key_file = 'key', digits = 12 }\n";
    for (config, said) in [
        (changed.clone(), "definition has changed"),
        (tickets.to_owned(), "cannot read key"),
        (format!("[server]\nstart = 'all'\n{EVENTS}{changed}"), "definition has changed"),
    ] {
        site.write("nivis.toml", &config);
        let (code, log) = refused(&mut site.serve());
        assert!(code == 2 && log.contains(said), "{code}: {log}");
    }

    site.write("nivis.toml", &format!("{SERVER}{EVENTS}{changed}{tickets}"));
    let node = site.start();
    assert_eq!(node.get("/v1/ids/events").ids().len(), 1);
    assert_eq!(node.get("/readyz").json()["status"], "degraded");
    for (name, said) in [("invoices", "definition has changed"), ("tickets", "cannot read key")] {
        assert_eq!(node.get(&format!("/v1/ids/{name}?key=UK")).status, 409);
        let shown = generator(&node, name);
        assert_eq!(shown["state"], "unavailable");
        assert!(shown["problem"].as_str().unwrap().contains(said), "{shown}");
        assert_eq!(
            metric(&node, "root", &format!("nivis_generator_up{{generator=\"{name}\"}}")),
            0.0
        );
    }
    reload_with(&site, &node, &format!("{EVENTS}{INVOICES}{tickets}")).unwrap();
    assert_eq!(node.get("/v1/ids/invoices?key=UK").ids(), ["INV-UK-000001"]);
    wait_for("the failure to show", || generator(&node, "tickets")["state"] == "unavailable");
    site.write("key", &"2b".repeat(16));
    wait_for("it to start unasked", || node.get("/readyz").json()["status"] == "ready");
    assert_eq!(generator(&node, "tickets")["state"], "ready");
}
