//! Finds the separator, the header and the column of IDs from the first lines of a file.

use std::collections::VecDeque;

use nivis::Result;
use nivis::internal::{Wide, bail, clean, error, excerpt, ungroup};

use super::cell::{
    Knows, Likeness, fold, has_long_number, is_blank, is_decoration, is_missing, is_total,
    likeness, names_ids,
};
use super::lines::Line;
use super::rows::{Row, Splitter};

/// The separators that are tried. If several fit the lines equally well, the earliest is chosen.
const SEPARATORS: [Option<u8>; 5] = [None, Some(b','), Some(b';'), Some(b'\t'), Some(b'|')];

/// The most columns that are searched for IDs.
const MAX_COLUMNS: usize = 2048;
/// The most columns that a message lists.
const MAX_LISTED: usize = 12;

/// Where the IDs of a file are. A plain list is a table with one column and no separator.
pub struct Table {
    pub separator: Option<u8>,
    /// The line of the header, or 0 if there is none. Only the rows below it are data.
    pub header_line: u64,
    /// Whether most IDs are codes such as `FP-0042`, and not numbers, ObjectIds, UUIDs or ULIDs.
    pub holds_codes: bool,
    /// A message for the user, if finding the header or the column took a guess.
    pub note: Option<String>,
    pub column: usize,
    pub width: usize,
    /// The first row of data.
    pub first_row: Vec<String>,
    name: Option<String>,
    /// The sum of the IDs so far, which a total row may hold.
    sum: f64,
}

struct SampleRow {
    line: u64,
    cells: Vec<String>,
    likeness: Vec<Likeness>,
}

impl SampleRow {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.trim())
    }

    fn is_header(&self) -> bool {
        let names: Vec<_> =
            self.cells.iter().flat_map(|cell| cell.split([',', ';', '\t'])).collect();
        match names[..] {
            _ if names.iter().any(|name| has_long_number(name)) => false,
            [name] => fold(name) == "id",
            _ => names.into_iter().any(names_ids),
        }
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }

    fn is(&self, column: usize, least: Likeness) -> bool {
        self.likeness.get(column).is_some_and(|likeness| *likeness >= least)
    }
}

/// The first rows, as one separator splits them.
struct Sample {
    separator: Option<u8>,
    rows: Vec<SampleRow>,
    /// The highest likeness to an ID among all cells, and at least `Possible`.
    best: Likeness,
    /// For each column, how many of its cells reach `best`.
    counts: Vec<usize>,
}

impl Sample {
    fn new(separator: Option<u8>, lines: &VecDeque<Line<'static>>, knows: Knows) -> Self {
        let mut splitter = Splitter::new(separator, lines.clone());
        let rows: Vec<_> = std::iter::from_fn(|| splitter.next(|| Ok(None)).ok().flatten())
            .filter(|row| row.fault.is_none() && !is_decoration(&row.cells))
            .map(|Row { line, cells, .. }| {
                let likeness = cells.iter().take(MAX_COLUMNS).map(|c| likeness(c, knows)).collect();
                SampleRow { line, cells, likeness }
            })
            .collect();
        let best = rows.iter().flat_map(|row| &row.likeness).copied().max();
        let best = best.unwrap_or(Likeness::None).max(Likeness::Possible);
        let columns = rows.iter().map(|row| row.likeness.len()).max().unwrap_or(0);
        let count = |column| rows.iter().filter(|row| row.is(column, best)).count();
        Self { separator, best, counts: (0..columns).map(count).collect(), rows }
    }

    /// The number of IDs in the column that has the most.
    fn fullest(&self) -> usize {
        self.counts.iter().copied().max().unwrap_or(0)
    }

    /// The commonest number of cells in a row, and how many rows have it.
    fn usual_width(&self) -> (usize, usize) {
        let rows_of = |width| self.rows.iter().filter(|row| row.cells.len() == width).count();
        let widths = self.rows.iter().map(|row| (rows_of(row.cells.len()), row.cells.len()));
        widths.max().map_or((1, 0), |(rows, width)| (width, rows))
    }

    /// The rows above the first one with an ID.
    fn top(&self) -> &[SampleRow] {
        let has_id = |row: &SampleRow| row.likeness.contains(&self.best);
        &self.rows[..self.rows.iter().position(has_id).unwrap_or(self.rows.len())]
    }

    /// The first row in which a cell has this name, and the columns of all such cells in it.
    fn find(&self, name: &str) -> Option<(&SampleRow, Vec<usize>)> {
        let name = Some(fold(name)).filter(|name| !name.is_empty())?;
        self.rows.iter().find_map(|row| {
            let columns: Vec<_> =
                (0..row.cells.len()).filter(|c| fold(row.cell(*c)) == name).collect();
            (!columns.is_empty()).then_some((row, columns))
        })
    }

    /// The header of `column`. Among the rows of text above its first ID, that is the nearest one
    /// that reads like a name for IDs, or else the nearest. But if the nearest has a blank or a
    /// long number in that column, it is data, provided that a row above it can be the header.
    fn header(&self, column: usize) -> Option<&SampleRow> {
        let best = |least| self.rows.iter().position(|row| row.is(column, least));
        let above = &self.rows[..best(self.best).or_else(|| best(Likeness::Possible))?];
        let mut words = above.iter().rev().filter(|row| {
            let missing = is_missing(row.cell(column)) && !row.cell(column).is_empty();
            !row.is(column, Likeness::Possible) && !missing
        });
        let last = words.clone().next()?;
        // A title has fewer cells than the header, even where the header leaves this one blank.
        let least = last.filled() + usize::from(is_blank(last.cell(column)));
        let named = words.clone().find(|row| {
            let cell = row.cell(column);
            row.filled() >= least && !is_blank(cell) && !has_long_number(cell)
        });
        words.find(|row| names_ids(row.cell(column))).or(named).or(Some(last))
    }

    /// Whether a row that was taken for the header could as well be data with a bad ID.
    fn doubts(&self, header: &SampleRow, column: usize) -> bool {
        if self.separator.is_none() {
            return !header.is_header();
        }
        let above = self.rows.iter().rfind(|row| row.line < header.line);
        let name = header.cell(column);
        has_long_number(name)
            || (!names_ids(name) && above.is_some_and(|row| row.filled() >= header.filled()))
    }

    fn describe(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let describe = |column: usize| {
            let header = self.header(column).or(self.top().last());
            match header.map(|row| row.cell(column)).filter(|name| !name.is_empty()) {
                Some(name) => format!("{} ({})", column + 1, excerpt(name)),
                None => format!("{}", column + 1),
            }
        };
        columns.into_iter().take(MAX_LISTED).map(describe).collect::<Vec<_>>().join(", ")
    }

    fn ambiguous(&self, columns: Vec<usize>) -> nivis::Error {
        error!(
            InvalidInput,
            "more than one column could hold the IDs: {}; choose one with --column, by name or \
             number, or find them all with --scan",
            self.describe(columns)
        )
    }

    fn named_column(&self, wanted: &str) -> Result<(usize, Option<&SampleRow>)> {
        match wanted.trim().parse::<usize>() {
            Ok(number) if (1..=self.counts.len()).contains(&number) => {
                Ok((number - 1, self.header(number - 1)))
            }
            _ => match self.find(wanted) {
                Some((header, columns)) if columns.len() == 1 => Ok((columns[0], Some(header))),
                Some((_, columns)) => Err(self.ambiguous(columns)),
                None if self.rows.is_empty() => Ok((0, None)),
                None => bail!(
                    InvalidInput,
                    "there is no column {}; give the name or number of one of these: {}",
                    excerpt(wanted),
                    self.describe(0..self.counts.len())
                ),
            },
        }
    }

    fn guessed_column(&self) -> Result<(usize, Option<&SampleRow>)> {
        // A stray ID among the notes does not make a second column of IDs.
        let full = |column: &usize| self.counts[*column] * 10 > self.fullest();
        let columns: Vec<_> = (0..self.counts.len()).filter(full).collect();
        match (&columns[..], self.find("id")) {
            // The export of an empty table is a header alone.
            ([], _) => {
                Ok((0, self.rows.first().filter(|row| self.rows.len() == 1 && row.is_header())))
            }
            (_, Some((header, id))) if self.best == Likeness::Possible && id.len() == 1 => {
                Ok((id[0], Some(header)))
            }
            ([column], _) => Ok((*column, self.header(*column))),
            _ => Err(self.ambiguous(columns)),
        }
    }
}

impl Table {
    pub fn find(
        lines: &VecDeque<Line<'static>>,
        wanted: Option<&str>,
        knows: Knows,
    ) -> Result<Self> {
        let samples =
            SEPARATORS.iter().rev().map(|separator| Sample::new(*separator, lines, knows));
        let sample = samples
            .max_by_key(|sample| {
                let has_column = wanted.is_some_and(|name| sample.find(name).is_some());
                let ids: usize = sample.counts.iter().sum();
                (has_column, sample.best, sample.fullest(), ids, sample.usual_width().1)
            })
            .expect("there are separators");
        let (column, header) = match wanted {
            Some(name) => sample.named_column(name)?,
            None => sample.guessed_column()?,
        };
        let header_line = header.map_or(0, |row| row.line);
        let name = header.map(|row| row.cell(column).to_owned());
        let note = match (header, sample.find("id")) {
            _ if wanted.is_some() => None,
            (_, Some((row, id))) if row.line == header_line && !id.contains(&column) => {
                Some(format!(
                    "reading column {}, since \"id\" holds no long IDs; --column chooses another",
                    sample.describe([column])
                ))
            }
            (Some(row), _) if sample.doubts(row, column) => Some(format!(
                "took line {header_line}, {}, for a header",
                excerpt(row.cell(column))
            )),
            _ => None,
        };
        let below = sample.rows.iter().filter(|row| row.line > header_line);
        let first_row = below.clone().next().map(|row| row.cells.clone()).unwrap_or_default();
        let (codes, others): (Vec<_>, Vec<_>) = below
            .filter(|row| row.is(column, Likeness::Possible))
            .filter_map(|row| clean(row.cell(column)).ok())
            .partition(|text| ungroup(text).is_none() && Wide::parse(text).is_none());
        Ok(Self {
            separator: sample.separator,
            header_line,
            holds_codes: codes.len() > others.len(),
            note,
            column,
            first_row,
            name,
            sum: 0.0,
            width: header.map_or(0, |row| row.cells.len()).max(sample.usual_width().0),
        })
    }

    /// The ID cell of a row below the header; `None` for a row that is not data.
    pub fn cell<'a>(&mut self, cells: &'a [String], knows: Knows) -> Option<Result<&'a str>> {
        let cell = cells.get(self.column).map_or("", String::as_str);
        let plain = cell.len() > 1 && cell.bytes().all(|b| b.is_ascii_digit());
        if !plain {
            // Files joined with `cat` repeat their header.
            let header = self.name.as_ref().is_some_and(|name| fold(name) == fold(cell));
            if is_decoration(cells) || (header && !is_blank(cell)) {
                return None;
            }
        }
        let value = cell.trim().parse::<f64>().ok().filter(|value| value.is_finite());
        // A customer may be called Total, so the row stays if it has an ID that is no such sum.
        let is_sum = || value.is_some_and(|value| (value / self.sum - 1.0).abs() < 1e-13);
        if is_total(cells)
            && (likeness(cell, knows) != Likeness::Certain || !knows(cell) || is_sum())
        {
            return None;
        }
        self.sum += value.unwrap_or(0.0);
        Some(if cells.iter().skip(self.width).any(|cell| !is_blank(cell)) {
            Err(error!(
                InvalidInput,
                "the row has {} cells and the table {}; put quotes around a cell that holds {:?}",
                cells.len(),
                self.width,
                char::from(self.separator.unwrap_or(b','))
            ))
        } else if !plain && is_blank(cell) {
            Err(error!(InvalidInput, "column {} is empty in this row", self.column + 1))
        } else {
            Ok(cell)
        })
    }
}
