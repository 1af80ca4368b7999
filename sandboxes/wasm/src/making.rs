//! Makes an instance in its slots, and takes the baseline that it will be rewound to.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use berth_pool::heap;
use berth_sandbox::{ErrorKind, Failure, Obstacle, Services};

use crate::call::failure;
use crate::instance::{Instance, Made, Task};
use crate::lease::Lease;
use crate::program::Order;
use crate::steps::Step;

pub(crate) struct Making {
    stage: Stage,
    /// What it has allocated on the host's heap.
    pub heap_bytes: usize,
}

enum Stage {
    Instantiating(Task<Made>),
    Marking(Box<Instance>),
    Over,
}

impl Making {
    /// For a request that has been charged `reserved` bytes. Without `services`, it is ahead of any.
    pub fn new(order: &Order, reserved: usize, services: Option<Arc<dyn Services>>) -> Self {
        let task = Instance::make(order.program.clone(), order.memory_limit, reserved, services);
        Self { stage: Stage::Instantiating(task), heap_bytes: 0 }
    }

    /// For one that has given no instance.
    pub fn has_failed(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    pub fn abandon(&mut self) {
        self.stage = Stage::Over;
    }

    /// Does a slice of the work at most.
    pub fn poll(
        &mut self,
        order: &Order,
        lease: &mut Lease,
        context: &mut Context<'_>,
    ) -> Poll<Result<Box<Instance>, Failure>> {
        if let Stage::Instantiating(task) = &mut self.stage {
            if !Step::Baseline.is_taken() {
                while lease.mark() == Ok(false) {}
            }
            let (made, allocated) = heap::measure(|| lease.enter(|| task.as_mut().poll(context)));
            self.heap_bytes = self.heap_bytes.saturating_add_signed(allocated);
            let made = ready!(made);
            self.stage = Stage::Over;
            let mut instance = made.map_err(|(store, error)| failure(store.data(), &error))?;
            if !lease.is_used_up() {
                let detail = "the component created fewer memories than were prepared for it";
                return Poll::Ready(Err(ErrorKind::Trap.because(detail)));
            }
            // What such a call returned is in the instance now, and is only this request's to see.
            if instance.store.data().was_called() || !instance.is_settled() {
                order.program.obstacle.get_or_init(|| Obstacle::HostCallAtStart);
                order.program.never_ahead.get_or_init(|| ());
            }
            // A refusal may be a matter of the moment, and the start function may have noted it.
            if order.obstacle().is_some() || instance.store.data().refusal().is_some() {
                return Poll::Ready(Ok(instance));
            }
            self.stage = Stage::Marking(instance);
        }
        let marked = if Step::Baseline.is_taken() { lease.mark() } else { Ok(true) };
        if marked == Ok(false) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let Stage::Marking(mut instance) = std::mem::replace(&mut self.stage, Stage::Over) else {
            return Poll::Ready(Err(ErrorKind::Trap.because("the instance was made twice")));
        };
        if marked.is_ok() {
            lease
                .enter(|| instance.save())
                .map_err(|error| failure(instance.store.data(), &error))?;
        }
        Poll::Ready(Ok(instance))
    }
}
