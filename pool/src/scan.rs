//! Finds the private pages of a slot, in short steps.

use std::ops::Range;

use rustix::param::page_size;

use crate::geometry::PAGES_PER_TABLE;
use crate::slot::STEP_BYTES;
use crate::sys::extent::Extent;

/// The most address space that one step scans.
const SCAN_BYTES: usize = 64 << 20;

impl Extent {
    /// Reports up to a step's worth of private pages from the offset `done` on, as runs of offsets.
    /// Returns the offset up to which the report is complete, or `None` if the kernel cannot say.
    pub fn scan(&self, done: usize, mut found: impl FnMut(Range<usize>)) -> Option<usize> {
        let (start, end) = (self.start(), self.high_water().min(done + SCAN_BYTES));
        let (pagemap, mut counted) = (self.kernel().pagemap()?, done);
        if done == end {
            return Some(end);
        }
        let reached = pagemap.scan(start + done..start + end, STEP_BYTES / page_size(), |run| {
            counted = run.end - start;
            found(run.start - start..counted);
        });
        Some(counted.max(reached.ok()? - start))
    }

    /// At least what its private pages and their page tables take.
    pub fn resident(&self) -> usize {
        let (mut done, mut bytes) = (0, self.high_water() / PAGES_PER_TABLE);
        while done < self.high_water() {
            let Some(reached) = self.scan(done, |run| bytes += run.len()) else {
                return self.high_water();
            };
            done = reached;
        }
        bytes
    }
}
