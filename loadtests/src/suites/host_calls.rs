//! The cost of preview 1's calls, beside `wasmtime-wasi`'s. It runs in this process.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use berth_pool::{Cleaning, Owner};
use berth_sandbox::{Bare, Registration};
use berth_system::files::Assets;
use berth_system::{Rights, Session, Settings};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use wasmtime::{Engine, Linker, Module, Store};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder, p1};

use super::in_process::Opened;
use crate::bench::Bench;
use crate::load::Call;
use crate::results::{Row, Samples, Table};

const GUEST: &str = include_str!("host_calls.wat");
/// Each with how often one run makes it: enough that starting the guest costs nothing beside that.
const KINDS: [(&str, u32); 6] = [
    ("null", 1_000_000),
    ("read", 8192),
    ("write", 8192),
    ("stat", 4096),
    ("fstat", 8192),
    ("open", 4096),
];
const FILE_BYTES: u64 = 1 << 20;
const MEMORY_LIMIT: usize = 16 << 20;
const PEER: &str = "wasmtime-wasi";

/// Runs the guest once, from its start to its end.
type Run<'a> = Box<dyn Fn() -> Result<()> + 'a>;

fn ours<'a>(backend: &Registration, guest: &[u8], assets: &'a Arc<Assets>) -> Result<Run<'a>> {
    let opened = Opened::new(backend, Cleaning::Auto)?;
    let direct = opened.load(guest, Call::get("/", "done\n"), MEMORY_LIMIT)?;
    let version = Owner::unique();
    let rights = Arc::new(Rights { scratch_bytes: FILE_BYTES, ..Rights::none() });
    Ok(Box::new(move || {
        let session = Session::new(Bare::system(), rights.clone(), Some(assets.clone()), None);
        direct.finish(direct.start_with(version, Bare::with(session))?).map(drop)
    }))
}

/// With `blocking`, it does its I/O on the guest's own thread, and otherwise on others.
fn theirs<'a>(
    runtime: &'a Runtime,
    guest: &[u8],
    [assets, scratch]: [&'a Path; 2],
    blocking: bool,
) -> wasmtime::Result<Run<'a>> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    p1::add_to_linker_async(&mut linker, |context| context)?;
    let linked = linker.instantiate_pre(&Module::new(&engine, guest)?)?;
    let run = move || {
        let mut context = WasiCtxBuilder::new();
        context.allow_blocking_current_thread(blocking);
        context.preopened_dir(assets, "/assets", FsPerms::ReadOnly)?;
        context.preopened_dir(scratch, "/tmp", FsPerms::ReadWrite)?;
        let mut store = Store::new(&engine, context.build_p1());
        runtime.block_on(async {
            let instance = linked.instantiate_async(&mut store).await?;
            instance
                .get_typed_func::<(), ()>(&mut store, "_start")?
                .call_async(&mut store, ())
                .await
        })
    };
    Ok(Box::new(move || run().map_err(foreign)))
}

fn foreign(error: wasmtime::Error) -> anyhow::Error {
    anyhow!("{error:#}")
}

fn assets(folder: &Path) -> Result<Arc<Assets>> {
    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(FILE_BYTES);
    archive.append_data(
        &mut header,
        "file",
        std::io::Read::take(std::io::repeat(1), FILE_BYTES),
    )?;
    Ok(Assets::unpack(&archive.into_inner()?[..], folder, FILE_BYTES)?)
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("WASI preview 1 calls");
    let backends = bench.registrations(&mut table)?;
    let (folder, scratch) = (bench.folder()?, TempDir::new_in(Settings::default().scratch)?);
    let assets = assets(folder.path())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let duration = bench.args.duration.unwrap_or(Duration::from_millis(100));
    for (kind, count) in KINDS {
        bench.progress(format_args!("host calls: {kind}"));
        let guest =
            wat::parse_str(GUEST.replace("KIND", kind).replace("COUNT", &count.to_string()))?;
        let mut hosts = Vec::new();
        for (name, blocking) in [(PEER.to_owned(), true), (format!("{PEER}, threads"), false)] {
            hosts.push((
                name,
                theirs(&runtime, &guest, [assets.path(), scratch.path()], blocking)
                    .map_err(foreign)?,
                Samples::default(),
            ));
        }
        for backend in &backends {
            hosts.push((
                format!("berth {}", backend.name),
                ours(backend, &guest, &assets)?,
                Samples::default(),
            ));
        }
        let _runtime = runtime.enter();
        for _ in 0..bench.rounds_or(9) {
            for (name, run, each_ns) in &mut hosts {
                let (began, mut done) = (Instant::now(), 0.0);
                while began.elapsed() < duration {
                    run().with_context(|| format!("{kind} failed on {name}"))?;
                    done += f64::from(count);
                }
                each_ns.push(began.elapsed().as_secs_f64() * 1e9 / done);
            }
        }
        let peer_ns = hosts[0].2.median();
        for (name, _, each_ns) in hosts {
            let (spread, ratio) = (each_ns.spread_percent(), each_ns.median() / peer_ns);
            let row =
                Row::default().text("call", kind).text("host", name).median("each_ns", each_ns);
            table.push(row.number("spread_percent", spread).number("cost_vs_wasmtime", ratio));
        }
    }
    table.note("null is sched_yield. read takes 64 bytes of a cached asset, and write adds 64 to a file in scratch. stat names a path, fstat a descriptor, and open also closes.");
    table.note("The ratio is to wasmtime-wasi at its quickest, where it may block its thread as under `wasmtime run`. With `threads` it may not, as under `wasmtime serve`. Berth never may.");
    Ok(vec![table])
}
