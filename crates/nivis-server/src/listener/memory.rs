//! Keeps idle connections small, and gives memory back to the system once many have closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::service::Service;

/// The largest buffer that a connection keeps between requests.
const KEPT_BYTES: usize = 1024;
/// Memory is given back once this many connections have gone, if that is a quarter of them.
const MIN_CLOSED: usize = 64;
/// The wait before that, in which the rest of a pool closes too.
const SETTLE: Duration = Duration::from_secs(1);

/// The most connections since memory was last given back. Like the heap, it is the process's.
static PEAK: AtomicUsize = AtomicUsize::new(0);
static IS_DUE: AtomicBool = AtomicBool::new(false);

/// Empties a buffer, and frees it unless it is small.
pub(crate) fn recycle(buffer: &mut Vec<u8>) {
    if buffer.capacity() > KEPT_BYTES {
        *buffer = Vec::new();
    }
    buffer.clear();
}

/// Call it as a connection closes.
pub(super) fn note_close(service: &Arc<Service>) {
    let open = service.connections();
    let peak = PEAK.fetch_max(open, Relaxed);
    if peak.saturating_sub(open) >= MIN_CLOSED.max(peak / 4) && !IS_DUE.swap(true, Relaxed) {
        let service = Arc::clone(service);
        tokio::spawn(async move {
            tokio::time::sleep(SETTLE).await;
            PEAK.store(service.connections(), Relaxed);
            IS_DUE.store(false, Relaxed);
            tokio::task::spawn_blocking(give_back);
        });
    }
}

/// Left alone, glibc shrinks a heap whenever 128 KiB of its end are free, so a stream of IDs faults
/// the same pages in again and again. And after one large reply it keeps up to 64 MiB in each heap.
#[allow(unsafe_code)]
pub(super) fn tune_allocator() {
    // SAFETY: these take no pointer, and each setting is one word that allocations only read.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Unasked, glibc gives back only the end of a heap, which one live allocation can pin.
#[allow(unsafe_code)]
fn give_back() {
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}
