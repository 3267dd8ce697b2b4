//! The table of the kinds of store, and finding one by a URL's scheme.

use std::path::PathBuf;
use std::sync::Arc;

use nivis_core::{Result, bail, error};

use super::{Access, Backend, Store};

/// What a kind of store gives the table.
pub(super) struct Driver {
    pub open: fn(&str, Access) -> Result<Arc<dyn Backend>>,
    /// The SQL that makes the tables for a URL, if it has any.
    pub schema: Option<fn(&str) -> Result<String>>,
}

struct Kind {
    /// The cargo feature that builds it.
    feature: &'static str,
    /// How its URLs begin.
    prefixes: &'static [&'static str],
    /// `None` in a build without the feature.
    driver: Option<Driver>,
}

macro_rules! kind {
    ($feature:literal, $prefixes:expr, $driver:expr) => {
        Kind {
            feature: $feature,
            prefixes: &$prefixes,
            #[cfg(feature = $feature)]
            driver: Some($driver),
            #[cfg(not(feature = $feature))]
            driver: None,
        }
    };
}

const KINDS: &[Kind] = &[
    kind!("sqlite", ["sqlite:"], super::sqlite::DRIVER),
    kind!("mysql", ["mysql://", "mariadb://"], super::sql::mysql::DRIVER),
    kind!("postgres", ["postgres://", "postgresql://"], super::sql::postgres::DRIVER),
    kind!("redis", ["redis://", "rediss://"], super::redis::DRIVER),
    kind!("zookeeper", ["zookeeper://"], super::zookeeper::DRIVER),
];

/// Opens the store that `url` names, making its tables if they are missing and it may.
pub fn open(url: &str) -> Result<Store> {
    open_for(url, Access::Write)
}

/// Opens the store that `url` names.
pub fn open_for(url: &str, access: Access) -> Result<Store> {
    (driver(url)?.open)(url.trim(), access).map(|backend| Store::with_access(backend, access))
}

/// The SQL that makes the tables of the store at `url`, or `None` if it has no tables. Only the
/// scheme and the option `table` are read, and nothing is opened.
pub fn schema(url: &str) -> Result<Option<String>> {
    driver(url)?.schema.map(|schema| schema(url.trim())).transpose()
}

fn driver(url: &str) -> Result<&'static Driver> {
    let (scheme, _) = split_scheme(url.trim())?;
    let is_ours = |prefix: &&str| prefix.split(':').next() == Some(&scheme);
    match KINDS.iter().find(|kind| kind.prefixes.iter().any(is_ours)) {
        Some(Kind { driver, feature, .. }) => driver.as_ref().ok_or_else(|| {
            error!(
                Config,
                "this build has no {scheme} store; enable the cargo feature {feature:?} of nivis"
            )
        }),
        None if scheme == "jdbc" => {
            bail!(Config, "the store URL begins with \"jdbc:\"; leave that out")
        }
        None => bail!(Config, "{scheme:?} is not a kind of store; {}", forms()),
    }
}

/// The scheme in lower case, and what follows its colon.
pub(super) fn split_scheme(url: &str) -> Result<(String, &str)> {
    let is_scheme = |s: &str| s.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-".contains(&b));
    match url.split_once(':') {
        Some((scheme, rest)) if scheme.len() > 1 && is_scheme(scheme) => {
            Ok((scheme.to_ascii_lowercase(), rest))
        }
        _ if url.contains(['@', '=']) => bail!(Config, "the store URL has no scheme; {}", forms()),
        _ => bail!(Config, "store {url:?} is not a URL; {}", forms()),
    }
}

fn forms() -> String {
    let prefixes: Vec<_> = KINDS.iter().flat_map(|kind| kind.prefixes).copied().collect();
    format!(
        "write sqlite:PATH, or another URL that begins with one of {}",
        prefixes[1..].join(", ")
    )
}

/// The URL of the embedded store that all of this user's processes share: `nivis/nivis.db` in the
/// user's data folder.
pub fn default_url() -> Result<String> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|p| p.is_absolute());
    let home = || std::env::home_dir().filter(|home| home.is_absolute());
    let folder = variable("XDG_DATA_HOME").or_else(|| match std::env::consts::OS {
        "windows" => variable("LOCALAPPDATA"),
        "macos" => Some(home()?.join("Library/Application Support")),
        _ => Some(home()?.join(".local/share")),
    });
    let path = folder.map(|folder| folder.join("nivis").join("nivis.db"));
    match path.as_deref().and_then(|path| path.to_str()) {
        Some(path) => Ok(format!("sqlite:{path}")),
        None => bail!(
            Config,
            "this user has no usable data folder for the embedded store; set HOME or \
             XDG_DATA_HOME, or name a store, like \"sqlite:/var/lib/nivis/nivis.db\""
        ),
    }
}
