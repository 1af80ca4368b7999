//! Loads programs, and gives each request a slot.

use std::sync::Arc;
use std::time::Duration;

use berth_native::Scheme;
use berth_pool::{Options, Stats};
use berth_sandbox::slice::Interrupted;
use berth_sandbox::{
    Backend, ErrorKind, Failure, Invocation, Needs, Obstacle, Prepared, Program, Refusal, Sandbox,
};

use crate::machine::{self, Costs, Machine, Machines};
use crate::sandbox::NativeSandbox;

/// How many slots a request is offered, if it cannot pay for the pages that they hold.
const OFFERS: usize = 4;

struct Native<M> {
    scheme: Scheme,
    machines: Arc<M>,
}

pub(crate) fn open<M: Machines>(
    scheme: Scheme,
    options: &Options,
) -> Result<Box<dyn Backend>, String> {
    Ok(Box::new(Native { scheme, machines: Arc::new(M::reserve(scheme, options)?) }))
}

impl<M: Machines> Backend for Native<M> {
    fn format(&self) -> &str {
        "lfi 1"
    }

    /// A tenant wrote these very bytes, so they are verified here whatever the operator has set.
    fn load(&self, prepared: &Prepared, memory_limit: usize) -> Result<Arc<dyn Program>, Refusal> {
        let verified = crate::verify(self.scheme, prepared.bytes())
            .map_err(|rejection| Refusal::Artifact(rejection.to_string()))?;
        let data_bytes = verified.data_bytes();
        Needs { slots: 1, memory_bytes: data_bytes }.fit(memory_limit)?;
        let (code, costs) =
            self.machines.load(&verified).map_err(|error| Refusal::Host(error.to_string()))?;
        let program = NativeProgram { machines: self.machines.clone(), code, costs, data_bytes };
        program.needs().fit(memory_limit)?;
        Ok(Arc::new(program))
    }

    fn interrupt(&self, thread: Option<&mut Interrupted>) {
        thread.into_iter().for_each(machine::preempt);
    }

    fn sweep(&self, idle: Duration) {
        self.machines.sweep(idle);
    }

    fn stats(&self) -> Stats {
        self.machines.stats()
    }
}

struct NativeProgram<M: Machines> {
    machines: Arc<M>,
    code: M::Code,
    costs: Costs,
    data_bytes: usize,
}

impl<M: Machines> Program for NativeProgram<M> {
    fn needs(&self) -> Needs {
        Needs { slots: 1, memory_bytes: self.data_bytes + self.costs.machine_bytes }
    }

    fn resident_bytes(&self) -> usize {
        self.costs.resident_bytes
    }

    fn obstacle(&self) -> Option<Obstacle> {
        Some(Obstacle::Native)
    }

    fn start(
        self: Arc<Self>,
        worker: usize,
        invocation: Invocation,
    ) -> Result<Box<dyn Sandbox>, Failure> {
        for _ in 0..OFFERS {
            let machine = (self.machines.take(worker, &self.code))
                .map_err(|error| ErrorKind::Overloaded.because(error.to_string()))?;
            let paid = machine.footprint().max(self.data_bytes);
            let extra = paid - self.data_bytes;
            if extra == 0
                || (paid <= invocation.memory_limit && invocation.services.reserve(extra).is_ok())
            {
                return Ok(Box::new(NativeSandbox::new(machine, invocation, paid)));
            }
            drop(machine.end(false));
        }
        Err(ErrorKind::Overloaded
            .because("the budgets have no room for the pages that its slots hold"))
    }
}
