//! Each mutant is real compiled code with one fault put in, which its rule catches and no other does.

use berth_verify::Rule::{self, *};

use super::listing::Listing;
use crate::engine::Isolation;

/// What is wrong, the function, the instructions that are overwritten, and the bytes that go there.
type Mutant = (&'static str, &'static str, &'static str, &'static [u8]);

const PACKED: &[(Rule, &[Mutant])] = &[
    (
        Instruction,
        &[
            ("a system call", "add", "lea eax", &[0x0f, 0x05]),
            ("wrpkru", "add", "lea eax", &[0x0f, 0x01, 0xef]),
            ("std", "add", "mov rcx,r12", &[0xfd]),
            ("a string move", "add", "mov rcx,r12", &[0xa4]),
            ("a load through fs", "load", "mov eax,[rdi]; mov rbx", &[0x64, 0x8b, 0x07]),
            ("a 32-bit address", "load", "mov eax,[rdi]; mov rbx", &[0x67, 0x8b, 0x07]),
            (
                "a bit test far from its operand",
                "load",
                "mov eax,[rdi]; mov rbx",
                &[0x48, 0x0f, 0xa3, 0x17],
            ),
            (
                "a jump whose length is in dispute",
                "spin",
                "jmp 000000000000004E",
                &[0x66, 0xeb, 0xd8],
            ),
            (
                "AVX-512, not asked for",
                "splat",
                "movdqu xmm0,[rsp]; vbroadcastss",
                &[0x62, 0xf2, 0xfd, 8, 0x1f, 0xc0],
            ),
            ("a wide vector", "splat", "vbroadcastss", &[0xc4, 0xe2, 0x7d, 0x18, 0xc0]),
        ],
    ),
    (
        CalleeSaved,
        &[
            ("a register that is not reloaded", "add", "mov r12,[rsp]", &[]),
            (
                "one that was never saved",
                "add",
                "mov rcx,r12; mov rdx,r13; lea",
                &[0x31, 0xc0, 0x4d, 0x31, 0xff],
            ),
            (
                "one reloaded from another's slot",
                "add",
                "mov r13,[rsp+8]",
                &[0x4c, 0x8b, 0x2c, 0x24],
            ),
            ("half of one", "add", "mov r12,[rsp]", &[0x44, 0x8b, 0x24, 0x24]),
        ],
    ),
    (
        ControlFlow,
        &[
            (
                "a return that pops too much",
                "add",
                "mov rsp,rbp; pop rbp; ret",
                &[0x5d, 0xc2, 0x10, 0],
            ),
            ("a branch out of the function", "add", "jae", &[0x0f, 0x83, 0, 1, 0, 0]),
            ("paths with different stacks", "add", "call", &[0x48, 0x83, 0xec, 0x10]),
            ("an unclamped jump table", "switch", "cmovb", &[0x89, 0xc8]),
            ("a signed clamp", "switch", "cmovb", &[0x0f, 0x4c, 0xc1]),
        ],
    ),
    (
        TypedCall,
        &[
            ("a dropped type check", "indirect", "jne", &[]),
            ("an inverted one", "indirect", "jne", &[0x0f, 0x84, 0x48, 0, 0, 0]),
            ("another's context", "indirect", "mov rdi,[rax+18h]", &[0x48, 0x89, 0xdf]),
            ("a call to an argument", "indirect", "mov rcx,[rax+8]", &[0x44, 0x89, 0xe1]),
            (
                "a call into a function's middle",
                "direct",
                "call 0FFF",
                &[0xe8, 0x62, 0xfb, 0xff, 0xff],
            ),
            ("a forged context", "direct", "mov rdi,rsi", &[0x89, 0xdf]),
            ("a forged caller", "imported", "mov rsi,rbx", &[0x31, 0xf6]),
            (
                "an import in the wrong context",
                "imported",
                "mov rdi,[rbx+60h]",
                &[0x48, 0x89, 0xdf],
            ),
            ("a reference to no function", "refer", "mov esi", &[0xbe, 0xff, 0, 0, 0]),
            (
                "a forged reference",
                "choose",
                "mov rdx,r12; mov [rbx",
                &[0x8d, 0x53, 8, 0x48, 0x89, 0x93, 0x90, 0, 0, 0],
            ),
        ],
    ),
    (
        Frame,
        &[
            (
                "a write to the return address",
                "add",
                "mov rcx,r12; mov rdx,r13; lea",
                &[0x31, 0xc0, 0x48, 0x89, 0x45, 8],
            ),
            (
                "one to the saved frame pointer",
                "add",
                "mov rcx,r12; mov rdx,r13; lea",
                &[0x31, 0xc0, 0x48, 0x89, 0x45, 0],
            ),
            (
                "one to the caller's frame",
                "add",
                "mov rcx,r12; mov rdx,r13; lea",
                &[0x31, 0xc0, 0x48, 0x89, 0x45, 16],
            ),
            ("a read of it", "add", "mov rcx,r12; mov rdx,r13; lea", &[0x8b, 0x45, 16]),
            (
                "a read below the stack pointer",
                "add",
                "mov rcx,r12; mov rdx,r13; lea",
                &[0x8b, 0x44, 0x24, 0xf8],
            ),
            ("a stack pointer from an argument", "add", "mov rsp,rbp", &[0x48, 0x89, 0xc4]),
        ],
    ),
    (
        Initialised,
        &[
            ("a leaked scratch register", "add", "lea eax", &[0x44, 0x89, 0xd8]),
            ("a leaked register of the caller's", "count", "mov r12,rdx", &[0x4d, 0x89, 0xfc]),
            (
                "the leaked top half of an argument",
                "add",
                "mov rcx,r12; mov rdx,r13; lea",
                &[0x4c, 0x89, 0xe0, 0x48, 0xc1, 0xe8, 32],
            ),
            ("a leaked lane", "splat", "vbroadcastss", &[0xc5, 0xf9, 0x70, 0xc0, 1]),
            ("a leaked stack slot", "splat", "movdqu [rsp]", &[]),
            ("a missing argument", "direct", "mov ecx,7", &[]),
            ("a register that a call has had", "direct", "add eax,ebx", &[0x01, 0xc8]),
            (
                "two such that do not cancel",
                "direct",
                "add eax,ebx; mov rbx",
                &[0x31, 0xd1, 0x89, 0xc8, 0x5b, 0x53],
            ),
            (
                "a branch on the caller's register",
                "spin",
                "test edx; je",
                &[0x45, 0x85, 0xf6, 0x74, 0x0b, 0x90, 0x90, 0x90],
            ),
        ],
    ),
    (
        Memory,
        &[
            ("a dropped bounds check", "load", "cmova", &[]),
            ("one that is off by one", "load", "sub rcx,4", &[0x48, 0x83, 0xe9, 3]),
            ("one that is inverted", "load", "cmova", &[0x48, 0x0f, 0x46, 0xfe]),
            ("one that is of 16 bits", "load", "cmp rdx,rcx", &[0x66, 0x39, 0xca]),
            (
                "one against the wrong length",
                "load",
                "mov rcx,[rbx+40h]",
                &[0x48, 0x8b, 0x4b, 0x38],
            ),
            ("a wider access", "load", "mov eax,[rdi]; mov rbx", &[0x48, 0x8b, 0x07, 0x5b, 0x53]),
            ("an offset that was not counted", "store", "lea rcx", &[0x48, 0x8d, 0x4c, 0x11, 9]),
            ("a negative one", "store", "lea rcx", &[0x48, 0x8d, 0x4c, 0x11, 0xff]),
            (
                "a constant address past the end",
                "last",
                "mov eax,[rax",
                &[0x8b, 0x80, 0xfd, 0xff, 0, 0],
            ),
            ("a copy from past the end", "copy", "lea rdi,[rbx+rcx]", &[0x48, 0x89, 0xdf]),
            ("a copy to past it", "copy", "lea r11,[r8+rcx]", &[0x4d, 0x89, 0xc3]),
            ("a table index that is off by one", "indirect", "cmovae", &[0x48, 0x0f, 0x47, 0xf1]),
            ("an entry that straddles two", "indirect", "lea rsi", &[0x48, 0x8d, 0x34, 0x96]),
            ("a forged entry", "fill", "or rsi,1", &[0x48, 0x83, 0xce, 3]),
            ("a write to the memory's length", "count", "mov [rbx+80h]", &[0x89, 0x53, 0x40]),
            ("a fault that is not at null", "load", "add rdi; cmp; cmova", &[0x48, 0x8d, 0x7e, 64]),
            ("a write to code", "count", "mov [rbx+80h]", &[0x89, 0x15, 0, 0, 0, 0]),
        ],
    ),
    (
        Trap,
        &[
            (
                "a load that is not listed",
                "load",
                "mov eax,[rdi]; mov rbx",
                &[0x5b, 0x53, 0x8b, 0x07],
            ),
            ("a division that is not", "divide", "mov rcx,r13; div", &[0x41, 0xf7, 0xf5]),
            ("a ud2 that is not", "add", "lea eax", &[0x0f, 0x0b]),
        ],
    ),
    (
        EpochCheck,
        &[
            ("a dropped check in a loop", "spin", "jae", &[]),
            ("an epoch read before the loop", "spin", "mov rcx,[rbx]", &[0x48, 0x89, 0xc1]),
            ("a jump past the check", "spin", "mov r12,rdx; jmp 000000000000004E", &[0xeb, 0xf3]),
            ("a dropped check before a call", "direct", "jae", &[]),
        ],
    ),
    (
        StackCheck,
        &[
            ("a dropped check", "direct", "ja ", &[]),
            ("one for too small a frame", "direct", "add r10", &[0x49, 0x83, 0xc2, 0x10]),
            ("one against something else", "direct", "mov r10,[r10+18h]", &[0x4d, 0x8b, 0x52, 8]),
        ],
    ),
];

const GUARDED: &[(Rule, &[Mutant])] = &[(
    Memory,
    &[
        ("a 64-bit index", "store", "mov rdx,r13; mov ecx,edx", &[0x4c, 0x89, 0xe1]),
        ("a signed one", "load", "mov rdx,r12; mov ecx,edx", &[0x49, 0x63, 0xcc]),
        ("a scaled one", "load", "mov eax,[rax+rcx]", &[0x8b, 0x04, 0x48]),
        ("a constant address past the guard", "last", "mov eax,[rax", &[0x8b, 0x80, 0, 0, 0, 0x80]),
    ],
)];

#[test]
fn each_mutant_breaks_its_rule_and_no_other() {
    let mut wrong = Vec::new();
    for (layout, all) in
        [(Isolation::Checks, PACKED), (Isolation::Guards, GUARDED), (Isolation::Keys, GUARDED)]
    {
        let original = Listing::of(layout);
        original.verdict().unwrap();
        for &(rule, mutants) in all {
            for &(fault, function, old, new) in mutants {
                let mut mutant = original.clone();
                mutant.patch(function, old, new);
                let is_caught = mutant.verdict().is_err_and(|rejection| {
                    let is_there =
                        rejection.place.is_some_and(|place| place.function.contains(function));
                    is_there && rejection.rule == rule && rejection.others.is_empty()
                });
                wrong.extend((!is_caught).then(|| format!("{fault}: {:?}", mutant.verdict())));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    // The first needs a damaged file and the last a huge function, so they have tests of their own.
    let rules = [Format].into_iter().chain(PACKED.iter().map(|(rule, _)| *rule)).chain([Effort]);
    assert!(rules.eq(Rule::ALL.iter().copied()));
}

#[test]
fn code_for_guard_is_rejected_for_packed() {
    let rejection = berth_verify::verify(
        &Listing::of(Isolation::Guards).file,
        Isolation::Checks.faulting_reach(),
    );
    assert_eq!(
        rejection.unwrap_err().to_string(),
        "function 2 (load) of module 0, offset 0x4d, `mov eax, [rax+rcx]`: the access may be out of bounds (rule memory)"
    );
}

#[test]
fn a_table_s_address_does_not_outlast_a_call() {
    let mut mutant = Listing::of(Isolation::Checks);
    // The start of the table is kept in `r14`, which was only a way to pass zero.
    mutant.patch(
        "stale",
        "xor esi,esi; mov r14,rsi; mov rdx,r14",
        &[0x31, 0xd2, 0x4d, 0x8b, 0x74, 0x24, 0x68],
    );
    mutant.patch("stale", "mov rsi,r14", &[0x31, 0xf6]);
    mutant.verdict().unwrap();
    mutant.patch("stale", "mov rcx,[rdi+68h]", &[0x4c, 0x89, 0xf1]);
    assert_eq!(mutant.verdict().unwrap_err().rule, Memory);
}
