//! Prepares artifacts in one child process, verifies the result in another, and caches it.
//!
//! These are the only two sources of [`Prepared`] code: our own compiler, and a file that we wrote
//! from its output.

mod cache;
pub mod child;
mod confine;
mod jobs;
mod parent;
mod verification;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use berth_sandbox::{Prepared, Refusal};
use berth_system::threads::spawn_blocking;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use tokio::runtime::Handle;

pub use self::cache::{Cache, Key};
use self::child::Task;
use self::jobs::Jobs;
use self::parent::Child;
pub use self::verification::Verification;
use crate::backends::BackendId;
use crate::config::{self, Verify};
use crate::name::Name;
use crate::registry::Digest;

/// The quotas count artifacts, so what is made of one must stay in proportion. Four times is usual.
const MAX_GROWTH: u64 = 32;
const SPARE_OUTPUT_BYTES: u64 = 4 << 20;
const MAX_OUTPUT_BYTES: u64 = 1 << 30;

/// Code, with the verdict on those very bytes. Only [`Compiler::admit`] gives the code out.
pub struct Compiled {
    prepared: Prepared,
    pub verification: Arc<Verification>,
    /// The verifier met one of the operator's limits, and another time it might not.
    is_provisional: bool,
}

impl Compiled {
    fn new(prepared: Prepared, verification: Verification) -> Self {
        Self { prepared, verification: Arc::new(verification), is_provisional: false }
    }
}

pub struct Compiler {
    limits: config::Compile,
    jobs: Jobs,
}

impl Compiler {
    pub fn new(limits: &config::Compile) -> Self {
        Self { limits: limits.clone(), jobs: Jobs::new(limits.jobs) }
    }

    /// Code that another verifier passed, or none, has another key. So it is made and checked anew.
    pub fn key(&self, artifact: Digest, backend: BackendId, format: &str) -> Key {
        let verifier = match self.limits.verify {
            Verify::Off => "off".to_owned(),
            _ => backend.registration().verifier.version.to_string(),
        };
        Key::new(artifact, backend, &format!("{format}, verifier {verifier}"))
    }

    /// The code, if the operator lets it be loaded.
    pub fn admit<'a>(&self, compiled: &'a Compiled) -> Result<&'a Prepared, Refusal> {
        match (&*compiled.verification, self.limits.verify) {
            (Verification::Passed { .. }, _) | (_, Verify::Report | Verify::Off) => {
                Ok(&compiled.prepared)
            }
            (Verification::Rejected(rejection), _) => Err(Refusal::Artifact(rejection.to_string())),
            (Verification::Unchecked, _) => {
                Err(Refusal::Host("the code has not been verified".into()))
            }
        }
    }

    /// Dropping the future kills the child.
    pub async fn compile(
        &self,
        tenant: &Name,
        backend: BackendId,
        artifact: File,
    ) -> Result<Compiled, Refusal> {
        let unread = |error| Refusal::Host(format!("cannot read the artifact: {error}"));
        let size = artifact.metadata().map_err(unread)?.len();
        let most = (size * MAX_GROWTH + SPARE_OUTPUT_BYTES).min(MAX_OUTPUT_BYTES);
        let _job = self.jobs.take(tenant).await;
        let child = |task| Child { task, backend, limits: &self.limits, most };
        let output = child(Task::Compile).run(artifact).await?;
        // SAFETY: the child is this same program, and it succeeds only after writing all that
        // `prepare` returned, and nothing else.
        #[allow(unsafe_code)]
        let prepared = unsafe { Prepared::trust(output) };
        if self.limits.verify == Verify::Off {
            return Ok(Compiled::new(prepared, Verification::Unchecked));
        }
        let broken = |error: io::Error| Refusal::Host(format!("cannot run the verifier: {error}"));
        // The compiler has exited, and `prepared` cannot be changed, so the copy is what gets loaded.
        let copy =
            spawn_blocking(&Handle::current(), move || Ok((sealed(prepared.bytes())?, prepared)));
        let (copy, prepared) = copy
            .map_err(broken)?
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(broken)?;
        match child(Task::Verify).run(copy).await {
            Ok(verdict) => serde_json::from_slice(&verdict)
                .map(|verification| Compiled::new(prepared, verification))
                .map_err(|error| broken(error.into())),
            Err(Refusal::Artifact(limit)) => Ok(Compiled {
                is_provisional: true,
                ..Compiled::new(prepared, Verification::too_costly(limit))
            }),
            Err(refusal) => Err(refusal),
        }
    }
}

/// A file in memory with these bytes, which nothing can change.
pub fn sealed(bytes: &[u8]) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(memfd_create("berth-sealed", flags)?);
    file.write_all(bytes).and_then(|()| file.rewind())?;
    fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )?;
    Ok(file)
}
