//! Adds epoch checks wherever a guest could otherwise run for long without one.
//!
//! Cranelift checks on entering a function and at the top of a loop. That leaves straight code, a
//! run of host calls, and the way back out of a deep recursion, on which every frame may do work.
//! An empty loop changes nothing but is a check, so one goes wherever the most work that any path
//! has done since its last check would pass a bound.

use wasm_encoder::{BlockType, InstructionSink};
use wasmparser::Operator;

use super::code::operators;

/// The most work between two checks in one function. A plain instruction is 1.
const STRETCH: u32 = 8192;
/// The most between a call and the function's own return, which tens of thousands of frames repeat.
const TAIL: u32 = 16;
/// An instruction that may fault a page in, or enter the runtime.
const ACCESS: u32 = 32;
/// A call that may lead to the host, where nothing checks. Two never fit in one stretch, though
/// one through a table may come before it.
const FOREIGN_CALL: u32 = STRETCH / 2 + 1;

/// The worst over all the paths to one point in the code.
#[derive(Clone, Copy, Default)]
struct Unchecked {
    work: u32,
    /// Whether a call that may have gone arbitrarily deep has returned since the last check.
    unwinding: bool,
}

impl Unchecked {
    fn join(&mut self, other: Self) {
        self.work = self.work.max(other.work);
        self.unwinding |= other.unwinding;
    }
}

/// An open block, loop or `if`.
#[derive(Default)]
struct Block {
    is_loop: bool,
    /// The paths that branch to its end.
    branches: Unchecked,
    /// The path that skips the first arm of an `if`.
    skipped: Unchecked,
}

struct Pacer<'a> {
    /// How each function of the module returns, where that is known. It is not for an import, nor for
    /// a function that is still being worked out because it is part of a recursion.
    exits: &'a [Option<Unchecked>],
    imports: u32,
    /// Whether a table can hold an import.
    open_tables: bool,
    blocks: Vec<Block>,
    here: Unchecked,
    exit: Unchecked,
}

/// Adds the checks to the valid `bodies` of a module, whose first `imports` functions have none.
pub(super) fn pace(
    bodies: &mut [Vec<u8>],
    imports: u32,
    open_tables: bool,
) -> wasmtime::Result<()> {
    let first = imports as usize;
    let mut exits = vec![None; first + bodies.len()];
    let mut begun = vec![false; bodies.len()];
    // Callees come first, so that most calls have a known end and need no check after them.
    let mut pending: Vec<_> = (0..bodies.len()).map(|index| (index, false)).collect();
    while let Some((index, callees_are_done)) = pending.pop() {
        if callees_are_done {
            let pacer = Pacer {
                exits: &exits,
                imports,
                open_tables,
                blocks: Vec::new(),
                here: Unchecked::default(),
                exit: Unchecked::default(),
            };
            let (body, exit) = pacer.rewrite(&bodies[index])?;
            (bodies[index], exits[first + index]) = (body, Some(exit));
        } else if !std::mem::replace(&mut begun[index], true) {
            pending.push((index, true));
            for operator in operators(&bodies[index])? {
                if let Operator::Call { function_index } | Operator::ReturnCall { function_index } =
                    operator?
                {
                    pending.extend(
                        (function_index as usize).checked_sub(first).map(|callee| (callee, false)),
                    );
                }
            }
        }
    }
    Ok(())
}

impl Pacer<'_> {
    /// Returns `body` with its checks, and how it then returns.
    fn rewrite(mut self, body: &[u8]) -> wasmtime::Result<(Vec<u8>, Unchecked)> {
        let (mut output, mut copied, mut operators) =
            (Vec::with_capacity(body.len()), 0, operators(body)?);
        while !operators.eof() {
            let (operator, start) = operators.read_with_offset()?;
            if self.step(&operator, body[start])? {
                output.extend_from_slice(&body[copied..start]);
                InstructionSink::new(&mut output).loop_(BlockType::Empty).end();
                copied = start;
            }
        }
        output.extend_from_slice(&body[copied..]);
        Ok((output, self.exit))
    }

    /// Passes one instruction, and says whether a check must come before it.
    fn step(&mut self, operator: &Operator<'_>, opcode: u8) -> wasmtime::Result<bool> {
        let targets = self.targets(operator)?;
        let returns = targets.iter().any(|&depth| depth as usize == self.blocks.len());
        let cost = self.cost(operator, opcode);
        let bound = if returns && self.here.unwinding { TAIL } else { STRETCH };
        let check = self.here.work + cost > bound;
        if check {
            self.here = Unchecked::default();
        }
        self.here.work += cost;
        self.call(operator);
        if returns {
            self.exit.join(self.here);
        }
        for depth in targets {
            let block = self.blocks.iter_mut().rev().nth(depth as usize);
            if let Some(block) = block.filter(|block| !block.is_loop) {
                block.branches.join(self.here);
            }
        }
        self.follow(operator);
        Ok(check)
    }

    /// The depths of the labels that `operator` may go to. The function's own is the deepest.
    fn targets(&self, operator: &Operator<'_>) -> wasmtime::Result<Vec<u32>> {
        let function = u32::try_from(self.blocks.len())?;
        Ok(match operator {
            Operator::Br { relative_depth } | Operator::BrIf { relative_depth } => {
                vec![*relative_depth]
            }
            Operator::BrTable { targets } => {
                targets.targets().chain([Ok(targets.default())]).collect::<Result<_, _>>()?
            }
            Operator::Return
            | Operator::ReturnCall { .. }
            | Operator::ReturnCallIndirect { .. } => {
                vec![function]
            }
            Operator::End if function == 0 => vec![function],
            _ => Vec::new(),
        })
    }

    fn cost(&self, operator: &Operator<'_>, opcode: u8) -> u32 {
        match operator {
            Operator::Call { function_index } | Operator::ReturnCall { function_index }
                if *function_index < self.imports =>
            {
                FOREIGN_CALL
            }
            Operator::CallIndirect { .. } | Operator::ReturnCallIndirect { .. }
                if self.open_tables =>
            {
                FOREIGN_CALL
            }
            Operator::Block { .. } | Operator::End | Operator::Call { .. } => 0,
            Operator::MemoryGrow { .. } | Operator::RefFunc { .. } => ACCESS,
            // Table access, loads and stores, and the prefixes of the bulk and vector instructions.
            _ if matches!(opcode, 0x25 | 0x26 | 0x28..=0x3e | 0xfc | 0xfd) => ACCESS,
            _ => 1,
        }
    }

    /// Moves to the point where a call has returned. A function of this module began with a check.
    fn call(&mut self, operator: &Operator<'_>) {
        match *operator {
            Operator::CallIndirect { .. } | Operator::ReturnCallIndirect { .. }
                if !self.open_tables =>
            {
                self.here = Unchecked { work: 0, unwinding: true };
            }
            Operator::Call { function_index } | Operator::ReturnCall { function_index }
                if function_index >= self.imports =>
            {
                self.here = self.exits[function_index as usize]
                    .unwrap_or(Unchecked { work: 0, unwinding: true });
            }
            Operator::Call { .. }
            | Operator::ReturnCall { .. }
            | Operator::CallIndirect { .. }
            | Operator::ReturnCallIndirect { .. } => {
                self.here.unwinding = true;
            }
            _ => {}
        }
    }

    /// Moves to the point after `operator`. Code that cannot be reached has done no work.
    fn follow(&mut self, operator: &Operator<'_>) {
        match operator {
            Operator::Block { .. } => self.blocks.push(Block::default()),
            Operator::If { .. } => {
                self.blocks.push(Block { skipped: self.here, ..Block::default() })
            }
            Operator::Loop { .. } => {
                self.blocks.push(Block { is_loop: true, ..Block::default() });
                self.here = Unchecked::default();
            }
            Operator::Else => {
                if let Some(block) = self.blocks.last_mut() {
                    block.branches.join(self.here);
                    self.here = std::mem::take(&mut block.skipped);
                }
            }
            Operator::End => {
                if let Some(block) = self.blocks.pop() {
                    self.here.join(block.branches);
                    self.here.join(block.skipped);
                }
            }
            Operator::Br { .. }
            | Operator::BrTable { .. }
            | Operator::Return
            | Operator::ReturnCall { .. }
            | Operator::ReturnCallIndirect { .. }
            | Operator::Unreachable => self.here = Unchecked::default(),
            _ => {}
        }
    }
}
