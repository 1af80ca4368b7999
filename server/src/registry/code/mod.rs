//! Gets an artifact's program: from memory, from the cache, or by compiling it.

mod assets;
mod resident;
mod warm;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use berth_sandbox::{ErrorKind, Failure, Program, Refusal};
use berth_system::files::Assets;
use parking_lot::Mutex;

pub(super) use self::assets::{MAX_UNPACKS, Unpacked, clear_unpacked};
pub(super) use self::resident::Resident;
pub use self::warm::Backlog;
use super::records::Version;
use super::{Digest, Error, Registry, Release, Staged};
use crate::backends::BackendId;
use crate::compile::{Compiled, Key, Verification};
use crate::name::Name;

/// After a stored function fails to load, its requests are refused for this long before the next try.
const RETRY: Duration = Duration::from_secs(5);

/// How many cache entries are read at once, each of which is then in memory twice.
pub(super) const MAX_LOADS: usize = 4;

/// All that a function's code is loaded from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source {
    pub digest: Digest,
    pub backend: BackendId,
    pub assets: Option<Digest>,
}

/// What a request needs of a function's code.
#[derive(Clone)]
pub struct Loaded {
    pub program: Arc<dyn Program>,
    pub verification: Arc<Verification>,
    pub assets: Option<Arc<Assets>>,
}

impl Source {
    pub fn of(version: &Version) -> Result<Self, Error> {
        let backend = BackendId::named(&version.settings.backend).map_err(Error::Invalid)?;
        Ok(Self {
            digest: version.digest,
            backend,
            assets: version.assets.map(|assets| assets.digest),
        })
    }
}

/// A function's program and assets, which are loaded when they are needed and evicted when they are not.
pub struct Code {
    pub source: Source,
    tenant: Name,
    loaded: ArcSwapOption<Loaded>,
    /// Whether it has been asked for since eviction last looked.
    used: AtomicBool,
    /// Held while loading. It has the time at which a request last failed to.
    loading: Arc<tokio::sync::Mutex<Option<Instant>>>,
    /// Why it last could not be loaded or compiled.
    failure: Mutex<Option<String>>,
}

impl Code {
    pub(super) fn new(tenant: &Name, source: Source) -> Arc<Self> {
        Arc::new(Self {
            source,
            tenant: tenant.clone(),
            loaded: None.into(),
            used: false.into(),
            loading: Default::default(),
            failure: Mutex::default(),
        })
    }

    pub fn get(&self) -> Option<Loaded> {
        // Writing every time would pass this cache line from core to core.
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
        self.loaded()
    }

    /// The same, for a look that does not keep it from being evicted.
    pub fn loaded(&self) -> Option<Loaded> {
        self.loaded.load().as_deref().cloned()
    }
}

impl Registry {
    /// Loads a release for a request. Others wait for that same load, which none of them can cancel.
    pub async fn load_release(self: &Arc<Self>, release: &Arc<Release>) -> Result<Loaded, Failure> {
        let mut failed = release.code.loading.clone().lock_owned().await;
        let mut loaded = release.code.get();
        if loaded.is_none() && failed.is_none_or(|when| when.elapsed() >= RETRY) {
            let (registry, release) = (self.clone(), release.clone());
            let load = async move {
                // The memory limit is applied to each request, since the quota can change after this.
                let (loaded, function) = (
                    registry.load_locked(&release.code, None, usize::MAX).await,
                    &release.function,
                );
                *release.code.failure.lock() = loaded.as_ref().err().map(Error::to_string);
                if let Err(error) = &loaded {
                    tracing::error!(tenant = %function.tenant, function = %function.name, error = error.to_string(), "cannot load");
                    *failed = Some(Instant::now());
                }
                loaded.ok()
            };
            loaded = self.control.spawn(load).await.ok().flatten();
        }
        loaded.ok_or_else(|| ErrorKind::Overloaded.because("the function could not be loaded"))
    }

    /// Loads code for a change. Its artifact is `staged`, or else in the store.
    pub(super) async fn load(
        self: &Arc<Self>,
        code: &Arc<Code>,
        staged: Option<&Staged>,
        memory_limit: usize,
    ) -> Result<(), Error> {
        let _loading = code.loading.lock().await;
        Ok(self.load_locked(code, staged, memory_limit).await?.program.needs().fit(memory_limit)?)
    }

    async fn load_locked(
        self: &Arc<Self>,
        code: &Arc<Code>,
        staged: Option<&Staged>,
        memory_limit: usize,
    ) -> Result<Loaded, Error> {
        if let Some(loaded) = code.get() {
            return Ok(loaded);
        }
        let (source, key) = (code.source, self.cache_key(code.source)?);
        let mut loaded = match self.load_cached(source, key, memory_limit).await? {
            // The fault may lie with what was cached, so that is made anew.
            None | Some(Err(Refusal::Host(_))) => {
                self.compile(code, key, staged, memory_limit).await?
            }
            Some(loaded) => loaded?,
        };
        if let Some(digest) = source.assets {
            loaded.assets = Some(self.unpack(&code.tenant, digest, None).await?);
        }
        self.resident.admit(code, loaded.clone());
        *code.failure.lock() = None;
        Ok(loaded)
    }

    async fn load_cached(
        self: &Arc<Self>,
        source: Source,
        key: Key,
        memory_limit: usize,
    ) -> Result<Option<Result<Loaded, Refusal>>, Error> {
        let _turn = self.loads.acquire().await;
        self.blocking(move |registry| {
            Ok(registry
                .cache
                .get(key)
                .map(|compiled| registry.link(source, &compiled, memory_limit)))
        })
        .await
    }

    async fn compile(
        self: &Arc<Self>,
        code: &Code,
        key: Key,
        staged: Option<&Staged>,
        memory_limit: usize,
    ) -> Result<Loaded, Error> {
        let (source, is_stored) = (code.source, staged.is_none());
        let file = match staged {
            Some(staged) => staged.open().map_err(anyhow::Error::from)?,
            None => self.stored_artifact(source.digest).await?,
        };
        let compiled = self.compiler.compile(&code.tenant, source.backend, file).await?;
        let is_rejected = matches!(*compiled.verification, Verification::Rejected(_));
        if let Verification::Rejected(rejection) = &*compiled.verification {
            let (artifact, backend) = (source.digest.hex(), source.backend.name());
            tracing::warn!(tenant = %code.tenant, artifact, backend, error = rejection.to_string(), "the verifier rejects code");
        }
        self.blocking(move |registry| {
            let loaded = registry.link(source, &compiled, memory_limit);
            // Otherwise a stored function that is rejected would be compiled again for its next request.
            if loaded.is_ok() || (is_stored && is_rejected) {
                registry.cache.keep(key, &compiled);
            }
            Ok(loaded?)
        })
        .await
    }

    /// Without its assets.
    fn link(
        &self,
        source: Source,
        compiled: &Compiled,
        memory_limit: usize,
    ) -> Result<Loaded, Refusal> {
        let backend = self.backends.get(source.backend).map_err(Refusal::Artifact)?;
        let program = backend.load(self.compiler.admit(compiled)?, memory_limit)?;
        Ok(Loaded { program, verification: compiled.verification.clone(), assets: None })
    }

    /// Whether a request for it would not have to wait for the compiler. An error says why it cannot be served.
    pub(super) fn is_compiled(&self, code: &Code) -> Result<bool, String> {
        let key = self.cache_key(code.source).map_err(|refusal| refusal.to_string())?;
        let failure = code.failure.lock().clone();
        if code.loaded().is_some() {
            Ok(true)
        } else {
            failure.map_or_else(|| Ok(self.cache.has(key)), Err)
        }
    }

    pub(super) fn cache_key(&self, source: Source) -> Result<Key, Refusal> {
        let backend = self.backends.get(source.backend).map_err(Refusal::Artifact)?;
        Ok(self.compiler.key(source.digest, source.backend, backend.format()))
    }

    /// Each version, with the verdict on its code if this server has compiled that.
    pub async fn with_verdicts(
        self: &Arc<Self>,
        versions: Vec<Version>,
    ) -> Result<Vec<(Version, Option<Verification>)>, Error> {
        self.blocking(move |registry| {
            let with_verdict = |version| {
                let key =
                    Source::of(&version).ok().and_then(|source| registry.cache_key(source).ok());
                (version, key.and_then(|key| registry.cache.verification(key)))
            };
            Ok(versions.into_iter().map(with_verdict).collect())
        })
        .await
    }
}
