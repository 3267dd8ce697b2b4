//! Hides the order of IDs by encrypting each into another number with as many digits.
//!
//! The cipher is NIST FF1, in radix 10 and with an empty tweak.

use std::fmt;
use std::ops::RangeInclusive;

use aes::{Aes128, Aes192, Aes256};
use fpe::ff1::{FF1, NumeralString, Operations};

use crate::{Result, bail, error};

/// FF1 needs a million values at least, and 38 digits are the most that 128 bits hold.
pub const DIGITS: RangeInclusive<u64> = 6..=38;

/// A key's fingerprint is made with this tweak, so that it reveals no ID's scrambled form.
const FINGERPRINT_TWEAK: &[u8] = b"nivis key fingerprint";
const FINGERPRINT_DIGITS: u32 = 20;

/// A key and a number of digits. It maps an ID to its scrambled, *public* number and back.
///
/// ```
/// use nivis_core::scramble::Scramble;
///
/// let scramble = Scramble::new("2b7e151628aed2a6abf7158809cf4f3c", 10)?;
/// assert_eq!(scramble.hide(123_456_789)?, 2_433_477_484);
/// assert_eq!(scramble.reveal(2_433_477_484), Some(123_456_789));
/// # Ok::<(), nivis_core::Error>(())
/// ```
pub struct Scramble {
    cipher: Cipher,
    digits: u32,
}

enum Cipher {
    Aes128(Box<FF1<Aes128>>),
    Aes192(Box<FF1<Aes192>>),
    Aes256(Box<FF1<Aes256>>),
}

#[derive(Clone, Copy)]
enum Direction {
    Hide,
    Reveal,
}

impl Scramble {
    /// Takes an AES key as 32, 48 or 64 hex digits. Errors never repeat any part of it.
    pub fn new(hex_key: &str, digits: u64) -> Result<Self> {
        if !DIGITS.contains(&digits) {
            bail!(Config, "{digits} digits do not fit; use {} to {}", DIGITS.start(), DIGITS.end());
        }
        let refuse = |fault: &str| {
            error!(
                Config,
                "the scramble key {fault}; it must be 32, 48 or 64 hex digits, \
                 as from `openssl rand -hex 32`"
            )
        };
        let nibbles: Option<Vec<u32>> = hex_key.chars().map(|c| c.to_digit(16)).collect();
        let nibbles = nibbles.ok_or_else(|| refuse("has a character that is not a hex digit"))?;
        let key: Vec<u8> = nibbles.as_chunks().0.iter().map(|[a, b]| (a << 4 | b) as u8).collect();
        let cipher = match nibbles.len() {
            32 => FF1::new(&key, 10).map(|ff1| Cipher::Aes128(Box::new(ff1))),
            48 => FF1::new(&key, 10).map(|ff1| Cipher::Aes192(Box::new(ff1))),
            64 => FF1::new(&key, 10).map(|ff1| Cipher::Aes256(Box::new(ff1))),
            length => return Err(refuse(&format!("has {length} digits"))),
        };
        Ok(Self { cipher: cipher.expect("FF1 takes radix 10"), digits: digits as u32 })
    }

    /// The largest ID that fits, which is also the largest public number.
    pub fn max_value(&self) -> u128 {
        10u128.pow(self.digits) - 1
    }

    /// The public number of `id`.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](crate::ErrorKind::Exhausted) if `id` has too many digits.
    pub fn hide(&self, id: u64) -> Result<u128> {
        if u128::from(id) > self.max_value() {
            bail!(
                Exhausted,
                "out of digits: the next ID is past the {} of `scramble.digits`; \
                 copy the settings to a new generator name with more digits, and add `space` with \
                 the old name unless it has one",
                self.digits
            );
        }
        Ok(self.run(Direction::Hide, &[], Decimal { value: id.into(), digits: self.digits }))
    }

    /// The ID behind a public number, unless no 64-bit ID gives it.
    pub fn reveal(&self, public: u128) -> Option<u64> {
        let number = Decimal { value: public, digits: self.digits };
        let id = (public <= self.max_value()).then(|| self.run(Direction::Reveal, &[], number))?;
        id.try_into().ok()
    }

    /// A text that tells one key from another without revealing either.
    pub fn fingerprint(&self) -> String {
        let zero = Decimal { value: 0, digits: FINGERPRINT_DIGITS };
        format!("{:016x}", self.run(Direction::Hide, FINGERPRINT_TWEAK, zero) as u64)
    }

    fn run(&self, direction: Direction, tweak: &[u8], number: Decimal) -> u128 {
        let result = match (&self.cipher, direction) {
            (Cipher::Aes128(ff1), Direction::Hide) => ff1.encrypt(tweak, &number),
            (Cipher::Aes192(ff1), Direction::Hide) => ff1.encrypt(tweak, &number),
            (Cipher::Aes256(ff1), Direction::Hide) => ff1.encrypt(tweak, &number),
            (Cipher::Aes128(ff1), Direction::Reveal) => ff1.decrypt(tweak, &number),
            (Cipher::Aes192(ff1), Direction::Reveal) => ff1.decrypt(tweak, &number),
            (Cipher::Aes256(ff1), Direction::Reveal) => ff1.decrypt(tweak, &number),
        };
        result.expect("the length and the value were checked").value
    }
}

impl fmt::Debug for Scramble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scramble").field("digits", &self.digits).finish_non_exhaustive()
    }
}

/// A numeral string held as its value, which spares FF1 the allocations of big integers.
#[derive(Clone, Copy)]
struct Decimal {
    value: u128,
    digits: u32,
}

/// The last bytes of a big-endian number, from an index on.
struct LowBytes([u8; 16], usize);

impl AsRef<[u8]> for LowBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1..]
    }
}

impl NumeralString for Decimal {
    type Ops = Self;

    fn is_valid(&self, radix: u32) -> bool {
        radix == 10 && self.value < 10u128.pow(self.digits)
    }

    fn numeral_count(&self) -> usize {
        self.digits as usize
    }

    fn split(&self) -> (Self, Self) {
        let (high, low) = (self.digits / 2, self.digits.div_ceil(2));
        let unit = 10u128.pow(low);
        (
            Self { value: self.value / unit, digits: high },
            Self { value: self.value % unit, digits: low },
        )
    }

    fn concat(high: Self, low: Self) -> Self {
        let value = high.value * 10u128.pow(low.digits) + low.value;
        Self { value, digits: high.digits + low.digits }
    }
}

impl Operations for Decimal {
    type Bytes = LowBytes;

    fn numeral_count(&self) -> usize {
        self.digits as usize
    }

    fn to_be_bytes(&self, _radix: u32, count: usize) -> LowBytes {
        LowBytes(self.value.to_be_bytes(), 16 - count)
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, digits: usize) -> Self {
        Self { value: (self.value + round_value(other)) % 10u128.pow(digits as u32), ..self }
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, digits: usize) -> Self {
        let modulus = 10u128.pow(digits as u32);
        Self { value: (self.value + modulus - round_value(other) % modulus) % modulus, ..self }
    }
}

/// One FF1 round's output as a number. It fits: a half of 19 digits gets at most 12 bytes.
fn round_value(bytes: impl Iterator<Item = u8>) -> u128 {
    bytes.fold(0, |value, byte| value << 8 | u128::from(byte))
}

#[cfg(test)]
mod tests {
    use fpe::ff1::FlexibleNumeralString;
    use proptest::prelude::*;

    use super::*;
    use crate::ErrorKind;

    const NIST_KEY: &str = "2B7E151628AED2A6ABF7158809CF4F3CEF4359D8D580AA4F7F036D6F04FC6A94";

    /// The six radix-10 samples that NIST publishes for SP 800-38G: numbers 1, 2, 4, 5, 7 and 8.
    #[test]
    fn nist_samples() {
        for (key_digits, untweaked, tweaked) in [
            (32, 2_433_477_484, 6_124_200_773),
            (48, 2_830_668_132, 2_496_655_549),
            (64, 6_657_667_009, 1_001_623_463),
        ] {
            let scramble = Scramble::new(&NIST_KEY[..key_digits], 10).unwrap();
            assert_eq!(scramble.hide(123_456_789), Ok(untweaked));
            assert_eq!(scramble.reveal(untweaked), Some(123_456_789));
            let plain = Decimal { value: 123_456_789, digits: 10 };
            assert_eq!(scramble.run(Direction::Hide, b"9876543210", plain), tweaked);
        }
    }

    #[test]
    fn running_out_of_digits_is_an_error() {
        let scramble = Scramble::new(NIST_KEY, 6).unwrap();
        assert!(scramble.hide(999_999).unwrap() <= 999_999);
        assert_eq!(scramble.hide(1_000_000).unwrap_err().kind(), ErrorKind::Exhausted);
        assert_eq!(scramble.reveal(1_000_000), None);
    }

    #[test]
    fn the_key_is_never_shown() {
        for key in [&NIST_KEY[..31], &NIST_KEY[..33], &format!("{}g", &NIST_KEY[..31])] {
            let message = Scramble::new(key, 12).unwrap_err().to_string();
            assert!(message.contains("32, 48 or 64") && !message.contains("2B7E"), "{message}");
        }
        let scramble = Scramble::new(NIST_KEY, 12).unwrap();
        assert_eq!(format!("{scramble:?}"), "Scramble { digits: 12, .. }");
    }

    #[test]
    fn the_fingerprint_follows_the_key_alone() {
        let print = |key: &str, digits| Scramble::new(key, digits).unwrap().fingerprint();
        assert_eq!(print(NIST_KEY, 12), "ab6583c6f479398a");
        assert_eq!(print(NIST_KEY, 12), print(&NIST_KEY.to_lowercase(), 19));
        assert_ne!(print(NIST_KEY, 12), print(&NIST_KEY.replace("94", "95"), 12));
    }

    proptest! {
        #![proptest_config(crate::text::seeded())]

        #[test]
        fn it_reverses_and_agrees_with_big_integers(key: [u8; 16], digits in DIGITS, id: u64) {
            let hex: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
            let scramble = Scramble::new(&hex, digits).unwrap();
            let id = (u128::from(id) % (scramble.max_value() + 1)) as u64;
            let public = scramble.hide(id).unwrap();
            prop_assert_eq!(scramble.reveal(public), Some(id));

            let numerals = |n: u128| -> Vec<u16> {
                format!("{n:00$}", digits as usize).bytes().map(|b| (b - b'0').into()).collect()
            };
            let plain = FlexibleNumeralString::from(numerals(id.into()));
            let expected = FF1::<Aes128>::new(&key, 10).unwrap().encrypt(&[], &plain).unwrap();
            prop_assert_eq!(numerals(public), Vec::from(expected));
        }
    }
}
