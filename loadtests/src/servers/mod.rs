//! The servers under test: Berth itself and its peers.

mod admin;
mod backends;
mod berth;
pub mod hyper;
mod metrics;
mod nats;
mod server;
mod wasmtime;
mod workerd;

pub use admin::{Admin, function_path};
pub use backends::Backends;
pub use berth::{Berth, BerthOptions};
pub use nats::Nats;
pub use server::Server;
pub use wasmtime::Wasmtime;
pub use workerd::Workerd;
