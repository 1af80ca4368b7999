//! The conformance suite: what the `berth` binary promises, checked from outside it.
//!
//! Each test starts a server of its own on loopback. Run `scripts/guests` first, to build the
//! functions that the tests deploy. No test asserts a speed: time-outs only catch hangs.

#![allow(clippy::unwrap_used)]

#[macro_use]
mod matrix;
mod rig;

mod access;
mod admin;
mod admission;
mod backups;
mod bad_uploads;
mod bench;
mod clients;
mod commands;
mod configuration;
mod confinement;
mod deploys;
mod durability;
mod function_logs;
mod isolation;
mod languages;
mod lifecycle;
mod limits;
mod loading;
mod logs;
mod metrics;
mod releases;
mod requests;
mod responses;
mod rewind;
mod routing;
mod scheduling;
mod secrets;
mod skipped;
mod streaming;
mod tenants;
