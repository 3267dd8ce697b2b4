//! Reading a number back into its fields.

use jiff::civil::{Date, DateTime};

use super::date::{self, DateField};
use super::{Part, Pattern};
use crate::decode::{Decoded, is_scientific, parse_integer};
use crate::text::excerpt;
use crate::time::UnixMs;
use crate::zone::Zone;
use crate::{Result, error};

/// The values that an order number or a serial was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    /// The start of its period, if it has every field from the year down to its finest. `{yy}`
    /// counts from 2000.
    pub time: Option<UnixMs>,
    /// Whether the zone's clocks showed that time twice; `time` is then the first.
    pub repeated: bool,
    /// The date fields by name, in the pattern's order.
    pub dates: Vec<(&'static str, u64)>,
    /// The worker id, in an order number.
    pub worker: Option<u64>,
    /// The key, without padding.
    pub key: Option<String>,
    /// The sequence.
    pub sequence: u64,
}

impl Pattern {
    /// Splits a number that this pattern made in `zone`.
    ///
    /// # Errors
    ///
    /// If the pattern cannot have made it: a wrong length or literal, or an impossible date.
    pub fn read(&self, text: &str, zone: &Zone) -> Result<Fields> {
        self.split(text, zone).map_err(|reason| {
            if is_scientific(text)
                && let Err(rounded) = parse_integer(text)
            {
                return rounded;
            }
            error!(InvalidInput, "{} does not match the pattern {self}: {reason}", excerpt(text))
        })
    }

    /// Explains a number as [`read`](Self::read) splits it. Its layout is `order` or `serial`.
    pub fn decode(&self, text: &str, zone: &Zone) -> Result<Decoded> {
        let fields = self.read(text, zone)?;
        let mut decoded =
            Decoded::new(text, if fields.worker.is_some() { "order" } else { "serial" });
        if let Some(time) = fields.time {
            let span_ms = match self.tick_ms() {
                Some(tick_ms) => tick_ms,
                None => self.period(&zone.fixed_at(time)?, time)?.end - time,
            };
            decoded = decoded.with_time(time, span_ms);
        } else {
            for (name, value) in fields.dates {
                decoded = decoded.with_field(name.replace(' ', "_"), value);
            }
        }
        if fields.repeated {
            decoded = decoded.with_warning(format!(
                "the clocks of {zone} showed this time twice; this is the first"
            ));
        }
        if let Some(worker) = fields.worker {
            decoded = decoded.with_worker(worker).with_field("worker", worker);
        }
        if let Some(key) = fields.key {
            decoded = match key.parse::<u64>() {
                Ok(number) if !self.parts.contains(&Part::Key(None)) => {
                    decoded.with_field("key", number)
                }
                _ => decoded.with_field("key", key),
            };
        }
        Ok(decoded.with_field("sequence", fields.sequence))
    }

    fn split(&self, text: &str, zone: &Zone) -> Result<Fields, String> {
        let spare = self.spare_width(text)?;
        let (mut fields, mut dates, mut rest) = (Fields::default(), Vec::new(), text);
        for part in &self.parts {
            let position = text[..text.len() - rest.len()].chars().count() + 1;
            let expected = |what: &str| format!("expected {what} at position {position}");
            let piece;
            (piece, rest) =
                rest.split_at_checked(part.width().unwrap_or(spare)).unwrap_or(("", ""));
            let number = || {
                let digits = piece.bytes().all(|b| b.is_ascii_digit());
                piece.parse::<u64>().ok().filter(|_| digits).ok_or_else(|| expected("digits"))
            };
            match part {
                Part::Literal(literal) if piece == literal => {}
                Part::Literal(literal) => return Err(expected(&format!("{literal:?}"))),
                Part::Date(field) => dates.push((*field, number()?)),
                Part::Worker(_) => fields.worker = Some(number()?),
                Part::Key(_) => {
                    let key = self.key(Some(piece)).map_err(|error| error.to_string())?;
                    fields.key = Some(key.as_str().to_owned());
                }
                Part::Sequence(None) if piece.len() > 1 && piece.starts_with('0') => {
                    return Err(expected("a sequence without leading zeros"));
                }
                Part::Sequence(_) => fields.sequence = number()?,
            }
        }
        let local = local_time(&dates).ok_or("no such date or time exists")?;
        if date::first_missing(&self.dates().collect::<Vec<_>>()).is_none() {
            let zoned = zone.tz().to_ambiguous_timestamp(local);
            let (first, last) = (zoned.compatible().ok(), zoned.later().ok());
            fields.time = first.map(|time| UnixMs(time.as_millisecond()));
            fields.repeated = first != last;
        }
        fields.dates = dates.iter().map(|(field, value)| (field.name(), *value)).collect();
        Ok(fields)
    }

    /// The bytes of `text` that are left for the field of variable width.
    fn spare_width(&self, text: &str) -> Result<usize, String> {
        let fixed: usize = self.parts.iter().filter_map(Part::width).sum();
        let varies = self.parts.iter().any(|part| part.width().is_none());
        let unit = if text.is_ascii() && self.source.is_ascii() { "characters" } else { "bytes" };
        match text.len().checked_sub(fixed) {
            Some(spare) if (spare > 0) == varies => Ok(spare),
            _ if varies => Err(format!("it has {} {unit}, and needs over {fixed}", text.len())),
            _ => Err(format!("it has {} {unit}, not {fixed}", text.len())),
        }
    }
}

/// The first local time that prints these values, if any does.
fn local_time(dates: &[(DateField, u64)]) -> Option<DateTime> {
    let get = |wanted| {
        let (_, value) = dates.iter().find(|(field, _)| *field == wanted)?;
        i16::try_from(*value).ok()
    };
    let small = |wanted, default| i8::try_from(get(wanted).unwrap_or(default)).ok();
    let millis = get(DateField::Millis)
        .or(get(DateField::Hundredths).map(|n| n * 10))
        .or(get(DateField::Tenths).map(|n| n * 100));
    let in_year = |year| {
        let date = match get(DateField::DayOfYear) {
            Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build(),
            None => Date::new(year, small(DateField::Month, 1)?, small(DateField::Day, 1)?),
        };
        let time = jiff::civil::Time::new(
            small(DateField::Hour, 0)?,
            small(DateField::Minute, 0)?,
            small(DateField::Second, 0)?,
            i32::from(millis.unwrap_or(0)) * 1_000_000,
        );
        let local = date.ok()?.to_datetime(time.ok()?);
        dates.iter().all(|(field, value)| field.value(local) == *value).then_some(local)
    };
    match get(DateField::Year).or(get(DateField::ShortYear).map(|n| 2000 + n)) {
        Some(year) => in_year(year),
        // With no year, the date need only exist in a leap year or a common one.
        None => in_year(2000).or_else(|| in_year(2001)),
    }
}
