//! Giving a store a witness, changing and removing it, and all that a witness refuses.
//!
//! The runs in which real servers lose writes under load are with the fault tests.

mod changing;
mod expiry;
mod losses;
mod refusals;

use nivis_testkit::Installation;
use serde_json::Value;
use tempfile::TempDir;

use crate::install;
use crate::moving::config;
use crate::site::Site;

/// Hosts that define the same generators, one of every kind.
struct Fleet {
    generators: String,
}

impl Fleet {
    fn new() -> Self {
        Self { generators: config() }
    }

    fn host(&self, store: &Site, witness: Option<&Site>, more: &str) -> Installation {
        let witness = witness.map_or(String::new(), |it| format!("witness = {:?}", it.url()));
        install(&store.url(), &format!("{witness}\n{more}\n{}", self.generators))
    }
}

fn info(host: &Installation) -> Value {
    host.json(&["store", "info"]).remove(0)
}

fn tie(host: &Installation) -> String {
    format!("store_id = {}", info(host)["id"])
}

/// What a command that succeeds says on stderr.
#[track_caller]
fn said(host: &Installation, arguments: &[&str]) -> String {
    let output = host.command(arguments).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

/// A copy of a SQLite store.
struct Backup(TempDir);

impl Backup {
    fn of(site: &Site) -> Self {
        let backup = Self(tempfile::tempdir().unwrap());
        site.sqlite_connection().execute("VACUUM INTO ?1", [backup.path()]).unwrap();
        backup
    }

    fn path(&self) -> String {
        format!("{}/backup.db", self.0.path().display())
    }

    /// No process may be using `site`.
    fn put_in_place_of(&self, site: &Site) {
        wipe(site);
        std::fs::copy(self.path(), &site.url()["sqlite:".len()..]).unwrap();
    }

    /// Puts its rows back in one transaction, so that nodes may be running.
    fn restore(&self, site: &Site) {
        let connection = site.sqlite_connection();
        connection.execute("ATTACH ?1 AS backup", [self.path()]).unwrap();
        let query = "SELECT name FROM backup.sqlite_master WHERE type = 'table'";
        let mut query = connection.prepare(query).unwrap();
        let tables =
            query.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
        let copy =
            |t| format!("DELETE FROM main.{t}; INSERT INTO main.{t} SELECT * FROM backup.{t};");
        let copies: String = tables.map(copy).collect();
        connection.execute_batch(&format!("BEGIN IMMEDIATE; {copies} COMMIT;")).unwrap();
    }
}

/// Deletes a SQLite store's files.
fn wipe(site: &Site) {
    let Site::Sqlite(folder) = site else { unreachable!() };
    for file in std::fs::read_dir(folder).unwrap() {
        std::fs::remove_file(file.unwrap().path()).unwrap();
    }
}
