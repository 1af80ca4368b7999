//! JetStream, used only in the ways that are safe on nats-server 2.9.10, which Debian 12 has.
//!
//! | In a cluster, that version | So nothing here |
//! |---|---|
//! | Checks a key's expected revision before it orders the write, so two writers can both pass | Uses that check. See [`When`] |
//! | Replays a purge after a restart as a purge of the whole stream | Purges. Messages are removed one by one |
//! | Places consumers on servers that are down | Has a consumer |
//! | Answers direct reads from replicas that lag | Reads from any but the leader |
//! | Can bring a removed message back after a crash | Relies on a removal, other than to save room |
//!
//! The key-value and object clients of `async-nats` do the first four, so these modules speak the API beneath them.
//! What they store has the standard layout, which those clients and the `nats` command can read.

mod bucket;
mod link;
mod objects;
mod options;

pub use self::bucket::{Bucket, Record, State, When};
pub use self::link::{Link, Trouble};
pub use self::objects::Objects;
pub use self::options::Options;
