//! What the machine reports about itself.

use super::Window;
use crate::time::{Reading, UnixMs, format_duration};
use crate::{Error, Result, error};

/// The grant and the clock of a time-based generator.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WindowStatus {
    /// The worker ids that it holds.
    pub workers: Vec<u64>,
    /// The length of a window.
    pub window_ms: i64,
    /// How far the end of its grant is ahead of the clock or, if later, of the last ID.
    pub left_ms: i64,
    /// How far the time in its IDs is ahead of the clock.
    pub lead_ms: i64,
    /// How far the time in its IDs is behind the clock, because its grant was not renewed.
    pub lag_ms: i64,
    /// How often the wall clock has stepped back.
    pub steps_back: u64,
    /// How often the wall clock has jumped forward by more than `max_skew`.
    pub jumps_forward: u64,
    /// How often a worker's record was found taken, gone or fallen back.
    pub alarms: u64,
    /// How many allowed worker ids were free when it last claimed one.
    pub free_workers: u64,
    /// The first instant that its IDs cannot hold.
    pub end: UnixMs,
}

/// `Err` if it cannot issue. `Ok(Some(_))` if it can, but something needs attention.
pub type Health = Result<Option<Error>>;

impl Window {
    /// Its state at `reading`.
    pub fn status(&mut self, reading: Reading) -> (Health, WindowStatus) {
        let now = self.leaser.observe(reading).wall;
        let Self { leaser, issuer, .. } = &*self;
        let mut workers: Vec<_> = leaser.held().collect();
        workers.sort_unstable();
        let status = WindowStatus {
            workers,
            window_ms: leaser.rules.window_ms,
            left_ms: issuer.left_ms(now),
            lead_ms: (issuer.demand().position - leaser.rules.geometry.tick_of(now)).max(0),
            lag_ms: issuer.lag_ms(now),
            steps_back: leaser.timekeeper.steps_back,
            jumps_forward: leaser.timekeeper.jumps_forward,
            alarms: leaser.alarms,
            free_workers: leaser.free_workers,
            end: leaser.rules.geometry.end,
        };
        let health = issuer.is_ready(now, leaser.supply()).and_then(|is_ready| match is_ready {
            true => Ok(self.concern(status.lag_ms)),
            false => Err(error!(Unavailable, "it is waiting for a grant from the store")),
        });
        (health, status)
    }

    fn concern(&self, lag_ms: i64) -> Option<Error> {
        let trouble = self.leaser.failure().or(self.leaser.obstacle());
        if lag_ms > 0 {
            let slow = error!(Unavailable, "the store has not renewed the window");
            let coasting = format!("coasting {} behind the clock", format_duration(lag_ms));
            return Some(trouble.unwrap_or(&slow).context(coasting));
        }
        let doubt = self.leaser.timekeeper.doubted_ms().map(format_duration);
        let jump =
            doubt.map(|by| error!(Clock, "the clock jumped {by} ahead and is not followed yet"));
        trouble.cloned().or(jump)
    }
}
