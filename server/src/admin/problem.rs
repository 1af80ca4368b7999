//! Errors as `application/problem+json` (RFC 9457).

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use berth_sandbox::Refusal;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;

use crate::registry;

#[derive(Debug)]
pub(super) struct Problem {
    status: StatusCode,
    /// The cause, and the fix.
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn bad(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn internal(detail: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }
}

impl From<registry::Error> for Problem {
    fn from(error: registry::Error) -> Self {
        let status = match error {
            registry::Error::NotFound(_) => StatusCode::NOT_FOUND,
            registry::Error::Invalid(_) => StatusCode::BAD_REQUEST,
            registry::Error::Refused(Refusal::Artifact(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            registry::Error::Refused(Refusal::Host(_)) | registry::Error::Internal(_) => {
                tracing::error!(error = error.to_string(), "a change failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail } = self;
        let body = json!({"title": status.canonical_reason(), "status": status.as_u16(), "detail": detail});
        (status, [(CONTENT_TYPE, "application/problem+json")], format!("{body}\n")).into_response()
    }
}
