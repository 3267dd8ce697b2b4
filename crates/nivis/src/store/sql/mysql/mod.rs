//! MySQL and MariaDB. Segment tags live in Leaf's `leaf_alloc`, where `max_id` is the first value
//! not yet granted, so Leaf and nivis can share a row.

mod durability;

use nivis_core::Result;
use sqlx::error::DatabaseError;
use sqlx::mysql::{
    MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow, MySqlSslMode,
};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row as _, SqlSafeStr};

use super::pool::{LOCK_WAIT, Traffic};
use super::statement::{Cause, Effect, Fault, Row, Statement, Value};
use super::tables::{Shape, Table};
use super::url::{SqlUrl, SslMode};
use super::{Dialect, Sql};
use crate::store::Finding;
use crate::store::kinds::Driver;
use crate::store::url::Host;

pub(in crate::store) const DRIVER: Driver = super::driver::<MySql>();

/// A statement with more arguments than this does not stay prepared.
const MAX_KEPT_ARGUMENTS: usize = 16;

struct MySql;

impl Dialect for MySql {
    type Connection = MySqlConnection;

    const DEFAULT_PORT: u16 = 3306;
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
    const KEEP_RECORDS: &str = "ON DUPLICATE KEY UPDATE grp = grp";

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

    /// A join of the two views would have older servers open every table that they hold.
    fn catalog(names: &[&str]) -> String {
        let ours =
            format!("table_schema = DATABASE() AND table_name IN ('{}')", names.join("', '"));
        format!(
            "SELECT table_name, '', COALESCE(engine, 'a view') FROM information_schema.tables \
             WHERE {ours} UNION ALL \
             SELECT table_name, LOWER(column_name), '' FROM information_schema.columns WHERE {ours}"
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
        if statement.effect == Effect::Rehearse {
            connection.prepare(AssertSqlSafe(sql).into_sql_str()).await.map_err(fault)?;
            return Ok(Vec::new());
        }
        // The statements of a load are large, and come in too many lengths to be worth keeping.
        let query =
            sqlx::query(AssertSqlSafe(sql)).persistent(arguments.len() <= MAX_KEPT_ARGUMENTS);
        let query = arguments.into_iter().fold(query, |query, value| match value {
            Value::Null => query.bind(None::<i64>),
            Value::Int(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
        });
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
        durability::server(store)
    }

    fn inspect_replication(store: &Sql<Self>) -> Result<Finding> {
        durability::replication(store)
    }

    fn inspect_storage(table: &Table, engine: &str) -> Finding {
        durability::engine(table, engine)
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
        // Mixed collations, incorrect string value, too long, impossible conversion.
        1267 | 1270 | 1271 | 1366 | 1406 | 3854 | 3988 => Cause::Unfit,
        1054 => Cause::NoColumn,
        // Denied on a table or a column, no such table, a privilege needed.
        1142 | 1143 | 1146 | 1227 => Cause::NoAccess,
        // Denied to the account or host, unknown database, disk or table full, a view where a table
        // is needed, a column without a default, password expired, account locked, TLS demanded.
        1044 | 1045 | 1130 | 1698 | 1049 | 1021 | 1114 | 1347 | 1364 | 1820 | 1862 | 3118
        | 4151 | 3159 => Cause::Refused,
        _ => Cause::Unknown,
    }
}
