//! What outlives a request: the server's settings and budgets, and each tenant's share of them.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_pool::{Budget, Owner};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::files::{Locker, ScratchHome};
use crate::net::{Pool, Tls};

/// Guests together get this fraction of the process's descriptors, and one tenant as much of that.
const DESCRIPTOR_DIVISOR: usize = 4;
/// How many of a tenant's errands of one kind run at once.
const ERRANDS: usize = 8;

/// The operator's choices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// A folder on a tmpfs, in which scratch folders are made.
    pub scratch: PathBuf,
    /// How their names begin. No other running server may have the same.
    pub scratch_prefix: String,
    /// The folder that has each tenant's [`Locker`].
    pub lockers: Option<PathBuf>,
    /// Where the admin API listens.
    pub admin: SocketAddr,
    /// Certificates in PEM to trust beside the public authorities'.
    pub authorities: Option<Vec<u8>>,
    /// How many outbound requests and connections one request may make, and as many lookups.
    pub outbound_requests: usize,
    /// For the lookup, the connection and its TLS handshake together.
    pub connect_timeout: Duration,
    /// For the head of a response, and for each piece of its body.
    pub read_timeout: Duration,
    /// How long an unused connection is kept.
    pub idle_timeout: Duration,
    /// Whether whatever runs on this thread should yield now.
    #[serde(skip, default = "never")]
    pub slice_is_over: fn() -> bool,
}

fn never() -> fn() -> bool {
    || false
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scratch: "/dev/shm".into(),
            scratch_prefix: format!("berth-{:016x}-", rand::random::<u64>()),
            lockers: None,
            admin: (Ipv4Addr::LOCALHOST, 8081).into(),
            authorities: None,
            outbound_requests: 50,
            connect_timeout: Duration::from_secs(10),
            read_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(30),
            slice_is_over: never(),
        }
    }
}

/// The server's side of every session.
pub struct System {
    pub(crate) settings: Settings,
    pub(crate) scratch: Result<ScratchHome, String>,
    pub(crate) tls: Tls,
    pub(crate) descriptors: Arc<Budget>,
    descriptors_per_tenant: usize,
}

impl System {
    /// Removes the scratch folders that a crash left behind. It fails if a certificate is not valid.
    pub fn new(settings: Settings) -> Result<Arc<Self>, String> {
        let descriptors = crate::descriptors::limit() / DESCRIPTOR_DIVISOR;
        Ok(Arc::new(Self {
            scratch: ScratchHome::open(&settings.scratch, &settings.scratch_prefix),
            tls: Tls::new(settings.authorities.as_deref())?,
            descriptors: Budget::new(descriptors),
            descriptors_per_tenant: descriptors / DESCRIPTOR_DIVISOR,
            settings,
        }))
    }

    /// What it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Makes a folder in which another process can make scratch folders. It is the caller's to remove.
    /// There is none on a host that has a [problem](Self::scratch_problem) with them.
    pub fn lend_scratch(&self) -> Option<std::io::Result<PathBuf>> {
        Some(self.scratch.as_ref().ok()?.make().map(|(path, _)| path))
    }

    /// For when the server stops. It removes only the folders that are empty, since a tenant's process may still be
    /// changing its own. The rest go at the next start.
    pub fn clear_scratch(&self) {
        let _ = self
            .scratch
            .as_ref()
            .map(|home| home.remove_each(|folder| std::fs::remove_dir(folder).or(Ok(()))));
    }

    /// Why guests can have no scratch folders on this host, if they cannot.
    pub fn scratch_problem(&self) -> Option<&str> {
        self.scratch.as_ref().err().map(String::as_str)
    }
}

/// What one tenant's requests draw on together.
pub struct Share {
    /// The tenant's, for an operator to know its processes by.
    pub name: String,
    /// No other share has the same.
    pub owner: Owner,
    /// Where its assets are.
    pub locker: Arc<Locker>,
    /// How many connections it may have, idle ones included.
    pub most_connections: usize,
    pub(crate) connections: Arc<Budget>,
    pub(crate) pool: Pool,
    /// Apart from lookups, so that a slow name server holds up no file and no handshake.
    pub(crate) errands: Arc<Semaphore>,
    pub(crate) lookups: Arc<Semaphore>,
    descriptors: OnceLock<Arc<Budget>>,
}

impl Share {
    /// For a tenant that may have this many connections, idle ones included.
    pub fn new(connections: usize) -> Arc<Self> {
        Self::of_tenant("none", connections, Arc::default())
    }

    /// The same, with the name and the locker that a tenant keeps when its quotas change.
    pub fn of_tenant(name: &str, connections: usize, locker: Arc<Locker>) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            owner: Owner::unique(),
            locker,
            most_connections: connections,
            connections: Budget::new(connections),
            pool: Pool::default(),
            errands: Arc::new(Semaphore::new(ERRANDS)),
            lookups: Arc::new(Semaphore::new(ERRANDS)),
            descriptors: OnceLock::new(),
        })
    }

    /// Closes the connections that have been unused for too long, or that their servers have closed.
    pub fn sweep(&self) {
        self.pool.sweep();
    }

    pub(crate) fn descriptors(&self, system: &System) -> &Arc<Budget> {
        self.descriptors.get_or_init(|| Budget::new(system.descriptors_per_tenant))
    }
}
