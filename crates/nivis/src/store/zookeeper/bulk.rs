//! Writing many nodes in one transaction.

use std::collections::BTreeSet;

use nivis_core::Result;
use zookeeper_client as zk;

use super::ensemble::{BATCH, explain, if_present};
use super::nodes::{Nodes, text};
use super::tree::{Tree, is_lost_race};
use crate::store::records::merge_singly;
use crate::store::{Merge, Record};

/// Half of the default `jute.maxbuffer`, above which a server drops the connection.
const MAX_BYTES: usize = 512 * 1024;
/// What an operation takes apart from its path and data, with room for making its parent.
const OVERHEAD_BYTES: usize = 160;

impl Nodes {
    pub fn merge_in_bulk(&self, group: &str, mut rest: &[Record], merge: Merge) -> Result<()> {
        while !rest.is_empty() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for record in rest.iter().take(BATCH) {
                let path = self.path(group, &record.key);
                bytes += 2 * path.len() + record.text.len() + OVERHEAD_BYTES;
                if bytes > MAX_BYTES && !batch.is_empty() {
                    break;
                }
                batch.push((path, record.clone()));
            }
            let taken;
            (taken, rest) = rest.split_at(batch.len());
            let in_one_transaction = move |tree: Tree| async move {
                Ok(tree.create_all(&batch).await? || tree.merge(&batch, merge).await?)
            };
            if !self.call(in_one_transaction)? {
                merge_singly(self, group, taken, merge)?;
            }
        }
        Ok(())
    }
}

impl Tree {
    /// Makes every node, or none if one exists or lacks its parent. It saves reading them first.
    async fn create_all(&self, batch: &[(String, Record)]) -> Result<bool> {
        let (mut writer, options) = (self.client.new_multi_writer(), self.options());
        for (path, new) in batch {
            writer.add_create(path, new.text.as_bytes(), &options).map_err(explain)?;
        }
        self.commit(writer).await
    }

    /// Merges each record into the node at its path. Returns false, having written none of them, if
    /// they need to be taken singly: one is there twice, was changed meanwhile, or must be made anew.
    async fn merge(&self, batch: &[(String, Record)], merge: Merge) -> Result<bool> {
        self.barrier().await?;
        let parents: BTreeSet<_> = batch.iter().map(|(path, _)| parent(path)).collect();
        let folders: Vec<_> = parents.iter().map(|path| self.client.check_stat(path)).collect();
        let nodes: Vec<_> = batch.iter().map(|(path, _)| self.client.get_data(path)).collect();

        let (mut writer, options) = (self.client.new_multi_writer(), self.options());
        let mut above = BTreeSet::new();
        for (path, folder) in parents.iter().zip(folders) {
            if folder.await.map_err(explain)?.is_none() {
                writer.add_create(path, &[], &options).map_err(explain)?;
                above.insert(parent(path));
            }
        }
        for ((path, new), node) in batch.iter().zip(nodes) {
            let added = match if_present(node.await)? {
                None => writer.add_create(path, new.text.as_bytes(), &options),
                Some((data, seen)) => match merge(&new.key, &text(&new.key, &data)?, &new.text)? {
                    None => Ok(()),
                    Some(_) if !self.can_set(&seen) => return Ok(false),
                    Some(text) => writer.add_set_data(path, text.as_bytes(), Some(seen.version)),
                },
            };
            added.map_err(explain)?;
        }
        for path in above {
            self.client.mkdir(path, &options).await.map_err(explain)?;
        }
        self.commit(writer).await
    }

    async fn commit(&self, mut writer: zk::MultiWriter<'_>) -> Result<bool> {
        match writer.commit().await.map_err(zk::Error::from) {
            Ok(_) => Ok(true),
            Err(cause) if is_lost_race(&cause) => Ok(false),
            Err(cause) => Err(self.explain_write(cause).await),
        }
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(parent, _)| parent)
}
