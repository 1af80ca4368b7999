//! Turns a tenant's source folder into an artifact, with that language's own tools.
//!
//! It runs on the tenant's machine and is not trusted: the server checks what it makes like any upload.
//! `templates/` has what a new project begins as, and `adapters/` what lets ordinary JavaScript and
//! Python run as a component. `native/` has what C and Wasm modules need in order to run as native code.
#![forbid(unsafe_code)]

mod build;
mod cache;
mod carried;
mod language;
mod native;
mod project;
mod sources;
mod template;
mod tool;

pub use language::Language;
pub use native::{Native, Target};
pub use project::{Project, Recipe};
pub use template::create;
