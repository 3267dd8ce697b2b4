//! Times every call to a store.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nivis::store::Call;

use super::Metrics;

/// The label of each [`Call`], in its order.
pub(super) const OPERATIONS: [&str; 4] = ["read", "swap", "advance", "admin"];

impl Metrics {
    pub(crate) fn store_call(&self, call: Call, took: Duration, failed: bool) {
        self.store_calls[call as usize].observe(took);
        self.store_errors[call as usize].fetch_add(failed.into(), Relaxed);
    }
}
