//! A guest's memory, which the host can touch only through checked spans.

use crate::predicates::{array_fits, iovec_fits, range_fits};
use crate::{Denied, Effect, Witness};

/// The most buffers in one call, as on Linux.
pub const MAX_BUFFERS: u32 = 1024;
/// A buffer's address and its length.
const IOVEC_BYTES: u32 = 8;

/// A guest's memory for the length of one host call, in which the guest does not run.
pub struct Memory<'a> {
    bytes: &'a mut [u8],
    witness: Option<&'a Witness>,
}

/// A range that lies inside the memory that gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: usize,
    len: usize,
}

impl Span {
    /// Its size in bytes.
    pub fn size(self) -> usize {
        self.len
    }

    /// Its first `len` bytes, or all if it has fewer, and the rest.
    pub fn split(self, len: usize) -> (Self, Self) {
        let len = len.min(self.len);
        (Self { len, ..self }, Self { start: self.start + len, len: self.len - len })
    }
}

impl<'a> Memory<'a> {
    /// `witness` is told of every access.
    pub fn new(bytes: &'a mut [u8], witness: Option<&'a Witness>) -> Self {
        Self { bytes, witness }
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn checked(fits: bool, start: u32, len: u32) -> Result<Span, Denied> {
        fits.then_some(Span { start: start as usize, len: len as usize }).ok_or(Denied::Range)
    }

    /// Checks `len` bytes at `start`.
    pub fn span(&self, start: u32, len: u32) -> Result<Span, Denied> {
        Self::checked(range_fits(start, len, self.size()), start, len)
    }

    /// Checks `count` items of `stride` bytes.
    pub fn array(&self, start: u32, count: u32, stride: u32) -> Result<Span, Denied> {
        let fits = array_fits(start, count, stride, self.size());
        Self::checked(fits, start, count.wrapping_mul(stride))
    }

    /// Checks a table of `count` iovecs and every buffer in it, and returns those that are not empty.
    pub fn buffers(&self, table: u32, count: u32) -> Result<Vec<Span>, Denied> {
        if count > MAX_BUFFERS {
            return Err(Denied::Invalid);
        }
        let (words, _) = self.read(self.array(table, count, IOVEC_BYTES)?).as_chunks();
        let (mut buffers, mut total) = (Vec::new(), 0);
        for iovec in words.as_chunks::<2>().0 {
            let [start, len] = iovec.map(u32::from_le_bytes);
            // C libraries pass any address with an empty buffer.
            if len > 0 {
                buffers.push(Self::checked(
                    iovec_fits(start, len, total, self.size()),
                    start,
                    len,
                )?);
                total += len;
            }
        }
        Ok(buffers)
    }

    /// The bytes of `span`.
    pub fn read(&self, Span { start, len }: Span) -> &[u8] {
        self.witness.inspect(|tell| tell(Effect::MemoryRead { start, len }));
        &self.bytes[start..start + len]
    }

    /// The same, to write to.
    pub fn write(&mut self, Span { start, len }: Span) -> &mut [u8] {
        self.witness.inspect(|tell| tell(Effect::MemoryWrite { start, len }));
        &mut self.bytes[start..start + len]
    }

    /// Writes as much of `bytes` as `span` holds, and returns what is left of the span.
    pub fn put(&mut self, span: Span, bytes: &[u8]) -> Span {
        let (filled, rest) = span.split(bytes.len());
        self.write(filled).copy_from_slice(&bytes[..filled.len]);
        rest
    }
}
