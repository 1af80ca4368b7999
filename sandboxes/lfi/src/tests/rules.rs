//! Each rule, with code that keeps it and code that breaks it.

use berth_native::Rule::{self, *};
use berth_native::Scheme;
use berth_native::abi::{CALLS, TABLE};
use berth_native::x86::verify;

use super::rig::assemble;

/// `MASK` and `REBASE` stand for the guards, and `END n` pads so that `n` bytes end the bundle.
const CASES: &[(Rule, &[&str], &[&str])] = &[
    (
        Instruction,
        &[
            "add eax, ebx",
            "popcnt ax, bx",
            "vfmadd231pd ymm0, ymm1, ymm2",
            "fldcw [rsp]",
            "pause",
            "hlt",
            "xchg rax, r8",
            ".nops 11",
        ],
        &[
            "syscall",
            "sysenter",
            "int 0x80",
            "int3",
            "std",
            "popfq",
            "pushfq",
            "cpuid",
            "rdtsc",
            "rdrand eax",
            "wrpkru",
            "rdpkru",
            "wrgsbase rax",
            "rdfsbase rax",
            "xsave [rsp]",
            "xrstor [rsp]",
            "fxsave [rsp]",
            "fnstenv [rsp]",
            "fldenv [rsp]",
            "clflush [rsp]",
            "leave",
            "enter 8, 0",
            "xlatb",
            "maskmovdqu xmm0, xmm1",
            "iretq",
            "retfq",
            "xbegin .",
            "loop .",
            "vpgatherdd xmm0, gs:[eax+xmm1], xmm2",
            "vpaddd zmm0, zmm0, zmm0",
            "{evex} vpaddd xmm0, xmm0, xmm0",
            "lock inc dword ptr [rsp]",
            "xchg [rsp], eax",
            "mov eax, fs:[eax]",
            ".byte 0x06",
            ".byte 0x2e; add eax, ebx",
            ".byte 0xf3; add eax, ebx",
            ".byte 0x66; add ax, bx",
            ".byte 0x48; add ax, bx",
            ".byte 0x65, 0x67; add eax, ebx",
            ".byte 0x66, 0x0f, 0x84, 0, 0, 0, 0",
            ".byte 0x0f, 0x1f, 0x07",
        ],
    ),
    (
        Bundle,
        &[
            "END 5; mov eax, 1",
            "END 5; call 1f; 1: hlt",
            "END 10; MASK; call r11",
            "END 6; mov esp, eax; REBASE",
        ],
        &[
            "END 4; mov eax, 1",
            "call 1f; 1: hlt",
            "MASK; call r11",
            "END 7; MASK; jmp r11",
            "END 2; mov esp, eax; REBASE",
            "END 4; add rsp, 8; pop rax",
        ],
    ),
    (
        Register,
        &[
            "push rax; pop r15",
            "mov eax, esp",
            "lea eax, [rsp+r14]",
            "sub esp, 0x100000; REBASE",
            "and esp, -32; REBASE",
            "add rsp, 0x8000; pop rbx",
        ],
        &[
            "xor r14d, r14d",
            "mov r14b, 0",
            "pop r14",
            "xchg rax, r14",
            "movq r14, xmm0",
            "mulx r14, rax, rbx",
            "mov gs, eax",
            "pop gs",
            "mov eax, cs",
            "movq mm0, rax",
            "mov rax, cr0",
            "mov rsp, rax",
            "mov esp, eax",
            "mov esp, eax; nop; REBASE",
            "REBASE",
            "mov rsp, rax; REBASE",
            "mov sp, ax; REBASE",
            "cmove esp, eax; REBASE",
            "bsf esp, eax; REBASE",
            "pop rsp",
            "xchg eax, esp",
            "xadd eax, esp",
            "add rsp, 8",
            "add rsp, 0x8008; pop rax",
            "add rsp, -8; pop rax",
            "add rsp, rax; pop rax",
            "add rsp, 8; pop rsp",
            "add rsp, 8; pop r14",
        ],
    ),
    (
        Memory,
        &[
            "mov gs:[eax+ebx*8-4], rcx",
            "addr32 mov eax, gs:[0x1234]",
            "vmovdqu ymm0, [rsp+0x8000]",
            "push [rsp-0x8000]",
            "mov eax, [rip-0x10006]",
            "bt dword ptr gs:[eax], 31",
            "lea rax, [rbx+rcx]",
            "mov edi, edi; lea rdi, [r14+rdi]; rep stosq",
            "mov esi, esi; lea rsi, [r14+rsi]; mov edi, edi; lea rdi, [r14+rdi]; rep movsb",
        ],
        &[
            "mov eax, [rbx]",
            "mov gs:[rax], ecx",
            "mov [eax], ecx",
            "mov eax, [r14]",
            "mov eax, [0x200000]",
            "movabs eax, [0x200000]",
            "push [rbp]",
            "prefetcht0 [rax]",
            "mov eax, [rsp+0x8001]",
            "mov eax, [rsp-0x8001]",
            "mov eax, [rsp+rax]",
            "mov eax, [rip-0x10007]",
            "bts gs:[eax], rbx",
            "bt [rsp], eax",
            "rep stosb",
            "movsd",
            "lodsb",
            "repe cmpsb",
            "mov edi, edi; lea rdi, [r14+rdi]; nop; stosb",
        ],
    ),
    (
        ControlFlow,
        &[
            "1: jmp 1b",
            "jne 1f; nop; 1: MASK; jmp r11",
            "pop r11; MASK; push r11; ret",
            "END 7; call [FIRST]",
            "END 7; call [LAST]",
        ],
        &[
            "ret",
            "ret 8",
            "push r11; ret",
            "jmp rax",
            "jmp r11",
            "call r11",
            "jmp gs:[eax]",
            "jmp fword ptr [rsp]",
            "jmp [FIRST]",
            "END 7; call [FIRST-8]",
            "END 7; call [FIRST+4]",
            "END 7; call [LAST+8]",
            "jmp .+32",
            "jmp .-1",
            "jmp 1f+1; 1: mov eax, 0x50f",
            "jmp 1f; MASK; 1: jmp r11",
            "jmp 1f; mov esp, eax; 1: REBASE",
            "je 1f; mov edi, edi; 1: lea rdi, [r14+rdi]; stosb",
            ".byte 0x66, 0xeb, 0xfd",
            ".byte 0x66, 0xe9, 0, 0, 0, 0",
        ],
    ),
];

fn broken(case: &str) -> Option<Rule> {
    let last = TABLE + 8 * (CALLS.len() - 1);
    let text = (case.replace("MASK", "and r11d, -32; add r11, r14"))
        .replace("REBASE", "lea rsp, [rsp+r14]")
        .replace("END", ".nops 32 -")
        .replace("FIRST", &TABLE.to_string())
        .replace("LAST", &last.to_string());
    verify(Scheme::Lfi, &assemble(&text)).err().map(|rejection| rejection.rule)
}

#[test]
fn each_rule_accepts_and_rejects() {
    let mut wrong = Vec::new();
    for &(rule, kept, breaking) in CASES {
        let cases = kept
            .iter()
            .map(|case| (case, None))
            .chain(breaking.iter().map(|case| (case, Some(rule))));
        wrong.extend(
            cases
                .map(|(case, expected)| (case, expected, broken(case)))
                .filter(|(_, expected, got)| expected != got),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(
        [Format]
            .into_iter()
            .chain(CASES.iter().map(|(rule, ..)| *rule))
            .chain(super::swivel::OWN_RULES)
            .eq(Rule::ALL.iter().copied())
    );
}

#[test]
fn a_guard_that_is_nearly_right_is_no_guard() {
    for case in [
        "and r11d, -16; add r11, r14; jmp r11",
        "and r11, -32; add r11, r14; jmp r11",
        "and r11d, -32; jmp r11",
        "MASK; jmp r10",
        "MASK; push r10; ret",
        "mov edi, edi; lea rdi, [r14+rdi]; movsb",
        "mov esi, esi; lea rsi, [r14+rsi]; mov edi, edi; lea rdi, [r14+rdi]; .byte 0xf3, 0x48, 0xa4",
        "mov rdi, rdi; lea rdi, [r14+rdi]; stosb",
    ] {
        assert!(broken(case).is_some(), "{case}");
    }
}
