//! What MariaDB, MySQL and PostgreSQL must all do beyond the conformance suite.

pub mod durability;
pub mod moving;
pub mod naming;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{self, Severity, Store};
use nivis::{ErrorKind, Nivis};
use nivis_testkit::{Certificates, Proxy, SQL_PASSWORD, Server, eventually, free_port};

use crate::conformance::{self, assert_tile, open, race, run};
use crate::{assert_refused, with_option};

pub fn check(server: &Server) {
    conformance::check(server.url());
    run!(server;
        a_password_is_taken_in_any_form_and_never_shown,
        tls_is_checked_as_strictly_as_asked,
        a_lost_acknowledgement_is_a_gap,
        a_forgotten_connection_is_replaced,
        a_dead_host_is_passed_over,
        a_read_only_server_is_left_until_it_takes_writes,
        a_locked_tag_holds_up_only_its_own_callers,
        a_negative_counter_grants_nothing,
        an_account_without_ddl_rights_works_once_the_schema_is_applied,
        a_newer_format_is_refused_untouched,
    );
    reset(server);
    conformance::check_faults(server);
}

/// Runs the cases of moving a store and of naming its table, on a server that is new.
pub fn check_changes(server: &Server) {
    conformance::check_moving(server.url(), || server.sql_dump());
    moving::check(server);
    naming::check(server);
}

/// Runs the conformance cases of a move, on a server that is new.
pub fn check_moving(server: &Server) {
    let schema = either(server, "DATABASE()", "current_schema()");
    let tables =
        format!("SELECT count(*) FROM information_schema.tables WHERE table_schema = {schema}");
    conformance::check_moving(server.url(), || server.sql(&tables));
}

fn is_postgres(server: &Server) -> bool {
    server.url().starts_with("postgres")
}

/// Picks what suits the server's dialect.
fn either<T>(server: &Server, mysql: T, postgres: T) -> T {
    if is_postgres(server) { postgres } else { mysql }
}

/// The table of segment tags, its name column and its value column.
fn segments(server: &Server) -> [&'static str; 3] {
    either(server, ["leaf_alloc", "biz_tag", "max_id"], ["nivis_segments", "name", "next_value"])
}

/// Drops every table.
pub fn reset(server: &Server) {
    let [tags, ..] = segments(server);
    server.sql(&format!(
        "DROP TABLE IF EXISTS {tags}, nivis_records, nivis_serials, nivis_format, tags, more_tags"
    ));
}

/// A store with the tag `name`, which starts at 1.
pub fn with_tag(url: &str, name: &str) -> Store {
    let store = open(url);
    assert!(store.create_counter(Segment, name, 1, 1).unwrap());
    store
}

/// The server's URL for another account, whose password is `secret`.
pub fn url_as(server: &Server, user: &str) -> String {
    let (scheme, rest) = server.url().split_once("://").unwrap();
    format!("{scheme}://{user}:secret@{}", rest.split_once('@').unwrap().1)
}

/// The server's URL with other hosts.
pub fn url_at(server: &Server, ports: &[u16]) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    server.url().replace(&format!("127.0.0.1:{}", server.port()), &hosts.join(","))
}

/// The server's URL with other options for TLS.
pub fn url_with_tls(server: &Server, options: &str) -> String {
    server.url().replace("sslmode=disable", &format!("timeout=60s&{options}"))
}

/// Whether a store that is opened with these options hides its traffic.
pub fn is_encrypted(server: &Server, options: &str) -> nivis::Result<bool> {
    let proxy = Proxy::to(server.port());
    let url = server.url_through(&proxy).replace("sslmode=disable", "timeout=60s");
    let store = store::open(&with_option(&url, options))?;
    proxy.drop_reply_to("in-the-clear");
    store.counter(Segment, "in-the-clear")?;
    Ok(proxy.dropped_replies() == 0)
}

/// Checks that inspection finds this, and nothing worse.
#[track_caller]
pub fn assert_finds(url: &str, severity: Severity, words: &str) {
    let findings = open(url).inspect().unwrap();
    assert!(findings.iter().all(|finding| finding.severity <= severity), "{findings:?}");
    let is_it = |f: &store::Finding| f.severity == severity && f.message.contains(words);
    assert!(findings.iter().any(is_it), "{findings:?}");
    if severity == Severity::Lossy {
        let refusal = Nivis::open(&with_option(url, "timeout=60s"));
        assert_refused(refusal, ErrorKind::Store, &[words, "allow_lossy_store"]);
    }
}

/// Eight nodes take single values from one new tag, and another connection sees them committed.
pub fn assert_eight_nodes_tile(server: &Server, tag: &str) {
    with_tag(server.url(), tag);
    let ranges = race(8, |_| {
        let store = open(server.url());
        (0..10).map(|_| store.advance(Segment, tag, 1).unwrap().unwrap()).collect::<Vec<_>>()
    });
    assert_tile(ranges.into_iter().flatten(), 1..81);
    let [table, name, next] = segments(server);
    assert_eq!(server.sql(&format!("SELECT {next} FROM {table} WHERE {name} = '{tag}'")), "81");
}

/// Runs `work` while another session has run `sql` and not committed.
pub fn while_uncommitted(server: &Server, sql: &str, work: impl FnOnce()) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let sql = format!("BEGIN; {sql}");
    let _session: Box<dyn Send> = match is_postgres(server) {
        #[cfg(feature = "postgres")]
        true => Box::new(runtime.block_on(async {
            let stream =
                tokio::net::TcpStream::connect(("127.0.0.1", server.port())).await.unwrap();
            let config: tokio_postgres::Config = server.url().parse().unwrap();
            let (client, link) = config.connect_raw(stream, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(link);
            client.batch_execute(&sql).await.unwrap();
            client
        })),
        #[cfg(feature = "mysql")]
        false => Box::new(runtime.block_on(async {
            use sqlx::{Connection, Executor};
            let url = server.url().replace("sslmode=disable", "ssl-mode=disabled");
            let mut session = sqlx::MySqlConnection::connect(&url).await.unwrap();
            session.execute(sqlx::AssertSqlSafe(sql)).await.unwrap();
            session
        })),
        #[allow(unreachable_patterns)]
        _ => unreachable!("a server that this build cannot open"),
    };
    work();
}

fn a_password_is_taken_in_any_form_and_never_shown(server: &Server) {
    const ESCAPED: &str = "p%40ss%3A%2F%23";
    let file = server.folder().join("password");
    std::fs::write(&file, format!("{SQL_PASSWORD}\n")).unwrap();
    let from_file = format!("password_file={}", file.display());
    let bare = server.url().replace(&format!(":{ESCAPED}"), "");
    for url in [server.url().replace(ESCAPED, SQL_PASSWORD), with_option(&bare, &from_file)] {
        assert_eq!(open(&url).describe(), bare.replace("?sslmode=disable", ""));
    }
    let wrong = with_option(&server.url().replace(ESCAPED, "hunter2"), "timeout=60s");
    let error = store::open(&wrong).err().unwrap();
    assert!(!error.to_string().contains("hunter2"), "{error}");
    let denied = either(server, "Access denied", "password authentication failed");
    assert_refused::<()>(Err(error), ErrorKind::Store, &["ids@127.0.0.1", denied]);
    let elsewhere = server.url().replace("/ids?", "/absent?timeout=60s&");
    assert_refused(store::open(&elsewhere), ErrorKind::Store, &["cannot connect", "absent"]);
}

fn tls_is_checked_as_strictly_as_asked(server: &Server) {
    let own = Certificates::within(server.folder());
    let folder = tempfile::tempdir().unwrap();
    let foreign = Certificates::new(folder.path());
    let url =
        |base: &str, tls: &str| base.replace("sslmode=disable", &format!("timeout=60s&{tls}"));
    let by_name = server.url().replace("127.0.0.1", "localhost");
    let trusted = format!("ssl_ca={}", own.ca());

    // With TLS on, which is the default, the proxy never sees the tag's name.
    for (tls, is_readable) in
        [("sslmode=disable", 1), ("", 0), ("sslmode=require", 0), (&trusted, 0)]
    {
        let proxy = Proxy::to(server.port());
        let store = store::open(&url(&server.url_through(&proxy), tls)).unwrap();
        proxy.drop_reply_to("in-the-clear");
        assert_eq!(store.counter(Segment, "in-the-clear").unwrap(), None);
        assert_eq!(proxy.dropped_replies(), is_readable, "{tls}");
    }
    store::open(&url(&by_name, &format!("sslmode=verify-ca&{trusted}"))).unwrap();
    for refused in [
        url(&by_name, &trusted),
        url(server.url(), "sslmode=verify-full"),
        url(server.url(), &format!("sslmode=require&ssl_ca={}", foreign.ca())),
    ] {
        assert_refused(store::open(&refused), ErrorKind::Store, &["TLS failed", "certificate"]);
    }

    let demand_certificates = |is_on: bool| {
        if is_postgres(server) {
            let method = if is_on { "cert" } else { "scram-sha-256" };
            let kind = if is_on { "hostssl" } else { "host" };
            let rules = format!("local all all trust\n{kind} all all 127.0.0.1/32 {method}\n");
            std::fs::write(server.folder().join("data/pg_hba.conf"), rules).unwrap();
            server.sql("SELECT pg_reload_conf()");
        } else {
            server.sql(&format!("ALTER USER ids REQUIRE {}", if is_on { "X509" } else { "NONE" }));
        }
        let plain = || store::open(&url(server.url(), &trusted)).map(drop);
        eventually(
            "the new rule",
            || if plain().is_err() == is_on { Ok(()) } else { Err(plain()) },
        );
    };
    demand_certificates(true);
    let identity = format!("{trusted}&ssl_cert={}&ssl_key={}", own.cert(), own.key());
    store::open(&url(server.url(), &identity)).unwrap();
    demand_certificates(false);
}

fn a_lost_acknowledgement_is_a_gap(server: &Server) {
    let proxy = Proxy::to(server.port());
    let store = with_tag(&server.url_through(&proxy), "gap");
    proxy.drop_reply_to("gap");
    assert_refused(store.advance(Segment, "gap", 10), ErrorKind::Unavailable, &["closed"]);
    assert_eq!(store.advance(Segment, "gap", 10).unwrap(), Some(11..21));
}

fn a_forgotten_connection_is_replaced(server: &Server) {
    let set = |mysql: &str, postgres: &str| {
        let mysql = format!("SET GLOBAL wait_timeout = {mysql}");
        server.sql(&either(
            server,
            mysql,
            format!("ALTER ROLE ids SET idle_session_timeout = {postgres}"),
        ))
    };
    set("2", "2000");
    let proxy = Proxy::to(server.port());
    let store = with_tag(&server.url_through(&proxy), "idle");
    set("28800", "0");
    std::thread::sleep(Duration::from_secs(5));
    let connections = proxy.connections();
    assert_eq!(store.advance(Segment, "idle", 1).unwrap(), Some(1..2));
    assert_eq!(proxy.connections(), connections + 1);
}

fn a_dead_host_is_passed_over(server: &Server) {
    let silent = Proxy::to(server.port());
    silent.stall();
    let closed = free_port();
    let url = with_option(&url_at(server, &[closed, silent.port(), server.port()]), "timeout=6s");
    let store = eventually("the third host", || store::open(&url));
    assert!(store.create_counter(Segment, "third", 1, 1).unwrap());

    let twin = Proxy::to(server.port());
    let twins = url_at(server, &[twin.port(), server.port()]);
    assert_finds(&twins, Severity::Warning, "all take writes");

    let nobody = with_option(&url_at(server, &[closed, silent.port()]), "timeout=3s");
    let words = ["no host takes writes", "refused", "no answer within 1s"];
    assert_refused(store::open(&nobody), ErrorKind::Unavailable, &words);
}

fn a_read_only_server_is_left_until_it_takes_writes(server: &Server) {
    let set = |value: &str| {
        if is_postgres(server) {
            server.sql(&format!("ALTER SYSTEM SET default_transaction_read_only = {value}"));
            server.sql("SELECT pg_reload_conf()");
            let shown = || server.sql("SHOW transaction_read_only");
            eventually("the reload", || (shown() == value).then_some(()).ok_or(()));
        } else {
            server.sql(&format!("SET GLOBAL read_only = {value}"));
        }
    };
    let store = with_tag(server.url(), "demoted");
    set("on");
    for _ in 0..2 {
        assert_refused(
            store.advance(Segment, "demoted", 1),
            ErrorKind::Unavailable,
            &["read-only"],
        );
    }
    set("off");
    assert_eq!(store.advance(Segment, "demoted", 1).unwrap(), Some(1..2));
}

fn a_locked_tag_holds_up_only_its_own_callers(server: &Server) {
    let [table, name, next] = segments(server);
    let store = with_tag(server.url(), "free");
    // More tags than there are connections, and each with several callers.
    let tags: Vec<_> = (0..16).map(|index| format!("locked-{index}")).collect();
    let mut lock = String::new();
    // A write that timed out may still be applied, so the callers who give up have a tag apart.
    for tag in tags.iter().map(String::as_str).chain(["given-up"]) {
        store.create_counter(Segment, tag, 1, 1).unwrap();
        lock += &format!("UPDATE {table} SET {next} = 999 WHERE {name} = '{tag}';");
    }
    let hasty_url = with_option(server.url(), "timeout=6s");
    let hasty = [(); 2].map(|()| eventually("the store", || store::open(&hasty_url)));
    let is_free = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let mut callers = Vec::new();
        while_uncommitted(server, &lock, || {
            for tag in tags.iter().cycle().take(48) {
                callers.push(scope.spawn(|| {
                    let range = store.advance(Segment, tag, 1).unwrap().unwrap();
                    assert!(is_free.load(Ordering::SeqCst));
                    range
                }));
            }
            // Each hears of the lock, whether its time ends on the server or in its node's queue.
            for outcome in race(6, |caller| hasty[caller % 2].advance(Segment, "given-up", 1)) {
                assert_refused(outcome, ErrorKind::Unavailable, &["keeps the row locked"]);
            }
            for value in 1..20 {
                assert_eq!(store.advance(Segment, "free", 1).unwrap(), Some(value..value + 1));
                assert!(store.swap("free", &value.to_string(), None, "text").unwrap());
            }
            is_free.store(true, Ordering::SeqCst);
        });
        let mut starts: Vec<_> = callers.into_iter().map(|c| c.join().unwrap().start).collect();
        starts.sort_unstable();
        assert_eq!(starts, [[1; 16], [2; 16], [3; 16]].concat());
    });
}

fn a_negative_counter_grants_nothing(server: &Server) {
    let [table, name, next] = segments(server);
    let store = with_tag(server.url(), "negative");
    server.sql(&format!("UPDATE {table} SET {next} = -50 WHERE {name} = 'negative'"));
    assert_refused(store.advance(Segment, "negative", 10), ErrorKind::Store, &["stood at -50"]);
}

fn an_account_without_ddl_rights_works_once_the_schema_is_applied(server: &Server) {
    let [tags, ..] = segments(server);
    reset(server);
    server.sql(either(
        server,
        "CREATE USER app IDENTIFIED BY 'secret'; GRANT SELECT ON ids.* TO app",
        "CREATE ROLE app LOGIN PASSWORD 'secret'; REVOKE CREATE ON SCHEMA public FROM PUBLIC",
    ));
    let url = url_as(server, "app");
    let refusal = store::open(&with_option(&url, "timeout=60s"));
    assert_refused(refusal, ErrorKind::Store, &["no tables", "nivis schema"]);

    let schema = store::schema(&url).unwrap().unwrap();
    server.sql(&schema);
    server.sql(&schema);
    let grant = |rights: &str| {
        for table in [tags, "nivis_records", "nivis_serials", "nivis_format"] {
            server.sql(&format!("GRANT {rights} ON {table} TO app"));
        }
    };
    grant("SELECT");
    assert_finds(&url, Severity::Failure, "grant this account");
    grant("UPDATE");
    assert_finds(&url, Severity::Warning, "lacks INSERT");
    grant("INSERT");
    assert_finds(&url, Severity::Ok, "nivis_records");
    let store = with_tag(&url, "tag");
    assert!(store.swap("g", "k", None, "one").unwrap());
    assert!(store.swap("g", "k", Some("one"), "two").unwrap());
    assert!(store.create_counter(Serial, "serial", 1, 1).unwrap());
    assert_eq!(store.advance(Segment, "tag", 5).unwrap(), Some(1..6));

    let delete = || {
        [
            (store.delete_counter(Segment, "tag", 6), tags),
            (store.delete_counter(Serial, "serial", 1), "nivis_serials"),
            (store.delete("g", "k", "two"), "nivis_records"),
        ]
    };
    for (outcome, table) in delete() {
        assert_refused(outcome, ErrorKind::Store, &["may not delete", "DELETE on table", table]);
    }
    grant("DELETE");
    assert_eq!(delete().map(|(outcome, _)| outcome.unwrap()), [true; 3]);
}

fn a_newer_format_is_refused_untouched(server: &Server) {
    reset(server);
    open(server.url());
    assert_eq!(server.sql("SELECT version FROM nivis_format"), "1");
    server.sql("UPDATE nivis_format SET version = 3; DROP TABLE nivis_serials");
    let refusal = store::open(&with_option(server.url(), "timeout=60s"));
    assert_refused(refusal, ErrorKind::Store, &["format 3", "upgrade nivis"]);
    let made = "SELECT COUNT(*) FROM information_schema.tables WHERE table_name = 'nivis_serials'";
    assert_eq!(server.sql(made), "0");
}
