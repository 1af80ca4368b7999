//! A guest's registers while it is not running, and the list of the guests that are.

use std::sync::atomic::AtomicPtr;

use berth_native::abi::SLOT_BYTES;

pub(super) const RAX: usize = 0;
pub(super) const RSP: usize = 4;
pub(super) const RDI: usize = 7;
pub(super) const R14: usize = 14;
pub(super) const R15: usize = 15;
/// `rcx`, `rdx`, `rsi`, `rdi` and `r8` to `r11`.
const SCRATCH: &[usize] = &[1, 2, 6, 7, 8, 9, 10, 11];
/// In 32-bit code only `ecx` and `edx` are.
const SCRATCH_32: &[usize] = &[1, 2];

/// No flag is set but those that a program cannot clear.
const CLEAR_FLAGS: u64 = 0x202;
pub(super) const USUAL_MXCSR: u32 = 0x1f80;
pub(super) const USUAL_X87_CONTROL: u16 = 0x37f;

/// `xsave` takes 832 bytes for x87, SSE and AVX, which are all that the verifier lets code reach.
const SAVED_BYTES: usize = 1024;
const MXCSR_OFFSET: usize = 24;
/// Here is a bit for each of the three that is not to be cleared.
const HEADER_OFFSET: usize = 512;

/// For each 4 GiB of the address space, the context of the guest that is running there. An address in such a
/// slot can be the program counter of no thread but that guest's.
pub(super) static RUNNING: [AtomicPtr<Context>; (1 << 47) / SLOT_BYTES] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

#[repr(C, align(64))]
pub(super) struct Context {
    pub saved: [u8; SAVED_BYTES],
    /// In the order of their encodings.
    pub registers: [u64; 16],
    pub rip: u64,
    pub flags: u64,
    /// These three are as of the last runtime call.
    pub mxcsr: u32,
    pub x87_control: u16,
    pub x87_status: u16,
    /// Where the host goes on when the guest stops.
    pub host_rsp: u64,
    pub host_rip: u64,
    /// The signal that stopped it, and the address at fault, if any.
    pub fault: (i32, usize),
    pub segments: Selectors,
}

/// All zeros unless the guest is 32-bit code. The first two are laid out as a far jump takes them.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Selectors {
    /// Where in its code it goes on from a runtime call.
    pub after_call: u32,
    pub code: u16,
    pub data: u16,
    pub host_code: u16,
    pub host_stack: u16,
}

impl Context {
    pub fn new(rip: usize, rsp: usize) -> Box<Self> {
        let mut context = Box::new(Self {
            saved: [0; _],
            registers: [0; _],
            rip: rip as u64,
            flags: 0,
            mxcsr: USUAL_MXCSR,
            x87_control: USUAL_X87_CONTROL,
            x87_status: 0,
            host_rsp: 0,
            host_rip: 0,
            fault: (0, 0),
            segments: Selectors::default(),
        });
        context.registers[RSP] = rsp as u64;
        context.clear_all_but_callee_saved();
        context
    }

    /// Makes it a whole state, as the return from a runtime call leaves one. `rax` has the answer.
    pub fn clear_all_but_callee_saved(&mut self) {
        let scratch = if self.segments.code == 0 { SCRATCH } else { SCRATCH_32 };
        scratch.iter().for_each(|&register| self.registers[register] = 0);
        self.flags = CLEAR_FLAGS;
        self.saved.fill(0);
        self.saved[..2].copy_from_slice(&self.x87_control.to_le_bytes());
        self.saved[MXCSR_OFFSET..][..4].copy_from_slice(&self.mxcsr.to_le_bytes());
        self.saved[HEADER_OFFSET] = 1;
    }
}
