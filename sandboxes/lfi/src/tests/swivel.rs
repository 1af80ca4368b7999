//! Swivel's rules, each with code that lacks that one protection, and what its runtime adds.

use std::io::Write;

use berth_native::Rule::{self, *};
use berth_native::Scheme::{self, SwivelAslr, SwivelDet};
use berth_native::abi::{CALLS, CODE, DATA, SWIVEL_TABLE, TABLE};
use berth_native::x86::verify;
use berth_pool::Key;

use super::rig::{artifact, assemble, machines_for, start_as};
use crate::machine::{Exit, Machine, Window, Windows};

pub const OWN_RULES: [Rule; 3] = [ReturnStack, Placement, ConditionalBranch];

const PASSES: [Option<Rule>; 2] = [None; 2];

const fn both(rule: Rule) -> [Option<Rule>; 2] {
    [Some(rule); 2]
}

/// The rule that each breaks under `swivel-aslr`, and under `swivel-det`.
const CASES: &[([Option<Rule>; 2], &[&str])] = &[
    (
        PASSES,
        &[
            "lea r11, [rip+1f]; PUSH; jmp 1f; 1: hlt",
            "POP; jmp r11",
            "POP; mov eax, r11d",
            "mov r11d, r15d",
            "MASK; jmp r11",
            "lea r11, [rip+1f]; jmp [FIRST]; 1: hlt",
            "lea r11, [rip+1f]; lea r12, [rip+2f]; cmovne r11, r12; jmp r11; 1: hlt; 2: hlt",
            "mov eax, gs:[r15d]",
            "mov edi, edi; lea rdi, [r14+rdi]; stosb",
            "add esp, 8; lea rsp, [rsp+r14]",
        ],
    ),
    (
        both(ReturnStack),
        &[
            "ret",
            ".nops 27; call 1f; 1: hlt",
            ".nops 25; call [PLAIN]",
            ".nops 25; call [FIRST]",
            "mov r15, rax",
            "pop r15",
            "xchg r15d, eax",
            "inc r15b",
            "lea r15, [r15+8]",
            "mov r11, r15",
        ],
    ),
    (
        both(Memory),
        &[
            "mov rax, [rbx]",
            "mov [r15], rax",
            "PUSH",
            "lea r11, [rip+1f]; nop; PUSH; 1: hlt",
            "mov r11, [r15]; jmp r11",
        ],
    ),
    // Past a fault, the processor could speculate through any number of these.
    (both(Register), &["add rsp, 8; pop rax", "mov r14, rax"]),
    (
        both(ControlFlow),
        &[
            "jmp r11",
            "jmp [FIRST]",
            "POP; nop; jmp r11",
            "lea r11, [rip+1f]; jmp r11; 1: hlt",
            "lea r11, [rip+1f]; jmp [PLAIN]; 1: hlt",
            "lea r11, [rip+1f]; jmp [FIRST+4]; 1: hlt",
            "lea r11, [rip+1f]; jmp [PAST]; 1: hlt",
            "lea r11, [rip+1f+1]; jmp [FIRST]; 1: mov eax, 1",
            "lea r11, [rip+1f+1]; PUSH; 1: mov eax, 1",
            "lea r11, [rip-64]; PUSH",
            "lea r11, [rip+1f+1]; lea r12, [rip+1f]; cmove r11, r12; jmp r11; 1: mov eax, 1",
            "lea r11, [rip+1f]; lea r12, [rip+1f+1]; cmove r11, r12; jmp r11; 1: mov eax, 1",
            "lea r11, [rip+1f]; lea r12, [rip+1f]; cmove r11, r13; jmp r11; 1: hlt",
            "jmp 1f; lea r11, [rip+2f]; 1: PUSH; 2: hlt",
            "jmp 1f; POP; 1: jmp r11",
        ],
    ),
    (both(Bundle), &[".nops 18; lea r11, [rip+1f]; PUSH; 1: hlt", ".nops 25; POP; jmp r11"]),
    ([Some(Placement), None], &["mov eax, [rip]", "mov [rip+0x8000000], eax"]),
    (
        [None, Some(ConditionalBranch)],
        &["1: jne 1b", "1: {disp32} jo 1b", "mov edi, edi; lea rdi, [r14+rdi]; rep stosb"],
    ),
];

fn code(text: &str) -> Vec<u8> {
    let pieces = [
        ("MASK", "and r11d, -32; add r11, r14".to_owned()),
        ("PUSH", "mov [r15-8], r11; lea r15, [r15-8]".to_owned()),
        ("POP", "mov r11, [r15]; lea r15, [r15+8]".to_owned()),
        ("FIRST", SWIVEL_TABLE.to_string()),
        ("PAST", (SWIVEL_TABLE + 8 * CALLS.len()).to_string()),
        ("PLAIN", TABLE.to_string()),
    ];
    assemble(&pieces.iter().fold(text.to_owned(), |text, (name, piece)| text.replace(name, piece)))
}

#[test]
fn each_rule_accepts_and_rejects() {
    let broken = |case| {
        [SwivelAslr, SwivelDet]
            .map(|scheme| verify(scheme, &code(case)).err().map(|rejection| rejection.rule))
    };
    let all = CASES
        .iter()
        .flat_map(|(expected, cases)| cases.iter().map(move |case| (case, expected, broken(case))));
    let wrong = Vec::from_iter(all.filter(|(_, expected, got)| *expected != got));
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn the_calls_and_returns_of_lfi_pass_only_there() {
    for case in ["pop r11; MASK; push r11; ret", ".nops 22; MASK; call r11"] {
        let passes =
            [Scheme::Lfi, SwivelAslr, SwivelDet].map(|scheme| verify(scheme, &code(case)).is_ok());
        assert_eq!(passes, [true, false, false], "{case}");
    }
}

fn with_each(text: &str, check: impl Fn(&mut Window)) {
    for scheme in [SwivelAslr, SwivelDet] {
        let Some(machines) = machines_for::<Windows>(scheme) else { return };
        check(&mut start_as(scheme, &machines, &artifact(&code(text))));
    }
}

fn run(machine: &mut Window) -> Exit {
    Key::only(machine.key(), || machine.run())
}

#[test]
fn a_return_goes_back_to_its_call_whatever_the_guest_writes() {
    let wipe =
        format!("mov edi, {DATA}; mov esp, edi; lea rsp, [rsp+r14]; mov qword ptr [rsp], -1");
    let text =
        format!("lea r11, [rip+1f]; PUSH; jmp 2f; 1: ud2; .p2align 5; 2: {wipe}; POP; jmp r11");
    with_each(&text, |machine| {
        assert!(
            matches!(run(machine), Exit::Fault(fault) if fault.signal == libc::SIGILL && fault.at == CODE + 17)
        );
    });
}

#[test]
fn both_ends_of_the_return_stack_fault() {
    for text in ["POP; jmp r11", "1: lea r11, [rip+1b]; PUSH; jmp 1b"] {
        with_each(text, |machine| {
            assert!(matches!(run(machine), Exit::Fault(fault) if fault.is_overflow))
        });
    }
}

#[test]
fn a_runtime_call_goes_on_where_it_said_with_no_register_of_the_hosts() {
    with_each("mov ebx, 7; lea r11, [rip+1f]; jmp [FIRST+8]; hlt; 1: ud2", |machine| {
        assert!(matches!(run(machine), Exit::Call(call) if call.number == 1));
        machine.answer(5);
        assert!(matches!(run(machine), Exit::Fault(fault) if fault.signal == libc::SIGILL));
        let (registers, _) = machine.state();
        assert_eq!([registers[0], registers[3]], [5, 7]);
        assert_eq!([1, 2, 5, 6, 7, 8, 9, 10, 12, 13].map(|index| registers[index]), [0; 10]);
        assert_eq!(registers[11] >> 32, registers[14] >> 32, "r11 has an address of its own code");
    });
}

#[test]
fn the_host_cannot_reach_a_guests_memory_without_its_key() {
    with_each("hlt", |machine| {
        // The kernel obeys the key too, and gives an error where the thread itself would fault.
        let (_reader, mut writer) = std::io::pipe().unwrap();
        let key = machine.key();
        assert_eq!(
            writer.write(&machine.memory()[..1]).unwrap_err().raw_os_error(),
            Some(libc::EFAULT)
        );
        assert_eq!(Key::only(key, || writer.write(&machine.memory()[..1])).unwrap(), 1);
    });
}
