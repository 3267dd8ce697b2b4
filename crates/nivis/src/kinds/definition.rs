//! A generator's definition: the settings that decide which IDs it makes, and in what order. The
//! first node records it in the store, and a node that disagrees with it does not start.
//!
//! Definitions are compared as they are recorded, since a generator that shares a space with this
//! one may be in no configuration any more.

use std::collections::{BTreeMap, BTreeSet};

use nivis_core::calendar::{Reset, YearStart};
use nivis_core::layout::Layout;
use nivis_core::pattern::{Pattern, Purpose};
use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use super::text;
pub(super) use crate::state::RESET;
use crate::state::groups::DEFINITIONS;
use crate::store::Store;

/// The part that names a generator's space, unless that is the generator's own name.
pub(super) const SPACE: &str = "space";
/// The part that gives the serials of a space counters of their own. Only a founder has it.
pub(super) const SEPARATE: &str = "separate";
/// The part that says how many shards a gene is computed for. It changes only the gene's bits.
pub(super) const SHARDS: &str = "shards";
/// The parts that give a serial's calendar, where that is not the one that its pattern implies.
pub(super) const YEAR_STARTS: &str = "year_starts";

/// The settings that may not change once a generator has issued, by their configuration keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    #[serde(rename = "definition")]
    pub parts: BTreeMap<String, String>,
}

/// Why two definitions cannot share a space.
pub(super) enum Obstacle {
    /// They differ in something that gives a grant its meaning.
    Grants(String),
    /// They could print different values as one text.
    Text,
}

impl Definition {
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.parts.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.parts.remove(key);
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parts.get(key).map(String::as_str)
    }

    /// What the store has recorded for `name`.
    pub fn read(store: &Store, name: &str) -> Result<Option<Self>> {
        store.read(DEFINITIONS, name)?.map(|text| record::decode(&text)).transpose()
    }

    /// Every recorded definition, by name.
    pub fn all(store: &Store) -> Result<Vec<(String, Self)>> {
        store
            .list(DEFINITIONS)?
            .into_iter()
            .map(|(name, text)| Ok((name, record::decode(&text)?)))
            .collect()
    }

    /// Records this definition unless the store has one, and returns the one that is recorded.
    pub fn record(&self, store: &Store, name: &str) -> Result<Self> {
        record::decode(&store.write_once(DEFINITIONS, name, &record::encode(self))?)
    }

    /// Refuses a difference from what is `recorded` for the generator `name`.
    pub fn agree_with(&self, recorded: &Self, name: &str) -> Result<()> {
        let layouts = self.layout().zip(recorded.layout());
        let same_bits = layouts.is_some_and(|(ours, theirs)| ours.has_same_bits(&theirs));
        let differences =
            self.differences(recorded, "in the store", |key| same_bits && key == "layout");
        if !differences.is_empty() {
            bail!(
                Conflict,
                "its definition has changed, which could repeat or reorder IDs: {differences}; \
                 restore the stored settings, or {}",
                self.way_from(recorded, recorded.get(SPACE).unwrap_or(name))
            );
        }
        Ok(())
    }

    /// The safe way to these settings from those of `old`, a generator of `space`.
    fn way_from(&self, old: &Self, space: &str) -> String {
        let is_new_space = self.get(SPACE).is_some_and(|ours| ours != space);
        let is_newly_separate = self.get(SEPARATE).is_some() && old.get(SEPARATE).is_none();
        let (apart, renamed) = (self.text_apart(), "give the new ones a new generator name");
        match self.obstacle(old) {
            _ if is_new_space || is_newly_separate => format!(
                "{renamed} and {apart}, since other grants know nothing of what it has issued"
            ),
            None => format!("{renamed} with space = {space:?}"),
            Some(Obstacle::Text) => format!("{renamed} with space = {space:?} and {apart}"),
            Some(Obstacle::Grants(_))
                if self.layout().is_some_and(|layout| layout.sorts_by_time())
                    && old.get("pattern").is_none()
                    && !text::may_clash(self, old) =>
            {
                format!(
                    "stop it on every node and {renamed}, with no `space`, and with `above` set for \
                     good to the largest number that it issued"
                )
            }
            Some(Obstacle::Grants(_)) => format!("{renamed} with no `space`, and {apart}"),
        }
    }

    /// The setting that keeps this generator's texts apart from those of others.
    pub(super) fn text_apart(&self) -> &'static str {
        match self.get("pattern") {
            Some(_) => "a `pattern` that begins with text that no old ID can begin with",
            None => "a `prefix` that no old ID can begin with",
        }
    }

    /// What could make these two repeat each other's IDs although they share their grants.
    pub(super) fn obstacle(&self, other: &Self) -> Option<Obstacle> {
        let layouts = self.layout().zip(other.layout());
        // Each side's epoch and tick are parts of their own, and are compared below.
        let same_places = layouts.is_some_and(|(ours, theirs)| ours.can_share_workers(&theirs));
        let patterns = self.pattern().zip(other.pattern());
        let is_serial = self.get("kind") == Some("serial");
        let same_ticks =
            patterns.as_ref().is_some_and(|(a, b)| is_serial || a.tick_ms() == b.tick_ms());
        // Any other part must be equal, so that a setting added later is safe by default.
        let differences = self.differences(other, "there", |key| match key {
            "kind" => self.get("layout").is_some() && other.get("layout").is_some(),
            "layout" => same_places,
            "pattern" => same_ticks,
            "timezone" | RESET | YEAR_STARTS => is_serial,
            SPACE | SEPARATE | SHARDS => true,
            key => text::PARTS.contains(&key),
        });
        if !differences.is_empty() {
            return Some(Obstacle::Grants(differences));
        }
        let may_clash = match patterns {
            Some((ours, theirs)) => ours.may_clash_with(&theirs),
            None => text::may_clash(self, other),
        };
        may_clash.then_some(Obstacle::Text)
    }

    /// The parts that differ, in words. `place` says where `other` is.
    fn differences(&self, other: &Self, place: &str, may_differ: impl Fn(&str) -> bool) -> String {
        let show = |value: Option<&str>| value.map_or("unset".into(), |v| format!("{v:?}"));
        let keys: BTreeSet<_> = self.parts.keys().chain(other.parts.keys()).collect();
        let differing = keys.into_iter().filter(|k| self.get(k) != other.get(k) && !may_differ(k));
        let phrases = differing.map(|key| {
            format!("{key} is {} here but {} {place}", show(self.get(key)), show(other.get(key)))
        });
        phrases.collect::<Vec<_>>().join(", ")
    }

    /// Its fields alone, with the default epoch and tick.
    fn layout(&self) -> Option<Layout> {
        Layout::parse(self.get("layout")?).ok()
    }

    pub(super) fn pattern(&self) -> Option<Pattern> {
        let is_order = self.get("kind") == Some("order");
        let purpose = if is_order { Purpose::Order } else { Purpose::Serial };
        let year_starts = self.get(YEAR_STARTS).map_or(Ok(YearStart::JANUARY), YearStart::parse);
        let reset = self.get(RESET).map(Reset::parse).transpose().ok()?;
        Some(
            Pattern::parse(self.get("pattern")?, purpose)
                .ok()?
                .with_recorded(year_starts.ok()?, reset),
        )
    }
}
