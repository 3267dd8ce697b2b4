//! Writing a change into the log.
//!
//! 1. A change is recorded after its checks and before its first write, so one that is cut off shows
//!    as unfinished, and one that is refused leaves nothing.
//! 2. If the store does not answer, the change is not made.
//! 3. If the store refuses the record, as it does to an account that has only Leaf's table, the change
//!    is made, and a warning gives all that the record would have said.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use nivis_core::time::UnixMs;
use nivis_core::{Error, ErrorKind, Result, bail, record};

use super::{Actor, Change, ChangeOutcome};
use crate::Nivis;
use crate::host::{log, random};
use crate::state::groups::CHANGES;
use crate::store::Store;

/// Longer texts are cut, so that a record stays small.
const MAX_TEXT_CHARS: usize = 1000;

/// The start of the id of a change that began at `time`.
pub(super) fn id_at(time: UnixMs) -> String {
    format!("{:015}", time.0.max(0))
}

impl Nivis {
    /// Does `work`, with a record of `change` in `store`. The work may fill in what it learns.
    pub(in crate::registry) fn recorded<T>(
        &self,
        store: &Store,
        change: Change,
        work: impl FnOnce(&mut Change) -> Result<T>,
    ) -> Result<T> {
        let mut change = self.sign(change, store.now().ok().flatten())?;
        let begun = match write(store, &change) {
            Err(cause) if cause.kind() != ErrorKind::Store => {
                return Err(cause.context("nothing was changed, as the change was not recorded"));
            }
            begun => begun,
        };
        let outcome = work(&mut change);
        change.end(outcome.as_ref().err());
        report(&change, begun.and_then(|()| write(store, &change)));
        outcome
    }

    /// Records a change that has been made, where only making it shows whether there is one.
    pub(in crate::registry) fn record_made(&self, store: Result<Store>, change: Change) {
        let now = store.as_ref().ok().and_then(|store| store.now().ok()?);
        let (mut change, store) = match self.sign(change.clone(), now) {
            Ok(signed) => (signed, store),
            Err(cause) => (change, Err(cause)),
        };
        change.end(None);
        report(&change, store.and_then(|store| write(&store, &change)));
    }

    /// Records that a Redis client has set a key that can expire to a higher value.
    #[doc(hidden)]
    pub fn record_raised_key(&self, name: &str, old: i64, new: i64) {
        let change = Change::of_counter("key raise", crate::CounterKind::Segment, name);
        self.record_made(self.store(), change.was(Some(old)).becomes(new));
    }

    fn sign(&self, change: Change, store_time: Option<UnixMs>) -> Result<Change> {
        /// Keeps the changes that one process makes within a millisecond in order.
        static TURN: AtomicU16 = AtomicU16::new(0);
        let time = store_time.unwrap_or_else(|| self.registry.context.host.clock.wall());
        let (turn, token) = (TURN.fetch_add(1, Relaxed), random()? as u32);
        let id = format!("{}-{turn:04x}{token:08x}", id_at(time));
        let Actor { by, via, from, .. } = self.actor();
        Ok(Change { id, time, by: cut(&by), via: via.to_owned(), from, ..change })
    }
}

impl Change {
    fn end(&mut self, failure: Option<&Error>) {
        self.outcome = if failure.is_some() { ChangeOutcome::Failed } else { ChangeOutcome::Done };
        self.error = failure.map(|cause| cut(&cause.to_string()));
        self.revision += 1;
    }
}

fn cut(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}

fn write(store: &Store, change: &Change) -> Result<()> {
    if !store.keeps_records() {
        bail!(Store, "{} has no table for records; apply `nivis schema`", store.describe());
    }
    let text = record::encode(change);
    store.update(CHANGES, &change.id, move |_| Ok(Some(text.clone()))).map(drop)
}

/// Logs a change that was made. One that failed has told its caller.
fn report(change: &Change, written: Result<()>) {
    let Change { action, by, via, from, name, old, new, outcome, .. } = change;
    let [from, name, old, new] = [from, name, old, new].map(Option::as_deref);
    match written {
        _ if *outcome == ChangeOutcome::Failed => {}
        Ok(()) => log!(info, by, via, from, name, old, new, "{action}"),
        Err(cause) => log!(
            warn,
            by,
            via,
            from,
            name,
            old,
            new,
            "this {action} is done, but the store's change log does not say so: {cause}"
        ),
    }
}
