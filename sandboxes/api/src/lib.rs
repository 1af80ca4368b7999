//! The interface between the server and its isolation backends.
//!
//! ```text
//! artifact ──prepare──▶ Prepared ──load──▶ Program ──start──▶ Sandbox ──poll…──▶ reset…
//!          (confined    (stored)   (once)            (per request)  (a slice each)
//!           process)
//! ```
//!
//! A backend knows nothing of tenants, routes or scheduling, and the server never asks which backend
//! it is talking to.

mod backend;
mod failure;
mod prepared;
mod renewal;
pub mod response;
mod sandbox;
pub mod slice;

pub use backend::{Backend, Crossing, Needs, Program, Refusal, Registration};
pub use failure::{ErrorKind, Failure};
pub use prepared::Prepared;
pub use renewal::{Obstacle, Renewal};
pub use sandbox::{Environment, Invocation, RequestBody, Sandbox, Services, Stream};
