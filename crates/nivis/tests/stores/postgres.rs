//! PostgreSQL.

use nivis::ErrorKind;
use nivis::store::CounterKind::Segment;
use nivis::store::{self, Severity};
use nivis_testkit::{Server, eventually};

use crate::conformance::{self, open, run};
use crate::sql::{self, assert_finds, url_at, with_tag};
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
