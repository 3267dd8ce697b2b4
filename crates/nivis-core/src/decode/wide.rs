//! ObjectId, UUID and ULID: the IDs that are wider than 64 bits and need no layout.

use std::fmt;

use super::Decoded;
use crate::text::{Encoding, Form};
use crate::time::UnixMs;
use crate::{Result, error};

/// From 1582-10-15, where the time of UUID versions 1, 2 and 6 starts, to 1970.
const GREGORIAN_OFFSET_MS: i64 = 12_219_292_800_000;
/// The precision of a version 2 UUID, which lacks the low 32 bits of a time in units of 100 ns.
const DCE_SPAN_MS: i64 = 429_497;

/// The value of a wide ID. Spellings of one ID, such as upper and lower case, are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Wide {
    /// 24 hexadecimal digits.
    ObjectId(u128),
    /// 32 hexadecimal digits: plain, hyphenated, in braces or after `urn:uuid:`.
    Uuid(u128),
    /// 26 characters of Crockford's base 32.
    Ulid(u128),
}

impl Wide {
    /// Recognises a wide ID by its shape.
    pub fn parse(text: &str) -> Option<Self> {
        match text.len() {
            24 => hex(text.bytes()).map(Self::ObjectId),
            26 => ulid_form().read(text).ok().map(Self::Ulid),
            32 => hex(text.bytes()).map(Self::Uuid),
            36 => hyphenated(text).map(Self::Uuid),
            38 => hyphenated(text.strip_prefix('{')?.strip_suffix('}')?).map(Self::Uuid),
            45 => {
                let (scheme, rest) = text.split_at_checked(9)?;
                hyphenated(rest)
                    .filter(|_| scheme.eq_ignore_ascii_case("urn:uuid:"))
                    .map(Self::Uuid)
            }
            _ => None,
        }
    }

    /// What the ID says; `text` is how it was written.
    pub fn decode(self, text: &str) -> Decoded {
        match self {
            Self::ObjectId(id) => Decoded::new(text, "objectid")
                .with_time(UnixMs(bits(id, 64, 32).cast_signed() * 1000), 1000)
                .with_field("random", format!("{:010x}", bits(id, 24, 40)))
                .with_field("counter", bits(id, 0, 24)),
            Self::Uuid(id) => decode_uuid(id, Decoded::new(text, "uuid")),
            Self::Ulid(id) => Decoded::new(text, "ulid")
                .with_time(UnixMs(bits(id, 80, 48).cast_signed()), 1)
                .with_field("random", format!("{:020x}", id & ((1 << 80) - 1))),
        }
    }
}

/// The usual spelling.
impl fmt::Display for Wide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ObjectId(id) => write!(f, "{id:024x}"),
            Self::Uuid(id) => {
                let [a, b, c, d, e] = [(96, 32), (80, 16), (64, 16), (48, 16), (0, 48)]
                    .map(|(shift, width)| bits(id, shift, width));
                write!(f, "{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}")
            }
            Self::Ulid(id) => {
                let mut text = String::new();
                ulid_form().write(id, &mut text).map_err(|_| fmt::Error)?;
                f.write_str(&text)
            }
        }
    }
}

/// Explains a text that must be an ObjectId.
pub fn objectid(text: &str) -> Result<Decoded> {
    expect(text, "an ObjectId, which is 24 hexadecimal digits", |id| {
        matches!(id, Wide::ObjectId(_))
    })
}

/// Explains a text that must be a UUID, of any version.
pub fn uuid(text: &str) -> Result<Decoded> {
    expect(text, "a UUID, which is 32 hexadecimal digits", |id| matches!(id, Wide::Uuid(_)))
}

/// Explains a text that must be a ULID.
pub fn ulid(text: &str) -> Result<Decoded> {
    let shape = "a ULID, which is 26 characters of base 32 that start with 0 to 7";
    expect(text, shape, |id| matches!(id, Wide::Ulid(_)))
}

fn expect(text: &str, shape: &str, is_kind: fn(&Wide) -> bool) -> Result<Decoded> {
    let id = Wide::parse(text).filter(is_kind).ok_or_else(|| {
        error!(InvalidInput, "{text:?} is not {shape}; check the ID and the generator's name")
    })?;
    Ok(id.decode(text))
}

fn bits(id: u128, shift: u32, width: u32) -> u64 {
    ((id >> shift) & ((1 << width) - 1)) as u64
}

fn hex(mut digits: impl Iterator<Item = u8>) -> Option<u128> {
    digits.try_fold(0, |id: u128, b| Some((id << 4) | u128::from(char::from(b).to_digit(16)?)))
}

fn hyphenated(text: &str) -> Option<u128> {
    let grouped = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    hex(text.bytes().filter(|b| *b != b'-')).filter(|_| grouped)
}

fn ulid_form() -> Form {
    Form { encoding: Encoding::Base32, width: Some(26), ..Form::default() }
}

fn decode_uuid(id: u128, decoded: Decoded) -> Decoded {
    let variant = match bits(id, 61, 3) {
        _ if id == 0 => "nil",
        _ if id == u128::MAX => "max",
        0..=3 => "ncs",
        4 | 5 => return decode_version(id, decoded),
        6 => "microsoft",
        _ => "reserved",
    };
    decoded.with_field("variant", variant)
}

/// RFC 9562, section 5.
fn decode_version(id: u128, decoded: Decoded) -> Decoded {
    let version = bits(id, 76, 4);
    let mut decoded = decoded.with_field("version", version);
    let gregorian = |ticks: u64| UnixMs((ticks / 10_000).cast_signed() - GREGORIAN_OFFSET_MS);
    let high_time = (bits(id, 64, 12) << 48) | (bits(id, 80, 16) << 32);
    let node = || {
        let bytes = id.to_be_bytes();
        bytes[10..].iter().map(|b| format!("{b:02x}")).collect::<Vec<_>>().join(":")
    };
    match version {
        1 | 6 => {
            let ticks = match version {
                1 => high_time | bits(id, 96, 32),
                _ => (bits(id, 80, 48) << 12) | bits(id, 64, 12),
            };
            decoded
                .with_time(gregorian(ticks), 1)
                .with_field("clock_sequence", bits(id, 48, 14))
                .with_field("node", node())
        }
        2 => decoded
            .with_time(gregorian(high_time), DCE_SPAN_MS)
            .with_field("local_id", bits(id, 96, 32))
            .with_field("clock_sequence", bits(id, 56, 6))
            .with_field("domain", bits(id, 48, 8))
            .with_field("node", node()),
        7 => decoded.with_time(UnixMs(bits(id, 80, 48).cast_signed()), 1),
        3..=5 | 8 => decoded,
        _ => {
            let warning = format!(
                "no UUID has version {version}, so these may be the digits of a hash or a damaged ID"
            );
            decoded.warn("uuid_version", warning);
            decoded
        }
    }
}
