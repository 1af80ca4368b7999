//! The ceiling: hyper alone, on one thread, with a fixed answer and no guest.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::Server;
use crate::bench::Bench;
use crate::host::CoreSet;

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "internal-hyper";

pub fn serve(bench: &Bench, answer: &[u8], cores: CoreSet) -> Result<Server> {
    let folder = bench.folder()?;
    let file: PathBuf = folder.path().join("answer");
    std::fs::write(&file, answer)?;
    let mut command = Server::command(std::env::current_exe()?);
    command.args(["bench", COMMAND]).arg(file);
    Server::start(command, cores, folder, |output| Some(output.split_once('\n')?.0.to_owned()))
}

/// Prints its URL, and then answers every request with the contents of `answer`.
pub fn run(answer: &Path) -> Result<()> {
    let answer = Bytes::from(std::fs::read(answer)?);
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("http://{}", listener.local_addr()?);
        loop {
            let (stream, answer) = (listener.accept().await?.0, answer.clone());
            stream.set_nodelay(true)?;
            let service = service_fn(move |_| {
                std::future::ready(Ok::<_, Infallible>(Response::new(Full::new(answer.clone()))))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    })
}
