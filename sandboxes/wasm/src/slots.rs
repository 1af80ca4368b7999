//! Puts Wasmtime's memories and stacks in the pool's slots.
//!
//! Wasmtime asks for a memory without saying which store or module it is for. So a sandbox takes its
//! slots beforehand as a [`Lease`], whose [`Offer`] is on the thread only while that sandbox runs.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use berth_pool::{
    Budget, Error, Image, Kernel, Layout, Options, Owner, Pool, Stack, StackPool, Stats,
};
use berth_sandbox::Prepared;
use wasmtime::component::Component;
use wasmtime::{
    Engine, LinearMemory, MemoryCreator, MemoryType, Module, Precompiled, StackCreator,
    StackMemory, bail,
};

use crate::engine::{Isolation, Model, STACK_BYTES};
use crate::format::Contents;
use crate::further::{Further, MAX_STACKS};
use crate::lease::{Lease, Shared};
use crate::linked::Code;

/// What each worker's warm stacks may keep resident.
const WARM_STACK_BYTES: usize = 128 << 20;

thread_local! {
    static OFFER: Cell<Option<Box<Offered>>> = const { Cell::new(None) };
}

/// Engines together with the only slots that their code can be given. All come from one
/// [`Isolation`], and nothing outside this module can make a memory creator.
pub(crate) struct Slots {
    isolation: Isolation,
    engines: [Engine; 2],
    kernel: Arc<Kernel>,
    pools: Vec<(Layout, Pool)>,
    stacks: StackPool,
    /// Enough for every admitted request, so that no guest can use up another's.
    further_stacks: Arc<StackPool>,
}

/// Why there is no lease.
#[derive(Debug)]
pub(crate) struct Shortage {
    pub error: Error,
    /// The class whose slots ran out. Without one, it was the stacks.
    pub class: Option<usize>,
}

impl Slots {
    pub fn reserve(isolation: Isolation, options: &Options) -> wasmtime::Result<Self> {
        let [plain, concurrent] = Model::ALL.map(|model| {
            let (mut config, creator) = (isolation.config(model), Arc::new(FromLease(isolation)));
            Engine::new(config.with_host_memory(creator.clone()).with_host_stack(creator))
        });
        let pools = isolation.classes(options.slots).into_iter().map(|(layout, slots)| {
            Pool::new(layout, &Options { slots, ..options.clone() }).map(|pool| (layout, pool))
        });
        let stack_options =
            Options { kept: Budget::new(options.workers * WARM_STACK_BYTES), ..options.clone() };
        Ok(Self {
            isolation,
            engines: [plain?, concurrent?],
            kernel: options.kernel.clone(),
            pools: pools.collect::<Result<_, Error>>()?,
            stacks: StackPool::new(STACK_BYTES, &stack_options)?,
            further_stacks: Arc::new(StackPool::new(
                STACK_BYTES,
                &Options { slots: MAX_STACKS * options.slots, ..stack_options },
            )?),
        })
    }

    pub fn engine(&self, model: Model) -> &Engine {
        &self.engines[model as usize]
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Maps the prepared code. Wasmtime refuses code that was compiled for another reach.
    pub fn load(&self, prepared: &Prepared) -> wasmtime::Result<Code> {
        let Contents { code, model, .. } = Contents::decode(prepared.bytes())?;
        let engine = self.engine(model);
        // SAFETY: `Prepared` holds only what our own `prepare` wrote, and `code` is the part of it
        // that came from `Engine::precompile_module` or `Engine::precompile_component`.
        unsafe {
            match Engine::detect_precompiled(code) {
                Some(Precompiled::Module) => Module::deserialize(engine, code).map(Code::Module),
                _ => Component::deserialize(engine, code).map(Code::Component),
            }
        }
    }

    /// Takes a stack, and a slot for each of `images`, which are in the order of instantiation.
    pub fn lease(
        &self,
        worker: usize,
        owner: Owner,
        images: &[Arc<Image>],
        limit: usize,
    ) -> Result<Lease, Shortage> {
        // A guest has one key. Were it given one for each memory, each could reach the others' twins.
        let suits = |(layout, pool): &(Layout, Pool)| {
            pool.capacity() >= limit
                && (images.len() <= 1 || !matches!(layout, Layout::Striped { .. }))
        };
        let class = self.pools.iter().position(suits).unwrap_or(self.pools.len() - 1);
        let stack =
            self.stacks.take(worker, owner).map_err(|error| Shortage { error, class: None })?;
        let slots = images.iter().map(|image| self.pools[class].1.take(worker, image));
        let slots = slots
            .collect::<Result<_, _>>()
            .map_err(|error| Shortage { error, class: Some(class) })?;
        let further = Further::new(self.further_stacks.clone(), worker, owner);
        Ok(Lease::new(self.isolation, class, slots, stack, further))
    }

    pub fn sweep(&self, idle: Duration) {
        self.pools.iter().for_each(|(_, pool)| pool.sweep(idle));
        self.stacks.sweep(idle);
        self.further_stacks.sweep(idle);
    }

    pub fn stats(&self) -> Stats {
        // No sandbox starts without a stack, so a lost one costs as much as a lost slot.
        let retired = self.stacks.retired() + self.further_stacks.retired();
        let stacks = Stats { retired, ..Stats::default() };
        self.pools.iter().map(|(_, pool)| pool.stats()).chain([stacks]).sum()
    }
}

struct Offered {
    isolation: Isolation,
    memories: VecDeque<Shared>,
    stack: Option<Arc<Stack>>,
    further: Further,
}

/// The parts of a lease that Wasmtime may still ask for. It is empty only while it is on the thread.
pub(crate) struct Offer(Option<Box<Offered>>);

impl Offer {
    pub fn new(
        isolation: Isolation,
        slots: &[Shared],
        stack: &Arc<Stack>,
        further: Further,
    ) -> Self {
        let memories = slots.iter().cloned().collect();
        Self(Some(Box::new(Offered { isolation, memories, stack: Some(stack.clone()), further })))
    }

    /// Runs `work` with the offer on the thread, and removes it afterwards even if `work` panics.
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Leave<'a>(&'a mut Offer, Option<Box<Offered>>);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.0 = OFFER.replace(self.1.take());
            }
        }
        let outer = OFFER.replace(self.0.take());
        let _leave = Leave(self, outer);
        work()
    }

    pub fn further(&self) -> Option<&Further> {
        self.0.as_ref().map(|offered| &offered.further)
    }

    /// Whether Wasmtime has taken all the memories.
    pub fn is_used_up(&self) -> bool {
        self.0.as_ref().is_some_and(|offered| offered.memories.is_empty())
    }
}

// Never inlined: a caller on a fiber can resume on another thread, and must not reuse the address
// of the first thread's offer.
#[inline(never)]
fn take_offered<T>(take: impl FnOnce(&mut Offered) -> Option<T>) -> Option<T> {
    let mut offered = OFFER.try_with(Cell::take).ok()??;
    let taken = take(&mut offered);
    OFFER.set(Some(offered));
    taken
}

/// Waits for all earlier instructions. Elsewhere than on x86-64 it is only a memory barrier.
pub(crate) fn fence_speculation() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        std::arch::x86_64::_mm_lfence()
    };
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

struct FromLease(Isolation);

// SAFETY: a memory is refused unless its slot was laid out for this engine's `Isolation`, and the
// code counts on no more than that layout has, except under `Isolation::Nothing`, which no server offers.
// The slot starts as zeros but for the data segments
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
        let next = |offered: &mut Offered| {
            let suits = offered.isolation == self.0;
            offered.memories.pop_front_if(|slot| suits && slot.lock().size() == minimum)
        };
        Ok(Box::new(Memory(take_offered(next).ok_or("the lease holds no such memory")?)))
    }
}

struct Memory(Shared);

// SAFETY: the slot is given to no other memory, is not cleaned before this one is dropped, and never
// moves. Its first `size` bytes are accessible within the lease, and `Slot::grow` refuses any size
// beyond its capacity. The lease touches it only between calls. It then shrinks it too, and until
// Wasmtime has read the new length, only the glue runs, which accesses no memory.
unsafe impl LinearMemory for Memory {
    fn byte_size(&self) -> usize {
        self.0.lock().size()
    }

    fn byte_capacity(&self) -> usize {
        self.0.lock().capacity()
    }

    fn grow_to(&mut self, size: usize) -> wasmtime::Result<()> {
        Ok(self.0.lock().grow(size)?)
    }

    fn as_ptr(&self) -> *mut u8 {
        self.0.lock().as_ptr()
    }
}

// SAFETY: the stack is page-aligned, at least as large as asked for, has a fence below it, and is
// used by nothing else until Wasmtime drops it. A request for a zeroed one is refused.
unsafe impl StackCreator for FromLease {
    fn new_stack(&self, size: usize, zeroed: bool) -> wasmtime::Result<Box<dyn StackMemory>> {
        // A store keeps its stack from one call to the next, so only its event loop asks again.
        let next = |offered: &mut Offered| {
            Some(offered.stack.take().map_or_else(|| offered.further.take(), Ok))
        };
        match take_offered(next).transpose()? {
            Some(stack) if !zeroed && stack.addresses().len() >= size => Ok(Box::new(Fiber(stack))),
            _ => bail!("the lease holds no such stack"),
        }
    }
}

struct Fiber(Arc<Stack>);

// SAFETY: the addresses are those of the stack that this value keeps from the pool, which never moves.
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
