//! `decode --csv`: the user's own table, with columns added.
//!
//! Every row comes back in its place. A cell changes only by a leading apostrophe, where a
//! spreadsheet would otherwise run it or lose digits of it.

use std::borrow::Cow;
use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nivis::internal::{Explained, Trace, is_formula, is_scientific, ungroup};
use nivis::{Error, UnixMs};

use crate::input::Form;

const ADDED: [&str; 5] = ["ID time", "ID worker", "ID holder", "ID read as", "ID problem"];
/// The most digits that a spreadsheet keeps of a number.
const EXACT_DIGITS: usize = 15;
/// The most digits that it shows, and so saves as CSV, before it turns to scientific notation.
const SHOWN_DIGITS: usize = 11;

pub struct Sheet<W> {
    out: W,
    form: Form,
    /// How many cells of each row are the user's own.
    width: usize,
    /// How many cells after those an earlier run added, which are now replaced.
    stale: usize,
    zone: Option<TimeZone>,
}

impl<W: Write> Sheet<W> {
    /// Begins a sheet like the one that was read. Times are in `zone`, or else in UTC.
    pub fn new(out: W, form: Form, zone: Option<TimeZone>) -> io::Result<Self> {
        let mut sheet = Self { out, width: form.width, stale: 0, form, zone };
        // Without the mark, Excel reads the file in the system's old code page.
        sheet.put("\u{feff}")?;
        (0..form.blank_lines).try_for_each(|_| sheet.put("\r\n"))?;
        if !form.has_header {
            let name = |column: usize| if column == form.column { "ID" } else { "" }.to_owned();
            sheet.header(&(0..form.width).map(name).collect::<Vec<_>>())?;
        }
        Ok(sheet)
    }

    pub fn header(&mut self, cells: &[String]) -> io::Result<()> {
        if let Some(at) = cells.windows(ADDED.len()).position(|names| names == ADDED) {
            (self.width, self.stale) = (at, ADDED.len());
        }
        self.extend(cells, ADDED.map(str::to_owned))
    }

    /// A row that holds no ID, such as a title or a total.
    pub fn other(&mut self, cells: &[String]) -> io::Result<()> {
        self.write(cells.iter().map(|cell| guard(cell, false)))
    }

    pub fn row(&mut self, cells: &[String], read: Result<&Explained, &Error>) -> io::Result<()> {
        let added = match read {
            Ok(explained) => self.columns(explained),
            Err(error) => ["", "", "", "", &error.to_string()].map(str::to_owned),
        };
        self.extend(cells, added)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn columns(&self, explained: &Explained) -> [String; 5] {
        let Explained { decoded, generator, guess, holder, .. } = explained;
        let holder = holder.as_ref().map(|holder| match holder {
            Trace::Held { described, .. } => described.clone(),
            Trace::Nobody => "nobody".to_owned(),
            unknown => unknown.to_string(),
        });
        let doubt = match (guess, decoded.assumed) {
            (Some(true), _) => " (a guess)",
            (_, true) => " (assumed)",
            _ => "",
        };
        [
            decoded.time.map(|time| self.time(time)).unwrap_or_default(),
            decoded.worker.map(|worker| worker.to_string()).unwrap_or_default(),
            holder.unwrap_or_default(),
            format!("{}{doubt}", generator.as_ref().unwrap_or(&decoded.layout)),
            decoded.warnings.join("; "),
        ]
    }

    fn time(&self, time: UnixMs) -> String {
        match self.zone.as_ref().zip(Timestamp::from_millisecond(time.0).ok()) {
            Some((zone, at)) => format!("{:.3}", at.display_with_offset(zone.to_offset(at))),
            None => time.to_string(),
        }
    }

    /// Writes a row with `added` under their headings, even if it has too few cells or too many.
    fn extend(&mut self, cells: &[String], added: [String; 5]) -> io::Result<()> {
        let id_column = self.form.column;
        let cell = |at: usize| guard(cells.get(at).map_or("", String::as_str), at == id_column);
        let added = added.iter().map(|cell| guard(cell, false));
        let surplus = (self.width + self.stale..cells.len()).map(cell);
        self.write((0..self.width).map(cell).chain(added).chain(surplus))
    }

    fn write<'a>(&mut self, cells: impl Iterator<Item = Cow<'a, str>>) -> io::Result<()> {
        let separator = char::from(self.form.separator.unwrap_or(b','));
        let mut line = String::new();
        for (at, cell) in cells.enumerate() {
            line.extend((at > 0).then_some(separator));
            // Some spreadsheets split at several separators at once.
            let may_split = cell.split([',', ';', '\t']).skip(1).any(is_formula);
            if may_split || cell.contains([separator, '"', '\n']) {
                line.extend(["\"", &cell.replace('"', "\"\""), "\""]);
            } else {
                line += &cell;
            }
        }
        self.put(&(line + "\r\n"))
    }

    fn put(&mut self, text: &str) -> io::Result<()> {
        if self.form.is_utf16 {
            return text
                .encode_utf16()
                .try_for_each(|unit| self.out.write_all(&unit.to_le_bytes()));
        }
        self.out.write_all(text.as_bytes())
    }
}

/// The cell, after an apostrophe if a spreadsheet would not keep it as it is.
fn guard(cell: &str, is_id: bool) -> Cow<'_, str> {
    let text = cell.trim();
    // This formula is the other common way to keep digits as text.
    let literal = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    if let Some(literal) = literal.filter(|literal| !literal.contains('"')) {
        return format!("'{literal}").into();
    }
    let in_amounts = |c: char| c.is_ascii_digit() || ".,' %\u{a0}\u{202f}$€£¥".contains(c);
    let negated = text.strip_prefix('-').filter(|rest| rest.chars().all(in_amounts));
    let whole = ungroup(negated.unwrap_or(text));
    let is_lossy = match &whole {
        Some(digits) => {
            digits.len() > if is_id { SHOWN_DIGITS } else { EXACT_DIGITS }
                || (digits.len() > 1 && digits.starts_with('0'))
        }
        // An ID such as 2026-03 or 65e12 would become a date or a float.
        None => {
            is_id
                && text.starts_with(|c: char| c.is_numeric())
                && !text.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'))
        }
    };
    let is_number = negated.is_some() || text.strip_prefix('-').is_some_and(is_scientific);
    if is_lossy || (is_formula(text) && !is_number) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

#[cfg(test)]
mod tests {
    use super::guard;

    #[test]
    fn only_what_a_spreadsheet_would_harm_is_changed() {
        for kept in
            ["", "-", "-12.50", "-1,5", "-1.5E+3", "0.5", "0", "13800138000", "a=b", "'0042"]
        {
            assert_eq!(guard(kept, false), kept);
        }
        for harmed in [
            "=1+1",
            " @A1",
            "\t+1",
            "-1+A1",
            "＝1",
            "0042",
            "1785223470585921538",
            "-1785223470585921538",
        ] {
            assert_eq!(guard(harmed, false), format!("'{harmed}"));
        }
        for (id, is_guarded) in [
            ("240518168576", true),
            ("2026-03", true),
            ("65e12", true),
            ("42", false),
            ("A-1", false),
        ] {
            assert_eq!(
                (guard(id, true) != id, guard(id, false) != id),
                (is_guarded, false),
                "{id}"
            );
        }
        assert_eq!(guard("=\"0042\"", false), "'0042");
    }
}
