//! Files and connections for guests. This is the only code that asks the kernel for either on a
//! guest's behalf, and it takes nothing but what `berth-policy` has checked.
//!
//! ```text
//! System    the server's: its settings, and the descriptors that all guests may hold
//! Share     a tenant's: its part of those, its idle connections, its turns on other threads
//! Rights    a version's: its rules and its scratch quota
//! Session   a request's: its folders and what it has under way
//! ```
//!
//! Nothing here blocks its thread. Work that might is an errand, for which the guest waits.
#![forbid(unsafe_code)]

mod account;
pub mod descriptors;
mod errand;
pub mod files;
pub mod net;
mod session;
mod system;
mod tasks;
pub mod threads;

pub use account::Report;
pub use errand::thread_cpu;
pub use session::{Rights, Session};
pub use system::{Settings, Share, System};
pub use tasks::pause_if;
