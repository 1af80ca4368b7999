//! The ways between the host and a guest in a window. Swivel's use no `ret`, and each has a fence.

use std::arch::{asm, global_asm};
use std::mem::offset_of;
use std::ptr;
use std::sync::OnceLock;

use berth_native::abi::{CALLS, SWIVEL_TABLE, TABLE};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use crate::machine::context::{Context, RUNNING, USUAL_X87_CONTROL};

const ENTRY_BYTES: usize = 16;
/// The bit of `AT_HWCAP2` that says that programs may set the base of `gs`.
const FSGSBASE: usize = 1 << 1;

unsafe extern "C" {
    /// One piece of code for each entry of the table.
    fn berth_lfi_entries();
    fn berth_swivel_entries();
    /// Goes on with the whole state in the context at `rdi`.
    pub(super) fn berth_lfi_resume();
    /// Returns from the runtime call that the context at `rdi` made, with no other guest run since.
    pub(super) fn berth_lfi_return();
    pub(super) fn berth_swivel_return();
}

global_asm!(
    ".pushsection .text.berth_lfi, \"ax\", @progbits",
    ".irp name, berth_lfi_entries, berth_swivel_entries, berth_lfi_resume, berth_lfi_return, berth_swivel_return",
    ".globl \\name",
    ".hidden \\name",
    ".endr",

    ".macro berth_entries fence",
    ".set berth_lfi_number, 0",
    ".rept {calls}",
    ".balign {entry_bytes}",
    "\\fence",
    "mov eax, offset berth_lfi_number",
    "jmp 2f",
    ".set berth_lfi_number, berth_lfi_number + 1",
    ".endr",
    // The verifier vouches for `r14`.
    "2: mov r10, r11",
    "mov r11, r14",
    "shr r11, 32",
    "lea rcx, [rip + {running}]",
    "mov r11, [rcx + r11 * 8]",
    ".endm",

    ".macro berth_leave",
    "mov [r11 + {registers} + 8 * 3], rbx",
    "mov [r11 + {registers} + 8 * 4], rsp",
    "mov [r11 + {registers} + 8 * 5], rbp",
    "mov [r11 + {registers} + 8 * 12], r12",
    "mov [r11 + {registers} + 8 * 13], r13",
    "mov [r11 + {registers} + 8 * 15], r15",
    "jmp berth_lfi_leave",
    ".endm",

    ".balign 64",
    "berth_lfi_entries:",
    "berth_entries",
    // It also vouches that a `call` which ended at a bundle's end has just pushed.
    "pop qword ptr [r11 + {rip}]",
    "berth_leave",

    ".balign 64",
    "berth_swivel_entries:",
    "berth_entries lfence",
    // And here, that `r11` had the start of a step.
    "mov [r11 + {rip}], r10",
    "berth_leave",

    ".macro berth_restore",
    "cmp word ptr [rdi + {x87_control}], {usual_x87}",
    "je 4f",
    "fldcw [rdi + {x87_control}]",
    "4: ldmxcsr [rdi + {mxcsr}]",
    "vzeroall",
    "mov rax, [rdi + {registers}]",
    "mov rbx, [rdi + {registers} + 8 * 3]",
    "mov rsp, [rdi + {registers} + 8 * 4]",
    "mov rbp, [rdi + {registers} + 8 * 5]",
    "mov r12, [rdi + {registers} + 8 * 12]",
    "mov r13, [rdi + {registers} + 8 * 13]",
    "mov r14, [rdi + {registers} + 8 * 14]",
    "mov r15, [rdi + {registers} + 8 * 15]",
    ".endm",

    ".macro berth_clear",
    ".irp register, ecx, edx, esi, edi, r8d, r9d, r10d",
    "xor \\register, \\register",
    ".endr",
    "sub ecx, ecx",
    ".endm",

    ".balign 64",
    "berth_lfi_return:",
    "berth_restore",
    // To where its `call` pushed, which cannot fault since a memory never shrinks.
    "push qword ptr [rdi + {rip}]",
    "xor r11d, r11d",
    "berth_clear",
    "ret",

    ".balign 64",
    "berth_swivel_return:",
    "berth_restore",
    "mov r11, [rdi + {rip}]",
    "berth_clear",
    "lfence",
    "jmp r11",

    "berth_lfi_resume:",
    "mov eax, 7",
    "xor edx, edx",
    "xrstor64 [rdi + {saved}]",
    // Only `iretq` sets the program counter, the stack and the flags with no register to spare.
    "mov eax, ss",
    "push rax",
    "push qword ptr [rdi + {registers} + 8 * 4]",
    "push qword ptr [rdi + {flags}]",
    "mov eax, cs",
    "push rax",
    "push qword ptr [rdi + {rip}]",
    "mov rax, [rdi + {registers}]",
    "mov rcx, [rdi + {registers} + 8]",
    "mov rdx, [rdi + {registers} + 8 * 2]",
    "mov rbx, [rdi + {registers} + 8 * 3]",
    "mov rbp, [rdi + {registers} + 8 * 5]",
    "mov rsi, [rdi + {registers} + 8 * 6]",
    ".irp number, 8, 9, 10, 11, 12, 13, 14, 15",
    "mov r\\number, [rdi + {registers} + 8 * \\number]",
    ".endr",
    "mov rdi, [rdi + {registers} + 8 * 7]",
    "lfence",
    "iretq",
    ".popsection",
    calls = const CALLS.len(),
    entry_bytes = const ENTRY_BYTES,
    usual_x87 = const USUAL_X87_CONTROL,
    running = sym RUNNING,
    saved = const offset_of!(Context, saved),
    registers = const offset_of!(Context, registers),
    rip = const offset_of!(Context, rip),
    flags = const offset_of!(Context, flags),
    mxcsr = const offset_of!(Context, mxcsr),
    x87_control = const offset_of!(Context, x87_control),
);

/// Checks the processor, and maps the tables of runtime calls. They are outside every slot, so no guest can read
/// the host's addresses in them.
pub(super) fn install() -> Result<(), String> {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    let install = || {
        if rustix::param::linux_hwcap().1 & FSGSBASE == 0 {
            return Err("it needs a processor with FSGSBASE, and Linux 5.9 or later".into());
        }
        let (at, len) = (
            ptr::without_provenance_mut(TABLE),
            SWIVEL_TABLE - TABLE + CALLS.len() * size_of::<usize>(),
        );
        let tables = [
            (0, berth_lfi_entries as *const ()),
            (SWIVEL_TABLE - TABLE, berth_swivel_entries as *const ()),
        ];
        let flags = MapFlags::PRIVATE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: the mapping replaces nothing, and is written only within its length.
        let mapped = unsafe {
            mm::mmap_anonymous(at, len, ProtFlags::READ | ProtFlags::WRITE, flags).and_then(
                |start| {
                    for (offset, first) in tables {
                        let table = start.byte_add(offset).cast::<usize>();
                        (0..CALLS.len()).for_each(|call| {
                            table.add(call).write(first.expose_provenance() + call * ENTRY_BYTES)
                        });
                    }
                    mm::mprotect(start, len, MprotectFlags::READ)
                },
            )
        };
        mapped.map_err(|error| {
            format!("cannot map the table of runtime calls at {TABLE:#x}: {error}")
        })
    };
    INSTALLED.get_or_init(install).clone()
}

const _: () = assert!(CALLS.len() * size_of::<usize>() <= SWIVEL_TABLE - TABLE);

/// # Safety
/// [`install`] must have succeeded.
pub(super) unsafe fn set_gs(base: usize) {
    // SAFETY: the caller vouches for the instruction, and the host never uses `gs`.
    unsafe { asm!("wrgsbase {}", in(reg) base, options(nostack, preserves_flags)) };
}
