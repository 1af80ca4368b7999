//! Gives a core module functions that save and restore its globals and its memories' lengths.

use wasm_encoder::{
    BlockType, ConstExpr, Encode, ExportKind, Function, GlobalType, InstructionSink, SectionId,
    ValType,
};
use wasmparser::{Parser, Payload, TypeRef};

use super::{RESTORE, SAVE};
use crate::prepare::code::push_zero;
use crate::prepare::sections::{Sections, encoded};
use crate::steps::Step;

/// The encoded type of both functions: nothing in, nothing out.
const SIGNATURE: [u8; 3] = [0x60, 0, 0];

/// What a module defines that a request can change, and the sizes of its index spaces.
#[derive(Default)]
struct State {
    mutable: Vec<(u32, ValType)>,
    memories: std::ops::Range<u32>,
    types: u32,
    functions: u32,
    globals: u32,
}

impl State {
    fn of(module: &[u8]) -> wasmtime::Result<Self> {
        let mut state = Self::default();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(types) => state.types = types.count(),
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        match import?.ty {
                            TypeRef::Func(_) | TypeRef::FuncExact(_) => state.functions += 1,
                            TypeRef::Global(_) => state.globals += 1,
                            TypeRef::Memory(_) => {
                                state.memories = state.memories.end + 1..state.memories.end + 1
                            }
                            TypeRef::Table(_) | TypeRef::Tag(_) => {}
                        }
                    }
                }
                Payload::FunctionSection(functions) => state.functions += functions.count(),
                Payload::MemorySection(memories) => state.memories.end += memories.count(),
                Payload::GlobalSection(globals) => {
                    for global in globals {
                        let found = global?.ty;
                        if found.mutable {
                            state.mutable.push((state.globals, found.content_type.try_into()?));
                        }
                        state.globals += 1;
                    }
                }
                _ => {}
            }
        }
        Ok(state)
    }
}

/// Returns the module with the two functions exported, or `None` if it has nothing to restore. Each
/// saved value is in a global that is added too, and that the module's own code has no index for.
pub(in crate::prepare) fn with_save_and_restore(
    module: &[u8],
) -> wasmtime::Result<Option<Vec<u8>>> {
    let state = State::of(module)?;
    if state.mutable.is_empty() && state.memories.is_empty() {
        return Ok(None);
    }
    let (mut save, mut restore, mut copies) = (Function::new([]), Function::new([]), Vec::new());
    let mut add_copy = |val_type| {
        let mut entry = Vec::new();
        GlobalType { val_type, mutable: true, shared: false }.encode(&mut entry);
        zero(val_type).encode(&mut entry);
        copies.push(entry);
        u32::try_from(copies.len() - 1).map(|index| state.globals + index)
    };
    for &(global, val_type) in &state.mutable {
        let copy = add_copy(val_type)?;
        save.instructions().global_get(global).global_set(copy);
        if Step::Globals.is_taken() {
            restore.instructions().global_get(copy).global_set(global);
        }
    }
    for memory in state.memories.clone() {
        let copy = add_copy(ValType::I32)?;
        save.instructions().memory_size(memory).global_set(copy);
        // The slot has shrunk by now. Growing by nothing makes Wasmtime read its length again, which
        // it does not promise, and so the result is checked.
        let code = &mut restore.instructions();
        code.i32_const(0).memory_grow(memory).drop();
        code.memory_size(memory)
            .global_get(copy)
            .i32_ne()
            .if_(BlockType::Empty)
            .unreachable()
            .end();
    }

    let mut sections = Sections::of(module)?;
    sections.append(SectionId::Type, &[SIGNATURE])?;
    sections.append(SectionId::Global, &copies)?;
    for (index, (name, mut function)) in (state.functions..).zip([(SAVE, save), (RESTORE, restore)])
    {
        function.instructions().end();
        sections.append(SectionId::Function, &[encoded(&[&state.types])])?;
        sections.append(SectionId::Export, &[encoded(&[&name, &ExportKind::Func, &index])])?;
        sections.append(SectionId::Code, &[encoded(&[&function])])?;
    }
    Ok(Some(sections.finish()))
}

fn zero(of: ValType) -> ConstExpr {
    let mut bytes = Vec::new();
    push_zero(&mut InstructionSink::new(&mut bytes), of);
    ConstExpr::raw(bytes)
}
