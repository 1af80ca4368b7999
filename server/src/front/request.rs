//! One request, from its head to its response's: check, route, admit, run.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_sandbox::{ErrorKind, Failure, Needs, Program, RequestBody, response};
use berth_scheduler::{Demand, Permit};
use http::request::Parts;
use http::{Request, Response, Version};
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::body::{Limited, too_large};
use super::exchange::{Exchange, Reply};
use super::{Client, headers, route};
use crate::registry::Function;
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
    let Some(function) = found else {
        return Ok(exchange
            .fail(&ErrorKind::NoRoute.because("no function is deployed at this host and path")));
    };
    exchange.function = Some(function.clone());
    Ok(match start(&client, &mut exchange, function, head, body).await {
        Ok(()) => exchange.answer().await,
        Err(failure) => exchange.fail(&failure),
    })
}

async fn start(
    client: &Client,
    exchange: &mut Exchange,
    function: Arc<Function>,
    mut head: Parts,
    body: Incoming,
) -> Result<(), Failure> {
    let limits = &client.front.config.limits;
    let remaining = limits.request_body_mib << 20;
    if body.size_hint().lower() > remaining {
        return Err(too_large());
    }
    let program = match function.code.program.get() {
        Some(program) => program.clone(),
        None => {
            let program = Box::pin(load(client, &function)).await?;
            exchange.restart_deadlines();
            program
        }
    };
    let permit = admit(client, exchange, &function, program.needs())?;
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
    let flight =
        Flight::new(exchange.id, function, client.worker.clone(), permit, limits.log_kib << 10);
    let (writer, reader) = response::channel(&head.method);
    let body = RequestBody::new(Limited { body, remaining, flight: flight.clone() });
    let job = Job::new(
        flight.clone(),
        program,
        Request::from_parts(head, body),
        writer,
        exchange.arrived,
        exchange.span.clone(),
    );
    exchange.running = Some((flight, reader));
    client.worker.submit(job);
    Ok(())
}

async fn load(client: &Client, function: &Arc<Function>) -> Result<Arc<dyn Program>, Failure> {
    let patience = Duration::from_millis(function.limits.wall_ms);
    let loaded = timeout(patience, client.front.registry.load_stored(function)).await;
    loaded.map_err(|_| ErrorKind::Overloaded.because("the function is still being loaded"))?
}

fn admit(
    client: &Client,
    exchange: &Exchange,
    function: &Function,
    needs: Needs,
) -> Result<Permit, Failure> {
    // The tenant's quota may have been lowered since the deploy.
    needs
        .fit(function.limits.memory_bytes())
        .map_err(|refusal| ErrorKind::MemoryLimit.because(refusal.to_string()))?;
    let demand = Demand { slots: needs.slots, memory_bytes: needs.memory_bytes };
    let in_flight = (&function.in_flight, function.limits.concurrency);
    client
        .front
        .admission
        .admit(&function.account, in_flight, demand, client.worker.time(exchange.arrived))
        .map_err(Flight::denied)
}
