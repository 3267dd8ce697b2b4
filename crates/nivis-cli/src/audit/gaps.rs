//! The numbers that are missing from each series, and what a ledger says of them.

use std::collections::BTreeMap;
use std::ops::Range;

use nivis::internal::{bail, error, excerpt};
use nivis::{Error, ErrorKind, Ledger, LedgerEntry, LedgerQuery, NumberState, Result};
use serde::{Serialize, Serializer};

use super::{Key, Tally, memory};
use crate::reading::Reading;

/// The sequences that were read of each series, in rising order. A series is named by its text, with
/// `{}` in place of the sequence.
type Found = BTreeMap<String, Vec<u64>>;

#[derive(Default, Serialize)]
pub struct Gaps {
    /// How many series there are.
    pub series: u64,
    /// How many numbers the gaps hold.
    pub missing: u64,
    pub gaps: Vec<Run>,
    /// Numbers that were read, although the ledger has them as void, lost or skipped, or ends before them.
    pub unexpected: Vec<Run>,
}

/// Numbers in a row.
#[derive(Serialize)]
pub struct Run {
    pub series: String,
    #[serde(serialize_with = "digits")]
    pub from: u64,
    /// The last of them.
    #[serde(serialize_with = "digits")]
    pub to: u64,
    /// The rest is known only from a ledger.
    pub state: Option<&'static str>,
    pub request: Option<String>,
    pub cause: Option<String>,
}

fn digits<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

impl Run {
    fn new(series: &str, numbers: Range<u64>, entry: Option<&LedgerEntry>) -> Self {
        Self {
            series: series.to_owned(),
            from: numbers.start,
            to: numbers.end - 1,
            state: entry.map(|entry| entry.state.as_str()),
            request: entry.and_then(|entry| entry.request.clone()),
            cause: entry.map(cause),
        }
    }
}

fn cause(entry: &LedgerEntry) -> String {
    let part = |word: &str, text: Option<String>| text.map(|text| format!("{word}{text}"));
    let parts = [
        Some(entry.state.to_string()),
        part(": ", entry.reason.clone()),
        part("; request ", entry.request.clone()),
        part("; caller ", entry.caller.clone()),
        part("; taken at ", entry.time.map(|time| time.to_string())),
    ];
    parts.into_iter().flatten().collect()
}

impl Gaps {
    /// Looks between the first and the last number of each series, or with `is_whole` through all of a ledger.
    pub fn find(tally: &mut Tally, reading: &Reading, is_whole: bool) -> Result<Self> {
        let found = sort(tally, reading)?;
        let mut report = Self { series: found.len() as u64, ..Self::default() };
        let ledger = match reading.generator.as_ref().map(|(nivis, name)| nivis.ledger(name)) {
            Some(Err(cause)) if cause.kind() == ErrorKind::NotFound && !is_whole => None,
            ledger => ledger.transpose()?,
        };
        let known = ledger.as_ref().map(|it| report.compare(it, &found, is_whole)).transpose()?;
        for (series, numbers) in &found {
            let listed =
                known.as_ref().and_then(|known| known.get(series)).cloned().unwrap_or(0..0);
            let all = numbers[0]..numbers[numbers.len() - 1].saturating_add(1);
            for part in [all.start..all.end.min(listed.start), all.start.max(listed.end)..all.end] {
                report.add_gaps(series, numbers, part.clone(), None)?;
                if ledger.is_some() && part.start >= listed.end {
                    report.add_unexpected(series, within(numbers, &part), None)?;
                }
            }
        }
        report.gaps.sort_unstable_by(|a, b| (&a.series, a.from).cmp(&(&b.series, b.from)));
        Ok(report)
    }

    /// How much is amiss.
    pub fn faults(&self) -> usize {
        self.gaps.len() + self.unexpected.len()
    }

    /// Goes through a ledger. Returns the numbers that it has of each series.
    fn compare(
        &mut self,
        ledger: &Ledger,
        found: &Found,
        is_whole: bool,
    ) -> Result<BTreeMap<String, Range<u64>>> {
        let mut known = BTreeMap::new();
        ledger.each(&LedgerQuery::all(), |page| {
            for entry in &page {
                // The counter of a separate serial begins with its space.
                let series = entry.counter.rsplit(' ').next().unwrap_or_default();
                let numbers = found.get(series).map_or(&[][..], Vec::as_slice);
                let run = entry.sequence..entry.sequence + entry.count;
                known.entry(series.to_owned()).or_insert(run.clone()).end = run.end;
                if matches!(
                    entry.state,
                    NumberState::Void | NumberState::Lost | NumberState::Skipped
                ) {
                    self.add_unexpected(series, within(numbers, &run), Some(entry))?;
                }
                let expected = match numbers.first().zip(numbers.last()) {
                    _ if is_whole && entry.state != NumberState::Pruned => run,
                    Some((&first, &last)) => run.start.max(first)..run.end.min(last),
                    None => continue,
                };
                self.add_gaps(series, numbers, expected, Some(entry))?;
            }
            Result::<()>::Ok(())
        })?;
        self.series +=
            known.keys().filter(|it| is_whole && !found.contains_key(*it)).count() as u64;
        Ok(known)
    }

    /// Adds the runs of `expected` that are not among `numbers`.
    fn add_gaps(
        &mut self,
        series: &str,
        numbers: &[u64],
        expected: Range<u64>,
        entry: Option<&LedgerEntry>,
    ) -> Result<()> {
        let mut from = expected.start;
        for &present in within(numbers, &expected).iter().chain([&expected.end]) {
            if from < present {
                self.missing = self.missing.saturating_add(present - from);
                push(&mut self.gaps, Run::new(series, from..present, entry))?;
            }
            from = present.saturating_add(1);
        }
        Ok(())
    }

    fn add_unexpected(
        &mut self,
        series: &str,
        numbers: &[u64],
        entry: Option<&LedgerEntry>,
    ) -> Result<()> {
        for run in numbers.chunk_by(|a, b| a + 1 == *b) {
            let mut run = Run::new(series, run[0]..run[run.len() - 1].saturating_add(1), entry);
            run.cause.get_or_insert_with(|| "the ledger has not come so far".to_owned());
            push(&mut self.unexpected, run)?;
        }
        Ok(())
    }
}

/// How many items may be added between two looks at the memory that is left.
const UNCHECKED: usize = 1 << 12;

fn out_of_memory() -> Error {
    error!(
        InvalidInput,
        "--gaps keeps every number and every gap in memory, and the system gives no more; audit \
         one series or period at a time, or leave out --gaps"
    )
}

fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    let is_due = !items.is_empty() && items.len().is_multiple_of(UNCHECKED);
    if items.try_reserve(1).is_err() || (is_due && !memory::has_headroom()) {
        return Err(out_of_memory());
    }
    items.push(item);
    Ok(())
}

fn within<'a>(numbers: &'a [u64], range: &Range<u64>) -> &'a [u64] {
    let rest = &numbers[numbers.partition_point(|number| *number < range.start)..];
    &rest[..rest.partition_point(|number| *number < range.end)]
}

fn sort(tally: &mut Tally, reading: &Reading) -> Result<Found> {
    let (mut found, mut outcome, mut count) = (Found::new(), Ok(()), 0usize);
    let mut add = |key: &Key| {
        count += 1;
        if count.is_multiple_of(UNCHECKED) && !memory::has_headroom() {
            return Err(out_of_memory());
        }
        let (series, number) = place(key, reading)?;
        push(found.entry(series).or_default(), number)
    };
    tally.for_each(|key, _| outcome = outcome.clone().and_then(|()| add(&key)))?;
    for numbers in found.values_mut() {
        numbers.sort_unstable();
        numbers.dedup();
    }
    outcome.map(|()| found)
}

/// An ID's series and sequence. Unless a serial says otherwise, the sequence is its last run of digits.
fn place(key: &Key, reading: &Reading) -> Result<(String, u64)> {
    let text = key.to_string();
    if let Some(place) =
        reading.generator.as_ref().and_then(|(nivis, name)| nivis.place_of(name, &text))
    {
        return place;
    }
    if matches!(key, Key::Wide(_)) {
        bail!(InvalidInput, "{text} is not counted, so it has no gaps; leave out --gaps");
    }
    let head = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let before = head.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = head[before.len()..].parse().map_err(|_| {
        error!(
            InvalidInput,
            "{} has no sequence to look for gaps in; name its --generator",
            excerpt(&text)
        )
    })?;
    Ok((format!("{before}{{}}{}", &text[head.len()..]), number))
}
