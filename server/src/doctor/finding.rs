//! The result of one check.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// The server would serve, with less than it could have.
    Warning,
    /// The server could not serve.
    Error,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: String,
    pub status: Status,
    /// What was seen.
    pub detail: String,
    /// What is lost by it, and how to get that back. Only a finding that is `Ok` has neither.
    pub cost: Option<String>,
    pub fix: Option<String>,
}

impl Finding {
    /// It is `Ok` until it is given a cost.
    pub(super) fn new(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Ok, detail: detail.into(), cost: None, fix: None }
    }

    pub(super) fn warn(self, cost: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warning, cost: Some(cost.into()), fix: Some(fix.into()), ..self }
    }

    pub(super) fn warn_if(self, short: bool, cost: &str, fix: impl Into<String>) -> Self {
        if short { self.warn(cost, fix) } else { self }
    }

    pub(super) fn fail(self, cost: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Error, ..self.warn(cost, fix) }
    }
}
