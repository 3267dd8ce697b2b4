//! Periods: the stretches of time in which a serial keeps to one counter for each key.
//!
//! 1. By default a period lasts while the pattern prints the same date, and its counter is named by
//!    that text. One text then always comes from one counter.
//! 2. With a [`Reset`], the counter is named by the text of the period's first day. That is accepted
//!    only if the printed date tells the period, so one text still comes from one counter.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{self, DateTime};

use super::date::DateField;
use super::{Key, Pattern, Stem};
use crate::calendar::{Date, Reset, YearStart, local_ms, plus_days};
use crate::time::UnixMs;
use crate::zone::{Zone, timestamp};
use crate::{Result, bail};

/// These years hold every kind of year after every kind that it can follow, and some of them twice.
pub(super) const EVERY_KIND_OF_YEAR: Range<civil::Date> =
    civil::date(2000, 1, 1)..civil::date(2030, 1, 1);

impl Pattern {
    /// This pattern with the settings that a definition has recorded, which were checked then.
    #[must_use]
    pub fn with_recorded(self, year_starts: YearStart, reset: Option<Reset>) -> Self {
        Self { year_starts, reset, ..self }
    }

    /// This pattern, counting from the start at each `reset`. One that the pattern implies is dropped.
    ///
    /// # Errors
    ///
    /// If two periods could print the same date, and so the same numbers.
    pub fn with_reset(self, reset: Reset) -> Result<Self> {
        let mut is_implied = self.dates().all(|field| !field.is_time_of_day());
        let mut first_printed = HashMap::new();
        let (mut day, end) = (EVERY_KIND_OF_YEAR.start, EVERY_KIND_OF_YEAR.end);
        while day < end {
            let period = reset.days(day, self.year_starts);
            let first = *first_printed.entry(self.date_on(day)).or_insert(day);
            if !period.contains(&first) {
                bail!(
                    Config,
                    "{self} prints the same date on {first} and on {day}, so a count that starts \
                     again each {reset} would repeat its numbers; put {} in the pattern",
                    self.tokens_for(reset)
                );
            }
            let alike = self.days_alike(day);
            is_implied &= alike.start <= period.start && period.end <= alike.end;
            day = alike.end.min(period.end);
        }
        Ok(Self { reset: Some(reset).filter(|_| !is_implied), ..self })
    }

    fn tokens_for(&self, reset: Reset) -> &'static str {
        let is_fiscal = self.year_starts != YearStart::JANUARY;
        match reset {
            Reset::Year if is_fiscal => "{FY}",
            Reset::Never | Reset::Year => "{yyyy}",
            Reset::Quarter => "{FY} and {Q}",
            Reset::Month => "{yyyy} and {MM}",
            Reset::Week => "{GGGG} and {ww}",
            Reset::Day => "{yyyy}, {MM} and {dd}",
        }
    }

    /// When its count starts again, unless that is whenever it prints another date.
    pub fn reset(&self) -> Option<Reset> {
        self.reset
    }

    /// When its fiscal year begins.
    pub fn year_starts(&self) -> YearStart {
        self.year_starts
    }

    /// Whether the start of the fiscal year decides anything that it prints or counts.
    pub fn is_fiscal(&self) -> bool {
        matches!(self.reset, Some(Reset::Year | Reset::Quarter))
            || self.dates().any(DateField::is_fiscal)
    }

    /// Why a day alone does not settle the date that it prints, if it does not.
    pub fn why_undatable(&self) -> Option<&'static str> {
        match self.finest() {
            None => Some("prints no date"),
            Some(field) => field.is_time_of_day().then_some("prints the time of day"),
        }
    }

    /// Whether its count never starts again.
    pub fn has_one_period(&self) -> bool {
        self.finest().is_none() || self.reset == Some(Reset::Never)
    }

    /// Whether each period has a name of its own and an end.
    pub fn has_dated_periods(&self) -> bool {
        let sample = self.values_at(civil::date(2001, 6, 15).into());
        self.reset != Some(Reset::Never) && self.counted_days(&sample).is_some()
    }

    /// The name of the counter for `key` at `time`. Without a [reset](Self::reset), that is its
    /// [`stem`](Self::stem).
    pub fn counter_stem(&self, zone: &Zone, time: UnixMs, key: Key<'_>) -> Result<Stem> {
        let local = self.printable(zone, time, 0)?;
        let dated = match self.reset {
            None => Some(local),
            Some(Reset::Never) => None,
            Some(reset) => Some(reset.days(local.date(), self.year_starts).start.into()),
        };
        Ok(self.fill(dated, 0, key))
    }

    /// The counter behind the numbers that print `stem`, if this pattern prints it and has a reset.
    pub fn counter_behind(&self, stem: &str) -> Option<Stem> {
        let (fields, values) = self.split(stem, true).ok()?;
        let (reset, day) = (self.reset?, self.first_day_with(&values, None)?);
        let first = (reset != Reset::Never).then(|| self.days_of_period(day).start.into());
        Some(self.fill(first, 0, self.key(fields.key.as_deref()).ok()?))
    }

    /// The day after the period whose counter is named `stem`, if that is one of this pattern's stems
    /// and tells its period.
    pub fn end_of_stem(&self, stem: &str) -> Option<Date> {
        let (_, values) = self.split(stem, true).ok()?;
        self.counted_days(&values).map(|days| Date(days.end))
    }

    /// The first day of the period that `day` begins in.
    pub fn first_day(&self, day: Date) -> Date {
        Date(self.days_of_period(day.0).start)
    }

    /// The instants around `now` that count on the same counter as it does.
    ///
    /// A period is cut where the zone's clocks change, so two neighbours may share a counter. One
    /// that never ends is all of time.
    pub fn period(&self, zone: &Zone, now: UnixMs) -> Result<Range<UnixMs>> {
        if self.reset == Some(Reset::Never) || self.finest().is_none() {
            return Ok(UnixMs(i64::MIN)..UnixMs(i64::MAX));
        }
        let instant = timestamp(now)?;
        let local = zone.tz().to_datetime(instant);
        let (span, local_now) = (self.local_period(local), local_ms(local));
        let (start, end) = (now - (local_now - span.start), now + (span.end - local_now));
        let ms = |time: Timestamp| UnixMs(time.as_millisecond());
        let last_change = zone.tz().preceding(timestamp(now + 1)?).next();
        let next_change = zone.tz().following(instant).next();
        Ok(last_change.map_or(start, |change| start.max(ms(change.timestamp())))
            ..next_change.map_or(end, |change| end.min(ms(change.timestamp()))))
    }

    /// A time before which no clock called for the counter of `now`. Without a year, dates come round.
    pub fn first_printed(&self, zone: &Zone, now: UnixMs) -> Result<UnixMs> {
        let local = self.printable(zone, now, 0)?;
        let start = timestamp(UnixMs(self.local_period(local).start)).ok();
        let start = start.filter(|_| self.counted_days(&self.values_at(local)).is_some());
        let start = start.and_then(|start| {
            zone.tz().to_ambiguous_timestamp(Zone::UTC.tz().to_datetime(start)).earlier().ok()
        });
        Ok(UnixMs(start.map_or(i64::MIN, Timestamp::as_millisecond)))
    }

    /// The period of `local`, in [`local_ms`].
    fn local_period(&self, local: DateTime) -> Range<i64> {
        match self.tick_ms().filter(|_| self.reset.is_none()) {
            Some(tick_ms) => {
                let start = local_ms(local) - local_ms(local).rem_euclid(tick_ms);
                start..start + tick_ms
            }
            None => {
                let days = self.days_of_period(local.date());
                local_ms(days.start)..local_ms(days.end)
            }
        }
    }

    fn days_of_period(&self, day: civil::Date) -> Range<civil::Date> {
        self.reset.map_or_else(|| self.days_alike(day), |reset| reset.days(day, self.year_starts))
    }

    /// The days of the one period in which these values are printed, if there is just one.
    fn counted_days(&self, values: &[(DateField, u64)]) -> Option<Range<civil::Date>> {
        match self.reset {
            None => self.only_days(values),
            Some(Reset::Never) => None,
            Some(_) => self.first_day_with(values, None).map(|day| self.days_of_period(day)),
        }
    }

    /// The days around `day` on which no field changes, apart from the time of day.
    pub(super) fn days_alike(&self, day: civil::Date) -> Range<civil::Date> {
        let each = self.dates().filter_map(|field| field.days(day, self.year_starts));
        each.fold(civil::Date::MIN..civil::Date::MAX, |a, b| a.start.max(b.start)..a.end.min(b.end))
    }

    /// The days on which `values` are printed, if they name one unbroken stretch of time.
    pub(super) fn only_days(&self, values: &[(DateField, u64)]) -> Option<Range<civil::Date>> {
        year_near(values)?;
        let days = self.days_alike(self.first_day_with(values, None)?);
        let depths = || self.dates().filter(|field| field.is_time_of_day()).map(DateField::depth);
        let is_whole = depths().max().is_none_or(|deepest| {
            days.end == plus_days(days.start, 1)
                && usize::from(deepest - DateField::Day.depth()) == depths().count()
        });
        (is_whole && self.first_day_with(values, Some(days.end)).is_none()).then_some(days)
    }

    /// The first day that prints `values`, or the first such day `from` one on.
    pub(super) fn first_day_with(
        &self,
        values: &[(DateField, u64)],
        from: Option<civil::Date>,
    ) -> Option<civil::Date> {
        let new_year = |year| civil::Date::new(year, 1, 1).unwrap_or(civil::Date::MAX);
        let years = year_near(values)
            .map_or(EVERY_KIND_OF_YEAR, |year| new_year((year - 1).max(0))..new_year(year + 2));
        let mut day = from.unwrap_or(years.start);
        while day < years.end {
            let skips = values.iter().map(|(field, it)| field.seek(*it, day, self.year_starts));
            match skips.max().filter(|later| *later > day) {
                Some(later) => day = later,
                None => return Some(day),
            }
        }
        None
    }

    fn values_at(&self, local: DateTime) -> Vec<(DateField, u64)> {
        self.dates().map(|field| (field, field.value(local, self.year_starts))).collect()
    }

    fn date_on(&self, day: civil::Date) -> Vec<u64> {
        self.dates().map(|field| field.value(day.into(), self.year_starts)).collect()
    }
}

/// A year that is at most one away from that of a day with these values, if they have a year.
fn year_near(values: &[(DateField, u64)]) -> Option<i16> {
    let years = values.iter().filter(|(field, _)| field.depth() == 0);
    let (field, value) =
        years.max_by_key(|(field, _)| (field.width(), *field != DateField::ShortFiscalEnd))?;
    let year = i16::try_from(*value).ok()? + if field.width() == 2 { 2000 } else { 0 };
    Some(year - i16::from(matches!(field, DateField::FiscalEnd | DateField::ShortFiscalEnd)))
}
