//! One field of a layout.

use std::sync::Arc;

use crate::{Error, Result, bail, error};

const MAX_NAME_LEN: usize = 32;

/// What a field is for, which follows from its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// `time`: ticks since the epoch.
    Time,
    /// `sequence`: counts the IDs of one worker within a tick.
    Sequence,
    /// `gene`: the low bits of a sharding key.
    Gene,
    /// Any other name. These fields together are the worker id.
    Worker,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Sequence => "sequence",
            Self::Gene => "gene",
            Self::Worker => "worker",
        }
    }
}

/// Adjacent bits of an ID, with a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    name: Arc<str>,
    bits: u32,
    shift: u32,
    role: Role,
}

impl Field {
    /// The name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The width.
    pub fn bits(&self) -> u32 {
        self.bits
    }

    /// The position of the lowest bit.
    pub fn shift(&self) -> u32 {
        self.shift
    }

    /// What the field is for.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The largest value that fits.
    pub fn max(&self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The largest value that leaves bit 63, the sign bit, clear.
    pub(super) fn max_positive(&self) -> u64 {
        self.max() >> u32::from(self.shift + self.bits == 64)
    }

    /// This field's value in an ID.
    pub fn get(&self, id: u64) -> u64 {
        (id >> self.shift) & self.max()
    }

    /// Returns `value` if it fits, or an error that names the field and its range.
    #[doc(hidden)]
    pub fn check(&self, value: u64) -> Result<u64> {
        if value > self.max() {
            return Err(too_wide(&self.name, value, self.bits));
        }
        Ok(value)
    }
}

#[cold]
pub(super) fn too_wide(name: &str, value: u64, bits: u32) -> Error {
    if bits == 0 {
        return error!(
            InvalidInput,
            "{name} {value} has no field in this layout; use 0 or add one"
        );
    }
    let max = u64::MAX >> (64 - bits);
    error!(
        InvalidInput,
        "{name} {value} does not fit in {bits} bits; use 0 to {max}, or a layout with a wider field"
    )
}

/// Reads `name:bits,…`, from the high bit.
pub(super) fn parse_list(list: &str) -> Result<Vec<Field>> {
    let mut fields = list.split(',').map(parse_one).collect::<Result<Vec<_>>>()?;
    let total: u64 = fields.iter().map(|field| u64::from(field.bits)).sum();
    if total > 64 {
        bail!(
            Config,
            "the fields take {total} bits and an ID has 64; narrow them to 63, which keeps the \
             sign bit clear"
        );
    }
    let mut shift = 0;
    for field in fields.iter_mut().rev() {
        field.shift = shift;
        shift += field.bits;
    }
    for (index, field) in fields.iter().enumerate() {
        if fields[..index].iter().any(|earlier| earlier.name == field.name) {
            bail!(Config, "field {:?} appears twice; give each field its own name", field.name);
        }
    }
    Ok(fields)
}

fn parse_one(text: &str) -> Result<Field> {
    let Some((name, width)) = text.split_once(':') else {
        bail!(
            Config,
            "{:?} is not a field; write a name and bits, like \"worker:10\"",
            text.trim()
        );
    };
    let (name, width) = (name.trim().to_ascii_lowercase(), width.trim());
    let well_formed = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.len() <= MAX_NAME_LEN
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
    if !well_formed {
        bail!(
            Config,
            "{name:?} is not a field name; start with a letter and use at most {MAX_NAME_LEN} \
             letters, digits, \"_\" and \"-\""
        );
    }
    let Ok(bits @ 1..=64) = width.parse() else {
        bail!(Config, "field {name:?} has the width {width:?}; give a number of bits from 1 to 64");
    };
    let named = [Role::Time, Role::Sequence, Role::Gene].into_iter().find(|r| r.name() == name);
    Ok(Field { name: name.into(), bits, shift: 0, role: named.unwrap_or(Role::Worker) })
}
