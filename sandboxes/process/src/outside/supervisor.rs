//! The one thread that starts processes, has their control sockets, and sees each to its end.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_pool::Feature;
use berth_sandbox::Setup;
use berth_system::files::discard_tree;
use berth_system::threads::in_background;
use berth_system::{Session, Settings, Share, System};
use bytes::Bytes;
use rustix::net::{RecvFlags, SendFlags};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, ChildStderr};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedReceiver;

use super::lane::Lane;
use super::process::Process;
use crate::wire::{self, Charter, Command, MAX_DESCRIPTORS, Notice, Receiver};
use crate::{COMMAND, Kind};

/// For one command to be read. It bounds how many can be waiting.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_NOTICE_BYTES: usize = 64 << 10;
/// How much of one process's standard error is logged.
const MAX_LOGGED_BYTES: u64 = 16 << 10;
/// A sandbox that is dropped, and not reset, holds its slots for a moment after the server has let its request go.
const SLOTS_PER_SPARE: usize = 64;

type Orders = UnboundedReceiver<(Command, Option<Bytes>)>;

/// Its thread never ends, since the kernel kills a process when the thread that started it does.
pub(super) fn runtime() -> io::Result<&'static Handle> {
    static HANDLE: OnceLock<Handle> = OnceLock::new();
    if let Some(handle) = HANDLE.get() {
        return Ok(handle);
    }
    // Made on that thread, since a runtime may not be dropped on a worker if the thread cannot be had.
    let (made, handle) = std::sync::mpsc::channel();
    std::thread::Builder::new().name("supervisor".into()).spawn(move || {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = made.send(Ok(runtime.handle().clone()));
                runtime.block_on(std::future::pending::<()>());
            }
            Err(error) => drop(made.send(Err(error))),
        }
    })?;
    let handle = handle.recv().map_err(io::Error::other)??;
    Ok(HANDLE.get_or_init(|| handle))
}

pub(super) fn launch(
    kind: &'static Kind,
    setup: &Setup,
    session: &Session,
    process: &Arc<Process>,
    orders: Orders,
) -> io::Result<()> {
    let (setup, process) = (setup.clone(), process.clone());
    let (system, share) = (session.system().clone(), session.rights().share.clone());
    runtime()?.spawn(async move {
        let tenant = share.name.clone();
        // Most functions need neither folder, so a disk that refuses one does not stop them.
        let unless_refused = |folder: io::Result<PathBuf>| {
            let note = |error: &io::Error| {
                tracing::warn!(tenant, %error, "a tenant's process goes without a folder");
                process.mark_makeshift();
            };
            folder.inspect_err(note).ok()
        };
        let scratch = system.lend_scratch().and_then(unless_refused);
        let locker = system.settings().lockers.as_ref().map(|parent| share.locker.open(parent));
        let folders = [scratch.clone(), locker.and_then(unless_refused)];
        let started = start(kind, &tenant, &charter(&setup, &system, &share, folders));
        drop(share);
        match started {
            Ok(started) => supervise(&tenant, &process, started, orders).await,
            Err(error) => tracing::error!(tenant, %error, "cannot start a tenant's process"),
        }
        process.stop();
        scratch.into_iter().for_each(|scratch| in_background(move || discard_tree(&scratch)));
    });
    Ok(())
}

fn charter(
    setup: &Setup,
    system: &System,
    share: &Share,
    [scratch, locker]: [Option<PathBuf>; 2],
) -> Charter {
    let (Setup { pool, processes }, settings) = (setup, system.settings());
    Charter {
        lanes: pool.workers,
        slots: pool.slots + (pool.slots / SLOTS_PER_SPARE).max(pool.slots.ilog2() as usize),
        cleaning: pool.cleaning,
        batch: pool.batch,
        keep_slot_bytes: pool.keep_slot_bytes,
        keep_bytes: processes.keep_bytes,
        without: Feature::ALL.into_iter().filter(|&feature| !pool.kernel.has(feature)).collect(),
        heap_bytes: processes.heap_bytes,
        slice: processes.slice,
        locker,
        settings: Settings {
            scratch: scratch.unwrap_or_default(),
            lockers: None,
            ..settings.clone()
        },
        connections: share.most_connections,
    }
}

struct Started {
    child: Child,
    control: tokio::net::UnixStream,
    charter: Vec<u8>,
    /// Our ends, and the process's.
    lanes: (Vec<Lane>, Vec<OwnedFd>),
}

/// A turn or a report that does not fit takes further switches. The kernel may allow less.
const LANE_BUFFER_BYTES: usize = 256 << 10;

fn start(kind: &Kind, tenant: &str, charter: &Charter) -> io::Result<Started> {
    let pair = |index| {
        let (ours, theirs) = UnixStream::pair()?;
        for end in [&ours, &theirs] {
            rustix::net::sockopt::set_socket_send_buffer_size(end, LANE_BUFFER_BYTES)?;
        }
        Ok((Lane::new(index, ours, charter.slice), OwnedFd::from(theirs)))
    };
    let lanes = (0..charter.lanes).map(pair).collect::<io::Result<_>>()?;
    let (control, theirs) = UnixStream::pair()?;
    control.set_nonblocking(true)?;
    let (control, charter) = (tokio::net::UnixStream::from_std(control)?, wire::frame(charter)?);
    // This path holds even after an upgrade has replaced the file. The child is a new program, and has
    // nothing of the server's memory or environment.
    let child = tokio::process::Command::new("/proc/self/exe")
        .arg0("berth")
        .args([COMMAND, kind.name, tenant])
        .env_clear()
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    Ok(Started { child, control, charter, lanes })
}

async fn supervise(tenant: &str, process: &Process, started: Started, orders: Orders) {
    let Started { mut child, control, charter, lanes: (ours, theirs) } = started;
    let (pid, errors, (reader, writer)) = (child.id(), child.stderr.take(), control.into_split());
    tracing::debug!(tenant, pid, "started a tenant's process");
    let life = async {
        let error = tokio::select! {
            biased;
            () = process.stopping.notified() => None,
            Err(error) = listen(reader, process, ours) => Some(error),
            Err(error) = speak(writer, &charter, theirs, orders) => Some(error),
        };
        process.stop();
        let _ = child.start_kill();
        let status = child.wait().await.map(|status| status.to_string()).unwrap_or_default();
        match error {
            Some(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::error!(tenant, pid, %error, "a tenant's process broke the protocol, and was killed");
            }
            None if !process.has_failed() => {
                tracing::debug!(tenant, pid, status, "stopped a tenant's process")
            }
            _ => tracing::error!(tenant, pid, status, "a tenant's process died"),
        }
    };
    tokio::join!(life, log(tenant, errors));
}

async fn log(tenant: &str, errors: Option<ChildStderr>) -> Option<()> {
    let mut lines = BufReader::new(errors?.take(MAX_LOGGED_BYTES)).split(b'\n');
    loop {
        let line = lines.next_segment().await.ok()??;
        tracing::error!(tenant, text = ?String::from_utf8_lossy(&line), "a tenant's process says");
    }
}

async fn listen(socket: OwnedReadHalf, process: &Process, lanes: Vec<Lane>) -> io::Result<()> {
    let (socket, mut receiver, mut lanes) =
        (socket.as_ref(), Receiver::wary(MAX_NOTICE_BYTES), Some(lanes));
    loop {
        while let Some(contents) = receiver.take()? {
            match wire::decode(contents)? {
                Notice::Ready => {
                    lanes.take().into_iter().for_each(|lanes| process.open_lanes(lanes))
                }
                notice => process.hear(notice),
            }
        }
        // One that never stops talking must not keep the others from being heard.
        tokio::task::yield_now().await;
        socket.async_io(Interest::READABLE, || receiver.fill(socket, RecvFlags::DONTWAIT)).await?;
    }
}

async fn speak(
    mut socket: OwnedWriteHalf,
    charter: &[u8],
    lanes: Vec<OwnedFd>,
    mut orders: Orders,
) -> io::Result<()> {
    socket.write_all(charter).await?;
    for some in lanes.chunks(MAX_DESCRIPTORS) {
        let (stream, frame) = (socket.as_ref(), wire::frame(&())?);
        let sent = stream
            .async_io(Interest::WRITABLE, || wire::send(stream, &frame, some, SendFlags::DONTWAIT))
            .await?;
        socket.write_all(&frame[sent..]).await?;
    }
    drop(lanes);
    while let Some((command, code)) = orders.recv().await {
        let send = async {
            socket.write_all(&wire::frame(&command)?).await?;
            let Some(code) = code else { return Ok(()) };
            socket.write_all(&wire::length_of(code.len())?).await?;
            socket.write_all(&code).await
        };
        tokio::time::timeout(PATIENCE, send)
            .await
            .map_err(|_| wire::invalid("it does not read its commands"))??;
    }
    Ok(())
}
