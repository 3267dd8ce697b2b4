//! The stores that a configuration names. Each is opened, and checked for durability, on first use.

use std::sync::{Arc, Mutex, OnceLock};

use nivis_core::{Error, Result, bail, error};

use super::witness::{self, End, Head, HeadState, Intent, Levelled, Pair, Role};
use super::{Identity, Region, Standing, Watch, durability, region};
use crate::config::{Secret, Section};
use crate::host::fork::Process;
use crate::host::log;
use crate::host::wait::lock;
use crate::store::{Access, Observer, Settling, Store, anchor, default_url, open_for};

pub(crate) struct Stores {
    main: Lazy,
    windows: Option<Lazy>,
    /// The witness's URL.
    witness: Option<String>,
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
    /// Held while the store is being opened.
    opening: Mutex<()>,
    opened: OnceLock<Arc<Watch>>,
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
            witness: url(root, "witness")?,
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
        let Some(windows) = &self.windows else { return self.watch() };
        // A window store is paired with a witness only after its main store is.
        if self.has_witness() && self.is_main_again(windows)? {
            return self.watch();
        }
        self.get(windows)
    }

    /// Why no counter may be used, if the main store was marked when it was last read. Never waits.
    pub fn mark(&self) -> Option<Error> {
        let watch = self.main.opened.get()?;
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
        let watch = |lazy: &&Lazy| match self.role(lazy) {
            Role::Main => self.watch(),
            Role::Windows => self.window_watch(),
        };
        let watches = stores.iter().map(watch).collect::<Result<Vec<_>>>()?;
        region::admit(&watches, self.region, self.access)?;
        if self.access == Access::Write {
            stores.iter().for_each(|lazy| *lazy.admitted.get_or_init(|| ()));
        }
        Ok(())
    }

    pub fn has_window_store(&self) -> bool {
        self.windows.is_some()
    }

    pub fn has_witness(&self) -> bool {
        self.witness.is_some()
    }

    /// A new connection to the witness, whatever its settings.
    pub fn connect_witness(&self, access: Access) -> Option<Result<Store>> {
        self.witness.as_deref().map(|url| open_for(url, access).map(|store| self.observed(store)))
    }

    /// How many losses of `end` this process has mended. Never waits.
    pub fn mended(&self, end: End) -> u64 {
        let watches = self.all().filter_map(|lazy| lazy.opened.get());
        watches.filter_map(|watch| Some(watch.pair()?.mended(end))).sum()
    }

    /// Brings each store level with the witness.
    pub fn sync(&self, intent: Intent) -> Result<Levelled> {
        let mut levelled = Levelled::default();
        for lazy in self.all() {
            if self.role(lazy) == Role::Windows && self.is_main_again(lazy)? {
                continue;
            }
            let store = self.observed(self.open(lazy)?);
            Standing::demand_open(&store)?;
            let Some(pair) = self.pair(self.role(lazy), store)? else {
                bail!(Config, "no witness is configured; set `witness` to a second store's URL");
            };
            levelled += pair.sync(intent)?;
        }
        Ok(levelled)
    }

    /// Brings `store` level with the witness, if one is configured, though it may not be open yet.
    pub fn level(&self, store: &Store, role: Role) -> Result<()> {
        self.pair(role, store.clone())?.map(|pair| pair.sync(Intent::Serve)).transpose().map(drop)
    }

    /// Lets each store grant without a witness. Says whether it had one. A witness that is configured
    /// first mends them.
    pub fn remove_witness(&self) -> Result<bool> {
        // A store that has gone back may no longer name the witness that knows its latest grants.
        let (standing, _) = Standing::read(&self.unwatched(Access::Look)?.0)?;
        let is_ahead = self.ready_head()?.is_some_and(|head| head.generation > standing.generation);
        if is_ahead || (self.has_witness() && standing.witness.is_some()) {
            self.sync(Intent::Add { writers_stopped: true })?;
        }
        let (main, windows) = self.unwatched(Access::Write)?;
        let witness = self.connect_witness(Access::Write).transpose()?;
        let mut had_one = false;
        for (store, role) in [(Some(main), Role::Main), (windows, Role::Windows)] {
            let Some(store) = store else { continue };
            Standing::demand_open(&store)?;
            had_one |= witness::remove(&store, witness.as_ref(), role)?;
            if let Err(cause) = self.check_durable(&store, None) {
                log!(warn, "nodes will now refuse it: {cause}");
            }
        }
        Ok(had_one)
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
        self.all().map(|lazy| self.open(lazy)).collect()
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
        if let Some(wanted) = self.id()
            && !self.is_rebuilt(&main)?
        {
            Identity::demand(&main, wanted)?;
        }
        let windows = self.windows.as_ref().map(|lazy| lazy.connect(access)).transpose()?;
        Ok((main, windows.map(|store| self.observed(store))))
    }

    /// `store`, with its calls reported as those of the configured stores are.
    pub fn observed(&self, store: Store) -> Store {
        store.observed_by(self.observer.clone())
    }

    /// What settles the stores that are open now, when it is dropped.
    pub fn settling(&self) -> Settling {
        Settling(self.all().filter_map(|lazy| Some(lazy.opened.get()?.store.clone())).collect())
    }

    fn all(&self) -> impl Iterator<Item = &Lazy> {
        std::iter::once(&self.main).chain(&self.windows)
    }

    fn role(&self, lazy: &Lazy) -> Role {
        if std::ptr::eq(lazy, &self.main) { Role::Main } else { Role::Windows }
    }

    /// Whether `window_store` is only another name for the main store, which this opens.
    fn is_main_again(&self, windows: &Lazy) -> Result<bool> {
        let ours = Identity::read(&self.main()?)?.map(|identity| identity.token);
        Ok(windows.opened.get().is_none()
            && Identity::read(&windows.connect(Access::Look)?)?.map(|it| it.token) == ours)
    }

    /// The witness's head for the main store, if it has one that is ready.
    pub fn ready_head(&self) -> Result<Option<Head>> {
        let Some(witness) = self.connect_witness(Access::Look).transpose()? else {
            return Ok(None);
        };
        Ok(Head::read(&witness, Role::Main)?.filter(|head| head.state == HeadState::Ready))
    }

    /// Whether `main` has been emptied, and the witness will make it the store that `store_id` names.
    fn is_rebuilt(&self, main: &Store) -> Result<bool> {
        if Identity::read(main)?.map(|identity| identity.token) == self.id {
            return Ok(false);
        }
        let head = self.ready_head()?.filter(|head| self.id() == Some(&head.identity.token));
        head.map_or(Ok(false), |head| Ok(head.identity_of(main)?.is_none()))
    }

    /// Looks at the identity first, so that a mistyped URL makes no file and no tables.
    fn open(&self, lazy: &Lazy) -> Result<Store> {
        if let Some(wanted) = self.id().filter(|_| self.role(lazy) == Role::Main) {
            let main = lazy.connect(Access::Look)?;
            if !self.is_rebuilt(&main)? {
                Identity::demand(&main, wanted)?;
            }
        }
        lazy.connect(self.access)
    }

    /// Refuses a store, or a store and its witness, that cannot keep grants.
    pub fn check_durable(&self, store: &Store, witness: Option<&Store>) -> Result<()> {
        durability::check(store, witness, self.allow_lossy)
    }

    /// `store` with its witness, both checked, if one is configured.
    fn pair(&self, role: Role, store: Store) -> Result<Option<Arc<Pair>>> {
        let Some(mut witness) = self.connect_witness(self.access).transpose()? else {
            return Ok(None);
        };
        if self.is_rehearsal {
            witness = witness.rehearsed();
        }
        self.check_durable(&store, Some(&witness))?;
        let id = match role {
            Role::Main => self.id.clone(),
            Role::Windows => Identity::of_window_store(&self.main()?)?.map(|it| it.token),
        };
        Ok(Some(Arc::new(Pair::new(store, witness, role, id))))
    }

    fn get(&self, lazy: &Lazy) -> Result<Arc<Watch>> {
        self.process.check()?;
        let opening = lock(&lazy.opening);
        if let Some(watch) = lazy.opened.get() {
            return Ok(watch.clone());
        }
        let (mut store, mut access) = (self.open(lazy)?, self.access);
        // If the standing cannot be read, the check that follows says why.
        let standing = Standing::read(&store).map(|read| read.0).unwrap_or_default();
        standing.closure(&store).map_or(Ok(()), Err)?;
        if self.is_rehearsal {
            (store, access) = (store.rehearsed(), Access::Write);
            // Given here, so that nobody is told that a store was made. The watch meets any refusal.
            if self.ready_head()?.is_none() {
                store.with_records().map(|it| Identity::new(it, None)?.write(it));
            }
        }
        store = self.observed(store);
        let pair = match access {
            Access::Write => self.pair(self.role(lazy), store.clone())?,
            Access::Look => None,
        };
        match &pair {
            Some(pair) => {
                pair.agree(Intent::Serve)?;
                // Grants are safe without this, and a process that runs on tries again.
                if let Err(cause) = pair.look().and_then(|look| pair.tend(&look)) {
                    log!(warn, "the store and its witness may not be level: {cause}");
                }
                store = pair.layered();
            }
            None if access == Access::Look && standing.witness.is_some() => {}
            None => {
                standing.lack_of_witness(&store).map_or(Ok(()), Err)?;
                self.check_durable(&store, None)?;
            }
        }
        let watch = Watch::start(store, pair, access)?;
        lazy.opened.get_or_init(|| watch.clone());
        drop(opening);
        // A refusal is given again to whoever would issue. Listing and looking work without it.
        if self.region.is_some()
            && let Err(refusal) = self.admit(self.role(lazy) == Role::Windows)
        {
            log!(debug, "{refusal}");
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
