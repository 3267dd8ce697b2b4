//! Lines as rows of cells.

use std::collections::VecDeque;
use std::io;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use nivis::Result;
use nivis::internal::error;

use super::lines::{Line, MAX_LINE_BYTES};

/// The most lines that one quoted cell may span.
const MAX_ROW_LINES: usize = 200;

pub struct Row {
    pub line: u64,
    pub cells: Result<Vec<String>>,
    pub is_last_read: bool,
}

/// Splits lines at one separator, or not at all.
pub struct Splitter {
    separator: Option<u8>,
    csv: Reader,
    /// Lines that are read again before any new one.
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
        let row = |cells| Ok(Some(Row { line: number, cells, is_last_read }));
        let Some(mut text) = text.map(String::from) else {
            return row(Err(error!(
                InvalidInput,
                "the line is longer than {MAX_LINE_BYTES} bytes; put one ID or row on each line"
            )));
        };
        let Some(separator) = self.separator.map(char::from) else {
            return row(Ok(vec![text]));
        };
        if let Some(cells) = self.split(&text, separator) {
            return row(Ok(cells));
        }

        // A quote is open. Either the cell goes on, or the quote is a stray one, which must not
        // swallow the rows below it.
        let mut borrowed = Vec::new();
        while borrowed.len() < MAX_ROW_LINES && text.len() <= MAX_LINE_BYTES {
            let Some(line) = next_line(&mut self.pending)? else { break };
            let piece = line.text.clone();
            borrowed.push(line);
            let Some(piece) = piece else { break };
            text.extend(["\n", &piece]);
            if let Some(cells) = piece.contains('"').then(|| self.split(&text, separator)).flatten()
            {
                if piece.trim_end().ends_with('"') || piece.contains(&format!("\"{separator}")) {
                    return row(Ok(cells));
                }
                break;
            }
        }
        borrowed.into_iter().rev().for_each(|line| self.pending.push_front(line));
        row(Err(error!(InvalidInput, "a quote is opened and never closed; close or remove it")))
    }

    /// `None` if the text ends inside quotes.
    fn split(&mut self, text: &str, separator: char) -> Option<Vec<String>> {
        if !text.contains('"') {
            return Some(text.split(separator).map(str::to_owned).collect());
        }
        // CSV takes a quote after a space literally; nobody who types one means that.
        let text = text.trim_start_matches(' ');
        let text = text.replace(&format!("{separator} \""), &format!("{separator}\"")) + "\n";
        let (mut rest, mut cell, mut cells) = (text.as_bytes(), vec![0; text.len()], Vec::new());
        self.csv.reset();
        loop {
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
