//! The server's side: a backend whose sandboxes are in its tenants' processes.

mod agent;
mod directory;
mod gathering;
mod lane;
mod process;
mod sandbox;
mod supervisor;
mod tab;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_pool::{Budget, Options, Owner, Stats};
use berth_sandbox::slice::Interrupted;
use berth_sandbox::{
    Backend, Failure, Invocation, Needs, Obstacle, Prepared, Program, Refusal, Sandbox, Setup,
};
use bytes::Bytes;

use self::directory::Directory;
use self::sandbox::Remote;
use crate::{Kind, confine};

pub(crate) fn open(kind: &'static Kind, setup: &Setup) -> Result<Box<dyn Backend>, String> {
    confine::check()?;
    let one = Options { slots: 1, workers: 1, kept: Budget::new(0), ..setup.pool.clone() };
    let inspector = (kind.inner.open)(&one.into())?;
    Ok(Box::new(Apart { inspector, directory: Directory::new(kind, setup) }))
}

struct Apart {
    /// The inner backend. Here it loads code only to say whether that can run, and never starts it.
    inspector: Box<dyn Backend>,
    directory: Arc<Directory>,
}

impl Backend for Apart {
    fn format(&self) -> &str {
        self.inspector.format()
    }

    fn load(&self, prepared: &Prepared, memory_limit: usize) -> Result<Arc<dyn Program>, Refusal> {
        let inspected = self.inspector.load(prepared, memory_limit)?;
        Ok(Arc::new(Code {
            directory: self.directory.clone(),
            owner: Owner::unique(),
            bytes: Bytes::copy_from_slice(prepared.bytes()),
            needs: inspected.needs(),
            resident_bytes: prepared.bytes().len() + inspected.resident_bytes(),
            obstacle: inspected.obstacle().map_or_else(OnceLock::new, OnceLock::from),
            growth: 0.into(),
        }))
    }

    /// Each lane's thread has a timer of its own.
    fn interrupt(&self, _: Option<&mut Interrupted>) {}

    fn sweep(&self, idle: Duration) {
        self.directory.sweep(idle);
    }

    fn stats(&self) -> Stats {
        self.directory.stats()
    }
}

/// Prepared code, kept for whichever process comes to need it.
struct Code {
    directory: Arc<Directory>,
    owner: Owner,
    bytes: Bytes,
    needs: Needs,
    resident_bytes: usize,
    obstacle: OnceLock<Obstacle>,
    /// The memory that its last request grew by, which the next is charged for at once.
    growth: AtomicUsize,
}

impl Program for Code {
    fn needs(&self) -> Needs {
        self.needs
    }

    fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.obstacle.get().copied()
    }

    fn start(
        self: Arc<Self>,
        worker: usize,
        invocation: Invocation,
    ) -> Result<Box<dyn Sandbox>, Failure> {
        process::prefer_lane(worker);
        Ok(Box::new(Remote::new(self, invocation)?))
    }
}
