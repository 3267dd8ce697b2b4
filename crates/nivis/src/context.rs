//! What generators share: the stores, opened on first use, the clock and the deadline.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nivis_core::{Result, bail, error};

use crate::clock::Clock;
use crate::counter::Counters;
use crate::fork::Process;
use crate::leaf::Leaf;
use crate::store::{self, Observer, Severity, Store};
use crate::wait::lock;

pub(crate) struct Context {
    pub main: LazyStore,
    pub windows: Option<LazyStore>,
    pub allow_lossy_store: bool,
    pub clock: Arc<dyn Clock>,
    pub clock_is_injected: bool,
    pub timeout: Duration,
    pub process: Process,
    pub counters: Counters,
    pub leaf: Leaf,
}

/// A store that is opened, and checked for durability, when first needed.
#[derive(Default)]
pub(crate) struct LazyStore {
    /// `None` is the embedded store in the user's data folder.
    pub url: Option<String>,
    pub given: Option<Store>,
    observer: Option<Observer>,
    checked: Mutex<Option<Store>>,
}

impl LazyStore {
    pub fn new(url: Option<String>, given: Option<Store>, observer: Option<Observer>) -> Self {
        Self { url, given, observer, checked: Mutex::default() }
    }

    /// Connects without judging the store.
    pub fn connect(&self) -> Result<Store> {
        match (&self.given, &self.url) {
            (Some(store), _) => Ok(store.clone()),
            (None, Some(url)) => store::open(url),
            (None, None) => store::open(&store::default_url()?),
        }
    }

    fn get(&self, allow_lossy: bool) -> Result<Store> {
        let mut checked = lock(&self.checked);
        if let Some(store) = &*checked {
            return Ok(store.clone());
        }
        let store = self.connect()?;
        for finding in store.inspect()? {
            let (name, message) = (store.describe(), finding.message);
            match finding.severity {
                Severity::Ok => {}
                Severity::Failure => bail!(Store, "{name} cannot be used: {message}"),
                Severity::Lossy if !allow_lossy => bail!(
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

impl Context {
    /// The store of counters and definitions.
    pub fn store(&self) -> Result<Store> {
        self.process.check()?;
        self.main.get(self.allow_lossy_store)
    }

    /// The store of windows, which is the main one unless `window_store` is set.
    pub fn window_store(&self) -> Result<Store> {
        self.process.check()?;
        self.windows.as_ref().unwrap_or(&self.main).get(self.allow_lossy_store)
    }
}

/// 64 bits from the operating system.
pub(crate) fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| {
        error!(Unavailable, "the system gave no random bits: {cause}").caused_by(cause)
    })
}
