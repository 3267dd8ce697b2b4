//! How a time, a worker id, a sequence and a gene share the bits of one integer.
//!
//! Every [`Layout`] is checked when it is made, so these hold from then on:
//!
//! 1. The fields are adjacent, end at bit 0 and take at most 64 bits.
//! 2. Names are unique, and one of them is `time`.
//! 3. [`Layout::compose`] gives an ID that is not negative as an `i64` and that
//!    [`Layout::decompose`] takes back to the same parts, or it gives an error.

mod field;
mod kinship;
mod presets;

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

pub use field::{Field, Role};
use presets::{PRESETS, Preset, TWITTER_EPOCH_MS};

use crate::error::nearest;
use crate::time::{UnixMs, format_duration};
use crate::{Error, Result, bail, error};

const MAX_TICK_MS: i64 = 86_400_000;
const YEAR_MS: i64 = 365 * 86_400_000;
/// 9999-01-01T00:00:00Z. A later epoch must have been written in a unit finer than milliseconds.
const MAX_EPOCH_MS: i64 = 253_370_764_800_000;

/// The fields of an ID, and the meaning of its time field: that counts *ticks*, of a fixed length,
/// since an instant called the *epoch*. A *preset* is a well-known layout that has a name.
///
/// Two layouts are equal when their fields, epoch and tick are, whatever preset they came from.
///
/// ```
/// use nivis_core::layout::Layout;
///
/// let layout = Layout::parse("leaf")?;
/// let parts = layout.decompose(1169786042799259000)?;
/// assert_eq!(parts.time.to_string(), "2019-09-06T01:35:00.834Z");
/// assert_eq!((parts.worker, parts.sequence), (39, 3448));
/// assert_eq!(layout.compose(parts)?, 1169786042799259000);
/// # Ok::<(), nivis_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Layout {
    fields: Arc<[Field]>,
    epoch: UnixMs,
    tick_ms: i64,
    time: Field,
    preset: Option<&'static Preset>,
}

/// The values that an ID is made of. A part that the layout has no field for is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Parts {
    /// The start of the ID's tick.
    pub time: UnixMs,
    /// All worker fields together, the highest field in the highest bits.
    pub worker: u64,
    /// The ID's place within its tick.
    pub sequence: u64,
    /// The low bits of the sharding key.
    pub gene: u64,
}

impl Layout {
    /// Reads a preset's name, or fields from the high bit: `time:41,worker:10,sequence:12`.
    ///
    /// A field list counts milliseconds from Twitter's epoch unless a tick or epoch is set.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.contains([':', ',']) {
            return Self::new(text, UnixMs(TWITTER_EPOCH_MS), 1, None);
        }
        let name = text.to_ascii_lowercase().replace('_', "-");
        if let Some(preset) = PRESETS.iter().find(|preset| preset.name == name) {
            return Self::of(preset);
        }
        let names = PRESETS.iter().map(|preset| preset.name);
        let hint = nearest(text, names.clone()).map(|name| format!(" (did you mean {name:?}?)"));
        bail!(
            Config,
            "unknown layout {text:?}{}; use one of {}, or list fields from the high bit, like \
             \"time:41,worker:10,sequence:12\"",
            hint.unwrap_or_default(),
            names.collect::<Vec<_>>().join(", ")
        )
    }

    /// Every preset, the default first.
    pub fn presets() -> impl Iterator<Item = Self> {
        PRESETS.iter().map(|preset| Self::of(preset).expect("presets are valid"))
    }

    fn of(preset: &'static Preset) -> Result<Self> {
        Self::new(preset.fields, UnixMs(preset.epoch_ms), preset.tick_ms, Some(preset))
    }

    fn new(
        list: &str,
        epoch: UnixMs,
        tick_ms: i64,
        preset: Option<&'static Preset>,
    ) -> Result<Self> {
        let fields = field::parse_list(list).map_err(|e| e.context(format!("layout {list:?}")))?;
        let Some(time) = fields.iter().find(|field| field.role() == Role::Time).cloned() else {
            bail!(Config, "layout {list:?} has no field named \"time\"; add one, like \"time:41\"");
        };
        Ok(Self { fields: fields.into(), epoch, tick_ms, time, preset })
    }

    /// The same fields, counted from another instant.
    pub fn with_epoch(mut self, epoch: UnixMs) -> Result<Self> {
        if !(0..=MAX_EPOCH_MS).contains(&epoch.0) {
            bail!(
                Config,
                "epoch {} is outside the years 1970 to 9998; write it in Unix milliseconds, like \
                 {TWITTER_EPOCH_MS}",
                epoch.0
            );
        }
        self.epoch = epoch;
        Ok(self)
    }

    /// The same fields, with another unit of time: whole milliseconds, up to a day.
    pub fn with_tick(mut self, tick: Duration) -> Result<Self> {
        let whole = tick.subsec_nanos().is_multiple_of(1_000_000);
        match i64::try_from(tick.as_millis()) {
            Ok(ms @ 1..=MAX_TICK_MS) if whole => self.tick_ms = ms,
            _ => bail!(
                Config,
                "tick {tick:?} is not a whole number of milliseconds from 1ms to 1d; \
                 use one like \"1ms\", \"10ms\" or \"1s\""
            ),
        }
        Ok(self)
    }

    /// The preset that this layout began as. Its epoch and tick may have been changed since.
    pub fn preset(&self) -> Option<&'static str> {
        self.preset.map(|preset| preset.name)
    }

    /// Where the preset comes from, in a few words.
    #[doc(hidden)]
    pub fn about(&self) -> Option<&'static str> {
        self.preset.map(|preset| preset.about)
    }

    /// What to know before trusting a decoded time of this preset.
    #[doc(hidden)]
    pub fn caveat(&self) -> Option<&'static str> {
        self.preset.and_then(|preset| preset.caveat)
    }

    /// The preset's name, or else the field list.
    pub fn name(&self) -> String {
        self.preset().map_or_else(|| self.to_string(), str::to_owned)
    }

    /// The instant at which the time field is 0.
    pub fn epoch(&self) -> UnixMs {
        self.epoch
    }

    /// The unit of the time field.
    pub fn tick_ms(&self) -> i64 {
        self.tick_ms
    }

    /// The first instant that does not fit: the time field is full, or would reach the sign bit.
    pub fn end(&self) -> UnixMs {
        let span = i128::from(self.time.max_positive()) + 1;
        self.epoch + i64::try_from(span * i128::from(self.tick_ms)).unwrap_or(i64::MAX)
    }

    /// The fields, from the high bit.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The field with this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name() == name)
    }

    fn with_role(&self, role: Role) -> impl DoubleEndedIterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.role() == role)
    }

    fn bits_of(&self, role: Role) -> u32 {
        self.with_role(role).map(Field::bits).sum()
    }

    /// The width of all fields together.
    pub fn bits(&self) -> u32 {
        self.fields[0].shift() + self.fields[0].bits()
    }

    /// The largest ID that [`compose`](Self::compose) gives.
    pub fn max_id(&self) -> u64 {
        u64::MAX >> (64 - self.bits().min(63))
    }

    /// How many worker ids there are; 1 without a worker field.
    pub fn worker_count(&self) -> u64 {
        1 << self.bits_of(Role::Worker)
    }

    /// How many IDs one worker can make in one tick.
    pub fn sequence_count(&self) -> u64 {
        1 << self.bits_of(Role::Sequence)
    }

    /// The position of the sequence's lowest bit.
    #[doc(hidden)]
    pub fn sequence_shift(&self) -> u32 {
        self.with_role(Role::Sequence).next().map_or(0, Field::shift)
    }

    /// The width of the gene; 0 without one.
    pub fn gene_bits(&self) -> u32 {
        self.bits_of(Role::Gene)
    }

    /// Whether time is the highest field, so that IDs of all workers sort by time.
    pub fn sorts_by_time(&self) -> bool {
        self.fields[0].role() == Role::Time
    }

    /// Whether a generator can use this layout. [`check_issuable`](Self::check_issuable) says why not.
    pub fn can_issue(&self) -> bool {
        self.obstacle().is_none()
    }

    fn obstacle(&self) -> Option<&'static str> {
        if self.preset.is_some_and(|preset| preset.decode_only) {
            Some("is for decoding only; choose another preset, such as \"twitter\"")
        } else if self.bits_of(Role::Sequence) == 0 {
            Some("has no field named \"sequence\"; add one, like \"sequence:12\"")
        } else if self.sequence_shift() > self.time.shift() {
            Some("has its sequence above its time, so IDs would not rise; put time first")
        } else if self.bits() == 64 && !self.sorts_by_time() {
            Some("would give negative IDs; leave out the sign bit, so that 63 bits remain")
        } else {
            None
        }
    }

    /// Checks that a generator can start on this layout at `now`.
    #[doc(hidden)]
    pub fn check_issuable(&self, now: UnixMs) -> Result<()> {
        if let Some(obstacle) = self.obstacle() {
            bail!(Config, "layout {:?} {obstacle}", self.name());
        }
        if now < self.epoch {
            bail!(
                Config,
                "epoch {} is in the future (it is now {now}); choose one in the past, or set the \
                 clock right",
                self.epoch
            );
        }
        self.ticks(now).map(drop)
    }

    /// A warning if the layout runs out within a year of `now`.
    #[doc(hidden)]
    pub fn end_warning(&self, now: UnixMs) -> Option<String> {
        let left_ms = self.end() - now;
        (1..=YEAR_MS).contains(&left_ms).then(|| {
            format!(
                "layout {:?} runs out in {}, at {}; {}",
                self.name(),
                format_duration(left_ms),
                self.end(),
                self.successor()
            )
        })
    }

    fn ticks(&self, time: UnixMs) -> Result<u64> {
        if time < self.epoch {
            bail!(
                Clock,
                "{time} is before the epoch {} of layout {:?}; check the clock and the epoch",
                self.epoch,
                self.name()
            );
        }
        if time >= self.end() {
            bail!(
                Exhausted,
                "layout {:?} ran out at {} ({} time bits of {} from {}), so {time} does not fit; {}",
                self.name(),
                self.end(),
                self.time.bits(),
                format_duration(self.tick_ms),
                self.epoch,
                self.successor()
            );
        }
        Ok(((time - self.epoch) / self.tick_ms).unsigned_abs())
    }

    /// Builds an ID from the tick that holds `parts.time`. A part that does not fit is an error.
    pub fn compose(&self, parts: Parts) -> Result<u64> {
        let id = (self.ticks(parts.time)? << self.time.shift())
            | self.spread(Role::Worker, parts.worker)?
            | self.spread(Role::Sequence, parts.sequence)?
            | self.spread(Role::Gene, parts.gene)?;
        if id > self.max_id() {
            bail!(
                InvalidInput,
                "field {:?} reaches the sign bit of layout {:?}; keep it at or below {}",
                self.fields[0].name(),
                self.name(),
                self.fields[0].max_positive()
            );
        }
        Ok(id)
    }

    fn spread(&self, role: Role, value: u64) -> Result<u64> {
        let (mut rest, mut id) = (value, 0);
        for field in self.with_role(role).rev() {
            id |= (rest & field.max()) << field.shift();
            rest >>= field.bits();
        }
        if rest != 0 {
            return Err(field::too_wide(role.name(), value, self.bits_of(role)));
        }
        Ok(id)
    }

    fn gather(&self, role: Role, id: u64) -> u64 {
        self.with_role(role).fold(0, |value, field| (value << field.bits()) | field.get(id))
    }

    /// The worker id in an ID, which is quicker to get than all its parts.
    #[inline]
    #[doc(hidden)]
    pub fn worker_of(&self, id: u64) -> u64 {
        self.gather(Role::Worker, id)
    }

    /// Takes an ID apart. An ID with bits above the highest field is an error.
    pub fn decompose(&self, id: u64) -> Result<Parts> {
        if id.checked_shr(self.bits()).is_some_and(|above| above != 0) {
            bail!(
                InvalidInput,
                "{id} is too large for layout {:?}, whose {} bits end at {}; \
                 check the ID, or name another layout",
                self.name(),
                self.bits(),
                self.max_id()
            );
        }
        let since_epoch = i128::from(self.time.get(id)) * i128::from(self.tick_ms);
        let time = i64::try_from(i128::from(self.epoch.0) + since_epoch).map_err(|_| {
            error!(
                InvalidInput,
                "the time in {id} is beyond any calendar in layout {:?}; check the ID and the tick",
                self.name()
            )
        })?;
        Ok(Parts {
            time: UnixMs(time),
            worker: self.worker_of(id),
            sequence: self.gather(Role::Sequence, id),
            gene: self.gather(Role::Gene, id),
        })
    }

    /// The smallest and largest ID of the ticks that hold `from` to `to`, both included.
    ///
    /// A range that reaches past the epoch or the end is cut there.
    pub fn bounds(&self, from: UnixMs, to: UnixMs) -> Result<RangeInclusive<u64>> {
        if !self.sorts_by_time() {
            bail!(
                InvalidInput,
                "layout {:?} has {:?} above its time, so a time range is not one range of IDs; \
                 filter on a time column instead",
                self.name(),
                self.fields[0].name()
            );
        }
        if from > to {
            bail!(InvalidInput, "the range starts at {from}, after its end at {to}; swap the two");
        }
        if to < self.epoch || from >= self.end() {
            bail!(
                InvalidInput,
                "no ID of layout {:?} lies between {from} and {to}: it runs from {} to {}",
                self.name(),
                self.epoch,
                self.end()
            );
        }
        let shift = self.time.shift();
        let first = self.ticks(from.max(self.epoch))? << shift;
        let last = self.ticks(to.min(self.end() - 1))? << shift;
        Ok(first..=last | ((1 << shift) - 1))
    }
}

/// The `twitter` preset.
impl Default for Layout {
    fn default() -> Self {
        Self::of(&PRESETS[0]).expect("presets are valid")
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        (&self.fields, self.epoch, self.tick_ms) == (&other.fields, other.epoch, other.tick_ms)
    }
}

impl Eq for Layout {}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// The field list, as [`Layout::parse`] reads it.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, field) in self.fields.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(f, "{comma}{}:{}", field.name(), field.bits())?;
        }
        Ok(())
    }
}
