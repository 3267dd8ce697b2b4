//! Reads bytes in any ordinary encoding as numbered lines of text, in bounded memory.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use nivis::Error;
use nivis::charset::{self, Origin};
use nivis::internal::error;

/// The longest line or quoted row. It leaves room for long notes beside the ID.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// How much of a line that is too long is passed over, before the input is taken to be no text.
const MAX_SKIPPED_BYTES: usize = 64 << 20;

const READ_BYTES: usize = 1 << 16;

/// The first bytes of files that people mistake for text, and what to do about each.
const NOT_TEXT: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a workbook or a zip archive; save the sheet as CSV, with the IDs as text"),
    (b"\xd0\xcf\x11\xe0", "an old Excel workbook; save the sheet as CSV, with the IDs as text"),
    (b"\x1f\x8b", "compressed; pipe it through `gzip -dc`"),
    (b"\x28\xb5\x2f\xfd", "compressed; pipe it through `zstd -dc`"),
    (b"\xff\xfe\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0", "not text, or is UTF-32; save it as UTF-8"),
];

pub fn too_long() -> Error {
    error!(
        InvalidInput,
        "the line is longer than {MAX_LINE_BYTES} bytes; put one ID or row on each line"
    )
}

#[derive(Clone)]
pub struct Line<'a> {
    pub number: u64,
    /// `None` for a line longer than [`MAX_LINE_BYTES`].
    pub text: Option<Cow<'a, str>>,
    /// Whether this is the last line that has arrived, so that asking for the next one may block.
    pub is_last_read: bool,
}

impl Line<'_> {
    pub fn into_owned(self) -> Line<'static> {
        Line { text: self.text.map(|text| Cow::Owned(text.into_owned())), ..self }
    }
}

/// A reader of lines that end with LF, CRLF or CR.
pub struct Lines {
    reader: Box<dyn Read>,
    buffer: Box<[u8]>,
    /// `buffer[start..end]` has been read but not yet returned.
    start: usize,
    end: usize,
    number: u64,
    /// Whether the last line ended with CR, so that an LF right after it is not another line.
    after_cr: bool,
    /// If the rest of a line that was too long is being thrown away, how much of it has been.
    skipped: Option<usize>,
    /// Whether a line that is too long is cut into pieces, which all have its number.
    cuts: bool,
    pub is_utf16: bool,
}

impl Lines {
    pub fn new(mut reader: impl Read + 'static) -> io::Result<Self> {
        let mut head = vec![0; READ_BYTES];
        let count = reader.read(&mut head)?;
        head.truncate(count);
        // A pipe may deliver too few bytes to show a byte order mark or the type of the file.
        if (1..4).contains(&count) && !head.ends_with(b"\n") {
            reader.by_ref().take(3).read_to_end(&mut head)?;
        }
        if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(io::Error::other(format!("it is {what}")));
        }
        let (encoding, bom_len) = charset::unicode(&head).unzip();
        let utf16 = encoding.filter(|encoding| !encoding.is_ascii_compatible());
        let reader = io::Cursor::new(head.split_off(bom_len.unwrap_or(0))).chain(reader);
        let reader: Box<dyn Read> = match utf16 {
            _ if count == 0 => Box::new(io::empty()),
            Some(_) => Box::new(DecodeReaderBytesBuilder::new().encoding(utf16).build(reader)),
            None => Box::new(reader),
        };
        let buffer = vec![0; MAX_LINE_BYTES + READ_BYTES].into();
        let is_utf16 = utf16.is_some();
        Ok(Self {
            reader,
            buffer,
            start: 0,
            end: 0,
            number: 0,
            after_cr: false,
            skipped: None,
            cuts: false,
            is_utf16,
        })
    }

    /// Gives a line that is too long in pieces, each of which ends at a comma or a space.
    pub fn in_pieces(self) -> Self {
        Self { cuts: true, ..self }
    }

    pub fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        let mut searched = 0;
        let length = loop {
            self.finish_crlf();
            let unread = &self.buffer[self.start..self.end];
            let end = memchr::memchr2(b'\n', b'\r', &unread[searched..]).map(|at| searched + at);
            if self.cuts && self.skipped.is_none() && end.unwrap_or(unread.len()) > MAX_LINE_BYTES {
                let last = |mark| memchr::memrchr(mark, &unread[..MAX_LINE_BYTES]);
                if let Some(at) = last(b',').or_else(|| last(b' ')) {
                    let piece = self.start..self.start + at;
                    self.start = piece.end + 1;
                    let text = Some(charset::decode(&self.buffer[piece], Origin::Table));
                    return Ok(Some(Line { number: self.number + 1, text, is_last_read: false }));
                }
            }
            match (end, self.skipped) {
                (Some(end), Some(_)) => {
                    self.consume(end);
                    self.skipped = None;
                    continue;
                }
                (Some(end), None) => break end,
                (None, Some(MAX_SKIPPED_BYTES..)) => {
                    return Err(io::Error::other(format!(
                        "line {} has not ended after {} MiB; give a text with line ends",
                        self.number,
                        MAX_SKIPPED_BYTES >> 20
                    )));
                }
                (None, Some(skipped)) => {
                    (self.skipped, self.start) = (Some(skipped + unread.len()), self.end);
                }
                (None, None) if unread.len() > MAX_LINE_BYTES => {
                    self.skipped = Some(unread.len());
                    break unread.len();
                }
                (None, None) => searched = unread.len(),
            }
            if !self.fill()? {
                if searched == 0 {
                    return Ok(None);
                }
                break searched;
            }
        };
        let start = self.start;
        self.consume(length);
        self.number += 1;
        // Each line is decoded alone, since the first that is not ASCII may come after millions.
        let text = (length <= MAX_LINE_BYTES)
            .then(|| charset::decode(&self.buffer[start..start + length], Origin::Table));
        Ok(Some(Line { number: self.number, text, is_last_read: self.start == self.end }))
    }

    /// Passes over a line of `length` bytes, and its end if that has been read.
    fn consume(&mut self, length: usize) {
        self.start += length;
        if self.start < self.end {
            self.after_cr = self.buffer[self.start] == b'\r';
            self.start += 1;
            self.finish_crlf();
        }
    }

    fn finish_crlf(&mut self) {
        if self.after_cr && self.start < self.end {
            self.start += usize::from(self.buffer[self.start] == b'\n');
            self.after_cr = false;
        }
    }

    /// Reads more bytes into the buffer. Returns false at the end of the input.
    fn fill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        loop {
            match self.reader.read(&mut self.buffer[self.end..self.end + READ_BYTES]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
                Ok(0) => {
                    // A terminal would wait for a second Ctrl-D if it were asked again.
                    self.reader = Box::new(io::empty());
                    return Ok(false);
                }
                Ok(count) => {
                    self.end += count;
                    return Ok(true);
                }
            }
        }
    }
}
