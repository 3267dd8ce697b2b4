//! The segment tags in use, with one driver each whatever name reaches it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use nivis_core::range::{DEFAULT_STEP, Lookups, Ordering, Rules, Verdict};
use nivis_core::time::MonoMs;
use nivis_core::{Error, Result, bail};

use super::ledger::Forfeits;
use super::orderings::Recorded;
use super::{CounterKind, Plan, RangeDriver, Stored, Stride, Wish, now};
use crate::host::pool::Pool;
use crate::host::wait::lock;
use crate::state::{Region, Watch};
use crate::store::Store;

/// How long a failed listing is the answer to those who would repeat it.
const LISTING_PAUSE_MS: i64 = 1000;

/// What the counters of one `Nivis` share.
pub(crate) struct Ranges {
    region: Option<Region>,
    /// Whether Leaf's nodes may take ranges from the same tags.
    is_beside_leaf: bool,
    pool: Arc<Pool>,
    tags: Mutex<HashMap<String, Arc<RangeDriver>>>,
    lookups: Mutex<Lookups>,
    /// Held while the tags are listed. It keeps the last failure to do so.
    listing: Mutex<Option<(MonoMs, Error)>>,
}

impl Plan {
    /// A configured segment's defaults.
    pub const SEGMENT: Self = Self {
        rules: Rules {
            ordering: Ordering::Trend,
            step: None,
            max_step: None,
            end: i64::MAX,
            create: true,
        },
        start: 1,
        step: DEFAULT_STEP,
        stride: None,
    };
}

impl Ranges {
    pub fn new(region: Option<Region>, is_beside_leaf: bool) -> Self {
        Self {
            region,
            is_beside_leaf,
            pool: Arc::new(Pool::for_counters()),
            tags: Mutex::default(),
            lookups: Mutex::default(),
            listing: Mutex::default(),
        }
    }

    /// The values that a counter with this plan issues here: those of its own stride that belong to
    /// the region. This does not touch the store.
    pub fn stride(&self, kind: CounterKind, plan: &Plan) -> Result<Stride> {
        let stride = plan.stride.unwrap_or_default().within(self.region)?;
        if !stride.is_plain() && kind == CounterKind::Segment && self.is_beside_leaf {
            bail!(
                Config,
                "Leaf issues every value of the tags that it shares, so they cannot have an \
                 increment or be in a region; stop Leaf, and remove the `[leaf]` table or set \
                 `segment = false` in it"
            );
        }
        if !stride.is_plain() && stride.index(plan.start) >= stride.rules(plan.rules).end {
            bail!(
                Config,
                "it counts from {} to {}, and with {stride} none of those values is its own; use \
                 a lower start, a smaller increment or a wider {{seq}}",
                plan.start,
                plan.rules.end - 1
            );
        }
        Ok(stride)
    }

    /// A driver that its caller keeps track of.
    pub fn driver(&self, stored: Stored) -> Arc<RangeDriver> {
        RangeDriver::new(stored, self.pool.clone())
    }

    /// Where the desks of one ledger leave the numbers that nobody took.
    pub fn forfeits(&self, watch: Arc<Watch>) -> Arc<Forfeits> {
        Forfeits::new(watch, self.pool.clone())
    }

    /// The driver of `tag`. Without a plan it follows the store, and never makes the counter.
    pub fn open_tag(
        &self,
        watch: Arc<Watch>,
        tag: &str,
        plan: Option<Plan>,
    ) -> Result<Arc<RangeDriver>> {
        if let Some(driver) = self.tag(tag) {
            return Ok(driver);
        }
        let (kind, wish) = (CounterKind::Segment, plan.map(Wish::from).unwrap_or_default());
        let Recorded { ordering, stride, .. } = wish.record(&watch.store, kind, tag)?;
        let rules = Rules { ordering, create: false, ..Plan::SEGMENT.rules };
        let plan = Plan { stride: Some(stride), ..plan.unwrap_or(Plan { rules, ..Plan::SEGMENT }) };
        let stride = self.stride(kind, &plan)?;
        let make = || self.driver(Stored::new(watch, kind, tag.to_owned(), plan, stride));
        Ok(lock(&self.tags).entry(tag.to_owned()).or_insert_with(make).clone())
    }

    pub fn tag(&self, tag: &str) -> Option<Arc<RangeDriver>> {
        lock(&self.tags).get(tag).cloned()
    }

    pub fn tags(&self) -> Vec<String> {
        lock(&self.tags).keys().cloned().collect()
    }

    /// Lets the next [`open_tag`](Self::open_tag) make a new driver, and returns the old one.
    pub fn forget(&self, tag: &str) -> Option<Arc<RangeDriver>> {
        lock(&self.tags).remove(tag)
    }

    /// Whether `tag` can be refused without asking the store.
    pub fn is_unknown(&self, tag: &str) -> bool {
        self.tag(tag).is_none() && lock(&self.lookups).peek(tag, now()) == Verdict::Unknown
    }

    /// Whether the store has `tag`. May block, but costs the store little however often it is called.
    pub fn exists(&self, store: &Store, tag: &str) -> Result<bool> {
        if self.tag(tag).is_some() {
            return Ok(true);
        }
        loop {
            let verdict = lock(&self.lookups).check(tag, now());
            match verdict {
                Verdict::Listed => return Ok(true),
                Verdict::Unknown => return Ok(false),
                Verdict::List => self.list(store, tag)?,
                Verdict::LookUp => {
                    let found = store.counter(CounterKind::Segment, tag)?.is_some();
                    lock(&self.lookups).looked_up(tag, found, now());
                    return Ok(found);
                }
            }
        }
    }

    /// Fetches the listing that `tag` needs, unless another caller just has.
    fn list(&self, store: &Store, tag: &str) -> Result<()> {
        let mut failed = lock(&self.listing);
        if lock(&self.lookups).peek(tag, now()) != Verdict::List {
            return Ok(());
        }
        if let Some((_, cause)) = failed.as_ref().filter(|(at, _)| now() - *at < LISTING_PAUSE_MS) {
            return Err(cause.clone());
        }
        let rows = store.counters(CounterKind::Segment);
        let rows = rows.inspect_err(|cause| *failed = Some((now(), cause.clone())))?;
        lock(&self.lookups).listed(rows.into_iter().map(|row| row.name), now());
        Ok(())
    }

    /// Makes a tag that this process added known at once, even during a flood.
    pub fn added(&self, tag: &str) {
        lock(&self.lookups).added(tag);
    }
}
