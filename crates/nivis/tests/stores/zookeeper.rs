//! ZooKeeper: its accounts, its limits, and an ensemble whose members lag.

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::zookeeper::Ensemble;
use nivis::store::{self, Guard, Severity};
use nivis_testkit::{Certificates, Quorum, Server, eventually, free_port};

use crate::conformance::{self, open, race};
use crate::{assert_refused, with_option};

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn one_server_conforms() {
    let server = Server::zookeeper("");
    conformance::check(server.url());
    conformance::check_faults(&server);
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn one_server_conforms_when_moved() {
    let server = Server::zookeeper("");
    let url = server.url().replace("//", "//ids:secret@");
    conformance::check_moving(&url, || {
        let shown =
            server.zookeeper_cli("addauth digest ids:secret\nls -R /\nstat /nivis/barrier\nls /");
        let is_content = |line: &&str| line.starts_with('/') || line.starts_with("dataVersion");
        shown.lines().filter(is_content).collect()
    });
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn a_server_that_ignores_acls_is_not_sealed() {
    let server = Server::zookeeper("skipACL=yes");
    let store = open(server.url());
    store.create_counter(Segment, "tag", 1, 1).unwrap();
    assert_refused(store.seal(), ErrorKind::Store, &["skipACL"]);
    assert_eq!(store.format().unwrap(), store::PLAIN_FORMAT);
    assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(1..2));
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn an_ensemble_conforms_and_never_reads_the_past() {
    let quorum = Quorum::start();
    conformance::check(&quorum.url());
    let findings = open(&quorum.url()).inspect().unwrap();
    let findings: Vec<_> = findings.iter().map(|f| (f.severity, f.message.as_str())).collect();
    assert!(findings.contains(&(Severity::Ok, "every write is on 2 of 3 servers")), "{findings:?}");
    assert!(findings.iter().any(|f| f.0 == Severity::Warning && f.1.contains("forceSync")));

    // A follower that slept through a write is asked the moment it wakes.
    let leader = quorum.leader();
    let follower = quorum.servers.iter().find(|server| server.port() != leader.port()).unwrap();
    let (writer, reader) = (open(leader.url()), open(follower.url()));
    for round in 0..5 {
        let name = format!("late {round}");
        follower.freeze();
        writer.swap("lag", &name, None, "written").unwrap();
        writer.create_counter(Segment, &name, 7, 1).unwrap();
        let seen = race(4, |racer| match racer {
            0 => reader.read("lag", &name).unwrap().is_some(),
            1 => reader.advance(Segment, &name, 1).unwrap() == Some(7..8),
            2 => reader.list("lag").unwrap().len() == round + 1,
            _ => {
                std::thread::sleep(std::time::Duration::from_millis(50));
                follower.thaw();
                true
            }
        });
        assert_eq!(seen, [true; 4]);
    }

    // The counter is as the follower knows it, so only the guard can refuse the write.
    for round in 0..10 {
        let (key, text) = (round.to_string(), (round % 2 == 0).then(|| "written".to_owned()));
        reader.counter(Segment, "late 0").unwrap();
        follower.freeze();
        writer.swap("guards", &key, None, "written").unwrap();
        let guards = [Guard { group: "guards", key, text }];
        let granted = race(2, |racer| {
            if racer == 1 {
                std::thread::sleep(std::time::Duration::from_millis(50));
                follower.thaw();
            }
            racer == 0 && reader.advance_if(Segment, "late 0", 1, &guards).unwrap().is_some()
        });
        assert_eq!(granted[0], round % 2 == 0);
    }

    // A leader that has lost its followers, and does not know it yet, could answer from memory.
    let alone = eventually("the store", || store::open(&with_option(leader.url(), "timeout=1s")));
    quorum.servers.iter().filter(|server| server.port() != leader.port()).for_each(Server::freeze);
    assert_refused(alone.read("lag", "late 0"), ErrorKind::Unavailable, &[]);
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn nodes_belong_to_the_account_that_made_them() {
    let server = Server::zookeeper("");
    let url = |account| server.url().replace("//", &format!("//{account}@")) + "/deep/below";
    conformance::check(&url("ids:p@ss:/#"));
    for url in [format!("{}/deep/below", server.url()), url("ids:hunter2")] {
        let error = store::open(&url).and_then(|store| store.inspect()).unwrap_err();
        assert!(!error.to_string().contains("hunter"), "{error}");
        assert_refused::<()>(Err(error), ErrorKind::Store, &["127.0.0.1", "user and password"]);
    }
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn a_password_is_changed_by_the_documented_steps_while_nodes_run() {
    let server = Server::zookeeper("");
    let url = |password| server.url().replace("//", &format!("//ids:{password}@"));
    // Each node makes a counter, and advances those that all before it have made.
    let made = std::cell::Cell::new(0);
    let work = |node: &store::Store| {
        assert!(node.create_counter(Segment, &made.get().to_string(), 1, 1).unwrap());
        made.set(made.get() + 1);
        (0..made.get())
            .for_each(|n| assert!(node.advance(Segment, &n.to_string(), 1).unwrap().is_some()));
    };
    let old = open(&url("first"));
    work(&old);
    assert_refused(open(&url("second")).inspect(), ErrorKind::Store, &["old_password"]);

    let both = open(&with_option(&url("second"), "old_password=first"));
    assert!(!both.describe().contains("first"));
    [&both, &old, &both].into_iter().for_each(work);
    server.zookeeper_cli(
        "addauth digest ids:first\naddauth digest ids:second\nsetAcl -R /nivis auth::cdrwa",
    );
    let new = open(&url("second"));
    [&new, &both, &new].into_iter().for_each(work);
    server.zookeeper_cli("addauth digest ids:second\nsetAcl -R /nivis auth::cdrwa");
    work(&new);
    assert_eq!(new.counter(Segment, "0").unwrap().unwrap().next, 9);
    assert_refused(old.advance(Segment, "0", 1), ErrorKind::Store, &["user and password"]);
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn a_standalone_server_among_several_and_a_race_that_is_never_won_are_named() {
    let server = Server::zookeeper("");
    let worst = |url: &str| open(url).inspect().unwrap().into_iter().max_by_key(|f| f.severity);
    let alias = nivis_testkit::Proxy::to(server.port());
    let found = worst(&server.url().replace("//", &format!("//{},", alias.address()))).unwrap();
    assert!(found.severity == Severity::Risky && found.message.contains("standalone"), "{found:?}");
    assert_eq!(worst(server.url()).unwrap().severity, Severity::Warning);

    let rival = open(server.url());
    rival.swap("race", "key", None, "+").unwrap();
    let overtaken: store::Change = std::sync::Arc::new(move |old| {
        let new = format!("{}+", old.unwrap());
        race(1, |_| assert!(rival.swap("race", "key", old, &new).unwrap()));
        Ok(Some("ours".to_owned()))
    });
    let hasty = eventually("the store", || store::open(&with_option(server.url(), "timeout=1s")));
    // On a busy machine, the timeout can come in the middle of a write.
    eventually("the cause", || {
        let outcome = hasty.backend().records().update("race", "key", &[], overtaken.clone());
        let text = outcome.unwrap_err().to_string();
        text.contains("another writer changed /nivis/records/race/key").then_some(()).ok_or(text)
    });
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn other_programs_nodes_are_read_and_left_alone() {
    let server = Server::zookeeper("");
    server.zookeeper_cli(
        "create /theirs
         create -s /theirs/node- first
         create -s /theirs/node- second
         delete /theirs/node-0000000000
         create /newer
         create /newer/format 3
         create /nivis
         create /nivis/segment
         create /nivis/segment/2c
         create /nivis/segment/2c/a 12",
    );
    let top = server.url().replace("/nivis", "");
    let ensemble = Ensemble::open(&with_option(&top, "timeout=60s")).unwrap();
    let children = ensemble.children("/theirs").unwrap().unwrap();
    assert_eq!(children.nodes, [("node-0000000001".to_owned(), b"second".to_vec())]);
    assert_eq!(children.created, 2);
    assert!(ensemble.children("/absent").unwrap().is_none());

    assert_refused(store::open(&format!("{top}/newer")), ErrorKind::Store, &["format 3"]);
    open(&format!("{top}/inspected")).inspect().unwrap();
    assert_eq!(ensemble.children("/").unwrap().unwrap().nodes.len(), 4);
    // With no path, the root is /nivis.
    assert_refused(open(&top).advance(Segment, "a", 1), ErrorKind::Store, &["\"a\" is damaged"]);
    assert_eq!(ensemble.children("/nivis/segment/2c").unwrap().unwrap().nodes[0].1, b"12");
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn more_counters_than_one_packet_could_name_are_listed() {
    let server = Server::zookeeper("forceSync=no");
    let store = open(server.url());
    let name = |n| format!("{n:0>100}");
    race(32, |racer| {
        for n in (racer as i64..12_000).step_by(32) {
            assert!(store.create_counter(Serial, &name(n), n, 1).unwrap());
        }
    });
    let rows = store.counters(Serial).unwrap();
    assert!(rows.iter().all(|row| row.name == name(row.next)));
    conformance::assert_tile(rows.iter().map(|row| row.next..row.next + 1), 0..12_000);
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn a_server_that_comes_back_empty_is_reached_again() {
    let server = Server::zookeeper("");
    let store = open(server.url());
    store.swap("workers", "0", None, "held").unwrap();
    server.kill();
    assert_refused(store::open(server.url()), ErrorKind::Unavailable, &["refused"]);
    std::fs::remove_dir_all(server.folder().join("version-2")).unwrap();
    server.restart();
    assert_eq!(eventually("a read", || store.read("workers", "0")), None);
    assert!(!store.swap("workers", "0", Some("held"), "renewed").unwrap());
}

#[test]
fn a_mistaken_url_is_explained_before_connecting() {
    for (account, rest, words) in [
        ("", "/a//b", "like /ids/prod"),
        ("", "/a/..", "like /ids/prod"),
        ("ids@", "", "both a user and a password"),
        ("", "?ssl_cert=Cargo.toml", "give both"),
        ("", "?ssl_cert=Cargo.toml&ssl_key=Cargo.toml", "not PEM"),
        ("", "?old_password=secret", "both a user and a password"),
        ("", "?sasl=true", "unknown option"),
    ] {
        let url = format!("zookeeper://{account}127.0.0.1:{}{rest}", free_port());
        assert_refused(store::open(&url), ErrorKind::Config, &[words]);
    }
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn tls_checks_both_ends() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let files = Certificates::new(folder.path());
    let (ca, cert, key) = (files.ca(), files.cert(), files.key());
    let both = folder.path().join("both.pem");
    // The server reads a key only as PKCS #8, which this prints.
    let mut openssl = std::process::Command::new("openssl");
    let pkcs8 = nivis_testkit::run(openssl.args(["pkey", "-in", &key])).unwrap();
    std::fs::write(&both, format!("{pkcs8}\n{}", std::fs::read_to_string(&cert).unwrap())).unwrap();
    let port = free_port();
    let _server = Server::zookeeper(&format!(
        "secureClientPortAddress=127.0.0.1\nsecureClientPort={port}\n\
         serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
         ssl.keyStore.location={}\nssl.trustStore.location={ca}",
        both.display()
    ));
    let identity = format!("&ssl_cert={cert}&ssl_key={key}");
    let url = format!("zookeeper://127.0.0.1:{port}?timeout=60s&ssl_ca={ca}{identity}");
    let store = eventually("the secure port", || store::open(&url));
    assert!(store.create_counter(Segment, "tag", 1, 1).unwrap());

    let stranger = Certificates::new(other.path()).ca();
    for refused in [
        url.replace(&ca, &stranger),
        url.replace("127.0.0.1", "localhost"),
        url.replace(&identity, ""),
        format!("zookeeper://127.0.0.1:{port}"),
    ] {
        assert_refused(store::open(&refused), ErrorKind::Unavailable, &["is up", "ssl_ca"]);
    }
}
