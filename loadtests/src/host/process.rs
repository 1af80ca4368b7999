//! Child processes that end with the run, even when it is interrupted.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, getppid, kill_process_group, set_parent_process_death_signal};
use tokio::signal::unix::{SignalKind, signal};

use super::CoreSet;

/// Every child that has not been ended yet, by process id.
static CHILDREN: Mutex<BTreeMap<u32, Child>> = Mutex::new(BTreeMap::new());

fn children() -> MutexGuard<'static, BTreeMap<u32, Child>> {
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child that is killed on drop, along with whatever it started.
pub struct Process {
    id: u32,
}

impl Process {
    /// Starts `command` on `cores`, as the leader of a process group of its own.
    pub fn spawn(command: &mut Command, cores: CoreSet) -> Result<Self> {
        command.stdin(Stdio::null()).process_group(0);
        let id = cores.inherited_by(|| {
            // Locked first, so that an interrupt cannot fall between starting and listing it.
            let mut children = children();
            let child = command.spawn()?;
            let id = child.id();
            children.insert(id, child);
            std::io::Result::Ok(id)
        })?;
        let id = id.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { id })
    }

    /// Runs `command` on `cores` to its end, and returns its stdout and stderr together.
    pub fn output(mut command: Command, cores: CoreSet) -> Result<String> {
        let (mut reader, writer) = std::io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let _process = Self::spawn(&mut command, cores)?;
        // The command holds our copies of the pipe's writing end.
        drop(command);
        let mut output = String::new();
        reader.read_to_string(&mut output)?;
        Ok(output)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn wait(self) -> ExitStatus {
        // Waiting under the lock would keep an interrupt from ending it.
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// How the process ended, if it has. Reported once.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let mut children = children();
        let status = children.get_mut(&self.id)?.try_wait().ok()??;
        // Its id is now free for reuse, and must never be signalled again.
        children.remove(&self.id);
        Some(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = children().remove(&self.id) {
            end(child);
        }
    }
}

fn end(mut child: Child) {
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.wait();
}

/// The hidden subcommand that runs [`run_tethered`].
pub const TETHERED: &str = "internal-tethered";

/// A command for `program` that the kernel kills if the calling thread dies, as it does on SIGKILL.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args(["bench", TETHERED, &std::process::id().to_string(), "--"]).arg(program);
    command
}

/// Ties this process to its `parent`, and then becomes `command`.
pub fn run_tethered(parent: i32, command: &[OsString]) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(getppid() == Pid::from_raw(parent), "the run has ended already");
    let (program, arguments) = command.split_first().context("there is nothing to run")?;
    Err(Command::new(program).args(arguments).exec())
        .with_context(|| format!("cannot run {}", program.display()))
}

/// From now on, a signal to stop ends every child, removes `scratch` and exits.
pub fn clean_up_on_interrupt(scratch: PathBuf) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listen = |kind| {
        let _context = runtime.enter();
        signal(kind)
    };
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hang_up = listen(SignalKind::hangup())?;
    std::thread::spawn(move || {
        let received = runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,
                _ = hang_up.recv() => Signal::HUP,
            }
        });
        // Held until the exit, so that the suite cannot start another child.
        let mut children = children();
        std::mem::take(&mut *children).into_values().for_each(end);
        let _ = std::fs::remove_dir_all(scratch);
        std::process::exit(128 + received.as_raw());
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Cores;

    #[test]
    fn a_dropped_process_is_gone() {
        let cores = Cores::allowed().unwrap().all();
        let process = Process::spawn(Command::new("sleep").arg("60"), cores).unwrap();
        let entry = PathBuf::from(format!("/proc/{}", process.id()));
        assert!(entry.exists());
        drop(process);
        assert!(!entry.exists());
    }

    #[test]
    fn a_child_runs_on_the_cores_that_it_was_given() {
        let cores = Cores::allowed().unwrap();
        let mut nproc = Command::new("nproc");
        nproc.env_remove("OMP_NUM_THREADS");
        let output = Process::output(nproc, cores.server(1)).unwrap();
        assert_eq!(output, "1\n");
        assert_eq!(Cores::allowed().unwrap().all(), cores.all());
    }
}
