//! Reads the parts of a Wasm module that the evaluator needs.

use wasmparser::{BinaryReaderError, FunctionBody, Operator, Parser, Payload, ValType};

use super::Unsupported;
use crate::compile::ENTRY;

pub struct Module<'a> {
    pub functions: Vec<Function<'a>>,
    pub entry: u32,
    /// The first value of global 0, the stack pointer, which is the only global that may be used.
    pub stack_top: u32,
}

pub struct Function<'a> {
    pub parameters: usize,
    pub results: usize,
    pub locals: Vec<ValType>,
    pub code: Vec<Operator<'a>>,
}

impl From<BinaryReaderError> for Unsupported {
    fn from(error: BinaryReaderError) -> Self {
        Self(error.to_string())
    }
}

impl<'a> Module<'a> {
    pub fn read(wasm: &'a [u8]) -> Result<Self, Unsupported> {
        // The evaluator relies on the stack always having operands of the right types.
        wasmparser::validate(wasm)?;
        let (mut types, mut typed, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        let (mut entry, mut stack_top) = (None, None);
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::TypeSection(section) => {
                    types = section.into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
                }
                Payload::FunctionSection(section) => {
                    typed = section.into_iter().collect::<Result<_, _>>()?;
                }
                Payload::GlobalSection(section) => {
                    if let Some(global) = section.into_iter().next()
                        && let Operator::I32Const { value } =
                            global?.init_expr.get_operators_reader().read()?
                    {
                        stack_top = Some(value.cast_unsigned());
                    }
                }
                Payload::ExportSection(section) => {
                    let exports = section.into_iter().collect::<Result<Vec<_>, _>>()?;
                    entry = exports.iter().find(|export| export.name == ENTRY).map(|it| it.index);
                }
                Payload::CodeSectionEntry(body) => {
                    let kind = &types[typed[functions.len()] as usize];
                    let (parameters, results) = (kind.params().len(), kind.results().len());
                    functions.push(Function::read(&body, parameters, results)?);
                }
                Payload::ImportSection(_) | Payload::StartSection { .. } => {
                    return Err(Unsupported("an import or a start function".into()));
                }
                _ => {}
            }
        }
        let missing = || Unsupported("a module with no entry or no stack pointer".into());
        let (entry, stack_top) = entry.zip(stack_top).ok_or_else(missing)?;
        Ok(Self { functions, entry, stack_top })
    }
}

impl<'a> Function<'a> {
    fn read(
        body: &FunctionBody<'a>,
        parameters: usize,
        results: usize,
    ) -> Result<Self, Unsupported> {
        let mut locals = Vec::new();
        for run in body.get_locals_reader()? {
            let (count, kind) = run?;
            locals.extend((0..count).map(|_| kind));
        }
        let code = body.get_operators_reader()?.into_iter().collect::<Result<_, _>>()?;
        Ok(Self { parameters, results, locals, code })
    }

    /// Where the `end` is of the block that begins at `start`.
    pub fn end_of(&self, start: usize) -> usize {
        let mut depth = 0;
        let closes = |operator: &Operator| {
            match operator {
                Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => depth += 1,
                Operator::End => depth -= 1,
                _ => {}
            }
            depth == 0
        };
        start + self.code[start..].iter().position(closes).unwrap()
    }
}
