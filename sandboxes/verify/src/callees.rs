//! Finds the type of each call's target from the shape of the code. The checks confirm that the values
//! in that shape are what they are taken for here.

use crate::artifact::{Artifact, Entry, Field, Function, Owner, Signature, Spot, runtime};
use crate::effort::Effort;
use crate::flow::Flow;
use crate::graph::{Call, Graph, Id, Op, Target, Test, Variable};
use crate::hashed::Map;
use crate::rejection::Fault;

#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub signature: &'a Signature,
    pub way: Way,
}

#[derive(Clone, Copy)]
pub(crate) enum Way {
    Direct(Entry),
    /// By the address that `context` has for an import.
    Import {
        context: Id,
        index: u32,
    },
    /// By the address in `record`, whose type's id was compared with one in `type_ids`.
    Reference {
        record: Id,
        type_ids: Id,
    },
}

/// The calls through pointers that are known to return results on the stack, by their offsets.
#[derive(Default)]
pub(crate) struct Expected(Option<Map<u32, i32>>);

impl Expected {
    pub fn area_bytes(&self, at: u32) -> i32 {
        self.0.as_ref().and_then(|areas| areas.get(&at).copied()).unwrap_or(0)
    }

    /// Says whether the function must be lifted again, which it does at most once.
    pub fn learn(&mut self, graph: &Graph, callees: &[Option<Callee<'_>>]) -> bool {
        let areas = graph.calls.iter().zip(callees).filter_map(|(call, callee)| {
            let bytes = callee.as_ref()?.signature.area_bytes;
            (!call.is_tail && bytes != call.area_bytes).then_some((call.at, bytes))
        });
        self.0.is_none() && !self.0.insert(areas.collect()).is_empty()
    }
}

/// A comparison of a record's type.
struct TypeCheck {
    /// The types are equal here, and wherever this dominates.
    block: usize,
    type_ids: Id,
    signature: usize,
}

/// The base and offset that a value of this size was loaded from.
pub(crate) fn loaded_from(graph: &Graph, value: Id, size: u8) -> Option<(Id, i32)> {
    match graph.op(value) {
        Op::Load { bytes, base, offset, .. } if bytes == size => Some((base, offset)),
        _ => None,
    }
}

/// The condition that holds on entering a block, and its truth, if one branch leads there. A loop
/// may come back to it too, since the condition is computed outside that.
pub(crate) fn premise(flow: &Flow, graph: &Graph, block: usize) -> Option<(Id, bool)> {
    let all = &flow.blocks[block].predecessors;
    let [from] = all[..all.partition_point(|&from| from < block)] else { return None };
    let (condition, truth) = graph.blocks[from].branch?;
    Some((condition, truth == (flow.blocks[from].successors[0] == block)))
}

/// The test that a condition makes, if it is of a comparison, with the width and the operands.
pub(crate) fn comparison(graph: &Graph, condition: Id) -> Option<(Test, u8, Id, Id)> {
    let Op::Condition(test, flags) = graph.op(condition) else { return None };
    let Op::Compare(width, left, right) = graph.op(flags) else { return None };
    Some((test, width, left, right))
}

/// One for each call, or `None` where nothing shows its type.
pub(crate) fn resolve<'a>(
    artifact: &'a Artifact<'_>,
    function: &Function<'_>,
    flow: &Flow,
    graph: &Graph,
    effort: &Effort,
) -> Result<Vec<Option<Callee<'a>>>, Fault> {
    let mut checks: Map<Id, Vec<TypeCheck>> = Map::default();
    for (record, check) in (0..flow.blocks.len()).filter_map(|block| type_check(flow, graph, block))
    {
        checks.entry(record).or_default().push(check);
    }
    let instance = &artifact.instances[function.module];
    let callee = |call: &Call| match call.target {
        Target::Entry(entry) => {
            let signature = match entry {
                Entry::Function { module, index } => artifact.signature(module, index)?,
                Entry::Builtin(builtin) => builtin.signature()?,
                Entry::Intrinsic(_) => {
                    let context = call.argument(Spot::Register(Variable::RDI));
                    match instance.field(loaded_from(graph, context, 8)?.1)? {
                        Field::ImportContext(Owner::Function(index)) => {
                            artifact.signature(function.module, index)?
                        }
                        _ => return None,
                    }
                }
            };
            Some(Callee { signature, way: Way::Direct(entry) })
        }
        Target::Pointer(pointer) => {
            let (base, offset) = loaded_from(graph, pointer, 8)?;
            if offset == runtime().code {
                let checks = checks.get(&base)?;
                effort.spend(checks.len()).ok()?;
                let holds = |check: &&TypeCheck| flow.dominators.dominates(check.block, call.block);
                let check = checks.iter().rfind(holds)?;
                let way = Way::Reference { record: base, type_ids: check.type_ids };
                return Some(Callee { signature: artifact.signatures.get(check.signature)?, way });
            }
            let Field::ImportCode(index) = instance.field(offset)? else { return None };
            let signature = artifact.signature(function.module, index)?;
            Some(Callee { signature, way: Way::Import { context: base, index } })
        }
    };
    let callees = graph.calls.iter().map(callee).collect();
    effort.spend(0).map(|()| callees)
}

fn type_check(flow: &Flow, graph: &Graph, block: usize) -> Option<(Id, TypeCheck)> {
    let (condition, true) = premise(flow, graph, block)? else { return None };
    let (Test::Equal, 4, left, right) = comparison(graph, condition)? else { return None };
    let (left, right) = (loaded_from(graph, left, 4)?, loaded_from(graph, right, 4)?);
    // The list of ids is loaded straight from the context, and a record never is.
    let is_list =
        |base| loaded_from(graph, base, 8).is_some_and(|(_, at)| at == runtime().type_ids);
    let (actual, (type_ids, offset)) = if is_list(right.0) { (left, right) } else { (right, left) };
    let signature = usize::try_from(offset).ok().filter(|offset| offset % 4 == 0)? / 4;
    (actual.1 == runtime().type_id).then_some((actual.0, TypeCheck { block, type_ids, signature }))
}
