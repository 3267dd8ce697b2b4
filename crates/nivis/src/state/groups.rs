//! The names of the groups of records that more than one part of nivis must know.

/// What is known of the store as a whole.
pub(crate) const META: &str = "meta";
/// The key in [`META`] of the main store's record of its window store.
pub(crate) const WINDOWS: &str = "windows";

pub(crate) const DEFINITIONS: &str = "definitions";
pub(crate) const ORDERINGS: &str = "orderings";
pub(crate) const MARKS: &str = "marks";
/// The spellings of serials' keys.
pub(crate) const KEYS: &str = "keys";
/// Keys that Redis clients made, and that can expire.
pub(crate) const EXPIRING: &str = "expiring";
/// What operators have done.
pub(crate) const CHANGES: &str = "changes";
/// The counters that running nodes are to drop. Their marks are what makes them retired.
pub(crate) const RETIRED: &str = "retired";

/// The group that holds the worker ids of a space.
pub(crate) fn workers(space: &str) -> String {
    format!("workers/{space}")
}

pub(crate) fn is_workers(group: &str) -> bool {
    group.starts_with("workers/")
}
