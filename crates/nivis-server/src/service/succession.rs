//! A service never changes. A reload makes another, which shares what belongs to the process.
//!
//! 1. A request is judged from start to end by one service.
//! 2. A connection moves to the latest between requests. Learning that it need not is one load.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use nivis::Nivis;

use super::{Service, Shared};
use crate::options::Options;

/// The service that has replaced all others. It lives as long as the process.
#[derive(Default)]
pub(super) struct Newest(RwLock<Option<Arc<Service>>>);

impl Service {
    pub(super) fn on(shared: Arc<Shared>, nivis: Nivis, options: Options) -> Self {
        let accounts = options.clients.iter().map(|it| shared.records.open_account(it, &nivis));
        let accounts = accounts.collect();
        Self { nivis, options, accounts, is_replaced: AtomicBool::new(false), shared }
    }

    /// Puts a service with these generators and options in the place of this one.
    pub(crate) fn replace(&self, nivis: Nivis, options: Options) -> Arc<Self> {
        let next = Arc::new(Self::on(Arc::clone(&self.shared), nivis, options));
        *self.newest.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&next));
        self.is_replaced.store(true, Ordering::Release);
        next
    }

    #[inline]
    pub(crate) fn is_replaced(&self) -> bool {
        self.is_replaced.load(Ordering::Acquire)
    }

    /// This service, or the one that has taken its place.
    pub(crate) fn latest(self: &Arc<Self>) -> Arc<Self> {
        let newest = || self.newest.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        self.is_replaced().then(newest).flatten().unwrap_or_else(|| Arc::clone(self))
    }
}
