//! Splits lines into rows of cells. A quoted cell may span several lines.

use std::collections::VecDeque;
use std::io;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use nivis::Error;
use nivis::internal::error;

use super::lines::{Line, MAX_LINE_BYTES, too_long};

/// The most lines that one quoted cell may span.
const MAX_ROW_LINES: usize = 200;

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
    /// Why the row could not be split. Its cells are then whatever stands between separators.
    pub fault: Option<Error>,
    pub is_last_read: bool,
}

/// Splits lines at a separator. Without one, each line is a row of one cell.
pub struct Splitter {
    separator: Option<u8>,
    csv: Reader,
    /// Lines that were read ahead. They are split before any new line is read.
    pub pending: VecDeque<Line<'static>>,
}

impl Splitter {
    pub fn new(separator: Option<u8>, pending: VecDeque<Line<'static>>) -> Self {
        let csv = ReaderBuilder::new().delimiter(separator.unwrap_or(b',')).build();
        Self { separator, csv, pending }
    }

    /// The next row, from the pending lines and then from `more`.
    pub fn next(
        &mut self,
        mut more: impl FnMut() -> io::Result<Option<Line<'static>>>,
    ) -> io::Result<Option<Row>> {
        let mut next_line = |pending: &mut VecDeque<_>| match pending.pop_front() {
            Some(line) => Ok(Some(line)),
            None => more(),
        };
        let Some(Line { number, text, is_last_read }) = next_line(&mut self.pending)? else {
            return Ok(None);
        };
        let row = |cells, fault| Ok(Some(Row { line: number, cells, fault, is_last_read }));
        let Some(mut text) = text.map(String::from) else {
            return row(vec![String::new()], Some(too_long()));
        };
        let Some(separator) = self.separator.map(char::from) else {
            return row(vec![text], None);
        };
        if let Some(cells) = self.split(&text, separator) {
            return row(cells, None);
        }

        // The line ends inside quotes, so read ahead for the closing quote. If there is none, the
        // opening quote was a mistake, and the lines are put back to be read as rows of their own.
        let (mut borrowed, own_length) = (Vec::new(), text.len());
        while borrowed.len() < MAX_ROW_LINES && text.len() <= MAX_LINE_BYTES {
            let Some(line) = next_line(&mut self.pending)? else { break };
            let piece = line.text.clone();
            borrowed.push(line);
            let Some(piece) = piece else { break };
            text.extend(["\n", &piece]);
            if let Some(cells) = piece.contains('"').then(|| self.split(&text, separator)).flatten()
            {
                if piece.trim_end().ends_with('"') || piece.contains(&format!("\"{separator}")) {
                    return row(cells, None);
                }
                break;
            }
        }
        borrowed.into_iter().rev().for_each(|line| self.pending.push_front(line));
        let fault = error!(InvalidInput, "a quote is opened and never closed; close or remove it");
        row(text[..own_length].split(separator).map(str::to_owned).collect(), Some(fault))
    }

    /// The cells of a row, or `None` if the text ends inside quotes.
    fn split(&mut self, text: &str, separator: char) -> Option<Vec<String>> {
        if !text.contains('"') {
            return Some(text.split(separator).map(str::to_owned).collect());
        }
        let text = format!("{text}\n");
        let (mut rest, mut cell, mut cells) = (text.as_bytes(), vec![0; text.len()], Vec::new());
        self.csv.reset();
        loop {
            // Strict CSV treats the quotes in `a, "b"` as part of the cell, because a space comes
            // first. People who type that mean a quoted cell, so the space is passed over.
            let spaces = rest.iter().take_while(|byte| **byte == b' ').count();
            if rest.get(spaces) == Some(&b'"') {
                rest = &rest[spaces..];
            }
            let (result, read, written) = self.csv.read_field(rest, &mut cell);
            let ReadFieldResult::Field { record_end } = result else { return None };
            cells.push(String::from_utf8_lossy(&cell[..written]).into_owned());
            if record_end {
                return Some(cells);
            }
            rest = &rest[read..];
        }
    }
}
