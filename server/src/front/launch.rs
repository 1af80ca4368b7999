//! Loads, admits and queues one request for a release, wherever it has come from.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_sandbox::response;
use berth_sandbox::{ErrorKind, Failure, Invocation, Needs, RequestBody};
use berth_scheduler::{Demand, Permit};
use http::Request;
use http::request::Parts;
use tokio::time::timeout;
use tracing::Span;

use super::Front;
use super::running::Running;
use crate::registry::{Loaded, Release};
use crate::telemetry::{Ending, GuestLog, Heading, Phases, RequestId};
use crate::workers::{Flight, Job, Lineage, Worker, denied};

pub(super) struct Launch {
    pub release: Arc<Release>,
    pub id: RequestId,
    pub span: Span,
    /// When its waiting and its wall limit began to count.
    pub arrived: Instant,
    /// That of the function which made the request, if one did.
    pub caller: Option<Lineage>,
}

impl Front {
    pub(super) async fn launch(
        &self,
        worker: &Arc<Worker>,
        mut launch: Launch,
        head: Parts,
        body: impl FnOnce(&Parts, &Arc<Flight>) -> RequestBody,
    ) -> Result<Running, Failure> {
        let heading = Heading::new(launch.id, &head);
        let seated = self.seat(worker, &mut launch).await;
        let (Loaded { program, assets, .. }, permit) = seated.inspect_err(|failure| {
            let (now, failure) = (Instant::now(), Some(failure));
            let phases = Phases { queue: now - launch.arrived, ..Phases::default() };
            let ending =
                Ending { heading: &heading, phases: &phases, cpu: Duration::ZERO, failure };
            self.recorder.on(worker.index).ended(&launch.release, &ending, now);
        })?;

        let Launch { release, id, span, arrived, caller } = launch;
        let lineage = Lineage::new(arrived + Duration::from_millis(release.limits.wall_ms), caller);
        let log = GuestLog::new(id, self.config.limits.log_kib << 10, &self.config.retention);
        let flight = Flight::new(release, assets, lineage, worker.clone(), permit, log);
        let (writer, reader) = response::channel(&head.method);
        let body = body(&head, &flight);
        let invocation = Invocation {
            request: Request::from_parts(head, body),
            memory_limit: flight.release.limits.memory_bytes(),
            version: flight.release.owner,
            rewind: flight.release.may_rewind(&self.config),
            services: flight.clone(),
        };
        worker.submit(Job::new(
            flight.clone(),
            program,
            invocation,
            writer,
            arrived,
            heading,
            span,
        ));
        Ok(Running::new(flight, reader))
    }

    /// Waits until the code is loaded and the request has its place.
    async fn seat(
        &self,
        worker: &Worker,
        launch: &mut Launch,
    ) -> Result<(Loaded, Permit), Failure> {
        let loaded = match launch.release.code.get() {
            Some(loaded) => loaded,
            None => {
                let loaded = Box::pin(self.load(&launch.release)).await?;
                // Loading is the server's delay: it counts as latency, but against no deadline.
                launch.arrived = Instant::now();
                loaded
            }
        };
        let permit = self.admit(worker, launch, loaded.program.needs())?;
        if !permit.is_seated() {
            let patience = Duration::from_millis(self.config.scheduler.queue_ms);
            let seated =
                Box::pin(timeout(patience, poll_fn(|context| permit.poll_seated(context)))).await;
            seated.map_err(|_| {
                ErrorKind::Overloaded
                    .because("the request waited scheduler.queue_ms for a slot or for memory")
            })?;
        }
        Ok((loaded, permit))
    }

    async fn load(&self, release: &Arc<Release>) -> Result<Loaded, Failure> {
        let patience = Duration::from_millis(release.limits.wall_ms);
        let loaded = timeout(patience, self.registry.load_release(release)).await;
        loaded.map_err(|_| ErrorKind::Overloaded.because("the function is still being loaded"))?
    }

    fn admit(&self, worker: &Worker, launch: &Launch, needs: Needs) -> Result<Permit, Failure> {
        let release = &launch.release;
        // The tenant's quota may have been lowered since the deploy.
        needs
            .fit(release.limits.memory_bytes())
            .map_err(|refusal| ErrorKind::MemoryLimit.because(refusal.to_string()))?;
        let demand = Demand {
            slots: needs.slots,
            memory_bytes: needs.memory_bytes,
            awaited: launch.caller.is_some(),
        };
        let in_flight = (&release.function.in_flight, release.limits.concurrency);
        self.admission
            .admit(&release.account, in_flight, demand, worker.time(launch.arrived))
            .map_err(denied)
    }
}
