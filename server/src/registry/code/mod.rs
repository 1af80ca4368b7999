//! Gets an artifact's program: from memory, from the cache, or by compiling it.

mod resident;
mod warm;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use berth_sandbox::{ErrorKind, Failure, Prepared, Program, Refusal};

pub(super) use self::resident::Resident;
pub use self::warm::Backlog;
use super::records::Version;
use super::{Digest, Error, Registry, Release, Staged};
use crate::backends::BackendId;
use crate::compile::Key;
use crate::name::Name;

/// After a stored function fails to load, its requests are refused for this long before the next try.
const RETRY: Duration = Duration::from_secs(5);

/// How many cache entries are read at once, each of which is then in memory twice.
pub(super) const MAX_LOADS: usize = 4;

/// All that a program is made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source {
    pub digest: Digest,
    pub backend: BackendId,
}

impl Source {
    pub fn of(version: &Version) -> Result<Self, Error> {
        let backend = BackendId::named(&version.settings.backend).map_err(Error::Invalid)?;
        Ok(Self { digest: version.digest, backend })
    }
}

/// A function's program, which is loaded when it is needed and evicted when it is not.
pub struct Code {
    pub source: Source,
    tenant: Name,
    program: ArcSwapOption<Arc<dyn Program>>,
    /// Whether it has been asked for since eviction last looked.
    used: AtomicBool,
    /// Held while loading. It has the time at which a request last failed to.
    loading: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Code {
    pub(super) fn new(tenant: &Name, source: Source) -> Arc<Self> {
        Arc::new(Self {
            source,
            tenant: tenant.clone(),
            program: None.into(),
            used: false.into(),
            loading: Default::default(),
        })
    }

    pub fn program(&self) -> Option<Arc<dyn Program>> {
        // Writing every time would pass this cache line from core to core.
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
        self.loaded()
    }

    /// The same, for a look that does not keep it from being evicted.
    pub fn loaded(&self) -> Option<Arc<dyn Program>> {
        self.program.load().as_deref().cloned()
    }
}

impl Registry {
    /// Loads a release for a request. Others wait for that same load, which none of them can cancel.
    pub async fn load_release(
        self: &Arc<Self>,
        release: &Arc<Release>,
    ) -> Result<Arc<dyn Program>, Failure> {
        let mut failed = release.code.loading.clone().lock_owned().await;
        let mut loaded = release.code.program();
        if loaded.is_none() && failed.is_none_or(|when| when.elapsed() >= RETRY) {
            let (registry, release) = (self.clone(), release.clone());
            let load = async move {
                // The memory limit is applied to each request, since the quota can change after this.
                let (loaded, function) = (
                    registry.load_locked(&release.code, None, usize::MAX).await,
                    &release.function,
                );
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
        Ok(self.load_locked(code, staged, memory_limit).await?.needs().fit(memory_limit)?)
    }

    async fn load_locked(
        self: &Arc<Self>,
        code: &Arc<Code>,
        staged: Option<&Staged>,
        memory_limit: usize,
    ) -> Result<Arc<dyn Program>, Error> {
        if let Some(program) = code.program() {
            return Ok(program);
        }
        let (source, key) = (code.source, self.cache_key(code.source)?);
        let program = match self.load_cached(source, key, memory_limit).await? {
            // The fault may lie with what was cached, so that is made anew.
            None | Some(Err(Refusal::Host(_))) => {
                let artifact = match staged {
                    Some(staged) => staged.open().map_err(anyhow::Error::from)?,
                    None => {
                        self.blocking(move |registry| Ok(registry.artifacts.open(source.digest)?))
                            .await?
                    }
                };
                self.compile(code, key, artifact, memory_limit).await?
            }
            Some(loaded) => loaded?,
        };
        self.resident.admit(code, program.clone());
        Ok(program)
    }

    async fn load_cached(
        self: &Arc<Self>,
        source: Source,
        key: Key,
        memory_limit: usize,
    ) -> Result<Option<Result<Arc<dyn Program>, Refusal>>, Error> {
        let _turn = self.loads.acquire().await;
        self.blocking(move |registry| {
            Ok(registry
                .compiler
                .cached(key)
                .map(|prepared| registry.link(source, &prepared, memory_limit)))
        })
        .await
    }

    async fn compile(
        self: &Arc<Self>,
        code: &Code,
        key: Key,
        artifact: File,
        memory_limit: usize,
    ) -> Result<Arc<dyn Program>, Error> {
        let source = code.source;
        let prepared = self.compiler.compile(&code.tenant, source.backend, artifact).await?;
        self.blocking(move |registry| {
            let program = registry.link(source, &prepared, memory_limit)?;
            registry.compiler.keep(key, &prepared);
            Ok(program)
        })
        .await
    }

    fn link(
        &self,
        source: Source,
        prepared: &Prepared,
        memory_limit: usize,
    ) -> Result<Arc<dyn Program>, Refusal> {
        self.backends.get(source.backend).map_err(Refusal::Artifact)?.load(prepared, memory_limit)
    }

    pub(super) fn cache_key(&self, source: Source) -> Result<Key, Refusal> {
        let backend = self.backends.get(source.backend).map_err(Refusal::Artifact)?;
        Ok(Key::new(source.digest, source.backend, backend.format()))
    }
}
