//! Keeps imported functions out of tables, so that every indirect call begins with an epoch check.
//!
//! An import may be the host's, where nothing checks. So each one that an element segment lists is
//! replaced there by an added function that only calls it, by a tail call in case it is the
//! target of one.

use std::collections::BTreeMap;

use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{ElementSection, Function};
use wasmparser::{ElementSectionReader, Operator, Parser, Payload, TypeRef};

/// Whether any module's code or globals name an import in a `ref.func`, as no usual compiler's do. That
/// reference could reach any table, so no module then gets relays, and every indirect call is suspect.
pub(super) fn takes_reference_to_import(artifact: &[u8]) -> wasmtime::Result<bool> {
    let mut imports = 0;
    for payload in Parser::new(0).parse_all(artifact) {
        let code = match payload? {
            Payload::Version { .. } => {
                imports = 0;
                continue;
            }
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    imports +=
                        u32::from(matches!(import?.ty, TypeRef::Func(_) | TypeRef::FuncExact(_)));
                }
                continue;
            }
            Payload::GlobalSection(globals) => globals
                .into_iter()
                .map(|global| Ok(global?.init_expr.get_operators_reader()))
                .collect::<wasmparser::Result<_>>()?,
            Payload::CodeSectionEntry(body) => vec![body.get_operators_reader()?],
            _ => continue,
        };
        for operator in code.into_iter().flatten() {
            if matches!(operator?, Operator::RefFunc { function_index } if function_index < imports)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub(super) struct Relays {
    imports: u32,
    first: u32,
    /// The imports that have a relay, in the order of the relays.
    relayed: Vec<u32>,
    indices: BTreeMap<u32, u32>,
}

impl Relays {
    /// For a module with this many imported functions, whose next function has the index `first`.
    pub fn new(imports: u32, first: u32) -> Self {
        Self { imports, first, relayed: Vec::new(), indices: BTreeMap::new() }
    }

    pub fn rewrite(
        &mut self,
        segments: ElementSectionReader<'_>,
    ) -> wasmtime::Result<ElementSection> {
        let mut section = ElementSection::new();
        self.parse_element_section(&mut section, segments)?;
        Ok(section)
    }

    /// The import that each relay calls.
    pub fn imports(&self) -> &[u32] {
        &self.relayed
    }

    pub fn body(import: u32, parameters: u32) -> Function {
        let mut function = Function::new([]);
        let code = &mut function.instructions();
        (0..parameters).for_each(|parameter| _ = code.local_get(parameter));
        code.return_call(import).end();
        function
    }
}

impl Reencode for Relays {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32, Error> {
        if function >= self.imports {
            return Ok(function);
        }
        // The validator allows a million functions.
        let next = self.first + u32::try_from(self.relayed.len()).unwrap_or(u32::MAX);
        Ok(*self.indices.entry(function).or_insert_with(|| {
            self.relayed.push(function);
            next
        }))
    }
}
