//! Stores that are restored or flushed, and counters that are edited or deleted.

use std::process::Command;

use nivis::store;
use nivis_testkit::{Installation, Node, eventually, run};
use serde_json::{Value, json};

use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take};

const CONFIG: &str = r#"
    [generators.events]
    kind = "snowflake"
    window = "3s"
    max_skew = "4s"
    [generators.trend]
    kind = "segment"
    step = 100
    max_step = 100
    [generators.strict]
    kind = "segment"
    ordering = "strict"
    [generators.invoices]
    kind = "serial"
    pattern = "INV{yyyy}-{key}-{seq:6}"
"#;

const COUNTED: [&str; 4] = ["trend", "strict", "invoices?key=UK", "invoices?key=DE"];

/// Each ID with the name of its generator, since two generators may issue the same number.
fn issue(node: &Node, names: &[&'static str]) -> Vec<(&'static str, String)> {
    let of =
        |name| eventually(name, || take(node, name, 150)).into_iter().map(move |id| (name, id));
    names.iter().copied().flat_map(of).collect()
}

fn marks(host: &Installation) -> Value {
    host.json(&["store", "info"])[0]["marks"].take()
}

/// The tables of a SQL store.
fn tables(site: &Site) -> &'static [&'static str] {
    match site {
        Site::Sqlite(_) => &["nivis_records", "nivis_counters"],
        _ if site.url().starts_with("mysql") => &["nivis_records", "nivis_serials", "leaf_alloc"],
        _ => &["nivis_records", "nivis_serials", "nivis_segments"],
    }
}

fn execute(site: &Site, sql: &str) {
    match site {
        Site::Sqlite(_) => site.sqlite_connection().execute_batch(sql).unwrap(),
        _ => drop(site.server().unwrap().sql(sql)),
    }
}

fn back_up(site: &Site) {
    match site {
        Site::Redis(server) => {
            let copy = "for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', 1) end";
            server.redis_cli(&["EVAL", copy, "0"]).unwrap();
        }
        Site::ZooKeeper(server) => site.while_frozen(|| {
            let mut copy = Command::new("cp");
            run(copy.args(["-a", "version-2", "backup"]).current_dir(server.folder())).unwrap();
        }),
        _ => tables(site).iter().for_each(|table| {
            execute(site, &format!("CREATE TABLE old_{table} AS SELECT * FROM {table}"));
        }),
    }
}

fn restore(site: &Site) {
    match site {
        Site::Redis(server) => drop(server.redis_cli(&["SWAPDB", "0", "1"]).unwrap()),
        Site::ZooKeeper(server) => site.while_killed(|| {
            let data = server.folder().join("version-2");
            std::fs::remove_dir_all(&data).unwrap();
            std::fs::rename(server.folder().join("backup"), data).unwrap();
        }),
        _ => {
            let put_back = |t| format!("DELETE FROM {t}; INSERT INTO {t} SELECT * FROM old_{t};");
            let statements: String = tables(site).iter().map(put_back).collect();
            execute(site, &format!("BEGIN; {statements} COMMIT;"));
        }
    }
}

/// Waits until the node has written a pulse that the store did not have a moment ago.
fn await_pulse(site: &Site) {
    let store = eventually("the store", || store::open(&site.url()));
    let before = eventually("the pulses", || store.list("pulses"));
    for _ in 0..2 {
        // The second shows that the first was acknowledged.
        let last = eventually("the pulses", || store.list("pulses"));
        eventually("a pulse", || match store.list("pulses") {
            Ok(pulses) if pulses != before && pulses != last => Ok(()),
            other => Err(other),
        });
    }
}

/// Every counter is refused, on the node and in a new process, with the remedy.
fn assert_stopped(host: &Installation, node: &Node) {
    eventually("the mark", || {
        marks(host)["lost_writes"].as_str().map(drop).ok_or_else(|| node.log())
    });
    for name in ["trend", "strict", "segment", "serial"] {
        let said = refusal(host, &["next", name]);
        assert!(said.contains("run `nivis store recover`"), "{name}: {said}");
    }
    for name in COUNTED {
        let said = eventually("a refusal", || take(node, name, 1).err().ok_or(name));
        assert!(said.contains("nivis store recover"), "{name}: {said}");
    }
    assert!(node.get("/metrics").body.contains("\nnivis_store_lost_writes 1\n"));
    assert_eq!(node.get("/readyz").json()["status"], "degraded");
}

on_every_store!(a_restored_backup_stops_every_counter_until_it_is_recovered);

fn a_restored_backup_stops_every_counter_until_it_is_recovered(site: &Site) {
    let host = install(&site.url(), CONFIG);
    let node = host.serve();
    // The backup never knows the key DE.
    let mut ids = issue(&node, &["events", "trend", "strict", "invoices?key=UK"]);
    back_up(site);
    ids.extend(issue(&node, &COUNTED));
    // Nor does any running node remember these.
    ids.extend(host.lines(&["next", "segment", "-n", "500"]).into_iter().map(|id| ("segment", id)));
    await_pulse(site);
    restore(site);

    // Nobody asks the node for anything, so it is the pulse that notices.
    assert_stopped(&host, &node);
    ids.extend(issue(&node, &["events"]));
    host.lines(&["store", "recover", "--margin", "5000", "--serial-margin", "1000"]);
    assert_eq!(marks(&host), json!({ "lost_writes": null, "fallen": [] }));

    let second = eventually("the lost windows to run out", || {
        Node::try_start(&mut host.command(&["serve", "--http", "127.0.0.1:0"]))
    });
    for node in [&second, &node] {
        ids.extend(issue(node, &[&COUNTED[..], &["events", "segment"]].concat()));
    }
    assert_distinct(ids);
    assert_eq!(marks(&host)["lost_writes"], Value::Null, "{}", node.log());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn one_node_that_notices_a_flush_stops_the_whole_store() {
    let site = Site::redis();
    let host = install(&site.url(), &CONFIG.replace("3s", "1h"));
    let node = host.serve();
    let id = host.json(&["store", "info"])[0]["id"].take();
    let mut ids = issue(&node, &COUNTED);
    site.server().unwrap().redis_cli(&["FLUSHALL"]).unwrap();

    assert!(take(&node, "strict", 1).unwrap_err().contains("nivis store recover"));
    assert_stopped(&host, &node);
    assert!(refusal(&host, &["counter", "add", "new"]).contains("nivis store recover"));
    assert!(refusal(&host, &["next", "events"]).contains("start this generator after that"));
    assert_eq!(host.json(&["store", "info"])[0]["id"], id);

    host.lines(&["store", "recover", "--margin", "1000"]);
    ids.extend(issue(&node, &COUNTED));
    assert_distinct(ids);
    assert!(refusal(&host, &["next", "events"]).contains("start this generator after that"));
}

#[test]
fn without_a_recovery_the_same_restore_repeats_ids() {
    let site = Site::sqlite();
    let host = install(&site.url(), CONFIG);
    host.lines(&["next", "strict"]);
    back_up(&site);
    let lost = host.lines(&["next", "strict", "-n", "10"]);
    restore(&site);
    assert_eq!(host.lines(&["next", "strict", "-n", "10"]), lost);

    restore(&site);
    host.lines(&["store", "recover", "--margin", "10"]);
    assert_eq!(host.lines(&["next", "strict"]), ["12"]);
}

#[test]
fn a_recovery_leaves_later_periods_to_start_from_one() {
    let site = Site::sqlite();
    let yearless = "[generators.daily]\nkind = 'serial'\npattern = 'D{MM}{dd}-{seq:6}'";
    let host = install(&site.url(), &format!("{CONFIG}\n{yearless}"));
    host.lines(&["store", "recover", "--margin", "5000", "--serial-margin", "70"]);
    assert!(host.lines(&["next", "invoices", "--key", "UK"])[0].ends_with("-000071"));
    host.lines(&["counter", "add", "unknown"]);
    let said = refusal(&host, &["counter", "add", "chosen", "--start", "9"]);
    assert!(said.contains("more than 5000"), "{said}");
    host.lines(&["counter", "add", "chosen", "--start", "5009"]);
    assert_eq!(
        [host.lines(&["next", "unknown"]), host.lines(&["next", "chosen"])],
        [["5001"], ["5009"]]
    );

    let config = nivis::Config::from_file(host.folder().join("nivis.toml")).unwrap();
    let clock = nivis::ManualClock::new(nivis::UnixMs(4_000_000_000_000));
    let later = nivis::Builder::from(config).clock(clock).open().unwrap();
    let next = |name, key| later.serial(name).unwrap().next_id(key).unwrap();
    assert_eq!(next("invoices", Some("UK")), "INV2096-UK-000001");
    // The store may have lost this very text, printed in an earlier year.
    assert_eq!(next("daily", None), "D1002-000071");
}

/// Restores and recovers the store in one moment, as it seems to a node that was kept away.
fn recover_behind_the_back_of(node: &Node, site: &Site, host: &Installation) {
    site.while_frozen(|| node.signal(libc::SIGSTOP));
    restore(site);
    host.lines(&["store", "recover", "--margin", "1000"]);
}

#[test]
fn a_node_that_was_kept_away_drops_its_ranges_and_goes_on_with_counters_that_the_backup_lacks() {
    let site = Site::sqlite();
    let host = install(&site.url(), CONFIG);
    let node = host.serve();
    back_up(&site);
    host.lines(&["counter", "add", "late", "--step", "400"]);
    let names = [&COUNTED[..], &["late"]].concat();
    let mut ids = issue(&node, &names);
    await_pulse(&site);
    recover_behind_the_back_of(&node, &site, &host);
    host.lines(&["counter", "add", "late", "--start", "1150"]);
    ids.extend(host.lines(&["next", "late", "-n", "500"]).into_iter().map(|id| ("late", id)));
    node.signal(libc::SIGCONT);

    eventually("the news", || node.log().contains("was recovered").then_some(()).ok_or(()));
    await_pulse(&site);
    let resumed = issue(&node, &names);
    let sequence = |id: &str| id.rsplit('-').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(resumed.iter().find(|(_, id)| sequence(id) <= 1000), None);
    assert_distinct([ids, resumed].concat());
    assert_eq!(marks(&host), json!({ "lost_writes": null, "fallen": [] }));
}

#[test]
fn counters_that_meet_the_loss_before_the_pulse_does_resume_as_they_were() {
    for first in ["odd", "invoices?key=DE", "strict"] {
        let site = Site::sqlite();
        let host = install(&site.url(), CONFIG);
        let node = host.serve();
        let mut ids = issue(&node, &["strict"]);
        back_up(&site);
        let add = "counter add odd --increment 2 --offset 1 --ordering strict --step 7";
        host.lines(&add.split(' ').collect::<Vec<_>>());
        let names = ["odd", "invoices?key=DE", "strict"];
        ids.extend(issue(&node, &names));
        await_pulse(&site);
        restore(&site);
        for name in [first].iter().chain(&names) {
            assert!(take(&node, name, 1).is_err(), "{name}");
        }
        assert_stopped(&host, &node);

        host.lines(&["store", "recover", "--margin", "1000"]);
        ids.extend(issue(&node, &names));
        assert_distinct(ids);
        assert_eq!(marks(&host), json!({ "lost_writes": null, "fallen": [] }), "{first}");
        let odd = host.json(&["counter", "list"]).remove(0);
        assert_eq!((&odd["ordering"], &odd["step"]), (&json!("strict"), &json!(7)));
        assert!(
            host.lines(&["next", "odd", "-n", "4"])
                .iter()
                .all(|id| id.ends_with(['1', '3', '5', '7', '9']))
        );
    }
}

#[test]
fn a_recovery_beside_a_busy_node_leaves_no_counter_fallen() {
    let site = Site::sqlite();
    let host = install(&site.url(), CONFIG);
    let node = host.serve();
    let one = |key: usize| take(&node, &format!("invoices?key=K{key}"), 1);
    let each = || (0..200).flat_map(|key| eventually("a number", || one(key)));
    let mut ids: Vec<_> = each().collect();
    std::thread::scope(|scope| {
        let recovery = scope.spawn(|| host.lines(&["store", "recover", "--margin", "1000"]));
        while !recovery.is_finished() {
            ids.extend(one(0).into_iter().flatten());
        }
    });
    ids.extend(each());
    assert_distinct(ids);
    assert_eq!(marks(&host), json!({ "lost_writes": null, "fallen": [] }));
}

#[test]
fn a_recovery_fills_no_serial_and_revives_no_deleted_counter() {
    let site = Site::sqlite();
    let host = install(&site.url(), CONFIG);
    host.lines(&["next", "strict", "-n", "5000"]);
    edit_strict(&site, None);
    assert!(refusal(&host, &["next", "strict"]).contains("vanished"));

    let said = refusal(&host, &["store", "recover", "--margin", "1000000"]);
    assert!(
        said.contains("\"invoices\" ends at 999999") && said.contains("--serial-margin"),
        "{said}"
    );
    assert_eq!(marks(&host)["lost_writes"], Value::Null);
    host.lines(&["store", "recover", "--margin", "100", "--serial-margin", "600000"]);
    assert!(refusal(&host, &["next", "strict"]).contains("vanished"));
    assert!(refusal(&host, &["store", "recover", "--margin", "600000"]).contains("1200000"));
    host.lines(&["store", "recover", "--margin", "600000", "--may-fill-serials"]);
    assert!(refusal(&host, &["next", "invoices", "--key", "UK"]).contains("period full"));
}

#[test]
fn a_mistyped_bound_can_be_corrected_and_an_id_to_stay_above_costs_no_wait() {
    let site = Site::sqlite();
    let host = install(
        &site.url(),
        &CONFIG.replace("window =", "above = '4000000000000000000'\nwindow ="),
    );
    host.lines(&["store", "recover", "--margin", "1", "--ahead", "1000h"]);
    host.lines(&["store", "recover", "--margin", "1"]);
    let said = refusal(&host, &["next", "events"]);
    let today = jiff::Timestamp::now().to_string();
    assert!(
        said.contains("last until") && !said.contains(&format!("until {}", &today[..10])),
        "{said}"
    );
    host.lines(&["store", "recover", "--margin", "1", "--ahead", "0"]);
    eventually("an ID", || run(&mut host.command(&["next", "events"])));
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_first_release_does_not_start_on_a_recovered_store() {
    let site = Site::sqlite();
    let old = Installation::baseline(&format!("store = {:?}\n{CONFIG}", site.url()));
    old.lines(&["next", "strict"]);
    install(&site.url(), CONFIG).lines(&["store", "recover", "--margin", "10"]);
    assert!(refusal(&old, &["next", "serial"]).contains("upgrade nivis"));
}

/// Sets the tag `strict` back to `next`, or deletes it, as an administrator might.
fn edit_strict(site: &Site, next: Option<u64>) {
    match (site, next) {
        (Site::Redis(server), _) => {
            let (command, value) =
                next.map_or(("HDEL", "step:strict".into()), |n| ("HSET", n.to_string()));
            server.redis_cli(&[command, "nivis:segment", "next:strict", &value]).unwrap();
        }
        (Site::ZooKeeper(server), _) => {
            let hash = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
            let path = format!(
                "/nivis/segment/{:02x}/strict",
                "strict".bytes().fold(0x811c_9dc5, hash) & 0xff
            );
            let set = |next| format!(r#"set {path} {{"next":{next},"step":1000}}"#);
            server.zookeeper_cli(&next.map_or(format!("delete {path}"), set));
        }
        _ => {
            let (table, name, value) = match *tables(site).last().unwrap() {
                "leaf_alloc" => ("leaf_alloc", "biz_tag", "max_id"),
                table => (table, "name", "next_value"),
            };
            let verb = next.map_or(format!("DELETE FROM {table}"), |n| {
                format!("UPDATE {table} SET {value} = {n}")
            });
            execute(site, &format!("{verb} WHERE {name} = 'strict'"));
        }
    }
}

on_every_store!(one_edited_tag_stops_on_every_node_at_once_and_stops_nothing_else);

fn one_edited_tag_stops_on_every_node_at_once_and_stops_nothing_else(site: &Site) {
    let host = install(&site.url(), CONFIG);
    let (behind, ahead) = (host.serve(), host.serve());
    let mut ids = [issue(&behind, &COUNTED), issue(&ahead, &COUNTED)].concat();
    await_pulse(site);
    // Above all that the first node has seen, so only the second can tell.
    edit_strict(site, Some(200));
    assert!(take(&ahead, "strict", 1).unwrap_err().contains("nivis counter raise"));
    assert!(take(&behind, "strict", 1).unwrap_err().contains("nivis counter raise"));
    assert_eq!(marks(&host), json!({ "lost_writes": null, "fallen": ["strict"] }));
    ids.extend(issue(&behind, &["trend", "invoices?key=UK"]));

    host.lines(&["counter", "raise", "strict", "--to", "1000"]);
    ids.extend([issue(&behind, &COUNTED), issue(&ahead, &COUNTED)].concat());
    assert_distinct(ids);
}

on_every_store!(a_deleted_counter_is_not_made_again);

fn a_deleted_counter_is_not_made_again(site: &Site) {
    let host = install(&site.url(), CONFIG);
    let mut ids = host.lines(&["next", "strict", "-n", "50"]);
    edit_strict(site, None);

    let listed = host.json(&["counter", "list"]);
    assert_eq!((&listed[0]["name"], &listed[0]["vanished"]), (&json!("strict"), &json!(true)));
    assert!(host.lines(&["counter", "list"])[1].contains("VANISHED"));
    assert!(refusal(&host, &["counter", "add", "strict"]).contains("nivis counter raise"));
    assert!(refusal(&host, &["next", "strict"]).contains("vanished"));

    assert!(refusal(&host, &["counter", "raise", "strict", "--to", "1"]).contains("highest ID"));
    host.lines(&["counter", "raise", "strict", "--to", "51"]);
    ids.extend(host.lines(&["next", "strict", "-n", "50"]));
    assert_distinct(ids);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_counter_that_the_first_release_defined_and_never_made_is_still_made() {
    let site = Site::sqlite();
    let old = Installation::baseline(&format!("store = {:?}\n{CONFIG}", site.url()));
    let node = old.serve();
    let host = install(&site.url(), CONFIG);
    assert_eq!(host.lines(&["next", "strict"]), ["1"]);
    assert_eq!(take(&node, "strict", 1).unwrap(), ["2"]);

    // The mark is one that the first release reads too.
    edit_strict(&site, None);
    assert!(refusal(&old, &["next", "strict"]).contains("vanished"));
}
