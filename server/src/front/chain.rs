//! What a function reaches of its own tenant's: its other functions, and its stores.

use std::sync::Arc;
use std::task::{Context, Waker};

use berth_sandbox::storage::Storage;
use berth_sandbox::{ErrorKind, Failure, Pending, RequestBody, Services};
use futures_util::future::maybe_done;
use http::{HeaderName, HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};

use super::inner::Inner;
use super::{Front, exchange, headers};
use crate::registry::Release;
use crate::workers::{Flight, Switchboard, Worker};

static CALLER: HeaderName = HeaderName::from_static("berth-caller");

impl Switchboard for Front {
    fn call(
        self: Arc<Self>,
        worker: &Arc<Worker>,
        caller: &Flight,
        function: &str,
        request: Request<RequestBody>,
    ) -> Pending<Response<RequestBody>> {
        let allowed =
            self.callee(caller, function).and_then(|release| Ok((release, caller.open_call()?)));
        let (release, deposit) = match allowed {
            Ok(allowed) => allowed,
            Err(failure) => {
                caller.note(&format!(
                    "a call to {function:.63}.internal was refused: {}",
                    failure.detail
                ));
                return Box::pin(std::future::ready(refusal(failure.kind, &failure.detail)));
            }
        };
        let (mut head, body) = request.into_parts();
        head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        headers::disown(&mut head.headers);
        head.headers.extend(
            HeaderValue::try_from(caller.release.function.name.as_str())
                .ok()
                .map(|name| (CALLER.clone(), name)),
        );
        let (mut inner, lineage) = (Inner::new(self, worker.clone(), release), caller.lineage);
        inner.deposit = Some(deposit);
        let mut answer = Box::pin(maybe_done(async move {
            let (id, started) =
                (inner.id, inner.start(Request::from_parts(head, body), Some(lineage)).await);
            let mut response = match started {
                Err(failure) => refusal(failure.kind, &failure.detail),
                Ok(()) => match inner.head().await {
                    Ok(head) => Response::from_parts(head, RequestBody::new(inner)),
                    Err(kind) => refusal(kind, exchange::SEE_THE_LOG),
                },
            };
            response.headers_mut().insert(&headers::REQUEST_ID, id.header());
            response
        }));
        // The callee is admitted and queued now, in its caller's slice.
        let _ = answer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        Box::pin(async move {
            answer.as_mut().await;
            answer
                .as_mut()
                .take_output()
                .unwrap_or_else(|| refusal(ErrorKind::NoResponse, exchange::SEE_THE_LOG))
        })
    }

    fn storage(&self, release: &Release) -> Option<Box<dyn Storage>> {
        Some(self.registry.catalog().tenant_of(release)?.space(&self.registry.kv))
    }
}

impl Front {
    fn callee(&self, caller: &Flight, function: &str) -> Result<Arc<Release>, Failure> {
        let most = self.config.limits.call_depth;
        if caller.lineage.depth >= most {
            return Err(ErrorKind::CallDepth
                .because(format!("the chain has the {most} calls of limits.call_depth")));
        }
        let catalog = self.registry.catalog();
        let tenant = catalog.tenant_of(&caller.release);
        if tenant.is_some_and(|tenant| tenant.record.settings.suspended) {
            return Err(ErrorKind::Suspended.because("the function's tenant is suspended"));
        }
        let release = tenant.and_then(|tenant| tenant.functions.get(function)?.pick().cloned());
        release.ok_or_else(|| {
            ErrorKind::NoRoute.because("the tenant has no function of that name that takes traffic")
        })
    }
}

fn refusal(kind: ErrorKind, reason: &str) -> Response<RequestBody> {
    exchange::refusal(kind, kind.status(), reason)
        .map(|text| RequestBody::new(Full::new(text).map_err(|never| match never {})))
}
