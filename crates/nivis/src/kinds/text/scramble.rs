//! The `scramble` table. Its key is read on first use, so only those who need it must have it.

use std::sync::OnceLock;

use nivis_core::Result;
use nivis_core::scramble::{DIGITS, Scramble};

use crate::config::{Secret, Section};

pub(super) struct Scrambler {
    pub digits: u64,
    key: Secret,
    keyed: OnceLock<Scramble>,
}

pub(super) fn read(section: &mut Section<'_>) -> Result<Option<Scrambler>> {
    let Some(mut table) = section.table("scramble")? else { return Ok(None) };
    let (key, digits) = (table.secret("key")?, table.integer("digits", DIGITS)?);
    table.finish()?;
    // The error for an unset variable gives its name, which would put a pasted key in the log.
    if let Some(Secret::Variable(name)) = &key
        && Scramble::new(name.trim(), *DIGITS.start()).is_ok()
    {
        return Err(
            table.error("key_env", "this is a key; write the name of a variable that holds it")
        );
    }
    let missing = |key, advice| table.error(key, format_args!("missing; {advice}"));
    Ok(Some(Scrambler {
        key: key.ok_or_else(|| {
            missing("key_env", "name the variable that holds the key, or set key_file")
        })?,
        digits: digits.ok_or_else(|| {
            missing("digits", "use 19 for Snowflake IDs, or such as 12 for a segment")
        })?,
        keyed: OnceLock::new(),
    }))
}

impl Scrambler {
    pub fn max_value(&self) -> u128 {
        10u128.pow(self.digits as u32) - 1
    }

    pub fn hide(&self, id: u64) -> Result<u128> {
        self.keyed()?.hide(id)
    }

    pub fn reveal(&self, public: u128) -> Result<Option<u64>> {
        Ok(self.keyed()?.reveal(public))
    }

    pub fn fingerprint(&self) -> Result<String> {
        Ok(self.keyed()?.fingerprint())
    }

    fn keyed(&self) -> Result<&Scramble> {
        if let Some(keyed) = self.keyed.get() {
            return Ok(keyed);
        }
        let keyed = Scramble::new(&self.key.read()?, self.digits)?;
        Ok(self.keyed.get_or_init(|| keyed))
    }
}
