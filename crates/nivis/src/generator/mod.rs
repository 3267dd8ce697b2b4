//! Any kind of generator behind one type, for callers that choose it by name at run time.

mod decimal;
mod details;
mod ids;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nivis_core::{Result, bail, error};

pub use self::details::Details;
pub use self::ids::{Id, Ids};
use crate::Status;
use crate::host::wait::{BoxFuture, Wait, block_on};
use crate::store::Settling;

/// A running generator of some kind. Dropping the last reference must close it.
pub(crate) trait Source: Any + Send + Sync {
    /// Puts `count` IDs, at least one, into the empty `out`.
    fn issue<'a>(
        &'a self,
        count: usize,
        details: Details<'a>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>>;

    /// Whether its IDs are plain integers.
    fn issues_integers(&self) -> bool {
        false
    }

    /// Whether it records each ID, and takes request ids.
    fn has_ledger(&self) -> bool {
        false
    }

    /// Its state, from memory alone.
    fn status(&self) -> Status;

    /// Stops issuing for good and gives back what it holds.
    fn close(&self) {}
}

/// A generator of any kind. Clones share it.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
/// let mut ids = nivis::Ids::new();
/// nivis.generator("snowflake")?.issue(3, None, &mut ids)?;
/// assert_eq!(ids.iter().count(), 3);
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone)]
pub struct Generator(Arc<Running>);

struct Running {
    name: String,
    kind: &'static str,
    source: Arc<dyn Source>,
    timeout: Duration,
    _settling: Settling,
}

impl Generator {
    /// The most IDs that one call to [`issue`](Self::issue) gives.
    pub const MAX_COUNT: usize = 10_000_000;

    pub(crate) fn new(
        name: &str,
        kind: &'static str,
        source: Arc<dyn Source>,
        timeout: Duration,
        _settling: Settling,
    ) -> Self {
        Self(Arc::new(Running { name: name.to_owned(), kind, source, timeout, _settling }))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its kind, as the configuration spells it.
    pub fn kind(&self) -> &'static str {
        self.0.kind
    }

    /// Whether its IDs are plain integers, so that [`Ids::as_numbers`] gives them.
    #[doc(hidden)]
    pub fn issues_integers(&self) -> bool {
        self.0.source.issues_integers()
    }

    /// Whether it is a serial with a ledger, and so takes a [request id](Details::request()).
    pub fn has_ledger(&self) -> bool {
        self.0.source.has_ledger()
    }

    /// One ID, as text. Kinds that take no `key` ignore it.
    pub fn next_id(&self, key: Option<&str>) -> Result<String> {
        let mut ids = Ids::new();
        self.issue(1, key, &mut ids)?;
        Ok(ids.iter().map(|id| id.to_string()).collect())
    }

    /// Replaces the contents of `out` with `count` new IDs. After an error `out` is empty.
    pub fn issue(&self, count: usize, key: Option<&str>, out: &mut Ids) -> Result<()> {
        self.issue_for(count, Details::new().key(key), out)
    }

    /// Like [`issue`](Self::issue), but yields where that would block.
    pub async fn issue_async(&self, count: usize, key: Option<&str>, out: &mut Ids) -> Result<()> {
        self.issue_for_async(count, Details::new().key(key), out).await
    }

    /// Like [`issue`](Self::issue), for a call that gives more than a key.
    pub fn issue_for(&self, count: usize, details: Details<'_>, out: &mut Ids) -> Result<()> {
        block_on(self.issue_with(count, details, out, Wait::blocking(self.0.timeout)))
    }

    /// Like [`issue_for`](Self::issue_for), but yields where that would block.
    pub async fn issue_for_async(
        &self,
        count: usize,
        details: Details<'_>,
        out: &mut Ids,
    ) -> Result<()> {
        self.issue_with(count, details, out, Wait::yielding(self.0.timeout)).await
    }

    pub(crate) async fn issue_with(
        &self,
        count: usize,
        details: Details<'_>,
        out: &mut Ids,
        wait: Wait,
    ) -> Result<()> {
        out.clear();
        if !(1..=Self::MAX_COUNT).contains(&count) {
            bail!(InvalidInput, "count {count} does not fit; ask for 1 to {}", Self::MAX_COUNT);
        }
        if let Some(date) = details.date.filter(|_| self.kind() != "serial") {
            let (name, kind) = (self.name(), self.kind());
            bail!(
                InvalidInput,
                "the date {date} would be ignored, since {name:?} is of kind {kind}, and only a \
                 serial takes one; leave it out"
            );
        }
        if details.request.is_some() && !self.has_ledger() {
            bail!(
                InvalidInput,
                "the request id would be ignored, since {:?} has no ledger, and a retry would get \
                 another ID; leave it out, or use a serial with ledger = true",
                self.name()
            );
        }
        // Filled on the side, so that a cancelled call leaves no placeholder posing as an ID.
        let mut batch = std::mem::take(out);
        self.0.source.issue(count, details, &mut batch, wait).await?;
        *out = batch;
        Ok(())
    }

    /// Whether it can issue, and what it holds. This does not touch the store.
    pub fn status(&self) -> Status {
        self.0.source.status()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub(crate) fn close(&self) {
        self.0.source.close();
    }

    /// The source behind a typed handle such as `Snowflake`.
    pub(crate) fn source<S: Source>(&self, wanted: &str) -> Result<Arc<S>> {
        let source: Arc<dyn Any + Send + Sync> = self.0.source.clone();
        source.downcast().map_err(|_| {
            let (name, kind) = (self.name(), self.kind());
            error!(
                InvalidInput,
                "generator {name:?} (kind {kind}) does not issue plain {wanted} IDs; \
                 ask for it with `Nivis::generator`"
            )
        })
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Generator({:?}, {})", self.name(), self.kind())
    }
}
