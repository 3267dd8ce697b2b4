//! The forms of fixed size in which IDs are kept and sorted.

use std::io::{self, Write};

use nivis::internal::Wide;

use super::Key;

pub trait Item: Copy + Ord + Send {
    /// Its size in a file.
    const BYTES: usize = size_of::<Self>();

    fn key(self) -> Key;

    fn write(self, out: &mut impl Write) -> io::Result<()>;

    /// From the bytes that it wrote.
    fn read(bytes: &[u8]) -> Self;
}

fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("an item is read from as many bytes as it wrote")
}

impl Item for u64 {
    fn key(self) -> Key {
        Key::Integer(self)
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.to_ne_bytes())
    }

    fn read(bytes: &[u8]) -> Self {
        Self::from_ne_bytes(array(bytes))
    }
}

/// What [`Key::Digits`] holds.
impl Item for u128 {
    fn key(self) -> Key {
        Key::Digits(self)
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.to_ne_bytes())
    }

    fn read(bytes: &[u8]) -> Self {
        Self::from_ne_bytes(array(bytes))
    }
}

impl Item for Wide {
    const BYTES: usize = 17;

    fn key(self) -> Key {
        Key::Wide(self)
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        let (kind, id) = match self {
            Self::ObjectId(id) => (0, id),
            Self::Uuid(id) => (1, id),
            Self::Ulid(id) => (2, id),
        };
        out.write_all(&[kind])?;
        Item::write(id, out)
    }

    fn read(bytes: &[u8]) -> Self {
        [Self::ObjectId, Self::Uuid, Self::Ulid][usize::from(bytes[0])](Item::read(&bytes[1..]))
    }
}

/// A text of fewer than `N` bytes, padded with zeros. Its length leads, so that longer numbers sort later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Padded<const N: usize>([u8; N]);

impl<const N: usize> Padded<N> {
    pub fn new(text: &str) -> Self {
        let mut bytes = [0; N];
        bytes[0] = text.len().try_into().unwrap_or(u8::MAX);
        bytes[1..=text.len()].copy_from_slice(text.as_bytes());
        Self(bytes)
    }
}

impl<const N: usize> Item for Padded<N> {
    fn key(self) -> Key {
        let text = &self.0[1..];
        let length = memchr::memchr(0, text).unwrap_or(text.len());
        Key::Text(String::from_utf8_lossy(&text[..length]).into())
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.0)
    }

    fn read(bytes: &[u8]) -> Self {
        Self(array(bytes))
    }
}
