//! Services with no server behind them, for benchmarks and tests.

use std::sync::{Arc, LazyLock, OnceLock};

use berth_system::{Rights, Session, Settings, System};

use crate::storage::Storage;
use crate::{Environment, ErrorKind, Failure, Pending, RequestBody, Services, Stream};

/// No variables, no log, no budget, no storage and no other function. By default there are no files and no network either.
#[derive(Default)]
pub struct Bare {
    environment: Environment,
    session: OnceLock<Arc<Session>>,
}

impl Bare {
    /// With what `session` has.
    pub fn with(session: Arc<Session>) -> Self {
        Self { environment: Environment::new(), session: session.into() }
    }

    /// A system with the default settings.
    pub fn system() -> Arc<System> {
        static SYSTEM: LazyLock<Arc<System>> = LazyLock::new(|| {
            System::new(Settings::default()).expect("it is given no certificate to refuse")
        });
        SYSTEM.clone()
    }
}

impl Services for Bare {
    fn environment(&self) -> &Environment {
        &self.environment
    }

    fn log(&self, _: Stream, _: &[u8]) {}

    fn reserve(&self, _: usize) -> Result<(), Failure> {
        Ok(())
    }

    fn session(&self) -> &Arc<Session> {
        static NONE: LazyLock<Arc<Rights>> = LazyLock::new(|| Arc::new(Rights::none()));
        self.session.get_or_init(|| Session::new(Self::system(), NONE.clone(), None, None))
    }

    fn begun_session(&self) -> Option<&Arc<Session>> {
        self.session.get()
    }

    fn storage(&self) -> Option<&dyn Storage> {
        None
    }

    fn call(&self, _: &str, _: http::Request<RequestBody>) -> Pending<http::Response<RequestBody>> {
        Box::pin(std::future::ready(ErrorKind::NoRoute.bare_response()))
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        self.close_session();
    }
}
