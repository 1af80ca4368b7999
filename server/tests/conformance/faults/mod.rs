//! After a fault of its host's, a server recovers by itself or stops and says why, and has lost nothing that it
//! acknowledged. Each fault is brought about from outside, in a server of the test's own.

mod clients;
mod clock;
mod estate;
mod files;
pub mod injection;
mod kernel;
mod shim;
mod workers;
