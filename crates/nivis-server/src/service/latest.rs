//! A reading that is slow or large, made on a thread and shared by all who ask.
//!
//! 1. One reading is under way at a time, however many ask. It ends even if they all hang up.
//! 2. A failure does not replace the last value, so callers can say what was last true, and when.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nivis::internal::error;
use nivis::{Error, Result};
use tokio::sync::watch;

use super::on_thread;

/// A costly reading that is polled for is reused this many times as long as it took.
const REST_FACTOR: u32 = 20;
/// A large value is dropped once nobody has asked for it for this long, or at most twice that.
const KEEP: Duration = Duration::from_secs(60);

pub(super) struct Latest<T> {
    known: Arc<watch::Sender<Known<T>>>,
    is_large: bool,
}

/// How old a reading may be.
#[derive(Clone, Copy)]
pub(super) enum Age {
    /// It must begin after the request.
    New,
    Within(Duration),
    /// This, and more if readings are costly, so that polling takes a twentieth of a core at most.
    About(Duration),
}

pub(super) struct Known<T> {
    /// The latest reading that succeeded.
    pub good: Option<Reading<T>>,
    /// Why the latest one failed, if it did.
    pub failure: Option<Error>,
    /// When the one began that is under way.
    pub running: Option<Instant>,
    /// When the latest one began that has ended.
    tried: Option<Instant>,
    is_wanted: bool,
}

pub(super) struct Reading<T> {
    pub value: Arc<T>,
    pub began: Instant,
    took: Duration,
}

impl<T> Clone for Reading<T> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), ..*self }
    }
}

impl<T> Clone for Known<T> {
    fn clone(&self) -> Self {
        Self { good: self.good.clone(), failure: self.failure.clone(), ..*self }
    }
}

impl<T> Known<T> {
    const NOTHING: Self =
        Self { good: None, failure: None, running: None, tried: None, is_wanted: false };

    pub(super) fn value(&self) -> Option<&T> {
        self.good.as_ref().map(|good| &*good.value)
    }

    /// How long ago the value was true.
    pub(super) fn age_ms(&self) -> Option<u64> {
        self.good.as_ref().map(|good| good.began.elapsed().as_millis() as u64)
    }

    fn will_do(&self, age: Age, asked: Instant) -> bool {
        let took = self.good.as_ref().filter(|_| self.failure.is_none()).map(|good| good.took);
        let allowed = match age {
            Age::New => Duration::ZERO,
            Age::Within(age) => age,
            Age::About(age) => age + took.unwrap_or_default() * REST_FACTOR,
        };
        self.tried.is_some_and(|began| asked.saturating_duration_since(began) <= allowed)
    }
}

impl<T: Send + Sync + 'static> Latest<T> {
    pub(super) fn small() -> Self {
        Self { known: Arc::new(watch::Sender::new(Known::NOTHING)), is_large: false }
    }

    pub(super) fn large() -> Self {
        Self { is_large: true, ..Self::small() }
    }

    /// What is known now.
    pub(super) fn peek(&self) -> Known<T> {
        self.known.send_if_modified(|known| {
            known.is_wanted = true;
            false
        });
        self.known.borrow().clone()
    }

    /// What is known once a reading of this `age` has ended, or one has been running for `patience`.
    /// `read` is given the value before.
    pub(super) async fn poll(
        &self,
        age: Age,
        patience: Duration,
        read: impl FnOnce(Option<Reading<T>>) -> Result<T> + Send + 'static,
    ) -> Known<T> {
        let (asked, mut changes, mut read) = (Instant::now(), self.known.subscribe(), Some(read));
        loop {
            let mut is_ours = false;
            self.known.send_if_modified(|known| {
                is_ours = known.running.is_none() && !known.will_do(age, asked) && read.is_some();
                known.running = known.running.or(is_ours.then(Instant::now));
                false
            });
            if let Some(read) = read.take_if(|_| is_ours) {
                tokio::spawn(run(Arc::clone(&self.known), self.is_large, read));
            }
            changes.mark_unchanged();
            let known = self.peek();
            if known.will_do(age, asked) || (known.running.is_none() && read.is_none()) {
                return known;
            }
            // With none running, an older one has just ended, and it is our turn.
            let Some(running) = known.running else { continue };
            drop(known);
            let left = patience.saturating_sub(running.elapsed());
            if tokio::time::timeout(left, changes.changed()).await.is_err() {
                return self.peek();
            }
        }
    }

    /// A value of this `age`, however long that takes.
    pub(super) async fn get(
        &self,
        age: Age,
        read: impl FnOnce(Option<Reading<T>>) -> Result<T> + Send + 'static,
    ) -> Result<Arc<T>> {
        let Known { good, failure, .. } = self.poll(age, Duration::MAX, read).await;
        let good = good.filter(|_| failure.is_none()).map(|good| good.value);
        good.ok_or_else(|| failure.unwrap_or_else(|| error!(Closed, "the reading was cut short")))
    }
}

async fn run<T: Send + Sync + 'static>(
    shared: Arc<watch::Sender<Known<T>>>,
    is_large: bool,
    read: impl FnOnce(Option<Reading<T>>) -> Result<T> + Send + 'static,
) {
    let (began, before) = (Instant::now(), shared.borrow().good.clone());
    let is_first = before.is_none();
    let outcome = on_thread(move || read(before)).await.and_then(|read| read);
    let must_expire = is_large && is_first && outcome.is_ok();
    shared.send_modify(|known| {
        (known.tried, known.running, known.failure) = (Some(began), None, None);
        match outcome {
            Ok(value) => {
                known.good = Some(Reading { value: Arc::new(value), began, took: began.elapsed() });
            }
            Err(cause) => known.failure = Some(cause),
        }
    });
    let mut is_kept = must_expire;
    while is_kept {
        tokio::time::sleep(KEEP).await;
        shared.send_if_modified(|known| {
            is_kept = std::mem::take(&mut known.is_wanted) || known.running.is_some();
            if !is_kept {
                *known = Known::NOTHING;
            }
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::sync::mpsc;

    use super::*;

    const LONG: Age = Age::Within(Duration::from_secs(3600));

    #[tokio::test]
    async fn a_crowd_shares_a_reading_that_began_after_it_asked() {
        let (latest, reads) = (Latest::small(), Arc::new(AtomicU32::new(0)));
        let (finish, finished) = mpsc::channel::<()>();
        let slow = move |_| Ok(finished.recv().map_or(0, |()| 0));
        assert!(latest.poll(Age::New, Duration::from_millis(1), slow).await.good.is_none());
        let crowd = (0..10).map(|_| {
            let reads = Arc::clone(&reads);
            latest.get(Age::New, move |_| Ok(reads.fetch_add(1, Relaxed) + 1))
        });
        let (values, _) =
            tokio::join!(futures_util::future::join_all(crowd), async { finish.send(()) });
        assert!(values.iter().all(|value| value.as_deref() == Ok(&1)), "{values:?}");
        assert_eq!(*latest.get(LONG, |_| Ok(99)).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn a_failure_is_told_beside_the_last_value() {
        let latest = Latest::small();
        latest.get(Age::New, |_| Ok(7)).await.unwrap();
        assert!(latest.get(Age::New, |_| Err(error!(Unavailable, "down"))).await.is_err());
        assert_eq!((latest.peek().value(), latest.peek().failure.is_some()), (Some(&7), true));
        let next = latest.get(Age::New, |before| Ok(*before.unwrap().value + 1)).await;
        assert_eq!((*next.unwrap(), latest.peek().failure), (8, None));
    }
}
