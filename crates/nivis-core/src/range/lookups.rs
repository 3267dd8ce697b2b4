//! Keeps a flood of unknown names away from the store, without hiding a tag that was just added.
//!
//! A *tag* is the name of a segment counter, and a *miss* is a lookup that finds none. While misses
//! are few, every name is looked up. Past that budget, names are checked against a listing of all
//! tags, which is fetched about once a second however many names come.

use std::collections::{HashMap, HashSet};

use crate::time::MonoMs;

/// The budget: this many misses may come at once.
const BURST: i64 = 32;
/// The budget regains one miss in this time.
const MISS_EVERY_MS: i64 = 100;
/// How long a remembered miss or a listing is believed.
const TRUST_MS: i64 = 1000;
/// A listing is believed a millisecond longer for each so many names, as it costs more to fetch.
const NAMES_PER_MS: usize = 10;
/// One name is looked up this often before its miss is answered from memory. It is more than once
/// so that someone who asks for a tag, adds it and asks again succeeds at once.
const TRIES: u32 = 4;
const MAX_REMEMBERED: usize = 1024;

/// What to do about a name that this process has no counter for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Ask the store for it, and tell [`Lookups::looked_up`].
    LookUp,
    /// The last listing had it.
    Listed,
    /// Answer that there is no such tag.
    Unknown,
    /// List all tags, tell [`Lookups::listed`], and ask again.
    List,
}

/// The budget for misses, the names that missed lately, and the last listing.
#[derive(Debug, Default)]
pub struct Lookups {
    /// When the budget will be full again.
    paid_at: Option<MonoMs>,
    /// For each name, how often it has missed since when.
    misses: HashMap<String, (u32, MonoMs)>,
    listing: HashSet<String>,
    listing_expires: Option<MonoMs>,
}

impl Lookups {
    /// Decides how to find out whether `name` is a tag.
    pub fn check(&mut self, name: &str, now: MonoMs) -> Verdict {
        let verdict = self.peek(name, now);
        if verdict == Verdict::LookUp {
            self.paid_at = Some(self.paid_with_one_more(now));
        }
        verdict
    }

    /// What [`check`](Self::check) would decide, without spending any of the budget.
    pub fn peek(&self, name: &str, now: MonoMs) -> Verdict {
        let missed = self.misses.get(name);
        if missed.is_some_and(|&(tries, since)| tries >= TRIES && now - since < TRUST_MS) {
            return Verdict::Unknown;
        }
        if self.paid_with_one_more(now) - now <= BURST * MISS_EVERY_MS {
            return Verdict::LookUp;
        }
        match self.listing_expires {
            Some(expires) if now < expires && self.listing.contains(name) => Verdict::Listed,
            Some(expires) if now < expires => Verdict::Unknown,
            _ => Verdict::List,
        }
    }

    fn paid_with_one_more(&self, now: MonoMs) -> MonoMs {
        self.paid_at.map_or(now, |at| at.max(now)) + MISS_EVERY_MS
    }

    /// Takes the answer to [`Verdict::LookUp`]. A name that exists costs nothing.
    pub fn looked_up(&mut self, name: &str, found: bool, now: MonoMs) {
        if found {
            self.paid_at = self.paid_at.map(|at| at - MISS_EVERY_MS);
            self.misses.remove(name);
            return;
        }
        self.misses.retain(|_, (_, since)| now - *since < TRUST_MS);
        if self.misses.len() < MAX_REMEMBERED {
            self.misses.entry(name.to_owned()).or_insert((0, now)).0 += 1;
        }
    }

    /// Takes the answer to [`Verdict::List`].
    pub fn listed(&mut self, names: impl IntoIterator<Item = String>, now: MonoMs) {
        self.listing = names.into_iter().collect();
        self.listing_expires = Some(now + TRUST_MS + (self.listing.len() / NAMES_PER_MS) as i64);
    }

    /// Notes a tag that this process made.
    pub fn added(&mut self, name: &str) {
        self.misses.remove(name);
        if self.listing_expires.is_some() {
            self.listing.insert(name.to_owned());
        }
    }
}
