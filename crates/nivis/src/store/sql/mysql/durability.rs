//! Whether a crash or a failover of MySQL or MariaDB can undo a commit.

use nivis_core::Result;

use super::{MySql, Product};
use crate::store::sql::Sql;
use crate::store::sql::durability::Values;
use crate::store::sql::tables::Table;
use crate::store::{Finding, Severity};

/// A primary that waits this long for a replica is taken to wait for good.
const PATIENT_MS: u64 = 24 * 3_600_000;

pub(super) const SETTINGS: &[&str] = &[
    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'version_comment', \
     'innodb_flush_log_at_trx_commit', 'innodb_flush_method', 'innodb_doublewrite', 'log_bin', \
     'sync_binlog', 'binlog_storage_engine')",
    "SHOW GLOBAL STATUS LIKE 'Innodb_redo_log_enabled'",
];

pub(super) fn replication(store: &Sql<MySql>) -> Result<Finding> {
    // MariaDB counts its replicas for any account. MySQL only lists their threads.
    let queries = [
        "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'rpl_semi_sync_%' \
         OR Variable_name IN ('version', 'version_comment')",
        "SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Rpl_semi_sync_%' \
         OR Variable_name = 'Slaves_connected'",
        "SELECT 'dump_threads', CAST(COUNT(*) AS CHAR) FROM information_schema.processlist \
         WHERE command LIKE 'Binlog Dump%'",
    ];
    Ok(judge_replication(&store.values(&queries)?))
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

/// Judges the server's variables by whether an acknowledged commit is on disk.
pub(super) fn judge(settings: &Values) -> Vec<Finding> {
    if Product::of(settings).is_imitation() {
        let message = "this server commits once a majority of its copies have logged a write, and \
                       MySQL's settings for durability mean nothing to it";
        return vec![Finding::new(Severity::Ok, message)];
    }
    let get = |name: &str| settings.get(name).map(String::as_str);
    let demand = |name: &str, sound: &[&str]| match get(name) {
        Some(value) if sound.contains(&value) => {
            Finding::new(Severity::Ok, format!("{name} is {value}"))
        }
        Some(value) => Finding::new(
            Severity::Lossy,
            format!(
                "{name} is {value}, so a crash can undo commits; set it to {}, in the server's \
                 option file too",
                sound[0]
            ),
        ),
        None => Finding::new(
            Severity::Warning,
            format!("{name} cannot be read; make sure that it is {}", sound[0]),
        ),
    };
    // MariaDB's 3 flushes at both prepare and commit.
    const FLUSH: &str = "innodb_flush_log_at_trx_commit";
    let mut findings = vec![demand(FLUSH, &["1", "3"])];
    // Recovery rolls back a prepared transaction that the binary log lacks. MariaDB can keep that
    // log inside InnoDB, which then flushes both at once.
    let is_inside =
        get("binlog_storage_engine").is_some_and(|it| it.eq_ignore_ascii_case("innodb"));
    if get("log_bin") != Some("OFF") && !is_inside {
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
    if get("Innodb_redo_log_enabled") == Some("OFF") {
        let message = "Innodb_redo_log_enabled is OFF, so a crash can undo commits; run \
                       ALTER INSTANCE ENABLE INNODB REDO_LOG";
        findings.push(Finding::new(Severity::Lossy, message));
    }
    if get("innodb_doublewrite") == Some("OFF") {
        let message =
            "innodb_doublewrite is OFF, which is safe only on storage that never tears a page";
        findings.push(Finding::new(Severity::Warning, message));
    }
    findings
}

/// Judges the server's variables by whether an acknowledged commit is on a replica.
fn judge_replication(values: &Values) -> Finding {
    if Product::of(values).is_imitation() {
        let message = "a failover inside this cluster loses nothing; a standby cluster or tenant \
                       cannot be seen from here, and promoting one could repeat IDs";
        return Finding::new(Severity::Ok, message);
    }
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
        let findings = judge(&Values::new());
        assert_eq!(findings.iter().map(|f| f.severity).collect::<Vec<_>>(), [Severity::Warning; 2]);
        assert!(findings[0].message.starts_with("innodb_flush_log_at_trx_commit cannot be read"));
    }

    #[test]
    fn sync_binlog_is_judged_only_where_it_has_an_effect() {
        let worst = |name: &str, value: &str| {
            let settings =
                [("innodb_flush_log_at_trx_commit", "1"), ("sync_binlog", "0"), (name, value)];
            let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
            judge(&settings.into()).iter().map(|finding| finding.severity).max()
        };
        assert_eq!(worst("version", "8.4.0"), Some(Severity::Lossy));
        for (name, value) in [
            ("version", "8.0.11-TiDB-v8.5.0"),
            ("version_comment", "TiDB Server (Apache License 2.0) Community Edition"),
            ("version", "5.7.25-OceanBase_CE-v4.3.4.0"),
            ("binlog_storage_engine", "innodb"),
        ] {
            assert_eq!(worst(name, value), Some(Severity::Ok), "{value}");
        }
    }
}
