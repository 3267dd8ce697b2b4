//! Reading one word of a command: a name, a key or a number.

use std::str;

use nivis::Result;
use nivis::internal::error;

/// The longest command name that means anything.
pub(super) const MAX_NAME_BYTES: usize = 16;
/// How much of a client's word an error repeats.
const MAX_SHOWN_BYTES: usize = 40;
/// How Java's serialisation begins a `String`. Its length follows in two bytes, and then its text.
const JAVA_STRING: &[u8] = b"\xac\xed\x00\x05t";

/// `word` in capitals, or nothing if it is too long to be a name.
pub(super) fn upper<'b>(word: &[u8], buffer: &'b mut [u8; MAX_NAME_BYTES]) -> &'b [u8] {
    let Some(name) = buffer.get_mut(..word.len()) else { return &[] };
    name.copy_from_slice(word);
    name.make_ascii_uppercase();
    name
}

/// The text of a key. A default `RedisTemplate` of Spring's sends it as a serialised Java object.
pub(super) fn text(word: &[u8]) -> Result<&str> {
    let inner = match word.strip_prefix(JAVA_STRING).and_then(<[u8]>::split_first_chunk) {
        Some((length, text)) if usize::from(u16::from_be_bytes(*length)) == text.len() => text,
        _ => word,
    };
    str::from_utf8(inner).map_err(|_| {
        error!(
            InvalidInput,
            "{} is not UTF-8; with Spring's RedisTemplate, give keys a StringRedisSerializer",
            shown(word)
        )
    })
}

pub(super) fn integer(word: &[u8]) -> Result<i64> {
    let number = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| {
        error!(InvalidInput, "value is not an integer or out of range: {}", shown(word))
    })
}

pub(super) fn count(word: &[u8]) -> Result<usize> {
    let count = integer(word).ok().and_then(|count| usize::try_from(count).ok());
    count.filter(|&count| count > 0).ok_or_else(|| {
        error!(InvalidInput, "count {} is not a whole number of at least 1", shown(word))
    })
}

pub(super) fn shown(word: &[u8]) -> String {
    format!("'{}'", word[..word.len().min(MAX_SHOWN_BYTES)].escape_ascii())
}
