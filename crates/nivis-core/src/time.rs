//! Wall time and monotonic time, kept apart by type, and their text forms.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Result, bail, error};

/// Wall time in milliseconds since 1970-01-01T00:00:00Z. It prints as RFC 3339 in UTC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct UnixMs(pub i64);

/// Milliseconds on a clock that never steps, from an arbitrary origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MonoMs(pub i64);

/// Both clocks, read together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// The wall clock.
    pub wall: UnixMs,
    /// The monotonic clock.
    pub mono: MonoMs,
}

macro_rules! millisecond_arithmetic {
    ($time:ident) => {
        impl std::ops::Add<i64> for $time {
            type Output = Self;
            fn add(self, ms: i64) -> Self {
                Self(self.0.saturating_add(ms))
            }
        }
        impl std::ops::Sub<i64> for $time {
            type Output = Self;
            fn sub(self, ms: i64) -> Self {
                Self(self.0.saturating_sub(ms))
            }
        }
        impl std::ops::Sub for $time {
            type Output = i64;
            fn sub(self, earlier: Self) -> i64 {
                self.0.saturating_sub(earlier.0)
            }
        }
    };
}
millisecond_arithmetic!(UnixMs);
millisecond_arithmetic!(MonoMs);

/// Years past 9999, which a ULID can hold, get ISO 8601's leading `+`.
impl fmt::Display for UnixMs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The calendar repeats every 400 years.
        const CYCLE_MS: i64 = 146_097 * 86_400_000;
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) if self.0 > 0 => {
                let early = Self(self.0 % CYCLE_MS).to_string();
                let (year, rest) = early.split_at(4);
                match year.parse::<i64>().map_err(|_| fmt::Error)? + self.0 / CYCLE_MS * 400 {
                    year @ ..=9999 => write!(f, "{year}{rest}"),
                    year => write!(f, "+{year:06}{rest}"),
                }
            }
            Err(_) => write!(f, "Unix ms {}", self.0),
        }
    }
}

/// Numbers that were surely meant as Unix seconds: as milliseconds, they fall in early 1970.
const LOOKS_LIKE_SECONDS: std::ops::Range<i64> = 100_000_000..10_000_000_000;

/// Reads an epoch: Unix milliseconds, or RFC 3339 with an offset.
pub fn parse_epoch(text: &str) -> Result<UnixMs> {
    let text = text.trim();
    if let Ok(ms) = text.parse() {
        if LOOKS_LIKE_SECONDS.contains(&ms) {
            bail!(
                Config,
                "epoch {ms} looks like Unix seconds, since as milliseconds it is {}; write {ms}000, \
                 or RFC 3339 with an offset",
                UnixMs(ms)
            );
        }
        return Ok(UnixMs(ms));
    }
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(UnixMs(time.as_millisecond())),
        Err(_) if text.parse::<jiff::civil::DateTime>().is_ok() => bail!(
            Config,
            "epoch {text:?} has no offset, so hosts in different zones would read it differently; \
             write it like \"2024-01-01T00:00:00Z\" or \"2024-01-01T00:00:00+08:00\""
        ),
        Err(_) => bail!(
            Config,
            "epoch {text:?} is not a time; write Unix milliseconds or RFC 3339 with an offset, \
             like \"2024-01-01T00:00:00Z\""
        ),
    }
}

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Reads a duration such as `500ms`, `60s`, `5m`, `1h`, `7d` or `0`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let trimmed = text.trim();
    let digits = trimmed.bytes().take_while(u8::is_ascii_digit).count();
    let (number, unit) = trimmed.split_at(digits);
    let unit = if trimmed == "0" { "ms" } else { unit.trim_start() };
    let unit_ms = UNITS.iter().find(|(name, _)| *name == unit);
    unit_ms
        .and_then(|(_, ms)| number.parse::<u64>().ok()?.checked_mul(*ms))
        .map(Duration::from_millis)
        .ok_or_else(|| {
            error!(
                Config,
                "{text:?} is not a duration; write a whole number and one of ms, s, m, h or d, \
                 like \"500ms\" or \"60s\""
            )
        })
}

/// Writes milliseconds for people: exactly in the largest unit that fits evenly, else rounded.
pub fn format_duration(ms: i64) -> String {
    let ms = ms.unsigned_abs();
    let (name, unit) = UNITS
        .into_iter()
        .find(|(_, unit)| ms >= *unit && (ms.is_multiple_of(*unit) || ms >= 2 * unit))
        .unwrap_or(("ms", 1));
    if ms.is_multiple_of(unit) {
        format!("{}{name}", ms / unit)
    } else {
        format!("{:.1}{name}", ms as f64 / unit as f64)
    }
}
