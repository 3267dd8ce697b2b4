//! The ordering and the stride that are recorded for each tag, and for each serial generator.
//!
//! A node reads that record once, when it opens the counter, so a stride can never be added later.
//! In a store that keeps no records, every counter is in trend order and issues every value.

use nivis_core::range::Ordering;
use nivis_core::{Error, Result, bail, record};
use serde::{Deserialize, Serialize};

use super::{CounterKind, Plan, Stride};
use crate::state::groups::ORDERINGS;
use crate::state::{Region, is_zero};
use crate::store::{Store, each_page};

/// Keyed by the tag, or by the name of a serial's generator.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Text")]
pub(crate) struct Recorded {
    pub ordering: Ordering,
    /// Whether the serials of this space keep a ledger. Their ordering is then strict.
    pub has_ledger: bool,
    /// The counter's own, to which a region adds its share.
    pub stride: Stride,
    /// How often the ordering has been changed, which tells a witness whose record is the later.
    revision: u64,
}

/// The record as it is written. A ledger is an ordering of its own there, so that a program which
/// knows nothing of ledgers cannot overlook it.
#[derive(Serialize, Deserialize)]
struct Text {
    ordering: Word,
    #[serde(default, skip_serializing_if = "Stride::is_plain")]
    stride: Stride,
    #[serde(default, skip_serializing_if = "is_zero")]
    revision: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Word {
    Trend,
    Strict,
    Ledger,
}

impl From<Text> for Recorded {
    fn from(Text { ordering: word, stride, revision }: Text) -> Self {
        let ordering = if word == Word::Trend { Ordering::Trend } else { Ordering::Strict };
        Self { ordering, has_ledger: word == Word::Ledger, stride, revision }
    }
}

impl Recorded {
    /// The first release must fail on a stride or a ledger, and advise an upgrade.
    fn encode(&self) -> String {
        let Self { ordering, has_ledger, stride, revision } = *self;
        let ordering = match ordering {
            _ if has_ledger => Word::Ledger,
            Ordering::Trend => Word::Trend,
            _ => Word::Strict,
        };
        let text = Text { ordering, stride, revision };
        match stride.is_plain() && !has_ledger {
            true => record::encode(&text),
            false => record::encode_as(record::FORMAT, &text),
        }
    }
}

/// What a node asks of a counter. What it leaves open follows the store.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wish {
    pub ordering: Option<Ordering>,
    pub stride: Option<Stride>,
}

impl From<Plan> for Wish {
    fn from(plan: Plan) -> Self {
        Self { ordering: Some(plan.rules.ordering), stride: plan.stride }
    }
}

impl Wish {
    /// What it records if it comes first. Refuses what cannot be recorded, since another node might
    /// then break it unnoticed.
    fn first(self, store: &Store) -> Result<Recorded> {
        let ordering = self.ordering.unwrap_or(Ordering::Trend);
        let stride = self.stride.unwrap_or_default();
        let what = match (ordering, stride.is_plain()) {
            (_, false) => Some("an increment".to_owned()),
            (Ordering::Trend, true) => None,
            _ => Some(format!("{ordering} order")),
        };
        if let Some(what) = what.filter(|_| !store.keeps_records()) {
            let store = store.describe();
            bail!(Store, "{what} is recorded in a table that {store} lacks; apply `nivis schema`");
        }
        Ok(Recorded { ordering, has_ledger: false, stride, revision: 0 })
    }

    fn agree(self, kind: CounterKind, name: &str, recorded: Recorded) -> Result<Recorded> {
        let Recorded { ordering, stride, .. } = recorded;
        if let Some(wanted) = self.stride.filter(|wanted| *wanted != stride) {
            let (increment, offset) = (wanted.increment, wanted.offset);
            let way = match kind {
                CounterKind::Segment => format!(
                    "stop using it and continue in a new tag, with `nivis counter add NEW --start \
                     N --increment {increment} --offset {offset}`, where N is its next value in \
                     `nivis counter list`"
                ),
                CounterKind::Serial => "give the new ones a new generator name, with no `space`, \
                    and a `pattern` that begins with text that no old ID can begin with"
                    .to_owned(),
            };
            bail!(
                Conflict,
                "{name:?} has {wanted} here but {stride} in the store, and running nodes would \
                 not notice a change; restore the stored settings, or {way}"
            );
        }
        if let Some(wanted) = self.ordering.filter(|wanted| *wanted != ordering) {
            bail!(
                Conflict,
                "ordering is \"{wanted}\" here but \"{ordering}\" in the store; set ordering = \
                 \"{ordering}\", or change it for every node with `nivis counter set-ordering \
                 {name} {wanted}`"
            );
        }
        Ok(recorded)
    }

    /// Records this wish unless the store has a record, which must then fulfil it.
    pub fn record(self, store: &Store, kind: CounterKind, name: &str) -> Result<Recorded> {
        let first = self.first(store)?;
        let Some(store) = store.with_records() else { return Ok(first) };
        let text = store.write_once(ORDERINGS, &kind.key(name), &first.encode())?;
        self.agree(kind, name, record::decode(&text)?)
    }

    /// Records this wish if the store has lost its record, and accepts any other.
    pub fn restore(self, store: &Store, kind: CounterKind, name: &str) -> Result<()> {
        store.write_once(ORDERINGS, &kind.key(name), &self.first(store)?.encode()).map(drop)
    }

    /// Answers as [`record`](Self::record) would, without writing.
    pub fn check(self, store: &Store, kind: CounterKind, name: &str) -> Result<Recorded> {
        let first = self.first(store)?;
        self.agree(kind, name, read(store, kind, name)?.unwrap_or(first))
    }

    /// Replaces the recorded ordering with this one. A stride that is recorded stays.
    pub fn reorder(self, store: &Store, kind: CounterKind, name: &str) -> Result<()> {
        let first = self.first(store)?;
        let Some(store) = store.with_records() else { return Ok(()) };
        let change = move |old: Option<&str>| {
            let old = old.map(record::decode).transpose()?.unwrap_or(first);
            if old.has_ledger && first.ordering != old.ordering {
                bail!(
                    Conflict,
                    "a serial with a ledger is always in strict order; nothing was changed"
                );
            }
            let revision = old.revision + u64::from(old.ordering != first.ordering);
            Ok(Some(Recorded { ordering: first.ordering, revision, ..old }.encode()))
        };
        store.update(ORDERINGS, &kind.key(name), change).map(drop)
    }
}

/// Records for good that the serials of `space` keep a ledger. Its ordering must be recorded already.
pub(crate) fn begin_ledger(store: &Store, space: &str) -> Result<()> {
    let change = |old: Option<&str>| {
        let old = old.map(record::decode::<Recorded>).transpose()?.filter(|old| !old.has_ledger);
        Ok(old.map(|old| Recorded { has_ledger: true, revision: old.revision + 1, ..old }.encode()))
    };
    store.update(ORDERINGS, &CounterKind::Serial.key(space), change).map(drop)
}

pub(crate) fn read(store: &Store, kind: CounterKind, name: &str) -> Result<Option<Recorded>> {
    let text = store.with_records().map_or(Ok(None), |s| s.read(ORDERINGS, &kind.key(name)))?;
    text.as_deref().map(record::decode).transpose()
}

/// Hands `take` the [key](CounterKind::key) of each record whose stride leaves `region` no value, and the reason.
pub(crate) fn each_without_share(
    store: &Store,
    region: Region,
    mut take: impl FnMut(&str, Error) -> Result<()>,
) -> Result<()> {
    let Some(store) = store.with_records() else { return Ok(()) };
    each_page(
        |cursor| store.record_page(ORDERINGS, cursor),
        |page| {
            page.iter().try_for_each(|found| {
                let Recorded { stride, has_ledger, .. } = record::decode(&found.text)?;
                let share = stride.within(Some(region)).and_then(|it| it.check_ledger(has_ledger));
                share.or_else(|cause| take(&found.key, cause))
            })
        },
    )
}

/// Hands `take` each tag that has a record, and that record. One may come twice.
pub(crate) fn each_tag(store: &Store, mut take: impl FnMut(&str, Recorded)) -> Result<()> {
    let Some(store) = store.with_records() else { return Ok(()) };
    let prefix = CounterKind::Segment.key("");
    each_page(
        |cursor| store.record_page(ORDERINGS, cursor),
        |page| {
            for found in page {
                if let Some(tag) = found.key.strip_prefix(&prefix) {
                    take(tag, record::decode(&found.text)?);
                }
            }
            Ok(())
        },
    )
}
