//! The pool's unsafe code, behind safe types.
#![allow(unsafe_code)]

pub(crate) mod advise;
pub(crate) mod extent;
pub(crate) mod faults;
pub mod heap;
pub(crate) mod keys;
pub(crate) mod pagemap;
pub(crate) mod remap;
pub(crate) mod sealed;
pub(crate) mod slab;
