//! The paths inside a store's URL. A relative one that a configuration file gives starts at that
//! file's folder, so that the file names one store from wherever it is used.
//!
//! The first release started at the working folder. What lies only there is therefore still found,
//! since opening a new, empty store in its place would repeat IDs.

use std::fs::canonicalize;
use std::path::{Path, PathBuf};

use nivis_core::{Result, bail, error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::kinds::split_scheme;
use super::url::{decode, split_query};
use super::{Access, Store, is_unused, open_for};

/// The options whose values are paths, in every spelling.
const FILE_OPTIONS: [&str; 14] = [
    "password_file",
    "old_password_file",
    "sentinel_password_file",
    "ssl_ca",
    "ssl-ca",
    "sslrootcert",
    "ssl_cert",
    "ssl-cert",
    "sslcert",
    "ssl_key",
    "ssl-key",
    "sslkey",
    "passfile",
    "socket",
];

/// `sslrootcert=system` names no file. It is libpq's way to ask for the system's authorities.
fn is_path(key: &str, value: &str) -> bool {
    FILE_OPTIONS.contains(&key) && (key, value) != ("sslrootcert", "system")
}

/// The options whose values are secrets.
const SECRET_OPTIONS: [&str; 3] = ["password", "old_password", "sentinel_password"];

/// What is escaped in a path that people will read.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The path and the options in what follows `sqlite:`.
pub(super) fn split_sqlite(rest: &str) -> (&str, &str) {
    let rest = rest.strip_prefix("//").unwrap_or(rest);
    let is_query = |query: &str| query.contains('=') && !query.contains('/');
    rest.rsplit_once('?').filter(|(_, query)| is_query(query)).unwrap_or((rest, ""))
}

/// `url` as it is meant by a configuration file in `folder`. What is wrong with the URL itself is
/// left for the store to explain.
pub(crate) fn anchor(url: &str, folder: &Path) -> Result<String> {
    let Ok((scheme, rest)) = split_scheme(url.trim()) else { return Ok(url.to_owned()) };
    if scheme == "sqlite" {
        let (path, query) = split_sqlite(rest);
        if matches!(path, "" | ":memory:") || path.starts_with("~/") || Path::new(path).has_root() {
            return Ok(url.to_owned());
        }
        let mark = if query.is_empty() { "" } else { "?" };
        return Ok(format!("sqlite:{}{mark}{query}", text(find_store(path, folder)?)?));
    }
    let (place, query) = split_query(rest.strip_prefix("//").unwrap_or(rest));
    if query.is_empty() || !rest.starts_with("//") {
        return Ok(url.to_owned());
    }
    let options = query.split('&').map(|option| match option.split_once('=') {
        Some((key, value)) if is_path(key, value) => {
            let (beside, working) = candidates(&decode(value)?, folder)?;
            let path = text(if working.exists() && !beside.exists() { working } else { beside })?;
            Ok(format!("{key}={}", utf8_percent_encode(&path, NON_ALPHANUMERIC)))
        }
        _ => Ok(option.to_owned()),
    });
    Ok(format!("{scheme}://{place}?{}", options.collect::<Result<Vec<_>>>()?.join("&")))
}

/// A URL that names `store`, which was opened from `url`, from any folder. It has no secret, and
/// keeps every other option, since some of them choose among the stores of one server.
pub(crate) fn public_url(url: &str, store: &Store) -> Result<String> {
    let (scheme, rest) = split_scheme(url.trim())?;
    let (_, query) = match scheme.as_str() {
        "sqlite" => split_sqlite(rest),
        _ => split_query(rest.strip_prefix("//").unwrap_or(rest)),
    };
    let (mut public, mut mark) = (store.describe(), '?');
    let options = query.split('&').filter_map(|option| option.split_once('='));
    for (key, value) in options.filter(|(key, _)| !SECRET_OPTIONS.contains(key)) {
        let mut value = value.to_owned();
        if is_path(key, &value) {
            let (_, path) = candidates(&decode(&value)?, Path::new(""))?;
            value = utf8_percent_encode(&text(path)?, ESCAPED).to_string();
        }
        public += &format!("{mark}{key}={value}");
        mark = '&';
    }
    Ok(public)
}

fn find_store(path: &str, folder: &Path) -> Result<PathBuf> {
    let (beside, working) = candidates(path, folder)?;
    let (first, second) = (beside.display(), working.display());
    let is_working = match (canonicalize(&beside), canonicalize(&working)) {
        (Ok(one), Ok(other)) if one == other || holds_nothing(&other) => false,
        (Ok(one), Ok(_)) if !holds_nothing(&one) => bail!(
            Config,
            "{path:?} could be {first}, beside this file, or {second}, in the working folder, and \
             both exist; stop the processes that use either, write the absolute path of the one to \
             keep, and raise each of its counters to the other's with `nivis counter raise`"
        ),
        (_, found) => found.is_ok(),
    };
    if !is_working {
        return Ok(beside);
    }
    tracing::warn!(
        "the store {second} is found only from this working folder, and from any other a new one \
         would be made, which repeats IDs; write \"sqlite:{second}\" in the configuration file"
    );
    Ok(working)
}

/// Whether a SQLite store is known to be unused, as one is that a listing made in passing.
fn holds_nothing(file: &Path) -> bool {
    // The option keeps a `?` in the file's name from being read as the start of options.
    let store =
        file.to_str().map(|file| open_for(&format!("sqlite:{file}?timeout=10s"), Access::Look));
    store.is_some_and(|store| store.and_then(|store| is_unused(&store)) == Ok(true))
}

/// Where `path` leads from `folder`, and where from the working folder.
fn candidates(path: &str, folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let beside = std::path::absolute(folder.join(path))
        .map_err(|cause| error!(Config, "cannot find {path:?}: {cause}").caused_by(cause))?;
    let working = std::path::absolute(path).unwrap_or_else(|_| beside.clone());
    Ok((beside, working))
}

fn text(path: PathBuf) -> Result<String> {
    path.into_os_string().into_string().map_err(|path| {
        error!(Config, "the path {path:?} is not UTF-8; write an absolute path that is")
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_relative_paths_start_at_the_folder() {
        let anchored = |url| anchor(url, Path::new("/etc/a&b")).unwrap();
        assert_eq!(anchored("sqlite:ids.db"), "sqlite:/etc/a&b/ids.db");
        assert_eq!(anchored("sqlite://x/ids.db?timeout=1s"), "sqlite:/etc/a&b/x/ids.db?timeout=1s");
        assert_eq!(
            anchored("redis://:wh?t@db?prefix=ca&ssl-ca=c%20a"),
            "redis://:wh?t@db?prefix=ca&ssl-ca=%2Fetc%2Fa%26b%2Fc%20a"
        );
        // Tests run in the crate's folder, so this file lies only in the working one.
        assert!(!anchored("mysql://db?password_file=Cargo.toml").contains("%2Fa%26b"));
        for same in ["sqlite:/ids.db", "sqlite:~/ids.db", "sqlite::memory:", "mysql://db", "ids.db"]
        {
            assert_eq!(anchored(same), same);
        }
    }
}
