//! Where grants are kept. A store offers two small things, and all policy lives above it.
//!
//! - [`Records`] are short texts that change by compare-and-swap. Windows are kept in them.
//! - [`Counters`] are numbers that change by an atomic add. Ranges are taken from them.
//!
//! Each kind of store implements [`Backend`], and has a row in the table in `kinds.rs`. The rest of
//! nivis sees it through a [`Store`], which adds the limits and the wording that all kinds share.
//!
//! Every backend keeps these rules:
//!
//! 1. A write is durable before it returns `Ok`.
//! 2. An `Err` from a write means "unknown": it may have been applied, or may be later. The backend
//!    never retries a write that could already have been applied.
//! 3. Every call returns within the store's timeout, from any thread, inside a runtime or not.
//! 4. Names compare byte for byte, whatever the store's collation.
//! 5. No error or description holds a password.

// Each store uses its own part of the shared helpers.
#![cfg_attr(
    not(all(feature = "sqlite", feature = "mysql", feature = "redis", feature = "zookeeper")),
    allow(dead_code, unused_imports)
)]

mod counters;
mod handle;
mod kinds;
mod over_records;
mod paths;
#[cfg(feature = "_network")]
mod pem;
mod records;
#[cfg(feature = "redis")]
mod redis;
mod rehearsal;
#[cfg(feature = "_network")]
mod runtime;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod url;
#[cfg(feature = "zookeeper")]
pub mod zookeeper;

pub use nivis_core::range::CounterRow;
use nivis_core::time::UnixMs;
use nivis_core::{Error, ErrorKind, Result, bail, error};

pub use self::counters::{CounterKind, Counters, MAX_STEP, MAX_TAG_CHARS};
pub use self::handle::{Call, MAX_KEY_BYTES, Store};
pub(crate) use self::handle::{Observer, Settling};
pub use self::kinds::{default_url, open, open_for, schema};
pub(crate) use self::paths::{anchor, public_url};
pub(crate) use self::records::MAX_SWAPS;
pub use self::records::{Change, Guard, Merge, Record, Records};

/// The format of a new store, which every release can use.
pub const PLAIN_FORMAT: i64 = 1;
/// The format of a store that the first release must keep out of: a region, a recovered store,
/// either end of a move, a witness, or a store that has one.
/// Its tables and keys are those of [`PLAIN_FORMAT`]. A still newer store is refused untouched.
pub const FORMAT: i64 = 2;

/// How far opening a store may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Make the file or the tables if they are missing.
    Write,
    /// Make and change nothing. What is missing reads as empty, and the caller writes nothing.
    Look,
}

impl Access {
    /// How much it matters that a store takes no writes at present, as when its disk is full. A node
    /// starts all the same, and grants once the store does.
    fn when_blocked(self) -> Severity {
        match self {
            Self::Write => Severity::Risky,
            Self::Look => Severity::Failure,
        }
    }
}

/// Part of a long listing. Pages may overlap, but miss nothing that exists throughout.
#[derive(Debug)]
pub struct Page<T> {
    /// At most a few thousand, and perhaps none even before the last page.
    pub items: Vec<T>,
    /// The cursor that gives the next page, or `None` after the last.
    pub next: Option<String>,
}

/// Hands every page of a listing to `take`.
pub(crate) fn each_page<T>(
    page: impl Fn(Option<&str>) -> Result<Page<T>>,
    mut take: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let mut cursor = None;
    loop {
        let Page { items, next } = page(cursor.as_deref())?;
        take(items)?;
        let Some(next) = next else { return Ok(()) };
        cursor = Some(next);
    }
}

/// Whether a listing has nothing in it.
pub(crate) fn is_empty<T>(page: impl Fn(Option<&str>) -> Result<Page<T>>) -> Result<bool> {
    let mut cursor = None;
    loop {
        match page(cursor.as_deref())? {
            Page { items, next: next @ Some(_) } if items.is_empty() => cursor = next,
            Page { items, .. } => return Ok(items.is_empty()),
        }
    }
}

/// Whether a store holds a counter of any kind.
pub(crate) fn has_counters(store: &Store) -> Result<bool> {
    for kind in CounterKind::ALL {
        match is_empty(|cursor| store.counter_page(kind, cursor)) {
            Ok(true) => {}
            // The database has a table of Leaf's that the URL does not name.
            Err(error) if error.kind() == ErrorKind::Config => return Ok(true),
            outcome => return outcome.map(|_| true),
        }
    }
    Ok(false)
}

/// Whether a store holds no counter, and no generator has started on it.
pub(crate) fn is_unused(store: &Store) -> Result<bool> {
    let definitions = |store: &Store| is_empty(|at| store.record_page("definitions", at));
    Ok(!has_counters(store)? && store.with_records().map_or(Ok(true), definitions)?)
}

/// One kind of store, opened. Calls block; generators make them on background threads.
pub trait Backend: Send + Sync + 'static {
    /// The store's URL without its password.
    fn describe(&self) -> String;

    /// The store's own clock, if it has one apart from this host's.
    fn now(&self) -> Result<Option<UnixMs>>;

    /// Checks durability settings and privileges, changing nothing.
    fn inspect(&self) -> Result<Vec<Finding>>;

    /// From now on, refuses to write through a new connection whose server has a setting that
    /// [`inspect`](Self::inspect) reports as [`Severity::Lossy`]. The error names the setting, and
    /// writes resume once the server is mended. This catches a server that restarts, or is replaced
    /// in a failover, with other settings than those that were inspected.
    fn demand_durable(&self) {}

    /// Its records.
    fn records(&self) -> &dyn Records;

    /// Its counters.
    fn counters(&self) -> &dyn Counters;

    /// The store's format.
    fn format(&self) -> Result<i64>;

    /// Raises or lowers the store's format. Programs read it when they open the store.
    fn set_format(&self, format: i64) -> Result<()>;

    /// Fails as making a counter of this kind, or with `None` a record, would for want of a right.
    /// It changes nothing.
    fn check_addable(&self, _kind: Option<CounterKind>) -> Result<()> {
        Ok(())
    }

    /// Fails as [`seal`](Self::seal) would for want of a right, as far as that can be told without
    /// changing anything.
    fn check_sealable(&self) -> Result<()> {
        Ok(())
    }

    /// Makes every write of a counter or a record fail from now on, whoever tries it: this program,
    /// the first release, or Leaf, running or started later. Once this returns, no write is still
    /// under way. Reads go on working for this program, through this handle and new ones.
    ///
    /// It may be cut off at any point and called again. An error of kind `Store` means that this
    /// account or server cannot do it.
    fn seal(&self) -> Result<()>;

    /// Puts what has been acknowledged where a copy of the store will find it. Called when a program
    /// has finished with the store, which stays usable.
    fn settle(&self) {}

    /// False for a MySQL account that has only `leaf_alloc`. Calls on its records then fail.
    fn keeps_records(&self) -> bool {
        true
    }

    /// Whether it is a file on this host, which other hosts cannot share.
    fn is_embedded(&self) -> bool {
        false
    }
}

/// Refuses a store that a later version of this program has written.
fn check_format(found: i64) -> Result<()> {
    if found > FORMAT {
        bail!(
            Store,
            "it has format {found}, and this version of nivis knows formats up to {FORMAT}; \
             nothing was changed; upgrade nivis"
        );
    }
    Ok(())
}

/// The error for a write to a store that is sealed.
fn sealed() -> Error {
    error!(
        Store,
        "it was sealed by `nivis store move`, and grants nothing more; name the store that it was \
         moved to"
    )
}

/// The error for a deletion by an account that lacks `right`.
fn may_not_delete(right: &str) -> Error {
    error!(
        Store,
        "this account may not delete, so what is no longer needed stays in the store; IDs are not \
         affected; grant it {right}"
    )
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Checked and sound.
    Ok,
    /// Could not be checked, or deserves a look.
    Warning,
    /// Could repeat IDs or fail requests. A node starts with a warning, and `doctor` fails unless
    /// `allow_lossy_store` is set.
    Risky,
    /// The store may forget what it acknowledged.
    Lossy,
    /// The store cannot do its job.
    Failure,
}

/// One result of [`Store::inspect`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What was seen, with the setting's name and, unless all is well, the remedy.
    pub message: String,
}

impl Finding {
    fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into() }
    }
}
