//! Notices `fork`: a child must not use the grants or random state that it inherited.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use nivis_core::{Result, bail};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        watch_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    /// How many forks lie between it and the first process to use nivis.
    #[inline(always)]
    pub fn forks(self) -> u32 {
        self.0
    }

    /// Refuses in a child. Call it before any lock: a thread of the parent may have held that lock.
    pub fn check(self) -> Result<()> {
        if !self.is_current() {
            bail!(
                Closed,
                "this process was forked from the one that opened nivis, and would repeat its \
                 IDs; open a new `Nivis` after the fork"
            );
        }
        Ok(())
    }
}

/// A static of which each process has its own. A forked child lacks its parent's threads, and may
/// have inherited a lock in the parent's value while it was held, so it never touches that one.
pub(crate) struct PerProcess<T>(OnceLock<Box<(Process, T, PerProcess<T>)>>);

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self) -> &T {
        let make = || Box::new((Process::current(), T::default(), Self::new()));
        let (process, value, child) = &**self.0.get_or_init(make);
        if process.is_current() { value } else { child.get() }
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn watch_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    static REGISTER: std::sync::Once = std::sync::Once::new();
    REGISTER.call_once(|| {
        // SAFETY: the handler does one atomic add, which is async-signal-safe.
        let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        assert_eq!(status, 0, "out of memory while registering a fork handler");
    });
}
