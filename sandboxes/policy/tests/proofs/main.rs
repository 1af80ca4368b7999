//! Has Z3 check the compiled predicates against specifications that share no code with them.
//!
//! ```text
//! src/predicates.rs ──rustc──▶ Wasm ──symbolic/──▶ formula ──┐
//!                                       spec/*.smt2, claims ──┴─▶ z3 ──▶ proved, or a counterexample
//! ```
//!
//! Trusted: the specifications, Z3, the evaluator in `symbolic/` (which `evaluator` tests), and that
//! rustc gives the file the same meaning on the host as in Wasm, where `usize` has 32 bits.
#![cfg(test)]

mod claims;
mod compile;
mod evaluator;
#[path = "../../src/predicates.rs"]
mod native;
mod proof;
mod signature;
mod solver;
mod symbolic;
