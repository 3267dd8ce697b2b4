//! One worker id from claim to release.
//!
//! 1. Only an acknowledged write extends a grant. What a read shows may not be durable, so after a
//!    lost reply the lease reads, then writes again.
//! 2. A write never lowers a horizon below an ID that was, or still could be, handed out.

use super::{Request, Tenure, WorkerRecord, Written};
use crate::time::{MonoMs, UnixMs};
use crate::window::Grant;

#[derive(Debug)]
pub(super) struct Lease {
    pub worker: u64,
    /// Our latest write, acknowledged or not.
    ours: WorkerRecord,
    /// The version and horizon of our latest acknowledged write.
    acknowledged: Option<(u64, UnixMs)>,
    basis: Basis,
    /// When the latest write began. `None` when one is needed now.
    pub written_at: Option<MonoMs>,
    /// The horizon that the release will write. A lease that has one is *retired*.
    final_horizon: Option<UnixMs>,
}

/// What the next swap expects to find. While that is unknown, the record must be read first.
#[derive(Debug)]
enum Basis {
    Known(Option<WorkerRecord>),
    Unknown,
}

/// What a read says about a lease.
pub(super) enum Verdict {
    /// The record is ours.
    Intact,
    /// The store forgot writes that it acknowledged, and shows nobody else using our ticks.
    FellBack,
    /// There is nothing to hold: the claim never took effect, or the release did.
    Over,
    /// Another process holds it now. `clear` tells whether it started at or above our horizon.
    Taken { by: Tenure, clear: bool },
}

impl Lease {
    pub fn new(worker: u64, found: Option<WorkerRecord>, ours: WorkerRecord) -> Self {
        let basis = Basis::Known(found);
        Self { worker, ours, acknowledged: None, basis, written_at: None, final_horizon: None }
    }

    pub fn grant(&self) -> Option<Grant> {
        let (_, horizon) = self.acknowledged?;
        Some(Grant { worker: self.worker, start: self.ours.current.start, horizon })
    }

    pub fn is_retired(&self) -> bool {
        self.final_horizon.is_some()
    }

    /// Whether it has been granted and is not being given back.
    pub fn is_held(&self) -> bool {
        self.acknowledged.is_some() && !self.is_retired()
    }

    /// Fixes the horizon to leave behind. The caller has stopped issuing on this worker id.
    pub fn retire(&mut self, first_unused: UnixMs) {
        let start = self.ours.current.start;
        let granted = self.grant().map_or(start, |grant| grant.horizon);
        self.final_horizon.get_or_insert(first_unused.clamp(start, granted));
        self.written_at = None;
    }

    /// The next step towards holding up to `horizon`, or towards the release.
    pub fn request(&mut self, horizon: UnixMs, token: u64, now: MonoMs) -> Request {
        let worker = self.worker;
        let Basis::Known(expected) = std::mem::replace(&mut self.basis, Basis::Unknown) else {
            return Request::Read { worker };
        };
        let found_version = expected.as_ref().map_or(0, |found| found.version);
        self.ours.version = self.ours.version.max(found_version).saturating_add(1);
        self.ours.token = token;
        let current = &mut self.ours.current;
        current.horizon = self.final_horizon.unwrap_or(current.horizon.max(horizon));
        current.released = self.final_horizon.is_some();
        self.written_at = Some(now);
        Request::Swap { worker, expected, new: Box::new(self.ours.clone()) }
    }

    /// The latest write.
    pub fn written(&self) -> Written {
        Written { worker: self.worker, tenure: self.ours.current.clone() }
    }

    /// Notes that the latest write was acknowledged.
    pub fn acknowledge(&mut self) {
        self.acknowledged = Some((self.ours.version, self.ours.current.horizon));
        self.basis = Basis::Known(Some(self.ours.clone()));
    }

    /// Takes the record that a read found, which the next swap will then expect.
    pub fn judge(&mut self, found: Option<WorkerRecord>) -> Verdict {
        let verdict = self.verdict(found.as_ref());
        self.basis = Basis::Known(found);
        verdict
    }

    fn verdict(&self, found: Option<&WorkerRecord>) -> Verdict {
        let tenure = &self.ours.current;
        if let Some(found) = found.filter(|found| found.current.is_same(tenure)) {
            return match self.acknowledged {
                _ if found.current.released => Verdict::Over,
                Some((version, _)) if found.version < version => Verdict::FellBack,
                Some((_, horizon)) if found.current.horizon < horizon => Verdict::FellBack,
                _ => Verdict::Intact,
            };
        }
        let Some((_, horizon)) = self.acknowledged else { return Verdict::Over };
        let Some(found) = found else { return Verdict::FellBack };
        if self.final_horizon.is_some_and(|ours| found.current.horizon >= ours) {
            return Verdict::Over;
        }
        // A tenure that had ended before ours began can be current only if the store went back.
        let ended = |old: &Tenure| old.is_same(&found.current) && old.released;
        if found.current.horizon <= tenure.start || self.ours.earlier.iter().any(ended) {
            return Verdict::FellBack;
        }
        if self.is_retired() {
            return Verdict::Over;
        }
        let tenures = found.earlier.iter().chain([&found.current]);
        let successor = tenures.skip_while(|old| !old.is_same(tenure)).nth(1);
        let clear = successor.is_some_and(|next| next.start >= horizon);
        Verdict::Taken { by: found.current.clone(), clear }
    }
}
