//! What `nivis store info` shows.

use nivis_core::time::UnixMs;
use nivis_core::{Error, Result};

use crate::Nivis;
use crate::grant::range::marks;
use crate::state::witness::{Head, HeadState, Loss, Pact, Role};
use crate::state::{Arrival, Identity, Region, Seal, Standing};
use crate::store::{Access, Store};

/// One store, as a whole.
#[derive(Clone, Debug)]
pub struct StoreInfo {
    /// Its URL, without the password.
    pub store: String,
    /// What `store_id` names. `None` if this account can keep no records, or the store is empty
    /// beside a witness, or is one.
    pub id: Option<String>,
    /// The version of its tables and keys.
    pub format: i64,
    /// The region that it is, if any.
    pub region: Option<Region>,
    /// The witness that it names, if any.
    pub witness: Option<WitnessInfo>,
    /// Whether it is itself the witness of another store.
    pub is_witness: bool,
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

/// A store's witness.
#[derive(Clone, Debug)]
pub struct WitnessInfo {
    /// Its URL, without the password.
    pub at: String,
    /// Rises whenever a witness is added, begun afresh or removed.
    pub generation: u64,
    /// What stands in the way of a grant, as far as this configuration can tell.
    pub problem: Option<String>,
    /// The latest loss that was mended.
    pub last_loss: Option<Loss>,
}

impl WitnessInfo {
    /// `head` is `None` if no witness is configured.
    pub(super) fn of(standing: &Standing, head: Option<&Result<Option<Head>>>) -> Option<Self> {
        let Pact { token, at } = standing.witness.clone()?;
        let (problem, last_loss) = match head {
            None => (Some("this configuration has no `witness`".to_owned()), None),
            Some(Err(cause)) => (Some(cause.to_string()), None),
            Some(Ok(Some(head))) if head.token == token && head.state == HeadState::Ready => {
                (None, head.lost)
            }
            Some(Ok(_)) => {
                let text =
                    "the configured witness is another, or is not filled; run `nivis store sync`";
                (Some(text.to_owned()), None)
            }
        };
        Some(Self { at, generation: standing.generation, problem, last_loss })
    }
}

impl StoreInfo {
    fn of(store: &Store, head: Option<&Result<Option<Head>>>) -> Result<Self> {
        let (standing, _) = Standing::read(store)?;
        let mut fallen = Vec::new();
        marks::each_page(store, |page| {
            fallen.extend(page.into_iter().filter(|m| m.mark.is_fallen()).map(|m| m.name));
            Ok(())
        })?;
        fallen.sort();
        fallen.dedup();
        // An emptied store must be left for its witness to rebuild.
        let identity = match head {
            None | Some(Ok(None)) if !standing.is_witness => {
                store.with_records().map(Identity::establish).transpose()?
            }
            _ => Identity::read(store)?,
        };
        Ok(Self {
            store: store.describe(),
            region: identity.as_ref().and_then(|identity| identity.region),
            id: identity.map(|identity| identity.token),
            format: store.format()?,
            witness: WitnessInfo::of(&standing, head),
            is_witness: standing.is_witness,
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
        let witness = self.registry.context.stores.connect_witness(Access::Look);
        let info = |(store, role): (Result<Store>, _)| {
            let head = witness.clone().map(|witness| Head::read(&witness?, role));
            StoreInfo::of(&store?, head.as_ref())
        };
        self.connect_stores().into_iter().zip([Role::Main, Role::Windows]).map(info).collect()
    }
}
