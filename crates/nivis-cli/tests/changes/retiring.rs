//! A retired counter stays stopped and raises no alarm, and a new step reaches running nodes.

use nivis_testkit::{Installation, Node, eventually, run};
use serde_json::json;

use crate::redis::Redis;
use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take, words};

const USERS: &str = "[generators.users]\nkind = 'segment'\n";
const AUTO: &str = "[server]\nauto_create = true\n";

#[track_caller]
fn assert_retired(said: &str) {
    assert!(said.contains("is retired"), "{said}");
}

/// Waits until a node that is asked for nothing has dropped what it held.
#[track_caller]
fn await_retirement(node: &Node, name: &str) {
    eventually("the node to hear of it", || {
        let report = node.get("/v1/generators").json();
        let mut all = report["generators"].as_array().unwrap().iter();
        all.any(|it| it["name"] == name && it["state"] == "retired").then_some(()).ok_or("not yet")
    });
}

/// What the command prints, and what it says on stderr.
fn retire(host: &Installation, name: &str) -> (String, String) {
    let output = host.command(&["counter", "retire", name]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap().trim().to_owned()).into()
}

on_every_store!(beside_a_running_node_and_through_a_move);
fn beside_a_running_node_and_through_a_move(site: &Site) {
    let (host, bare) = (install(&site.url(), USERS), install(&site.url(), ""));
    let node = host.serve();
    let mut ids = take(&node, "users", 1).unwrap();
    assert_eq!(
        bare.lines(&words("counter set-step users 50000")),
        ["the step of users is now 50000"]
    );
    ids.extend(take(&node, "users", 1001).unwrap());
    assert_distinct(ids);
    let said = bare.lines(&words("counter retire users")).remove(0);
    let next = said.strip_prefix("retired users: all its values are below ").unwrap();
    assert!(next.parse::<u64>().unwrap() > 51_000, "the node kept its old step: {said}");
    await_retirement(&node, "users");
    assert_retired(&take(&node, "users", 1).unwrap_err());
    assert_eq!(node.get("/v1/ids/segment:users").status, 404);
    assert_eq!(node.get("/readyz").json(), json!({"status": "ready", "causes": []}));
    assert!(!node.log().lines().any(|line| line.contains("users") && !line.contains("INFO")));
    drop(node);

    let target = Site::sqlite();
    host.lines(&["store", "move", "--to", &target.url()]);
    let new = install(&target.url(), USERS);
    assert_retired(&refusal(&new, &words("next users")));
    let listed = new.json(&words("counter list")).remove(0);
    assert_eq!(
        ["next", "step", "retired", "fallen"].map(|field| listed[field].clone()),
        [json!(next), json!(50000), json!(true), json!(false)]
    );
    let log = new.json(&words("changes list"));
    assert_eq!(
        Vec::from_iter(log.iter().map(|it| json!([it["action"], it["outcome"]]))),
        ["store move", "counter retire", "counter set-step"].map(|action| json!([action, "done"]))
    );
}

#[test]
fn nothing_starts_its_name_again_and_nothing_complains() {
    let site = Site::sqlite();
    let (host, auto) = (install(&site.url(), USERS), install(&site.url(), AUTO));
    host.lines(&words("next users"));
    // More than doctor tries, so that they would crowd out a counter that needs it.
    let nivis = nivis::Nivis::open(&site.url()).unwrap();
    for i in 0..25 {
        nivis.add_counter(&format!("old{i}"), nivis::NewCounter::default()).unwrap();
        nivis.retire_counter(&format!("old{i}"), None).unwrap();
    }
    drop(nivis);
    host.lines(&words("counter retire users"));
    let node = auto.serve();
    let acts: [&dyn Fn(); 4] = [
        &|| {},
        &|| drop(host.lines(&words("counter retire users"))),
        &|| drop(host.lines(&words("store recover --margin 10"))),
        &|| site.sqlite_connection().execute_batch("DELETE FROM nivis_counters").unwrap(),
    ];
    for act in acts {
        act();
        for line in [
            "next users",
            "counter add users",
            "counter add users --start 5000",
            "counter raise users --to 5000",
            "counter set-step users 5",
        ] {
            assert_retired(&refusal(&host, &words(line)));
        }
        let fresh = auto.serve();
        for node in [&node, &fresh] {
            assert_retired(&Redis::connect(node).ask("INCR users"));
        }
        let row = host.lines(&words("counter list")).pop().unwrap();
        assert!(row.contains(" users ") && row.ends_with("retired"), "{row}");
        let report = host.command(&["doctor"]).output().unwrap();
        let report = String::from_utf8(report.stdout).unwrap();
        assert!(report.contains("users: its counter is retired"), "{report}");
        assert!(!report.contains("old1") && !report.contains("vanished"), "{report}");
    }
}

#[test]
fn a_vanished_tag_can_be_retired_in_place_of_being_raised() {
    let site = Site::sqlite();
    let host = install(&site.url(), USERS);
    let node = host.serve();
    take(&node, "users", 1).unwrap();
    site.sqlite_connection().execute_batch("DELETE FROM nivis_counters").unwrap();
    assert!(take(&node, "users", 5000).unwrap_err().contains("vanished"));
    let (printed, said) = retire(&host, "users");
    assert!(printed == "retired users" && said.contains("well above the highest ID"), "{said}");
    await_retirement(&node, "users");
    assert_eq!(node.get("/readyz").json()["status"], "ready");
    host.lines(&["doctor"]);
    assert!(refusal(&host, &words("counter retire usres")).contains("no counter"));
}

#[test]
fn a_successor_that_is_made_as_advised_repeats_nothing_in_any_region() {
    let sites = [(); 2].map(|()| Site::sqlite());
    let hosts = [0, 1].map(|index| {
        install(&sites[index].url(), &format!("region = {{ index = {index}, count = 2 }}"))
    });
    let (mut ids, mut start, mut flags) = (Vec::new(), 0, String::new());
    for (host, count) in hosts.iter().zip(["10", "3000"]) {
        host.lines(&words("counter add old --increment 3 --offset 1"));
        ids.extend(host.lines(&["next", "old", "-n", count]));
        let (printed, said) = retire(host, "old");
        assert!(said.contains("at the highest value that they print"), "{said}");
        start = printed.rsplit(' ').next().unwrap().parse::<u64>().unwrap().max(start);
        flags = said.split('`').nth(1).unwrap().to_owned();
        assert!(refusal(host, &words("next old")).contains("must start above every value in use"));
    }
    for host in &hosts {
        host.lines(&words(&format!("counter add new --start {start} {flags}")));
        ids.extend(host.lines(&words("next new -n 3000")));
    }
    assert!(ids.iter().all(|id| id.parse::<u64>().unwrap() % 3 == 1));
    assert_distinct(ids);
}

#[test]
fn a_recovery_raises_the_bound_of_a_counter_that_was_retired_after_the_loss() {
    let site = Site::sqlite();
    let host = install(&site.url(), USERS);
    let mut ids = host.lines(&words("next users -n 9000"));
    site.sqlite_connection().execute_batch("UPDATE nivis_counters SET next_value = 1001").unwrap();
    assert!(retire(&host, "users").0.ends_with("below 1001"));
    host.lines(&words("store recover --margin 100000 --serial-margin 1"));
    assert!(retire(&host, "users").0.ends_with("below 101001"));
    host.lines(&words("counter add new --start 101001"));
    ids.extend(host.lines(&words("next new -n 9000")));
    assert_distinct(ids);
}

#[test]
fn a_fall_that_is_found_during_the_retirement_leaves_no_bound() {
    let site = Site::sqlite();
    let host = install(&site.url(), USERS);
    host.lines(&words("next users"));
    let fall = r#"CREATE TRIGGER fall AFTER INSERT ON nivis_records WHEN NEW.grp = 'changes' BEGIN
        UPDATE nivis_records SET body = '{"format":1,"state":"fallen","seen":9001}'
        WHERE grp = 'marks' AND body LIKE '%"to":1}'; END"#;
    site.sqlite_connection().execute_batch(fall).unwrap();
    assert_eq!(retire(&host, "users").0, "retired users");
}

#[test]
fn a_key_that_can_expire_does_not_restart_a_renamed_segment_that_was_removed() {
    let site = Site::sqlite();
    let renamed = format!("[generators.customers]\nkind = 'segment'\n{USERS}space = 'customers'");
    assert_eq!(install(&site.url(), &renamed).lines(&words("next users")), ["1"]);
    let node = install(&site.url(), crate::expiry::RESTART).serve();
    let refused = "-ERR \"users\" is a generator that counts on the tag";
    Redis::connect(&node).expect(&[
        ("INCR users", refused),
        ("INCR segment:users", refused),
        ("SET users 0", refused),
        ("INCR other", ":1"),
    ]);
}

#[test]
fn a_serial_is_retired_one_counter_at_a_time_and_a_ledger_never() {
    let site = Site::sqlite();
    let serial = |name, rest| format!("[generators.{name}]\nkind = 'serial'\npattern = {rest}\n");
    let config = [
        serial("shops", "'S-{key}-{seq:3}'"),
        serial("dated", "'D{yyyy}-{seq:3}'"),
        serial("books", "'B{seq:3}'\nledger = true"),
    ];
    let (host, bare) = (install(&site.url(), &config.concat()), install(&site.url(), ""));
    let node = host.serve();
    let dated = take(&node, "dated", 1).unwrap()[0].replace("-001", "-{}");
    for name in ["shops?key=UK", "shops?key=DE", "books"] {
        take(&node, name, 1).unwrap();
    }
    for (host, name, why) in [
        (&host, "shops", "for each key"),
        (&host, "dated", "for each period"),
        (&host, "books", "a ledger"),
        (&bare, "B{}", "a ledger"),
    ] {
        assert!(refusal(host, &["counter", "retire", name]).contains(why), "{name}");
    }
    host.lines(&words("counter retire shops --key UK"));
    bare.lines(&["counter", "retire", &dated]);
    for name in ["shops?key=UK", "dated"] {
        assert_retired(&take(&node, name, 1).unwrap_err());
    }
    assert_eq!(take(&node, "shops?key=DE", 1).unwrap(), ["S-DE-002"]);
    assert_eq!(take(&node, "books", 1).unwrap(), ["B002"]);
    assert_eq!(node.get("/readyz").json()["status"], "ready");
    host.lines(&["doctor"]);
}

#[test]
fn a_witness_brings_back_a_retirement_a_step_and_the_log() {
    let [store, witness] = [(); 2].map(|()| Site::sqlite());
    let paired = format!("witness = {:?}\n", witness.url());
    let first = install(&store.url(), &format!("{paired}{USERS}"));
    for line in
        ["next users", "counter add kept", "counter set-step kept 7", "counter retire users"]
    {
        first.lines(&words(line));
    }
    let id = first.json(&words("store info"))[0]["id"].clone();
    let tied = install(&store.url(), &format!("{paired}store_id = {id}\n{USERS}"));
    let wipe = "DELETE FROM nivis_records; DELETE FROM nivis_counters";
    let go_back = r#"UPDATE nivis_counters SET next_value = 1 WHERE name = 'users';
        UPDATE nivis_records SET body = '{"format":1,"state":"raised","to":0}'
        WHERE grp = 'marks' AND name = 'segment:users'"#;
    for (lost, how) in [(&store, go_back), (&store, wipe), (&witness, wipe), (&store, wipe)] {
        lost.sqlite_connection().execute_batch(how).unwrap();
        assert_retired(&refusal(&tied, &words("next users")));
        tied.lines(&words("store sync"));
        assert_eq!(tied.json(&words("counter list"))[0]["step"], 7);
        let log = tied.json(&words("changes list users"));
        assert_eq!((log.len(), &log[0]["outcome"]), (1, &json!("done")));
    }
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_last_release_finds_it_full_and_goes_on_with_the_rest() {
    let site = Site::sqlite();
    let config = format!("store = {:?}\n{AUTO}{USERS}ordering = 'strict'", site.url());
    let (old, host) = (Installation::baseline(&config), install(&site.url(), ""));
    let node = old.serve();
    take(&node, "users", 5).unwrap();
    host.lines(&words("counter add other"));
    host.lines(&words("counter retire users"));
    assert!(take(&node, "users", 1).unwrap_err().contains("exhausted"));
    assert_eq!(old.lines(&words("next other")), ["1"]);
    assert_eq!(old.json(&words("counter list")).len(), 2);

    let delete = "DELETE FROM nivis_counters WHERE name = 'users'";
    site.sqlite_connection().execute_batch(delete).unwrap();
    for line in ["next users", "counter add users", "counter raise users --to 9"] {
        refusal(&old, &words(line));
    }
    assert!(Redis::connect(&node).ask("INCR users").starts_with('-'));
    assert_eq!(host.json(&words("counter list"))[1]["retired"], true);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn leaf_follows_a_step_and_fails_on_a_retired_tag() {
    let site = Site::mariadb();
    let (server, host) = (site.server().unwrap(), install(&site.url(), ""));
    let refill = "UPDATE ids.leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'pay'";
    host.lines(&words("counter add pay"));
    host.lines(&words("counter set-step pay 70"));
    server.sql(refill);
    assert_eq!(
        host.lines(&words("counter retire pay")),
        ["retired pay: all its values are below 71"]
    );
    for mode in ["", "STRICT_ALL_TABLES"] {
        let said =
            run(&mut server.sql_client(&format!("SET sql_mode = '{mode}'; {refill}"))).unwrap_err();
        assert!(said.contains("out of range"), "{said}");
    }
}
