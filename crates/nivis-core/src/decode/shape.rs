//! Order numbers, serials and text forms that can be recognised by their shape alone.

use std::sync::LazyLock;

use super::{DAY_MS, Decoded, EARLIEST, Value, rounding};
use crate::Result;
use crate::pattern::{CLASSIC_ORDER, CLASSIC_SERIAL, Pattern, Purpose};
use crate::text::{Encoding, Form};
use crate::time::UnixMs;
use crate::zone::Zone;

pub(super) const ORDER_DIGITS: usize = 25;
const SERIAL_DIGITS: usize = 19;

/// A serial has as many digits as a snowflake. About one snowflake in a thousand also spells a
/// date, and one in a hundred of those a count below this. Only those are taken for serials.
const LIKELY_SERIAL_COUNT: u64 = 1_000_000;

static ORDER: LazyLock<Pattern> =
    LazyLock::new(|| Pattern::parse(CLASSIC_ORDER, Purpose::Order).expect("it is built in"));
static SERIAL: LazyLock<Pattern> =
    LazyLock::new(|| Pattern::parse(CLASSIC_SERIAL, Purpose::Serial).expect("it is built in"));

fn dated(pattern: &Pattern, digits: &str, zone: &Zone) -> Result<Decoded> {
    let mut decoded = pattern.decode(digits, zone)?;
    decoded.note(
        "zone_assumed",
        format!("the digits hold a local time but not its zone, which was taken to be {zone}"),
    );
    Ok(decoded)
}

/// Reads the built-in order number.
pub(super) fn order(digits: &str, zone: &Zone) -> Result<Decoded> {
    let mut decoded = dated(&ORDER, digits, zone)?;
    if digits.bytes().skip(rounding::SPREADSHEET_DIGITS as usize).all(|b| b == b'0') {
        decoded.warn_of_rounding(
            "looks rounded by a spreadsheet, which keeps 15 digits; if so, worker, key, sequence \
             cannot be trusted"
                .to_owned(),
        );
    }
    Ok(decoded)
}

/// Reads the built-in serial, if the digits spell a date up to tomorrow.
pub(super) fn serial(digits: &str, zone: &Zone, now: UnixMs) -> Option<Decoded> {
    // The day of the year rules out most snowflakes without building an error for each.
    if digits.len() != SERIAL_DIGITS || !digits.starts_with("20") || &digits[4..7] > "366" {
        return None;
    }
    let decoded = dated(&SERIAL, digits, zone).ok()?;
    (EARLIEST..now + DAY_MS).contains(&decoded.time?).then_some(decoded)
}

pub(super) fn is_likely_serial(serial: &Decoded) -> bool {
    matches!(serial.field("sequence"), Some(Value::Number(..LIKELY_SERIAL_COUNT)))
}

/// Reads a 64-bit integer in a text form without a prefix or a check digit.
pub(super) fn text_form(text: &str) -> Option<(u64, Encoding)> {
    let encoding = match text.len() {
        11 => Encoding::Base62,
        13 => Encoding::Base32,
        16 => Encoding::Hex,
        _ => return None,
    };
    // This rules out words, which start with a letter, and decimal numbers with one mistyped digit.
    let letters = text.bytes().filter(u8::is_ascii_alphabetic).count();
    let enough = if encoding == Encoding::Hex { 1 } else { 2 };
    if !text.starts_with(|c: char| c.is_ascii_digit()) || letters < enough {
        return None;
    }
    let form = Form { encoding, width: Some(text.len()), ..Form::default() };
    Some((form.read(text).ok()?.try_into().ok()?, encoding))
}
