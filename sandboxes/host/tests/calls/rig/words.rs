//! The numbers of WASI and of the test's guest, stated apart from the host's own.

pub use wasmtime_wasi::p1::types::Errno;

pub const MEMORY_BYTES: u64 = 192 << 10;
/// Buffers lie above this address, and all else that a call points to below it.
pub const DATA: u64 = 48 << 10;
/// On each side of the memory.
pub const GUARD_BYTES: usize = 256;
pub const PAGE: u64 = 4096;
pub const QUOTA: u64 = 32 * PAGE;

pub const ARGUMENTS: [&str; 3] = ["script", "", "två"];
pub const VARIABLES: [&str; 2] = ["REQUEST_METHOD=GET", "EMPTY="];
pub const BODY: [&str; 3] = ["a body that ", "comes in", " three pieces"];

pub const ASSETS: u64 = 3;
pub const TMP: u64 = 4;

pub const CREATE: u64 = 1;
pub const DIRECTORY: u64 = 2;
pub const EXCLUSIVE: u64 = 4;
pub const TRUNCATE: u64 = 8;

pub const READ: u64 = 1 << 1;
pub const SEEK: u64 = 1 << 2;
pub const WRITE: u64 = 1 << 6;
pub const ALL_RIGHTS: u64 = (1 << 30) - 1;

pub const APPEND: u64 = 1;
pub const NONBLOCK: u64 = 4;
pub const SYNCS: u64 = 2 | 8 | 16;

pub const DIRECTORY_TYPE: u8 = 3;
pub const FILE_TYPE: u8 = 4;

pub const ON_CLOCK: u8 = 0;
pub const ON_READ: u8 = 1;
pub const ON_WRITE: u8 = 2;
pub const HOUR: u64 = 3_600_000_000_000;

/// The little-endian number that `bytes` hold.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// What [`steady`] makes of the present.
pub const NOW: u64 = 0x004e_4f57;

/// A time that two runs agree on.
pub fn steady(nanoseconds: u64) -> u64 {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    if now.abs_diff(nanoseconds) < 24 * HOUR { NOW } else { nanoseconds }
}
