//! Drives `nivis_core::ledger`: takes a serial's counter over, and grants its numbers one entry at a time.
//!
//! Each counter in use has a [`Desk`], where its callers queue. Store calls run on the counters' pool.

mod desk;
mod opening;
mod receipt;

pub(crate) use self::desk::Desk;
pub(crate) use self::opening::{Opening, TAKEN};
pub(crate) use self::receipt::Forfeits;
