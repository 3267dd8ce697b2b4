//! A store's identity: a random token that it holds. Its address proves nothing, since two hosts can
//! each have a store at one address, and one store can move.

use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use super::groups::{META, WINDOWS};
use super::{Region, is_zero};
use crate::host::random;
use crate::store::{FORMAT, Store, is_unused};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Sixteen hexadecimal digits: what `store_id` names.
    pub token: String,
    /// Where the store was when this was written, for messages.
    pub store: String,
    /// Kept here so that one write decides between a node that has `region` and one that has not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<Region>,
    /// Whether the store was unused when this was written, and no node has issued from it since.
    #[serde(default, rename = "unclaimed", skip_serializing_if = "std::ops::Not::not")]
    pub is_unclaimed: bool,
    /// The newest format that the program knew which found the store unused. It is 0 for a store
    /// that the first release began, whose nodes may still be running.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub made_in: i64,
}

impl Identity {
    pub const KEY: &str = "identity";

    /// An identity for `store` that is not written yet. Without a `token` it gets a random one.
    pub fn new(store: &Store, token: Option<&str>) -> Result<Self> {
        let token = token.map_or(format!("{:016x}", random()?), str::to_owned);
        let is_unclaimed = is_unused(store)?;
        let made_in = if is_unclaimed { FORMAT } else { 0 };
        Ok(Self { token, store: store.describe(), region: None, is_unclaimed, made_in })
    }

    /// Its text in the store. The first release would overlook a region, so it must fail on one.
    pub fn encode(&self) -> String {
        match self.region {
            Some(_) => record::encode_as(record::FORMAT, self),
            None => record::encode(self),
        }
    }

    pub fn read(store: &Store) -> Result<Option<Self>> {
        let text = store.with_records().map_or(Ok(None), |store| store.read(META, Self::KEY))?;
        text.as_deref().map(record::decode).transpose()
    }

    /// The window store that `main` names, if any node has claimed a worker id.
    pub fn of_window_store(main: &Store) -> Result<Option<Self>> {
        let text = main.with_records().map_or(Ok(None), |main| main.read(META, WINDOWS))?;
        text.as_deref().map(record::decode).transpose()
    }

    /// Writes this identity, unless the store has one. Says whether it did.
    pub fn write(&self, store: &Store) -> Result<bool> {
        store.swap(META, Self::KEY, None, &self.encode())
    }

    /// Writes this identity back after a loss. One that the store still has only gains the region.
    pub fn restore(&self, store: &Store) -> Result<()> {
        if self.region.is_some() {
            store.set_format(FORMAT)?;
        }
        let ours = self.clone();
        Self::update(store, move |found| match found {
            Some(found) if found.region.is_some() || ours.region.is_none() => None,
            Some(found) => Some(Self { region: ours.region, is_unclaimed: false, ..found }),
            None => Some(ours.clone()),
        })
    }

    /// Replaces the store's identity with what `change` makes of it, unless that is `None`.
    pub fn update(
        store: &Store,
        change: impl Fn(Option<Self>) -> Option<Self> + Send + Sync + 'static,
    ) -> Result<()> {
        let change = move |old: Option<&str>| {
            Ok(change(old.map(record::decode).transpose()?).as_ref().map(Self::encode))
        };
        store.update(META, Self::KEY, change).map(drop)
    }

    /// The store's identity. One that has none is given one, and that is said aloud.
    pub fn establish(store: &Store) -> Result<Self> {
        if let Some(identity) = Self::read(store)? {
            return Ok(identity);
        }
        let fresh = Self::new(store, None)?;
        let kept: Self = record::decode(&store.write_once(META, Self::KEY, &fresh.encode())?)?;
        let Self { token, store: name, .. } = &fresh;
        match fresh.is_unclaimed {
            _ if kept != fresh => {}
            true => tracing::warn!(
                "made a new store in {name}, with the id {token}; it knows of no ID that was \
                 issued elsewhere"
            ),
            false => tracing::info!("gave the store {name} the id {token}"),
        }
        Ok(kept)
    }

    /// Refuses a store whose identity is not the `wanted` one.
    pub fn demand(store: &Store, wanted: &str) -> Result<()> {
        let name = store.describe();
        match Self::read(store)? {
            Some(Self { token, .. }) if token == wanted => Ok(()),
            Some(Self { token, .. }) => bail!(
                Conflict,
                "{name} has the id {token}, and store_id is {wanted}, so it is another store and \
                 would repeat IDs; correct the store's URL or, only if this store was emptied and \
                 has been recovered under a new id, store_id"
            ),
            None if !store.keeps_records() => bail!(
                Store,
                "{name} has no table for the id that store_id checks, so it may be another store \
                 and repeat IDs; correct the store's URL, or give this account its rights to the \
                 tables in `nivis schema`"
            ),
            None => bail!(
                Conflict,
                "{name} has no id, and store_id is {wanted}, so it is another store or was \
                 emptied, and would repeat IDs; correct the store's URL or, if the store was \
                 emptied, run `nivis store recover`"
            ),
        }
    }
}
