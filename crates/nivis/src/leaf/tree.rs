//! Leaf's registry of worker ids in ZooKeeper, read so as to keep off them.
//!
//! 1. Nothing is written there: one node of a shape that Leaf does not expect stops every Leaf
//!    node from starting properly.
//! 2. A worker id once seen stays reserved, since a Leaf node outlives the deletion of its entry.
//! 3. Leaf asks nobody before it takes the next number, so the numbers that it will take next are
//!    reserved too. That leaves time to move away.

use std::collections::BTreeSet;
use std::sync::Mutex;

use nivis_core::window::Reserved;
use nivis_core::{Error, Result, error};

use super::Watched;
use crate::host::wait::lock;
use crate::store::zookeeper::Ensemble;

/// How many Leaf nodes may join between two readings without one reaching a worker id of ours.
const HEADROOM: u64 = 8;
/// A worker id this close above Leaf's highest raises an alarm, and is left if a higher one is free.
const NEAR: u64 = 64;

pub(super) struct Tree {
    ensemble: Ensemble,
    paths: Vec<String>,
    /// `None` before the first reading.
    seen: Mutex<Option<BTreeSet<u64>>>,
}

impl Tree {
    pub(super) fn new(url: &str, names: &[&str]) -> Result<Self> {
        let paths = names.iter().map(|name| format!("/snowflake/{name}/forever")).collect();
        Ok(Self { ensemble: Ensemble::open(url)?, paths, seen: Mutex::default() })
    }

    fn missing(&self, path: &str) -> Error {
        error!(
            NotFound,
            "{} has no {path}, so nothing keeps nivis off the worker ids of that Leaf; correct \
             leaf.name or leaf.zookeeper, or remove them once no Leaf node will run again",
            self.ensemble.describe()
        )
    }
}

impl Watched for Tree {
    fn check(&self) -> Result<()> {
        self.paths.iter().try_for_each(|path| {
            let listing = self.ensemble.names(path).map_err(|e| e.context("Leaf's tree"))?;
            listing.map(drop).ok_or_else(|| self.missing(path))
        })
    }

    fn reserved(&self) -> Result<Reserved> {
        let (mut workers, mut found) = (BTreeSet::new(), false);
        for path in &self.paths {
            let listing = self.ensemble.names(path).map_err(|e| e.context("Leaf's tree"))?;
            found |= listing.is_some();
            let (names, next) = listing.unwrap_or_default();
            workers.extend(next..next + HEADROOM);
            workers.extend(
                names.iter().filter_map(|name| name.rsplit('-').next()?.parse::<u64>().ok()),
            );
        }
        let mut seen = lock(&self.seen);
        if seen.is_none() && !found {
            tracing::warn!("{}", self.missing(&self.paths[0]));
        }
        let seen = seen.get_or_insert_default();
        seen.append(&mut workers);
        let near = seen.last().map_or(0, |highest| highest.saturating_add(NEAR));
        Ok(Reserved { taken: seen.clone(), near })
    }
}
