//! Gets an artifact's program, from the cache or by compiling it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_sandbox::{ErrorKind, Failure, Program, Refusal};
use bytes::Bytes;

use super::{Digest, Error, Function, Registry};
use crate::backends::BackendId;
use crate::compile::Key;

/// After a stored function fails to load, its requests are refused for this long before the next try.
const RETRY: Duration = Duration::from_secs(5);

impl Registry {
    /// Loads a stored function for its first request. Any others wait for that same load.
    pub async fn load_stored(
        self: &Arc<Self>,
        function: &Arc<Function>,
    ) -> Result<Arc<dyn Program>, Failure> {
        let mut failed = function.code.loading.clone().lock_owned().await;
        if function.code.program.get().is_none() && failed.is_none_or(|when| when.elapsed() > RETRY)
        {
            let (registry, function) = (self.clone(), function.clone());
            let load = async move {
                // The limit is applied to each request, since the quota can change after this.
                match registry
                    .load(function.version.digest, None, function.backend, usize::MAX)
                    .await
                {
                    Ok(program) => _ = function.code.program.set(program),
                    Err(error) => {
                        tracing::error!(tenant = %function.tenant, function = %function.name, error = error.to_string(), "cannot load");
                        *failed = Some(Instant::now());
                    }
                }
            };
            let _ = self.control.spawn(load).await;
        }
        function
            .code
            .program
            .get()
            .cloned()
            .ok_or_else(|| ErrorKind::Overloaded.because("the function could not be loaded"))
    }

    /// `artifact` is read from the store if it is needed and not given.
    pub(super) async fn load(
        self: &Arc<Self>,
        digest: Digest,
        artifact: Option<Bytes>,
        backend: BackendId,
        memory_limit: usize,
    ) -> Result<Arc<dyn Program>, Error> {
        let key = Key::new(
            digest,
            backend,
            self.backends.get(backend).map_err(Refusal::Artifact)?.format(),
        );
        let link = move |registry: &Self, prepared: &_| {
            registry.backends.get(backend).map_err(Refusal::Artifact)?.load(prepared, memory_limit)
        };
        let cached = self.blocking(move |registry| {
            Ok(registry.compiler.cached(key).map(|prepared| link(registry, &prepared)))
        });
        match cached.await? {
            // The fault may lie with what was cached, so that is made anew.
            None | Some(Err(Refusal::Host(_))) => {}
            Some(loaded) => return Ok(loaded?),
        }
        let artifact = match artifact {
            Some(artifact) => artifact,
            None => self.blocking(move |registry| Ok(registry.store.artifact(digest)?)).await?,
        };
        let prepared = self.compiler.compile(backend, &artifact).await?;
        self.blocking(move |registry| {
            let program = link(registry, &prepared)?;
            registry.compiler.keep(key, &prepared);
            Ok(program)
        })
        .await
    }
}
