//! Writes replies, in RESP2 or RESP3.

use std::fmt::Display;

use nivis::Ids;

/// Replies that are not yet sent.
#[derive(Debug, Default)]
pub(super) struct Replies {
    pub(super) bytes: Vec<u8>,
    pub(super) resp3: bool,
}

impl Replies {
    fn line(&mut self, marker: u8, text: &[u8]) {
        self.bytes.reserve(text.len() + 3);
        self.bytes.push(marker);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn number(&mut self, marker: u8, value: impl itoa::Integer) {
        self.line(marker, itoa::Buffer::new().format(value).as_bytes());
    }

    pub(super) fn status(&mut self, text: &'static str) {
        self.line(b'+', text.as_bytes());
    }

    /// Messages quote the client's words, so a line break in one must not start another reply.
    pub(super) fn error(&mut self, message: impl Display) {
        self.line(b'-', message.to_string().replace(char::is_control, " ").as_bytes());
    }

    pub(super) fn integer(&mut self, value: impl itoa::Integer) {
        self.number(b':', value);
    }

    /// One reply for each of `ids`, which are integers and at least one.
    pub(super) fn integers(&mut self, ids: &Ids) {
        assert!(ids.as_numbers().is_some(), "generators of text were refused");
        self.bytes.push(b':');
        ids.join_numbers(b"\r\n:", &mut self.bytes);
        self.bytes.extend_from_slice(b"\r\n");
    }

    pub(super) fn bulk(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        self.number(b'$', text.len());
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    pub(super) fn null(&mut self) {
        self.bytes.extend_from_slice(if self.resp3 { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// Starts an array; its `length` elements follow.
    pub(super) fn array(&mut self, length: usize) {
        self.number(b'*', length);
    }

    /// Starts a map; each of its `pairs` follows as a key and a value.
    pub(super) fn map(&mut self, pairs: usize) {
        if self.resp3 { self.number(b'%', pairs) } else { self.array(pairs * 2) }
    }
}
