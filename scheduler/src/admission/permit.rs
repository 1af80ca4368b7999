//! All that one admitted request holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use super::{Admission, Demand, Denial, InFlight, Waiter};
use crate::Tenant;

/// Dropping it gives everything back, or leaves the queue.
pub struct Permit {
    admission: Arc<Admission>,
    tenant: Arc<Tenant>,
    /// `None` once the request no longer counts as in flight.
    function: Option<Arc<InFlight>>,
    demand: Demand,
    grown: AtomicUsize,
    seat: Seat,
}

enum Seat {
    None,
    Taken,
    Queued(Arc<Waiter>),
}

impl Permit {
    pub(super) fn new(
        admission: Arc<Admission>,
        tenant: Arc<Tenant>,
        function: Arc<InFlight>,
        demand: Demand,
    ) -> Self {
        Self {
            admission,
            tenant,
            function: Some(function),
            demand,
            grown: AtomicUsize::new(0),
            seat: Seat::None,
        }
    }

    pub(super) fn take_seat(&mut self) -> Result<(), Denial> {
        // Unless it is awaited, nobody passes its own tenant's waiters.
        let first = self.demand.awaited || self.tenant.waiting.load(SeqCst) == 0;
        self.seat = match first.then(|| self.admission.seat(&self.tenant, self.demand)) {
            Some(Ok(())) => Seat::Taken,
            Some(Err(Denial::TenantMemory)) => return Err(Denial::TenantMemory),
            Some(Err(_)) | None => Seat::Queued(self.admission.enqueue(&self.tenant, self.demand)?),
        };
        Ok(())
    }

    /// Whether the request has its slots and memory.
    pub fn is_seated(&self) -> bool {
        match &self.seat {
            Seat::None => false,
            Seat::Taken => true,
            Seat::Queued(waiter) => waiter.seated.load(SeqCst),
        }
    }

    /// Waits until it has them.
    pub fn poll_seated(&self, context: &mut Context<'_>) -> Poll<()> {
        if let Seat::Queued(waiter) = &self.seat {
            *waiter.waker.lock() = Some(context.waker().clone());
        }
        if self.is_seated() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Takes more memory for a guest that has started. This never waits.
    pub fn grow(&self, bytes: usize) -> Result<(), Denial> {
        self.admission.take_memory(&self.tenant, bytes)?;
        self.grown.fetch_add(bytes, SeqCst);
        Ok(())
    }

    /// Stops counting the request against concurrency, though its slots are not clean yet. A client
    /// that has its answer can then send the next request at once.
    pub fn land(&mut self) {
        if let Some(function) = self.function.take() {
            function.0.fetch_sub(1, SeqCst);
            self.tenant.requests.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.land();
        let (admission, tenant) = (&self.admission, &self.tenant);
        let seated = match &self.seat {
            Seat::None => false,
            Seat::Taken => true,
            Seat::Queued(waiter) => admission.withdraw(waiter),
        };
        let held =
            if seated { self.demand } else { Demand { slots: 0, memory_bytes: 0, ..self.demand } };
        admission.slots.give_back(&tenant.slots, held.slots);
        admission.memory.give_back(&tenant.memory, held.memory_bytes + *self.grown.get_mut());
        if !matches!(self.seat, Seat::None) {
            admission.dispatch();
        }
    }
}
