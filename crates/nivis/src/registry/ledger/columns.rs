//! An entry as the command line and the server both show it.

use nivis_core::text::is_formula;

use super::LedgerEntry;

/// The most digits that a spreadsheet keeps of a number.
const EXACT_DIGITS: usize = 15;

#[doc(hidden)]
impl LedgerEntry {
    /// The names of its fields in JSON and CSV.
    pub const COLUMNS: [&str; 13] = [
        "number",
        "state",
        "request",
        "caller",
        "time",
        "date",
        "reason",
        "voided_by",
        "voided_at",
        "key",
        "counter",
        "sequence",
        "count",
    ];

    /// Its value in each of the [columns](Self::COLUMNS).
    pub fn cells(&self) -> [Option<String>; 13] {
        let it = self.clone();
        let [time, voided_at] = [it.time, it.voided_at].map(|time| time.map(|at| at.to_string()));
        [
            Some(it.number),
            Some(it.state.to_string()),
            it.request,
            it.caller,
            time,
            it.date,
            it.reason,
            it.voided_by,
            voided_at,
            it.key,
            Some(it.counter),
            Some(it.sequence.to_string()),
            Some(it.count.to_string()),
        ]
    }

    /// The first line of a CSV file.
    pub fn csv_header() -> String {
        Self::COLUMNS.join(",") + "\r\n"
    }

    /// Its line in a CSV file.
    pub fn csv_row(&self) -> String {
        csv_line(self.cells())
    }
}

/// One line of a CSV file that is safe to open in a spreadsheet.
pub(in crate::registry) fn csv_line<const N: usize>(cells: [Option<String>; N]) -> String {
    cells.map(|cell| csv_cell(&cell.unwrap_or_default())).join(",") + "\r\n"
}

/// An apostrophe leads whatever a spreadsheet would run as a formula, or would read as a number and so
/// lose digits of. Some split at semicolons, so each part between those is treated as a cell.
fn csv_cell(text: &str) -> String {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_exact =
        text.len() <= EXACT_DIGITS && text.parse::<u64>().is_ok_and(|it| it.to_string() == text);
    let part = |part: &str| {
        format!("{}{part}", if is_formula(part) || (is_number && !is_exact) { "'" } else { "" })
    };
    let text =
        text.replace(char::is_control, " ").split(';').map(part).collect::<Vec<_>>().join(";");
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_run_or_rounded_by_a_spreadsheet() {
        for (text, cell) in [
            ("INV-0001", "INV-0001"),
            ("4713", "4713"),
            ("", ""),
            ("0042", "'0042"),
            ("2026123100000001", "'2026123100000001"),
            ("12E3", "'12E3"),
            ("=1+1", "'=1+1"),
            ("-2", "'-2"),
            ("＠SUM(A1)", "'＠SUM(A1)"),
            ("\t+1", "' +1"),
            ("a;=A1", "a;'=A1"),
            ("=F(\"a\",1)", "\"'=F(\"\"a\"\",1)\""),
        ] {
            assert_eq!(super::csv_cell(text), cell);
        }
    }
}
