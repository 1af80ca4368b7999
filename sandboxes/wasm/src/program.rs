//! A loaded artifact, from which sandboxes start.

use std::sync::{Arc, OnceLock};

use berth_pool::{Error, Image, Owner, Slot};
use berth_sandbox::{ErrorKind, Failure, Invocation, Needs, Obstacle, Program, Sandbox, Services};

use crate::backend::Berths;
use crate::engine::Model;
use crate::lease::Lease;
use crate::linked::Linked;
use crate::prepare::MAX_MEMORIES;
use crate::sandbox::WasmSandbox;
use crate::shelf::{Label, Ready};
use crate::slots::Shortage;

/// A slot can pass from a request to the shelf just as we look, first in the one and then in the other.
const LOOKS: usize = 3;
/// How many waiting instances one request may free. Each of its memories may need another's slot.
const MAX_EVICTIONS: usize = 2 * MAX_MEMORIES;

/// What a request may inherit without paying for it, which spares most requests a visit to the budgets.
const FREE_INHERITANCE_BYTES: usize = 128 << 10;
/// How often it looks for slots whose pages it can pay for.
const OFFERS: usize = 3;

pub(crate) struct WasmProgram {
    pub berths: Arc<Berths>,
    pub model: Model,
    pub linked: Linked,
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
    pub fn shelve(&self, ready: Ready, rewound: bool) -> Option<(Ready, Obstacle)> {
        self.program.berths.shelf.put(self.worker, self.label(), &self.program, ready, rewound)
    }

    /// Takes slots that no instance has.
    pub fn lease_spare(&self) -> Result<Lease, Shortage> {
        let program = &self.program;
        program.berths.slots.lease(self.worker, program.owner, &program.images, self.memory_limit)
    }

    /// Takes slots, from the instances on the shelf if need be.
    fn lease(&self) -> Result<Lease, Error> {
        let (mut misses, mut tries) = (0, 0);
        loop {
            match self.lease_spare() {
                Err(Shortage { error: Error::Exhausted | Error::Mappings, class })
                    if misses < LOOKS && tries < MAX_EVICTIONS =>
                {
                    misses += usize::from(!self.program.berths.shelf.evict(self.worker, class));
                    tries += 1;
                }
                result => return result.map_err(|shortage| shortage.error),
            }
        }
    }

    /// Charges the request for what `lease` holds beyond the program's needs, as if its guest had grown
    /// that far already. Returns all that it has then been charged.
    fn pay(
        &self,
        lease: &Lease,
        baseline: usize,
        services: &dyn Services,
    ) -> Result<usize, Failure> {
        let (admitted, footprint) = (self.program.needs.memory_bytes, lease.footprint());
        let due = if footprint > baseline + FREE_INHERITANCE_BYTES { footprint } else { baseline };
        if due > admitted {
            services.reserve(due - admitted)?;
        }
        Ok(due.max(admitted))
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
        // Slots with more pages than the request can pay for are torn down, since it may not need them.
        for _ in 0..OFFERS {
            if let Some(ready) = order.take_ready() {
                match order.pay(&ready.lease, ready.instance.store.data().baseline(), &*services) {
                    Ok(paid) => {
                        return Ok(Box::new(WasmSandbox::of_ready(
                            order, ready, request, services, paid,
                        )));
                    }
                    Err(_) => ready.discard(),
                }
            }
            let lease =
                order.lease().map_err(|error| ErrorKind::Overloaded.because(error.to_string()))?;
            match order.pay(&lease, order.program.needs.memory_bytes, &*services) {
                Ok(paid) => {
                    return Ok(Box::new(WasmSandbox::of_new(
                        order, lease, request, services, paid,
                    )));
                }
                Err(_) => drop(lease.end(Slot::discard)),
            }
        }
        Err(ErrorKind::Overloaded
            .because("the budgets have no room for the pages that its slots hold"))
    }
}
