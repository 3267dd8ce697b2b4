//! A progress bar on stderr, for runs that are long and watched.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A run that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a bar counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Ids,
    Bytes,
    /// A store's counters and records.
    Entries,
}

/// Clones share one bar, which is erased when the last is dropped.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    /// `None` if no bar is shown.
    show_at: Option<Instant>,
}

impl Progress {
    /// For a command that prints its result at the end.
    pub fn new(unit: Unit, total: Option<u64>) -> Self {
        let template = match (unit, total) {
            (Unit::Ids, _) => "{wide_bar} {human_pos}/{human_len} IDs, {eta} left",
            (Unit::Bytes, Some(_)) => "{wide_bar} {bytes}/{total_bytes} read, {eta} left {msg}",
            (Unit::Bytes, None) => "{spinner} {bytes} read, {bytes_per_sec} {msg}",
            (Unit::Entries, _) => "{spinner} {human_pos} counters and records, {elapsed}",
        };
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, show_at: io::stderr().is_terminal().then(|| Instant::now() + PATIENCE) }
    }

    /// For a command that prints as it goes. On a terminal that output is its own progress.
    pub fn beside_output(unit: Unit, total: Option<u64>) -> Self {
        let progress = Self::new(unit, total);
        let show_at = progress.show_at.filter(|_| !io::stdout().is_terminal());
        Self { show_at, ..progress }
    }

    /// For work that shows no bar.
    pub fn hidden() -> Self {
        Self { bar: ProgressBar::hidden(), show_at: None }
    }

    /// It reads the clock, so call it once for a batch and not for each item.
    pub fn advance(&self, amount: u64) {
        let Some(show_at) = self.show_at else { return };
        if self.bar.is_hidden() && Instant::now() >= show_at {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(amount);
    }

    /// Names the step that follows the counted work.
    pub fn step(&self, name: &'static str) {
        self.bar.set_message(name);
    }

    /// Counts from zero again, for the next part of the work.
    pub fn restart(&self) {
        self.bar.reset();
    }

    /// Writes a line to stderr without tearing the bar.
    pub fn say(&self, line: std::fmt::Arguments) {
        use io::Write;
        // With stderr closed there is nowhere left to complain.
        self.bar.suspend(|| drop(io::stderr().write_all(format!("{line}\n").as_bytes())));
    }
}
