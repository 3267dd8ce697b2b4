//! Keeps SQLite connections from crossing a `fork`.
//!
//! SQLite notes in process memory which file locks it holds, and a child inherits the notes but not
//! the locks. Even a new connection there would write unprotected, and closing an old one could
//! delete the parent's log. So every connection is closed just before a fork, and opened again on
//! its next use. `posix_spawn`, which `std::process::Command` uses, runs none of this.

use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use super::file::OpenFile;
use crate::host::wait::lock;

type Shared = Mutex<Option<OpenFile>>;

/// Every slot in the process. Using one takes this lock to read; a fork takes it to write.
static SLOTS: RwLock<Vec<Weak<Shared>>> = RwLock::new(Vec::new());

/// A place for a connection, which a fork empties.
pub(super) struct Slot(Arc<Shared>);

impl Slot {
    pub fn new() -> Self {
        #[cfg(unix)]
        handlers::install();
        let shared = Arc::new(Mutex::new(None));
        let mut slots = SLOTS.write().unwrap_or_else(PoisonError::into_inner);
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&shared));
        Self(shared)
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Option<OpenFile>) -> T) -> T {
        let _no_fork = SLOTS.read().unwrap_or_else(PoisonError::into_inner);
        work(&mut lock(&self.0))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.with(|file| *file = None);
    }
}

#[cfg(unix)]
mod handlers {
    use std::cell::Cell;
    use std::sync::{Once, PoisonError, RwLockWriteGuard, Weak};

    use super::{SLOTS, Shared, lock};

    thread_local! {
        static HELD: Cell<Option<RwLockWriteGuard<'static, Vec<Weak<Shared>>>>> =
            const { Cell::new(None) };
    }

    #[allow(unsafe_code)]
    pub fn install() {
        static ONCE: Once = Once::new();
        // SAFETY: the handlers are plain functions that live as long as the process, and the one
        // that runs in the child only releases a lock that the forking thread holds.
        ONCE.call_once(|| unsafe {
            libc::pthread_atfork(Some(before), Some(after), Some(after));
        });
    }

    extern "C" fn before() {
        let slots = SLOTS.write().unwrap_or_else(PoisonError::into_inner);
        for slot in slots.iter().filter_map(Weak::upgrade) {
            *lock(&slot) = None;
        }
        let _ = HELD.try_with(|held| held.set(Some(slots)));
    }

    extern "C" fn after() {
        let _ = HELD.try_with(Cell::take);
    }
}
