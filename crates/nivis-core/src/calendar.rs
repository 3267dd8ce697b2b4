//! Days, and the periods that the calendar groups them into.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::time::UnixMs;
use crate::zone::{Zone, timestamp};
use crate::{Error, Result, bail, error};

/// A day of the calendar, in no time zone. It reads and prints as `2026-03-31`.
///
/// ```
/// # use nivis_core::Date;
/// assert_eq!("2026-03-31".parse(), Date::new(2026, 3, 31));
/// assert!(Date::new(2026, 2, 29).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Date(pub(crate) civil::Date);

impl Date {
    /// The day with these numbers.
    ///
    /// # Errors
    ///
    /// If there is no such day, or its year is not from 1000 to 9000.
    pub fn new(year: u16, month: u8, day: u8) -> Result<Self> {
        match civil::Date::new(year.cast_signed(), month.cast_signed(), day.cast_signed()) {
            Ok(date) if (1000..=9000).contains(&year) => Ok(Self(date)),
            _ => bail!(
                InvalidInput,
                "there is no date {year:04}-{month:02}-{day:02} in the years 1000 to 9000; give \
                 the year, the month and the day, like 2026-03-31"
            ),
        }
    }

    /// Refuses a day whose fiscal year or week could be misread from a year of two digits.
    #[doc(hidden)]
    pub fn demand_this_century(self) -> Result<()> {
        if !(2001..=2098).contains(&self.0.year()) {
            bail!(InvalidInput, "the date {self} does not fit; give one in the years 2001 to 2098");
        }
        Ok(())
    }

    /// The day that the clocks of `zone` show at `time`.
    #[doc(hidden)]
    pub fn at(time: UnixMs, zone: &Zone) -> Result<Self> {
        Ok(Self(zone.tz().to_datetime(timestamp(time)?).date()))
    }

    /// The first instant of this day in `zone`.
    ///
    /// # Errors
    ///
    /// If the zone skipped the whole day.
    #[doc(hidden)]
    pub fn start(self, zone: &Zone) -> Result<UnixMs> {
        let start = zone.tz().to_timestamp(self.0.into()).map(|it| UnixMs(it.as_millisecond()));
        match start {
            Ok(start) if Self::at(start, zone)? == self => Ok(start),
            _ => bail!(InvalidInput, "{zone} has no day {self}; use the day before or after"),
        }
    }

    /// The day that is so many later, or earlier if `days` is negative.
    #[doc(hidden)]
    #[must_use]
    pub fn plus_days(self, days: i32) -> Self {
        Self(plus_days(self.0, days.into()))
    }
}

impl FromStr for Date {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_digit_or_dash = |(at, byte): (usize, u8)| {
            if at == 4 || at == 7 { byte == b'-' } else { byte.is_ascii_digit() }
        };
        let numbers =
            || Some((text[..4].parse().ok()?, text[5..7].parse().ok()?, text[8..].parse().ok()?));
        match (text.len() == 10 && text.bytes().enumerate().all(is_digit_or_dash)).then(numbers) {
            Some(Some((year, month, day))) => Self::new(year, month, day),
            _ => bail!(InvalidInput, "{} is not a date; write it like 2026-03-31", excerpt(text)),
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for Date {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Date> for String {
    fn from(date: Date) -> Self {
        date.to_string()
    }
}

/// The month and the day on which each fiscal year begins. It reads and prints as `04-01`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct YearStart {
    month: i8,
    day: i8,
}

impl YearStart {
    /// That of the calendar year.
    pub const JANUARY: Self = Self { month: 1, day: 1 };

    /// Reads `MM-DD`. Every month must have that day, so that every quarter can begin on it.
    pub fn parse(text: &str) -> Result<Self> {
        match format!("2001-{text}").parse() {
            Ok(Date(date)) if date.day() <= 28 => Ok(Self { month: date.month(), day: date.day() }),
            _ => bail!(
                Config,
                "{} does not fit; write the month and a day from 01 to 28, like \"04-01\"",
                excerpt(text)
            ),
        }
    }

    /// The year in which the fiscal year of `day` began, and how many whole months ago that was.
    pub(crate) fn place(self, day: civil::Date) -> (i16, i8) {
        let months = day.month() - self.month - i8::from(day.day() < self.day);
        if months < 0 { (day.year() - 1, months + 12) } else { (day.year(), months) }
    }

    /// The days around `day`, when each year is cut into parts of so many `months`.
    fn part(self, day: civil::Date, months: i8) -> Range<civil::Date> {
        let (year, elapsed) = self.place(day);
        let after = |count: i8| {
            let month = self.month - 1 + count;
            civil::Date::new(year + i16::from(month / 12), month % 12 + 1, self.day)
                .unwrap_or(civil::Date::MAX)
        };
        let first = elapsed - elapsed % months;
        after(first)..after(first + months)
    }
}

impl fmt::Display for YearStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}-{:02}", self.month, self.day)
    }
}

/// When a serial's count starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// At no time.
    Never,
    /// With each fiscal year.
    Year,
    /// With each quarter of the fiscal year.
    Quarter,
    /// With each month of the calendar.
    Month,
    /// On each Monday.
    Week,
    /// At each midnight.
    Day,
}

impl Reset {
    /// Each with its word in the configuration.
    pub const ALL: [(&str, Self); 6] = [
        ("never", Self::Never),
        ("year", Self::Year),
        ("quarter", Self::Quarter),
        ("month", Self::Month),
        ("week", Self::Week),
        ("day", Self::Day),
    ];

    /// The one that prints as `word`.
    pub fn parse(word: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find_map(|(its, reset)| (its == word).then_some(reset));
        found.ok_or_else(|| error!(Config, "reset {} is unknown; upgrade nivis", excerpt(word)))
    }

    /// The days that are counted together with `day`.
    pub(crate) fn days(self, day: civil::Date, year_starts: YearStart) -> Range<civil::Date> {
        match self {
            Self::Never => civil::Date::MIN..civil::Date::MAX,
            Self::Year => year_starts.part(day, 12),
            Self::Quarter => year_starts.part(day, 3),
            Self::Month => YearStart::JANUARY.part(day, 1),
            Self::Week => {
                let monday = plus_days(day, -i64::from(day.weekday().to_monday_zero_offset()));
                monday..plus_days(monday, 7)
            }
            Self::Day => day..plus_days(day, 1),
        }
    }
}

impl fmt::Display for Reset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].0)
    }
}

pub(crate) fn plus_days(day: civil::Date, days: i64) -> civil::Date {
    day.saturating_add(SignedDuration::from_hours(days * 24))
}

/// `local` read as if it were in UTC, so that local times can be subtracted.
pub(crate) fn local_ms(local: impl Into<DateTime>) -> i64 {
    let since = local.into().duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    since.as_secs() * 1000 + i64::from(since.subsec_millis())
}
