//! The compiling process: an artifact on standard input, prepared bytes on standard output.
#![deny(unsafe_code)]

use std::io::{self, Read, Write};
use std::process::ExitCode;

use berth_sandbox::Refusal;

use super::confine::confine;
use crate::backends::{BackendId, REGISTERED};

/// The hidden subcommand.
pub const COMMAND: &str = "internal-compile";

/// The exit status that blames the artifact. Standard error has the cause.
pub(super) const REFUSED: u8 = 65;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = BackendId::named)]
    backend: BackendId,
    cpu_s: u64,
    memory_mib: u64,
}

pub fn main(args: &Args) -> ExitCode {
    let Err(refusal) = run(args) else { return ExitCode::SUCCESS };
    let _ = write!(io::stderr(), "{refusal}");
    match refusal {
        Refusal::Artifact(_) => ExitCode::from(REFUSED),
        Refusal::Host(_) => ExitCode::FAILURE,
    }
}

fn run(args: &Args) -> Result<(), Refusal> {
    confine(args.cpu_s, args.memory_mib << 20)
        .map_err(|error| Refusal::Host(format!("cannot confine the compiler: {error:#}")))?;
    let broken = |error: io::Error| Refusal::Host(error.to_string());
    let mut artifact = Vec::new();
    io::stdin().read_to_end(&mut artifact).map_err(broken)?;
    let prepared = (REGISTERED[args.backend.index()].prepare)(&artifact)?;
    io::stdout().write_all(&prepared).and_then(|()| io::stdout().flush()).map_err(broken)
}
