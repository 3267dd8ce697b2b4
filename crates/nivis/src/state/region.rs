//! Regions: stores that never talk to each other, and still issue no ID in common.
//!
//! A store's region is part of its [`Identity`]. A new store is *unclaimed*, until either a node
//! with `region` opens it, or a node without one issues from it. That is decided for good.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use nivis_core::{Error, ErrorKind, Result, bail, error};
use serde::{Deserialize, Serialize};

use super::{Identity, Watch};
use crate::config::Section;
use crate::store::{Access, FORMAT, Store, is_unused};

/// Each region takes a share of the worker ids, and the default layout has this many.
const MAX_COUNT: u64 = 1024;

/// One of several stores that share out all worker ids and counter values. It is written
/// `INDEX/COUNT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Which one it is, counted from 0.
    pub index: u64,
    /// How many there are, or may be later.
    pub count: u64,
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Region {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok();
        let parts =
            text.split_once('/').and_then(|(index, count)| number(index).zip(number(count)));
        let fits = |&(index, count): &(u64, u64)| index < count && (2..=MAX_COUNT).contains(&count);
        parts.filter(fits).map(|(index, count)| Self { index, count }).ok_or_else(|| {
            error!(
                Config,
                "{text:?} is not a region; write INDEX/COUNT, such as 0/2, with a count from 2 to \
                 {MAX_COUNT} and an index below it"
            )
        })
    }
}

impl Region {
    /// Reads the top-level key `region`.
    pub(super) fn read(root: &mut Section<'_>) -> Result<Option<Self>> {
        let Some(mut table) = root.table("region")? else { return Ok(None) };
        let count = table.integer("count", 2..=MAX_COUNT)?;
        let index = table.integer("index", 0..=count.unwrap_or(MAX_COUNT) - 1)?;
        table.finish()?;
        let missing = || root.error("region", "give both keys, as in { index = 0, count = 2 }");
        index.zip(count).map(|(index, count)| Some(Self { index, count })).ok_or_else(missing)
    }

    /// Its share of the worker ids of a layout that has `workers` of them. It may be empty.
    pub(crate) fn share(self, workers: u64) -> Range<u64> {
        let size = workers / self.count;
        self.index * size..(self.index + 1) * size
    }
}

/// Refuses a node whose `region` is `wanted`, unless each of these stores is that or can still
/// become it. Only then does it claim them, so that a node that is refused leaves nothing behind.
pub(super) fn admit(watches: &[Arc<Watch>], wanted: Option<Region>, access: Access) -> Result<()> {
    let mut unclaimed = Vec::new();
    for watch in watches {
        let mut identity = Identity::read(&watch.store)?;
        if identity.is_none() {
            // If the store was emptied, this puts its identity back.
            watch.check()?;
            identity = Identity::read(&watch.store)?;
        }
        if judge(&watch.store, identity.as_ref(), wanted)? && access == Access::Write {
            unclaimed.push(watch);
        }
    }
    unclaimed.into_iter().try_for_each(|watch| claim(&watch.store, wanted).map(|it| watch.note(it)))
}

/// Makes emptied stores the region that they were. It stops at the first that is something else.
pub(crate) fn reclaim<'a>(stores: impl Iterator<Item = &'a Store>, region: Region) -> Result<()> {
    for store in stores {
        match judge(store, Some(&Identity::establish(store)?), Some(region)) {
            Ok(_) => drop(claim(store, Some(region))?),
            Err(cause) if cause.kind() == ErrorKind::Conflict => break,
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

/// Of all nodes that try this on one store, the first decides whether it is a region, and which.
fn claim(store: &Store, wanted: Option<Region>) -> Result<Identity> {
    if wanted.is_some() {
        store.set_format(FORMAT)?;
    }
    Identity::update(store, move |found| {
        let found = found.filter(|found| found.is_unclaimed && found.region.is_none())?;
        Some(Identity { region: wanted, is_unclaimed: false, ..found })
    })?;
    let Some(identity) = Identity::read(store)? else {
        bail!(Store, "{} did not keep its identity; let this account add records", store.describe())
    };
    judge(store, Some(&identity), wanted).map(|_| identity)
}

/// Whether the store has yet to be claimed. Fails if it cannot be the region `wanted`.
fn judge(store: &Store, identity: Option<&Identity>, wanted: Option<Region>) -> Result<bool> {
    let name = store.describe();
    match (identity.and_then(|identity| identity.region), wanted) {
        (Some(found), _) if wanted == Some(found) => Ok(false),
        (Some(found @ Region { index, count }), _) => bail!(
            Conflict,
            "{name} is region {found}, and this node {}, so it could repeat the IDs of another \
             region; set region = {{ index = {index}, count = {count} }}, or correct the store's \
             URL",
            wanted.map_or("has no `region`".to_owned(), |ours| format!("is set to region {ours}"))
        ),
        (None, None) => Ok(identity.is_some_and(|identity| identity.is_unclaimed)),
        (None, Some(_)) if !store.keeps_records() => {
            bail!(Store, "a region is recorded in a table that {name} lacks; apply `nivis schema`")
        }
        (None, Some(_)) if identity.is_none_or(|it| it.is_unclaimed) && is_unused(store)? => {
            Ok(true)
        }
        (None, Some(region)) => bail!(
            Conflict,
            "{name} has been used without a region, so other regions could repeat its IDs; remove \
             `region` if this is to be the only store, or move it into a new store with \
             `nivis store move --to URL --region {region} --export FILE`, and run \
             `nivis store import FILE` in each other region"
        ),
    }
}
