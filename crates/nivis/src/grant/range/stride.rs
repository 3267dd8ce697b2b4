//! Strides: a counter that issues only every so-many-th value, and leaves the rest to other stores.
//!
//! The store keeps plain values, as for any counter. A counter's machine sees only its own values,
//! numbered from 0, and that number is called an *index*. Any `increment` consecutive values hold
//! exactly one of ours, so the stored counter may stand anywhere and no writer needs to align it.

use std::fmt;
use std::ops::Range;

use nivis_core::range::{DEFAULT_MAX_STEP, Mark, Rules};
use nivis_core::{Result, bail, error};
use serde::{Deserialize, Serialize};

use crate::state::Region;
use crate::store::MAX_STEP;

/// The values `v` for which `v % increment == offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stride {
    pub increment: u64,
    pub offset: u64,
}

impl Default for Stride {
    /// Every value.
    fn default() -> Self {
        Self { increment: 1, offset: 0 }
    }
}

impl fmt::Display for Stride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "increment {} and offset {}", self.increment, self.offset)
    }
}

impl Stride {
    /// Refuses a ledger on a counter that leaves values to others.
    pub fn check_ledger(self, has_ledger: bool) -> Result<()> {
        if has_ledger && !self.is_plain() {
            bail!(
                Config,
                "a ledger accounts for every number, so it cannot have an increment or be in a \
                 region, and this serial has {self}; keep the ledger in a store that is no region, \
                 under a `pattern` of its own"
            );
        }
        Ok(())
    }

    /// The stride that these two settings ask for, if either is given.
    pub fn new(increment: Option<u64>, offset: Option<u64>) -> Result<Option<Self>> {
        match (increment, offset.unwrap_or(0)) {
            (None, _) if offset.is_none() => Ok(None),
            (None, _) => bail!(InvalidInput, "an offset needs an increment; give both"),
            (Some(increment), _) if !(1..=MAX_STEP.unsigned_abs()).contains(&increment) => {
                bail!(InvalidInput, "increment {increment} does not fit; use 1 to {MAX_STEP}")
            }
            (Some(increment), offset) if offset >= increment => bail!(
                InvalidInput,
                "offset {offset} does not fit, as it is the remainder of each value after dividing \
                 by {increment}; use 0 to {}",
                increment - 1
            ),
            (Some(increment), offset) => Ok(Some(Self { increment, offset })),
        }
    }

    pub fn is_plain(&self) -> bool {
        self.increment == 1
    }

    /// Those of its values that belong to `region`.
    pub fn within(self, region: Option<Region>) -> Result<Self> {
        let Some(region @ Region { index, count }) = region else { return Ok(self) };
        let mut shared = (0..2 * count).map(|at| self.value(at)).filter(|v| v % count == index);
        let stride = shared.next().zip(shared.next());
        stride.map(|(offset, next)| Self { increment: next - offset, offset }).ok_or_else(|| {
            error!(
                Conflict,
                "region {region} issues only values that leave {index} when divided by {count}, \
                 and {self} give none of those; use an increment that has no factor in common \
                 with {count}"
            )
        })
    }

    /// The value with this index.
    #[inline(always)]
    pub fn value(self, index: u64) -> u64 {
        index * self.increment + self.offset
    }

    /// The values with these indexes.
    #[inline]
    pub fn values(self, indexes: Range<u64>) -> Series {
        let count = (indexes.end - indexes.start) as usize;
        Series { first: self.value(indexes.start), increment: self.increment, count }
    }

    /// The index of its first value at or above `value`, which is how many lie below that.
    pub fn index(self, value: i64) -> i64 {
        let distance = i128::from(self.offset) - i128::from(value);
        -distance.div_euclid(self.increment.into()) as i64
    }

    /// The lowest that the stored counter can stand once all indexes below `index` are granted.
    pub fn past(self, index: i64) -> i64 {
        if index > 0 { self.value(index.cast_unsigned() - 1).cast_signed() + 1 } else { index }
    }

    /// How many plain values it takes to hold `count` of ours.
    pub fn span(self, count: i64) -> i64 {
        count.saturating_mul(self.increment.cast_signed())
    }

    /// How many of our values a range of `step` plain ones should hold.
    pub fn step(self, step: i64) -> i64 {
        (step / self.increment.cast_signed()).max(1)
    }

    /// A mark in indexes.
    pub fn mark(self, mark: Mark) -> Mark {
        match mark {
            Mark::Fallen { seen } => Mark::Fallen { seen: self.index(seen) },
            Mark::Raised { to } => Mark::Raised { to: self.index(to) },
            Mark::Retired { .. } => mark,
        }
    }

    /// Rules in indexes.
    pub fn rules(self, rules: Rules) -> Rules {
        // Granting a value may move the stored counter up to the next one, which must fit too.
        let last = (i64::MAX.unsigned_abs() - self.offset) / self.increment;
        let default_max = DEFAULT_MAX_STEP.max(rules.step.unwrap_or(0));
        let max_step = rules.max_step.or((!self.is_plain()).then_some(default_max));
        Rules {
            step: rules.step.map(|step| self.step(step)),
            max_step: max_step.map(|step| self.step(step)),
            end: self.index(rules.end).min(last.cast_signed()),
            ..rules
        }
    }
}

/// Some values of one stride that follow each other.
#[derive(Clone, Copy)]
pub struct Series {
    /// The lowest.
    pub first: u64,
    /// The distance from each to the next.
    pub increment: u64,
    /// How many there are.
    pub count: usize,
}

impl Series {
    #[inline]
    pub(crate) fn iter(self) -> impl ExactSizeIterator<Item = u64> {
        (0..self.count).map(move |at| self.first + at as u64 * self.increment)
    }

    /// Writes the values to the start of `places`, and returns how many they are.
    #[inline]
    pub(crate) fn write(self, places: &mut [u64]) -> usize {
        // Adding compiles to vector instructions, where a 64-bit multiplication may not.
        let mut value = self.first;
        for place in &mut places[..self.count] {
            *place = value;
            value = value.wrapping_add(self.increment);
        }
        self.count
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::grant::range::Plan;

    fn strides() -> impl Strategy<Value = Stride> {
        let increments = prop_oneof![1..=12_u64, 1..=MAX_STEP.unsigned_abs()];
        (increments, any::<u64>())
            .prop_map(|(increment, n)| Stride { increment, offset: n % increment })
    }

    fn regions() -> impl Strategy<Value = Region> {
        let counts = prop_oneof![2..=12_u64, 2..=1024_u64];
        (counts, any::<u64>()).prop_map(|(count, n)| Region { index: n % count, count })
    }

    /// Where a stored counter may stand, often near either end.
    fn positions() -> impl Strategy<Value = i64> {
        prop_oneof![0..100_i64, 0..=i64::MAX, i64::MAX - 100..=i64::MAX]
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]

        #[test]
        fn an_advance_from_any_value_holds_exactly_what_was_asked(
            own in strides(),
            region in proptest::option::of(regions()),
            next in positions(),
            asked in prop_oneof![1..50_i64, 1..=i64::MAX],
        ) {
            let stride = own.within(region).unwrap_or(own);
            let first = stride.index(next);
            let by = asked.min(stride.rules(Plan::SEGMENT.rules).end - first);
            if by <= 0 {
                prop_assert!(i64::MAX - next < stride.span(2), "it ends too early");
                return Ok(());
            }
            let end = next.checked_add(stride.span(by)).expect("the advance fits the store");
            prop_assert_eq!(stride.index(end), first + by);
            let [low, high] = [first, first + by - 1].map(|at| stride.value(at as u64) as i64);
            prop_assert!(next <= low && low - next < stride.span(1));
            prop_assert!(high < end && end - high <= stride.span(1));
            prop_assert_eq!(low as u64 % stride.increment, stride.offset);
        }

        #[test]
        fn past_is_the_least_value_with_that_index(stride in strides(), value in positions()) {
            let index = stride.index(value);
            let past = stride.past(index);
            prop_assert!((0..=value).contains(&past));
            prop_assert_eq!(stride.index(past), index);
            prop_assert!(past == 0 || stride.index(past - 1) < index);
        }
    }

    #[test]
    fn a_region_keeps_exactly_the_values_that_meet_both_conditions() {
        let pairs = |from| (from..=12_u64).flat_map(|n| (0..n).map(move |rest| (n, rest)));
        for ((increment, offset), (count, index)) in
            pairs(1).flat_map(|own| pairs(2).map(move |region| (own, region)))
        {
            let both = (0..400).filter(|v| v % increment == offset && v % count == index);
            let stride = Stride { increment, offset }.within(Some(Region { index, count }));
            let kept = stride.iter().flat_map(|s| s.values(0..s.index(400) as u64).iter());
            assert!(both.eq(kept), "{increment} {offset} in {index}/{count}");
        }
    }
}
