//! A simulated host: its clocks, and the process that runs on it.

use nivis_core::Result;
use nivis_core::time::{MonoMs, Reading, UnixMs};
use nivis_core::window::{Reply, Request, Rules, Span, Tenure, Window};

pub struct Node {
    pub rules: Rules,
    pub wall_offset_ms: i64,
    /// Added to the next reading only.
    pub glitch_ms: i64,
    /// The monotonic clock's speed, in hundredths.
    pub mono_rate: i64,
    pub paused_until: i64,
    pub process: Option<Process>,
}

pub struct Process {
    pub window: Window,
    pub call: Option<Call>,
    pub last: Option<Span>,
    /// The worker id and tenure of each write that the store has acknowledged to this process.
    pub acknowledged: Vec<(u64, Tenure)>,
    /// The worker ids whose writes it has found lost, and has not written again yet.
    pub lost: Vec<u64>,
    /// Whether it has taken an ID with a true time since the faults stopped.
    pub has_recovered: bool,
}

/// A request on its way to the store, or its reply on the way back.
pub struct Call {
    pub request: Request,
    pub reply: Option<Result<Reply>>,
    pub arrives_at: i64,
}

impl Process {
    pub fn holds(&self, worker: u64) -> bool {
        self.window.leaser().held().any(|held| held == worker)
    }

    /// Its latest acknowledged write to a worker id.
    pub fn granted(&self, worker: u64) -> Option<&Tenure> {
        self.acknowledged.iter().rfind(|write| write.0 == worker).map(|write| &write.1)
    }
}

impl Node {
    pub fn read_clock(&mut self, now: i64) -> Reading {
        let wall = UnixMs(now + self.wall_offset_ms + std::mem::take(&mut self.glitch_ms));
        Reading { wall, mono: MonoMs(now * self.mono_rate / 100) }
    }
}
