//! The stores that a configuration names. Each is opened, and checked for durability, on first use.

use std::sync::{Arc, Mutex, OnceLock};

use nivis_core::{Error, Result, bail, error};

use super::{Identity, Region, Standing, Watch, region};
use crate::config::{Secret, Section};
use crate::host::fork::Process;
use crate::host::wait::lock;
use crate::store::{Access, Observer, Settling, Severity, Store, anchor, default_url, open_for};

pub(crate) struct Stores {
    main: Lazy,
    windows: Option<Lazy>,
    /// `store_id`.
    id: Option<String>,
    region: Option<Region>,
    allow_lossy: bool,
    access: Access,
    is_rehearsal: bool,
    observer: Option<Observer>,
    process: Process,
}

#[derive(Default)]
struct Lazy {
    /// `None` is the embedded store in the user's data folder.
    url: Option<String>,
    given: Option<Store>,
    checked: Mutex<Option<Arc<Watch>>>,
    /// The same store, for those who must not wait while it is being opened.
    opened: OnceLock<Store>,
    /// Set once the store is known to be this node's region, or to be none if the node has none.
    admitted: OnceLock<()>,
}

impl Lazy {
    /// Connects without judging the store.
    fn connect(&self, access: Access) -> Result<Store> {
        match (&self.given, &self.url) {
            (Some(store), _) => Ok(store.clone()),
            (None, Some(url)) => open_for(url, access),
            (None, None) => open_for(&default_url()?, access),
        }
    }
}

impl Stores {
    /// Reads the top-level keys about stores. `given` takes the place of `store`.
    pub fn read(
        root: &mut Section<'_>,
        given: Option<Store>,
        observer: Option<Observer>,
        access: Access,
    ) -> Result<Self> {
        Ok(Self {
            main: Lazy { url: url(root, "store")?, given, ..Lazy::default() },
            windows: url(root, "window_store")?
                .map(|url| Lazy { url: Some(url), ..Lazy::default() }),
            id: root.parsed("store_id", parse_id)?,
            region: Region::read(root)?,
            access,
            is_rehearsal: false,
            allow_lossy: root.boolean("allow_lossy_store")?.unwrap_or(false),
            observer,
            process: Process::current(),
        })
    }

    /// Puts a stand-in before each store, which keeps the writes of generators in memory.
    pub fn rehearsed(self) -> Self {
        Self { is_rehearsal: true, ..self }
    }

    pub fn allows_lossy(&self) -> bool {
        self.allow_lossy
    }

    /// The store of counters and definitions.
    pub fn main(&self) -> Result<Store> {
        Ok(self.watch()?.store.clone())
    }

    /// The watch on the main store.
    pub fn watch(&self) -> Result<Arc<Watch>> {
        self.get(&self.main)
    }

    /// The store of windows, which is the main one unless `window_store` is set.
    pub fn windows(&self) -> Result<Store> {
        Ok(self.window_watch()?.store.clone())
    }

    /// The watch on the store of windows.
    pub fn window_watch(&self) -> Result<Arc<Watch>> {
        self.get(self.windows.as_ref().unwrap_or(&self.main))
    }

    /// Why no counter may be used, if the main store was marked when it was last read. Never waits.
    pub fn mark(&self) -> Option<Error> {
        let watch = self.main.checked.try_lock().ok()?.clone()?;
        watch.known().0.mark(&watch.store)
    }

    /// The identity that the configuration demands of the main store.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The region that the configuration names. Nothing is issued before [`admit`](Self::admit).
    pub fn region(&self) -> Option<Region> {
        self.region
    }

    /// Refuses to issue, or to make a counter, unless the main store is of this node's region, and
    /// with `windows` the window store too. A new store becomes that.
    pub fn admit(&self, windows: bool) -> Result<()> {
        let mut stores = vec![&self.main];
        if let Some(second) = &self.windows {
            // Both become a region together. After that, counters do without the window store.
            let is_undecided = self.region.is_some() && self.main.admitted.get().is_none();
            if windows
                || (is_undecided
                    && Identity::read(&self.main()?)?.and_then(|it| it.region).is_none())
            {
                stores.push(second);
            }
        }
        stores.retain(|lazy| lazy.admitted.get().is_none());
        let watches = stores.iter().map(|lazy| self.get(lazy)).collect::<Result<Vec<_>>>()?;
        region::admit(&watches, self.region, self.access)?;
        if self.access == Access::Write {
            stores.iter().for_each(|lazy| *lazy.admitted.get_or_init(|| ()));
        }
        Ok(())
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
        std::iter::once(&self.main).chain(&self.windows).map(|lazy| self.open(lazy)).collect()
    }

    /// The main store and any window store. Here `store_id` lets an emptied store through.
    pub fn for_recovery(&self) -> Result<(Store, Option<Store>)> {
        let main = self.main.connect(Access::Write)?;
        if let (Some(wanted), Some(_)) = (self.id(), Identity::read(&main)?) {
            Identity::demand(&main, wanted)?;
        }
        let windows = self.windows.as_ref().map(|lazy| self.open(lazy)).transpose()?;
        [&main].into_iter().chain(&windows).try_for_each(Standing::demand_open)?;
        Ok((main, windows))
    }

    /// The main store and any window store, even if they are sealed, half full or not durable.
    pub fn unwatched(&self, access: Access) -> Result<(Store, Option<Store>)> {
        let main = self.observed(self.main.connect(access)?);
        self.id().map(|wanted| Identity::demand(&main, wanted)).transpose()?;
        let windows = self.windows.as_ref().map(|lazy| lazy.connect(access)).transpose()?;
        Ok((main, windows.map(|store| self.observed(store))))
    }

    /// `store`, with its calls reported as those of the configured stores are.
    pub fn observed(&self, store: Store) -> Store {
        store.observed_by(self.observer.clone())
    }

    /// What settles the stores that are open now, when it is dropped.
    pub fn settling(&self) -> Settling {
        let stores = std::iter::once(&self.main).chain(&self.windows);
        Settling(stores.filter_map(|lazy| lazy.opened.get().cloned()).collect())
    }

    /// Looks at the identity first, so that a mistyped URL makes no file and no tables.
    fn open(&self, lazy: &Lazy) -> Result<Store> {
        if let Some(wanted) = self.id().filter(|_| std::ptr::eq(lazy, &self.main)) {
            Identity::demand(&lazy.connect(Access::Look)?, wanted)?;
        }
        lazy.connect(self.access)
    }

    /// Refuses a store that cannot do its job, or may forget what it acknowledged. A store that
    /// passes is held to the same standard on each connection that it makes later.
    pub fn check_durable(&self, store: &Store) -> Result<()> {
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
        if !self.allow_lossy {
            store.demand_durable();
        }
        Ok(())
    }

    fn get(&self, lazy: &Lazy) -> Result<Arc<Watch>> {
        self.process.check()?;
        let mut checked = lock(&lazy.checked);
        if let Some(watch) = &*checked {
            return Ok(watch.clone());
        }
        let (mut store, mut access) = (self.open(lazy)?, self.access);
        // If the standing cannot be read, the check that follows says why.
        if let Some(cause) = Standing::read(&store).ok().and_then(|read| read.0.closure(&store)) {
            return Err(cause);
        }
        if self.is_rehearsal {
            (store, access) = (store.rehearsed(), Access::Write);
            // Given here, so that nobody is told that a store was made. The watch meets any refusal.
            store.with_records().map(|it| Identity::new(it, None)?.write(it));
        }
        self.check_durable(&store)?;
        let watch = Watch::start(self.observed(store), access)?;
        lazy.opened.get_or_init(|| watch.store.clone());
        *checked = Some(watch.clone());
        drop(checked);
        // A refusal is given again to whoever would issue. Listing and looking work without it.
        if self.region.is_some()
            && let Err(refusal) = self.admit(!std::ptr::eq(lazy, &self.main))
        {
            tracing::debug!("{refusal}");
        }
        Ok(watch)
    }
}

fn parse_id(text: &str) -> Result<String> {
    let id = text.trim().to_ascii_lowercase();
    let is_id = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then_some(id).ok_or_else(|| {
        error!(Config, "{text:?} is not 16 hexadecimal digits; copy the id from `nivis store info`")
    })
}

/// A URL given as `KEY`, or kept out of the file through `KEY_env` or `KEY_file`.
fn url(root: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    let (url, given_by) = match (root.text(key)?, root.secret(key)?) {
        (Some(url), _) => (url.to_owned(), key.to_owned()),
        (None, Some(secret @ Secret::File(_))) => (secret.read()?, format!("{key}_file")),
        (None, Some(secret)) => (secret.read()?, format!("{key}_env")),
        (None, None) => return Ok(None),
    };
    let Some(folder) = root.folder_of(&given_by) else { return Ok(Some(url)) };
    anchor(&url, folder).map(Some).map_err(|problem| root.error(&given_by, problem))
}
