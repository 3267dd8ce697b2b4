//! Reads IDs from lists, CSV and TSV, however they were saved, or [finds them in any text](scan).
//!
//! 1. The first lines decide the separator, the header and the column; the rest is streamed.
//! 2. Every row below the header that holds data becomes one [`Event::Row`]: an ID or an error.
//! 3. If several columns could hold the IDs, the file is refused and the user is asked to choose.

mod cell;
mod lines;
mod rows;
mod table;
mod text;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use nivis::internal::error;
use nivis::{Error, Result};

pub use self::cell::is_word;
use self::cell::{Knows, Likeness, likeness};
use self::lines::{Line, Lines, MAX_LINE_BYTES};
use self::rows::Splitter;
use self::table::Table;
pub use self::text::{Doubts, scan};
use crate::progress::Progress;
use crate::reading::Reading;

/// How many lines are examined to find the separator, the header and the column.
const SAMPLE_LINES: usize = 200;

pub enum Event<'a> {
    /// The number of the line on which a row starts, its ID or the reason that it has none, and its
    /// cells, unless the ID is all that there is. The ID may still have quotes or spaces around it.
    Row(u64, Result<&'a str>, &'a [String]),
    Header(&'a [String]),
    /// A row that holds no data, such as a title or a total.
    Other(&'a [String]),
    /// All input so far has been used. Reading more may block, so output should be flushed now.
    Waiting,
}

/// How a table was saved.
#[derive(Clone, Copy)]
pub struct Form {
    pub separator: Option<u8>,
    pub is_utf16: bool,
    /// How many blank lines come first. They cause no event.
    pub blank_lines: u64,
    pub has_header: bool,
    pub width: usize,
    /// The index of the column of IDs.
    pub column: usize,
}

/// An open file or stdin, whose column of IDs has been found.
pub struct Input<'a> {
    name: String,
    lines: Lines,
    splitter: Splitter,
    table: Table,
    reading: &'a Reading,
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether this input comes from a terminal, where someone types or pastes it.
pub fn is_typed(path: &Path) -> bool {
    is_stdin(path) && io::stdin().is_terminal()
}

pub fn at_line(name: &str, line: u64, error: &Error) -> Error {
    error.context(format_args!("{name}, line {line}"))
}

/// The name that messages use for a path.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "stdin".to_owned() } else { path.display().to_string() }
}

/// The size of a regular file. `None` means a pipe or the like, which can be read only once.
pub fn size(path: &Path) -> Option<u64> {
    let file = fs::metadata(path).ok().filter(|file| file.is_file() && !is_stdin(path))?;
    Some(file.len())
}

/// A reader that moves the progress bar.
struct Counted(Box<dyn Read>, Progress);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.advance(*count as u64))
    }
}

fn unreadable(name: &str, cause: &io::Error) -> Error {
    error!(InvalidInput, "cannot read {name}: {cause}")
}

fn open_lines(path: &Path, progress: &Progress) -> io::Result<Lines> {
    let reader: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Lines::new(Counted(reader, progress.clone()))
}

impl<'a> Input<'a> {
    /// Opens `path`, or stdin for `-`, and finds its IDs, in `column` if one is given.
    pub fn open(
        path: &Path,
        column: Option<&str>,
        reading: &'a Reading,
        progress: &Progress,
    ) -> Result<Self> {
        let (name, knows) = (name(path), &|text: &str| reading.knows(text));
        let start = || {
            let mut lines = open_lines(path, progress)?;
            let sample = sample(&mut lines, path, knows)?;
            Ok((lines, sample))
        };
        let (lines, sample) = start().map_err(|cause| unreadable(&name, &cause))?;
        let table = Table::find(&sample, column, knows).map_err(|error| error.context(&name))?;
        let splitter = Splitter::new(table.separator, sample);
        Ok(Self { name, lines, splitter, table, reading })
    }

    /// A message for the user, if finding the header or the column took a guess.
    pub fn note(&self) -> Option<String> {
        let Table { note, first_row, column, .. } = &self.table;
        let has_more = || {
            let is_whole = first_row.get(*column).is_some_and(|cell| self.reading.knows(cell));
            is_whole && self.reading.has_id_inside(first_row.iter().map(String::as_str))
        };
        let more =
            || format!("reading column {} alone; --scan finds the other IDs too", column + 1);
        note.clone().or_else(|| has_more().then(more)).map(|note| format!("{}: {note}", self.name))
    }

    pub fn form(&self) -> Form {
        let Table { separator, header_line, width, column, .. } = self.table;
        let blank_lines = self.splitter.pending.front().map_or(0, |line| line.number - 1);
        let (is_utf16, has_header) = (self.lines.is_utf16, header_line > 0);
        Form { separator, is_utf16, blank_lines, has_header, width: width.max(column + 1), column }
    }

    /// Whether most IDs are codes such as `FP-0042`, and not numbers, ObjectIds, UUIDs or ULIDs.
    pub fn holds_codes(&self) -> bool {
        self.table.holds_codes
    }

    /// Calls `visit` for each event, until the input ends or `visit` fails.
    pub fn for_each<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<(), E> {
        let failed = |cause| unreadable(&self.name, &cause);
        let knows = |text: &str| self.reading.knows(text);
        loop {
            // A list of bare numbers needs no splitting and no copy.
            while self.table.separator.is_none() && self.splitter.pending.is_empty() {
                let Some(line) = self.lines.next().map_err(failed)? else { return Ok(()) };
                match line.text.as_deref() {
                    Some(text) if matches!(text.as_bytes(), [b'0'..=b'9', .., b'0'..=b'9']) => {
                        visit(Event::Row(line.number, Ok(text), &[]))?;
                        if line.is_last_read {
                            visit(Event::Waiting)?;
                        }
                    }
                    _ => self.splitter.pending.push_back(line.into_owned()),
                }
            }
            let more = || Ok(self.lines.next()?.map(Line::into_owned));
            let Some(row) = self.splitter.next(more).map_err(failed)? else { return Ok(()) };
            let (line, cells) = (row.line, &row.cells[..]);
            visit(match row.fault {
                Some(fault) => Event::Row(line, Err(fault), cells),
                None if line == self.table.header_line => Event::Header(cells),
                None if line < self.table.header_line => Event::Other(cells),
                None => match self.table.cell(cells, &knows) {
                    Some(text) => Event::Row(line, text, cells),
                    None => Event::Other(cells),
                },
            })?;
            if row.is_last_read {
                visit(Event::Waiting)?;
            }
        }
    }
}

/// Reads the lines that [`Table::find`] examines. On a pipe it does not wait for more once it has
/// seen an ID, and on a terminal it does not wait after the first line.
fn sample(lines: &mut Lines, path: &Path, knows: Knows) -> io::Result<VecDeque<Line<'static>>> {
    let (live, typed) = (size(path).is_none(), is_typed(path));
    let (mut sample, mut bytes, mut enough) = (VecDeque::new(), 0, typed);
    while sample.len() < SAMPLE_LINES && bytes <= MAX_LINE_BYTES {
        let Some(line) = lines.next()? else { break };
        let text = line.text.as_deref();
        let mut pieces = text.unwrap_or("").split([',', ';', '\t', '|']);
        enough =
            enough || (live && pieces.any(|piece| likeness(piece, knows) == Likeness::Certain));
        bytes += text.map_or(0, str::len);
        let stop = enough && line.is_last_read;
        if text != Some("") || !sample.is_empty() {
            sample.push_back(line.into_owned());
        }
        if stop {
            break;
        }
    }
    Ok(sample)
}
