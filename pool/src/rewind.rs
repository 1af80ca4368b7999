//! Puts a slot back as it was at some moment, while its holder keeps it.

use std::collections::BTreeMap;
use std::ops::Range;

use rustix::param::page_size;

use self::Unrestorable::{Stale, TooLarge};
use crate::geometry::PAGES_PER_TABLE;
use crate::slot::{STEP_BYTES, Slot};

/// One page in this many is looked at before it is restored, to see how many are still being written.
const SAMPLE_PAGES: usize = 16;
/// A slot is stale after this many rewinds in a row of over a step's worth of pages, hardly any changed.
const STALE_REWINDS: u32 = 32;

/// Why a slot must be reset instead of rewound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrestorable {
    /// It has more private pages than the pool may keep, or the kernel failed it.
    TooLarge,
    /// Its pages were left by some earlier use, and restoring them each time costs more than losing them.
    Stale,
}

/// What a slot goes back to, and how far it has got.
#[derive(Default)]
pub(crate) struct Baseline {
    /// `None` until the marking is done.
    len: Option<usize>,
    /// The pages that differ from the image, by offset.
    changed: BTreeMap<usize, Box<[u8]>>,
    /// Every private page, as of the last scan. No run is longer than a step.
    private: Vec<Range<usize>>,
    private_bytes: usize,
    pass: Pass,
    /// How many pages this pass has sampled, and how many of those had changed.
    sample: (usize, usize),
    stale_rewinds: u32,
}

/// One walk over all the private pages.
#[derive(Clone, Copy, Default)]
enum Pass {
    #[default]
    Unbegun,
    /// They are listed up to this offset.
    Listing(usize),
    /// This many runs have been dealt with.
    Visiting(usize),
}

impl Slot {
    /// Does a short piece of making the present length and contents the baseline, and says whether
    /// that is done. Until then the slot must not be used. What differs from the image is copied, and
    /// taken from `allowance`.
    pub fn mark(&mut self, allowance: &mut usize) -> Result<bool, Unrestorable> {
        self.mark_runs(allowance).inspect_err(|_| self.baseline = Baseline::default())
    }

    fn mark_runs(&mut self, allowance: &mut usize) -> Result<bool, Unrestorable> {
        let runs = self.next_runs(false)?;
        let Self { reset, baseline, .. } = self;
        let extent = reset.extent.as_mut().ok_or(TooLarge)?;
        for run in &baseline.private[runs] {
            for offset in (run.start..run.end.min(reset.len)).step_by(page_size()) {
                extent.with_bytes(offset..offset + page_size(), |page| {
                    if !reset.image.has_page(offset, page) {
                        *allowance = allowance.checked_sub(page.len()).ok_or(TooLarge)?;
                        baseline.changed.insert(offset, page.into());
                    }
                    Ok(())
                })?;
            }
        }
        let done = baseline.end_pass();
        baseline.len = done.then_some(reset.len);
        Ok(done)
    }

    /// Does a short piece of going back to the baseline, and says whether that is done. `quiet` says
    /// that a [`Watch`](crate::Watch) saw no fault in all the slot's use since it last got there.
    pub fn rewind(&mut self, quiet: bool) -> Result<bool, Unrestorable> {
        let len = self.baseline.len.ok_or(TooLarge)?;
        let runs = self.next_runs(quiet)?;
        let Self { reset, baseline, .. } = self;
        let extent = reset.extent.as_mut().ok_or(TooLarge)?;
        if baseline.private_bytes > STEP_BYTES {
            let stride = SAMPLE_PAGES * page_size();
            let offsets =
                |run: &Range<usize>| (run.start.next_multiple_of(stride)..run.end).step_by(stride);
            for offset in baseline.private[runs.clone()].iter().flat_map(offsets) {
                let is_changed = |page: &mut [u8]| !reset.image.has_page(offset, page);
                let changed = offset < reset.len
                    && extent.with_bytes(offset..offset + page_size(), is_changed);
                baseline.sample = (baseline.sample.0 + 1, baseline.sample.1 + usize::from(changed));
            }
        }
        // Pages beyond the present length were restored after an earlier use grew into them.
        for run in baseline.private[runs].iter().filter(|run| run.start < reset.len) {
            let run = run.start..run.end.min(reset.len);
            reset.image.restore(extent, run.clone());
            for (&offset, saved) in baseline.changed.range(run) {
                extent.with_bytes(offset..offset + saved.len(), |page| page.copy_from_slice(saved));
            }
        }
        let done = baseline.end_pass();
        if done {
            let (sampled, changed) = std::mem::take(&mut baseline.sample);
            baseline.stale_rewinds =
                if 8 * changed < sampled { baseline.stale_rewinds + 1 } else { 0 };
            if baseline.stale_rewinds >= STALE_REWINDS {
                return Err(Stale);
            }
            reset.resize(len).map_err(|_| TooLarge)?;
            self.inherited = baseline.private_bytes;
        }
        Ok(done)
    }

    /// The memory that it keeps resident. Unless it is at its baseline, finding out takes a scan.
    pub fn resident(&self) -> usize {
        let Some(extent) = &self.reset.extent else { return 0 };
        if self.baseline.len.is_none() {
            return extent.resident();
        }
        let saved = self.baseline.changed.len() * page_size();
        self.baseline.private_bytes + saved + extent.high_water() / PAGES_PER_TABLE
    }

    /// Moves the pass on, and returns the places in `private` of the runs that are now due.
    fn next_runs(&mut self, quiet: bool) -> Result<Range<usize>, Unrestorable> {
        let Self { reset, baseline, .. } = self;
        let extent = reset.extent.as_ref().filter(|_| reset.may_keep()).ok_or(TooLarge)?;
        if let Pass::Unbegun = baseline.pass {
            baseline.pass = if quiet { Pass::Visiting(0) } else { Pass::Listing(0) };
        }
        if let Pass::Listing(done) = baseline.pass {
            if done == 0 {
                baseline.private.clear();
                baseline.private_bytes = 0;
            }
            let reached = extent.scan(done, |run| {
                baseline.private_bytes += run.len();
                baseline.private.push(run);
            });
            let fits = baseline.private_bytes <= reset.shard.options.keep_slot_bytes;
            let reached = reached.filter(|_| fits).ok_or(TooLarge)?;
            let whole = reached == extent.high_water();
            baseline.pass = if whole { Pass::Visiting(0) } else { Pass::Listing(reached) };
        }
        let Pass::Visiting(first) = baseline.pass else { return Ok(0..0) };
        let mut bytes = 0;
        let within_step = |run: &&Range<usize>| {
            let before = bytes;
            bytes += run.len();
            before == 0 || bytes <= STEP_BYTES
        };
        let end = first + baseline.private[first..].iter().take_while(within_step).count();
        baseline.pass = Pass::Visiting(end);
        Ok(first..end)
    }
}

impl Baseline {
    /// Says whether every run has been visited, and if so gets ready for the next pass.
    fn end_pass(&mut self) -> bool {
        let done = matches!(self.pass, Pass::Visiting(count) if count == self.private.len());
        if done {
            self.pass = Pass::Unbegun;
        }
        done
    }
}
