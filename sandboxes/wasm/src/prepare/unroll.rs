//! Repeats the bodies of short inner loops, so that they pass their epoch check less often.
//!
//! ```text
//! loop BODY end   becomes   block loop  block BODY br 2 end  …  BODY  end end
//! ```
//!
//! In each copy but the last, a branch to the loop's head leads on to the next copy.

use std::ops::Range;

use wasm_encoder::{BlockType, InstructionSink};
use wasmparser::{BinaryReader, Operator, OperatorsReader};

use super::code::{nesting, operators};

/// The most instructions that the copies of one body have together, and the most copies.
const MAX_UNROLLED: usize = 320;
const MAX_COPIES: usize = 4;

/// A longer function is left alone, so that it stays within what Wasm allows.
const MAX_FUNCTION_BYTES: usize = 256 << 10;

/// The innermost open loop, while it has neither a loop nor a call in it.
struct Candidate {
    /// Where its `loop` and its body begin.
    head: usize,
    body: usize,
    /// How many blocks are open within it.
    depth: u32,
    instructions: usize,
}

/// Returns the valid `function` with its loops unrolled.
pub(super) fn unroll(function: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let (mut output, mut copied) = (Vec::with_capacity(function.len()), 0);
    let (mut operators, mut candidate) = (operators(function)?, None::<Candidate>);
    while !operators.eof() && function.len() <= MAX_FUNCTION_BYTES {
        let (operator, start) = operators.read_with_offset()?;
        let end = operators.original_position();
        match (operator, &mut candidate) {
            (Operator::Loop { blockty }, _) => {
                let plain = blockty == wasmparser::BlockType::Empty;
                candidate = plain.then_some(Candidate {
                    head: start,
                    body: end,
                    depth: 0,
                    instructions: 0,
                });
            }
            // A call has a check of its own, which costs more than the loop's.
            (Operator::Call { .. } | Operator::CallIndirect { .. }, _) => candidate = None,
            (Operator::End, Some(Candidate { head, body, depth: 0, instructions })) => {
                let copies = (MAX_UNROLLED / (*instructions).max(1)).min(MAX_COPIES);
                if copies > 1 && *instructions > 0 {
                    output.extend_from_slice(&function[copied..*head]);
                    repeat(function, *body..end, copies, &mut output)?;
                    copied = end;
                }
                candidate = None;
            }
            (operator, Some(open)) => {
                open.instructions += if let Operator::BrTable { targets } = &operator {
                    1 + targets.len() as usize
                } else {
                    1
                };
                open.depth = open.depth.saturating_add_signed(nesting(&operator));
            }
            (_, None) => {}
        }
    }
    output.extend_from_slice(&function[copied..]);
    Ok(output)
}

/// `body` includes the loop's `end`.
fn repeat(
    function: &[u8],
    body: Range<usize>,
    copies: usize,
    output: &mut Vec<u8>,
) -> wasmtime::Result<()> {
    InstructionSink::new(output).block(BlockType::Empty).loop_(BlockType::Empty);
    for _ in 1..copies {
        InstructionSink::new(output).block(BlockType::Empty);
        copy(&function[body.clone()], 2, output)?;
        InstructionSink::new(output).br(2).end();
    }
    copy(&function[body], 1, output)?;
    InstructionSink::new(output).end().end();
    Ok(())
}

/// Copies `body` but for its `end`, to a place with `added` more labels between it and what lies outside.
fn copy(body: &[u8], added: u32, output: &mut Vec<u8>) -> wasmtime::Result<()> {
    let (mut operators, mut depth) = (OperatorsReader::new(BinaryReader::new(body, 0)), 0_u32);
    loop {
        let (operator, start) = operators.read_with_offset()?;
        let moved = |label: u32| if label > depth { label + added } else { label };
        let code = &mut InstructionSink::new(output);
        match operator {
            Operator::Br { relative_depth } => _ = code.br(moved(relative_depth)),
            Operator::BrIf { relative_depth } => _ = code.br_if(moved(relative_depth)),
            Operator::BrTable { targets } => {
                let labels = targets.targets().map(|label| label.map(moved));
                code.br_table(labels.collect::<Result<Vec<_>, _>>()?, moved(targets.default()));
            }
            Operator::End if depth == 0 => return Ok(()),
            other => {
                depth = depth.saturating_add_signed(nesting(&other));
                output.extend_from_slice(&body[start..operators.original_position()]);
            }
        }
    }
}
