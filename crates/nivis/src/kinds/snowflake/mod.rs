//! The `snowflake` kind: 64-bit IDs made of a time, a worker id and a sequence.

mod local;
mod recipe;

use std::fmt;

use nivis_core::Result;
use nivis_core::layout::Layout;

pub use self::local::LocalSnowflake;
pub(super) use self::recipe::{Packed, read};
use crate::generator::{Details, Source};
use crate::grant::range::Series;
use crate::grant::window::WindowDriver;
use crate::grant::{Draw, Ticket};
use crate::host::wait::{BoxFuture, Wait, block_on};
use crate::{Ids, Status};

/// Issues 64-bit IDs that are unique on its store and rise across all its clones and threads.
///
/// A call waits only when IDs have run `max_lead` ahead of the clock or the grant is used up, and
/// then for no longer than the timeout.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
/// let ids = nivis.snowflake("snowflake")?;
/// let first = ids.next_id()?;
/// let mut more = [0; 100];
/// ids.fill(&mut more)?;
/// assert!(first < more[0] && more.is_sorted());
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone)]
pub struct Snowflake {
    driver: WindowDriver<1>,
    /// How many bits lie below the sequence.
    shift: u32,
    layout: Layout,
}

impl Snowflake {
    pub(crate) fn new(driver: WindowDriver<1>, layout: Layout) -> Self {
        Self { driver, shift: layout.sequence_shift(), layout }
    }

    /// The difference between two IDs that are neighbours in a sequence.
    #[inline(always)]
    fn stride(&self) -> u64 {
        1 << self.shift
    }

    #[inline(always)]
    fn first_of(&self, draw: Draw<1>) -> u64 {
        draw.payload[0] + (draw.index << self.shift)
    }

    /// The next ID.
    #[inline]
    pub fn next_id(&self) -> Result<u64> {
        match self.driver.draw() {
            Ok(draw) => Ok(self.first_of(draw)),
            Err(ticket) => self.next_id_slowly(ticket),
        }
    }

    #[cold]
    #[inline(never)]
    fn next_id_slowly(&self, ticket: Ticket) -> Result<u64> {
        Ok(self.first_of(self.driver.draw_slowly(ticket)?))
    }

    /// Like [`next_id`](Self::next_id), but yields where that would block. Any runtime will do.
    pub async fn next_id_async(&self) -> Result<u64> {
        let mut wait = Wait::yielding(self.driver.timeout());
        Ok(self.first_of(self.driver.draw_waiting(1, &mut wait).await?))
    }

    /// Fills `ids` with rising IDs. After an error, use none of them.
    pub fn fill(&self, ids: &mut [u64]) -> Result<()> {
        block_on(self.fill_with(ids, Wait::blocking(self.driver.timeout())))
    }

    /// Like [`fill`](Self::fill), but yields where that would block.
    pub async fn fill_async(&self, ids: &mut [u64]) -> Result<()> {
        self.fill_with(ids, Wait::yielding(self.driver.timeout())).await
    }

    pub(crate) async fn fill_with(&self, ids: &mut [u64], wait: Wait) -> Result<()> {
        let (count, mut filled) = (ids.len() as u64, 0);
        self.take(count, wait, |run| filled += run.write(&mut ids[filled..])).await
    }

    /// Passes `count` IDs to `emit`, in rising order.
    pub(super) async fn take(
        &self,
        mut count: u64,
        mut wait: Wait,
        mut emit: impl FnMut(Series),
    ) -> Result<()> {
        while count > 0 {
            let draw = self.driver.draw_waiting(count, &mut wait).await?;
            count -= draw.count;
            let (first, increment) = (self.first_of(draw), self.stride());
            emit(Series { first, increment, count: draw.count as usize });
        }
        Ok(())
    }

    pub(super) fn driver(&self) -> &WindowDriver<1> {
        &self.driver
    }

    /// A handle for one thread, which takes no atomic add per ID.
    pub fn local(&self) -> LocalSnowflake {
        LocalSnowflake::new(self.clone())
    }

    /// The layout of its IDs.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether it can issue, and what it holds. This does not touch the store.
    pub fn status(&self) -> Status {
        self.driver.status()
    }
}

impl Source for Snowflake {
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
        Box::pin(self.fill_with(out.numbers_mut(count), wait))
    }

    fn status(&self) -> Status {
        self.driver.status()
    }

    fn close(&self) {
        self.driver.close();
    }
}

impl fmt::Debug for Snowflake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snowflake({})", self.layout)
    }
}
