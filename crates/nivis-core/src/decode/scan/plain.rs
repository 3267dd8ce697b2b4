//! Undoes the escapes that would glue letters or digits to an ID, or hide its label.

use std::borrow::Cow;

/// `line` without colours, with ASCII for full-width digits and letters, and with the characters
/// that the escapes of JSON and URLs stand for.
pub(super) fn plain(line: &str) -> Cow<'_, str> {
    if !line.bytes().any(|byte| matches!(byte, b'\\' | b'%' | 0x1b | 0xef)) {
        return Cow::Borrowed(line);
    }
    let (mut plain, mut rest) = (String::with_capacity(line.len()), line);
    while let Some(first) = rest.chars().next() {
        let wide = super::super::text::narrow(first);
        let (c, length) = match first {
            '\\' => backslash(rest),
            '%' => percent(rest),
            '\x1b' => colour(rest),
            _ => wide.is_ascii_alphanumeric().then_some((wide, first.len_utf8())),
        }
        .unwrap_or((first, first.len_utf8()));
        plain.push(c);
        rest = &rest[length..];
    }
    Cow::Owned(plain)
}

fn hex(digits: &str) -> Option<char> {
    char::from_u32(digits.chars().try_fold(0, |code, c| Some(code * 16 + c.to_digit(16)?))?)
}

fn backslash(text: &str) -> Option<(char, usize)> {
    match text.as_bytes().get(1)? {
        b'n' | b'r' | b't' => Some(('\t', 2)),
        b'\\' => Some(('\\', 2)),
        b'/' => Some(('/', 2)),
        b'u' => Some((hex(text.get(2..6)?)?, 6)),
        _ => None,
    }
}

fn percent(text: &str) -> Option<(char, usize)> {
    // In `LIKE '%2136348033414072777%'` the first two digits belong to the ID.
    let digits = text.bytes().skip(1).take_while(u8::is_ascii_digit).count();
    let escaped =
        hex(text.get(1..3)?).filter(|c| c.is_ascii_punctuation() || " \n\t".contains(*c))?;
    (!matches!(digits, 15..=19 | 25)).then_some((escaped, 3))
}

fn colour(text: &str) -> Option<(char, usize)> {
    let codes = text.strip_prefix("\x1b[")?;
    let rest = codes.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
    rest.starts_with(['m', 'K']).then_some((' ', text.len() - rest.len() + 1))
}
