//! Leaf's registry of worker ids in ZooKeeper, read so as to keep off them.
//!
//! 1. Nothing is written there: one node of a shape that Leaf does not expect stops every Leaf
//!    node from starting properly.
//! 2. A worker id once seen stays reserved, since a Leaf node outlives the deletion of its entry.
//! 3. Leaf asks nobody before it takes the next number, so the numbers that it will take next are
//!    reserved too. That leaves time to move away.

use std::collections::BTreeSet;
use std::sync::Mutex;

use nivis_core::Result;
use nivis_core::window::Reserved;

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

    /// Reads the tree, and returns the worker ids that Leaf has or is about to have.
    pub(super) fn reserved(&self) -> Result<Reserved> {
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
            let (ensemble, path) = (self.ensemble.describe(), &self.paths[0]);
            tracing::warn!(
                "{ensemble} has no {path}; if Leaf is running, check its name and address"
            );
        }
        let seen = seen.get_or_insert_default();
        seen.append(&mut workers);
        let near = seen.last().map_or(0, |highest| highest.saturating_add(NEAR));
        Ok(Reserved { taken: seen.clone(), near })
    }
}
