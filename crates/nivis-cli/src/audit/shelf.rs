//! IDs of one fixed size, as sorted runs in memory and in a temporary file.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::Key;
use super::item::Item;
use super::memory;
use super::tally::Count;

/// What a shelf holds at least, however little memory there is.
const FIRST_BYTES: usize = 1 << 16;
/// What the runs in the file share for reading ahead.
const READ_AHEAD_BYTES: usize = 4 << 20;

/// Each run holds IDs of one input file, so that a repeat can name its files at no cost in memory.
pub struct Shelf<T> {
    items: Vec<T>,
    /// For each sorted part of `items`, its input file and where it ends.
    ends: Vec<(usize, usize)>,
    /// The temporary file, and the runs in it.
    spilled: Option<(File, Vec<SpilledRun>)>,
}

/// A run's input file, and its bytes in the temporary file.
type SpilledRun = (usize, Range<u64>);

/// What a tally does with all its shelves alike.
pub trait AnyShelf {
    /// The memory that it has taken.
    fn bytes(&self) -> usize;

    /// Sorts what was added since the last run, as a run of input `file`.
    fn end_run(&mut self, file: usize);

    /// Moves every run to the temporary file, and frees their memory.
    fn spill(&mut self) -> io::Result<()>;

    /// Visits each distinct ID once, in rising order.
    fn merge(&self, visit: &mut dyn FnMut(Key, &[Count])) -> io::Result<()>;
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { items: Vec::new(), ends: Vec::new(), spilled: None }
    }
}

impl<T: Item> Shelf<T> {
    /// Adds `item` if that takes no more memory.
    #[inline]
    pub fn push_within_capacity(&mut self, item: T) -> bool {
        let fits = self.items.len() < self.items.capacity();
        if fits {
            self.items.push(item);
        }
        fits
    }

    /// Takes more memory, but no more than `spare` bytes. An empty shelf always gets a little.
    pub fn grow(&mut self, spare: usize) -> bool {
        if self.items.is_empty() {
            self.items.reserve_exact(FIRST_BYTES / size_of::<T>());
            return true;
        }
        let more = self.items.len().min(spare / size_of::<T>());
        more > 0 && memory::grow(&mut self.items, more)
    }

    /// About `count` of the items in memory, spread evenly.
    pub fn sample(&self, count: usize) -> impl Iterator<Item = T> {
        self.items.iter().copied().step_by((self.items.len() / count).max(1))
    }

    fn runs(&self) -> impl Iterator<Item = (usize, &[T])> {
        let starts = std::iter::once(0).chain(self.ends.iter().map(|(_, end)| *end));
        starts.zip(&self.ends).map(|(start, (file, end))| (*file, &self.items[start..*end]))
    }
}

impl<T: Item> AnyShelf for Shelf<T> {
    fn bytes(&self) -> usize {
        self.items.capacity() * size_of::<T>()
    }

    fn end_run(&mut self, file: usize) {
        let start = self.ends.last().map_or(0, |(_, end)| *end);
        if start < self.items.len() {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            sort(&mut self.items[start..], threads);
            self.ends.push((file, self.items.len()));
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        if self.items.is_empty() {
            return Ok(());
        }
        let (file, mut runs) = match self.spilled.take() {
            Some(spilled) => spilled,
            None => (tempfile::tempfile()?, Vec::new()),
        };
        let mut out = BufWriter::with_capacity(FIRST_BYTES, file);
        for (input, items) in self.runs() {
            items.iter().try_for_each(|item| item.write(&mut out))?;
            let start = runs.last().map_or(0, |(_, bytes)| bytes.end);
            runs.push((input, start..start + (items.len() * T::BYTES) as u64));
        }
        out.flush()?;
        *self = Self { spilled: Some((out.into_parts().0, runs)), ..Self::default() };
        Ok(())
    }

    fn merge(&self, visit: &mut dyn FnMut(Key, &[Count])) -> io::Result<()> {
        let mut cursors = Vec::new();
        if let Some((spill, runs)) = &self.spilled {
            let batch = (READ_AHEAD_BYTES / runs.len() / T::BYTES).max(1) * T::BYTES;
            cursors.extend(runs.iter().map(|(file, bytes)| Cursor {
                file: *file,
                items: Cow::Borrowed(&[][..]),
                next: 0,
                unread: Some((spill, bytes.clone(), batch as u64)),
            }));
        }
        let in_memory =
            |(file, items)| Cursor { file, items: Cow::Borrowed(items), next: 0, unread: None };
        cursors.extend(self.runs().map(in_memory));
        let mut heads = BinaryHeap::<Reverse<(T, usize)>>::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            heads.extend(cursor.next()?.map(|item| Reverse((item, run))));
        }
        let mut counts: Vec<Count> = Vec::new();
        while let Some(&Reverse((least, _))) = heads.peek() {
            counts.clear();
            // Runs are in the order of their files, and equal heads come in the order of their runs.
            while let Some(mut head) = heads.peek_mut().filter(|head| head.0.0 == least) {
                let cursor = &mut cursors[head.0.1];
                match counts.last_mut() {
                    Some((file, count)) if *file == cursor.file => *count += 1,
                    _ => counts.push((cursor.file, 1)),
                }
                match cursor.next()? {
                    Some(next) => head.0.0 = next,
                    None => drop(PeekMut::pop(head)),
                }
            }
            visit(least.key(), &counts);
        }
        Ok(())
    }
}

/// A place in a run.
struct Cursor<'a, T: Item> {
    file: usize,
    items: Cow<'a, [T]>,
    next: usize,
    /// The rest of a run in the temporary file, and how many bytes of it to read at a time.
    unread: Option<(&'a File, Range<u64>, u64)>,
}

impl<T: Item> Cursor<'_, T> {
    #[inline]
    fn next(&mut self) -> io::Result<Option<T>> {
        if self.next == self.items.len() {
            self.read_on()?;
        }
        self.next += 1;
        Ok(self.items.get(self.next - 1).copied())
    }

    #[cold]
    fn read_on(&mut self) -> io::Result<()> {
        let Some((spill, unread, batch)) = &mut self.unread else { return Ok(()) };
        let mut bytes = vec![0; (unread.end - unread.start).min(*batch) as usize];
        spill.seek(SeekFrom::Start(unread.start))?;
        spill.read_exact(&mut bytes)?;
        unread.start += bytes.len() as u64;
        (self.items, self.next) = (bytes.chunks(T::BYTES).map(T::read).collect(), 0);
        Ok(())
    }
}

/// Sorts in place, on up to `threads` threads.
fn sort<T: Ord + Send>(items: &mut [T], threads: usize) {
    const WORTH_A_THREAD: usize = 1 << 16;
    if threads < 2 || items.len() < WORTH_A_THREAD || items.is_sorted() || !memory::has_headroom() {
        return items.sort_unstable();
    }
    let (below, _, above) = items.select_nth_unstable(items.len() / 2);
    let is_spawned = std::thread::scope(|scope| {
        let helper = std::thread::Builder::new().spawn_scoped(scope, || sort(below, threads / 2));
        sort(above, threads / 2);
        helper.is_ok()
    });
    if !is_spawned {
        below.sort_unstable();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sorting_on_threads_gives_what_one_thread_gives() {
        let mut items: Vec<u64> = (0..300_000).map(|n| n * 7919 % 100_003).collect();
        let mut expected = items.clone();
        expected.sort_unstable();
        super::sort(&mut items, 4);
        assert_eq!(items, expected);
    }
}
