//! Touches the edge of linear memory, and what lies past it.

use std::arch::wasm32::{memory_grow, memory_size};
use std::hint::black_box;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::time::{Duration, Instant};

use crate::call::Call;
use crate::memory::{self, WASM_PAGE};

/// An integer that may lie at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Loads `width` bytes (1 or 8) at `offset` from the end of a memory of `pages` pages, having been
/// busy for `after_ms`.
pub async fn load(call: Call) {
    touch(call, false).await;
}

/// As [`load`], but stores.
pub async fn store(call: Call) {
    touch(call, true).await;
}

/// Tries to grow to `pages` pages, and says whether it could.
pub async fn grow(call: Call) {
    let grown = grow_to(call.arg("pages"));
    call.reply(if grown { "grown\n" } else { "refused\n" }).await;
}

async fn touch(call: Call, store: bool) {
    let (offset, width): (isize, usize) = (call.arg("offset"), call.arg("width"));
    assert!(grow_to(call.arg("pages")), "growth was refused");
    let until = Instant::now() + Duration::from_millis(call.optional("after_ms").unwrap_or(0));
    while Instant::now() < until {}
    let address = memory::end().wrapping_add_signed(offset);
    // SAFETY: the last page is new and belongs to no allocation. Past it, Wasm traps.
    unsafe {
        match (store, width) {
            (false, 1) => _ = pointer::<u8>(address).read_volatile(),
            (false, _) => _ = pointer::<Unaligned<u64>>(address).read_volatile(),
            (true, 1) => pointer::<u8>(address).write_volatile(0xee),
            (true, _) => pointer::<Unaligned<u64>>(address).write_volatile(Unaligned(u64::MAX)),
        }
    }
    call.reply("touched\n").await;
}

fn grow_to(pages: usize) -> bool {
    // Leaves the allocator room for the reply, since it may not be able to grow afterwards.
    drop(black_box(Vec::<u8>::with_capacity(WASM_PAGE)));
    let more = pages.checked_sub(memory_size::<0>()).filter(|&more| more > 0);
    memory_grow::<0>(more.expect("more pages than there are already")) != usize::MAX
}
