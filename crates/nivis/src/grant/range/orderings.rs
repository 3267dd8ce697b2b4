//! The ordering that is recorded for each tag, and for each serial generator.
//!
//! In a store that keeps no records, every counter is in trend order.

use std::collections::HashMap;

use nivis_core::range::Ordering;
use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use super::CounterKind;
use super::marks::key;
use crate::store::Store;

/// Keyed by the tag, or by the name of a serial's generator.
const ORDERINGS: &str = "orderings";

#[derive(Serialize, Deserialize)]
struct Recorded {
    ordering: Ordering,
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
    let text = store.with_records().map_or(Ok(None), |s| s.read(ORDERINGS, &key(kind, name)))?;
    text.map(|text| Ok(record::decode::<Recorded>(&text)?.ordering)).transpose()
}

/// Every recorded ordering, by [`key`].
pub(crate) fn orderings(store: &Store) -> Result<HashMap<String, Ordering>> {
    let records = store.with_records().map_or(Ok(Vec::new()), |store| store.list(ORDERINGS))?;
    let ordering =
        |(key, text): (_, String)| Ok((key, record::decode::<Recorded>(&text)?.ordering));
    records.into_iter().map(ordering).collect()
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
    let text = record::encode(&Recorded { ordering });
    let Some(store) = store.with_records() else { return Ok(()) };
    let change = move |old: Option<&str>| {
        old.map(record::decode::<Recorded>).transpose().map(|_| Some(text.clone()))
    };
    store.update(ORDERINGS, &key(kind, name), change).map(drop)
}
