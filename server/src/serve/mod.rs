//! The server's life: start, serve, drain, stop.

mod seed;
mod sockets;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use berth_pool::{Budget, Feature, Kernel, Options};
use berth_scheduler::{Admission, Capacity};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::admin::{self, Admin, Phase};
use crate::backends::{BackendId, Backends};
use crate::config::Config;
use crate::folder::{Address, Folder};
use crate::front::{Front, Listening};
use crate::name::Name;
use crate::registry::{Backlog, Registry};
use crate::telemetry::Recorder;
use crate::telemetry::logging::Logging;
use crate::workers::Workers;

/// The longest that a dirty slot waits for its batch to fill.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

/// Serves until SIGTERM or SIGINT. `file` is deployed first, and gets what no route claims.
pub fn run(config: Config, file: Option<&Path>) -> anyhow::Result<()> {
    let logging = Logging::start(&config.log)?;
    // The admin port, deploys and upkeep share this thread, apart from the workers.
    let control = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    control.block_on(serve(Arc::new(config), file, &logging))
}

async fn serve(config: Arc<Config>, file: Option<&Path>, logging: &Logging) -> anyhow::Result<()> {
    let folder = Folder::create(&config.data)
        .with_context(|| format!("cannot make the data folder {}", config.data.display()))?;
    sockets::raise_descriptor_limit();
    let backends = open_backends(&config)?;
    let registry = Registry::open(&config, &folder, backends.clone())?;
    let operator = admin::operator_token(&folder)?;
    let (public, private) =
        (sockets::listen(&config.listen, "--listen")?, sockets::listen(&config.admin, "--admin")?);
    let (address, admin_address) = (sockets::reachable(&public)?, sockets::reachable(&private)?);
    seed::hello(&registry).await?;
    let fallback = match file {
        Some(file) => Some(seed::file(&registry, file, &config).await?),
        None => None,
    };

    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let capacity = Capacity {
        slots: config.pool.slots,
        memory_bytes: config.pool.memory_mib << 20,
        queue: config.scheduler.queue,
    };
    let admission = Admission::new(capacity);
    let recorder = Arc::new(Recorder::new(&config.metrics, config.workers));
    let workers =
        Workers::start(config.workers, config.scheduler.policy(), &backends, &recorder).await?;
    let front = Front {
        config: config.clone(),
        registry: registry.clone(),
        admission: admission.clone(),
        recorder: recorder.clone(),
        fallback: fallback.clone(),
        address,
    };
    let listening = Listening::start(front, &public, &workers.all)?;
    drop(public);
    let backlog = registry.backlog()?;
    let admin = Arc::new(Admin {
        config: config.clone(),
        operator,
        registry: registry.clone(),
        backends: backends.clone(),
        admission,
        recorder,
        dropped_records: logging.dropped.clone(),
        public: address,
        phase: if backlog.recent.is_empty() { Phase::Ready } else { Phase::Warming }.into(),
        deploys: ().into(),
    });
    tokio::spawn(warm(admin.clone(), backlog));
    tokio::spawn(registry.clone().upkeep());
    tokio::spawn(admin::serve(admin.clone(), tokio::net::TcpListener::from_std(private)?));
    tokio::spawn(sweep(backends, Duration::from_millis(config.pool.idle_ms)));

    let address = Address {
        pid: std::process::id(),
        url: format!("http://{address}"),
        admin_url: format!("http://{admin_address}"),
    };
    greet(&admin, &folder, &address, fallback.as_ref());
    if let Err(error) = folder.announce(&address) {
        tracing::warn!(%error, "cannot write server.json, so commands on this machine will need BERTH_URL and BERTH_TOKEN");
    }

    stop_signal(&mut signals).await;
    tracing::info!("stopping: no new connections; waiting for the requests in flight");
    tokio::select! {
        () = drain(&admin, &listening) => {}
        () = tokio::time::sleep(Duration::from_millis(config.shutdown_ms)) => tracing::warn!("cutting off requests after shutdown_ms"),
        () = stop_signal(&mut signals) => tracing::warn!("cutting off requests on a second signal"),
    }
    folder.withdraw();
    registry.save_usage().await.context("cannot save the last seconds of usage")
}

/// Its code's three sections.
const MAPPINGS_PER_PROGRAM: usize = 3;

fn open_backends(config: &Config) -> anyhow::Result<Arc<Backends>> {
    let pool = &config.pool;
    let kernel = Kernel::probe_leaving(&pool.without, MAPPINGS_PER_PROGRAM * config.code.loaded);
    for feature in Feature::ALL.into_iter().filter(|&feature| !kernel.has(feature)) {
        tracing::info!(feature = %serde_json::json!(feature), "doing without a kernel feature");
    }
    let options = Options {
        workers: config.workers,
        cleaning: pool.cleaning,
        batch: pool.batch,
        keep_slot_bytes: pool.keep_slot_mib << 20,
        kept: Budget::new(pool.keep_total_mib << 20),
        ..Options::new(kernel, pool.slots)
    };
    let usual = BackendId::named(&config.backend).map_err(anyhow::Error::msg)?;
    let backends = Backends::open(&options, usual);
    backends.get(usual).map_err(anyhow::Error::msg)?;
    BackendId::all()
        .filter_map(|id| backends.get(id).err())
        .for_each(|reason| tracing::warn!("{reason}"));
    Ok(Arc::new(backends))
}

fn greet(admin: &Admin, folder: &Folder, address: &Address, fallback: Option<&Name>) {
    let hello = admin.registry.catalog().function(Name::DEFAULT_TENANT, seed::HELLO).cloned();
    let example = match (fallback, hello) {
        (None, Some(hello)) => {
            admin.config.routing.url_of(admin.public, &hello.state.tenant, &hello.state.name)
        }
        _ => format!("{}/", address.url),
    };
    let (admin_url, data) = (&address.admin_url, folder.path().display());
    // A closed standard output is no reason not to serve.
    let _ = writeln!(
        std::io::stdout(),
        "Berth is serving.\n  Try:        {example}\n  Admin API:  {admin_url}\n  Data:       {data}"
    );
}

async fn warm(admin: Arc<Admin>, backlog: Backlog) {
    admin.registry.warm(backlog.recent, true).await;
    if let phase @ Phase::Warming = &mut *admin.phase.lock() {
        *phase = Phase::Ready;
    }
    admin.registry.warm(backlog.rest, false).await;
}

async fn sweep(backends: Arc<Backends>, idle: Duration) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        backends.sweep(idle);
    }
}

async fn stop_signal([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

/// Waits for the open connections, for guests that work on after responding, and for deploys.
async fn drain(admin: &Admin, listening: &Listening) {
    *admin.phase.lock() = Phase::Stopping;
    listening.close();
    while listening.connections() + admin.admission.usage().slots > 0
        || admin.deploys.try_write().is_err()
    {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
