//! The flags and records of preview 1, as they lie in a guest's memory.

use std::time::Duration;

use berth_policy::{Memory, Span};
use berth_system::files::{Kind, Stamp, Status};

use super::Errno;

pub const APPEND: u16 = 1;
pub const NONBLOCK: u16 = 1 << 2;
/// With the three that ask for synchronous writes, which every write to memory is.
const FDFLAGS: u16 = 0b1_1111;

pub const RIGHT_TO_READ: u64 = 1 << 1;
pub const RIGHT_TO_SEEK: u64 = 1 << 2;
pub const RIGHT_TO_WRITE: u64 = 1 << 6;
pub const RIGHT_TO_LIST: u64 = 1 << 14;
pub const RIGHT_TO_RESIZE: u64 = 1 << 22;
pub const ALL_RIGHTS: u64 = (1 << 30) - 1;

pub const FILESTAT_BYTES: u32 = 64;

/// Refuses flags that are not among `known`.
pub fn flags(given: u32, known: u16) -> Result<u16, Errno> {
    u16::try_from(given).ok().filter(|given| given & !known == 0).ok_or(Errno::INVAL)
}

pub fn fdflags(given: u32) -> Result<u16, Errno> {
    flags(given, FDFLAGS)
}

/// Whether `lookupflags` say to follow a final link.
pub fn follows(lookup: u32) -> Result<bool, Errno> {
    flags(lookup, 1).map(|follow| follow == 1)
}

pub fn stamps(accessed: u64, modified: u64, given: u32) -> Result<[Stamp; 2], Errno> {
    let stamp = |time, bits| match bits & 0b11 {
        0 => Ok(Stamp::Keep),
        1 => Ok(Stamp::At(Duration::from_nanos(time))),
        2 => Ok(Stamp::Now),
        _ => Err(Errno::INVAL),
    };
    let bits = flags(given, 0b1111)?;
    Ok([stamp(accessed, bits)?, stamp(modified, bits >> 2)?])
}

pub fn filetype(kind: Kind) -> u64 {
    match kind {
        Kind::Unknown => 0,
        Kind::Directory => 3,
        Kind::File => 4,
        Kind::Link => 7,
    }
}

pub fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Writes a record whose fields are given as 64-bit words, as far as `span` has room. Returns the rest.
pub fn put_words<const N: usize>(memory: &mut Memory<'_>, span: Span, words: [u64; N]) -> Span {
    memory.put(span, words.map(u64::to_le_bytes).as_flattened())
}

/// Writes a number into a span of four or eight bytes that can hold it.
pub fn put_number(memory: &mut Memory<'_>, span: Span, number: usize) {
    put_words(memory, span, [number as u64]);
}

pub fn put_filestat(memory: &mut Memory<'_>, span: Span, status: &Status) {
    let [accessed, modified, changed] =
        [status.accessed, status.modified, status.changed].map(nanoseconds);
    let Status { kind, inode, links, size, .. } = *status;
    put_words(memory, span, [1, inode, filetype(kind), links, size, accessed, modified, changed]);
}
