//! Several stores that must issue no ID in common.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use nivis::{ErrorKind, ManualClock, NewCounter, Nivis, Settings, UnixMs};
use nivis_testkit::{Installation, Node, Server, eventually, run};
use serde_json::{Value, json};

use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take};

fn region(index: u64, count: u64) -> String {
    format!("region = {{ index = {index}, count = {count} }}\n")
}

fn info(host: &Installation) -> Value {
    host.json(&["store", "info"]).remove(0)
}

/// The first line of the reply to one Redis command.
pub fn redis(node: &Node, line: &str) -> String {
    let mut stream = TcpStream::connect(node.resp()).unwrap();
    write!(stream, "{line}\r\n").unwrap();
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

/// What each of these stores issues at one instant, by generator.
fn issue_everywhere(count: u32, are_regions: bool) -> Vec<(&'static str, Vec<String>)> {
    let now = UnixMs(jiff::Timestamp::now().as_millisecond());
    let built_in = ["snowflake", "gene", "order", "segment", "serial"];
    let configured = [
        ("lanes", Settings::kind("snowflake").set("layout", "js53").set("lanes", 2)),
        ("coded", Settings::kind("segment").set("encoding", "base62").set("prefix", "c_")),
        ("strict", Settings::kind("segment").set("ordering", "strict")),
        ("fifths", Settings::kind("segment").set("increment", 5).set("offset", 3)),
        ("tickets", Settings::kind("serial").set("pattern", "T{seq:7}").set("ordering", "trend")),
    ];
    let names = built_in.into_iter().chain(configured.iter().map(|(name, _)| *name));
    let mut issued: Vec<_> = names.chain(["tag"]).map(|name| (name, Vec::new())).collect();
    for index in 0..count {
        let site = Site::sqlite();
        let mut builder = Nivis::builder().store(&site.url()).clock(ManualClock::new(now));
        for (name, settings) in &configured {
            builder = builder.generator(name, settings.clone());
        }
        let nivis =
            if are_regions { builder.region(index, count) } else { builder }.open().unwrap();
        nivis.add_counter("tag", NewCounter::default().step(7)).unwrap();
        for (name, all) in &mut issued {
            let (generator, key) =
                (nivis.generator(name).unwrap(), (*name == "gene").then_some("7"));
            let size = if ["gene", "lanes"].contains(name) { 50 } else { 2000 };
            for _ in 0..10 {
                let mut ids = nivis::Ids::new();
                generator.issue(size, key, &mut ids).unwrap();
                all.extend(ids.iter().map(|id| id.to_string()));
                all.push(generator.next_id(key).unwrap());
            }
        }
    }
    issued
}

#[test]
fn regions_repeat_no_id_of_any_kind_where_plain_stores_do() {
    for count in [2, 3] {
        for (name, ids) in issue_everywhere(count, true) {
            assert_distinct(ids.iter().map(|id| (name, id)));
        }
    }
    for (name, ids) in issue_everywhere(2, false) {
        assert!(ids.iter().collect::<HashSet<_>>().len() < ids.len(), "{name} did not repeat");
    }
}

/// The other region is a SQLite file.
fn every_route_keeps_to_the_region(site: &Site) {
    let (other, mut issued) = (Site::sqlite(), Vec::new());
    for (index, site) in [(0, &other), (1, site)] {
        let host = install(&site.url(), &(region(index, 2) + "[server]\nauto_create = true"));
        let node = host.serve();
        let shown = info(&host);
        assert_eq!(shown["region"], json!({"index": index, "count": 2}));
        assert_eq!(shown["format"], 2);
        assert!(host.lines(&["store", "info"]).contains(&format!("region: {index}/2")));

        host.lines(&["counter", "add", "users", "--start", "1000"]);
        let mut counted = take(&node, "users", 3000).unwrap();
        counted.extend(host.lines(&["next", "segment:users", "-n", "3000"]));
        counted.push(node.get("/api/segment/get/users").body);
        counted.extend([(); 3].map(|()| redis(&node, "INCR made")[1..].to_owned()));
        assert!(counted.iter().all(|id| id.parse::<u64>().unwrap() % 2 == index), "{counted:?}");
        issued.extend(counted);

        assert!(redis(&node, "INCRBY made 5").contains("`NEXT name COUNT 5`"));
        assert_eq!(redis(&node, "NEXT made COUNT 5"), "*5");
        let ids = take(&node, "snowflake", 3000).unwrap();
        assert!(ids.iter().all(|id| id.parse::<u64>().unwrap() >> 21 & 1 == index));
        issued.extend(ids);
    }
    assert_distinct(issued);
}
on_every_store!(every_route_keeps_to_the_region);

#[test]
fn a_node_of_another_region_or_of_none_may_look_but_not_issue() {
    let site = Site::sqlite();
    let mut ids = install(&site.url(), &region(1, 3)).lines(&["next", "segment"]);
    for config in [String::new(), region(0, 3), region(1, 2)] {
        let host = install(&site.url(), &config);
        let acts = ["next", "next order", "next segment", "next segment:segment", "next serial"];
        for act in acts.iter().chain(&["counter add users", "counter raise serial --to 9"]) {
            let said = refusal(&host, &Vec::from_iter(act.split(' ')));
            assert!(said.contains("set region = { index = 1, count = 3 }"), "{act}: {said}");
        }
        assert_eq!(info(&host)["region"], json!({"index": 1, "count": 3}));
        assert_eq!(host.json(&["counter", "list"]).len(), 1);
        host.lines(&["workers"]);
        host.lines(&["next", "uuid7"]);
    }
    let checked = Nivis::open(&site.url()).unwrap().check("segment");
    assert_eq!(checked.unwrap_err().kind(), ErrorKind::Conflict);
    ids.extend(
        install(&site.url(), "region = { index = 1, count = 3 }").lines(&["next", "segment"]),
    );
    assert_distinct(ids);
}

#[test]
fn a_store_becomes_a_region_until_it_has_been_used() {
    let (looked_at, used) = (Site::sqlite(), Site::sqlite());
    let plain = install(&looked_at.url(), "");
    let (before, idle) = (info(&plain), plain.serve());
    assert_eq!((&before["region"], &before["format"]), (&json!(null), &json!(1)));
    plain.lines(&["counter", "list"]);
    assert_eq!(install(&looked_at.url(), &region(0, 2)).lines(&["next", "segment"]), ["2"]);
    assert_eq!(info(&plain)["id"], before["id"]);
    assert!(take(&idle, "segment", 1).unwrap_err().contains("is region 0/2"));

    let plain = install(&used.url(), "");
    let mut ids = plain.lines(&["next", "snowflake"]);
    let said = refusal(&install(&used.url(), &region(0, 2)), &["next", "segment"]);
    assert!(said.contains("`nivis store move --to URL --region 0/2 --export FILE`"), "{said}");
    assert_eq!((&info(&plain)["region"], &info(&plain)["format"]), (&json!(null), &json!(1)));
    ids.extend(plain.lines(&["next", "snowflake"]));
    assert_distinct(ids);
}

#[test]
fn of_two_nodes_that_race_for_a_new_store_exactly_one_issues() {
    for _ in 0..20 {
        let site = Site::sqlite();
        let hosts = [String::new(), region(1, 2)].map(|config| install(&site.url(), &config));
        let outcomes = std::thread::scope(|scope| {
            let start = |host| {
                scope.spawn(move || run(&mut Installation::command(host, &["next", "segment"])))
            };
            hosts.each_ref().map(start).map(|thread| thread.join().unwrap())
        });
        let is_region = !info(&hosts[0])["region"].is_null();
        assert_eq!(outcomes.each_ref().map(Result::is_ok), [!is_region, is_region], "{outcomes:?}");
    }
}

#[test]
fn a_window_store_is_of_the_region_too() {
    let [main, windows, second, used] = [(); 4].map(|()| Site::sqlite());
    let with = |main: &Site, windows: &Site, region: &str| {
        install(&main.url(), &format!("window_store = {:?}\n{region}", windows.url()))
    };
    let host = with(&main, &windows, &region(0, 2));
    host.lines(&["next", "segment"]);
    assert_eq!(info(&host)["window_store"]["region"], json!({"index": 0, "count": 2}));
    host.lines(&["next", "snowflake"]);

    // A refusal by either store leaves the other as it was.
    assert!(refusal(&with(&second, &windows, &region(1, 2)), &["next"]).contains("is region 0/2"));
    install(&used.url(), "").lines(&["next", "segment"]);
    assert!(refusal(&with(&used, &second, &region(1, 2)), &["next"]).contains("has been used"));
    assert_eq!(info(&install(&second.url(), ""))["region"], json!(null));
}

#[test]
fn settings_that_leave_a_region_nothing_are_refused_at_load() {
    let site = Site::sqlite();
    let host =
        |table: &str| install(&site.url(), &format!("{}[generators.g]\n{table}", region(1, 2)));
    for (table, problem) in [
        ("kind = 'snowflake'\nworker_range = [0, 511]", "has only 512 to 1023"),
        ("kind = 'gene'\ndatacenter = 15", "has only 512 to 1023"),
        ("kind = 'snowflake'\nworker = 3\nprefix = 'x'", "has only 512 to 1023"),
        ("kind = 'order'\nlanes = 51", "fewer `lanes`"),
        ("kind = 'order'\nworker = 49\nlanes = 2", "has only 50 to 99"),
        ("kind = 'segment'\nincrement = 4\noffset = 2", "no factor in common with 2"),
        ("kind = 'serial'\npattern = 'A{seq:1}'\nincrement = 11", "none of those values"),
        ("kind = 'segment'\n[leaf]", "`segment = false`"),
    ] {
        let said = refusal(&host(table), &["next", "uuid4"]);
        assert!(said.contains("generators.g") && said.contains(problem), "{table}: {said}");
    }
    for table in [
        "kind = 'snowflake'\nworker_range = [0, 512]",
        "kind = 'snowflake'\ndatacenter = 16\nworker = 0",
    ] {
        let id: u64 = host(table).lines(&["next", "g"])[0].parse().unwrap();
        assert_eq!(id >> 12 & 1023, 512);
    }
    let beside_leaf = |table| install(&site.url(), &format!("{}[leaf]\n{table}", region(1, 2)));
    assert!(refusal(&beside_leaf(""), &["next", "segment"]).contains("`segment = false`"));
    assert_eq!(beside_leaf("segment = false").lines(&["next", "segment"]), ["1"]);

    for (config, problem) in [
        (region(2, 2), "from 0 to 1"),
        (region(0, 1), "from 2 to 1024"),
        ("region = { index = 0 }".to_owned(), "give both keys"),
    ] {
        assert!(refusal(&install(&site.url(), &config), &["next"]).contains(problem), "{config}");
    }
    // The built-in `order` has 100 worker ids.
    let site = Site::sqlite();
    let crowded = install(&site.url(), &region(7, 101));
    assert_eq!(crowded.lines(&["next", "segment"]), ["7"]);
    assert!(refusal(&crowded, &["next", "order"]).contains("need a worker id each"));
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn an_emptied_store_is_still_its_region() {
    let server = Server::redis("");
    let (host, plain) = (install(server.url(), &region(1, 2)), install(server.url(), ""));
    let is_region = || {
        let shown = info(&plain);
        assert_eq!((&shown["region"]["index"], &shown["format"]), (&json!(1), &json!(2)));
        assert!(refusal(&plain, &["next", "segment"]).contains("is region 1/2"));
    };
    let mut node = host.serve();
    host.lines(&["counter", "add", "thirds", "--increment", "3", "--ordering", "strict"]);
    let mut ids = take(&node, "thirds", 100).unwrap();
    server.redis_cli(&["FLUSHALL"]).unwrap();
    assert!(take(&node, "thirds", 1).is_err());
    eventually("the tag", || host.json(&["counter", "list"]).pop().ok_or("not written back"));
    assert!(info(&host)["marks"]["lost_writes"].is_string());
    is_region();
    node.stop();
    host.lines(&["store", "recover", "--margin", "1000"]);
    ids.extend(host.lines(&["next", "thirds", "-n", "100"]));
    assert!(ids.iter().all(|id| id.parse::<u64>().unwrap() % 6 == 3), "{ids:?}");
    assert_distinct(ids);

    server.redis_cli(&["FLUSHALL"]).unwrap();
    host.lines(&["store", "recover", "--margin", "1000"]);
    is_region();
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_first_release_keeps_out_of_a_region_and_its_stores_cannot_become_one() {
    let (ours, theirs) = (Site::sqlite(), Site::sqlite());
    let old = |site: &Site| Installation::baseline(&format!("store = {:?}", site.url()));
    let _node = install(&ours.url(), &region(0, 2)).serve();
    for name in ["snowflake", "segment", "serial"] {
        assert!(refusal(&old(&ours), &["next", name]).contains("format 2"));
    }

    let host = install(&theirs.url(), &region(0, 2));
    info(&host);
    let mut ids = old(&theirs).lines(&["next", "segment"]);
    assert!(refusal(&host, &["next", "segment"]).contains("has been used"));
    ids.extend(old(&theirs).lines(&["next", "segment"]));
    assert_distinct(ids);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn an_account_that_keeps_no_records_can_have_no_region_and_no_increment() {
    let server = Server::mariadb(&[]);
    server.sql(&format!(
        "CREATE TABLE leaf_alloc (biz_tag varchar(128) PRIMARY KEY, max_id bigint, step int,
           description varchar(256), update_time timestamp DEFAULT CURRENT_TIMESTAMP);
         INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('users', 1, 10);
         CREATE USER leaf@'127.0.0.1' IDENTIFIED BY '{}';
         GRANT SELECT, INSERT, UPDATE ON leaf_alloc TO leaf@'127.0.0.1'",
        nivis_testkit::SQL_PASSWORD
    ));
    let (_, place) = server.url().split_once('@').unwrap();
    let url = format!("mysql://leaf:{}@{place}", nivis_testkit::SQL_PASSWORD);
    let strided = "[generators.users]\nkind = 'segment'\nincrement = 2";
    for config in [&region(0, 2), strided] {
        let said = refusal(&install(&url, config), &["next", "users"]);
        assert!(said.contains("apply `nivis schema`"), "{said}");
    }
    assert_eq!(install(&url, "").lines(&["next", "users"]), ["1"]);
}
