//! Explains an ID, given as text in whatever state it was pasted.
//!
//! ```
//! use nivis_core::{decode::decode, layout::Layout, time::UnixMs};
//!
//! let now = UnixMs(1_800_000_000_000);
//! let id = decode("'175928847299117063", Some(&Layout::parse("discord")?), now)?;
//! assert_eq!(id.time, Some(UnixMs(1_462_015_105_796)));
//! # Ok::<(), nivis_core::Error>(())
//! ```

mod decoded;
mod rounding;
pub mod scan;
mod shape;
mod text;
mod wide;

use std::sync::LazyLock;

pub use decoded::{Alternative, Decoded, Value};
pub use text::{MAX_ID_BYTES, clean, is_scientific, parse_integer, ungroup};
pub use wide::{Wide, objectid, ulid, uuid};

use crate::layout::{Layout, Role};
use crate::text::Encoding;
use crate::time::UnixMs;
use crate::zone::Zone;
use crate::{Result, bail};

const DAY_MS: i64 = 86_400_000;
/// 2010-01-01T00:00:00Z: no preset was in use before this, whatever its epoch.
const EARLIEST: UnixMs = UnixMs(1_262_304_000_000);

static PRESETS: LazyLock<Vec<Layout>> = LazyLock::new(|| Layout::presets().collect());

/// Explains an ID of any kind that its shape reveals.
///
/// An integer is read by `layout`. Without one it is read as `twitter`, or as the built-in serial
/// if it plainly is one, and is marked as [assumed](Decoded::assumed) and given the other readings
/// whose time is plausible at `now`. Order numbers and serials are taken to print UTC.
pub fn decode(text: &str, layout: Option<&Layout>, now: UnixMs) -> Result<Decoded> {
    decode_in(text, layout, &Zone::UTC, now)
}

/// Like [`decode`], for order numbers and serials that print the time of `zone`.
pub fn decode_in(text: &str, layout: Option<&Layout>, zone: &Zone, now: UnixMs) -> Result<Decoded> {
    let text = clean(text)?;
    if let Some(wide) = Wide::parse(&text) {
        return Ok(wide.decode(&text));
    }
    if let Some(digits) = ungroup(&text).filter(|digits| digits.len() == shape::ORDER_DIGITS) {
        return shape::order(&digits, zone);
    }
    let (id, encoding) = match parse_integer(&text) {
        Ok(id) => (id, Encoding::Decimal),
        Err(error) => shape::text_form(&text).ok_or(error)?,
    };
    let mut decoded = match layout {
        Some(layout) => fields(id, layout)?,
        None => guess(id, now)?,
    };
    if encoding != Encoding::Decimal {
        decoded.note("encoding", format!("read as {}, for the integer {id}", encoding.name()));
        decoded.id = text.into_owned();
    } else if let Some(mut serial) =
        shape::serial(&decoded.id, zone, now).filter(|_| layout.is_none())
    {
        let reading = |layout, id: &Decoded| id.time.map(|time| Alternative { layout, time });
        if shape::is_likely_serial(&serial) {
            serial.assumed = true;
            serial.alternatives.extend(reading("twitter", &decoded));
            return Ok(serial);
        }
        decoded.alternatives.splice(..0, reading("serial", &serial));
    }
    if encoding == Encoding::Decimal {
        doubt_digits(&mut decoded);
    }
    doubt_time(&mut decoded, layout.unwrap_or(&PRESETS[0]), now);
    Ok(decoded)
}

/// Explains an integer by a known layout, with a warning if it looks rounded.
pub fn integer(id: u64, layout: &Layout) -> Result<Decoded> {
    let mut decoded = fields(id, layout)?;
    doubt_digits(&mut decoded);
    Ok(decoded)
}

fn fields(id: u64, layout: &Layout) -> Result<Decoded> {
    let parts = layout.decompose(id)?;
    let mut decoded = Decoded::new(itoa::Buffer::new().format(id), layout.name())
        .with_time(parts.time, layout.tick_ms())
        .with_worker(parts.worker);
    for field in layout.fields().iter().filter(|field| field.role() != Role::Time) {
        decoded = decoded.with_field(field.name(), field.get(id));
    }
    if let Some(caveat) = layout.caveat() {
        decoded.note("layout_caveat", caveat.to_owned());
    }
    decoded.bits = Some((id, layout.clone()));
    Ok(decoded)
}

fn guess(id: u64, now: UnixMs) -> Result<Decoded> {
    let default = &PRESETS[0];
    let mut alternatives = plausible(id, now);
    if id > default.max_id() {
        let names: Vec<_> = alternatives.iter().map(|other| other.layout).collect();
        bail!(
            InvalidInput,
            "{id} is too large for the default layout \"twitter\", which ends at {}; name a \
             layout of 64 bits (with a plausible time: {})",
            default.max_id(),
            if names.is_empty() { "none".to_owned() } else { names.join(", ") }
        );
    }
    let mut decoded = fields(id, default)?;
    alternatives.retain(|other| Some(other.time) != decoded.time);
    decoded.assumed = true;
    decoded.alternatives = alternatives;
    Ok(decoded)
}

/// The presets that give `id` a time between their first day and tomorrow, latest time first.
fn plausible(id: u64, now: UnixMs) -> Vec<Alternative> {
    let fitting = PRESETS.iter().filter(|layout| layout.bits() == 64 || id <= layout.max_id());
    let mut found: Vec<_> = fitting
        .filter_map(|layout| {
            let time = layout.decompose(id).ok()?.time;
            let lifetime = (layout.epoch() + DAY_MS).max(EARLIEST)..now + DAY_MS;
            lifetime.contains(&time).then_some(Alternative { layout: layout.preset()?, time })
        })
        .collect();
    found.sort_by_key(|other| std::cmp::Reverse(other.time));
    found
}

fn doubt_digits(decoded: &mut Decoded) {
    let warning = decoded.bits.as_ref().and_then(|(id, layout)| rounding::warning(*id, layout));
    if let Some(warning) = warning {
        decoded.warn_of_rounding(warning);
    }
}

fn is_near_epoch(time: UnixMs, layout: &Layout, now: UnixMs) -> bool {
    time < layout.epoch() + DAY_MS && now >= layout.epoch() + 30 * DAY_MS
}

/// Warns if the time that `layout` gave lies in the future, or suspiciously near its epoch.
pub fn doubt_time(decoded: &mut Decoded, layout: &Layout, now: UnixMs) {
    let Some(time) = decoded.time else { return };
    let (code, doubt) = if time >= now + DAY_MS {
        ("future", "the time is in the future, so the layout or the epoch is probably another")
    } else if is_near_epoch(time, layout, now) {
        (
            "near_epoch",
            "the time is within a day of the epoch, so this is probably a counter value, which \
         holds no time, or an ID of another layout",
        )
    } else {
        return;
    };
    decoded.implausible = true;
    decoded.warn(code, doubt.to_owned());
}
