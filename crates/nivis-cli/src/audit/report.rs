//! What an audit found. It serialises as the object that `--json` prints.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::discriminant;

use nivis::internal::Wide;
use nivis::{Decoded, Layout, Result, UnixMs};
use serde::{Serialize, Serializer};

use super::tally::Count;
use super::{Gaps, Key, Tally};
use crate::reading::Reading;

/// A worker's repeats that are further apart than this are two incidents.
const GROUP_GAP_MS: i64 = 60_000;
/// Past this many groups, a worker's last group takes all its later repeats.
const MAX_GROUPS: usize = 10_000;
/// Worker ids below this are counted in an array, which is much faster than a map.
const DENSE_WORKERS: usize = 1 << 16;
const SAMPLE_IDS: usize = 1000;

#[derive(Default, Serialize)]
pub struct Report {
    pub ids: u64,
    pub distinct: u64,
    /// Distinct IDs that occur more than once.
    pub repeated: u64,
    pub bad_lines: u64,
    pub files: Vec<Source>,
    /// The layout by which workers and times were read.
    pub layout: Option<String>,
    pub assumed: bool,
    /// The smallest and the largest ID of each kind that was met.
    pub ranges: Vec<IdRange>,
    /// The largest ID of the first range, which is that of the integers if there are any.
    pub largest: Option<String>,
    pub workers: Vec<WorkerSeen>,
    pub groups: Vec<Group>,
    /// The first few repeated IDs.
    pub duplicates: Vec<Duplicate>,
    pub warnings: Vec<String>,
    /// With `--gaps`.
    #[serde(flatten)]
    pub gaps: Option<Gaps>,
}

#[derive(Serialize)]
pub struct Source {
    pub name: String,
    pub ids: u64,
}

#[derive(Serialize)]
pub struct IdRange {
    pub smallest: Dated,
    pub largest: Dated,
}

#[derive(Serialize)]
pub struct Dated {
    pub id: String,
    #[serde(serialize_with = "time")]
    pub time: Option<UnixMs>,
}

#[derive(Serialize)]
pub struct WorkerSeen {
    pub worker: u64,
    pub ids: u64,
}

/// Repeats of one worker that lie close in time.
#[derive(Serialize)]
pub struct Group {
    pub worker: Option<u64>,
    #[serde(serialize_with = "time")]
    pub from: Option<UnixMs>,
    #[serde(serialize_with = "time")]
    pub to: Option<UnixMs>,
    pub repeated: u64,
    pub files: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Duplicate {
    #[serde(skip)]
    pub key: Key,
    pub id: String,
    pub count: u64,
    pub places: Vec<Place>,
}

#[derive(Serialize)]
pub struct Place {
    #[serde(skip)]
    pub index: usize,
    pub file: String,
    pub count: u64,
    /// The first few line numbers. There are none if the file could not be read a second time.
    pub lines: Vec<u64>,
}

fn time<S: Serializer>(time: &Option<UnixMs>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

/// How the IDs of one kind give their worker and time, settled by a sample of them.
enum Origins {
    /// They hold neither, or nothing that is plausible.
    Unknown,
    /// They are integers of this layout, which is quick.
    Bits(Layout),
    /// They hold a time and no worker, so only repeats are decoded.
    Repeats,
    /// Each is decoded.
    Each,
}

impl Origins {
    fn from(decoded: Option<&Decoded>) -> Self {
        match decoded {
            Some(Decoded { bits: Some((bits, layout)), id, .. }) if bits.to_string() == *id => {
                Self::Bits(layout.clone())
            }
            Some(Decoded { worker: Some(_), .. }) => Self::Each,
            Some(Decoded { time: Some(_), .. }) => Self::Repeats,
            _ => Self::Unknown,
        }
    }

    #[inline]
    fn of(&self, key: &Key, repeats: bool, reading: &Reading) -> (Option<u64>, Option<UnixMs>) {
        match (self, key) {
            (Self::Bits(layout), Key::Integer(id)) if !repeats => {
                (Some(layout.worker_of(*id)), None)
            }
            (Self::Bits(layout), Key::Integer(id)) => {
                layout.decompose(*id).ok().map(|parts| (parts.worker, parts.time)).unzip()
            }
            (Self::Unknown, _) => (None, None),
            (Self::Repeats, _) if !repeats => (None, None),
            _ => reading.decode(&key.to_string()).map_or((None, None), |id| (id.worker, id.time)),
        }
    }
}

/// The IDs of one kind, as far as they have been visited.
struct Kind {
    origins: Origins,
    first: Key,
    last: Key,
}

fn same_kind(a: &Key, b: &Key) -> bool {
    match (a, b) {
        (Key::Wide(a), Key::Wide(b)) => discriminant::<Wide>(a) == discriminant(b),
        _ => discriminant(a) == discriminant(b),
    }
}

impl Report {
    /// Sums up `tally`, and lists at most `show` of its repeated IDs.
    pub fn new(
        tally: &mut Tally,
        files: Vec<Source>,
        reading: &Reading,
        show: usize,
    ) -> Result<Self> {
        let mut report =
            Self { ids: files.iter().map(|file| file.ids).sum(), files, ..Self::default() };
        for file in report.files.iter().filter(|file| file.ids == 0) {
            report
                .warnings
                .push(format!("{} holds no IDs; check that its export worked", file.name));
        }
        let typical_integer = report.judge_integers(tally, reading);
        let (mut dense, mut sparse) = (vec![0; DENSE_WORKERS], BTreeMap::new());
        let (mut kinds, mut open_groups) = (Vec::<Kind>::new(), HashMap::new());
        tally.for_each(|key, counts| {
            if !kinds.last().is_some_and(|kind| same_kind(&kind.first, &key)) {
                let decoded = match key {
                    Key::Integer(_) => typical_integer.clone(),
                    _ => reading.decode(&key.to_string()).ok(),
                };
                let origins = Origins::from(decoded.as_ref());
                if let (None, Some(decoded)) = (&report.layout, decoded) {
                    (report.layout, report.assumed) = (Some(decoded.layout), decoded.assumed);
                }
                kinds.push(Kind { origins, first: key.clone(), last: key.clone() });
            }
            let kind = kinds.last_mut().expect("a kind was just added");
            let count: u64 = counts.iter().map(|(_, count)| count).sum();
            let (worker, time) = kind.origins.of(&key, count > 1, reading);
            if let Some(worker) = worker {
                let seen = usize::try_from(worker).ok().and_then(|worker| dense.get_mut(worker));
                *seen.unwrap_or_else(|| sparse.entry(worker).or_default()) += count;
            }
            report.distinct += 1;
            if count > 1 {
                report.group(&mut open_groups, worker, time, counts);
                if report.duplicates.len() < show {
                    report.list(&key, count, counts);
                }
            }
            kind.last = key;
        })?;
        let seen = (0..).zip(dense).chain(sparse).filter(|(_, ids)| *ids > 0);
        report.workers = seen.map(|(worker, ids)| WorkerSeen { worker, ids }).collect();
        report.groups.sort_by_key(|group| (group.from, group.worker));
        for Kind { origins, first, last } in kinds {
            let dated =
                |key| Dated { time: origins.of(&key, true, reading).1, id: key.to_string() };
            report.ranges.push(IdRange { smallest: dated(first), largest: dated(last) });
        }
        report.largest = report.ranges.first().map(|range| range.largest.id.clone());
        Ok(report)
    }

    /// Warns of integers that do not look like IDs as issued, and returns a typical one that does.
    fn judge_integers(&mut self, tally: &Tally, reading: &Reading) -> Option<Decoded> {
        let sample: Vec<_> = tally.sample(SAMPLE_IDS).collect();
        let decoded: Vec<_> =
            sample.iter().filter_map(|id| reading.decode(&id.to_string()).ok()).collect();
        if decoded.iter().filter(|id| id.looks_rounded).count() * 2 > sample.len() {
            self.warnings.push(
                "most IDs look rounded by a spreadsheet or JavaScript, which makes false repeats \
                 and false workers; export them again as text"
                    .to_owned(),
            );
        }
        let plausible: Vec<_> = decoded.into_iter().filter(|id| !id.implausible).collect();
        if plausible.len() * 2 < sample.len() {
            self.warnings.push(
                "the numbers hold no plausible time, so no workers or times are given; if they \
                 are not counter values, name their --layout or --generator"
                    .to_owned(),
            );
            return None;
        }
        plausible.into_iter().next()
    }

    /// Adds a repeat to its worker's latest group, or starts a new one.
    fn group(
        &mut self,
        latest: &mut HashMap<Option<u64>, usize>,
        worker: Option<u64>,
        time: Option<UnixMs>,
        counts: &[Count],
    ) {
        self.repeated += 1;
        let near = |group: &Group| match (group.from, group.to, time) {
            (Some(from), Some(to), Some(time)) => {
                (from - GROUP_GAP_MS..=to + GROUP_GAP_MS).contains(&time)
            }
            _ => group.from == time,
        };
        let index = match latest.get(&worker) {
            Some(&index) if near(&self.groups[index]) || self.groups.len() >= MAX_GROUPS => index,
            _ => {
                let files = BTreeSet::new();
                self.groups.push(Group { worker, from: time, to: time, repeated: 0, files });
                latest.insert(worker, self.groups.len() - 1);
                self.groups.len() - 1
            }
        };
        let group = &mut self.groups[index];
        group.repeated += 1;
        if time.is_some() {
            (group.from, group.to) = (group.from.or(time).min(time), group.to.max(time));
        }
        for (file, _) in counts {
            let name = &self.files[*file].name;
            if !group.files.contains(name) {
                group.files.insert(name.clone());
            }
        }
    }

    fn list(&mut self, key: &Key, count: u64, counts: &[Count]) {
        let place = |&(index, count): &Count| Place {
            index,
            file: self.files[index].name.clone(),
            count,
            lines: Vec::new(),
        };
        let places = counts.iter().map(place).collect();
        self.duplicates.push(Duplicate { key: key.clone(), id: key.to_string(), count, places });
    }
}
