//! Finds the counters that a request could reach and would fail on.
//!
//! A store may have millions, so they are not all tried. One pass over the counters and one over
//! their marks pick the *suspects*, and a request is rehearsed for each of those. A counter that
//! only looked wrong, because a node changed it between the passes, therefore passes.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use nivis_core::Result;

use super::generators::of;
use super::{Report, Verdict};
use crate::grant::range::{CounterKind, marks, orderings};
use crate::host::wait::{Wait, block_on};
use crate::kinds::Counted;
use crate::store::{Store, each_page};
use crate::{Generator, Nivis};

/// How many suspects are tried among the tags, and among the keys of each serial.
const MAX_TRIED: usize = 20;
/// The part of a period from which a warning is given.
const NEARLY_FULL: f64 = 0.8;
/// The rank of a counter that is negative, has fallen, has vanished or has no value in this region.
/// Others rank by their value.
const DAMAGED: i64 = i64::MAX;

/// The suspects of the highest rank.
#[derive(Default)]
struct Suspects(BTreeSet<(i64, String)>);

impl Suspects {
    fn admits(&self, rank: i64) -> bool {
        self.0.len() < MAX_TRIED || self.0.first().is_some_and(|(lowest, _)| rank > *lowest)
    }

    fn add(&mut self, rank: i64, name: String) {
        self.0.insert((rank, name));
        if self.0.len() > MAX_TRIED {
            self.0.pop_first();
        }
    }

    fn try_each(self, report: &mut Report, request: impl Fn(&str) -> Option<String>) {
        let names: BTreeSet<_> = self.0.into_iter().map(|(_, name)| name).collect();
        let failures: Vec<_> = names.iter().filter_map(|name| request(name)).collect();
        for failure in &failures {
            if !report.has_failed_with(failure) {
                report.add(Verdict::Failure, "counter", failure);
            }
        }
        if failures.len() == MAX_TRIED {
            let message =
                format!("only {MAX_TRIED} were tried; `nivis counter list` shows them all");
            report.add(Verdict::Warning, "counter", message);
        }
    }
}

pub(super) fn examine(nivis: &Nivis, in_use: &[Generator], report: &mut Report) -> Result<()> {
    let (registry, context) = (&nivis.registry, &nivis.registry.context);
    let (watch, now) = (context.stores.watch()?, context.host.clock.wall());
    if watch.known().0.lost.is_some() {
        // Every counter is stopped, and that has been said.
        return Ok(());
    }
    let mut tags = Suspects::default();
    let mut serials: Vec<_> = in_use
        .iter()
        .filter_map(|generator| match registry.counted(generator.name())? {
            Counted::Serial(recipe) => Some((generator, recipe, Suspects::default())),
            Counted::Segment(_) => None,
        })
        .collect();
    let is_high = |rank: i64, end: i64| rank >= end / 2;
    rank_all(&watch.store, |kind, name, rank| match kind {
        CounterKind::Segment if is_high(rank, i64::MAX) => tags.add(rank, name.to_owned()),
        CounterKind::Segment => {}
        CounterKind::Serial => {
            for (_, recipe, keys) in &mut serials {
                if is_high(rank, recipe.plan.rules.end)
                    && keys.admits(rank)
                    && let Some(key) = recipe.key_of(name, now)
                {
                    keys.add(rank, key);
                }
            }
        }
    })?;
    if let Some(region) = context.stores.region() {
        let prefix = CounterKind::Segment.key("");
        orderings::each_without_share(&watch.store, region, |key, _| {
            key.strip_prefix(&prefix).inspect(|tag| tags.add(DAMAGED, (*tag).to_owned()));
            Ok(())
        })?;
    }

    tags.try_each(report, |tag| {
        let wait = Wait::blocking(context.host.timeout);
        let driver = context.ranges.open_tag(watch.clone(), tag, None);
        let driver = driver.map_err(|cause| cause.context(format_args!("tag {tag:?}")));
        let outcome = driver.and_then(|driver| block_on(driver.take(1, wait, drop)));
        outcome.err().map(|cause| cause.to_string())
    });
    for (generator, _, keys) in serials {
        let name = generator.name();
        // A pattern without a key has one counter, which was tried when the generator was.
        keys.try_each(report, |key| {
            (!key.is_empty()).then(|| generator.next_id(Some(key)).err())?.map(|it| of(name, &it))
        });
        let fullest = generator.status().counter;
        if let Some(counter) = fullest.filter(|it| (NEARLY_FULL..1.0).contains(&it.fullness)) {
            let message = format!(
                "{name}: {} has used {:.0}% of its period, and stops when that is full",
                counter.name,
                (counter.fullness * 100.0).floor()
            );
            report.add(Verdict::Warning, "counter", message);
        }
    }
    Ok(())
}

/// Hands every counter to `take` with its value as its rank, and once more if it is damaged.
fn rank_all(store: &Store, mut take: impl FnMut(CounterKind, &str, i64)) -> Result<()> {
    // Pages come in any order, so the values wait for their marks here, at 16 bytes each.
    let (hasher, mut values) = (RandomState::new(), Vec::new());
    // These wait too, since a retired counter is full, and is no suspect.
    let mut full = HashSet::new();
    for kind in CounterKind::ALL {
        each_page(
            |cursor| store.counter_page(kind, cursor),
            |rows| {
                for row in rows {
                    values.push((hasher.hash_one((kind, &row.name)), row.next));
                    match row.next {
                        i64::MAX => drop(full.insert((kind, row.name))),
                        next => take(kind, &row.name, if next < 0 { DAMAGED } else { next }),
                    }
                }
                Ok(())
            },
        )?;
    }
    values.sort_unstable();
    marks::each_page(store, |page| {
        for marks::Marked { kind, name, mark } in page {
            let found = values.binary_search_by_key(&hasher.hash_one((kind, &name)), |it| it.0);
            if mark.is_retired() {
                full.remove(&(kind, name));
            } else if mark.is_fallen() || !found.is_ok_and(|at| values[at].1 >= mark.reached()) {
                take(kind, &name, DAMAGED);
            }
        }
        Ok(())
    })?;
    full.iter().for_each(|(kind, name)| take(*kind, name, i64::MAX));
    Ok(())
}
