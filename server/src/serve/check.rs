//! Finds what would stop a start, without a port, a lock or a write.

use std::io::ErrorKind::NotFound;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::{Host, certificates, seed};
use crate::admin;
use crate::cluster::nats::Options;
use crate::config::Config;
use crate::folder::{Folder, parent};
use crate::registry::Keyring;
use crate::registry::records::Limits;
use crate::telemetry::logging::Logging;

/// Gives every problem, so that one run is enough. `file` is the artifact of `serve FILE`.
pub fn check(config: Config, file: Option<&Path>) -> Vec<anyhow::Error> {
    let (_logging, log) = match Logging::start(&config.log) {
        Ok(logging) => (Some(logging), Ok(())),
        Err(error) => (None, Err(error)),
    };
    let tls = certificates::Ports::load(&config).and_then(|tls| tls.public().and(tls.admin()));
    let stored = data(&config).and_then(|()| keys(&config));
    let nats = config.nats.url.as_ref().map_or(Ok(()), |_| Options::of(&config.nats).map(drop));
    let mut results = vec![log, tls.map(drop), addresses(&config), stored, nats];
    match Host::open(config.into()) {
        Ok(host) => results.extend([host.try_workers(), code(&host, file)]),
        Err(error) => results.push(Err(error)),
    }
    results.into_iter().filter_map(Result::err).collect()
}

fn addresses(config: &Config) -> Result<()> {
    let resolve = |key: &str, address: &str| -> Result<Option<SocketAddr>> {
        let found = address.to_socket_addrs().with_context(|| {
            format!("{key} is {address:?}, but must be a HOST:PORT such as 127.0.0.1:8080")
        });
        Ok(found?.next())
    };
    let both = resolve("listen", &config.listen)?.zip(resolve("admin", &config.admin)?);
    let covers = |wide: SocketAddr, other: SocketAddr| {
        wide.ip() == other.ip() || wide.ip().is_unspecified() && (wide.is_ipv6() || other.is_ipv4())
    };
    let clash = both.is_some_and(|(one, other)| {
        one.port() != 0 && one.port() == other.port() && (covers(one, other) || covers(other, one))
    });
    ensure!(!clash, "listen and admin have the same port; give one of them another");
    Ok(())
}

fn data(config: &Config) -> Result<()> {
    let folder = Folder::at(&config.data);
    let usable = || {
        let inner = [folder.artifacts(), folder.cache(), folder.unpacked()];
        let all = inner.iter().map(AsRef::as_ref).chain([folder.path()]);
        for path in all {
            // A start makes what is missing, in the nearest folder that is there.
            let path = std::path::absolute(path)?;
            path.ancestors().find(|path| !is_missing(path)).map_or(Ok(()), may_write)?;
        }
        let databases = [folder.database(), folder.kv()];
        let mut present = databases.iter().filter(|file| !is_missing(file));
        present.try_for_each(|file| may(file, Access::READ_OK | Access::WRITE_OK))
    };
    usable().with_context(|| format!("cannot use the data folder {}", config.data.display()))
}

/// The operator's token and the secrets key, each of which a start makes if there is none.
fn keys(config: &Config) -> Result<()> {
    let (folder, key_file) = (Folder::at(&config.data), config.key_file());
    // With either of these it is only read.
    let is_given = std::env::var("BERTH_ADMIN_TOKEN").is_ok_and(|token| !token.is_empty());
    if is_given || folder.token().exists() {
        admin::operator_token(&folder)?;
    }
    let is_elsewhere = parent(&key_file) != folder.path();
    let keys = Keyring::find(&key_file)?;
    if config.nats.url.is_some() {
        keys.check_given()?;
    } else if keys.current().is_none() && is_elsewhere {
        may_write(parent(&key_file))
            .context("there is no secrets.key_file, and none can be made")?;
    }
    Ok(())
}

fn code(host: &Host, file: Option<&Path>) -> Result<()> {
    host.require_usual()?;
    let Some(path) = file else {
        let tried = host.wasm_backend().map_or(Ok(()), |backend| host.try_hello(backend));
        return tried.context("cannot deploy functions");
    };
    // A function that is deployed already keeps its limit, which only the locked database has.
    let is_new = is_missing(&Folder::at(&host.config.data).database());
    let memory_limit = if is_new { Limits::default().memory_bytes() } else { usize::MAX };
    host.try_artifact(host.usual, &seed::read(path, &host.config)?, memory_limit)
        .with_context(|| format!("cannot serve {}", path.display()))
}

/// Whether this user can make files in `folder`.
pub fn may_write(folder: &Path) -> Result<()> {
    let found = folder.metadata().with_context(|| format!("cannot reach {}", folder.display()))?;
    ensure!(found.is_dir(), "{} is not a folder", folder.display());
    may(folder, Access::WRITE_OK | Access::EXEC_OK)
}

fn may(path: &Path, access: Access) -> Result<()> {
    accessat(CWD, path, access, AtFlags::EACCESS)
        .with_context(|| format!("this user cannot write to {}", path.display()))
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == NotFound)
}
