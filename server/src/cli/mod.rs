//! The command line.

mod client;
mod deploy;
mod serve;

use std::process::ExitCode;

use clap::Parser;

use crate::compile::child;

/// A self-hosted, multi-tenant edge function server, with a fresh sandbox for every request.
#[derive(Parser)]
#[command(name = "berth", version, after_help = "Example:\n  berth serve")]
enum Command {
    /// Run the server
    #[command(
        after_help = "Examples:\n  berth serve\n  berth serve app.wasm --listen 0.0.0.0:8080\n\n\
                            Flags override BERTH_* variables, which override the configuration file."
    )]
    Serve(serve::Args),
    /// Deploy a function to a running server
    #[command(after_help = "Example:\n  berth deploy app.wasm --tenant acme --name shop")]
    Deploy(deploy::Args),
    /// Run load tests against a server of its own
    #[command(
        after_help = "Example:\n  berth bench workloads --backends packed,guard --duration 5s"
    )]
    Bench(berth_loadtests::Args),
    #[command(name = child::COMMAND, hide = true)]
    Compile(child::Args),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Deploy(args) => deploy::run(&args),
        Command::Bench(args) => berth_loadtests::run(&args),
        Command::Compile(args) => return child::main(&args),
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// Escapes what could drive a terminal. A message may quote an artifact or a server.
fn printable(text: &str) -> String {
    let escape = |letter: char| {
        if letter.is_control() && letter != '\n' {
            letter.escape_default().collect()
        } else {
            letter.to_string()
        }
    };
    text.chars().map(escape).collect()
}
