//! Seeded simulations, on a clock of their own.
#![allow(clippy::cast_possible_truncation, reason = "counts here are small")]

mod admission;
mod sharing;
mod simulation;
