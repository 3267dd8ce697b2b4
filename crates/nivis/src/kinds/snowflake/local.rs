//! A Snowflake handle for one thread.

use nivis_core::Result;

use super::Snowflake;
use crate::host::wait::{Wait, block_on};

/// The most IDs that a handle sets aside at once.
const MAX_BATCH: u64 = 4096;

/// Issues Snowflake IDs from small batches that one thread sets aside, so threads do not contend.
///
/// IDs are unique as ever and rise for this handle, but not across handles. What is left of a
/// batch is dropped after a millisecond, so the time in an ID stays true.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
/// let mut ids = nivis.snowflake("snowflake")?.local();
/// assert!(ids.next_id()? < ids.next_id()?);
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Debug)]
pub struct LocalSnowflake {
    shared: Snowflake,
    next: u64,
    end: u64,
    stride: u64,
    /// The driver's beat when the batch was taken.
    beat: Option<u64>,
    /// The size of the next batch, which follows demand.
    batch: u64,
}

impl LocalSnowflake {
    pub(super) fn new(shared: Snowflake) -> Self {
        Self { stride: shared.stride(), shared, next: 0, end: 0, beat: None, batch: 1 }
    }

    /// The next ID.
    #[inline]
    pub fn next_id(&mut self) -> Result<u64> {
        let id = self.next;
        if id == self.end || self.shared.driver.beat() != self.beat {
            return self.next_batch();
        }
        self.next = id + self.stride;
        Ok(id)
    }

    #[cold]
    #[inline(never)]
    fn next_batch(&mut self) -> Result<u64> {
        let driver = &self.shared.driver;
        let is_same_beat = self.beat.is_some() && driver.beat() == self.beat;
        let kept_up = self.next == self.end && is_same_beat;
        self.batch = if kept_up { (self.batch * 2).min(MAX_BATCH) } else { self.batch.div_ceil(2) };
        self.next = self.end;
        // Read before the draw, so that a batch is never older than its beat says.
        self.beat = driver.ticking_beat();
        let wanted = if self.beat.is_some() { self.batch } else { 1 };
        let draw = block_on(driver.draw_waiting(wanted, &mut Wait::blocking(driver.timeout())))?;
        let id = self.shared.first_of(draw);
        (self.next, self.end) = (id + self.stride, id + draw.count * self.stride);
        Ok(id)
    }
}
