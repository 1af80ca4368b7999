//! The confined processes. Each reads all its standard input, and then writes its result.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use berth_sandbox::Refusal;

use super::Verification;
use super::confine::confine;
use crate::backends::BackendId;

/// The exit status that blames the artifact. Standard error has the cause.
pub(super) const REFUSED: u8 = 65;

#[derive(Clone, Copy)]
pub enum Task {
    /// From an artifact to prepared bytes.
    Compile,
    /// From those to a [`Verification`], as JSON.
    Verify,
}

impl Task {
    /// The hidden subcommand.
    pub fn command(self) -> &'static str {
        match self {
            Self::Compile => "internal-compile",
            Self::Verify => "internal-verify",
        }
    }

    pub(super) fn doer(self) -> &'static str {
        match self {
            Self::Compile => "the compiler",
            Self::Verify => "the verifier",
        }
    }

    pub(super) fn doing(self) -> &'static str {
        match self {
            Self::Compile => "compiling",
            Self::Verify => "verifying",
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = BackendId::named)]
    backend: BackendId,
    cpu_s: u64,
    memory_mib: u64,
}

pub fn main(task: Task, args: &Args) -> ExitCode {
    let Err(refusal) = run(task, args) else { return ExitCode::SUCCESS };
    let _ = write!(io::stderr(), "{refusal}");
    match refusal {
        Refusal::Artifact(_) => ExitCode::from(REFUSED),
        Refusal::Host(_) => ExitCode::FAILURE,
    }
}

fn run(task: Task, args: &Args) -> Result<(), Refusal> {
    confine(args.cpu_s, args.memory_mib << 20)
        .map_err(|error| Refusal::Host(format!("cannot confine {}: {error:#}", task.doer())))?;
    let broken = |error: io::Error| Refusal::Host(error.to_string());
    let (backend, mut input) = (args.backend.registration(), Vec::new());
    io::stdin().read_to_end(&mut input).map_err(broken)?;
    let output = match task {
        Task::Compile => (backend.prepare)(&input)?,
        Task::Verify => serde_json::to_vec(&Verification::from((backend.verifier.check)(&input)))
            .map_err(|error| broken(error.into()))?,
    };
    io::stdout().write_all(&output).and_then(|()| io::stdout().flush()).map_err(broken)
}
