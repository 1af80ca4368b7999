//! The server's life: start, serve, drain, stop.

mod certificates;
mod check;
mod chores;
mod host;
mod seed;
mod sockets;
mod system;
mod trial;

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, anyhow};
use berth_scheduler::Admission;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use self::check::{check, may_write};
use self::chores::Chores;
pub use self::host::Host;
use crate::admin::{self, Admin, Phase};
use crate::config::Config;
use crate::folder::{Address, Folder};
use crate::front::{Front, Listening, schedules};
use crate::name::Name;
use crate::registry::{Digest, Registry};
use crate::telemetry::Recorder;
use crate::telemetry::logging::Logging;
use crate::telemetry::timeline::Timeline;
use crate::time::Time;
use crate::workers::Workers;

/// Whom a server is for.
pub enum Purpose {
    /// `file` is deployed first, and gets what no route claims.
    Server { file: Option<PathBuf> },
    /// The default tenant's `fallback` gets that. The server prints nothing of itself, and commands find
    /// it only by its data folder, so that a deploy meant for another cannot come here.
    Development { fallback: Name, started: mpsc::Sender<Started> },
}

/// How to reach a server for development.
pub struct Started {
    pub url: String,
    pub admin_url: String,
    pub token: String,
}

/// Serves until SIGTERM or SIGINT.
pub fn run(config: Config, purpose: Purpose) -> anyhow::Result<()> {
    // It goes by the clock as it is at the first call.
    Time::cautious();
    crate::descriptors::make_room(config.limits.connections);
    let logging = Logging::start(&config.log)?;
    control_runtime()?.block_on(serve(Arc::new(config), purpose, &logging))
}

/// The admin port, deploys and upkeep share this thread, apart from the workers.
fn control_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    // Longer than upkeep pauses, so that there is a thread for the disk even when no more can be started.
    let patience = Duration::from_secs(15);
    tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(patience).build()
}

async fn serve(config: Arc<Config>, purpose: Purpose, logging: &Logging) -> anyhow::Result<()> {
    let tls = certificates::Ports::load(&config)?;
    let folder = Folder::create(&config.data)
        .with_context(|| format!("cannot make the data folder {}", config.data.display()))?;
    let host = Host::open(config.clone())?;
    host.require_usual()?;
    let (hello_backend, backends) = (host.wasm_backend(), host.backends);
    let registry = Registry::open(&config, &folder, backends.clone()).await?;
    let token = admin::operator_token(&folder)?;
    let (public, private) =
        (sockets::listen(&config.listen, "--listen")?, sockets::listen(&config.admin, "--admin")?);
    let (address, admin_address) = (sockets::reachable(&public)?, sockets::reachable(&private)?);
    let system = system::open(&config, &folder, private.local_addr()?)?;
    if let Some(backend) = hello_backend {
        seed::hello(&registry, backend).await?;
    }
    let fallback = match &purpose {
        Purpose::Server { file: Some(file) } => Some(seed::file(&registry, file, &config).await?),
        Purpose::Server { file: None } => None,
        Purpose::Development { fallback, .. } => Some(fallback.clone()),
    };

    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let admission = Admission::new(config.capacity());
    let recorder = Arc::new(Recorder::new(&config.metrics, config.workers));
    let mut workers = Workers::start(
        config.workers,
        config.scheduler.policy(),
        &backends,
        &recorder,
        system.clone(),
    )
    .await?;
    let front = Arc::new(Front {
        config: config.clone(),
        registry: registry.clone(),
        admission: admission.clone(),
        recorder: recorder.clone(),
        fallback: fallback.clone(),
        address,
    });
    workers.connect(Arc::<Front>::downgrade(&front));
    let listening = Listening::start(&front, &public, tls.public()?, &workers.all)?;
    drop(public);
    let backlog = registry.backlog()?;
    let admin = Arc::new(Admin {
        config: config.clone(),
        operator: Digest::of(token.as_bytes()),
        registry: registry.clone(),
        backends: backends.clone(),
        admission,
        timeline: Timeline::new(recorder.clone(), config.capacity()),
        recorder,
        workers: workers.all.clone(),
        dropped_records: logging.dropped.clone(),
        public: address,
        started: Time::now(),
        phase: if backlog.is_ready() { Phase::Ready } else { Phase::Warming }.into(),
        deploys: ().into(),
    });
    tokio::spawn(chores::warm(admin.clone(), backlog));
    let mut chores = Chores::start(&admin);
    let attending = tokio::spawn(admin::attend(admin.clone()));
    let mut schedules = tokio::spawn(schedules::run(front.clone(), workers.all.clone()));
    let private = tokio::net::TcpListener::from_std(private)?;
    chores.add(admin::serve(admin.clone(), private, tls.admin()?));

    let address = Address {
        pid: std::process::id(),
        url: format!("{}://{address}", config.tls.scheme()),
        admin_url: format!("{}://{admin_address}", config.admin_tls.scheme()),
        admin_certificates: Vec::new(),
    };
    if let Purpose::Development { started, .. } = purpose {
        let (url, admin_url) = (address.url.clone(), address.admin_url.clone());
        let _ = started.send(Started { url, admin_url, token });
    } else {
        greet(&admin, &folder, &address, fallback.as_ref());
        folder.become_last_server();
    }
    let following = tls.announce(folder.clone(), address)?;

    let failure = tokio::select! {
        () = stop_signal(&mut signals) => None,
        failure = chores.failure() => Some(failure),
        _ = &mut schedules => Some(anyhow!("the task that runs schedules has failed")),
        () = workers.failure() => Some(anyhow!("a worker has failed")),
    };
    if failure.is_none() {
        tokio::select! {
            () = wind_down(&admin, &listening, schedules) => {}
            () = stop_signal(&mut signals) => tracing::warn!("cutting off requests on a second signal"),
        }
    }
    drop(following);
    folder.withdraw();
    system.clear_scratch();
    let saved = registry.save_usage().await;
    attending.abort();
    registry.leave().await;
    match failure {
        Some(failure) => Err(failure.context("the server cannot go on, and must be started again")),
        None => saved.context("cannot save the last seconds of usage"),
    }
}

fn greet(admin: &Admin, folder: &Folder, address: &Address, fallback: Option<&Name>) {
    let hello = admin.registry.catalog().function(Name::DEFAULT_TENANT, seed::HELLO).cloned();
    let example = match (fallback, hello) {
        (None, Some(hello)) => {
            admin.config.url_of(admin.public, &hello.state.tenant, &hello.state.name)
        }
        _ => format!("{}/", address.url),
    };
    let (admin_url, data) = (&address.admin_url, folder.path().display());
    let token = match std::env::var_os("BERTH_ADMIN_TOKEN").filter(|token| !token.is_empty()) {
        Some(_) => "its token is BERTH_ADMIN_TOKEN".to_owned(),
        None => format!("its token is in {}", folder.token().display()),
    };
    // A closed standard output is no reason not to serve.
    let _ = writeln!(
        std::io::stdout(),
        "Berth is serving.\n  Try:        {example}\n  Dashboard:  {admin_url}/ ({token})\n  Data:       {data}"
    );
}

async fn stop_signal([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

/// Fails readiness, serves on for `shutdown_delay_ms`, and then drains for up to `shutdown_ms`.
async fn wind_down(admin: &Admin, listening: &Listening, schedules: JoinHandle<()>) {
    let Config { shutdown_delay_ms, shutdown_ms, .. } = *admin.config;
    *admin.phase.lock() = Phase::Stopping;
    if shutdown_delay_ms > 0 {
        tracing::info!(shutdown_delay_ms, "stopping: not ready, but still accepting");
        tokio::time::sleep(Duration::from_millis(shutdown_delay_ms)).await;
    }
    schedules.abort();
    tracing::info!("stopping: no new connections; waiting for the requests in flight");
    if timeout(Duration::from_millis(shutdown_ms), drain(admin, listening)).await.is_err() {
        tracing::warn!("cutting off requests after shutdown_ms");
    }
}

/// Waits for the open connections, for guests that work on after responding, and for deploys.
async fn drain(admin: &Admin, listening: &Listening) {
    listening.close();
    while listening.connections() + admin.admission.usage().slots > 0
        || admin.deploys.try_write().is_err()
    {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
