//! What the verifier made of a version's machine code.

use std::fmt;

use berth_sandbox::Checked;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Verification {
    Passed {
        functions: usize,
        code_bytes: usize,
    },
    Rejected(Rejection),
    /// The operator has turned the verifier off.
    Unchecked,
}

/// The last three are null if the fault is not in one function.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejection {
    rule: String,
    reason: String,
    function: Option<String>,
    /// From the start of the function's machine code.
    offset: Option<u32>,
    instruction: Option<String>,
}

impl Verification {
    /// For code that the verifier could not finish within the operator's limits.
    pub(super) fn too_costly(reason: String) -> Self {
        let rule = "effort".to_owned();
        Self::Rejected(Rejection { rule, reason, function: None, offset: None, instruction: None })
    }
}

impl From<Result<Checked, berth_sandbox::Rejection>> for Verification {
    fn from(verdict: Result<Checked, berth_sandbox::Rejection>) -> Self {
        let berth_sandbox::Rejection { rule, reason, place } = match verdict {
            Ok(Checked { functions, code_bytes }) => return Self::Passed { functions, code_bytes },
            Err(rejection) => rejection,
        };
        let (function, offset, instruction) = place
            .map(|(function, offset, instruction)| {
                (Some(function), Some(offset), Some(instruction))
            })
            .unwrap_or_default();
        Self::Rejected(Rejection {
            rule: rule.into(),
            reason: reason.into(),
            function,
            offset,
            instruction,
        })
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "the compiled code breaks the verifier's rule {}: {}",
            self.rule, self.reason
        )?;
        if let Self {
            function: Some(function),
            offset: Some(offset),
            instruction: Some(text),
            ..
        } = self
        {
            write!(formatter, ". See `{text}`, at offset {offset:#x} in {function}")?;
        }
        Ok(())
    }
}
