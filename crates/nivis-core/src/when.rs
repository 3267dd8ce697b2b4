//! Times as people type them, and as they read them.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, Timestamp};

use crate::decode::clean;
use crate::text::excerpt;
use crate::time::UnixMs;
use crate::zone::Zone;
use crate::{Error, Result, bail, error};

/// Every millisecond that a typed time covers: a date is a whole day, `14:30` a whole minute.
///
/// A time without an offset is in `zone`.
pub fn parse(text: &str, zone: &TimeZone, now: UnixMs) -> Result<RangeInclusive<UnixMs>> {
    let text = clean(text)?;
    if text.eq_ignore_ascii_case("now") {
        return Ok(now..=now);
    }
    if let Some(range) = unix(&text) {
        return range;
    }
    let (date, rest) = date(&text)?;
    let rest = rest.trim_start_matches([' ', 'T', 't', ',']);
    if rest.is_empty() {
        let start = |date: Date| zone.to_timestamp(date.into()).map(ms);
        let day = start(date).and_then(|first| Ok(first..=start(date.tomorrow()?)? - 1));
        return day.map_err(|_| unreadable(&text));
    }
    let (time, span_ms, suffix) = time(rest).ok_or_else(|| unreadable(&text))?;
    let zone = match suffix.trim() {
        "" => zone.clone(),
        // Names without a slash are abbreviations like CST, which mean several zones.
        own => match Zone::parse(own) {
            Ok(zone) if own.contains('/') || zone.tz().to_fixed_offset().is_ok() => {
                zone.tz().clone()
            }
            _ => return Err(unreadable(&text)),
        },
    };
    let start = instant(&text, date.to_datetime(time), &zone)?;
    Ok(start..=start + (span_ms - 1))
}

fn ms(time: Timestamp) -> UnixMs {
    UnixMs(time.as_millisecond())
}

fn unreadable(text: &str) -> Error {
    error!(
        Config,
        "{} is not a time; write one like 2026-03-14, \"2026-03-14 09:30\" or \
         2026-03-14T09:30:00+08:00, or Unix seconds or milliseconds",
        excerpt(text)
    )
}

/// Unix time from 1973 to 2286, where the number of digits tells the unit.
fn unix(text: &str) -> Option<Result<RangeInclusive<UnixMs>>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let number: i64 = whole.parse().ok().filter(|_| whole.bytes().all(|b| b.is_ascii_digit()))?;
    let (fraction_ms, span_ms) = fraction_of_second(fraction)?;
    let start = match (whole.len(), fraction) {
        (10, "") if calendar(whole).is_some() => return Some(Err(calendar_or_unix(text))),
        (12, "") if calendar(&whole[..10]).is_some() => return Some(Err(calendar_or_unix(text))),
        (9 | 10, _) => UnixMs(number * 1000 + fraction_ms),
        (12 | 13, "") => return Some(Ok(UnixMs(number)..=UnixMs(number))),
        _ => return None,
    };
    Some(Ok(start..=start + (span_ms - 1)))
}

/// Ten digits as `yyyyMMddHH` in this century.
fn calendar(digits: &str) -> Option<Date> {
    let is_hour = digits[8..].parse::<u8>().is_ok_and(|hour| hour < 24);
    digits[..8].parse().ok().filter(|_| is_hour && digits.starts_with("20"))
}

fn calendar_or_unix(text: &str) -> Error {
    error!(
        Config,
        "{text} is ambiguous: it may be a date and a time of day, or Unix time; write it like \
         \"{}-{}-{} {}:00\", or as 13 digits of Unix milliseconds",
        &text[..4],
        &text[4..6],
        &text[6..8],
        &text[8..10]
    )
}

/// The digits after a decimal point, as milliseconds and as the span that the last digit covers.
fn fraction_of_second(digits: &str) -> Option<(i64, i64)> {
    digits.bytes().try_fold((0, 1000), |(ms, span), b| {
        let digit = i64::from(char::from(b).to_digit(10)?);
        Some(if span == 1 { (ms, 1) } else { (ms + digit * span / 10, span / 10) })
    })
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The date at the start of `text`, and what follows it.
fn date(text: &str) -> Result<(Date, &str)> {
    const MARKS: [char; 5] = ['-', '/', '.', '年', '月'];
    let split = || {
        let (a, rest) = digits(text);
        if matches!(a.len(), 8 | 14) {
            return Some(([&a[..4], &a[4..6], &a[6..8]], &text[8..]));
        }
        let (b, rest) = digits(rest.strip_prefix(MARKS)?);
        let (c, rest) = digits(rest.strip_prefix(MARKS)?);
        Some(([a, b, c], rest.strip_prefix('日').unwrap_or(rest)))
    };
    let Some(([a, b, c], rest)) = split() else {
        return named_month(text).ok_or_else(|| unreadable(text));
    };
    let date = |year: &str, month: &str, day: &str| {
        Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
    };
    let date = match (a.len(), c.len(), date(c, b, a), date(c, a, b)) {
        (4, ..) => date(a, b, c),
        (_, 4, Some(day_first), Some(month_first)) if day_first != month_first => bail!(
            Config,
            "{} is ambiguous: it may be {day_first} or {month_first}; write the one you mean",
            excerpt(text)
        ),
        (_, 4, day_first, month_first) => day_first.or(month_first),
        _ => bail!(
            Config,
            "{} is ambiguous without a four-digit year; write the date like 2026-03-14",
            excerpt(text)
        ),
    };
    let date = date.ok_or_else(|| {
        error!(Config, "{} is not on the calendar; write year, month and day", excerpt(text))
    })?;
    Ok((date, rest))
}

/// `14 Mar 2026` or `March 14, 2026`.
fn named_month(text: &str) -> Option<(Date, &str)> {
    let end = text.match_indices(' ').nth(2).map_or(text.len(), |(at, _)| at);
    let words = text[..end].replace(',', "");
    let formats = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
    let date = formats.iter().find_map(|format| Date::strptime(format, &words).ok())?;
    (date.year() >= 1000).then_some((date, &text[end..]))
}

/// A time of day, the span that its last digit covers, and what follows it.
fn time(text: &str) -> Option<(Time, i64, &str)> {
    let (first, rest) = digits(text);
    let (hour, minute, second, rest) = if first.len() == 6 {
        (&first[..2], &first[2..4], Some(&first[4..]), rest)
    } else {
        let (minute, rest) = digits(rest.strip_prefix(':')?);
        let (second, after) = rest.strip_prefix(':').map(digits).unzip();
        (first, minute, second, after.unwrap_or(rest))
    };
    let (fraction, rest) = match rest.strip_prefix(['.', ',']) {
        Some(rest) if second.is_some() => digits(rest),
        _ => ("", rest),
    };
    let (fraction_ms, span_ms) = fraction_of_second(fraction)?;
    let (mut hour, mut rest): (i8, _) = (hour.parse().ok()?, rest.trim_start());
    if let Some((half, after)) = rest.split_at_checked(2)
        && let Some(half) = ["am", "pm"].iter().position(|name| half.eq_ignore_ascii_case(name))
    {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + if half == 0 { 0 } else { 12 })?;
        rest = after;
    }
    let time =
        Time::new(hour, minute.parse().ok()?, second.unwrap_or("0").parse().ok()?, 0).ok()?;
    let time = time.checked_add(Span::new().milliseconds(fraction_ms)).ok()?;
    Some((time, if second.is_some() { span_ms } else { 60_000 }, rest))
}

fn instant(text: &str, local: DateTime, zone: &TimeZone) -> Result<UnixMs> {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => {
            offset.to_timestamp(local).map(ms).map_err(|_| unreadable(text))
        }
        AmbiguousOffset::Fold { before, after } => bail!(
            Config,
            "{} is ambiguous: the clocks went back and showed it twice; add the offset, \
             {before} for the first time or {after} for the second",
            excerpt(text)
        ),
        AmbiguousOffset::Gap { .. } => bail!(
            Config,
            "{} did not happen: the clocks skipped it; give another time, or add an offset",
            excerpt(text)
        ),
    }
}

/// `time` on the clocks of `zone`, unless it is off the calendar.
pub fn local(time: UnixMs, zone: &TimeZone) -> Option<String> {
    let zoned = Timestamp::from_millisecond(time.0).ok()?.to_zoned_datetime(zone.clone());
    let name = zone.iana_name().map(|name| format!(" {name}")).unwrap_or_default();
    Some(format!("{}{name}", zoned.strftime("%F %T%.3f %:z")))
}
