//! Time zones, for the dates in order numbers and serials.
//!
//! The `nivis` binary looks a zone's name up in its built-in data, so that all hosts agree.
//! A program that embeds the library does the same, unless it also turns on jiff's `tzdb-zoneinfo`
//! or `tzdb-concatenated` feature, as jiff's default features do. The host's zone files then come
//! first, and the built-in data serves only a host that has none.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::error::nearest;
use crate::time::UnixMs;
use crate::{Result, bail, error};

/// A time zone: `UTC`, a fixed offset such as `+08:00`, or an IANA name such as `Asia/Shanghai`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(TimeZone);

impl Zone {
    /// The default zone.
    pub const UTC: Self = Self(TimeZone::UTC);

    /// Reads a zone. Case does not matter, and an offset may be led by `UTC` or `GMT`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let upper = text.to_ascii_uppercase();
        let offset = upper.strip_prefix("UTC").or(upper.strip_prefix("GMT")).unwrap_or(&upper);
        if !text.is_empty() && matches!(offset, "" | "Z") {
            return Ok(Self::UTC);
        }
        if offset.starts_with(['+', '-']) {
            return parse_offset(offset).map(Self::fixed).ok_or_else(|| {
                error!(
                    Config,
                    "time zone {text:?} is not an offset from -18:00 to +18:00; \
                     write it like \"+08:00\""
                )
            });
        }
        match TimeZone::get(text) {
            Ok(zone) if !zone.is_unknown() => Ok(Self(zone)),
            _ => bail!(
                Config,
                "unknown time zone {text:?}; {}",
                match nearest_zone(text) {
                    Some(name) => format!("did you mean {name:?}?"),
                    None => "use a name like \"Asia/Shanghai\" or an offset like \"+08:00\"".into(),
                }
            ),
        }
    }

    fn fixed(offset: Offset) -> Self {
        if offset.is_zero() { Self::UTC } else { Self(TimeZone::fixed(offset)) }
    }

    /// The zone's rules.
    pub fn tz(&self) -> &TimeZone {
        &self.0
    }

    /// The fixed offset that this zone keeps from `now` on.
    ///
    /// # Errors
    ///
    /// If its clocks are due to change, so that a local time would come twice or never.
    pub fn steady_from(&self, now: UnixMs) -> Result<Self> {
        let now = timestamp(now)?;
        let offset = self.0.to_offset(now);
        match self.0.following(now).find(|change| change.offset() != offset) {
            None => Ok(Self::fixed(offset)),
            Some(change) => bail!(
                Config,
                "the clocks of {self} change on {}, so a local time could be printed twice; \
                 use a fixed offset such as timezone = \"{}\"",
                offset.to_datetime(change.timestamp()).date(),
                OffsetText(offset.min(change.offset())),
            ),
        }
    }
}

/// The same text for every spelling of one zone, so that it can be recorded in the store.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.iana_name() {
            Some(name) => f.write_str(name),
            None => OffsetText(self.0.to_offset(Timestamp::UNIX_EPOCH)).fmt(f),
        }
    }
}

struct OffsetText(Offset);

impl fmt::Display for OffsetText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0.is_negative() { '-' } else { '+' };
        let minutes = self.0.seconds().unsigned_abs() / 60;
        write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
    }
}

/// Reads `+8`, `+08`, `+0800` or `+08:00`.
fn parse_offset(text: &str) -> Option<Offset> {
    let (sign, rest) = text.split_at_checked(1)?;
    let (hours, minutes) = match rest.split_once(':') {
        Some(parts) => parts,
        None if rest.len() == 4 => rest.split_at_checked(2)?,
        None => (rest, "00"),
    };
    let digits = hours.bytes().chain(minutes.bytes()).all(|b| b.is_ascii_digit());
    if !digits || hours.len() > 2 || minutes.len() != 2 {
        return None;
    }
    let (hours, minutes): (i32, i32) = (hours.parse().ok()?, minutes.parse().ok()?);
    let total = hours * 60 + minutes;
    if minutes >= 60 || total > 18 * 60 {
        return None;
    }
    Offset::from_seconds(if sign == "-" { -total * 60 } else { total * 60 }).ok()
}

/// The zone that a mistyped name may mean. It compares cities, since many zones share a continent.
fn nearest_zone(text: &str) -> Option<String> {
    let city = |name: &str| name.rsplit('/').next().unwrap_or(name).to_lowercase();
    let wanted = match city(text).as_str() {
        "beijing" | "peking" => "shanghai".to_owned(),
        other => other.to_owned(),
    };
    let names: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
    let cities: Vec<String> = names.iter().map(|name| city(name)).collect();
    let best = nearest(&wanted, cities.iter().map(String::as_str))?;
    let close = strsim::damerau_levenshtein(best, &wanted) <= wanted.len() / 4;
    names.into_iter().find(|name| close && city(name) == best)
}

/// `time` on the calendar, which ends with the year 9999.
pub(crate) fn timestamp(time: UnixMs) -> Result<Timestamp> {
    Timestamp::from_millisecond(time.0)
        .map_err(|_| error!(Clock, "the clock reads {time}, which is outside the calendar"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHRISTMAS_2026: UnixMs = UnixMs(1_798_156_800_000);

    #[test]
    fn spellings_of_one_zone_print_alike() {
        for (spellings, canonical) in [
            (&["UTC", "utc", "Z", "GMT", "+00:00", "-0"][..], "UTC"),
            (&["+08:00", "+8", "+0800", "UTC+8", " gmt+08:00 "], "+08:00"),
            (&["-03:30"], "-03:30"),
            (&["Asia/Shanghai", "asia/shanghai"], "Asia/Shanghai"),
        ] {
            for text in spellings {
                assert_eq!(Zone::parse(text).unwrap().to_string(), canonical, "{text}");
            }
        }
    }

    #[test]
    fn what_is_not_a_zone_is_refused() {
        for text in ["", "+", "+19", "+08:60", "+8:0", "+-8", "+八", "local", "Etc/Unknown"] {
            assert!(Zone::parse(text).is_err(), "{text}");
        }
        for text in ["Asia/Beijing", "Asia/Shanghia", "Shanghai"] {
            let message = Zone::parse(text).unwrap_err().to_string();
            assert!(message.ends_with("did you mean \"Asia/Shanghai\"?"), "{message}");
        }
    }

    #[test]
    fn only_future_clock_changes_count() {
        let steady = |name| Zone::parse(name).unwrap().steady_from(CHRISTMAS_2026);
        assert_eq!(steady("Asia/Shanghai").unwrap().to_string(), "+08:00");
        assert_eq!(steady("Europe/Istanbul").unwrap().to_string(), "+03:00");
        assert_eq!(steady("Asia/Kathmandu").unwrap().to_string(), "+05:45");
        assert_eq!(
            steady("America/New_York").unwrap_err().to_string(),
            "the clocks of America/New_York change on 2027-03-14, so a local time could be \
             printed twice; use a fixed offset such as timezone = \"-05:00\""
        );
    }
}
