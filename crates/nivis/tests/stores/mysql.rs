//! MariaDB and MySQL.

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{self, Severity};
use nivis_testkit::{Certificates, Proxy, Server, eventually};

use crate::conformance::{self, assert_tile, open, race, run};
use crate::sql::durability::{self, WRITES, interrupted, waiting};
use crate::sql::{self, assert_finds, is_encrypted, reset, url_as, url_at, url_with_tls, with_tag};
use crate::{assert_refused, with_option};

fn check(server: &Server) {
    sql::check(server);
    run!(server; a_cold_authentication_cache_is_no_obstacle);
    check_own_cases(server);
}

fn check_own_cases(server: &Server) {
    run!(server;
        no_session_default_changes_a_result,
        settings_that_lose_commits_are_named,
        an_administrator_takes_nothing_from_a_demoted_primary,
        leafs_table_is_shared_with_leaf_and_never_altered,
        a_collation_never_joins_two_names,
        an_altered_table_grants_no_value_twice,
        plain_tags_need_only_leafs_table,
        a_table_that_hides_its_sums_is_advanced_by_swaps,
        a_server_that_comes_back_lossy_takes_no_writes,
        a_socket_takes_the_place_of_the_host,
    );
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn mariadb() {
    let server = Server::mariadb(&["--log-bin=log", "--sync-binlog=1"]);
    check(&server);
    reset(&server);
    server.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 3, GLOBAL sync_binlog = 0");
    assert_finds(server.url(), Severity::Warning, "sync_binlog");
}

#[test]
#[ignore = "needs MySQL; run scripts/test"]
fn mysql_itself() {
    let server = Server::mysql(&[]);
    let plugin = server.sql("SELECT plugin FROM mysql.user WHERE user = 'ids'");
    assert_eq!(plugin, "caching_sha2_password");
    check(&server);
    server.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG");
    assert_finds(server.url(), Severity::Lossy, "Innodb_redo_log_enabled");
    server.sql("ALTER INSTANCE ENABLE INNODB REDO_LOG");
    assert_finds(server.url(), Severity::Ok, "sync_binlog is 1");
    a_killed_wait_for_the_replica_goes_on(&server, "source");
}

/// This build speaks no TLS after 1.1.
#[test]
#[ignore = "needs MySQL 5.7; run scripts/test"]
fn mysql_5_7() {
    let server = &Server::mysql_5_7(&[]);
    conformance::check(server.url());
    assert_eq!(server.sql("SELECT @@have_ssl, @@tls_version"), "YES\tTLSv1,TLSv1.1");
    assert_eq!(is_encrypted(server, ""), Ok(false));
    let words = ["TLS 1.2", "sslmode=disable"];
    assert_refused(is_encrypted(server, "sslmode=require"), ErrorKind::Store, &words);

    // Failed handshakes count towards blocking a client, so new connections make no more.
    let proxy = Proxy::to(server.port());
    let store = with_tag(&server.url_through(&proxy).replace("disable", "prefer"), "no tls");
    let connections = proxy.connections();
    proxy.cut();
    proxy.heal();
    store.counter(Segment, "no tls").unwrap();
    assert_eq!(proxy.connections(), connections + 1);

    check_own_cases(server);
    reset(server);
    conformance::check_faults(server);
    reset(server);
    sql::check_changes(server);
    a_killed_wait_for_the_replica_goes_on(server, "master");
}

/// MariaDB stands in, under TiDB's version text and with the `sync_binlog` that TiDB shows.
#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_server_that_calls_itself_tidb_conforms() {
    let server = Server::mariadb(&["--version=8.0.11-TiDB-v8.5.0", "--log-bin", "--sync-binlog=0"]);
    conformance::check(server.url());
    assert_finds(server.url(), Severity::Ok, "a majority of its copies");
    let row = store::CounterRow { name: "new-{}".into(), next: 2, step: 1, updated: None };
    assert!(!open(server.url()).create_counter_if(Serial, &row, &[]).unwrap());
}

#[test]
#[ignore = "needs MariaDB and libfaketime; run scripts/test"]
fn a_certificate_that_cannot_be_used_has_a_remedy() {
    let server = &Server::mariadb(&[]);
    let certificates = Certificates::within(server.folder());
    let assert_says = |options: &str, words: &[&str]| {
        assert_refused(store::open(&url_with_tls(server, options)), ErrorKind::Store, words);
    };
    certificates.reissue_as_version_1();
    server.sql("FLUSH SSL");
    assert_eq!(is_encrypted(server, ""), Ok(false));
    assert_says("sslmode=require", &["X.509 version 1"]);
    server.sql("ALTER USER ids REQUIRE SSL");
    assert_says("", &["X.509 version 1", "without TLS", "Access denied"]);

    let own_root = format!("ssl_ca={}", certificates.cert());
    certificates.reissue_self_signed(true, 0);
    server.sql("FLUSH SSL");
    assert_says(&own_root, &["CA:FALSE", "sslmode=require and no ssl_ca"]);
    assert_eq!(is_encrypted(server, "sslmode=require"), Ok(true));
    certificates.reissue_self_signed(false, 0);
    server.sql("FLUSH SSL");
    assert_eq!(is_encrypted(server, &own_root), Ok(true));
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn changes_on_mariadb() {
    sql::check_moving(&Server::mariadb(&[]));
    sql::check_changes(&Server::mariadb(&[]));
}

#[test]
#[ignore = "needs MySQL; run scripts/test"]
fn changes_on_mysql_itself() {
    sql::check_moving(&Server::mysql(&[]));
    sql::check_changes(&Server::mysql(&[]));
}

/// Starts a MariaDB server with these options, and another that replicates it.
fn primary_and_replica(options: &[&str]) -> [Server; 2] {
    let options = [&["--log-bin=log", "--sync-binlog=1"], options].concat();
    let Ok([old, new]) = <[_; 2]>::try_from(race(2, |_| Server::mariadb(&options))) else {
        unreachable!()
    };
    old.sql("CREATE USER copier IDENTIFIED BY 'secret'; GRANT REPLICATION SLAVE ON *.* TO copier");
    new.sql(&format!(
        "SET GLOBAL read_only = ON; CHANGE MASTER TO master_host = '127.0.0.1', master_port = {}, \
         master_user = 'copier', master_password = 'secret'; START SLAVE",
        old.port()
    ));
    [old, new]
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_replica_of_statements_ends_up_the_same() {
    let [primary, replica] = &primary_and_replica(&["--binlog-format=STATEMENT"]);
    sql::moving::busy_counters_do_not_starve_the_writer_of_a_guard(primary);
    let store = open(primary.url());
    let rows = store.counters(Segment).unwrap();
    store.load_counters(Serial, &rows).unwrap();
    store.load_counters(Serial, &rows).unwrap();
    store.seal().unwrap();
    let position = primary.sql("SELECT @@gtid_binlog_pos");
    assert_eq!(replica.sql(&format!("SELECT MASTER_GTID_WAIT('{position}', 120)")), "0");
    assert_eq!(replica.sql_dump(), primary.sql_dump());
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_replica_that_may_lack_commits_is_named() {
    let [primary, replica] = &primary_and_replica(&[]);
    let await_one = |status: &str| {
        let sql = format!("SHOW GLOBAL STATUS LIKE '{status}'");
        eventually(status, || primary.sql(&sql).ends_with("\t1").then_some(()).ok_or(()));
    };
    await_one("Slaves_connected");
    assert_finds(primary.url(), Severity::Risky, "turn on semisynchronous replication");
    nivis::Nivis::open(&format!("{}&timeout=60s", primary.url())).unwrap();

    primary.sql("SET GLOBAL rpl_semi_sync_master_enabled = ON");
    replica.sql("STOP SLAVE; SET GLOBAL rpl_semi_sync_slave_enabled = ON; START SLAVE");
    await_one("Rpl_semi_sync_master_clients");
    let remedy = "rpl_semi_sync_master_wait_point from AFTER_COMMIT to AFTER_SYNC, \
                  rpl_semi_sync_master_timeout from 10000 to 4294967295";
    assert_finds(primary.url(), Severity::Warning, remedy);
    primary.sql(
        "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, \
         GLOBAL rpl_semi_sync_master_timeout = 4294967295",
    );
    assert_finds(primary.url(), Severity::Ok, "replication is semisynchronous");
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_killed_wait_for_the_replica_is_an_unknown_outcome() {
    let [old, new] = &primary_and_replica(&[
        "--rpl-semi-sync-slave-enabled=ON",
        "--rpl-semi-sync-master-wait-point=AFTER_SYNC",
        "--rpl-semi-sync-master-timeout=4294967295",
    ]);
    let store = with_tag(old.url(), "tag");
    old.sql("CREATE TABLE other (n int); SET GLOBAL rpl_semi_sync_master_enabled = ON");
    assert_eq!(store.advance(Segment, "tag", 2).unwrap(), Some(1..3));
    let position = old.sql("SELECT @@gtid_binlog_pos");
    assert_eq!(new.sql(&format!("SELECT MASTER_GTID_WAIT('{position}', 120)")), "0");
    new.sql("STOP SLAVE");
    let words = ["stopped waiting for its semisynchronous replica"];

    // Another program's commit leads a group, and waits for all of it. Only that one is killed.
    old.sql("SET GLOBAL binlog_commit_wait_count = 2, binlog_commit_wait_usec = 60000000");
    std::thread::scope(|scope| {
        scope.spawn(|| old.sql("INSERT INTO other VALUES (1)"));
        let sql = "SELECT id FROM information_schema.processlist \
                   WHERE info LIKE 'INSERT INTO other%' AND state = 'Commit' AND time_ms > 200";
        let leader = eventually("the leader", || old.sql(sql).parse::<u64>());
        let kill = format!("KILL QUERY {leader}");
        let outcome = interrupted(old, &kill, || store.advance(Segment, "tag", 3));
        assert_refused(outcome, ErrorKind::Unavailable, &words);
    });
    old.sql("SET GLOBAL binlog_commit_wait_count = 0");
    for write in WRITES {
        let outcome = interrupted(old, "KILL QUERY {}", || write(&store));
        assert_refused(outcome, ErrorKind::Unavailable, &words);
    }
    assert_eq!(old.sql("SELECT max_id FROM leaf_alloc WHERE biz_tag = 'tag'"), "500");

    // The replica lacks all of that, and no caller was given any of it.
    old.kill();
    new.sql("SET GLOBAL read_only = OFF");
    let store = open(new.url());
    assert_eq!(store.advance(Segment, "tag", 3).unwrap(), Some(3..6));

    // Where the operator lets the server go on alone, so does nivis.
    for (round, setting) in (0..).zip(["wait_no_slave = OFF", "wait_no_slave = ON"]) {
        new.sql(&format!(
            "SET GLOBAL rpl_semi_sync_master_enabled = OFF, rpl_semi_sync_master_timeout = 1, \
             rpl_semi_sync_master_{setting}; SET GLOBAL rpl_semi_sync_master_enabled = ON"
        ));
        assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(6 + round..7 + round));
    }
}

/// Unlike MariaDB, MySQL does not acknowledge such a commit. The server takes no writes afterwards.
fn a_killed_wait_for_the_replica_goes_on(server: &Server, side: &str) {
    reset(server);
    with_tag(server.url(), "tag");
    let url = with_option(server.url(), "timeout=2s");
    let store = eventually("the store", || store::open(&url));
    server.sql(&format!(
        "INSTALL PLUGIN rpl_semi_sync_{side} SONAME 'semisync_{side}.so'; \
         SET GLOBAL rpl_semi_sync_{side}_timeout = 4294967295; \
         SET GLOBAL rpl_semi_sync_{side}_enabled = ON"
    ));
    let outcome = interrupted(server, "KILL QUERY {}", || store.advance(Segment, "tag", 3));
    assert_refused(outcome, ErrorKind::Unavailable, &["no answer"]);
    assert_eq!(waiting(server).len(), 1);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_switchover_is_followed() {
    let [old, new] = &primary_and_replica(&[]);
    let store = with_tag(&url_at(old, &[new.port(), old.port()]), "tag");
    assert_eq!(store.advance(Segment, "tag", 10).unwrap(), Some(1..11));

    old.sql("SET GLOBAL read_only = ON");
    let position = old.sql("SELECT @@gtid_binlog_pos");
    assert_eq!(new.sql(&format!("SELECT MASTER_GTID_WAIT('{position}', 120)")), "0");
    new.sql("STOP SLAVE; SET GLOBAL read_only = OFF");
    assert_eq!(store.advance(Segment, "tag", 10).unwrap(), Some(11..21));
    assert_eq!([old, new].map(|server| server.sql("SELECT max_id FROM leaf_alloc")), ["11", "21"]);
}

/// Replaces every table by Leaf's, which holds the tag `order` at 1.
fn leafs_table(server: &Server, max_id: &str, charset: &str) {
    reset(server);
    server.sql(&format!(
        "CREATE TABLE leaf_alloc (biz_tag varchar(128) NOT NULL DEFAULT '' PRIMARY KEY, \
         max_id {max_id} NOT NULL DEFAULT 1, step int NOT NULL, description varchar(256), \
         update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP) \
         CHARSET = {charset}; \
         INSERT INTO leaf_alloc (biz_tag, step, description) VALUES ('order', 2000, 'kept')"
    ));
}

fn no_session_default_changes_a_result(server: &Server) {
    for level in ["READ UNCOMMITTED", "READ COMMITTED", "SERIALIZABLE", "REPEATABLE READ"] {
        for autocommit in [0, 1] {
            server.sql(&format!(
                "SET GLOBAL TRANSACTION ISOLATION LEVEL {level}; SET GLOBAL autocommit = {autocommit}"
            ));
            sql::assert_eight_nodes_tile(server, &format!("{level} {autocommit}"));
        }
    }
    server.sql(
        "SET GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SET GLOBAL sql_select_limit = 1",
    );
    sql::while_uncommitted(
        server,
        "INSERT INTO nivis_records VALUES ('dirty', 'k', 'text')",
        || {
            assert_eq!(open(server.url()).read("dirty", "k").unwrap(), None);
        },
    );
    assert!(open(server.url()).counters(Segment).unwrap().len() >= 8);
    server.sql("SET GLOBAL TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET GLOBAL sql_select_limit = DEFAULT");
}

fn settings_that_lose_commits_are_named(server: &Server) {
    for (name, value) in [
        ("innodb_flush_log_at_trx_commit", 0),
        ("innodb_flush_log_at_trx_commit", 2),
        ("sync_binlog", 0),
        ("sync_binlog", 100),
    ] {
        server.sql(&format!("SET GLOBAL {name} = {value}"));
        assert_finds(server.url(), Severity::Lossy, &format!("{name} is {value}"));
        server.sql(&format!("SET GLOBAL {name} = 1"));
    }
    server.sql("ALTER TABLE leaf_alloc ENGINE = MyISAM");
    assert_finds(server.url(), Severity::Lossy, "leaf_alloc uses MyISAM");
    sql::assert_eight_nodes_tile(server, "accepted the risk");
    server.sql("ALTER TABLE leaf_alloc ENGINE = InnoDB");
    assert_finds(server.url(), Severity::Ok, "leaf_alloc uses InnoDB");
}

fn an_administrator_takes_nothing_from_a_demoted_primary(server: &Server) {
    server.sql("CREATE USER boss IDENTIFIED BY 'secret'; GRANT ALL ON *.* TO boss");
    let store = with_tag(&url_as(server, "boss"), "boss");
    server.sql("SET GLOBAL read_only = ON");
    assert_refused(store.advance(Segment, "boss", 1), ErrorKind::Unavailable, &["read-only"]);
    assert_refused(store.counters(Segment), ErrorKind::Unavailable, &["read-only"]);
    server.sql("SET GLOBAL read_only = OFF");
}

fn a_cold_authentication_cache_is_no_obstacle(server: &Server) {
    for mode in ["disable", "require"] {
        server.sql("FLUSH PRIVILEGES");
        with_tag(&server.url().replace("disable", mode), mode);
    }
}

fn leafs_table_is_shared_with_leaf_and_never_altered(server: &Server) {
    leafs_table(server, "bigint", "utf8mb4");
    let definition = server.sql("SHOW CREATE TABLE leaf_alloc");
    let store = open(server.url());
    assert_eq!(store.advance(Segment, "order", 2000).unwrap(), Some(1..2001));
    assert_eq!(server.sql("SELECT max_id FROM leaf_alloc"), "2001");

    let leafs_fetch = "BEGIN; UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'order'; \
                       SELECT max_id FROM leaf_alloc WHERE biz_tag = 'order'; COMMIT;";
    let ranges = race(4, |index| -> Vec<_> {
        if index < 2 {
            let ends = server.sql(&leafs_fetch.repeat(20));
            return ends
                .lines()
                .map(|end| end.parse().unwrap())
                .map(|end| end - 2000..end)
                .collect();
        }
        (0..40).map(|_| store.advance(Segment, "order", 7).unwrap().unwrap()).collect()
    });
    assert_tile(ranges.into_iter().flatten(), 2001..2001 + 40 * 2000 + 80 * 7);

    store.swap("workers", "0", None, "text").unwrap();
    store.create_counter(Serial, "serial", 1, 1).unwrap();
    assert_eq!(
        server.sql("SELECT biz_tag, step, description FROM leaf_alloc"),
        "order\t2000\tkept"
    );
    assert_eq!(server.sql("SHOW CREATE TABLE leaf_alloc"), definition);
}

fn a_collation_never_joins_two_names(server: &Server) {
    for charset in ["latin1", "utf8mb3", "gbk", "utf8mb4"] {
        leafs_table(server, "bigint", charset);
        let store = open(server.url());
        for twin in ["ORDER", "ORDER ", "order ", "ördér", "🧊", "订单"] {
            assert_eq!(store.advance(Segment, twin, 1).unwrap(), None, "{charset} {twin}");
            assert_eq!(store.counter(Segment, twin).unwrap(), None, "{charset} {twin}");
            assert!(!store.raise_counter(Segment, twin, 50).unwrap(), "{charset} {twin}");
        }
        let outcome = store.create_counter(Segment, "ORDER", 1, 1);
        assert_refused(outcome, ErrorKind::Conflict, &["collation", "ORDER"]);
        assert_eq!(store.advance(Segment, "order", 1).unwrap(), Some(1..2));

        let name = if charset == "latin1" { "café" } else { "订单" };
        assert!(store.create_counter(Segment, name, 5, 1).unwrap());
        assert_eq!(store.advance(Segment, name, 1).unwrap(), Some(5..6), "{charset}");
        assert_eq!(store.counter(Segment, name).unwrap().unwrap().name, name);
        if charset != "utf8mb4" {
            let outcome = store.create_counter(Segment, "🧊", 1, 1);
            assert_refused(outcome, ErrorKind::InvalidInput, &["character set"]);
        }
    }
}

fn an_altered_table_grants_no_value_twice(server: &Server) {
    server.sql("SET GLOBAL sql_mode = ''");
    for (column, last) in [("int", i32::MAX.into()), ("bigint unsigned", i64::MAX)] {
        leafs_table(server, column, "utf8mb4");
        let store = open(server.url());
        store.raise_counter(Segment, "order", last - 5).unwrap();
        assert_refused(store.advance(Segment, "order", 6), ErrorKind::Exhausted, &["order"]);
        assert_eq!(store.advance(Segment, "order", 5).unwrap(), Some(last - 5..last));
    }
    server.sql("SET GLOBAL sql_mode = DEFAULT");

    leafs_table(server, "bigint", "utf8mb4");
    server.sql(
        "CREATE TABLE audit (id bigint AUTO_INCREMENT PRIMARY KEY, seen bigint) AUTO_INCREMENT = 70; \
         CREATE TRIGGER audited AFTER UPDATE ON leaf_alloc FOR EACH ROW \
         INSERT INTO audit (seen) VALUES (NEW.max_id)",
    );
    let store = open(server.url());
    assert_eq!(store.advance(Segment, "order", 10).unwrap(), Some(1..11));
    assert_eq!(store.advance(Segment, "order", 10).unwrap(), Some(11..21));

    server.sql(
        "ALTER TABLE leaf_alloc DROP PRIMARY KEY; INSERT INTO leaf_alloc SELECT * FROM leaf_alloc",
    );
    assert_finds(server.url(), Severity::Warning, "not a unique key");
    assert_refused(store.advance(Segment, "order", 1), ErrorKind::Store, &["several rows"]);
}

fn plain_tags_need_only_leafs_table(server: &Server) {
    leafs_table(server, "bigint", "utf8mb4");
    server
        .sql("CREATE USER leaf IDENTIFIED BY 'secret'; GRANT SELECT, UPDATE ON leaf_alloc TO leaf");
    let url = url_as(server, "leaf");
    let store = open(&url);
    assert!(!store.keeps_records());
    assert_eq!(store.advance(Segment, "order", 10).unwrap(), Some(1..11));
    assert_eq!(store.counters(Segment).unwrap().len(), 1);
    assert_eq!(store.counters(Serial).unwrap(), []);
    assert_refused(
        store.read("workers", "0"),
        ErrorKind::Store,
        &["nivis_records", "nivis schema"],
    );
    assert_finds(&url, Severity::Warning, "nivis_records is missing");
}

fn a_table_that_hides_its_sums_is_advanced_by_swaps(server: &Server) {
    leafs_table(server, "bigint", "utf8mb4");
    server.sql(
        "CREATE TRIGGER counted AFTER UPDATE ON leaf_alloc FOR EACH ROW SET @updates = 1; \
         CREATE USER blind IDENTIFIED BY 'secret'; GRANT SELECT, UPDATE ON leaf_alloc TO blind",
    );
    sql::assert_eight_nodes_tile(server, "seen");

    // An account that cannot see the trigger, or a process that started before it was made, learns
    // of it from its first advance. The values of that one are skipped.
    let store = open(&url_as(server, "blind"));
    let first = store.advance(Segment, "order", 10).unwrap().unwrap();
    assert_eq!(store.advance(Segment, "order", 10).unwrap(), Some(first.end..first.end + 10));
    server.sql("DROP TRIGGER counted; UPDATE leaf_alloc SET max_id = 101");
    let store = open(server.url());
    server.sql("CREATE TRIGGER counted AFTER UPDATE ON leaf_alloc FOR EACH ROW SET @updates = 1");
    assert_eq!(store.advance(Segment, "order", 10).unwrap(), Some(111..121));
    assert_eq!(store.advance(Segment, "order", 10).unwrap(), Some(121..131));
    assert_eq!(store.advance(Segment, "absent", 10).unwrap(), None);

    store.seal().unwrap();
    assert_refused(store.advance(Segment, "order", 10), ErrorKind::Store, &["sealed"]);
}

fn a_server_that_comes_back_lossy_takes_no_writes(server: &Server) {
    reset(server);
    let changes = [
        ["SET GLOBAL sync_binlog = 0", "sync_binlog is 0", "SET GLOBAL sync_binlog = 1"],
        [
            "ALTER TABLE leaf_alloc ENGINE = MyISAM",
            "leaf_alloc uses MyISAM",
            "ALTER TABLE leaf_alloc ENGINE = InnoDB",
        ],
    ];
    durability::a_server_that_comes_back_lossy_takes_no_writes(server, &changes, |sql| {
        server.sql(sql);
    });
}

fn a_socket_takes_the_place_of_the_host(server: &Server) {
    let socket = format!("socket={}/socket", server.folder().display());
    with_tag(&with_option(&url_at(server, &[nivis_testkit::free_port()]), &socket), "by socket");
}
