//! The Wasmtime backends: `wasi:http` 0.2 components, in slots from our own pool.

mod backend;
mod crossings;
mod engine;
mod format;
mod host;
mod prepare;
mod sandbox;
mod slots;

use berth_sandbox::Registration;

use crate::backend::WasmBackend;
use crate::engine::Isolation;

/// Adjacent slots with no guards. Every access is checked against the memory's length.
pub const PACKED: Registration = Registration {
    name: "packed",
    prepare: |artifact| prepare::prepare(Isolation::Checks, artifact),
    open: |options| WasmBackend::open(Isolation::Checks, options),
    crossings: || crossings::crossings(Isolation::Checks),
};

/// A 4 GiB reservation for each memory, between guard regions. Accesses are not checked.
pub const GUARD: Registration = Registration {
    name: "guard",
    prepare: |artifact| prepare::prepare(Isolation::Guards, artifact),
    open: |options| WasmBackend::open(Isolation::Guards, options),
    crossings: || crossings::crossings(Isolation::Guards),
};
