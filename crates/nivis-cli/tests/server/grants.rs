//! `/v1/grants`, as a client's author meets it.

use nivis_testkit::{Forgetful, Loss, Node, Reply, Server, eventually};
use serde_json::{Value, json};

use crate::{Site, assert_problem};

const LENDS: &str = "[server]\nlend = true\n";

/// One borrower's view of a node.
struct Desk<'a> {
    node: &'a Node,
    token: &'a str,
}

impl Desk<'_> {
    fn post(&self, path: &str, body: &Value) -> Reply {
        let token = format!("Authorization: Bearer {}", self.token);
        self.node.request("POST", &format!("/v1/grants/{path}"), &[&token], &body.to_string())
    }

    #[track_caller]
    fn granted(&self, path: &str, body: &Value) -> Value {
        let reply = self.post(path, body);
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()
    }

    #[track_caller]
    fn window(&self, name: &str) -> Value {
        let grant = self.granted(name, &wish("snowflake"));
        assert_eq!(grant["type"], "window", "{grant}");
        grant
    }
}

fn desk(node: &Node) -> Desk<'_> {
    Desk { node, token: "none" }
}

fn wish(kind: &str) -> Value {
    json!({"kind": kind, "host": "web-7", "pid": 4242, "nonce": fastrand::u64(..).to_string()})
}

fn with(mut body: Value, field: &str, value: impl Into<Value>) -> Value {
    body[field] = value.into();
    body
}

fn holding(window: &Value, turn: u64) -> Value {
    json!({"handle": window["handle"], "turn": turn})
}

fn number(value: &Value) -> i64 {
    value.as_i64().or_else(|| value.as_str()?.parse().ok()).unwrap()
}

/// The first ID of the window's worker id at `time`.
fn id_at(window: &Value, time: i64) -> String {
    let tick = (time - number(&window["epoch"])) / number(&window["tick_ms"]);
    (number(&window["base"]) | tick << number(&window["time_shift"])).to_string()
}

fn values(grant: &Value) -> Vec<i64> {
    let run = |run: &Value| {
        let (first, increment) = (number(&run["first"]), number(&run["increment"]));
        (0..number(&run["count"])).map(move |at| first + at * increment)
    };
    grant["runs"].as_array().unwrap().iter().flat_map(run).collect()
}

/// What `nivis workers` says of every loan.
fn loans(site: &Site) -> Vec<Value> {
    let output = site.nivis(&["workers", "--json"]).output().unwrap();
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    rows.map(Result::unwrap).filter(|row| row["client"].is_string()).collect()
}

#[test]
fn lending_is_closed_until_it_is_opened_as_the_refusal_says() {
    let site = Site::new("");
    let closed = desk(&site.start()).post("snowflake", &wish("snowflake"));
    assert_problem(&closed, 403, "forbidden", "set `lend = true` under [server]");
    assert!(loans(&site).is_empty());
    desk(&Node::start(site.serve().env("NIVIS_LEND", "true"))).window("snowflake");
    site.write("nivis.toml", LENDS);
    desk(&site.start()).window("snowflake");
}

#[test]
fn decoding_names_a_borrower_to_itself_and_to_those_who_may_see_the_status() {
    let clients =
        [("web", "'borrow', 'decode'"), ("desk", "'decode'"), ("ops", "'decode', 'status'")];
    let table = |(name, may)| format!("[clients.{name}]\ntoken_file = '{name}'\nmay = [{may}]\n");
    let site = Site::new(&clients.map(table).concat());
    for (name, _) in clients {
        site.write(name, &format!("{name}-s3cret"));
    }
    let node = site.start();
    let window = Desk { node: &node, token: "web-s3cret" }.window("snowflake");
    let path = format!("/v1/decode/{}?own=true", id_at(&window, number(&window["start"])));
    for (name, client) in [("web", Some("web")), ("desk", None), ("ops", Some("web"))] {
        let token = format!("Authorization: Bearer {name}-s3cret");
        let holder = eventually("a holder", || {
            let holder = node.request("GET", &path, &[&token], "").json()["holder"].take();
            if holder["host"] == "web-7" { Ok(holder) } else { Err(holder) }
        });
        assert_eq!(holder["client"].as_str(), client, "{name}");
    }
}

#[test]
fn the_commands_name_the_borrower() {
    let site = Site::new(LENDS);
    let window = desk(&site.start()).window("snowflake");
    let printed = |arguments: &[&str]| {
        String::from_utf8(site.nivis(arguments).output().unwrap().stdout).unwrap()
    };
    let id = id_at(&window, number(&window["start"]));
    for text in [printed(&["workers"]), printed(&["decode", "-g", "snowflake", &id])] {
        assert!(text.contains("web-7 (pid 4242, client shared)"), "{text}");
    }
    let secret = window["handle"].as_str().unwrap().split_once('.').unwrap().1;
    let shown = printed(&["workers", "--json"]) + &site.start().get("/v1/workers").body;
    let decimal = u64::from_str_radix(secret, 16).unwrap().to_string();
    assert!(shown.contains("web-7") && !shown.contains(secret) && !shown.contains(&decimal));
}

#[test]
fn a_malformed_stale_replayed_or_foreign_request_changes_nothing() {
    let client = |name| format!("[clients.{name}]\ntoken_env = '{name}'\nmay = ['borrow']\n");
    let site = Site::new(&(client("ours") + &client("theirs")));
    let node = Node::start(site.serve().envs([("ours", "a"), ("theirs", "b")]));
    let (ours, theirs) = (Desk { node: &node, token: "a" }, Desk { node: &node, token: "b" });
    let claim = wish("snowflake");
    let window = ours.granted("snowflake", &claim);
    ours.granted("snowflake/renew", &holding(&window, 2));
    let before = loans(&site);

    let guessed = json!({"handle": format!("{}.1", window["worker"]), "turn": 9});
    for route in ["snowflake/renew", "snowflake/release"] {
        for (desk, body) in [
            (&ours, holding(&window, 2)),
            (&ours, holding(&window, 1)),
            (&ours, guessed.clone()),
            (&theirs, holding(&window, 9)),
        ] {
            assert_problem(&desk.post(route, &body), 409, "stale_grant", "borrow another");
        }
        for (field, value, said) in [
            ("handle", json!("x"), "no handle"),
            ("turn", json!(-1), "cannot read the body"),
            ("last_id", json!("12e5"), "last_id"),
            ("lastId", json!("1"), "unknown field"),
        ] {
            let reply = ours.post(route, &with(holding(&window, 9), field, value));
            assert_problem(&reply, 400, "invalid_input", said);
        }
    }
    assert_eq!(ours.post("gene/renew", &holding(&window, 9)).status, 409);
    let beyond = with(holding(&window, 9), "last_id", id_at(&window, 2_000_000_000_000));
    assert_eq!(ours.post("snowflake/release", &beyond).status, 409);
    assert_problem(&ours.post("snowflake", &claim), 409, "conflict", "a new nonce");
    for (name, body, said) in [
        ("snowflake", wish("gene"), "is a snowflake, not a gene"),
        ("order", wish("snowflake"), "is not lent"),
        ("snowflake", with(wish("snowflake"), "host", "a\nb"), "plain text"),
        ("snowflake", with(wish("snowflake"), "nonce", ""), "1 to 64 bytes"),
        ("snowflake", json!([]), "not a JSON object"),
    ] {
        assert_problem(&ours.post(name, &body), 400, "invalid_input", said);
    }
    assert_eq!(ours.post("absent", &wish("segment")).status, 404);
    assert_eq!(loans(&site), before);

    assert_eq!(ours.post("snowflake/release", &holding(&window, 3)).status, 204);
    let released = loans(&site);
    for route in ["snowflake/renew", "snowflake/release"] {
        assert_eq!(ours.post(route, &holding(&window, 4)).status, 409);
    }
    assert_eq!(loans(&site), released);
}

#[test]
fn a_borrower_cannot_push_a_horizon_past_the_servers_clock() {
    let site = Site::new(LENDS);
    let node = site.start();
    let window = desk(&node).window("snowflake");
    let renew = |turn, ahead_ms| {
        let last_id = id_at(&window, number(&window["now"]) + ahead_ms);
        desk(&node).post("snowflake/renew", &with(holding(&window, turn), "last_id", last_id))
    };
    let renewed = renew(1, 45_000).json();
    assert!(number(&renewed["horizon"]) <= number(&renewed["now"]) + 61_001, "{renewed}");
    assert_eq!(
        number(&renewed["now"]) + number(&renewed["max_lead_ms"]),
        number(&window["now"]) + 45_000
    );

    assert_problem(&renew(2, 86_400_000), 409, "stale_grant", "borrow another");
    let tomorrow = id_at(&window, number(&window["now"]) + 86_400_000);
    let claim = with(wish("snowflake"), "last_id", tomorrow);
    assert_eq!(desk(&node).granted("snowflake", &claim)["type"], "values");
    desk(&node).window("snowflake");
}

#[test]
fn a_loan_ends_when_its_worker_id_or_its_time_is_no_longer_the_generators() {
    let (site, events) = (Site::new(""), "[generators.events]\nkind = 'snowflake'");
    site.write("nivis.toml", &format!("{LENDS}{events}"));
    let window = desk(&site.start()).window("events");
    let above = format!("above = '{}'", id_at(&window, number(&window["now"]) + 3_600_000));
    for change in ["worker_range = [0, 127]", &above] {
        site.write("nivis.toml", &format!("{LENDS}{events}\n{change}"));
        let renewal = desk(&site.start()).post("events/renew", &holding(&window, 1));
        assert_problem(&renewal, 409, "stale_grant", "borrow another");
    }
}

#[test]
fn a_client_gets_batches_once_it_has_its_share_and_nodes_can_still_start() {
    let generator = "[generators.events]\nkind = 'snowflake'\nworker_range = [0, 7]\n";
    let site = Site::new(&format!("{LENDS}{generator}"));
    let take_all = |node: &Node| {
        let grants: Vec<_> = std::thread::scope(|scope| {
            let borrow = |_| scope.spawn(|| desk(node).granted("events", &wish("snowflake")));
            let threads: Vec<_> = (0..12).map(borrow).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let batch = grants.iter().find(|grant| grant["type"] == "values").unwrap();
        assert_eq!((values(batch).len(), number(&batch["max_age_ms"])), (100, 1000));
    };
    let held = || loans(&site).iter().filter(|row| row["state"] == "held").count();
    let fill_to = |node: &Node, share: usize| {
        eventually("the whole share", || {
            desk(node).granted("events", &wish("snowflake"));
            (held() >= share).then_some(()).ok_or("not yet")
        });
        take_all(node);
        assert_eq!(held(), share);
    };
    let mut node = site.start();
    take_all(&node);
    fill_to(&node, 4);
    node.stop();
    assert!(node.log().contains("raise its max_workers"), "{}", node.log());

    site.write("nivis.toml", &format!("{LENDS}max_workers = 100\n{generator}"));
    let mut node = site.start();
    fill_to(&node, 7);
    node.stop();
    assert!(site.nivis(&["next", "events"]).output().unwrap().status.success());
}

#[test]
fn a_pinned_generator_lends_batches_until_it_is_given_a_range() {
    let config =
        |workers| format!("{LENDS}[generators.orders]\nkind = 'gene'\nshards = 100\n{workers}");
    let site = Site::new(&config("worker = 3"));
    let mut node = site.start();
    let batch = desk(&node).granted("orders", &wish("gene"));
    assert_eq!(batch["shards"], 100);
    assert!(values(&batch).is_sorted() && values(&batch).iter().all(|id| id % 128 == 0), "{batch}");
    node.stop();
    assert!(node.log().contains("replace `worker` with a `worker_range`"), "{}", node.log());

    site.write("nivis.toml", &config("worker_range = [2, 3]"));
    let window = desk(&site.start()).granted("orders", &wish("gene"));
    let first: i64 = id_at(&window, number(&window["start"])).parse().unwrap();
    assert!(window["worker"] == 3 && values(&batch).iter().all(|id| *id < first), "{window}");
}

#[test]
fn a_segment_is_lent_by_appetite_and_a_strict_one_not_at_all() {
    let site = Site::new(&format!(
        "{LENDS}[generators.odd]\nkind = 'segment'\nincrement = 2\noffset = 1\n\
         [generators.small]\nkind = 'segment'\nstep = 10\nmax_step = 10\n\
         [generators.strict]\nkind = 'segment'\nordering = 'strict'\n\
         [generators.coded]\nkind = 'segment'\nprefix = 'T'"
    ));
    let node = site.start();
    let borrow = |name, drawn: u64, elapsed_ms: u64| {
        let hungry = with(with(wish("segment"), "drawn", drawn), "elapsed_ms", elapsed_ms);
        desk(&node).granted(name, &hungry)
    };
    let first = borrow("odd", 0, 0);
    assert_eq!(values(&first), Vec::from_iter((1..200).step_by(2)));
    assert!(first["max_age_ms"].is_null());
    assert_eq!(node.get("/v1/ids/odd").ids(), ["201"]);
    for (drawn, elapsed_ms, count) in [(50, 1, 400), (50, 100_000, 300), (u64::MAX, 0, 100_000)] {
        assert_eq!(values(&borrow("odd", drawn, elapsed_ms)).len(), count);
    }
    assert_eq!(values(&borrow("small", 1000, 1)).len(), 10);
    assert_eq!(borrow("strict", 0, 0), json!({"type": "fetch"}));
    assert_eq!(node.get("/v1/ids/strict").ids(), ["1"]);
    assert_problem(&desk(&node).post("coded", &wish("segment")), 400, "invalid_input", "not lent");
}

/// Borrows from one node, renews on another, releases on the first, and borrows the id again.
fn lends_through_any_node(store: &str) {
    let site = Site::new(LENDS);
    let start = || Node::start(site.serve().env("NIVIS_STORE", store));
    let (one, other) = (start(), start());
    let window = desk(&one).window("snowflake");
    let renewed = desk(&other).granted("snowflake/renew", &holding(&window, 1));
    assert_eq!((&renewed["handle"], &renewed["start"]), (&window["handle"], &window["start"]));
    assert!(number(&renewed["horizon"]) >= number(&renewed["start"]) + 60_000);
    assert_ne!(desk(&other).window("snowflake")["worker"], window["worker"]);

    let last = number(&renewed["now"]) + 900;
    let release = with(holding(&window, 2), "last_id", id_at(&window, last));
    assert_eq!(desk(&one).post("snowflake/release", &release).status, 204);
    let next = desk(&other).window("snowflake");
    assert!(next["worker"] == window["worker"] && number(&next["start"]) > last, "{next}");

    let [first, second] =
        [&one, &other].map(|node| desk(node).granted("segment", &wish("segment")));
    assert!(values(&first).iter().all(|value| !values(&second).contains(value)));
}

#[test]
fn any_node_goes_on_with_a_loan_on_sqlite() {
    lends_through_any_node("sqlite:ids.db");
}

#[test]
#[ignore = "needs the stores' servers; run scripts/test"]
fn any_node_goes_on_with_a_loan_on_every_network_store() {
    lends_through_any_node(Server::mariadb(&[]).url());
    lends_through_any_node(Server::postgres(&[]).url());
    lends_through_any_node(Server::redis("").url());
    lends_through_any_node(Server::zookeeper("").url());
}

/// A loan is released and its worker id lent again. Then one store goes back to the first loan.
fn after_a_restore(has_witness: bool, loses_witness: bool) -> (Reply, Value, Value) {
    let (site, mut stores) = (Site::new(""), [Forgetful::sqlite(), Forgetful::sqlite()]);
    let witness = format!("witness = '{}'", stores[1].url());
    site.write("nivis.toml", &format!("{}\n{LENDS}", if has_witness { &witness } else { "" }));
    let url = stores[0].url().to_owned();
    let start = || Node::start(site.serve().env("NIVIS_STORE", &url));
    let forgetful = &mut stores[usize::from(loses_witness)];

    let first = desk(&start()).window("snowflake");
    forgetful.plan(Loss::Restore);
    let mut node = start();
    assert_eq!(desk(&node).post("snowflake/release", &holding(&first, 2)).status, 204);
    let second = desk(&node).window("snowflake");
    assert_eq!(first["worker"], second["worker"]);
    node.stop();
    forgetful.lose();

    let node = start();
    let late = desk(&node).post("snowflake/renew", &holding(&first, 1));
    let third = desk(&node).window("snowflake");
    (late, second, third)
}

#[test]
#[ignore = "needs sqlite3; run scripts/test"]
fn a_witness_keeps_a_restored_store_from_lending_a_window_twice() {
    for loses_witness in [false, true] {
        let (late, second, third) = after_a_restore(true, loses_witness);
        assert_problem(&late, 409, "stale_grant", "borrow another");
        assert_ne!(second["worker"], third["worker"]);
    }
    let (late, second, _) = after_a_restore(false, false);
    assert!(number(&late.json()["horizon"]) > number(&second["start"]), "{late:?}");
}

#[test]
fn a_loan_outlives_a_move_of_the_store() {
    let site = Site::new(LENDS);
    let old = site.start();
    let window = desk(&old).window("snowflake");
    let moved = site.nivis(&["store", "move", "--to", "sqlite:new.db"]).output().unwrap();
    assert!(moved.status.success(), "{moved:?}");
    let sealed = desk(&old).post("snowflake/renew", &holding(&window, 1));
    assert_problem(&sealed, 500, "store", "new.db");

    let new = Node::start(site.serve().env("NIVIS_STORE", "sqlite:new.db"));
    assert_ne!(desk(&new).window("snowflake")["worker"], window["worker"]);
    desk(&new).granted("snowflake/renew", &holding(&window, 2));
}

#[test]
#[ignore = "needs sqlite3; run scripts/test"]
fn after_a_recovery_with_the_advised_margin_restarted_borrowers_repeat_nothing() {
    let (site, mut store) = (Site::new(LENDS), Forgetful::sqlite());
    let url = store.url().to_owned();
    let start = || Node::start(site.serve().env("NIVIS_STORE", &url));
    let hungry = || with(with(wish("segment"), "drawn", 100_000), "elapsed_ms", 1);
    let before = values(&desk(&start()).granted("segment", &wish("segment")));
    store.plan(Loss::Restore);
    let lost = values(&desk(&start()).granted("segment", &hungry()));
    store.lose();

    // One node's two steps, and one borrower's two grants.
    let margin = (2 * 1_000_000 + 2 * 100_000).to_string();
    let mut recover = site.nivis(&["store", "recover", "--margin", &margin]);
    assert!(recover.env("NIVIS_STORE", &url).output().unwrap().status.success());
    let after = values(&desk(&start()).granted("segment", &hungry()));
    assert!(lost.len() == 100_000 && [before, lost, after].concat().is_sorted_by(|a, b| a < b));
}
