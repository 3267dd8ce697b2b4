//! Every ID that was read: in memory as far as that goes, and then in temporary files.

use std::io;

use nivis::internal::{MAX_ID_BYTES, Wide, error};
use nivis::{Error, Result};

use super::Key;
use super::item::{Item, Padded};
use super::shelf::{AnyShelf, Shelf};

/// How many integers are kept as a sample of each spill, and of all spills.
const SAMPLE_OF_SPILL: usize = 500;
const SAMPLE_OF_SPILLS: usize = 10_000;

#[derive(Default)]
pub struct Tally {
    integers: Shelf<u64>,
    wide: Shelf<Wide>,
    digits: Shelf<u128>,
    tiny_texts: Shelf<Padded<16>>,
    short_texts: Shelf<Padded<32>>,
    long_texts: Shelf<Padded<64>>,
    other_texts: Shelf<Padded<{ MAX_ID_BYTES + 1 }>>,
    /// The most bytes that all shelves may take.
    budget: usize,
    /// The index of the file that is being read.
    file: usize,
    spilled_sample: Vec<u64>,
}

/// A file's index, and how often an ID occurs in that file.
pub type Count = (usize, u64);

fn no_space(cause: io::Error) -> Error {
    error!(
        Store,
        "the IDs do not fit in memory, and a temporary file in {} failed: {cause}; set TMPDIR to \
         a folder with room, or raise --memory",
        std::env::temp_dir().display()
    )
}

impl Tally {
    pub fn new(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, key: Key) -> Result<()> {
        match key {
            Key::Integer(id) => self.put(id, |tally| &mut tally.integers),
            Key::Wide(id) => self.put(id, |tally| &mut tally.wide),
            Key::Digits(id) => self.put(id, |tally| &mut tally.digits),
            Key::Text(text) => self.add_text(&text),
        }
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        match text.len() {
            ..16 => self.put(Padded::new(text), |tally| &mut tally.tiny_texts),
            16..32 => self.put(Padded::new(text), |tally| &mut tally.short_texts),
            32..64 => self.put(Padded::new(text), |tally| &mut tally.long_texts),
            64.. => self.put(Padded::new(text), |tally| &mut tally.other_texts),
        }
    }

    #[inline]
    fn put<T: Item>(&mut self, item: T, shelf: impl Fn(&mut Self) -> &mut Shelf<T>) -> Result<()> {
        while !shelf(self).push_within_capacity(item) {
            let taken: usize = self.shelves().iter().map(|shelf| shelf.bytes()).sum();
            let spare = self.budget.saturating_sub(taken);
            if !shelf(self).grow(spare) {
                self.spill().map_err(no_space)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        if self.spilled_sample.len() < SAMPLE_OF_SPILLS {
            self.spilled_sample.extend(self.integers.sample(SAMPLE_OF_SPILL));
        }
        let file = self.file;
        self.shelves().into_iter().try_for_each(|shelf| {
            shelf.end_run(file);
            shelf.spill()
        })
    }

    fn shelves(&mut self) -> [&mut dyn AnyShelf; 7] {
        [
            &mut self.integers,
            &mut self.wide,
            &mut self.digits,
            &mut self.tiny_texts,
            &mut self.short_texts,
            &mut self.long_texts,
            &mut self.other_texts,
        ]
    }

    pub fn end_file(&mut self) {
        let file = self.file;
        self.shelves().into_iter().for_each(|shelf| shelf.end_run(file));
        self.file += 1;
    }

    /// About `count` integers, spread evenly, and some more of those that were spilled.
    pub fn sample(&self, count: usize) -> impl Iterator<Item = u64> {
        self.spilled_sample.iter().copied().chain(self.integers.sample(count))
    }

    /// Visits each distinct ID once, in rising order within each kind.
    pub fn for_each(&mut self, mut visit: impl FnMut(Key, &[Count])) -> Result<()> {
        self.shelves().iter().try_for_each(|shelf| shelf.merge(&mut visit)).map_err(no_space)
    }
}
