//! Hashes 1 MiB, with RustCrypto's sha2.

use sha2::{Digest, Sha256};

use crate::{Workload, noise};

pub const WORKLOAD: Workload = Workload {
    run: |input| Ok(hex::encode(Sha256::digest(input)).into()),
    input: || (0..1 << 20).map(|index| noise(index).to_le_bytes()[0]).collect(),
    content_type: "text/plain",
};
