//! Who may start, who runs next, and for how long. Knows no Wasm and no HTTP, and reads no clock:
//! time is passed in, as the [`Duration`](std::time::Duration) since any fixed moment.
//!
//! [`Admission`] decides whether a request gets in. [`Scheduler`] then shares the workers' CPU time
//! between the [`Tenant`]s by weight, and within each tenant between its requests.
#![forbid(unsafe_code)]

mod admission;
mod run;
mod tenant;
#[cfg(test)]
mod tests;

pub use admission::{Admission, Capacity, Demand, Denial, InFlight, Permit, Usage};
pub use run::{Forecast, Policy, Reason, Scheduler, Task};
pub use tenant::{Quota, Tenant};
