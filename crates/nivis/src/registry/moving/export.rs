//! The file that tells other regions what a store had granted before it became a region.
//!
//! It has one JSON object a line: a header, the counters and records, and an end line with a
//! checksum. That covers what the lines mean, so a change of line ends or spacing is harmless.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use nivis_core::{Error, Result, bail, error};
use serde::{Deserialize, Serialize};

use super::contents::{Batch, Part};
use super::source::Source;
use super::{Progress, Stage};
use crate::host::random;
use crate::state::{Arrival, Region, Standing};
use crate::store::{CounterKind, CounterRow, Record};

const FORMAT: u64 = 1;
/// More than any line takes.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How many entries are read before they are handed on.
const BATCH: usize = 2000;
/// Fewer are, once their lines have taken this much.
const BATCH_BYTES: u64 = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    format: u64,
    /// The id of the move that wrote it.
    pub id: u64,
    /// The old store's URL, without the password, and its identity.
    pub from: String,
    pub token: Option<String>,
    /// The region that the old store has become.
    pub region: Region,
    /// What the old store knew of lost writes.
    pub legacy: Standing,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line {
    NivisExport(Box<Header>),
    Segment(Counter),
    Serial(Counter),
    Record { group: String, key: String, text: String },
    End { checksum: String },
}

#[derive(Serialize, Deserialize)]
struct Counter {
    name: String,
    next: i64,
    step: i64,
}

/// FNV-1a, over the lines as this program writes them.
struct Checksum(u64);

impl Checksum {
    const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    /// Adds `line`, and returns its text.
    fn add(&mut self, line: &Line) -> String {
        let text = serde_json::to_string(line).expect("lines are plain structs");
        let step = |sum: u64, byte| (sum ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        self.0 = text.bytes().fold(self.0, step);
        text
    }

    fn text(&self) -> String {
        format!("{:016x}", self.0)
    }
}

/// A file beside `path`, which is removed unless it has been renamed.
struct Draft(PathBuf);

impl Draft {
    fn create(path: &Path) -> Result<(Self, File)> {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{:08x}.part", random()? as u32));
        let file = File::create_new(&name).map_err(unwritable(path))?;
        Ok((Self(name.into()), file))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let path = path.display();
        error!(Config, "cannot write {path}: {cause}; run this again with another `--export` file")
            .caused_by(cause)
    }
}

/// Refuses a path that cannot be written, or whose file is something else and would be lost.
pub(super) fn check_path(path: &Path) -> Result<()> {
    if let Ok(file) = File::open(path)
        && file.metadata().is_ok_and(|metadata| metadata.len() > 0 || !metadata.is_file())
        && Reader::open(file).is_err()
    {
        bail!(Config, "{} exists, and is no export; name another `--export` file", path.display());
    }
    Draft::create(path).map(drop)
}

/// Writes the contents of a sealed `source`. The file appears whole, or not at all.
pub(super) fn write(
    path: &Path,
    source: &Source,
    arrival: &Arrival,
    region: Region,
    progress: Progress<'_>,
) -> Result<()> {
    progress(Stage::Exporting, 0);
    let (draft, file) = Draft::create(path)?;
    let (mut out, mut checksum) = (BufWriter::new(&file), Checksum::EMPTY);
    let mut put = |checksum: &mut Checksum, line| {
        writeln!(out, "{}", checksum.add(&line)).map_err(unwritable(path))
    };
    let Arrival { id, from, token, .. } = arrival.clone();
    let header = Header { format: FORMAT, id, from, token, region, legacy: source.legacy()? };
    put(&mut checksum, Line::NivisExport(Box::new(header)))?;
    for (store, part) in source.parts()? {
        part.each_batch(store, |batch| {
            progress(Stage::Exporting, batch.len());
            lines(batch).into_iter().try_for_each(|line| put(&mut checksum, line))
        })?;
    }
    let end = Line::End { checksum: checksum.text() };
    put(&mut checksum, end)?;
    let saved = out.flush().and_then(|()| file.sync_all());
    saved.and_then(|()| fs::rename(&draft.0, path)).map_err(unwritable(path))
}

fn lines(batch: Batch) -> Vec<Line> {
    match batch {
        Batch::Counters(kind, rows) => {
            let line = if kind == CounterKind::Segment { Line::Segment } else { Line::Serial };
            let counter = |CounterRow { name, next, step, .. }| line(Counter { name, next, step });
            rows.into_iter().map(counter).collect()
        }
        Batch::Records(group, records) => {
            let line = |Record { key, text, .. }| Line::Record { group: group.clone(), key, text };
            records.into_iter().map(line).collect()
        }
    }
}

/// An exported file whose header has been read.
pub(super) struct Reader<R> {
    pub header: Header,
    lines: Lines<R>,
}

struct Lines<R> {
    input: BufReader<R>,
    number: u64,
    /// How much has been read.
    bytes: u64,
}

impl<R: Read> Lines<R> {
    /// The next line that is not blank.
    fn next(&mut self) -> Result<Option<Line>> {
        let mut bytes = Vec::new();
        // Blank lines count towards the next one, so that they too come to an end.
        let mut input = self.input.by_ref().take(MAX_LINE_BYTES);
        while bytes.trim_ascii().is_empty() {
            bytes.clear();
            self.number += 1;
            let read = input.read_until(b'\n', &mut bytes);
            let read = read.map_err(|cause| error!(InvalidInput, "cannot read it: {cause}"))?;
            if input.limit() == 0 {
                let number = self.number;
                return Err(damaged(format_args!("line {number} is over {MAX_LINE_BYTES} bytes")));
            }
            if read == 0 {
                return Ok(None);
            }
        }
        self.bytes += bytes.len() as u64;
        let number = self.number;
        serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|_| damaged(format_args!("line {number} is damaged")))
    }
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    error!(
        InvalidInput,
        "{problem}; copy the file again, or have it written again by repeating `nivis store move`"
    )
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<Self> {
        let mut lines = Lines { input: BufReader::new(input), number: 0, bytes: 0 };
        match lines.next() {
            Ok(Some(Line::NivisExport(header))) if header.format > FORMAT => {
                bail!(
                    InvalidInput,
                    "it has format {}, which is too new; upgrade nivis",
                    header.format
                )
            }
            Ok(Some(Line::NivisExport(header))) => Ok(Self { header: *header, lines }),
            _ => bail!(
                InvalidInput,
                "it does not begin with the header of an export; name the file that \
                 `nivis store move --export` wrote, unedited"
            ),
        }
    }

    /// Hands everything to `take`, and then fails if the file was cut off or changed.
    pub fn each_batch(mut self, mut take: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let (mut checksum, mut pending) = (Checksum::EMPTY, None);
        let mut batch_start = 0;
        checksum.add(&Line::NivisExport(Box::new(self.header)));
        loop {
            let line = self.lines.next()?.ok_or_else(|| damaged("it is cut off"))?;
            let so_far = checksum.text();
            checksum.add(&line);
            let row = |Counter { name, next, step }| CounterRow { name, next, step, updated: None };
            let entry = match line {
                Line::Segment(counter) => Batch::Counters(CounterKind::Segment, vec![row(counter)]),
                Line::Serial(counter) => Batch::Counters(CounterKind::Serial, vec![row(counter)]),
                Line::Record { group, key, text } if Part::is_group(&group) => {
                    Batch::Records(group, vec![Record::new(key, text)])
                }
                Line::End { checksum } if checksum == so_far && self.lines.next()?.is_none() => {
                    return pending.map_or(Ok(()), take);
                }
                _ => return Err(damaged("it has been changed since it was written")),
            };
            let has_room = self.lines.bytes - batch_start < BATCH_BYTES;
            match (&mut pending, entry) {
                (Some(Batch::Counters(ours, rows)), Batch::Counters(kind, more))
                    if *ours == kind && rows.len() < BATCH && has_room =>
                {
                    rows.extend(more);
                }
                (Some(Batch::Records(ours, records)), Batch::Records(group, more))
                    if *ours == group && records.len() < BATCH && has_room =>
                {
                    records.extend(more);
                }
                (_, entry) => {
                    batch_start = self.lines.bytes;
                    pending.replace(entry).map_or(Ok(()), &mut take)?;
                }
            }
        }
    }
}
