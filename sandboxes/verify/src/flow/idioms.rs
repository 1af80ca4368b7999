//! The two sequences that are taken as one step. A jump into one finds single instructions, which
//! are judged on their own.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use smallvec::{SmallVec, smallvec};

use super::decode::{Role, Step, has_plain_prefixes, has_prefix};
use crate::effort::Effort;

const PAGE: u64 = 4096;

type Recognised = Option<(Role, SmallVec<[u32; 2]>)>;

pub(super) fn recognise(
    first: &Instruction,
    code: &[u8],
    before: &[Step],
    effort: &Effort,
) -> Recognised {
    match first.code() {
        Code::Lea_r64_m if first.memory_base() == Register::RIP => {
            switch(first, code, before, effort)
        }
        Code::Mov_rm64_r64 if registers(first) == (Register::R11, Register::RSP) => {
            probe(first, code)
        }
        _ => None,
    }
}

fn registers(instruction: &Instruction) -> (Register, Register) {
    (instruction.op0_register(), instruction.op1_register())
}

fn following<const COUNT: usize>(first: &Instruction, code: &[u8]) -> Option<[Instruction; COUNT]> {
    let rest = code.get(first.next_ip32() as usize..)?;
    let mut decoder = Decoder::with_ip(64, rest, first.next_ip(), DecoderOptions::NONE);
    let all: [Instruction; COUNT] = std::array::from_fn(|_| decoder.decode());
    let is_plain = |instruction: &Instruction| {
        !instruction.is_invalid()
            && has_plain_prefixes(instruction, code)
            && !has_prefix(instruction, code)
    };
    all.iter().chain([first]).all(is_plain).then_some(all)
}

/// `lea table, [entries]; movsxd scratch, [table + index * 4]; add table, scratch; jmp table`
fn switch(lea: &Instruction, code: &[u8], before: &[Step], effort: &Effort) -> Recognised {
    let [load, add, jump] = following(lea, code)?;
    let (table, scratch, index) = (lea.op0_register(), load.op0_register(), load.memory_index());
    let fits = load.code() == Code::Movsxd_r64_rm32
        && load.op1_kind() == OpKind::Memory
        && (load.memory_base(), load.memory_index_scale()) == (table, 4)
        && load.memory_displacement64() == 0
        && index.is_gpr64()
        && table != index
        && table != scratch
        && add.mnemonic() == Mnemonic::Add
        && registers(&add) == (table, scratch)
        && jump.code() == Code::Jmp_rm64
        && jump.op0_register() == table
        && lea.ip_rel_memory_address() == jump.next_ip();
    fits.then_some(())?;
    let (start, entries) = (jump.next_ip32(), last_index(before)?.checked_add(1)?);
    let words = code.get(start as usize..)?.get(..entries as usize * 4)?.as_chunks().0;
    effort.spend(words.len()).ok()?;
    let target = |word: &[u8; 4]| start.checked_add_signed(i32::from_le_bytes(*word));
    let mut targets: SmallVec<_> = words.iter().map(target).collect::<Option<_>>()?;
    targets.sort_unstable();
    targets.dedup();
    Some((Role::Switch { index, scratch, entries }, targets))
}

/// The constant that the index was clamped to. This is a guess, which the checks must bear out.
fn last_index(before: &[Step]) -> Option<u32> {
    let back = before.iter().rev().map(|step| &step.instruction);
    let mut back = back.skip_while(|instruction| instruction.mnemonic() != Mnemonic::Cmp);
    back.find_map(|instruction| match instruction.code() {
        Code::Mov_r32_imm32 => Some(instruction.immediate32()),
        _ => (instruction.mnemonic() == Mnemonic::Xor).then_some(0),
    })
}

/// `mov r11, rsp; sub r11, bytes; again: sub rsp, 4096; mov dword [rsp], 0; cmp r11, rsp; jne again;
/// add rsp, bytes`
fn probe(first: &Instruction, code: &[u8]) -> Recognised {
    let [aim, lower, touch, compare, again, raise] = following(first, code)?;
    let amount = |instruction: &Instruction, mnemonic, register| {
        let fits = instruction.mnemonic() == mnemonic && instruction.op0_register() == register;
        instruction.try_immediate(1).ok().filter(|_| fits)
    };
    let bytes = amount(&aim, Mnemonic::Sub, Register::R11)?;
    let fits = bytes > 0
        && bytes % PAGE == 0
        && amount(&lower, Mnemonic::Sub, Register::RSP) == Some(PAGE)
        && touch.code() == Code::Mov_rm32_imm32
        && touch.op0_kind() == OpKind::Memory
        && (touch.memory_base(), touch.memory_index()) == (Register::RSP, Register::None)
        && touch.memory_displacement64() == 0
        && compare.mnemonic() == Mnemonic::Cmp
        && registers(&compare) == (Register::R11, Register::RSP)
        && again.mnemonic() == Mnemonic::Jne
        && again.near_branch_target() == lower.ip()
        && amount(&raise, Mnemonic::Add, Register::RSP) == Some(bytes);
    let role = Role::Probe { bytes: i32::try_from(bytes).ok()? };
    fits.then(|| (role, smallvec![raise.next_ip32()]))
}
