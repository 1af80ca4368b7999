//! A model of what heavyweight transitions cost: registers saved and cleared, and stacks switched.
//!
//! It protects nothing, since Wasmtime's own entry and exit run inside it.
//!
//! ```text
//! host's stack    caller │ saved registers │                          │ host function
//!                        └─ enter ─▶                        ┌─ leave ─▶
//! guest's stack                      Wasmtime │ guest │ Wasmtime │ saved registers
//! ```
//!
//! So Wasmtime takes its stack limit from the stack that the guest runs on, finds nothing but Wasm
//! between its entry and exit frames, and ends a trap before it reaches a switch. A host function's
//! error comes back as a value, and a panic is caught and raised again on the other side.
#![allow(unsafe_code)]

use std::arch::naked_asm;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use berth_pool::{Kernel, Options, Owner, Stack, StackPool};

use super::Transition;
use crate::engine::STACK_BYTES;

/// Every exception masked, and rounding to nearest.
const DEFAULT_MXCSR: u32 = 0x1f80;

thread_local! {
    /// Where the free part of the host's stack ends while a guest runs, and otherwise zero.
    static HOST_TOP: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Heavyweight(Stack);

impl Transition for Heavyweight {
    const KIND: &'static str = "heavyweight";

    fn new() -> wasmtime::Result<Self> {
        let stacks = StackPool::new(STACK_BYTES, &Options::new(Kernel::probe(&[]), 1))?;
        Ok(Self(stacks.take(0, Owner::unique())?))
    }

    fn enter<T>(&mut self, guest: impl FnOnce() -> T) -> T {
        let guest = || {
            let outcome = catch_unwind(AssertUnwindSafe(guest));
            // A fiber was suspended inside `leave`, and its frames lie where the host is to go on.
            if HOST_TOP.get() == 0 {
                std::process::abort();
            }
            outcome
        };
        // SAFETY: The pool keeps the stack mapped, page-aligned and fenced while we own it, and
        // `&mut self` keeps every other call off it.
        unsafe { run_on(self.0.addresses().end, HOST_TOP.with(Cell::as_ptr), guest) }
    }

    fn leave<T>(host: impl FnOnce() -> T) -> T {
        let top = HOST_TOP.get();
        assert!(top != 0, "no guest has been entered");
        // SAFETY: `switch` stored this aligned address, and the `enter` that called it on this thread
        // is waiting above it. `run_on` hides it from nested calls, and `enter` never returns meanwhile.
        unsafe { run_on(top, &mut 0, || catch_unwind(AssertUnwindSafe(host))) }
    }
}

/// Runs `work` on the stack that ends at `top`, with [`HOST_TOP`] put aside, and raises any panic that
/// it has caught. One that it has not caught aborts.
///
/// # Safety
///
/// As for [`switch`].
unsafe fn run_on<T>(
    top: usize,
    left_at: *mut usize,
    work: impl FnOnce() -> std::thread::Result<T>,
) -> T {
    extern "sysv64" fn land<F: FnMut()>(job: *mut ()) {
        // SAFETY: `run_on` lends its `F` to this one call, and waits for it.
        unsafe { (*job.cast::<F>())() }
    }
    fn landing<F: FnMut()>(job: &mut F) -> (*mut (), extern "sysv64" fn(*mut ())) {
        (std::ptr::from_mut(job).cast(), land::<F>)
    }
    let (mut work, mut outcome) = (Some(work), None);
    let mut job = || outcome = work.take().map(|work| work());
    let ((job, land), before) = (landing(&mut job), HOST_TOP.replace(0));
    // SAFETY: The caller vouches for `top` and `left_at`, and `land` was made for this `job`.
    unsafe { switch(job, land, top, left_at) };
    HOST_TOP.set(before);
    outcome.expect("the job has run").unwrap_or_else(|panic| resume_unwind(panic))
}

/// Saves the registers, moves to the stack at `top`, and calls `land(job)` with every other general and
/// SSE register zero. Then it moves back, restores what it saved, and clears the scratch registers.
///
/// It has no unwind table, so a native backtrace ends here.
///
/// # Safety
///
/// `top` is aligned to 16 bytes, and below it is a fenced stack that nothing else uses until this
/// returns. `left_at` is writable, and gets the end of the free part of the present stack.
#[unsafe(naked)]
unsafe extern "sysv64" fn switch(
    job: *mut (),
    land: extern "sysv64" fn(*mut ()),
    top: usize,
    left_at: *mut usize,
) {
    naked_asm!(
        r".irp r, rbp,rbx,r12,r13,r14,r15
            push \r
          .endr
          sub rsp, 264
          .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
            movaps [rsp + 16 * \n], xmm\n
            xorps xmm\n, xmm\n
          .endr
          stmxcsr [rsp + 256]
          mov dword ptr [rsp + 260], {mxcsr}
          ldmxcsr [rsp + 260]

          mov [rcx], rsp
          mov [rdx - 8], rsp
          lea rsp, [rdx - 8]
          push rsi
          .irp r, eax,ebx,ecx,edx,esi,ebp,r8d,r9d,r10d,r11d,r12d,r13d,r14d,r15d
            xor \r, \r
          .endr
          call qword ptr [rsp]
          mov rsp, [rsp + 8]

          ldmxcsr [rsp + 256]
          .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
            movaps xmm\n, [rsp + 16 * \n]
          .endr
          add rsp, 264
          .irp r, r15,r14,r13,r12,rbx,rbp
            pop \r
          .endr
          .irp r, eax,ecx,edx,esi,edi,r8d,r9d,r10d,r11d
            xor \r, \r
          .endr
          ret",
        mxcsr = const DEFAULT_MXCSR,
    )
}

#[cfg(test)]
mod tests;
