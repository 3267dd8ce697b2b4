//! The counters that a serial used lately. Forgetting one costs only the values that it held.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use nivis_core::time::UnixMs;

/// At least this many are remembered, and at most twice as many besides those that have callers.
const REMEMBERED: usize = 4096;

/// Two generations: when the young one is full, it replaces the old.
pub(crate) struct Recent<K, T> {
    young: HashMap<K, Entry<T>>,
    old: HashMap<K, Entry<T>>,
}

pub(crate) struct Entry<T> {
    pub driver: Arc<T>,
    pub used_at: UnixMs,
}

impl<K, T> Default for Recent<K, T> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }
}

impl<K: Clone + Eq + Hash, T> Recent<K, T> {
    pub fn get(&mut self, key: &K, now: UnixMs, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        if let Some(entry) = self.young.get_mut(key) {
            entry.used_at = now;
            return entry.driver.clone();
        }
        let driver = self.old.remove(key).map_or_else(make, |entry| entry.driver);
        if self.young.len() >= REMEMBERED {
            // A counter with callers stays: a second driver beside it could issue out of order.
            self.old.retain(|_, entry| Arc::strong_count(&entry.driver) > 1);
            self.old.extend(self.young.drain());
        }
        self.young.insert(key.clone(), Entry { driver: driver.clone(), used_at: now });
        driver
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<T>> {
        self.young.values().chain(self.old.values())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_keys_fits_and_those_in_use_are_kept() {
        let mut recent = Recent::default();
        let mut get = |key: usize, fresh: usize| recent.get(&key, UnixMs(0), || Arc::new(fresh));
        let (waited_on, frequent, idle) = (get(0, 0), *get(1, 1), *get(2, 2));
        for key in 3..50_000 {
            get(key, key);
            if key % REMEMBERED == 0 {
                assert_eq!(*get(1, usize::MAX), frequent);
            }
        }
        assert!(Arc::ptr_eq(&get(0, usize::MAX), &waited_on));
        assert_ne!(*get(2, usize::MAX), idle);
        assert!(recent.entries().count() <= 2 * REMEMBERED + 1);
    }
}
