//! The store under test, and the ways to break each kind.

use std::time::Duration;

use nivis_testkit::Server;
use rusqlite::Connection;
use tempfile::TempDir;

pub enum Site {
    Sqlite(TempDir),
    Sql(Server),
    Redis(Server),
    ZooKeeper(Server),
}

impl Site {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn mariadb() -> Self {
        Self::Sql(Server::mariadb(&[]))
    }

    pub fn mysql_itself() -> Self {
        Self::Sql(Server::mysql(&[]))
    }

    pub fn postgres() -> Self {
        Self::Sql(Server::postgres(&[]))
    }

    pub fn redis() -> Self {
        Self::Redis(Server::redis(""))
    }

    pub fn valkey() -> Self {
        Self::Redis(Server::valkey(""))
    }

    pub fn zookeeper() -> Self {
        Self::ZooKeeper(Server::zookeeper(""))
    }

    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Sqlite(_) => None,
            Self::Sql(server) | Self::Redis(server) | Self::ZooKeeper(server) => Some(server),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite:{}/ids.db", folder.path().display()),
            _ => self.server().unwrap().url().to_owned(),
        }
    }

    /// Runs `work` while the server is dead. SQLite has none, so its file is locked instead.
    pub fn while_killed(&self, work: impl FnOnce()) {
        let Some(server) = self.server() else { return self.while_frozen(work) };
        server.kill();
        work();
        server.restart();
    }

    /// Runs `work` while the store answers nothing.
    pub fn while_frozen(&self, work: impl FnOnce()) {
        if let Some(server) = self.server() {
            server.freeze();
            work();
            server.thaw();
        } else {
            let holder = self.sqlite_connection();
            holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
            work();
        }
    }

    /// Bytes that travel to the store when a window is renewed, and when each counter advances.
    pub fn write_markers(&self) -> &'static [&'static str] {
        match self {
            Self::Sqlite(_) | Self::Sql(_) => &["horizon", "trend", "strict"],
            Self::Redis(_) => &["horizon", "HINCRBY"],
            Self::ZooKeeper(_) => &["horizon", "{\"next\":"],
        }
    }

    /// Deletes the record of worker 0 of the generator `events`, as a careless operator might.
    pub fn delete_first_worker(&self) {
        let statement = "DELETE FROM nivis_records WHERE grp = 'workers/events' AND name = '0'";
        match self {
            Self::Sqlite(_) => self.sqlite_connection().execute_batch(statement).unwrap(),
            Self::Sql(server) => drop(server.sql(statement)),
            Self::Redis(server) => drop(server.redis_cli(&["FLUSHALL"]).unwrap()),
            Self::ZooKeeper(server) => {
                server.zookeeper_cli("delete /nivis/records/workers%2Fevents/0");
            }
        }
    }

    pub fn sqlite_connection(&self) -> Connection {
        let connection = Connection::open(&self.url()["sqlite:".len()..]).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        connection
    }
}
