//! Keeps the server and the load on different cores.

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The cores that this run may use. Load takes the first and servers take the last.
pub struct Cores(Vec<usize>);

impl Cores {
    /// The cores in this thread's affinity mask, which is never empty.
    pub fn allowed() -> Result<Self> {
        let mask = sched_getaffinity(None).context("cannot read the CPU affinity")?;
        let cores = (0..CpuSet::MAX_CPU).filter(|&core| mask.is_set(core));
        Ok(Self(cores.collect()))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn all(&self) -> CoreSet {
        CoreSet::of(self.0.iter())
    }

    pub fn load(&self) -> CoreSet {
        CoreSet::of(self.0.iter().take(1))
    }

    /// A core for each worker. They include the load's core only when there are too few others.
    pub fn server(&self, workers: usize) -> CoreSet {
        CoreSet::of(self.0.iter().rev().take(workers))
    }
}

/// Some cores to run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreSet(CpuSet);

impl CoreSet {
    fn of<'a>(cores: impl Iterator<Item = &'a usize>) -> Self {
        let mut mask = CpuSet::new();
        cores.for_each(|&core| mask.set(core));
        Self(mask)
    }

    /// Moves this thread here, and with it every thread and process that it starts from now on.
    pub fn pin_this_thread(self) -> Result<()> {
        sched_setaffinity(None, &self.0).context("cannot set the CPU affinity")
    }

    /// Runs `start` here, so that what it starts inherits these cores, and then moves back.
    pub fn inherited_by<T>(self, start: impl FnOnce() -> T) -> Result<T> {
        let before = Self(sched_getaffinity(None)?);
        self.pin_this_thread()?;
        let started = start();
        before.pin_this_thread()?;
        Ok(started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_avoids_the_loads_core_while_it_can() {
        let cores = Cores(vec![2, 3, 7]);
        assert_eq!(cores.load(), CoreSet::of([2].iter()));
        assert_eq!(cores.server(1), CoreSet::of([7].iter()));
        assert_eq!(cores.server(2), CoreSet::of([3, 7].iter()));
        assert_eq!(cores.server(4), cores.all());
    }
}
