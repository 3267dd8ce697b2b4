//! What each format left in each store. Every later version must open it and continue above it.
//!
//! A released format's files never change. `NIVIS_WRITE_FIXTURES=1 scripts/test fixtures` writes
//! those of [`CURRENT`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use nivis::{Config, ErrorKind, Nivis};
use nivis_testkit::Server;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{assert_refused, with_option};

/// The folder under `fixtures/` of the format that this version writes.
const CURRENT: &str = "2";
/// Far ahead of the clock, so that a later run can pass it only by reading the stored horizon.
const FUTURE_ID: &str = "8000000000000000000";
/// Each generator in `nivis.toml` whose IDs rise, and its key.
const RISING: [(&str, Option<&str>); 5] = [
    ("events", None),
    ("users", None),
    ("ledger", None),
    ("tickets", None),
    ("invoices", Some("SH")),
];

fn folder() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "stores", "fixtures"].iter().collect()
}

fn open(url: &str, toml: &str) -> Nivis {
    let config = Config::from_toml(toml).unwrap().set("store", with_option(url, "timeout=60s"));
    Nivis::from_config(config.set("timeout", "60s")).unwrap()
}

fn issue(nivis: &Nivis) -> BTreeMap<String, String> {
    let next = |(name, key)| nivis.generator(name).and_then(|ids| ids.next_id(key)).unwrap();
    RISING.map(|generator| (generator.0.to_owned(), next(generator))).into()
}

/// Checks the fixtures named `name`. `start` gives an empty store and its URL.
fn check<S>(
    name: &str,
    start: impl Fn() -> (S, String),
    dump: fn(&S) -> String,
    load: fn(&S, &str),
) {
    if std::env::var_os("NIVIS_WRITE_FIXTURES").is_some() {
        let (store, url) = start();
        write(name, &url, "", || dump(&store));
    }
    for format in folder().read_dir().unwrap() {
        let read = |file: &str| std::fs::read_to_string(format.as_ref().unwrap().path().join(file));
        let [toml, contents, issued] = ["nivis.toml", name, &format!("{name}.issued")].map(read);
        let (toml, issued) = (toml.unwrap(), issued.unwrap());
        let (store, url) = start();
        load(&store, &contents.unwrap());

        assert_continues(&url, &toml, &issued);
    }
}

fn assert_continues(url: &str, toml: &str, issued: &str) {
    // First, so that it can only be the stored definitions that object.
    let changed = toml.replace("\"twitter\"", "\"classic\"").replace("{key:4}", "{key:3}");
    let changed = open(url, &changed);
    for name in ["events", "payments"] {
        assert_refused(changed.generator(name), ErrorKind::Conflict, &[name]);
    }

    let nivis = open(url, toml);
    assert_eq!(nivis.workers("events").unwrap().len(), 1);
    nivis.generator("payments").unwrap().next_id(None).unwrap();
    let now = issue(&nivis);
    assert_eq!(issued.lines().count(), now.len());
    for (name, old) in issued.lines().map(|line| line.split_once(' ').unwrap()) {
        let new = now[name].as_str();
        assert!((new.len(), new) > (old.len(), old), "{name}: {old} then {new}");
    }
}

/// `more` is put before the configuration.
fn write(name: &str, url: &str, more: &str, dump: impl Fn() -> String) {
    let folder = folder().join(CURRENT);
    let toml = more.to_owned() + &std::fs::read_to_string(folder.join("nivis.toml")).unwrap();
    let nivis =
        open(url, &toml.replace("worker = 7", &format!("worker = 7\nabove = {FUTURE_ID:?}")));
    nivis.generator("payments").unwrap().next_id(None).unwrap();
    issue(&nivis);
    let issued: String = issue(&nivis).iter().map(|(name, id)| format!("{name} {id}\n")).collect();
    let description = nivis.store().unwrap().describe();
    nivis.close();
    // Leaves out this machine's name and this run's address.
    let host = gethostname::gethostname().into_string().unwrap();
    let contents = ["\"", "\\\""].iter().fold(dump(), |text, quote| {
        text.replace(&format!("{quote}{host}{quote}"), &format!("{quote}node-1{quote}"))
    });
    let contents = contents.replace(&format!(" on {host}\""), " on node-1\"");
    let contents = contents.replace(&description, "an earlier address");
    std::fs::write(folder.join(name), contents.trim().to_owned() + "\n").unwrap();
    std::fs::write(folder.join(format!("{name}.issued")), issued).unwrap();
}

fn with_url(server: Server) -> (Server, String) {
    let url = server.url().to_owned();
    (server, url)
}

fn sqlite_file() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("ids.db").display());
    (folder, url)
}

fn connect(folder: &TempDir) -> Connection {
    Connection::open(folder.path().join("ids.db")).unwrap()
}

fn dump_sqlite(folder: &TempDir) -> String {
    let db = connect(folder);
    let mut lines = db
        .prepare(
            "SELECT sql FROM sqlite_schema
             UNION ALL SELECT 'PRAGMA application_id = ' || application_id FROM pragma_application_id
             UNION ALL SELECT 'PRAGMA user_version = ' || user_version FROM pragma_user_version
             UNION ALL SELECT format('INSERT INTO nivis_records VALUES (%Q, %Q, %Q)', grp, name, body)
                       FROM nivis_records
             UNION ALL SELECT format('INSERT INTO nivis_counters VALUES (%Q, %Q, %d, %d, %d)',
                                     space, name, next_value, step, updated_ms)
                       FROM nivis_counters",
        )
        .unwrap();
    let lines = lines.query_map([], |row| row.get::<_, String>(0)).unwrap();
    lines.map(|line| line.unwrap() + ";\n").collect()
}

fn load_sqlite(folder: &TempDir, sql: &str) {
    connect(folder).execute_batch(sql).unwrap();
}

#[test]
fn sqlite() {
    check("sqlite.sql", sqlite_file, dump_sqlite, load_sqlite);
}

/// The file holds a store, and after an empty line its witness. Either alone is enough.
#[test]
fn a_store_and_its_witness() {
    const NAME: &str = "witnessed.sql";
    let pair = |toml: &str| {
        let ((store, url), (witness, at)) = (sqlite_file(), sqlite_file());
        (store, witness, url, format!("witness = {at:?}\n{toml}"))
    };
    if std::env::var_os("NIVIS_WRITE_FIXTURES").is_some() {
        let (store, witness, url, lines) = pair("");
        write(NAME, &url, &lines, || {
            let both = format!("{}\n{}", dump_sqlite(&store), dump_sqlite(&witness));
            both.replace(witness.path().to_str().unwrap(), "")
        });
    }
    let formats = folder().read_dir().unwrap().map(|format| format.unwrap().path());
    for format in formats.filter(|format| !format.ends_with("1")) {
        let read = |file: &str| std::fs::read_to_string(format.join(file)).unwrap();
        let (both, issued) = (read(NAME), read(&format!("{NAME}.issued")));
        let (ours, theirs) = both.split_once(";\n\n").unwrap();
        let id = &ours.split_once("'identity', '{\"format\":2,\"token\":").unwrap().1[..18];
        for kept in [ours, ""] {
            let (store, witness, url, toml) =
                pair(&format!("store_id = {id}\n{}", read("nivis.toml")));
            load_sqlite(&store, kept);
            load_sqlite(&witness, theirs);
            assert_continues(&url, &toml, &issued);
        }
    }
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn mysql() {
    let load = |server: &Server, sql: &str| drop(server.sql(sql));
    check("mysql.sql", || with_url(Server::mariadb(&[])), Server::sql_dump, load);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn postgres() {
    let load = |server: &Server, sql: &str| drop(server.sql(&format!("SET ROLE ids; {sql}")));
    check("postgres.sql", || with_url(Server::postgres(&[])), Server::sql_dump, load);
}

/// A line is a hash's key, a field and its value, or else the format's key and its value.
#[test]
#[ignore = "needs Redis; run scripts/test"]
fn redis() {
    let dump = |server: &Server| {
        let keys = server.redis_cli(&["--scan"]).unwrap();
        let mut lines = Vec::new();
        for key in keys.lines().filter(|key| *key != "nivis:barrier") {
            if key == "nivis:format" {
                lines.push(format!("{key}\t{}\n", server.redis_cli(&["GET", key]).unwrap()));
                continue;
            }
            let hash = server.redis_cli(&["HGETALL", key]).unwrap();
            let words: Vec<_> = hash.lines().collect();
            lines.extend(words.chunks(2).map(|pair| format!("{key}\t{}\n", pair.join("\t"))));
        }
        lines.sort();
        lines.concat()
    };
    let load = |server: &Server, lines: &str| {
        for line in lines.lines() {
            let verb = if line.starts_with("nivis:format") { "SET" } else { "HSET" };
            let command: Vec<_> = std::iter::once(verb).chain(line.split('\t')).collect();
            server.redis_cli(&command).unwrap();
        }
    };
    check("redis.tsv", || with_url(Server::redis("")), dump, load);
}

/// The lines are commands for ZooKeeper's shell.
#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn zookeeper() {
    use nivis::store::zookeeper::Ensemble;

    fn below(ensemble: &Ensemble, path: &str) -> String {
        let mut nodes = ensemble.children(path).unwrap().unwrap().nodes;
        nodes.sort();
        let lines = nodes.into_iter().map(|(name, data)| {
            let (path, data) = (format!("{path}/{name}"), String::from_utf8(data).unwrap());
            let data = if data.is_empty() { data } else { format!(" '{data}'") };
            format!("create /nivis{path}{data}\n{}", below(ensemble, &path))
        });
        lines.collect()
    }
    let dump = |server: &Server| {
        format!("create /nivis\n{}", below(&Ensemble::open(server.url()).unwrap(), ""))
    };
    let load = |server: &Server, commands: &str| drop(server.zookeeper_cli(commands));
    check("zookeeper.txt", || with_url(Server::zookeeper("")), dump, load);
}
