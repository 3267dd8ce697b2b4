//! A *gene* is the low bits of a key, such as a user's id, copied into the low bits of an ID. The
//! ID and the key then fall on the same database shard. For a count of shards that is no power of
//! two, the gene is computed instead: see [`for_shards`].

use crate::layout::{Layout, Role};
use crate::text::excerpt;
use crate::{Result, bail, error};

/// Reads the key of a gene ID: a whole number of up to 64 bits.
pub fn parse_key(key: Option<&str>) -> Result<u64> {
    let Some(key) = key else {
        bail!(
            InvalidInput,
            "a gene ID needs a key, such as the id of the user whose shard it belongs on; pass one"
        );
    };
    key.parse().ok().filter(|_| !key.starts_with('+')).ok_or_else(|| {
        let key = excerpt(key);
        error!(InvalidInput, "key {key} does not fit; use a whole number from 0 to {}", u64::MAX)
    })
}

/// The gene that puts an ID on the shard of `key`, among `shards`. `base` is the ID with a gene of 0.
///
/// It is below `shards`, so adding it changes no other field of a layout whose gene has that many
/// values.
#[inline]
pub fn for_shards(key: u64, base: u64, shards: u64) -> u64 {
    let (wanted, found) = (key % shards, base % shards);
    if wanted >= found { wanted - found } else { shards - (found - wanted) }
}

impl Layout {
    /// The shard of a gene ID among `shards`, which is also that of its key.
    ///
    /// # Errors
    ///
    /// If `shards` does not divide 2 to the power of the gene's width, since an ID and its key
    /// could then fall on different shards.
    pub fn shard(&self, id: u64, shards: u64) -> Result<u64> {
        let Some(gene) = self.fields().last().filter(|field| field.role() == Role::Gene) else {
            bail!(
                InvalidInput,
                "the layout {self} does not end with a gene, so it routes by no key"
            );
        };
        let (bits, genes) = (gene.bits(), gene.max() + 1);
        if !genes.is_multiple_of(shards) {
            bail!(
                InvalidInput,
                "{shards} shards do not divide the {genes} values of a {bits}-bit gene, so an ID and \
                 its key could land on different shards; use a power of two up to {genes}, or a generator \
                 with the setting `shards`"
            );
        }
        Ok(id % shards)
    }
}
