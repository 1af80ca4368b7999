//! One request, from its head to its response's: check, route, admit, run.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_sandbox::{ErrorKind, Failure, Invocation, Needs, Program, RequestBody, response};
use berth_scheduler::{Demand, Permit};
use http::request::Parts;
use http::{Request, Response, Version};
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::body::{Limited, too_large};
use super::exchange::{Exchange, Reply};
use super::{Client, headers, route};
use crate::registry::Release;
use crate::telemetry::GuestLog;
use crate::workers::{Flight, Job};

pub(super) async fn handle(
    client: Arc<Client>,
    request: Request<Incoming>,
) -> Result<Response<Reply>, Infallible> {
    let (mut head, body) = request.into_parts();
    if head.version == Version::HTTP_10 {
        client.old.store(true, Relaxed);
    }
    let mut exchange = Exchange::begin(client.clone(), &mut head);
    let host = match headers::check(&mut head, &client) {
        Ok(host) => host,
        Err((status, reason)) => {
            return Ok(exchange.refuse(ErrorKind::BadRequest, status, &reason));
        }
    };
    let front = &client.front;
    let found = route::route(
        &front.registry.catalog(),
        &front.config.routing,
        front.fallback.as_ref(),
        host.host(),
        &mut head.uri,
    );
    let release = match found {
        Ok(release) => release,
        Err(failure) => return Ok(exchange.fail(&failure)),
    };
    exchange.release = Some(release.clone());
    Ok(match start(&client, &mut exchange, release, head, body).await {
        Ok(()) => exchange.answer().await,
        Err(failure) => exchange.fail(&failure),
    })
}

async fn start(
    client: &Client,
    exchange: &mut Exchange,
    release: Arc<Release>,
    mut head: Parts,
    body: Incoming,
) -> Result<(), Failure> {
    let limits = &client.front.config.limits;
    let remaining = limits.request_body_mib << 20;
    if body.size_hint().lower() > remaining {
        return Err(too_large());
    }
    let program = match release.code.program() {
        Some(program) => program,
        None => {
            let program = Box::pin(load(client, &release)).await?;
            exchange.restart_deadlines();
            program
        }
    };
    let permit = admit(client, exchange, &release, program.needs())?;
    if !permit.is_seated() {
        let patience = Duration::from_millis(client.front.config.scheduler.queue_ms);
        let seated =
            Box::pin(timeout(patience, poll_fn(|context| permit.poll_seated(context)))).await;
        seated.map_err(|_| {
            ErrorKind::Overloaded
                .because("the request waited scheduler.queue_ms for a slot or for memory")
        })?;
    }

    headers::vouch(&mut head.headers, client, exchange.id_header.clone());
    let log = GuestLog::new(exchange.id, limits.log_kib << 10, &client.front.config.retention);
    let flight = Flight::new(release, client.worker.clone(), permit, log);
    let (writer, reader) = response::channel(&head.method);
    let body = RequestBody::new(Limited { body, remaining, flight: flight.clone() });
    let invocation = Invocation {
        request: Request::from_parts(head, body),
        memory_limit: flight.release.limits.memory_bytes(),
        version: flight.release.owner,
        rewind: flight.release.may_rewind(&client.front.config),
        services: flight.clone(),
    };
    let job = Job::new(
        flight.clone(),
        program,
        invocation,
        writer,
        exchange.arrived,
        exchange.span.clone(),
    );
    exchange.running = Some((flight, reader));
    client.worker.submit(job);
    Ok(())
}

async fn load(client: &Client, release: &Arc<Release>) -> Result<Arc<dyn Program>, Failure> {
    let patience = Duration::from_millis(release.limits.wall_ms);
    let loaded = timeout(patience, client.front.registry.load_release(release)).await;
    loaded.map_err(|_| ErrorKind::Overloaded.because("the function is still being loaded"))?
}

fn admit(
    client: &Client,
    exchange: &Exchange,
    release: &Release,
    needs: Needs,
) -> Result<Permit, Failure> {
    // The tenant's quota may have been lowered since the deploy.
    needs
        .fit(release.limits.memory_bytes())
        .map_err(|refusal| ErrorKind::MemoryLimit.because(refusal.to_string()))?;
    let demand = Demand { slots: needs.slots, memory_bytes: needs.memory_bytes };
    let in_flight = (&release.function.in_flight, release.limits.concurrency);
    client
        .front
        .admission
        .admit(&release.account, in_flight, demand, client.worker.time(exchange.arrived))
        .map_err(Flight::denied)
}
