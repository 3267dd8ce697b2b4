//! Turns a configuration into a [`Nivis`].

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nivis_core::Result;

use super::{Registry, Written, generators};
use crate::grant::range::Ranges;
use crate::host::Environment;
use crate::host::clock::{Clock, SystemClock};
use crate::host::fork::Process;
use crate::host::pool::Pool;
use crate::kinds::Context;
use crate::leaf::Leaf;
use crate::state::Stores;
use crate::store::{Access, Backend, Call, Observer, Store};
use crate::{Config, Nivis, Settings};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// Sets up a [`Nivis`] in code.
///
/// ```
/// use nivis::{Nivis, Settings};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let url = format!("sqlite:{}/ids.db", folder.path().display());
/// let nivis = Nivis::builder()
///     .store(&url)
///     .generator("web", Settings::kind("snowflake").set("layout", "js53"))
///     .open()?;
/// assert!(nivis.snowflake("web")?.next_id()? < 1 << 53);
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    config: Config,
    clock: Option<Arc<dyn Clock>>,
    given_store: Option<Store>,
    observer: Option<Observer>,
    only_looks: bool,
    is_rehearsal: bool,
}

impl From<Config> for Builder {
    fn from(config: Config) -> Self {
        Self { config, ..Self::default() }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("config", &self.config).finish_non_exhaustive()
    }
}

impl Builder {
    /// Names the store. The default is a SQLite file in the user's data folder.
    pub fn store(self, url: &str) -> Self {
        Self { config: self.config.set("store", url), ..self }
    }

    /// Names a second store, which must also grant every ID, so that either may lose writes. A new
    /// store gets it at once, and one in use by `nivis store sync`.
    pub fn witness(self, url: &str) -> Self {
        Self { config: self.config.set("witness", url), ..self }
    }

    /// Defines a generator, or redefines a built-in one.
    pub fn generator(self, name: &str, settings: Settings) -> Self {
        Self { config: self.config.set("generators", Settings::new().set(name, settings)), ..self }
    }

    /// With `false`, offers only configured generators and tags, and no built-in generator.
    pub fn builtins(self, builtins: bool) -> Self {
        Self { config: self.config.set("builtins", builtins), ..self }
    }

    /// Makes the store region `index` of `count`, counted from 0. Regions have separate stores, and
    /// share out all worker ids and counter values, so that no two of them issue the same ID.
    pub fn region(self, index: u32, count: u32) -> Self {
        let region = Settings::new().set("index", index).set("count", count);
        Self { config: self.config.set("region", region), ..self }
    }

    /// How long a call may wait without progress before it fails. The default is 5 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { config: self.config.set("timeout", timeout), ..self }
    }

    /// Replaces the system's clock. Generators then read it on every call, unless their `clock`
    /// setting says otherwise.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// Uses a store that is already open.
    #[doc(hidden)]
    pub fn with_store(self, backend: Arc<dyn Backend>) -> Self {
        Self { given_store: Some(Store::new(backend)), ..self }
    }

    /// Tells `observer` of each call to a store, how long it took, and whether it failed.
    #[doc(hidden)]
    pub fn observe_stores(
        self,
        observer: impl Fn(Call, Duration, bool) + Send + Sync + 'static,
    ) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Opens stores so that nothing is made in them, for a `Nivis` that only checks and lists.
    #[doc(hidden)]
    pub fn only_looking(self) -> Self {
        Self { only_looks: true, ..self }
    }

    /// Opens a `Nivis` whose writes stay in memory. Its IDs are not granted, and must be dropped.
    pub(super) fn rehearse(self) -> Result<Nivis> {
        Self { is_rehearsal: true, ..self.only_looking() }.open_lazily()
    }

    /// Checks the configuration and connects to the store.
    pub fn open(self) -> Result<Nivis> {
        let nivis = self.open_lazily()?;
        nivis.registry.context.stores.main()?;
        nivis.registry.context.stores.windows()?;
        Ok(nivis)
    }

    /// Checks the configuration, and connects only when a generator needs the store.
    pub fn open_lazily(self) -> Result<Nivis> {
        let mut root = self.config.root();
        let access = if self.only_looks { Access::Look } else { Access::Write };
        let stores = Stores::read(&mut root, self.given_store, self.observer, access)?;
        let stores = if self.is_rehearsal { stores.rehearsed() } else { stores };
        let host = Environment {
            is_rehearsal: self.is_rehearsal,
            timeout: root.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            clock_is_injected: self.clock.is_some(),
            clock: self.clock.unwrap_or_else(|| Arc::new(SystemClock)),
            process: Process::current(),
            leases: Arc::new(Pool::for_leases()),
            lookouts: Arc::new(Pool::for_lookouts()),
        };
        let leaf = Leaf::read(&mut root)?;
        if host.timeout.is_zero() {
            return Err(root.error("timeout", "0 leaves no time to ask the store; use 1ms or more"));
        }
        let ranges = Ranges::new(stores.region(), leaf.shares_tags);
        let context = Context { host, stores, ranges, leaf };
        let mut written = Written::new(&root, BTreeMap::new());
        let (defined, configured) = generators::read_all(&mut root, &context, &mut written)?;
        // The server reads these tables.
        root.table("server")?;
        root.table("clients")?;
        root.finish()?;
        let (context, live) = (Arc::new(context), Arc::default());
        let registry = Arc::new(Registry { context, defined, written, live });
        Ok(Nivis { registry, configured, actor: None })
    }
}
