//! Digit alphabets. Each is in ASCII order, so texts of one width sort as their numbers do.

/// How a number is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// `0-9`.
    #[default]
    Decimal,
    /// Crockford's alphabet: `0-9` and upper-case letters but for I, L, O and U.
    Base32,
    /// `0-9`, `A-Z`, `a-z`. It needs a case-sensitive column.
    Base62,
    /// `0-9`, `a-f`.
    Hex,
}

impl Encoding {
    /// Every encoding, by its name in the configuration.
    pub const NAMED: [(&str, Self); 4] = [
        ("decimal", Self::Decimal),
        ("base32", Self::Base32),
        ("base62", Self::Base62),
        ("hex", Self::Hex),
    ];

    /// Its name in the configuration.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// Its digits, from zero up.
    pub const fn alphabet(self) -> &'static [u8] {
        match self {
            Self::Decimal => b"0123456789",
            Self::Base32 => b"0123456789ABCDEFGHJKMNPQRSTVWXYZ",
            Self::Base62 => b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
            Self::Hex => b"0123456789abcdef",
        }
    }

    pub(super) fn radix(self) -> u8 {
        self.alphabet().len() as u8
    }

    /// How many digits `value` needs.
    pub fn width_of(self, value: u128) -> usize {
        value.checked_ilog(self.radix().into()).map_or(1, |log| log as usize + 1)
    }

    /// Writes digit values at the end of `digits`, and returns where they start.
    pub(super) fn split(self, value: u128, digits: &mut [u8]) -> usize {
        match self {
            Self::Decimal => split::<10>(value, digits),
            Self::Base32 => split::<32>(value, digits),
            Self::Base62 => split::<62>(value, digits),
            Self::Hex => split::<16>(value, digits),
        }
    }

    /// The value of a digit. Single-case alphabets read either case, and base32 reads O as 0, and I
    /// and L as 1.
    pub(super) fn digit(self, c: char) -> Option<u8> {
        let c = match (self, c.to_ascii_uppercase()) {
            (Self::Base32, 'O') => '0',
            (Self::Base32, 'I' | 'L') => '1',
            (Self::Base32, upper) => upper,
            (Self::Hex, _) => c.to_ascii_lowercase(),
            _ => c,
        };
        self.alphabet().iter().position(|digit| char::from(*digit) == c).map(|at| at as u8)
    }
}

/// With a constant radix and 64-bit words, the compiler turns each division into a multiplication.
fn split<const RADIX: u64>(mut value: u128, digits: &mut [u8]) -> usize {
    let mut at = digits.len();
    while value > u64::MAX.into() {
        at -= 1;
        digits[at] = (value % u128::from(RADIX)) as u8;
        value /= u128::from(RADIX);
    }
    let mut value = value as u64;
    loop {
        at -= 1;
        digits[at] = (value % RADIX) as u8;
        value /= RADIX;
        if value == 0 {
            return at;
        }
    }
}
