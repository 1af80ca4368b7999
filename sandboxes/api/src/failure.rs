//! The ways in which a request can fail.

use http::StatusCode;
use serde::{Deserialize, Serialize};

/// What the client is told, in the `berth-error` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The request is malformed, or its head is too large.
    BadRequest,
    /// No function claims the request.
    NoRoute,
    /// The operator has suspended the function's tenant.
    Suspended,
    /// The request's body is over the limit.
    BodyTooLarge,
    /// The client stopped sending the request's body.
    BodyTimeout,
    /// The tenant or function is at one of its own limits.
    TenantQuota,
    /// The server has no room.
    Overloaded,
    /// The guest crashed.
    Trap,
    /// The guest crashed after it was refused memory.
    MemoryLimit,
    /// The guest ended without responding.
    NoResponse,
    /// The guest's response is not valid HTTP.
    BadResponse,
    /// The guest used up its CPU time.
    CpuLimit,
    /// The guest used up its wall-clock time.
    WallLimit,
    /// Too many functions have called each other in one chain.
    CallDepth,
    /// The client hung up first. It shows only in logs and metrics.
    Cancelled,
}

impl ErrorKind {
    /// Every kind, in the order of declaration.
    pub const ALL: [Self; 15] = [
        Self::BadRequest,
        Self::NoRoute,
        Self::Suspended,
        Self::BodyTooLarge,
        Self::BodyTimeout,
        Self::TenantQuota,
        Self::Overloaded,
        Self::Trap,
        Self::MemoryLimit,
        Self::NoResponse,
        Self::BadResponse,
        Self::CpuLimit,
        Self::WallLimit,
        Self::CallDepth,
        Self::Cancelled,
    ];

    /// The name in headers, logs and metrics.
    pub const fn name(self) -> &'static str {
        match self {
            Self::BadRequest => "bad-request",
            Self::NoRoute => "no-route",
            Self::Suspended => "suspended",
            Self::BodyTooLarge => "body-too-large",
            Self::BodyTimeout => "body-timeout",
            Self::TenantQuota => "tenant-quota",
            Self::Overloaded => "overloaded",
            Self::Trap => "trap",
            Self::MemoryLimit => "memory-limit",
            Self::NoResponse => "no-response",
            Self::BadResponse => "bad-response",
            Self::CpuLimit => "cpu-limit",
            Self::WallLimit => "wall-limit",
            Self::CallDepth => "call-depth",
            Self::Cancelled => "cancelled",
        }
    }

    /// The status that goes with it.
    pub const fn status(self) -> StatusCode {
        match self {
            Self::BadRequest | Self::Cancelled => StatusCode::BAD_REQUEST,
            Self::NoRoute => StatusCode::NOT_FOUND,
            Self::Suspended => StatusCode::FORBIDDEN,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BodyTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::TenantQuota => StatusCode::TOO_MANY_REQUESTS,
            Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Self::Trap | Self::MemoryLimit | Self::NoResponse => StatusCode::INTERNAL_SERVER_ERROR,
            Self::BadResponse => StatusCode::BAD_GATEWAY,
            Self::CpuLimit | Self::WallLimit => StatusCode::GATEWAY_TIMEOUT,
            Self::CallDepth => StatusCode::LOOP_DETECTED,
        }
    }

    /// Its status alone, for a call to another function that could not be passed on.
    pub fn bare_response(self) -> http::Response<crate::RequestBody> {
        let mut response = http::Response::default();
        *response.status_mut() = self.status();
        response
    }

    /// A failure of this kind.
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into() }
    }
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{}: {detail}", kind.name())]
pub struct Failure {
    /// For the client.
    pub kind: ErrorKind,
    /// For the log only: it may hold a backtrace, and text that the guest chose.
    pub detail: String,
}
