//! The date fields of a pattern.

use std::ops::Range;

use jiff::civil::{Date, DateTime};

use crate::calendar::{Reset, YearStart, plus_days};
use crate::time::UnixMs;
use crate::zone::Zone;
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
    FiscalYear,
    ShortFiscalYear,
    FiscalEnd,
    ShortFiscalEnd,
    Quarter,
    WeekYear,
    Week,
}

use DateField::*;

impl DateField {
    pub(super) const ALL: [Self; 18] = [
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
        FiscalYear,
        ShortFiscalYear,
        FiscalEnd,
        ShortFiscalEnd,
        Quarter,
        WeekYear,
        Week,
    ];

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
            FiscalYear => "FY",
            ShortFiscalYear => "fy",
            FiscalEnd => "FY+1",
            ShortFiscalEnd => "fy+1",
            Quarter => "Q",
            WeekYear => "GGGG",
            Week => "ww",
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
            FiscalYear | ShortFiscalYear => "fiscal year",
            FiscalEnd | ShortFiscalEnd => "next fiscal year",
            Quarter => "quarter",
            WeekYear => "year of the week",
            Week => "week",
        }
    }

    pub(super) fn width(self) -> usize {
        match self {
            FiscalYear | FiscalEnd => 4,
            ShortFiscalEnd => 2,
            _ => self.token().len(),
        }
    }

    pub(super) fn is_time_of_day(self) -> bool {
        self.depth() > Day.depth()
    }

    pub(super) fn is_fiscal(self) -> bool {
        matches!(self, FiscalYear | ShortFiscalYear | FiscalEnd | ShortFiscalEnd | Quarter)
    }

    pub(super) fn is_for_serials_only(self) -> bool {
        self.is_fiscal() || matches!(self, WeekYear | Week)
    }

    /// How fine the field is, from 0 for a year to 6 for fractions of a second.
    pub(super) fn depth(self) -> u8 {
        match self {
            Year | ShortYear | WeekYear => 0,
            FiscalYear | ShortFiscalYear | FiscalEnd | ShortFiscalEnd => 0,
            Quarter | Month | Week => 1,
            Day | DayOfYear => 2,
            Hour => 3,
            Minute => 4,
            Second => 5,
            Tenths | Hundredths | Millis => 6,
        }
    }

    /// How long one value lasts, if that is a day or less.
    pub(super) fn length_ms(self) -> Option<i64> {
        Some(match self {
            Day | DayOfYear => 86_400_000,
            Hour => 3_600_000,
            Minute => 60_000,
            Second => 1000,
            Tenths => 100,
            Hundredths => 10,
            Millis => 1,
            _ => return None,
        })
    }

    /// What the field prints at a local time, whose year must not be negative.
    pub(super) fn value(self, local: DateTime, year_starts: YearStart) -> u64 {
        let fiscal_year = || year_starts.place(local.date()).0;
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
            FiscalYear => fiscal_year(),
            ShortFiscalYear => fiscal_year() % 100,
            FiscalEnd => fiscal_year() + 1,
            ShortFiscalEnd => (fiscal_year() + 1) % 100,
            Quarter => (year_starts.place(local.date()).1 / 3 + 1).into(),
            WeekYear => local.date().iso_week_date().year(),
            Week => local.date().iso_week_date().week().into(),
        };
        value.unsigned_abs().into()
    }

    /// The days around `day` on which it prints the same, unless it is a time of day.
    pub(super) fn days(self, day: Date, year_starts: YearStart) -> Option<Range<Date>> {
        Some(match self {
            Year | ShortYear => Reset::Year.days(day, YearStart::JANUARY),
            FiscalYear | ShortFiscalYear | FiscalEnd | ShortFiscalEnd => {
                Reset::Year.days(day, year_starts)
            }
            Quarter => Reset::Quarter.days(day, year_starts),
            Month => Reset::Month.days(day, year_starts),
            Week => Reset::Week.days(day, year_starts),
            WeekYear => {
                let (monday, week) = (Week.days(day, year_starts)?.start, day.iso_week_date());
                let first = plus_days(monday, -7 * i64::from(week.week() - 1));
                first..plus_days(first, 7 * i64::from(week.weeks_in_year()))
            }
            Day | DayOfYear => Reset::Day.days(day, year_starts),
            Hour | Minute | Second | Tenths | Hundredths | Millis => return None,
        })
    }

    /// `day` if it prints `wanted` then. Otherwise a later day, before which it does not.
    pub(super) fn seek(self, wanted: u64, day: Date, year_starts: YearStart) -> Date {
        let short = wanted.cast_signed() - self.value(day.into(), year_starts).cast_signed();
        let end_of = |field: Self| field.days(day, year_starts).map_or(day, |days| days.end);
        match (self, short) {
            (_, 0) => day,
            (Day | DayOfYear, 1..) => plus_days(day, short),
            (Month, 1..) => plus_days(end_of(Month), 28 * (short - 1)),
            (Week, 1..) => plus_days(end_of(Week), 7 * (short - 1)),
            (Day, _) => end_of(Month),
            (DayOfYear | Month, _) => end_of(Year),
            (Week, _) => end_of(WeekYear),
            _ => end_of(self),
        }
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
