//! A generator's definition: the settings that decide which IDs it makes, and in what order. The
//! first node records it in the store, and a node that disagrees with it does not start.

use std::collections::{BTreeMap, BTreeSet};

use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use crate::store::Store;

const GROUP: &str = "definitions";

/// The settings that may not change once a generator has issued, by their configuration keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    #[serde(rename = "definition")]
    pub parts: BTreeMap<String, String>,
}

impl Definition {
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.parts.insert(key.to_owned(), value.to_string());
        self
    }

    /// What the store has recorded for `name`.
    pub fn read(store: &Store, name: &str) -> Result<Option<Self>> {
        store.read(GROUP, name)?.map(|text| record::decode(&text)).transpose()
    }

    /// Records this definition unless the store has one, which it must then equal.
    pub fn record(&self, store: &Store, name: &str) -> Result<()> {
        let recorded = store.write_once(GROUP, name, &record::encode(self))?;
        self.agree_with(&record::decode(&recorded)?)
    }

    pub fn agree_with(&self, recorded: &Self) -> Result<()> {
        let show = |value: Option<&String>| value.map_or("unset".into(), |v| format!("{v:?}"));
        let keys: BTreeSet<_> = self.parts.keys().chain(recorded.parts.keys()).collect();
        let differences: Vec<_> = keys
            .into_iter()
            .map(|key| (key, self.parts.get(key), recorded.parts.get(key)))
            .filter(|(_, ours, theirs)| ours != theirs)
            .map(|(key, ours, theirs)| {
                format!("{key} is {} here but {} in the store", show(ours), show(theirs))
            })
            .collect();
        if !differences.is_empty() {
            bail!(
                Conflict,
                "its definition has changed, which could repeat or reorder IDs: {}; \
                 restore the stored settings, or give the new ones a new generator name",
                differences.join(", ")
            );
        }
        Ok(())
    }
}
