//! Watches which worker ids another system has taken.

use std::sync::{Arc, Mutex, Weak};

use nivis_core::Result;
use nivis_core::time::MonoMs;
use nivis_core::window::Reserved;

use super::Shared;
use crate::host::pool::{Job, Pool, now};
use crate::host::wait::lock;
use crate::host::{contain, log};

/// Asks another system for its worker ids. May block.
pub(crate) type Neighbour = Arc<dyn Fn() -> Result<Reserved> + Send + Sync>;

const PERIOD_MS: i64 = 2000;

struct Lookout<const N: usize> {
    shared: Weak<Shared<N>>,
    neighbour: Neighbour,
    is_failing: Mutex<bool>,
    /// A generator may outlive the `Nivis` that made the pool.
    _pool: Arc<Pool>,
}

/// Keeps the driver off the neighbour's worker ids, until the result is dropped.
pub(super) fn watch<const N: usize>(
    shared: &Arc<Shared<N>>,
    neighbour: Neighbour,
    pool: &Arc<Pool>,
) -> Result<Arc<dyn Job>> {
    let (shared, _pool) = (Arc::downgrade(shared), pool.clone());
    let job: Arc<dyn Job> =
        Arc::new(Lookout { shared, neighbour, is_failing: false.into(), _pool });
    pool.schedule(Arc::downgrade(&job), now() + PERIOD_MS).map(|()| job)
}

impl<const N: usize> Job for Lookout<N> {
    fn run(&self, _at: MonoMs) -> Option<MonoMs> {
        let reading = contain(&*self.neighbour).and_then(|reading| reading);
        let shared = self.shared.upgrade()?;
        let was_failing = std::mem::replace(&mut *lock(&self.is_failing), reading.is_err());
        match reading {
            Ok(reserved) => {
                let mut state = lock(&shared.state);
                if reserved != *state.window.leaser().reserved() {
                    shared.expire(&mut state);
                    state.window.reserve(reserved);
                    shared.wake_leaser(&mut state);
                }
            }
            Err(_) if was_failing => {}
            Err(cause) => {
                let generator = &shared.name;
                log!(warn, generator, "{cause}; keeping off the worker ids last seen there");
            }
        }
        Some(now() + PERIOD_MS)
    }
}
