//! The long numbers that are not IDs: clock readings, dates, cards, identity numbers and amounts.

use std::ops::Range;

use jiff::civil::{Date, Time};

use super::super::DAY_MS;
use super::label::Label;
use crate::text::{CheckDigit, Form};
use crate::time::UnixMs;

const YEAR_MS: i64 = 365 * DAY_MS;

/// Clocks whose readings are as long as IDs, each with its units in a millisecond and its
/// milliseconds before 1970: Unix microseconds and nanoseconds, .NET's ticks and Windows's file times.
const CLOCKS: [(u64, i64); 4] =
    [(1000, 0), (1_000_000, 0), (10_000, 62_135_596_800_000), (10_000, 11_644_473_600_000)];

/// Most Snowflake generators start each millisecond at a low sequence, in the last twelve bits,
/// where a clock has any value. Below the first limit a number is taken for an ID even if it could be
/// a reading of the last year, and below the second if it could be an older one.
const LOW_SEQUENCES: [u64; 2] = [8, 128];

const UNITS: [&str; 7] = ["ns", "µs", "bytes", "wei", "元", "纳秒", "字节"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Id,
    /// An ID or a timestamp.
    Doubtful,
    Other,
}

/// Judges the integer `id` at `span`, which holds a plausible time by a layout that `is_known` or guessed.
pub(super) fn judge(
    text: &str,
    span: Range<usize>,
    id: u64,
    label: Label,
    is_known: bool,
    now: UnixMs,
) -> Verdict {
    let digits = &text[span.clone()];
    let is_date = spells_time(digits, now);
    // Nineteen digits that begin like a date are also the Snowflake IDs of early 2026.
    if (is_date && digits.len() < 19) || is_identity_number(digits, label == Label::Id) {
        return Verdict::Other;
    }
    if label == Label::Id {
        return Verdict::Id;
    }
    let ages = CLOCKS.map(|(per_ms, offset)| now.0 - ((id / per_ms).cast_signed() - offset));
    let is_within = |ahead: i64, back: i64| ages.iter().any(|age| (-ahead..back).contains(age));
    let limit = if label == Label::Time && (is_date || is_within(5 * YEAR_MS, 25 * YEAR_MS))
        || is_card(digits)
        || id.is_multiple_of(100_000)
    {
        return Verdict::Other;
    } else if is_date {
        0
    } else if is_within(30 * DAY_MS, YEAR_MS) {
        LOW_SEQUENCES[0]
    } else if !is_known && is_within(0, 10 * YEAR_MS) {
        LOW_SEQUENCES[1]
    } else {
        return Verdict::Id;
    };
    let opens_log_line = text[span.end..].strip_prefix(']').unwrap_or(&text[span.end..]);
    let opens_log_line = span.start <= 1 && opens_log_line.starts_with(' ');
    // A clock that counts microseconds leaves three zeros in its nanoseconds.
    let is_id = id % 4096 < limit && !id.is_multiple_of(1000) && !opens_log_line;
    if is_id { Verdict::Id } else { Verdict::Doubtful }
}

/// Whether the number at `span` is part of a fraction, or has a sign, a currency or a unit.
pub(super) fn is_quantity(text: &str, span: Range<usize>) -> bool {
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let digit = |c: char| c.is_ascii_digit();
    let is_fraction = before.strip_suffix('.').is_some_and(|whole| whole.ends_with(digit))
        || after.strip_prefix('.').is_some_and(|fraction| fraction.starts_with(digit));
    let is_signed = before.strip_suffix(['-', '+']).is_some_and(|rest| {
        rest.is_empty() || rest.ends_with([' ', '=', ':', '(', '[', ',', '"', '\''])
    });
    let unit = after.strip_prefix(' ').unwrap_or(after);
    let has_unit = UNITS.iter().filter_map(|it| unit.strip_prefix(it)).any(|rest| {
        !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || matches!(c, '=' | '_' | ':'))
    });
    is_fraction || is_signed || has_unit || before.ends_with(['$', '€', '£', '¥', '￥'])
}

/// The date that eight digits spell.
fn date(digits: &str) -> Option<Date> {
    Date::new(digits[..4].parse().ok()?, digits[4..6].parse().ok()?, digits[6..8].parse().ok()?)
        .ok()
}

/// Whether `digits` begin with `yyyyMMddHHmmss`, from 2000 to about next year.
fn spells_time(digits: &str, now: UnixMs) -> bool {
    let spelled = || {
        let part = |at: usize| digits.get(at..at + 2)?.parse().ok();
        Time::new(part(8)?, part(10)?, part(12)?, 0).ok().and(date(digits))
    };
    spelled().is_some_and(|date| (2000..=1971 + now.0 / YEAR_MS).contains(&i64::from(date.year())))
}

/// A Chinese resident's number: a place, a date of birth, a count and a check digit.
fn is_identity_number(digits: &str, must_check: bool) -> bool {
    let born = || date(&digits[6..]).is_some_and(|date| (1900..2050).contains(&date.year()));
    let remainder = || digits.bytes().fold(0, |sum, digit| (sum * 2 + digit - b'0') % 11);
    digits.len() == 18 && born() && (!must_check || remainder() == 1)
}

fn is_card(digits: &str) -> bool {
    let is_issued = matches!(
        (digits.len(), digits.as_bytes()),
        (15, [b'3', b'4' | b'7', ..]) | (16, [b'2'..=b'6', ..]) | (17..=19, [b'6', b'2', ..])
    );
    is_issued && Form { check: Some(CheckDigit::Luhn), ..Form::default() }.read(digits).is_ok()
}

/// Whether a word of letters and digits is an international bank account number.
pub(super) fn is_iban(word: &str) -> bool {
    let rotated = word.chars().skip(4).chain(word.chars().take(4));
    let push = |rest: u32, value: u32| (rest * if value < 10 { 10 } else { 100 } + value) % 97;
    word.bytes().take_while(u8::is_ascii_uppercase).count() == 2
        && rotated.filter_map(|c| c.to_digit(36)).fold(0, push) == 1
}
