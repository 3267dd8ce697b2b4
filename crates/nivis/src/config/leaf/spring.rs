//! What Spring makes of a properties file: it fills in placeholders such as `${NAME:default}`, and
//! takes a key in several spellings.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::properties::Properties;

/// How deep placeholders may refer to others. Only a circle goes so far.
const MAX_DEPTH: usize = 16;
/// How many placeholders one value may lead to, so that a small file cannot fill the memory.
const MAX_PLACEHOLDERS: usize = 256;

/// Gives the value of an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A value with its placeholders filled in.
#[derive(Debug, Default)]
pub(super) struct Filled {
    pub text: String,
    /// The names that had no value, and took their defaults.
    pub defaulted: Vec<String>,
    /// The names that had neither, or lead round in a circle. Their placeholders stay as written.
    pub unknown: Vec<String>,
    count: usize,
}

/// Where placeholders get their values: the environment first, and then the file.
pub(super) struct Sources<'a> {
    pub properties: Properties,
    pub environment: Environment<'a>,
    /// The file's keys that a placeholder has used.
    pub used: RefCell<BTreeSet<String>>,
}

impl<'a> Sources<'a> {
    pub fn new(properties: Properties, environment: Environment<'a>) -> Self {
        Self { properties, environment, used: RefCell::default() }
    }

    pub fn fill(&self, text: &str) -> Filled {
        let mut filled = Filled::default();
        filled.text = self.fill_at(0, text, &mut filled);
        filled
    }

    /// The variable for `name`, which for `db.user-name` may also be `DB_USER_NAME` or
    /// `DB_USERNAME`.
    pub fn variable(&self, name: &str) -> Option<String> {
        let dotless = name.replace('.', "_");
        let spellings = [name.to_owned(), dotless.replace('-', "_"), dotless.replace('-', "")];
        let is_name = |name: &&String| !name.is_empty() && !name.contains(['=', '\0']);
        spellings.iter().filter(is_name).find_map(|name| {
            (self.environment)(name).or_else(|| (self.environment)(&name.to_ascii_uppercase()))
        })
    }

    fn fill_at(&self, depth: usize, mut text: &str, filled: &mut Filled) -> String {
        let mut result = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some(end) = find_outside_braces(rest, '}')
        {
            let inside = &rest[..end];
            let value = self.value_of(depth, inside, filled);
            result.extend([before, &value.unwrap_or_else(|| format!("${{{inside}}}"))]);
            text = &rest[end + 1..];
        }
        result + text
    }

    /// The value of the placeholder that has `inside` between its braces.
    fn value_of(&self, depth: usize, inside: &str, filled: &mut Filled) -> Option<String> {
        let (name, default) = match find_outside_braces(inside, ':') {
            Some(at) => (&inside[..at], Some(&inside[at + 1..])),
            None => (inside, None),
        };
        filled.count += 1;
        if depth > MAX_DEPTH || filled.count > MAX_PLACEHOLDERS {
            filled.unknown.push(name.to_owned());
            return None;
        }
        let name = self.fill_at(depth + 1, name, filled);
        let found = self.variable(&name).or_else(|| {
            self.used.borrow_mut().insert(name.clone());
            self.properties.get(&name).map(|property| property.value.clone())
        });
        match (&found, default) {
            (Some(_), _) => {}
            (None, Some(_)) => filled.defaulted.push(name),
            (None, None) => filled.unknown.push(name),
        }
        Some(self.fill_at(depth + 1, found.as_deref().or(default)?, filled))
    }
}

fn find_outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        let is_found = depth == 0 && c == wanted;
        depth += i32::from(c == '{') - i32::from(c == '}');
        is_found
    })
}

/// Whether Spring takes `written` for `key`, which is in lower case. It ignores case, `-` and `_`.
pub(super) fn is_spelling(written: &str, key: &str) -> bool {
    written.replace(['-', '_'], "").eq_ignore_ascii_case(key)
}

#[cfg(test)]
mod tests {
    use super::super::properties::as_meant;
    use super::*;

    fn fill(text: &str) -> Filled {
        let file = "a=file\nb=<${a}>\nHOST=file\nwhich=a\nloop=${loop}${loop}${loop}";
        let environment = |name: &str| match name {
            "HOST" | "DB_USERNAME" => Some("env".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        Sources::new(as_meant(file.as_bytes()).unwrap(), &environment).fill(text)
    }

    #[test]
    fn placeholders_are_filled_as_spring_fills_them() {
        for (text, expected) in [
            ("${a}-${b}", "file-<file>"),
            ("${HOST:x}", "env"),
            ("${db.user-name}", "env"),
            ("${EMPTY:x}", ""),
            ("${NONE:}", ""),
            ("${NONE:jdbc:mysql://h:1/d}", "jdbc:mysql://h:1/d"),
            ("${NONE:${NOR:${a}}}!", "file!"),
            ("${${which}}", "file"),
            ("${NONE:{x}}", "{x}"),
            ("$a ${a", "$a ${a"),
        ] {
            let filled = fill(text);
            assert_eq!((&*filled.text, filled.unknown.len()), (expected, 0), "{text}");
        }
    }

    #[test]
    fn what_has_no_value_is_reported() {
        let filled = fill("${ONE:1}${TWO}");
        assert_eq!(filled.text, "1${TWO}");
        assert_eq!((filled.defaulted, filled.unknown), (vec!["ONE".into()], vec!["TWO".into()]));
        assert_eq!(fill("${loop}").unknown[0], "loop");
    }
}
