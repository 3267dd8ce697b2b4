//! Cutoffs: what a store keeps of the periods that were pruned, in place of their counters.
//!
//! 1. A cutoff is in the standing, and in any witness's head, before a counter is removed.
//! 2. It only moves forward, and is never removed.
//! 3. It goes by the names of counters, so it holds for every serial that can print them.

use nivis_core::calendar::{Reset, YearStart};
use nivis_core::pattern::{Pattern, Purpose};
use nivis_core::{Date, Result, bail};
use serde::{Deserialize, Serialize};

/// Closes the periods of one pattern that end before a day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cutoff {
    /// What the names of the counters have before their stem.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    prefix: String,
    pattern: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reset: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    year_starts: Option<String>,
    /// The first day that is still open.
    pub before: Date,
}

impl Cutoff {
    pub fn new(prefix: String, pattern: &Pattern, before: Date) -> Self {
        let year_starts = Some(pattern.year_starts()).filter(|it| *it != YearStart::JANUARY);
        Self {
            prefix,
            pattern: pattern.to_string(),
            reset: pattern.reset().map(|reset| reset.to_string()),
            year_starts: year_starts.map(|start| start.to_string()),
            before,
        }
    }

    /// Whether it closes the serial counter `name`. One that cannot be read closes all that it might.
    pub fn covers(&self, name: &str) -> bool {
        let Some(stem) = name.strip_prefix(&self.prefix) else { return false };
        let Ok(pattern) = self.pattern() else { return true };
        pattern.end_of_stem(stem).is_some_and(|end| end <= self.before)
    }

    fn pattern(&self) -> Result<Pattern> {
        let starts = self.year_starts.as_deref().map_or(Ok(YearStart::JANUARY), YearStart::parse);
        let reset = self.reset.as_deref().map(Reset::parse).transpose()?;
        Ok(Pattern::parse(&self.pattern, Purpose::Serial)?.with_recorded(starts?, reset))
    }

    /// Adds it to `all`, in which each pattern has one cutoff: its latest. Returns that one.
    pub fn join(&self, all: &mut Vec<Self>) -> Self {
        match all.iter_mut().find(|it| Self { before: it.before, ..self.clone() } == **it) {
            Some(known) => {
                known.before = known.before.max(self.before);
                known.clone()
            }
            None => {
                all.push(self.clone());
                self.clone()
            }
        }
    }

    /// Refuses the serial counter `name` if any of `all` closes it.
    pub fn demand_open(all: &[Self], name: &str) -> Result<()> {
        if let Some(Self { before, .. }) = all.iter().find(|cutoff| cutoff.covers(name)) {
            bail!(
                InvalidInput,
                "the period of {name} was pruned, and is closed for good; use a date from {before} on"
            );
        }
        Ok(())
    }
}
