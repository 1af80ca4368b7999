//! Rebuilds a valid component around its changed core modules. All else is copied byte for byte, and
//! no index changes.

use std::collections::BTreeMap;

use wasm_encoder::{
    CodeSection, ComponentSectionId, DataCountSection, Encode, Function, SectionId,
};
use wasmparser::{BinaryReader, FuncType, Parser, Payload, TypeRef, ValType};

use super::bulk::Splitter;
use super::data::{self, Data};
use super::inline::inline;
use super::pace::pace;
use super::relay::{Relays, takes_reference_to_import};
use super::sections::{Sections, encoded};
use super::unroll::unroll;

const HEADER_BYTES: usize = 8;
const PAGE_BYTES: usize = 64 << 10;

/// A module with more code is a language's runtime, which would take much longer to compile with its
/// calls inlined and its loops unrolled, and was not seen to run quicker.
const MAX_OPTIMISED_BYTES: usize = 2 << 20;
/// So that a wrapper around a wrapper is inlined too.
const INLINING_ROUNDS: usize = 2;

pub(super) struct Rewritten<'a> {
    pub bytes: Vec<u8>,
    /// What was taken out of each core module, by its offset in the original.
    pub modules: BTreeMap<usize, Data<'a>>,
}

pub(super) fn component(artifact: &[u8]) -> wasmtime::Result<Rewritten<'_>> {
    let (mut modules, open_tables) = (BTreeMap::new(), takes_reference_to_import(artifact)?);
    Ok(Rewritten { bytes: nested(artifact, 0, open_tables, &mut modules)?, modules })
}

/// The validator has bounded how deeply components nest.
fn nested<'a>(
    component: &'a [u8],
    offset: usize,
    open_tables: bool,
    modules: &mut BTreeMap<usize, Data<'a>>,
) -> wasmtime::Result<Vec<u8>> {
    let mut reader = BinaryReader::new(component, offset);
    let mut output = reader.read_bytes(HEADER_BYTES)?.to_vec();
    while !reader.eof() {
        let id = reader.read_u8()?;
        let len = reader.read_var_u32()?;
        let start = reader.original_position();
        let body = reader.read_bytes(len as usize)?;
        output.push(id);
        if id == u8::from(ComponentSectionId::CoreModule) {
            let (bytes, data) = module(body, open_tables)?;
            modules.insert(start, data);
            bytes.encode(&mut output);
        } else if id == u8::from(ComponentSectionId::Component) {
            nested(body, start, open_tables, modules)?.encode(&mut output);
        } else {
            body.encode(&mut output);
        }
    }
    Ok(output)
}

/// What must be known of a module before any of it can be written.
#[derive(Default)]
struct Parsed<'a> {
    types: Vec<FuncType>,
    /// The type of each imported function.
    imports: Vec<u32>,
    elements: Option<wasmparser::ElementSectionReader<'a>>,
    /// The type of each function that the module defines.
    functions: Vec<u32>,
    /// The initial size of each memory that the module defines; `None` for those that it imports.
    memories: Vec<Option<usize>>,
    bodies: Vec<wasmparser::FunctionBody<'a>>,
    segments: Vec<wasmparser::Data<'a>>,
}

fn parse(module: &[u8]) -> wasmtime::Result<Parsed<'_>> {
    let mut parsed = Parsed::default();
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::TypeSection(types) => {
                parsed.types = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
            }
            Payload::ElementSection(elements) => parsed.elements = Some(elements),
            Payload::FunctionSection(functions) => {
                parsed.functions = functions.into_iter().collect::<Result<_, _>>()?
            }
            Payload::CodeSectionEntry(body) => parsed.bodies.push(body),
            Payload::DataSection(segments) => {
                parsed.segments = segments.into_iter().collect::<Result<_, _>>()?
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let (import, kept) = (import?, berth_verify::ADAPTER_IMPORT);
                    wasmtime::ensure!(import.name != kept, "no import may be named {kept}");
                    match import.ty {
                        TypeRef::Func(index) | TypeRef::FuncExact(index) => {
                            parsed.imports.push(index)
                        }
                        TypeRef::Memory(_) => parsed.memories.push(None),
                        _ => {}
                    }
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    parsed.memories.push(Some(usize::try_from(memory?.initial)? * PAGE_BYTES));
                }
            }
            _ => {}
        }
    }
    Ok(parsed)
}

pub(super) fn module(module: &[u8], open_tables: bool) -> wasmtime::Result<(Vec<u8>, Data<'_>)> {
    let parsed = parse(module)?;
    let imports = u32::try_from(parsed.imports.len())?;
    let defined = imports + u32::try_from(parsed.functions.len())?;
    let mut relays = Relays::new(imports, defined);
    let elements = parsed
        .elements
        .filter(|_| !open_tables)
        .map(|elements| relays.rewrite(elements))
        .transpose()?;
    let mut added_types: Vec<_> =
        relays.imports().iter().map(|&import| parsed.imports[import as usize]).collect();

    let mut splitter = Splitter::new(defined + u32::try_from(added_types.len())?);
    let mut bodies =
        parsed.bodies.iter().map(|body| splitter.splice(body)).collect::<Result<Vec<_>, _>>()?;
    for (&import, &signature) in relays.imports().iter().zip(&added_types) {
        bodies.push(
            Relays::body(import, u32::try_from(parsed.types[signature as usize].params().len())?)
                .into_raw_body(),
        );
    }
    bodies.extend(splitter.functions().map(Function::into_raw_body));
    added_types
        .extend(std::iter::repeat_n(u32::try_from(parsed.types.len())?, splitter.added() as usize));
    if bodies.iter().map(Vec::len).sum::<usize>() <= MAX_OPTIMISED_BYTES {
        let of_splitter = FuncType::new([ValType::I32; 3], []);
        let signature = |&index: &u32| parsed.types.get(index as usize).unwrap_or(&of_splitter);
        let signatures: Vec<_> =
            parsed.functions.iter().chain(&added_types).map(signature).collect();
        for _ in 0..INLINING_ROUNDS {
            bodies = inline(&bodies, &signatures, imports)?;
        }
        bodies = bodies.iter().map(|body| unroll(body)).collect::<Result<_, _>>()?;
    }
    pace(&mut bodies, imports, open_tables)?;
    let mut code = CodeSection::new();
    bodies.iter().for_each(|body| _ = code.raw(body));
    let (data, segments) =
        data::extract(&parsed.memories, &parsed.segments, module, splitter.names_segments());

    let mut sections = Sections::of(module)?;
    sections.append(SectionId::Type, &[Splitter::SIGNATURE])?;
    let added: Vec<_> = added_types.iter().map(|signature| encoded(&[signature])).collect();
    sections.append(SectionId::Function, &added)?;
    elements.map(|elements| sections.set(&elements)).transpose()?;
    sections.set(&code)?;
    sections.set(&DataCountSection { count: segments.len() })?;
    sections.set(&segments)?;
    Ok((sections.finish(), data))
}
