//! The `gene` kind: a Snowflake ID whose lowest field comes from a key.

use std::fmt;
use std::sync::Arc;

use nivis_core::decode::Decoded;
use nivis_core::layout::{Layout, Role};
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, gene};

use super::snowflake::Packed;
use super::{Needs, Recipe, Space};
use crate::config::Section;
use crate::generator::{Details, Source};
use crate::host::wait::{BoxFuture, Wait};
use crate::kinds::Context;
use crate::kinds::definition::{Definition, SHARDS};
use crate::{Ids, Snowflake, Status};

/// Issues Snowflake IDs whose low bits are those of a key, so that a row lands on its key's shard.
///
/// That works for any power of two that the gene can hold. For another count, such as 100, give the
/// generator the setting `shards`. IDs are unique and rise whatever their keys. Calls wait as those
/// of a [`Snowflake`] do.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
/// let orders = nivis.gene("gene")?;
/// let user = 1_000_004;
/// let order = orders.next_id(user)?;
/// assert_eq!(orders.shard(order, 16)?, user % 16);
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone)]
pub struct Gene {
    /// Issues with a gene of 0.
    ids: Snowflake,
    mask: u64,
    /// The setting `shards`. Without it, the gene is the key's low bits.
    shards: Option<u64>,
}

impl Gene {
    fn new(ids: Snowflake, shards: Option<u64>) -> Self {
        Self { mask: (1 << ids.layout().gene_bits()) - 1, ids, shards }
    }

    /// Its IDs with a gene of 0, and the count of shards for which `for_shards` gives its genes.
    pub(super) fn parts(&self) -> (Snowflake, u64) {
        (self.ids.clone(), self.shards.unwrap_or(self.mask + 1))
    }

    #[inline(always)]
    fn with_gene(&self, base: u64, key: u64) -> u64 {
        base | self.shards.map_or(key & self.mask, |shards| gene::for_shards(key, base, shards))
    }

    /// The next ID for `key`.
    #[inline]
    pub fn next_id(&self, key: u64) -> Result<u64> {
        Ok(self.with_gene(self.ids.next_id()?, key))
    }

    /// Like [`next_id`](Self::next_id), but yields where that would block.
    pub async fn next_id_async(&self, key: u64) -> Result<u64> {
        Ok(self.with_gene(self.ids.next_id_async().await?, key))
    }

    /// Fills `ids` with rising IDs for `key`. After an error, use none of them.
    pub fn fill(&self, key: u64, ids: &mut [u64]) -> Result<()> {
        self.ids.fill(ids).map(|()| self.implant(key, ids))
    }

    /// Like [`fill`](Self::fill), but yields where that would block.
    pub async fn fill_async(&self, key: u64, ids: &mut [u64]) -> Result<()> {
        self.ids.fill_async(ids).await.map(|()| self.implant(key, ids))
    }

    fn implant(&self, key: u64, ids: &mut [u64]) {
        ids.iter_mut().for_each(|id| *id = self.with_gene(*id, key));
    }

    /// The shard of an ID among `shards`, which is also that of its key.
    ///
    /// # Errors
    ///
    /// If `shards` does not divide the generator's setting `shards` or, without that setting, 2 to
    /// the power of the gene's width.
    pub fn shard(&self, id: u64, shards: u64) -> Result<u64> {
        match self.shards {
            None => self.layout().shard(id, shards),
            Some(own) if own.is_multiple_of(shards) => Ok(id % shards),
            Some(own) => bail!(
                InvalidInput,
                "{shards} shards do not divide the {own} that this generator is set to, so an ID \
                 and its key could land on different shards; use {own}, or a number that divides it"
            ),
        }
    }

    /// The layout of its IDs.
    pub fn layout(&self) -> &Layout {
        self.ids.layout()
    }

    /// Whether it can issue, and what it holds. This does not touch the store.
    pub fn status(&self) -> Status {
        self.ids.status()
    }
}

impl Source for Gene {
    fn issues_integers(&self) -> bool {
        true
    }

    fn issue<'a>(
        &'a self,
        count: usize,
        details: Details<'a>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (key, ids) = (gene::parse_key(details.key)?, out.numbers_mut(count));
            self.ids.fill_with(ids, wait).await.map(|()| self.implant(key, ids))
        })
    }

    fn status(&self) -> Status {
        self.ids.status()
    }

    fn close(&self) {
        self.ids.close();
    }
}

impl fmt::Debug for Gene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gene({})", self.layout())
    }
}

pub(super) fn read(section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    let packed = Packed::read(section, Layout::parse("gene")?)?;
    if packed.layout.fields().last().is_none_or(|field| field.role() != Role::Gene) {
        let problem = format!(
            "{} does not end with a gene, so `id % shards` would not follow the key; \
             make its last field one, like \"gene:7\"",
            packed.layout
        );
        return Err(section.error("layout", problem));
    }
    let shards = section.integer(SHARDS, 1..=i64::MAX.unsigned_abs())?;
    let bits = packed.layout.gene_bits();
    if let Some(shards) = shards.filter(|shards| *shards > 1 << bits) {
        let problem = format!(
            "{shards} shards do not fit a gene of {bits} bits; use at most {}, or a layout that \
             ends with \"gene:{}\"",
            1_u64 << bits,
            shards.next_power_of_two().ilog2()
        );
        return Err(section.error(SHARDS, problem));
    }
    Ok(Box::new(GeneRecipe { packed, shards }))
}

struct GeneRecipe {
    packed: Packed,
    shards: Option<u64>,
}

impl Recipe for GeneRecipe {
    fn needs(&self) -> Needs {
        self.packed.needs()
    }

    fn definition(&self) -> Result<Definition> {
        let plain = self.packed.definition()?;
        Ok(self.shards.into_iter().fold(plain, |plain, shards| plain.with(SHARDS, shards)))
    }

    fn check(&self, now: UnixMs) -> Result<()> {
        self.packed.check(now)
    }

    fn start(&self, name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        let driver = self.packed.driver(name, space, context)?;
        Ok(Arc::new(Gene::new(Snowflake::new(driver, self.packed.layout.clone()), self.shards)))
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        let decoded = self.packed.decode(text)?;
        let (Some(shards), Some(&(id, _))) = (self.shards, decoded.bits.as_ref()) else {
            return Ok(decoded);
        };
        // A layout may call one of its worker fields "shard".
        let name = if decoded.field("shard").is_none() { "shard" } else { "key's shard" };
        Ok(decoded.with_field(name, id % shards))
    }

    fn layout(&self) -> Option<&Layout> {
        self.packed.layout()
    }

    fn packed(&self) -> Option<&Packed> {
        Some(&self.packed)
    }
}
