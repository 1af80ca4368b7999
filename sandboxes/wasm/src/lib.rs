//! The Wasmtime backends: `wasi:http` components and CGI modules, in slots from our own pool.

mod backend;
mod call;
mod crossings;
mod engine;
mod format;
mod further;
mod host;
mod instance;
mod lease;
mod linked;
mod making;
mod prepare;
mod program;
mod renewing;
mod sandbox;
mod shelf;
mod slots;
mod steps;
mod verify;

use berth_sandbox::{Format, Registration, Verifier};

use crate::backend::WasmBackend;
use crate::engine::Isolation;

macro_rules! registration {
    ($name:literal, $isolation:expr) => {
        Registration {
            name: $name,
            takes: Format::Wasm,
            is_apart: false,
            freezes_clocks: false,
            prepare: |artifact| prepare::prepare($isolation, artifact),
            verifier: Verifier {
                version: berth_verify::VERSION,
                check: |prepared| verify::verify($isolation, prepared),
            },
            open: |setup| WasmBackend::open($isolation, &setup.pool),
            crossings: Some(|| crossings::crossings($isolation)),
        }
    };
}

/// Adjacent slots with no guards. Every access is checked against the memory's length.
pub const PACKED: Registration = registration!("packed", Isolation::Checks);

/// A 4 GiB reservation for each memory, between guard regions. Accesses are not checked.
pub const GUARD: Registration = registration!("guard", Isolation::Guards);

/// Adjacent slots with no guards, kept apart by protection keys. Accesses are not checked.
pub const STRIPED: Registration = registration!("striped", Isolation::Keys);

/// A model of what HFI hardware would cost: adjacent slots, no checks, no `mprotect`, and a fence at
/// each entry and exit. **It isolates nothing**, so it may run only Berth's own workloads.
pub const HFI_MODEL: Registration = registration!("hfi-model", Isolation::Nothing);

#[cfg(test)]
mod tests;
