//! A guest finds nothing of the host's or a neighbour's in its registers or on its stack.

use std::arch::asm;
use std::time::Duration;

use berth_native::abi::{DATA, TABLE};

use super::rig::{Timer, assemble, machines, start};
use crate::machine::{Exit, Machine, Window};

const STACK: usize = 0x8000;
const DUMP: usize = 0x9000;
const OWN: u64 = 0x1111_2222_3333_4444;
const OTHER: u64 = 0xdead_beef_dead_beef;
/// All but `rsp` and `r14`.
const GENERAL: [&str; 14] = [
    "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "rbx", "rbp", "r12", "r13", "r15",
];
const SCRATCH: usize = 9;

/// What a guest can see of its processor.
#[derive(Debug, PartialEq)]
struct Seen {
    general: Vec<u64>,
    vectors: Vec<u64>,
    mxcsr: u64,
    x87_control: u64,
    /// For each x87 register, what `fxam` says: its class, and its sign even if it is empty.
    x87: Vec<u64>,
    carry: u64,
}

const EMPTY: u64 = 0x4100;
const NEGATIVE_NUMBER: u64 = 0x0600;

impl Seen {
    fn clear() -> Self {
        Self {
            general: vec![0; 14],
            vectors: vec![0; 64],
            mxcsr: 0x1f80,
            x87_control: 0x37f,
            x87: vec![EMPTY; 8],
            carry: 0,
        }
    }

    fn filled() -> Self {
        Self {
            general: vec![OWN; 14],
            vectors: vec![OWN; 64],
            mxcsr: 0x7f80,
            x87_control: 0xf7f,
            x87: vec![NEGATIVE_NUMBER; 8],
            carry: 1,
        }
    }

    /// Also checks that nothing has been left on its stack but a return address.
    fn of(machine: &mut Window) -> Self {
        let memory = machine.memory();
        assert!(memory[..STACK - 8].iter().all(|&byte| byte == 0));
        let mut words = memory[DUMP..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let mut next = |count| words.by_ref().take(count).collect::<Vec<_>>();
        let (general, vectors, rest) = (next(14), next(64), next(3));
        let x87 = next(8).into_iter().map(|status| status & 0x4700).collect();
        Self { general, vectors, mxcsr: rest[0], x87_control: rest[1], carry: rest[2], x87 }
    }
}

fn at(word: usize) -> String {
    format!("gs:[{}]", DATA + DUMP + 8 * word)
}

/// Stores all that [`Seen`] has, and traps.
fn dump() -> String {
    let general =
        GENERAL.iter().enumerate().map(|(word, name)| format!("addr32 mov {}, {name}\n", at(word)));
    let vectors =
        (0..16).map(|number| format!("addr32 vmovdqu {}, ymm{number}\n", at(14 + 4 * number)));
    let rest =
        format!("addr32 stmxcsr {}; addr32 fnstcw {}; addr32 setc {}\n", at(78), at(79), at(80));
    // Each pop turns the next register to the top.
    let x87 = (81..89).map(|word| format!("fxam; addr32 fnstsw {}; ffreep st(0)\n", at(word)));
    general.chain(vectors).chain([rest]).chain(x87).chain(["ud2\n".into()]).collect()
}

/// Gives every register a value, and sets the modes to round towards zero.
fn fill(value: u64) -> String {
    let (stack, spare) = (DATA + STACK, at(100));
    let general: String = GENERAL.iter().map(|name| format!("movabs {name}, {value}\n")).collect();
    let vectors: String = (1..16).map(|number| format!("vmovdqa ymm{number}, ymm0\n")).collect();
    format!(
        ".bundle_lock; mov esp, {stack}; lea rsp, [rsp+r14]; .bundle_unlock
         addr32 mov dword ptr {spare}, 0x7f80; addr32 ldmxcsr {spare}; addr32 mov dword ptr {spare}, 0xf7f; addr32 fldcw {spare}
         .rept 8; fld1; fchs; .endr
         {general} vmovq xmm0, rax; vpunpcklqdq xmm0, xmm0, xmm0; vinsertf128 ymm0, ymm0, xmm0, 1; {vectors} stc\n"
    )
}

fn program(text: &str) -> Vec<u8> {
    assemble(&format!(".bundle_align_mode 5\n{text}"))
}

fn call() -> String {
    format!(".p2align 5; .nops 25; call [{TABLE}]\n")
}

/// Leaves a value of the host's in the vector registers, and checks that the guest's modes are gone.
#[expect(unsafe_code)]
fn act_as_the_host() {
    let (mut mxcsr, mut x87) = (0_u32, [0_u16; 14]);
    // SAFETY: it writes only the two variables, and registers that are listed as lost.
    unsafe {
        asm!("stmxcsr [{}]", "fnstenv [{}]", in(reg) &raw mut mxcsr, in(reg) &raw mut x87);
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            "vcmptrueps ymm\\n, ymm0, ymm0",
            ".endr",
            clobber_abi("C")
        );
    }
    assert_eq!((mxcsr & !0x3f, x87[0], x87[4]), (0x1f80, 0x37f, 0xffff));
}

#[test]
fn at_entry_and_after_a_runtime_call() {
    let Some(machines) = machines() else { return };
    let run_neighbour = || {
        assert!(matches!(start(&machines, &program(&(fill(OTHER) + "ud2"))).run(), Exit::Fault(_)))
    };
    let finish = |machine: &mut Window| {
        act_as_the_host();
        assert!(matches!(machine.run(), Exit::Fault(fault) if fault.signal == libc::SIGILL));
        Seen::of(machine)
    };
    run_neighbour();
    assert_eq!(finish(&mut start(&machines, &program(&dump()))), Seen::clear());

    for is_between in [false, true] {
        let mut machine = start(&machines, &program(&(fill(OWN) + &call() + &dump())));
        assert!(matches!(machine.run(), Exit::Call(call) if call.number == 0));
        machine.answer(0);
        is_between.then(run_neighbour);
        let mut seen = finish(&mut machine);
        // With no other guest between, the signs that it finds in empty registers are its own.
        seen.x87.iter_mut().for_each(|status| *status &= if is_between { !0 } else { !0x200 });
        let mut expected = Seen { mxcsr: 0x7f80, x87_control: 0xf7f, ..Seen::clear() };
        expected.general[SCRATCH..].fill(OWN);
        assert_eq!(seen, expected);
    }
}

#[test]
fn after_preemption_and_a_move_to_another_thread() {
    let Some(machines) = machines() else { return };
    // The loop changes no register, and no flag but by `dec`, which leaves the carry alone.
    let wait = format!("1: addr32 dec dword ptr {}; jnz 1b\n", at(101));
    let mut machine = start(&machines, &program(&(fill(OWN) + &wait + &dump())));
    let mut neighbour = start(&machines, &program(&(fill(OTHER) + "1: jmp 1b")));
    let mut take_turns = |machine: &mut Window| {
        let _timer = Timer::every(Duration::from_micros(200));
        for _ in 0..20 {
            assert!(matches!(machine.run(), Exit::Preempted));
            act_as_the_host();
            assert!(matches!(neighbour.run(), Exit::Preempted));
        }
    };
    take_turns(&mut machine);
    std::thread::scope(|scope| scope.spawn(|| take_turns(&mut machine)).join()).unwrap();
    // It may have been stopped just before the `dec`, or just after.
    machine.memory()[DUMP + 8 * 101..][..4].copy_from_slice(&1_u32.to_le_bytes());
    assert!(matches!(machine.run(), Exit::Fault(fault) if fault.signal == libc::SIGILL));
    assert_eq!(Seen::of(&mut machine), Seen::filled());
}
