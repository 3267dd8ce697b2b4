//! Every act of an operator is recorded, and a raise that leaves little must be confirmed.

use std::process::Output;

use nivis_testkit::{Installation, SQL_PASSWORD};
use serde_json::{Value, json};

use crate::expiry::RESTART;
use crate::redis::Redis;
use crate::site::Site;
use crate::{assert_distinct, install, refusal, words};

const SERIALS: &str = "[generators.ids]\nkind = 'serial'\npattern = 'A{yyyy}-{seq:4}'\n\
    [generators.books]\nkind = 'serial'\npattern = 'B{seq:4}'\nledger = true\n";

fn log(host: &Installation, more: &str, fields: &[&str]) -> Vec<String> {
    let line = |change: &Value| {
        Vec::from_iter(fields.iter().map(|field| change[field].as_str().unwrap_or("-"))).join(" | ")
    };
    host.json(&words(&format!("changes list {more}"))).iter().rev().map(line).collect()
}

fn output(host: &Installation, user: &str, arguments: &[&str]) -> (String, String) {
    let Output { status, stdout, stderr } =
        host.command(arguments).env("USER", user).output().unwrap();
    let [printed, said] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success(), "{arguments:?}: {said}");
    (printed, said)
}

#[test]
fn each_command_that_changes_the_store_says_who_what_and_from_what() {
    let [site, witness, windows, target] = [(); 4].map(|()| Site::sqlite());
    let host = install(&site.url(), SERIALS);
    let paired = install(&site.url(), &format!("witness = {:?}\n{SERIALS}", witness.url()));
    let apart = install(&site.url(), &format!("window_store = {:?}", windows.url()));
    let to = target.url();
    for (host, line) in [
        (&host, "counter add users --start 5 --increment 2"),
        (&host, "counter raise users --to 900"),
        (&host, "counter set-step users 20"),
        (&host, "counter set-ordering users strict"),
        (&host, "counter retire users"),
        (&host, "next books"),
        (&host, "ledger void books B0001 --reason typo"),
        (&host, "counter raise books --to 7"),
        (&host, "ledger prune books --before 2025-01-01"),
        (&host, "counter prune ids --before 2025-06-30 --dry-run"),
        (&host, "counter prune ids --before 2025-06-30 --writers-stopped"),
        (&host, "store recover --margin 10"),
        (&paired, "store sync"),
        (&paired, "store sync"),
        (&paired, "store sync --remove"),
        (&apart, "workers --adopt-window-store"),
        (&apart, &format!("store move --to {to}")),
    ] {
        output(host, "ops", &words(line));
    }
    let moved = install(&to, SERIALS);
    refusal(&moved, &words("counter raise users --to 1"));

    let changes = log(&moved, "--all", &["action", "name", "old", "new"]);
    let expected = [
        "counter add | users | - | start 5, step 1000, increment 2",
        "counter raise | users | 5 | 900",
        "counter set-step | users | 1000 | 20",
        "counter set-ordering | users | trend | strict",
        "counter retire | users | 900 | retired",
        "ledger void | books | B0001 issued | B0001 void: typo",
        "counter raise | B{} | 2 | 7",
        "ledger prune | books | - | no entry before 2025-01-01",
        "counter prune | ids | - | the periods before 2025-01-01 are closed; removed 0",
        "store recover | - | - | margin 10, serial margin 10",
        &format!("store sync | - | - | witness {}", witness.url()),
        &format!("store sync | - | witness {}", witness.url()),
        &format!("workers adopt-window-store | - | - | {}", windows.url()),
        &format!("store move | - | {} | {to}", site.url()),
    ];
    assert_eq!(changes.len(), expected.len(), "{changes:#?}");
    changes.iter().zip(expected).for_each(|(it, start)| assert!(it.starts_with(start), "{it}"));
    let here = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for who in log(&moved, "--all", &["by", "via", "outcome", "from"]) {
        assert_eq!(who, format!("ops | cli | done | {}", here.trim()));
    }
    assert_eq!(log(&moved, "books", &["action"]), ["ledger void", "counter raise", "ledger prune"]);
}

#[test]
fn each_region_has_the_log_of_the_store_that_it_came_from() {
    let [site, east, west] = [(); 3].map(|()| Site::sqlite());
    let host = install(&site.url(), "");
    let file = format!("{}/export", host.folder().display());
    host.lines(&words("counter add users"));
    host.lines(&["store", "move", "--to", &east.url(), "--region", "0/2", "--export", &file]);
    let [east, west] = [(east.url(), 0), (west.url(), 1)]
        .map(|(url, index)| install(&url, &format!("region = {{ index = {index}, count = 2 }}")));
    west.lines(&["store", "import", &file]);
    assert!(log(&east, "--limit 1", &["new"])[0].ends_with(", as region 0/2"));
    assert_eq!(log(&west, "--all", &["action"]), ["counter add", "store import"]);
}

#[test]
fn the_list_has_pages_keeps_text_as_text_and_can_be_pruned() {
    let site = Site::sqlite();
    let host = install(&site.url(), "");
    let names = ["=1+1", "b", "c", "d", "e"];
    for name in names {
        output(&host, "\u{1b}[2J@x", &["counter", "add", name]);
    }
    output(&host, "ops", &words("counter raise e --to 2138000000000000001"));
    let (mut seen, mut more) = (Vec::new(), String::new());
    for is_last in [false, false, true] {
        let line = format!("changes list --json --limit 2{more}");
        let (printed, said) = output(&host, "ops", &words(&line));
        seen.extend(
            printed.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()["name"].take()),
        );
        assert_eq!(said.is_empty(), is_last, "{said}");
        more = format!(" {}", said.split('`').nth(1).unwrap_or_default());
    }
    assert_eq!(seen, ["e", "e", "d", "c", "b", "=1+1"]);
    assert!(
        refusal(&host, &words("changes list --after x")).contains("no place in the change log")
    );

    let [table, csv] = ["changes list", "changes list --csv"].map(|it| host.lines(&words(it)));
    assert!(![&table, &csv].iter().any(|lines| lines.concat().contains('\u{1b}')));
    assert_eq!(csv[0], "time,by,via,from,action,kind,name,old,new,outcome,error,id");
    assert!(csv[1].contains(",e,1,'2138000000000000001,done,") && csv[6].contains(",'=1+1,"));

    let second = host.json(&words("changes list b"))[0]["time"].take();
    let prune = |before: &str| host.lines(&["changes", "prune", "--before", before]);
    assert_eq!(prune(second.as_str().unwrap()), ["changes removed: 1"]);
    assert_eq!(prune("2098-01-01"), ["changes removed: 6"]);
    assert_eq!(log(&host, "--all", &["action", "outcome"]), ["changes prune | done"]);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn an_account_that_cannot_record_a_change_makes_it_and_warns() {
    let site = Site::mariadb();
    let (server, owner) = (site.server().unwrap(), install(&site.url(), ""));
    owner.lines(&words("counter add pay --start 1"));
    for (user, tables, [old, new]) in [("leaf", "leaf_alloc", [1, 50]), ("mild", "*", [50, 90])] {
        server.sql(&format!(
            "CREATE USER {user} IDENTIFIED BY '{SQL_PASSWORD}'; \
             GRANT SELECT, UPDATE ON ids.{tables} TO {user}"
        ));
        let host = install(&site.url().replacen("//ids:", &format!("//{user}:"), 1), "");
        let (_, said) = output(&host, "ops", &words(&format!("counter raise pay --to {new}")));
        for part in
            ["change log does not say so", "ops", &format!("\"{old}\""), &format!("\"{new}\"")]
        {
            assert!(said.contains(part), "{said}");
        }
        output(&host, "ops", &words(&format!("counter set-step pay {new}")));
        let listed = owner.json(&words("counter list")).remove(0);
        assert_eq!(json!([listed["next"], listed["step"]]), json!([new.to_string(), new]));
    }
    assert_eq!(log(&owner, "--all", &["action"]), ["counter add"]);
}

#[test]
fn a_raise_that_leaves_little_changes_nothing_until_it_is_confirmed() {
    let site = Site::sqlite();
    let host = install(&site.url(), SERIALS);
    host.lines(&words("counter add users"));
    let mut ids = [host.lines(&words("next users")), host.lines(&words("next books"))].concat();
    for to in ["5000000000", "2138000000000000000"] {
        host.lines(&["counter", "raise", "users", "--to", to]);
    }
    for (line, limit, name) in [
        ("counter raise users --to 9223372036854775806", "8514834833169298226", "users"),
        ("counter raise ids --to 9990", "9000", "ids"),
        ("counter raise books --to 9990", "9000", "books"),
        ("counter add segment --start 9223372036854775000", "8301034833169298226", "segment"),
    ] {
        let before = ["counter list", "changes list"].map(|it| host.json(&words(it)));
        let (said, to) = (refusal(&host, &words(line)), line.rsplit(' ').next().unwrap());
        assert!(
            said.contains(to) && said.contains(&format!("most {limit}, or add `--confirm`")),
            "{said}"
        );
        assert_eq!(["counter list", "changes list"].map(|it| host.json(&words(it))), before);
        host.lines(&words(&format!("{line} --confirm")));
        ids.extend(host.lines(&["next", name]));
        assert!(ids.last().unwrap().ends_with(to), "{ids:?}");
    }
    assert_distinct(ids);
    let recover = "store recover --margin 9223372036854775000 --serial-margin 1";
    assert!(refusal(&host, &words(recover)).contains("`--confirm`"));
    host.lines(&words(&format!("{recover} --confirm")));
}

#[test]
fn a_redis_client_that_sets_a_value_is_recorded_and_one_that_counts_is_not() {
    for (config, expected) in [
        ("[server]\nauto_create = true", &["counter add | b | - | start 8, step 1000, strict"][..]),
        (RESTART, &["key raise | b | 7 | 9", "key raise | b | 9 | 9223372036854775000"]),
    ] {
        let site = Site::sqlite();
        let host = install(&site.url(), config);
        let node = host.serve();
        let mut redis = Redis::connect(&node);
        redis.expect(&[("INCR a", ":1"), ("SET b 7", "+OK")]);
        if config == RESTART {
            redis.expect(&[
                ("SET b 9", "+OK"),
                ("SETNX b 9223372036854775000", ":0"),
                (
                    "GETSET b 9223372036854775000",
                    "-ERR raising key \"b\" from 9 to 9223372036854775000",
                ),
                ("SET b 9223372036854775000", "-ERR raising key"),
                ("SET b 9223372036854775000 confirm", "+OK"),
                ("INCR b", ":9223372036854775001"),
            ]);
        }
        assert_eq!(log(&host, "--all", &["action", "name", "old", "new"]), expected);
        assert_eq!(log(&host, "--limit 1", &["via", "from"]), ["resp | 127.0.0.1"]);
    }
}
