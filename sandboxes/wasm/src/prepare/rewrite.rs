//! Rebuilds a valid component around its changed core modules. All else is copied byte for byte, and
//! no index changes.

use std::collections::BTreeMap;

use wasm_encoder::{CodeSection, ComponentSectionId, Encode, Function, RawSection, SectionId};
use wasmparser::{BinaryReader, Parser, Payload, TypeRef};

use super::bulk::Splitter;
use super::data::{self, Data};
use super::pace::pace;

const HEADER_BYTES: usize = 8;
const PAGE_BYTES: usize = 64 << 10;

pub(super) struct Rewritten<'a> {
    pub bytes: Vec<u8>,
    /// What was taken out of each core module, by its offset in the original.
    pub modules: BTreeMap<usize, Data<'a>>,
}

pub(super) fn component(artifact: &[u8]) -> wasmtime::Result<Rewritten<'_>> {
    let mut modules = BTreeMap::new();
    Ok(Rewritten { bytes: nested(artifact, 0, &mut modules)?, modules })
}

/// The validator has bounded how deeply components nest.
fn nested<'a>(
    component: &'a [u8],
    offset: usize,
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
            let (bytes, data) = module(body)?;
            modules.insert(start, data);
            bytes.encode(&mut output);
        } else if id == u8::from(ComponentSectionId::Component) {
            nested(body, start, modules)?.encode(&mut output);
        } else {
            body.encode(&mut output);
        }
    }
    Ok(output)
}

/// What must be known of a module before any of it can be written.
#[derive(Default)]
struct Parsed<'a> {
    sections: Vec<(u8, &'a [u8])>,
    types: u32,
    imported_functions: u32,
    defined_functions: u32,
    /// The initial size of each memory that the module defines; `None` for those that it imports.
    memories: Vec<Option<usize>>,
    bodies: Vec<wasmparser::FunctionBody<'a>>,
    segments: Vec<wasmparser::Data<'a>>,
}

fn parse(module: &[u8]) -> wasmtime::Result<Parsed<'_>> {
    let mut parsed = Parsed::default();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        let section = payload.as_section();
        match payload {
            // Debug information would point at code that has moved.
            Payload::CustomSection(custom) if custom.name() != "name" => continue,
            Payload::TypeSection(types) => parsed.types = types.count(),
            Payload::FunctionSection(functions) => parsed.defined_functions = functions.count(),
            Payload::CodeSectionEntry(body) => parsed.bodies.push(body),
            Payload::DataSection(segments) => {
                parsed.segments = segments.into_iter().collect::<Result<_, _>>()?
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    match import?.ty {
                        TypeRef::Func(_) | TypeRef::FuncExact(_) => parsed.imported_functions += 1,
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
        parsed.sections.extend(section.map(|(id, range)| (id, &module[range])));
    }
    Ok(parsed)
}

pub(super) fn module(module: &[u8]) -> wasmtime::Result<(Vec<u8>, Data<'_>)> {
    const TYPE: u8 = SectionId::Type as u8;
    const FUNCTION: u8 = SectionId::Function as u8;
    const CODE: u8 = SectionId::Code as u8;
    const DATA_COUNT: u8 = SectionId::DataCount as u8;
    const DATA: u8 = SectionId::Data as u8;

    let parsed = parse(module)?;
    let mut splitter = Splitter::new(parsed.imported_functions + parsed.defined_functions);
    let mut bodies =
        parsed.bodies.iter().map(|body| splitter.splice(body)).collect::<Result<Vec<_>, _>>()?;
    bodies.extend(splitter.functions().map(Function::into_raw_body));
    pace(&mut bodies, parsed.imported_functions)?;
    let mut code = CodeSection::new();
    bodies.iter().for_each(|body| _ = code.raw(body));
    let (data, segments) =
        data::extract(&parsed.memories, &parsed.segments, module, splitter.names_segments());

    let mut output = wasm_encoder::Module::new();
    for (id, body) in parsed.sections {
        match id {
            TYPE if splitter.added() > 0 => {
                output.section(&RawSection { id, data: &append(body, 1, &Splitter::SIGNATURE)? })
            }
            FUNCTION => {
                let mut types = Vec::new();
                (0..splitter.added()).for_each(|_| parsed.types.encode(&mut types));
                output.section(&RawSection { id, data: &append(body, splitter.added(), &types)? })
            }
            CODE => output.section(&code),
            DATA_COUNT => output.section(&wasm_encoder::DataCountSection { count: segments.len() }),
            DATA => output.section(&segments),
            _ => output.section(&RawSection { id, data: body }),
        };
    }
    Ok((output.finish(), data))
}

/// Adds `count` encoded `entries` to the end of a section that is a counted list.
fn append(section: &[u8], count: u32, entries: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let mut reader = BinaryReader::new(section, 0);
    let mut output = Vec::new();
    (reader.read_var_u32()? + count).encode(&mut output);
    output.extend_from_slice(&section[reader.current_position()..]);
    output.extend_from_slice(entries);
    Ok(output)
}
