//! Whether a crash or a failover of MySQL or MariaDB can undo a commit.

use std::collections::HashMap;

use nivis_core::Result;

use super::MySql;
use crate::store::sql::Sql;
use crate::store::sql::statement::Cause;
use crate::store::sql::tables::Table;
use crate::store::{Finding, Severity};

/// A primary that waits this long for a replica is taken to wait for good.
const PATIENT_MS: u64 = 24 * 3_600_000;

type Values = HashMap<String, String>;

pub(super) fn server(store: &Sql<MySql>) -> Result<Vec<Finding>> {
    let queries = [
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
         ('innodb_flush_log_at_trx_commit', 'innodb_flush_method', 'log_bin', 'sync_binlog')",
        "SHOW GLOBAL STATUS LIKE 'Innodb_redo_log_enabled'",
    ];
    Ok(judge(&read(store, &queries)?))
}

pub(super) fn replication(store: &Sql<MySql>) -> Result<Finding> {
    // MariaDB counts its replicas for any account. MySQL only lists their threads.
    let queries = [
        "SHOW GLOBAL VARIABLES LIKE 'rpl_semi_sync_%'",
        "SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Rpl_semi_sync_%' \
         OR Variable_name = 'Slaves_connected'",
        "SELECT 'dump_threads', CAST(COUNT(*) AS CHAR) FROM information_schema.processlist \
         WHERE command LIKE 'Binlog Dump%'",
    ];
    Ok(judge_replication(&read(store, &queries)?))
}

pub(super) fn engine(table: &Table, engine: &str) -> Finding {
    let (severity, verdict) = match engine.to_ascii_lowercase().as_str() {
        "innodb" => (Severity::Ok, String::new()),
        "myisam" | "mrg_myisam" | "aria" | "memory" | "csv" | "archive" | "blackhole" => (
            Severity::Lossy,
            format!(", which may lose writes in a crash; run ALTER TABLE {table} ENGINE = InnoDB"),
        ),
        _ => (Severity::Warning, ", whose durability cannot be checked".to_owned()),
    };
    Finding::new(severity, format!("table {} uses {engine}{verdict}", table.name))
}

/// The names and values that `queries` give, leaving out any query that this account may not run.
fn read(store: &Sql<MySql>, queries: &[&str]) -> Result<Values> {
    let mut values = HashMap::new();
    for sql in queries {
        let rows = match store.query(*sql) {
            Err(fault) if fault.cause == Cause::NoAccess => Vec::new(),
            rows => rows?,
        };
        for row in rows {
            values.insert(row.text(0)?.to_owned(), row.text(1)?.to_owned());
        }
    }
    Ok(values)
}

/// Judges the server's variables by whether an acknowledged commit is on disk.
fn judge(settings: &Values) -> Vec<Finding> {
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

/// Judges the server's variables by whether an acknowledged commit is on a replica.
fn judge_replication(values: &Values) -> Finding {
    let get = |name: &str| values.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let number = |found: Option<(&String, &String)>| found.and_then(|(_, n)| n.parse::<u64>().ok());
    let semi = |name: &str| {
        ["source", "master"].iter().find_map(|side| get(&format!("rpl_semi_sync_{side}_{name}")))
    };
    let replicas = [get("slaves_connected"), get("dump_threads"), semi("clients")].map(number);
    if replicas.iter().all(|count| count.unwrap_or(0) == 0) {
        let unless = match get("slaves_connected") {
            Some(_) => "",
            None => ", though MySQL shows replicas only to an account with the right PROCESS",
        };
        return Finding::new(Severity::Ok, format!("no replica is seen{unless}"));
    }
    if semi("status").is_none_or(|(_, on)| on != "ON") || number(semi("clients")) == Some(0) {
        let message = "a replica follows this server asynchronously, so promoting it could repeat \
                       IDs; turn on semisynchronous replication on both";
        return Finding::new(Severity::Risky, message);
    }
    let waits_alone = semi("wait_no_replica").or(semi("wait_no_slave"));
    let gaps = [
        (semi("wait_point").filter(|(_, point)| *point != "AFTER_SYNC"), "AFTER_SYNC"),
        (waits_alone.filter(|(_, on)| *on != "ON"), "ON"),
        (semi("timeout").filter(|ms| number(Some(*ms)) < Some(PATIENT_MS)), "4294967295"),
    ];
    let remedy = |(gap, sound): (Option<(&String, &String)>, &str)| {
        gap.map(|(name, value)| format!("{name} from {value} to {sound}"))
    };
    match Vec::from_iter(gaps.into_iter().filter_map(remedy)).join(", ") {
        none if none.is_empty() => Finding::new(Severity::Ok, "replication is semisynchronous"),
        remedies => Finding::new(
            Severity::Warning,
            format!(
                "replication is semisynchronous, but a replica can still lack commits; change {remedies}"
            ),
        ),
    }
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
