//! Serials: a pattern filled with a date, a key and the next value of a counter.
//!
//! Each rendered text has its own counter. Nothing is ever reset, so there is no race at midnight:
//! a node whose clock still shows yesterday goes on with yesterday's counter.

mod keys;
mod strides;

use std::fmt;
use std::sync::{Arc, Mutex};

use nivis_core::Result;
use nivis_core::decode::Decoded;
use nivis_core::pattern::{CLASSIC_SERIAL, Pattern, Purpose, Stem};
use nivis_core::range::{DEFAULT_MAX_STEP, Ordering, Rules};
use nivis_core::time::UnixMs;
use nivis_core::zone::Zone;

use self::keys::Keys;
use super::{Counted, Needs, Recipe, Space};
use crate::config::Section;
use crate::generator::Source;
use crate::grant::closed;
use crate::grant::range::{CounterKind, Plan, RangeDriver, Recent, Series, Stored, Stride, Wish};
use crate::host::wait::{BoxFuture, Wait, block_on, lock};
use crate::kinds::Context;
use crate::kinds::definition::{Definition, SEPARATE};
use crate::state::Watch;
use crate::{Generator, Ids, State, Status};

/// People read serials and each restart drops a range, so trend ranges start small.
const DEFAULT_STEP: i64 = 100;
/// By default no range takes more than one part in this many of a period.
const MIN_RANGES_PER_PERIOD: i64 = 100;

/// A generator of dated numbers that count from 1 in each period, for each key. Clones share it.
///
/// ```
/// use nivis::{ManualClock, Nivis, Settings, UnixMs};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let url = format!("sqlite:{}/ids.db", folder.path().display());
/// let invoices = Settings::kind("serial")
///     .set("pattern", "FP{yyyy}{MM}{dd}-{key}-{seq:6}")
///     .set("timezone", "Asia/Shanghai");
/// let clock = ManualClock::new(UnixMs(1_798_156_800_000));
/// let nivis = Nivis::builder().store(&url).clock(clock).generator("invoices", invoices).open()?;
///
/// let invoices = nivis.serial("invoices")?;
/// assert_eq!(invoices.next_id(Some("SH"))?, "FP20261225-SH-000001");
/// assert_eq!(invoices.next_id(Some("SH"))?, "FP20261225-SH-000002");
/// assert_eq!(invoices.next_id(Some("BJ"))?, "FP20261225-BJ-000001");
/// # Ok::<(), nivis::Error>(())
/// ```
///
/// # Errors
///
/// As for a [`Segment`](crate::Segment). A full period is [`Exhausted`](crate::ErrorKind::Exhausted),
/// and a key that is missing, malformed or not among its `keys` is
/// [`InvalidInput`](crate::ErrorKind::InvalidInput).
#[derive(Clone)]
pub struct Serial(Generator);

impl Serial {
    /// One number. `key` fills the pattern's `{key}`; without one, `default_key` does.
    pub fn next_id(&self, key: Option<&str>) -> Result<String> {
        self.0.next_id(key)
    }

    /// Like [`next_id`](Self::next_id), but yields where that would block.
    pub async fn next_id_async(&self, key: Option<&str>) -> Result<String> {
        let mut number = [String::new()];
        self.fill_async(key, &mut number).await?;
        Ok(std::mem::take(&mut number[0]))
    }

    /// Replaces `numbers` with new, rising ones, all of one period. After an error, use none.
    pub fn fill(&self, key: Option<&str>, numbers: &mut [String]) -> Result<()> {
        block_on(self.fill_with(key, numbers, Wait::blocking(self.0.timeout())))
    }

    /// Like [`fill`](Self::fill), but yields where that would block.
    pub async fn fill_async(&self, key: Option<&str>, numbers: &mut [String]) -> Result<()> {
        self.fill_with(key, numbers, Wait::yielding(self.0.timeout())).await
    }

    async fn fill_with(&self, key: Option<&str>, numbers: &mut [String], wait: Wait) -> Result<()> {
        if !numbers.is_empty() {
            let mut ids = Ids::new();
            self.0.issue_with(numbers.len(), key, &mut ids, wait).await?;
            numbers.iter_mut().zip(ids.iter()).for_each(|(number, id)| *number = id.to_string());
        }
        Ok(())
    }

    /// Whether it can issue, and its fullest counter of the current period.
    pub fn status(&self) -> Status {
        self.0.status()
    }

    pub(crate) fn new(generator: Generator) -> Result<Self> {
        generator.source::<SerialSource>("serial")?;
        Ok(Self(generator))
    }
}

impl fmt::Debug for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Serial({:?})", self.0.name())
    }
}

#[derive(Clone)]
pub(crate) struct SerialRecipe {
    pub pattern: Pattern,
    zone: Zone,
    keys: Keys,
    is_separate: bool,
    pub plan: Plan,
}

pub(super) fn read(section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    let parse = |text: &str| Pattern::parse(text, Purpose::Serial);
    let pattern = section.parsed("pattern", parse)?.map_or_else(|| parse(CLASSIC_SERIAL), Ok)?;
    let zone = section.parsed("timezone", Zone::parse)?.unwrap_or(Zone::UTC);
    let keys = Keys::read(section, &pattern)?;
    let is_separate = section.boolean(SEPARATE)?.unwrap_or(false);
    let end = i64::try_from(pattern.max_sequence() + 1).unwrap_or(i64::MAX);
    let max_step = (end / MIN_RANGES_PER_PERIOD).clamp(1, DEFAULT_MAX_STEP);
    let step = DEFAULT_STEP.min(max_step);
    let rules = Rules {
        ordering: Ordering::Strict,
        step: Some(step),
        max_step: Some(max_step),
        end,
        create: true,
    };
    let plan = Plan { rules, start: 1, step, stride: None }.read(section)?;
    Ok(Box::new(SerialRecipe { pattern, zone, keys, is_separate, plan }))
}

impl SerialRecipe {
    /// The key with which a request at `time` reaches `counter`. It is empty if there is none.
    pub fn key_of(&self, counter: &str, time: UnixMs) -> Option<String> {
        let stem = Space::stem_in(counter)?;
        let number = stem.replace("{}", &self.pattern.max_sequence().to_string());
        let key = self.pattern.read(&number, &self.zone).ok()?.key;
        (self.stem(time, key.as_deref()).ok()?.to_string() == stem).then(|| key.unwrap_or_default())
    }

    /// The text, and so the counter, for `key` at `time`.
    pub fn stem(&self, time: UnixMs, key: Option<&str>) -> Result<Stem> {
        self.pattern.stem(&self.zone, time, 0, self.keys.checked(&self.pattern, key)?)
    }

    /// A time before which the date of `now` was never printed.
    pub fn first_printed(&self, now: UnixMs) -> UnixMs {
        self.pattern.first_printed(&self.zone, now).unwrap_or(UnixMs(i64::MIN))
    }
}

impl Recipe for SerialRecipe {
    fn needs(&self) -> Needs {
        Needs::Counters
    }

    fn definition(&self) -> Result<Definition> {
        let plain =
            Definition::default().with("pattern", &self.pattern).with("timezone", &self.zone);
        Ok(if self.is_separate { plain.with(SEPARATE, true) } else { plain })
    }

    fn start(&self, _name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        let watch = context.stores.watch()?;
        let kind = CounterKind::Serial;
        let recorded = Wish::from(self.plan).record(&watch.store, kind, &space.name)?;
        let plan = Plan { stride: Some(recorded.stride), ..self.plan };
        let stride = context.ranges.stride(kind, &plan)?;
        let recent = Mutex::new(Some(Recent::default()));
        let (recipe, space, context) = (self.clone(), space.clone(), context.clone());
        Ok(Arc::new(SerialSource { recipe, space, stride, context, watch, recent }))
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        self.pattern.decode(text, &self.zone)
    }

    fn counted(&self) -> Option<Counted<'_>> {
        Some(Counted::Serial(self))
    }
}

struct SerialSource {
    recipe: SerialRecipe,
    space: Space,
    stride: Stride,
    context: Arc<Context>,
    watch: Arc<Watch>,
    /// `None` once closed.
    recent: Mutex<Option<Recent<Stem, RangeDriver>>>,
}

impl SerialSource {
    async fn write(
        &self,
        count: usize,
        key: Option<&str>,
        out: &mut String,
        wait: Wait,
    ) -> Result<()> {
        self.context.host.process.check()?;
        let now = self.context.host.clock.wall();
        let stem = self.recipe.stem(now, key)?;
        let make = || self.driver(&stem, key, now);
        let driver = lock(&self.recent).as_mut().ok_or_else(closed)?.get(&stem, now, make);
        let mut written = Ok(());
        let write = |values: Series| {
            for value in values.iter() {
                written = written.clone().and(stem.write(value, out));
                out.push('\n');
            }
        };
        driver.take(count, wait, write).await?;
        written
    }

    fn driver(&self, stem: &Stem, key: Option<&str>, now: UnixMs) -> Arc<RangeDriver> {
        let (plan, since) = (&self.recipe.plan, self.recipe.first_printed(now));
        let name = self.space.serial_counter(stem);
        let stored = Stored::new(self.watch.clone(), CounterKind::Serial, name, *plan, self.stride);
        self.context.ranges.driver(stored.since(since).on_made(keys::case_watch(self, key, now)))
    }

    fn current(&self) -> Result<Vec<Arc<RangeDriver>>> {
        self.context.host.process.check()?;
        let period =
            self.recipe.pattern.period(&self.recipe.zone, self.context.host.clock.wall())?;
        let recent = lock(&self.recent);
        let entries = recent.as_ref().ok_or_else(closed)?.entries();
        let current = entries.filter(|entry| period.contains(&entry.used_at));
        Ok(current.map(|entry| entry.driver.clone()).collect())
    }
}

impl Source for SerialSource {
    fn issue<'a>(
        &'a self,
        count: usize,
        key: Option<&'a str>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.write(count, key, out.lines_mut(), wait))
    }

    fn status(&self) -> Status {
        let current = match self.current() {
            Ok(current) => current,
            Err(problem) => return Status::of(Err(problem)),
        };
        let trouble = |status: &Status| {
            let fullness = status.counter.as_ref().map_or(0.0, |counter| counter.fullness);
            (status.state == State::Unavailable, status.problem.is_some(), fullness.to_bits())
        };
        let statuses = current.iter().map(|driver| driver.status());
        let mut worst = statuses.max_by_key(trouble).unwrap_or_default();
        // One key that is full or has fallen leaves the others working.
        let local = worst.problem.as_ref().is_some_and(|problem| !problem.kind().is_retryable());
        if local && self.recipe.pattern.has_key() {
            worst.state = State::Degraded;
        }
        worst
    }

    fn close(&self) {
        let recent = lock(&self.recent).take();
        recent.iter().flat_map(Recent::entries).for_each(|entry| entry.driver.close());
    }
}
