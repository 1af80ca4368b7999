//! Bytes that a backend may run without checking them again.
#![allow(unsafe_code)]

use crate::{Refusal, Registration};

/// The output of a backend's `prepare`. It holds machine code, so it cannot be made from just any bytes.
pub struct Prepared(Vec<u8>);

impl Prepared {
    /// # Safety
    /// `bytes` must be exactly what a [`Registration::prepare`](crate::Registration::prepare) returned on
    /// this host. They must never come from a tenant, a backup or another node.
    pub unsafe fn trust(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Registration {
    /// Prepares an artifact of our own in this process, with no cap on what that costs.
    pub fn prepare_here(&self, artifact: &[u8]) -> Result<Prepared, Refusal> {
        (self.prepare)(artifact).map(Prepared)
    }
}
