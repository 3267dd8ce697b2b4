//! Patterns such as `FP{yyyy}{MM}{dd}-{key}-{seq:6}`, for order numbers and serials.
//!
//! Invariants, kept by [`Pattern::parse`]:
//!
//! 1. At most one field varies in width, so a text splits into its fields in only one way.
//! 2. An order pattern has a fixed width, a worker, and every field from the year down to its
//!    finest, so two (tick, worker, sequence) triples never share a text.
//! 3. A value that does not fit its field is refused: nothing is cut, and nothing grows.

mod clash;
mod date;
mod key;
mod parse;
mod period;
mod read;
mod stem;
mod template;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

use self::date::DateField;
pub use self::key::{Key, MAX_KEY_LEN};
pub use self::read::Fields;
pub use self::stem::Stem;
pub use self::template::{Stamp, Template};
use crate::Result;
use crate::calendar::{Reset, YearStart};
use crate::time::UnixMs;
use crate::zone::Zone;

/// The built-in `order`: time to the millisecond, machine, organisation and sequence.
pub const CLASSIC_ORDER: &str = "{yy}{MM}{dd}{HH}{mm}{ss}{SSS}{worker:2}{key:4}{seq:4}";

/// The built-in `serial`: year, day of the year, day, hour and counter.
pub const CLASSIC_SERIAL: &str = "{yyyy}{DDD}{dd}{HH}{seq:8}";

/// The most bytes in an order number.
pub const MAX_ORDER_LEN: usize = 48;

/// The most bytes in a serial, with its longest key and sequence.
pub const MAX_SERIAL_LEN: usize = 96;

/// What a pattern is for, which decides what it must contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Order numbers, which their time, worker id and sequence make unique.
    Order,
    /// Serials, whose sequence comes from a counter. Each date and key has a counter of its own.
    Serial,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Literal(String),
    Date(DateField),
    Worker(usize),
    Key(Option<usize>),
    Sequence(Option<usize>),
}

impl Part {
    /// Its width in bytes, or `None` if that varies.
    fn width(&self) -> Option<usize> {
        match self {
            Self::Literal(text) => Some(text.len()),
            Self::Date(field) => Some(field.width()),
            Self::Worker(width) => Some(*width),
            Self::Key(width) | Self::Sequence(width) => *width,
        }
    }
}

/// A checked pattern. It prints as it was written.
///
/// ```
/// use nivis_core::pattern::{Pattern, Purpose};
/// use nivis_core::{time::UnixMs, zone::Zone};
///
/// let pattern = Pattern::parse("FP{yyyy}{MM}{dd}-{key}-{seq:6}", Purpose::Serial)?;
/// let zone = Zone::parse("Asia/Shanghai")?;
/// let key = pattern.key(Some("SH"))?;
/// let stem = pattern.stem(&zone, UnixMs(1_798_156_800_000), 0, key)?;
/// assert_eq!(stem.to_string(), "FP20261225-SH-{}");
/// assert_eq!(stem.render(42)?, "FP20261225-SH-000042");
/// assert_eq!(pattern.read("FP20261225-SH-000042", &zone)?.sequence, 42);
/// # Ok::<(), nivis_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    source: String,
    parts: Vec<Part>,
    year_starts: YearStart,
    reset: Option<Reset>,
}

impl Pattern {
    /// Whether the worker stands after every date field and before the sequence.
    pub fn has_worker_between_date_and_sequence(&self) -> bool {
        let ranks = self.parts.iter().filter_map(|part| match part {
            Part::Date(_) => Some(0),
            Part::Worker(_) => Some(1),
            Part::Sequence(_) => Some(2),
            Part::Literal(_) | Part::Key(_) => None,
        });
        ranks.is_sorted()
    }

    /// Reads a pattern.
    ///
    /// # Errors
    ///
    /// If its numbers could repeat or be misread. The message ends with the pattern, and a mark
    /// under the part that is at fault.
    pub fn parse(text: &str, purpose: Purpose) -> Result<Self> {
        let (source, parts) = (text.to_owned(), parse::parts(text, purpose)?);
        Ok(Self { source, parts, year_starts: YearStart::JANUARY, reset: None })
    }

    /// The highest sequence that fits. Without a width, that is the highest a store can count to.
    pub fn max_sequence(&self) -> u64 {
        self.sequence_width().map_or(i64::MAX.unsigned_abs(), |width| values_in(width) - 1)
    }

    /// How many worker ids fit; 1 if there is no `{worker}`.
    pub fn worker_count(&self) -> u64 {
        let width = self.parts.iter().find_map(|part| match part {
            Part::Worker(width) => Some(*width),
            _ => None,
        });
        values_in(width.unwrap_or(0))
    }

    /// The length of the finest date field; `None` if that is over a day, or there is none.
    pub fn tick_ms(&self) -> Option<i64> {
        self.finest()?.length_ms()
    }

    /// The instants whose year the pattern can print, from the start of 2000 in `zone`.
    pub fn lifetime(&self, zone: &Zone) -> Result<Range<UnixMs>> {
        let short = self.dates().any(|field| field == DateField::ShortYear);
        Ok(date::new_year(2000, zone)?..date::new_year(if short { 2100 } else { 9999 }, zone)?)
    }

    fn sequence_width(&self) -> Option<usize> {
        self.parts.iter().find_map(|part| match part {
            Part::Sequence(width) => *width,
            _ => None,
        })
    }

    fn dates(&self) -> impl Iterator<Item = DateField> {
        self.parts.iter().filter_map(|part| match part {
            Part::Date(field) => Some(*field),
            _ => None,
        })
    }

    fn finest(&self) -> Option<DateField> {
        date::finest(self.dates())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// How many values `width` decimal digits hold. Parsing keeps widths under 20.
fn values_in(width: usize) -> u64 {
    (0..width).fold(1, |count, _| count * 10)
}
