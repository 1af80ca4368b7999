//! One request's run of a native program, as a CGI script.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use berth_host::cgi::{self, Reply};
use berth_host::{HostHeap, Pipe};
use berth_pool::{Key, heap};
use berth_sandbox::response::Writer;
use berth_sandbox::{Failure, Invocation, Obstacle, Pending, Renewal, Sandbox, Services};
use parking_lot::Mutex;

use crate::calls::{Growth, Guest};
use crate::machine::{Cleaning, Machine};

pub(crate) struct NativeSandbox {
    /// `None` once it has been stopped.
    task: Option<Pending<Result<(), Failure>>>,
    cleaning: Arc<Mutex<Option<Cleaning>>>,
    /// Its memory is open to the thread only while the guest or one of its calls runs.
    key: Option<Key>,
    reply: Reply,
    services: Arc<dyn Services>,
    heap: HostHeap,
    entered: Instant,
}

/// The task's hold on its machine. However the task ends, the slot comes back to be cleaned in steps.
struct Loan<M: Machine> {
    machine: Option<M>,
    cleaning: Arc<Mutex<Option<Cleaning>>>,
}

impl<M: Machine> Drop for Loan<M> {
    fn drop(&mut self) {
        *self.cleaning.lock() = self.machine.take().map(|machine| machine.end(true));
    }
}

impl NativeSandbox {
    /// `paid` is the memory that the request has been charged for.
    pub fn new<M: Machine>(machine: M, invocation: Invocation, paid: usize) -> Self {
        let Invocation { request, memory_limit, services, .. } = invocation;
        let (key, growth) = (machine.key(), Growth::new(memory_limit.min(M::MAX_DATA_BYTES), paid));
        let (pipe, cleaning) = (Pipe::default(), Arc::new(Mutex::new(None)));
        let loan = Loan { machine: Some(machine), cleaning: cleaning.clone() };
        let (reply, own) = (Reply::new(pipe.clone()), services.clone());
        let task = Box::pin(async move {
            let mut loan = loan;
            let process = cgi::start(request, pipe, own.clone(), memory_limit).await?;
            let Some(machine) = &mut loan.machine else { return Ok(()) };
            Guest::new(process, own, growth).run(machine).await
        });
        let (heap, entered) = (HostHeap::new(0), Instant::now());
        Self { task: Some(task), cleaning, key, reply, services, heap, entered }
    }

    fn advance(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let Some(task) = &mut self.task else { return Poll::Ready(Ok(())) };
        let Poll::Ready(ended) = Key::only(self.key, || task.as_mut().poll(context)) else {
            self.reply.forward(response, context)?;
            return Poll::Pending;
        };
        self.task = None;
        let passed = self.reply.finish(response, ended.is_ok());
        Poll::Ready(ended.and(passed))
    }
}

impl Sandbox for NativeSandbox {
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
        if progress.is_pending() {
            self.heap.charge(allocated, 0, &*self.services)?;
        }
        progress
    }

    fn entered(&self) -> Option<Instant> {
        Some(self.entered)
    }

    fn reset(&mut self, _: bool) -> Option<Renewal> {
        self.task = None;
        let is_clean = self.cleaning.lock().as_mut().is_none_or(|step| step());
        is_clean.then_some(Renewal::NewInstance(Obstacle::Native))
    }
}
