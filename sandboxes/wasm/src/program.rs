//! A loaded artifact, from which sandboxes start.

use std::sync::{Arc, OnceLock};

use berth_pool::{Error, Image, Owner};
use berth_sandbox::{ErrorKind, Failure, Invocation, Needs, Obstacle, Program, Sandbox};
use wasmtime::component::InstancePre;
use wasmtime_wasi_http::p2::bindings::ProxyIndices;

use crate::backend::Berths;
use crate::host::Host;
use crate::lease::Lease;
use crate::sandbox::WasmSandbox;
use crate::shelf::{Label, Ready};

/// A slot can pass from a request to the shelf just as we look, first in the one and then in the other.
const LOOKS: usize = 3;

pub(crate) struct WasmProgram {
    pub berths: Arc<Berths>,
    pub linked: InstancePre<Host>,
    pub handler: ProxyIndices,
    pub images: Vec<Arc<Image>>,
    pub needs: Needs,
    pub resident_bytes: usize,
    pub owner: Owner,
    /// What keeps all its instances from being rewound. It may come to light in the first instantiation.
    pub obstacle: OnceLock<Obstacle>,
    /// Set when an instantiation turns out to need its request, or to take too long to be made ahead.
    pub never_ahead: OnceLock<()>,
}

/// What a sandbox is for. Any instance with the same label may serve it.
pub(crate) struct Order {
    pub program: Arc<WasmProgram>,
    pub worker: usize,
    pub version: Owner,
    pub memory_limit: usize,
    pub rewind: bool,
}

impl Order {
    fn label(&self) -> Label {
        (self.program.owner, self.version)
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        if self.rewind { self.program.obstacle() } else { Some(Obstacle::TurnedOff) }
    }

    pub fn take_ready(&self) -> Option<Ready> {
        self.program.berths.shelf.take(self.worker, self.label())
    }

    /// Keeps `ready` for a later order, or gives it back if there is no room.
    pub fn shelve(&self, ready: Ready, rewound: bool) -> Option<Ready> {
        self.program.berths.shelf.put(self.worker, self.label(), &self.program, ready, rewound)
    }

    /// Takes slots that no instance has.
    pub fn lease_spare(&self) -> Result<Lease, Error> {
        let program = &self.program;
        program.berths.slots.lease(self.worker, program.owner, &program.images, self.memory_limit)
    }

    /// Takes slots, from the instances on the shelf if need be.
    fn lease(&self) -> Result<Lease, Error> {
        let mut looks = 0;
        loop {
            match self.lease_spare() {
                Err(Error::Exhausted) if looks < LOOKS => {
                    looks += usize::from(!self.program.berths.shelf.evict(self.worker));
                }
                result => return result,
            }
        }
    }
}

impl Program for WasmProgram {
    fn needs(&self) -> Needs {
        self.needs
    }

    fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.obstacle.get().copied()
    }

    fn start(
        self: Arc<Self>,
        worker: usize,
        invocation: Invocation,
    ) -> Result<Box<dyn Sandbox>, Failure> {
        let Invocation { request, memory_limit, version, rewind, services } = invocation;
        let order = Order { program: self, worker, version, memory_limit, rewind };
        Ok(Box::new(match order.take_ready() {
            Some(ready) => WasmSandbox::of_ready(order, ready, request, services)?,
            None => {
                let lease = order
                    .lease()
                    .map_err(|error| ErrorKind::Overloaded.because(error.to_string()))?;
                WasmSandbox::of_new(order, lease, request, services)
            }
        }))
    }
}
