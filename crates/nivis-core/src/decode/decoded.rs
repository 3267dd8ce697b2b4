//! What an ID says, and its JSON form.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::layout::Layout;
use crate::time::UnixMs;

/// The largest integer that every JSON parser keeps exact.
const MAX_JSON_NUMBER: u64 = (1 << 53) - 1;

/// What an ID says. It serialises as the object that `nivis decode --json` prints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoded {
    /// The ID, without any quotes or blanks that came with it.
    pub id: String,
    /// The preset, field list or kind that it was read as.
    pub layout: String,
    /// When it was made, if it holds a time.
    pub time: Option<UnixMs>,
    /// The precision of `time`: the ID was made less than this long after it.
    pub span_ms: i64,
    /// Its other parts, from the left.
    pub fields: Vec<(String, Value)>,
    /// The worker id, which is all worker fields read as one number, if it holds one.
    pub worker: Option<u64>,
    /// Reasons to distrust this ID or this reading of it.
    pub warnings: Vec<String>,
    /// Whether a warning says that it may have lost its last digits.
    pub looks_rounded: bool,
    /// Whether a warning says that its time cannot be right.
    pub implausible: bool,
    /// How it was read, and what holds for every ID of its layout.
    pub notes: Vec<String>,
    /// Whether the layout is a guess: nobody named one, and the shape does not settle it.
    pub assumed: bool,
    /// Other readings with a plausible time, if the layout is a guess.
    pub alternatives: Vec<Alternative>,
    /// The integer and its layout, if the ID is made of bit fields.
    #[doc(hidden)]
    pub bits: Option<(u64, Layout)>,
    /// Each warning and note again, after a stable code by which a page can translate it.
    #[doc(hidden)]
    pub remarks: Vec<(&'static str, String)>,
}

/// Another way to read an ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alternative {
    /// The preset or kind.
    pub layout: &'static str,
    /// The time that it gives.
    pub time: UnixMs,
}

impl Alternative {
    /// A reading by `layout`.
    #[doc(hidden)]
    pub fn new(layout: &'static str, time: UnixMs) -> Self {
        Self { layout, time }
    }
}

/// The value of a field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A number. In JSON it becomes a string from 2^53 on, where JavaScript would round it.
    Number(u64),
    /// A key, an address or random digits.
    Text(String),
}

impl Decoded {
    /// An explanation with nothing filled in yet.
    #[doc(hidden)]
    pub fn new(id: impl Into<String>, layout: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            layout: layout.into(),
            time: None,
            span_ms: 1,
            fields: Vec::new(),
            worker: None,
            warnings: Vec::new(),
            looks_rounded: false,
            implausible: false,
            notes: Vec::new(),
            assumed: false,
            alternatives: Vec::new(),
            bits: None,
            remarks: Vec::new(),
        }
    }

    /// Sets the time and its precision.
    #[must_use]
    #[doc(hidden)]
    pub fn with_time(self, time: UnixMs, span_ms: i64) -> Self {
        Self { time: Some(time), span_ms, ..self }
    }

    /// Sets the worker id.
    #[must_use]
    #[doc(hidden)]
    pub fn with_worker(self, worker: u64) -> Self {
        Self { worker: Some(worker), ..self }
    }

    /// Appends a field.
    #[must_use]
    #[doc(hidden)]
    pub fn with_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }

    /// Appends a warning.
    #[doc(hidden)]
    pub fn warn(&mut self, code: &'static str, warning: String) {
        self.remarks.push((code, warning.clone()));
        self.warnings.push(warning);
    }

    pub(super) fn note(&mut self, code: &'static str, note: String) {
        self.remarks.push((code, note.clone()));
        self.notes.push(note);
    }

    pub(super) fn warn_of_rounding(&mut self, warning: String) {
        self.looks_rounded = true;
        self.warn("rounded", warning);
    }

    /// Drops every warning.
    #[doc(hidden)]
    pub fn trust(&mut self) {
        let warnings = std::mem::take(&mut self.warnings);
        self.remarks.retain(|(_, text)| !warnings.contains(text));
        self.looks_rounded = false;
    }

    /// The field with this name.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number @ ..=MAX_JSON_NUMBER) => serializer.serialize_u64(*number),
            _ => serializer.collect_str(self),
        }
    }
}

impl Serialize for Alternative {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("layout", self.layout)?;
        map.serialize_entry("time", &self.time.to_string())?;
        map.end()
    }
}

struct Fields<'a>(&'a [(String, Value)]);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Serialize for Decoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("layout", &self.layout)?;
        map.serialize_entry("unix_ms", &self.time)?;
        map.serialize_entry("time", &self.time.map(|time| time.to_string()))?;
        map.serialize_entry("fields", &Fields(&self.fields))?;
        map.serialize_entry("warnings", &self.warnings)?;
        if !self.notes.is_empty() {
            map.serialize_entry("notes", &self.notes)?;
        }
        if self.assumed {
            map.serialize_entry("assumed", &true)?;
            map.serialize_entry("alternatives", &self.alternatives)?;
        }
        map.end()
    }
}
