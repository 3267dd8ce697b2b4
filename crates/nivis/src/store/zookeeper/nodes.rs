//! Records as nodes of the tree. Counters are records too, in folders of their own.

use std::sync::Arc;
use std::time::Instant;

use nivis_core::time::UnixMs;
use nivis_core::{Result, error};
use zookeeper_client::Stat;

use super::ensemble::Ensemble;
use super::pages::Listing;
use super::path::{bucket, escape};
use super::tree::{Action, Tree};
use crate::store::{Access, Change, Guard, Merge, Page, Record, Records};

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
    pub access: Access,
    pub listing: Listing,
}

impl Nodes {
    pub fn call<T, Work>(&self, work: impl FnOnce(Tree) -> Work + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send,
    {
        let (root, last_version) = (Arc::clone(&self.root), self.last_version);
        let (private, access) = (self.ensemble.has_account, self.access);
        let race_until = Instant::now() + self.ensemble.timeout() * 9 / 10;
        self.ensemble.call(move |client| {
            work(Tree { client, root, private, last_version, access, race_until })
        })
    }

    pub fn get(&self, path: String) -> Result<Option<(Vec<u8>, Stat)>> {
        self.call(|tree| async move {
            tree.barrier().await?;
            tree.get(&path).await
        })
    }

    fn records_path(&self, group: &str) -> String {
        format!("{}/records/{}", self.root, escape(group))
    }

    fn group_path(&self, group: &str) -> String {
        match self.shape {
            Shape::Records => self.records_path(group),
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

    /// Does `action` if the node holds `expected`, and says whether it did.
    fn act_if(&self, path: String, expected: Option<&str>, action: Action) -> Result<bool> {
        let expected = expected.map(|text| text.as_bytes().to_vec());
        self.call(|tree| async move {
            let holds = |data: Option<&[u8]>| data == expected.as_deref();
            let decide =
                |data: Option<&[u8]>| Ok(if holds(data) { action.clone() } else { Action::Leave });
            Ok(holds(tree.update(&path, &[], decide).await?.as_deref()))
        })
    }
}

impl Records for Nodes {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        let node = self.get(self.path(group, key))?;
        node.map(|(data, stat)| record((key.to_owned(), data, stat))).transpose()
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        let Page { items: keys, next } = match self.shape {
            Shape::Records => self.flat_keys(self.group_path(group), cursor)?,
            Shape::Counters => self.bucketed_keys(self.group_path(group), cursor)?,
        };
        let nodes = keys.into_iter().map(|key| {
            let path = self.path(group, &key);
            (key, path)
        });
        let items =
            self.ensemble.read_all(nodes)?.into_iter().map(record).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    fn merge(&self, group: &str, records: &[Record], merge: Merge) -> Result<()> {
        self.merge_in_bulk(group, records, merge)
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        self.act_if(self.path(group, key), expected, Action::Write(new.to_owned()))
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        self.act_if(self.path(group, key), Some(expected), Action::Delete)
    }

    /// A read that leads to a write needs no barrier, which halves the cost of an advance.
    fn update(
        &self,
        group: &str,
        key: &str,
        guards: &[Guard],
        change: Change,
    ) -> Result<Option<String>> {
        let expected = |guard: &Guard| {
            let path = format!("{}/{}", self.records_path(guard.group), escape(&guard.key));
            (path, guard.text.clone())
        };
        let guards: Vec<_> = guards.iter().map(expected).collect();
        let (path, key) = (self.path(group, key), key.to_owned());
        self.call(|tree| async move {
            let text_of = |data: Option<&[u8]>| data.map(|data| text(&key, data)).transpose();
            let decide = |data: Option<&[u8]>| {
                Ok(change(text_of(data)?.as_deref())?.map_or(Action::Leave, Action::Write))
            };
            text_of(tree.update(&path, &guards, decide).await?.as_deref())
        })
    }
}

fn record((key, data, stat): (String, Vec<u8>, Stat)) -> Result<Record> {
    Ok(Record { text: text(&key, &data)?, key, written: Some(UnixMs(stat.mtime)) })
}

pub(super) fn text(key: &str, data: &[u8]) -> Result<String> {
    let foreign = |_| error!(Store, "record {key:?} is not UTF-8, so nivis did not write it");
    str::from_utf8(data).map(str::to_owned).map_err(foreign)
}
