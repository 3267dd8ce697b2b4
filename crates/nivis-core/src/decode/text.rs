//! Undoes what tickets, chats and spreadsheets do to the text of an ID.

use std::borrow::Cow;

use crate::{Error, Result, bail, error};

/// The longest text that is read as one ID, wrappers included.
pub const MAX_ID_BYTES: usize = 512;

const PAIRS: [(&str, &str); 8] = [
    ("=\"", "\""),
    ("\"", "\""),
    ("'", "'"),
    ("`", "`"),
    ("“", "”"),
    ("‘", "’"),
    ("ObjectId(", ")"),
    ("UUID(", ")"),
];

/// What people put before digits so that a spreadsheet keeps them as text.
const TEXT_MARKS: [char; 4] = ['\'', '`', '‘', '’'];

const GROUP_MARKS: [char; 9] = [',', '.', ' ', '\'', '_', '’', '\u{a0}', '\u{2009}', '\u{202f}'];

fn is_blank(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn narrow(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ => c,
    }
}

/// Removes blanks, invisible marks, quotes, a leading apostrophe or backtick and `="…"`, and
/// turns full-width characters into ASCII.
pub fn clean(text: &str) -> Result<Cow<'_, str>> {
    if text.len() > MAX_ID_BYTES {
        bail!(
            InvalidInput,
            "{:?}… is {} bytes long and an ID takes at most {MAX_ID_BYTES}; give one ID at a time",
            &text[..text.floor_char_boundary(24)],
            text.len()
        );
    }
    if text.is_ascii() || text.chars().all(|c| narrow(c) == c) {
        return Ok(Cow::Borrowed(unwrap(text)));
    }
    let narrowed: String = text.chars().map(narrow).collect();
    Ok(Cow::Owned(unwrap(&narrowed).to_owned()))
}

fn unwrap(mut text: &str) -> &str {
    loop {
        text = text.trim_matches(is_blank);
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            return text;
        }
        let paired = PAIRS.iter().find_map(|(open, close)| {
            text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close))
        });
        match paired.or_else(|| text.strip_prefix(TEXT_MARKS)) {
            Some(inner) => text = inner,
            None => return text,
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// The digits of a whole number, without thousands separators or a fraction of zeros.
pub fn ungroup(text: &str) -> Option<Cow<'_, str>> {
    if is_digits(text) {
        return Some(Cow::Borrowed(text));
    }
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => text,
    };
    let Some(mark) = whole.chars().find(|c| GROUP_MARKS.contains(c)) else {
        return is_digits(whole).then_some(Cow::Borrowed(whole));
    };
    let groups: Vec<_> = whole.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    // India groups by two above the thousands.
    let even = [3, 2].iter().any(|width| middle.iter().all(|group| group.len() == *width));
    // "1.000" is one in some countries and a thousand in others.
    let ambiguous = mark == '.' && middle.is_empty();
    let grouped = even && first.len() <= 3 && !first.starts_with('0') && last.len() == 3;
    (grouped && !ambiguous && groups.iter().all(|group| is_digits(group)))
        .then(|| Cow::Owned(groups.concat()))
}

/// Whether `text` is a number like `1.78522E+18`.
pub fn is_scientific(text: &str) -> bool {
    text.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| {
        let exponent = exponent.strip_prefix('+').unwrap_or(exponent);
        let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, "0"));
        whole.len() == 1
            && exponent.len() <= 3
            && [whole, fraction, exponent].into_iter().all(is_digits)
    })
}

/// Reads a [cleaned](clean) integer: decimal, grouped or not, or hexadecimal after `0x`.
pub fn parse_integer(text: &str) -> Result<u64> {
    let hex = text.strip_prefix("0x").filter(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
    let parsed = match (hex, ungroup(text)) {
        (Some(hex), _) if !hex.is_empty() => u64::from_str_radix(hex, 16),
        (_, Some(digits)) => digits.parse(),
        _ => return Err(not_an_integer(text)),
    };
    parsed.map_err(|_| {
        error!(
            InvalidInput,
            "{text} is larger than {}, the largest 64-bit ID; check for extra digits, or name \
             the generator that made it",
            u64::MAX
        )
    })
}

#[cold]
fn not_an_integer(text: &str) -> Error {
    if text.is_empty() {
        error!(InvalidInput, "the ID is empty; give one like 1169786042799259000")
    } else if is_scientific(text) {
        error!(
            InvalidInput,
            "{text} is in scientific notation: a spreadsheet or a float has dropped its last \
             digits, and they cannot be recovered; export the column again as text"
        )
    } else if let Ok(signed @ ..0) = text.parse::<i64>() {
        error!(
            InvalidInput,
            "{text} is negative and IDs are not; if a signed 64-bit integer overflowed, the \
             same bits are {}",
            signed.cast_unsigned()
        )
    } else if text.split_once(['.', ',']).is_some_and(|(a, b)| is_digits(a) && is_digits(b)) {
        error!(
            InvalidInput,
            "{text} may be a fraction or two numbers; write one ID, without separators"
        )
    } else {
        error!(
            InvalidInput,
            "{text:?} is not an ID of a known shape; give an integer, an order number, an \
             ObjectId, a UUID or a ULID, or name the generator that made it"
        )
    }
}
