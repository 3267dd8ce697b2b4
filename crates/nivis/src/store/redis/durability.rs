//! Judges whether a server's settings let it forget what it acknowledged.

use std::collections::HashMap;

use crate::store::{Access, Finding, Severity};

/// The settings to ask `CONFIG GET` for. Before Redis 7 it takes only one at a time.
pub const NAMES: [&str; 6] = [
    "appendonly",
    "appendfsync",
    "no-appendfsync-on-rewrite",
    "maxmemory-policy",
    "save",
    "stop-writes-on-bgsave-error",
];

/// What could be learned of a primary, and how we write to it.
#[derive(Debug, Default)]
pub struct Durability {
    /// The replies to `CONFIG GET` and the fields of `INFO`, together.
    pub values: HashMap<String, String>,
    /// Whether Sentinel may replace this primary.
    pub sentinel: bool,
    /// How many replicas must acknowledge a write.
    pub wait_replicas: u32,
    /// Whether each write waits for `WAITAOF`.
    pub wait_aof: bool,
}

impl Durability {
    /// Takes in the text of `INFO`, which hosted services offer even where they hide `CONFIG`.
    pub fn add_info(&mut self, info: &str) {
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
            self.check("appendonly", "yes", "a restart forgets recent writes", |v| v == "yes"),
            self.check("appendfsync", "always", "a power cut forgets recent writes", |v| {
                v == "always" || (v == "everysec" && self.wait_aof)
            }),
            // The volatile policies evict only keys that expire, and ours never do.
            self.check("maxmemory-policy", "noeviction", "any key may be evicted", |v| {
                !v.starts_with("allkeys")
            }),
        ];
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
                (Severity::Lossy, format!("{name} is {value}, so {harm}; set `{name} {wanted}`"))
            }
            None => (
                Severity::Warning,
                format!("{name} cannot be read (CONFIG GET is refused); make sure it is {wanted}"),
            ),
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
    fn full_memory_is_an_obstacle_unless_keys_can_be_evicted() {
        let full = "used_memory:101\nmaxmemory:100\nmaxmemory_policy:volatile-lru\ndb0:keys=9";
        assert!(obstacles(&format!("{full},expires=0,avg_ttl=0")).contains("maxmemory is 100"));
        assert_eq!(obstacles(&format!("{full},expires=5,avg_ttl=9")), "");
    }
}
