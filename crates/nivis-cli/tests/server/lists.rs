//! Lists in pages, and the search.

use std::collections::BTreeSet;

use nivis::CounterKind::{Segment, Serial};
use nivis::store::{CounterRow, Store};
use nivis_testkit::{Node, Proxy, Server};
use serde_json::{Value, json};

use crate::{Site, assert_problem, wait_for};

/// More than two pages.
const TAGS: usize = 2500;

pub fn store_of(site: &Site) -> Store {
    nivis::store::open(&format!("sqlite:{}/ids.db", site.0.path().display())).unwrap()
}

/// Makes the tags `tag-0000` and so on, and gives their names.
pub fn fill(store: &Store, count: usize) -> Vec<String> {
    let names = Vec::from_iter((0..count).map(|n| format!("tag-{n:04}")));
    let row = |name: &String| CounterRow { name: name.clone(), next: 1, step: 100, updated: None };
    store.load_counters(Segment, &Vec::from_iter(names.iter().map(row))).unwrap();
    names
}

fn column(reply: &Value, list: &str, field: &str) -> Vec<String> {
    let items = reply[list].as_array().unwrap_or_else(|| panic!("{reply}"));
    items.iter().map(|item| item[field].to_string().trim_matches('"').to_owned()).collect()
}

/// One field of every item, by following `next` from `path`.
fn follow(node: &Node, path: &str, list: &str, field: &str) -> Vec<String> {
    let (mut all, mut after) = (Vec::new(), String::new());
    loop {
        let reply = node.get(&format!("{path}{after}")).json();
        all.extend(column(&reply, list, field));
        let Some(next) = reply.get("next").unwrap().as_str() else { return all };
        after = format!("&after={next}");
    }
}

fn tags_on(page: &str) -> Vec<&str> {
    assert!(page.ends_with("</html>\n"));
    page.split("<tr>\n<td>").skip(1).map(|row| row.split('<').next().unwrap()).collect()
}

fn check_lists(store: &Store, node: &Node) {
    let tags = fill(store, TAGS);
    store.create_counter(Serial, "A-{}", 5, 1).unwrap();
    let all = [&tags[..], &["A-{}".to_owned()]].concat();
    let whole = node.get("/v1/counters").json();
    assert_eq!((column(&whole, "counters", "name"), &whole["next"]), (all.clone(), &Value::Null));
    assert_eq!(follow(node, "/v1/counters?limit=700", "counters", "name"), all);
    node.get("/v1/ids/tag-1000").ids();
    for path in ["/db", "/cache"] {
        assert_eq!(tags_on(&node.get(path).body), tags, "{path}");
    }
}

#[test]
fn pages_add_up_to_the_whole_list() {
    let site = Site::new("");
    check_lists(&store_of(&site), &site.start());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_store_that_lists_in_no_order_gives_the_same_pages_and_its_outage_shows_on_the_cache_page() {
    let redis = Server::redis("appendonly yes\nappendfsync always");
    let (site, proxy) = (Site::new(""), Proxy::to(redis.port()));
    let start = || Node::start(site.serve().env("NIVIS_STORE", redis.url_through(&proxy)));
    let (node, other) = (start(), start());
    check_lists(&nivis::store::open(redis.url()).unwrap(), &node);
    other.get("/v1/ids/tag-0007").ids();
    assert_eq!(node.get("/cache").header("nivis-error"), None);

    proxy.cut();
    for (node, tags, notice) in
        [(&node, TAGS, "as they were"), (&other, 1, "only the tags that this node has used")]
    {
        let page = node.get("/cache");
        assert_eq!((page.status, tags_on(&page.body).len()), (200, tags));
        assert!(page.body.contains("The store cannot be read") && page.body.contains(notice));
        assert!(page.header("nivis-error").unwrap().starts_with("unavailable: "));
        assert_eq!([node.get("/db").status, node.get("/v1/counters").status], [500, 503]);
    }
}

#[test]
fn a_counter_that_is_made_between_pages_repeats_and_hides_no_other() {
    let site = Site::new("");
    let (store, node) = (store_of(&site), site.start());
    let tags = fill(&store, 4);
    let first = node.get("/v1/counters?limit=2").json();
    store.create_counter(Segment, "a", 1, 1).unwrap();
    assert_eq!(column(&node.get("/v1/counters?limit=1").json(), "counters", "name"), ["a"]);
    let rest = node.get(&format!("/v1/counters?after={}", first["next"].as_str().unwrap())).json();
    assert_eq!([&first, &rest].map(|page| column(page, "counters", "name")).concat(), tags);
    assert_eq!(rest["next"], Value::Null);
}

#[test]
fn generators_and_workers_come_in_pages_too() {
    let site = Site::new("[generators.a]\nkind = 'snowflake'\n[generators.b]\nkind = 'gene'");
    fill(&store_of(&site), 3);
    let (node, mut gone) = (site.start(), site.start());
    gone.stop();
    node.get("/v1/ids/tag-0002").ids();
    let names = column(&node.get("/v1/generators").json(), "generators", "name");
    assert!(
        names.is_sorted()
            && ["a", "tag-0002", "uuid7"].iter().all(|n| names.contains(&(*n).into()))
    );
    assert_eq!(follow(&node, "/v1/generators?limit=2", "generators", "name"), names);
    assert_eq!(follow(&node, "/v1/workers?limit=1", "workers", "generator"), ["a", "a", "b", "b"]);
    assert_eq!(follow(&node, "/v1/workers?limit=1&state=held", "workers", "generator"), ["a", "b"]);
    assert_problem(&node.get("/v1/workers?state=gone"), 400, "invalid_input", "held, released");
}

#[test]
fn a_bad_limit_or_cursor_is_refused() {
    let site = Site::new("");
    let node = site.start();
    for list in ["counters", "workers", "generators", "search"] {
        for (query, detail) in [
            ("limit=0", "use 1 to 1000"),
            ("limit=1001", "use 1 to 1000"),
            ("limit=ten", "use 1 to 1000"),
            ("after=%21", "the `next` of the page before"),
        ] {
            assert_problem(&node.get(&format!("/v1/{list}?{query}")), 400, "invalid_input", detail);
        }
    }
    let foreign = node.get("/v1/generators?limit=1").json()["next"].take();
    let reply = node.get(&format!("/v1/counters?after={}", foreign.as_str().unwrap()));
    assert_problem(&reply, 400, "invalid_input", "not from this list");
}

#[test]
fn a_range_that_was_fetched_ahead_shows_though_it_touches_the_one_in_use() {
    let site = Site::new("[generators.a]\nkind = 'segment'\nstep = 100\nmax_step = 100");
    let node = site.start();
    node.get("/v1/ids/a?count=30").ids();
    let ranges = || node.get("/v1/search?q=a").json()["found"][0]["counter"]["ranges"].take();
    wait_for("the next range", || ranges().as_array().is_some_and(|all| all.len() > 1));
    assert_eq!(ranges(), json!([{"first": "31", "last": "100"}, {"first": "101", "last": "200"}]));
    let row = ["a", "true", "true", "0", "31", "101", "100", "101", "201", "100"];
    assert!(node.get("/cache").body.contains(&row.map(|it| format!("<td>{it}</td>\n")).concat()));
}

#[test]
fn the_search_finds_each_name_once_and_the_busiest_first() {
    let site = Site::new("[generators.Orders]\nkind = 'segment'");
    let store = store_of(&site);
    let tags = fill(&store, TAGS);
    for hidden in ["snowflake", "订单"] {
        store.create_counter(Segment, hidden, 1, 1).unwrap();
    }
    let node = site.start();
    for path in ["tag-2400?count=50", "segment:tag-2400?count=50", "tag-0030?count=70", "Orders"] {
        node.get(&format!("/v1/ids/{path}")).ids();
    }
    let search = |query: &str| node.get(&format!("/v1/search?{query}")).json();
    wait_for("the store to be read", || search("q=tag-")["total"] == TAGS);
    let first = search("");
    assert_eq!(column(&first, "found", "name")[..3], ["tag-2400", "tag-0030", "Orders"]);
    assert_eq!(column(&first, "found", "issued")[..4], ["100", "70", "1", "0"]);
    assert_eq!(first["found"].as_array().unwrap().len(), 100);
    let found = follow(&node, "/v1/search?q=TAG-&limit=1000", "found", "name");
    assert_eq!((found.len(), BTreeSet::from_iter(found)), (TAGS, BTreeSet::from_iter(tags)));

    let names = |query: &str| column(&search(query), "found", "name");
    assert_eq!(names("q=order"), ["order", "Orders"], "the whole name comes first");
    assert_eq!(names("q=snowflake"), ["snowflake", "segment:snowflake"]);
    assert_eq!(names("q=%E8%AE%A2"), ["订单"]);
    let unused = search("q=tag-0001")["found"][0].take();
    assert_eq!(
        [&unused["state"], &unused["origin"], &unused["stored"]["next"]],
        ["idle", "tag", "1"]
    );

    wait_for("a rate to outweigh a total", || {
        node.get("/v1/ids/uuid7").ids();
        let first = search("limit=1")["found"][0].take();
        first["name"] == "uuid7" && first["rate"].as_f64() > Some(0.0)
    });
}

#[test]
fn a_renamed_segment_is_found_with_the_counter_of_its_space() {
    let site = Site::new("[generators.old]\nkind = 'segment'");
    site.start().get("/v1/ids/old").ids();
    site.write("nivis.toml", "[generators.new]\nkind = 'segment'\nspace = 'old'");
    let node = site.start();
    let stored = || node.get("/v1/search?q=new").json()["found"][0]["stored"]["name"].take();
    wait_for("its counter", || stored() == "old");
}

#[test]
fn a_browsers_password_opens_leafs_pages_and_nothing_else() {
    let site = Site::new("");
    let node = Node::start(site.serve().env("NIVIS_TOKEN", "s3:cret"));
    // `me:s3:cret` and `me:wrong`.
    let [right, wrong] = ["bWU6czM6Y3JldA==", "bWU6d3Jvbmc="]
        .map(|pair| move |path| (format!("Authorization: Basic {pair}"), path));
    let ask = |(header, path): (String, &str)| node.request("GET", path, &[&header], "");
    let asks_for_one = |path| ask(wrong(path)).headers.iter().any(|it| it.1.starts_with("Basic "));
    for path in ["/cache", "/db"] {
        assert_eq!([ask(right(path)).status, ask(wrong(path)).status], [200, 401]);
        assert!(asks_for_one(path));
    }
    for path in ["/v1/ids/snowflake", "/api/snowflake/get/a", "/api/segment/get/db", "/v1/counters"]
    {
        assert_eq!(ask(right(path)).status, 401, "{path}");
        assert!(!asks_for_one(path));
    }
}

#[test]
fn a_counter_belongs_to_the_generators_that_count_on_it() {
    let site = Site::new(
        "store = 'sqlite:ids.db'\nbuiltins = false\n[generators]\n\
         a = { kind = 'serial', pattern = 'A-{seq:4}' }\n\
         apart = { kind = 'serial', pattern = 'A-{seq:4}', separate = true }\n\
         b = { kind = 'serial', pattern = 'B-{key}-{seq:4}' }\n\
         renamed = { kind = 'segment', space = 'old' }",
    );
    let nivis = nivis::Nivis::from_file(site.0.path().join("nivis.toml")).unwrap();
    for (kind, counter, owners) in [
        (Serial, "A-{}", &["a"][..]),
        (Serial, "[apart] A-{}", &["apart"]),
        (Serial, "B-UK-{}", &["b"]),
        (Serial, "C-{}", &[]),
        (Segment, "old", &["segment:old", "renamed"]),
        (Segment, "A-{}", &["segment:A-{}"]),
    ] {
        assert_eq!(nivis.counter_owners(kind, counter), owners, "{counter}");
    }
}
