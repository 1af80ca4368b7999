//! Runs verified code on an x86-64 processor. All the crate's unsafe code is here.
//!
//! A guest has a stack of its own, so the host needs no fiber: [`Machine::run`] returns whenever the guest
//! calls the runtime, is preempted or faults.
#![allow(unsafe_code)]

mod context;
mod fault;
mod processor;
mod segment;
mod signals;
mod switch;
mod window;

use std::time::Duration;

use berth_native::{Scheme, Verified};
use berth_pool::{Key, Options, Stats};

pub(crate) use self::fault::Fault;
pub(crate) use self::segment::Segments;
pub(crate) use self::signals::preempt;
pub(crate) use self::window::Windows;
#[cfg(test)]
pub(crate) use self::{segment::Segment, window::Window};

/// What is copied in one step of making a machine ready: a fraction of a slice.
const STEP_BYTES: usize = 256 << 10;

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;

/// Does a short piece of the cleaning, and says whether that is all. Dropping it does the rest.
pub(crate) type Cleaning = Box<dyn FnMut() -> bool + Send>;

/// Where machines come from. That one exists shows that the process is ready to run them.
pub(crate) trait Machines: Sized + Send + Sync + 'static {
    /// Verified code, with the memory that it starts with.
    type Code: Send + Sync;
    type Machine: Machine;

    fn reserve(scheme: Scheme, options: &Options) -> Result<Self, String>;

    fn load(&self, verified: &Verified<'_>) -> Result<(Self::Code, Costs), Error>;

    fn take(&self, worker: usize, code: &Self::Code) -> Result<Self::Machine, Error>;

    fn sweep(&self, idle: Duration);

    fn stats(&self) -> Stats;
}

#[derive(Clone, Copy)]
pub(crate) struct Costs {
    /// What the loaded code holds.
    pub resident_bytes: usize,
    /// What each of its machines holds beside its memory.
    pub machine_bytes: usize,
}

/// One guest.
pub(crate) trait Machine: Send + 'static {
    /// The guest's address of the first byte of its memory.
    const DATA: usize;
    const MAX_DATA_BYTES: usize;

    /// Does a short piece of what comes before the first run, and says whether that is all.
    fn prepare(&mut self) -> Result<bool, Error>;

    /// What the thread must be allowed while the guest runs, or its memory is used.
    fn key(&self) -> Option<Key>;

    /// Runs the guest on from where it stopped. From then on the thread takes no signal but faults and ticks.
    fn run(&mut self) -> Exit;

    /// Sets what the call that it is in gives.
    fn answer(&mut self, errno: u16);

    /// All that it can write.
    fn memory(&mut self) -> &mut [u8];

    fn grow(&mut self, bytes: usize) -> Result<(), Error>;

    /// The memory's length, and what earlier use may have left resident beyond that.
    fn footprint(&self) -> usize;

    /// Unless it is `wanted_again`, none of its pages is kept for another request.
    fn end(self, wanted_again: bool) -> Cleaning;
}

/// Why a guest gave the processor back.
pub(crate) enum Exit {
    Call(Call),
    Preempted,
    /// Run again, it would only repeat this.
    Fault(Fault),
}

/// The two addresses are the guest's, and have not been checked.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// Its place in the table.
    pub number: usize,
    pub arguments: u32,
    pub origin: u32,
}
