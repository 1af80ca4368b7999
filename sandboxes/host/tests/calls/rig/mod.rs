//! Our host on folders of the test's own, and the terms in which tests speak of calls.

mod answer;
mod call;
pub mod calls;
mod descriptors;
mod guest;
mod ranges;
pub mod tree;
pub mod words;
mod world;

pub use self::answer::{Answer, Data, Results};
pub use self::call::{Call, SIGNATURES};
pub use self::descriptors::{Descriptors, Kind, Known};
pub use self::guest::{Guest, Step};
pub use self::world::{RENAMES, SECRET, World, large_asset};
