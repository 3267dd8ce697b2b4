//! Listing a group in pages. ZooKeeper itself gives a node's children only all at once.

use std::sync::{Arc, Mutex};

use nivis_core::Result;

use super::ensemble::{explain, if_present};
use super::nodes::Nodes;
use super::path::{bucket, unescape};
use crate::host::wait::lock;
use crate::store::Page;

/// How many keys a page has, unless one bucket has more.
const PAGE: usize = 2000;

/// The sorted node names of the long group that is being listed, under a token that its cursors carry.
/// It saves fetching them all again for each page.
pub(super) type Listing = Arc<Mutex<Option<(String, Arc<Vec<String>>)>>>;

impl Nodes {
    /// The keys of the next few buckets below `path`. The cursor is the last bucket that was listed.
    pub fn bucketed_keys(&self, path: String, cursor: Option<&str>) -> Result<Page<String>> {
        let after = cursor.unwrap_or_default().to_owned();
        self.call(|tree| async move {
            tree.barrier().await?;
            let mut buckets = tree.children(&path).await?;
            buckets.retain(|bucket| *bucket > after);
            buckets.sort_unstable();
            let paths: Vec<_> = buckets.iter().map(|bucket| format!("{path}/{bucket}")).collect();

            let stats: Vec<_> = paths.iter().map(|path| tree.client.check_stat(path)).collect();
            let (mut taken, mut count) = (0, 0);
            for stat in stats {
                count += stat.await.map_err(explain)?.map_or(0, |stat| stat.num_children as usize);
                taken += usize::from(taken == 0 || count <= PAGE);
            }
            let lists: Vec<_> =
                paths[..taken].iter().map(|path| tree.client.list_children(path)).collect();
            let mut items = Vec::new();
            for (folder, list) in buckets.iter().zip(lists) {
                let nodes = if_present(list.await)?.unwrap_or_default();
                let ours = nodes.iter().filter_map(|node| unescape(node));
                items.extend(ours.filter(|key| bucket(key) == *folder));
            }
            Ok(Page { items, next: (taken < buckets.len()).then(|| buckets[taken - 1].clone()) })
        })
    }

    /// The next keys right below `path`. The cursor is a [`Listing`]'s token, and the last node listed.
    pub fn flat_keys(&self, path: String, cursor: Option<&str>) -> Result<Page<String>> {
        let (token, after) = cursor.and_then(|cursor| cursor.split_once('/')).unwrap_or_default();
        let kept = lock(&self.listing).clone().filter(|(kept, _)| kept == token);
        let is_kept = kept.is_some();
        let mut listed = self.call(move |tree| async move {
            tree.barrier().await?;
            if is_kept { Ok(Vec::new()) } else { tree.children(&path).await }
        })?;
        listed.sort_unstable();
        let (token, nodes) = kept.unwrap_or_else(|| (fastrand::u64(..).to_string(), listed.into()));

        let rest = &nodes[nodes.partition_point(|node| node.as_str() <= after)..];
        let items = rest.iter().take(PAGE).filter_map(|node| unescape(node)).collect();
        let next = (rest.len() > PAGE).then(|| format!("{token}/{}", rest[PAGE - 1]));
        if next.is_some() || is_kept {
            *lock(&self.listing) = next.is_some().then_some((token, nodes));
        }
        Ok(Page { items, next })
    }
}
