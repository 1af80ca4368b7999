//! The interface between the server and its isolation backends.
//!
//! ```text
//! artifact ──prepare, verify──▶ Prepared ──load──▶ Program ──start──▶ Sandbox ──poll…──▶ reset…
//!          (a confined          (stored)   (once)            (per request)  (a slice each)
//!           process each)
//! ```
//!
//! A backend knows nothing of tenants, routes or scheduling, and the server never asks which backend
//! it is talking to.

mod backend;
mod bare;
mod clock;
mod failure;
mod origin;
mod prepared;
mod renewal;
pub mod response;
mod sandbox;
mod setup;
pub mod slice;
pub mod storage;
mod tick;
mod verifier;

pub use backend::{Backend, Crossing, Format, Needs, Program, Refusal, Registration};
pub use bare::Bare;
pub use clock::Clock;
pub use failure::{ErrorKind, Failure};
pub use origin::{Origin, RoutePrefix};
pub use prepared::Prepared;
pub use renewal::{Obstacle, Renewal};
pub use sandbox::{Environment, Invocation, Pending, RequestBody, Sandbox, Services, Stream};
pub use setup::{Processes, Setup};
pub use tick::Tick;
pub use verifier::{Checked, Rejection, Verifier};
