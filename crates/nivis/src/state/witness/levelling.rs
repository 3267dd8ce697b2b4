//! Copying all that either end of a pair knows to the other.
//!
//! It only raises, so it can be cut off, and be run by several nodes at once while others grant.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nivis_core::Result;
use nivis_core::window::WorkerRecord;
use nivis_core::witness::{self, Seen};

use super::slots::{Place, SEEN, row};
use super::{End, Head, Pair, Role};
use crate::host::random;
use crate::host::wait::block_on;
use crate::state::groups::{self, CHANGES, DEFINITIONS, KEYS, MARKS, META, ORDERINGS, WINDOWS};
use crate::state::{Identity, Standing, expiring};
use crate::store::{CounterKind, CounterRow, Record, each_page};

/// How long a range may take from the store to the witness before its hole is closed.
const GRACE: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// How many entries are written in one call, and how many are read singly rather than listed.
pub(super) const BATCH: usize = 1000;
const FEW: usize = 32;

/// Whether ranges may be on their way to the witness. Closing their holes would leave gaps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grace {
    None,
    ForLateRanges,
}

/// What one levelling did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Levelled {
    /// How many counters and worker ids were raised or made in the store.
    pub in_store: u64,
    /// The same for the witness. A call that failed can leave it behind without any loss.
    pub in_witness: u64,
    /// The end that was found to have lost writes.
    pub lost: Option<End>,
}

impl std::ops::AddAssign for Levelled {
    fn add_assign(&mut self, other: Self) {
        self.in_store += other.in_store;
        self.in_witness += other.in_witness;
        self.lost = self.lost.or(other.lost);
    }
}

/// What a levelling needs of a [`Seen`].
struct Reach {
    first_open: i64,
    top: i64,
    step: i64,
}

impl Pair {
    pub(super) fn level(&self, grace: Grace) -> Result<Levelled> {
        let mut levelled = Levelled::default();
        self.copy_facts()?;
        self.mirror_group(DEFINITIONS)?;
        if self.role == Role::Main {
            // A tag must not come back before its ordering and its stride.
            [ORDERINGS, KEYS].into_iter().try_for_each(|group| self.mirror_group(group))?;
            self.level_counters(grace, &mut levelled)?;
            // A mark without its counter would say that the counter has vanished.
            self.mirror_group(MARKS)?;
            expiring::level(&self.store, &self.witness)?;
            self.level_ledgers()?;
            self.mirror_group(CHANGES)?;
        }
        if self.keeps_windows()? {
            for (space, _) in self.store.list(DEFINITIONS)? {
                self.level_workers(&groups::workers(&space), &mut levelled)?;
            }
        }
        Ok(levelled)
    }

    fn keeps_windows(&self) -> Result<bool> {
        let home = Identity::of_window_store(&self.store)?;
        let ours = Identity::read(&self.store)?.map(|identity| identity.token);
        Ok(self.role == Role::Windows || home.is_none_or(|home| Some(home.token) == ours))
    }

    /// Copies what is known of the store as a whole between it and the witness's head.
    pub(super) fn copy_facts(&self) -> Result<()> {
        let (head, identity) =
            (Head::read(&self.witness, self.role)?, Identity::read(&self.store)?);
        let Some((head, mut identity)) = head.zip(identity) else { return Ok(()) };
        if head.identity.token != identity.token {
            return Ok(());
        }
        if identity.region.is_none() && head.identity.region.is_some() {
            head.identity.restore(&self.store)?;
            identity = head.identity.clone();
        }
        let windows = match &head.windows {
            Some(text) => Some(self.store.write_once(META, WINDOWS, text)?),
            None => self.store.read(META, WINDOWS)?,
        };
        let mut standing = Standing::read(&self.store)?.0;
        let Head { recoveries, floor, cutoffs, .. } = head.clone();
        let kept = Standing { recoveries, floor, cutoffs, ..Standing::default() };
        let mut joined = standing.clone();
        joined.inherit(&kept);
        if kept.recovered_at() > standing.recovered_at()
            || kept.floor > standing.floor
            || joined.cutoffs != standing.cutoffs
        {
            standing.inherit(&kept);
            Standing::update(&self.store, move |standing| {
                standing.inherit(&kept);
                Ok(())
            })?;
        }
        let Standing { recoveries, floor, cutoffs, .. } = standing;
        let copied = Head { identity, windows, recoveries, floor, cutoffs, ..head.clone() };
        if copied != head {
            copied.replace(&self.witness, self.role, Some(head))?;
        }
        Ok(())
    }

    fn level_workers(&self, group: &str, levelled: &mut Levelled) -> Result<()> {
        let mut records: HashMap<String, [Option<WorkerRecord>; 2]> = HashMap::new();
        for end in [End::Witness, End::Store] {
            for (key, text) in self.end(end).list(group)? {
                records.entry(key).or_default()[end as usize] =
                    Some(WorkerRecord::from_text(text)?);
            }
        }
        for (key, both) in &records {
            if matches!(both, [Some(ours), Some(theirs)] if ours.is_same_write(theirs)) {
                continue;
            }
            let [mut ours, mut theirs] =
                [&self.store, &self.witness].map(|store| Place { store, group, key });
            match block_on(witness::level(&mut ours, &mut theirs, random()?))? {
                true => levelled.in_store += 1,
                false => levelled.in_witness += 1,
            }
        }
        Ok(())
    }

    fn reaches(&self) -> Result<HashMap<String, Reach>> {
        let mut all = HashMap::new();
        each_page(
            |cursor| self.witness.record_page(SEEN, cursor),
            |page| {
                page.into_iter().try_for_each(|Record { key, text, .. }| {
                    let seen = Seen::from_text(text)?;
                    let (first_open, top) = (seen.first_open(), seen.top());
                    all.insert(key, Reach { first_open, top, step: seen.step });
                    Ok(())
                })
            },
        )?;
        Ok(all)
    }

    /// The witness is listed first, so a counter that is below it has certainly gone back.
    fn level_counters(&self, grace: Grace, levelled: &mut Levelled) -> Result<()> {
        let (reaches, mut unseen) = (self.reaches()?, Vec::new());
        for kind in CounterKind::ALL {
            let prefix = kind.key("");
            let mut fallen: HashMap<_, _> = reaches
                .iter()
                .filter_map(|(key, reach)| Some((key.strip_prefix(&prefix)?, reach)))
                .collect();
            each_page(
                |cursor| self.store.counter_page(kind, cursor),
                |rows| {
                    for row in rows {
                        let reach = reaches.get(&kind.key(&row.name));
                        if reach.is_some_and(|reach| reach.top <= row.next) {
                            fallen.remove(row.name.as_str());
                        }
                        if reach.is_none_or(|reach| reach.first_open < row.next) {
                            unseen.push((kind, row));
                        }
                    }
                    Ok(())
                },
            )?;
            // Read after the listings, since a pruning may be removing what they showed.
            let cutoffs = self.cutoffs(kind)?;
            let is_open = |name: &str| !cutoffs.iter().any(|cutoff| cutoff.covers(name));
            fallen.retain(|name, _| is_open(name));
            unseen.retain(|(its, row)| *its != kind || is_open(&row.name));
            let rows = fallen.into_iter().map(|(name, reach)| row(name, reach.top, reach.step));
            let rows: Vec<_> = rows.collect();
            rows.chunks(BATCH).try_for_each(|batch| self.store.load_counters(kind, batch))?;
            levelled.in_store += rows.len() as u64;
        }
        drop(reaches);
        let began = Instant::now();
        while grace == Grace::ForLateRanges && !unseen.is_empty() && began.elapsed() < GRACE {
            std::thread::sleep(if unseen.len() > FEW { GRACE } else { LOOK_AGAIN });
            self.keep_open(&mut unseen)?;
        }
        levelled.in_witness += unseen.len() as u64;
        for batch in unseen.chunks(BATCH) {
            let record = |(kind, row): &(CounterKind, CounterRow)| {
                Record::new(kind.key(&row.name), Seen::below(row.next, row.step).to_text())
            };
            self.witness.load_records(SEEN, &batch.iter().map(record).collect::<Vec<_>>())?;
        }
        self.keep_open(&mut unseen)?;
        unseen
            .iter()
            .try_for_each(|(kind, row)| self.close(*kind, &row.name, row.next, row.step).map(drop))
    }

    /// Keeps the counters of which the witness would still grant a value below their next.
    fn keep_open(&self, counters: &mut Vec<(CounterKind, CounterRow)>) -> Result<()> {
        let listed = (counters.len() > FEW).then(|| self.reaches()).transpose()?;
        for (kind, row) in std::mem::take(counters) {
            let key = kind.key(&row.name);
            let first_open = match &listed {
                Some(listed) => listed.get(&key).map(|reach| reach.first_open),
                None => {
                    let seen = self.witness.read(SEEN, &key)?.map(Seen::from_text).transpose()?;
                    seen.as_ref().map(Seen::first_open)
                }
            };
            if first_open.is_none_or(|first| first < row.next) {
                counters.push((kind, row));
            }
        }
        Ok(())
    }
}
