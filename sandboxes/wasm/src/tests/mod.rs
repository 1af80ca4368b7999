//! Tests that drive sandboxes directly, since they look into instances or choose their threads.
#![allow(clippy::unwrap_used)]

mod examples;
mod generate;
mod obstacles;
mod oracle;
mod rewind;
mod rig;
mod script;
mod stripes;
