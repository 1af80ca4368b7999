//! The preview 1 host, called as an engine would call it.
//!
//! ```text
//! generators ──calls──▶ rig: our host ──▶ oracles
//!                └────▶ peer: Wasmtime's ──▶ the same answers and trees, but for `differences`
//! ```
#![allow(clippy::unwrap_used, reason = "a rig that cannot be set up fails its test")]
#![allow(clippy::cast_possible_truncation, reason = "a guest's arguments are bits")]

mod differences;
mod fuzz;
mod generators;
mod oracles;
mod peer;
mod regressions;
mod rig;
mod trial;
