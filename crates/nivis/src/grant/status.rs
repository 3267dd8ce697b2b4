//! What a generator reports about itself.

use nivis_core::Error;
use nivis_core::window::WindowStatus;

/// Whether a generator can issue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It issues, and nothing is wrong.
    #[default]
    Ready,
    /// It issues from what it was granted, but something needs attention.
    Degraded,
    /// It cannot issue.
    Unavailable,
    /// Its counter was [retired](crate::Nivis::retire_counter). It cannot issue, and nothing is wrong.
    Retired,
}

/// A generator's state at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// Whether it can issue.
    pub state: State,
    /// Why it is degraded or unavailable.
    pub problem: Option<Error>,
    /// Its grant, if its IDs are made of a time and a worker id.
    pub window: Option<WindowStatus>,
    /// A segment's counter, or the one that most needs attention in a serial's current period.
    pub counter: Option<crate::CounterStatus>,
}

impl Status {
    /// From `Err` if it cannot issue, or else from whatever needs attention all the same.
    pub(crate) fn of(health: Result<Option<Error>, Error>) -> Self {
        let (state, problem) = match health {
            Ok(None) => (State::Ready, None),
            Ok(concern) => (State::Degraded, concern),
            Err(cause) => (State::Unavailable, Some(cause)),
        };
        Self { state, problem, ..Self::default() }
    }
}
