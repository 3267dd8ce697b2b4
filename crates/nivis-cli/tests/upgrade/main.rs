//! The last release and today's program take turns on one real store, and share it under load.

#![cfg(unix)]

mod history;

use std::thread;

use nivis_testkit::{Client, Installation, Node, Server};
use serde_json::Value;

use self::history::History;

/// The steps are small, so that the two programs keep asking the store for the same counters.
const CONFIG: &str = r#"
[generators]
events = { kind = "snowflake", worker_range = [0, 3] }
coded = { kind = "snowflake", prefix = "E", encoding = "base32" }
trend = { kind = "segment", step = 40, max_step = 40 }
strict = { kind = "segment", ordering = "strict" }
tickets = { kind = "segment", prefix = "T", width = 12, check_digit = "damm" }
hidden = { kind = "segment", scramble = { key_file = "scramble.key", digits = 12 } }
invoices = { kind = "serial", pattern = "INV-{key}-{seq:9}" }
"#;

/// A pinned worker id has one holder at a time, so servers leave this generator to commands.
const PINNED: &str = r#"pinned = { kind = "snowflake", worker = 7 }"#;

/// What every node serves, each with its key if it takes one. The second line has the built-in
/// generators, whose defaults must agree. `tag` is made by `nivis counter add`.
#[rustfmt::skip]
const SERVED: [(&str, Option<&str>); 13] = [
    ("events", None), ("coded", None), ("trend", None), ("strict", None), ("tickets", None),
    ("snowflake", None), ("gene", Some("5")), ("order", Some("42")), ("segment", None), ("serial", None),
    ("hidden", None), ("invoices", Some("SH")), ("tag", None),
];

const CLIENTS_PER_NODE: usize = 2;
const ROUNDS: usize = 10;
const BATCH: usize = 25;

macro_rules! on_each_store {
    ($($store:ident: $start:expr,)+) => {$(
        mod $store {
            use super::*;

            #[test]
            #[ignore = "needs the last release and the store's server; run scripts/test"]
            fn today_joins_the_release_replaces_it_and_gives_way_again() {
                let store: Option<Server> = $start;
                take_turns(store.as_ref(), Installation::baseline, today);
            }

            #[test]
            #[ignore = "needs the last release and the store's server; run scripts/test"]
            fn the_release_joins_a_store_that_today_made() {
                let store: Option<Server> = $start;
                take_turns(store.as_ref(), today, Installation::baseline);
            }
        }
    )+};
}

on_each_store! {
    sqlite: None,
    mariadb: Some(Server::mariadb(&[])),
    postgres: Some(Server::postgres(&[])),
    redis: Some(Server::redis("")),
    zookeeper: Some(Server::zookeeper("")),
}

fn today(config: &str) -> Installation {
    Installation::new(env!("CARGO_BIN_EXE_nivis"), config)
}

type Install = fn(&str) -> Installation;

/// The first program fills an empty store. The second joins it, runs alone, and hands back.
fn take_turns(server: Option<&Server>, first: Install, second: Install) {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = format!("sqlite:{}/ids.db", folder.path().display());
    let url = server.map_or(&*sqlite, Server::url);
    let config = format!("store = '{url}'\ntimeout = '60s'\n{CONFIG}");
    let [first, second] = [first, second].map(|install| {
        let installation = install(&config);
        let write = |name, text| std::fs::write(installation.folder().join(name), text).unwrap();
        write("scramble.key", "5a".repeat(32));
        write("pinned.toml", format!("{config}{PINNED}"));
        installation
    });
    first.lines(&["counter", "add", "tag", "--start", "5000", "--step", "40"]);

    let mut history = History::default();
    for turn in [&[&first][..], &[&first, &second], &[&second], &[&first]] {
        let mut nodes: Vec<_> = turn.iter().map(|installation| installation.serve()).collect();
        let mut issued = load(&nodes);
        issued.push(("strict", strictly_rising(&nodes)));
        for installation in turn {
            let next = ["next", "pinned", "-n", "100", "--config", "pinned.toml"];
            issued.push(("pinned", installation.lines(&next)));
        }
        history.add_turn(issued);

        for reader in [&first, &second] {
            assert_eq!(holders(reader), sorted(nodes.iter().map(Node::pid)));
        }
        for node in &mut nodes {
            assert!(node.stop().success(), "{}", node.log());
        }
        assert_eq!(holders(&first), [0; 0]);
        assert_read_alike([&first, &second], &history);
    }

    // Each also obeys what the other's operator changes.
    for (operator, user, to) in [(&first, &second, "7000000"), (&second, &first, "8000000")] {
        operator.lines(&["counter", "raise", "tag", "--to", to]);
        assert_eq!(user.lines(&["next", "tag"]), [to]);
    }
}

/// Asks all nodes for every generator at once. Gives each reply's generator and IDs.
fn load(nodes: &[Node]) -> Vec<(&'static str, Vec<String>)> {
    let client = |node: &Node| {
        let mut connection = Client::connect(node.http()).unwrap();
        let ask = |(name, key): (&'static str, Option<&str>)| {
            let key = key.map(|key| format!("&key={key}")).unwrap_or_default();
            let ids = connection.get(&format!("/v1/ids/{name}?count={BATCH}{key}")).unwrap().ids();
            assert_eq!(ids.len(), BATCH, "{name}");
            (name, ids)
        };
        SERVED.repeat(ROUNDS).into_iter().map(ask).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let targets = nodes.iter().flat_map(|node| [node; CLIENTS_PER_NODE]);
        let clients: Vec<_> = targets.map(|node| scope.spawn(move || client(node))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

/// Asks the nodes in turn for the strict counter, whose IDs must rise across all of them.
fn strictly_rising(nodes: &[Node]) -> Vec<String> {
    let in_turn = nodes.iter().cycle().take(10);
    let ids: Vec<_> = in_turn.flat_map(|node| node.get("/v1/ids/strict").ids()).collect();
    assert!(ids.is_sorted_by_key(|id| id.parse::<u64>().unwrap()), "{ids:?}");
    ids
}

/// The processes that hold a worker id of `events`, as `reader` finds them in the store.
fn holders(reader: &Installation) -> Vec<u32> {
    let workers = reader.json(&["workers", "events"]);
    let held = workers.iter().filter(|worker| worker["state"] == "held");
    sorted(held.map(|worker| worker["pid"].as_u64().unwrap().try_into().unwrap()))
}

fn sorted(pids: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut pids: Vec<_> = pids.collect();
    pids.sort_unstable();
    pids
}

/// With no node running, both programs find the same in the store, and it covers what was issued.
fn assert_read_alike(readers: [&Installation; 2], history: &History) {
    let listed = |command: &[&str], fields: &str, at_least: usize| {
        let [one, other] = readers.map(|reader| {
            let pick = |row: &Value| fields.split(' ').map(|field| row[field].clone()).collect();
            reader.json(command).iter().map(pick).collect::<Vec<Vec<Value>>>()
        });
        assert_eq!(one, other, "{command:?}");
        assert!(one.len() >= at_least, "{command:?}: {one:?}");
        one
    };
    listed(
        &["workers", "--config", "pinned.toml"],
        "generator worker state pinned host pid since until",
        6,
    );
    let counters = listed(&["counter", "list"], "name next kind step ordering updated fallen", 8);
    for name in ["trend", "strict", "segment", "tag"] {
        let counter = counters.iter().find(|counter| counter[0] == name).expect(name);
        let number = |text: &str| text.parse::<u64>().unwrap();
        assert!(number(counter[1].as_str().unwrap()) > number(history.highest(name)), "{name}");
    }
    for name in ["events", "coded", "gene", "order", "tickets", "hidden", "invoices"] {
        let decode = ["decode", "--generator", name, history.highest(name)];
        listed(&decode, "id layout unix_ms fields", 1);
    }
    for reader in readers {
        reader.lines(&["doctor"]);
    }
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_last_release_refuses_a_gene_that_has_shards() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("store = 'sqlite:{}/ids.db'\n", folder.path().display());
    let config = format!("{store}[generators.gene]\nshards = 100");
    let next = ["next", "gene", "--key", "1000037"];
    assert!(
        Installation::new(env!("CARGO_BIN_EXE_nivis"), &config).lines(&next)[0].ends_with("37")
    );
    let refusal =
        nivis_testkit::run(&mut Installation::baseline(&store).command(&next)).unwrap_err();
    assert!(refusal.contains("shards is unset here but \"100\" in the store"), "{refusal}");
}
