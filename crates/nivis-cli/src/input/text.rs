//! Reads the IDs that stand inside running text.

use std::path::Path;

use nivis::Error;
use nivis::internal::Found;

use super::{Event, lines, name, open_lines, unreadable};
use crate::progress::Progress;
use crate::reading::Reading;

/// The numbers that were left alone because they may as well be timestamps.
#[derive(Default)]
pub struct Doubts {
    count: u64,
    first: String,
}

impl Doubts {
    /// The IDs among `found`. The doubtful numbers are counted.
    pub fn sift(&mut self, found: Vec<Found>) -> Vec<String> {
        let (doubtful, ids): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.is_doubtful);
        if let (0, Some(first)) = (self.count, doubtful.first()) {
            self.first.clone_from(&first.text);
        }
        self.count += doubtful.len() as u64;
        ids.into_iter().map(|id| id.text).collect()
    }

    pub fn note(&self) -> Option<String> {
        (self.count > 0).then(|| {
            format!(
                "left out {} that may be IDs or timestamps, such as {}; to read one as an ID, \
                 give it without --scan",
                crate::table::counted(self.count, "number"),
                self.first
            )
        })
    }
}

/// Gives `visit` an [`Event::Row`] for each ID in the file. Returns a message for the user, if any.
pub fn scan<E: From<Error>>(
    path: &Path,
    reading: &Reading,
    progress: &Progress,
    mut visit: impl FnMut(Event) -> Result<(), E>,
) -> Result<Option<String>, E> {
    let (name, find, mut doubts) = (name(path), reading.finder(), Doubts::default());
    let failed = |cause| unreadable(&name, &cause);
    let mut lines = open_lines(path, progress).map_err(failed)?.in_pieces();
    while let Some(line) = lines.next().map_err(failed)? {
        match &line.text {
            None => visit(Event::Row(line.number, Err(lines::too_long()), &[]))?,
            Some(text) => {
                for id in doubts.sift(find(text)) {
                    visit(Event::Row(line.number, Ok(&id), &[]))?;
                }
            }
        }
        if line.is_last_read {
            visit(Event::Waiting)?;
        }
    }
    Ok(doubts.note().map(|note| format!("{name}: {note}")))
}
