//! The ways between the host and 32-bit code, which are far jumps. That code cannot name `r15`, and the
//! processor keeps it, so the context stays there throughout.

use std::arch::{asm, global_asm};
use std::mem::offset_of;

use berth_native::abi::seg32::GATE;
use berth_native::abi::{BUNDLE_BYTES, CODE};
use berth_native::x86::FILLER;

use crate::machine::context::{Context, Selectors, USUAL_X87_CONTROL};

/// The runtime's own page of each code segment, which is just below the program's.
pub(super) const PAGE_BYTES: usize = 4096;
/// Where a guest goes on from a runtime call.
pub(super) const AFTER_CALL: usize = GATE - BUNDLE_BYTES;

unsafe extern "C" {
    fn berth_seg32_entry();
    /// Goes on with the whole state in the context at `rdi`.
    pub(super) fn berth_seg32_resume();
    /// Returns from the runtime call that the context at `rdi` made, with no other guest run since.
    pub(super) fn berth_seg32_return();
}

global_asm!(
    ".pushsection .text.berth_lfi, \"ax\", @progbits",
    ".irp name, berth_seg32_entry, berth_seg32_resume, berth_seg32_return",
    ".globl \\name",
    ".hidden \\name",
    ".endr",

    // The top half of each register that the guest can name is undefined here.
    ".balign 64",
    "berth_seg32_entry:",
    "mov r11, r15",
    "mov [r11 + {registers} + 8 * 3], ebx",
    "mov [r11 + {registers} + 8 * 4], esp",
    "mov [r11 + {registers} + 8 * 5], ebp",
    "mov [r11 + {registers} + 8 * 6], esi",
    "mov [r11 + {registers} + 8 * 7], edi",
    "mov edi, ecx",
    "mov esi, edx",
    "movzx eax, ax",
    "mov ecx, [r11 + {after_call}]",
    "mov [r11 + {rip}], rcx",
    "mov ss, word ptr [r11 + {host_stack}]",
    "jmp berth_lfi_leave",

    ".macro berth_seg32_restore",
    "mov ds, word ptr [r15 + {data}]",
    "mov es, word ptr [r15 + {data}]",
    "mov eax, [r15 + {registers}]",
    "mov ebx, [r15 + {registers} + 8 * 3]",
    "mov ebp, [r15 + {registers} + 8 * 5]",
    "mov esi, [r15 + {registers} + 8 * 6]",
    "mov edi, [r15 + {registers} + 8 * 7]",
    ".endm",

    ".balign 64",
    "berth_seg32_return:",
    "mov r15, rdi",
    "cmp word ptr [r15 + {x87_control}], {usual_x87}",
    "je 4f",
    "fldcw [r15 + {x87_control}]",
    "4: ldmxcsr [r15 + {mxcsr}]",
    "vzeroall",
    "berth_seg32_restore",
    "mov ss, word ptr [r15 + {data}]",
    "mov esp, [r15 + {registers} + 8 * 4]",
    "xor edx, edx",
    "sub ecx, ecx",
    // `jmp far [r15 + after_call]`, with an offset of 32 bits, on which Intel and AMD agree.
    ".byte 0x41, 0xff, 0xaf",
    ".long {after_call}",

    "berth_seg32_resume:",
    "mov r15, rdi",
    "mov eax, 7",
    "xor edx, edx",
    "xrstor64 [r15 + {saved}]",
    "movzx eax, word ptr [r15 + {data}]",
    "push rax",
    "mov eax, [r15 + {registers} + 8 * 4]",
    "push rax",
    "push qword ptr [r15 + {flags}]",
    "movzx eax, word ptr [r15 + {code}]",
    "push rax",
    "mov eax, [r15 + {rip}]",
    "push rax",
    "berth_seg32_restore",
    "mov ecx, [r15 + {registers} + 8]",
    "mov edx, [r15 + {registers} + 8 * 2]",
    "iretq",
    ".popsection",
    usual_x87 = const USUAL_X87_CONTROL,
    saved = const offset_of!(Context, saved),
    registers = const offset_of!(Context, registers),
    rip = const offset_of!(Context, rip),
    flags = const offset_of!(Context, flags),
    mxcsr = const offset_of!(Context, mxcsr),
    x87_control = const offset_of!(Context, x87_control),
    after_call = const offset_of!(Context, segments.after_call),
    code = const offset_of!(Context, segments.code),
    data = const offset_of!(Context, segments.data),
    host_stack = const offset_of!(Context, segments.host_stack),
);

/// Those of the host, and none of a guest's yet.
pub(super) fn selectors() -> Selectors {
    let (host_code, host_stack): (u16, u16);
    // SAFETY: reading a segment register has no effect.
    unsafe {
        asm!("mov {0:x}, cs", "mov {1:x}, ss", out(reg) host_code, out(reg) host_stack, options(nomem, nostack, preserves_flags))
    };
    Selectors {
        after_call: AFTER_CALL.try_into().unwrap_or_default(),
        host_code,
        host_stack,
        ..Selectors::default()
    }
}

/// A far jump reaches only the low 4 GiB. This is 64-bit code for there, outside every segment, which goes on to the host.
pub(super) fn landing() -> Vec<u8> {
    let entry = (berth_seg32_entry as *const ()).expose_provenance();
    // `mov r11, entry; jmp r11`
    [&[0x49, 0xbb][..], &entry.to_le_bytes(), &[0x41, 0xff, 0xe3]].concat()
}

/// The runtime's page. Each of its bundles is safe to jump to.
pub(super) fn page(landing: u32) -> [u8; PAGE_BYTES] {
    let mut page = [FILLER; PAGE_BYTES];
    // `and dword [esp], -32; ret`, and `jmp far`.
    let far = [&[0xea][..], &landing.to_le_bytes(), &selectors().host_code.to_le_bytes()].concat();
    for (address, code) in [(AFTER_CALL, &[0x83, 0x24, 0x24, 0xe0, 0xc3][..]), (GATE, &far)] {
        page[address + PAGE_BYTES - CODE..][..code.len()].copy_from_slice(code);
    }
    page
}
