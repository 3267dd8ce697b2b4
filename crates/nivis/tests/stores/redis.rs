//! Redis and Valkey: their settings, accounts, replicas and Sentinels.

mod durability;

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{self, Severity};
use nivis_testkit::{Certificates, Proxy, Server, eventually, free_port};

use crate::conformance::{self, look, open, race};
use crate::{assert_refused, with_option};

/// The worst that inspection finds, with every message of that severity.
fn worst(url: &str) -> (Severity, String) {
    let findings = open(url).inspect().unwrap();
    let severity = findings.iter().map(|finding| finding.severity).max().unwrap();
    let messages = findings.into_iter().filter(|f| f.severity == severity).map(|f| f.message);
    (severity, messages.collect::<Vec<_>>().join("\n"))
}

#[track_caller]
fn assert_finds(url: &str, severity: Severity, words: &str) {
    let found = worst(url);
    assert!(found.0 == severity && found.1.contains(words), "{found:?}");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_conforms() {
    let server = Server::redis("");
    conformance::check(server.url());
    conformance::check_faults(&server);
}

#[test]
#[ignore = "needs Valkey; run scripts/test"]
fn valkey_conforms() {
    let server = Server::valkey("");
    conformance::check(server.url());
    conformance::check_faults(&server);
}

/// The rights that docs/stores.md gives a node.
const RIGHTS: &str = "+eval +hget +hgetall +hmget +hscan +hset +hincrby +get +set +time +ping \
                      +select +wait +info +config|get";

/// Changes whenever anything is written.
fn changes(server: &Server) -> String {
    let info = server.redis_cli(&["INFO", "persistence"]).unwrap();
    info.lines().find(|line| line.starts_with("rdb_changes_since_last_save")).unwrap().to_owned()
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_conforms_when_moved_by_the_documented_account() {
    let server = Server::redis(&format!("user ids on >pw ~a?b?:* {RIGHTS} +scan +rename"));
    let _replica = server.redis_replica();
    server.wait_for_replicas(1);
    let url = server.url().replace("//", "//ids:pw@") + "?wait_replicas=1&prefix=a[b]";
    conformance::check_moving(&url, || changes(&server));
    assert_eq!(server.redis_cli(&["TYPE", "a[b]:records:many"]).unwrap(), "string");
}

#[test]
#[ignore = "needs Valkey; run scripts/test"]
fn valkey_conforms_when_moved() {
    let server = Server::valkey("");
    conformance::check_moving(server.url(), || changes(&server));
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn an_account_that_cannot_seal_changes_nothing() {
    let server = Server::redis(&format!(
        "user scanner on >pw ~nivis:* {RIGHTS} +scan\nuser renamer on >pw ~nivis:* {RIGHTS} +rename"
    ));
    for user in ["scanner", "renamer"] {
        let store = open(&server.url().replace("//", &format!("//{user}:pw@")));
        assert!(store.create_counter(Segment, user, 1, 1).unwrap());
        let before = changes(&server);
        assert_refused(store.seal(), ErrorKind::Store, &["+scan and +rename"]);
        assert_eq!(changes(&server), before);
    }
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_server_that_is_out_of_memory_is_named() {
    let server = Server::redis("maxmemory 100kb");
    assert_finds(server.url(), Severity::Risky, "raise maxmemory");
    let findings = look(server.url()).inspect().unwrap();
    assert!(findings.iter().any(|finding| finding.severity == Severity::Failure), "{findings:?}");
    let store = open(server.url());
    assert!(store.create_counter(Segment, "tag", 1, 1).is_err());

    server.redis_cli(&["CONFIG", "SET", "maxmemory", "100mb"]).unwrap();
    assert_eq!(worst(server.url()).0, Severity::Ok);
    assert!(store.create_counter(Segment, "tag", 1, 1).unwrap());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_primary_found_through_sentinel_conforms() {
    let primary = Server::redis("");
    let _replica = primary.redis_replica();
    primary.wait_for_replicas(1);
    let sentinel = primary.redis_sentinel("requirepass watch");
    let dead = Proxy::to(sentinel.port());
    dead.cut();
    let url = |options| {
        format!("redis://127.0.0.1:{},127.0.0.1:{}?{options}", dead.port(), sentinel.port())
    };
    conformance::check(&url("sentinel=ids&sentinel_password=watch"));

    assert_finds(&url("sentinel=ids&sentinel_password=watch"), Severity::Ok, "waits for 1 replica");
    let hasty = url("sentinel=ids&sentinel_password=watch&wait_replicas=0");
    assert_finds(&hasty, Severity::Lossy, "wait_replicas is 0");
    for (options, words) in [
        ("sentinel=ids", "sentinel_password"),
        ("sentinel=ids&sentinel_password=wrong", "sentinel_password"),
        ("sentinel=typo&sentinel_password=watch", "nothing named \"typo\""),
    ] {
        assert_refused(store::open(&url(options)), ErrorKind::Unavailable, &[words]);
    }
    let direct = sentinel.url().replace("//", "//:watch@");
    assert_refused(store::open(&direct), ErrorKind::Config, &["?sentinel=NAME"]);

    let store = open(&url("sentinel=ids&sentinel_password=watch"));
    sentinel.kill();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert!(store.create_counter(Segment, "without a Sentinel", 1, 1).unwrap());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn each_lossy_setting_is_named() {
    let server = Server::redis("maxmemory-policy volatile-lru\nmaxmemory 1gb");
    assert_eq!(worst(server.url()).0, Severity::Ok);
    for (setting, lossy, sound) in [
        ("appendfsync", "everysec", "always"),
        ("appendfsync", "no", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
        ("appendonly", "no", "yes"),
    ] {
        server.redis_cli(&["CONFIG", "SET", setting, lossy]).unwrap();
        assert_finds(server.url(), Severity::Lossy, &format!("set `{setting} {sound}`"));
        server.redis_cli(&["CONFIG", "SET", setting, sound]).unwrap();
    }
    assert_eq!(server.redis_cli(&["DBSIZE"]).unwrap(), "0");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_hidden_setting_is_a_warning_unless_info_gives_it_away() {
    let hosted = Server::redis("rename-command CONFIG \"\"");
    assert_finds(hosted.url(), Severity::Warning, "appendfsync cannot be read");
    let cache = Server::redis("rename-command CONFIG \"\"\nappendonly no");
    assert_finds(cache.url(), Severity::Lossy, "appendonly is no");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn the_documented_account_is_enough() {
    let server = Server::redis(
        "requirepass hunter2
         user ids on >p@ss:/# ~nivis:* +eval +hget +hgetall +hmget +hscan +hset +hincrby +get +set \
         +time +ping +select +wait +info +config|get",
    );
    let url = |account| server.url().replace("//", &format!("//{account}@"));
    conformance::check_without_deleting(&format!("{}/3", url("ids:p@ss:/#")), "+hdel");
    assert_eq!(worst(&url(":hunter2")).0, Severity::Ok);
    assert_eq!(open(&url(":hunter2")).counters(Segment).unwrap(), []);

    for url in [server.url().to_owned(), url(":hunter3"), url("ids:hunter3")] {
        let error = store::open(&url).err().unwrap();
        assert!(!error.to_string().contains("hunter"), "{error}");
        assert_refused::<()>(Err(error), ErrorKind::Store, &["127.0.0.1", "user and password"]);
    }
    let elsewhere = with_option(&url("ids:p@ss:/#"), "prefix=other");
    assert_refused(store::open(&elsewhere), ErrorKind::Store, &["ACL SETUSER"]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn what_a_replica_lacks_is_neither_granted_nor_read_back() {
    let primary = Server::redis("");
    let replica = primary.redis_replica();
    primary.wait_for_replicas(1);
    assert_finds(primary.url(), Severity::Risky, "wait_replicas=1");
    assert_refused(store::open(replica.url()), ErrorKind::Unavailable, &["is a replica"]);

    let url = with_option(primary.url(), "wait_replicas=1&timeout=2s");
    let store = eventually("the store", || store::open(&url));
    eventually("a counter", || store.create_counter(Segment, "tag", 1, 1));
    replica.freeze();
    let unconfirmed = |outcome: nivis::Result<()>| {
        assert_refused(outcome, ErrorKind::Unavailable, &["0 of 1 replica"]);
    };
    unconfirmed(store.advance(Segment, "tag", 10).map(drop));
    unconfirmed(store.swap("workers", "0", None, "mine").map(drop));
    assert_eq!(primary.redis_cli(&["HGET", "nivis:records:workers", "0"]).unwrap(), "mine");
    unconfirmed(store.read("workers", "0").map(drop));
    unconfirmed(store.list("workers").map(drop));
    replica.thaw();
    assert_eq!(eventually("a read", || store.read("workers", "0")).unwrap(), "mine");
    assert_eq!(replica.redis_cli(&["HGET", "nivis:records:workers", "0"]).unwrap(), "mine");
}

/// A promotion cuts the Sentinels' links to the promoted replica. This holds that moment still.
#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_replica_is_waited_for_until_sentinel_calls_it_down() {
    let primary = Server::redis("");
    let replicas = [primary.redis_replica(), primary.redis_replica()];
    primary.wait_for_replicas(2);
    let sentinel = primary.redis_sentinel("sentinel down-after-milliseconds ids 3600000");
    let await_flags = |flags: &str, count| {
        eventually(flags, || {
            let known = sentinel.redis_cli(&["SENTINEL", "REPLICAS", "ids"])?;
            if known.matches(&format!("\nflags\n{flags}\n")).count() == count {
                Ok(())
            } else {
                Err(known)
            }
        });
    };
    await_flags("slave", 2);
    let url = format!("{}?sentinel=ids&timeout=2s", sentinel.url());
    let store = eventually("the store", || store::open(&url));
    eventually("a counter", || store.create_counter(Segment, "tag", 1, 1));

    replicas[0].kill();
    await_flags("slave,disconnected", 1);
    // The first refusal makes the store ask Sentinel again.
    for _ in 0..2 {
        let outcome = store.advance(Segment, "tag", 10);
        assert_refused(outcome, ErrorKind::Unavailable, &["of 2 replica"]);
    }

    sentinel.redis_cli(&["SENTINEL", "SET", "ids", "down-after-milliseconds", "1000"]).unwrap();
    eventually("a grant", || store.advance(Segment, "tag", 10));
}

#[test]
#[ignore = "needs Valkey; run scripts/test"]
fn on_valkey_waiting_for_the_log_makes_a_flush_a_second_enough() {
    let server = Server::valkey("appendfsync everysec");
    assert_finds(server.url(), Severity::Lossy, "appendfsync is everysec");
    let url = with_option(server.url(), "wait_aof=true");
    assert_eq!(worst(&url).0, Severity::Ok);
    assert!(open(&url).create_counter(Segment, "tag", 1, 1).unwrap());

    server.redis_cli(&["CONFIG", "SET", "appendfsync", "no"]).unwrap();
    assert_finds(&url, Severity::Lossy, "appendfsync is no");
    let store = eventually("the store", || store::open(&with_option(&url, "timeout=2s")));
    assert_refused(store.advance(Segment, "tag", 1), ErrorKind::Unavailable, &["did not flush"]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_connection_that_died_at_rest_costs_no_error() {
    let server = Server::redis("");
    let proxy = Proxy::to(server.port());
    let store = open(&server.url_through(&proxy));
    store.create_counter(Segment, "tag", 1, 1).unwrap();
    proxy.cut();
    proxy.heal();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(1..2));
    assert_eq!(proxy.connections(), 2);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn foreign_data_is_refused_and_left_alone() {
    let server = Server::redis("");
    let store = open(server.url());
    for text in ["1e3", "007", "+7", "", "99999999999999999999"] {
        server.redis_cli(&["HSET", "nivis:segment", "next:tag", text, "step:tag", "1"]).unwrap();
        assert_refused(store.advance(Segment, "tag", 1), ErrorKind::Store, &["HSET"]);
        assert_refused(store.raise_counter(Segment, "tag", 5000), ErrorKind::Store, &["HSET"]);
        assert_eq!(server.redis_cli(&["HGET", "nivis:segment", "next:tag"]).unwrap(), text);
    }
    server.redis_cli(&["SET", "nivis:serial", "theirs"]).unwrap();
    assert_refused(store.create_counter(Serial, "a", 1, 1), ErrorKind::Store, &["prefix"]);
    let beside = open(&with_option(server.url(), "prefix=ours"));
    assert!(beside.create_counter(Serial, "a", 1, 1).unwrap());

    server.redis_cli(&["SET", "nivis:format", "3"]).unwrap();
    assert_refused(store::open(server.url()), ErrorKind::Store, &["format 3"]);
    let node = Server::redis(&format!("cluster-enabled yes\ncluster-port {}", free_port()));
    assert_refused(store::open(node.url()), ErrorKind::Store, &["Cluster is not supported"]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn twelve_thousand_counters_are_listed() {
    let server = Server::redis("appendonly no");
    let store = open(server.url());
    race(8, |racer| {
        for n in (racer as i64..12_000).step_by(8) {
            assert!(store.create_counter(Serial, &format!("next:{n}"), n, 1).unwrap());
        }
    });
    let rows = store.counters(Serial).unwrap();
    assert!(rows.iter().all(|row| row.name == format!("next:{}", row.next)));
    conformance::assert_tile(rows.iter().map(|row| row.next..row.next + 1), 0..12_000);
}

#[test]
fn a_mistaken_url_is_explained_before_connecting() {
    for (rest, words) in [
        ("/ids", "not a database number"),
        (&format!(",127.0.0.1:{}", free_port()), "?sentinel=NAME"),
        ("?sentinel_password=x", "?sentinel=NAME"),
        ("?wait_replicas=-1", "not a count"),
        ("?wait_aof=yes", "true or false"),
        ("?wait_replica=1", "did you mean \"wait_replicas\""),
        ("?ssl_ca=/no/such/file", "cannot read"),
        ("?ssl_ca=Cargo.toml", "not PEM"),
    ] {
        let url = format!("redis://127.0.0.1:{}{rest}", free_port());
        assert_refused(store::open(&url), ErrorKind::Config, &[words]);
    }
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn tls_checks_both_ends() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let files = Certificates::new(folder.path());
    let (ca, cert, key) = (files.ca(), files.cert(), files.key());
    let tls = |port| {
        format!(
            "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}\n"
        )
    };
    let (port, sentinel_port) = (free_port(), free_port());
    let server = Server::redis(&tls(port));
    let identity = format!("ssl_cert={cert}&ssl_key={key}");
    let url = format!("rediss://127.0.0.1:{port}?ssl_ca={ca}&{identity}");
    assert!(open(&url).create_counter(Segment, "tag", 1, 1).unwrap());

    let watch = format!("tls-replication yes\nsentinel monitor secure 127.0.0.1 {port} 1");
    let _sentinel = server.redis_sentinel(&(tls(sentinel_port) + &watch));
    let found = url.replace(&format!(":{port}?"), &format!(":{sentinel_port}?sentinel=secure&"));
    let store = open(&with_option(&found, "wait_replicas=0"));
    assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(1..2));

    let stranger = Certificates::new(other.path()).ca();
    for untrusted in [
        url.replace(&ca, &stranger),
        url.replace(&format!("ssl_ca={ca}&"), ""),
        url.replace("127.0.0.1", "localhost"),
    ] {
        assert_refused(store::open(&untrusted), ErrorKind::Store, &["TLS failed"]);
    }
    assert!(store::open(&url.replace(&identity, "")).is_err());
    assert_refused(store::open(&url.replace("rediss", "redis")), ErrorKind::Config, &["rediss://"]);
    let plain_port = format!("rediss://127.0.0.1:{}?timeout=1s", server.port());
    assert_refused(store::open(&plain_port), ErrorKind::Unavailable, &[]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_self_signed_certificate_works_once_it_is_made_as_advised() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).display().to_string();
    let (cert, key) = (path("cert.pem"), path("key.pem"));
    let reach = |extensions: &str| {
        let common = "req -x509 -nodes -newkey rsa:2048 -subj /CN=127.0.0.1";
        let mut openssl = std::process::Command::new("openssl");
        openssl.args(common.split(' ')).args(extensions.split_whitespace());
        nivis_testkit::run(openssl.args(["-keyout", &key, "-out", &cert])).unwrap();
        let port = free_port();
        let _server = Server::redis(&format!(
            "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-auth-clients no"
        ));
        store::open(&format!("rediss://127.0.0.1:{port}?timeout=60s&ssl_ca={cert}")).map(drop)
    };
    let advice = "-addext basicConstraints=CA:FALSE -addext subjectAltName=";
    for extensions in ["", "-addext basicConstraints=CA:FALSE"] {
        assert_refused(reach(extensions), ErrorKind::Store, &[advice]);
    }
    reach(&format!("{advice}IP:127.0.0.1")).unwrap();
}
