//! The names that callers ask for.

use std::fmt;

use nivis_core::{Result, bail};

use crate::store::MAX_TAG_CHARS;

const TAG_PREFIX: &str = "segment:";

/// What a caller's text names. It prints as that text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    /// `NAME`: the generator of that name if there is one, and otherwise the tag.
    Bare(&'a str),
    /// `segment:TAG`: the tag, even if a generator has the same name.
    Tag(&'a str),
}

impl<'a> Name<'a> {
    /// Reads a name, without judging it.
    pub fn parse(text: &'a str) -> Self {
        text.strip_prefix(TAG_PREFIX).map_or(Self::Bare(text), Self::Tag)
    }

    /// The tag that it means if no generator has that name.
    pub fn tag(self) -> &'a str {
        let (Self::Bare(tag) | Self::Tag(tag)) = self;
        tag
    }

    pub(super) fn checked_tag(self) -> Result<&'a str> {
        check_name(self.tag()).map(|()| self.tag())
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bare(name) => f.write_str(name),
            Self::Tag(tag) => write!(f, "{TAG_PREFIX}{tag}"),
        }
    }
}

/// Refuses a name that some store would treat differently from the others.
pub(super) fn check_name(name: &str) -> Result<()> {
    let length = name.chars().count();
    if !(1..=MAX_TAG_CHARS).contains(&length) {
        bail!(InvalidInput, "a name of {length} characters does not fit; use 1 to {MAX_TAG_CHARS}");
    }
    if name.trim() != name || name.chars().any(char::is_control) {
        bail!(
            InvalidInput,
            "the name {name:?} has a control character or an outer blank; remove it"
        );
    }
    Ok(())
}
