//! Errors as `application/problem+json` (RFC 9457).

use std::fmt::Display;
use std::io;

use axum::response::{IntoResponse, Response};
use berth_sandbox::Refusal;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::name::Name;
use crate::registry::Error;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    title: &'static str,
    status: u16,
    /// The cause, and the fix.
    detail: String,
    /// The functions that a change of their tenant would stop.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>, required = false)]
    stops: Vec<Name>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        Self {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.to_string(),
            stops: Vec::new(),
        }
    }

    pub fn bad(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn forbidden(detail: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let fault = if let Error::Internal(error) = &error { host_fault(error) } else { None };
        let status = match &error {
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::Conflict(_) | Error::Stopping { .. } => StatusCode::CONFLICT,
            Error::Stale(_) => StatusCode::PRECONDITION_FAILED,
            Error::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Refused(Refusal::Artifact(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Refused(Refusal::Host(_)) | Error::Internal(_) => {
                fault.map_or(StatusCode::INTERNAL_SERVER_ERROR, |(status, _)| status)
            }
        };
        // Being cut off is logged once.
        if status.is_server_error() && !matches!(error, Error::Unavailable(_)) {
            tracing::error!(error = error.to_string(), "a call failed");
        }
        match (error, fault) {
            (Error::Stopping { detail, functions }, _) => {
                Self { stops: functions, ..Self::new(status, detail) }
            }
            (error, Some((_, fault))) => Self::new(status, format!("{fault}: {error}")),
            (error, None) => Self::new(status, error),
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Error::Internal(error).into()
    }
}

/// The status and the words for a failure that the host is to blame for.
fn host_fault(error: &anyhow::Error) -> Option<(StatusCode, &'static str)> {
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>())?;
    Some(match (cause.kind(), cause.raw_os_error()) {
        (io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded, _) => {
            (StatusCode::INSUFFICIENT_STORAGE, "the server's disk is full")
        }
        (io::ErrorKind::ReadOnlyFilesystem, _) => {
            (StatusCode::INSUFFICIENT_STORAGE, "the server's disk is read-only")
        }
        (io::ErrorKind::OutOfMemory, _) | (_, Some(libc::EMFILE | libc::ENFILE)) => {
            (StatusCode::SERVICE_UNAVAILABLE, "the server is short of memory or descriptors")
        }
        _ => return None,
    })
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response =
            (status, [(CONTENT_TYPE, MEDIA_TYPE)], format!("{}\n", json!(self))).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
