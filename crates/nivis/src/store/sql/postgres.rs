//! PostgreSQL.
//!
//! Each call is one message that holds its settings and its arguments. Behind a pooler in
//! transaction mode a session's settings would be lost, and the name of a prepared statement could
//! lead to another client's.

use nivis_core::Result;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row as _};

use super::pool::LOCK_WAIT;
use super::statement::{Cause, Fault, Row, Statement, Value};
use super::tables::{Shape, Table};
use super::url::{SqlUrl, SslMode};
use super::{Dialect, Sql};
use crate::store::kinds::Driver;
use crate::store::url::Host;
use crate::store::{Finding, Severity};

pub(in crate::store) const DRIVER: Driver = super::driver::<Postgres>();

struct Postgres;

impl Dialect for Postgres {
    type Connection = PgConnection;

    const DEFAULT_PORT: u16 = 5432;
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
    const KEEP_RECORDS: &str = "ON CONFLICT DO NOTHING";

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

    fn catalog(names: &[&str]) -> String {
        format!(
            "SELECT name, attname::text, relpersistence::text FROM unnest(ARRAY['{}']) name \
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

    async fn connect(settings: &SqlUrl, host: &Host) -> Result<PgConnection, Fault> {
        options(settings, host)?.connect().await.map_err(fault)
    }

    async fn is_primary(connection: &mut PgConnection) -> Result<bool, Fault> {
        let rows = connection.fetch_all("SHOW transaction_read_only").await.map_err(fault)?;
        Ok(rows.first().map(decode).transpose()?.is_some_and(|row| row.text(0) == Ok("off")))
    }

    async fn run(connection: &mut PgConnection, statement: &Statement) -> Result<Vec<Row>, Fault> {
        // Stricter levels are as safe, but fail a write that merely had to wait its turn. The last
        // setting makes a commit wait for the disk and for any synchronous standby.
        let sql = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; \
             SELECT set_config('lock_timeout', '{}', true), set_config('synchronous_commit', \
             CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' \
             ELSE 'on' END, true); {}",
            LOCK_WAIT.as_millis(),
            statement.substitute(literal)
        );
        // The rows are sent before the commit, so read on to the end even if one is expected. The
        // first row is that of the settings.
        let rows = connection.fetch_all(AssertSqlSafe(sql)).await.map_err(fault)?;
        rows.iter().skip(1).map(decode).collect()
    }

    fn inspect_server(store: &Sql<Self>) -> Result<Vec<Finding>> {
        let sql =
            "SELECT name, setting FROM pg_settings WHERE name IN ('fsync', 'full_page_writes')";
        let judge = |row: &Row| {
            let (severity, message) = match (row.text(0)?, row.text(1)?) {
                (name, "on") => (Severity::Ok, format!("{name} is on")),
                ("fsync", _) => (
                    Severity::Lossy,
                    "fsync is off, so a crash can undo commits; turn it on".into(),
                ),
                (name, _) => (
                    Severity::Warning,
                    format!("{name} is off, which is safe only on storage that never tears a page"),
                ),
            };
            Ok(Finding::new(severity, message))
        };
        let mut findings = store.query(sql)?.iter().map(judge).collect::<Result<Vec<_>>>()?;
        if findings.is_empty() {
            let message = "fsync cannot be read; make sure that it is on";
            findings.push(Finding::new(Severity::Warning, message));
        }
        Ok(findings)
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
        let remedy = format!("run ALTER TABLE {table} SET LOGGED");
        let message = format!("table {name} is UNLOGGED, so a crash empties it; {remedy}");
        Finding::new(Severity::Lossy, message)
    }
}

/// The part of a `SET` list that gives `update_time` a value, if the table has that column.
fn set_time(table: &Table, value: &str) -> String {
    if table.has_time { format!(", update_time = {value}") } else { String::new() }
}

/// What the URL leaves out comes from libpq's variables, such as `PGPASSWORD` and `PGSSLMODE`.
fn options(settings: &SqlUrl, host: &Host) -> Result<PgConnectOptions> {
    let mut options = PgConnectOptions::new_without_pgpass()
        .host(&host.name)
        .port(host.port)
        .database(&settings.url.path)
        .application_name("nivis")
        // PgBouncer refuses this start-up parameter unless told to ignore it.
        .extra_float_digits(None)
        .disable_statement_logging();
    if let Some(user) = &settings.url.user {
        options = options.username(user);
    }
    if let Some(password) = &settings.url.password {
        options = options.password(password);
    }
    if let Some(mode) = settings.ssl_mode {
        options = options.ssl_mode(match mode {
            SslMode::Disable => PgSslMode::Disable,
            SslMode::Prefer => PgSslMode::Prefer,
            SslMode::Require => PgSslMode::Require,
            SslMode::VerifyCa => PgSslMode::VerifyCa,
            SslMode::VerifyFull => PgSslMode::VerifyFull,
        });
    }
    if matches!(options.get_ssl_mode(), PgSslMode::VerifyCa) {
        crate::store::runtime::ensure_process_wide_tls();
    }
    let pem = settings.pem.read()?;
    if let Some(authority) = pem.ca {
        options = options.ssl_root_cert_from_pem(authority.into_bytes());
    }
    if let Some((certificate, key)) = pem.identity {
        options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
    }
    Ok(options)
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

fn decode(row: &PgRow) -> Result<Row, Fault> {
    let value = |column: usize| match row.try_get::<Option<i64>, _>(column) {
        Ok(number) => Ok(number.map_or(Value::Null, Value::Int)),
        // Unchecked, since Leaf's tags may be of any type of text.
        Err(_) => row.try_get_unchecked(column).map(Value::Text).map_err(fault),
    };
    (0..row.len()).map(value).collect::<Result<_, _>>().map(Row)
}

fn fault(error: sqlx::Error) -> Fault {
    Fault::from_driver(error, sort)
}

fn sort(error: &dyn DatabaseError) -> Cause {
    match error.code().as_deref().unwrap_or_default() {
        // Serialization failure, deadlock, lock timeout.
        "40001" | "40P01" | "55P03" => Cause::Locked,
        "25006" => Cause::ReadOnly,
        // A duplicate key, table or type: all three come of making a table twice at once.
        "23505" | "42P07" | "42710" => Cause::Duplicate,
        // One statement names a row twice.
        "21000" => Cause::Duplicate,
        "22003" => Cause::Overflow,
        "22001" | "22P05" => Cause::Unfit,
        "42703" => Cause::NoColumn,
        // No privilege, no such table, no schema to make it in.
        "42501" | "42P01" | "3F000" => Cause::NoAccess,
        // Denied to the account, wrong password, unknown database, disk full, a column without a
        // default, no unique key to load by.
        "28000" | "28P01" | "3D000" | "53100" | "23502" | "42P10" => Cause::Refused,
        _ => Cause::Unknown,
    }
}
