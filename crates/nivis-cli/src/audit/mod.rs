//! Finds the IDs that occur more than once, and sums up the rest.

mod gaps;
mod key;
mod print;
mod report;
mod tally;

pub use gaps::Gaps;
pub use key::Key;
pub use print::print;
pub use report::{Place, Report, Source};
pub use tally::Tally;
