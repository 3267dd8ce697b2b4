//! PostgreSQL.

use nivis::ErrorKind;
use nivis::store::CounterKind::Segment;
use nivis::store::{self, Severity};
use nivis_testkit::{Certificates, Server, eventually};

use crate::conformance::{self, open, run};
use crate::sql::durability::{self, WRITES, interrupted};
use crate::sql::{self, assert_finds, is_encrypted, url_at, url_with_tls, with_tag};
use crate::{assert_refused, with_option};

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn postgres() {
    let server = &Server::postgres(&["wal_writer_delay=10s"]);
    sql::check(server);
    run!(server;
        no_isolation_default_changes_a_result,
        a_commit_is_flushed_whatever_the_default,
        settings_that_lose_commits_are_named,
    );
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn changes() {
    sql::check_moving(&Server::postgres(&[]));
    sql::check_changes(&Server::postgres(&[]));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_failover_to_a_synchronous_standby_loses_nothing() {
    let old = Server::postgres(&[]);
    let new = old.postgres_standby();
    let url = url_at(&old, &[new.port(), old.port()]);
    with_tag(&url, "tag");
    old.sql("ALTER ROLE ids SET synchronous_commit = local");
    let standbys = || old.sql("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'");
    eventually("the standby", || (standbys() == "1").then_some(()).ok_or(()));
    assert_finds(old.url(), Severity::Risky, "name it in synchronous_standby_names");
    set(&old, "synchronous_standby_names", "*");
    assert_finds(old.url(), Severity::Ok, "synchronous_standby_names is *");
    let store = eventually("the store", || store::open(&with_option(&url, "timeout=3s")));
    let before = eventually("a range", || store.advance(Segment, "tag", 10)).unwrap();

    // Nothing is granted that the standby lacks.
    new.freeze();
    assert_refused(store.advance(Segment, "tag", 10), ErrorKind::Unavailable, &["no answer"]);
    old.kill();
    new.thaw();
    assert_eq!(new.sql("SELECT pg_promote()"), "t");
    let after = eventually("the new primary", || store.advance(Segment, "tag", 10)).unwrap();
    assert!(after.start >= before.end, "{before:?} then {after:?}");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
fn a_cancelled_wait_for_the_standby_is_an_unknown_outcome() {
    let old = &Server::postgres(&[]);
    let (new, pooler) = (old.postgres_standby(), old.pgbouncer());
    // This would keep the server's warning from being sent.
    old.sql("ALTER ROLE ids SET client_min_messages = error");
    let store = with_tag(old.url(), "tag");
    old.sql(
        "CREATE FUNCTION grumble() RETURNS trigger LANGUAGE plpgsql AS \
         $$BEGIN RAISE WARNING 'a warning that means nothing'; RETURN NEW; END$$; \
         CREATE TRIGGER grumble BEFORE UPDATE ON nivis_segments FOR EACH ROW EXECUTE FUNCTION grumble()",
    );
    set(old, "synchronous_standby_names", "*");
    let synchronous = || old.sql("SELECT sync_state FROM pg_stat_replication");
    eventually("the standby", || (synchronous() == "sync").then_some(()).ok_or(()));
    assert_eq!(store.advance(Segment, "tag", 2).unwrap(), Some(1..3));

    new.kill();
    let (cancel, words) = ("SELECT pg_cancel_backend({})", ["synchronous standby was cancelled"]);
    for (url, interrupt) in [(pooler.url(), cancel), (old.url(), "SELECT pg_terminate_backend({})")]
    {
        let store = open(url);
        let outcome = interrupted(old, interrupt, || store.advance(Segment, "tag", 3));
        assert_refused(outcome, ErrorKind::Unavailable, &words);
    }
    for write in &WRITES[..WRITES.len() - 1] {
        assert_refused(interrupted(old, cancel, || write(&store)), ErrorKind::Unavailable, &words);
    }
    assert_refused(interrupted(old, cancel, || store.seal()), ErrorKind::Unavailable, &words);
    assert_eq!(old.sql("SELECT next_value FROM nivis_segments WHERE name = 'tag'"), "500");

    // The standby lacks all of that, and no caller was given any of it.
    old.kill();
    new.restart();
    assert_eq!(new.sql("SELECT pg_promote()"), "t");
    assert_eq!(open(new.url()).advance(Segment, "tag", 3).unwrap(), Some(3..6));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_server_that_comes_back_lossy_takes_no_writes() {
    let server = &Server::postgres(&[]);
    let changes = [
        ["fsync=off", "fsync is off", "fsync=on"],
        [
            "ALTER TABLE nivis_serials SET UNLOGGED",
            "nivis_serials is UNLOGGED",
            "ALTER TABLE nivis_serials SET LOGGED",
        ],
    ];
    durability::a_server_that_comes_back_lossy_takes_no_writes(server, &changes, |change| {
        match change.split_once('=') {
            Some((name, value)) => set(server, name, value),
            None => drop(server.sql(change)),
        }
    });
    server.sql(
        "ALTER TABLE nivis_serials RENAME TO hidden; ALTER TABLE hidden SET UNLOGGED; \
         CREATE VIEW nivis_serials AS TABLE hidden; ALTER VIEW nivis_serials OWNER TO ids",
    );
    assert_finds(server.url(), Severity::Warning, "nivis_serials is not a plain table");
}

#[test]
#[ignore = "needs PostgreSQL and libfaketime; run scripts/test"]
fn tls_reaches_the_servers_that_libpq_reaches() {
    let server = &Server::postgres(&[]);
    let certificates = Certificates::within(server.folder());
    let reload = || {
        let loaded = || server.sql("SELECT pg_conf_load_time()");
        let before = loaded();
        server.sql("SELECT pg_reload_conf()");
        eventually("the reload", || (loaded() != before).then_some(()).ok_or(()));
    };
    let admit = |kind: &str| {
        let rules = format!("local all all trust\n{kind} all all 127.0.0.1/32 scram-sha-256\n");
        std::fs::write(server.folder().join("data/pg_hba.conf"), rules).unwrap();
        reload();
    };
    let assert_says = |options: &str, words| {
        assert_refused(store::open(&url_with_tls(server, options)), ErrorKind::Store, &[words]);
    };

    admit("hostnossl");
    assert_eq!(is_encrypted(server, ""), Ok(false));
    assert_says("sslmode=require", "pg_hba.conf");
    admit("hostssl");
    assert_eq!(is_encrypted(server, "sslmode=allow"), Ok(true));

    certificates.reissue_as_version_1();
    reload();
    for options in ["", "sslmode=require"] {
        assert_eq!(is_encrypted(server, options), Ok(true));
    }
    assert_says(&format!("ssl_ca={}", certificates.ca()), "X.509 version 1");

    let own_root = format!("ssl_ca={}", certificates.cert());
    certificates.reissue_self_signed(true, 0);
    reload();
    assert_eq!(is_encrypted(server, &own_root), Ok(true));
    assert_says(&format!("ssl_ca={}", certificates.ca()), "TLS failed");
    let by_name = url_with_tls(server, &own_root).replace("127.0.0.1", "localhost");
    assert_refused(store::open(&by_name), ErrorKind::Store, &["set sslmode=verify-ca"]);
    store::open(&with_option(&by_name, "sslmode=verify-ca")).unwrap();
    certificates.reissue_self_signed(true, 3);
    reload();
    assert_says(&own_root, "expired");
}

/// Two server connections among all clients, which change hands after every transaction.
#[test]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
fn conforms_behind_a_transaction_pooler() {
    let server = Server::postgres(&[]);
    server.sql("ALTER ROLE ids SET standard_conforming_strings = off");
    let pooler = server.pgbouncer();
    conformance::check(pooler.url());
    sql::reset(&server);
    conformance::check_moving(pooler.url(), || server.sql_dump());
}

fn set(server: &Server, name: &str, value: &str) {
    server.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
    server.sql("SELECT pg_reload_conf()");
    eventually(name, || (server.sql(&format!("SHOW {name}")) == value).then_some(()).ok_or(()));
}

fn no_isolation_default_changes_a_result(server: &Server) {
    for level in ["serializable", "repeatable read", "read uncommitted", "read committed"] {
        server.sql(&format!("ALTER ROLE ids SET default_transaction_isolation = '{level}'"));
        sql::assert_eight_nodes_tile(server, level);
    }
}

/// Left to itself, this server would keep the commit in memory for ten seconds.
fn a_commit_is_flushed_whatever_the_default(server: &Server) {
    server.sql("ALTER ROLE ids SET synchronous_commit = off");
    let store = with_tag(server.url(), "flushed");
    for _ in 0..20 {
        store.advance(Segment, "flushed", 5).unwrap();
    }
    server.restart();
    assert_eq!(open(server.url()).advance(Segment, "flushed", 1).unwrap(), Some(101..102));
}

fn settings_that_lose_commits_are_named(server: &Server) {
    server.sql("ALTER TABLE nivis_records SET UNLOGGED");
    assert_finds(server.url(), Severity::Lossy, "nivis_records is UNLOGGED");
    server.sql("ALTER TABLE nivis_records SET LOGGED");
    set(server, "full_page_writes", "off");
    assert_finds(server.url(), Severity::Warning, "full_page_writes is off");
    set(server, "fsync", "off");
    assert_finds(server.url(), Severity::Lossy, "fsync is off");
}
