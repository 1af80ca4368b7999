//! Sets up what guests' files and connections go through.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use berth_system::{Settings, System};

use crate::config::Config;
use crate::folder::Folder;

/// The caller holds the lock of `folder`. `admin` is the address that the admin port is bound to.
pub(super) fn open(
    config: &Config,
    folder: &Folder,
    admin: SocketAddr,
) -> anyhow::Result<Arc<System>> {
    let data = folder.path().metadata()?;
    // The same after a crash, so that what was left is found, and different for every other server.
    let prefix = format!("berth-scratch-{:x}-{:x}-", data.dev(), data.ino());
    open_with(config, prefix, Some(folder.unpacked()), admin)
}

/// For a trial, which must not take a running server's scratch folders for what a crash left.
pub(super) fn open_apart(config: &Config) -> anyhow::Result<Arc<System>> {
    let Settings { scratch_prefix, admin, .. } = Settings::default();
    open_with(config, scratch_prefix, None, admin)
}

fn open_with(
    config: &Config,
    scratch_prefix: String,
    lockers: Option<PathBuf>,
    admin: SocketAddr,
) -> anyhow::Result<Arc<System>> {
    let outbound = &config.outbound;
    let read = |path| {
        std::fs::read(path).with_context(|| format!("cannot read outbound.ca_file {path:?}"))
    };
    let system = System::new(Settings {
        scratch: config.files.scratch.clone(),
        scratch_prefix,
        lockers,
        admin,
        authorities: outbound.ca_file.as_ref().map(read).transpose()?,
        outbound_requests: config.limits.outbound_requests,
        connect_timeout: Duration::from_millis(outbound.connect_ms),
        read_timeout: Duration::from_millis(outbound.read_ms),
        idle_timeout: Duration::from_millis(outbound.idle_ms),
        slice_is_over: berth_sandbox::slice::expired,
    });
    let system = system.map_err(|reason| anyhow!("cannot use outbound.ca_file: {reason}"))?;
    system.scratch_problem().inspect(|problem| tracing::warn!("{problem}"));
    Ok(system)
}
