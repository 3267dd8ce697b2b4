//! Listing counters, and finding whose they are.

use nivis_core::Result;

use super::Counter;
use crate::Nivis;
use crate::grant::range::marks::{self, Marked};
use crate::grant::range::{CounterKind, CounterStatus, orderings};
use crate::kinds::{Defined, Space};
use crate::state::{Cutoff, Standing};
use crate::store::{CounterRow, each_page};

impl Nivis {
    /// Every tag and then every serial counter in the store, by name. This blocks.
    pub fn counters(&self) -> Result<Vec<Counter>> {
        // Stores give pages in any order. Each is folded into the one list, and then dropped.
        let (store, mut counters) = (self.registry.context.stores.main()?, Vec::new());
        // Marks first, since a counter that is made meanwhile must not look as if it had vanished.
        marks::each_page(&store, |page| {
            counters.extend(page.into_iter().map(|Marked { kind, name, mark }| {
                let row = CounterRow { name, next: mark.reached(), step: 0, updated: None };
                Counter {
                    vanished: !mark.is_retired(),
                    ..Counter::new(kind, row, None, Some(mark))
                }
            }));
            Ok(())
        })?;
        sort(&mut counters);
        let marked = counters.len();
        for kind in CounterKind::ALL {
            let take = |rows: Vec<CounterRow>| {
                for row in rows {
                    match find(&mut counters[..marked], kind, &row.name) {
                        Some(it) => {
                            (it.step, it.updated, it.vanished) = (row.step, row.updated, false);
                            if !it.retired {
                                it.next = row.next;
                            }
                        }
                        None => counters.push(Counter::new(kind, row, None, None)),
                    }
                }
                Ok(())
            };
            each_page(|cursor| store.counter_page(kind, cursor), take)?;
        }
        let cutoffs = Standing::read(&store)?.0.cutoffs;
        counters.retain(|it| {
            let may_be_pruned = it.vanished && it.kind == CounterKind::Serial;
            !may_be_pruned || Cutoff::demand_open(&cutoffs, &it.name).is_ok()
        });
        sort(&mut counters);
        orderings::each_tag(&store, |tag, recorded| {
            if let Some(counter) = find(&mut counters, CounterKind::Segment, tag) {
                counter.follow(recorded);
            }
        })?;
        for counter in &mut counters {
            counter.fallen |= counter.vanished;
            self.count_by_ledger(counter)?;
        }
        counters.shrink_to_fit();
        Ok(counters)
    }

    /// What this process holds of each tag that it has used, by name. This does not touch the store.
    pub fn counter_statuses(&self) -> Vec<CounterStatus> {
        self.used_tags().iter().filter_map(|tag| self.counter_status(tag)).collect()
    }

    /// The tags that this process has used, in order.
    #[doc(hidden)]
    pub fn used_tags(&self) -> Vec<String> {
        let context = &self.registry.context;
        let mut tags =
            if context.host.process.is_current() { context.ranges.tags() } else { Vec::new() };
        tags.sort_unstable();
        tags
    }

    /// What this process holds of one tag, if it has used it.
    #[doc(hidden)]
    pub fn counter_status(&self, tag: &str) -> Option<CounterStatus> {
        self.registry.context.ranges.tag(tag)?.status().counter
    }

    /// The tag that a segment's name means, which for a renamed one is its space.
    #[doc(hidden)]
    pub fn tag_of<'a>(&'a self, name: &'a str) -> &'a str {
        self.registry.defined.get(name).map_or(crate::Name::parse(name).tag(), |it| &it.space)
    }

    /// The names by which a counter is reached: a tag's own, and those of the configured and
    /// built-in generators that count on it. This does not touch the store.
    #[doc(hidden)]
    pub fn counter_owners(&self, kind: CounterKind, name: &str) -> Vec<String> {
        let all = &self.registry.defined;
        let counts_on_it = |defined: &Defined| match (kind, defined.serial()) {
            (CounterKind::Segment, _) => defined.kind == "segment" && defined.space == name,
            (CounterKind::Serial, Some(serial)) => {
                // Whether a space counts apart is up to its founder.
                let founder = all.get(&defined.space).and_then(Defined::serial).unwrap_or(serial);
                Space::stem_in(name).is_some_and(|stem| {
                    let is_ours = match name.strip_suffix(stem) {
                        Some("") => !founder.is_separate,
                        prefix => prefix == Some(&format!("[{}] ", defined.space)),
                    };
                    is_ours && serial.pattern.has_stem(stem)
                })
            }
            (CounterKind::Serial, None) => false,
        };
        let generators = all.iter().filter(|(_, it)| counts_on_it(it)).map(|(own, _)| own.clone());
        let tag = (kind == CounterKind::Segment).then(|| crate::Name::Tag(name).to_string());
        tag.into_iter().chain(generators).collect()
    }
}

/// A store may give an item on two pages.
fn sort(counters: &mut Vec<Counter>) {
    counters.sort_unstable_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    counters.dedup_by(|a, b| (a.kind, &a.name) == (b.kind, &b.name));
}

fn find<'a>(sorted: &'a mut [Counter], kind: CounterKind, name: &str) -> Option<&'a mut Counter> {
    let at = sorted.binary_search_by(|it| (it.kind, it.name.as_str()).cmp(&(kind, name))).ok()?;
    Some(&mut sorted[at])
}
