//! Parses Java's `.properties` syntax, in two ways.
//!
//! Settings are read as the file's author saw them in an editor. Java reads some files differently,
//! and running Leaf nodes use the name that Java read, so that reading is needed too.

use std::collections::BTreeMap;

use nivis_core::{Result, error};

use crate::config::charset;

/// What Java takes for white space within a line.
const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// A value and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Property {
    pub(super) value: String,
    pub(super) line: usize,
}

/// Properties by key. The last of several lines with one key wins.
pub(super) type Properties = BTreeMap<String, Property>;

/// Reads a file as its author saw it: in UTF-8, UTF-16 or GBK, and without the blanks at the end of
/// a value unless they are escaped.
pub(super) fn as_meant(bytes: &[u8]) -> Result<Properties> {
    parse(&charset::decode_properties(bytes), true)
}

/// Reads a file as `java.util.Properties` does: as Latin-1, keeping a byte order mark and the
/// blanks at the end of a value.
pub(super) fn as_java(bytes: &[u8]) -> Result<Properties> {
    parse(&encoding_rs::mem::decode_latin1(bytes), false)
}

fn parse(text: &str, trim: bool) -> Result<Properties> {
    // Chinese input methods and text copied from web pages leave wide and no-break spaces, which
    // the author cannot tell from ordinary ones.
    let is_blank = |c: char| BLANKS.contains(&c) || trim && (c.is_whitespace() || c == '\u{feff}');
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(is_blank)).zip(1..);
    let mut properties = Properties::new();
    while let Some((first, line)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = first.to_owned();
        while ends_in_escape(&joined) {
            joined.pop();
            joined.push_str(lines.next().map_or("", |(next, _)| next));
        }
        let (key, rest) = joined.split_at(key_length(&joined, is_blank));
        let rest = rest.trim_start_matches(is_blank);
        let mut value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(is_blank);
        while let Some(shorter) = value.strip_suffix(is_blank)
            && trim
            && !ends_in_escape(shorter)
        {
            value = shorter;
        }
        let (key, value) = unescape(key).zip(unescape(value)).ok_or_else(|| {
            error!(Config, "line {line}: \\u needs four hex digits; write a backslash as \\\\")
        })?;
        properties.insert(key, Property { value, line });
    }
    Ok(properties)
}

/// Whether a text ends in a backslash that is not itself escaped.
fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

fn key_length(line: &str, is_blank: impl Fn(char) -> bool) -> usize {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (c == '=' || c == ':' || is_blank(c));
        escaped = !escaped && c == '\\';
        ends
    };
    line.find(ends_key).unwrap_or(line.len())
}

/// `None` if an escape is incomplete.
fn unescape(text: &str) -> Option<String> {
    // The text is collected as UTF-16, because one character may be written as two `\u` escapes.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = match chars.next()? {
                'u' => {
                    let digit = |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)? as u16);
                    units.push((0..4).try_fold(0, digit)?);
                    continue;
                }
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pairs(properties: Result<Properties>) -> Vec<(String, String)> {
        properties.unwrap().into_iter().map(|(key, property)| (key, property.value)).collect()
    }

    #[test]
    fn both_readings_follow_the_syntax_of_java() {
        let cases = [
            ("a=b", "a", "b"),
            ("  a \t: b", "a", "b"),
            ("a b", "a", "b"),
            ("a", "a", ""),
            ("a==b", "a", "=b"),
            (r"a\=\ b=c", "a= b", "c"),
            (r"a=jdbc\:mysql\://h/d?x=1&y=#2", "a", "jdbc:mysql://h/d?x=1&y=#2"),
            (r"a=\u8ba2\ud83d\ude00\t\q\\", "a", "订😀\tq\\"),
            ("a=b\\\r\n   c\\\r #d", "a", "bc#d"),
            ("a=b\\", "a", "b"),
            ("# c\\\na=\"${b}\"\n! d", "a", "\"${b}\""),
            ("a=1\ra=2", "a", "2"),
            ("a=b\\ ", "a", "b "),
        ];
        for (text, key, value) in cases {
            let expected = [(key.to_owned(), value.to_owned())];
            assert_eq!(pairs(as_meant(text.as_bytes())), expected, "{text:?}");
            assert_eq!(pairs(as_java(text.as_bytes())), expected, "{text:?}");
        }
    }

    #[test]
    fn the_readings_differ_on_what_an_author_cannot_see() {
        let text = "\u{feff}a=订\nb=c \t".as_bytes();
        let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
        assert_eq!(pairs(as_meant(text)), [pair("a", "订"), pair("b", "c")]);
        assert_eq!(pairs(as_java(text)), [pair("b", "c \t"), pair("ï»¿a", "è®¢")]);
    }

    #[test]
    fn a_gbk_character_that_ends_in_a_backslash_joins_no_lines() {
        let bytes = encoding_rs::GBK.encode("a=誠\nb=c").0;
        assert!(bytes.contains(&b'\\'));
        assert_eq!(as_meant(&bytes).unwrap()["b"], Property { value: "c".into(), line: 2 });
    }

    #[test]
    fn a_broken_escape_names_its_line_and_not_its_value() {
        let error = as_meant(b"a=b\r\n\r\npassword=c:\\users").unwrap_err().to_string();
        assert_eq!(error, "line 3: \\u needs four hex digits; write a backslash as \\\\");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn any_escaped_pair_is_read_back(key in any::<String>(), value in any::<String>()) {
            let escape = |text: &str| -> String {
                let unit = |unit: u16| match u8::try_from(unit) {
                    Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
                    Ok(byte @ b' '..=b'~') => format!("\\{}", char::from(byte)),
                    _ => format!("\\u{unit:04x}"),
                };
                text.encode_utf16().map(unit).collect()
            };
            let text = format!("{} = \\\n  {}\r\n", escape(&key), escape(&value));
            let expected = [(key, value)];
            prop_assert_eq!(pairs(as_meant(text.as_bytes())), &expected[..]);
            prop_assert_eq!(pairs(as_java(text.as_bytes())), &expected[..]);
        }

        #[test]
        fn on_ascii_the_readings_differ_only_in_trailing_blanks(
            bytes in vec(prop::sample::select(b"\\\\u0aF=: \t\r\n#!".to_vec()), 0..60)
        ) {
            let trimmed = |properties: Result<Properties>| properties.ok().map(|properties| {
                let trim = |(key, value): (_, String)| (key, value.trim_end().to_owned());
                pairs(Ok(properties)).into_iter().map(trim).collect::<Vec<_>>()
            });
            prop_assert_eq!(trimmed(as_meant(&bytes)), trimmed(as_java(&bytes)));
        }

        #[test]
        fn a_comment_of_any_bytes_changes_nothing(mut comment in vec(any::<u8>(), 0..60)) {
            comment.retain(|byte| !b"\r\n".contains(byte));
            let bytes = [b"#", comment.as_slice(), "\na=订".as_bytes()].concat();
            prop_assert_eq!(pairs(as_meant(&bytes)), [("a".to_owned(), "订".to_owned())]);
        }
    }
}
