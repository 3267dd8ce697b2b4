//! The stores that a configuration names. Each is opened, and checked for durability, on first use.

use std::sync::Mutex;

use nivis_core::{Result, bail};

use super::{Observer, Severity, Store, default_url, open};
use crate::config::Section;
use crate::host::fork::Process;
use crate::host::wait::lock;

pub(crate) struct Stores {
    main: Lazy,
    windows: Option<Lazy>,
    allow_lossy: bool,
    observer: Option<Observer>,
    process: Process,
}

#[derive(Default)]
struct Lazy {
    /// `None` is the embedded store in the user's data folder.
    url: Option<String>,
    given: Option<Store>,
    checked: Mutex<Option<Store>>,
}

impl Lazy {
    /// Connects without judging the store.
    fn connect(&self) -> Result<Store> {
        match (&self.given, &self.url) {
            (Some(store), _) => Ok(store.clone()),
            (None, Some(url)) => open(url),
            (None, None) => open(&default_url()?),
        }
    }
}

impl Stores {
    /// Reads the top-level keys about stores. `given` takes the place of `store`.
    pub fn read(
        root: &mut Section<'_>,
        given: Option<Store>,
        observer: Option<Observer>,
    ) -> Result<Self> {
        Ok(Self {
            main: Lazy { url: url(root, "store")?, given, ..Lazy::default() },
            windows: url(root, "window_store")?
                .map(|url| Lazy { url: Some(url), ..Lazy::default() }),
            allow_lossy: root.boolean("allow_lossy_store")?.unwrap_or(false),
            observer,
            process: Process::current(),
        })
    }

    /// The store of counters and definitions.
    pub fn main(&self) -> Result<Store> {
        self.get(&self.main)
    }

    /// The store of windows, which is the main one unless `window_store` is set.
    pub fn windows(&self) -> Result<Store> {
        self.get(self.windows.as_ref().unwrap_or(&self.main))
    }

    pub fn has_window_store(&self) -> bool {
        self.windows.is_some()
    }

    /// The main store's URL as it was named, password and all.
    pub fn url(&self) -> Option<&str> {
        self.main.url.as_deref()
    }

    /// Whether the main store was named, as opposed to the embedded default.
    pub fn is_named(&self) -> bool {
        self.main.url.is_some() || self.main.given.is_some()
    }

    /// A new connection to each store, whatever its settings.
    pub fn connect(&self) -> Vec<Result<Store>> {
        std::iter::once(&self.main).chain(&self.windows).map(Lazy::connect).collect()
    }

    fn get(&self, lazy: &Lazy) -> Result<Store> {
        self.process.check()?;
        let mut checked = lock(&lazy.checked);
        if let Some(store) = &*checked {
            return Ok(store.clone());
        }
        let store = lazy.connect()?;
        for finding in store.inspect()? {
            let (name, message) = (store.describe(), finding.message);
            match finding.severity {
                Severity::Ok => {}
                Severity::Failure => bail!(Store, "{name} cannot be used: {message}"),
                Severity::Lossy if !self.allow_lossy => bail!(
                    Store,
                    "{name} may forget what it acknowledged, which would repeat IDs: {message} \
                     (`allow_lossy_store = true` accepts the risk)"
                ),
                _ => tracing::warn!("{name}: {message}"),
            }
        }
        let store = store.observed_by(self.observer.clone());
        Ok(checked.insert(store).clone())
    }
}

/// A URL given as `KEY`, or kept out of the file through `KEY_env` or `KEY_file`.
fn url(root: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    match (root.text(key)?, root.secret(key)?) {
        (Some(url), _) => Ok(Some(url.to_owned())),
        (None, secret) => secret.map(|secret| secret.read()).transpose(),
    }
}
