//! Splits a connection's bytes into commands: flat arrays of bulk strings, or inline lines.
//!
//! 1. How the bytes were cut into reads never changes what they mean.
//! 2. `MAX_FRAME_BYTES` of input always yield a command or an error, so no caller buffers more.
//! 3. A length that a client announces allocates nothing; only bytes that have arrived do.

use std::fmt;

use crate::listener::{MAX_REQUEST_BYTES, recycle};

/// The longest command, framing included.
pub(super) const MAX_FRAME_BYTES: usize = MAX_REQUEST_BYTES;
/// The most words in a command, its name included.
pub(super) const MAX_WORDS: usize = 64;
const MAX_LENGTH_DIGITS: usize = 19;

/// Input after which the start of the next command cannot be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BadFrame {
    TooLong,
    TooManyWords,
    Length,
    NotBulk(u8),
    Terminator,
    Quotes,
}

impl fmt::Display for BadFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong => write!(f, "a command may take at most {MAX_FRAME_BYTES} bytes"),
            Self::TooManyWords => write!(f, "a command may have at most {MAX_WORDS} words"),
            Self::Length => f.write_str("a length must be decimal digits followed by CRLF"),
            Self::NotBulk(byte) => write!(f, "expected '$', got '{}'", byte.escape_ascii()),
            Self::Terminator => f.write_str("a bulk string does not end where its length says"),
            Self::Quotes => f.write_str("unbalanced quotes in request"),
        }
    }
}

/// The words of one command. Its buffers are reused from one command to the next.
#[derive(Debug, Default)]
pub(super) struct Words {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Words {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Some(&self.bytes[start..end])
    }

    /// The words from `first` on.
    pub(super) fn from(&self, first: usize) -> impl Iterator<Item = &[u8]> {
        (first..self.len()).filter_map(|index| self.get(index))
    }

    /// Reads the command at the start of `input` and returns its length, or `None` if more bytes
    /// are needed. An empty line or array is a command of no words.
    pub(super) fn parse(&mut self, input: &[u8]) -> Result<Option<usize>, BadFrame> {
        recycle(&mut self.bytes);
        self.ends.clear();
        let window = &input[..input.len().min(MAX_FRAME_BYTES)];
        let length = match window.first() {
            None => None,
            Some(b'*') => self.parse_array(window)?,
            Some(_) => self.parse_inline(window)?,
        };
        if length.is_none() && window.len() == MAX_FRAME_BYTES {
            return Err(BadFrame::TooLong);
        }
        Ok(length)
    }

    fn parse_array(&mut self, input: &[u8]) -> Result<Option<usize>, BadFrame> {
        let Some((count, mut at)) = length_at(input, 1)? else { return Ok(None) };
        if count > MAX_WORDS as u64 {
            return Err(BadFrame::TooManyWords);
        }
        for _ in 0..count {
            match input.get(at) {
                None => return Ok(None),
                Some(b'$') => {}
                Some(&other) => return Err(BadFrame::NotBulk(other)),
            }
            let Some((length, start)) = length_at(input, at + 1)? else { return Ok(None) };
            if length + start as u64 + 2 > MAX_FRAME_BYTES as u64 {
                return Err(BadFrame::TooLong);
            }
            let end = start + length as usize;
            at = end + 2;
            match input.get(end..at) {
                None => return Ok(None),
                Some(b"\r\n") => {}
                Some(_) => return Err(BadFrame::Terminator),
            }
            self.bytes.extend_from_slice(&input[start..end]);
            self.ends.push(self.bytes.len());
        }
        Ok(Some(at))
    }

    fn parse_inline(&mut self, input: &[u8]) -> Result<Option<usize>, BadFrame> {
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let mut rest = input[..end].trim_ascii();
        while !rest.is_empty() {
            if self.len() == MAX_WORDS {
                return Err(BadFrame::TooManyWords);
            }
            rest = self.push_inline_word(rest)?.trim_ascii_start();
            self.ends.push(self.bytes.len());
        }
        Ok(Some(end + 1))
    }

    /// Takes one word by Redis's quoting rules, and returns what follows it.
    fn push_inline_word<'a>(&mut self, mut rest: &'a [u8]) -> Result<&'a [u8], BadFrame> {
        let mut quote = None;
        loop {
            let (byte, length) = match (quote, rest) {
                (None, []) => return Ok(rest),
                (None, [byte, ..]) if byte.is_ascii_whitespace() => return Ok(rest),
                (None, [opening @ (b'"' | b'\''), tail @ ..]) => {
                    (quote, rest) = (Some(*opening), tail);
                    continue;
                }
                (Some(_), []) => return Err(BadFrame::Quotes),
                (Some(opening), [byte, tail @ ..]) if *byte == opening => {
                    let ends_word = tail.first().is_none_or(u8::is_ascii_whitespace);
                    return if ends_word { Ok(tail) } else { Err(BadFrame::Quotes) };
                }
                (Some(b'"'), [b'\\', escaped, tail @ ..]) => unescape(*escaped, tail),
                (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
                (_, [byte, ..]) => (*byte, 1),
            };
            self.bytes.push(byte);
            rest = &rest[length..];
        }
    }
}

/// The byte that a backslash and `escaped` stand for, and the length of the whole escape.
fn unescape(escaped: u8, tail: &[u8]) -> (u8, usize) {
    let hex = |index: usize| char::from(*tail.get(index)?).to_digit(16);
    match (escaped, hex(0), hex(1)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        _ => (escaped, 2),
    }
}

/// The number that starts at `start`, and the position after its CRLF.
fn length_at(input: &[u8], start: usize) -> Result<Option<(u64, usize)>, BadFrame> {
    let (mut value, mut at) = (0, start);
    loop {
        match input[at..] {
            [digit @ b'0'..=b'9', ..] if at - start < MAX_LENGTH_DIGITS => {
                value = value * 10 + u64::from(digit - b'0');
                at += 1;
            }
            [b'\r', b'\n', ..] if at > start => return Ok(Some((value, at + 2))),
            [] | [b'\r'] => return Ok(None),
            _ => return Err(BadFrame::Length),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Parsed = Result<Option<(Vec<Vec<u8>>, usize)>, BadFrame>;

    fn parse(input: &[u8]) -> Parsed {
        let mut words = Words::default();
        let length = words.parse(input)?;
        Ok(length.map(|length| (words.from(0).map(<[u8]>::to_vec).collect(), length)))
    }

    fn array(words: &[Vec<u8>]) -> Vec<u8> {
        let mut frame = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            frame.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
        frame
    }

    #[test]
    fn inline_commands_follow_the_quoting_of_redis() {
        let cases: [(&str, &[&str]); 6] = [
            ("\r\n", &[]),
            ("  INCR \t a  \n", &["INCR", "a"]),
            ("INCR \"a b\\x41\\n\\\"\\xZ\"\r\n", &["INCR", "a bA\n\"xZ"]),
            ("INCR 'it\\'s \\n'\r\n", &["INCR", "it's \\n"]),
            ("ECHO \"\" a\"b c\"\r\n", &["ECHO", "", "ab c"]),
            ("INCR 订单\r\n", &["INCR", "订单"]),
        ];
        for (line, words) in cases {
            let words = words.iter().map(|word| word.as_bytes().to_vec()).collect();
            assert_eq!(parse(line.as_bytes()), Ok(Some((words, line.len()))), "{line:?}");
        }
    }

    #[test]
    fn bad_frames_are_refused_before_their_bodies_arrive() {
        let cases = [
            ("*65\r\n", BadFrame::TooManyWords),
            ("*1\r\n$9999999999999999999\r\n", BadFrame::TooLong),
            ("*1\r\n$99999999999999999999", BadFrame::Length),
            ("*1\r\n$-1\r\n", BadFrame::Length),
            ("*\r\n", BadFrame::Length),
            ("*1\n", BadFrame::Length),
            ("*1\r\n*1\r\n", BadFrame::NotBulk(b'*')),
            ("*1\r\n$1\r\nab\r\n", BadFrame::Terminator),
            ("INCR \"a\r\n", BadFrame::Quotes),
            ("INCR 'a'b\r\n", BadFrame::Quotes),
        ];
        for (input, error) in cases {
            assert_eq!(parse(input.as_bytes()), Err(error), "{input:?}");
        }
        let many = format!("{}\n", "a ".repeat(MAX_WORDS + 1));
        assert_eq!(parse(many.as_bytes()), Err(BadFrame::TooManyWords));
    }

    #[test]
    fn the_size_limit_is_exact() {
        let framing = array(&[vec![0; 10_000]]).len() - 10_000;
        let fits = array(&[vec![b'a'; MAX_FRAME_BYTES - framing]]);
        assert_eq!(parse(&fits).unwrap().unwrap().1, MAX_FRAME_BYTES);
        let over = array(&[vec![b'a'; MAX_FRAME_BYTES - framing + 1]]);
        assert_eq!(parse(&over), Err(BadFrame::TooLong));
        assert_eq!(parse(&[b'a'; MAX_FRAME_BYTES - 1]), Ok(None));
        assert_eq!(parse(&[b'a'; MAX_FRAME_BYTES]), Err(BadFrame::TooLong));
    }

    fn words() -> impl Strategy<Value = Vec<Vec<u8>>> {
        vec(vec(any::<u8>(), 0..12), 0..6)
    }

    /// Valid frames with a few bytes changed, and soups of the bytes that mean something.
    fn near_frames() -> impl Strategy<Value = Vec<u8>> {
        let syntax = || prop::sample::select(b"*$\r\n019-+: \"'\\xa\xff".to_vec());
        let edits = vec((any::<prop::sample::Index>(), syntax()), 0..3);
        let damaged = (words(), edits).prop_map(|(words, edits)| {
            let mut frame = array(&words);
            for (index, byte) in edits {
                *index.get_mut(&mut frame) = byte;
            }
            frame
        });
        prop_oneof![damaged, vec(syntax(), 0..40), vec(any::<u8>(), 0..40)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn any_words_survive_both_framings(words in words(), tail in vec(any::<u8>(), 0..8)) {
            let quote = |word: &Vec<u8>| format!("\"{}\" ", word.escape_ascii());
            let inline = words.iter().map(quote).collect::<String>() + "\r\n";
            for frame in [array(&words), inline.into_bytes()] {
                let input = [frame.as_slice(), &tail].concat();
                prop_assert_eq!(parse(&input), Ok(Some((words.clone(), frame.len()))));
            }
        }

        #[test]
        fn a_prefix_waits_or_agrees_with_the_whole(input in near_frames()) {
            let whole = parse(&input);
            for cut in 0..input.len() {
                let part = parse(&input[..cut]);
                prop_assert!(part == Ok(None) || part == whole, "cut at {}: {:?}", cut, part);
            }
        }
    }
}
