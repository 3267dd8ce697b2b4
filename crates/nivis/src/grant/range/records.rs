//! The two records that go with a counter: its recorded ordering, and its mark.
//!
//! In a store that keeps no records, both read as absent and are never written.

use std::collections::HashMap;

use nivis_core::range::{Mark, Ordering};
use nivis_core::{Result, bail, record};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::CounterKind;
use crate::store::Store;

/// Keyed by the tag, or by the name of a serial's generator.
const ORDERINGS: &str = "orderings";
/// Keyed by the counter's name.
const MARKS: &str = "marks";

#[derive(Serialize, Deserialize)]
struct Recorded {
    ordering: Ordering,
}

pub(crate) fn key(kind: CounterKind, name: &str) -> String {
    format!("{kind}:{name}")
}

fn read<T: DeserializeOwned>(store: &Store, group: &str, key: &str) -> Result<Option<T>> {
    let text = store.with_records().map_or(Ok(None), |store| store.read(group, key))?;
    text.as_deref().map(record::decode).transpose()
}

fn list<T: DeserializeOwned>(store: &Store, group: &str) -> Result<HashMap<String, T>> {
    let records = store.with_records().map_or(Ok(Vec::new()), |store| store.list(group))?;
    records.into_iter().map(|(key, text)| Ok((key, record::decode(&text)?))).collect()
}

/// Replaces a record with what `change` makes of it, or leaves it if that is `None`.
fn update<T: Serialize + DeserializeOwned>(
    store: &Store,
    group: &str,
    key: &str,
    change: impl Fn(Option<T>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Result<()> {
    let change = move |old: Option<&str>| {
        Ok(change(old.map(record::decode).transpose()?)?.as_ref().map(record::encode))
    };
    store.with_records().map_or(Ok(None), |store| store.update(group, key, change)).map(drop)
}

/// Refuses an ordering that cannot be recorded, since another node might then break it unnoticed.
fn check_recordable(store: &Store, ordering: Ordering) -> Result<()> {
    if ordering != Ordering::Trend && !store.keeps_records() {
        let store = store.describe();
        bail!(
            Store,
            "{ordering} order is recorded in a table that {store} lacks; apply `nivis schema`"
        );
    }
    Ok(())
}

fn agree(name: &str, wanted: Ordering, recorded: Ordering) -> Result<()> {
    if wanted != recorded {
        bail!(
            Conflict,
            "ordering is \"{wanted}\" here but \"{recorded}\" in the store; set ordering = \
             \"{recorded}\", or change it for every node with `nivis counter set-ordering {name} \
             {wanted}`"
        );
    }
    Ok(())
}

pub(crate) fn ordering(store: &Store, kind: CounterKind, name: &str) -> Result<Option<Ordering>> {
    Ok(read::<Recorded>(store, ORDERINGS, &key(kind, name))?.map(|recorded| recorded.ordering))
}

/// Every recorded ordering, by [`key`].
pub(crate) fn orderings(store: &Store) -> Result<HashMap<String, Ordering>> {
    let recorded = list::<Recorded>(store, ORDERINGS)?;
    Ok(recorded.into_iter().map(|(key, recorded)| (key, recorded.ordering)).collect())
}

/// Records `wanted` unless the store has an ordering, which it must then equal. With no wish, it
/// adopts the store's, or records trend.
pub(crate) fn record_ordering(
    store: &Store,
    kind: CounterKind,
    name: &str,
    wanted: Option<Ordering>,
) -> Result<Ordering> {
    let ordering = wanted.unwrap_or(Ordering::Trend);
    check_recordable(store, ordering)?;
    let Some(store) = store.with_records() else { return Ok(ordering) };
    let text =
        store.write_once(ORDERINGS, &key(kind, name), &record::encode(&Recorded { ordering }))?;
    let Recorded { ordering: recorded } = record::decode(&text)?;
    agree(name, wanted.unwrap_or(recorded), recorded).map(|()| recorded)
}

/// Refuses what [`record_ordering`] would, without writing.
pub(crate) fn check_ordering(
    store: &Store,
    kind: CounterKind,
    name: &str,
    wanted: Ordering,
) -> Result<()> {
    check_recordable(store, wanted)?;
    agree(name, wanted, ordering(store, kind, name)?.unwrap_or(wanted))
}

pub(crate) fn set_ordering(
    store: &Store,
    kind: CounterKind,
    name: &str,
    ordering: Ordering,
) -> Result<()> {
    check_recordable(store, ordering)?;
    update(store, ORDERINGS, &key(kind, name), move |_| Ok(Some(Recorded { ordering })))
}

pub(crate) fn mark(store: &Store, kind: CounterKind, name: &str) -> Result<Option<Mark>> {
    read(store, MARKS, &key(kind, name))
}

/// Every mark, by [`key`].
pub(crate) fn marks(store: &Store) -> Result<HashMap<String, Mark>> {
    list(store, MARKS)
}

/// Changes a counter's mark, in a store that can keep one.
pub(crate) fn update_mark(
    store: &Store,
    kind: CounterKind,
    name: &str,
    change: impl Fn(Option<Mark>) -> Result<Option<Mark>> + Send + Sync + 'static,
) -> Result<()> {
    update(store, MARKS, &key(kind, name), change)
}
