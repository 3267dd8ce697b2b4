//! Reading and changing a record that the store and its witness both keep.

use super::Kept;
use crate::{Error, Result, error, record};

/// How many races a step may lose before it gives up.
pub(super) const MAX_RACES: u32 = 64;

/// One of the two places where a record is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The main store.
    Store,
    /// Its witness.
    Witness,
}

/// A store's records, and those of its witness if it has one.
pub trait Shelves {
    /// Whether [`Side::Witness`] exists.
    fn has_witness(&self) -> bool;

    /// A record's text.
    async fn read(&self, side: Side, group: &str, key: &str) -> Result<Option<String>>;

    /// Writes `new` if the record's text is still `old`.
    async fn swap(
        &self,
        side: Side,
        at: (&str, &str),
        old: Option<&str>,
        new: &str,
    ) -> Result<bool>;

    /// Is called when the store is found to have lost a write, before that is mended.
    async fn before_mending(&self) -> Result<()>;
}

/// Both texts of a record, and what they come to.
struct Found<T> {
    ours: Option<String>,
    theirs: Option<String>,
    joined: Option<T>,
    /// Whether the witness, which was read first and is written last, knows more than the store.
    has_store_lost: bool,
}

async fn find<T: Kept>(shelves: &impl Shelves, key: &str) -> Result<Found<T>> {
    let mut theirs = None;
    if shelves.has_witness() {
        theirs = shelves.read(Side::Witness, T::GROUP, key).await?;
    }
    let ours = shelves.read(Side::Store, T::GROUP, key).await?;
    let decode = |text: &Option<String>| text.as_deref().map(record::decode::<T>).transpose();
    let stored = decode(&ours)?;
    let joined = match (stored.clone(), decode(&theirs)?) {
        (Some(ours), Some(theirs)) => Some(ours.join(theirs)),
        (ours, theirs) => ours.or(theirs),
    };
    Ok(Found { ours, theirs, has_store_lost: joined != stored, joined })
}

/// What a record says, going by both copies. It writes nothing.
pub async fn peek<T: Kept>(shelves: &impl Shelves, key: &str) -> Result<Option<T>> {
    Ok(find(shelves, key).await?.joined)
}

/// What a record says, once both copies say it.
pub async fn settle<T: Kept>(shelves: &impl Shelves, key: &str) -> Result<Option<T>> {
    update(shelves, key, Ok).await
}

/// Settles a record as what `change` makes of it, and returns that. `change` must not remove it, and
/// is called again after each lost race.
pub async fn update<T: Kept>(
    shelves: &impl Shelves,
    key: &str,
    change: impl Fn(Option<T>) -> Result<Option<T>>,
) -> Result<Option<T>> {
    'race: for _ in 0..MAX_RACES {
        let Found { ours, theirs, joined, has_store_lost } = find(shelves, key).await?;
        let Some(new) = change(joined)? else { return Ok(None) };
        if has_store_lost {
            shelves.before_mending().await?;
        }
        let text = record::encode(&new);
        let witness = shelves.has_witness().then_some((Side::Witness, theirs));
        for (side, old) in [(Side::Store, ours)].into_iter().chain(witness) {
            let is_current =
                old.as_deref().map(record::decode::<T>).transpose()?.as_ref() == Some(&new);
            if !is_current && !shelves.swap(side, (T::GROUP, key), old.as_deref(), &text).await? {
                continue 'race;
            }
        }
        return Ok(Some(new));
    }
    Err(crowded())
}

/// Makes a record that is not expected to exist, without reading. Says whether both copies are `new`.
pub(super) async fn make<T: Kept>(shelves: &impl Shelves, key: &str, new: &T) -> Result<bool> {
    let (at, text) = ((T::GROUP, key), record::encode(new));
    Ok(shelves.swap(Side::Store, at, None, &text).await?
        && (!shelves.has_witness() || shelves.swap(Side::Witness, at, None, &text).await?))
}

pub(super) fn crowded() -> Error {
    error!(Unavailable, "other nodes keep writing to the ledger first; try again")
}
