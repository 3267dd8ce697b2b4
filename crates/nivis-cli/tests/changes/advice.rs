//! Does what messages and pages advise, and counts duplicates.
//!
//! Where a message warns against the easy way out, the test first shows that this way repeats IDs.

use std::collections::HashSet;
use std::process::Command;

use nivis_testkit::{Installation, Node, Server, eventually, run};

use crate::doctor::{fails, passes};
use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take};

const TICKETS: &str = "[generators.tickets]\nkind = 'segment'\nstep = 100\nmax_step = 100\n";
const RECOVER: &str = "`nivis store recover`";

/// Its ticks are so long that two holders of one worker id are sure to meet in one.
fn slow(tick: &str) -> String {
    format!(
        "[generators.slow]\nkind = 'snowflake'\nlayout = 'time:32,worker:5,sequence:12'\n\
         epoch = 1700000000000\ntick = '{tick}'\nsequence_start = 'zero'\n"
    )
}

fn repeats(first: &[String], second: &[String]) -> usize {
    let first: HashSet<_> = first.iter().collect();
    second.iter().filter(|id| first.contains(id)).count()
}

fn issue(host: &Installation, name: &str) -> Vec<String> {
    host.lines(&["next", name, "-n", "300"])
}

fn drain(node: &Node, name: &str) -> Vec<String> {
    eventually(name, || take(node, name, 300))
}

#[track_caller]
fn advises(host: &Installation, name: &str, words: &[&str]) -> String {
    let said = refusal(host, &["next", name]);
    assert!(words.iter().all(|word| said.contains(word)), "{said}");
    said
}

fn recover(host: &Installation) {
    host.lines(&["store", "recover", "--margin", "5000"]);
}

fn redis_cli(node: &Node, command: &str) -> String {
    let port = node.resp().port().to_string();
    run(Command::new("redis-cli").args(["-p", &port]).args(command.split(' '))).unwrap()
}

#[test]
fn a_ruined_file_is_restored_or_set_aside_and_then_recovered() {
    for (has_backup, kept_bytes) in [(true, 0), (false, 0), (true, 4096), (false, 4096)] {
        let site = Site::sqlite();
        let (host, url) = (install(&site.url(), TICKETS), site.url());
        let (file, backup) = (&url["sqlite:".len()..], host.folder().join("backup"));
        let mut node = host.serve();
        let mut ids = drain(&node, "tickets");
        site.sqlite_connection().execute("VACUUM INTO ?1", [backup.to_str()]).unwrap();
        ids.extend(drain(&node, "tickets"));
        node.stop();
        let mut bytes = std::fs::read(file).unwrap();
        bytes[kept_bytes..].fill(b'x');
        std::fs::write(file, bytes).unwrap();

        advises(&host, "tickets", &["stop every process", "restore it or move it aside", RECOVER]);
        assert_eq!(repeats(&ids, &issue(&install("sqlite:another.db", TICKETS), "tickets")), 300);
        match has_backup {
            true => std::fs::rename(backup, file).unwrap(),
            false => std::fs::rename(file, backup).unwrap(),
        }
        recover(&host);
        assert_distinct([ids, drain(&host.serve(), "tickets")].concat());
    }
}

#[test]
fn a_file_that_was_loaded_from_a_dump_gets_its_header_back_and_is_recovered() {
    let site = Site::sqlite();
    let host = install(&site.url(), TICKETS);
    let ids = issue(&host, "tickets");
    // SQLite's `.dump` leaves both out. The dump is also out of date.
    let loaded = "PRAGMA application_id = 0; PRAGMA user_version = 0;
                  UPDATE nivis_counters SET next_value = 101";
    site.sqlite_connection().execute_batch(loaded).unwrap();

    advises(&host, "tickets", &["PRAGMA lines of `nivis schema sqlite`", RECOVER]);
    for line in host.lines(&["schema", "sqlite"]).iter().filter(|line| line.starts_with("PRAGMA")) {
        site.sqlite_connection().execute_batch(line).unwrap();
    }
    recover(&host);
    assert_distinct([ids, issue(&host, "tickets")].concat());
}

#[test]
fn a_read_only_file_is_made_writable_and_not_replaced() {
    let site = Site::sqlite();
    let (host, url) = (install(&site.url(), TICKETS), site.url());
    let node = host.serve();
    let ids = drain(&node, "tickets");
    let chmod = |mode| run(Command::new("chmod").args([mode, &url["sqlite:".len()..]])).unwrap();
    chmod("a-w");
    advises(&host, "tickets", &["let this user write", "another store would repeat"]);
    chmod("u+w");
    assert_distinct([ids, issue(&host, "tickets"), drain(&node, "tickets")].concat());
}

#[test]
fn the_default_store_is_named_when_a_server_goes_beyond_loopback() {
    let user = || Installation::new(env!("CARGO_BIN_EXE_nivis"), TICKETS);
    let (host, other_user) = (user(), user());
    let node = host.serve();
    let ids = drain(&node, "tickets");
    // The refusal comes before any port is opened.
    let said = refusal(&host, &["serve", "--http", "0.0.0.0:0"]);
    let url = said.split(' ').find(|word| word.starts_with("sqlite:/")).expect(&said);
    assert!(said.contains("`nivis store move`"), "{said}");

    // Another user, or a container without a volume, has a store of its own, and is told so.
    assert!(passes(&other_user).contains("would issue the same IDs"));
    let output = other_user.command(&["next", "tickets"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("made a new store"));
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), ids[0]);

    let named = issue(&install(url.trim_end_matches([',', ';']), TICKETS), "tickets");
    assert_distinct([ids, named, drain(&node, "tickets")].concat());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn an_overwritten_redis_key_is_deleted_and_the_store_recovered() {
    let server = Server::redis("");
    let host = install(server.url(), TICKETS);
    let node = host.serve();
    let ids = drain(&node, "tickets");
    server.redis_cli(&["SET", "nivis:segment", "oops"]).unwrap();

    advises(&host, "tickets", &["if nivis has issued IDs from", "delete that key", RECOVER]);
    let elsewhere = install(&format!("{}?prefix=other", server.url()), TICKETS);
    assert_eq!(repeats(&ids, &issue(&elsewhere, "tickets")), 300);
    server.redis_cli(&["DEL", "nivis:segment"]).unwrap();
    recover(&host);
    advises(&host, "tickets", &["vanished", "well above the highest ID in use"]);
    host.lines(&["counter", "raise", "tickets", "--to", "5000"]);
    assert_distinct([ids, issue(&host, "tickets"), drain(&node, "tickets")].concat());
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn an_overwritten_format_node_is_set_again() {
    let server = Server::zookeeper("");
    let host = install(server.url(), TICKETS);
    let node = host.serve();
    let ids = drain(&node, "tickets");
    server.zookeeper_cli("create /nivis/format oops");

    advises(&host, "tickets", &["if nivis has issued IDs from", "set it back to 1"]);
    let elsewhere = install(&format!("{}2", server.url()), TICKETS);
    assert_eq!(repeats(&ids, &issue(&elsewhere, "tickets")), 300);
    server.zookeeper_cli("set /nivis/format 1");
    assert_distinct([ids, issue(&host, "tickets"), drain(&node, "tickets")].concat());
}

on_every_store!(a_damaged_counter_is_set_above_all_that_nodes_hold: redis, zookeeper);

fn a_damaged_counter_is_set_above_all_that_nodes_hold(site: &Site) {
    let set = |next: &str| match site {
        Site::Redis(server) => {
            server.redis_cli(&["HSET", "nivis:segment", "next:tickets", next]).unwrap()
        }
        _ => {
            let hash = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
            let shard = "tickets".bytes().fold(0x811c_9dc5, hash) & 0xff;
            let set =
                format!(r#"set /nivis/segment/{shard:02x}/tickets {{"next":{next},"step":100}}"#);
            site.server().unwrap().zookeeper_cli(&set)
        }
    };
    let host = install(&site.url(), TICKETS);
    let node = host.serve();
    let mut ids = take(&node, "tickets", 5).unwrap();
    set("oops");

    advises(&host, "tickets", &["the highest ID in use, plus twice its max_step for each node"]);
    set("6");
    let too_low = host.lines(&["next", "tickets"]);
    ids.extend(take(&node, "tickets", 1).unwrap());
    assert_eq!(repeats(&ids, &too_low), 1);
    set(&(6 + 2 * 100).to_string());
    assert_distinct([ids, issue(&host, "tickets"), drain(&node, "tickets")].concat());
}

#[test]
fn a_damaged_record_is_restored_and_the_store_recovered() {
    let site = Site::sqlite();
    let host = install(&site.url(), &format!("{TICKETS}{}", slow("1d")));
    let node = host.serve();
    let ids = drain(&node, "slow");
    let execute = |sql| site.sqlite_connection().execute_batch(sql).unwrap();
    execute("UPDATE nivis_records SET body = 'oops' WHERE grp = 'workers/slow'");

    advises(&host, "slow", &["from a backup", RECOVER]);
    // The backup is from before the worker id was claimed.
    let restore = || execute("DELETE FROM nivis_records WHERE grp = 'workers/slow'");
    restore();
    assert_eq!(repeats(&ids, &issue(&host, "slow")), 300);
    restore();
    recover(&host);
    advises(&host, "slow", &["start this generator after that"]);
    assert_distinct([ids, drain(&node, "slow")].concat());
}

#[test]
fn a_renamed_worker_record_gets_its_number_back_and_a_foreign_one_is_removed() {
    let site = Site::sqlite();
    let host = install(&site.url(), &slow("1d"));
    let node = host.serve();
    let mut ids = drain(&node, "slow");
    let execute = |sql| site.sqlite_connection().execute_batch(sql).unwrap();
    execute("UPDATE nivis_records SET name = 'old 0' WHERE grp = 'workers/slow'");
    advises(&host, "slow", &["if it was one, give it its number back"]);
    execute("UPDATE nivis_records SET name = '0' WHERE name = 'old 0'");
    ids.extend(issue(&host, "slow"));

    execute("INSERT INTO nivis_records VALUES ('workers/slow', 'note', 'hello')");
    advises(&host, "slow", &["otherwise remove it"]);
    execute("DELETE FROM nivis_records WHERE name = 'note'");
    assert_distinct([ids.clone(), issue(&host, "slow"), drain(&node, "slow")].concat());

    execute("DELETE FROM nivis_records WHERE grp = 'workers/slow' AND name = '0'");
    assert_eq!(repeats(&ids, &issue(&host, "slow")), 300);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn of_several_rows_for_one_tag_the_highest_is_kept() {
    let server = Server::mariadb(&[]);
    let host = install(server.url(), TICKETS);
    let node = host.serve();
    let ids = drain(&node, "tickets");
    server.sql("ALTER TABLE leaf_alloc DROP PRIMARY KEY");
    server.sql("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('tickets', 1, 7)");

    advises(&host, "tickets", &["keep the highest"]);
    server.sql("DELETE FROM leaf_alloc ORDER BY max_id LIMIT 1");
    server.sql("ALTER TABLE leaf_alloc ADD PRIMARY KEY (biz_tag)");
    assert_distinct([ids, issue(&host, "tickets"), drain(&node, "tickets")].concat());
}

on_every_store!(a_dropped_table_is_made_again_by_hand_and_the_store_recovered: mariadb, postgres);

fn a_dropped_table_is_made_again_by_hand_and_the_store_recovered(site: &Site) {
    let (server, host) =
        (site.server().unwrap(), install(&site.url(), &format!("{TICKETS}{}", slow("1d"))));
    let node = host.serve();
    let (slow, tickets) = (drain(&node, "slow"), drain(&node, "tickets"));
    server.sql("DROP TABLE nivis_records");

    advises(&host, "slow", &["`nivis schema`", RECOVER]);
    fails(&host, &["nivis_records was dropped", "`nivis schema`", RECOVER]);
    let as_owner = if site.url().starts_with("postgres") { "SET ROLE ids;\n" } else { "" };
    server.sql(&(as_owner.to_owned() + &host.lines(&["schema"]).join("\n")));
    recover(&host);
    advises(&host, "slow", &["start this generator after that"]);
    assert_distinct([slow, drain(&node, "slow")].concat());

    // A running node may only now learn of the loss, and mark the store once more.
    let after = eventually("tickets", || run(&mut host.command(&["next", "tickets"])));
    assert_distinct([tickets, vec![after], drain(&node, "tickets")].concat());
}

#[test]
fn worker_ids_that_keep_two_stores_apart_are_not_simply_unpinned() {
    let (theirs, ours) = (Site::sqlite(), Site::sqlite());
    let with = |site: &Site, workers| install(&site.url(), &(slow("1s") + workers));
    let hosts = [with(&theirs, "worker = 0"), with(&ours, "worker = 1")];
    let nodes = hosts.each_ref().map(Installation::serve);
    advises(&hosts[1], "slow", &["pin another worker", "no other store or system uses"]);

    let unpinned = with(&ours, "");
    let careless = unpinned.serve();
    eventually("a duplicate", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let [a, b] = [&nodes[0], &careless].map(|node| take(node, "slow", 10).unwrap());
        (repeats(&a, &b) > 0).then_some(()).ok_or("none")
    });

    let careful = [with(&ours, "worker = 2"), with(&ours, "worker_range = [3, 9]")];
    let careful = careful.each_ref().map(Installation::serve);
    let all = nodes.iter().chain(&careful).cycle().take(40);
    assert_distinct(all.flat_map(|node| drain(node, "slow")));
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn leafs_entries_and_then_its_tree_are_let_go_only_when_its_nodes_have_stopped() {
    let zookeeper = Server::zookeeper("");
    let entry = "/snowflake/shop/forever/10.0.0.1:80-0000001023";
    zookeeper.zookeeper_cli(&format!(
        "create /snowflake\ncreate /snowflake/shop\ncreate /snowflake/shop/forever\ncreate {entry}"
    ));
    let leaf = format!(
        "[leaf]\nname = 'shop'\nzookeeper = 'zookeeper://127.0.0.1:{}'\n",
        zookeeper.port()
    );
    // A Leaf node, as far as its IDs go.
    let (its, ours, later) = (Site::sqlite(), Site::sqlite(), Site::sqlite());
    let old = install(&its.url(), "[generators.snowflake]\nlayout = 'leaf'\nworker = 1023");
    let leafs = issue(&old, "snowflake");

    let host = install(&ours.url(), &leaf);
    let node = host.serve();
    let before = drain(&node, "snowflake");
    zookeeper.zookeeper_cli(&format!("delete {entry}"));
    let reused = issue(&host, "snowflake");
    assert_eq!(reused[0].parse::<u64>().unwrap() >> 12 & 1023, 1023);
    assert_distinct([&leafs, &before, &reused, &drain(&node, "snowflake")].into_iter().flatten());

    let other = "[generators.snowflake]\nepoch = 1700000000000\n";
    let words = ["once no Leaf node will run again", "`above`"];
    advises(&install(&later.url(), &format!("{leaf}{other}")), "snowflake", &words);
    let highest: u64 = leafs.last().unwrap().parse().unwrap();
    let first = |config: &str| {
        issue(&install(&later.url(), config), "snowflake")[0].parse::<u64>().unwrap()
    };
    assert!(first(other) < highest, "without `above` it walks through the numbers that Leaf used");
    assert!(first(&format!("{other}above = '{highest}'")) > highest);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_redis_counter_moves_to_nivis_and_back() {
    let (redis, site) = (Server::redis(""), Site::sqlite());
    let count = |key| Vec::from_iter((0..20).map(|_| redis.redis_cli(&["INCR", key]).unwrap()));
    let (mut ids, missed) = (count("invoice"), count("missed"));
    let host = install(&site.url(), "");
    let node = host.serve();
    let words = ["`nivis counter add`", "--start above"];
    advises(&host, "invoice", &words);
    advises(&host, "segment:invoice", &words);
    let said = redis_cli(&node, "INCR invoice");
    assert!(words.iter().all(|word| said.contains(word)), "{said}");

    host.lines(&["counter", "add", "invoice", "--start", "1000"]);
    ids.extend([redis_cli(&node, "INCR invoice")].into_iter().chain(count("invoice")));
    let creating = install(&site.url(), "server.auto_create = true");
    let second = creating.serve();
    ids.push(redis_cli(&second, "INCR invoice"));
    assert_eq!(repeats(&missed, &[redis_cli(&second, "INCR missed")]), 1);
    let mut dated = vec![redis_cli(&second, "INCR order:today")];

    // Going back covers every counter in the list, those that nivis made included.
    for counter in host.json(&["counter", "list"]) {
        let key = counter["name"].as_str().unwrap();
        let ours: u64 = redis_cli(&node, &format!("GET {key}")).parse().unwrap();
        let theirs = redis.redis_cli(&["GET", key]).unwrap().parse().unwrap_or(0);
        redis.redis_cli(&["SET", key, &ours.max(theirs).to_string()]).unwrap();
    }
    dated.extend(count("order:today"));
    assert_distinct(dated);
    assert_distinct([ids, count("invoice")].concat());
    assert_distinct([missed, count("missed")].concat());
}

#[test]
#[ignore = "needs redis-cli; run scripts/test"]
fn auto_create_does_not_make_a_deleted_counter_again() {
    let site = Site::sqlite();
    let host = install(&site.url(), "server.auto_create = true");
    let node = host.serve();
    let mut ids = vec![redis_cli(&node, "INCR visits"), redis_cli(&node, "INCR visits")];
    site.sqlite_connection().execute_batch("DELETE FROM nivis_counters").unwrap();
    let second = host.serve();
    assert!(refusal(&host, &["counter", "add", "visits", "--start", "1"]).contains("vanished"));
    for (node, command) in
        [(&second, "SETNX visits 1"), (&second, "INCR visits"), (&node, "INCR visits")]
    {
        let said = redis_cli(node, command);
        assert!(said.contains("nivis counter raise"), "{said}");
    }
    host.lines(&["counter", "raise", "visits", "--to", "3"]);
    ids.extend([drain(&second, "visits"), drain(&node, "visits")].concat());
    assert_distinct(ids);
}

#[test]
#[ignore = "needs redis-cli; run scripts/test"]
fn auto_create_skips_the_margin_for_a_key_that_the_backup_never_knew() {
    let site = Site::sqlite();
    let host = install(&site.url(), "server.auto_create = true");
    let mut node = host.serve();
    assert_eq!(redis_cli(&node, "INCR order:today"), "1");
    node.stop();
    let restore = "DELETE FROM nivis_counters; DELETE FROM nivis_records WHERE grp != 'meta'";
    site.sqlite_connection().execute_batch(restore).unwrap();
    recover(&host);
    assert_eq!(redis_cli(&host.serve(), "INCR order:today"), "5001");
}

#[test]
fn a_tag_cannot_stand_in_for_a_generator_that_this_node_lacks() {
    let site = Site::sqlite();
    let host =
        install(&site.url(), "[generators.customers]\nkind = 'segment'\nwidth = 2\nstart = 10");
    let node = host.serve();
    let ids = take(&node, "customers", 20).unwrap();
    let bare = install(&site.url(), "");
    assert!(refusal(&bare, &["counter", "add", "customers"]).contains("exists"));
    advises(&bare, "customers", &["width"]);
    assert_distinct([ids, take(&node, "customers", 20).unwrap()].concat());
}

#[test]
fn the_row_of_a_past_period_may_be_deleted() {
    let site = Site::sqlite();
    let host = install(&site.url(), "[generators.n]\nkind = 'serial'\npattern = 'N{yyyy}-{seq:6}'");
    let node = host.serve();
    let config = nivis::Config::from_file(host.folder().join("nivis.toml")).unwrap();
    let in_2020 = || {
        let clock = nivis::ManualClock::new(nivis::UnixMs(1_600_000_000_000));
        nivis::Builder::from(config.clone()).clock(clock).open()?.serial("n")?.next_id(None)
    };
    let ids = [vec![in_2020().unwrap()], drain(&node, "n")].concat();
    site.sqlite_connection()
        .execute_batch("DELETE FROM nivis_counters WHERE name = 'N2020-{}'")
        .unwrap();

    passes(&host);
    assert!(in_2020().unwrap_err().to_string().contains("vanished"));
    assert_distinct([ids, issue(&host, "n"), drain(&node, "n")].concat());
}

#[test]
fn settings_that_are_not_recorded_may_change_beside_a_running_node() {
    let site = Site::sqlite();
    let with = |segment: &str, serial: &str, order: &str| {
        let config = format!(
            "[generators.t]\nkind = 'segment'\n{segment}\n\
             [generators.n]\nkind = 'serial'\npattern = 'N{{yyyy}}{{key}}{{seq:6}}'\n{serial}\n\
             [generators.o]\nkind = 'order'\n{order}"
        );
        install(&site.url(), &config)
    };
    let host = with("start = 500", "default_key = 'A'\nstart = 500", "default_key = '1'");
    let node = host.serve();
    let mut ids = Vec::new();
    let mut beside = |changed: &Installation| {
        for name in ["t", "n", "o"] {
            ids.extend([drain(&node, name), issue(changed, name)].concat());
        }
    };
    beside(&with("start = 1\nstep = 7", "default_key = 'A'\nstart = 1", "default_key = '1'"));
    beside(&with("start = 600", "default_key = 'A0'", "default_key = '2'"));

    let swapped = with("ordering = 'strict'", "default_key = 'A'\nordering = 'trend'", "");
    for (name, ordering) in [("t", "strict"), ("n", "trend")] {
        advises(&swapped, name, &[&format!("`nivis counter set-ordering {name} {ordering}`")]);
        swapped.lines(&["counter", "set-ordering", name, ordering]);
    }
    beside(&swapped);
    assert_distinct(ids);

    let moved = with(
        "",
        "default_key = 'A'\nordering = 'trend'\ntimezone = '+08:00'",
        "timezone = '-08:00'",
    );
    advises(&moved, "n", &["timezone"]);
    advises(&moved, "o", &["timezone"]);
}

#[test]
fn a_fence_that_leaves_a_region_nothing_is_moved_and_not_removed() {
    let (theirs, ours) = (Site::sqlite(), Site::sqlite());
    let other_host = install(&theirs.url(), &(slow("1d") + "worker = 0"));
    let other_system = other_host.serve();
    let ids = drain(&other_system, "slow");
    let with = |site: &Site, fence| {
        install(&site.url(), &format!("region = {{ index = 0, count = 2 }}\n{}{fence}", slow("1d")))
    };
    advises(&with(&ours, "worker_range = [16, 31]"), "slow", &["keep nivis off another system's"]);
    assert_eq!(repeats(&ids, &issue(&with(&Site::sqlite(), ""), "slow")), 300);
    let moved = issue(&with(&ours, "worker_range = [8, 15]"), "slow");
    assert_distinct([ids, moved, drain(&other_system, "slow")].concat());
}

#[test]
fn a_used_store_is_not_simply_left_beside_a_region() {
    let [used, east, successor, peer] = [(); 4].map(|()| Site::sqlite());
    let region = |site: &Site, index| {
        install(&site.url(), &format!("region = {{ index = {index}, count = 2 }}\n{TICKETS}"))
    };
    let host = install(&used.url(), TICKETS);
    let node = host.serve();
    let ids = drain(&node, "tickets");
    advises(&region(&used, 0), "tickets", &["if this is to be the only store", "--export"]);
    assert_eq!(repeats(&ids, &issue(&region(&east, 1), "tickets")), 150);

    let file = host.folder().join("export").display().to_string();
    host.lines(&["store", "move", "--to", &successor.url(), "--region", "0/2", "--export", &file]);
    region(&peer, 1).lines(&["store", "import", &file]);
    let after = [region(&successor, 0), region(&peer, 1)].map(|host| issue(&host, "tickets"));
    assert_distinct([ids, after.concat()].concat());
}
