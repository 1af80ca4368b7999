//! Marks a linked program as an artifact, and joins the assembler's padding into as few `nop`s as will do.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use berth_native::abi::{BUNDLE_BYTES, MARK};
use berth_native::x86::NOPS;
use berth_native::{Executable, Scheme};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

const MARK_OFFSET: usize = 7;

pub(super) fn finish(scheme: Scheme, mut file: Vec<u8>) -> Result<Vec<u8>> {
    ensure!(file.len() > MARK_OFFSET + MARK.len(), "the linker made no program");
    file[MARK_OFFSET..][..MARK.len()].copy_from_slice(&MARK);
    // The verifier is the one to say what is wrong with it.
    let Ok(code) = Executable::read(scheme, &file).map(|read| read.code()) else { return Ok(file) };
    let (start, length) = (code.as_ptr().addr() - file.as_ptr().addr(), code.len());
    join_padding(scheme, &mut file[start..][..length]);
    Ok(file)
}

/// Swivel also goes to addresses that it has taken with `lea`.
fn target(instruction: &Instruction) -> u64 {
    if instruction.is_ip_rel_memory_operand() {
        instruction.ip_rel_memory_address()
    } else {
        instruction.near_branch_target()
    }
}

fn join_padding(scheme: Scheme, code: &mut [u8]) {
    let all: Vec<_> = Decoder::new(scheme.bits(), code, DecoderOptions::NONE).into_iter().collect();
    let targets: HashSet<_> = all.iter().map(target).collect();
    let is_nop = |instruction: &Instruction| instruction.mnemonic() == Mnemonic::Nop;
    let is_joined = |one: &Instruction, next: &Instruction| {
        is_nop(one) && is_nop(next) && !targets.contains(&next.ip())
    };
    for run in all.chunk_by(is_joined).filter(|run| is_nop(&run[0])) {
        let mut at = run[0].ip32() as usize;
        let end = at + run.iter().map(Instruction::len).sum::<usize>();
        // The assembler's own can cross a bundle's end, where code is aligned to more than that.
        while at < end {
            let nop = NOPS[NOPS.len().min(end - at).min(BUNDLE_BYTES - at % BUNDLE_BYTES) - 1];
            code[at..][..nop.len()].copy_from_slice(nop);
            at += nop.len();
        }
    }
}
