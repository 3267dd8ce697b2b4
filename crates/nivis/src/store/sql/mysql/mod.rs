//! MySQL and MariaDB. Segment tags live in Leaf's `leaf_alloc`, where `max_id` is the first value
//! not yet granted, so Leaf and nivis can share a row.

mod durability;
mod session;

use nivis_core::Result;

use self::session::Session;
use super::durability::Values;
use super::pool::Traffic;
use super::statement::{Cause, Effect, Fault, Row, Statement};
use super::tables::{HIDES_SUMS, Shape, Table};
use super::tls::SslMode;
use super::url::SqlUrl;
use super::{Dialect, Sql};
use crate::store::Finding;
use crate::store::kinds::Driver;
use crate::store::url::{Host, StoreUrl};

pub(in crate::store) const DRIVER: Driver = super::driver::<MySql>();

/// The path of a Unix socket, which then takes the place of the URL's host.
type Socket = Option<String>;

/// Which program answers in MySQL's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Product {
    MySql,
    MariaDb,
    TiDb,
    OceanBase,
}

impl Product {
    /// TiDB and OceanBase let an operator replace `version`, so its comment counts too.
    fn of(variables: &Values) -> Self {
        let texts = ["version", "version_comment"].map(|name| variables.get(name));
        let says = |word| texts.iter().flatten().any(|text| text.contains(word));
        [("TiDB", Self::TiDb), ("OceanBase", Self::OceanBase), ("MariaDB", Self::MariaDb)]
            .into_iter()
            .find_map(|(word, product)| says(word).then_some(product))
            .unwrap_or(Self::MySql)
    }

    /// Whether it has storage and replication of its own, and only imitates MySQL's settings.
    fn is_imitation(self) -> bool {
        matches!(self, Self::TiDb | Self::OceanBase)
    }
}

struct MySql;

impl Dialect for MySql {
    type Connection = Session;
    type Options = Socket;

    const QUOTE: char = '`';
    const SEGMENTS: (&str, Shape) = ("leaf_alloc", Shape::Leaf);
    const NOW: &str = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000";
    const PACKET_BYTES: &str = "SELECT CAST(@@max_allowed_packet AS SIGNED)";
    const LEAF_TABLES: &str = "\
        SELECT MIN(table_name) FROM information_schema.columns WHERE table_schema = DATABASE() \
        AND LOWER(column_name) IN ('biz_tag', 'max_id', 'max_id_moved', 'step') \
        GROUP BY CAST(table_name AS BINARY) HAVING COUNT(*) >= 3 ORDER BY 1";
    const UPDATED: &str = "UNIX_TIMESTAMP(update_time) * 1000";
    const CHANGED: &str = "";
    const INSERTED: &str = "";
    /// InnoDB locks it unasked.
    const HELD: &str = "";
    const KEEP_RECORDS: &str = "ON DUPLICATE KEY UPDATE grp = grp";
    const SETTINGS: &[&str] = durability::SETTINGS;

    fn parse(url: &str) -> Result<SqlUrl<Socket>> {
        let mut url = StoreUrl::parse(url, 3306)?;
        let socket = url.options.take("socket");
        SqlUrl::new(url, socket, None)
    }

    fn definition(shape: Shape) -> &'static str {
        match shape {
            Shape::Leaf => {
                "(
    biz_tag     VARCHAR(128) NOT NULL DEFAULT '',
    max_id      BIGINT NOT NULL DEFAULT 1,
    step        INT NOT NULL,
    description VARCHAR(256) DEFAULT NULL,
    update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (biz_tag)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin"
            }
            Shape::Records => {
                "(
    grp  VARBINARY(512) NOT NULL,
    name VARBINARY(512) NOT NULL,
    body MEDIUMBLOB NOT NULL,
    PRIMARY KEY (grp, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
            }
            Shape::Counters => {
                "(
    name        VARBINARY(512) NOT NULL,
    next_value  BIGINT NOT NULL,
    step        INT NOT NULL,
    update_time DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (name)
) ENGINE = InnoDB"
            }
            Shape::Format => {
                "(
    version BIGINT NOT NULL,
    PRIMARY KEY (version)
) ENGINE = InnoDB"
            }
        }
    }

    /// A join of the views would have older servers open every table that they hold.
    fn catalog(names: &[&str]) -> String {
        let names = names.join("', '");
        let ours = format!("table_schema = DATABASE() AND table_name IN ('{names}')");
        format!(
            "SELECT table_name, '', COALESCE(engine, 'a view') FROM information_schema.tables \
             WHERE {ours} UNION ALL \
             SELECT table_name, LOWER(column_name), '' FROM information_schema.columns \
             WHERE {ours} UNION ALL \
             SELECT event_object_table, '{HIDES_SUMS}', '' FROM information_schema.triggers \
             WHERE event_object_schema = DATABASE() AND event_object_table IN ('{names}') \
             AND event_manipulation = 'UPDATE'"
        )
    }

    fn integer(expression: &str) -> String {
        format!("CAST({expression} AS SIGNED)")
    }

    fn bytes(expression: &str) -> String {
        format!("CAST(CONVERT({expression} USING utf8mb4) AS BINARY)")
    }

    /// `LAST_INSERT_ID(x)` makes the server send `x` back with the statement's acknowledgement.
    fn advance(table: &Table, condition: &str) -> String {
        let next = table.shape.column();
        format!(
            "UPDATE {table} SET {next} = CAST(LAST_INSERT_ID({next} + $2) AS SIGNED) \
             WHERE {condition}"
        )
    }

    fn raise(table: &Table, condition: &str) -> String {
        let next = table.shape.column();
        format!("UPDATE {table} SET {next} = GREATEST({next}, $2) WHERE {condition}")
    }

    fn or_raise(table: &Table) -> String {
        let (key, next) = (table.shape.key(), table.shape.column());
        let (old, new) = (Self::bytes(key), Self::bytes(&format!("VALUES({key})")));
        format!(
            "ON DUPLICATE KEY UPDATE \
             {next} = IF({old} = {new}, GREATEST({next}, VALUES({next})), {next})"
        )
    }

    /// InnoDB holds a shared lock on the guard until the commit. A key that seems to depend on the
    /// counter makes it lock the counter first. Otherwise an advance that waited for a locked
    /// counter would hold up the guard's writer, and behind that writer every other advance.
    fn guard_key(table: &Table, key: &str) -> String {
        format!("IF({}, {key}, {key})", table.shape.column())
    }

    fn in_key_order(columns: &str, table: &Table, rest: &str) -> String {
        // Some copies of Leaf's table have another primary key.
        let hint = if table.shape == Shape::Leaf { "" } else { "FORCE INDEX (PRIMARY)" };
        format!("SELECT {columns} FROM {table} {hint} {rest}")
    }

    fn unique_key(table: &Table) -> String {
        format!(
            "SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE() \
             AND table_name = '{}' AND column_name = 'biz_tag' AND non_unique = 0",
            table.name
        )
    }

    /// MySQL 5.7 has no `RENAME COLUMN`, and its `CHANGE` must repeat the column's definition.
    fn rename(store: &Sql<Self>, table: &Table, from: &str, to: &str) -> Result<String, Fault> {
        let rows = store.query(format!("SHOW CREATE TABLE {table}"))?;
        let text = rows.first().map_or(Ok(""), |row| row.text(1))?;
        let definition = text.lines().find_map(|line| {
            let (column, definition) = line.trim().trim_end_matches(',').split_once(' ')?;
            column.trim_matches('`').eq_ignore_ascii_case(from).then_some(definition)
        });
        match definition {
            Some(definition) => Ok(format!("ALTER TABLE {table} CHANGE {from} {to} {definition}")),
            None => Err(Fault::new(Cause::NoColumn, &format!("it is a view, or lacks {from}"))),
        }
    }

    /// The server checks the account's rights when it prepares a statement.
    fn may_create(store: &Sql<Self>, table: &Table) -> Result<bool> {
        let create = Statement::write(table.create::<Self>(), []);
        match store.pool.run(Traffic::Records, Statement { effect: Effect::Rehearse, ..create }) {
            Err(fault) if fault.cause == Cause::NoAccess => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    async fn connect(
        settings: &SqlUrl<Socket>,
        host: &Host,
        mode: SslMode,
    ) -> Result<Session, Fault> {
        Session::open(settings, host, mode).await
    }

    async fn close(session: Session) {
        session.close().await;
    }

    async fn is_primary(session: &mut Session) -> Result<bool, Fault> {
        session.is_primary().await
    }

    async fn run(session: &mut Session, statement: &Statement) -> Result<Vec<Row>, Fault> {
        session.run(statement).await
    }

    fn judge_server(settings: &Values) -> Vec<Finding> {
        durability::judge(settings)
    }

    fn inspect_replication(store: &Sql<Self>) -> Result<Finding> {
        durability::replication(store)
    }

    fn inspect_storage(table: &Table, engine: &str) -> Finding {
        durability::engine(table, engine)
    }
}
