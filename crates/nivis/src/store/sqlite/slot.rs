//! Closes a connection whenever it must not stay open. It is opened again on its next use.
//!
//! - Before a `fork`. SQLite notes in process memory which file locks it holds, and a child inherits
//!   the notes but not the locks. Even a new connection there would write unprotected, and closing an
//!   old one could delete the parent's log. `posix_spawn`, which `std::process::Command` uses, runs
//!   none of this.
//! - When the process exits. A static or another thread may still own the store then, and only
//!   closing moves the grants from the log into the main file.
//! - Soon after one of its files is deleted or replaced, even if the store is idle, because other
//!   processes wait for that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::Duration;

use nivis_core::Result;

use super::file::OpenFile;
use crate::host::wait::lock;

type Shared = Mutex<Option<OpenFile>>;

/// Every slot in the process. Using one takes this lock to read; a fork takes it to write.
static SLOTS: RwLock<Vec<Weak<Shared>>> = RwLock::new(Vec::new());

static EXITING: AtomicBool = AtomicBool::new(false);

const WATCH_EVERY: Duration = Duration::from_secs(1);

/// A place for a connection.
pub(super) struct Slot {
    shared: Arc<Shared>,
    /// Dropping it ends the thread that watches the files.
    _watching: mpsc::Sender<()>,
}

impl Slot {
    pub fn new() -> Result<Self> {
        #[cfg(unix)]
        handlers::install();
        let shared = Arc::new(Mutex::new(None));
        let mut slots = SLOTS.write().unwrap_or_else(PoisonError::into_inner);
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&shared));
        drop(slots);

        let (watched, (_watching, dropped)) = (Arc::clone(&shared), mpsc::channel());
        crate::host::spawn("nivis-sqlite", move || {
            while dropped.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
                with(&watched, |file| drop(file.take_if(|file| !file.is_in_place())));
            }
        })?;
        Ok(Self { shared, _watching })
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Option<OpenFile>) -> T) -> T {
        with(&self.shared, work)
    }

    pub fn close(&self) {
        self.with(|file| *file = None);
    }
}

fn with<T>(shared: &Shared, work: impl FnOnce(&mut Option<OpenFile>) -> T) -> T {
    let _no_fork = SLOTS.read().unwrap_or_else(PoisonError::into_inner);
    let mut file = lock(shared);
    let outcome = work(&mut file);
    if EXITING.load(Ordering::Relaxed) {
        *file = None;
    }
    outcome
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(unix)]
mod handlers {
    use std::cell::Cell;
    use std::sync::{Once, PoisonError, RwLockWriteGuard, Weak};

    use super::{EXITING, Ordering, SLOTS, Shared, lock};

    type Slots = RwLockWriteGuard<'static, Vec<Weak<Shared>>>;

    thread_local! {
        static HELD: Cell<Option<Slots>> = const { Cell::new(None) };
    }

    #[allow(unsafe_code)]
    pub fn install() {
        static ONCE: Once = Once::new();
        // SAFETY: the handlers are plain functions that live as long as the process, and the one
        // that runs in the child only releases a lock that the forking thread holds.
        ONCE.call_once(|| unsafe {
            libc::pthread_atfork(Some(before), Some(after), Some(after));
            libc::atexit(exiting);
        });
    }

    fn close_all() -> Slots {
        let slots = SLOTS.write().unwrap_or_else(PoisonError::into_inner);
        for slot in slots.iter().filter_map(Weak::upgrade) {
            *lock(&slot) = None;
        }
        slots
    }

    extern "C" fn exiting() {
        EXITING.store(true, Ordering::Relaxed);
        drop(close_all());
    }

    extern "C" fn before() {
        let slots = close_all();
        let _ = HELD.try_with(|held| held.set(Some(slots)));
    }

    extern "C" fn after() {
        let _ = HELD.try_with(Cell::take);
    }
}
