//! Runs the core's [`Lender`] with a generator's own rules, clock and store.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nivis_core::time::UnixMs;
use nivis_core::window::{Holder, Lender, Loan, Rules};
use nivis_core::{ErrorKind, Result};

use super::WindowDriver;
use crate::grant::closed;
use crate::host::wait::lock;
use crate::host::{log, random};

/// For how long a client that could get no worker id is not tried again, since each try lists them all.
const REFUSAL_LIFE: Duration = Duration::from_secs(1);

/// How often it is logged that a clock keeps borrowers from windows.
const CLOCK_WARNING_PAUSE: Duration = Duration::from_secs(60);

/// The loans that were refused lately.
#[derive(Default)]
pub(super) struct Refusals {
    /// The clients that could not be lent a worker id, each with the time of its last try.
    clients: HashMap<String, Instant>,
    clock_warned_at: Option<Instant>,
}

impl Refusals {
    fn is_clock_warning_due(&mut self) -> bool {
        let is_due = self.clock_warned_at.is_none_or(|at| at.elapsed() >= CLOCK_WARNING_PAUSE);
        if is_due {
            self.clock_warned_at = Some(Instant::now());
        }
        is_due
    }
}

/// Whom a server lends to.
#[derive(Clone, Debug)]
pub struct Borrower {
    /// The client's name.
    pub client: String,
    /// How many worker ids of one space it may hold. `None` is half of those that can be lent.
    pub max_workers: Option<u64>,
}

impl<const N: usize> WindowDriver<N> {
    /// Lets `work` serve one request. It blocks on the store.
    pub fn lend<T>(&self, to: &Borrower, work: impl FnOnce(&Lender<'_>) -> Result<T>) -> Result<T> {
        let shared = &*self.shared;
        shared.process.check()?;
        let records = shared.records.upgrade().ok_or_else(closed)?;
        let reserved = lock(&shared.state).window.leaser().reserved().clone();
        let lender = Lender {
            rules: &self.rules(),
            reserved: &reserved,
            client: &to.client,
            max_workers: to.max_workers,
            seed: random()?,
            clock: &|| lock(&shared.state).window.observe(shared.clock.read()),
            store: &|request| records.ask(request, self.now()),
        };
        work(&lender).map_err(|cause| cause.context(shared.label()))
    }

    /// A new loan, or `None` if no worker id can be lent at present.
    pub fn claim_for(
        &self,
        to: &Borrower,
        holder: Holder,
        nonce: &str,
        last: Option<UnixMs>,
    ) -> Result<Option<Loan>> {
        let (refused, client) = (&self.shared.refusals, &to.client);
        if lock(refused).clients.get(client).is_some_and(|at| at.elapsed() < REFUSAL_LIFE) {
            return Ok(None);
        }
        match self.lend(to, |lender| lender.claim(holder, nonce, last)) {
            Err(cause) if cause.kind() == ErrorKind::NoWorker => {
                if lock(refused).clients.insert(client.clone(), Instant::now()).is_none() {
                    log!(warn, client, "lending batches of IDs in place of a window: {cause}");
                }
                Ok(None)
            }
            // Its last ID, or this host's clock, is too far off. Batches need neither.
            Err(cause) if cause.kind() == ErrorKind::Clock => {
                if lock(refused).is_clock_warning_due() {
                    log!(warn, client, "lending batches of IDs in place of a window: {cause}");
                }
                Ok(None)
            }
            claimed => claimed.inspect(|_| _ = lock(refused).clients.remove(client)).map(Some),
        }
    }

    /// The rules that it runs by.
    pub fn rules(&self) -> Rules {
        lock(&self.shared.state).window.leaser().rules().clone()
    }

    /// The time that it believes, which leaves out a jump of the clock that is in doubt.
    pub fn now(&self) -> UnixMs {
        lock(&self.shared.state).window.observe(self.shared.clock.read()).wall
    }
}
