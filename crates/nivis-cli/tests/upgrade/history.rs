//! Every ID that either program has issued, and the rules that each new one must keep.

use std::collections::{BTreeMap, BTreeSet};

/// The generators whose IDs must exceed all those of earlier turns: the counters, and the one with
/// a pinned worker id. Elsewhere a turn may use other worker ids, and a scramble hides the order.
const RISING: [&str; 7] = ["trend", "strict", "segment", "tag", "tickets", "invoices", "pinned"];

/// Each generator's IDs. Their length comes first, so that numbers sort by value.
#[derive(Default)]
pub struct History(BTreeMap<&'static str, BTreeSet<(usize, String)>>);

impl History {
    /// Adds the replies of one turn, each a generator's name and its IDs. Panics at an ID that
    /// repeats, or that does not continue above the earlier turns.
    pub fn add_turn(&mut self, replies: Vec<(&'static str, Vec<String>)>) {
        let floors = BTreeMap::from(RISING.map(|name| (name, self.last(name).cloned())));
        for (name, ids) in replies {
            for id in ids.into_iter().map(|id| (id.len(), id)) {
                if let Some(Some(floor)) = floors.get(name) {
                    assert!(id > *floor, "{name} went back from {} to {}", floor.1, id.1);
                }
                let repeated = self.0.entry(name).or_default().replace(id);
                assert_eq!(repeated, None, "{name} repeated an ID");
            }
        }
    }

    /// The highest ID that the generator has issued.
    pub fn highest(&self, name: &str) -> &str {
        &self.last(name).expect(name).1
    }

    fn last(&self, name: &str) -> Option<&(usize, String)> {
        self.0.get(name)?.last()
    }
}

#[test]
#[should_panic(expected = "events repeated an ID")]
fn a_repeat_is_noticed() {
    History::default().add_turn(vec![("events", vec!["1".into()]); 2]);
}

#[test]
#[should_panic(expected = "trend went back from 10 to 9")]
fn a_counter_that_goes_back_is_noticed() {
    let mut history = History::default();
    history.add_turn(vec![("trend", vec!["10".into()])]);
    history.add_turn(vec![("trend", vec!["9".into()])]);
}
