//! Decodes all that control can reach. The rest of a function is data.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use smallvec::{SmallVec, smallvec};

use super::{Block, idioms, offset};
use crate::effort::Effort;
use crate::rejection::{Fault, Rule};

/// An instruction, or the first of a sequence that is taken as one.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub instruction: Instruction,
    pub role: Role,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Single(Next),
    /// A jump through a table of this many entries, which overwrites `scratch` and the first operand.
    Switch {
        index: iced_x86::Register,
        scratch: iced_x86::Register,
        entries: u32,
    },
    /// A loop that touches this many bytes below the stack pointer, and overwrites the first operand.
    Probe {
        bytes: i32,
    },
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Onward,
    Jump,
    Branch,
    /// To another function, for good.
    TailCall,
    Return,
    Trap,
}

type Targets = SmallVec<[u32; 2]>;

const UNSEEN: usize = usize::MAX;

/// The first block is the entry. They have no predecessors yet.
pub(super) fn blocks(code: &[u8], effort: &Effort) -> Result<(Vec<Step>, Vec<Block>), Fault> {
    let mut steps: Vec<Step> = Vec::with_capacity(code.len() / 4);
    let mut step_at = vec![UNSEEN; code.len()];
    // The steps that do not simply lead to the next in the list, and the offsets that they lead to.
    let mut ends: Vec<(usize, Targets)> = Vec::new();
    let mut pending = vec![0];
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    while let Some(mut at) = pending.pop() {
        let run = steps.len();
        while step_at.get(at as usize) == Some(&UNSEEN) {
            let (step, targets) = step(&mut decoder, code, at, &steps[run..], effort)?;
            effort.spend(targets.len())?;
            if targets.iter().any(|&target| target as usize >= code.len()) {
                return Err(Fault::new(at, (Rule::ControlFlow, "control leaves the function")));
            }
            step_at[at as usize] = steps.len();
            steps.push(step);
            let goes_on = matches!(step.role, Role::Single(Next::Onward) | Role::Probe { .. });
            if goes_on && step_at[targets[0] as usize] == UNSEEN {
                at = targets[0];
            } else {
                pending.extend(&targets);
                ends.push((steps.len() - 1, targets));
            }
        }
    }
    let blocks = divide(steps.len(), &step_at, ends);
    Ok((steps, blocks))
}

fn divide(steps: usize, step_at: &[usize], ends: Vec<(usize, Targets)>) -> Vec<Block> {
    let targets = ends.iter().flat_map(|(_, targets)| targets);
    let mut block_at = vec![UNSEEN; steps];
    targets.chain(&[0]).for_each(|&target| block_at[step_at[target as usize]] = 0);
    let starts: Vec<_> = (0..steps).filter(|&step| block_at[step] != UNSEEN).collect();
    starts.iter().enumerate().for_each(|(block, &start)| block_at[start] = block);
    let mut ends = ends.into_iter().peekable();
    let blocks = starts.iter().enumerate().map(|(block, &start)| {
        let end = starts.get(block + 1).copied().unwrap_or(steps);
        let successors = match ends.next_if(|(last, _)| *last == end - 1) {
            Some((_, targets)) => {
                targets.iter().map(|&at| block_at[step_at[at as usize]]).collect()
            }
            None => smallvec![block + 1],
        };
        Block { steps: start..end, successors, predecessors: SmallVec::new() }
    });
    blocks.collect()
}

/// `before` has the steps that lead straight to this one.
fn step(
    decoder: &mut Decoder<'_>,
    code: &[u8],
    at: u32,
    before: &[Step],
    effort: &Effort,
) -> Result<(Step, Targets), Fault> {
    let unknown = |reason| Fault::new(at, (Rule::Instruction, reason));
    decoder.set_position(at as usize).map_err(|_| unknown("there is no code here"))?;
    decoder.set_ip(at.into());
    let instruction = decoder.decode();
    if instruction.is_invalid() {
        return Err(unknown("the bytes are no instruction"));
    }
    if let Some((role, targets)) = idioms::recognise(&instruction, code, before, effort) {
        return Ok((Step { instruction, role }, targets));
    }
    // A target outside the function is left for the caller to refuse.
    let target = u32::try_from(instruction.near_branch_target()).unwrap_or(u32::MAX);
    let following = instruction.next_ip32();
    let (next, targets) = match instruction.code() {
        // No function is entered but by a call, so a jump to its start is a call too.
        Code::Jmp_rel32_64 if target == 0 || target as usize >= code.len() => {
            (Next::TailCall, smallvec![])
        }
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => (Next::Jump, smallvec![target]),
        Code::Jmp_rm64 => (Next::TailCall, smallvec![]),
        Code::Retnq | Code::Retnq_imm16 => (Next::Return, smallvec![]),
        Code::Ud2 => (Next::Trap, smallvec![]),
        code if code.is_jcc_short_or_near() && instruction.op0_kind() == OpKind::NearBranch64 => {
            (Next::Branch, smallvec![target, following])
        }
        _ => (Next::Onward, smallvec![following]),
    };
    let transfers = next != Next::Onward || instruction.mnemonic() == Mnemonic::Call;
    if !has_plain_prefixes(&instruction, code) || (transfers && has_prefix(&instruction, code)) {
        return Err(unknown("the instruction has a prefix that is not allowed"));
    }
    Ok((Step { instruction, role: Role::Single(next) }, targets))
}

/// Whether it has no lock, repeat or segment.
pub(super) fn has_plain_prefixes(instruction: &Instruction, code: &[u8]) -> bool {
    !(instruction.has_lock_prefix()
        || instruction.has_rep_prefix()
        || instruction.has_repne_prefix()
        || instruction.has_segment_prefix()
        || code[offset(instruction) as usize] == ADDRESS_SIZE)
}

const OPERAND_SIZE: u8 = 0x66;
const ADDRESS_SIZE: u8 = 0x67;

/// Intel and AMD disagree on what a size prefix does to a jump, and on how long that jump is.
pub(super) fn has_prefix(instruction: &Instruction, code: &[u8]) -> bool {
    let mut bytes = code[offset(instruction) as usize..].iter();
    let first = bytes.find(|&&byte| byte & 0xf0 != 0x40);
    first.is_some_and(|byte| [OPERAND_SIZE, ADDRESS_SIZE].contains(byte))
}
