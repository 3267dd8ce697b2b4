//! Turns the bytes of a text file into text. Every guess at a character encoding is made here.
//!
//! `encoding_rs` does the decoding, but fixed rules choose the encoding. A statistical detector
//! will not do: these files often hold a single word that is not ASCII, and on so little text each
//! detector misreads either some GBK or some Windows-1252. Names and prefixes are recorded in the
//! store, so every version of nivis must read the same bytes as the same text.

use std::borrow::Cow;

use encoding_rs::{Encoding, GB18030, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, mem};

/// Where some bytes come from, which decides how they are read if they are not UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A whole configuration or secret file. It is read as GBK.
    Config,
    /// A line of `leaf.properties`. It is read as GBK if it is valid as such, and otherwise as
    /// Latin-1, which is what Java uses.
    Properties,
    /// A line of a list or table of IDs. Spreadsheets save these as GBK or as Windows-1252.
    Table,
}

/// Reads bytes as UTF-8 if they are valid as such, and otherwise as `origin` says.
#[inline]
pub fn decode(bytes: &[u8], origin: Origin) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    // GB18030 is a superset of GBK.
    let gbk = || GB18030.decode_without_bom_handling_and_without_replacement(bytes);
    match origin {
        Origin::Config => GB18030.decode_without_bom_handling(bytes).0,
        Origin::Properties => gbk().unwrap_or_else(|| mem::decode_latin1(bytes)),
        // An accented letter and the letter after it are often valid GBK too. The common Chinese
        // characters differ from that in being two bytes that are both outside ASCII.
        Origin::Table => gbk()
            .filter(|_| bytes.windows(2).any(|pair| !pair[0].is_ascii() && !pair[1].is_ascii()))
            .unwrap_or_else(|| WINDOWS_1252.decode_without_bom_handling(bytes).0),
    }
}

/// The Unicode encoding that the first bytes of a file show, if any, and the length of its byte
/// order mark. UTF-16 without a mark is known by its zero bytes: each ASCII character has one, and
/// always on the same side.
pub fn unicode(head: &[u8]) -> Option<(&'static Encoding, usize)> {
    let zeros = |side| head.iter().skip(side).step_by(2).filter(|byte| **byte == 0).count();
    // One stray zero byte further on must not turn a file into UTF-16.
    let enough = if matches!(head, [0, _, ..] | [_, 0, ..]) { 1 } else { head.len() / 8 };
    Encoding::for_bom(head).or_else(|| match (zeros(0), zeros(1)) {
        (even, odd) if odd > even && odd >= enough => Some((UTF_16LE, 0)),
        (even, odd) if even > odd && even >= enough => Some((UTF_16BE, 0)),
        _ => None,
    })
}

/// Reads a configuration or secret file, all in one encoding.
pub(crate) fn decode_config(bytes: &[u8]) -> Cow<'_, str> {
    unicode(bytes).map_or_else(|| decode(bytes, Origin::Config), |(form, _)| form.decode(bytes).0)
}

/// Reads `leaf.properties` line by line, since editors often leave a mix of encodings in it. A
/// comment may hold any bytes, even zeros, so only a byte order mark makes the file UTF-16.
pub(crate) fn decode_properties(bytes: &[u8]) -> Cow<'_, str> {
    let (form, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    if form != UTF_8 {
        return form.decode(bytes).0;
    }
    let lines = bytes[mark..].split_inclusive(|byte| b"\r\n".contains(byte));
    Cow::Owned(lines.map(|line| decode(line, Origin::Properties)).collect())
}

#[cfg(test)]
mod tests {
    use encoding_rs::GBK;

    use super::*;

    #[test]
    fn a_few_gbk_characters_are_enough() {
        for text in ["密码2024!", "prefix = '京'", "pattern = '订单{seq:6}'", "name,单号,total"]
        {
            for origin in [Origin::Config, Origin::Properties, Origin::Table] {
                assert_eq!(decode(&GBK.encode(text).0, origin), text, "{origin:?}");
            }
        }
    }

    #[test]
    fn a_configuration_is_judged_as_a_whole() {
        // In GBK, the second line alone is also valid UTF-8.
        let text = "[generators.'订单']\nprefix = '票'\n";
        let mut bytes = GBK.encode(text).0.into_owned();
        assert_eq!(decode_config(&bytes), text);
        bytes.extend(b"# caf\xe9\n");
        assert_eq!(decode_config(&bytes), format!("{text}# caf\u{fffd}\n"));
    }

    #[test]
    fn the_origin_settles_what_is_valid_in_two_encodings() {
        assert_eq!(decode(b"Num\xe9ro", Origin::Table), "Numéro");
        assert_eq!(decode(b"a=\xd5\x5c", Origin::Properties), "a=誠");
        assert_eq!(decode_properties(b"a=caf\xe9\nb=\xb6\xa9\n"), "a=café\nb=订\n");
    }

    #[test]
    fn utf16_needs_no_mark_and_a_stray_zero_is_not_utf16() {
        for text in ["#这份几乎全是中文注释的配置文件", "订单号\n1785223470585921538"]
        {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<_> = text.encode_utf16().flat_map(order).collect();
                assert_eq!(decode_config(&bytes), text);
            }
        }
        assert_eq!(unicode(b"1785223470585921538\n\0"), None);
    }
}
