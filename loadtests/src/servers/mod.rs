//! The servers under test: Berth itself and its peers.

mod admin;
mod backends;
mod berth;
mod metrics;
mod server;
mod wasmtime;

pub use backends::Backends;
pub use berth::{Berth, BerthOptions};
pub use server::Server;
pub use wasmtime::Wasmtime;
