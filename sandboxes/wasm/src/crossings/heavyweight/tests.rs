//! The wrapper does all that it charges for, and traps and panics get past it.

use std::hint::black_box;

use wasmtime::{Engine, Func, Instance, Module, Trap, WasmBacktrace, bail};

use super::*;
use crate::crossings::store;
use crate::engine::{Isolation, Model};

const HOSTS: u64 = 0x1111_1111_1111_1111;
const ROUND_DOWN: u32 = DEFAULT_MXCSR | 0x2000;
const ROUND_UP: u32 = DEFAULT_MXCSR | 0x4000;

#[derive(Default)]
#[repr(C)]
struct Registers {
    vector: [[u64; 2]; 16],
    kept: [u64; 6],
    scratch: [u64; 8],
    stack: usize,
    mxcsr: u32,
}

/// Stores [`Registers`] at the address in `$base`, which is not among them.
macro_rules! record {
    ($base:literal) => {
        concat!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n",
            concat!("movups [", $base, " + 16 * \\n], xmm\\n\n.endr\n"),
            concat!("lea ", $base, ", [", $base, " + 256]\n"),
            ".irp r, rbp,rbx,r12,r13,r14,r15,rax,rcx,rdx,rsi,r8,r9,r10,r11,rsp\n",
            concat!("mov [", $base, "], \\r\nadd ", $base, ", 8\n.endr\n"),
            concat!("stmxcsr [", $base, "]"),
        )
    };
}

/// Records the registers at `seen`, and then spoils them all, as no compiled function would.
// SAFETY: Only `switch` calls it, with a `Registers`, and relies on no register but the stack pointer.
#[unsafe(naked)]
extern "sysv64" fn vandal(seen: *mut ()) {
    naked_asm!(
        record!("rdi"),
        r".irp r, rbp,rbx,r12,r13,r14,r15,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11
            mov \r, -1
          .endr
          .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
            pcmpeqd xmm\n, xmm\n
          .endr
          push {mxcsr}
          ldmxcsr [rsp]
          pop rax
          ret",
        mxcsr = const ROUND_UP,
    )
}

/// Fills the registers, switches to [`vandal`], and records what it comes back to.
///
/// # Safety
///
/// As for [`switch`].
#[unsafe(naked)]
unsafe extern "sysv64" fn visit(
    inside: &mut Registers,
    after: &mut Registers,
    top: usize,
    left_at: &mut usize,
) {
    naked_asm!(
        r".irp r, rbp,rbx,r12,r13,r14,r15,rsi
            push \r
          .endr
          push {changed}
          ldmxcsr [rsp]
          pop rax
          mov rax, {hosts}
          .irp r, rbp,rbx,r12,r13,r14,r15,r8,r9,r10,r11
            mov \r, rax
            inc rax
          .endr
          .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
            lea rax, [rbp + \n]
            movq xmm\n, rax
            punpcklqdq xmm\n, xmm\n
          .endr
          lea rsi, [rip + {vandal}]
          call {switch}
          pop rdi",
        record!("rdi"),
        r"push {usual}
          ldmxcsr [rsp]
          .irp r, rax,r15,r14,r13,r12,rbx,rbp
            pop \r
          .endr
          ret",
        changed = const ROUND_DOWN,
        usual = const DEFAULT_MXCSR,
        hosts = const HOSTS,
        vandal = sym vandal,
        switch = sym switch,
    )
}

#[test]
fn the_other_side_has_its_own_stack_and_clear_registers_and_can_spoil_none() {
    let wrapper = Heavyweight::new().unwrap();
    let (mut inside, mut after, stack) =
        (Registers::default(), Registers::default(), wrapper.0.addresses());
    // SAFETY: The stack is the wrapper's, which lives on and is not entered.
    unsafe { visit(&mut inside, &mut after, stack.end, &mut 0) };

    assert!(stack.contains(&inside.stack) && !stack.contains(&after.stack));
    assert_eq!((inside.kept, inside.scratch, inside.vector), Default::default());
    assert_eq!((inside.mxcsr, after.mxcsr), (DEFAULT_MXCSR, ROUND_DOWN));
    assert_eq!(after.kept, std::array::from_fn(|n| HOSTS + n as u64));
    assert_eq!(after.vector, std::array::from_fn(|n| [HOSTS + n as u64; 2]));
    assert_eq!(after.scratch, [0; 8]);
}

#[inline(never)]
fn here() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(black_box(&local)).addr()
}

#[test]
fn a_host_function_runs_back_on_the_hosts_stack() {
    let (mut wrapper, caller) = (Heavyweight::new().unwrap(), here());
    let (guest, host) = wrapper.enter(|| (here(), Heavyweight::leave(here)));
    assert!(wrapper.0.addresses().contains(&guest));
    assert!((caller - (16 << 10)..caller).contains(&host));
    assert!(catch_unwind(|| Heavyweight::leave(here)).is_err());
}

#[test]
fn traps_errors_and_panics_reach_the_caller_and_leave_the_wrapper_usable() {
    let text = r#"(module
        (import "" "" (func $host (param i32)))
        (func (export "host") (param i32) (call $host (local.get 0)))
        (func (export "trap") (param i32) (call $host (i32.const 0)) unreachable)
        (func $deep (export "deep") (param i32) (call $host (i32.const 0)) (call $deep (i32.const 0))))"#;
    let engine = Engine::new(&Isolation::Checks.config(Model::Plain)).unwrap();
    let module = Module::new(&engine, wat::parse_str(text).unwrap()).unwrap();
    let (mut store, mut wrapper) = (store(&engine, ()), Heavyweight::new().unwrap());
    let host = Func::wrap(&mut store, |how: u32| {
        Heavyweight::leave(|| match how {
            0 => Ok(()),
            1 => bail!("refused"),
            _ => panic!("broken"),
        })
    });
    let instance = Instance::new(&mut store, &module, &[host.into()]).unwrap();
    let mut call = |name: &str, how: u32| {
        let export = instance.get_typed_func::<u32, ()>(&mut store, name).unwrap();
        wrapper.enter(|| export.call(&mut store, how))
    };

    for (name, trap) in [("trap", Trap::UnreachableCodeReached), ("deep", Trap::StackOverflow)] {
        assert_eq!(call(name, 0).unwrap_err().downcast_ref(), Some(&trap));
    }
    let error = call("host", 1).unwrap_err();
    assert_eq!(error.root_cause().to_string(), "refused");
    assert_eq!(error.downcast_ref::<WasmBacktrace>().unwrap().frames().len(), 1);
    let panic = catch_unwind(AssertUnwindSafe(|| call("host", 2))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"broken"));
    call("host", 0).unwrap();
}
