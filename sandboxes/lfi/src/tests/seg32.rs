//! The rules of `seg32`, and that segments keep accepted code to its own memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use berth_native::Executable;
use berth_native::Rule::{self, *};
use berth_native::Scheme::Seg32;
use berth_native::abi::seg32::{DATA, GATE};
use berth_native::abi::{BUNDLE_BYTES, CODE, MARK, PAGE_BYTES};
use berth_native::x86::verify;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::fuzz::{CANARY, has_canary, program, seeds, starts};
use super::rig::{Timer, assemble, machines_for, ready, start_as};
use crate::machine::{Exit, Machine, Segment, Segments};

const MEMORY_BYTES: usize = 4 * PAGE_BYTES;
const LIMIT: usize = DATA + MEMORY_BYTES;

const CASES: &[(Option<Rule>, &[&str])] = &[
    (
        None,
        &[
            "mov eax, [ebx+ecx*8]; mov esp, eax; inc eax; push esp",
            "and ecx, -32; jmp ecx",
            ".nops 27; and esi, -32; call esi",
            "and dword ptr [esp], -32; ret",
            "and dword ptr [esp], -32; ret 4",
            "rep movsd; stosb",
            "jmp GATE",
            "vpaddd ymm0, ymm1, [eax]",
        ],
    ),
    (
        Some(ControlFlow),
        &[
            "jmp 0x33:0x1000",
            "call 0x33:0x1000",
            "jmp fword ptr [eax]",
            "call fword ptr [eax]",
            "jmp eax",
            "jmp [eax]",
            "ret",
            "and ecx, -32; jmp eax",
            "and ecx, -16; jmp ecx",
            "and dword ptr [esp+4], -32; ret",
            "jmp GATE+1",
            "jmp GATE-32",
            "jmp 1f; and ecx, -32; 1: jmp ecx",
            ".byte 0x66, 0xe9, 0, 0",
        ],
    ),
    (
        Some(Register),
        &[
            "mov ds, eax",
            "mov ss, [eax]",
            "mov fs, eax",
            "pop ds",
            "pop es",
            "pop ss",
            "pop gs",
            "mov eax, cs",
            "push ss",
        ],
    ),
    (
        Some(Instruction),
        &[
            "retf",
            "iretd",
            "lds eax, [eax]",
            "les eax, [eax]",
            "lss esp, [eax]",
            "lgs eax, [eax]",
            "int 0x80",
            "sysenter",
            "syscall",
            "into",
            "popfd",
            "std",
            "rdtsc",
            "lsl eax, eax",
            "sldt eax",
            "mov eax, fs:[0]",
            "mov eax, gs:[eax]",
            "mov eax, cs:[eax]",
            "mov eax, [bx+si]",
            "movs byte ptr es:[edi], fs:[esi]",
            "xchg [eax], eax",
            "lock inc dword ptr [eax]",
        ],
    ),
    (Some(Bundle), &["and esi, -32; call esi", ".nops 29; and ecx, -32; jmp ecx"]),
];

fn code(text: &str) -> Vec<u8> {
    assemble(&format!(
        ".code32; start: {}",
        text.replace("GATE", &format!("start-{}", CODE - GATE))
    ))
}

/// With a memory that is all zeros.
pub fn artifact(code: &[u8]) -> Vec<u8> {
    let words = [
        [2 | 3 << 16, 1, CODE, 52, 0, 0, 52 | 32 << 16, 2, 0].as_slice(),
        &[1, 52 + 2 * 32, CODE, CODE, code.len(), code.len(), 5, 1],
        &[1, 0, DATA, DATA, 0, MEMORY_BYTES, 6, 1],
    ];
    let words =
        words.concat().into_iter().flat_map(|word| u32::try_from(word).unwrap().to_le_bytes());
    [b"\x7fELF\x01\x01\x01", &MARK[..], &[0; 7], &Vec::from_iter(words), code].concat()
}

fn start(text: &str) -> Option<Segment> {
    Some(start_as(Seg32, &machines_for::<Segments>(Seg32)?, &artifact(&code(text))))
}

/// The signal that it ends with.
fn end(machine: &mut Segment) -> i32 {
    let Exit::Fault(fault) = machine.run() else { panic!("it did not fault") };
    fault.signal
}

#[test]
fn each_rule_accepts_and_rejects() {
    let broken = |case| verify(Seg32, &code(case)).err().map(|rejection| rejection.rule);
    let all = CASES
        .iter()
        .flat_map(|(expected, cases)| cases.iter().map(move |case| (case, expected, broken(case))));
    let wrong = Vec::from_iter(all.filter(|(_, expected, got)| *expected != got));
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn an_overrun_faults_although_the_next_page_is_mapped() {
    let own = File::options().read(true).write(true).open("/proc/self/mem").unwrap();
    for access in [
        "mov eax, [AT]",
        "mov dword ptr [AT], -1",
        "mov esp, AT; pop eax",
        "mov edi, AT; not eax; stosd",
    ] {
        for (address, is_within) in [(LIMIT - 4, true), (LIMIT - 3, false), (LIMIT, false)] {
            let Some(mut machine) =
                start(&format!("{}; ud2", access.replace("AT", &address.to_string())))
            else {
                return;
            };
            let (beyond, mut after) = ((machine.base() + LIMIT) as u64, [0; 8]);
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            let is_open = |line: &str| {
                let hex: Vec<_> = line
                    .split([' ', '-'])
                    .take(2)
                    .map(|hex| u64::from_str_radix(hex, 16).unwrap())
                    .collect();
                (hex[0]..hex[1]).contains(&beyond) && line.contains(" rw")
            };
            assert!(maps.lines().any(is_open));
            own.write_all_at(&CANARY, beyond).unwrap();
            assert_eq!(end(&mut machine) == libc::SIGILL, is_within, "{access} at {address:#x}");
            own.read_exact_at(&mut after, beyond).unwrap();
            assert!(after == CANARY && !has_canary(&machine.state().0[0].to_le_bytes(), 1));
        }
    }
}

#[test]
fn a_jump_beyond_the_code_faults() {
    for target in [0, CODE + 4096, 0xffff_ffe0] {
        let Some(mut machine) = start(&format!("mov ecx, {target}; and ecx, -32; jmp ecx")) else {
            return;
        };
        assert_eq!(end(&mut machine), libc::SIGSEGV);
    }
}

#[test]
fn a_memory_that_moves_keeps_its_contents_and_its_guest() {
    let text = format!(
        "mov esp, {LIMIT}; mov ebx, 7; mov eax, -1; .nops 12; call GATE; mov ecx, [{DATA}]; mov edx, [{}]; ud2",
        DATA + (64 << 20) - 4
    );
    let (Some(mut machine), Some(_in_the_way)) = (start(&text), start("hlt")) else { return };
    assert!(matches!(machine.run(), Exit::Call(call) if call.number == 0xffff));
    machine.memory()[0] = 9;
    for mib in [1, 3, 9, 64] {
        machine.grow(mib << 20).unwrap();
        assert_eq!(machine.memory().len(), mib << 20);
    }
    machine.memory()[(64 << 20) - 4] = 3;
    machine.answer(5);
    assert_eq!(end(&mut machine), libc::SIGILL);
    assert_eq!(machine.state().0, [5, 9, 3, 7, LIMIT.try_into().unwrap(), 0, 0, 0]);
}

#[test]
fn preemption_keeps_every_register_across_threads_and_neighbours() {
    let fill = |from: u32| {
        let names = ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"];
        let moves = String::from_iter(
            (from..).zip(names).map(|(value, name)| format!("mov {name}, {value}; ")),
        );
        format!(
            ".bundle_align_mode 5; {moves} movd xmm7, eax; 1: cmp byte ptr [{DATA}], 0; je 1b; movd [{DATA}], xmm7; ud2"
        )
    };
    let (Some(mut machine), Some(mut neighbour)) = (start(&fill(10)), start(&fill(20))) else {
        return;
    };
    let mut take_turns = |machine: &mut Segment| {
        let _timer = Timer::every(Duration::from_micros(200));
        for _ in 0..20 {
            assert!(matches!((machine.run(), neighbour.run()), (Exit::Preempted, Exit::Preempted)));
        }
    };
    take_turns(&mut machine);
    std::thread::scope(|scope| scope.spawn(|| take_turns(&mut machine)).join()).unwrap();
    machine.memory()[0] = 1;
    assert_eq!(end(&mut machine), libc::SIGILL);
    assert_eq!((machine.state().0, machine.memory()[0]), ([10, 11, 12, 13, 14, 15, 16, 17], 10));
}

/// As the fuzzer of `lfi` does. The addresses of the neighbours wrap round, as a segment's would.
#[test]
fn accepted_code_stays_in_its_segments() {
    let Some(machines) = machines_for::<Segments>(Seg32) else { return };
    for seed in seeds() {
        let mut random = StdRng::seed_from_u64(seed);
        let code = program(Seg32, &mut random, |_| false);
        let (file, starts) = (artifact(&code), starts(Seg32, &code));
        let loaded = Segments::load_unverified(&Executable::read(Seg32, &file).unwrap());
        let [mut one, mut guest, mut other] = [(); 3].map(|()| ready(&machines, &loaded));
        let [near, far] = [&mut one, &mut other].map(|neighbour| {
            neighbour.memory().as_chunks_mut().0.fill(CANARY);
            neighbour.base().wrapping_sub(guest.base()).wrapping_add(DATA + PAGE_BYTES)
        });
        let _timer = Timer::every(Duration::from_micros(250));
        for entry in (CODE..CODE + code.len()).step_by(BUNDLE_BYTES) {
            let places = [64, DATA + PAGE_BYTES, DATA + PAGE_BYTES, CODE, LIMIT, near, far];
            let mut address = || {
                (places.choose(&mut random).unwrap() + random.random_range(..128_usize) - 64)
                    % (1 << 32)
            };
            guest.restart([(); 8].map(|()| address().try_into().unwrap()), entry);
            let is_stopped = !matches!(guest.run(), Exit::Call(_));
            let ((registers, eip), bundle) = (guest.state(), &code[entry - CODE..][..BUNDLE_BYTES]);
            assert!(
                !is_stopped || !(CODE..CODE + code.len()).contains(&eip) || starts.contains(&eip),
                "seed {seed}: {bundle:02x?}"
            );
            assert!(
                !registers.iter().any(|register| has_canary(&register.to_le_bytes(), 4)),
                "seed {seed}: {bundle:02x?}"
            );
        }
        for mut neighbour in [one, other] {
            assert!(
                neighbour.memory().as_chunks().0.iter().all(|&word| word == CANARY),
                "seed {seed}"
            );
        }
    }
}
