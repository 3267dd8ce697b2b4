//! The keys of a serial: `keys`, `default_key`, and the warning about keys that differ only in case.

use std::collections::BTreeSet;

use nivis_core::pattern::{Key, Pattern};
use nivis_core::text::excerpt;
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use super::SerialSource;
use crate::config::{Section, Value};
use crate::grant::range::{CounterKind, OnMade};
use crate::state::groups::KEYS;

/// How many of the allowed keys an error names.
const NAMED_KEYS: usize = 12;

const CASE_RISK: &str = "so each counts from the start, and a column that ignores case, as MySQL's \
                         do by default, holds their numbers equal";

#[derive(Clone)]
pub(super) struct Keys {
    /// `None` allows any.
    allowed: Option<BTreeSet<String>>,
    default: Option<String>,
}

impl Keys {
    pub fn read(section: &mut Section<'_>, pattern: &Pattern) -> Result<Self> {
        let allowed = section.value("keys").map(|list| read_list(list, pattern)).transpose();
        let allowed = allowed.map_err(|problem| section.error("keys", problem))?;
        let keys = Self { allowed, default: None };
        let check = |key: &str| keys.checked(pattern, Some(key)).map(|_| key.to_owned());
        Ok(Self { default: section.parsed("default_key", check)?, ..keys })
    }

    /// The caller's key or the default one, if it fits the pattern and is allowed.
    pub fn checked<'a>(&'a self, pattern: &Pattern, key: Option<&'a str>) -> Result<Key<'a>> {
        let key = pattern.key(key.or(self.default.as_deref()))?;
        if let Some(allowed) = self.allowed.as_ref().filter(|all| !all.contains(key.as_str())) {
            let named: Vec<_> = allowed.iter().take(NAMED_KEYS).map(String::as_str).collect();
            let more = if allowed.len() > NAMED_KEYS { ", …" } else { "" };
            bail!(
                InvalidInput,
                "key {} is not one of {}{more}; use one of those, or add it to `keys`",
                excerpt(key.as_str()),
                named.join(", ")
            );
        }
        Ok(key)
    }
}

fn read_list(list: &Value, pattern: &Pattern) -> Result<BTreeSet<String>> {
    let items = match list {
        Value::List(items) if !items.is_empty() => items,
        _ => bail!(Config, "write a list of one key or more, like [\"UK\", \"DE\"]"),
    };
    let (mut keys, mut folded) = (BTreeSet::new(), BTreeSet::new());
    for item in items {
        let text = match item {
            Value::Text(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            _ => bail!(Config, "write each key as text in quotes, or as a whole number"),
        };
        let key = pattern.key(Some(&text))?.as_str();
        if keys.insert(key.to_owned()) && !folded.insert(key.to_ascii_lowercase()) {
            tracing::warn!("key {key:?} differs only in case from another of `keys`, {CASE_RISK}");
        }
    }
    Ok(keys)
}

#[derive(Serialize, Deserialize)]
struct Spelling {
    key: String,
}

/// What to do once the counter for `key` has been made: warn if the store knows that key in another
/// case. Only the process that makes a counter pays for this, and only once.
pub(super) fn case_watch(source: &SerialSource, key: Option<&str>, now: UnixMs) -> Option<OnMade> {
    let keys = &source.recipe.keys;
    let key = key.or(keys.default.as_deref())?.to_owned();
    if keys.allowed.is_some() || !key.bytes().any(|byte| byte.is_ascii_alphabetic()) {
        return None;
    }
    // Counters that an earlier release made have no record, so the usual spellings are looked up.
    let usual = [key.to_ascii_uppercase(), key.to_ascii_lowercase()].into_iter();
    let usual = usual.filter(|other| *other != key).filter_map(|other| {
        Some((
            source.space.serial_counter(&source.recipe.counter_stem(now, Some(&other)).ok()?),
            other,
        ))
    });
    let usual: Vec<_> = usual.collect();
    let (store, space) = (source.watch.store.clone(), source.space.name.clone());
    Some(Box::new(move || {
        let first_spelling = || -> Result<String> {
            let name = format!("{space}:{}", key.to_ascii_lowercase());
            if let Some(text) = store.read(KEYS, &name)? {
                return Ok(record::decode::<Spelling>(&text)?.key);
            }
            let mut first = Spelling { key: key.clone() };
            for (counter, other) in &usual {
                if store.counter(CounterKind::Serial, counter)?.is_some() {
                    first.key.clone_from(other);
                }
            }
            let text = store.write_once(KEYS, &name, &record::encode(&first))?;
            Ok(record::decode::<Spelling>(&text)?.key)
        };
        match first_spelling() {
            Ok(known) if known == key => {}
            Ok(known) => tracing::warn!(
                space,
                "key {key:?} differs only in case from the known key {known:?}, {CASE_RISK}; list \
                 the right ones in `keys`"
            ),
            Err(cause) => tracing::warn!(space, "the case of key {key:?} went unchecked: {cause}"),
        }
    }))
}
