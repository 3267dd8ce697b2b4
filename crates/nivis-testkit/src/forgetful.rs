//! A real store that can be made to lose writes, in the ways that stores in production do.

use std::path::Path;

use tempfile::TempDir;

use crate::{Proxy, Server, eventually};

/// A way to lose writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// A backup is put back: a SQL dump, a copy of Redis's keys, or an older SQLite file.
    Restore,
    /// A SQL server dies, and a replica that had stopped following it is promoted.
    Failover,
    /// Redis is given `FLUSHALL`, or ZooKeeper starts again without its data.
    Wipe,
}

/// A store that keeps one URL, whichever server is behind it.
pub struct Forgetful {
    /// A SQLite store has no server.
    served: Option<(Server, Proxy)>,
    url: String,
    /// Holds the backup, and a SQLite store.
    folder: TempDir,
    replica: Option<Server>,
    planned: Option<Loss>,
}

impl Forgetful {
    /// A new SQLite file. It must lose writes only while no process has it open.
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("live")).unwrap();
        let url = format!("sqlite:{}/live/ids.db", folder.path().display());
        Self { served: None, url, folder, replica: None, planned: None }
    }

    /// PostgreSQL, Redis or ZooKeeper.
    pub fn on(server: Server) -> Self {
        let (proxy, folder) = (Proxy::to(server.port()), tempfile::tempdir().unwrap());
        let url = server.url_through(&proxy);
        Self { served: Some((server, proxy)), url, folder, replica: None, planned: None }
    }

    /// MySQL or MariaDB, as `start` makes them, with an asynchronous replica for one failover.
    pub fn replicated(start: fn(&[&str]) -> Server) -> Self {
        let start = || start(&["--log-bin=log", "--sync-binlog=1"]);
        let (primary, replica) = std::thread::scope(|scope| {
            let replica = scope.spawn(start);
            (start(), replica.join().unwrap())
        });
        primary
            .sql("CREATE USER copier IDENTIFIED BY 'x'; GRANT REPLICATION SLAVE ON *.* TO copier");
        let (change, source) = match primary.sql("SELECT VERSION()").contains("MariaDB") {
            true => ("MASTER", "master"),
            false => ("REPLICATION SOURCE", "source"),
        };
        replica.sql(&format!(
            "SET GLOBAL read_only = ON; CHANGE {change} TO {source}_host = '127.0.0.1', \
             {source}_port = {}, {source}_user = 'copier', {source}_password = 'x', \
             {source}_ssl = 1; START REPLICA",
            primary.port()
        ));
        Self { replica: Some(replica), ..Self::on(primary) }
    }

    /// The store URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The server that is in use.
    pub fn server(&self) -> &Server {
        &self.served.as_ref().expect("a store with a server").0
    }

    /// What its URL leads through.
    pub fn link(&self) -> &Proxy {
        &self.served.as_ref().expect("a store with a server").1
    }

    fn scheme(&self) -> &str {
        self.url.split_once(':').unwrap().0
    }

    /// Prepares a loss, which will take at least all that is written from now on.
    pub fn plan(&mut self, loss: Loss) {
        self.planned = Some(loss);
        let backup = self.folder.path().join("backup");
        match (loss, self.scheme()) {
            (Loss::Restore, "sqlite") => {
                let mut shell = std::process::Command::new(crate::find_program("sqlite3", &[]));
                shell.arg(self.folder.path().join("live/ids.db")).arg(".timeout 60000");
                crate::run(shell.arg(format!("VACUUM INTO '{}'", backup.display()))).unwrap();
            }
            (Loss::Restore, "redis") => {
                let copy = "redis.call('SELECT', 1); redis.call('FLUSHDB'); redis.call('SELECT', 0)
                    for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', 1) end";
                self.server().redis_cli(&["EVAL", copy, "0"]).unwrap();
            }
            (Loss::Restore, "mysql" | "postgres") => {
                std::fs::write(backup, self.server().sql_dump()).unwrap();
            }
            (Loss::Failover, "postgres") => {
                let standby = self.server().postgres_standby();
                standby.sql("ALTER SYSTEM SET primary_conninfo = ''");
                standby.sql("SELECT pg_reload_conf()");
                self.replica = Some(standby);
            }
            (Loss::Failover, "mysql") => {
                let replica = self.replica.as_ref().expect("a replica that is still unused");
                self.server().sql("CREATE DATABASE caught_up");
                eventually("the replica", || crate::run(&mut replica.sql_client("USE caught_up")));
                replica.sql("STOP REPLICA");
            }
            (Loss::Wipe, "redis" | "zookeeper") => {}
            (_, scheme) => panic!("{scheme} knows no {loss:?}"),
        }
    }

    /// Brings about the loss that was planned, and returns once the store answers again.
    pub fn lose(&mut self) {
        let (loss, backup) = (self.planned.take().unwrap(), self.folder.path().join("backup"));
        match (loss, self.scheme()) {
            (Loss::Restore, "sqlite") => {
                let live = self.folder.path().join("live");
                empty(&live);
                std::fs::rename(backup, live.join("ids.db")).unwrap();
            }
            (Loss::Restore, "redis") => {
                drop(self.server().redis_cli(&["SWAPDB", "0", "1"]).unwrap())
            }
            (Loss::Restore, _) => self.restore_dump(&backup),
            (Loss::Failover, _) => self.promote(),
            (Loss::Wipe, "redis") => drop(self.server().redis_cli(&["FLUSHALL"]).unwrap()),
            (Loss::Wipe, _) => {
                self.server().kill();
                empty(&self.server().folder().join("version-2"));
                self.server().restart();
            }
        }
    }

    /// Clients are kept out meanwhile, as a dump is not loaded in one transaction.
    fn restore_dump(&self, backup: &Path) {
        let (afresh, load) = match self.scheme() {
            "mysql" => ("DROP DATABASE ids; CREATE DATABASE ids; USE ids;", "source"),
            _ => ("\\set ON_ERROR_STOP on\nDROP OWNED BY ids; SET ROLE ids;", "\\i"),
        };
        let script = self.server().folder().join("restore.sql");
        let dump = std::fs::read_to_string(backup).unwrap();
        std::fs::write(&script, format!("{afresh}\n{dump}\n")).unwrap();
        self.link().cut();
        self.server().sql(&format!("{load} {}", script.display()));
        self.link().heal();
    }

    fn promote(&mut self) {
        self.server().kill();
        let replica = self.replica.take().unwrap();
        replica.sql(match self.scheme() {
            "mysql" => "RESET REPLICA ALL; SET GLOBAL read_only = OFF",
            _ => "SELECT pg_promote()",
        });
        let (server, link) = self.served.as_mut().unwrap();
        link.retarget(replica.port());
        *server = replica;
    }
}

fn empty(folder: &Path) {
    std::fs::remove_dir_all(folder).unwrap();
    std::fs::create_dir(folder).unwrap();
}
