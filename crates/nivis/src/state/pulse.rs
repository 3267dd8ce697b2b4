//! A pulse: a record that one process keeps rewriting, to learn whether the store keeps its writes.
//!
//! 1. Every write of a pulse raises its version, and nothing deletes one. A version below the one
//!    that the store acknowledged therefore means that the store lost a write.
//! 2. A read may come from a copy that lags, so it proves nothing. The loss is proved by a swap that
//!    expects the older text and succeeds.
//! 3. A new process takes over a pulse that has gone stale, so that they do not pile up. If its
//!    owner is alive after all, it finds a higher version, which is no loss, and moves to another.

use nivis_core::time::UnixMs;
use nivis_core::{Result, record};
use serde::{Deserialize, Serialize};

use crate::host::random;
use crate::store::Store;

const GROUP: &str = "pulses";

/// A pulse that has not been written for this long may be taken over.
const STALE_MS: i64 = 600_000;

/// A process that has written its pulse within this time is taken to be running.
const LIVE_MS: i64 = 15_000;

/// Until when the store's latest pulse counts as that of a running process.
pub(crate) fn live_until(store: &Store) -> Result<Option<UnixMs>> {
    store.list(GROUP)?.iter().try_fold(None, |latest, (_, text)| {
        Ok(latest.max(Some(record::decode::<Beat>(text)?.at + LIVE_MS)))
    })
}

#[derive(Serialize, Deserialize)]
struct Beat {
    version: u64,
    /// Tells this process's writes from those of another.
    owner: u64,
    at: UnixMs,
}

/// The record that this process writes, as the store last acknowledged it.
struct Acknowledged {
    key: String,
    version: u64,
    text: String,
}

pub(super) struct Pulse {
    owner: u64,
    acknowledged: Option<Acknowledged>,
}

impl Pulse {
    pub fn new() -> Result<Self> {
        Ok(Self { owner: random()?, acknowledged: None })
    }

    /// Whether there is a write of ours that the store could lose.
    pub fn has_begun(&self) -> bool {
        self.acknowledged.is_some()
    }

    /// Writes the pulse once, and says whether the store had lost the write before.
    pub fn beat(&mut self, store: &Store, now: UnixMs) -> Result<bool> {
        let Some(Acknowledged { key, version, text }) = &self.acknowledged else {
            return self.begin(store, now).map(|()| false);
        };
        let (key, version, text) = (key.clone(), *version, text.clone());
        if self.write(store, &key, Some(&text), version + 1, now)? {
            return Ok(false);
        }
        let found = store.read(GROUP, &key)?;
        match found.as_deref().map(record::decode::<Beat>).transpose()? {
            // A write whose reply was lost.
            Some(beat) if beat.version > version && beat.owner == self.owner => {
                self.write(store, &key, found.as_deref(), beat.version + 1, now).map(|_| false)
            }
            Some(beat) if beat.version > version => self.begin(store, now).map(|()| false),
            _ if found == Some(text) => Ok(false),
            // A swap that fails may have replaced the evidence, so that counts as proof too.
            _ => Ok(self.write(store, &key, found.as_deref(), version + 1, now).unwrap_or(true)),
        }
    }

    fn begin(&mut self, store: &Store, now: UnixMs) -> Result<()> {
        self.acknowledged = None;
        for (key, text) in store.list(GROUP)? {
            let beat: Beat = record::decode(&text)?;
            if now - beat.at > STALE_MS
                && self.write(store, &key, Some(&text), beat.version + 1, now)?
            {
                return Ok(());
            }
        }
        self.write(store, &format!("{:016x}", random()?), None, 1, now).map(drop)
    }

    fn write(
        &mut self,
        store: &Store,
        key: &str,
        expected: Option<&str>,
        version: u64,
        at: UnixMs,
    ) -> Result<bool> {
        let text = record::encode(&Beat { version, owner: self.owner, at });
        let is_written = store.swap(GROUP, key, expected, &text)?;
        if is_written {
            self.acknowledged = Some(Acknowledged { key: key.to_owned(), version, text });
        }
        Ok(is_written)
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;

    const NOW: UnixMs = UnixMs(1_800_000_000_000);

    /// A store with one pulse that has been written twice, and the text of its first write.
    fn beating() -> (tempfile::TempDir, Store, Pulse, String) {
        let folder = tempfile::tempdir().unwrap();
        let store =
            crate::store::open(&format!("sqlite:{}/ids.db", folder.path().display())).unwrap();
        let mut pulse = Pulse::new().unwrap();
        assert_eq!(pulse.beat(&store, NOW), Ok(false));
        let first = store.list(GROUP).unwrap().remove(0).1;
        assert_eq!(pulse.beat(&store, NOW), Ok(false));
        (folder, store, pulse, first)
    }

    #[test]
    fn an_older_or_missing_record_is_a_loss_once() {
        let (_folder, store, mut pulse, first) = beating();
        let (key, text) = store.list(GROUP).unwrap().remove(0);
        store.swap(GROUP, &key, Some(&text), &first).unwrap();
        assert_eq!([(); 2].map(|()| pulse.beat(&store, NOW)), [Ok(true), Ok(false)]);
        store.delete(GROUP, &key, &store.read(GROUP, &key).unwrap().unwrap()).unwrap();
        assert_eq!([(); 2].map(|()| pulse.beat(&store, NOW)), [Ok(true), Ok(false)]);
    }

    #[test]
    fn a_lost_reply_is_no_loss() {
        let (_folder, store, mut pulse, first) = beating();
        let key = store.list(GROUP).unwrap().remove(0).0;
        pulse.acknowledged = Some(Acknowledged { key, version: 1, text: first });
        assert_eq!([(); 2].map(|()| pulse.beat(&store, NOW)), [Ok(false), Ok(false)]);
        assert_eq!(store.list(GROUP).unwrap().len(), 1);
    }

    #[test]
    fn only_a_stale_pulse_is_taken_over_and_its_owner_raises_no_alarm() {
        let (_folder, store, mut owner, _) = beating();
        let later = NOW + STALE_MS + 1;
        for (count, mut newcomer) in [(1, Pulse::new().unwrap()), (2, Pulse::new().unwrap())] {
            assert_eq!(newcomer.beat(&store, later), Ok(false));
            assert_eq!(store.list(GROUP).unwrap().len(), count);
        }
        assert_eq!([(); 2].map(|()| owner.beat(&store, later)), [Ok(false), Ok(false)]);
        assert_eq!(store.list(GROUP).unwrap().len(), 3);
    }
}
