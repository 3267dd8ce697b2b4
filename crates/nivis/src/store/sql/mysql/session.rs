//! One connection to MySQL, and the checks that follow each statement on it.

use std::fmt::Write;
use std::future::poll_fn;

use nivis_core::Result;
use sqlx::error::DatabaseError;
use sqlx::mysql::{
    MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlQueryResult, MySqlRow,
    MySqlSslMode,
};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Either, Executor, Row as _, SqlSafeStr};

use super::{Product, Socket};
use crate::store::sql::durability::{Values, values};
use crate::store::sql::pool::LOCK_WAIT;
use crate::store::sql::statement::{Cause, Effect, Fault, Row, Statement, Value};
use crate::store::sql::tls::{self, SslMode};
use crate::store::sql::url::SqlUrl;
use crate::store::url::Host;

/// A statement with more arguments than this does not stay prepared.
const MAX_KEPT_ARGUMENTS: usize = 16;

/// The variables of which any one means that the server is not the primary. Aurora's readers set
/// only the second. In TiDB the first two do nothing.
const READ_ONLY: [&str; 4] =
    ["read_only", "innodb_read_only", "tidb_super_read_only", "tidb_restricted_read_only"];
/// The variables that limit a wait for a lock, each with how many of its units make a second.
const LOCK_WAITS: [(&str, u64); 3] =
    [("innodb_lock_wait_timeout", 1), ("lock_wait_timeout", 1), ("ob_trx_lock_timeout", 1_000_000)];
const WAITS_ALONE: &str = "rpl_semi_sync_master_wait_no_slave";
const SEMI_SYNC: &str = "rpl_semi_sync_master_enabled";

pub(super) struct Session {
    connection: MySqlConnection,
    plan: Plan,
    /// How many commits the server had made without a replica, when this session last asked.
    unreplicated: Option<String>,
}

/// What to say to one server. It names only variables that the server has.
struct Plan {
    /// Sets the session up.
    setup: String,
    /// Gives one row, with each of the server's [`READ_ONLY`] variables.
    read_only: String,
    /// Whether the server may acknowledge a commit that its semisynchronous replica lacks.
    may_skip_replica: bool,
    /// Whether the server is known to put an advance's sum in its acknowledgement.
    gives_sums: bool,
    /// Whether an `INSERT` locks the rows that its subqueries read, as InnoDB's does.
    holds_guards: bool,
    /// Whether a statement may share a message with the question that follows it. After `KILL QUERY`
    /// has ended a wait for a replica, MariaDB promises that answer and never sends it.
    joins: bool,
}

impl Plan {
    fn query() -> String {
        let others = [
            "version",
            "version_comment",
            "log_bin",
            "ob_read_consistency",
            WAITS_ALONE,
            SEMI_SYNC,
        ];
        let names = [&READ_ONLY[..], &LOCK_WAITS.map(|(name, _)| name), &others].concat();
        format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('{}')", names.join("', '"))
    }

    /// `variables` is the answer to [`query`](Self::query). A server that lists none is taken for
    /// MySQL.
    fn new(variables: &Values) -> Self {
        let has = |name: &str| match variables.is_empty() {
            true => !name.starts_with("tidb_") && !name.starts_with("ob_"),
            false => name == "read_only" || variables.contains_key(name),
        };
        let product = Product::of(variables);
        // MySQL refuses READ COMMITTED where binlog_format is STATEMENT. Under REPEATABLE READ,
        // OceanBase fails a write that merely had to wait its turn.
        let (level, most_rows) = match product {
            Product::OceanBase => ("READ COMMITTED", i64::MAX as u64),
            _ => ("REPEATABLE READ", u64::MAX),
        };
        // Without a strict mode, a sum too large for its column would be clipped and granted again.
        let mut setup = format!(
            "SET NAMES utf8mb4; SET time_zone = '+00:00', autocommit = 1, \
             sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = {most_rows}"
        );
        for (name, units) in LOCK_WAITS.into_iter().filter(|(name, _)| has(name)) {
            setup += &format!(", {name} = {}", LOCK_WAIT.as_secs() * units);
        }
        if has("ob_read_consistency") {
            setup += ", ob_read_consistency = 'STRONG'";
        }
        let is_semisynchronous = variables.get(SEMI_SYNC).is_some_and(|it| it == "ON");
        let column = |name| format!("CAST(@@global.{name} AS CHAR)");
        let columns = Vec::from_iter(READ_ONLY.into_iter().filter(|name| has(name)).map(column));
        Self {
            setup: format!("{setup}; SET SESSION TRANSACTION ISOLATION LEVEL {level}"),
            read_only: format!("SELECT {}", columns.join(", ")),
            may_skip_replica: product == Product::MariaDb
                && has(WAITS_ALONE)
                && variables.get("log_bin").is_some_and(|log| log == "ON"),
            gives_sums: !product.is_imitation(),
            holds_guards: !product.is_imitation(),
            joins: !(product.is_imitation() || product == Product::MariaDb && is_semisynchronous),
        }
    }

    /// The question for the server's [`Standing`], with its count of unreplicated commits if `counts`.
    fn standing(&self, counts: bool) -> String {
        match counts && self.may_skip_replica {
            true => format!(
                "{}; SELECT 'waits_alone', CAST(@@global.{WAITS_ALONE} + 0 AS CHAR); \
                 SHOW SESSION STATUS LIKE 'Rpl_semi_sync_master_%'",
                self.read_only
            ),
            false => self.read_only.clone(),
        }
    }
}

/// The rows that a read found, and what a write changed.
type Answer = (Vec<Row>, MySqlQueryResult);

/// What the server says of itself after a statement.
struct Standing {
    is_primary: bool,
    /// Whether it should wait for a replica, yet has committed without one since it was last asked.
    has_skipped_replica: bool,
}

impl Session {
    pub async fn open(
        settings: &SqlUrl<Socket>,
        host: &Host,
        mode: SslMode,
    ) -> Result<Self, Fault> {
        let mut connection = options(settings, host, mode)?.connect().await.map_err(fault)?;
        let plan = Plan::new(&values(ask(&mut connection, Plan::query()).await)?);
        ask(&mut connection, plan.setup.clone()).await?;
        Ok(Self { connection, plan, unreplicated: None })
    }

    pub async fn close(self) {
        let _ = self.connection.close().await;
    }

    pub async fn is_primary(&mut self) -> Result<bool, Fault> {
        Ok(self.standing(true, None).await?.is_primary)
    }

    pub async fn run(&mut self, statement: &Statement) -> Result<Vec<Row>, Fault> {
        let (is_write, is_advance) =
            (statement.effect != Effect::Read, statement.effect == Effect::Advance);
        let no_sum = || Fault::new(Cause::NoSum, "the server gives no sum for an advance");
        if is_advance && !self.plan.gives_sums {
            return Err(no_sum());
        }
        if statement.effect == Effect::Held && !self.plan.holds_guards {
            return Ok(Vec::new());
        }
        if statement.effect == Effect::Rehearse {
            let sql = AssertSqlSafe(statement.substitute(|_| "?".to_owned()));
            self.connection.prepare(sql.into_sql_str()).await.map_err(fault)?;
            return Ok(Vec::new());
        }
        let is_short = (1..=MAX_KEPT_ARGUMENTS).contains(&statement.arguments.len());
        let ((mut rows, done), told) = match self.plan.joins && statement.is_bytewise && is_short {
            true => self.run_joined(statement).await?,
            false => (self.run_prepared(statement).await?, None),
        };
        if is_write {
            if is_advance && done.rows_affected() > 0 && done.last_insert_id() == 0 {
                return Err(no_sum());
            }
            let row = Row(vec![Value::Int(done.last_insert_id().cast_signed())]);
            rows = vec![row; done.rows_affected().min(2) as usize];
        }
        let doubt = match self.standing(is_write, told).await? {
            // A demoted primary keeps its connections, answers reads, and takes an administrator's
            // writes. Its answer counts only if it was still the primary afterwards.
            Standing { is_primary: false, .. } => "the server has become read-only",
            Standing { has_skipped_replica: true, .. } => {
                "the server has stopped waiting for its semisynchronous replica during a commit, as \
                 it does after KILL QUERY, so a failover could undo this write"
            }
            _ => return Ok(rows),
        };
        Err(Fault::new(Cause::Unknown, doubt))
    }

    async fn run_prepared(&mut self, statement: &Statement) -> Result<Answer, Fault> {
        let mut arguments = Vec::new();
        let sql = AssertSqlSafe(statement.substitute(|argument| {
            arguments.push(argument);
            "?".to_owned()
        }));
        // The statements of a load are large, and come in too many lengths to be worth keeping.
        let query = sqlx::query(sql).persistent(arguments.len() <= MAX_KEPT_ARGUMENTS);
        let query = arguments.into_iter().fold(query, |query, value| match value {
            Value::Null => query.bind(None::<i64>),
            Value::Int(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
        });
        Ok(match statement.effect {
            Effect::Read => {
                (decode(query.fetch_all(&mut self.connection).await)?, MySqlQueryResult::default())
            }
            _ => (Vec::new(), query.execute(&mut self.connection).await.map_err(fault)?),
        })
    }

    /// Sends a statement and the question for the server's [`Standing`] as one message, which saves
    /// a round trip. The server still answers the question only after the commit.
    async fn run_joined(
        &mut self,
        statement: &Statement,
    ) -> Result<(Answer, Option<Vec<Row>>), Fault> {
        let question = self.plan.standing(statement.effect != Effect::Read);
        let sql = format!("{}; {question}", statement.substitute(literal));
        let mut replies = self.connection.fetch_many(AssertSqlSafe(sql));
        let (mut rows, mut answer) = (Vec::new(), None);
        while let Some(reply) = poll_fn(|context| replies.as_mut().poll_next(context)).await {
            match reply {
                Ok(Either::Right(row)) => rows.push(row),
                Ok(Either::Left(done)) if answer.is_none() => {
                    answer = Some((std::mem::take(&mut rows), done));
                }
                Ok(Either::Left(_)) => {}
                Err(error) if answer.is_none() => return Err(fault(error)),
                Err(error) => return Err(after_the_statement(fault(error))),
            }
        }
        let (found, done) = answer.ok_or_else(Fault::closed)?;
        let told = decode(Ok(rows)).map_err(after_the_statement)?;
        Ok(((decode(Ok(found))?, done), Some(told).filter(|rows| !rows.is_empty())))
    }

    /// Asks for the server's standing, unless it has already `told` it.
    ///
    /// `KILL QUERY` ends MariaDB's wait for a replica, and the commit then succeeds without a
    /// warning. So do the other commits of its group, whose sessions were not killed. The only
    /// trace is a counter of such commits, which rises before any of them is acknowledged. It is
    /// read if `counts`.
    async fn standing(&mut self, counts: bool, told: Option<Vec<Row>>) -> Result<Standing, Fault> {
        let mut rows = match told {
            Some(rows) => rows,
            None => ask(&mut self.connection, self.plan.standing(counts))
                .await
                .map_err(after_the_statement)?,
        }
        .into_iter();
        // MariaDB 12 answers in words.
        let is_off =
            |value: &Value| matches!(value, Value::Text(text) if text == "0" || text == "OFF");
        let is_primary = rows.next().is_some_and(|row| row.0.iter().all(is_off));
        let mut has_skipped_replica = false;
        if counts && self.plan.may_skip_replica {
            let mut status = values(Ok(rows.collect()))?;
            let count = status.remove("Rpl_semi_sync_master_no_tx");
            let is = |name: &str, value: &str| status.get(name).is_some_and(|it| it == value);
            // The counter also rises where the operator lets the server go on without a replica.
            let must_wait = is("Rpl_semi_sync_master_status", "ON") && is("waits_alone", "1");
            has_skipped_replica = must_wait && count != self.unreplicated;
            self.unreplicated = count;
            self.plan.joins &= !is("Rpl_semi_sync_master_status", "ON");
        }
        Ok(Standing { is_primary, has_skipped_replica })
    }
}

/// A failure after a write must not pass for the write's own, which would mean that it changed nothing.
fn after_the_statement(fault: Fault) -> Fault {
    Fault { cause: Cause::Unknown, ..fault }
}

/// A value as SQL. Nothing is escaped, so no mode or character set can change where it ends.
fn literal(value: &Value) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'\'' | b'\\');
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Text(text) if text.bytes().all(is_plain) => format!("'{text}'"),
        Value::Text(text) => {
            let mut hex = "X'".to_owned();
            text.bytes()
                .for_each(|byte| write!(hex, "{byte:02x}").expect("a string takes any text"));
            hex + "'"
        }
    }
}

/// Sends SQL without arguments as one message, and gives the rows of all its statements.
async fn ask(connection: &mut MySqlConnection, sql: String) -> Result<Vec<Row>, Fault> {
    decode(connection.fetch_all(AssertSqlSafe(sql)).await)
}

fn options(settings: &SqlUrl<Socket>, host: &Host, mode: SslMode) -> Result<MySqlConnectOptions> {
    let mut options = MySqlConnectOptions::new()
        .host(&host.name)
        .port(host.port)
        .database(&settings.url.path)
        .found_rows(true)
        // These four spare the driver a round trip of its own, since the plan sets the session up.
        .pipes_as_concat(false)
        .no_engine_substitution(false)
        .timezone(None)
        .set_names(false)
        .disable_statement_logging()
        .ssl_mode(match mode {
            SslMode::Disable | SslMode::Allow => MySqlSslMode::Disabled,
            SslMode::Prefer => MySqlSslMode::Preferred,
            SslMode::Require => MySqlSslMode::Required,
            SslMode::VerifyCa => MySqlSslMode::VerifyCa,
            SslMode::VerifyFull => MySqlSslMode::VerifyIdentity,
        });
    if let Some(socket) = &settings.own {
        options = options.socket(socket);
    }
    if let Some(user) = &settings.url.user {
        options = options.username(user);
    }
    if let Some(password) = &settings.url.password {
        options = options.password(password);
    }
    if mode == SslMode::VerifyCa {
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

fn decode(rows: sqlx::Result<Vec<MySqlRow>>) -> Result<Vec<Row>, Fault> {
    let row = |row: &MySqlRow| {
        let value = |column: usize| match row.try_get::<Option<i64>, _>(column) {
            Ok(number) => Ok(number.map_or(Value::Null, Value::Int)),
            // Unchecked, since our text is in binary columns.
            Err(_) => row.try_get_unchecked(column).map(Value::Text),
        };
        (0..row.len()).map(value).collect::<Result<_, _>>().map(Row)
    };
    rows.and_then(|rows| rows.iter().map(row).collect()).map_err(fault)
}

fn fault(error: sqlx::Error) -> Fault {
    let fault = match &error {
        sqlx::Error::Database(error) => Fault::new(sort(&**error), error.message()),
        sqlx::Error::Tls(cause) => tls::unusable(cause),
        sqlx::Error::Io(cause) => Fault::from_io(cause),
        sqlx::Error::ColumnDecode { .. } | sqlx::Error::Configuration(_) => {
            Fault::new(Cause::Refused, &error.to_string())
        }
        other => Fault::new(Cause::Unknown, &other.to_string()),
    };
    fault.caused_by(error)
}

fn sort(error: &dyn DatabaseError) -> Cause {
    match error.try_downcast_ref::<MySqlDatabaseError>().map_or(0, MySqlDatabaseError::number) {
        // Record changed since last read, lock wait timeout, deadlock.
        1020 | 1205 | 1213 => Cause::Locked,
        // Galera node not ready, --read-only, read-only transaction, read-only mode, InnoDB too.
        1047 | 1290 | 1792 | 1836 | 1874 => Cause::ReadOnly,
        // OceanBase's standby tenant.
        4688 => Cause::ReadOnly,
        // The server demands TLS.
        3159 => Cause::Tls,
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
        // is needed, a column without a default, password expired, account locked.
        1044 | 1045 | 1130 | 1698 | 1049 | 1021 | 1114 | 1347 | 1364 | 1820 | 1862 | 3118
        | 4151 => Cause::Refused,
        _ => Cause::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(variables: &[(&str, &str)]) -> Plan {
        Plan::new(
            &variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect(),
        )
    }

    /// The variables are those that OceanBase's manual lists.
    #[test]
    fn oceanbase_is_asked_only_for_what_it_has() {
        let plan = plan(&[
            ("version", "5.7.25"),
            ("version_comment", "OceanBase V4.0.0"),
            ("read_only", "OFF"),
            ("ob_trx_lock_timeout", "-1"),
            ("ob_read_consistency", "WEAK"),
        ]);
        assert_eq!(plan.read_only, "SELECT CAST(@@global.read_only AS CHAR)");
        let end = "ob_trx_lock_timeout = 1000000, ob_read_consistency = 'STRONG'; \
                   SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
        assert!(plan.setup.ends_with(end) && !plan.setup.contains("lock_wait"), "{}", plan.setup);
        assert!(!plan.gives_sums);
    }

    #[test]
    fn tidb_is_asked_for_its_own_read_only_switch() {
        let plan = plan(&[("version", "8.0.11-TiDB-v8.5.0"), ("tidb_super_read_only", "OFF")]);
        assert!(plan.read_only.contains("tidb_super_read_only"), "{}", plan.read_only);
    }

    #[test]
    fn a_server_that_lists_no_variables_is_taken_for_mysql() {
        let Plan { setup, read_only, .. } = plan(&[]);
        assert!(setup.contains("innodb_lock_wait_timeout = 1,") && !setup.contains("ob_"));
        assert!(read_only.contains("innodb_read_only") && !read_only.contains("tidb"));
    }
}
