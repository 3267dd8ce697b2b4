//! The keys that fill `{key}` and `{key:N}`.

use super::{Part, Pattern, values_in};
use crate::text::excerpt;
use crate::{Error, Result, bail, error};

/// The most characters in a key of variable width.
pub const MAX_KEY_LEN: usize = 32;

/// A key that fits its pattern. Keys that print alike, such as `7` and `007` in `{key:4}`, are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a>(&'a str);

impl<'a> Key<'a> {
    /// The key without its padding; empty if the pattern has no key.
    pub fn as_str(self) -> &'a str {
        self.0
    }
}

impl Pattern {
    /// Whether there is a `{key}` or `{key:N}`.
    pub fn has_key(&self) -> bool {
        self.key_field().is_some()
    }

    /// Checks a caller's key, without allocating.
    ///
    /// `{key:N}` takes a whole number of up to N digits. `{key}` takes 1 to 32 ASCII letters,
    /// digits, `-` and `_`.
    ///
    /// # Errors
    ///
    /// If the key does not fit, is missing, or has no place in the pattern.
    pub fn key<'a>(&self, key: Option<&'a str>) -> Result<Key<'a>> {
        match (self.key_field(), key) {
            (None, None) => Ok(Key("")),
            (None, Some(key)) => bail!(
                InvalidInput,
                "key {} would be ignored, since the pattern {self} has no {{key}}",
                excerpt(key)
            ),
            (Some(_), None) => {
                bail!(InvalidInput, "the pattern {self} needs a key; pass one, or set default_key")
            }
            (Some(Some(width)), Some(key)) => number(key, width),
            (Some(None), Some(key)) => word(key),
        }
    }

    /// A key that prints as many characters as `key` does, and none of them the same.
    pub fn key_unlike(&self, key: Key<'_>) -> String {
        let (width, [usual, other]) = match self.key_field().flatten() {
            Some(width) => (width, ['9', '8']),
            None => (0, ['Z', 'Q']),
        };
        let printed = format!("{:0>width$}", key.0);
        printed.chars().map(|c| if c == usual { other } else { usual }).collect()
    }

    fn key_field(&self) -> Option<Option<usize>> {
        self.parts.iter().find_map(|part| match part {
            Part::Key(width) => Some(*width),
            _ => None,
        })
    }
}

fn number(key: &str, width: usize) -> Result<Key<'_>> {
    if !(1..=width).contains(&key.len()) || !key.bytes().all(|b| b.is_ascii_digit()) {
        return Err(not_digits(key, width));
    }
    let zeros = key.bytes().take_while(|b| *b == b'0').count();
    Ok(Key(&key[zeros.min(key.len() - 1)..]))
}

#[cold]
pub(super) fn not_digits(key: &str, width: usize) -> Error {
    error!(
        InvalidInput,
        "key {} does not fit {{key:{width}}}, which takes a whole number from 0 to {} \
         in at most {width} digits",
        excerpt(key),
        values_in(width) - 1
    )
}

fn word(key: &str) -> Result<Key<'_>> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if let Some((at, c)) = key.char_indices().find(|(_, c)| !allowed(*c)) {
        bail!(
            InvalidInput,
            "key {} has {c:?} at position {}; a key is made of A-Z, a-z, 0-9, - and _",
            excerpt(key),
            at + 1
        );
    }
    if !(1..=MAX_KEY_LEN).contains(&key.len()) {
        bail!(
            InvalidInput,
            "key {} has {} characters; a key has 1 to {MAX_KEY_LEN}",
            excerpt(key),
            key.len()
        );
    }
    Ok(Key(key))
}
