//! The cost of tearing down a slot: one `madvise` each, against batches.
//!
//! This drives the pool itself, with no server. A second thread runs on another core throughout,
//! as a second worker would, so that the kernel must flush that core's TLB as well.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use berth_pool::{Cleaning, Feature, Image, Kernel, Layout, Options, Pool, Slot};
use rustix::param::page_size;

use crate::bench::Bench;
use crate::results::{Row, Samples, Table};

const BATCH: usize = 64;
const DIRTY_PAGES: usize = 4;

/// The initial memory of a small Rust guest: 17 Wasm pages.
const MEMORY_BYTES: usize = 17 << 16;

/// An adjacent slot has room for the default memory limit.
const LAYOUTS: [(&str, Layout); 2] =
    [("guarded", Layout::Guarded), ("adjacent", Layout::Packed { capacity: 128 << 20 })];

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let kernel = Kernel::probe(&[]);
    let mut pairs = Vec::new();
    for (name, layout) in LAYOUTS {
        pairs
            .push([Case::new(name, layout, 1, &kernel)?, Case::new(name, layout, BATCH, &kernel)?]);
    }
    std::thread::scope(|scope| {
        let measuring = scope.spawn(|| alternate(bench, pairs.as_flattened_mut()));
        while !measuring.is_finished() {
            std::hint::spin_loop();
        }
        measuring.join().map_err(|_| anyhow!("the measuring thread panicked"))
    })??;

    let mut table = Table::new("Teardown per slot, with 4 pages dirty and a second thread running");
    for pair in &pairs {
        pair.iter().for_each(|case| table.push(case.describe(&pair[0])));
    }
    table.note("The ratio is to one madvise each on the same layout.");
    table.note("refill_us is the other half of the cycle: taking the slot and faulting pages in.");
    if !kernel.has(Feature::ProcessMadvise) {
        table.note("This kernel lacks process_madvise, so a guarded batch is one wide range.");
    }
    Ok(vec![table, super::cleaning::measure(bench)?])
}

fn alternate(bench: &Bench, cases: &mut [Case]) -> Result<()> {
    bench.cores.server(1).pin_this_thread()?;
    let rounds = bench.rounds_or(9);
    for round in 1..=rounds {
        bench.progress(format_args!("teardown: round {round}/{rounds}"));
        cases.iter_mut().try_for_each(|case| case.run(bench.duration_or(1)))?;
    }
    Ok(())
}

/// One layout and batch size, with its figures so far.
struct Case {
    layout: &'static str,
    batch: usize,
    pool: Pool,
    image: Arc<Image>,
    teardown_us: Samples,
    refill_us: Samples,
}

impl Case {
    fn new(name: &'static str, layout: Layout, batch: usize, kernel: &Arc<Kernel>) -> Result<Self> {
        let defaults = Options::new(kernel.clone(), BATCH);
        let options = Options { cleaning: Cleaning::Teardown, batch, ..defaults };
        Ok(Self {
            layout: name,
            batch,
            pool: Pool::new(layout, &options)?,
            image: Image::new(&Kernel::probe(&[]), MEMORY_BYTES, [])?,
            teardown_us: Samples::default(),
            refill_us: Samples::default(),
        })
    }

    /// Dirties every slot and releases them all, over and over for `duration`.
    fn run(&mut self, duration: Duration) -> Result<()> {
        let batches = || self.pool.stats().batches.iter().sum::<u64>();
        let batches_before = batches();
        let (mut refill, mut teardown, mut released) = (Duration::ZERO, Duration::ZERO, 0);
        let mut slots = Vec::with_capacity(BATCH);
        while released == 0 || refill + teardown < duration {
            let start = Instant::now();
            for _ in 0..BATCH {
                slots.push(self.dirty_slot()?);
            }
            let filled = Instant::now();
            slots.clear();
            teardown += filled.elapsed();
            refill += filled - start;
            released += BATCH;
        }
        ensure!(
            batches() - batches_before == (released / self.batch) as u64,
            "the pool did not tear slots down in batches of {}",
            self.batch
        );
        self.teardown_us.push(teardown.as_secs_f64() * 1e6 / released as f64);
        self.refill_us.push(refill.as_secs_f64() * 1e6 / released as f64);
        Ok(())
    }

    fn dirty_slot(&self) -> Result<Slot> {
        let mut slot = self.pool.take(0, &self.image)?;
        let dirty = |page: &mut [u8]| {
            // Reading first would cost a second fault.
            page[0] = 1;
            ensure!(std::hint::black_box(&*page)[1] == 0, "a slot came back dirty");
            page[1] = 1;
            Ok(())
        };
        slot.with_bytes(|bytes| {
            bytes.chunks_exact_mut(page_size()).take(DIRTY_PAGES).try_for_each(dirty)
        })?;
        Ok(slot)
    }

    fn describe(&self, one_each: &Self) -> Row {
        Row::default()
            .text("slots", self.layout)
            .count("batch", self.batch)
            .median("teardown_us", self.teardown_us.clone())
            .number("spread_percent", self.teardown_us.spread_percent())
            .number("ratio", self.teardown_us.median() / one_each.teardown_us.median())
            .median("refill_us", self.refill_us.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_tears_down_in_the_batches_that_it_names() {
        let kernel = Kernel::probe(&[]);
        for (name, layout) in LAYOUTS {
            for batch in [1, BATCH] {
                let mut case = Case::new(name, layout, batch, &kernel).unwrap();
                case.run(Duration::ZERO).unwrap();
                case.run(Duration::ZERO).unwrap();
            }
        }
    }
}
