//! The fast way to print order numbers. The text is prepared once a tick, and each number then
//! needs only its key and its sequence written in.

use std::ops::Range;

use super::key::not_digits;
use super::{MAX_ORDER_LEN, Part, Pattern, values_in};
use crate::Result;
use crate::time::UnixMs;
use crate::zone::Zone;

/// An order number with its time and worker filled in, packed into words for atomics to hold.
pub type Stamp = [u64; MAX_ORDER_LEN / 8];

const PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut n) = ([[0; 2]; 100], 0);
    while n < 100 {
        pairs[n as usize] = [b'0' + n / 10, b'0' + n % 10];
        n += 1;
    }
    pairs
};

/// An order pattern, with the places of its key and sequence.
#[derive(Clone, Debug)]
pub struct Template {
    pattern: Pattern,
    length: usize,
    key: Range<usize>,
    key_count: u64,
    sequence: Range<usize>,
}

impl Template {
    /// Lays out a pattern that was parsed for [`Purpose::Order`](super::Purpose::Order).
    pub fn new(pattern: Pattern) -> Self {
        let (mut length, mut key, mut sequence) = (0, 0..0, 0..0);
        for part in &pattern.parts {
            let place = length..length + part.width().expect("an order pattern has fixed widths");
            length = place.end;
            match part {
                Part::Key(_) => key = place,
                Part::Sequence(_) => sequence = place,
                _ => {}
            }
        }
        Self { pattern, length, key_count: values_in(key.len()), key, sequence }
    }

    /// The pattern.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The length in bytes, which is the same for every number.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Refuses a key that is too wide, or that has no place in the pattern.
    #[inline]
    pub fn check_key(&self, key: u64) -> Result<u64> {
        if key < self.key_count && !self.key.is_empty() { Ok(key) } else { self.refuse_key(key) }
    }

    #[cold]
    fn refuse_key(&self, key: u64) -> Result<u64> {
        self.parse_key(&key.to_string())
    }

    /// Reads a key, as [`Pattern::key`] does.
    pub fn parse_key(&self, key: &str) -> Result<u64> {
        self.pattern.key(Some(key))?.as_str().parse().map_err(|_| not_digits(key, self.key.len()))
    }

    /// Renders what every number of one tick and worker shares, without allocating.
    pub fn stamp(&self, zone: &Zone, time: UnixMs, worker: u64) -> Result<Stamp> {
        let local = self.pattern.printable(zone, time, worker)?;
        let (mut bytes, mut at) = ([0; MAX_ORDER_LEN], 0);
        for part in &self.pattern.parts {
            let field = &mut bytes[at..][..part.width().unwrap_or(0)];
            at += field.len();
            match part {
                Part::Literal(literal) => field.copy_from_slice(literal.as_bytes()),
                Part::Date(date) => put_digits(field, date.value(local, self.pattern.year_starts)),
                Part::Worker(_) => put_digits(field, worker),
                Part::Key(_) | Part::Sequence(_) => {}
            }
        }
        Ok(std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word])))
    }

    /// Writes a whole number at the start of `buffer`. The key and the sequence must fit.
    #[inline]
    pub fn write<'a>(
        &self,
        stamp: &Stamp,
        key: u64,
        sequence: u64,
        buffer: &'a mut [u8; MAX_ORDER_LEN],
    ) -> &'a [u8] {
        for (bytes, word) in buffer.as_chunks_mut().0.iter_mut().zip(stamp) {
            *bytes = word.to_ne_bytes();
        }
        put_digits(&mut buffer[self.key.clone()], key);
        put_digits(&mut buffer[self.sequence.clone()], sequence);
        &buffer[..self.length]
    }
}

/// Fills `field` with `value`, and panics rather than cut one that is too wide.
#[inline(always)]
fn put_digits(field: &mut [u8], mut value: u64) {
    // Four digits, the classic width of both fields, need no loop.
    if let ([high, low], []) = field.as_chunks_mut::<2>() {
        (*high, *low) = (PAIRS[(value / 100) as usize], PAIRS[(value % 100) as usize]);
        return;
    }
    let (odd, pairs) = field.as_rchunks_mut::<2>();
    for pair in pairs.iter_mut().rev() {
        *pair = PAIRS[(value % 100) as usize];
        value /= 100;
    }
    if let [digit] = odd {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
    assert!(value == 0, "a value is wider than its field");
}
