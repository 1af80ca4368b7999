//! The conformance suite: what the `berth` binary promises, checked from outside it.
//!
//! Each test starts a server of its own on loopback. Run `scripts/guests` first, to build the
//! functions that the tests deploy. No test asserts a speed: time-outs only catch hangs.

#![allow(clippy::unwrap_used)]

#[macro_use]
mod matrix;
mod rig;
#[macro_use]
mod stores;

mod access;
mod activity;
mod admin;
mod admission;
mod assets;
mod backups;
mod bad_uploads;
mod bench;
mod cgi;
mod chaining;
mod checking;
mod clients;
mod clocks;
mod cluster;
mod commands;
mod concurrency;
mod configuration;
mod confinement;
mod deployment;
mod deploys;
mod destinations;
mod doctor;
mod durability;
mod edges;
mod faults;
mod files;
mod function_logs;
mod isolation;
mod languages;
mod lifecycle;
mod limits;
mod loading;
mod logs;
mod metrics;
mod monitoring;
mod native;
mod outbound;
mod processes;
mod projects;
mod promises;
mod releases;
mod requests;
mod responses;
mod rewind;
mod routing;
mod schedules;
mod scheduling;
mod secrets;
mod serving;
mod spin;
mod storage;
mod streaming;
mod support;
mod tenants;
#[cfg(target_arch = "x86_64")]
mod verifier;
