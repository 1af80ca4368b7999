//! A peer: workerd, when it is on the PATH. It runs no WASI component, so it gets a hello of its own.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::Server;
use crate::bench::Bench;
use crate::host::CoreSet;

const CONFIG: &str = r#"using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [(name = "hello", worker = (modules = [(name = "hello.js", esModule = embed "hello.js")], compatibilityDate = "2024-01-01"))],
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "hello")],
);
"#;

/// An installed `workerd`. One JavaScript isolate serves all its requests.
pub struct Workerd(PathBuf);

impl Workerd {
    pub const MISSING: &str =
        "No workerd on the PATH to compare with: install it with `npm install -g workerd`.";

    pub fn find(bench: &Bench) -> Option<Self> {
        bench.version_of("workerd")?;
        let path = env::var_os("PATH")?;
        let found = env::split_paths(&path)
            .find_map(|folder| folder.join("workerd").canonicalize().ok())?;
        // Npm may install a script that starts the real program, whose CPU and memory are what we want.
        let packages = ["workerd-linux-64", "workerd-linux-arm64"]
            .map(|name| format!("node_modules/@cloudflare/{name}/bin/workerd"));
        let mut nearby = found
            .ancestors()
            .take(5)
            .flat_map(|folder| packages.iter().map(|package| folder.join(package)));
        let real = nearby.find(|real| real.is_file());
        Some(Self(real.unwrap_or_else(|| found.clone())))
    }

    pub fn serve(&self, bench: &Bench, answer: &[u8], cores: CoreSet) -> Result<Server> {
        let (folder, text) = (bench.folder()?, json!(String::from_utf8_lossy(answer)));
        std::fs::write(
            folder.path().join("hello.js"),
            format!("export default {{ fetch: () => new Response({text}) }};"),
        )?;
        std::fs::write(folder.path().join("config.capnp"), CONFIG)?;
        let mut command = Server::command(&self.0);
        command.args(["serve", "--control-fd=1"]).arg(folder.path().join("config.capnp"));
        Server::start(command, cores, folder, |output| {
            let port = output
                .lines()
                .find_map(|line| serde_json::from_str::<Value>(line).ok()?["port"].as_u64())?;
            Some(format!("http://127.0.0.1:{port}"))
        })
    }
}
