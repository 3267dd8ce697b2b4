//! Whether two patterns can print one text from different grants.
//!
//! A serial's counter is named by the text around its sequence. Two serials that print one text with
//! the sequence in the same place therefore took the same value from the same counter, which cannot
//! happen. The same goes for order numbers with the date and the worker in the same places.
//!
//! A reset names the counter after another day, so both serials must then have it, and read the same
//! date from the text.

use std::ops::Range;

use super::date::DateField;
use super::{MAX_KEY_LEN, Part, Pattern};
use crate::text::{Encoding, Outline};

const DIGITS: &[u8] = Encoding::Decimal.alphabet();
const KEY_BYTES: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
/// The digits of the highest value of a counter.
const MAX_SEQUENCE_DIGITS: usize = 19;

/// A pattern with a width chosen for the field whose width varies.
#[derive(Default)]
struct Variant<'a> {
    outline: Outline<'a>,
    /// The places of the fields that name a grant.
    grant: Vec<(Option<DateField>, Range<usize>)>,
    dates: Vec<(DateField, Range<usize>)>,
}

impl Pattern {
    /// Whether both may print one text although they share their counters, or their worker ids.
    /// `false` is certain, while `true` may be a false alarm.
    pub fn may_clash_with(&self, other: &Self) -> bool {
        let theirs = other.variants(false);
        let clash = |a: &Variant, b: &Variant| a.grant != b.grant && a.outline.meets(&b.outline);
        self.variants(false).iter().any(|ours| theirs.iter().any(|theirs| clash(ours, theirs)))
            || self.may_count_a_stem_apart_from(other)
    }

    /// Whether both may print one [stem](super::Stem), and yet take its numbers from two counters.
    pub fn may_count_a_stem_apart_from(&self, other: &Self) -> bool {
        (self.reset.is_some() || other.reset.is_some()) && self.may_date_a_stem_unlike(other)
    }

    /// Whether both may print one [stem](super::Stem), and disagree about its period.
    pub fn may_date_a_stem_unlike(&self, other: &Self) -> bool {
        let is_same_calendar = (self.reset, self.year_starts) == (other.reset, other.year_starts);
        let differ = |a: &Variant, b: &Variant| {
            (!is_same_calendar || a.dates != b.dates) && a.outline.meets(&b.outline)
        };
        let theirs = other.variants(true);
        self.variants(true).iter().any(|ours| theirs.iter().any(|theirs| differ(ours, theirs)))
    }

    /// Whether `text` has the shape of one of this pattern's [stems](super::Stem).
    pub fn has_stem(&self, text: &str) -> bool {
        let mut outline = Outline::default();
        outline.push_text(text);
        self.variants(true).iter().any(|variant| variant.outline.meets(&outline))
    }

    /// Whether both may print one [stem](super::Stem), and so share a counter.
    pub fn may_share_a_stem_with(&self, other: &Self) -> bool {
        let theirs = other.variants(true);
        self.variants(true).iter().any(|a| theirs.iter().any(|b| a.outline.meets(&b.outline)))
    }

    fn variants(&self, as_stem: bool) -> Vec<Variant<'_>> {
        let widest = self.parts.iter().find_map(|part| match part {
            Part::Key(None) => Some(MAX_KEY_LEN),
            Part::Sequence(None) => Some(MAX_SEQUENCE_DIGITS),
            _ => None,
        });
        (1..=widest.unwrap_or(1)).map(|width| self.variant(width, as_stem)).collect()
    }

    fn variant(&self, varying: usize, as_stem: bool) -> Variant<'_> {
        let is_order = self.worker_count() > 1;
        let Variant { mut outline, mut grant, mut dates } = Variant::default();
        for part in &self.parts {
            let (start, width) = (outline.len(), part.width().unwrap_or(varying));
            match part {
                Part::Literal(text) => outline.push_text(text),
                Part::Key(None) => outline.push_any(KEY_BYTES, width),
                Part::Sequence(_) if as_stem => outline.push_text("{}"),
                Part::Sequence(None) if width > 1 => {
                    outline.push_any(&DIGITS[1..], 1);
                    outline.push_any(DIGITS, width - 1);
                }
                _ => outline.push_any(DIGITS, width),
            }
            if let Part::Date(field) = part {
                dates.push((*field, start..outline.len()));
            }
            match (part, is_order) {
                (Part::Date(field), true) => grant.push((Some(*field), start..outline.len())),
                (Part::Worker(_), true) | (Part::Sequence(_), false) => {
                    grant.push((None, start..outline.len()));
                }
                _ => {}
            }
        }
        Variant { outline, grant, dates }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::calendar::Reset;
    use crate::pattern::Purpose;
    use crate::time::UnixMs;
    use crate::zone::Zone;

    /// 2001-01-01, 2001-01-11 and 2011-11-01, whose fields look like keys and sequences.
    const TIMES: [i64; 3] = [978_307_200_000, 979_171_200_000, 1_320_105_600_000];
    const KEYS: [&str; 9] = ["0", "1", "A", "-", "01", "11", "A1", "1-", "A10"];

    /// Each text that a small corner of the pattern prints, with the grants that it came from.
    fn printed(pattern: &Pattern) -> HashMap<String, HashSet<String>> {
        let keys = KEYS.iter().map(|key| Some(*key)).chain([None]);
        let mut texts = HashMap::<_, HashSet<_>>::new();
        for key in keys.filter_map(|key| pattern.key(key).ok()) {
            for (time, worker) in TIMES.into_iter().flat_map(|time| [(time, 0), (time, 1)]) {
                let Ok(stem) = pattern.stem(&Zone::UTC, UnixMs(time), worker, key) else {
                    continue;
                };
                assert!(pattern.has_stem(&stem.to_string()));
                let counter = pattern.counter_stem(&Zone::UTC, UnixMs(time), key).unwrap();
                for value in [0, 1, 10, 11, 100, 101, 110, 111] {
                    let Ok(text) = stem.render(value) else { continue };
                    texts.entry(text).or_default().insert(match pattern.worker_count() {
                        1 => format!("{counter} {value}"),
                        _ => format!("{time} {worker}"),
                    });
                }
            }
        }
        texts
    }

    fn patterns(
        purpose: Purpose,
        needed: &[&[&'static str]],
    ) -> impl Strategy<Value = Pattern> + use<> {
        let optional: [&[_]; 2] = [&["", "1", "0", "A", "-"], &["", "", "{key}", "{key:1}"]];
        let parts: Vec<_> =
            needed.iter().chain(&optional).map(|one| select(one.to_vec())).collect();
        let parse = move |parts: Vec<&str>| Pattern::parse(&parts.concat(), purpose).ok();
        parts.prop_shuffle().prop_filter_map("a valid pattern", parse)
    }

    fn serials() -> impl Strategy<Value = Pattern> {
        let sequences = ["{seq}", "{seq:1}", "{seq:2}", "{seq:3}"];
        let plain = patterns(Purpose::Serial, &[&sequences, &["", "{dd}", "{yy}", "{yy}{MM}"]]);
        let resets = select(vec![None, None, Some(Reset::Never), Some(Reset::Year)]);
        (plain, resets).prop_map(|(plain, reset)| {
            reset.and_then(|reset| plain.clone().with_reset(reset).ok()).unwrap_or(plain)
        })
    }

    fn orders() -> impl Strategy<Value = Pattern> {
        let (dates, workers) = (["{yy}{MM}{dd}", "{dd}{MM}{yy}"], ["{worker:1}", "{worker:2}"]);
        patterns(Purpose::Order, &[&dates, &workers, &["{seq:1}", "{seq:2}"]])
    }

    proptest! {
        #![proptest_config(crate::text::seeded())]

        #[test]
        fn every_clash_that_brute_force_finds_is_foreseen(
            (a, b) in prop_oneof![(serials(), serials()), (orders(), orders())]
        ) {
            let theirs = printed(&b);
            let clash = printed(&a).into_iter().find(|(text, ours)| {
                theirs.get(text).is_some_and(|theirs| ours.union(theirs).count() > 1)
            });
            prop_assert!(clash.is_none() || a.may_clash_with(&b), "{a} and {b}: {clash:?}");
            prop_assert_eq!(a.may_clash_with(&b), b.may_clash_with(&a));
            prop_assert!(!a.may_clash_with(&a));
        }
    }

    #[test]
    fn everyday_changes_to_a_serial_are_told_from_those_that_clash() {
        for (a, b, clashes) in [
            ("{yy}{MM}{dd}{seq:5}", "{yy}{MM}{dd}{seq:6}", false),
            ("INV-{key}-{seq:5}", "INV-{key}-{seq:6}", false),
            ("A{yyyy}{seq:4}", "A{key:4}{seq:4}", false),
            ("A{seq}", "A{seq:6}", false),
            ("A{seq}", "B{seq}", false),
            ("A1{seq:5}", "A{seq:6}", true),
            ("INV{key}{seq:5}", "INV{key}{seq:6}", true),
            ("{yyyy}{seq:4}", "{yy}{seq:6}", true),
        ] {
            let [a, b] = [a, b].map(|text| Pattern::parse(text, Purpose::Serial).unwrap());
            assert_eq!(a.may_clash_with(&b), clashes, "{a} and {b}");
        }
    }
}
