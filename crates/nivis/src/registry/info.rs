//! What `nivis store info` shows.

use nivis_core::time::UnixMs;
use nivis_core::{Error, Result};

use crate::Nivis;
use crate::grant::range::marks;
use crate::state::{Arrival, Identity, Region, Seal, Standing};
use crate::store::Store;

/// One store, as a whole.
#[derive(Clone, Debug)]
pub struct StoreInfo {
    /// Its URL, without the password.
    pub store: String,
    /// What `store_id` names. `None` if this account can keep no records.
    pub id: Option<String>,
    /// The version of its tables and keys.
    pub format: i64,
    /// The region that it is, if any.
    pub region: Option<Region>,
    /// When it was found to have lost writes, unless it has been recovered since.
    pub lost: Option<UnixMs>,
    /// When it was last recovered.
    pub recovered: Option<UnixMs>,
    /// Where it has moved to.
    pub seal: Option<Seal>,
    /// Where it is being filled from, until that is done.
    pub arrival: Option<Arrival>,
    /// The names of the counters that are marked as fallen.
    pub fallen: Vec<String>,
}

impl StoreInfo {
    fn of(store: &Store) -> Result<Self> {
        let (standing, _) = Standing::read(store)?;
        let mut fallen = Vec::new();
        marks::each_page(store, |page| {
            fallen.extend(page.into_iter().filter(|m| m.mark.is_fallen()).map(|m| m.name));
            Ok(())
        })?;
        fallen.sort();
        fallen.dedup();
        let identity = store.with_records().map(Identity::establish).transpose()?;
        Ok(Self {
            store: store.describe(),
            region: identity.as_ref().and_then(|identity| identity.region),
            id: identity.map(|identity| identity.token),
            format: store.format()?,
            lost: standing.lost,
            recovered: standing.recovered_at(),
            seal: standing.seal,
            arrival: standing.arrival.filter(|arrival| !arrival.is_open),
            fallen,
        })
    }
}

impl Nivis {
    /// The error that every counter gives, if the store has lost writes. This does not touch it.
    #[doc(hidden)]
    pub fn store_mark(&self) -> Option<Error> {
        self.registry.context.stores.mark()
    }

    /// The store and then, if there is one, the window store, whether or not they can be used.
    #[doc(hidden)]
    pub fn store_info(&self) -> Result<Vec<StoreInfo>> {
        self.connect_stores().into_iter().map(|store| StoreInfo::of(&store?)).collect()
    }
}
