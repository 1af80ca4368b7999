//! The command line.

mod assets;
mod backup;
mod build;
mod client;
mod cluster;
mod deploy;
mod dev;
mod doctor;
mod form;
mod functions;
mod history;
mod kv;
mod logs;
mod manifest;
mod new;
mod output;
mod remote;
mod secret;
mod serve;
mod source;
mod tenant;
mod token;
mod upload;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::compile::child::{self, Task};

/// A self-hosted, multi-tenant edge function server, with a fresh sandbox for every request.
#[derive(Parser)]
#[command(name = "berth", version, after_help = "Example:\n  berth serve")]
enum Command {
    /// Run the server
    #[command(
        after_help = "Examples:\n  berth serve\n  berth serve app.wasm --listen 0.0.0.0:8080\n  \
                            berth serve --check --config server.toml\n\n\
                            Flags override BERTH_* variables, which override the configuration file."
    )]
    Serve(serve::Args),
    /// Say which backends and kernel features work for this user, and how to get the rest
    #[command(
        after_help = "Examples:\n  berth doctor\n  sudo -u berth berth doctor --config /etc/berth/server.toml\n\n\
                            It exits non-zero only if the server could not serve."
    )]
    Doctor(doctor::Args),
    /// Start a function's project
    #[command(after_help = "Example:\n  berth new shop --lang python")]
    New(new::Args),
    /// Serve a project on this machine, and rebuild it after each change
    #[command(
        after_help = "Examples:\n  berth dev\n  berth dev shop mailer --listen 127.0.0.1:3000\n\n\
                            The variables in a project's .env become its secrets."
    )]
    Dev(dev::Args),
    /// Build a project if need be, and deploy it to a running server
    #[command(after_help = "Examples:\n  berth deploy app.wasm --tenant acme --name shop\n  \
                            berth deploy    # the project in this folder")]
    Deploy(deploy::Deploy),
    /// Make a native artifact of C, or of a WASI preview 1 module
    #[command(
        after_help = "Examples:\n  berth build hello.c -o hello.lfi\n  berth build src/*.c -o app.lfi -- -Iinclude -mavx2\n  \
                            berth build app.wasm -o app.lfi --backend swivel-det"
    )]
    Build(build::Args),
    /// Check an artifact's machine code, as a deploy would
    #[command(
        after_help = "Examples:\n  berth verify app.wasm\n  berth verify app.wasm --backend guard --json\n\n\
                            It needs no server, and exits non-zero if the code is rejected."
    )]
    Verify(verify::Args),
    /// Change a function's settings, as a new version
    #[command(
        after_help = "Example:\n  berth configure shop --env GREETING=hi --limit memory_mib=256"
    )]
    Configure(deploy::Configure),
    /// List a tenant's functions
    #[command(after_help = "Example:\n  berth list --tenant acme")]
    List(remote::OfTenant),
    /// List a function's versions
    #[command(after_help = "Example:\n  berth versions shop")]
    Versions(remote::OfFunction),
    /// Send all of a function's traffic back to an earlier version
    #[command(after_help = "Examples:\n  berth rollback shop\n  berth rollback shop --to 3")]
    Rollback(functions::Rollback),
    /// Show or set how a function's traffic is split between versions
    #[command(after_help = "Example:\n  berth traffic shop 4=90 5=10")]
    Traffic(functions::Traffic),
    /// Show how far each node of a cluster is with a function
    #[command(after_help = "Examples:\n  berth rollout shop\n  berth rollout shop --wait=30s")]
    Rollout(cluster::Rollout),
    /// Delete a function, or one of its versions
    #[command(after_help = "Examples:\n  berth delete shop\n  berth delete shop --version 2")]
    Delete(functions::Delete),
    /// Show a function's output and failures
    #[command(after_help = "Example:\n  berth logs shop --follow")]
    Logs(logs::Args),
    /// Set, list and delete a function's secrets
    #[command(
        subcommand,
        after_help = "Example:\n  berth secret set API_KEY --name shop < key.txt"
    )]
    Secret(secret::Command),
    /// Read and write a tenant's key-value stores
    #[command(subcommand, after_help = "Example:\n  berth kv set greeting hi")]
    Kv(kv::Command),
    /// Create, change, suspend and delete tenants
    #[command(
        subcommand,
        after_help = "Example:\n  berth tenant create acme --domain acme.example"
    )]
    Tenant(tenant::Command),
    /// Create, list and revoke tokens
    #[command(
        subcommand,
        after_help = "Example:\n  berth token create --tenant acme --expires 90d"
    )]
    Token(token::Command),
    /// Show what tenants used, hour by hour
    #[command(after_help = "Example:\n  berth usage --from 2030-01-01 --to 2030-02-01 --csv")]
    Usage(history::Usage),
    /// Show who changed what
    #[command(after_help = "Example:\n  berth audit --tenant acme")]
    Audit(remote::OfTenant),
    /// Save a running server's data in one file
    #[command(after_help = "Example:\n  berth backup berth.tar")]
    Backup(backup::Backup),
    /// Fill an empty data folder from a backup
    #[command(
        after_help = "Example:\n  berth restore berth.tar --data /var/lib/berth --key secrets.key"
    )]
    Restore(backup::Restore),
    /// List the nodes of a cluster
    #[command(after_help = "Example:\n  berth nodes")]
    Nodes(remote::Server),
    /// Move a single server's data into a cluster
    #[command(
        subcommand,
        after_help = "Example:\n  berth cluster import --nats nats://10.0.0.1:4222"
    )]
    Cluster(cluster::Command),
    /// Compare the isolation backends on this machine
    #[command(
        after_help = "Examples:\n  berth bench\n  berth bench workloads --backends packed,guard --duration 5s --out results\n  \
berth bench sweep --function app.wasm --path /search --p99 20ms"
    )]
    Bench(Box<berth_loadtests::Args>),
    /// Print a script that lets a shell complete these commands
    #[command(after_help = "Example:\n  source <(berth completions bash)")]
    Completions { shell: clap_complete::Shell },
    #[command(name = Task::Compile.command(), hide = true)]
    CompileChild(child::Args),
    #[command(name = Task::Verify.command(), hide = true)]
    VerifyChild(child::Args),
    #[command(name = berth_process::COMMAND, hide = true)]
    TenantProcess { backend: String, tenant: String },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Doctor(args) => doctor::run(&args),
        Command::New(args) => new::run(&args),
        Command::Dev(args) => dev::run(args),
        Command::Deploy(args) => deploy::deploy(&args),
        Command::Build(args) => build::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Configure(args) => deploy::configure(&args),
        Command::List(args) => functions::list(&args),
        Command::Versions(args) => functions::versions(&args),
        Command::Rollback(args) => functions::rollback(&args),
        Command::Traffic(args) => functions::traffic(args),
        Command::Rollout(args) => cluster::rollout(&args),
        Command::Delete(args) => functions::delete(&args),
        Command::Logs(args) => logs::run(&args),
        Command::Secret(command) => secret::run(command),
        Command::Kv(command) => kv::run(command),
        Command::Tenant(command) => tenant::run(command),
        Command::Token(command) => token::run(command),
        Command::Usage(args) => history::usage(&args),
        Command::Audit(args) => history::audit(&args),
        Command::Backup(args) => backup::backup(&args),
        Command::Restore(args) => backup::restore(&args),
        Command::Nodes(args) => cluster::nodes(&args),
        Command::Cluster(command) => cluster::run(command),
        Command::Bench(args) => berth_loadtests::run(&args, crate::backends::REGISTERED),
        Command::Completions { shell } => completions(shell),
        Command::CompileChild(args) => return child::main(Task::Compile, &args),
        Command::VerifyChild(args) => return child::main(Task::Verify, &args),
        Command::TenantProcess { backend, .. } => return berth_process::main(&backend),
    };
    match done {
        Err(error) if !error.is::<output::Closed>() => {
            let _ = writeln!(io::stderr(), "error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut without_hidden(&Command::command()), "berth", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}

/// The generators would offer the hidden commands too.
fn without_hidden(command: &clap::Command) -> clap::Command {
    let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set()).map(without_hidden);
    let name: &'static str = command.get_name().to_owned().leak();
    let about = command.get_about().cloned().unwrap_or_default();
    clap::Command::new(name)
        .about(about)
        .args(command.get_arguments())
        .groups(command.get_groups())
        .subcommands(shown)
}
