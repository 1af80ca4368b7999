//! Prepares artifacts in a child process, and caches the results.
//!
//! These are the only two sources of [`Prepared`] code: our own compiler, and a file that we wrote
//! from its output.
#![allow(unsafe_code)]

pub mod child;
mod confine;
mod jobs;

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, fs, io};

use berth_sandbox::{Prepared, Refusal};
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use self::jobs::Jobs;
use crate::backends::BackendId;
use crate::config;
use crate::folder::Folder;
use crate::name::Name;
use crate::registry::Digest;

/// The quotas count artifacts, so what is made of one must stay in proportion. Four times is usual.
const MAX_GROWTH: u64 = 32;
const SPARE_OUTPUT_BYTES: u64 = 4 << 20;
const MAX_OUTPUT_BYTES: u64 = 1 << 30;
const MAX_MESSAGE_BYTES: u64 = 4 << 10;
const CHECKSUM_BYTES: usize = 32;

/// Names all that prepared code depends on.
#[derive(Clone, Copy)]
pub struct Key {
    artifact: Digest,
    backend: BackendId,
    format: Digest,
}

impl Key {
    pub fn new(artifact: Digest, backend: BackendId, format: &str) -> Self {
        Self { artifact, backend, format: Digest::of(format.as_bytes()) }
    }

    /// Covers the key too, so that a file under the wrong name is as bad as a damaged one.
    fn checksum(self, bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
        Sha256::new().chain_update(self.to_string()).chain_update(bytes).finalize().into()
    }
}

/// The name of its cache entry.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}.{}.{:.16}",
            self.artifact.hex(),
            self.backend.name(),
            self.format.hex()
        )
    }
}

pub struct Compiler {
    limits: config::Compile,
    jobs: Jobs,
    folder: Folder,
}

impl Compiler {
    pub fn new(limits: &config::Compile, folder: &Folder) -> Self {
        Self { limits: limits.clone(), jobs: Jobs::new(limits.jobs), folder: folder.clone() }
    }

    /// Reads from the cache, unless the entry is missing or damaged. Blocks.
    pub fn cached(&self, key: Key) -> Option<Prepared> {
        let mut bytes = fs::read(self.path(key)).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(CHECKSUM_BYTES)?);
        // SAFETY: only `keep` writes to the cache, which no other user can enter, and the checksum
        // shows that these are the bytes that it wrote under this key.
        (checksum == key.checksum(&bytes)).then(|| unsafe { Prepared::trust(bytes) })
    }

    /// Writes to the cache. A failure only costs another compile later. Blocks.
    pub fn keep(&self, key: Key, prepared: &Prepared) {
        let (bytes, checksum) = (prepared.bytes(), key.checksum(prepared.bytes()));
        let write = |()| self.folder.write(&self.path(key), io::Read::chain(bytes, &checksum[..]));
        if let Err(error) = self.folder.check_room(bytes.len()).and_then(write) {
            tracing::warn!(%error, "cannot cache compiled code");
        }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.cache().join(key.to_string())
    }

    pub fn has(&self, key: Key) -> bool {
        self.path(key).exists()
    }

    /// The names of the cache's entries. Blocks.
    pub fn entries(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(self.folder.cache())?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names
            .filter(|name| {
                name.split_once('.').is_some_and(|(digest, _)| digest.parse::<Digest>().is_ok())
            })
            .collect())
    }

    /// Removes the entry `name`, if there is one. Blocks.
    pub fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.folder.cache().join(name));
    }

    /// Dropping the future kills the child.
    pub async fn compile(
        &self,
        tenant: &Name,
        backend: BackendId,
        artifact: fs::File,
    ) -> Result<Prepared, Refusal> {
        let broken = |error| Refusal::Host(format!("cannot run the compiler: {error}"));
        let size = artifact.metadata().map_err(broken)?.len();
        let most = (size * MAX_GROWTH + SPARE_OUTPUT_BYTES).min(MAX_OUTPUT_BYTES);
        let (_job, wall_s) = (self.jobs.take(tenant).await, self.limits.wall_s);
        let child = tokio::time::timeout(
            Duration::from_secs(wall_s),
            self.run_child(backend, artifact, most),
        );
        let late = |_| {
            Refusal::Artifact(format!(
                "compiling took more than {wall_s} s, the limit in compile.wall_s"
            ))
        };
        let (status, output, message) = child.await.map_err(late)?.map_err(broken)?;
        if output.len() as u64 >= most {
            return Err(Refusal::Artifact(format!(
                "the compiled code is over {} MiB, the limit for an artifact of this size",
                most >> 20
            )));
        }
        if !status.success() {
            return Err(self.explain(status, String::from_utf8_lossy(&message).trim()));
        }
        // SAFETY: the child is this same program, and it succeeds only after writing all that
        // `prepare` returned, and nothing else.
        Ok(unsafe { Prepared::trust(output) })
    }

    async fn run_child(
        &self,
        backend: BackendId,
        artifact: fs::File,
        most: u64,
    ) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
        // This path holds even after an upgrade has replaced the file. With no `pre_exec` hook, the
        // child comes from `posix_spawn`, and the pool's page tables are not copied.
        let mut child = Command::new("/proc/self/exe")
            .args([
                child::COMMAND,
                backend.name(),
                &self.limits.cpu_s.to_string(),
                &self.limits.memory_mib.to_string(),
            ])
            .env_clear()
            .stdin(artifact)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (output, message) = (child.stdout.take(), child.stderr.take());
        let (output, message) = tokio::join!(read(output, most), read(message, MAX_MESSAGE_BYTES));
        Ok((child.wait().await?, output?, message?))
    }

    fn explain(&self, status: ExitStatus, message: &str) -> Refusal {
        let config::Compile { cpu_s, memory_mib, .. } = self.limits;
        match (status.code(), status.signal()) {
            (Some(code), _) if code == i32::from(child::REFUSED) => {
                Refusal::Artifact(message.to_owned())
            }
            (_, Some(libc::SIGXCPU)) => Refusal::Artifact(format!(
                "compiling took more than {cpu_s} s of CPU time, the limit in compile.cpu_s"
            )),
            _ if message.contains("memory allocation") || message.contains("out of memory") => {
                Refusal::Artifact(format!(
                    "compiling took more than {memory_mib} MiB, the limit in compile.memory_mib"
                ))
            }
            _ => Refusal::Host(format!("the compiler failed ({status}); try again. {message}")),
        }
    }
}

/// Reads up to `limit` bytes and closes the pipe, so that a child with more to say does not wait.
async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(limit).read_to_end(&mut bytes).await?;
    Ok(bytes)
}
