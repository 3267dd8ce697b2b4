//! PostgreSQL.
//!
//! Each call is one message that holds its settings and its arguments. Behind a pooler in
//! transaction mode a session's settings would be lost, and the name of a prepared statement could
//! lead to another client's.

mod libpq;
mod session;
mod tls;

use nivis_core::Result;

use self::libpq::Libpq;
use self::session::Session;
use super::durability::Values;
use super::pool::LOCK_WAIT;
use super::statement::{Fault, Row, Statement, Value};
use super::tables::{Shape, Table};
use super::tls::SslMode;
use super::url::SqlUrl;
use super::{Dialect, Sql};
use crate::store::kinds::Driver;
use crate::store::url::Host;
use crate::store::{Finding, Severity};

pub(in crate::store) const DRIVER: Driver = super::driver::<Postgres>();

struct Postgres;

impl Dialect for Postgres {
    type Connection = Session;
    type Options = Libpq;

    const QUOTE: char = '"';
    const SEGMENTS: (&str, Shape) = ("nivis_segments", Shape::Counters);
    const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
    const PACKET_BYTES: &str = "SELECT 1073741823::bigint";
    // A table outside the search path is named with its schema.
    const LEAF_TABLES: &str = "\
        SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname::text || '.' END || relname \
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
        WHERE relkind IN ('r', 'p', 'v', 'f') AND relpersistence <> 't' AND c.oid IN (\
        SELECT attrelid FROM pg_attribute \
        WHERE lower(attname) IN ('biz_tag', 'max_id', 'max_id_moved', 'step') \
        GROUP BY attrelid HAVING count(*) >= 3) ORDER BY 1";
    const UPDATED: &str = "extract(epoch FROM update_time::timestamptz) * 1000";
    const CHANGED: &str = "RETURNING 1::bigint";
    const INSERTED: &str = "ON CONFLICT DO NOTHING RETURNING 1::bigint";
    const HELD: &str = "FOR SHARE";
    const KEEP_RECORDS: &str = "ON CONFLICT DO NOTHING";
    const SETTINGS: &[&str] =
        &["SELECT name, setting FROM pg_settings WHERE name IN ('fsync', 'full_page_writes')"];

    fn parse(url: &str) -> Result<SqlUrl<Libpq>> {
        libpq::parse(url, &|name| std::env::var(name).ok())
    }

    fn definition(shape: Shape) -> &'static str {
        match shape {
            Shape::Leaf => {
                r#"(
    biz_tag     varchar(128) COLLATE "C" PRIMARY KEY,
    max_id      bigint NOT NULL DEFAULT 1,
    step        integer NOT NULL,
    description varchar(256),
    update_time timestamptz NOT NULL DEFAULT now()
)"#
            }
            Shape::Counters => {
                r#"(
    name        text COLLATE "C" PRIMARY KEY,
    next_value  bigint NOT NULL DEFAULT 1,
    step        integer NOT NULL,
    update_time timestamptz NOT NULL DEFAULT now()
)"#
            }
            Shape::Records => {
                r#"(
    grp  text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (grp, name)
)"#
            }
            Shape::Format => "(\n    version bigint PRIMARY KEY\n)",
        }
    }

    /// A view, a partitioned table or a foreign one calls itself logged wherever its rows are.
    fn catalog(names: &[&str]) -> String {
        format!(
            "SELECT name, attname::text, CASE relkind WHEN 'r' THEN relpersistence::text ELSE '?' END \
             FROM unnest(ARRAY['{}']) name \
             JOIN pg_class c ON c.oid = to_regclass('\"' || replace(name, '.', '\".\"') || '\"') \
             JOIN pg_attribute ON attrelid = c.oid AND attnum > 0",
            names.join("', '")
        )
    }

    fn integer(expression: &str) -> String {
        format!("({expression})::bigint")
    }

    fn bytes(expression: &str) -> String {
        format!(r#"{expression}::text COLLATE "C""#)
    }

    fn advance(table: &Table, condition: &str) -> String {
        let (next, time) = (table.shape.column(), set_time(table, "now()"));
        format!(
            "UPDATE {table} SET {next} = {next} + $2{time} WHERE {condition} RETURNING {next}::bigint"
        )
    }

    fn raise(table: &Table, condition: &str) -> String {
        let next = table.shape.column();
        let time =
            set_time(table, &format!("CASE WHEN {next} < $2 THEN now() ELSE update_time END"));
        let changed = Self::CHANGED;
        format!(
            "UPDATE {table} SET {next} = GREATEST({next}, $2){time} WHERE {condition} {changed}"
        )
    }

    fn or_raise(table: &Table) -> String {
        let (key, next, time) = (table.shape.key(), table.shape.column(), set_time(table, "now()"));
        let [old, new] =
            [table.to_string(), "excluded".into()].map(|row| Self::bytes(&format!("{row}.{key}")));
        format!(
            "ON CONFLICT ({key}) DO UPDATE SET {next} = excluded.{next}{time} \
             WHERE {table}.{next} < excluded.{next} AND {old} = {new}"
        )
    }

    /// The subquery reads the statement's snapshot, and takes no lock.
    fn guard_key(_: &Table, key: &str) -> String {
        key.to_owned()
    }

    /// Just after a load, the planner may think the table small, and sort all of it for each page.
    fn in_key_order(columns: &str, table: &Table, rest: &str) -> String {
        format!("SET LOCAL enable_sort = off; SELECT {columns} FROM {table} {rest}")
    }

    fn unique_key(table: &Table) -> String {
        format!(
            "SELECT 1::bigint FROM pg_index JOIN pg_attribute ON attrelid = indrelid \
             AND attnum = indkey[0] WHERE indrelid = '{table}'::regclass AND indisunique \
             AND attname = 'biz_tag'"
        )
    }

    fn rename(_: &Sql<Self>, table: &Table, from: &str, to: &str) -> Result<String, Fault> {
        Ok(format!("ALTER TABLE {table} RENAME COLUMN {from} TO {to}"))
    }

    fn may_create(store: &Sql<Self>, _: &Table) -> Result<bool> {
        let sql = "SELECT 1::bigint WHERE has_schema_privilege(current_schema(), 'CREATE')";
        Ok(!store.query(sql)?.is_empty())
    }

    async fn connect(
        settings: &SqlUrl<Libpq>,
        host: &Host,
        mode: SslMode,
    ) -> Result<Session, Fault> {
        Session::open(settings, host, mode).await
    }

    async fn close(session: Session) {
        session.close().await;
    }

    async fn is_primary(session: &mut Session) -> Result<bool, Fault> {
        let rows = session.run("SHOW transaction_read_only").await?;
        Ok(rows.first().is_some_and(|row| row.text(0) == Ok("off")))
    }

    async fn run(session: &mut Session, statement: &Statement) -> Result<Vec<Row>, Fault> {
        // Stricter levels are as safe, but fail a write that merely had to wait its turn. The
        // session must be sent warnings. The last setting makes a commit wait for the disk and for
        // any synchronous standby.
        let sql = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; \
             SELECT set_config('lock_timeout', '{}', true), \
             set_config('client_min_messages', 'warning', true), set_config('synchronous_commit', \
             CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' \
             ELSE 'on' END, true); {}",
            LOCK_WAIT.as_millis(),
            statement.substitute(literal)
        );
        // The first row is that of the settings.
        Ok(session.run(&sql).await?.into_iter().skip(1).collect())
    }

    fn judge_server(settings: &Values) -> Vec<Finding> {
        let judge = |name: &str| {
            let (severity, message) = match (name, settings.get(name).map(String::as_str)) {
                (_, Some("on")) => (Severity::Ok, "is on"),
                ("fsync", None) => (Severity::Warning, "cannot be read; make sure that it is on"),
                (_, None) => return None,
                ("fsync", _) => (
                    Severity::Lossy,
                    "is off, so a crash can undo commits; turn it on, and then run `sync` on the \
                     server's host, which flushes what was written until then",
                ),
                _ => (
                    Severity::Warning,
                    "is off, which is safe only on storage that never tears a page",
                ),
            };
            Some(Finding::new(severity, format!("{name} {message}")))
        };
        ["fsync", "full_page_writes"].into_iter().filter_map(judge).collect()
    }

    fn inspect_replication(store: &Sql<Self>) -> Result<Finding> {
        // Backups and logical subscribers are never promoted. An idle slot is a standby that is
        // down. An account without pg_monitor sees no sync_state, so any standby counts for it.
        let sql = "\
            SELECT current_setting('synchronous_standby_names'), (\
            SELECT count(*) FROM pg_stat_replication \
            WHERE application_name NOT IN ('pg_basebackup', 'pg_receivewal') AND NOT EXISTS (\
            SELECT 1 FROM pg_replication_slots WHERE active_pid = pid AND slot_type = 'logical')) + (\
            SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT active), (\
            SELECT count(*) FROM pg_stat_replication \
            WHERE sync_state IS NULL OR sync_state IN ('sync', 'quorum'))";
        let row = store.query(sql)?.pop().unwrap_or(Row(Vec::new()));
        Ok(match (row.text(0)?, row.int(1)?) {
            ("", 0) => Finding::new(Severity::Ok, "no standby is seen"),
            ("", _) => Finding::new(
                Severity::Risky,
                "a standby follows this server asynchronously, so promoting it could repeat IDs; \
                 name it in synchronous_standby_names",
            ),
            (names, _) if row.int(2)? == 0 => Finding::new(
                store.access.when_blocked(),
                format!(
                    "synchronous_standby_names is {names}, and no such standby is connected, so \
                     every write waits; start one, or clear the setting if none will be promoted"
                ),
            ),
            (names, _) => Finding::new(
                Severity::Ok,
                format!("synchronous_standby_names is {names}; promote no standby outside it"),
            ),
        })
    }

    fn inspect_storage(table: &Table, persistence: &str) -> Finding {
        let name = &table.name;
        if persistence == "p" {
            return Finding::new(Severity::Ok, format!("table {name} is logged"));
        }
        if persistence == "?" {
            let message = format!(
                "{name} is not a plain table; make sure that no table behind it is UNLOGGED"
            );
            return Finding::new(Severity::Warning, message);
        }
        let remedy = format!("run ALTER TABLE {table} SET LOGGED");
        let message = format!("table {name} is UNLOGGED, so a crash empties it; {remedy}");
        Finding::new(Severity::Lossy, message)
    }
}

/// The part of a `SET` list that gives `update_time` a value, if the table has that column.
fn set_time(table: &Table, value: &str) -> String {
    if table.has_time { format!(", update_time = {value}") } else { String::new() }
}

/// Quotes as libpq's `PQescapeLiteral` does. An `E` string reads the same under every setting, and
/// the driver fixes the encoding as UTF-8.
fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Int(number) => format!("({number})::bigint"),
        Value::Text(text) => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
    }
}
