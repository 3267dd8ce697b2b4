//! The witness: a second store, which must also grant every value.
//!
//! 1. A grant is written to the main store and then to the witness, and counts only when both have
//!    acknowledged it.
//! 2. Each judges by what it holds itself, so either may forget anything while the other does not.
//! 3. Mending copies what one store knows into the other, and never frees a value in either.
//!
//! The steps are `async` only so that a simulation can interleave them. Real stores answer at once.

// The futures are polled on the thread that made them.
#![allow(async_fn_in_trait)]

mod ranges;
mod seen;
mod windows;

pub use ranges::{Counter, close, mend, take};
pub use seen::Seen;
pub use windows::{level, write};

use crate::{Error, Result, error};

/// How many races for one record a step may lose before it gives up.
const MAX_RACES: u32 = 256;

/// One record in one store.
pub trait Slot<T> {
    /// What it holds.
    async fn read(&mut self) -> Result<Option<T>>;

    /// Writes `new` if it still holds `expected`.
    async fn swap(&mut self, expected: Option<&T>, new: &T) -> Result<bool>;
}

/// Is told when a step has found that the main store lost a write.
pub trait Alarm {
    /// What was found has been mended by then.
    async fn raise(&mut self);
}

fn keeps_changing() -> Error {
    error!(Unavailable, "other nodes keep changing the witness's record; try again")
}
