//! Hides the order of IDs by encrypting each into another number with as many digits.
//!
//! The cipher is NIST FF1, in radix 10 and with an empty tweak.

mod ff1;

use std::fmt;
use std::ops::RangeInclusive;

use self::ff1::{Cipher, Direction, Ff1};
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
    ff1: Ff1,
    digits: u32,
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
        let cipher = Cipher::new(&key).filter(|_| nibbles.len() == 2 * key.len());
        let cipher = cipher.ok_or_else(|| refuse(&format!("has {} digits", nibbles.len())))?;
        let digits = digits as u32;
        Ok(Self { ff1: Ff1::new(&cipher, digits, &[]), cipher, digits })
    }

    /// The largest ID that fits, which is also the largest public number.
    pub fn max_value(&self) -> u128 {
        self.ff1.values() - 1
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
        Ok(self.ff1.run(&self.cipher, Direction::Hide, id.into()))
    }

    /// The ID behind a public number, unless no 64-bit ID gives it.
    pub fn reveal(&self, public: u128) -> Option<u64> {
        let reveal = || self.ff1.run(&self.cipher, Direction::Reveal, public);
        (public <= self.max_value()).then(reveal)?.try_into().ok()
    }

    /// A text that tells one key from another without revealing either.
    pub fn fingerprint(&self) -> String {
        let ff1 = Ff1::new(&self.cipher, FINGERPRINT_DIGITS, FINGERPRINT_TWEAK);
        format!("{:016x}", ff1.run(&self.cipher, Direction::Hide, 0) as u64)
    }
}

impl fmt::Debug for Scramble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scramble").field("digits", &self.digits).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use aes::{Aes128, Aes192, Aes256};
    use fpe::ff1::{FF1, FlexibleNumeralString};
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
            let ff1 = Ff1::new(&scramble.cipher, 10, b"9876543210");
            assert_eq!(ff1.run(&scramble.cipher, Direction::Hide, 123_456_789), tweaked);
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

    /// What the `fpe` crate makes of `value`, with big integers.
    fn by_oracle(key: &[u8], digits: u32, tweak: &[u8], value: u128) -> u128 {
        let text = format!("{value:00$}", digits as usize);
        let numerals: Vec<u16> = text.bytes().map(|digit| (digit - b'0').into()).collect();
        let plain = FlexibleNumeralString::from(numerals);
        let hidden = match key.len() {
            16 => FF1::<Aes128>::new(key, 10).unwrap().encrypt(tweak, &plain),
            24 => FF1::<Aes192>::new(key, 10).unwrap().encrypt(tweak, &plain),
            _ => FF1::<Aes256>::new(key, 10).unwrap().encrypt(tweak, &plain),
        };
        Vec::from(hidden.unwrap()).iter().fold(0, |value, &digit| value * 10 + u128::from(digit))
    }

    #[test]
    fn every_width_and_key_length_agrees_with_the_oracle_at_both_ends() {
        for (digits, key_length) in DIGITS.flat_map(|n| [16, 24, 32].map(|bytes| (n as u32, bytes)))
        {
            let key = &[0xa7; 32][..key_length];
            let cipher = Cipher::new(key).unwrap();
            let ff1 = Ff1::new(&cipher, digits, &[]);
            for value in [0, ff1.values() - 1] {
                let hidden = ff1.run(&cipher, Direction::Hide, value);
                assert_eq!(hidden, by_oracle(key, digits, &[], value), "{digits} digits");
                assert_eq!(ff1.run(&cipher, Direction::Reveal, hidden), value, "{digits} digits");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::text::seeded())]

        #[test]
        fn it_reverses_and_agrees_with_the_oracle(
            key: [u8; 32],
            key_words in 2..=4_usize,
            digits in DIGITS,
            id: u64,
            tweak in prop::collection::vec(any::<u8>(), 0..40),
        ) {
            let key = &key[..key_words * 8];
            let hex: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
            let scramble = Scramble::new(&hex, digits).unwrap();
            let id = u128::from(id) % (scramble.max_value() + 1);
            let public = scramble.hide(id as u64).unwrap();
            prop_assert_eq!(scramble.reveal(public), Some(id as u64));
            prop_assert_eq!(public, by_oracle(key, scramble.digits, &[], id));

            let ff1 = Ff1::new(&scramble.cipher, scramble.digits, &tweak);
            let tweaked = ff1.run(&scramble.cipher, Direction::Hide, public);
            prop_assert_eq!(tweaked, by_oracle(key, scramble.digits, &tweak, public));
        }
    }
}
