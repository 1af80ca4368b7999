//! Runs a guest to its end, and passes each of its runtime calls to the host.

use std::sync::Arc;

use berth_host::preview1::{Errno, Outcome, Process};
use berth_host::{Client, for_each_call, for_each_client_call, pause_if_due};
use berth_native::abi::{PAGE_BYTES, call};
use berth_policy::Memory;
use berth_sandbox::{ErrorKind, Failure, Services, slice};

use crate::machine::{Call, Exit, Machine};

/// Caps a guest's memory, and has the budgets pay for it.
pub(crate) struct Growth {
    limit: usize,
    paid: usize,
    /// Why it was last refused, which may be why it then fails.
    refusal: Option<Failure>,
}

impl Growth {
    pub fn new(limit: usize, paid: usize) -> Self {
        Self { limit, paid, refusal: None }
    }

    fn grow(
        &mut self,
        machine: &mut impl Machine,
        pages: u32,
        services: &dyn Services,
    ) -> Result<(), Failure> {
        let bytes = machine.memory().len() + pages as usize * PAGE_BYTES;
        if bytes > self.limit {
            let detail = format!(
                "the guest was refused memory beyond its limit of {} MiB",
                self.limit >> 20
            );
            return Err(ErrorKind::MemoryLimit.because(detail));
        }
        if bytes > self.paid {
            services.reserve(bytes - self.paid)?;
            self.paid = bytes;
        }
        machine.grow(bytes).map_err(|error| ErrorKind::Overloaded.because(error.to_string()))
    }

    fn failure(&self, cause: String) -> Failure {
        match &self.refusal {
            Some(refusal) => refusal.kind.because(format!("{}, and then: {cause}", refusal.detail)),
            None => ErrorKind::Trap.because(cause),
        }
    }
}

/// One of a call's arguments, from the eight bytes that each has.
trait Argument: Sized {
    fn from_word(word: [u8; 8]) -> Self;
}

impl Argument for u32 {
    fn from_word([a, b, c, d, ..]: [u8; 8]) -> Self {
        Self::from_le_bytes([a, b, c, d])
    }
}

impl Argument for u64 {
    fn from_word(word: [u8; 8]) -> Self {
        Self::from_le_bytes(word)
    }
}

/// A call's view of the guest's memory.
struct View<'a> {
    bytes: &'a mut [u8],
    /// The guest's address of the first of them.
    start: usize,
    call: Call,
}

impl<'a> View<'a> {
    fn argument<T: Argument>(&mut self) -> Result<T, Errno> {
        let at = (self.call.arguments as usize).checked_sub(self.start);
        let word = at.and_then(|at| self.bytes.get(at..)?.first_chunk()).ok_or(Errno::FAULT)?;
        self.call.arguments = self.call.arguments.saturating_add(8);
        Ok(T::from_word(*word))
    }

    /// The part that the arguments' pointers are into.
    fn memory(self) -> Result<Memory<'a>, Errno> {
        let origin = (self.call.origin as usize).checked_sub(self.start);
        Ok(Memory::new(origin.and_then(|at| self.bytes.get_mut(at..)).ok_or(Errno::FAULT)?, None))
    }
}

/// Defines `$at_once`, which makes those of `$host`'s calls that never wait, and `$patiently` for the rest.
/// Each gives `None` for a call that is not one of its own.
macro_rules! dispatch {
    ($host:ident $at_once:ident $patiently:ident
     now { $($now:ident($($a:ident: $at:ty),*);)* } waiting { $($waiting:ident($($b:ident: $bt:ty),*);)* }) => {
        fn $at_once(host: &mut $host, mut view: View<'_>) -> Result<Option<()>, Errno> {
            $(if view.call.number == const { call(stringify!($now)) } {
                $(let $a: $at = view.argument()?;)*
                return host.$now(&mut view.memory()?, $($a),*).map(Some);
            })*
            Ok(None)
        }

        async fn $patiently(host: &mut $host, mut view: View<'_>) -> Result<Option<()>, Errno> {
            $(if view.call.number == const { call(stringify!($waiting)) } {
                $(let $b: $bt = view.argument()?;)*
                return host.$waiting(&mut view.memory()?, $($b),*).await.map(Some);
            })*
            Ok(None)
        }
    };
}

macro_rules! of_process {
    ($($calls:tt)*) => { dispatch!(Process process_at_once process_patiently $($calls)*); };
}
macro_rules! of_client {
    ($($calls:tt)*) => { dispatch!(Client client_at_once client_patiently $($calls)*); };
}
for_each_call!(of_process);
for_each_client_call!(of_client);

pub(crate) struct Guest {
    process: Process,
    client: Client,
    services: Arc<dyn Services>,
    growth: Growth,
}

impl Guest {
    pub fn new(process: Process, services: Arc<dyn Services>, growth: Growth) -> Self {
        Self { process, client: Client::new(services.clone()), services, growth }
    }

    pub async fn run(mut self, machine: &mut impl Machine) -> Result<(), Failure> {
        while !machine
            .prepare()
            .map_err(|error| ErrorKind::Overloaded.because(error.to_string()))?
        {
            pause_if_due().await;
        }
        loop {
            // A tick that comes while the host runs stops nothing, so this must look.
            if slice::expired() {
                pause_if_due().await;
            }
            let made = match machine.run() {
                Exit::Call(made) => made,
                Exit::Preempted => continue,
                Exit::Fault(fault) => return Err(self.growth.failure(fault.to_string())),
            };
            if made.number == const { call("proc_exit") } {
                return match view(machine, made).argument::<u32>().map(u32::cast_signed) {
                    Ok(0) => Ok(()),
                    Ok(status) => {
                        Err(self.growth.failure(format!("the guest exited with status {status}")))
                    }
                    Err(_) => Err(self.growth.failure("the guest exited with no status".into())),
                };
            }
            let outcome = match process_at_once(&mut self.process, view(machine, made)).transpose()
            {
                Some(outcome) => outcome,
                None => self.slow_call(machine, made).await,
            };
            machine.answer(Errno::code(outcome));
        }
    }

    async fn slow_call(&mut self, machine: &mut impl Machine, made: Call) -> Outcome {
        if made.number == const { call("memory_grow") } {
            let pages = view(machine, made).argument()?;
            return self.growth.grow(machine, pages, &*self.services).map_err(|refusal| {
                self.growth.refusal = Some(refusal);
                Errno::NOMEM
            });
        }
        let is_made = process_patiently(&mut self.process, view(machine, made)).await?.is_some()
            || client_at_once(&mut self.client, view(machine, made))?.is_some()
            || client_patiently(&mut self.client, view(machine, made)).await?.is_some();
        if is_made { Ok(()) } else { Err(Errno::NOTSUP) }
    }
}

fn view<M: Machine>(machine: &mut M, call: Call) -> View<'_> {
    View { bytes: machine.memory(), start: M::DATA, call }
}
