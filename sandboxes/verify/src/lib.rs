//! Checks the x86-64 code that Wasmtime compiled, without trusting the compiler. `docs/verifier.md`
//! has the rules, and what stays trusted.
//!
//! Each function goes through these steps on its own:
//!
//! | Module | Gives |
//! |---|---|
//! | `flow` | The instructions that can run, in blocks, and which blocks dominate which |
//! | `lift` | A `graph` of the values that they compute, and their duties |
//! | `values` | Which values are equal, what each points to, and which of its bytes are initialised |
//! | `check` | A verdict on each duty, with `algebra` for those about bounds |
#![forbid(unsafe_code)]

mod algebra;
mod artifact;
mod callees;
mod check;
mod effort;
mod flow;
mod graph;
mod hashed;
mod lift;
mod rejection;
mod values;

use rayon::prelude::*;

use crate::artifact::{Artifact, Function};
use crate::callees::Expected;
use crate::effort::{Budget, Effort};
use crate::flow::Flow;
use crate::rejection::Fault;
pub use crate::rejection::{Place, Rejection, Rule};
use crate::values::Values;

/// Raise it whenever code that passed before might not pass now.
pub const VERSION: u32 = 1;

/// A module that imports a function by this name is taken for one of Wasmtime's adapters between
/// components, which may list its calls in the store. The caller must refuse any other that does.
pub const ADAPTER_IMPORT: &str = "enter-sync-call";

/// How much code passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checked {
    /// The functions.
    pub functions: usize,
    /// Their size.
    pub code_bytes: usize,
}

/// Checks a precompiled module or component. An access that is past a memory's length must be known
/// to fault if it lies within `reach` bytes of the memory's start.
pub fn verify(precompiled: &[u8], reach: u64) -> Result<Checked, Rejection> {
    let artifact = Artifact::read(precompiled, reach).map_err(Rejection::malformed)?;
    let code_bytes = artifact.functions.iter().map(|function| function.code.len()).sum();
    let budget = Budget::new(code_bytes);
    let rejection = artifact.functions.par_iter().find_map_first(|function| {
        let faults = budget.lend(function.code.len(), |effort| faults(&artifact, function, effort));
        Rejection::of(&artifact, function, &faults.unwrap_or_else(|fault| vec![fault]))
    });
    rejection.map_or(Ok(Checked { functions: artifact.functions.len(), code_bytes }), Err)
}

/// The first fault under each rule, or else the one that ended the analysis.
fn faults(
    artifact: &Artifact<'_>,
    function: &Function<'_>,
    effort: &Effort,
) -> Result<Vec<Fault>, Fault> {
    let flow = Flow::recover(function.code, effort)?;
    let mut expected = Expected::default();
    // A call through a pointer may return results on the stack, which shows only once its type is
    // known. The function is then lifted once more, and the checks hold it to what was expected.
    let (graph, callees) = loop {
        let mut graph = lift::lift(artifact, function, &flow, &expected, effort)?;
        values::connect(&mut graph, &flow, effort)?;
        let callees = callees::resolve(artifact, function, &flow, &graph, effort)?;
        if !expected.learn(&graph, &callees) {
            break (graph, callees);
        }
    };
    let values = Values::infer(artifact, function, &graph, &callees, effort)?;
    let subject =
        check::Subject { artifact, function, flow: &flow, graph: &graph, values: &values };
    check::check(subject, &callees, effort)
}
