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
use super::tables::Table;
use super::url::{SqlUrl, SslMode};
use super::{CounterSql, Dialect, Sql};
use crate::store::kinds::Driver;
use crate::store::url::Host;
use crate::store::{Finding, Severity};

pub(in crate::store) const DRIVER: Driver = super::driver::<Postgres>();

struct Postgres;

/// Ends a write, and makes its commit wait for the disk and any synchronous standby.
macro_rules! durably_returning {
    ($value:literal) => {
        concat!(
            " RETURNING ",
            $value,
            ", set_config('synchronous_commit', ",
            "CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ",
            "ELSE 'on' END, true)"
        )
    };
}

macro_rules! select_counters {
    ($table:literal) => {
        concat!(
            "SELECT name, next_value, step::bigint, ",
            "(extract(epoch FROM update_time) * 1000)::bigint FROM ",
            $table
        )
    };
}

macro_rules! counter_sql {
    ($table:literal) => {
        CounterSql {
            advance: concat!(
                "UPDATE ",
                $table,
                " SET next_value = next_value + $2, update_time = now() ",
                "WHERE name = $1",
                durably_returning!("next_value")
            ),
            create: concat!(
                "INSERT INTO ",
                $table,
                " (name, next_value, step) VALUES ($1, $2, $3) ",
                "ON CONFLICT DO NOTHING",
                durably_returning!("next_value")
            ),
            raise: concat!(
                "UPDATE ",
                $table,
                " SET next_value = GREATEST(next_value, $2), update_time = ",
                "CASE WHEN next_value < $2 THEN now() ELSE update_time END WHERE name = $1",
                durably_returning!("next_value")
            ),
            one: concat!(select_counters!($table), " WHERE name = $1"),
            all: select_counters!($table),
        }
    };
}

macro_rules! counter_table {
    ($table:literal, $holds:literal) => {
        Table {
            name: $table,
            holds: $holds,
            written: Some("next_value"),
            create: concat!(
                "CREATE TABLE IF NOT EXISTS ",
                $table,
                r#" (
    name        text COLLATE "C" PRIMARY KEY,
    next_value  bigint NOT NULL DEFAULT 1,
    step        integer NOT NULL,
    update_time timestamptz NOT NULL DEFAULT now()
)"#
            ),
        }
    };
}

impl Dialect for Postgres {
    type Connection = PgConnection;

    const DEFAULT_PORT: u16 = 5432;
    const TABLES: [Table; 4] = [
        counter_table!("nivis_segments", "segment tags"),
        Table {
            name: "nivis_records",
            holds: "worker windows and generator definitions",
            written: Some("body"),
            create: r#"CREATE TABLE IF NOT EXISTS nivis_records (
    grp  text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (grp, name)
)"#,
        },
        counter_table!("nivis_serials", "serial counters"),
        Table {
            name: "nivis_format",
            holds: "the version of these tables",
            written: None,
            create: "CREATE TABLE IF NOT EXISTS nivis_format (\n    version bigint PRIMARY KEY\n)",
        },
    ];
    const FIND_TABLES: &str = "\
        SELECT name, relpersistence::text \
        FROM unnest(ARRAY['nivis_segments', 'nivis_records', 'nivis_serials', 'nivis_format']) name \
        JOIN pg_class ON oid = to_regclass(name)";
    const WRITE_FORMAT: &str =
        "INSERT INTO nivis_format (version) VALUES (1) ON CONFLICT DO NOTHING";
    const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
    const SEGMENTS: CounterSql = counter_sql!("nivis_segments");
    const SERIALS: CounterSql = counter_sql!("nivis_serials");
    const INSERT_RECORD: &str = concat!(
        "INSERT INTO nivis_records (grp, name, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        durably_returning!("name")
    );
    const UPDATE_RECORD: &str = concat!(
        "UPDATE nivis_records SET body = $3 WHERE grp = $1 AND name = $2 AND body = $4",
        durably_returning!("name")
    );
    const DELETE_RECORD: &str = concat!(
        "DELETE FROM nivis_records WHERE grp = $1 AND name = $2 AND body = $3",
        durably_returning!("name")
    );

    async fn connect(settings: &SqlUrl, host: &Host) -> Result<PgConnection, Fault> {
        options(settings, host)?.connect().await.map_err(fault)
    }

    async fn is_primary(connection: &mut PgConnection) -> Result<bool, Fault> {
        let rows = connection.fetch_all("SHOW transaction_read_only").await.map_err(fault)?;
        Ok(rows.first().map(decode).transpose()?.is_some_and(|row| row.text(0) == Ok("off")))
    }

    async fn run(connection: &mut PgConnection, statement: &Statement) -> Result<Vec<Row>, Fault> {
        // Stricter levels are as safe, but fail a write that merely had to wait its turn.
        let sql = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {}; {}",
            LOCK_WAIT.as_millis(),
            statement.substitute(literal)
        );
        // The rows are sent before the commit, so read on to the end even if one is expected.
        connection.fetch_all(AssertSqlSafe(sql)).await.map_err(fault)?.iter().map(decode).collect()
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

    fn inspect_table(_: &Sql<Self>, table: &str, persistence: &str) -> Result<Vec<Finding>> {
        Ok(vec![if persistence == "p" {
            Finding::new(Severity::Ok, format!("table {table} is logged"))
        } else {
            let remedy = format!("run ALTER TABLE {table} SET LOGGED");
            let message = format!("table {table} is UNLOGGED, so a crash empties it; {remedy}");
            Finding::new(Severity::Lossy, message)
        }])
    }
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
        Err(_) => row.try_get(column).map(Value::Text).map_err(fault),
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
        "22003" => Cause::Overflow,
        "22P05" => Cause::Charset,
        // No privilege, no such table, no schema to make it in.
        "42501" | "42P01" | "3F000" => Cause::NoAccess,
        // Denied to the account, wrong password, unknown database or column, disk full.
        "28000" | "28P01" | "3D000" | "42703" | "53100" => Cause::Refused,
        _ => Cause::Unknown,
    }
}
