//! The names of a store's keys.

use crate::store::CounterKind;

/// Holds the prefix that all of them begin with.
#[derive(Clone)]
pub struct Keys(pub String);

impl Keys {
    pub fn records(&self, group: &str) -> String {
        format!("{}:records:{group}", self.0)
    }

    /// A pattern for `SCAN` that matches the key of every group.
    pub fn all_records(&self) -> String {
        let escape = |c| if r"*?[]\".contains(c) { format!(r"\{c}") } else { String::from(c) };
        self.records("").chars().map(escape).collect::<String>() + "*"
    }

    pub fn counters(&self, kind: CounterKind) -> String {
        format!("{}:{}", self.0, kind.as_str())
    }

    pub fn barrier(&self) -> String {
        format!("{}:barrier", self.0)
    }

    pub fn format(&self) -> String {
        format!("{}:format", self.0)
    }

    pub fn seal(&self) -> String {
        format!("{}:sealed", self.0)
    }

    /// Where a seal puts `hash`, which is the key of a group or of counters.
    pub fn retired(&self, hash: &str) -> String {
        self.seal() + &hash[self.0.len()..]
    }
}
