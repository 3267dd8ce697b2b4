//! Prints numbers in two stages: what many of them share once, and then the sequence of each.

use std::fmt;

use jiff::civil::DateTime;

use super::{Key, Part, Pattern};
use crate::time::UnixMs;
use crate::zone::{Zone, timestamp};
use crate::{Result, bail};

/// A pattern with everything filled in but its sequence. It prints with `{}` in that place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stem {
    text: String,
    sequence_at: usize,
    sequence_width: usize,
    max_sequence: u64,
}

impl Pattern {
    /// Fills in the date of `time` in `zone`, the worker (0 for a serial) and a key that
    /// [`key`](Self::key) accepted.
    pub fn stem(&self, zone: &Zone, time: UnixMs, worker: u64, key: Key<'_>) -> Result<Stem> {
        Ok(self.fill(Some(self.printable(zone, time, worker)?), worker, key))
    }

    /// Without a `local` time, the date fields are zeros.
    pub(super) fn fill(&self, local: Option<DateTime>, worker: u64, key: Key<'_>) -> Stem {
        let (mut text, mut sequence_at) = (String::with_capacity(self.source.len()), 0);
        let mut digits = itoa::Buffer::new();
        for part in &self.parts {
            let value = match part {
                Part::Literal(literal) => literal,
                Part::Date(field) => {
                    digits.format(local.map_or(0, |local| field.value(local, self.year_starts)))
                }
                Part::Worker(_) => digits.format(worker),
                Part::Key(_) => key.as_str(),
                Part::Sequence(_) => {
                    sequence_at = text.len();
                    continue;
                }
            };
            push_padded(&mut text, value, part.width().unwrap_or(0));
        }
        let sequence_width = self.sequence_width().unwrap_or(0);
        Stem { text, sequence_at, sequence_width, max_sequence: self.max_sequence() }
    }

    /// The local time, once it and the worker are known to fit their fields.
    pub(super) fn printable(&self, zone: &Zone, time: UnixMs, worker: u64) -> Result<DateTime> {
        let local = zone.tz().to_datetime(timestamp(time)?);
        if local.year() < 0 {
            bail!(Clock, "the clock reads {time}, whose year a pattern cannot print");
        }
        if worker >= self.worker_count() {
            let last = self.worker_count() - 1;
            bail!(InvalidInput, "worker {worker} does not fit {self}, which takes 0 to {last}");
        }
        Ok(local)
    }
}

impl Stem {
    /// The text before the sequence.
    pub fn before(&self) -> &str {
        &self.text[..self.sequence_at]
    }

    /// The digits of the sequence, or 0 if it has as many as it needs.
    pub fn sequence_width(&self) -> usize {
        self.sequence_width
    }

    /// The text after the sequence.
    pub fn after(&self) -> &str {
        &self.text[self.sequence_at..]
    }

    /// Appends the whole number to `out`.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](crate::ErrorKind::Exhausted), with `out` untouched, if `sequence` does not fit.
    pub fn write(&self, sequence: u64, out: &mut String) -> Result<()> {
        if sequence > self.max_sequence {
            bail!(
                Exhausted,
                "period full: {self} ends at {}, and {sequence} does not fit",
                self.max_sequence
            );
        }
        out.push_str(self.before());
        push_padded(out, itoa::Buffer::new().format(sequence), self.sequence_width);
        out.push_str(self.after());
        Ok(())
    }

    /// The whole number, as [`write`](Self::write) gives it.
    pub fn render(&self, sequence: u64) -> Result<String> {
        let mut text = String::with_capacity(self.text.len() + self.sequence_width);
        self.write(sequence, &mut text).map(|()| text)
    }
}

impl fmt::Display for Stem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{{}}{}", self.before(), self.after())
    }
}

fn push_padded(out: &mut String, value: &str, width: usize) {
    out.extend(std::iter::repeat_n('0', width.saturating_sub(value.len())));
    out.push_str(value);
}
