//! A batch of IDs of any kind.

use std::fmt;

use nivis_core::Result;

/// IDs from one [`Generator`](crate::Generator). Reuse one to issue without allocating.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    numbers: Vec<u64>,
    /// Text IDs, each followed by a line feed.
    lines: String,
}

/// One ID. It prints as its users see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id<'a> {
    /// A plain integer.
    Number(u64),
    /// Anything else: an order number, a UUID, a number with a prefix.
    Text(&'a str),
}

impl Ids {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// The IDs in the order in which they were issued.
    pub fn iter(&self) -> impl Iterator<Item = Id<'_>> {
        let numbers = self.numbers.iter().copied().map(Id::Number);
        numbers.chain(self.lines.split_terminator('\n').map(Id::Text))
    }

    /// The IDs as integers, if that is what the generator issues.
    pub fn as_numbers(&self) -> Option<&[u64]> {
        self.lines.is_empty().then_some(&self.numbers)
    }

    /// The IDs that are integers, without a copy.
    #[doc(hidden)]
    pub fn into_numbers(self) -> Vec<u64> {
        self.numbers
    }

    /// Appends the IDs to `out`, each followed by a line feed.
    pub fn write_lines(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.lines.as_bytes());
        super::decimal::write(&self.numbers, b"\n", out);
    }

    /// Appends the IDs that are integers to `out`, with 1 to 4 bytes `between` them.
    #[doc(hidden)]
    pub fn join_numbers<const N: usize>(&self, between: &[u8; N], out: &mut Vec<u8>) {
        if !self.numbers.is_empty() {
            super::decimal::write(&self.numbers, between, out);
            out.truncate(out.len() - N);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.numbers.clear();
        self.lines.clear();
    }

    /// Room for `count` integers, to be filled in.
    pub(crate) fn numbers_mut(&mut self, count: usize) -> &mut [u64] {
        self.numbers.resize(count, 0);
        &mut self.numbers
    }

    /// Replaces each integer with the text that `write` gives it.
    pub(crate) fn spell(&mut self, write: impl Fn(u64, &mut String) -> Result<()>) -> Result<()> {
        for number in self.numbers.drain(..) {
            write(number, &mut self.lines)?;
            self.lines.push('\n');
        }
        Ok(())
    }

    /// Where a text kind writes its IDs, each followed by a line feed.
    pub(crate) fn lines_mut(&mut self) -> &mut String {
        &mut self.lines
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
