//! What the policy allows and refuses, through its public interface. Nothing here does any I/O.

mod addresses;
mod bounds;
mod descriptors;
mod fuzz;
mod memory;
mod paths;
mod rules;
