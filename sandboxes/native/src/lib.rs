//! Native artifacts: how they are laid out, and the verifier that makes them safe to run. This follows
//! Lightweight Fault Isolation, Swivel and Native Client, and `docs/native.md` has the rules.
//!
//! All that depends on the processor is in one module for each, of which there is only `x86`.
#![forbid(unsafe_code)]

pub mod abi;
mod elf;
mod rejection;
mod scheme;
pub mod x86;

pub use self::elf::Executable;
pub use self::rejection::{Rejection, Rule};
pub use self::scheme::Scheme;

/// Raise it whenever code that passed before might not pass now.
pub const VERSION: u32 = 1;

/// An executable whose code keeps every rule. Only [`Executable::verify`] makes one.
pub struct Verified<'a>(Executable<'a>);

impl<'a> std::ops::Deref for Verified<'a> {
    type Target = Executable<'a>;

    fn deref(&self) -> &Executable<'a> {
        &self.0
    }
}

impl<'a> Executable<'a> {
    /// Checks every byte of its code.
    pub fn verify(self) -> Result<Verified<'a>, Rejection> {
        match x86::verify(self.scheme, self.code) {
            Ok(()) => Ok(Verified(self)),
            Err(rejection) => Err(Rejection { symbol: self.symbol(rejection.offset), ..rejection }),
        }
    }
}
