//! Writes and reads a number as prefix, digits and check digit.

use super::{CheckDigit, Encoding, Outline, excerpt, is_visible};
use crate::{Result, bail, error};

/// The most digits in a form, which is what 128 bits take in decimal.
pub const MAX_WIDTH: usize = 39;

const MAX_PREFIX_CHARS: usize = 32;

/// How a number is written.
///
/// ```
/// use nivis_core::text::{CheckDigit, Form};
///
/// let form = Form { prefix: "T".into(), check: Some(CheckDigit::Damm), ..Form::default() };
/// let mut text = String::new();
/// form.write(572, &mut text)?;
/// assert_eq!(text, "T5724");
/// assert_eq!(form.read("T5724")?, 572);
/// assert!(form.read("T5274").is_err());
/// # Ok::<(), nivis_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// The text before the digits. The check digit does not cover it.
    pub prefix: String,
    /// The alphabet.
    pub encoding: Encoding,
    /// How many digits precede the check digit, at most [`MAX_WIDTH`]. `None` means no padding.
    pub width: Option<usize>,
    /// The scheme of the check digit that ends the text, if it has one.
    pub check: Option<CheckDigit>,
}

/// Refuses a prefix that would not survive being printed, copied and read back.
pub fn check_prefix(prefix: &str) -> Result<()> {
    if let Some(c) = prefix.chars().find(|c| !is_visible(*c)) {
        bail!(Config, "{c:?} cannot be seen in an ID and gets lost in copying; use - or _");
    }
    match prefix.chars().count() {
        ..=MAX_PREFIX_CHARS => Ok(()),
        count => bail!(Config, "{count} characters do not fit; use at most {MAX_PREFIX_CHARS}"),
    }
}

impl Form {
    /// The largest number that fits.
    pub fn max_value(&self) -> u128 {
        let radix = u128::from(self.encoding.radix());
        let count = self.width.and_then(|width| radix.checked_pow(width as u32));
        count.map_or(u128::MAX, |count| count - 1)
    }

    /// Whether a text that both can print stands for the same number in both.
    pub fn reads_like(&self, other: &Self) -> bool {
        (&self.prefix, self.encoding, self.check) == (&other.prefix, other.encoding, other.check)
    }

    /// Whether both may print one text. `false` is certain, while `true` may be a false alarm.
    pub fn may_print_like(&self, other: &Self) -> bool {
        self.outlines().any(|ours| other.outlines().any(|theirs| ours.meets(&theirs)))
    }

    fn outlines(&self) -> impl Iterator<Item = Outline<'_>> {
        let alphabet = self.encoding.alphabet();
        (self.width.unwrap_or(1)..=self.width.unwrap_or(MAX_WIDTH)).map(move |width| {
            let mut outline = Outline::default();
            outline.push_text(&self.prefix);
            let has_no_leading_zero = self.width.is_none() && width > 1;
            outline.push_any(&alphabet[usize::from(has_no_leading_zero)..], 1);
            outline.push_any(alphabet, width - 1 + usize::from(self.check.is_some()));
            outline
        })
    }

    /// Appends `value` to `out`.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](crate::ErrorKind::Exhausted), with `out` untouched, if it is too wide.
    pub fn write(&self, value: u128, out: &mut String) -> Result<()> {
        let mut digits = [0; MAX_WIDTH];
        let needed = MAX_WIDTH - self.encoding.split(value, &mut digits);
        let width = self.width.unwrap_or(needed);
        if needed > width {
            bail!(
                Exhausted,
                "out of digits: {value} takes {needed} in {}, and `width` is {width}; \
                 copy the settings to a new generator name with a larger `width`, and add `space` \
                 with the old name unless it has one",
                self.encoding.name()
            );
        }
        let digits = &digits[MAX_WIDTH - width..];
        let check = self.check.map(|check| check.of(digits, self.encoding));
        let alphabet = self.encoding.alphabet();
        out.push_str(&self.prefix);
        out.extend(digits.iter().chain(&check).map(|d| char::from(alphabet[usize::from(*d)])));
        Ok(())
    }

    /// The number in `text`, once its prefix, length and check digit are verified.
    pub fn read(&self, text: &str) -> Result<u128> {
        self.value(text).map_err(|reason| error!(InvalidInput, "{} {reason}", excerpt(text)))
    }

    fn value(&self, text: &str) -> Result<u128, String> {
        let mut digits = self.digits(text)?;
        let extra = usize::from(self.check.is_some());
        match self.width {
            Some(width) if digits.len() != width + extra => {
                return Err(format!("has {} digits, not {}", digits.len(), width + extra));
            }
            None if digits.len() <= extra => return Err("has too few digits".to_owned()),
            None if digits.len() > 1 + extra && digits[0] == 0 => {
                return Err("has a leading zero, which this generator never writes".to_owned());
            }
            _ => {}
        }
        if let Some(check) = self.check
            && digits.pop() != Some(check.of(&digits, self.encoding))
        {
            return Err(format!("fails its check digit ({}), so it was mistyped", check.name()));
        }
        let radix = u128::from(self.encoding.radix());
        let push = |value: u128, d: &u8| value.checked_mul(radix)?.checked_add((*d).into());
        digits.iter().try_fold(0, push).ok_or_else(|| "is too large for an ID".to_owned())
    }

    fn digits(&self, text: &str) -> Result<Vec<u8>, String> {
        let body = match text.split_at_checked(self.prefix.len()) {
            Some((prefix, body)) if prefix.eq_ignore_ascii_case(&self.prefix) => body,
            _ => return Err(format!("does not start with {:?}", self.prefix)),
        };
        let placed = body.chars().zip(self.prefix.chars().count() + 1..);
        // Crockford's base32 lets people group the digits with hyphens.
        let placed = placed.filter(|(c, _)| (self.encoding, *c) != (Encoding::Base32, '-'));
        let digits = placed.map(|(c, position)| {
            self.encoding.digit(c).ok_or_else(|| {
                let name = self.encoding.name();
                format!("has {c:?} at position {position}, which is not a {name} digit")
            })
        });
        match digits.collect::<Result<Vec<u8>, String>>()? {
            digits if digits.len() > MAX_WIDTH + 1 => Err("is too long for an ID".to_owned()),
            digits => Ok(digits),
        }
    }
}
