//! The server and its command line. `docs/architecture.md` follows a request and a deploy through it.

mod admin;
mod backends;
mod cli;
mod cluster;
mod compile;
mod config;
mod connection;
mod database;
mod descriptors;
mod doctor;
mod folder;
mod front;
mod input;
mod kv;
mod name;
mod registry;
mod serve;
mod telemetry;
mod time;
mod tls;
mod web;
mod workers;

pub use cli::main;
