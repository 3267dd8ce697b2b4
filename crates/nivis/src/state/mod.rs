//! What is known of a store as a whole: which store it is, and whether it may grant anything.
//!
//! Both answers are records in the store's group `meta`: its [`Identity`] and its [`Standing`].
//! [`Stores`] opens the stores of a configuration, and keeps a [`Watch`] on each, which notices
//! when one has lost writes.

mod identity;
mod pulse;
pub(crate) mod region;
mod standing;
mod stores;
mod watch;

pub(crate) use self::identity::Identity;
pub(crate) use self::pulse::live_until;
pub use self::region::Region;
pub use self::standing::{Arrival, Seal};
pub(crate) use self::standing::{Recovery, Standing};
pub(crate) use self::stores::Stores;
pub(crate) use self::watch::{Listener, Watch};
pub(crate) use crate::store::is_unused;

pub(crate) const META: &str = "meta";
