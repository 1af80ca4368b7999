//! Every decision on what a guest may touch. It does no I/O, and depends on nothing.
//!
//! ```text
//! a guest's numbers and text ──▶ predicates ──▶ Span, Permit, Address ──▶ the code that acts
//!                                (proved)       (made only here)           │
//!                                                 Bounds::allows ◀── Effect ┘ (in tests)
//! ```
#![forbid(unsafe_code)]

mod descriptor;
mod effect;
mod memory;
pub mod network;
mod path;
mod predicates;
#[cfg(test)]
mod tests;

pub use descriptor::{Change, Held, Intent, List, Open, Permit, Read, Table, Touch, Walk, Write};
pub use effect::{Bounds, Effect, Witness};
pub use memory::{MAX_BUFFERS, Memory, Span};
pub use path::{Leaf, LinkTarget, MAX_PATH_BYTES, Path};

/// Why a guest may not have a range, a descriptor or a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// The range is not all inside its memory.
    Range,
    /// The arguments make no sense.
    Invalid,
    /// There is no such descriptor, or it is not open for this.
    Descriptor,
    /// It has as many descriptors as it may.
    TooMany,
    /// The descriptor is not a directory's.
    NotDirectory,
    /// Nothing there may be changed.
    ReadOnly,
    /// The path is empty.
    Empty,
    /// The path is longer than [`MAX_PATH_BYTES`].
    TooLong,
    /// The path is not UTF-8.
    Encoding,
    /// The path is absolute, or climbs above where it starts.
    Escapes,
}
