//! Segment IDs: the values of one counter, served from ranges.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nivis_core::decode::{self, Decoded};
use nivis_core::{Result, bail};

use super::{Counted, Defined, Needs, Recipe, Space};
use crate::config::Section;
use crate::generator::{Details, Source};
use crate::grant::range::{Plan, RangeDriver, Series};
use crate::host::wait::{BoxFuture, Wait, block_on};
use crate::kinds::Context;
use crate::kinds::definition::Definition;
use crate::{Generator, Ids, Status};

/// A generator of small, dense integers. Clones share it.
///
/// In trend order, the default, an ID costs one atomic add and IDs rise within the process. In
/// strict order every call waits for a store write, shared with the callers that are waiting with
/// it, and IDs rise across all processes. Either way there may be gaps.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
/// let ids = nivis.segment("segment")?;
/// assert_eq!(ids.next_id()?, 1);
///
/// let mut batch = [0; 3];
/// ids.fill(&mut batch)?;
/// assert_eq!(batch, [2, 3, 4]);
/// assert_eq!(ids.block(100)?, 5..105);
/// # Ok::<(), nivis::Error>(())
/// ```
///
/// # Errors
///
/// Every call that issues may fail with the store's error or [`Timeout`](crate::ErrorKind::Timeout)
/// once the ranges in memory are used up, with [`Conflict`](crate::ErrorKind::Conflict) if the
/// counter fell, and with [`Exhausted`](crate::ErrorKind::Exhausted) at the end of `i64`.
#[derive(Clone)]
pub struct Segment {
    driver: Arc<RangeDriver>,
    timeout: Duration,
    /// Settles the store when the last handle is dropped.
    _generator: Generator,
}

impl Segment {
    /// One ID.
    #[inline]
    pub fn next_id(&self) -> Result<u64> {
        match self.driver.draw_plain() {
            Some(id) => Ok(id),
            None => self.draw_or_wait(),
        }
    }

    #[cold]
    fn draw_or_wait(&self) -> Result<u64> {
        match self.driver.draw() {
            Some(id) => Ok(id),
            None => Ok(self.block(1)?.start),
        }
    }

    /// Like [`next_id`](Self::next_id), but yields where that would block.
    pub async fn next_id_async(&self) -> Result<u64> {
        match self.driver.draw() {
            Some(id) => Ok(id),
            None => Ok(self.block_async(1).await?.start),
        }
    }

    /// Fills `ids` with rising IDs, which may have gaps between them. An error leaves it untouched.
    pub fn fill(&self, ids: &mut [u64]) -> Result<()> {
        block_on(fill(&self.driver, ids, Wait::blocking(self.timeout)))
    }

    /// Like [`fill`](Self::fill), but yields where that would block.
    pub async fn fill_async(&self, ids: &mut [u64]) -> Result<()> {
        fill(&self.driver, ids, Wait::yielding(self.timeout)).await
    }

    /// `count` consecutive IDs. What is left of a range that is too short for them is dropped.
    ///
    /// A counter with an `increment`, or in a region, has no consecutive IDs, and refuses a `count`
    /// above 1. Use [`fill`](Self::fill) there.
    pub fn block(&self, count: u64) -> Result<Range<u64>> {
        block_on(self.block_with(count, Wait::blocking(self.timeout)))
    }

    /// Like [`block`](Self::block), but yields where that would block.
    pub async fn block_async(&self, count: u64) -> Result<Range<u64>> {
        self.block_with(count, Wait::yielding(self.timeout)).await
    }

    async fn block_with(&self, count: u64, wait: Wait) -> Result<Range<u64>> {
        if !(1..=i64::MAX.unsigned_abs()).contains(&count) {
            bail!(InvalidInput, "count {count} does not fit; ask for 1 to {}", i64::MAX);
        }
        self.driver.block(count, wait).await
    }

    /// Whether it can issue, and what it holds. This does not touch the store.
    pub fn status(&self) -> Status {
        self.driver.status()
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segment").finish_non_exhaustive()
    }
}

async fn fill(driver: &RangeDriver, ids: &mut [u64], wait: Wait) -> Result<()> {
    let (count, mut filled) = (ids.len(), 0);
    driver.take(count, wait, |values: Series| filled += values.write(&mut ids[filled..])).await
}

impl Generator {
    /// This generator as a [`Segment`], if it issues plain segment IDs.
    #[doc(hidden)]
    pub fn segment(&self) -> Result<Segment> {
        Ok(Segment {
            driver: self.source("segment")?,
            timeout: self.timeout(),
            _generator: self.clone(),
        })
    }
}

impl Source for RangeDriver {
    fn issues_integers(&self) -> bool {
        true
    }

    fn issue<'a>(
        &'a self,
        count: usize,
        _details: Details<'a>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(fill(self, out.numbers_mut(count), wait))
    }

    fn status(&self) -> Status {
        RangeDriver::status(self)
    }

    fn close(&self) {
        RangeDriver::close(self);
    }
}

struct SegmentRecipe {
    /// `None` for a tag that only the store defines.
    plan: Option<Plan>,
    /// Whether it was reached as `segment:TAG`. It is then no generator, and records no definition.
    is_prefixed: bool,
}

pub(super) fn read(section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    Ok(Box::new(SegmentRecipe { plan: Some(Plan::SEGMENT.read(section)?), is_prefixed: false }))
}

impl Defined {
    /// The plain numbers of a tag, reached by its bare name or else through `segment:`.
    pub fn tag(tag: &str, is_prefixed: bool, plan: Option<Plan>) -> Self {
        let recipe = Arc::new(SegmentRecipe { plan, is_prefixed });
        Self { kind: "segment", recipe, space: tag.to_owned(), kin: Arc::default() }
    }
}

impl Recipe for SegmentRecipe {
    fn needs(&self) -> Needs {
        if self.is_prefixed { Needs::Nothing } else { Needs::PlainCounter }
    }

    fn definition(&self) -> Result<Definition> {
        Ok(Definition::default())
    }

    fn start(&self, _name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        Ok(context.ranges.open_tag(context.stores.watch()?, &space.name, self.plan)?)
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        let value = decode::parse_integer(text)?;
        if value >= i64::MAX.unsigned_abs() {
            bail!(InvalidInput, "{value} is no segment ID; they end at {}", i64::MAX - 1);
        }
        Ok(Decoded::new(value.to_string(), "segment").with_field("sequence", value))
    }

    fn counted(&self) -> Option<Counted<'_>> {
        self.plan.map(Counted::Segment)
    }
}
