//! Reading the change log, and pruning it.
//!
//! Stores give records in any order, so each page reads the whole log, and keeps only its own part.

use std::collections::BTreeMap;

use nivis_core::text::excerpt;
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, record};

use super::Change;
use super::recording::id_at;
use crate::state::groups::CHANGES;
use crate::store::{Record, Store, each_page};
use crate::{Name, Nivis};

/// Which changes [`Nivis::changes`] lists. By default they are the latest 100.
#[derive(Clone, Debug)]
#[must_use]
pub struct ChangeQuery {
    name: Option<String>,
    after: Option<String>,
    limit: usize,
}

impl Default for ChangeQuery {
    fn default() -> Self {
        Self { name: None, after: None, limit: 100 }
    }
}

impl ChangeQuery {
    /// Keeps to one counter, or to one generator and its counters.
    pub fn name<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
        Self { name: name.into().map(|name| Name::parse(name).tag().to_owned()), ..self }
    }

    /// Goes on from the [`next`](ChangePage::next) of the page before.
    pub fn after<'a>(self, cursor: impl Into<Option<&'a str>>) -> Self {
        Self { after: cursor.into().map(str::to_owned), ..self }
    }

    /// Sets the most changes in the page, which is at least 1.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    fn check(&self) -> Result<()> {
        if self.limit == 0 {
            bail!(InvalidInput, "limit 0 leaves no room for a change; use 1 or more");
        }
        let is_id = |text: &str| {
            let (time, token) = text.split_once('-').unwrap_or_default();
            time.parse().is_ok_and(|ms| id_at(UnixMs(ms)) == time)
                && u64::from_str_radix(token, 16).is_ok()
        };
        match self.after.as_deref().filter(|text| !is_id(text)) {
            Some(text) => bail!(
                InvalidInput,
                "{} is no place in the change log; give the `next` of the page before",
                excerpt(text)
            ),
            None => Ok(()),
        }
    }
}

/// Part of the change log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangePage {
    /// The latest first.
    pub changes: Vec<Change>,
    /// What to give [`ChangeQuery::after`] for earlier ones, if there are any.
    pub next: Option<String>,
}

impl Nivis {
    /// What operators have done to the store, through any process. This blocks.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
    /// nivis.add_counter("users", nivis::NewCounter::default())?;
    /// nivis.acting_as("importer").raise_counter("users", None, 5000)?;
    ///
    /// let latest = &nivis.changes(&nivis::ChangeQuery::default())?.changes[0];
    /// assert_eq!((latest.by.as_str(), latest.action.as_str()), ("importer", "counter raise"));
    /// assert_eq!((latest.old.as_deref(), latest.new.as_deref()), (Some("1"), Some("5000")));
    /// # Ok::<(), nivis::Error>(())
    /// ```
    pub fn changes(&self, query: &ChangeQuery) -> Result<ChangePage> {
        self.changes_where(query, |_| true)
    }

    /// Like [`changes`](Self::changes), for those that `is_shown` accepts. That is given the names by
    /// which a change's subject is reached, which are none for the store as a whole.
    #[doc(hidden)]
    pub fn changes_where(
        &self,
        query: &ChangeQuery,
        is_shown: impl Fn(&[String]) -> bool,
    ) -> Result<ChangePage> {
        query.check()?;
        let (store, mut latest) = (self.change_log()?, BTreeMap::<String, Change>::new());
        let is_wanted = |change: &Change| {
            let owners = match (change.kind, &change.name) {
                (Some(kind), Some(name)) => self.counter_owners(kind, name),
                (_, name) => Vec::from_iter(name.clone()),
            };
            let is_named = |name| change.name.as_ref() == Some(name) || owners.contains(name);
            query.name.as_ref().is_none_or(is_named) && is_shown(&owners)
        };
        // One more than the page holds is kept, to learn whether another page follows.
        let mut take = |Record { key, text, .. }| {
            let is_crowded_out =
                latest.len() > query.limit && latest.keys().next().is_some_and(|it| key <= *it);
            if is_crowded_out || query.after.as_ref().is_some_and(|after| key >= *after) {
                return Ok(());
            }
            let change = Change { id: key.clone(), ..record::decode(&text)? };
            if is_wanted(&change) {
                latest.insert(key, change);
            }
            if latest.len() > query.limit.saturating_add(1) {
                latest.pop_first();
            }
            Ok(())
        };
        each_page(
            |cursor| store.record_page(CHANGES, cursor),
            |page| page.into_iter().try_for_each(&mut take),
        )?;
        let has_more = latest.len() > query.limit;
        let changes: Vec<_> = latest.into_values().rev().take(query.limit).collect();
        let next = changes.last().filter(|_| has_more).map(|last| last.id.clone());
        Ok(ChangePage { changes, next })
    }

    /// Removes the changes that began `before` a time from the log, and returns how many. That is
    /// itself recorded. It can be cut off, and run again.
    pub fn prune_changes(&self, before: UnixMs) -> Result<u64> {
        let (store, aim) = (self.change_log()?, format!("none before {before}"));
        self.recorded(&store, Change::of_store("changes prune").becomes(&aim), |change| {
            let (bound, mut removed) = (id_at(before).min(change.id.clone()), 0);
            each_page(
                |cursor| store.record_page(CHANGES, cursor),
                |page| {
                    for Record { key, text, .. } in page.iter().filter(|it| it.key < bound) {
                        removed += u64::from(store.delete(CHANGES, key, text)?);
                    }
                    Ok(())
                },
            )?;
            change.new = Some(format!("{aim}; removed {removed}"));
            Ok(removed)
        })
    }

    fn change_log(&self) -> Result<Store> {
        let store = self.store()?;
        if !store.keeps_records() {
            bail!(
                Store,
                "{} has no table for records, so changes are only in the logs of the processes that \
                 made them; apply `nivis schema` to keep them in the store",
                store.describe()
            );
        }
        Ok(store)
    }
}
