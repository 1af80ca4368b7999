//! `berth serve`.

use std::path::PathBuf;

use anyhow::ensure;

use super::output::print;
use crate::config::Config;
use crate::serve::Purpose;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A component to deploy, which gets every request that no route claims
    file: Option<PathBuf>,
    /// Where functions are served [default: 127.0.0.1:8080]
    #[arg(long, visible_alias = "addr", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where the admin API is served [default: 127.0.0.1:8081]
    #[arg(long, value_name = "HOST:PORT")]
    admin: Option<String>,
    /// Where deploys are stored [default: ~/.local/share/berth]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// How many CPUs run functions [default: all that it may use]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// The backend for deploys that name none [default: packed]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Be a node of the cluster on these NATS servers, with commas between them
    #[arg(long, value_name = "URL")]
    nats: Option<String>,
    /// A TOML file of settings
    #[arg(long, env = "BERTH_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only check that it could start, without a port, a lock or a write
    #[arg(long)]
    check: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    fn set<T>(setting: &mut T, flag: Option<T>) {
        if let Some(value) = flag {
            *setting = value;
        }
    }
    let config = Config::load(args.config.as_deref(), |config| {
        set(&mut config.listen, args.listen);
        set(&mut config.admin, args.admin);
        set(&mut config.data, args.data);
        set(&mut config.workers, args.workers);
        set(&mut config.backend, args.backend);
        set(&mut config.nats.url, args.nats.map(Some));
    })?;
    if args.check {
        let problems = crate::serve::check(config, args.file.as_deref());
        let problems: Vec<_> = problems.iter().map(|problem| format!("{problem:#}")).collect();
        ensure!(problems.is_empty(), "{}", problems.join("\nerror: "));
        return print("The configuration is valid.");
    }
    crate::serve::run(config, Purpose::Server { file: args.file })
}
