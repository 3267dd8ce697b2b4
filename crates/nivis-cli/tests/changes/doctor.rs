//! `nivis doctor` as a gate: it fails with a remedy, the remedy is followed, it passes, and IDs flow.

use std::collections::BTreeMap;
use std::process::Command;

use nivis_testkit::{Certificates, Installation, Server, eventually, fake_clock, run};

use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take};

const EVERY_KIND: &str = r#"
    [generators.events]
    kind = "snowflake"
    prefix = "evt_"
    [generators.tickets]
    kind = "segment"
    [generators.invoices]
    kind = "serial"
    pattern = "INV{yyyy}-{key}-{seq:2}"
"#;

/// Whether it passed, and all that it printed.
fn examine(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub fn passes(host: &Installation) -> String {
    let (passed, said) = examine(&mut host.command(&["doctor"]));
    assert!(passed, "{said}");
    said
}

/// Doctor fails, and one of its failures holds all these words.
#[track_caller]
pub fn fails(host: &Installation, words: &[&str]) {
    fails_as(&mut host.command(&["doctor"]), words);
}

#[track_caller]
fn fails_as(doctor: &mut Command, words: &[&str]) {
    let (passed, said) = examine(doctor);
    let mut failures = said.lines().filter(|l| l.starts_with("failure ") || l.starts_with("error"));
    assert!(!passed && failures.any(|line| words.iter().all(|word| line.contains(word))), "{said}");
}

fn execute(site: &Site, sql: &str) {
    site.sqlite_connection().execute_batch(sql).unwrap();
}

/// All that the store holds. For Redis and ZooKeeper it also shows any write that changed nothing.
fn contents(site: &Site) -> String {
    match site {
        Site::Sqlite(folder) => {
            let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let files = files.map(|path| (path.clone(), std::fs::read(path).unwrap()));
            format!("{:?}", BTreeMap::from_iter(files))
        }
        Site::Sql(server) => server.sql_dump(),
        Site::Redis(server) => {
            let changes = server.redis_cli(&["INFO", "persistence"]).unwrap();
            let changes = changes.lines().find(|line| line.starts_with("rdb_changes")).unwrap();
            format!("{changes} {}", server.redis_cli(&["DBSIZE"]).unwrap())
        }
        Site::ZooKeeper(server) => {
            let paths = |said: String| {
                Vec::from_iter(said.lines().filter(|l| l.starts_with('/')).map(str::to_owned))
            };
            let paths = paths(server.zookeeper_cli("ls -R /"));
            let stats: String = paths.iter().map(|path| format!("stat {path}\n")).collect();
            let stats = server.zookeeper_cli(&stats);
            format!(
                "{paths:?} {:?}",
                Vec::from_iter(stats.lines().filter(|l| l.contains("xid = ")))
            )
        }
    }
}

on_every_store!(it_changes_nothing);

fn it_changes_nothing(site: &Site) {
    let host = install(&site.url(), EVERY_KIND);
    let empty = contents(site);
    let said = passes(&host);
    assert!(said.contains("is empty") && !said.contains("made a new store"), "{said}");
    assert_eq!(contents(site), empty);

    host.lines(&["next", "events"]);
    host.lines(&["next", "tickets"]);
    host.lines(&["next", "invoices", "--key", "UK", "-n", "85"]);
    let used = contents(site);
    assert_ne!(used, empty);
    let said = passes(&host);
    assert!(said.contains("UK-{} has used 8") && !said.contains("is empty"), "{said}");
    assert!(contents(site) == used, "the store has changed");
}

#[test]
fn a_counter_that_is_marked_vanished_or_below_its_mark_fails_until_it_is_raised() {
    let damages = [
        "DELETE FROM nivis_counters",
        "UPDATE nivis_counters SET next_value = 2",
        "UPDATE nivis_counters SET next_value = -5",
        r#"UPDATE nivis_records SET body = '{"format":1,"state":"fallen","seen":40}' WHERE grp = 'marks'"#,
    ];
    let counters: [&[&str]; 3] = [&["tickets"], &["tag"], &["invoices", "--key", "UK"]];
    for (damage, counter) in damages.into_iter().flat_map(|d| counters.map(|c| (d, c))) {
        let site = Site::sqlite();
        let host = install(&site.url(), EVERY_KIND);
        if counter == ["tag"] {
            host.lines(&["counter", "add", "tag"]);
        }
        let raise = |to| host.lines(&[&["counter", "raise", "--to", to], counter].concat());
        let issue = || host.lines(&[&["next", "-n", "5"], counter].concat());
        raise("30");
        let before = issue();
        passes(&host);

        execute(&site, damage);
        fails(&host, &["nivis counter raise"]);
        raise(if counter.len() == 1 { "5000" } else { "50" });
        passes(&host);
        assert_distinct([before, issue()].concat());
    }
}

#[test]
#[ignore = "needs libfaketime; run scripts/test"]
fn a_full_or_damaged_period_fails_only_while_it_lasts() {
    let site = Site::sqlite();
    let host = install(&site.url(), EVERY_KIND);
    let mut ids = host.lines(&["next", "invoices", "--key", "UK", "-n", "98"]);
    passes(&host);
    ids.extend(host.lines(&["next", "invoices", "--key", "UK"]));
    ids.extend(host.lines(&["next", "invoices", "--key", "DE"]));
    execute(&site, "DELETE FROM nivis_counters WHERE name LIKE '%-DE-%'");
    fails(&host, &["-UK-", "period full", "next period"]);
    fails(&host, &["-DE-", "vanished"]);

    let next_year = |arguments: &[&str]| run(&mut at("+366d", host.command(arguments))).unwrap();
    next_year(&["doctor"]);
    ids.push(next_year(&["next", "invoices", "--key", "UK"]));
    assert_distinct(ids);
}

/// The command, with its clock moved.
fn at(offset: &str, mut command: Command) -> Command {
    fake_clock(&mut command).env("FAKETIME", offset);
    command
}

#[test]
fn the_one_bad_counter_among_many_is_found() {
    let site = Site::sqlite();
    let host = install(&site.url(), "[generators.n]\nkind = 'serial'\npattern = 'N{key}-{seq:2}'");
    host.lines(&["next", "n", "--key", "first"]);
    let rows: u32 = if std::env::var_os("NIVIS_LONG").is_some() { 1_000_000 } else { 20_000 };
    execute(
        &site,
        &format!(
            r#"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
            INSERT INTO nivis_counters SELECT 'serial', 'N' || i || '-{{}}', 60 + i % 30, 1, 0 FROM n;
            INSERT OR IGNORE INTO nivis_records SELECT 'marks', 'serial:' || name,
                '{{"format":1,"state":"raised","to":10}}' FROM nivis_counters"#
        ),
    );
    passes(&host);
    execute(&site, "UPDATE nivis_counters SET next_value = 9 WHERE name = 'N12345-{}'");
    execute(&site, "UPDATE nivis_counters SET next_value = 100 WHERE name = 'N777-{}'");
    fails(&host, &["N12345-{}", "fell"]);
    fails(&host, &["N777-{}", "period full"]);
}

#[test]
fn a_used_up_tag_fails() {
    let site = Site::sqlite();
    let host = install(&site.url(), "");
    host.lines(&["counter", "add", "tag", "--start", &(i64::MAX - 1).to_string()]);
    passes(&host);
    host.lines(&["next", "tag"]);
    fails(&host, &["\"tag\"", "room for 0 more"]);
}

#[test]
fn numbers_that_have_outgrown_their_text_fail() {
    let site = Site::sqlite();
    let form = |form| install(&site.url(), &format!("[generators.g]\n{form}"));
    let host = form("kind = 'segment'\nwidth = 2\nordering = 'strict'");
    host.lines(&["next", "g", "-n", "98"]);
    passes(&host);
    host.lines(&["next", "g"]);
    fails(&host, &["g: ", "a larger `width`, and add `space`"]);
    let wider = "[generators.h]\nkind = 'segment'\nwidth = 4\nordering = 'strict'\nspace = 'g'";
    passes(&install(&site.url(), wider));
    assert_eq!(install(&site.url(), wider).lines(&["next", "h"]), ["0100"]);

    let site = Site::sqlite();
    let form = |form| install(&site.url(), &format!("[generators.g]\nkind = 'snowflake'\n{form}"));
    fails(&form("width = 12"), &["`width`", "19"]);
    passes(&form("width = 19"));
    assert_distinct(form("width = 19").lines(&["next", "g", "-n", "100"]));
}

#[test]
fn a_scramble_needs_its_key_and_enough_digits() {
    let site = Site::sqlite();
    let config = "[generators.g]\nkind = 'segment'\nordering = 'strict'\nstart = 999998\n\
                  scramble = { key_file = 'key', digits = 6 }";
    let host = install(&site.url(), config);
    fails(&host, &["g: ", "key"]);
    std::fs::write(host.folder().join("key"), "00112233445566778899aabbccddeeff").unwrap();
    passes(&host);
    let before = host.lines(&["next", "g", "-n", "2"]);
    fails(&host, &["g: ", "out of digits", "`space`"]);
    let longer = config.replace(".g]", ".h]\nspace = 'g'").replace("digits = 6", "digits = 9");
    let longer = format!("store = {:?}\n{longer}", site.url());
    std::fs::write(host.folder().join("nivis.toml"), longer).unwrap();
    passes(&host);
    assert_distinct([before, host.lines(&["next", "h", "-n", "100"])].concat());
}

#[test]
fn a_generator_whose_worker_ids_are_all_held_fails() {
    let fences = [
        "kind = 'snowflake'\nworker_range = [4, 4]",
        "kind = 'snowflake'\nworker_range = [4, 6]\nlanes = 2\nprefix = 'x'",
        "kind = 'snowflake'\ndatacenter = 3\nlanes = 32",
        "kind = 'order'\nworker_range = [7, 7]",
    ];
    for fence in fences {
        let site = Site::sqlite();
        let host = install(&site.url(), &format!("[generators.g]\n{fence}"));
        passes(&host);
        let mut node = host.serve();
        let ids = take(&node, "g", 1000).unwrap();
        fails(&host, &["g: ", "stop a holder"]);
        node.stop();
        passes(&host);
        assert_distinct([ids, host.lines(&["next", "g", "-n", "1000"])].concat());
    }
}

#[test]
fn a_pinned_worker_may_be_held_on_this_host_and_on_no_other() {
    let site = Site::sqlite();
    let pinned = |id| {
        let config = format!("[generators.g]\nkind = 'snowflake'\nwindow = '10m'\nworker = {id}");
        install(&site.url(), &config)
    };
    let host = pinned(3);
    let node = host.serve();
    assert!(passes(&host).contains("pinned worker 3 is held on this host"));

    execute(&site, r#"UPDATE nivis_records SET body = replace(body, '"host":"', '"host":"far-')"#);
    fails(&host, &["3 is held by far-", "pin another"]);
    passes(&pinned(4));
    let ids = [take(&node, "g", 1000).unwrap(), pinned(4).lines(&["next", "g", "-n", "1000"])];
    assert_distinct(ids.concat());
}

#[test]
fn a_marked_store_fails_until_it_is_recovered_and_its_windows_have_run_out() {
    let site = Site::sqlite();
    let host = install(&site.url(), "[generators.snowflake]\nwindow = '5s'");
    let issue = || ["snowflake", "segment"].map(|name| host.lines(&["next", name, "-n", "9"]));
    let before = issue().concat();
    let lost = jiff::Timestamp::now().as_millisecond();
    let mark = format!(r#"'{{"format":1,"lost":{lost}}}' WHERE name = 'standing'"#);
    execute(&site, &format!("UPDATE nivis_records SET body = {mark}"));
    fails(&host, &["run `nivis store recover`"]);

    host.lines(&["store", "recover", "--margin", "1000"]);
    // Without a configuration, the built-in generator's window of a minute is the one that counts.
    fails(&install(&site.url(), ""), &["snowflake: ", "start this generator after that"]);
    eventually("the lost windows to run out", || run(&mut host.command(&["doctor"])));
    assert_distinct([before, issue().concat()].concat());
}

#[test]
fn the_wrong_store_or_window_store_fails() {
    let (site, other) = (Site::sqlite(), Site::sqlite());
    let host = install(&site.url(), "");
    let before = host.lines(&["next", "-n", "100"]);
    let store_id = format!("store_id = {}", host.json(&["store", "info"])[0]["id"]);
    fails(&install(&other.url(), &store_id), &["correct the store's URL"]);
    fails(&install(&site.url(), &format!("window_store = {:?}", other.url())), &["`window_store`"]);
    assert_eq!(contents(&other), "{}");

    let host = install(&site.url(), &store_id);
    passes(&host);
    assert_distinct([before, host.lines(&["next", "-n", "100"])].concat());
}

#[test]
fn the_wrong_region_and_a_full_share_of_worker_ids_fail() {
    let site = Site::sqlite();
    let region = |index| format!("region = {{ index = {index}, count = 2 }}\n");
    let lanes = "[generators.g]\nkind = 'snowflake'\nlayout = 'js53'\nlanes = 16";
    let host = install(&site.url(), &(region(1) + lanes));
    passes(&host);
    let mut node = host.serve();
    let ids = take(&node, "g", 100).unwrap();
    fails(&install(&site.url(), &region(0)), &["region"]);
    fails(&install(&site.url(), ""), &["region"]);
    fails(&host, &["no worker id from 16 to 31", "stop a holder"]);
    node.stop();
    passes(&host);
    assert_distinct([ids, host.lines(&["next", "g", "-n", "100"])].concat());
}

#[test]
fn a_built_in_generator_fails_only_if_it_is_in_use() {
    let site = Site::sqlite();
    let other = install(&site.url(), "[generators.gene]\nepoch = '2020-01-01T00:00:00Z'");
    other.lines(&["next", "gene", "--key", "1"]);
    let host = install(&site.url(), "");
    assert!(passes(&host).contains("warning  definition  gene: "));
    fails(&install(&site.url(), "server.preload = ['gene']"), &["gene: ", "epoch"]);
    let _node = other.serve();
    fails(&host, &["gene: ", "epoch"]);
}

#[test]
fn a_renamed_generator_passes_beside_its_running_self() {
    let site = Site::sqlite();
    install(&site.url(), "").lines(&["next"]);
    let renamed = "[generators.events]\nkind = 'snowflake'\nspace = 'snowflake'\nworker = 3";
    let host = install(&site.url(), renamed);
    let _node = host.serve();
    passes(&host);
}

#[test]
fn what_the_server_reads_at_its_start_must_exist() {
    let site = Site::sqlite();
    let host =
        install(&site.url(), "[server]\npreload = ['customers']\nadmin_token_file = 'token'");
    fails(&host, &["token"]);
    std::fs::write(host.folder().join("token"), "secret").unwrap();
    fails(&host, &["customers", "nivis counter add"]);
    host.lines(&["counter", "add", "customers"]);
    passes(&host);
    assert_distinct(take(&host.serve(), "customers", 10).unwrap());
}

#[test]
#[ignore = "needs OpenSSL and libfaketime; run scripts/test"]
fn a_certificate_must_be_valid_now_and_match_its_key() {
    let site = Site::sqlite();
    let with = |key| format!("[server]\ntls_cert_file = 'cert.pem'\ntls_key_file = '{key}'");
    let host = install(&site.url(), &with("ca-key.pem"));
    Certificates::new(host.folder());
    fails(&host, &["the key belongs to the first certificate"]);
    std::fs::write(host.folder().join("nivis.toml"), with("key.pem")).unwrap();
    assert!(passes(&host).contains("cert.pem expires at"));
    fails_as(&mut at("+3d", host.command(&["doctor"])), &["expired at", "renew it"]);
    fails_as(&mut at("-1d", host.command(&["doctor"])), &["is not valid before"]);

    let mut renew = at("+3d", Command::new("openssl"));
    let request = "req -x509 -nodes -days 90 -key key.pem -subj /CN=ids -out cert.pem";
    run(renew.current_dir(host.folder()).args(request.split(' '))).unwrap();
    let (passed, said) = examine(&mut at("+4d", host.command(&["doctor"])));
    assert!(passed && !said.contains("cert.pem"), "{said}");
}

#[test]
#[ignore = "needs Redis and libfaketime; run scripts/test"]
fn the_clock_is_judged_by_the_configured_max_skew() {
    let site = Site::redis();
    let with = |skew| install(&site.url(), &format!("[generators.snowflake]\nmax_skew = '{skew}'"));
    let (strict, lax) = (with("5s"), with("1h"));
    fails_as(&mut at("-30s", strict.command(&["doctor"])), &["behind the store", "max_skew"]);
    passes(&strict);
    run(&mut at("-30m", lax.command(&["doctor"]))).unwrap();
    let late = run(&mut at("-30m", lax.command(&["next"]))).unwrap();
    assert_distinct([vec![late], strict.lines(&["next", "-n", "100"])].concat());
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn a_leaf_name_that_has_no_tree_fails() {
    let (site, zookeeper) = (Site::sqlite(), Server::zookeeper(""));
    zookeeper.zookeeper_cli(
        "create /snowflake\ncreate /snowflake/shop\ncreate /snowflake/shop/forever\n\
         create /snowflake/shop/forever/10.0.0.1:80-0000001023",
    );
    let with = |names| {
        let address = format!("zookeeper://127.0.0.1:{}", zookeeper.port());
        install(&site.url(), &format!("[leaf]\nzookeeper = {address:?}\nname = {names}"))
    };
    fails(&with("'shpo'"), &["/snowflake/shpo/forever", "correct leaf.name"]);
    fails(&with("['shop', 'cart']"), &["/snowflake/cart/forever"]);
    passes(&with("'shop'"));
    let id: u64 = with("'shop'").lines(&["next"])[0].parse().unwrap();
    assert_eq!(id >> 12 & 1023, 1022);
}

#[test]
fn a_store_in_memory_fails_until_it_is_moved_to_a_disk() {
    let (memory, disk) = (Site::Sqlite(tempfile::tempdir_in("/dev/shm").unwrap()), Site::sqlite());
    let host = install(&memory.url(), "");
    let before = host.lines(&["next", "segment", "-n", "10"]);
    fails(&host, &["tmpfs", "nivis store move"]);
    passes(&install(&memory.url(), "allow_lossy_store = true"));

    host.lines(&["store", "move", "--to", &disk.url()]);
    fails(&install(&memory.url(), "allow_lossy_store = true"), &["move"]);
    let host = install(&disk.url(), "");
    passes(&host);
    assert_distinct([before, host.lines(&["next", "segment", "-n", "10"])].concat());
}

#[test]
fn both_ends_of_a_move_that_was_cut_off_fail_until_it_is_run_again() {
    let (from, to) = (Site::sqlite(), Site::sqlite());
    let (old, new) = (install(&from.url(), EVERY_KIND), install(&to.url(), EVERY_KIND));
    let before = old.lines(&["next", "tickets", "-n", "10"]);
    old.lines(&["next", "invoices", "--key", "UK"]);
    drop(nivis::store::open(&to.url()).unwrap());
    execute(
        &to,
        "CREATE TRIGGER cut BEFORE INSERT ON nivis_counters WHEN NEW.space = 'serial'
         BEGIN SELECT RAISE(FAIL, ''); END",
    );
    let arguments = ["store", "move", "--to", &to.url()];
    refusal(&old, &arguments);
    fails(&old, &["was sealed"]);
    fails(&new, &["is being filled", "run it again"]);

    execute(&to, "DROP TRIGGER cut");
    old.lines(&arguments);
    passes(&new);
    assert_distinct([before, new.lines(&["next", "tickets", "-n", "10"])].concat());
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_right_that_the_account_lacks_fails_only_if_it_is_needed() {
    let server = Server::mariadb(&[]);
    let owner = install(server.url(), "");
    owner.lines(&["counter", "add", "tag"]);
    let before = owner.lines(&["next", "tag", "-n", "10"]);
    server.sql("CREATE USER app IDENTIFIED BY 'pw'; GRANT SELECT, UPDATE ON ids.leaf_alloc TO app");
    let url = server.url().replace("ids:p%40ss%3A%2F%23", "app:pw");
    passes(&install(&url, "server.preload = ['tag']"));

    server.sql("GRANT SELECT, UPDATE ON ids.* TO app");
    passes(&install(&url, "server.preload = ['tag']"));
    let host = install(&url, EVERY_KIND);
    refusal(&host, &["next", "events"]);
    fails(&host, &["events: ", "grant this account SELECT, INSERT and UPDATE"]);
    server.sql("GRANT INSERT ON ids.* TO app");
    passes(&host);
    assert_distinct([before, host.lines(&["next", "tag", "-n", "10"])].concat());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_store_with_no_room_fails_even_if_it_may_be_lossy() {
    let server = Server::redis("");
    let host = install(server.url(), "allow_lossy_store = true");
    let before = host.lines(&["next", "segment", "-n", "10"]);
    server.redis_cli(&["CONFIG", "SET", "maxmemory", "1"]).unwrap();
    refusal(&host, &["next", "segment"]);
    fails(&host, &["raise maxmemory"]);
    server.redis_cli(&["CONFIG", "SET", "maxmemory", "1gb"]).unwrap();
    passes(&host);
    assert_distinct([before, host.lines(&["next", "segment", "-n", "10"])].concat());
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn an_asynchronous_standby_fails_until_it_is_synchronous() {
    let primary = Server::postgres(&[]);
    let standby = primary.postgres_standby();
    let host = install(primary.url(), "");
    let mut ids = host.lines(&["next", "segment", "-n", "10"]);
    eventually("the standby", || run(&mut host.command(&["doctor"])).err().ok_or("passes"));
    fails(&host, &["name it in synchronous_standby_names"]);
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.sql("SELECT pg_reload_conf()");
    eventually("the setting", || run(&mut host.command(&["doctor"])));
    ids.extend(host.lines(&["next", "segment", "-n", "10"]));

    primary.kill();
    standby.sql("SELECT pg_promote()");
    ids.extend(install(standby.url(), "").lines(&["next", "segment", "-n", "10"]));
    assert_distinct(ids);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_missing_synchronous_standby_fails_until_the_setting_is_cleared() {
    let primary = Server::postgres(&[]);
    let host = install(primary.url(), "");
    let before = host.lines(&["next", "segment", "-n", "10"]);
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    primary.sql("SELECT pg_reload_conf()");
    eventually("the setting", || run(&mut host.command(&["doctor"])).err().ok_or("passes"));
    fails(&host, &["no such standby is connected"]);
    primary.sql("ALTER SYSTEM RESET synchronous_standby_names");
    primary.sql("SELECT pg_reload_conf()");
    eventually("the setting", || run(&mut host.command(&["doctor"])));
    assert_distinct([before, host.lines(&["next", "segment", "-n", "10"])].concat());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_fails_until_it_has_its_replica_and_the_rights_to_write() {
    let server = Server::redis("");
    let host = install(&format!("{}?wait_replicas=1", server.url()), "");
    fails(&host, &["0 are connected"]);
    let _replica = server.redis_replica();
    server.wait_for_replicas(1);
    let mut ids = Vec::new();
    for right in ["eval", "hset", "hincrby"] {
        server.redis_cli(&["ACL", "SETUSER", "default", &format!("-{right}")]).unwrap();
        fails(&host, &[&format!("+{right}")]);
        server.redis_cli(&["ACL", "SETUSER", "default", &format!("+{right}")]).unwrap();
        passes(&host);
        ids.extend(host.lines(&["next", "segment", "-n", "10"]));
    }
    assert_distinct(ids);
}
