//! Prints rows as aligned columns.

use std::io::{self, Write};

pub fn print<const N: usize>(
    out: &mut impl Write,
    header: [&str; N],
    rows: &[[String; N]],
) -> io::Result<()> {
    stream(out, header, rows.iter().cloned())
}

/// Goes through `rows` twice, to measure and to print, and keeps none of them.
pub fn stream<const N: usize>(
    out: &mut impl Write,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]> + Clone,
) -> io::Result<()> {
    let all = std::iter::once(header.map(str::to_owned)).chain(rows);
    let widths = all.clone().fold([0; N], |widths, row| {
        std::array::from_fn(|column| row[column].chars().count().max(widths[column]))
    });
    for row in all {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// Other programs write to the store too, and a terminal would obey their control characters.
pub fn harmless(text: &str) -> String {
    if text.contains(char::is_control) { format!("{text:?}") } else { text.to_owned() }
}

/// `4,096,000`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 ID`, or `4,096 IDs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}
