//! What a guest calls, on any engine: WASI preview 1, with CGI on top of it, and its tenant's stores.
//!
//! ```text
//! request ──cgi::start──▶ Process ──fd_write──▶ Pipe ──cgi::Reply──▶ response
//!                            ▲
//!       an engine passes each call in `for_each_call!`, with the guest's memory
//! ```
#![forbid(unsafe_code)]

mod bucket;
pub mod cgi;
pub mod chain;
mod client;
mod heap;
mod incoming;
mod pause;
pub mod preview1;
mod stdio;
mod unmeasured;

pub use bucket::Bucket;
pub use client::Client;
pub use heap::HostHeap;
pub use incoming::Incoming;
pub use pause::pause_if_due;
pub use stdio::Pipe;
