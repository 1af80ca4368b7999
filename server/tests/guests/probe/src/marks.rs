//! What a request with `marked=true` does before its route: it looks all through its memory for what an earlier
//! request has left, and leaves its own tenant's marker, which is the variable `MARKER`.
//!
//! A marker is `@mark`, five digits, a dash, and the digits that make each of those up to nine. So a part of one
//! that has been overwritten does not pass for another.

use std::arch::wasm32::memory_grow;
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::abi::host;
use crate::memory::end;

type Marker = [u8; 16];

static LEFT: [AtomicU8; 8192] = [const { AtomicU8::new(0) }; 8192];

fn read<T>(address: usize) -> T {
    // SAFETY: Wasm either reads the bytes or traps, and they are taken only as numbers.
    unsafe { ptr::with_exposed_provenance::<T>(address).read_volatile() }
}

fn is_marker(bytes: &Marker) -> bool {
    let is_pair =
        |at: usize| bytes[at].is_ascii_digit() && bytes[at + 6] == b'0' + b'9' - bytes[at];
    bytes.starts_with(b"@mark") && bytes[10] == b'-' && (5..10).all(is_pair)
}

/// Says what it has found that should not be there.
pub fn inspect_and_plant() -> Result<(), String> {
    let own = host::variables().into_iter().find(|(name, _)| name == "MARKER");
    let own: Marker = own.and_then(|(_, own)| own.as_bytes().try_into().ok()).expect("a marker");
    let start = end();
    assert_ne!(memory_grow::<0>(2), usize::MAX, "growth was refused");
    let grown = start..end();
    if black_box(&LEFT).iter().any(|cell| cell.load(Relaxed) != 0)
        || grown.clone().step_by(8).any(|at| read::<u64>(at) != 0)
    {
        return Err("stale memory".into());
    }
    // Most words are zeros, and an address of zero may not be read.
    for word in (8..start - 16).step_by(8).filter(|&at| read::<u64>(at) != 0) {
        let starts = (word..word + 8).filter(|&at| read::<u8>(at) == b'@');
        if let Some(other) = starts.map(read).find(|bytes| is_marker(bytes) && *bytes != own) {
            return Err(String::from_utf8_lossy(&other).into());
        }
    }

    black_box((&mut [own; 1024], vec![own; 1024].leak()));
    LEFT.iter().zip(own.iter().cycle()).for_each(|(cell, byte)| cell.store(*byte, Relaxed));
    for address in grown.step_by(256) {
        // SAFETY: the pages were just added, behind the allocator's back, so nothing owns them.
        unsafe { ptr::with_exposed_provenance_mut::<Marker>(address).write_volatile(own) };
    }
    Ok(())
}
