//! The entry point.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nivis_core::decode::{self, Decoded};
use nivis_core::layout::Layout;
use nivis_core::{Result, bail};

use super::{Actor, Change, Registry};
use crate::grant::window::home;
use crate::host::wait::{Wait, block_on};
use crate::kinds::Needs;
use crate::state::Identity;
use crate::store::Store;
use crate::{Builder, Config, Generator, Worker};

/// A start ends by its own limits, which for a busy worker id run to a whole window.
const UNTIL_STARTED: Duration = Duration::from_secs(1000 * 86_400);

/// A store and the generators on it. Clones share them.
///
/// Worker ids are given back when the last clone and the last handle are dropped, or on
/// [`close`](Self::close). Both wait for the store's answer.
#[derive(Clone)]
pub struct Nivis {
    pub(super) registry: Arc<Registry>,
    pub(super) configured: Arc<[String]>,
    pub(super) actor: Option<Arc<Actor>>,
}

impl Nivis {
    /// Opens the store at `url`, with the built-in generators.
    pub fn open(url: &str) -> Result<Self> {
        Self::builder().store(url).open()
    }

    /// Opens what a TOML file describes.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_config(Config::from_file(path)?)
    }

    /// Opens what `config` describes.
    pub fn from_config(config: Config) -> Result<Self> {
        Builder::from(config).open()
    }

    /// Sets one up in code.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The generator `name`, of whatever kind. The first call starts it, which blocks on the store
    /// and, if every worker id is taken, for up to a window or two minutes. It logs such a wait as
    /// it begins, and fails at once if no worker id would lapse in that time.
    pub fn generator(&self, name: &str) -> Result<Generator> {
        block_on(self.registry.generator(name, Wait::blocking(UNTIL_STARTED)))
    }

    /// Like [`generator`](Self::generator), but yields, and gives up after the timeout while the
    /// start goes on.
    pub async fn generator_async(&self, name: &str) -> Result<Generator> {
        self.registry.generator(name, Wait::yielding(self.registry.context.host.timeout)).await
    }

    /// The names that the configuration defines.
    #[doc(hidden)]
    pub fn configured(&self) -> &[String] {
        &self.configured
    }

    /// The name and kind of every configured and built-in generator.
    pub fn defined(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.registry.defined.iter().map(|(name, defined)| (name.as_str(), defined.kind))
    }

    /// The generators that have started, in any order.
    pub fn running(&self) -> Vec<Generator> {
        self.registry.running()
    }

    /// Explains an ID of the generator `name`, without starting it. A name that is neither
    /// configured nor built in is looked for in the store, which blocks.
    pub fn decode(&self, name: &str, id: &str) -> Result<Decoded> {
        let recipe = self.registry.define(name)?.recipe;
        // What cleaning removes, such as full-width brackets, may be part of a prefix or pattern.
        recipe.decode(&decode::clean(id)?).or_else(|error| recipe.decode(id.trim()).or(Err(error)))
    }

    /// The bit layout of the generator `name`, if it has one.
    pub fn layout(&self, name: &str) -> Result<Option<Layout>> {
        Ok(self.registry.define(name)?.recipe.layout().cloned())
    }

    /// Checks that the generator `name` could start now and agrees with what the store has recorded,
    /// without starting it or writing anything.
    pub fn check(&self, name: &str) -> Result<()> {
        self.registry.define(name)?.check(name, &self.registry.context)
    }

    /// The names of the generators that hold worker ids when they run.
    #[doc(hidden)]
    pub fn with_workers(&self) -> impl Iterator<Item = &str> {
        let defined = self.registry.defined.iter();
        defined.filter(|(_, d)| d.recipe.needs() == Needs::Windows).map(|(name, _)| name.as_str())
    }

    /// Those of [`with_workers`](Self::with_workers) that are `wanted`, in order, with one name for
    /// each space: its own, if such a generator has it.
    #[doc(hidden)]
    pub fn worker_spaces(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let mut spaces = std::collections::BTreeMap::new();
        for name in self.with_workers().filter(|name| wanted(name)) {
            let space = &self.registry.defined[name].space;
            if name == space || !spaces.contains_key(space) {
                spaces.insert(space, name.to_owned());
            }
        }
        std::collections::BTreeSet::from_iter(spaces.into_values()).into_iter().collect()
    }

    /// Every worker id that the store knows in the space of the generator `name`, in order. Claims
    /// nothing.
    pub fn workers(&self, name: &str) -> Result<Vec<Worker>> {
        let (defined, context) = (self.registry.define(name)?, &self.registry.context);
        if defined.recipe.needs() != Needs::Windows {
            let kind = defined.kind;
            bail!(InvalidInput, "generator {name:?} (kind {kind}) has no worker ids; name another");
        }
        Worker::all(&context.stores.windows()?, &defined.space, context.host.clock.wall())
    }

    /// Like [`adopt_window_store_from`](Self::adopt_window_store_from), for a caller who knows that
    /// no ID was dated ahead of the clock.
    #[doc(hidden)]
    pub fn adopt_window_store(&self) -> Result<()> {
        self.adopt_window_store_from(None, Some(Duration::ZERO)).map(drop)
    }

    /// Makes this configuration's window store the one that all nodes must use, and returns how
    /// many horizons it carried over. `from` is the URL of the old one. `ahead` says how far ahead
    /// of the clock IDs were dated, and is needed if the old one cannot be read.
    #[doc(hidden)]
    pub fn adopt_window_store_from(
        &self,
        from: Option<&str>,
        ahead: Option<Duration>,
    ) -> Result<usize> {
        let stores = &self.registry.context.stores;
        let main = stores.main()?;
        let old = main.with_records().map_or(Ok(None), Identity::of_window_store)?;
        let carried = home::adopt(stores, from, ahead)?;
        let change = Change::of_store("workers adopt-window-store").was(old.map(|it| it.store));
        self.record_made(Ok(main), change.becomes(stores.windows()?.describe()));
        Ok(carried)
    }

    /// Stops every generator for good and gives back its worker ids.
    pub fn close(&self) {
        self.registry.close();
    }

    /// Whether decoding an ID of the generator `name` may reverse a scramble.
    #[doc(hidden)]
    pub fn is_scrambled(&self, name: &str) -> bool {
        self.registry.defined.get(name).is_some_and(|defined| defined.recipe.is_scrambled())
    }

    /// The store of counters and definitions, opened if need be.
    #[doc(hidden)]
    pub fn store(&self) -> Result<Store> {
        self.registry.context.stores.main()
    }

    /// Which of Leaf's modes the configuration leaves on.
    #[doc(hidden)]
    pub fn leaf_modes(&self) -> crate::LeafModes {
        self.registry.context.leaf.modes
    }

    /// Whether a store was named, as opposed to the embedded default.
    #[doc(hidden)]
    pub fn store_is_named(&self) -> bool {
        self.registry.context.stores.is_named()
    }

    /// The store's URL as it was named, password and all.
    #[doc(hidden)]
    pub fn store_url(&self) -> Option<&str> {
        self.registry.context.stores.url()
    }

    /// New connections to the store and, if there is one, the window store, whatever their settings.
    #[doc(hidden)]
    pub fn connect_stores(&self) -> Vec<Result<Store>> {
        self.registry.context.stores.connect()
    }
}

impl fmt::Debug for Nivis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nivis").field("configured", &self.configured).finish_non_exhaustive()
    }
}
