//! What a witness keeps about a counter, beside a plain set of the values that it must refuse.

use std::collections::BTreeSet;

use fastrand::Rng;
use nivis_core::witness::Seen;

const VALUES: i64 = 400;

/// The end of each stretch of consecutive values in a set.
fn ends(values: &BTreeSet<i64>) -> Vec<i64> {
    values.iter().map(|value| value + 1).filter(|end| !values.contains(end)).collect()
}

#[test]
fn a_witness_refuses_what_a_plain_set_does() {
    let mut holes_closed = 0;
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let (mut seen, mut granted, mut closed) = (Seen::below(0, 7), BTreeSet::new(), 0);
        let longest = random.i64(1..=4);
        for _ in 0..300 {
            if random.u8(..40) == 0 {
                let to = random.i64(0..closed + 20);
                (seen, closed) = (seen.closed_below(to), closed.max(to));
            } else {
                let start = random.i64(0..VALUES);
                let range = start..start + random.i64(1..=longest);
                let overlaps = range.clone().any(|value| granted.contains(&value));
                assert_eq!(seen.overlaps(&range), overlaps, "{range:?} in {seen:?}");
                let with = seen.with(&range);
                assert_eq!(with.is_none(), overlaps || start < closed, "{range:?} in {seen:?}");
                let Some(with) = with else { continue };
                seen = with;
                granted.extend(range);
                if let ends @ [first, ..] = &ends(&granted)[..]
                    && ends.len() > 64
                {
                    (closed, holes_closed) = (*first, holes_closed + 1);
                }
            }
            granted.retain(|&value| value >= closed);

            let listed = seen.granted.iter().flat_map(|&(start, end)| start..end);
            assert!(listed.eq(granted.iter().copied()), "{seen:?} is not {granted:?}");
            assert_eq!(seen.granted.len(), ends(&granted).len(), "intervals touch in {seen:?}");
            assert_eq!((seen.closed, seen.step), (closed, 7));
            assert_eq!(seen.top(), granted.last().map_or(closed, |last| last + 1));
            assert_eq!(Some(seen.first_open()), (closed..).find(|value| !granted.contains(value)));
        }
        let read = Seen::from_text(seen.to_text()).unwrap();
        assert_eq!((read.closed, &read.granted, read.step), (closed, &seen.granted, 7));
    }
    assert!(holes_closed > 0);
}

#[test]
fn a_record_is_presented_to_a_swap_as_it_was_read() {
    let text = r#"{ "format": 1, "step": 1000, "closed": 1, "granted": [[1,1001], [2001,3001]] }"#;
    let seen = Seen::from_text(text.to_owned()).unwrap();
    assert_eq!(seen.to_text(), text);
    let filled = r#"{"format":1,"closed":1,"granted":[[1,3001]],"step":1000}"#;
    assert_eq!(seen.with(&(1001..2001)).unwrap().to_text(), filled);
}
