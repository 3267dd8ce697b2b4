//! Tells a counter's grants apart for its status. The machine joins grants that touch.

use std::ops::Range;

/// Where each grant begins that is still ahead.
#[derive(Debug, Default)]
pub(super) struct Seams(Vec<i64>);

impl Seams {
    /// Notes a grant that begins at `start`, and forgets those up to the `lowest` value still held.
    pub fn note(&mut self, start: i64, lowest: Option<i64>) {
        self.0.retain(|seam| lowest.is_some_and(|lowest| *seam > lowest));
        self.0.push(start);
    }

    /// The values in `held`, as one range for each grant.
    pub fn part(&self, held: impl Iterator<Item = Range<i64>>) -> Vec<Range<i64>> {
        let mut ranges = Vec::<Range<i64>>::new();
        for range in held {
            match ranges.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
        for &seam in &self.0 {
            if let Some(at) = ranges.iter().position(|it| it.start < seam && seam < it.end) {
                ranges.insert(at + 1, seam..ranges[at].end);
                ranges[at].end = seam;
            }
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserve_of_many_grants_shows_each_of_them() {
        let mut seams = Seams::default();
        for (start, lowest) in [(1, None), (101, Some(11)), (201, Some(120)), (601, Some(130))] {
            seams.note(start, lowest);
        }
        seams.note(9001, Some(140));
        assert_eq!(seams.0, [201, 601, 9001]);
        let held = [150..160, 160..2201, 9001..9501];
        assert_eq!(seams.part(held.into_iter()), [150..201, 201..601, 601..2201, 9001..9501]);
    }
}
