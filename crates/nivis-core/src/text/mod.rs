//! Text forms of numeric IDs: a prefix, an encoding of fixed width and a check digit.

mod check;
mod encoding;
mod form;
mod outline;
#[cfg(test)]
mod tests;

pub use check::CheckDigit;
pub use encoding::Encoding;
pub use form::{Form, MAX_WIDTH, check_prefix};
pub(crate) use outline::Outline;

/// The most characters of a caller's text that an error repeats.
const EXCERPT_LEN: usize = 64;

/// A caller's text, quoted and cut to a length fit for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_LEN) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Whether a spreadsheet may take a cell for a formula, by a mark in ASCII or at full width.
pub fn is_formula(cell: &str) -> bool {
    cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Whether a character shows when printed, and so survives being read aloud or copied.
pub(crate) fn is_visible(c: char) -> bool {
    let formatting = matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
    );
    !(c.is_whitespace() || c.is_control() || formatting)
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
