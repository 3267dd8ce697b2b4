//! Every ID that was read, at eight bytes for each integer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use nivis::internal::Wide;

use super::Key;

/// The IDs of each file, kept apart so that a repeat can name its files at no cost in memory.
#[derive(Default)]
pub struct Tally {
    integers: Sorted<u64>,
    wide: Sorted<Wide>,
    /// Each text follows its length, so that longer numbers sort later.
    texts: Sorted<(usize, Box<str>)>,
}

/// The IDs of all files in one vector. Each finished file's part is sorted, and `ends` marks it.
struct Sorted<T> {
    items: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { items: Vec::new(), ends: Vec::new() }
    }
}

/// A file's index, and how often an ID occurs in that file.
pub type Count = (usize, u64);

impl Tally {
    #[inline]
    pub fn add(&mut self, key: Key) {
        match key {
            Key::Integer(id) => self.integers.items.push(id),
            Key::Wide(id) => self.wide.items.push(id),
            Key::Text(id) => self.texts.items.push((id.len(), id)),
        }
    }

    pub fn end_file(&mut self) {
        self.integers.end_file();
        self.wide.end_file();
        self.texts.end_file();
    }

    /// About `count` integers, spread evenly.
    pub fn sample(&self, count: usize) -> impl Iterator<Item = u64> {
        let all = &self.integers.items;
        all.iter().copied().step_by((all.len() / count).max(1))
    }

    /// Visits each distinct ID once, in rising order within each kind.
    pub fn for_each(&self, mut visit: impl FnMut(Key, &[Count])) {
        self.integers.merge(|id, counts| visit(Key::Integer(*id), counts));
        self.wide.merge(|id, counts| visit(Key::Wide(*id), counts));
        self.texts.merge(|(_, id), counts| visit(Key::Text(id.clone()), counts));
    }
}

/// Sorts in place, on up to `threads` threads.
fn sort<T: Ord + Send>(items: &mut [T], threads: usize) {
    const WORTH_A_THREAD: usize = 1 << 16;
    if threads < 2 || items.len() < WORTH_A_THREAD || items.is_sorted() {
        return items.sort_unstable();
    }
    let (below, _, above) = items.select_nth_unstable(items.len() / 2);
    std::thread::scope(|scope| {
        scope.spawn(|| sort(below, threads / 2));
        sort(above, threads / 2);
    });
}

impl<T: Ord + Send> Sorted<T> {
    fn end_file(&mut self) {
        let start = self.ends.last().copied().unwrap_or(0);
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        sort(&mut self.items[start..], threads);
        self.ends.push(self.items.len());
    }

    fn merge(&self, mut visit: impl FnMut(&T, &[Count])) {
        let starts = std::iter::once(&0).chain(&self.ends);
        let mut files: Vec<_> =
            starts.zip(&self.ends).map(|(start, end)| &self.items[*start..*end]).collect();
        let mut heads: BinaryHeap<_> = (files.iter().copied().enumerate())
            .filter_map(|(file, rest)| Some(Reverse((rest.first()?, file))))
            .collect();
        let mut counts = Vec::new();
        while let Some(&Reverse((least, _))) = heads.peek() {
            counts.clear();
            while let Some(mut head) = heads.peek_mut().filter(|head| head.0.0 == least) {
                let (file, rest) = (head.0.1, files[head.0.1]);
                let copies = rest.iter().take_while(|item| *item == least).count();
                counts.push((file, copies as u64));
                files[file] = &rest[copies..];
                match rest.get(copies) {
                    Some(next) => head.0.0 = next,
                    None => drop(PeekMut::pop(head)),
                }
            }
            visit(least, &counts);
        }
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
