//! The date fields of a pattern and the periods they divide time into.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use crate::time::UnixMs;
use crate::zone::{Zone, timestamp};
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DateField {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Tenths,
    Hundredths,
    Millis,
}

use DateField::*;

impl DateField {
    pub(super) const ALL: [Self; 11] =
        [Year, ShortYear, Month, Day, DayOfYear, Hour, Minute, Second, Tenths, Hundredths, Millis];

    pub(super) fn token(self) -> &'static str {
        match self {
            Year => "yyyy",
            ShortYear => "yy",
            Month => "MM",
            Day => "dd",
            DayOfYear => "DDD",
            Hour => "HH",
            Minute => "mm",
            Second => "ss",
            Tenths => "S",
            Hundredths => "SS",
            Millis => "SSS",
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Year | ShortYear => "year",
            Month => "month",
            Day => "day",
            DayOfYear => "day of the year",
            Hour => "hour",
            Minute => "minute",
            Second => "second",
            Tenths | Hundredths | Millis => "fraction of a second",
        }
    }

    pub(super) fn width(self) -> usize {
        self.token().len()
    }

    /// How fine the field is, from 0 for a year to 6 for fractions of a second.
    pub(super) fn depth(self) -> u8 {
        match self {
            Year | ShortYear => 0,
            Month => 1,
            Day | DayOfYear => 2,
            Hour => 3,
            Minute => 4,
            Second => 5,
            Tenths | Hundredths | Millis => 6,
        }
    }

    /// How long one value lasts, where that is constant.
    pub(super) fn length_ms(self) -> Option<i64> {
        Some(match self {
            Year | ShortYear | Month => return None,
            Day | DayOfYear => 86_400_000,
            Hour => 3_600_000,
            Minute => 60_000,
            Second => 1000,
            Tenths => 100,
            Hundredths => 10,
            Millis => 1,
        })
    }

    /// What the field prints at a local time, whose year must not be negative.
    pub(super) fn value(self, local: DateTime) -> u64 {
        let value = match self {
            Year => local.year(),
            ShortYear => local.year() % 100,
            Month => local.month().into(),
            Day => local.day().into(),
            DayOfYear => local.day_of_year(),
            Hour => local.hour().into(),
            Minute => local.minute().into(),
            Second => local.second().into(),
            Tenths => local.millisecond() / 100,
            Hundredths => local.millisecond() / 10,
            Millis => local.millisecond(),
        };
        value.unsigned_abs().into()
    }

    pub(super) fn period(self, zone: &Zone, now: UnixMs) -> Result<Range<UnixMs>> {
        let instant = timestamp(now)?;
        let offset = zone.tz().to_offset(instant);
        let (start, length_ms) = match self.length_ms() {
            Some(length_ms) => {
                let local_ms = now.0 + i64::from(offset.seconds()) * 1000;
                (now - local_ms.rem_euclid(length_ms), length_ms)
            }
            None => {
                let local = offset.to_datetime(instant);
                let (first, days) = match self {
                    Month => (local.date().first_of_month(), local.days_in_month().into()),
                    _ => (local.date().first_of_year(), local.days_in_year()),
                };
                let elapsed = local.duration_since(first.at(0, 0, 0, 0));
                let elapsed_ms = elapsed.as_secs() * 1000 + i64::from(elapsed.subsec_millis());
                (now - elapsed_ms, i64::from(days) * 86_400_000)
            }
        };
        let ms = |time: Timestamp| UnixMs(time.as_millisecond());
        let last_change = zone.tz().preceding(timestamp(now + 1)?).next();
        let next_change = zone.tz().following(instant).next();
        let end = start + length_ms;
        Ok(last_change.map_or(start, |change| start.max(ms(change.timestamp())))
            ..next_change.map_or(end, |change| end.min(ms(change.timestamp()))))
    }
}

pub(super) fn finest(fields: impl Iterator<Item = DateField>) -> Option<DateField> {
    fields.max_by_key(|field| field.depth())
}

/// The coarsest field that `fields` lack between the year and their finest.
pub(super) fn first_missing(fields: &[DateField]) -> Option<DateField> {
    let deepest = finest(fields.iter().copied()).map_or(0, DateField::depth);
    let covered = |wanted: DateField| {
        fields.iter().any(|f| f.depth() == wanted.depth() || (*f, wanted) == (DayOfYear, Month))
    };
    [Year, Month, Day, Hour, Minute, Second]
        .into_iter()
        .find(|field| field.depth() <= deepest && !covered(*field))
}

pub(super) fn new_year(year: i16, zone: &Zone) -> Result<UnixMs> {
    Date::new(year, 1, 1)
        .and_then(|date| zone.tz().to_timestamp(date.at(0, 0, 0, 0)))
        .map(|time| UnixMs(time.as_millisecond()))
        .map_err(|_| error!(Config, "the year {year} is outside the calendar"))
}
