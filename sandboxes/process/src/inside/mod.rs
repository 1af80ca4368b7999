//! A tenant's process: it confines itself, starts a thread for each lane, and then obeys the control socket.

mod credit;
mod lane;
mod post;
mod request;
mod services;
mod version;

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use berth_pool::{Budget, Feature, Kernel, Options};
use berth_sandbox::{Backend, slice};
use berth_system::{Settings, Share, System};
use parking_lot::Mutex;

use self::request::Request;
use self::version::Version;
use crate::wire::{self, Charter, Command, Notice, Receiver};
use crate::{Kind, confine};

/// What all its threads share.
struct Home {
    backend: Box<dyn Backend>,
    system: Arc<System>,
    share: Arc<Share>,
    notices: Arc<Notices>,
    versions: Mutex<HashMap<u64, Arc<Version>>>,
    /// Those that are in no turn.
    requests: Mutex<HashMap<u64, Box<Request>>>,
}

struct Notices(Mutex<UnixStream>);

impl Notices {
    /// It fails only if the server is gone, which the main thread finds out.
    fn send(&self, notice: &Notice) {
        let _ = wire::frame(notice).and_then(|frame| self.0.lock().write_all(&frame));
    }
}

/// Serves the backend `name` until the server stops it. Standard input is the control socket.
pub fn main(name: &str) -> ExitCode {
    match run(name) {
        Ok(never) => match never {},
        Err(error) => quit(&error),
    }
}

/// Other threads may be in a guest, so nothing is torn down.
fn quit(error: &anyhow::Error) -> ! {
    let is_orphan = error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof);
    if !is_orphan {
        let _ = writeln!(io::stderr(), "{error:#}");
    }
    std::process::exit((!is_orphan).into())
}

fn run(name: &str) -> Result<std::convert::Infallible> {
    confine::begin()?;
    let kind = Kind::named(name).map_err(anyhow::Error::msg)?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut receiver = Receiver::trusting();
    let charter: Charter = receiver.wait(&control)?;
    (0..charter.lanes.div_ceil(wire::MAX_DESCRIPTORS))
        .try_for_each(|_| receiver.wait::<()>(&control))?;
    let lanes = receiver.take_descriptors();
    ensure!(lanes.len() == charter.lanes, "it has too few descriptors for its lanes");

    let home = Arc::new(Home::open(kind, &charter, control.try_clone()?)?);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    confine::finish(&charter, kind.calls).context("cannot confine the process")?;

    let handle = runtime.handle().clone();
    // Guests' timers and sockets.
    thread::Builder::new()
        .name("reactor".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    let (started, starts) = mpsc::channel();
    for (index, socket) in lanes.into_iter().enumerate() {
        let (home, handle, started) = (home.clone(), handle.clone(), started.clone());
        thread::Builder::new().name(format!("lane-{index}")).spawn(move || {
            let _runtime = handle.enter();
            let Err(error) = lane::serve(&home, index, socket.into(), charter.slice, started);
            quit(&error)
        })?;
    }
    starts.iter().take(charter.lanes).for_each(drop);
    confine::forbid_timers()?;
    home.notices.send(&Notice::Ready);
    let _runtime = handle.enter();
    loop {
        home.obey(receiver.wait(&control)?, &mut receiver, &control)?;
    }
}

impl Home {
    fn open(kind: &Kind, charter: &Charter, control: UnixStream) -> Result<Self> {
        let without: &[Feature] = &charter.without;
        let options = Options {
            workers: charter.lanes,
            cleaning: charter.cleaning,
            batch: charter.batch,
            keep_slot_bytes: charter.keep_slot_bytes,
            kept: Budget::new(charter.keep_bytes),
            ..Options::new(Kernel::probe(without), charter.slots)
        };
        let settings = Settings { slice_is_over: slice::expired, ..charter.settings.clone() };
        Ok(Self {
            backend: (kind.inner.open)(&options.into()).map_err(|reason| anyhow!(reason))?,
            system: System::new(settings).map_err(|reason| anyhow!(reason))?,
            share: Share::new(charter.connections),
            notices: Arc::new(Notices(Mutex::new(control))),
            versions: Mutex::default(),
            requests: Mutex::default(),
        })
    }

    fn obey(&self, command: Command, receiver: &mut Receiver, control: &UnixStream) -> Result<()> {
        match command {
            Command::Install(install) => {
                let code = install
                    .code_of
                    .is_none()
                    .then(|| receiver.wait_with(control, |code| Ok(code.to_vec())))
                    .transpose()?;
                receiver.shrink();
                let (version, made) = (install.version, Version::new(self, *install, code));
                let outcome = made.map(|made| drop(self.versions.lock().insert(version, made)));
                self.notices.send(&Notice::Installed {
                    version,
                    outcome: outcome.map_err(|error| format!("{error:#}")),
                });
            }
            // Neither is dropped under its lock, for which a turn may be waiting.
            Command::Uninstall { version } => {
                let version = self.versions.lock().remove(&version);
                drop(version);
            }
            Command::Forget { sandbox } => {
                let request = self.requests.lock().remove(&sandbox);
                drop(request);
            }
            Command::Sweep { idle } => {
                self.backend.sweep(idle);
                self.share.sweep();
                berth_system::files::discard_left_over();
                self.notices.send(&Notice::Swept(self.backend.stats()));
            }
        }
        Ok(())
    }
}
