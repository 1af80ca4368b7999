//! One instance's slots and stack, from taking them to giving them back.

use std::sync::Arc;

use berth_pool::{Key, Reset, Slot, Stack, Unrestorable, Watch, heap};
use parking_lot::Mutex;

use crate::engine::Isolation;
use crate::further::Further;
use crate::slots::{Offer, fence_speculation};
use crate::steps::Step;

/// Shared with the memory that Wasmtime makes of it.
pub(crate) type Shared = Arc<Mutex<Slot>>;

/// How much of the baseline may differ from the images.
const MAX_CHANGED_BYTES: usize = 4 << 20;

pub(crate) struct Lease {
    /// Which of the backend's pools the slots are from.
    pub class: usize,
    slots: Vec<Shared>,
    stack: Arc<Stack>,
    /// What Wasmtime has not asked for yet.
    offer: Offer,
    key: Option<Key>,
    /// Whether each entry and exit pays for a fence, as it would with HFI.
    fenced: bool,
    pub watch: Watch,
    /// How many of the slots the present marking or rewinding has finished.
    done: usize,
    allowance: usize,
}

impl Lease {
    /// `slots` are in the order of instantiation. If one has a key, there must be no other.
    pub fn new(
        isolation: Isolation,
        class: usize,
        slots: Vec<Slot>,
        stack: Stack,
        further: Further,
    ) -> Self {
        let key = slots.iter().find_map(Slot::key);
        assert!(
            key.is_none() || slots.len() == 1,
            "two keys would let one memory reach the other's twins"
        );
        let slots: Vec<Shared> = slots.into_iter().map(|slot| Arc::new(Mutex::new(slot))).collect();
        let stack = Arc::new(stack);
        let offer = Offer::new(isolation, &slots, &stack, further);
        Self {
            class,
            slots,
            stack,
            offer,
            key,
            fenced: isolation == Isolation::Nothing,
            watch: Watch::default(),
            done: 0,
            allowance: MAX_CHANGED_BYTES,
        }
    }

    /// Runs `work`, which may run the instance. Nothing else may.
    pub fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.watch.visit();
        let fence = || self.fenced.then(fence_speculation);
        fence();
        let result = Key::only(self.key, || self.offer.during(work));
        fence();
        result
    }

    pub fn is_used_up(&self) -> bool {
        self.offer.is_used_up()
    }

    pub fn further_stack_bytes(&self) -> usize {
        self.offer.further().map_or(0, Further::bytes)
    }

    pub fn slots(&self) -> &[Shared] {
        &self.slots
    }

    /// Does a short piece of making the slots' contents their baseline, and says whether that is done.
    pub fn mark(&mut self) -> Result<bool, Unrestorable> {
        let mut allowance = self.allowance;
        // The copy is the server's own choice, and is no larger than the memory that the guest pays for.
        let marked = heap::unmeasured(|| self.step(|slot| slot.mark(&mut allowance)));
        self.allowance = allowance;
        marked
    }

    /// Does a short piece of going back to the baseline, and says whether that is done.
    pub fn rewind(&mut self, quiet: bool) -> Result<bool, Unrestorable> {
        self.step(|slot| {
            let (size, kept) = (
                slot.size(),
                (!Step::Contents.is_taken()).then(|| slot.with_bytes(|bytes| bytes.to_vec())),
            );
            let done = slot.rewind(quiet || !Step::Scan.is_taken())?;
            if let Some(kept) = kept {
                slot.with_bytes(|bytes| bytes.copy_from_slice(&kept[..bytes.len()]));
            }
            if !Step::Length.is_taken() {
                slot.grow(size).map_err(|_| Unrestorable::TooLarge)?;
            }
            Ok(done)
        })
    }

    fn step(
        &mut self,
        step: impl FnOnce(&mut Slot) -> Result<bool, Unrestorable>,
    ) -> Result<bool, Unrestorable> {
        if let Some(slot) = self.slots.get(self.done) {
            self.done += usize::from(step(&mut slot.lock())?);
        }
        let finished = self.done == self.slots.len();
        if finished {
            self.done = 0;
        }
        Ok(finished)
    }

    /// The slots' lengths, and what earlier requests have left resident beyond those.
    pub fn footprint(&self) -> usize {
        self.slots.iter().map(|slot| slot.lock().footprint()).sum()
    }

    /// The memory that the slots and the stacks keep resident. Finding out takes a scan.
    pub fn resident(&self) -> usize {
        let stacks = self.stack.resident() + self.offer.further().map_or(0, Further::resident);
        self.slots.iter().map(|slot| slot.lock().resident()).sum::<usize>() + stacks
    }

    /// Gives the stack back, and begins to clean the slots with `reset`. The instance must be gone.
    pub fn end(self, reset: fn(Slot) -> Reset) -> Vec<Reset> {
        drop(self.offer);
        self.slots
            .into_iter()
            .filter_map(Arc::into_inner)
            .map(|slot| reset(slot.into_inner()))
            .collect()
    }
}
