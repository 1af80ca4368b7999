//! The verifier's rules, and what code that keeps them can and cannot do when it runs.

mod format;
mod fuzz;
mod generate;
mod leaks;
mod rig;
mod rules;
mod seg32;
mod swivel;
