//! Why a change was not made.

use berth_sandbox::Refusal;

use crate::name::Name;

/// Each text names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// It is beyond a quota, or what the operator allows.
    #[error("{0}")]
    Forbidden(String),
    /// Something else must change first.
    #[error("{0}")]
    Conflict(String),
    /// It would take the traffic from these functions, and the caller has not agreed to that.
    #[error("{detail}")]
    Stopping { detail: String, functions: Vec<Name> },
    /// The caller's precondition does not hold.
    #[error("{0}")]
    Stale(String),
    /// The same call may succeed soon.
    #[error("{0}")]
    Busy(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}
