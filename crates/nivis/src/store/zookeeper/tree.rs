//! Fresh reads and conditional writes on our part of the tree.
//!
//! 1. A server answers reads from its own copy, which may lag, and `sync` needs no quorum. So a
//!    read that is reported follows a write in the same session, which does.
//! 2. Every change names the version that it was computed from, so a stale read can only fail it.

use std::sync::Arc;
use std::time::Duration;

use nivis_core::time::UnixMs;
use nivis_core::{Result, bail};
use zookeeper_client::{self as zk, Acls, Client, CreateMode, CreateOptions, Stat};

use super::ensemble::{explain, if_present};
use crate::store::check_format;

/// The longest pause after losing a race for a node.
const MAX_BACKOFF_MS: u64 = 64;

/// What to do with a node, having seen its data.
#[derive(Clone)]
pub enum Action {
    Write(String),
    Delete,
    Leave,
}

pub struct Tree {
    pub client: Client,
    pub root: Arc<str>,
    /// Whether new nodes are closed to other accounts.
    pub private: bool,
    /// The version at which a node is made anew. Versions have 32 bits, and one that wrapped round
    /// to -1 would turn a conditional write into an unconditional one.
    pub last_version: i32,
}

impl Tree {
    /// Makes this session's later reads see every write so far. Returns the leader's time.
    pub async fn barrier(&self) -> Result<UnixMs> {
        let path = format!("{}/barrier", self.root);
        loop {
            if let Some(stat) = if_present(self.client.set_data(&path, &[], None).await)? {
                return Ok(UnixMs(stat.mtime));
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

    pub async fn check_format(&self) -> Result<()> {
        let path = format!("{}/format", self.root);
        let Some((data, _)) = self.get(&path).await? else { return Ok(()) };
        match String::from_utf8_lossy(&data).trim().parse() {
            Ok(format) => check_format(format),
            Err(_) => bail!(Store, "{path} was not written by nivis; choose another path"),
        }
    }

    /// Reads a node and does what `decide` says, atomically, and returns the data that it decided
    /// on. Tries again only after a write that was certainly refused.
    pub async fn update(
        &self,
        path: &str,
        decide: impl Fn(Option<&[u8]>) -> Result<Action>,
    ) -> Result<Option<Vec<u8>>> {
        let mut fresh = false;
        let mut backoff_ms = 1;
        loop {
            let (data, seen) = self.get(path).await?.unzip();
            let outcome = match decide(data.as_deref())? {
                Action::Leave if fresh => Ok(()),
                Action::Leave => {
                    self.barrier().await?;
                    fresh = true;
                    continue;
                }
                Action::Write(new) => self.write(path, new.as_bytes(), seen).await?,
                Action::Delete => self.client.delete(path, seen.map(|seen| seen.version)).await,
            };
            match outcome {
                Ok(()) => return Ok(data),
                Err(zk::Error::BadVersion | zk::Error::NoNode | zk::Error::NodeExists) => {}
                Err(cause) => return Err(explain(cause)),
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..backoff_ms))).await;
            backoff_ms = MAX_BACKOFF_MS.min(backoff_ms * 2);
        }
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
            Some(seen) if (0..self.last_version).contains(&seen.version) => {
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

    fn options(&self) -> CreateOptions<'static> {
        let acls = if self.private { Acls::creator_all() } else { Acls::anyone_all() };
        CreateMode::Persistent.with_acls(acls)
    }
}
