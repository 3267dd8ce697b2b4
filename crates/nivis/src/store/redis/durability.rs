//! Judges whether a server's settings let it forget what it acknowledged.

use std::collections::HashMap;

use nivis_core::Result;
use redis::cmd;

use super::pool::Link;
use crate::store::{Access, Finding, Severity};

/// The settings to ask `CONFIG GET` for. Before Redis 7 it takes only one at a time.
const NAMES: [&str; 8] = [
    "appendonly",
    "appendfsync",
    "no-appendfsync-on-rewrite",
    "maxmemory",
    "maxmemory-policy",
    "replica-read-only",
    "save",
    "stop-writes-on-bgsave-error",
];

/// How an operator can tell that the append-only file is complete.
const UNTIL_WRITTEN: &str = "wait until `INFO persistence` shows aof_rewrite_in_progress:0 and \
                             aof_rewrite_scheduled:0";

/// What could be learned of a primary, and how we write to it.
#[derive(Debug, Default)]
pub struct Durability {
    /// The replies to `CONFIG GET` and the fields of `INFO`, together.
    values: HashMap<String, String>,
    /// Whether Sentinel may replace this primary.
    sentinel: bool,
    /// How many replicas must acknowledge a write.
    wait_replicas: u32,
    /// Whether each write waits for `WAITAOF`.
    wait_aof: bool,
    /// During a rewrite, whether there is a complete append-only file already, if that is known.
    has_log: Option<bool>,
}

impl Durability {
    /// Asks the server. `had_no_log` says that it lacked a complete append-only file when it was last
    /// asked.
    pub async fn read(link: &mut Link, sentinel: bool, had_no_log: bool) -> Result<Self> {
        let mut found =
            Self { sentinel, wait_replicas: link.replicas, wait_aof: link.aof, ..Self::default() };
        let info: Option<String> = link.query_if_allowed(&cmd("INFO")).await?;
        found.add_info(&info.unwrap_or_default());
        for name in NAMES {
            let values: Option<HashMap<String, String>> =
                link.query_if_allowed(cmd("CONFIG").arg("GET").arg(name)).await?;
            // INFO was first, and `appendonly` may have been turned on since, with no file yet.
            for (name, value) in values.unwrap_or_default() {
                found.values.entry(name).or_insert(value);
            }
        }
        if found.is_rewriting() {
            // INFO shows the rewrite that makes the first file like any other, and gives only hints.
            let seems_first = had_no_log || found.get("aof_base_size") == Some("0");
            found.has_log = found.try_flushing(link).await.or(seems_first.then_some(false));
        }
        Ok(found)
    }

    /// Whether a write reaches a complete append-only file at once, if the server can be asked that.
    async fn try_flushing(&self, link: &mut Link) -> Option<bool> {
        let flushes_at_once = self.get("appendfsync") == Some("always")
            && self.get("no-appendfsync-on-rewrite") == Some("no");
        if flushes_at_once { link.is_flushed_at_once().await } else { None }
    }

    /// Whether a restart would find no complete append-only file.
    pub fn has_no_log(&self) -> bool {
        self.get("appendonly") == Some("no") || self.has_log == Some(false)
    }

    fn is_rewriting(&self) -> bool {
        let states = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        self.get("appendonly") == Some("yes") && states.iter().any(|it| self.get(it) == Some("1"))
    }

    /// Takes in the text of `INFO`, which hosted services offer even where they hide `CONFIG`.
    fn add_info(&mut self, info: &str) {
        for (name, value) in info.lines().filter_map(|line| line.split_once(':')) {
            let (name, value) = match (name, value) {
                ("aof_enabled", "0") => ("appendonly", "no"),
                ("aof_enabled", _) => ("appendonly", "yes"),
                ("maxmemory_policy", _) => ("maxmemory-policy", value),
                other => other,
            };
            self.values.insert(name.to_owned(), value.to_owned());
        }
    }

    pub fn findings(&self, access: Access) -> Vec<Finding> {
        let mut checks = vec![
            self.log(),
            self.check("appendfsync", "always", "a power cut forgets recent writes", |v| {
                v == "always" || (v == "everysec" && self.wait_aof)
            }),
            self.eviction(),
        ];
        if self.get("replica-read-only") == Some("no") {
            let harm = "replica-read-only is no, so if this server is made a replica it goes on \
                        taking writes, and loses them";
            checks
                .push((Severity::Warning, format!("{harm}; {}", set("replica-read-only", "yes"))));
        }
        if self.get("no-appendfsync-on-rewrite").is_some() {
            let harm = "writes are not flushed while Redis saves in the background";
            checks.push(self.check("no-appendfsync-on-rewrite", "no", harm, |v| v == "no"));
        }
        checks.extend(self.replication(access));
        checks.extend(self.obstacles().into_iter().map(|message| (access.when_blocked(), message)));
        checks.into_iter().map(|(severity, message)| Finding::new(severity, message)).collect()
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    fn check(
        &self,
        name: &str,
        wanted: &str,
        harm: &str,
        sound: impl Fn(&str) -> bool,
    ) -> (Severity, String) {
        match self.get(name) {
            Some(value) if sound(value) => (Severity::Ok, format!("{name} is {value}")),
            Some(value) => {
                (Severity::Lossy, format!("{name} is {value}, so {harm}; {}", set(name, wanted)))
            }
            None => (
                Severity::Warning,
                format!("{name} cannot be read (CONFIG GET is refused); make sure it is {wanted}"),
            ),
        }
    }

    fn log(&self) -> (Severity, String) {
        match (self.get("appendonly"), self.has_log) {
            // A server that starts with `appendonly yes` loads only that file, even if there is none.
            (Some("no"), _) => (
                Severity::Lossy,
                format!(
                    "appendonly is no, so a restart forgets recent writes; set `appendonly yes` on \
                     the running server: run `CONFIG SET appendonly yes`, {UNTIL_WRITTEN}, and then \
                     run `CONFIG REWRITE`; restarting it with that setting instead would drop all \
                     its keys"
                ),
            ),
            (_, Some(false)) => (
                Severity::Lossy,
                format!(
                    "appendonly is yes, but the first append-only file is still being written, so a \
                     restart forgets recent writes; {UNTIL_WRITTEN}"
                ),
            ),
            (_, None) if self.is_rewriting() => (
                Severity::Warning,
                format!(
                    "the append-only file is being rewritten; if appendonly was turned on just now, \
                     writes are not durable yet, so {UNTIL_WRITTEN}"
                ),
            ),
            _ => self.check("appendonly", "yes", "a restart forgets recent writes", |v| v == "yes"),
        }
    }

    /// The volatile policies evict only keys that expire, and ours never do.
    fn eviction(&self) -> (Severity, String) {
        let may_evict = |policy: &str| policy.starts_with("allkeys");
        match self.get("maxmemory-policy").filter(|policy| may_evict(policy)) {
            Some(policy) if self.get("maxmemory") == Some("0") => (
                Severity::Ok,
                format!("maxmemory-policy is {policy}, which evicts nothing while maxmemory is 0"),
            ),
            Some(policy) => (
                Severity::Lossy,
                format!(
                    "maxmemory-policy is {policy}, so any key may be evicted; use a server that is \
                     not a cache, or, if its other users can bear failed writes when it is full, {}",
                    set("maxmemory-policy", "noeviction")
                ),
            ),
            None => self.check("maxmemory-policy", "noeviction", "", |_| true),
        }
    }

    /// What makes the server refuse writes at present.
    fn obstacles(&self) -> Vec<String> {
        let number = |name| self.get(name).and_then(|text| text.parse::<u64>().ok());
        let mut obstacles = Vec::new();
        if let (Some(used), Some(limit @ 1..)) = (number("used_memory"), number("maxmemory")) {
            let used = used.saturating_sub(number("mem_not_counted_for_evict").unwrap_or(0));
            // A server that evicts stays at its limit, and still takes writes while it has keys to evict.
            let can_evict = self.get("maxmemory-policy") != Some("noeviction")
                && self.values.iter().any(|(name, keys)| {
                    name.starts_with("db")
                        && keys.contains("expires=")
                        && !keys.contains("expires=0,")
                });
            if used >= limit && !can_evict {
                obstacles.push(format!(
                    "it uses {used} bytes and maxmemory is {limit}, so writes are refused; raise \
                     maxmemory"
                ));
            }
        }
        if self.get("aof_last_write_status") == Some("err") {
            obstacles.push(
                "it cannot write its append-only file (aof_last_write_status is err), so writes are \
                 refused; check the server's disk"
                    .into(),
            );
        }
        if self.get("rdb_last_bgsave_status") == Some("err")
            && self.get("stop-writes-on-bgsave-error") == Some("yes")
            && self.get("save").is_some_and(|schedule| !schedule.is_empty())
        {
            obstacles.push(
                "its last snapshot failed (rdb_last_bgsave_status is err), so writes are refused; \
                 check the server's disk"
                    .into(),
            );
        }
        obstacles
    }

    fn replication(&self, access: Access) -> Option<(Severity, String)> {
        let replicas = self.get("connected_slaves").and_then(|n| n.parse::<u32>().ok());
        let waited = self.wait_replicas;
        Some(match replicas {
            _ if self.get("cluster_enabled") == Some("1") => (Severity::Failure, CLUSTER.into()),
            _ if self.sentinel && waited == 0 => (
                Severity::Lossy,
                "wait_replicas is 0, so a Sentinel failover forgets the latest writes; \
                 remove it from the store's URL"
                    .into(),
            ),
            Some(replicas) if replicas < waited => (
                access.when_blocked(),
                format!(
                    "each write waits for {waited} replica(s), and {replicas} are connected; \
                     nothing is granted until enough are"
                ),
            ),
            Some(replicas) if replicas > waited => (
                Severity::Risky,
                format!(
                    "each write waits for {waited} of {replicas} replica(s), so promoting one may \
                     forget writes; put wait_replicas={replicas} in the store's URL"
                ),
            ),
            _ if waited > 0 => (Severity::Ok, format!("each write waits for {waited} replica(s)")),
            _ => return None,
        })
    }
}

/// The advice to change a setting in a way that needs no restart, and outlasts one.
fn set(name: &str, value: &str) -> String {
    format!("set `{name} {value}`: run `CONFIG SET {name} {value}`, and then `CONFIG REWRITE`")
}

/// Why a cluster node is refused.
pub const CLUSTER: &str =
    "cluster-enabled is yes, and Redis Cluster is not supported; use one primary, or Sentinel";

#[cfg(test)]
mod tests {
    use super::*;

    fn obstacles(info: &str) -> String {
        let mut server = Durability::default();
        server.add_info(info);
        server.obstacles().join("\n")
    }

    #[test]
    fn a_disk_that_fails_is_an_obstacle() {
        assert_eq!(obstacles("aof_last_write_status:ok\r\nrdb_last_bgsave_status:err"), "");
        assert!(obstacles("aof_last_write_status:err\r\n").contains("append-only file"));
        let snapshots = "rdb_last_bgsave_status:err\nstop-writes-on-bgsave-error:yes\nsave:60 1";
        assert!(obstacles(snapshots).contains("snapshot"));
    }

    #[test]
    fn a_rewrite_that_may_be_the_first_is_a_warning() {
        let mut server = Durability::default();
        server.add_info("aof_enabled:1\naof_rewrite_scheduled:1\naof_base_size:88");
        assert_eq!(server.log().0, Severity::Warning);
        server.has_log = Some(true);
        assert_eq!(server.log().0, Severity::Ok);
    }

    #[test]
    fn full_memory_is_an_obstacle_unless_keys_can_be_evicted() {
        let full = "used_memory:101\nmaxmemory:100\nmaxmemory_policy:volatile-lru\ndb0:keys=9";
        assert!(obstacles(&format!("{full},expires=0,avg_ttl=0")).contains("maxmemory is 100"));
        assert_eq!(obstacles(&format!("{full},expires=5,avg_ttl=9")), "");
    }
}
