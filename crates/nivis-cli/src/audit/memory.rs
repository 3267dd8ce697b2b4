//! Growing without an abort when the system limits the memory of the process.

use std::hint::black_box;

/// What must stay free for small allocations, which cannot fail gracefully.
const HEADROOM_BYTES: usize = 33 << 20;

/// Whether the system would still give this process a good deal more.
pub fn has_headroom() -> bool {
    // The compiler would drop an allocation that nothing uses. It is never touched, so it is free.
    let mut probe = Vec::<u8>::new();
    let is_given = probe.try_reserve_exact(HEADROOM_BYTES).is_ok();
    black_box(&probe);
    is_given
}

/// Makes room for `more` items, unless the system refuses or too little would be left.
pub fn grow<T>(items: &mut Vec<T>, more: usize) -> bool {
    let before = items.capacity();
    if items.try_reserve_exact(more).is_ok() && has_headroom() {
        return true;
    }
    items.shrink_to(before);
    false
}
