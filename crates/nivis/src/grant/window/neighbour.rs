//! The thread that watches which worker ids another system has taken.

use std::sync::Arc;
use std::time::Duration;

use nivis_core::Result;
use nivis_core::window::Reserved;

use super::Shared;
use crate::host::wait::{Wait, block_on, lock};
use crate::host::{contain, log};

/// Asks another system for its worker ids. May block.
pub(crate) type Neighbour = Arc<dyn Fn() -> Result<Reserved> + Send + Sync>;

const PERIOD: Duration = Duration::from_secs(2);

/// Keeps the driver off the neighbour's worker ids, which are `known` now, until it closes.
pub(super) fn spawn<const N: usize>(
    shared: &Arc<Shared<N>>,
    neighbour: Neighbour,
    mut known: Reserved,
) -> Result<()> {
    let shared = shared.clone();
    crate::host::spawn("nivis-neighbour", move || {
        let mut is_failing = false;
        while shared.stays_open_for(PERIOD) {
            let reading = contain(&*neighbour).and_then(|reading| reading);
            if let (Err(cause), false) = (&reading, is_failing) {
                let generator = &shared.name;
                log!(warn, generator, "{cause}; keeping off the worker ids last seen there");
            }
            is_failing = reading.is_err();
            if let Some(reserved) = reading.ok().filter(|reserved| *reserved != known) {
                known = reserved.clone();
                let mut state = lock(&shared.state);
                shared.expire(&mut state);
                state.window.reserve(reserved);
                shared.wake_leaser.notify_one();
            }
        }
    })
}

impl<const N: usize> Shared<N> {
    fn stays_open_for(&self, period: Duration) -> bool {
        let mut wait = Wait::blocking(period);
        loop {
            let changed = self.changed.listen();
            if lock(&self.state).closing {
                return false;
            }
            if !block_on(wait.until(changed, None)) {
                return true;
            }
        }
    }
}
