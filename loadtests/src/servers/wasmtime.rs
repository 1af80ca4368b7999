//! The peer: `wasmtime serve`, when it is on the PATH.

use std::path::Path;

use anyhow::Result;

use super::Server;
use crate::bench::Bench;
use crate::host::CoreSet;

/// An installed `wasmtime`. Like Berth, it gives each request a new instance: for a WASI 0.3 guest
/// it has to be told to.
pub struct Wasmtime {
    version: String,
}

impl Wasmtime {
    /// Its fastest settings that keep requests apart.
    pub const TUNED: &[&str] = &[
        "-Opooling-memory-keep-resident=16777216",
        "-Opooling-table-keep-resident=1048576",
        "-Opooling-pagemap-scan=auto",
    ];

    /// Guests yield only when there is a time-out, and then every 50 ms. A time-out below 50 ms
    /// would make them yield sooner, but would also end them. This one ends none within a run.
    pub const YIELDING: &[&str] = &["-Wtimeout=600s"];

    pub fn find(bench: &Bench) -> Option<Self> {
        bench.version_of("wasmtime").map(|version| Self { version })
    }

    /// A table's note on which peer it was compared with.
    pub fn note(found: Option<&Self>) -> String {
        match found {
            Some(Self { version }) => format!("The peer is {version}."),
            None => "No wasmtime on the PATH to compare with: install it with \
                     `cargo install wasmtime-cli --locked --version '^48'`."
                .into(),
        }
    }

    /// Serves `artifact`. Compiled code is kept between runs in Wasmtime's own cache.
    pub fn serve(
        &self,
        bench: &Bench,
        artifact: &Path,
        flags: &[&str],
        cores: CoreSet,
    ) -> Result<Server> {
        let mut command = Server::command("wasmtime");
        command.args(["serve", "-Scli", "--max-instance-reuse-count=1", "--addr=127.0.0.1:0"]);
        command.args(flags).arg(artifact);
        Server::start(command, cores, bench.folder()?, announced_url)
    }
}

fn announced_url(output: &str) -> Option<String> {
    let (_, rest) = output.split_once("Serving HTTP on ")?;
    Some(rest.split_once('\n')?.0.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_taken_only_from_a_whole_line() {
        assert_eq!(announced_url("Serving HTTP on http://127.0.0.1:40"), None);
        let url = announced_url("warning\nServing HTTP on http://127.0.0.1:4000/\n");
        assert_eq!(url.as_deref(), Some("http://127.0.0.1:4000/"));
    }
}
