//! Reads one table of the configuration, and says where and why a key is wrong.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nivis_core::error::nearest;
use nivis_core::time::parse_duration;
use nivis_core::{Error, Result, error};

use super::secret::Secret;
use super::settings::{Entry, Settings, Value};

/// Longer than any sensible wait, and short enough that sums of times cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(366 * 86_400);

/// A table being read. Ask for every key that it may hold, then call [`finish`](Self::finish).
pub struct Section<'a> {
    file: Option<&'a Path>,
    /// The dotted path, ending in a dot unless this is the root.
    prefix: String,
    entries: &'a [Entry],
    known: Vec<String>,
}

impl<'a> Section<'a> {
    pub(crate) fn new(file: Option<&'a Path>, prefix: String, settings: &'a Settings) -> Self {
        Self { file, prefix, entries: &settings.entries, known: Vec::new() }
    }

    /// An error about `key`, led by its file, line and full name.
    pub fn error(&self, key: &str, problem: impl Display) -> Error {
        let line = self.entries.iter().find(|entry| entry.key == key).and_then(|entry| entry.line);
        let place = match (self.file, line) {
            (Some(file), Some(line)) => format!("{}: line {line}: ", file.display()),
            (Some(file), None) => format!("{}: ", file.display()),
            (None, Some(line)) => format!("line {line}: "),
            (None, None) => String::new(),
        };
        error!(Config, "{place}{}{}: {problem}", self.prefix, key.escape_debug())
    }

    /// The keys that are present.
    pub fn keys(&self) -> Vec<&'a str> {
        self.entries.iter().map(|entry| entry.key.as_str()).collect()
    }

    /// Its keys and values, in a form that is the same wherever and in whatever order they stand.
    pub(crate) fn plain(&self) -> Settings {
        Settings::plain(self.entries)
    }

    /// A key of any type.
    pub fn value(&mut self, key: &str) -> Option<&'a Value> {
        self.known.push(key.to_owned());
        self.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    fn typed<T>(
        &mut self,
        key: &str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        let found = match value {
            Value::Text(_) => "text in quotes".to_owned(),
            Value::Integer(number) => number.to_string(),
            Value::Boolean(flag) => flag.to_string(),
            Value::List(_) => "a list".to_owned(),
            Value::Table(_) => "a table".to_owned(),
        };
        let mismatch = || self.error(key, format_args!("found {found}; write {expected}"));
        convert(value).map(Some).ok_or_else(mismatch)
    }

    /// Text.
    pub fn text(&mut self, key: &str) -> Result<Option<&'a str>> {
        self.typed(key, "text in quotes", |value| match value {
            Value::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// `true` or `false`.
    pub fn boolean(&mut self, key: &str) -> Result<Option<bool>> {
        self.typed(key, "true or false, without quotes", |value| match value {
            Value::Boolean(flag) => Some(*flag),
            _ => None,
        })
    }

    /// Text or a whole number, read by `parse`.
    pub fn parsed<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let text = self.typed(key, "text in quotes or a whole number", |value| match value {
            Value::Text(text) => Some(text.clone()),
            Value::Integer(number) => Some(number.to_string()),
            _ => None,
        })?;
        text.map(|text| parse(&text).map_err(|problem| self.error(key, problem))).transpose()
    }

    /// A whole number within `range`, in quotes or not.
    pub fn integer(&mut self, key: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        self.parsed(key, |text| {
            let (low, high) = (range.start(), range.end());
            let number = text.trim().parse().ok().filter(|number| range.contains(number));
            let text = text.escape_debug();
            number.ok_or_else(|| {
                error!(Config, "{text} does not fit; use a whole number from {low} to {high}")
            })
        })
    }

    /// A duration such as `"60s"`.
    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, |text| match parse_duration(text)? {
            duration if duration <= MAX_DURATION => Ok(duration),
            _ => Err(error!(Config, "{text} is too long; use at most 366d")),
        })
    }

    /// One of a few words, in any case.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.parsed(key, |text| {
            let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
            chosen.map(|(_, value)| *value).ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                error!(Config, "{text:?} is not a choice; use one of {}", words.join(", "))
            })
        })
    }

    /// A path. A relative one starts at the folder of the configuration file.
    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        let folder = self.file.and_then(Path::parent).unwrap_or(Path::new(""));
        Ok(self.text(key)?.map(|path| folder.join(path)))
    }

    /// The folder of the configuration file, if `key` was written in one. A pipe lies in no folder.
    pub(crate) fn folder_of(&self, key: &str) -> Option<&'a Path> {
        self.entries.iter().find(|entry| entry.key == key)?.line?;
        let is_stream = |file: &Path| {
            !file.is_file()
                || ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|s| file.starts_with(s))
        };
        self.file.filter(|file| !is_stream(file))?.parent()
    }

    /// The secret that `NAME_env` or `NAME_file` points at. It is not read yet.
    pub fn secret(&mut self, name: &str) -> Result<Option<Secret>> {
        let (env_key, file_key) = (format!("{name}_env"), format!("{name}_file"));
        match (self.text(&env_key)?, self.path(&file_key)?) {
            (Some(_), Some(_)) => {
                Err(self.error(&file_key, format!("set this or {env_key}, not both")))
            }
            (Some(variable), None) => Ok(Some(Secret::Variable(variable.to_owned()))),
            (None, file) => Ok(file.map(Secret::File)),
        }
    }

    /// A nested table.
    pub fn table(&mut self, key: &str) -> Result<Option<Section<'a>>> {
        let (file, prefix) = (self.file, format!("{}{}.", self.prefix, key.escape_debug()));
        self.typed(key, "a table", |value| match value {
            Value::Table(table) => Some(Section::new(file, prefix, table)),
            _ => None,
        })
    }

    /// Refuses a key that nobody asked for, naming the nearest one that somebody did.
    pub fn finish(&self) -> Result<()> {
        let Some(entry) = self.entries.iter().find(|entry| !self.known.contains(&entry.key)) else {
            return Ok(());
        };
        let advice = match nearest(&entry.key, self.known.iter().map(String::as_str)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the keys here are {}", self.known.join(", ")),
        };
        Err(self.error(&entry.key, format_args!("unknown key; {advice}")))
    }
}
