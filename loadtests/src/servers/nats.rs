//! A cluster of NATS servers of the run's own.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Server;
use crate::bench::Bench;
use crate::host::CoreSet;

const SERVERS: usize = 3;

pub struct Nats {
    /// For `nats.url`.
    pub url: String,
    _servers: Vec<Server>,
}

impl Nats {
    /// Debian puts it where only root looks.
    pub fn find() -> Option<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
        folders.map(|folder| folder.join("nats-server")).find(|program| program.is_file())
    }

    pub fn start(bench: &Bench, program: &Path, cores: CoreSet) -> Result<Self> {
        // Each must know the others' ports before any has started.
        let held = (0..2 * SERVERS)
            .map(|_| TcpListener::bind("127.0.0.1:0"))
            .collect::<Result<Vec<_>, _>>()?;
        let free = held.into_iter().map(|port| port.local_addr()).collect::<Result<Vec<_>, _>>()?;
        let (clients, peers) = free.split_at(SERVERS);
        let routes =
            Vec::from_iter(peers.iter().map(|peer| format!("\"nats://{peer}\""))).join(", ");
        let mut servers = Vec::new();
        for (index, (client, peer)) in clients.iter().zip(peers).enumerate() {
            let folder = bench.folder()?;
            let (file, store) = (folder.path().join("nats.conf"), folder.path().join("store"));
            let text = format!(
                "server_name: n{index}\nlisten: \"{client}\"\njetstream {{ store_dir: {store:?} }}\n\
                 cluster {{ name: bench, listen: \"{peer}\", routes: [{routes}] }}\n"
            );
            fs::write(&file, text)?;
            let mut command = Server::command(program);
            command.arg("-c").arg(file);
            let awaited = if index + 1 == SERVERS { "metadata leader" } else { "Server is ready" };
            let ready = |output: &str| output.contains(awaited).then(|| format!("http://{client}"));
            servers.push(Server::start(command, cores, folder, ready)?);
        }
        let url = Vec::from_iter(clients.iter().map(|client| format!("nats://{client}"))).join(",");
        Ok(Self { url, _servers: servers })
    }
}
