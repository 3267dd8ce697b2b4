//! Takes the place of the `scramble` table in a build without that feature, and refuses it.

use std::convert::Infallible;

use nivis_core::Result;

use crate::config::Section;

pub(super) struct Scrambler {
    pub digits: u64,
    never: Infallible,
}

pub(super) fn read(section: &mut Section<'_>) -> Result<Option<Scrambler>> {
    match section.value("scramble") {
        Some(_) => {
            Err(section
                .error("scramble", "this build lacks it; enable the cargo feature `scramble`"))
        }
        None => Ok(None),
    }
}

impl Scrambler {
    pub fn max_value(&self) -> u128 {
        match self.never {}
    }

    pub fn hide(&self, _id: u64) -> Result<u128> {
        match self.never {}
    }

    pub fn reveal(&self, _public: u128) -> Result<Option<u64>> {
        match self.never {}
    }

    pub fn fingerprint(&self) -> Result<String> {
        match self.never {}
    }
}
