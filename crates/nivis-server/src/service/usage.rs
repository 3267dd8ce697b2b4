//! Amounts in use that are given back on drop, so that a cancelled request cannot leak them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// How much of something is in use.
#[derive(Clone, Default)]
pub(crate) struct Usage(Arc<AtomicUsize>);

/// A part of a [`Usage`].
pub(crate) struct Portion(Usage, usize);

impl Usage {
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn take(&self, amount: usize) -> Portion {
        self.0.fetch_add(amount, Relaxed);
        Portion(self.clone(), amount)
    }

    /// Counts the size of `bytes` as in use until the last copy of the result is dropped, which is
    /// when they have been sent. For that long they also count as one reply in `replies`.
    pub(crate) fn hold(
        &self,
        bytes: impl AsRef<[u8]> + Send + 'static,
        replies: Option<&Self>,
    ) -> Bytes {
        let portions = (self.take(bytes.as_ref().len()), replies.map(|replies| replies.take(1)));
        Bytes::from_owner(Held(bytes, portions))
    }

    /// Takes `amount` unless that would pass `limit`.
    pub(crate) fn take_within(&self, amount: usize, limit: usize) -> Option<Portion> {
        let grow = |used: usize| used.checked_add(amount).filter(|sum| *sum <= limit);
        self.0.fetch_update(Relaxed, Relaxed, grow).ok()?;
        Some(Portion(self.clone(), amount))
    }
}

struct Held<T>(T, #[expect(dead_code, reason = "held for its drop")] (Portion, Option<Portion>));

impl<T: AsRef<[u8]>> AsRef<[u8]> for Held<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl Drop for Portion {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}
