//! What can be known of values without regard to the path taken.

mod initialised;
mod kinds;
mod merges;
mod numbering;

pub(crate) use self::kinds::Kind;
use crate::artifact::{Artifact, Class, Function, Spot};
use crate::callees::Callee;
use crate::effort::Effort;
use crate::flow::Flow;
use crate::graph::{Bytes, Graph, Id};
use crate::rejection::Fault;

/// Joins the blocks' values up, and finds those that are equal.
pub(crate) fn connect(graph: &mut Graph, flow: &Flow, effort: &Effort) -> Result<(), Fault> {
    merges::place(graph, flow, effort)?;
    numbering::number(graph, flow, effort)
}

/// Each claim holds of a value provided that every duty before it was met.
pub(crate) struct Values {
    kinds: Vec<Kind>,
    initialised: Vec<Bytes>,
}

/// What the claims are drawn from.
struct Inference<'a> {
    artifact: &'a Artifact<'a>,
    function: &'a Function<'a>,
    graph: &'a Graph,
    callees: &'a [Option<Callee<'a>>],
    values: Values,
}

impl Inference<'_> {
    /// The class of a result, which is `None` where the callee leaves nothing. If the callee is not
    /// known then the call breaks a rule, and nothing is returned here.
    fn result(&self, call: u32, spot: Spot) -> Option<Option<Class>> {
        self.callees[call as usize].map(|callee| callee.signature.result(spot))
    }
}

impl Values {
    /// Starts from the strongest claims, and weakens them until they bear each other out.
    pub fn infer(
        artifact: &Artifact<'_>,
        function: &Function<'_>,
        graph: &Graph,
        callees: &[Option<Callee<'_>>],
        effort: &Effort,
    ) -> Result<Self, Fault> {
        let count = graph.ops.len();
        let values = Self { kinds: vec![Kind::Never; count], initialised: vec![Bytes::MAX; count] };
        let mut inference = Inference { artifact, function, graph, callees, values };
        let firsts: Vec<_> =
            graph.in_order().filter(|&value| graph.first(value) == value).collect();
        let mut is_settled = false;
        while !is_settled {
            effort.spend(firsts.len() + graph.merged.len())?;
            is_settled = true;
            for &value in &firsts {
                let old = (inference.values.kind(value), inference.values.initialised(value));
                let new = (old.0.join(inference.kind(value)), old.1 & inference.initialised(value));
                is_settled &= old == new;
                let Self { kinds, initialised } = &mut inference.values;
                (kinds[value.index()], initialised[value.index()]) = new;
            }
        }
        Ok(inference.values)
    }

    pub fn kind(&self, first: Id) -> Kind {
        self.kinds[first.index()]
    }

    pub fn initialised(&self, first: Id) -> Bytes {
        self.initialised[first.index()]
    }
}
