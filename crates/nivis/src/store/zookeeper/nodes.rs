//! Records as nodes of the tree. Counters are records too, in folders of their own.

use std::sync::Arc;

use nivis_core::time::UnixMs;
use nivis_core::{Result, error};
use zookeeper_client::Stat;

use super::ensemble::{Ensemble, if_present};
use super::path::{bucket, escape, unescape};
use super::tree::{Action, Tree};
use crate::store::{Change, Record, Records};

/// Where below the root a group's nodes lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// `records/GROUP/KEY`.
    Records,
    /// `GROUP/BUCKET/KEY`.
    Counters,
}

#[derive(Clone)]
pub(super) struct Nodes {
    pub ensemble: Ensemble,
    pub root: Arc<str>,
    /// See [`Tree::last_version`].
    pub last_version: i32,
    pub shape: Shape,
}

impl Nodes {
    pub fn call<T, Work>(&self, work: impl FnOnce(Tree) -> Work + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send,
    {
        let (root, last_version) = (Arc::clone(&self.root), self.last_version);
        let private = self.ensemble.has_account;
        self.ensemble.call(move |client| work(Tree { client, root, private, last_version }))
    }

    pub fn get(&self, path: String) -> Result<Option<(Vec<u8>, Stat)>> {
        self.call(|tree| async move {
            tree.barrier().await?;
            tree.get(&path).await
        })
    }

    fn group_path(&self, group: &str) -> String {
        match self.shape {
            Shape::Records => format!("{}/records/{}", self.root, escape(group)),
            Shape::Counters => format!("{}/{group}", self.root),
        }
    }

    pub fn path(&self, group: &str, key: &str) -> String {
        match self.shape {
            Shape::Records => format!("{}/{}", self.group_path(group), escape(key)),
            Shape::Counters => {
                format!("{}/{}/{}", self.group_path(group), bucket(key), escape(key))
            }
        }
    }

    fn keys(&self, group: &str) -> Result<Vec<String>> {
        let (path, shape) = (self.group_path(group), self.shape);
        self.call(move |tree| async move {
            tree.barrier().await?;
            let children = tree.children(&path).await?;
            if shape == Shape::Records {
                return Ok(children.iter().filter_map(|node| unescape(node)).collect());
            }
            let paths: Vec<_> = children.iter().map(|bucket| format!("{path}/{bucket}")).collect();
            let replies: Vec<_> =
                paths.iter().map(|path| tree.client.list_children(path)).collect();
            let mut keys = Vec::new();
            for (folder, reply) in children.iter().zip(replies) {
                let nodes = if_present(reply.await)?.unwrap_or_default();
                let ours = nodes.iter().filter_map(|node| unescape(node));
                keys.extend(ours.filter(|key| bucket(key) == *folder));
            }
            Ok(keys)
        })
    }

    /// Does `action` if the node holds `expected`, and says whether it did.
    fn act_if(&self, path: String, expected: Option<&str>, action: Action) -> Result<bool> {
        let expected = expected.map(|text| text.as_bytes().to_vec());
        self.call(|tree| async move {
            let holds = |data: Option<&[u8]>| data == expected.as_deref();
            let decide =
                |data: Option<&[u8]>| Ok(if holds(data) { action.clone() } else { Action::Leave });
            Ok(holds(tree.update(&path, decide).await?.as_deref()))
        })
    }
}

impl Records for Nodes {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        let node = self.get(self.path(group, key))?;
        node.map(|(data, stat)| record((key.to_owned(), data, stat))).transpose()
    }

    fn list(&self, group: &str) -> Result<Vec<Record>> {
        let nodes = self.keys(group)?.into_iter().map(|key| {
            let path = self.path(group, &key);
            (key, path)
        });
        self.ensemble.read_all(nodes)?.into_iter().map(record).collect()
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.act_if(self.path(group, key), expected, Action::Write(new.to_owned()))
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.act_if(self.path(group, key), Some(expected), Action::Delete)
    }

    /// A read that leads to a write needs no barrier, which halves the cost of an advance.
    fn update(&self, group: &str, key: &str, change: Change) -> Result<Option<String>> {
        let (path, key) = (self.path(group, key), key.to_owned());
        self.call(|tree| async move {
            let text_of = |data: Option<&[u8]>| data.map(|data| text(&key, data)).transpose();
            let decide = |data: Option<&[u8]>| {
                Ok(change(text_of(data)?.as_deref())?.map_or(Action::Leave, Action::Write))
            };
            text_of(tree.update(&path, decide).await?.as_deref())
        })
    }
}

fn record((key, data, stat): (String, Vec<u8>, Stat)) -> Result<Record> {
    Ok(Record { text: text(&key, &data)?, key, written: Some(UnixMs(stat.mtime)) })
}

fn text(key: &str, data: &[u8]) -> Result<String> {
    let foreign = |_| error!(Store, "record {key:?} is not UTF-8, so nivis did not write it");
    str::from_utf8(data).map(str::to_owned).map_err(foreign)
}
