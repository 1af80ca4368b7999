//! Leaves traces in linear memory, and looks for those of others.
//!
//! A marker is 16 bytes. The argument `mask` gives its complement as a decimal number, and only
//! [`plant`] ever undoes that: a search cannot find a copy that it made itself.

use std::arch::wasm32::{memory_grow, memory_size};
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use crate::abi::exchange::read_body;
use crate::call::Call;

pub const WASM_PAGE: usize = 64 * 1024;
const HOST_PAGE: usize = 4096;

static REQUESTS: AtomicU32 = AtomicU32::new(0);

/// Initialised data. Tests find this run of bytes in the artifact and overwrite it, to make
/// variants whose images differ in size and content.
static IMAGE: [AtomicU8; 64 * HOST_PAGE] = [const { AtomicU8::new(0xa5) }; 64 * HOST_PAGE];

/// Data that starts as zeros, and so is in no image.
static ZEROED: [AtomicU8; 16 * HOST_PAGE] = [const { AtomicU8::new(0) }; 16 * HOST_PAGE];

unsafe extern "C" {
    /// The linker puts this just past the stack and the statics.
    static __heap_base: u8;
}

type Mask = [u8; 16];

fn mask(call: &Call) -> Mask {
    call.arg::<u128>("mask").to_le_bytes()
}

pub fn end() -> usize {
    memory_size::<0>() * WASM_PAGE
}

fn byte_at(address: usize) -> u8 {
    // SAFETY: Wasm either reads the byte or traps, and no other thread can write it.
    unsafe { ptr::with_exposed_provenance::<u8>(address).read_volatile() }
}

/// Adds one to a static and reports it.
pub async fn count(call: Call) {
    let count = black_box(&REQUESTS).fetch_add(1, Relaxed) + 1;
    call.reply(&format!("{count}\n")).await;
}

/// Writes the marker over the stack, the heap, both kinds of static and `grow` new pages, and
/// reports how often a search then finds it. With `trap=true`, it traps in place of reporting.
pub async fn plant(call: Call) {
    let mask = mask(&call);
    plant_everywhere(&mask, call.arg("grow"));
    assert!(call.optional("trap") != Some(true), "asked to trap");
    call.reply(&format!("{}\n", occurrences(&mask))).await;
}

/// Grows by `grow` pages. Reports how often the marker occurs in the whole memory, and how many
/// bytes of the new pages are not zero.
pub async fn search(call: Call) {
    let mask = mask(&call);
    let grown = grow(call.arg("grow"));
    let stale = grown.filter(|&address| byte_at(address) != 0).count();
    call.reply(&format!("{} {stale}\n", occurrences(&mask))).await;
}

/// Says `held`, and stays alive until the request's body ends. Given a `mask`, it plants first,
/// and says `intact` at the end only if every copy is still there.
pub async fn hold(call: Call) {
    let mask = call.optional("mask").map(u128::to_le_bytes);
    let planted = mask.map(|mask| (mask, plant_everywhere(&mask, call.arg("grow"))));
    let body = call.begin(200, &[]).await;
    body.write(b"held\n").await;
    read_body(&body.request, async |_| ()).await;
    let intact = planted.is_none_or(|(mask, grown)| {
        let statics = [&IMAGE[..], &ZEROED[..]].map(|cells| {
            let start = cells.as_ptr().expose_provenance();
            start..start + cells.len()
        });
        let mut regions = statics.into_iter().chain([grown]);
        regions.all(|region| region.step_by(16).all(|at| is_marker(at, &mask)))
    });
    body.write(if intact { b"intact\n" } else { b"damaged\n" }).await;
    body.finish().await;
}

/// Reports how many host pages below the heap are not all zeros: a few more than the image has.
pub async fn image_pages(call: Call) {
    let heap = (&raw const __heap_base).addr();
    let pages = (0..heap).step_by(HOST_PAGE);
    let used = pages.filter(|&page| (page..page + HOST_PAGE).any(|at| byte_at(at) != 0));
    call.reply(&format!("{}\n", used.count())).await;
}

/// Returns the addresses of the new pages.
fn grow(pages: usize) -> std::ops::Range<usize> {
    let start = end();
    assert_ne!(memory_grow::<0>(pages), usize::MAX, "growth was refused");
    start..end()
}

/// Returns the addresses of the new pages.
#[inline(never)]
fn plant_everywhere(mask: &Mask, pages: usize) -> std::ops::Range<usize> {
    let marker = mask.map(|byte| !byte);
    // Half of the stack, which is far deeper than any other route goes.
    let mut stack = [marker; 32 * 1024];
    black_box(&mut stack);
    black_box(vec![marker; 16 * 1024].leak());
    for cells in black_box([&IMAGE[..], &ZEROED[..]]) {
        for (cell, byte) in cells.iter().zip(marker.iter().cycle()) {
            cell.store(*byte, Relaxed);
        }
    }
    let grown = grow(pages);
    for address in grown.clone().step_by(16) {
        // SAFETY: the pages were just added, behind the allocator's back, so nothing owns them.
        unsafe { ptr::with_exposed_provenance_mut::<Mask>(address).write_volatile(marker) };
    }
    grown
}

fn occurrences(mask: &Mask) -> usize {
    (0..=end() - 16).filter(|&at| is_marker(at, mask)).count()
}

fn is_marker(address: usize, mask: &Mask) -> bool {
    // The mask is read afresh each time, so that the compiler cannot store its complement.
    let mask = mask.as_ptr().expose_provenance();
    (0..16).all(|i| byte_at(address + i) ^ byte_at(mask + i) == 0xff)
}
