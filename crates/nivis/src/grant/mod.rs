//! Getting grants from a store, and handing out what they allow.
//!
//! There are two kinds of grant. Each has a state machine in `nivis_core`, and a driver here under
//! the same name, which runs that machine against real clocks, threads and stores:
//!
//! - a [`window`] is a worker id up to a time, for IDs that hold a time;
//! - a [`range`] is some values of a counter, for IDs that are counted.
//!
//! Both serve their callers through the [`dispenser`].

mod dispenser;
pub(crate) mod range;
mod status;
pub(crate) mod window;

// The dispenser takes its atomics from here, so that the model checker can supply its own.
use std::sync::atomic;

use nivis_core::{Error, error};

pub(crate) use self::dispenser::{Draw, Ticket};
pub use self::range::CounterStatus;
pub use self::status::{State, Status};
pub use self::window::{Worker, WorkerState};

pub(crate) fn closed() -> Error {
    error!(Closed, "nivis was closed; open it again")
}
