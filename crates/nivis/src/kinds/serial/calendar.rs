//! A serial's calendar: `year_starts` and `reset`, and the limits on a document's date.

use nivis_core::calendar::{Reset, YearStart};
use nivis_core::pattern::{CLASSIC_SERIAL, Pattern, Purpose};
use nivis_core::time::{UnixMs, parse_duration};
use nivis_core::zone::Zone;
use nivis_core::{Date, Result, bail};

use crate::config::Section;
use crate::kinds::definition::{RESET, YEAR_STARTS};

pub(crate) const DAY_MS: i64 = 86_400_000;
/// Reaches every day of a year that has just ended.
const DEFAULT_BACKDATE_DAYS: i32 = 366;
/// Twice this is less than the hundred years after which `{yy}` comes round.
const MAX_DAYS: i32 = 18_000;

/// Reads `pattern`, `year_starts` and `reset`.
pub(super) fn read_pattern(section: &mut Section<'_>) -> Result<Pattern> {
    let parse = |text: &str| Pattern::parse(text, Purpose::Serial);
    let pattern = section.parsed("pattern", parse)?.map_or_else(|| parse(CLASSIC_SERIAL), Ok)?;
    let year_starts = section.parsed(YEAR_STARTS, YearStart::parse)?.unwrap_or(YearStart::JANUARY);
    let mut pattern = pattern.with_recorded(year_starts, None);
    let reset = section.choice(RESET, &Reset::ALL)?;
    if let Some(reset) = reset {
        pattern = pattern.with_reset(reset).map_err(|problem| section.error(RESET, problem))?;
    }
    if pattern.is_fiscal() {
        Ok(pattern)
    } else if year_starts == YearStart::JANUARY || reset.is_some() {
        let reset = pattern.reset();
        Ok(pattern.with_recorded(YearStart::JANUARY, reset))
    } else {
        let problem =
            "it would be ignored; put {FY} or {Q} in the pattern, or set reset = \"year\"";
        Err(section.error(YEAR_STARTS, problem))
    }
}

/// How many days a document's date may lie before today, and after it.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    back: i32,
    pub ahead: i32,
}

impl Limits {
    pub fn read(section: &mut Section<'_>) -> Result<Self> {
        let days = |text: &str| {
            let ms = i64::try_from(parse_duration(text)?.as_millis()).unwrap_or(i64::MAX);
            match i32::try_from(ms / DAY_MS) {
                Ok(days @ ..=MAX_DAYS) if ms % DAY_MS == 0 => Ok(days),
                _ => bail!(Config, "{text:?} does not fit; use whole days, from 0 to {MAX_DAYS}d"),
            }
        };
        Ok(Self {
            back: section.parsed("max_backdate", days)?.unwrap_or(DEFAULT_BACKDATE_DAYS),
            ahead: section.parsed("max_postdate", days)?.unwrap_or(0),
        })
    }

    /// Refuses a `date` that is too far from `now`.
    pub fn check(self, date: Date, now: UnixMs, zone: &Zone) -> Result<()> {
        let today = Date::at(now, zone)?;
        let (first, last) = (today.plus_days(-self.back), today.plus_days(self.ahead));
        if !(first..=last).contains(&date) {
            let (side, key) =
                if date < first { ("back", "max_backdate") } else { ("ahead", "max_postdate") };
            bail!(
                InvalidInput,
                "the date {date} is too far {side}, as today is {today} in {zone}; give one from \
                 {first} to {last}, or raise `{key}`"
            );
        }
        date.demand_this_century()
    }
}
