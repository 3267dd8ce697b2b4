//! Every ID that one generator gave, kept as stretches of consecutive numbers so that a billion fit.

use std::collections::BTreeMap;
use std::ops::Range;

/// About a gigabyte.
const MAX_STRETCHES: usize = 20_000_000;

#[derive(Default)]
pub struct Issued {
    /// The end of each stretch, by its start. No two touch.
    stretches: BTreeMap<u128, u128>,
    pub count: u64,
    /// How many IDs had been given before.
    pub repeats: u64,
    pub first_repeat: Option<u128>,
}

impl Issued {
    pub fn add(&mut self, ids: &[u128]) {
        for stretch in ids.chunk_by(|id, next| id + 1 == *next) {
            self.add_stretch(stretch[0]..stretch[0] + stretch.len() as u128);
        }
        self.count += ids.len() as u64;
        assert!(self.stretches.len() < MAX_STRETCHES, "too many stretches to keep");
    }

    fn add_stretch(&mut self, new: Range<u128>) {
        let mut joined = new.clone();
        while let Some((&start, &end)) = self.stretches.range(..=new.end).next_back()
            && end >= new.start
        {
            let shared = start.max(new.start)..end.min(new.end);
            self.repeats += (shared.end - shared.start) as u64;
            self.first_repeat = self.first_repeat.or(shared.clone().next());
            joined = joined.start.min(start)..joined.end.max(end);
            self.stretches.remove(&start);
        }
        self.stretches.insert(joined.start, joined.end);
    }

    pub fn stretches(&self) -> impl ExactSizeIterator<Item = Range<u128>> {
        self.stretches.iter().map(|(&start, &end)| start..end)
    }

    pub fn highest(&self) -> Option<u128> {
        self.stretches.last_key_value().map(|(_, end)| end - 1)
    }
}

#[test]
fn stretches_count_the_repeats_that_a_plain_set_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut issued, mut plain) = (Issued::default(), std::collections::BTreeSet::new());
    for _ in 0..300 {
        let start = random.u128(..1000);
        let ids: Vec<_> = (start..start + random.u128(1..12)).filter(|id| id % 7 > 0).collect();
        issued.add(&ids);
        plain.extend(ids);
        assert_eq!(issued.repeats, issued.count - plain.len() as u64);
        assert_eq!(issued.first_repeat.is_some(), issued.repeats > 0);
        assert!(issued.stretches().flatten().eq(plain.iter().copied()));
    }
    assert!(issued.repeats > 0);
}
