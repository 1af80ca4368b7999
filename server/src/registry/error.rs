//! Why a change was not made.

use berth_sandbox::Refusal;

use crate::cluster::nats::Trouble;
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
    /// This node is cut off from its cluster.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        Self::Unavailable(match trouble {
            Trouble::InDoubt => {
                format!(
                    "{trouble}, so the change may or may not have been made; look before you try again"
                )
            }
            _ => format!(
                "this node is cut off from its cluster, and nothing has changed: {trouble}; try again, or on another node"
            ),
        })
    }
}

/// Also the answer to a token of another tenant, which must not learn whether this one exists.
pub fn no_tenant(name: &Name) -> Error {
    Error::NotFound(format!(
        "there is no tenant {name} that this token can see; an operator creates one with PUT /v1/tenants/{name}"
    ))
}
