//! What makes two IDs the same.

use std::fmt;

use nivis::Result;
use nivis::internal::{Wide, clean, parse_integer, ungroup};

use crate::input::is_word;
use crate::reading::Reading;

/// An ID without its spelling: `'0042` is `42`, and a UUID has no case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Integer(u64),
    Wide(Wide),
    /// Digits that are too many for an integer, such as an order number: their value after a 1,
    /// which keeps their leading zeros.
    Digits(u128),
    Text(Box<str>),
}

impl Key {
    /// If the column `holds_codes`, such as order numbers with letters, any single word is an ID.
    /// Otherwise the text must have a known form.
    #[inline(always)]
    pub fn new(text: &str, holds_codes: bool, reading: &Reading) -> Result<Self> {
        match long_integer(text.as_bytes()).or_else(|| text.parse().ok()) {
            Some(id) if text.as_bytes()[0] > b'0' => Ok(Self::Integer(id)),
            _ => Self::from_spelling(text, holds_codes, reading),
        }
    }

    #[inline(never)]
    fn from_spelling(text: &str, holds_codes: bool, reading: &Reading) -> Result<Self> {
        let text = clean(text)?;
        if let Some(wide) = Wide::parse(&text) {
            return Ok(Self::Wide(wide));
        }
        let not_integer = match parse_integer(&text) {
            Ok(id) if !(reading.has_generator() && text.starts_with('0')) => {
                return Ok(Self::Integer(id));
            }
            other => other.err(),
        };
        if reading.has_generator() {
            return Ok(Self::text(&reading.decode(&text)?.id));
        }
        // Short words without a digit are NULL, n/a and their like.
        let is_code =
            || is_word(&text) && (text.len() > 8 || text.contains(|c: char| c.is_ascii_digit()));
        match (ungroup(&text), not_integer) {
            (Some(digits), _) => Ok(Self::text(&digits)),
            (_, Some(error)) if !((holds_codes && is_code()) || reading.knows(&text)) => Err(error),
            _ => Ok(Self::text(&text)),
        }
    }

    fn text(text: &str) -> Self {
        if !(20..=38).contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::Text(text.into());
        }
        Self::Digits(text.bytes().fold(1, |value, digit| value * 10 + u128::from(digit - b'0')))
    }
}

/// Reads 16 to 19 digits, eight at a time. Read singly, they take half of an audit's time.
#[inline]
fn long_integer(text: &[u8]) -> Option<u64> {
    let (head @ ([] | [_] | [_, _] | [_, _, _]), &[high, low]) = text.as_rchunks::<8>() else {
        return None;
    };
    let head = head.iter().try_fold(0, |value, byte| {
        byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'))
    })?;
    Some((head * 100_000_000 + eight_digits(high)?) * 100_000_000 + eight_digits(low)?)
}

#[inline]
fn eight_digits(text: [u8; 8]) -> Option<u64> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(text) ^ (EACH_BYTE * 0x30);
    // A byte is at most 9 if neither it nor its sum with 6 reaches the upper half.
    if (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(id) => id.fmt(f),
            Self::Wide(id) => id.fmt(f),
            Self::Digits(id) => itoa::Buffer::new().format(*id)[1..].fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::long_integer;

    #[test]
    fn long_integers_read_as_the_standard_library_reads_them() {
        for text in
            ["1785223470585921538", "9999999999999999999", "1234567890123456", "90817263544536271"]
        {
            for at in 0..text.len() {
                for byte in 0..=u8::MAX {
                    let mut bytes = text.as_bytes().to_vec();
                    bytes[at] = byte;
                    let digits = str::from_utf8(&bytes).ok().filter(|_| byte.is_ascii_digit());
                    assert_eq!(long_integer(&bytes), digits.map(|digits| digits.parse().unwrap()));
                }
            }
        }
        for other_length in ["", "123456789012345", "18446744073709551615"] {
            assert_eq!(long_integer(other_length.as_bytes()), None);
        }
    }
}
