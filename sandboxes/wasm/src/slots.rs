//! Puts Wasmtime's memories and stacks in the pool's slots.
//!
//! Wasmtime asks for a memory without saying which store or module it is for. So a sandbox takes its
//! slots beforehand as a [`Lease`], which is installed on the thread only while that sandbox runs.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use berth_pool::{Error, Image, Options, Owner, Pool, Reset, Slot, Stack, StackPool, Stats};
use berth_sandbox::Prepared;
use wasmtime::component::Component;
use wasmtime::{Engine, LinearMemory, MemoryCreator, MemoryType, StackCreator, StackMemory, bail};

use crate::engine::{Isolation, STACK_BYTES};
use crate::format::Contents;

/// What each worker's warm stacks may keep resident.
const WARM_STACK_BYTES: usize = 128 << 20;

thread_local! {
    static LEASE: Cell<Option<Box<Lease>>> = const { Cell::new(None) };
}

/// An engine together with the only slots that its code can be given. Both come from one
/// [`Isolation`], and nothing outside this module can make a memory creator or a lease.
pub(crate) struct Slots {
    isolation: Isolation,
    engine: Engine,
    pools: Vec<Pool>,
    stacks: StackPool,
}

impl Slots {
    pub fn reserve(isolation: Isolation, options: &Options) -> wasmtime::Result<Self> {
        let mut config = isolation.config();
        config
            .with_host_memory(Arc::new(FromLease(isolation)))
            .with_host_stack(Arc::new(FromLease(isolation)));
        let pools = isolation.layouts().into_iter().map(|layout| Pool::new(layout, options));
        let stack_options = Options {
            keep_total_bytes: options.workers * WARM_STACK_BYTES,
            kept_bytes: Arc::default(),
            ..options.clone()
        };
        Ok(Self {
            isolation,
            engine: Engine::new(&config)?,
            pools: pools.collect::<Result<_, _>>()?,
            stacks: StackPool::new(STACK_BYTES, &stack_options)?,
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Maps the prepared code. Wasmtime refuses code that was compiled for another reach.
    pub fn load(&self, prepared: &Prepared) -> wasmtime::Result<Component> {
        let code = Contents::decode(prepared.bytes())?.code;
        // SAFETY: `Prepared` holds only what our own `prepare` wrote, and `code` is the part of it
        // that came from `Engine::precompile_component`.
        unsafe { Component::deserialize(&self.engine, code) }
    }

    /// Takes a stack, and a slot for each of `images`, which are in the order of instantiation.
    pub fn lease(
        &self,
        worker: usize,
        owner: Owner,
        images: &[Arc<Image>],
        limit: usize,
    ) -> Result<Leased, Error> {
        let fitting = self.pools.iter().find(|pool| pool.capacity() >= limit).or(self.pools.last());
        let pool = fitting.ok_or(Error::Exhausted)?;
        Ok(Leased(Some(Box::new(Lease {
            isolation: self.isolation,
            unused: images
                .iter()
                .map(|image| pool.take(worker, image))
                .collect::<Result<_, _>>()?,
            stack: Some(self.stacks.take(worker, owner)?),
            returned: Vec::new(),
        }))))
    }

    pub fn sweep(&self, idle: Duration) {
        self.pools.iter().for_each(|pool| pool.sweep(idle));
        self.stacks.sweep(idle);
    }

    /// Every pool has a slot for each one that the server admits, so they count as one.
    pub fn stats(&self, slots: usize) -> Stats {
        let all: Stats = self.pools.iter().map(Pool::stats).sum();
        Stats { free: slots.saturating_sub(all.busy + all.warm + all.dirty + all.retired), ..all }
    }
}

struct Lease {
    isolation: Isolation,
    unused: VecDeque<Slot>,
    stack: Option<Stack>,
    returned: Vec<Reset>,
}

/// One sandbox's slots. It is empty only while the sandbox runs.
pub(crate) struct Leased(Option<Box<Lease>>);

impl Leased {
    /// Runs `work` with the lease installed, and removes it afterwards even if `work` panics.
    pub fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Leave<'a>(&'a mut Leased, Option<Box<Lease>>);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.0 = LEASE.replace(self.1.take());
            }
        }
        let outer = LEASE.replace(self.0.take());
        let _leave = Leave(self, outer);
        work()
    }

    /// Does one step of cleaning the slots that Wasmtime has let go of. Says whether none is left.
    pub fn reset(&mut self) -> bool {
        let Some(lease) = &mut self.0 else { return true };
        lease.returned.extend(lease.unused.drain(..).map(Slot::reset));
        lease.returned.pop_if(Reset::step);
        lease.returned.is_empty()
    }
}

/// Whether the running sandbox has been given all the memories of its lease.
pub(crate) fn lease_is_used_up() -> bool {
    with_lease(|lease| lease.unused.is_empty()) == Some(true)
}

// Never inlined: a caller on a fiber can resume on another thread, and must not reuse the address
// of the first thread's lease.
#[inline(never)]
fn with_lease<T>(work: impl FnOnce(&mut Lease) -> T) -> Option<T> {
    let mut lease = LEASE.try_with(Cell::take).ok()??;
    let result = work(&mut lease);
    LEASE.set(Some(lease));
    Some(result)
}

struct FromLease(Isolation);

// SAFETY: a memory is refused unless its slot was laid out for this engine's `Isolation`, and the
// code counts on no more than that layout has. The slot starts as zeros but for the data segments
// that `prepare` took out of the module, so the module sees what Wasmtime would have set up.
unsafe impl MemoryCreator for FromLease {
    fn new_memory(
        &self,
        _: MemoryType,
        minimum: usize,
        _: Option<usize>,
        reserved: Option<usize>,
        guard: usize,
    ) -> Result<Box<dyn LinearMemory>, String> {
        if (reserved.unwrap_or(0), guard) != self.0.unchecked_reach() {
            return Err("the code counts on a guard that its slot does not have".into());
        }
        let next = |lease: &mut Lease| {
            let suits = lease.isolation == self.0;
            lease.unused.pop_front_if(|slot| suits && slot.size() == minimum)
        };
        let slot = with_lease(next).flatten().ok_or("the lease holds no such memory")?;
        Ok(Box::new(Memory { start: slot.as_ptr().expose_provenance(), slot: Some(slot) }))
    }
}

struct Memory {
    start: usize,
    /// `None` only while dropping.
    slot: Option<Slot>,
}

// SAFETY: the slot is this memory's alone until it is dropped and never moves. Its first `size` bytes
// are accessible, and `Slot::grow` refuses any size beyond its capacity.
unsafe impl LinearMemory for Memory {
    fn byte_size(&self) -> usize {
        self.slot.as_ref().map_or(0, Slot::size)
    }

    fn byte_capacity(&self) -> usize {
        self.slot.as_ref().map_or(0, Slot::capacity)
    }

    fn grow_to(&mut self, size: usize) -> wasmtime::Result<()> {
        let Some(slot) = &mut self.slot else { bail!("the memory is gone") };
        Ok(slot.grow(size)?)
    }

    fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.start)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // Outside a lease, the slot is cleaned right here.
        let reset = self.slot.take().map(Slot::reset);
        with_lease(|lease| lease.returned.extend(reset));
    }
}

// SAFETY: the stack is page-aligned, at least as large as asked for, has a fence below it, and is
// used by nothing else until Wasmtime drops it. A request for a zeroed one is refused.
unsafe impl StackCreator for FromLease {
    fn new_stack(&self, size: usize, zeroed: bool) -> wasmtime::Result<Box<dyn StackMemory>> {
        // A store keeps its stack from one call to the next, so it asks only once.
        match with_lease(|lease| lease.stack.take()).flatten() {
            Some(stack) if !zeroed && stack.addresses().len() >= size => Ok(Box::new(Fiber(stack))),
            _ => bail!("the lease holds no such stack"),
        }
    }
}

struct Fiber(Stack);

// SAFETY: the addresses are those of the stack that this value owns, which never moves.
unsafe impl StackMemory for Fiber {
    fn top(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.0.addresses().end)
    }

    fn range(&self) -> Range<usize> {
        self.0.addresses()
    }

    fn guard_range(&self) -> Range<*mut u8> {
        let fence = self.0.fence();
        ptr::with_exposed_provenance_mut(fence.start)..ptr::with_exposed_provenance_mut(fence.end)
    }
}
