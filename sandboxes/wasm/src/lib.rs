//! The Wasmtime backends.
