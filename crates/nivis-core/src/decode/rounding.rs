//! Signs that an integer lost its last digits, as in a spreadsheet or in JavaScript.
//!
//! An intact ID can show the same signs, so each warning gives the odds of that.

use std::ops::RangeInclusive;

use crate::layout::{Layout, Role};

/// The digits that a spreadsheet keeps.
pub(super) const SPREADSHEET_DIGITS: u32 = 15;

struct Suspicion {
    cause: &'static str,
    /// One intact ID in this many looks the same.
    odds: u64,
    originals: RangeInclusive<u64>,
}

pub(super) fn warning(id: u64, layout: &Layout) -> Option<String> {
    let Suspicion { cause, odds, originals } = spreadsheet(id).or_else(|| float(id, layout))?;
    let (low, high) = originals.into_inner();
    let unsure: Vec<_> = (layout.fields().iter())
        .filter(|field| low >> field.shift() != high >> field.shift())
        .collect();
    let time_is_sure = unsure.iter().all(|field| field.role() != Role::Time);
    let names: Vec<_> = unsure.iter().map(|field| field.name()).collect();
    Some(format!(
        "looks rounded by {cause}; if so, {} cannot be trusted{}, and the real ID lies between \
         {low} and {high} (1 intact ID in {odds} looks like this)",
        names.join(", "),
        if time_is_sure { " (the time can)" } else { "" },
    ))
}

/// Some spreadsheets cut after 15 digits and some round, so the original may lie on either side.
fn spreadsheet(id: u64) -> Option<Suspicion> {
    let lost_digits = (id.checked_ilog10()? + 1).checked_sub(SPREADSHEET_DIGITS)?;
    let unit = 10u64.pow(lost_digits);
    (lost_digits > 0 && id.is_multiple_of(unit)).then(|| Suspicion {
        cause: "a spreadsheet, which keeps 15 digits",
        odds: unit,
        originals: id - unit / 2..=id.saturating_add(unit - 1),
    })
}

fn float(id: u64, layout: &Layout) -> Option<Suspicion> {
    let lost_bits = id.checked_ilog2()?.checked_sub(52).filter(|bits| *bits > 0)?;
    let spacing = 1u64 << lost_bits;
    let double = id as f64;
    let nearest = double as u64;
    // JavaScript prints the fewest digits that identify the double, then zeros; so does Rust.
    let printed = id.is_multiple_of(10) && double.to_string().parse() == Ok(id);
    // A double cast back to an integer ends in zero bits. That is no sign of rounding if the ID's
    // sequence is 0, or if so few bits would be lost that many intact IDs end the same way.
    let lowest_field = layout.fields().last()?.get(id);
    let cast = id == nearest && spacing >= 128 && lowest_field != 0;
    (printed || cast).then(|| Suspicion {
        cause: "JavaScript or another 64-bit float",
        odds: spacing.max(10),
        originals: nearest - spacing / 2..=nearest.saturating_add(spacing / 2),
    })
}
