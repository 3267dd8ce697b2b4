//! Carrying worker records to another store, so that later claims start above their horizons.

use std::collections::HashMap;

use nivis_core::Result;
use nivis_core::time::UnixMs;
use nivis_core::window::WorkerRecord;

use crate::state::groups::{DEFINITIONS, workers};
use crate::store::{Record, Store};

/// The groups of worker records that `store` may have. Each has a definition of its name.
pub(crate) fn groups(store: &Store) -> Result<Vec<String>> {
    Ok(store.list(DEFINITIONS)?.iter().map(|(name, _)| workers(name)).collect())
}

/// The horizon in the text of a worker record.
pub(crate) fn horizon(text: &str) -> Result<UnixMs> {
    Ok(WorkerRecord::from_text(text.to_owned())?.current.horizon)
}

/// Writes each of `records` unless `store` has one for that worker id with as late a horizon.
pub(crate) fn raise(store: &Store, group: &str, records: &[Record]) -> Result<()> {
    store.load_records(group, records)?;
    let found: HashMap<_, _> = store.list(group)?.into_iter().collect();
    for Record { key, text, .. } in records.iter().filter(|r| found.get(&r.key) != Some(&r.text)) {
        let (offered, text) = (horizon(text)?, text.clone());
        store.update(group, key, move |old| {
            Ok((old.map(horizon).transpose()? < Some(offered)).then(|| text.clone()))
        })?;
    }
    Ok(())
}
