//! Reading a number back into its fields.

use jiff::civil::Time;

use super::date::DateField;
use super::{Part, Pattern};
use crate::calendar::local_ms;
use crate::decode::{Decoded, is_scientific, parse_integer};
use crate::text::excerpt;
use crate::time::UnixMs;
use crate::zone::Zone;
use crate::{Result, error};

type Dates = Vec<(DateField, u64)>;

/// The values that an order number or a serial was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    /// When its date was first printed, if that names one stretch of time. `{yy}` counts from 2000.
    pub time: Option<UnixMs>,
    /// How long that date is printed, if it has a `time`.
    pub span_ms: i64,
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
        self.dated(text, zone).map_err(|reason| {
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
            decoded = decoded.with_time(time, fields.span_ms);
        }
        for (field, (name, value)) in self.dates().zip(fields.dates) {
            if fields.time.is_none() || field.is_for_serials_only() {
                decoded = decoded.with_field(name.replace(' ', "_"), value);
            }
        }
        if fields.repeated {
            decoded.warn(
                "repeated_time",
                format!("the clocks of {zone} showed this time twice; this is the first"),
            );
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

    /// The key in one of this pattern's [stems](super::Stem). It is empty if the pattern has none.
    pub fn key_in_stem(&self, stem: &str) -> Option<String> {
        self.split(stem, true).ok().map(|(fields, _)| fields.key.unwrap_or_default())
    }

    fn dated(&self, text: &str, zone: &Zone) -> Result<Fields, String> {
        let (mut fields, dates) = self.split(text, false)?;
        let days = self.only_days(&dates);
        let day =
            days.as_ref().map(|days| days.start).or_else(|| self.first_day_with(&dates, None));
        let (day, time) = day.zip(time_of_day(&dates)).ok_or("no such date or time exists")?;
        if let Some(days) = days {
            let zoned = zone.tz().to_ambiguous_timestamp(day.to_datetime(time));
            let (first, last) = (zoned.compatible().ok(), zoned.later().ok());
            fields.time = first.map(|time| UnixMs(time.as_millisecond()));
            fields.span_ms = self.tick_ms().unwrap_or(local_ms(days.end) - local_ms(days.start));
            fields.repeated = first != last;
        }
        fields.dates = dates.iter().map(|(field, value)| (field.name(), *value)).collect();
        Ok(fields)
    }

    /// The fields of a number, or of a stem, with its date fields apart and unjudged.
    pub(super) fn split(&self, text: &str, is_stem: bool) -> Result<(Fields, Dates), String> {
        let width = |part: &Part| match part {
            Part::Sequence(_) if is_stem => Some("{}".len()),
            _ => part.width(),
        };
        let spare = self.spare_width(text, width)?;
        let (mut fields, mut dates, mut rest) = (Fields::default(), Vec::new(), text);
        for part in &self.parts {
            let position = text[..text.len() - rest.len()].chars().count() + 1;
            let expected = |what: &str| format!("expected {what} at position {position}");
            let piece;
            (piece, rest) = rest.split_at_checked(width(part).unwrap_or(spare)).unwrap_or(("", ""));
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
                Part::Sequence(_) if is_stem && piece == "{}" => {}
                Part::Sequence(_) if is_stem => return Err(expected("{}")),
                Part::Sequence(None) if piece.len() > 1 && piece.starts_with('0') => {
                    return Err(expected("a sequence without leading zeros"));
                }
                Part::Sequence(_) => fields.sequence = number()?,
            }
        }
        Ok((fields, dates))
    }

    /// The bytes of `text` that are left for the field of variable width.
    fn spare_width(
        &self,
        text: &str,
        width: impl Fn(&Part) -> Option<usize>,
    ) -> Result<usize, String> {
        let fixed: usize = self.parts.iter().filter_map(&width).sum();
        let varies = self.parts.iter().any(|part| width(part).is_none());
        let unit = if text.is_ascii() && self.source.is_ascii() { "characters" } else { "bytes" };
        match text.len().checked_sub(fixed) {
            Some(spare) if (spare > 0) == varies => Ok(spare),
            _ if varies => Err(format!("it has {} {unit}, and needs over {fixed}", text.len())),
            _ => Err(format!("it has {} {unit}, not {fixed}", text.len())),
        }
    }
}

/// The first time of day that prints these values, if any does.
fn time_of_day(dates: &[(DateField, u64)]) -> Option<Time> {
    const LIMITS: [(DateField, u64); 3] =
        [(DateField::Hour, 24), (DateField::Minute, 60), (DateField::Second, 60)];
    let mut ms = 0;
    for (field, value) in dates.iter().filter(|(field, _)| field.is_time_of_day()) {
        if LIMITS.iter().any(|(its, limit)| its == field && value >= limit) {
            return None;
        }
        ms += field.length_ms()? * value.cast_signed();
    }
    Time::MIN.checked_add(jiff::SignedDuration::from_millis(ms)).ok()
}
