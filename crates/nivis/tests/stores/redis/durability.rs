//! Servers that acknowledge what they could still lose, and the advice that nivis gives about them.

use nivis::store::CounterKind::Segment;
use nivis::store::{self, Severity};
use nivis::{ErrorKind, Nivis};
use nivis_testkit::{Server, eventually};

use super::{assert_finds, worst};
use crate::conformance::open;
use crate::{assert_refused, with_option};

fn cli(server: &Server, command: &str) -> String {
    server.redis_cli(&command.split(' ').collect::<Vec<_>>()).unwrap()
}

fn await_info(server: &Server, fields: &[&str]) {
    eventually("the server", || {
        let info = server.redis_cli(&["INFO"])?;
        if fields.iter().all(|field| info.contains(field)) { Ok(()) } else { Err(info) }
    });
}

fn await_rewrite(server: &Server) {
    await_info(server, &["aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"]);
}

/// Does what each part of `advice` that stands in backticks says, in order.
fn follow(server: &Server, advice: &str) {
    for quoted in advice.split('`').skip(1).step_by(2) {
        if quoted.starts_with("CONFIG ") {
            cli(server, quoted);
        } else if quoted == "INFO persistence" {
            let fields: Vec<_> = advice.split([' ', ',']).filter(|it| it.ends_with(":0")).collect();
            assert_eq!(fields.len(), 2, "{advice}");
            await_info(server, &fields);
        }
    }
}

fn the_advice_keeps_a_default_servers_keys(start: fn(&str) -> Server) {
    let server = start("appendonly no\nappendfsync everysec\nsave 3600 1");
    cli(&server, "SET saved 1");
    cli(&server, "SAVE");
    cli(&server, "SET unsaved 2");
    let url = with_option(server.url(), "timeout=60s");
    let next = || Nivis::open(&url)?.generator("serial")?.next_id(None);
    for setting in ["appendonly is no", "appendfsync is everysec"] {
        let advice = next().unwrap_err().to_string();
        assert!(advice.contains(setting), "{advice}");
        follow(&server, &advice);
    }
    let before = next().unwrap();
    server.restart();
    assert_eq!(cli(&server, "MGET saved unsaved"), "1\n2");
    assert!(next().unwrap() > before);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn following_the_advice_keeps_the_keys_of_a_default_redis() {
    the_advice_keeps_a_default_servers_keys(Server::redis);
}

#[test]
#[ignore = "needs Valkey; run scripts/test"]
fn following_the_advice_keeps_the_keys_of_a_default_valkey() {
    the_advice_keeps_a_default_servers_keys(Server::valkey);
}

/// Keeps a rewrite from beginning, or from ending, for as long as the test lasts.
const STALL: &str = "CONFIG SET rdb-key-save-delay 60000000";

fn the_first_rewrite_is_lossy(start: fn(&str) -> Server, routine: Severity) -> Server {
    let server = start("appendonly no");
    cli(&server, "SET theirs 1");
    cli(&server, STALL);
    // The rewrite is only scheduled while a snapshot is being made.
    for commands in [&["CONFIG SET appendonly yes"][..], &["BGSAVE", "CONFIG SET appendonly yes"]] {
        cli(&server, "CONFIG SET appendonly no");
        await_rewrite(&server);
        commands.iter().for_each(|command| drop(cli(&server, command)));
        assert_finds(server.url(), Severity::Lossy, "still being written");
    }
    server.restart();
    cli(&server, "SET theirs 1");
    cli(&server, "CONFIG SET appendonly yes");
    await_rewrite(&server);
    assert_eq!(worst(server.url()).0, Severity::Ok);

    let store = open(server.url());
    store.demand_durable();
    cli(&server, STALL);
    cli(&server, "BGREWRITEAOF");
    assert_eq!(worst(server.url()).0, routine, "a routine rewrite loses nothing");

    // A server that has had a file before shows the size of that one.
    cli(&server, "CONFIG SET appendonly no");
    assert!(store.inspect().unwrap().iter().any(|found| found.severity == Severity::Lossy));
    cli(&server, "CLIENT KILL TYPE normal");
    cli(&server, "CONFIG SET appendonly yes");
    eventually("a refusal", || match store.create_counter(Segment, "tag", 1, 1) {
        Err(error) if error.to_string().contains("still being written") => Ok(()),
        outcome => Err(outcome.unwrap_err()),
    });
    server
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis_is_lossy_until_its_first_rewrite_ends() {
    the_first_rewrite_is_lossy(Server::redis, Severity::Warning);
}

#[test]
#[ignore = "needs Valkey; run scripts/test"]
fn valkey_is_lossy_until_its_first_rewrite_ends() {
    let server = the_first_rewrite_is_lossy(Server::valkey, Severity::Ok);
    assert_finds(server.url(), Severity::Lossy, "still being written");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_server_that_comes_back_lossy_is_not_written_to_until_it_is_mended() {
    let server = Server::redis("");
    let config = format!(
        "store = '{}?timeout=60s'\ntimeout = '60s'\n[generators.ids]\nkind = 'segment'\n\
         ordering = 'strict'",
        server.url()
    );
    let start = |first_line: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{first_line}\n{config}")).unwrap();
        Nivis::from_file(file.path()).unwrap().segment("ids").unwrap()
    };
    let (careful, careless) = (start(""), start("allow_lossy_store = true"));
    assert_eq!(careful.next_id().unwrap(), 1);
    let reader = open(server.url());
    reader.demand_durable();

    for command in ["CONFIG SET appendonly no", "CONFIG REWRITE", "SAVE"] {
        cli(&server, command);
    }
    server.restart();
    let refusal = careful.next_id().unwrap_err();
    assert_refused::<()>(Err(refusal.clone()), ErrorKind::Store, &["appendonly is no"]);
    assert_eq!(eventually("a read", || reader.counter(Segment, "ids")).unwrap().next, 2);
    assert_refused(reader.swap("group", "key", None, "text"), ErrorKind::Store, &["appendonly"]);
    assert_eq!(careless.next_id().unwrap(), 2);

    follow(&server, &refusal.to_string());
    assert_eq!(eventually("an ID", || careful.next_id()), 3);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn eviction_is_lossy_only_under_a_limit_and_a_writable_replica_is_a_warning() {
    let server = Server::redis("maxmemory-policy allkeys-lru");
    assert_finds(server.url(), Severity::Ok, "evicts nothing while maxmemory is 0");
    for (command, severity) in [
        ("CONFIG SET maxmemory 1gb", Severity::Lossy),
        ("CONFIG SET replica-read-only no", Severity::Warning),
    ] {
        cli(&server, command);
        let (found, advice) = worst(server.url());
        assert_eq!(found, severity, "{advice}");
        follow(&server, &advice);
        server.restart();
        assert_eq!(worst(server.url()).0, Severity::Ok);
    }
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_replica_that_sentinel_does_not_announce_is_waited_for() {
    let primary = Server::redis("");
    let hidden =
        Server::redis(&format!("replicaof 127.0.0.1 {}\nreplica-announced no", primary.port()));
    let _shown = primary.redis_replica();
    primary.wait_for_replicas(2);
    let sentinel = primary.redis_sentinel(
        "sentinel down-after-milliseconds ids 3600000
         user narrow on >pw +sentinel|get-master-addr-by-name +sentinel|replicas",
    );
    eventually("one of two replicas to be shown", || {
        let shown = cli(&sentinel, "SENTINEL REPLICAS ids").matches("\nflags\n").count();
        let about = cli(&sentinel, "SENTINEL MASTER ids");
        (shown == 1 && about.contains("num-slaves\n2")).then_some(()).ok_or(about)
    });
    let url = format!("{}?sentinel=ids", sentinel.url());
    assert_finds(&url, Severity::Ok, "waits for 2 replica");
    let narrow = with_option(&url, "sentinel_user=narrow&sentinel_password=pw");
    assert_finds(&narrow, Severity::Risky, "1 of 2 replica");

    let store = eventually("the store", || store::open(&with_option(&url, "timeout=2s")));
    eventually("a counter", || store.create_counter(Segment, "tag", 1, 1));
    // A switch-over deposes a primary that goes on running, and only the promoted replica leaves it.
    cli(&hidden, "REPLICAOF NO ONE");
    let words = ["of 2 replica", "`SENTINEL RESET`"];
    assert_refused(store.advance(Segment, "tag", 3), ErrorKind::Unavailable, &words);
    hidden.kill();
    cli(&sentinel, "SENTINEL RESET ids");
    eventually("a grant", || store.advance(Segment, "tag", 3));
}
