//! Check digits. Each is written in the same alphabet as the number that it guards.

use super::Encoding;

/// A digit at the end that reveals when a number was mistyped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckDigit {
    /// Catches every wrong digit and every swap of two neighbours.
    Damm,
    /// Catches every wrong digit, and every swap but that of the lowest and the highest digit.
    Luhn,
}

/// Damm's totally anti-symmetric quasigroup of order 10.
const DAMM: [[u8; 10]; 10] = [
    [0, 3, 1, 7, 5, 9, 8, 6, 4, 2],
    [7, 0, 9, 2, 1, 5, 4, 8, 6, 3],
    [4, 2, 0, 6, 8, 7, 1, 3, 5, 9],
    [1, 7, 5, 0, 9, 8, 3, 4, 2, 6],
    [6, 1, 2, 3, 0, 4, 5, 9, 7, 8],
    [3, 6, 7, 4, 2, 0, 9, 5, 8, 1],
    [5, 8, 6, 9, 7, 2, 0, 1, 3, 4],
    [8, 9, 4, 5, 3, 6, 2, 0, 1, 7],
    [9, 4, 3, 8, 6, 1, 7, 2, 0, 5],
    [2, 5, 8, 1, 4, 3, 6, 7, 9, 0],
];

impl CheckDigit {
    /// Every scheme, by its name in the configuration.
    pub const NAMED: [(&str, Self); 2] = [("damm", Self::Damm), ("luhn", Self::Luhn)];

    /// Its name in the configuration.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// The value of the digit to append to these digit values.
    pub(super) fn of(self, digits: &[u8], encoding: Encoding) -> u8 {
        match (self, encoding) {
            (Self::Luhn, _) => luhn(digits, encoding.radix().into()),
            (Self::Damm, Encoding::Decimal) => {
                digits.iter().fold(0, |row, digit| DAMM[usize::from(row)][usize::from(*digit)])
            }
            (Self::Damm, Encoding::Hex) => binary_damm(digits, 16, 0b1_0011),
            (Self::Damm, Encoding::Base32) => binary_damm(digits, 32, 0b10_0101),
            (Self::Damm, Encoding::Base62) => dihedral(digits),
        }
    }
}

fn luhn(digits: &[u8], radix: u32) -> u8 {
    let weighted = digits.iter().rev().zip([2, 1].into_iter().cycle());
    let products = weighted.map(|(digit, weight)| u32::from(*digit) * weight);
    let sum: u32 = products.map(|n| if n < radix { n } else { n - radix + 1 }).sum();
    ((radix - sum % radix) % radix) as u8
}

/// Damm's scheme for a radix that is a power of two. In place of a table it computes `2(x + y)` in
/// the finite field that the irreducible `polynomial` defines.
fn binary_damm(digits: &[u8], radix: u8, polynomial: u8) -> u8 {
    digits.iter().fold(0, |interim, digit| match (interim ^ digit) << 1 {
        doubled if doubled < radix => doubled,
        doubled => doubled ^ polynomial,
    })
}

/// The check digit for base62. No finite field has 62 elements, so it gets Damm's guarantee from
/// the 62 rotations and reflections of a polygon with 31 sides.
///
/// A digit is the map `t -> sign * t + shift`. The digit `n` places from the end goes `n` times
/// through `shift -> sign * (1 - shift)`, under which no two neighbours commute, and the check digit
/// undoes the product of them all.
fn dihedral(digits: &[u8]) -> u8 {
    const SIDES: i32 = 31;
    let (mut sign, mut shift) = (1, 0);
    for (digit, place) in digits.iter().zip((1..=digits.len() as i32).rev()) {
        let (digit_sign, digit_shift) = match i32::from(*digit) {
            mirror if mirror >= SIDES => (-1, mirror - SIDES - place),
            turn if place % 2 == 1 => (1, 1 - turn),
            turn => (1, turn),
        };
        (sign, shift) = (sign * digit_sign, sign * digit_shift + shift);
    }
    ((-sign * shift).rem_euclid(SIDES) + if sign < 0 { SIDES } else { 0 }) as u8
}
