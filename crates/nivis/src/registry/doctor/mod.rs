//! What `nivis doctor` finds, by rehearsing a node.
//!
//! The stores are opened only to be read, each behind a stand-in that keeps writes in memory. Every
//! generator is then started and asked for an ID, by the code that a node runs. So whatever would
//! refuse a node refuses the rehearsal, in the same words. The IDs are dropped.

mod counters;
mod generators;
mod stores;

use nivis_core::Result;

use crate::Builder;

/// How much a [`Check`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Checked and sound.
    Ok,
    /// Deserves a look.
    Warning,
    /// A request would fail, or an ID could repeat.
    Failure,
}

/// One line of a [`Report`].
#[derive(Clone, Debug)]
pub struct Check {
    /// How much it matters.
    pub verdict: Verdict,
    /// What was checked, in a word or two.
    pub topic: &'static str,
    /// What was seen and, unless all is well, the remedy.
    pub message: String,
}

/// All that was checked.
#[derive(Debug, Default)]
pub struct Report {
    /// In the order in which they were made.
    pub checks: Vec<Check>,
    /// Whether a store was named, as opposed to the embedded default.
    pub store_is_named: bool,
    /// How many strict tags and live keys the store holds, if it could be read.
    pub strict_counters: Option<usize>,
    /// Failures that every generator would run into again.
    shared: Vec<String>,
}

impl Report {
    /// Adds a line, unless it only repeats a failure of the whole store.
    pub fn add(&mut self, verdict: Verdict, topic: &'static str, message: impl ToString) {
        let message = message.to_string();
        if !self.shared.iter().any(|cause| message.contains(cause)) {
            self.checks.push(Check { verdict, topic, message });
        }
    }

    fn add_shared(&mut self, topic: &'static str, cause: impl ToString) {
        self.add(Verdict::Failure, topic, cause.to_string());
        self.shared.push(cause.to_string());
    }

    fn has_failed_with(&self, cause: &str) -> bool {
        let is_it =
            |check: &Check| check.verdict == Verdict::Failure && check.message.contains(cause);
        self.checks.iter().any(is_it)
    }
}

impl Builder {
    /// Finds what would stop a node that starts the configured generators and those in `preload`,
    /// changing nothing. Only a bad configuration is an error.
    #[doc(hidden)]
    pub fn examine(self, preload: &[String]) -> Result<Report> {
        let nivis = self.rehearse()?;
        let mut report = Report { store_is_named: nivis.store_is_named(), ..Report::default() };
        let Some(clocks) = stores::examine(&nivis, &mut report)? else { return Ok(report) };
        if let Err(cause) = nivis.registry.context.leaf.check_trees() {
            report.add_shared("leaf", cause);
        }
        let outcome = generators::examine(&nivis, preload, &mut report);
        stores::report_clocks(&clocks, outcome.is_clock_refused, &mut report);
        if let Err(cause) = counters::examine(&nivis, &outcome.in_use, &mut report) {
            report.add(Verdict::Failure, "counter", cause);
        }
        report.strict_counters = nivis.count_strict_counters().ok();
        Ok(report)
    }
}
