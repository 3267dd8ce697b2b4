//! Finds the IDs that occur more than once, and sums up the rest.

mod gaps;
mod item;
mod key;
mod memory;
mod print;
mod report;
mod shelf;
mod tally;

pub use gaps::Gaps;
pub use key::Key;
pub use print::print;
pub use report::{Place, Report, Source};
pub use tally::Tally;
