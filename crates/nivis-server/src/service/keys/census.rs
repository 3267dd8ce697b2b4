//! The cap on counters that clients make, and the chore that keeps the store under it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nivis::internal::bail;
use nivis::{ErrorKind, Nivis, Result};

use crate::service::{Service, on_thread};

/// How long a count of the store's strict counters is trusted.
const CENSUS_LIFE: Duration = Duration::from_secs(1);
/// How often expired keys are removed, and the rest counted.
const TEND_EVERY: Duration = Duration::from_secs(10);
/// A count that is only for the gauge is trusted this many times as long as it took.
const REST_FACTOR: u32 = 200;
/// The pause after the store has refused that, which only an operator can mend.
const PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(600);

/// How many strict counters the store holds. Listing them for every new name would be quadratic.
#[derive(Default)]
pub(in crate::service) struct Census {
    count: AtomicUsize,
    /// When they were last listed. It is locked while one is being made.
    taken: Mutex<Option<Instant>>,
    /// Until when that count is good enough for the gauge.
    rests_until: Mutex<Option<Instant>>,
}

impl Census {
    /// The latest count. Never waits.
    pub(in crate::service) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Runs `work` with a fresh count, and adds one to that if it says that it has made a counter.
    pub(super) fn with(
        &self,
        nivis: &Nivis,
        work: impl FnOnce(usize) -> Result<bool>,
    ) -> Result<bool> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        if taken.is_none_or(|taken| taken.elapsed() >= CENSUS_LIFE) {
            let began = Instant::now();
            self.count.store(nivis.count_strict_counters()?, Relaxed);
            *self.rests_until.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(began + began.elapsed() * REST_FACTOR);
            *taken = Some(Instant::now());
        }
        let is_made = work(self.count())?;
        self.count.fetch_add(is_made.into(), Relaxed);
        Ok(is_made)
    }
}

impl Service {
    /// Refuses to make `name` beside `count` others, if that would pass the cap.
    pub(super) fn check_room(&self, name: &str, count: usize) -> Result<()> {
        let (limit, remedy) = (self.options.max_auto_created, self.options.remedy_for_cap());
        if count >= limit {
            bail!(
                Exhausted,
                "{name:?} was not created, as the store has {count} strict counters and \
                 max_auto_created is {limit}; {remedy}"
            );
        }
        Ok(())
    }

    /// Removes expired keys and counts the rest, again and again until the server begins to stop.
    pub(crate) async fn tend_keys(self: Arc<Self>) {
        if !self.options.auto_create && !self.options.keys_expire {
            return;
        }
        tokio::select! {
            () = self.shutdown.unready.wait() => {}
            () = self.keep_tending() => {}
        }
    }

    async fn keep_tending(self: &Arc<Self>) {
        loop {
            let service = Arc::clone(self);
            let pause = match on_thread(move || service.tend_once()).await.and_then(|done| done) {
                Err(cause) if cause.kind() == ErrorKind::Store => {
                    tracing::warn!("clients' keys cannot be tidied or counted: {cause}");
                    PAUSE_WHEN_REFUSED
                }
                // Requests report a store that is down.
                _ => TEND_EVERY,
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn tend_once(&self) -> Result<()> {
        let census = &self.keys.census;
        let rests_until = *census.rests_until.lock().unwrap_or_else(PoisonError::into_inner);
        if rests_until.is_none_or(|until| until <= Instant::now()) {
            census.with(&self.nivis, |_| Ok(false))?;
        }
        if self.options.keys_expire { self.nivis.remove_expired_keys() } else { Ok(()) }
    }
}
