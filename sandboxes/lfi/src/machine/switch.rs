//! The heavyweight transition. A guest gets no register of the host's, and the host relies on none of the guest's.
//!
//! This has what all machines share, which is the host's side. Each has its own ways in and out.

use std::arch::{asm, global_asm};
use std::mem::offset_of;
use std::ptr;

use berth_native::abi::SLOT_BYTES;

use super::Call;
use super::context::{Context, USUAL_MXCSR, USUAL_X87_CONTROL};

/// What `rax` has when the guest was stopped by a signal. After a call it has the call's number.
const STOPPED: usize = 1 << 16;

static MXCSR: u32 = USUAL_MXCSR;

/// Code that goes into the guest whose context is at `rdi`.
pub(super) type Way = unsafe extern "C" fn();

unsafe extern "C" {
    /// Where a signal handler sends a guest's thread, with the context in `r11` and the host's stack.
    pub(super) fn berth_lfi_stop();
}

global_asm!(
    ".pushsection .text.berth_lfi, \"ax\", @progbits",
    ".irp name, berth_lfi_leave, berth_lfi_stop",
    ".globl \\name",
    ".hidden \\name",
    ".endr",

    // The end of a runtime call's way out, with the context in `r11`, and its number and addresses in `rax`,
    // `rdi` and `rsi`.
    ".balign 64",
    "berth_lfi_leave:",
    "mov rsp, [r11 + {host_rsp}]",
    "stmxcsr [r11 + {mxcsr}]",
    "fnstcw [r11 + {x87_control}]",
    "fnstsw [r11 + {x87_control} + 2]",
    // A reset is slow, and needed only if the guest has changed a mode or left something pending.
    "mov ecx, [r11 + {mxcsr}]",
    "and ecx, -64",
    "cmp ecx, {usual_mxcsr}",
    "jne 3f",
    "cmp dword ptr [r11 + {x87_control}], {usual_x87}",
    "jne 3f",
    "emms",
    "vzeroupper",
    "jmp [r11 + {host_rip}]",

    "berth_lfi_stop:",
    "lfence",
    "mov eax, 7",
    "xor edx, edx",
    "xsave64 [r11 + {saved}]",
    "mov eax, {stopped}",
    "3: fninit",
    "ldmxcsr [rip + {host_mxcsr}]",
    "vzeroupper",
    "jmp [r11 + {host_rip}]",
    ".popsection",
    stopped = const STOPPED,
    usual_mxcsr = const USUAL_MXCSR,
    usual_x87 = const USUAL_X87_CONTROL,
    host_mxcsr = sym MXCSR,
    saved = const offset_of!(Context, saved),
    mxcsr = const offset_of!(Context, mxcsr),
    x87_control = const offset_of!(Context, x87_control),
    host_rsp = const offset_of!(Context, host_rsp),
    host_rip = const offset_of!(Context, host_rip),
);

const _: () = assert!(offset_of!(Context, x87_status) == offset_of!(Context, x87_control) + 2);

pub(super) fn check_processor() -> Result<(), String> {
    if is_x86_feature_detected!("avx") {
        Ok(())
    } else {
        Err("it needs a processor with AVX".into())
    }
}

/// Why a signal stopped a guest.
pub(super) enum Stop {
    Preempted,
    /// The address is the host's, or zero if the kernel gives none.
    Fault {
        signal: i32,
        address: usize,
    },
}

/// Runs a guest until it stops.
///
/// # Safety
/// The context must be a state of verified code that `way` can go on from, in memory that the caller holds
/// alone, on a thread that is prepared for its signals.
#[inline(always)]
pub(super) unsafe fn enter(context: &mut Context, way: Way) -> Result<Call, Stop> {
    let pointer = ptr::from_mut(context);
    let (number, arguments, origin): (usize, usize, usize);
    // SAFETY: the caller vouches that the guest can leave only by a runtime call or a signal. Both come back to
    // the label with the stack as it was, and every register is either restored here or listed as lost.
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "lea rax, [rip + 2f]",
            "mov [rdi + {host_rip}], rax",
            "mov [rdi + {host_rsp}], rsp",
            "jmp rsi",
            "2: pop rbp",
            "pop rbx",
            host_rip = const offset_of!(Context, host_rip),
            host_rsp = const offset_of!(Context, host_rsp),
            inout("rdi") pointer.expose_provenance() => arguments,
            inout("rsi") way as usize => origin,
            out("rax") number,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
    match (number, context.fault) {
        (..STOPPED, _) => Ok(Call { number, arguments: low(arguments), origin: low(origin) }),
        (_, (0, _)) => Err(Stop::Preempted),
        (_, (signal, address)) => Err(Stop::Fault { signal, address }),
    }
}

fn low(register: usize) -> u32 {
    u32::try_from(register % SLOT_BYTES).unwrap_or_default()
}
