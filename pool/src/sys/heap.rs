//! Counts heap bytes per thread, so that what a host allocates for a guest can be charged to it.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

thread_local! {
    // Constant and without a destructor, so that the allocator may use it at any time.
    static BALANCE: Cell<usize> = const { Cell::new(0) };
}

/// Wraps the global allocator. Without it, [`measure`] reports zero.
pub struct Metered<A>(pub A);

/// Runs `work`, and returns the bytes that it allocated less the bytes that it freed.
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, isize) {
    let before = BALANCE.get();
    let result = work();
    (result, BALANCE.get().wrapping_sub(before).cast_signed())
}

/// Runs `work`, and hides what it allocates and frees from any [`measure`] around it.
pub fn unmeasured<T>(work: impl FnOnce() -> T) -> T {
    let before = BALANCE.get();
    let result = work();
    BALANCE.set(before);
    result
}

// Never inlined: a caller on a fiber can resume on another thread, and must not reuse the address
// of the first thread's counter.
#[inline(never)]
fn count(allocated: usize, freed: usize) {
    BALANCE.set(BALANCE.get().wrapping_add(allocated).wrapping_sub(freed));
}

// SAFETY: every call goes to the wrapped allocator unchanged, and counting neither allocates nor
// unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: our caller gives the guarantees that the wrapped allocator needs.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: our caller gives the guarantees that the wrapped allocator needs.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: `block` came from this allocator, and so from the wrapped one.
        unsafe { self.0.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: `block` came from this allocator, and so from the wrapped one.
        unsafe { self.0.realloc(block, layout, size) }
    }
}
