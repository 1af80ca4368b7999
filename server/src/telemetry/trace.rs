//! Each request's span, and its place in the caller's trace (W3C Trace Context).

use berth_sandbox::ErrorKind;
use http::request::Parts;
use http::{HeaderName, StatusCode};
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::RequestId;
use crate::registry::Release;

pub(super) const TARGET: &str = "berth::request";

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// Starts the span, which costs nothing unless it is exported or the log level is `debug`. The guest
/// gets that span as its parent if it is exported, and otherwise the caller's, if that is valid.
pub fn begin(id: RequestId, head: &mut Parts) -> Span {
    let span = tracing::debug_span!(
        target: TARGET,
        parent: None,
        "request",
        otel.kind = "server",
        otel.status_code = Empty,
        berth.request_id = %id,
        berth.tenant = Empty,
        berth.function = Empty,
        berth.backend = Empty,
        berth.outcome = Empty,
        berth.cpu_us = Empty,
        http.request.method = head.method.as_str(),
        http.response.status_code = Empty,
        url.path = head.uri.path(),
    );
    let propagator = TraceContextPropagator::new();
    let parents = head.headers.get_all(&TRACEPARENT).iter().count();
    if parents > 0 {
        let caller =
            propagator.extract_with_context(&Context::new(), &HeaderExtractor(&head.headers));
        if parents == 1 && caller.span().span_context().is_valid() {
            let _ = span.set_parent(caller);
        } else {
            head.headers.remove(&TRACEPARENT);
            head.headers.remove(&TRACESTATE);
        }
    }
    if !span.is_disabled() {
        propagator.inject_context(&span.context(), &mut HeaderInjector(&mut head.headers));
    }
    span
}

/// Records how the client was answered.
pub fn end(
    span: &Span,
    release: Option<&Release>,
    status: Option<StatusCode>,
    outcome: Result<(), ErrorKind>,
) {
    if span.is_disabled() {
        return;
    }
    if let Some(release) = release {
        span.record("berth.tenant", release.function.tenant.as_str());
        span.record("berth.function", release.function.name.as_str());
        span.record("berth.backend", release.backend().name());
    }
    span.record("http.response.status_code", status.map(|status| i64::from(status.as_u16())));
    span.record("berth.outcome", outcome.map_or_else(ErrorKind::name, |()| "ok"));
    if outcome.is_err_and(|kind| kind.status().is_server_error()) {
        span.record("otel.status_code", "error");
    }
}
