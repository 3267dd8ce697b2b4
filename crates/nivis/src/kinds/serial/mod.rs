//! Serials: a pattern filled with a date, a key and the next value of a counter.
//!
//! Each period and key has its own counter. None is ever set back, so there is no race at midnight:
//! a node whose clock still shows yesterday goes on with yesterday's counter.

mod calendar;
mod keys;
mod ledger;
mod sharing;

use std::fmt;
use std::sync::{Arc, Mutex};

use nivis_core::calendar::YearStart;
use nivis_core::decode::Decoded;
use nivis_core::pattern::{Key, Pattern, Stem};
use nivis_core::range::{DEFAULT_MAX_STEP, Ordering, Rules};
use nivis_core::time::UnixMs;
use nivis_core::zone::Zone;
use nivis_core::{Date, Result, bail};

use self::calendar::{DAY_MS, Limits};
use self::keys::Keys;
use self::ledger::Clerk;
pub(crate) use self::ledger::check_note;
pub(crate) use self::sharing::Sharer;
use super::{Counted, Needs, Recipe, Space};
use crate::config::Section;
use crate::generator::Source;
use crate::grant::closed;
use crate::grant::range::{CounterKind, Plan, RangeDriver, Recent, Series, Stored, Stride, Wish};
use crate::host::wait::{BoxFuture, Wait, block_on, lock};
use crate::kinds::Context;
use crate::kinds::definition::{Definition, RESET, SEPARATE, YEAR_STARTS};
use crate::state::Watch;
use crate::{Details, Generator, Ids, State, Status};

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
/// [`InvalidInput`](crate::ErrorKind::InvalidInput). So is a date outside its limits.
#[derive(Clone)]
pub struct Serial(Generator);

impl Serial {
    /// One number. `key` fills the pattern's `{key}`; without one, `default_key` does.
    pub fn next_id(&self, key: Option<&str>) -> Result<String> {
        self.0.next_id(key)
    }

    /// Like [`next_id`](Self::next_id), but yields where that would block.
    pub async fn next_id_async(&self, key: Option<&str>) -> Result<String> {
        self.next_for_async(Details::new().key(key)).await
    }

    /// One number for a call that gives more than a key, such as the date of its document.
    pub fn next_for(&self, details: Details<'_>) -> Result<String> {
        block_on(self.next_with(details, Wait::blocking(self.0.timeout())))
    }

    /// Like [`next_for`](Self::next_for), but yields where that would block.
    pub async fn next_for_async(&self, details: Details<'_>) -> Result<String> {
        self.next_with(details, Wait::yielding(self.0.timeout())).await
    }

    async fn next_with(&self, details: Details<'_>, wait: Wait) -> Result<String> {
        let mut ids = Ids::new();
        self.0.issue_with(1, details, &mut ids, wait).await?;
        Ok(ids.iter().map(|id| id.to_string()).collect())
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
            self.0.issue_with(numbers.len(), Details::new().key(key), &mut ids, wait).await?;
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
    limits: Limits,
    pub is_separate: bool,
    pub has_ledger: bool,
    pub plan: Plan,
}

pub(super) fn read(section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    let (pattern, limits) = (calendar::read_pattern(section)?, Limits::read(section)?);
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
    let has_ledger = ledger::read(section, &plan)?;
    Ok(Box::new(SerialRecipe { pattern, zone, keys, limits, is_separate, has_ledger, plan }))
}

/// What one call prints, and what it counts on.
pub(crate) struct Stems {
    pub text: Stem,
    /// Names the counter. It differs from `text` only in a serial with a reset.
    pub counter: Stem,
    /// The instant whose date is printed.
    pub time: UnixMs,
}

impl SerialRecipe {
    /// The key with which a request at `time` reaches `counter`. It is empty if there is none.
    pub fn key_of(&self, counter: &str, time: UnixMs) -> Option<String> {
        let stem = Space::stem_in(counter)?;
        let key = self.pattern.key_in_stem(stem)?;
        let given = Some(key.as_str()).filter(|key| !key.is_empty());
        (self.counter_stem(time, given).ok()?.to_string() == stem).then_some(key)
    }

    fn counter_stem(&self, time: UnixMs, key: Option<&str>) -> Result<Stem> {
        self.stems(time, Details::new().key(key)).map(|stems| stems.counter)
    }

    /// The stems for a call at `now`, whose date may be any.
    pub fn stems(&self, now: UnixMs, details: Details<'_>) -> Result<Stems> {
        let Self { pattern, zone, .. } = self;
        if let Some((date, reason)) =
            details.date.and_then(|it| Some((it, pattern.why_undatable()?)))
        {
            bail!(
                InvalidInput,
                "the date {date} cannot be used, since {pattern} {reason}; leave it out"
            );
        }
        let time = details.date.map_or(Ok(now), |date| date.start(zone))?;
        self.stems_of(time, self.keys.checked(pattern, details.key)?)
    }

    /// The stems for any key that fits the pattern, whether or not `keys` allows it.
    pub fn stems_of(&self, time: UnixMs, key: Key<'_>) -> Result<Stems> {
        let Self { pattern, zone, .. } = self;
        let text = pattern.stem(zone, time, 0, key)?;
        let counter = match pattern.reset() {
            Some(_) => pattern.counter_stem(zone, time, key)?,
            None => text.clone(),
        };
        Ok(Stems { text, counter, time })
    }

    /// The stems for a call at `now`, whose date must lie within the limits.
    fn allowed_stems(&self, now: UnixMs, details: Details<'_>) -> Result<Stems> {
        let stems = self.stems(now, details)?;
        details.date.map_or(Ok(()), |date| self.limits.check(date, now, &self.zone)).map(|()| stems)
    }

    /// The day that its zone shows at `time`.
    pub fn date_at(&self, time: UnixMs) -> Result<Date> {
        Date::at(time, &self.zone)
    }

    /// How long before its period a counter can be used, for a document that is dated ahead.
    pub fn postdate_ms(&self) -> i64 {
        match i64::from(self.limits.ahead) {
            0 => 0,
            // The spare day covers any change of the zone's clocks.
            days => (days + 1) * DAY_MS,
        }
    }

    /// A time before which this serial had no use for the counter of `time`.
    pub fn first_printed(&self, time: UnixMs) -> UnixMs {
        let start = self.pattern.first_printed(&self.zone, time).map_or(i64::MIN, |start| start.0);
        UnixMs(start.saturating_sub(self.postdate_ms()))
    }
}

impl Recipe for SerialRecipe {
    fn needs(&self) -> Needs {
        Needs::Counters
    }

    fn definition(&self) -> Result<Definition> {
        let mut plain =
            Definition::default().with("pattern", &self.pattern).with("timezone", &self.zone);
        if let Some(reset) = self.pattern.reset() {
            plain = plain.with(RESET, reset);
        }
        if self.pattern.year_starts() != YearStart::JANUARY {
            plain = plain.with(YEAR_STARTS, self.pattern.year_starts());
        }
        Ok(if self.is_separate { plain.with(SEPARATE, true) } else { plain })
    }

    fn start(&self, _name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        let watch = context.stores.watch()?;
        self.check_recorded(&watch.store, space)?;
        let kind = CounterKind::Serial;
        let recorded = Wish::from(self.plan).record(&watch.store, kind, &space.name)?;
        let plan = Plan { stride: Some(recorded.stride), ..self.plan };
        let stride = context.ranges.stride(kind, &plan)?;
        let clerk = self.start_ledger(&watch, (space, recorded), context)?;
        let recent = Mutex::new(Some(Recent::default()));
        let (recipe, space, context) = (self.clone(), space.clone(), context.clone());
        Ok(Arc::new(SerialSource { recipe, space, stride, context, watch, recent, clerk }))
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
    /// With a ledger, this issues in place of the drivers.
    clerk: Option<Clerk>,
}

impl SerialSource {
    async fn write(
        &self,
        count: usize,
        details: Details<'_>,
        out: &mut String,
        wait: Wait,
    ) -> Result<()> {
        self.context.host.process.check()?;
        let now = self.context.host.clock.wall();
        if let Some(clerk) = &self.clerk {
            return Box::pin(clerk.write(self, (count, details, now), out, wait)).await;
        }
        let Stems { text: stem, counter, time } = self.recipe.allowed_stems(now, details)?;
        if details.date.is_some() {
            // A range that is held would otherwise go on serving a period that has been closed.
            self.watch.demand_unpruned(&self.space.serial_counter(&counter))?;
        }
        let make = || self.driver(&counter, details.key, time, now);
        let driver = lock(&self.recent).as_mut().ok_or_else(closed)?.get(&counter, time, make);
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

    fn driver(
        &self,
        stem: &Stem,
        key: Option<&str>,
        time: UnixMs,
        now: UnixMs,
    ) -> Arc<RangeDriver> {
        let (plan, since) = (&self.recipe.plan, self.recipe.first_printed(time));
        let name = self.space.serial_counter(stem);
        let stored = Stored::new(self.watch.clone(), CounterKind::Serial, name, *plan, self.stride);
        // An earlier period most likely has its counter, and is the only kind that can be pruned.
        let is_current =
            time >= now || self.recipe.counter_stem(now, key).is_ok_and(|it| it == *stem);
        let stored = stored.since(since).likely_new(is_current);
        self.context.ranges.driver(stored.on_made(keys::case_watch(self, key, time)))
    }

    fn current(&self) -> Result<Vec<Status>> {
        self.context.host.process.check()?;
        let period =
            self.recipe.pattern.period(&self.recipe.zone, self.context.host.clock.wall())?;
        let recent = lock(&self.recent);
        let entries = recent.as_ref().ok_or_else(closed)?.entries();
        let current = entries.filter(|entry| period.contains(&entry.used_at));
        let desks = self.clerk.iter().flat_map(|clerk| clerk.statuses(&period));
        Ok(current.map(|entry| entry.driver.status()).chain(desks).collect())
    }
}

impl Source for SerialSource {
    fn issue<'a>(
        &'a self,
        count: usize,
        details: Details<'a>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.write(count, details, out.lines_mut(), wait))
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
        let mut worst = current.into_iter().max_by_key(trouble).unwrap_or_default();
        // One key that is full or has fallen leaves the others working.
        let local = worst.problem.as_ref().is_some_and(|problem| !problem.kind().is_retryable());
        if local && self.recipe.pattern.has_key() {
            worst.state = State::Degraded;
        }
        if worst.state == State::Retired && self.recipe.pattern.has_key() {
            worst.state = State::Ready;
        }
        worst
    }

    fn has_ledger(&self) -> bool {
        self.clerk.is_some()
    }

    fn close(&self) {
        self.clerk.iter().for_each(Clerk::close);
        let recent = lock(&self.recent).take();
        recent.iter().flat_map(Recent::entries).for_each(|entry| entry.driver.close());
    }
}
