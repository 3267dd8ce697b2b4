//! What a server lends to a process that issues IDs itself: a window, or some values.

use std::sync::Arc;
use std::time::Duration;

use nivis_core::layout::{Layout, Parts, Role};
use nivis_core::time::UnixMs;
use nivis_core::window::{Holder, Loan, Receipt};
use nivis_core::{Ordering, Result, bail, decode, error};

use super::{Gene, Snowflake};
use crate::Generator;
use crate::grant::range::RangeDriver;
pub use crate::grant::range::Series;
pub use crate::grant::window::Borrower;
use crate::host::wait::Wait;

/// For how long a borrower may keep IDs that hold a time.
const BATCH_LIFE: Duration = Duration::from_secs(1);
/// For how long a counter's values should last, so that a borrower rides out an outage.
const RANGE_COVER: Duration = Duration::from_secs(600);
/// What a borrower gets at first, and how much faster than its use that may grow. A process that
/// lives for a moment therefore leaves only a small gap.
const FIRST_COUNT: u64 = 100;
const MAX_GROWTH: u64 = 8;

/// A generator, as something to lend from.
#[derive(Clone)]
pub struct Stock {
    goods: Goods,
    timeout: Duration,
}

#[derive(Clone)]
enum Goods {
    /// The IDs have a gene of 0, which the borrower fills in for so many shards.
    Timed {
        ids: Snowflake,
        shards: Option<u64>,
    },
    Counted(Arc<RangeDriver>),
}

/// How fast a borrower has been using its values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Appetite {
    /// How many it has issued since it last got some.
    pub drawn: u64,
    /// In what time.
    pub elapsed_ms: u64,
}

/// Values that a borrower may issue.
pub struct Values {
    /// In rising order.
    pub runs: Vec<Series>,
    /// For how long it may keep them.
    pub max_age: Option<Duration>,
}

/// A window, with all that a borrower needs to make IDs in it. The lending protocol explains the fields.
#[expect(missing_docs)]
pub struct Window {
    pub handle: String,
    pub worker: u64,
    pub now: UnixMs,
    pub start: UnixMs,
    pub coast_from: UnixMs,
    pub horizon: UnixMs,
    pub renew_ms: i64,
    pub max_lead_ms: i64,
    pub max_lag_ms: i64,
    pub random_start: bool,
    pub time_shift: u32,
    pub sequence_shift: u32,
    pub sequences: u64,
    pub base: u64,
}

impl Generator {
    /// This generator as a [`Stock`], if it issues plain integers of a kind that can be lent.
    #[doc(hidden)]
    pub fn stock(&self) -> Result<Stock> {
        let goods = match self.kind() {
            "snowflake" if self.issues_integers() => {
                let ids: Arc<Snowflake> = self.source("snowflake")?;
                Goods::Timed { ids: Arc::unwrap_or_clone(ids), shards: None }
            }
            "gene" if self.issues_integers() => {
                let (ids, shards) = self.source::<Gene>("gene")?.parts();
                Goods::Timed { ids, shards: Some(shards) }
            }
            "segment" if self.issues_integers() => Goods::Counted(self.source("segment")?),
            kind => bail!(
                InvalidInput,
                "generator {:?} (kind {kind}) does not issue plain integers, so it is not lent; \
                 fetch its IDs with the client's `generator`",
                self.name()
            ),
        };
        Ok(Stock { goods, timeout: self.timeout() })
    }
}

impl Stock {
    /// The layout of its IDs, if they hold a time.
    pub fn layout(&self) -> Option<&Layout> {
        self.timed().ok().map(Snowflake::layout)
    }

    /// For a gene, the number by which IDs and their keys leave the same remainder.
    pub fn shards(&self) -> Option<u64> {
        if let Goods::Timed { shards, .. } = self.goods { shards } else { None }
    }

    /// Claims a window above `last_id`, unless no worker id can be lent. It blocks on the store.
    pub fn claim(
        &self,
        to: &Borrower,
        holder: Holder,
        nonce: &str,
        last_id: Option<&str>,
    ) -> Result<Option<Window>> {
        let loan = self.timed()?.driver().claim_for(to, holder, nonce, self.tick_of(last_id)?)?;
        loan.map(|loan| self.window(loan)).transpose()
    }

    /// Reads what a borrower has sent in order to renew or release.
    pub fn receipt(&self, handle: &str, turn: u64, last_id: Option<&str>) -> Result<Receipt> {
        Ok(Receipt { handle: handle.parse()?, turn, last: self.tick_of(last_id)? })
    }

    /// Renews a window, unless the receipt is stale. It blocks on the store.
    pub fn renew(&self, to: &Borrower, receipt: Receipt) -> Result<Option<Window>> {
        let loan = self.timed()?.driver().lend(to, |lender| lender.renew(receipt))?;
        loan.map(|loan| self.window(loan)).transpose()
    }

    /// Releases a window, and returns false if the receipt is stale. It blocks on the store.
    pub fn release(&self, to: &Borrower, receipt: Receipt) -> Result<bool> {
        self.timed()?.driver().lend(to, |lender| lender.release(receipt))
    }

    /// How many values a borrower would get, of at most `limit`. A strict counter has none to lend.
    pub fn portion(&self, appetite: Appetite, limit: usize) -> Option<usize> {
        let count = match &self.goods {
            Goods::Timed { .. } => appetite.count(BATCH_LIFE),
            Goods::Counted(driver) => {
                let rules = driver.rules();
                if rules.ordering == Ordering::Strict {
                    return None;
                }
                appetite.count(RANGE_COVER).min(rules.max_step.map_or(u64::MAX, i64::unsigned_abs))
            }
        };
        Some(count.min(limit as u64) as usize)
    }

    /// `count` of this process's own values, which is at most a [`portion`](Self::portion).
    pub async fn values(&self, count: usize) -> Result<Values> {
        let (wait, mut runs) = (Wait::yielding(self.timeout), Vec::new());
        let max_age = match &self.goods {
            Goods::Timed { ids, .. } => {
                ids.take(count as u64, wait, |run| runs.push(run)).await?;
                Some(BATCH_LIFE)
            }
            Goods::Counted(driver) => {
                driver.take(count, wait, |run| runs.push(run)).await?;
                runs.retain(|run| run.count > 0);
                None
            }
        };
        Ok(Values { runs, max_age })
    }

    fn timed(&self) -> Result<&Snowflake> {
        match &self.goods {
            Goods::Timed { ids, .. } => Ok(ids),
            Goods::Counted(_) => {
                bail!(InvalidInput, "a segment is lent in values, which need no renewal or release")
            }
        }
    }

    fn tick_of(&self, id: Option<&str>) -> Result<Option<UnixMs>> {
        let layout = self.timed()?.layout();
        let tick = |id| Ok(layout.decompose(decode::parse_integer(id)?)?.time);
        id.map(tick).transpose().map_err(|cause: crate::Error| cause.context("last_id"))
    }

    fn window(&self, Loan { handle, grant, position }: Loan) -> Result<Window> {
        let ids = self.timed()?;
        let (layout, rules, now) = (ids.layout(), ids.driver().rules(), ids.driver().now());
        let horizon = grant.horizon.min(layout.end());
        if now.max(grant.start) >= layout.end() {
            let (end, advice) = (layout.end(), &rules.successor);
            return Err(error!(Exhausted, "its time field ran out at {end}; {advice}"));
        }
        let coast_from = (grant.horizon - rules.coast_ms()).min(horizon - layout.tick_ms());
        let origin = Parts { time: layout.epoch(), worker: grant.worker, ..Parts::default() };
        Ok(Window {
            handle: handle.to_string(),
            worker: grant.worker,
            now,
            start: grant.start,
            coast_from: coast_from.max(grant.start),
            horizon,
            renew_ms: rules.sixth_ms(),
            // A borrower that is further ahead, as after a step back of this clock, need not wait.
            max_lead_ms: rules.max_lead_ms.max(position - rules.geometry.tick_of(now)),
            max_lag_ms: rules.max_lag_ms,
            random_start: rules.random_start,
            time_shift: layout.mask(Role::Time).trailing_zeros(),
            sequence_shift: layout.sequence_shift(),
            sequences: layout.sequence_count(),
            base: layout.compose(origin)?,
        })
    }
}

impl Appetite {
    /// How many values would last for `cover`.
    fn count(self, cover: Duration) -> u64 {
        let wanted = self.drawn.saturating_mul(cover.as_millis() as u64) / self.elapsed_ms.max(1);
        wanted.min(self.drawn.saturating_mul(MAX_GROWTH)).max(FIRST_COUNT)
    }
}
