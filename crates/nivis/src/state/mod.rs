//! What is known of a store as a whole: which store it is, and whether it may grant anything.
//!
//! Both answers are records in the store's group `meta`: its [`Identity`] and its [`Standing`].
//! [`Stores`] opens the stores of a configuration, and keeps a [`Watch`] on each, which notices
//! when one has lost writes. With a [`witness`], it is mended.

mod cutoff;
mod durability;
pub(crate) mod expiring;
pub(crate) mod groups;
mod identity;
mod pulse;
pub(crate) mod region;
mod standing;
mod stores;
mod watch;
pub(crate) mod witness;

pub(crate) use self::cutoff::Cutoff;
pub(crate) use self::identity::Identity;
pub(crate) use self::pulse::live_until;
pub use self::region::Region;
pub use self::standing::{Arrival, Seal};
pub(crate) use self::standing::{RESET, Recovery, Standing};
pub(crate) use self::stores::Stores;
pub(crate) use self::watch::{Listener, Watch};
pub(crate) use crate::store::is_unused;

/// Keeps a number out of a record while it has its default.
pub(crate) fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}
