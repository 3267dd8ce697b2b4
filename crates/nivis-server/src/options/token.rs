//! The secrets that callers present.

use std::fmt;

use nivis::Result;
use nivis::internal::bail;
use subtle::ConstantTimeEq;

const MAX_BYTES: usize = 4096;

/// A secret that prints as nothing and compares in constant time.
#[derive(Clone)]
pub(crate) struct Token(Box<[u8]>);

impl Token {
    /// `what` names it in an error.
    pub(super) fn parse(what: &str, text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!(
                Config,
                "the {what} cannot travel in a header; use up to {MAX_BYTES} ASCII characters \
                 without blanks, such as the output of `openssl rand -hex 32`"
            );
        }
        Ok(Self(text.as_bytes().into()))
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
        let token = Token::parse("token", "abc").unwrap();
        assert!(token.matches(b"abc"));
        for wrong in ["", "ab", "abd", "ABC", "abca", "abcabc"] {
            assert!(!token.matches(wrong.as_bytes()), "{wrong:?}");
        }
    }
}
