//! Watches one open store for lost writes, and marks it if it has lost any.
//!
//! Two things prove a loss: the store's identity is gone or another, or this process's
//! [pulse](super::pulse) has gone back. A counter that falls proves nothing about the others, since
//! someone may have edited it. It only prompts a check.
//!
//! A store that has a [witness](super::witness) is mended instead, and is marked only if both have
//! lost writes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use nivis_core::time::UnixMs;
use nivis_core::{Error, ErrorKind, Result, bail, error, record};

use super::groups::RETIRED;
use super::pulse::Pulse;
use super::witness::{End, Intent, Pair};
use super::{Arrival, Cutoff, Identity, Standing};
use crate::host::clock::{Clock, SystemClock};
use crate::host::wait::lock;
use crate::host::{contain, log};
use crate::store::{Access, Guard, Store};

/// A process that ends sooner than this never writes a pulse.
const FIRST_BEAT: Duration = Duration::from_secs(1);
const BEAT: Duration = Duration::from_secs(5);

/// The same with a witness, where one node's beat serves all.
const WITNESSED_BEAT: Duration = Duration::from_secs(2);

/// Something that holds grants of the store.
pub(crate) trait Listener: Send + Sync {
    /// Nothing more may be issued from what the store has granted so far.
    fn store_has_lost_writes(&self, cause: &Error);

    /// Nothing more may be issued from the counters with these [keys](crate::CounterKind::key).
    fn counters_are_retired(&self, _keys: &HashSet<String>) {}
}

pub(crate) struct Watch {
    /// With a witness, this writes to both.
    pub store: Store,
    pair: Option<Arc<Pair>>,
    /// The standing as last read.
    known: Mutex<(Standing, Guard)>,
    /// `None` where nothing may be written: the account cannot, or the store is only looked at.
    evidence: Option<Mutex<Evidence>>,
    listeners: Mutex<Vec<Weak<dyn Listener>>>,
    failed_beat: Mutex<Option<Error>>,
    /// The standing's `notices` when the listeners last heard which counters are retired.
    heeded: Mutex<u64>,
}

struct Evidence {
    identity: Identity,
    pulse: Pulse,
    /// When the latest recovery ended, as of the last check that found nothing lost.
    recovered_at: Option<UnixMs>,
    /// The move that filled the store, if one did.
    arrival: Option<Arrival>,
    /// A loss that is proved, and not yet marked in the store.
    is_unreported: bool,
}

impl Watch {
    /// Gives the store an identity and a standing if it has none, and begins to watch it.
    pub fn start(store: Store, pair: Option<Arc<Pair>>, access: Access) -> Result<Arc<Self>> {
        let mut known = Standing::read(&store)?;
        let mut evidence = None;
        if access == Access::Write && store.keeps_records() {
            let prepare = Identity::establish(&store).and_then(|identity| {
                if known.1.text.is_none() {
                    Standing::update(&store, |_| Ok(()))?;
                    known = Standing::read(&store)?;
                }
                Ok(identity)
            });
            match prepare {
                Ok(identity) => {
                    let (pulse, recovered_at) = (Pulse::new()?, known.0.recovered_at());
                    let arrival = known.0.arrival.clone();
                    evidence = Some(Evidence {
                        identity,
                        pulse,
                        recovered_at,
                        arrival,
                        is_unreported: false,
                    });
                }
                // An account that may update rows but not insert them can still serve its tags.
                Err(cause)
                    if cause.kind() == ErrorKind::Store && Identity::read(&store).is_ok() =>
                {
                    tracing::warn!(
                        "lost writes will go unnoticed, since the store refuses a record: {cause}"
                    );
                }
                Err(cause) => return Err(cause),
            }
        }
        let (listeners, heeded) = (Mutex::default(), Mutex::new(known.0.notices));
        let (known, evidence) = (Mutex::new(known), evidence.map(Mutex::new));
        let failed_beat = Mutex::default();
        let watch = Arc::new(Self { store, pair, known, evidence, listeners, failed_beat, heeded });
        if watch.evidence.is_some() {
            let watched = Arc::downgrade(&watch);
            let period = if watch.pair.is_some() { WITNESSED_BEAT } else { BEAT };
            crate::host::spawn("nivis-pulse", move || keep_beating(&watched, period))?;
        }
        Ok(watch)
    }

    /// The standing as last read, and a guard that holds for as long as it is still true.
    pub fn known(&self) -> (Standing, Guard) {
        lock(&self.known).clone()
    }

    /// Why the latest beat failed, if it did.
    pub fn failed_beat(&self) -> Option<Error> {
        lock(&self.failed_beat).clone()
    }

    /// When the latest recovery that this process knows of ended.
    pub fn recovered_at(&self) -> Option<UnixMs> {
        lock(&self.known).0.recovered_at()
    }

    /// Refuses a serial counter whose period this process knows to be pruned.
    pub fn demand_unpruned(&self, name: &str) -> Result<()> {
        Cutoff::demand_open(&lock(&self.known).0.cutoffs, name)
    }

    /// Reads the standing again. If the record has gone, that prompts a check.
    pub fn refresh(&self) -> Result<(Standing, Guard)> {
        if self.read()?.1.text.is_none() {
            self.check()?;
        }
        Ok(self.known())
    }

    pub fn pair(&self) -> Option<&Pair> {
        self.pair.as_deref()
    }

    /// Refuses a standing under which this process is granted nothing.
    pub fn demand_open(&self, standing: &Standing) -> Result<()> {
        let lack = || standing.lack_of_witness(&self.store).filter(|_| self.pair.is_none());
        standing.closure(&self.store).or_else(lack).map_or(Ok(()), Err)
    }

    /// Makes a swap that grants a window. A swap has no guard, so the standing is read after it: a
    /// witness that is named only later is filled with what the swap wrote.
    pub fn granting(&self, swap: impl FnOnce() -> Result<bool>) -> Result<bool> {
        self.demand_open(&self.known().0)?;
        let pact = self.pair().map(Pair::pact).transpose()?;
        if !swap()? {
            return Ok(false);
        }
        let (standing, _) = self.refresh()?;
        self.demand_open(&standing)?;
        if let Some(pair) = self.pair().filter(|_| standing.witness != pact) {
            pair.agree(Intent::Serve)?;
            bail!(Unavailable, "the witness was being changed during the write; try again");
        }
        Ok(true)
    }

    /// `cause`, unless the store refused a write because it has moved. Then it says where to.
    pub fn explain(&self, cause: Error) -> Error {
        let found = (cause.kind() == ErrorKind::Store).then(|| self.read().ok()).flatten();
        found.and_then(|(standing, _)| standing.closure(&self.store)).unwrap_or(cause)
    }

    /// Tells `listener` whenever the store is found marked or recovered, for as long as the listener lives.
    pub fn notify(&self, listener: Weak<dyn Listener>) {
        let mut listeners = lock(&self.listeners);
        if listeners.len() == listeners.capacity() {
            listeners.retain(|listener| listener.strong_count() > 0);
        }
        listeners.push(listener);
    }

    /// Makes every node read each of its counters again before it next advances it.
    pub fn announce(&self) -> Result<()> {
        let Some(store) = self.store.with_records() else { return Ok(()) };
        Standing::update(store, |standing| {
            standing.notices += 1;
            Ok(())
        })?;
        self.refresh().map(drop)
    }

    /// Makes every node drop what it holds of a counter: this one now, and others at their next beat.
    pub fn announce_retired(&self, key: &str) -> Result<()> {
        self.store.write_once(RETIRED, key, &record::encode(&serde_json::Map::new()))?;
        self.announce()?;
        self.heed()
    }

    fn heed(&self) -> Result<()> {
        let notices = lock(&self.known).0.notices;
        if *lock(&self.heeded) != notices {
            let keys = self.store.list(RETIRED)?.into_iter().map(|(key, _)| key).collect();
            let listeners = lock(&self.listeners).clone();
            let alive = listeners.iter().filter_map(Weak::upgrade);
            alive.for_each(|listener| listener.counters_are_retired(&keys));
            *lock(&self.heeded) = notices;
        }
        Ok(())
    }

    /// Notes that the store has been claimed, so that it is written back as that after a loss.
    pub(super) fn note(&self, claimed: Identity) {
        let Some(mut evidence) = self.evidence.as_ref().map(lock) else { return };
        if evidence.identity.token == claimed.token {
            evidence.identity = claimed;
        }
    }

    /// Looks now for proof that the store has lost writes, and marks it if there is any.
    pub fn check(&self) -> Result<()> {
        self.examine(false)
    }

    fn examine(&self, is_beat: bool) -> Result<()> {
        let Some(evidence) = &self.evidence else { return Ok(()) };
        if let Some(pair) = self.pair() {
            return self.examine_pair(pair, evidence, is_beat);
        }
        let (mut evidence, store, now) = (lock(evidence), &self.store, SystemClock.wall());
        let (before, guard) = self.read()?;
        if before.closure(store).is_some() {
            return Ok(());
        }
        // A store that was moved here, under the same address, has left its pulses behind.
        if before.arrival.is_some() && before.arrival != evidence.arrival {
            (evidence.pulse, evidence.arrival) = (Pulse::new()?, before.arrival.clone());
        }
        // A beat relies on its pulse, which goes with the identity.
        if !(is_beat && evidence.pulse.has_begun()) || guard.text.is_none() {
            match Identity::read(store)? {
                Some(found) => {
                    let region = found.region.or(evidence.identity.region);
                    evidence.is_unreported |=
                        found.token != evidence.identity.token || found.region != region;
                    evidence.identity = Identity { region, ..found };
                }
                // As with a pulse, only a write proves that a read was not merely behind.
                None => evidence.is_unreported |= evidence.identity.write(store).unwrap_or(true),
            }
        }
        if (is_beat || evidence.pulse.has_begun()) && !evidence.is_unreported {
            evidence.is_unreported = evidence.pulse.beat(store, now)?;
        }
        if evidence.is_unreported {
            self.mark(&mut evidence)?;
        } else {
            evidence.recovered_at = before.recovered_at();
            if guard.text.is_none() {
                Standing::update(store, |_| Ok(()))?;
                self.read()?;
            }
        }
        Ok(())
    }

    /// The evidence is locked only for a moment, since mending can take long.
    fn examine_pair(&self, pair: &Pair, evidence: &Mutex<Evidence>, is_beat: bool) -> Result<()> {
        let (before, _) = self.read()?;
        if before.closure(&self.store).is_some() {
            return Ok(());
        }
        let look = pair.look()?;
        if look.have_both_lost() {
            self.mark(&mut lock(evidence))?;
            pair.start_afresh();
            return Ok(());
        }
        lock(evidence).recovered_at = before.recovered_at();
        if !pair.has_agreed(before.witness.as_ref()) {
            pair.agree(Intent::Serve)?;
            self.read()?;
        }
        if is_beat { pair.tend(&look).and_then(|()| pair.level_if_due(&look)) } else { Ok(()) }
    }

    /// Marks the store as having lost writes, and gives it back its identity.
    fn mark(&self, evidence: &mut Evidence) -> Result<()> {
        let store = self.pair().map_or(&self.store, |pair| pair.end(End::Store));
        let now = SystemClock.wall();
        // A process that was cut off may learn of a loss only after the store has been recovered.
        let (last_known, now) = (evidence.recovered_at, store.now()?.unwrap_or(now));
        Standing::update(store, move |standing| {
            if standing.recovered_at() <= last_known {
                standing.lost = standing.lost.max(Some(now));
            }
            Ok(())
        })?;
        evidence.identity.restore(store)?;
        (evidence.pulse, evidence.is_unreported) = (Pulse::new()?, false);
        evidence.recovered_at = self.read()?.0.recovered_at();
        Ok(())
    }

    /// Reads the standing, and acts on a mark or a seal.
    fn read(&self) -> Result<(Standing, Guard)> {
        // A seal is final, whatever answers at this address later.
        if let sealed @ (Standing { seal: Some(_), .. }, _) = self.known() {
            return Ok(sealed);
        }
        let found = Standing::read(&self.store)?;
        let earlier = match &mut *lock(&self.known) {
            known if known.0.seal.is_some() => return Ok(known.clone()),
            known => std::mem::replace(known, found.clone()).0,
        };
        if let (Some(cause), None) = (found.0.closure(&self.store), earlier.closure(&self.store)) {
            log!(error, "{cause}");
        }
        let mark = found.0.mark(&self.store);
        let stop = if found.0.recovered_at() > earlier.recovered_at() {
            // A recovery can begin and end between two readings, so its mark may never be seen.
            let name = self.store.describe();
            log!(info, "{name} was recovered");
            mark.or_else(|| {
                Some(error!(Unavailable, "{name} was recovered a moment ago; try again"))
            })
        } else {
            mark.filter(|_| earlier.lost.is_none()).inspect(|cause| log!(error, "{cause}"))
        };
        if let Some(cause) = stop {
            let listeners = lock(&self.listeners).clone();
            let alive = listeners.iter().filter_map(Weak::upgrade);
            alive.for_each(|listener| listener.store_has_lost_writes(&cause));
        }
        Ok(found)
    }
}

/// Holds the store only during a beat, so that it closes when its last user has gone.
fn keep_beating(watch: &Weak<Watch>, period: Duration) {
    std::thread::sleep(FIRST_BEAT);
    while let Some(watch) = watch.upgrade() {
        let beat = || watch.examine(true).and_then(|()| watch.heed());
        let failure = contain(beat).and_then(|outcome| outcome).err();
        if let Some(cause) = &failure {
            // Generators report a store that is down, or that refuses them.
            log!(debug, "the pulse was not written: {cause}");
        }
        *lock(&watch.failed_beat) = failure;
        drop(watch);
        std::thread::sleep(period);
    }
}
