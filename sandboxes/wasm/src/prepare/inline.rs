//! Puts the bodies of short functions in place of the calls to them.
//!
//! Every function begins with an epoch check, which makes it save registers that it would otherwise
//! leave alone. Cranelift's own inliner would keep that check.

use wasm_encoder::{BlockType, Function, InstructionSink, ValType};
use wasmparser::{BinaryReader, FuncType, FunctionBody, Operator};

use super::code::{nesting, operators, push_zero};

/// Beyond this, the code grows much and gets no quicker.
const MAX_CALLEE_BYTES: usize = 160;
const MAX_CALLEE_LOCALS: usize = 32;
/// The compiler's time grows faster than a function does.
const MAX_CALLER_BYTES: usize = 32 << 10;
const MAX_CALLER_LOCALS: usize = 4096;
/// How much a module may grow beyond half its size.
const SPARE_BYTES: usize = 16 << 10;

struct Callee<'a> {
    body: &'a [u8],
    parameters: usize,
    /// The parameters first.
    locals: Vec<ValType>,
    result: BlockType,
}

/// A function's parameters and locals, unless there are more than `most`.
fn locals(
    body: &[u8],
    signature: &FuncType,
    most: usize,
) -> wasmtime::Result<Option<Vec<ValType>>> {
    let parameters = signature.params().iter().map(|&found| Ok((1, found)));
    let mut locals = Vec::new();
    for group in
        parameters.chain(FunctionBody::new(BinaryReader::new(body, 0)).get_locals_reader()?)
    {
        let (count, found) = group?;
        if locals.len() + count as usize > most {
            return Ok(None);
        }
        locals.extend(std::iter::repeat_n(ValType::try_from(found)?, count as usize));
    }
    Ok(Some(locals))
}

impl<'a> Callee<'a> {
    fn of(body: &'a [u8], signature: &FuncType) -> wasmtime::Result<Option<Self>> {
        let result = match *signature.results() {
            _ if body.len() > MAX_CALLEE_BYTES => return Ok(None),
            [] => BlockType::Empty,
            [only] => BlockType::Result(only.try_into()?),
            _ => return Ok(None),
        };
        let code = operators(body)?.into_iter().collect::<Result<Vec<_>, _>>()?;
        // A tail call would leave the caller too.
        let leaves = |operator: &_| {
            matches!(operator, Operator::ReturnCall { .. } | Operator::ReturnCallIndirect { .. })
        };
        // Such a function reports an error, so it is seldom called and belongs in the backtrace.
        let only_traps = matches!(code[..], [.., Operator::Unreachable, Operator::End])
            && !code.contains(&Operator::Return);
        if only_traps || code.iter().any(leaves) {
            return Ok(None);
        }
        let parameters = signature.params().len();
        Ok(locals(body, signature, MAX_CALLEE_LOCALS)?.map(|locals| Self {
            body,
            parameters,
            locals,
            result,
        }))
    }

    /// Writes what a call does, with the caller's locals from `first` on standing for its own.
    fn write(&self, first: u32, output: &mut Vec<u8>) -> wasmtime::Result<()> {
        let code = &mut InstructionSink::new(output);
        for (index, &local) in self.locals.iter().enumerate().rev() {
            // The call may be in a loop, and its locals must be zeros every time.
            if index >= self.parameters {
                push_zero(code, local);
            }
            code.local_set(first + u32::try_from(index)?);
        }
        // This block stands for the function's own label, and the body's last `end` closes it.
        code.block(self.result);
        let (mut operators, mut depth) = (operators(self.body)?, 0_u32);
        while !operators.eof() {
            let (operator, start) = operators.read_with_offset()?;
            let code = &mut InstructionSink::new(output);
            match operator {
                Operator::LocalGet { local_index } => _ = code.local_get(first + local_index),
                Operator::LocalSet { local_index } => _ = code.local_set(first + local_index),
                Operator::LocalTee { local_index } => _ = code.local_tee(first + local_index),
                Operator::Return => _ = code.br(depth),
                _ => output.extend_from_slice(&self.body[start..operators.original_position()]),
            }
            depth = depth.saturating_add_signed(nesting(&operator));
        }
        Ok(())
    }
}

/// Returns the valid `bodies` of a module, whose first `imports` functions have none, with one level of
/// calls inlined.
pub(super) fn inline(
    bodies: &[Vec<u8>],
    signatures: &[&FuncType],
    imports: u32,
) -> wasmtime::Result<Vec<Vec<u8>>> {
    let functions = || bodies.iter().zip(signatures);
    let callees = functions()
        .map(|(body, signature)| Callee::of(body, signature))
        .collect::<wasmtime::Result<Vec<_>>>()?;
    let mut allowance = SPARE_BYTES + bodies.iter().map(Vec::len).sum::<usize>() / 2;
    let rewrite = |(body, signature): (&Vec<u8>, &&FuncType)| {
        let Some(mut locals) = locals(body, signature, MAX_CALLER_LOCALS)? else {
            return Ok(body.clone());
        };
        let mut operators = operators(body)?;
        let (mut code, mut copied) = (Vec::new(), operators.original_position());
        while !operators.eof() {
            let (Operator::Call { function_index }, start) = operators.read_with_offset()? else {
                continue;
            };
            let callee = function_index
                .checked_sub(imports)
                .and_then(|index| callees[index as usize].as_ref());
            let has_room = allowance > 0
                && code.len() + body.len() - copied < MAX_CALLER_BYTES
                && locals.len() < MAX_CALLER_LOCALS;
            let Some(callee) = callee.filter(|_| has_room) else { continue };
            code.extend_from_slice(&body[copied..start]);
            let before = code.len();
            callee.write(u32::try_from(locals.len())?, &mut code)?;
            locals.extend(&callee.locals);
            (allowance, copied) =
                (allowance.saturating_sub(code.len() - before), operators.original_position());
        }
        code.extend_from_slice(&body[copied..]);
        let mut function =
            Function::new_with_locals_types(locals.split_off(signature.params().len()));
        function.raw(code);
        Ok(function.into_raw_body())
    };
    functions().map(rewrite).collect()
}
