//! One request, from its head to its response's: check, route, admit, run.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use berth_sandbox::{ErrorKind, Failure, RequestBody};
use http::request::Parts;
use http::{Request, Response, Version};
use hyper::body::Body;

use super::body::{Limited, too_large};
use super::exchange::{Exchange, Reply};
use super::launch::Launch;
use super::{Client, headers, route};
use crate::connection::Upload;
use crate::registry::Release;
use crate::workers::Flight;

pub(super) async fn handle(
    client: Arc<Client>,
    request: Request<Upload>,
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
        &mut head,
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
    body: Upload,
) -> Result<(), Failure> {
    let limits = &client.front.config.limits;
    if body.size_hint().lower() > limits.request_body_mib << 20 {
        return Err(too_large());
    }
    headers::vouch(&mut head.headers, client, exchange.id_header.clone());
    let launch = Launch {
        release,
        id: exchange.id,
        span: exchange.span.clone(),
        arrived: exchange.received,
        caller: None,
    };
    let body = |head: &Parts, flight: &Arc<Flight>| {
        RequestBody::new(Limited::new(body, head, limits, flight.clone()))
    };
    exchange.running = Some(client.front.launch(&client.worker, launch, head, body).await?);
    Ok(())
}
