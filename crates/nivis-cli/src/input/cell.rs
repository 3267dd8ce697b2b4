//! Judges single cells and rows: whether they look like IDs, headers, totals or decoration.

use nivis::internal::{Wide, clean, is_scientific, ungroup};

/// A number with this many digits is taken for an ID. A shorter one could also be a timestamp, a
/// phone number or an amount.
const LONG_DIGITS: usize = 15;

/// The caller's test for IDs that only a generator's settings can recognise, such as those with a
/// prefix. Numbers, ObjectIds, UUIDs and ULIDs are recognised without it.
pub type Knows<'a> = &'a dyn Fn(&str) -> bool;

/// How much a cell looks like an ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// A short number, or a code such as `FP-0042`. It is taken for an ID only if no cell of the
    /// table is `Certain`.
    Possible,
    /// An ID, or a long number that a spreadsheet has rounded to a form such as `1.78522E+18`.
    Certain,
}

pub fn likeness(cell: &str, knows: Knows) -> Likeness {
    let Ok(text) = clean(cell) else { return Likeness::None };
    match ungroup(&text) {
        Some(digits) if digits.len() >= LONG_DIGITS => Likeness::Certain,
        Some(_) => Likeness::Possible,
        None if Wide::parse(&text).is_some() || knows(&text) => Likeness::Certain,
        None if is_scientific(&text) && exponent(&text) + 1 >= LONG_DIGITS => Likeness::Certain,
        None if is_scientific(&text) || is_code(&text) || is_mangled(&text) => Likeness::Possible,
        None => Likeness::None,
    }
}

fn exponent(scientific: &str) -> usize {
    scientific.rsplit(['e', 'E', '+']).next().and_then(|n| n.parse().ok()).unwrap_or(0)
}

/// Whether a text has only the characters that serial numbers and encoded IDs are made of.
pub fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_/#".contains(c))
}

/// Whether a text could be a serial number or an encoded ID. It needs enough digits to rule out
/// ordinary words and, if it has no letters, dates.
fn is_code(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let letters = text.chars().any(char::is_alphabetic);
    is_word(text) && digits >= if letters { 3 } else { 9 }
}

/// Whether a text is a long number with a typing mistake in it. Such a cell must be reported as a
/// bad ID, and not skipped as a title.
fn is_mangled(text: &str) -> bool {
    let mut runs = text.split(|c: char| !c.is_ascii_digit());
    text.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        && !text.contains([',', ';', '\t', '|'])
        && runs.any(|run| run.len() >= 9)
}

/// Whether a text has a number in it that is as long as an ID.
pub fn has_long_number(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_digit()).any(|run| run.len() >= LONG_DIGITS)
}

pub fn is_blank(cell: &str) -> bool {
    clean(cell).is_ok_and(|text| text.is_empty())
}

/// Whether a cell is how some program writes a missing value, or a spreadsheet an error.
pub fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 9] =
        ["", "null", "nil", "none", "na", "nan", "inf", "infinity", "undefined"];
    let is_error = cell.starts_with('#') && cell.ends_with(['!', '?']);
    is_error || cell == "\\N" || WORDS.contains(&&*fold(cell))
}

/// A column's name without case, spaces or punctuation, so that `Order ID` matches `order_id`.
pub fn fold(name: &str) -> String {
    let name = clean(name).unwrap_or_default();
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether a cell reads like the name of a column of IDs.
pub fn names_ids(cell: &str) -> bool {
    let name = fold(cell);
    ["id", "ids", "no", "number", "key", "号", "键"].iter().any(|end| name.ends_with(end))
}

/// Whether a row holds no data: it is blank, a ruled line, a Markdown code fence, a comment, or the
/// `(3 rows)` that a database client prints under a result.
pub fn is_decoration(cells: &[String]) -> bool {
    let Some(first) = cells.iter().find(|cell| !is_blank(cell)) else { return true };
    let first = first.trim();
    let drawn = |cell: &String| cell.chars().all(|c| "-+=|:' \t\u{1a}".contains(c));
    let after_count =
        first.trim_start_matches('(').trim_start_matches(|c: char| c.is_ascii_digit());
    let alone = cells.iter().filter(|cell| !is_blank(cell)).count() == 1;
    cells.iter().all(drawn)
        || (alone && (first.starts_with("```") || first.starts_with("# ")))
        || (alone && after_count.starts_with(" row"))
}

/// Whether a row is labelled as the sum of those above it.
pub fn is_total(cells: &[String]) -> bool {
    const LABELS: [&str; 12] = [
        "total",
        "totals",
        "grandtotal",
        "subtotal",
        "sum",
        "summe",
        "gesamt",
        "合计",
        "总计",
        "小计",
        "汇总",
        "总数",
    ];
    let first = cells.iter().map(|cell| cell.trim()).find(|cell| !cell.is_empty());
    // In a plain list the count follows the label, as in `Total: 3`.
    let label =
        first.filter(|cell| cell.len() < 24 && !cell.starts_with(|c: char| c.is_ascii_digit()));
    let label = label.and_then(|cell| cell.split([':', '：']).next());
    label.is_some_and(|label| LABELS.contains(&&*fold(label)))
}
