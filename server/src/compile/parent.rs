//! Runs a confined child, and says why if it fails.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use berth_sandbox::Refusal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::child::{self, Task};
use crate::backends::BackendId;
use crate::config;

const MAX_MESSAGE_BYTES: u64 = 4 << 10;
/// The last is of a thread whose stack does not fit.
const SIGNS_OF_NO_MEMORY: [&str; 3] =
    ["memory allocation", "out of memory", "ThreadPoolBuildError"];

pub(super) struct Child<'a> {
    pub task: Task,
    pub backend: BackendId,
    pub limits: &'a config::Compile,
    /// Its output must be shorter than this.
    pub most: u64,
}

impl Child<'_> {
    /// All its output, if it succeeds. Dropping the future kills it.
    pub async fn run(&self, input: File) -> Result<Vec<u8>, Refusal> {
        let (doing, wall_s) = (self.task.doing(), self.limits.wall_s);
        let late = |_| {
            Refusal::Artifact(format!(
                "{doing} took more than {wall_s} s, the limit in compile.wall_s"
            ))
        };
        let broken = |error| Refusal::Host(format!("cannot run {}: {error}", self.task.doer()));
        let ended = tokio::time::timeout(Duration::from_secs(wall_s), self.spawn(input));
        let (status, output, message) = ended.await.map_err(late)?.map_err(broken)?;
        if output.len() as u64 >= self.most {
            return Err(Refusal::Artifact(format!(
                "the compiled code is over {} MiB, the limit for an artifact of this size",
                self.most >> 20
            )));
        }
        if !status.success() {
            return Err(self.explain(status, String::from_utf8_lossy(&message).trim()));
        }
        Ok(output)
    }

    async fn spawn(&self, input: File) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
        // This path holds even after an upgrade has replaced the file. With no `pre_exec` hook, the
        // child comes from `posix_spawn`, and the pool's page tables are not copied.
        let mut child = Command::new("/proc/self/exe")
            .args([
                self.task.command(),
                self.backend.name(),
                &self.limits.cpu_s.to_string(),
                &self.limits.memory_mib.to_string(),
            ])
            .env_clear()
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (output, message) = (child.stdout.take(), child.stderr.take());
        let (output, message) =
            tokio::join!(read(output, self.most), read(message, MAX_MESSAGE_BYTES));
        Ok((child.wait().await?, output?, message?))
    }

    fn explain(&self, status: ExitStatus, message: &str) -> Refusal {
        let (config::Compile { cpu_s, memory_mib, .. }, doing) = (self.limits, self.task.doing());
        match (status.code(), status.signal()) {
            (Some(code), _) if code == i32::from(child::REFUSED) => {
                Refusal::Artifact(message.to_owned())
            }
            (_, Some(libc::SIGXCPU)) => Refusal::Artifact(format!(
                "{doing} took more than {cpu_s} s of CPU time, the limit in compile.cpu_s"
            )),
            _ if SIGNS_OF_NO_MEMORY.iter().any(|sign| message.contains(sign)) => Refusal::Artifact(
                format!("{doing} took more than {memory_mib} MiB, the limit in compile.memory_mib"),
            ),
            _ => Refusal::Host(format!(
                "{} failed ({status}); try again. {message}",
                self.task.doer()
            )),
        }
    }
}

/// Reads up to `limit` bytes and closes the pipe, so that a child with more to say does not wait.
async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(limit).read_to_end(&mut bytes).await?;
    Ok(bytes)
}
