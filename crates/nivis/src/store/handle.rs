//! An open store as the rest of nivis sees it. Every call passes through [`Store::call`], so that
//! errors name the store, a forked child is refused, and the server can time the call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis_core::time::UnixMs;
use nivis_core::{Error, ErrorKind, Result, bail};

use super::{Access, Backend, Finding};

/// The longest serial counter name, record group or record key, in bytes.
pub const MAX_KEY_BYTES: usize = 512;

/// What a call to a store is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Reading a record, a counter or the time.
    Read,
    /// Writing a record, as in a claim, a renewal or a release.
    Swap,
    /// Taking a range from a counter.
    Advance,
    /// Making, raising or deleting a counter.
    Admin,
}

/// Is told of each call, how long it took, and whether it failed.
pub(crate) type Observer = Arc<dyn Fn(Call, Duration, bool) + Send + Sync>;

/// An open store. Clones share it. Its calls on records are in `records.rs`, and those on counters
/// in `counters.rs`.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    /// The process that opened it.
    pid: u32,
    observer: Option<Observer>,
    access: Access,
    /// Whether the backend only calls other stores, whose errors already name them.
    is_layer: bool,
}

impl Store {
    /// Puts the checks that all stores share around `backend`.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self::with_access(backend, Access::Write)
    }

    pub(super) fn with_access(backend: Arc<dyn Backend>, access: Access) -> Self {
        Self { backend, pid: std::process::id(), observer: None, access, is_layer: false }
    }

    /// Like [`new`](Self::new), for a backend that is made of other stores.
    pub(crate) fn layer(backend: Arc<dyn Backend>) -> Self {
        let mut store = Self::new(backend);
        store.is_layer = true;
        store
    }

    pub(crate) fn observed_by(mut self, observer: Option<Observer>) -> Self {
        self.observer = observer;
        self
    }

    /// The backend, without those checks.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The store's URL without its password.
    pub fn describe(&self) -> String {
        self.backend.describe()
    }

    /// See [`Backend::keeps_records`].
    pub fn keeps_records(&self) -> bool {
        self.backend.keeps_records()
    }

    /// See [`Backend::is_embedded`].
    pub fn is_embedded(&self) -> bool {
        self.backend.is_embedded()
    }

    /// The store's own clock, if it has one apart from this host's.
    pub fn now(&self) -> Result<Option<UnixMs>> {
        self.call(Call::Read, |backend| backend.now())
    }

    /// Checks durability settings and privileges, changing nothing.
    pub fn inspect(&self) -> Result<Vec<Finding>> {
        self.call(Call::Read, |backend| backend.inspect())
    }

    /// See [`Backend::demand_durable`].
    pub fn demand_durable(&self) {
        self.backend.demand_durable();
    }

    /// See [`Backend::format`].
    pub fn format(&self) -> Result<i64> {
        self.call(Call::Read, |backend| backend.format())
    }

    /// See [`Backend::set_format`].
    pub fn set_format(&self, format: i64) -> Result<()> {
        self.call(Call::Admin, |backend| backend.set_format(format))
    }

    /// See [`Backend::check_sealable`].
    pub fn check_sealable(&self) -> Result<()> {
        self.call(Call::Admin, |backend| backend.check_sealable())
    }

    /// See [`Backend::seal`].
    pub fn seal(&self) -> Result<()> {
        self.call(Call::Admin, |backend| backend.seal())
    }

    pub(super) fn call<T>(
        &self,
        call: Call,
        work: impl FnOnce(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        if self.pid != std::process::id() {
            bail!(
                Closed,
                "the store was opened by process {}, and this is a forked child; open it again \
                 after the fork",
                self.pid
            );
        }
        if self.access == Access::Look && call != Call::Read {
            bail!(Store, "store {} was opened only to be read", self.describe());
        }
        let began = Instant::now();
        let outcome = work(&*self.backend);
        if let Some(observer) = &self.observer {
            observer(call, began.elapsed(), outcome.is_err());
        }
        outcome.map_err(|error| match error.kind() {
            _ if self.is_layer => error,
            ErrorKind::Exhausted => error,
            _ => named(&self.describe(), &error),
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // A child shares its parent's sockets and their poller, so closing them would cut it off.
        if self.pid != std::process::id() {
            std::mem::forget(Arc::clone(&self.backend));
        }
    }
}

/// Calls [`Backend::settle`] on some stores when it is dropped. Dropping the stores themselves may
/// not close them, since a background thread can be using them at that moment.
pub(crate) struct Settling(pub Vec<Store>);

impl Drop for Settling {
    fn drop(&mut self) {
        let ours = self.0.iter().filter(|store| store.pid == std::process::id());
        ours.for_each(|store| store.backend.settle());
    }
}

/// Leads an error with the store's description. For backends to use while they are being opened.
pub(super) fn named(description: &str, error: &Error) -> Error {
    error.context(format_args!("store {description}"))
}

/// Refuses a name that some store could not hold. `what` says what it names.
pub(super) fn check_key(what: &str, key: &str) -> Result<()> {
    if key.is_empty() {
        bail!(InvalidInput, "a {what} cannot be empty");
    }
    if key.len() > MAX_KEY_BYTES {
        let start: String = key.chars().take(24).collect();
        bail!(
            InvalidInput,
            "the {what} that begins {start:?} has {} bytes, and the limit is {MAX_KEY_BYTES}; \
             shorten it",
            key.len()
        );
    }
    if key.contains('\0') {
        bail!(InvalidInput, "{what} {key:?} holds a NUL character; remove it");
    }
    Ok(())
}
