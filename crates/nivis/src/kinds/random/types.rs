//! The public types of the IDs that need no store, and their text.

use std::fmt;
use std::str::FromStr;

use nivis_core::decode::Wide;
use nivis_core::text::{Encoding, excerpt};
use nivis_core::time::UnixMs;
use nivis_core::{Error, Result, bail};

use super::SYSTEM;

/// A MongoDB ObjectId: 4 bytes of seconds, 5 random bytes for the process, and a 3-byte counter
/// from a random start. It prints as 24 hex digits.
///
/// ```
/// let id = nivis::ObjectId::generate();
/// assert_eq!(id.to_string().parse(), Ok(id));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub(super) u128);

/// A UUID by RFC 9562. It prints in lower case with hyphens.
///
/// ```
/// use nivis::Uuid;
///
/// assert!(Uuid::v7() < Uuid::v7());
/// assert_eq!(Uuid::v4().to_string().len(), 36);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(u128);

/// A ULID: 48 bits of milliseconds and 80 more, as 26 characters of Crockford's base32.
///
/// ```
/// let (first, second) = (nivis::Ulid::generate(), nivis::Ulid::generate());
/// assert!(first.to_string() < second.to_string());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ulid(pub(super) u128);

impl ObjectId {
    /// A new ObjectId. A forked child draws its own random bytes and counter.
    ///
    /// # Panics
    ///
    /// If the system gives no random bits.
    #[inline]
    pub fn generate() -> Self {
        SYSTEM.object_id()
    }

    /// The second in which it was made.
    pub fn time(self) -> UnixMs {
        UnixMs((self.0 >> 64) as i64 * 1000)
    }

    /// Its bytes, as BSON stores them.
    #[inline]
    pub fn to_bytes(self) -> [u8; 12] {
        let [_, _, _, _, bytes @ ..] = self.0.to_be_bytes();
        bytes
    }

    fn text(self) -> [u8; 24] {
        digits(self.0, Encoding::Hex)
    }
}

impl Uuid {
    /// A new UUID of 122 random bits.
    ///
    /// # Panics
    ///
    /// If the system gives no random bits.
    #[inline]
    pub fn v4() -> Self {
        SYSTEM.uuid4()
    }

    /// A new UUID of a millisecond, a 20-bit counter and 54 random bits. It is greater than
    /// every earlier one from this process.
    ///
    /// # Panics
    ///
    /// If the system gives no random bits.
    #[inline]
    pub fn v7() -> Self {
        SYSTEM.uuid7()
    }

    /// The millisecond in which it was made, if its version is 7.
    pub fn time(self) -> Option<UnixMs> {
        (self.0 >> 76 & 0xf == 7).then_some(UnixMs((self.0 >> 80) as i64))
    }

    /// Its bytes, in the order of its text.
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// Sets the version and the variant over the bits given.
    #[inline(always)]
    pub(super) fn from_bits(version: u64, high: u64, low: u64) -> Self {
        let (high, low) = (high & !0xf000 | version << 12, low & u64::MAX >> 2 | 1 << 63);
        Self(u128::from(high) << 64 | u128::from(low))
    }

    fn text(self) -> [u8; 36] {
        let (hex, mut text) = (digits::<32>(self.0, Encoding::Hex), [b'-'; 36]);
        for (hyphens, group) in [0..8, 8..12, 12..16, 16..20, 20..32].into_iter().enumerate() {
            text[hyphens..][group.clone()].copy_from_slice(&hex[group]);
        }
        text
    }
}

impl Ulid {
    /// A new ULID of a millisecond, a 20-bit counter and 60 random bits. It is greater than
    /// every earlier one from this process. ULIDs made in quick succession may share their random
    /// bits, so do not use one as a secret.
    ///
    /// # Panics
    ///
    /// If the system gives no random bits.
    #[inline]
    pub fn generate() -> Self {
        SYSTEM.ulid()
    }

    /// The millisecond in which it was made.
    pub fn time(self) -> UnixMs {
        UnixMs((self.0 >> 80) as i64)
    }

    /// Its bytes, time first.
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    fn text(self) -> [u8; 26] {
        digits(self.0, Encoding::Base32)
    }
}

/// The last `N` digits in an encoding whose radix is a power of two.
#[inline(always)]
fn digits<const N: usize>(value: u128, encoding: Encoding) -> [u8; N] {
    let alphabet = encoding.alphabet();
    let bits = alphabet.len().ilog2() as usize;
    std::array::from_fn(|at| alphabet[(value >> ((N - 1 - at) * bits)) as usize % alphabet.len()])
}

macro_rules! text_forms {
    ($($id:ident: $shape:literal),+) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($id))
            }
        }

        impl FromStr for $id {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match Wide::parse(text) {
                    Some(Wide::$id(value)) => Ok(Self(value)),
                    _ => bail!(InvalidInput, "{} is not {}", excerpt(text), $shape),
                }
            }
        }
    )+};
}

text_forms!(
    ObjectId: "an ObjectId, which is 24 hexadecimal digits",
    Uuid: "a UUID, which is 32 hexadecimal digits",
    Ulid: "a ULID, which is 26 characters of base 32 that start with 0 to 7"
);
