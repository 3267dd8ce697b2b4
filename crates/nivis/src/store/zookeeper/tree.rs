//! Fresh reads and conditional writes on our part of the tree.
//!
//! 1. A server answers reads from its own copy, which may lag, and `sync` needs no quorum. So a
//!    read that is reported follows a write in the same session, which does.
//! 2. Every change names the version that it was computed from, so a stale read can only fail it.
//! 3. Guards are read just before a write and again just behind it, in the same round trips. Only the
//!    second reading is sure to be fresh, since it follows a write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, bail};
use zookeeper_client::{self as zk, Acls, Client, CreateMode, CreateOptions, Stat};

use super::ensemble::{explain, if_present};
use crate::store::{Access, PLAIN_FORMAT, sealed};

/// The longest pause after losing a race for a node.
const MAX_BACKOFF_MS: u64 = 64;
pub const ANY_VERSION: i32 = -1;

/// What to do with a node, having seen its data.
#[derive(Clone)]
pub enum Action {
    Write(String),
    Delete,
    Leave,
}

/// A node's path, and the data that it must hold, or `None` if it must not exist.
pub type Expected = (String, Option<String>);

pub struct Tree {
    pub client: Client,
    pub root: Arc<str>,
    /// Whether new nodes are closed to other accounts.
    pub private: bool,
    /// The version at which a node is made anew. Versions have 32 bits, and one that wrapped round
    /// to -1 would turn a conditional write into an unconditional one.
    pub last_version: i32,
    pub access: Access,
    /// When to stop racing for a node: just before the call's timeout, which would give no cause.
    pub race_until: Instant,
}

impl Tree {
    /// Makes this session's later reads see every write so far. Returns the leader's time, which only a
    /// store opened to write can learn.
    pub async fn barrier(&self) -> Result<Option<UnixMs>> {
        if self.access == Access::Look {
            // A transaction that only checks changes no node, and still goes through the quorum.
            let mut check = self.client.new_multi_writer();
            check.add_check_version(&self.root, ANY_VERSION).map_err(explain)?;
            return if_present(check.commit().await.map_err(zk::Error::from)).map(|_| None);
        }
        let path = format!("{}/barrier", self.root);
        loop {
            if let Some(stat) = if_present(self.client.set_data(&path, &[], None).await)? {
                return Ok(Some(UnixMs(stat.mtime)));
            }
            self.client.mkdir(&path, &self.options()).await.map_err(explain)?;
        }
    }

    pub async fn get(&self, path: &str) -> Result<Option<(Vec<u8>, Stat)>> {
        if_present(self.client.get_data(path).await)
    }

    pub async fn children(&self, path: &str) -> Result<Vec<String>> {
        Ok(if_present(self.client.list_children(path).await)?.unwrap_or_default())
    }

    pub fn format_path(&self) -> String {
        format!("{}/format", self.root)
    }

    pub fn seal_path(&self) -> String {
        format!("{}/sealed", self.root)
    }

    pub async fn format(&self) -> Result<i64> {
        let path = self.format_path();
        let Some((data, _)) = self.get(&path).await? else { return Ok(PLAIN_FORMAT) };
        match String::from_utf8_lossy(&data).trim().parse() {
            Ok(format) => Ok(format),
            Err(_) => bail!(
                Store,
                "{path} was not written by nivis; if nivis has issued IDs from this store, set it \
                 back to 1, or to 2 if the store is a region; otherwise choose another path"
            ),
        }
    }

    /// Reads a node and does what `decide` says, atomically, and returns the data that it decided
    /// on, or `None` unless the `guards` hold. Tries again only after a write that was certainly
    /// refused.
    pub async fn update(
        &self,
        path: &str,
        guards: &[Expected],
        decide: impl Fn(Option<&[u8]>) -> Result<Action>,
    ) -> Result<Option<Vec<u8>>> {
        let mut fresh = false;
        let (mut lost, mut backoff_ms) = (0, 1);
        loop {
            let (node, holding) = tokio::join!(biased; self.get(path), self.hold(guards));
            let ((data, seen), holding) = (node?.unzip(), holding?);
            let outcome = match if holding { decide(data.as_deref())? } else { Action::Leave } {
                Action::Leave if fresh => Ok(holding),
                Action::Leave => {
                    self.barrier().await?;
                    fresh = true;
                    continue;
                }
                Action::Write(new) => {
                    // A write that takes two requests sends its second behind the guards' reads.
                    if !fresh && !guards.is_empty() && !seen.is_some_and(|seen| self.can_set(&seen))
                    {
                        self.barrier().await?;
                        fresh = true;
                        continue;
                    }
                    let write = self.write(path, new.as_bytes(), seen);
                    let (written, holding) = tokio::join!(biased; write, self.hold(guards));
                    let holding = holding?;
                    written?.map(|()| holding)
                }
                Action::Delete => {
                    self.client.delete(path, seen.map(|seen| seen.version)).await.map(|()| true)
                }
            };
            match outcome {
                Ok(holding) => return Ok(data.filter(|_| holding)),
                Err(cause) if is_lost_race(&cause) => lost += 1,
                Err(cause) => return Err(self.explain_write(cause).await),
            }
            let pause = Duration::from_millis(fastrand::u64(..backoff_ms));
            if Instant::now() + pause >= self.race_until {
                bail!(
                    Unavailable,
                    "another writer changed {path} before each of {lost} writes; try again, and if \
                     it is a busy strict counter, serve it from fewer nodes"
                );
            }
            tokio::time::sleep(pause).await;
            backoff_ms = MAX_BACKOFF_MS.min(backoff_ms * 2);
        }
    }

    /// Whether each node is as expected. The requests travel together.
    async fn hold(&self, guards: &[Expected]) -> Result<bool> {
        let replies: Vec<_> = guards.iter().map(|(path, _)| self.client.get_data(path)).collect();
        let mut holding = true;
        for ((_, expected), reply) in guards.iter().zip(replies) {
            let data = if_present(reply.await)?.map(|(data, _)| data);
            holding &= data.as_deref() == expected.as_deref().map(str::as_bytes);
        }
        Ok(holding)
    }

    /// Words the server's refusal of a write.
    pub async fn explain_write(&self, cause: zk::Error) -> Error {
        if cause == zk::Error::NoAuth
            && matches!(self.client.check_stat(&self.seal_path()).await, Ok(Some(_)))
        {
            return sealed();
        }
        explain(cause)
    }

    /// Whether a node can be written in place. See [`last_version`](Self::last_version).
    pub fn can_set(&self, node: &Stat) -> bool {
        (0..self.last_version).contains(&node.version)
    }

    /// Writes if the node is still as `seen`. The inner result is the server's answer.
    async fn write(
        &self,
        path: &str,
        data: &[u8],
        seen: Option<Stat>,
    ) -> Result<Result<(), zk::Error>> {
        Ok(match seen {
            None => self.create(path, data).await,
            Some(seen) if self.can_set(&seen) => {
                match self.client.set_data(path, data, Some(seen.version)).await {
                    Ok(now) if now.czxid != seen.czxid => {
                        bail!(Unavailable, "{path} was deleted and made again during a write")
                    }
                    outcome => outcome.map(drop),
                }
            }
            Some(seen) => self.replace(path, data, seen.version).await,
        })
    }

    async fn create(&self, path: &str, data: &[u8]) -> Result<(), zk::Error> {
        let options = self.options();
        let outcome = self.client.create(path, data, &options).await;
        if let (Err(zk::Error::NoNode), Some((parent, _))) = (&outcome, path.rsplit_once('/')) {
            self.client.mkdir(parent, &options).await?;
        }
        outcome.map(drop)
    }

    /// Deletes and creates a node in one transaction, which takes its version back to 0.
    async fn replace(&self, path: &str, data: &[u8], version: i32) -> Result<(), zk::Error> {
        let (acl, _) = self.client.get_acl(path).await?;
        let mut writer = self.client.new_multi_writer();
        writer.add_delete(path, Some(version))?;
        writer.add_create(path, data, &CreateMode::Persistent.with_acls(Acls::new(&acl)))?;
        writer.commit().await.map(drop).map_err(zk::Error::from)
    }

    pub fn options(&self) -> CreateOptions<'static> {
        let acls = if self.private { Acls::creator_all() } else { Acls::anyone_all() };
        CreateMode::Persistent.with_acls(acls)
    }
}

/// Whether a write was refused because somebody else changed the node first.
pub fn is_lost_race(cause: &zk::Error) -> bool {
    matches!(cause, zk::Error::BadVersion | zk::Error::NoNode | zk::Error::NodeExists)
}
