//! The ways in which native code is kept in its sandbox. Each is the name of a backend.

use crate::abi::{DATA, MAX_DATA_BYTES, seg32};

/// What an artifact is built for, and verified against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Lightweight Fault Isolation.
    Lfi,
    /// That, with Swivel's separate stack of return addresses, and code that can be placed anywhere.
    SwivelAslr,
    /// The same stack, and no conditional branch.
    SwivelDet,
    /// 32-bit code within the limits of its segments.
    Seg32,
}

impl Scheme {
    /// Every scheme.
    pub const ALL: [Self; 4] = [Self::Lfi, Self::SwivelAslr, Self::SwivelDet, Self::Seg32];

    /// Its backend's.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Lfi => "lfi",
            Self::SwivelAslr => "swivel-aslr",
            Self::SwivelDet => "swivel-det",
            Self::Seg32 => "seg32",
        }
    }

    /// That of a backend, if it is a native one.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scheme| scheme.name() == name)
    }

    /// Whether it is either kind of Swivel.
    pub const fn is_swivel(self) -> bool {
        matches!(self, Self::SwivelAslr | Self::SwivelDet)
    }

    /// The processor's mode.
    pub const fn bits(self) -> u32 {
        if matches!(self, Self::Seg32) { 32 } else { 64 }
    }

    /// The address at which the memory starts.
    pub const fn data(self) -> usize {
        if matches!(self, Self::Seg32) { seg32::DATA } else { DATA }
    }

    /// The most that the memory can grow to.
    pub const fn max_data_bytes(self) -> usize {
        if matches!(self, Self::Seg32) { seg32::MAX_DATA_BYTES } else { MAX_DATA_BYTES }
    }
}
