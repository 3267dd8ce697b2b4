//! Keys and values, whether they came from a file or from code.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use nivis_core::{Result, bail, error};
use toml::de::{DeTable, DeValue};

/// A table of the configuration file, built in code. It takes the same keys and values.
///
/// ```
/// let events = nivis::Settings::kind("snowflake").set("layout", "leaf").set("lanes", 4);
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub key: String,
    pub value: Value,
    pub line: Option<usize>,
}

/// The value of one key. Make it with `into()` from text, a number, a duration, a list or a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Text, which includes durations and times.
    Text(String),
    /// A whole number.
    Integer(i128),
    /// `true` or `false`.
    Boolean(bool),
    /// A list.
    List(Vec<Value>),
    /// A nested table.
    Table(Settings),
}

impl Settings {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// The table of a generator of this kind.
    pub fn kind(kind: &str) -> Self {
        Self::new().set("kind", kind)
    }

    /// Sets a key. A table given for an existing table is merged into it.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        let mut value = value.into();
        if let Some(at) = self.entries.iter().position(|entry| entry.key == key)
            && let Value::Table(old) = self.entries.remove(at).value
            && let Value::Table(new) = value
        {
            let merged = new.entries.into_iter().fold(old, |all, e| all.set(&e.key, e.value));
            value = Value::Table(merged);
        }
        self.entries.push(Entry { key: key.to_owned(), value, line: None });
        self
    }

    /// `entries` in the order of their keys, and without their lines.
    pub(super) fn plain(entries: &[Entry]) -> Self {
        let plain = |entry: &Entry| {
            let value = match &entry.value {
                Value::Table(table) => Value::Table(Self::plain(&table.entries)),
                other => other.clone(),
            };
            Entry { key: entry.key.clone(), value, line: None }
        };
        let mut entries: Vec<_> = entries.iter().map(plain).collect();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        Self { entries }
    }

    /// The keys that only one of two plain tables has, or that have different values in them.
    pub(crate) fn keys_unlike(&self, other: &Self) -> Vec<String> {
        let both = self.entries.iter().chain(&other.entries);
        let unlike = both.filter(|it| !self.entries.contains(it) || !other.entries.contains(it));
        BTreeSet::from_iter(unlike.map(|entry| entry.key.clone())).into_iter().collect()
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        // The parser's own rendering quotes the line, which may hold a password.
        let table = DeTable::parse(text).map_err(|fault| {
            let line = line_of(text, fault.span().map_or(0, |span| span.start));
            let hint = if text
                .lines()
                .nth(line - 1)
                .is_some_and(|l| l.contains(['“', '”', '＝', '\u{a0}', '\u{3000}']))
            {
                "; type quotes, blanks and `=` as plain ASCII"
            } else {
                ""
            };
            error!(Config, "line {line}: not valid TOML: {}{hint}", fault.message())
        })?;
        Self::from_toml(table.get_ref(), text)
    }

    fn from_toml(table: &DeTable<'_>, text: &str) -> Result<Self> {
        let mut entries = Vec::new();
        for (key, value) in table {
            let line = line_of(text, key.span().start);
            let value = Value::from_toml(value.get_ref(), text, line)?;
            entries.push(Entry { key: key.get_ref().to_string(), value, line: Some(line) });
        }
        entries.sort_by_key(|entry| entry.line);
        Ok(Self { entries })
    }
}

fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Shows the keys alone, since a value may be a URL with a password.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.iter().map(|entry| &entry.key)).finish()
    }
}

impl Value {
    fn from_toml(value: &DeValue<'_>, text: &str, line: usize) -> Result<Self> {
        Ok(match value {
            DeValue::String(string) => Self::Text(string.to_string()),
            DeValue::Datetime(time) => Self::Text(time.to_string()),
            DeValue::Boolean(flag) => Self::Boolean(*flag),
            DeValue::Integer(number) => match i128::from_str_radix(number.as_str(), number.radix())
            {
                Ok(number) => Self::Integer(number),
                Err(_) => bail!(Config, "line {line}: this number is too large for any key"),
            },
            DeValue::Float(number) => bail!(
                Config,
                "line {line}: {number} is not a whole number; no key takes a fraction, and \
                 durations are written like \"1500ms\""
            ),
            DeValue::Array(items) => {
                let items = items.iter().map(|item| Self::from_toml(item.get_ref(), text, line));
                Self::List(items.collect::<Result<_>>()?)
            }
            DeValue::Table(table) => Self::Table(Settings::from_toml(table, text)?),
        })
    }
}

macro_rules! value_from {
    ($($source:ty),+ => |$value:ident| $make:expr) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $make
            }
        }
    )+};
}
value_from!(&str, String => |text| Self::Text(text.to_string()));
value_from!(i32, i64, u32, u64 => |number| Self::Integer(number.into()));
value_from!(bool => |flag| Self::Boolean(flag));
value_from!(Duration => |duration| Self::Text(format!("{}ms", duration.as_millis())));
value_from!(Settings => |table| Self::Table(table));

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
