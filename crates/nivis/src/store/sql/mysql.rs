//! MySQL and MariaDB. Segment tags live in Leaf's `leaf_alloc`, where `max_id` is the first value
//! not yet granted, so Leaf and nivis can share a row.

use std::collections::HashMap;

use nivis_core::Result;
use sqlx::error::DatabaseError;
use sqlx::mysql::{
    MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow, MySqlSslMode,
};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row as _};

use super::pool::LOCK_WAIT;
use super::statement::{Cause, Effect, Fault, Row, Statement, Value};
use super::tables::Table;
use super::url::{SqlUrl, SslMode};
use super::{CounterSql, Dialect, Sql};
use crate::store::kinds::Driver;
use crate::store::url::Host;
use crate::store::{Finding, Severity};

pub(in crate::store) const DRIVER: Driver = super::driver::<MySql>();

struct MySql;

/// `LAST_INSERT_ID(x)` makes the server send `x` back with the statement's acknowledgement.
macro_rules! counter_sql {
    ($table:literal, $name:literal, $next:literal, $matches:literal) => {{
        macro_rules! select {
            () => {
                concat!(
                    "SELECT ",
                    $name,
                    ", CAST(",
                    $next,
                    " AS SIGNED), CAST(step AS SIGNED), ",
                    "CAST(UNIX_TIMESTAMP(update_time) * 1000 AS SIGNED) FROM ",
                    $table
                )
            };
        }
        CounterSql {
            advance: concat!(
                "UPDATE ",
                $table,
                " SET ",
                $next,
                " = CAST(LAST_INSERT_ID(",
                $next,
                " + $2) AS SIGNED) WHERE ",
                $matches
            ),
            create: concat!(
                "INSERT INTO ",
                $table,
                " (",
                $name,
                ", ",
                $next,
                ", step) VALUES ($1, $2, $3)"
            ),
            raise: concat!(
                "UPDATE ",
                $table,
                " SET ",
                $next,
                " = GREATEST(",
                $next,
                ", $2) WHERE ",
                $matches
            ),
            one: concat!(select!(), " WHERE ", $matches),
            all: select!(),
        }
    }};
}

impl Dialect for MySql {
    type Connection = MySqlConnection;

    const DEFAULT_PORT: u16 = 3306;
    const TABLES: [Table; 4] = [
        Table {
            name: "leaf_alloc",
            holds: "segment tags",
            written: Some("max_id"),
            create: "\
CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     VARCHAR(128) NOT NULL DEFAULT '',
    max_id      BIGINT NOT NULL DEFAULT 1,
    step        INT NOT NULL,
    description VARCHAR(256) DEFAULT NULL,
    update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (biz_tag)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin",
        },
        Table {
            name: "nivis_records",
            holds: "worker windows and generator definitions",
            written: Some("body"),
            create: "\
CREATE TABLE IF NOT EXISTS nivis_records (
    grp  VARBINARY(512) NOT NULL,
    name VARBINARY(512) NOT NULL,
    body MEDIUMBLOB NOT NULL,
    PRIMARY KEY (grp, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
        },
        Table {
            name: "nivis_serials",
            holds: "serial counters",
            written: Some("next_value"),
            create: "\
CREATE TABLE IF NOT EXISTS nivis_serials (
    name        VARBINARY(512) NOT NULL,
    next_value  BIGINT NOT NULL,
    step        INT NOT NULL,
    update_time DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (name)
) ENGINE = InnoDB",
        },
        Table {
            name: "nivis_format",
            holds: "the version of these tables",
            written: None,
            create: "\
CREATE TABLE IF NOT EXISTS nivis_format (
    version BIGINT NOT NULL,
    PRIMARY KEY (version)
) ENGINE = InnoDB",
        },
    ];
    const FIND_TABLES: &str = "\
        SELECT table_name, COALESCE(engine, 'a view') FROM information_schema.tables \
        WHERE table_schema = DATABASE() \
        AND table_name IN ('leaf_alloc', 'nivis_records', 'nivis_serials', 'nivis_format')";
    const WRITE_FORMAT: &str = "INSERT IGNORE INTO nivis_format (version) VALUES (1)";
    const NOW: &str = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000";
    // The first comparison uses the index. The second undoes its collation, under which "ORDER "
    // may equal "order".
    const SEGMENTS: CounterSql = counter_sql!(
        "leaf_alloc",
        "biz_tag",
        "max_id",
        "biz_tag = $1 AND CAST(CONVERT(biz_tag USING utf8mb4) AS BINARY) = $1"
    );
    const SERIALS: CounterSql = counter_sql!("nivis_serials", "name", "next_value", "name = $1");
    const INSERT_RECORD: &str = "INSERT INTO nivis_records (grp, name, body) VALUES ($1, $2, $3)";
    const UPDATE_RECORD: &str =
        "UPDATE nivis_records SET body = $3 WHERE grp = $1 AND name = $2 AND body = $4";
    const DELETE_RECORD: &str =
        "DELETE FROM nivis_records WHERE grp = $1 AND name = $2 AND body = $3";

    async fn connect(settings: &SqlUrl, host: &Host) -> Result<MySqlConnection, Fault> {
        let mut connection = options(settings, host)?.connect().await.map_err(fault)?;
        // Without a strict mode, a sum too large for its column would be clipped and granted again.
        // READ COMMITTED would be refused where binlog_format is STATEMENT.
        let session = format!(
            "SET autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
             innodb_lock_wait_timeout = {0}, lock_wait_timeout = {0}, \
             sql_select_limit = 18446744073709551615; \
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
            LOCK_WAIT.as_secs()
        );
        connection.execute(AssertSqlSafe(session)).await.map_err(fault)?;
        Ok(connection)
    }

    async fn is_primary(connection: &mut MySqlConnection) -> Result<bool, Fault> {
        // Aurora's readers set only the second. MariaDB 12 answers in words.
        let sql =
            "SELECT CAST(@@global.read_only AS CHAR), CAST(@@global.innodb_read_only AS CHAR)";
        let row = ask(connection, sql).await?;
        Ok((0..2).all(|column| matches!(row.text(column), Ok("0" | "OFF"))))
    }

    async fn run(
        connection: &mut MySqlConnection,
        statement: &Statement,
    ) -> Result<Vec<Row>, Fault> {
        let mut arguments = Vec::new();
        let sql = statement.substitute(|argument| {
            arguments.push(argument);
            "?".to_owned()
        });
        let query =
            arguments.into_iter().fold(
                sqlx::query(AssertSqlSafe(sql)),
                |query, value| match value {
                    Value::Null => query.bind(None::<i64>),
                    Value::Int(number) => query.bind(number),
                    Value::Text(text) => query.bind(text),
                },
            );
        let rows = if statement.effect != Effect::Read {
            let done = query.execute(&mut *connection).await.map_err(fault)?;
            let mut row = Row(vec![Value::Int(done.last_insert_id().cast_signed())]);
            // A trigger on the table keeps the sum out of the acknowledgement.
            let is_advance = statement.effect == Effect::Advance;
            if is_advance && done.rows_affected() > 0 && done.last_insert_id() == 0 {
                row = ask(connection, "SELECT CAST(LAST_INSERT_ID() AS SIGNED)").await?;
            }
            vec![row; done.rows_affected().min(2) as usize]
        } else {
            let rows = query.fetch_all(&mut *connection).await.map_err(fault)?;
            rows.iter().map(decode).collect::<Result<_, _>>()?
        };
        // A demoted primary keeps its connections, answers reads, and takes an administrator's
        // writes. Its answer counts only if it was still the primary afterwards.
        if !Self::is_primary(connection).await? {
            return Err(Fault::new(Cause::Unknown, "the server has become read-only"));
        }
        Ok(rows)
    }

    fn inspect_server(store: &Sql<Self>) -> Result<Vec<Finding>> {
        let mut settings = HashMap::new();
        for sql in [
            "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
             ('innodb_flush_log_at_trx_commit', 'innodb_flush_method', 'log_bin', 'sync_binlog')",
            "SHOW GLOBAL STATUS LIKE 'Innodb_redo_log_enabled'",
        ] {
            let rows = match store.query(sql) {
                Err(fault) if fault.cause == Cause::NoAccess => Vec::new(),
                rows => rows?,
            };
            for row in rows {
                settings.insert(row.text(0)?.to_owned(), row.text(1)?.to_owned());
            }
        }
        Ok(judge(&settings))
    }

    fn inspect_table(store: &Sql<Self>, table: &str, engine: &str) -> Result<Vec<Finding>> {
        let (severity, verdict) = match engine.to_ascii_lowercase().as_str() {
            "innodb" => (Severity::Ok, String::new()),
            "myisam" | "mrg_myisam" | "aria" | "memory" | "csv" | "archive" | "blackhole" => (
                Severity::Lossy,
                format!(
                    ", which may lose writes in a crash; run ALTER TABLE {table} ENGINE = InnoDB"
                ),
            ),
            _ => (Severity::Warning, ", whose durability cannot be checked".to_owned()),
        };
        let mut findings =
            vec![Finding::new(severity, format!("table {table} uses {engine}{verdict}"))];
        let unique_key = "SELECT 1 FROM information_schema.statistics \
                          WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc' \
                          AND column_name = 'biz_tag' AND non_unique = 0";
        if table == "leaf_alloc" && store.query(unique_key)?.is_empty() {
            let message = "leaf_alloc.biz_tag is not a unique key, so a tag could be added twice";
            findings.push(Finding::new(Severity::Warning, message));
        }
        Ok(findings)
    }
}

/// Asks about the session. This may follow a write, so a failure must not pass for one of the
/// write's own, which would mean that it had changed nothing.
async fn ask(connection: &mut MySqlConnection, sql: &'static str) -> Result<Row, Fault> {
    let rows = connection.fetch_all(sql).await.map_err(fault);
    rows.and_then(|rows| rows.first().map_or(Ok(Row(Vec::new())), decode))
        .map_err(|fault| Fault { cause: Cause::Unknown, ..fault })
}

fn options(settings: &SqlUrl, host: &Host) -> Result<MySqlConnectOptions> {
    let mut options = MySqlConnectOptions::new()
        .host(&host.name)
        .port(host.port)
        .database(&settings.url.path)
        .found_rows(true)
        .disable_statement_logging()
        .ssl_mode(match settings.ssl_mode {
            Some(SslMode::Disable) => MySqlSslMode::Disabled,
            Some(SslMode::Prefer) | None => MySqlSslMode::Preferred,
            Some(SslMode::Require) => MySqlSslMode::Required,
            Some(SslMode::VerifyCa) => MySqlSslMode::VerifyCa,
            Some(SslMode::VerifyFull) => MySqlSslMode::VerifyIdentity,
        });
    if let Some(user) = &settings.url.user {
        options = options.username(user);
    }
    if let Some(password) = &settings.url.password {
        options = options.password(password);
    }
    if matches!(options.get_ssl_mode(), MySqlSslMode::VerifyCa) {
        crate::store::runtime::ensure_process_wide_tls();
    }
    let pem = settings.pem.read()?;
    if let Some(authority) = pem.ca {
        options = options.ssl_ca_from_pem(authority.into_bytes());
    }
    if let Some((certificate, key)) = pem.identity {
        options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
    }
    Ok(options)
}

fn decode(row: &MySqlRow) -> Result<Row, Fault> {
    let value = |column: usize| match row.try_get::<Option<i64>, _>(column) {
        Ok(number) => Ok(number.map_or(Value::Null, Value::Int)),
        // Unchecked, since our text is in binary columns.
        Err(_) => row.try_get_unchecked(column).map(Value::Text).map_err(fault),
    };
    (0..row.len()).map(value).collect::<Result<_, _>>().map(Row)
}

fn fault(error: sqlx::Error) -> Fault {
    Fault::from_driver(error, sort)
}

fn sort(error: &dyn DatabaseError) -> Cause {
    match error.try_downcast_ref::<MySqlDatabaseError>().map_or(0, MySqlDatabaseError::number) {
        // Record changed since last read, lock wait timeout, deadlock.
        1020 | 1205 | 1213 => Cause::Locked,
        // Galera node not ready, --read-only, read-only transaction, read-only mode, InnoDB too.
        1047 | 1290 | 1792 | 1836 | 1874 => Cause::ReadOnly,
        // Table exists, duplicate entry.
        1050 | 1062 => Cause::Duplicate,
        // Out of the column's range, out of BIGINT's.
        1264 | 1690 => Cause::Overflow,
        // Mixed collations, incorrect string value, impossible conversion.
        1267 | 1366 | 3854 | 3988 => Cause::Charset,
        // Denied on a table or a column, no such table, a privilege needed.
        1142 | 1143 | 1146 | 1227 => Cause::NoAccess,
        // Denied to the account or host, unknown database or column, disk or table full, a column
        // too short or without a default, password expired, account locked, TLS demanded.
        1044 | 1045 | 1130 | 1698 | 1049 | 1054 | 1021 | 1114 | 1406 | 1364 | 1820 | 1862
        | 3118 | 4151 | 3159 => Cause::Refused,
        _ => Cause::Unknown,
    }
}

/// Judges the server's variables by whether an acknowledged commit is on disk.
fn judge(settings: &HashMap<String, String>) -> Vec<Finding> {
    let get = |name: &str| settings.get(name).map(String::as_str);
    let demand = |name: &str, sound: &[&str]| match get(name) {
        Some(value) if sound.contains(&value) => {
            Finding::new(Severity::Ok, format!("{name} is {value}"))
        }
        Some(value) => Finding::new(
            Severity::Lossy,
            format!("{name} is {value}, so a crash can undo commits; set it to {}", sound[0]),
        ),
        None => Finding::new(
            Severity::Warning,
            format!("{name} cannot be read; make sure that it is {}", sound[0]),
        ),
    };
    // MariaDB's 3 flushes at both prepare and commit.
    const FLUSH: &str = "innodb_flush_log_at_trx_commit";
    let mut findings = vec![demand(FLUSH, &["1", "3"])];
    // Recovery rolls back a prepared transaction that the binary log lacks.
    if get("log_bin") != Some("OFF") {
        let mut finding = demand("sync_binlog", &["1"]);
        if finding.severity == Severity::Lossy && get(FLUSH) == Some("3") {
            let message = "sync_binlog is not 1, so after a crash the replicas may lack commits";
            finding = Finding::new(Severity::Warning, message);
        }
        findings.push(finding);
    }
    if matches!(get("innodb_flush_method"), Some("nosync" | "littlesync")) {
        findings.push(demand("innodb_flush_method", &["O_DIRECT"]));
    }
    if get("Innodb_redo_log_enabled").is_some() {
        findings.push(demand("Innodb_redo_log_enabled", &["ON"]));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_cannot_be_read_is_a_warning() {
        let findings = judge(&HashMap::new());
        assert_eq!(findings.iter().map(|f| f.severity).collect::<Vec<_>>(), [Severity::Warning; 2]);
        assert!(findings[0].message.starts_with("innodb_flush_log_at_trx_commit cannot be read"));
    }
}
