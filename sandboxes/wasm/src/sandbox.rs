//! One request's use of an instance, from getting it to making way for the next.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use berth_host::HostHeap;
use berth_pool::{Watch, heap};
use berth_sandbox::response::Writer;
use berth_sandbox::{ErrorKind, Failure, Obstacle, Renewal, RequestBody, Sandbox, Services};

use crate::call::{Call, Return};
use crate::instance::Instance;
use crate::lease::Lease;
use crate::making::Making;
use crate::program::Order;
use crate::renewing::Renewing;
use crate::shelf::Ready;

type Request = http::Request<RequestBody>;

pub(crate) struct WasmSandbox {
    order: Order,
    phase: Phase,
    services: Arc<dyn Services>,
    heap: HostHeap,
    entered: Option<Instant>,
}

enum Phase {
    Serving(Serving),
    Renewing(Renewing),
}

struct Serving {
    guest: Guest,
    lease: Lease,
    /// The instance's figures, as in [`Ready`].
    heap_bytes: usize,
    resident_bytes: usize,
}

enum Guest {
    Making(Making, Option<Box<Request>>),
    Called(Call),
    Ended { instance: Box<Instance>, orderly: bool },
}

impl WasmSandbox {
    /// `paid` is the memory that the request has been charged for.
    pub fn of_new(
        order: Order,
        lease: Lease,
        request: Request,
        services: Arc<dyn Services>,
        paid: usize,
    ) -> Self {
        let guest = Guest::Making(
            Making::new(&order, paid, Some(services.clone())),
            Some(Box::new(request)),
        );
        let serving = Serving { guest, lease, heap_bytes: 0, resident_bytes: 0 };
        Self {
            order,
            phase: Phase::Serving(serving),
            heap: HostHeap::new(0),
            services,
            entered: None,
        }
    }

    pub fn of_ready(
        order: Order,
        ready: Ready,
        request: Request,
        services: Arc<dyn Services>,
        paid: usize,
    ) -> Self {
        let Ready { mut instance, mut lease, heap_bytes, resident_bytes } = ready;
        instance.store.data_mut().attach(services.clone(), paid);
        let heap = HostHeap::new(heap_bytes);
        lease.watch = Watch::begin(order.program.berths.slots.kernel());
        let serving = Serving {
            guest: Guest::Called(Call::new(instance, request)),
            lease,
            heap_bytes,
            resident_bytes,
        };
        Self {
            order,
            phase: Phase::Serving(serving),
            services,
            heap,
            entered: Some(Instant::now()),
        }
    }

    fn advance(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let Phase::Serving(Serving { guest, lease, heap_bytes, .. }) = &mut self.phase else {
            return Poll::Ready(Ok(()));
        };
        if let Guest::Making(making, request) = guest {
            let instance = ready!(making.poll(&self.order, lease, context))?;
            let request =
                request.take().ok_or_else(|| ErrorKind::Trap.because("the request is gone"))?;
            *heap_bytes = making.heap_bytes;
            *guest = Guest::Called(Call::new(instance, *request));
            self.entered = Some(Instant::now());
        }
        let Guest::Called(call) = guest else { return Poll::Ready(Ok(())) };
        let Return { instance, orderly, outcome } = ready!(call.poll(lease, response, context));
        if let Some(instance) = instance {
            *guest = Guest::Ended { instance, orderly };
        }
        Poll::Ready(outcome)
    }

    /// Ends the guest's turn, if it has not been ended, and takes what is left to do.
    fn stop(&mut self) -> Renewing {
        let spent = Phase::Renewing(Renewing::Done(Renewal::NewInstance(Obstacle::Stopped)));
        let Serving { guest, lease, heap_bytes, resident_bytes } =
            match mem::replace(&mut self.phase, spent) {
                Phase::Serving(serving) => serving,
                Phase::Renewing(renewing) => return renewing,
            };
        let cause = match guest {
            Guest::Ended { instance, orderly: true } => {
                return Renewing::after_return(
                    &self.order,
                    Ready { instance, lease, heap_bytes, resident_bytes },
                );
            }
            Guest::Ended { .. } => Obstacle::Trap,
            Guest::Making(ref making, _) if making.has_failed() => Obstacle::Trap,
            Guest::Making(..) | Guest::Called(_) => Obstacle::Stopped,
        };
        // A guest that exits does so on every request, and then gains from an instance made ahead.
        let ahead = matches!(guest, Guest::Ended { .. });
        Renewing::replacing(guest, lease, self.order.obstacle().unwrap_or(cause), ahead)
    }
}

impl Sandbox for WasmSandbox {
    fn poll(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let (progress, allocated) = heap::measure(|| {
            let progress = self.advance(response, context);
            self.services.drive(context);
            progress
        });
        if let (Poll::Pending, Phase::Serving(Serving { lease, .. })) = (&progress, &self.phase) {
            self.heap.charge(allocated, lease.further_stack_bytes(), &*self.services)?;
        }
        progress
    }

    fn entered(&self) -> Option<Instant> {
        self.entered
    }

    fn reset(&mut self, idle: bool) -> Option<Renewal> {
        let renewing = self.stop().step(&self.order, idle);
        let renewal = if let Renewing::Done(renewal) = renewing { Some(renewal) } else { None };
        self.phase = Phase::Renewing(renewing);
        renewal
    }
}

impl Drop for WasmSandbox {
    /// Unwinding a suspended guest runs on its stack, which is done only within its lease.
    fn drop(&mut self) {
        match &mut self.phase {
            Phase::Serving(_) => drop(self.stop()),
            Phase::Renewing(Renewing::MakingAhead { making, lease, .. }) => {
                lease.enter(|| making.abandon())
            }
            Phase::Renewing(_) => {}
        }
    }
}
