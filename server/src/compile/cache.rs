//! Compiled code on disk.
//!
//! An entry is the prepared bytes, their verification as JSON, the length of that in four bytes, and a
//! checksum.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fmt, fs, io};

use berth_sandbox::Prepared;
use sha2::{Digest as _, Sha256};

use super::{Compiled, Verification};
use crate::backends::BackendId;
use crate::folder::Folder;
use crate::registry::Digest;

const CHECKSUM_BYTES: usize = 32;

/// More than a verification, its length and the checksum ever take.
const TAIL_BYTES: u64 = 8 << 10;

/// Names all that compiled code depends on.
#[derive(Clone, Copy)]
pub struct Key {
    artifact: Digest,
    backend: BackendId,
    format: Digest,
}

impl Key {
    pub(super) fn new(artifact: Digest, backend: BackendId, format: &str) -> Self {
        Self { artifact, backend, format: Digest::of(format.as_bytes()) }
    }

    /// Covers the key too, so that a file under the wrong name is as bad as a damaged one.
    fn checksum(self, parts: &[&[u8]]) -> [u8; CHECKSUM_BYTES] {
        let start = Sha256::new().chain_update(self.to_string());
        parts.iter().fold(start, Sha256::chain_update).finalize().into()
    }
}

/// The name of its cache entry.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { artifact, backend, format } = self;
        write!(formatter, "{}.{}.{:.16}", artifact.hex(), backend.name(), format.hex())
    }
}

/// All its methods block.
pub struct Cache(pub Folder);

impl Cache {
    /// `None` if the entry is missing or damaged.
    pub fn get(&self, key: Key) -> Option<Compiled> {
        let mut bytes = fs::read(self.path(key)).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        (*checksum == key.checksum(&[body])).then_some(())?;
        let (length, verification) = split(body)?;
        bytes.truncate(length);
        // SAFETY: only `keep` writes to the cache, which no other user can enter, and the checksum
        // shows that these are the bytes that it wrote under this key.
        #[allow(unsafe_code)]
        let prepared = unsafe { Prepared::trust(bytes) };
        Some(Compiled::new(prepared, verification))
    }

    /// For showing only, since the checksum is not looked at.
    pub fn verification(&self, key: Key) -> Option<Verification> {
        let file = fs::File::open(self.path(key)).ok()?;
        let size = file.metadata().ok()?.len();
        let mut tail = vec![0; usize::try_from(size.min(TAIL_BYTES)).ok()?];
        file.read_exact_at(&mut tail, size.saturating_sub(TAIL_BYTES)).ok()?;
        Some(split(tail.split_last_chunk::<CHECKSUM_BYTES>()?.0)?.1)
    }

    /// A failure only costs another compile later.
    pub fn keep(&self, key: Key, compiled: &Compiled) {
        if compiled.is_provisional {
            return;
        }
        let write = || -> anyhow::Result<()> {
            let (code, mut tail) =
                (compiled.prepared.bytes(), serde_json::to_vec(&compiled.verification)?);
            tail.extend(u32::try_from(tail.len())?.to_le_bytes());
            tail.extend(key.checksum(&[code, &tail]));
            self.0.check_room(code.len())?;
            Ok(self.0.write(&self.path(key), code.chain(&tail[..]))?)
        };
        if let Err(error) = write() {
            tracing::warn!(%error, "cannot cache compiled code");
        }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.0.cache().join(key.to_string())
    }

    pub fn has(&self, key: Key) -> bool {
        self.path(key).exists()
    }

    /// The names of the entries.
    pub fn entries(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(self.0.cache())?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names
            .filter(|name| {
                name.split_once('.').is_some_and(|(digest, _)| digest.parse::<Digest>().is_ok())
            })
            .collect())
    }

    /// Removes the entry `name`, if there is one.
    pub fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.0.cache().join(name));
    }
}

/// The verification at the end of `body`, and the length of what comes before it.
fn split(body: &[u8]) -> Option<(usize, Verification)> {
    let (body, length) = body.split_last_chunk()?;
    let start = body.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
    Some((start, serde_json::from_slice(&body[start..]).ok()?))
}
