//! Adds to a component the code that puts its instance back as it was after instantiation.
//!
//! ```text
//! each module with state   gains `save` and `restore`, for its globals and its memories' lengths
//! each lowered function    that returns handles is wrapped, and notes their types through the hub
//! the hub                  passes notes to the host, once the glue has connected it
//! the glue                 comes last, and gives the component its exports
//! ```
//!
//! The contents of memories are the pool's job. Everything else that a request can change in an
//! instance is either restored here or is an [`Obstacle`].

mod glue;
mod notes;
mod state;
mod tail;
mod weave;

use berth_sandbox::Obstacle;
use wasmparser::{
    CanonicalFunction, ComponentAlias, ComponentExternalKind, ComponentInstance,
    ComponentOuterAliasKind, ComponentType, ComponentTypeRef, Encoding, Operator, Parser, Payload,
};
use wasmtime::ensure;

pub(super) use self::state::with_save_and_restore;
pub(super) use self::weave::weave;

/// How every name that is added to a component or a module begins.
const RESERVED: &str = "berth-rewind";

/// The instance that a component imports from the host, with the two functions below.
pub(crate) const HOST: &str = RESERVED;
/// `func(handle: u32, kind: u32)`: the guest now owns this handle, of that resource type.
pub(crate) const NOTE: &str = "note";
/// `func() -> u64`: the next handle to drop, with its kind in the upper half, or 0 at the end.
pub(crate) const NEXT: &str = "next";

/// The export `func()` that makes the present globals the ones to restore.
pub(crate) const SAVE: &str = "berth-rewind-save";
/// The export `func(handles: u32)` that drops every handle, given the most that were ever live.
pub(crate) const CLOSE: &str = "berth-rewind-close";
/// The export `func(handles: u32)` that restores all else. It traps if a handle is still live.
pub(crate) const RESTORE: &str = "berth-rewind-restore";

/// The kinds of the handler's two parameters.
pub(crate) const PARAMETER_KINDS: [u32; 2] = [0, 1];

fn check_name(name: &str) -> wasmtime::Result<()> {
    ensure!(
        !name.get(..RESERVED.len()).is_some_and(|start| start.eq_ignore_ascii_case(RESERVED)),
        "the artifact imports or exports {name:?}, and names that begin with {RESERVED} are Berth's own"
    );
    Ok(())
}

/// Says what in a valid component or module stands in the way of rewinding it, if anything does.
pub(super) fn inspect(component: &[u8]) -> wasmtime::Result<Option<Obstacle>> {
    let (mut found, mut enclosing) = (None, Vec::new());
    for payload in Parser::new(0).parse_all(component) {
        let payload = payload?;
        let obstacle = match (&payload, &enclosing[..]) {
            (Payload::Version { encoding, .. }, _) => {
                enclosing.push(*encoding);
                None
            }
            (Payload::End(_), _) => enclosing.pop().and(None),
            (_, [.., Encoding::Module]) => in_module(payload)?,
            // Only the outermost component's handles are tracked. Bindings generators nest one that
            // just renames functions, and so has none.
            (Payload::ModuleSection { .. } | Payload::InstanceSection(_), [_, _, ..])
            | (Payload::ComponentCanonicalSection(_), [_, _, ..]) => Some(Obstacle::Composed),
            _ => in_component(payload)?,
        };
        found = found.or(obstacle);
    }
    Ok(found)
}

fn in_module(payload: Payload<'_>) -> wasmtime::Result<Option<Obstacle>> {
    match payload {
        Payload::ExportSection(exports) => {
            exports.into_iter().try_for_each(|export| check_name(export?.name))?;
        }
        Payload::CodeSectionEntry(body) => {
            for operator in body.get_operators_reader()? {
                match operator? {
                    Operator::TableSet { .. }
                    | Operator::TableGrow { .. }
                    | Operator::TableFill { .. }
                    | Operator::TableCopy { .. }
                    | Operator::TableInit { .. } => return Ok(Some(Obstacle::Tables)),
                    Operator::ElemDrop { .. } | Operator::DataDrop { .. } => {
                        return Ok(Some(Obstacle::Segments));
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
    Ok(None)
}

fn in_component(payload: Payload<'_>) -> wasmtime::Result<Option<Obstacle>> {
    const MODULE: ComponentExternalKind = ComponentExternalKind::Module;
    let (mut passes_modules, mut defines_resources) = (false, false);
    match payload {
        Payload::ComponentImportSection(imports) => {
            for import in imports {
                let import = import?;
                check_name(import.name.name)?;
                passes_modules |= matches!(import.ty, ComponentTypeRef::Module(_));
            }
        }
        Payload::ComponentExportSection(exports) => {
            for export in exports {
                let export = export?;
                check_name(export.name.name)?;
                passes_modules |= export.kind == MODULE;
            }
        }
        Payload::ComponentAliasSection(aliases) => {
            for alias in aliases {
                passes_modules |= matches!(
                    alias?,
                    ComponentAlias::InstanceExport { kind: MODULE, .. }
                        | ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. }
                );
            }
        }
        Payload::ComponentInstanceSection(instances) => {
            for instance in instances {
                passes_modules |= match instance? {
                    ComponentInstance::Instantiate { args, .. } => {
                        args.iter().any(|arg| arg.kind == MODULE)
                    }
                    ComponentInstance::FromExports(exports) => {
                        exports.iter().any(|export| export.kind == MODULE)
                    }
                };
            }
        }
        Payload::ComponentTypeSection(types) => {
            for defined in types {
                defines_resources |= matches!(defined?, ComponentType::Resource { .. });
            }
        }
        Payload::ComponentCanonicalSection(functions) => {
            return functions
                .into_iter()
                .try_fold(None, |found, function| Ok(found.or(in_canonical(&function?))));
        }
        _ => {}
    }
    Ok(defines_resources
        .then_some(Obstacle::OwnResources)
        .or(passes_modules.then_some(Obstacle::Composed)))
}

/// The functions with no obstacle keep all their state behind handles, or in a task.
fn in_canonical(function: &CanonicalFunction) -> Option<Obstacle> {
    use CanonicalFunction as F;
    match function {
        F::Lift { .. }
        | F::Lower { .. }
        | F::ResourceDrop { .. }
        | F::TaskReturn { .. }
        | F::TaskCancel
        | F::ContextGet { .. }
        | F::ContextSet { .. }
        | F::ThreadYield { .. }
        | F::SubtaskDrop
        | F::SubtaskCancel { .. }
        | F::StreamNew { .. }
        | F::StreamRead { .. }
        | F::StreamWrite { .. }
        | F::StreamCancelRead { .. }
        | F::StreamCancelWrite { .. }
        | F::StreamDropReadable { .. }
        | F::StreamDropWritable { .. }
        | F::FutureNew { .. }
        | F::FutureRead { .. }
        | F::FutureWrite { .. }
        | F::FutureCancelRead { .. }
        | F::FutureCancelWrite { .. }
        | F::FutureDropReadable { .. }
        | F::FutureDropWritable { .. }
        | F::WaitableSetNew
        | F::WaitableSetWait { .. }
        | F::WaitableSetPoll { .. }
        | F::WaitableSetDrop
        | F::WaitableJoin => None,
        F::BackpressureInc | F::BackpressureDec => Some(Obstacle::Backpressure),
        _ => Some(Obstacle::OwnResources),
    }
}
