//! The secrets that callers present.

use std::fmt;

use subtle::ConstantTimeEq;

/// A secret that prints as nothing and compares in constant time.
#[derive(Clone)]
pub(crate) struct Token(Box<[u8]>);

impl Token {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.as_bytes().into())
    }

    /// The time this takes depends on the length of `offered` alone.
    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        let same_length = self.0.len().ct_eq(&offered.len());
        let pairs = offered.iter().zip(self.0.iter().cycle());
        let difference = pairs.fold(0, |difference, (a, b)| difference | (a ^ b));
        (same_length & difference.ct_eq(&0)).into()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.matches(&other.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_matches() {
        let token = Token::new("abc");
        assert!(token.matches(b"abc"));
        for wrong in ["", "ab", "abd", "ABC", "abca", "abcabc"] {
            assert!(!token.matches(wrong.as_bytes()), "{wrong:?}");
        }
    }
}
